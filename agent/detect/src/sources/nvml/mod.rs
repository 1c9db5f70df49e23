//! NVML, asked through a short-lived child. An open NVML handle blocks a driver unload and a GPU reset, and any call
//! can hang beyond the reach of SIGKILL, so the agent itself never loads the library.

mod clocks;
pub mod driver;
mod fabric;
mod judge;
mod query;
mod reading;
pub mod records;
mod unified_memory;

use std::{
    fs::{File, TryLockError},
    io,
    path::Path,
    process::{ExitCode, Stdio},
    time::{Duration, Instant},
};

use sickbay_api::node_health::SourceState;
use tokio::process::Command;

use self::{
    driver::Driver,
    judge::{Outcome, Waits},
    unified_memory::UnifiedMemory,
};
use super::{probe::Probe, setup::Setup};
use crate::{
    child::{Ending, GRACE, Runner},
    hardware::Gpus,
    observation::Observation,
    survey::Survey,
};

const PROBE_ARGUMENT: &str = "--probe-nvml";
const LOCK_FILE: &str = "nvml.lock";
/// How often to look while the driver is expected.
const WHILE_WAITING: Duration = Duration::from_secs(5);

/// Call first in `main`: if this process is the probe's child, does its work.
pub fn run_if_asked() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    let library = arguments.next().filter(|first| first == PROBE_ARGUMENT).and(arguments.next())?;
    query::print_readings(&library);
    if let Some(device) = arguments.next() {
        query::print_unified_memory(&device);
    }
    Some(ExitCode::SUCCESS)
}

/// Asks the driver once more, only to bring the GPUs' records up to date.
pub async fn refresh_records(setup: &Setup) {
    let config = &setup.config.nvml;
    if let (true, Driver::Ready(library)) = (config.enabled, driver::find(&setup.host, config.library.as_deref())) {
        let _ = Nvml::new(setup).ask(&library, None).await;
    }
}

pub struct Nvml {
    setup: Setup,
    runner: Runner,
    /// Since when a driver has been expected and not there.
    waiting_since: Option<Instant>,
}

impl Nvml {
    pub(super) fn new(setup: &Setup) -> Self {
        Self { setup: setup.clone(), runner: Runner::default(), waiting_since: None }
    }

    fn out_of_patience(&self) -> bool {
        self.waiting_since.is_some_and(|since| since.elapsed() >= self.setup.config.nvml.driver_wait)
    }

    fn stand_back(&mut self, why: &str) -> Survey {
        self.waiting_since.get_or_insert_with(Instant::now);
        Survey::new(if self.out_of_patience() { SourceState::Unavailable } else { SourceState::Starting }, why)
    }

    /// The locked file becomes the child's standard input, so the lock lasts as long as the child does. A child that
    /// is stuck in the driver can outlive the agent, and the next agent must not start a second one.
    async fn lock(&self) -> Option<Stdio> {
        let path = self.setup.state_dir.join(LOCK_FILE);
        let Ok(file) = File::options().read(true).append(!self.setup.once).create(!self.setup.once).open(path) else {
            return Some(Stdio::null());
        };
        // `sickbay check` and the agent take turns.
        let deadline = Instant::now() + self.setup.config.nvml.timeout.max(GRACE);
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            if Instant::now() >= deadline {
                return None;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Some(file.into())
    }

    async fn ask(&mut self, library: &Path, unified_memory: Option<&Path>) -> io::Result<(Ending, String)> {
        let _no_reset = self.setup.gpu_access.clone().lock_owned().await;
        let Some(lock) = self.lock().await else { return Ok((Ending::StillStuck, String::new())) };
        let mut command = Command::new(&self.setup.prober);
        command.arg(PROBE_ARGUMENT).arg(library).args(unified_memory).stdin(lock);
        let ran = self.runner.run(command, self.setup.config.nvml.timeout).await;
        ran.inspect(|(_, output)| self.setup.gpu_records.take_in(output))
    }
}

impl Probe for Nvml {
    async fn look(&mut self) -> Observation {
        let config = self.setup.config.clone();
        let library = match driver::find(&self.setup.host, config.nvml.library.as_deref()) {
            Driver::Ready(library) => library,
            // The operator's marker may be gone for good, while the driver works.
            Driver::Unannounced(library) if self.out_of_patience() || self.setup.once => library,
            Driver::Unannounced(_) => {
                self.waiting_since.get_or_insert_with(Instant::now);
                return Observation::Survey(Survey::new(
                    SourceState::Starting,
                    "the GPU Operator's driver is not ready",
                ));
            }
            Driver::Expected(why) => return Observation::Survey(self.stand_back(why)),
            Driver::NotNeeded(why) => return Observation::Survey(Survey::unavailable(&why)),
        };
        let unified_memory = UnifiedMemory::find(&self.setup.host, &library);
        let (ending, output) = match self.ask(&library, unified_memory.path()).await {
            Ok(ran) => ran,
            Err(error) => return Observation::Survey(Survey::unavailable(&format!("cannot start the probe: {error}"))),
        };
        let waits = Waits {
            driver: config.nvml.driver_wait,
            fabric: config.nvml.fabric_wait,
            slowdown: config.nvml.slowdown_for,
            second_look: if self.setup.once { Duration::ZERO } else { config.nvml.timeout },
        };
        match judge::judge(&ending, &output, &unified_memory, &waits) {
            Outcome::DriverAway(why) => Observation::Survey(self.stand_back(&why)),
            Outcome::Answered(survey, gpus) => {
                if driver::is_announced(&self.setup.host, &library) {
                    self.waiting_since = None;
                }
                let is_unlisted = |card: &_| gpus.iter().all(|gpu| gpu.address.card() != *card);
                let cards = (survey.state == SourceState::Available).then(|| driver::own_cards(&self.setup.host));
                let unlisted = cards.flatten().map(|cards| cards.into_iter().filter(is_unlisted).collect());
                let look = Gpus { read: gpus, unlisted, links_wait: waits.fabric, driver_wait: waits.driver };
                Observation::Gpus(Box::new(look), survey)
            }
        }
    }

    fn interval(&self) -> Duration {
        let usual = self.setup.config.nvml.interval;
        if self.waiting_since.is_some() && !self.out_of_patience() { usual.min(WHILE_WAITING) } else { usual }
    }
}
