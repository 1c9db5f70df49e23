//! Reports that may be from the past.
//!
//! After etcd has been put back, a NodeHealth shows faults that have long been repaired, until its agent reports again.
//! Such a report has a time far from ours, and we did not see it arrive. The next report ends the doubt, so a node whose
//! clock is merely wrong loses a moment, and only when a controller starts.

use std::collections::HashSet;

use jiff::Timestamp;
use sickbay_api::Period;

/// A live agent's report is younger than this: the usual heartbeat, and a retry or two. With a longer heartbeat a true
/// report can be older, and then a session has to ask for a new one.
const RECENT: Period = Period::seconds(90);

#[derive(Debug, Default)]
pub struct OldReports(HashSet<String>);

impl OldReports {
    /// Takes in a change of the time in the node's report. Returns whether that has ended a doubt.
    pub fn note(&mut self, node: &str, before: Option<Timestamp>, after: Option<Timestamp>, now: Timestamp) -> bool {
        let has_arrived = before.is_some() && after > before;
        if !has_arrived && after.is_some_and(|time| time.duration_since(now).unsigned_abs() >= RECENT.duration()) {
            self.0.insert(node.into());
            return false;
        }
        self.0.remove(node)
    }

    pub fn contains(&self, node: &str) -> bool {
        self.0.contains(node)
    }
}
