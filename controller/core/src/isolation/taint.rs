//! Holding a node by taints.

use sickbay_api::{
    Taint,
    quarantine::{HeldTaint, Ownership},
};

use crate::objects::NodeView;

/// Adds the `wanted` taints to those `held`, and works out whose each one is.
///
/// A taint that is on the node before we first write it is someone else's. One that we have to put there is ours from
/// then on, also if it was someone else's until they removed it.
pub fn record(held: &mut Vec<HeldTaint>, wanted: &[Taint], node: &NodeView, is_applied: bool) {
    for taint in wanted {
        if !held.iter().any(|held| held.taint.same_slot(taint)) {
            held.push(HeldTaint { taint: taint.clone(), ownership: Ownership::Theirs });
        }
    }
    for held in held {
        if !node.taints().any(|taint| taint.same_slot(&held.taint)) {
            held.ownership = Ownership::Ours;
        } else if !is_applied {
            held.ownership = Ownership::Theirs;
        }
    }
}

pub fn all(held: &[HeldTaint]) -> Vec<Taint> {
    held.iter().map(|held| held.taint.clone()).collect()
}

pub fn ours(held: &[HeldTaint]) -> Vec<Taint> {
    held.iter().filter(|held| held.ownership == Ownership::Ours).map(|held| held.taint.clone()).collect()
}
