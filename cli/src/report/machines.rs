//! Which nodes a report is about, including those that have been deleted.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{Quarantine, quarantine::NodeRecord};
use sickbay_core::{
    account::{gpu_count, gpu_model},
    fleet::Fleet,
    objects::{NodeView, labels::LabelMap},
    reason::Reason,
};

use super::{Question, range::Range};
use crate::lookup::opened_at;

pub const UNKNOWN: &str = "(unknown)";

/// A node's name, with all that is known under it.
pub struct Machine<'a> {
    pub name: &'a str,
    node: Option<&'a NodeView>,
    /// Oldest first.
    pub sessions: Vec<&'a Quarantine>,
}

impl<'a> Machine<'a> {
    fn records(&self) -> impl DoubleEndedIterator<Item = &'a NodeRecord> {
        self.sessions.iter().filter_map(|session| session.account()?.node.as_ref())
    }

    /// A GPU that has failed may be missing from the node's present count, so the highest counts.
    pub fn gpus(&self, fleet: &Fleet) -> u32 {
        let recorded = self.records().map(|record| record.gpus).max();
        let of_release_0_1 = || self.sessions.iter().filter_map(|it| Some(it.status.as_ref()?.allocatable_gpus)).max();
        let known = self.node.map(|node| gpu_count(fleet, node)).max(recorded);
        known.filter(|gpus| *gpus > 0).or_else(of_release_0_1).unwrap_or_default()
    }

    pub fn rack(&self, label: &str) -> &'a str {
        let recorded = || self.records().rev().find_map(|record| record.labels.value(label));
        self.node.and_then(|node| node.label(label)).or_else(recorded).unwrap_or(UNKNOWN)
    }

    pub fn model(&self) -> &'a str {
        let recorded = || self.records().rev().find_map(|record| gpu_model(&record.labels));
        self.node.and_then(|node| gpu_model(node.labels())).or_else(recorded).unwrap_or(UNKNOWN)
    }

    /// From when Sickbay first saw it. A deleted node is known to have been there until its last session closed.
    pub fn lifetime(&self, fleet: &Fleet, now: Timestamp) -> Range {
        let seen_at = self.node.and_then(|node| fleet.health_of(node)?.creation_timestamp()).map(|time| time.0);
        let earlier = self.records().filter_map(|record| record.known_since);
        let since = earlier.chain(seen_at).chain(self.sessions.iter().map(|it| opened_at(it))).min().unwrap_or(now);
        let ends = self.sessions.iter().map(|session| closed_at(session).unwrap_or(now));
        Range { since, until: ends.max().filter(|_| self.node.is_none()).unwrap_or(now) }
    }
}

pub fn closed_at(session: &Quarantine) -> Option<Timestamp> {
    session.status.as_ref()?.closed_at
}

/// The nodes that a policy covers or that have sessions, and the deleted ones on which the selector has no verdict.
pub fn machines<'a>(fleet: &'a Fleet, question: &Question) -> (Vec<Machine<'a>>, Vec<&'a str>) {
    let is_real = |it: &&Quarantine| it.is_open() || !matches!(Reason::of(it), Reason::Restored | Reason::NodeNotFound);
    let covered = fleet.nodes.all().map(|node| node.name()).filter(|name| fleet.policy_of(name).is_some());
    let names: BTreeSet<_> = covered.chain(fleet.sessions.all().map(|it| it.spec.node_name.as_str())).collect();
    let (mut machines, mut left_out) = (Vec::new(), Vec::new());
    for name in names.into_iter().filter(|name| !question.unselected.contains(*name)) {
        let mut sessions: Vec<_> = fleet.sessions_on(name).map(AsRef::as_ref).filter(is_real).collect();
        sessions.sort_by_key(|session| opened_at(session));
        let machine = Machine { name, node: fleet.nodes.get(name).map(AsRef::as_ref), sessions };
        let verdict = match (&question.selector, machine.node) {
            _ if machine.sessions.is_empty() && fleet.policy_of(name).is_none() => Some(false),
            (Some(selector), None) => machine.records().next_back().and_then(|record| selector.selects(record)),
            _ => Some(true),
        };
        match verdict {
            Some(true) => machines.push(machine),
            None if machine.sessions.iter().any(|it| closed_at(it).is_none_or(|end| end > question.range.since)) => {
                left_out.push(name)
            }
            Some(false) | None => {}
        }
    }
    (machines, left_out)
}
