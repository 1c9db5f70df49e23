//! How often agents with no news should report, so that a fleet of any size is a light load on the API server.

use std::{num::NonZeroU32, sync::Arc};

use jiff::Timestamp;
use sickbay_api::{NodeHealth, Period, Quarantine, node_health::HEARTBEAT};

use super::{Fleet, agents::silent_after};
use crate::reason::Reason;

/// The most heartbeats that the whole fleet should send in a minute.
#[derive(Clone, Copy, Debug)]
pub struct HeartbeatBudget(pub NonZeroU32);

impl HeartbeatBudget {
    /// 18 a second, which stays under 20 with the controller's Lease.
    pub const DEFAULT: Self = Self(NonZeroU32::MIN.saturating_add(1_079));

    /// A change of interval costs two writes for each node, so there are only a few to choose from: 61 seconds, 2 minutes,
    /// 5 minutes, and that doubled as often as it takes.
    pub fn interval_for(self, agents: usize) -> Period {
        let needed = (agents as u64).saturating_mul(60).div_ceil(self.0.get().into());
        let seconds = match needed {
            0..=61 => return HEARTBEAT,
            62..=120 => 120,
            _ => 300 * needed.div_ceil(300).next_power_of_two(),
        };
        Period::seconds(seconds)
    }

    /// A fleet that has shrunk keeps the interval of one a quarter larger. Otherwise an autoscaler that hovers around a
    /// step would have every NodeHealth written again and again.
    fn longest_interval_for(self, agents: usize) -> Period {
        self.interval_for(agents + agents / 4)
    }
}

impl Default for HeartbeatBudget {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Fleet {
    /// What `spec.heartbeat` of the node's NodeHealth should be.
    pub(crate) fn wanted_heartbeat(&self, node: &str, health: &NodeHealth) -> Option<Period> {
        let present = health.spec.heartbeat;
        if health.spec.session.is_some() {
            // The agent keeps the usual heartbeat meanwhile, whatever the field says.
            return present;
        }
        let awaits_report = |session: &Arc<Quarantine>| Reason::of(session) == Reason::AwaitingReport;
        if self.old_reports.contains(node) && self.sessions_on(node).any(awaits_report) {
            // A change of the spec brings the report at once.
            return None;
        }
        let chosen = self.agents.last_contact(node).and_then(|contact| contact.next_heartbeat);
        chosen.map_or(present, |chosen| Some(chosen).filter(|chosen| *chosen != HEARTBEAT))
    }

    /// The heartbeat for an agent whose report has just arrived. It is chosen only then, which spreads a change of the
    /// whole fleet over one interval. `None` for an older agent, which would not understand.
    pub(super) fn choose_heartbeat(&self, health: &NodeHealth) -> Option<Period> {
        health.status.as_ref()?.heartbeat?;
        let (budget, agents) = (self.settings.heartbeats, self.agents.count);
        let (present, needed) = (health.spec.heartbeat.unwrap_or(HEARTBEAT), budget.interval_for(agents));
        Some(if (needed..=budget.longest_interval_for(agents)).contains(&present) { present } else { needed })
    }

    /// When to give up waiting for a report in place of one that may be from the past. What that one promised may be out
    /// of date as well, so the agent gets as long as a healthy one of this fleet.
    pub(crate) fn fresh_report_due(&self, node: &str) -> Timestamp {
        let asked = self.healths.get(node).and_then(|health| health.spec.heartbeat).unwrap_or(HEARTBEAT);
        let healthy = asked.max(self.settings.heartbeats.interval_for(self.agents.count));
        self.agents.last_contact(node).map_or(Timestamp::MAX, |it| silent_after(it.at, it.heartbeat.max(healthy)))
    }
}
