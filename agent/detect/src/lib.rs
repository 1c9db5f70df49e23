//! Finding a node's faults. The agent, `sickbay check` and `sickbay scan` all use this crate.
//!
//! [`Sources`] read a [`Host`] as the [`Config`] says, and send [`Observation`]s. [`NodeState`] takes those in, with no
//! I/O, and keeps the faults in its [`Ledger`]. [`Scanner`] runs the same log recognisers over saved logs.

mod child;
mod clock;
mod config;
pub mod evidence;
mod hardware;
mod host;
mod identity;
mod kernel;
mod last_boot;
mod ledger;
mod node_state;
mod observation;
mod pci;
mod rate;
mod review;
mod saved;
mod sources;
pub mod state_file;
mod survey;
#[doc(hidden)]
pub mod testing;
mod text;
mod verdict;

pub use self::{
    child::{Ending, Runner},
    config::{Config, Hooks, Refusal, Slurm, SlurmTest},
    hardware::PluginDevice,
    host::Host,
    identity::Identity,
    ledger::{Ledger, Urgency},
    node_state::NodeState,
    observation::{Cursor, Observation},
    pci::Address,
    saved::{Health, Hosts, Row, Scanned, ScannedHost, Scanner},
    sources::{ACCEPT_HARDWARE_FILE, Round, Setup, SourceStopped, Sources, Update},
};

/// NVIDIA's management library.
pub mod nvml {
    pub use crate::sources::nvml::{
        driver::{OPERATOR_ROOT, loaded_library},
        run_if_asked,
    };
}

/// Parsers and limits that the fuzz targets and the agent's tests exercise directly. No program uses these.
#[doc(hidden)]
pub mod internals {
    pub use crate::{
        kernel::{KEYWORDS, MAX_LINE_BYTES, Recogniser, Sighting, Time, record::Record},
        ledger::{MAX_ALL_HOLDERS, MAX_FAULTS, MAX_WITH_OWED},
        saved::{BLOCK_BYTES, LINES_READ_WHOLE, MAX_FAULTS as MAX_ROWS},
        sources::kernel_log::lines::Lines,
        survey::Survey,
        verdict::{Detail, MAX_EVIDENCE_BYTES, REBOOT},
    };
}
