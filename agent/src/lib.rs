//! The node agent. `sickbay-detect` finds the faults; this crate keeps them on disk, reports them to the node's
//! NodeHealth and carries out the controller's orders.

pub mod actions;
pub mod daemon;
mod hooks;
pub mod metrics;
pub mod order;
pub mod report;
pub mod state;
pub mod store;
mod supervisor;
#[cfg(test)]
mod testing;
