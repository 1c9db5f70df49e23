//! Fault sources. Each is a module with one task that talks to the daemon through a [`Link`], so that a slow or
//! failing source stops no other.

pub(crate) mod child;
mod journal;
pub mod kernel_log;
pub mod nvml;
mod reboots;
mod script;
mod sysfs;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use futures::FutureExt;
use jiff::Timestamp;
use sickbay_api::{Action, ClearRule, FaultKind, Finding, keys::KERNEL_LOG_SOURCE, node_health::SourceState};
use tokio::{
    runtime::{Builder, Handle},
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
};

use self::{
    nvml::Nvml,
    script::Script,
    sysfs::{Sysfs, edac::Edac, pci::Pci, rdma::Rdma},
};
use crate::{
    config::Config,
    hardware::{Devices, Gpus, Ports},
    host::Host,
    kernel::Sighting,
    last_boot::Ending,
    state::{Cursor, State},
    survey::Survey,
};

pub const PCI_SOURCE: &str = "pci";
pub const RDMA_SOURCE: &str = "rdma";
/// In the state directory. Touching it makes the agent take the hardware as it now is.
pub const ACCEPT_HARDWARE_FILE: &str = "accept-hardware";

/// What every source is started with.
#[derive(Clone)]
pub struct Setup {
    pub host: Host,
    pub config: Arc<Config>,
    pub state_dir: PathBuf,
    /// A program that runs [`nvml::run_if_asked`].
    pub prober: PathBuf,
    /// Each source will be read once, and nothing written.
    pub once: bool,
    /// Held by the NVML probe and by a GPU reset, which an open handle would make fail.
    pub gpu_access: Arc<tokio::sync::Mutex<()>>,
}

impl Setup {
    pub fn new(host: Host, config: Config, state_dir: PathBuf) -> Self {
        // Unlike the program's path, this survives a package upgrade.
        Self {
            host,
            config: config.into(),
            state_dir,
            prober: "/proc/self/exe".into(),
            once: false,
            gpu_access: Arc::default(),
        }
    }

    /// Only records a logged fault of a device that the probes leave out too: an ignored one, or a virtual function,
    /// which a pod's reset upsets while the adapter is fine.
    fn excuse_left_out_device(&self, finding: &mut Finding) {
        let Some(address) = finding.pci.as_deref().filter(|_| finding.fatal) else { return };
        let is_virtual =
            || self.host.path("sys/bus/pci/devices").join(address).join("physfn").symlink_metadata().is_ok();
        if self.config.hardware.ignores(address) || (finding.kind == FaultKind::Nic && is_virtual()) {
            (finding.fatal, finding.action, finding.clears) = (false, Action::None, ClearRule::Immediately);
        }
    }
}

#[derive(Debug)]
pub enum Observation {
    Availability {
        state: SourceState,
        message: String,
    },
    /// What the kernel's records up to `cursor` showed, and when.
    KernelRecords {
        sightings: Vec<(Sighting, Timestamp)>,
        cursor: Option<Cursor>,
    },
    Survey(Survey),
    /// These three are judged against the hardware that the state remembers.
    Devices(Box<Devices>, Survey),
    Ports(Box<Ports>, Survey),
    Gpus(Gpus, Survey),
    LastBoot(Ending),
}

/// A source that looks at intervals.
trait Probe: Send + 'static {
    /// Must return in bounded time, whatever the hardware does.
    fn look(&mut self) -> impl Future<Output = Observation> + Send;
    fn interval(&self) -> Duration;
}

async fn poll(mut probe: impl Probe, mut link: Link) {
    loop {
        let round = link.begin();
        let observation = probe.look().await;
        link.send(observation).await;
        link.finish(round).await;
        let _ = tokio::time::timeout(probe.interval(), link.asked()).await;
    }
}

/// Runs a source on a thread of its own, so that it goes on while the daemon waits for the disk.
async fn apart(source: impl Future<Output = ()> + Send + 'static) {
    let (_until_dropped, stop) = oneshot::channel::<()>();
    let work = async {
        tokio::select! {
            biased;
            _ = stop => {}
            () = source => {}
        }
    };
    let work = tracing::Instrument::in_current_span(work);
    let thread = tokio::task::spawn_blocking(|| match Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            runtime.block_on(work);
            runtime.shutdown_background();
        }
        Err(_) => Handle::current().block_on(work),
    });
    let _ = thread.await;
}

/// Numbers the daemon's requests to read every source to its end.
pub type Round = u64;

enum Message {
    Observed(Observation),
    Finished(Round),
}

