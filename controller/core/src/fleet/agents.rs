//! When each node's agent last reported, and when it will count as silent. The times are our own, since a node's clock
//! may be wrong.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use sickbay_api::{
    Period,
    node_health::{HEARTBEAT, NodeHealthStatus},
};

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
