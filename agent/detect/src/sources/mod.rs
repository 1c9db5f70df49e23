//! Fault sources. Each is a module with one task that sends what it finds through a [`Link`], so that a slow or
//! unavailable source holds up no other.

mod journal;
pub mod kernel_log;
mod link;
pub mod nvml;
mod probe;
mod reboots;
mod script;
mod setup;
mod sysfs;

use std::{collections::BTreeMap, sync::Arc};

use sickbay_api::keys::KERNEL_LOG_SOURCE;
use tokio::{
    runtime::{Builder, Handle},
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
};

pub use self::{
    link::Round,
    setup::{ACCEPT_HARDWARE_FILE, Setup},
};
use self::{
    link::{Link, Message},
    nvml::Nvml,
    probe::poll,
    script::Script,
    sysfs::{Sysfs, edac::Edac, pci::Pci, rdma::Rdma},
};
use crate::{
    node_state::NodeState,
    observation::{Observation, PCI_SOURCE, RDMA_SOURCE},
};

/// The running sources. Dropping this stops them all.
pub struct Sources {
    tasks: JoinSet<()>,
    sender: mpsc::Sender<(Arc<str>, Message)>,
    messages: mpsc::Receiver<(Arc<str>, Message)>,
    rounds: watch::Sender<Round>,
    finished: BTreeMap<Arc<str>, Option<Round>>,
}

impl Sources {
    pub fn start(setup: &Setup, state: &NodeState) -> Self {
        let mut sources = Self::none();
        let reader = kernel_log::Reader::new(setup, state);
        sources.spawn(KERNEL_LOG_SOURCE, |link| on_own_thread(kernel_log::follow(setup.host.clone(), reader, link)));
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
        let link = Link::new(name, self.sender.clone(), self.rounds.subscribe());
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

/// Runs a source on a thread of its own, so that it goes on while the daemon waits for the disk.
async fn on_own_thread(source: impl Future<Output = ()> + Send + 'static) {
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
