//! When each node's agent last reported, and when it will count as silent. The times are our own, since a node's clock
//! may be wrong.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use sickbay_api::{
    NodeHealth, Period,
    node_health::{HEARTBEAT, NodeHealthStatus},
};

use super::{Fleet, store::Change};

/// How long a report may be overdue. With the usual heartbeat an agent is then silent after 200 s, or three missed reports.
const GRACE: Period = Period::seconds(139);

/// When an agent that reported at `time`, and promised this heartbeat, counts as silent.
pub fn silent_after(time: Timestamp, heartbeat: Period) -> Timestamp {
    GRACE.after(heartbeat.after(time))
}

pub fn promised_heartbeat(report: Option<&NodeHealthStatus>) -> Period {
    report.and_then(|report| report.heartbeat).unwrap_or(HEARTBEAT)
}

/// Goes by the agent's clock, for a program that has only just read the cluster.
pub fn is_overdue(report: &NodeHealthStatus, now: Timestamp) -> bool {
    report.reported_at.is_none_or(|time| now >= silent_after(time, promised_heartbeat(Some(report))))
}

#[derive(Clone, Copy, Debug)]
pub struct Contact {
    /// When the last report arrived, or else when we first saw the node or its report.
    pub at: Timestamp,
    pub heartbeat: Period,
    /// Whether we saw the report arrive, as against finding it there when we started.
    pub is_witnessed: bool,
    /// The heartbeat that we chose for the agent when we saw the report arrive.
    pub next_heartbeat: Option<Period>,
}

impl Contact {
    /// When the report was made, by our clock. `theirs` is the time in it.
    ///
    /// One that we found when we started counts as new, which is wrong by a minute at most. With a long heartbeat it would
    /// be wrong by much more, and old faults would look fresh. So for the rest of that time we believe the agent's clock.
    pub fn time_of_report(&self, theirs: Timestamp) -> Timestamp {
        let earliest = if self.is_witnessed { self.at } else { HEARTBEAT.after(self.heartbeat.before(self.at)) };
        theirs.max(earliest).min(self.at)
    }

    pub fn silent_at(&self) -> Timestamp {
        silent_after(self.at, self.heartbeat)
    }
}

#[derive(Debug, Default)]
pub struct Agents {
    by_node: HashMap<Arc<str>, Contact>,
    by_silence: BTreeSet<(Timestamp, Arc<str>)>,
    /// How many NodeHealths have a report. Nodes without an agent cause no heartbeats.
    pub count: usize,
}

impl Agents {
    pub fn last_contact(&self, node: &str) -> Option<Contact> {
        self.by_node.get(node).copied()
    }

    /// `None` forgets the node.
    pub fn set(&mut self, node: &str, contact: Option<Contact>) {
        if let Some((node, before)) = self.by_node.remove_entry(node) {
            self.by_silence.remove(&(before.silent_at(), node));
        }
        if let Some(contact) = contact {
            let node = Arc::<str>::from(node);
            self.by_node.insert(node.clone(), contact);
            self.by_silence.insert((contact.silent_at(), node));
        }
    }

    pub fn first_silent_first(&self) -> impl Iterator<Item = &str> {
        self.by_silence.iter().map(|(_, node)| node.as_ref())
    }
}

impl Fleet {
    /// Starts the wait for the agent of a node that we see for the first time.
    pub(super) fn expect_agent(&mut self, node: &str, now: Timestamp) {
        let heartbeat = promised_heartbeat(self.healths.get(node).and_then(|it| it.status.as_ref()));
        self.agents.set(node, Some(Contact { at: now, heartbeat, is_witnessed: false, next_heartbeat: None }));
    }

    /// Takes in the time of the report in a changed NodeHealth. Returns whether that alone calls for a new decision.
    pub(super) fn note_report(&mut self, node: &str, change: &Change<NodeHealth>, now: Timestamp) -> bool {
        let reported_at = |health: &Option<Arc<NodeHealth>>| health.as_ref()?.status.as_ref()?.reported_at;
        let (before, after) = (reported_at(&change.old), reported_at(&change.new));
        if before == after {
            return false;
        }
        self.agents.count = (self.agents.count + usize::from(after.is_some())).saturating_sub(before.is_some().into());
        let has_ended_doubt = self.old_reports.note(node, before, after, now);
        let is_contact = after.is_some() && self.agents.last_contact(node).is_some();
        let Some(health) = change.new.as_ref().filter(|_| is_contact) else { return has_ended_doubt };
        let heartbeat = promised_heartbeat(health.status.as_ref());
        let is_witnessed = change.old.is_some();
        let next_heartbeat = self.choose_heartbeat(health).filter(|_| is_witnessed);
        self.agents.set(node, Some(Contact { at: now, heartbeat, is_witnessed, next_heartbeat }));
        // Each report sets the node's clock against ours anew, which may move the times of its faults.
        let has_faults = health.live_faults().next().is_some();
        has_ended_doubt || has_faults || self.wanted_heartbeat(node, health) != health.spec.heartbeat
    }
}
