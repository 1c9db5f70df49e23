//! A machine and its agent. The agent is the real step; this plays the daemon's loop, the sources and the disk.

use std::{
    collections::VecDeque,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use sickbay_agent::{Agent, Allowed, Effect, Event, Mode, Now, Outcome, State, WriteError};
use sickbay_api::{
    Finding, NodeHealth,
    keys::KERNEL_LOG_SOURCE,
    node_health::SourceState,
    order::{Order, OrderAction},
};
use sickbay_detect::{Cursor, Observation, Round};

use crate::{
    dra::{GPUS, gpu_at},
    kubelet::TestEnding,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    Harmless,
    NeedsReset,
    NeedsReboot,
    NeedsPerson,
}

/// By [`Severity`].
static FINDINGS: LazyLock<[Finding; 4]> = LazyLock::new(|| {
    let harmless = r#"{"kind": "xid", "code": 13, "fatal": false, "action": "None", "clears": "Immediately"}"#;
    let mild = r#"{"kind": "xid", "code": 95, "fatal": true, "action": "ResetGpu", "clears": "GpuReset"}"#;
    let fatal = r#"{"kind": "xid", "code": 79, "fatal": true, "action": "Reboot", "clears": "Reboot"}"#;
    let inspect = r#"{"kind": "xid", "code": 54, "fatal": true, "action": "Inspect", "clears": "Reboot"}"#;
    [harmless, mild, fatal, inspect].map(|finding| serde_json::from_str(finding).unwrap())
});
const MODE: Mode = Mode::Cluster(Allowed { reboot: true, reset_gpu: true });
static MONOTONIC_ZERO: LazyLock<Instant> = LazyLock::new(Instant::now);

pub struct Line {
    /// Fatal lines are numbered from one, through all boots.
    pub fault: Option<u32>,
    severity: Severity,
    pub gpu: Option<usize>,
    pub is_fixed: bool,
    at: Timestamp,
}

/// A GPU reset under way.
pub struct Reset {
    /// The length of the log at its start.
    lines: usize,
    gpus: Vec<usize>,
}

/// How far the agent had read when it made a report.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub boot: u32,
    pub at: Timestamp,
    /// Of this boot's log.
    pub lines: usize,
    /// The last fatal line that it had met, in any boot.
    pub faults: u32,
}

/// A status write on its way.
pub struct Report {
    pub health: Arc<NodeHealth>,
    pub reading: Reading,
}

#[derive(Default)]
pub struct Machine {
    pub name: &'static str,
    pub boot: u32,
    pub log: Vec<Line>,
    pub is_shutting_down: bool,
    /// No repair does anything, until the power is cut.
    pub is_hung: bool,
    /// After so many more repairs, the fault comes back.
    pub relapses: u32,
    pub next_test: TestEnding,
    pub fails_a_repair: bool,
    pub skew: SignedDuration,
    /// The GPU that its faults name. Without one, only a fault that a reset would fix names a GPU, which is the first.
    pub weak_gpu: Option<usize>,
    /// By GPU: whether it has ever had a fatal fault.
    pub has_failed: [bool; GPUS.len()],
    /// Its GPUs can only be reset all together.
    pub are_gpus_linked: bool,
    /// The last fatal line that has entered the saved state.
    pub faults: u32,
    fatal_lines: u32,
    disk: State,
    /// The last fatal line that `disk` holds.
    on_disk: u32,
    states_lost: u32,
    pub agent: Process,
}

/// One run of the agent's program.
#[derive(Default)]
pub struct Process {
    /// None until the machine is first switched on.
    step: Option<Agent>,
    /// A save takes a move of its own, so that the process can stall or die in it. Meanwhile events wait in the queue.
    is_saving: bool,
    /// Records from the log come with how far it had been read by then.
    queue: VecDeque<(Event, Option<Reading>)>,
    lines_read: usize,
    /// The round that the step has asked for, until the log has been read.
    round: Option<Round>,
    /// How much of the log the step has taken in.
    reading: Reading,
    pub reset: Option<Reset>,
    /// The version that its watch last set out to deliver, and that delivery if it is still on its way.
    pub watched: Option<String>,
    pub arriving: Option<Option<Arc<NodeHealth>>>,
    pub sent: Option<Report>,
    pub reply: Option<Result<Arc<NodeHealth>, WriteError>>,
}

impl Machine {
    pub fn boot_id(&self) -> String {
        format!("boot-{}", self.boot)
    }

