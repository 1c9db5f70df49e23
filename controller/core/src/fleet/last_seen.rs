//! When each node's agent last reported. The times are our own, since a node's clock may be wrong.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

#[derive(Debug, Default)]
pub struct LastSeen {
    by_node: HashMap<String, Timestamp>,
    by_time: BTreeSet<(Timestamp, String)>,
}

impl LastSeen {
    pub fn last(&self, node: &str) -> Option<Timestamp> {
        self.by_node.get(node).copied()
    }

    /// `None` forgets the node.
    pub fn set(&mut self, node: &str, time: Option<Timestamp>) {
        if let Some((node, before)) = self.by_node.remove_entry(node) {
            self.by_time.remove(&(before, node));
        }
        if let Some(time) = time {
            self.by_node.insert(node.into(), time);
            self.by_time.insert((time, node.into()));
        }
    }

    pub fn longest_silent_first(&self) -> impl Iterator<Item = &str> {
        self.by_time.iter().map(|(_, node)| node.as_str())
    }
}
