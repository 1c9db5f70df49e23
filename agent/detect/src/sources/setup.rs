//! What every source is started with.

use std::{path::PathBuf, sync::Arc};

use sickbay_api::{Action, ClearRule, FaultKind, Finding};

use super::{nvml::records::Records, sysfs::pci};
use crate::{config::Config, host::Host};

/// In the state directory. Touching it makes the agent take the hardware as it now is.
pub const ACCEPT_HARDWARE_FILE: &str = "accept-hardware";

#[derive(Clone)]
pub struct Setup {
    pub host: Host,
    pub config: Arc<Config>,
    pub state_dir: PathBuf,
    /// A program that runs [`crate::nvml::run_if_asked`].
    pub prober: PathBuf,
    /// Each source will be read once, and nothing written.
    pub once: bool,
    /// Held by the NVML probe and by a GPU reset, which an open handle would make fail.
    pub gpu_access: Arc<tokio::sync::Mutex<()>>,
    pub gpu_records: Records,
}

impl Setup {
    pub fn new(host: Host, config: Config, state_dir: PathBuf) -> Self {
        Self {
            host,
            config: config.into(),
            state_dir,
            // A package upgrade replaces the file at the program's path, but this link still gives the running one.
            prober: "/proc/self/exe".into(),
            once: false,
            gpu_access: Arc::default(),
            gpu_records: Records::default(),
        }
    }

    /// Makes a logged fault harmless if the probes skip its device too. That is a device in `hardware.ignore`, or a
    /// NIC's virtual function: those log errors when a pod resets them, although the adapter is fine.
    pub(crate) fn downgrade_if_ignored(&self, finding: &mut Finding) {
        let Some(address) = finding.pci.as_deref().filter(|_| finding.fatal) else { return };
        let is_virtual = || pci::is_virtual(&self.host.path(pci::DEVICES).join(address));
        if self.config.hardware.ignores(address) || (finding.kind == FaultKind::Nic && is_virtual()) {
            (finding.fatal, finding.action, finding.clears) = (false, Action::None, ClearRule::Immediately);
        }
    }
}