    pub fn power_on(&mut self, now: Timestamp) -> Option<Report> {
        self.boot += 1;
        (self.is_shutting_down, self.is_hung) = (false, false);
        self.log.clear();
        self.relapse(Severity::NeedsReboot, now);
        self.restart_agent(now)
    }

    fn relapse(&mut self, severity: Severity, now: Timestamp) {
        if self.relapses > 0 {
            self.relapses -= 1;
            self.write_log(severity, now);
        }
    }

    pub fn write_log(&mut self, severity: Severity, at: Timestamp) {
        self.write_log_of(self.weak_gpu.or((severity == Severity::NeedsReset).then_some(0)), severity, at);
    }

    pub fn write_log_of(&mut self, gpu: Option<usize>, severity: Severity, at: Timestamp) {
        let is_fatal = severity != Severity::Harmless;
        gpu.into_iter().for_each(|gpu| self.has_failed[gpu] |= is_fatal);
        self.fatal_lines += u32::from(is_fatal);
        self.log.push(Line { fault: is_fatal.then_some(self.fatal_lines), severity, gpu, is_fixed: false, at });
    }

    pub fn lose_state(&mut self, now: Timestamp) -> Option<Report> {
        (self.disk, self.on_disk) = (State::default(), 0);
        self.states_lost += 1;
        self.restart_agent(now)
    }

    /// Returns the write that the old process left on its way.
    pub fn restart_agent(&mut self, now: Timestamp) -> Option<Report> {
        if self.disk.node.ledger.id.is_empty() {
            self.disk.node.ledger.id = format!("{}-{}", self.name, self.states_lost);
        }
        let agent = Agent::new(self.disk.clone(), &self.boot_id(), Arc::default(), MODE, self.clocks(now));
        let process = Process {
            lines_read: agent.state().node.kernel_cursor.unwrap_or(0) as usize,
            step: Some(agent),
            reading: Reading { faults: self.on_disk, ..Reading::default() },
            ..Process::default()
        };
        let stray = std::mem::replace(&mut self.agent, process).sent;
        self.send(Event::SourcesStarted(vec![KERNEL_LOG_SOURCE.into()]), now);
        let available = Observation::Availability { state: SourceState::Available, message: String::new() };
        self.send(Event::Observed(KERNEL_LOG_SOURCE.into(), available), now);
        stray
    }

    /// The API server restarts: the watch lists afresh, and a write on its way fails.
    pub fn lose_api_server(&mut self, now: Timestamp) {
        let had_write = self.agent.sent.take().is_some() || self.agent.reply.take().is_some();
        (self.agent.watched, self.agent.arriving) = (Some(String::new()), None);
        if had_write {
            self.send(Event::Reported(Err(WriteError::Failed)), now);
        }
    }

    fn clocks(&self, now: Timestamp) -> Now {
        Now { wall: now + self.skew, monotonic: *MONOTONIC_ZERO + now.as_duration().unsigned_abs() }
    }

    /// Whether the log shows a fatal fault that nothing has fixed.
    pub fn has_fault(&self) -> bool {
        self.log.iter().any(|line| line.fault.is_some() && !line.is_fixed)
    }

    pub fn has_unread(&self) -> bool {
        self.agent.lines_read < self.log.len() || self.agent.round.is_some()
    }

    pub fn read_log(&mut self, now: Timestamp) {
        let unread = &self.log[std::mem::replace(&mut self.agent.lines_read, self.log.len())..];
        let faults = unread.iter().filter_map(|line| line.fault).max().unwrap_or(0);
        let reading = Reading { boot: self.boot, at: now, lines: self.log.len(), faults };
        let sight = |line: &Line| {
            let pci = line.gpu.map(|gpu| GPUS[gpu].into());
            (Finding { pci, ..FINDINGS[line.severity as usize].clone() }.into(), line.at + self.skew)
        };
        let cursor = Some(Cursor { sequence: self.log.len() as u64, uptime: Duration::ZERO });
        let records = Observation::KernelRecords { sightings: unread.iter().map(sight).collect(), cursor };
        self.agent.queue.push_back((Event::Observed(KERNEL_LOG_SOURCE.into(), records), Some(reading)));
        self.agent.queue.extend(self.agent.round.take().map(|round| (Event::SourcesRead(round), None)));
        self.work_through_queue(now);
    }

    pub fn send(&mut self, event: Event, now: Timestamp) {
        self.agent.queue.push_back((event, None));
        self.work_through_queue(now);
    }

