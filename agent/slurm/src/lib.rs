//! Slurm's nodes, as the agent and `sickbay status --slurm` read and change them.
//!
//! Agents under Slurm have no coordinator. All that they know of each other is in the nodes' reasons, where each
//! writes its [`Phase`].

mod client;
mod node;
mod reason;

pub use self::{
    client::{Change, change, nodes, reboot},
    node::{Node, parse},
    reason::{Owner, Phase, RETRY},
};
