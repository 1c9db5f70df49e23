//! Running counts over the nodes, so that no decision about one node has to look at them all.

use std::collections::HashMap;

use crate::objects::Word;

/// Which policy each node is under, and how many nodes each policy and each of its racks or zones has.
#[derive(Debug, Default)]
pub struct PolicyIndex {
    /// By node: its policy, then its places.
    memberships: HashMap<Box<str>, Box<[Word]>>,
    sizes: HashMap<Word, usize>,
}

/// The nodes of a policy that share a value of a label, or lack the label.
pub fn place(policy: &str, label: &str, value: Option<&str>) -> String {
    value.map_or_else(|| format!("{policy} {label}"), |value| format!("{policy} {label}={value}"))
}

impl PolicyIndex {
    pub fn policy_of(&self, node: &str) -> Option<&str> {
        self.memberships.get(node)?.first().map(Word::as_str)
    }

    /// Of a policy or a [`place`].
    pub fn size(&self, group: &str) -> usize {
        self.sizes.get(group).copied().unwrap_or(0)
    }

    /// Puts the node in these groups, and says whether that changed anything. With none, it is under no policy.
    pub fn assign(&mut self, node: &str, groups: Box<[Word]>) -> bool {
        let before = self.memberships.remove(node).unwrap_or_default();
        let has_moved = before != groups;
        for group in &before {
            match self.sizes.get_mut(group) {
                Some(size) if *size > 1 => *size -= 1,
                _ => _ = self.sizes.remove(group),
            }
        }
        groups.iter().for_each(|group| *self.sizes.entry(group.clone()).or_default() += 1);
        if !groups.is_empty() {
            self.memberships.insert(node.into(), groups);
        }
        has_moved
    }
}