    /// When the agent's timer fires.
    pub fn next_wake(&self) -> Option<Timestamp> {
        let wake = self.agent.step.as_ref()?.next_wake()?;
        Some(Timestamp::UNIX_EPOCH + (wake - *MONOTONIC_ZERO))
    }

    pub fn can_act(&self, now: Timestamp) -> bool {
        self.agent.is_saving || self.next_wake().is_some_and(|wake| wake <= now)
    }

    pub fn has_news_to_report(&self) -> bool {
        self.agent.step.as_ref().is_some_and(Agent::has_changes_to_report)
    }

    /// Finishes a save, or else fires the timer. Returns the order that this starts.
    pub fn act(&mut self, now: Timestamp) -> Option<Order> {
        if !std::mem::take(&mut self.agent.is_saving) {
            self.send(Event::Timer, now);
            return None;
        }
        self.disk.clone_from(self.agent.step.as_ref().unwrap().state());
        self.on_disk = self.agent.reading.faults;
        self.faults = self.faults.max(self.on_disk);
        let started = self.step(Event::Saved(Ok(())), now);
        self.work_through_queue(now);
        started
    }

    fn work_through_queue(&mut self, now: Timestamp) {
        while !self.agent.is_saving
            && let Some((event, reading)) = self.agent.queue.pop_front()
        {
            if let Some(reading) = reading {
                self.agent.reading = Reading { faults: reading.faults.max(self.agent.reading.faults), ..reading };
            }
            assert_eq!(self.step(event, now), None, "an order started without a save before it");
        }
    }

    /// Returns the order that the step starts.
    fn step(&mut self, event: Event, now: Timestamp) -> Option<Order> {
        let (clocks, mut started) = (self.clocks(now), None);
        for effect in self.agent.step.as_mut().unwrap().step(event, clocks) {
            let process = &mut self.agent;
            match effect {
                Effect::Save => process.is_saving = true,
                Effect::ReadSources(round) => process.round = Some(round),
                Effect::Report(health) => process.sent = Some(Report { health, reading: process.reading }),
                // No object has the empty version, so the new watch delivers whatever there is.
                Effect::RestartWatch => (process.watched, process.arriving) = (Some(String::new()), None),
                Effect::AskKubelet => {
                    process.queue.push_back((Event::KubeletAnswered(Err("there is no kubelet".into())), None));
                }
                Effect::RunOrder(order) => {
                    self.start(&order);
                    started = Some(order);
                }
                Effect::RunHook(_) | Effect::Slurm(_) => panic!("an agent in a cluster acted as a standalone one"),
                Effect::Log(_) => {}
            }
        }
        started
    }

    pub fn refuses(&self, order: &Order) -> bool {
        order.alone && self.are_gpus_linked
    }

    fn start(&mut self, order: &Order) {
        // The daemon drops the work of the order before, and its outcome with it.
        self.agent.reset = None;
        self.agent.queue.retain(|(event, _)| !matches!(event, Event::OrderRan(_)));
        if std::mem::take(&mut self.fails_a_repair) {
            self.agent.queue.push_back((Event::OrderRan(Outcome::Failed("its command failed".into())), None));
        } else if self.refuses(order) {
            self.agent.queue.push_back((Event::OrderRan(Outcome::NeedsNode("its GPUs are linked".into())), None));
        } else if order.action == OrderAction::ResetGpu {
            let gpus = order.gpus.iter().map(|address| gpu_at(address)).collect();
            self.agent.reset = Some(Reset { lines: self.log.len(), gpus });
        } else {
            self.is_shutting_down |= !self.is_hung;
            self.agent.queue.push_back((Event::OrderRan(Outcome::RebootUnderWay), None));
        }
    }

    pub fn end_reset(&mut self, now: Timestamp) {
        let Reset { lines, gpus } = self.agent.reset.take().unwrap();
        for line in self.log[..lines].iter_mut().filter(|line| line.severity == Severity::NeedsReset) {
            line.is_fixed |= self.are_gpus_linked || line.gpu.is_some_and(|gpu| gpus.contains(&gpu));
        }
        let linked = (0..GPUS.len()).filter(|gpu| self.are_gpus_linked && !gpus.contains(gpu));
        self.send(Event::OrderRan(Outcome::GpusReset { linked: linked.map(|gpu| GPUS[gpu].into()).collect() }), now);
        self.relapse(Severity::NeedsReset, now);
    }
}