/// A source's end of the conversation.
pub struct Link {
    name: Arc<str>,
    messages: mpsc::Sender<(Arc<str>, Message)>,
    rounds: watch::Receiver<Round>,
    finished: Option<Round>,
}

impl Link {
    /// Waits while the daemon is behind, which bounds memory in a flood.
    pub async fn send(&self, observation: Observation) {
        self.post(Message::Observed(observation)).await;
    }

    /// Sends only if that takes no wait.
    pub fn offer(&self, observation: impl FnOnce() -> Observation) {
        if let Ok(place) = self.messages.try_reserve() {
            place.send((self.name.clone(), Message::Observed(observation())));
        }
    }

    /// Resolves when an [`Link::offer`] may work.
    pub fn room(&self) -> impl Future<Output = ()> + use<> {
        self.messages.clone().reserve_owned().map(drop)
    }

    pub async fn set_state(&self, state: SourceState, message: impl Into<String>) {
        self.send(Observation::Availability { state, message: message.into() }).await;
    }

    /// Call before reading, and pass the result to [`Link::finish`] after sending all that the read found.
    pub fn begin(&mut self) -> Round {
        *self.rounds.borrow_and_update()
    }

    pub async fn finish(&mut self, round: Round) {
        if self.finished.replace(round) != Some(round) {
            self.post(Message::Finished(round)).await;
        }
    }

    pub fn has_finished(&self, round: Round) -> bool {
        self.finished == Some(round)
    }

    /// Resolves when the daemon has asked for a read since [`Link::begin`].
    pub async fn asked(&mut self) {
        if self.rounds.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    async fn post(&self, message: Message) {
        // The daemon drops the receiver only together with this task.
        let _ = self.messages.send((self.name.clone(), message)).await;
    }
}

/// The daemon's end. Dropping it stops every source.
pub struct Sources {
    tasks: JoinSet<()>,
    sender: mpsc::Sender<(Arc<str>, Message)>,
    messages: mpsc::Receiver<(Arc<str>, Message)>,
    rounds: watch::Sender<Round>,
    finished: BTreeMap<Arc<str>, Option<Round>>,
}

impl Sources {
    pub fn start(setup: &Setup, state: &State) -> Self {
        let mut sources = Self::none();
        let reader = kernel_log::Reader::new(setup, state);
        sources.spawn(KERNEL_LOG_SOURCE, |link| apart(kernel_log::follow(setup.host.clone(), reader, link)));
        sources.spawn(PCI_SOURCE, |link| poll(Sysfs::new(Pci::new(setup), setup), link));
        sources.spawn("edac", |link| poll(Sysfs::new(Edac::new(setup), setup), link));
        sources.spawn(RDMA_SOURCE, |link| poll(Sysfs::new(Rdma::new(setup), setup), link));
        if setup.config.nvml.enabled {
            sources.spawn("nvml", |link| poll(Nvml::new(setup), link));
        }
        if !setup.once {
            sources.spawn("reboots", |link| reboots::examine(setup.clone(), state.unexamined.clone(), link));
        }
        for script in &setup.config.scripts {
            let probe = Script::new(setup.host.clone(), script.clone());
            sources.spawn(&format!("script:{}", script.name), |link| poll(probe, link));
        }
        sources
    }

    fn none() -> Self {
        let (sender, messages) = mpsc::channel(4);
        Self { tasks: JoinSet::new(), sender, messages, rounds: watch::Sender::new(0), finished: BTreeMap::new() }
    }

    fn spawn<F>(&mut self, name: &str, source: impl FnOnce(Link) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let name = Arc::<str>::from(name);
        self.finished.insert(name.clone(), None);
        let link = Link { name, messages: self.sender.clone(), rounds: self.rounds.subscribe(), finished: None };
        self.tasks.spawn(source(link));
    }

    pub fn has(&self, name: &str) -> bool {
        self.finished.contains_key(name)
    }

    /// Asks every source to read to its end.
    pub fn ask(&self) -> Round {
        self.rounds.send_modify(|round| *round += 1);
        *self.rounds.borrow()
    }

    pub fn all_finished(&self, round: Round) -> bool {
        self.finished.values().all(|finished| *finished >= Some(round))
    }

    /// The next observation and its source, or `None` when a source has finished a round.
    pub async fn next(&mut self) -> Option<(Arc<str>, Observation)> {
        match self.messages.recv().await? {
            (name, Message::Observed(observation)) => Some((name, observation)),
            (name, Message::Finished(round)) => {
                self.finished.insert(name, Some(round));
                None
            }
        }
    }
}
