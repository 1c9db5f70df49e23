//! The node agent. `sickbay-detect` finds the faults; this crate keeps them on disk, reports them to the node's
//! NodeHealth and carries out the controller's orders.
//!
//! [`Agent`] makes every decision, in a pure step. [`Daemon`] is the loop that feeds it and does its I/O.

mod actions;
mod daemon;
mod evidence;
mod hooks;
mod kubelet;
mod metrics;
mod order;
mod past;
mod report;
mod slurm;
mod state;
mod step;
mod store;
mod supervisor;
#[cfg(test)]
mod testing;

pub use self::{
    actions::{Actions, RebootMethod},
    daemon::Daemon,
    kubelet::Allocation,
    metrics::Metrics,
    order::{Allowed, Outcome},
    state::State,
    step::{Agent, Effect, Event, Mode, Now, WriteError},
    store::Store,
};

/// What the fuzz targets and the integration tests exercise directly. No program uses these.
#[doc(hidden)]
pub mod internals {
    pub use crate::{
        order::TakenOrder,
        report::build as build_report,
        store::{decode, encode, fresh, salvage},
    };
}
