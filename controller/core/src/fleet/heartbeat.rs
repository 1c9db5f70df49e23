//! How often agents with no news should report, so that a fleet of any size is a light load on the API server.

use std::num::NonZeroU32;

use sickbay_api::{NodeHealth, Period, node_health::HEARTBEAT};

use super::Fleet;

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
        if self.sessions_on(node).any(|session| session.is_open()) {
            // A session waits for the next report if this one may be from the past, and a change of the spec brings one at
            // once. A session that acts on the node has changed the spec already.
            let awaits_report = health.spec.session.is_none() && self.old_reports.contains(node);
            return present.filter(|_| !awaits_report);
        }
        // An older agent would not understand. And each agent is told only when we see it report, which spreads a change
        // of the whole fleet over one interval.
        let understands = health.status.as_ref().is_some_and(|report| report.heartbeat.is_some());
        if !understands || !self.agents.last_contact(node).is_some_and(|contact| contact.is_witnessed) {
            return present;
        }
        let (budget, agents) = (self.settings.heartbeats, self.agents.count);
        let needed = budget.interval_for(agents);
        let will_do = (needed..=budget.longest_interval_for(agents)).contains(&present.unwrap_or(HEARTBEAT));
        if will_do { present } else { Some(needed).filter(|needed| *needed != HEARTBEAT) }
    }

    /// The longest that any agent of this fleet is asked to stay quiet.
    pub(crate) fn longest_heartbeat(&self) -> Period {
        self.settings.heartbeats.longest_interval_for(self.agents.count)
    }
}
