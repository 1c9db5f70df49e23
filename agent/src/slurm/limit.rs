//! Sharing a limit among agents that have no coordinator. No I/O.
//!
//! Slurm has no conditional write, so an agent first writes a claim into its node's reason, and then reads all nodes.
//! It goes ahead only if those that hold or claim a place, its own among them, are within the limit. Of any agents
//! that go ahead, the one that claimed last has seen all the others, so together they are never too many.

use sickbay_api::Amount;
use sickbay_slurm::{Node, Phase};

#[derive(Debug, PartialEq)]
pub enum Turn {
    /// No claim yet, and there is room for one.
    Claim,
    Go,
    /// Too many have claimed, and those with later names are about to give way.
    Contested,
    /// There is no room. A claim is to be taken back.
    Full,
}

pub struct Limit {
    most: Amount,
    claim: Phase,
    counts: fn(Phase) -> bool,
}

impl Limit {
    pub fn on_nodes_out(most: Amount) -> Self {
        Self { most, claim: Phase::Claiming, counts: |_| true }
    }

    pub fn on_reboots(most: Amount) -> Self {
        Self { most, claim: Phase::Reserving, counts: Phase::is_disrupted }
    }

    pub fn turn(&self, own: &Node, all: &[Node]) -> Turn {
        let most = self.most.of(all.len());
        let others = || all.iter().filter(|node| node.name != own.name && node.phase().is_some_and(self.counts));
        let is_ahead = |node: &&Node| node.phase() != Some(self.claim) || node.name < own.name;
        match (own.phase() == Some(self.claim), others().count() < most) {
            (false, true) => Turn::Claim,
            (true, true) => Turn::Go,
            (true, false) if others().filter(is_ahead).count() < most => Turn::Contested,
            (_, false) => Turn::Full,
        }
    }
}
