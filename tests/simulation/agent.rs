//! A machine, and its agent: the real state, ledger, report and order logic, in a loop that mirrors the daemon's.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use sickbay_agent::{
    actions::{Actions, reboot::RebootMethod},
    order::{self, Claim, Facts, Next},
    report,
    state::State,
};
use sickbay_api::{
    Finding, NodeHealth,
    keys::KERNEL_LOG_SOURCE,
    node_health::{HEARTBEAT, SourceState},
    order::{Order, OrderAction, OrderProgress, OrderState},
};
use sickbay_detect::{Cursor, Observation, Urgency};

use crate::kubelet::TestEnding;

#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    Harmless,
    NeedsReset,
    NeedsReboot,
}

/// By [`Severity`].
static FINDINGS: LazyLock<[Finding; 3]> = LazyLock::new(|| {
    let harmless = r#"{"kind": "xid", "code": 13, "fatal": false, "action": "None", "clears": "Immediately"}"#;
    let mild = r#"{"kind": "xid", "code": 95, "pci": "0000:3b:00", "fatal": true, "action": "ResetGpu", "clears": "GpuReset"}"#;
    let fatal = r#"{"kind": "xid", "code": 79, "fatal": true, "action": "Reboot", "clears": "Reboot"}"#;
    [harmless, mild, fatal].map(|finding| serde_json::from_str(finding).unwrap())
});
static ACTIONS: LazyLock<Actions> =
    LazyLock::new(|| Actions { reboot: Some(RebootMethod::Command(String::new())), may_reset_gpus: true });
static MONOTONIC_ZERO: LazyLock<Instant> = LazyLock::new(Instant::now);

pub struct Line {
    /// Fatal lines are numbered from one, through all boots.
    pub fault: Option<u32>,
    severity: Severity,
    pub is_mended: bool,
    at: Timestamp,
}

/// A GPU reset under way.
pub struct Reset {
    order: Order,
    /// The last fault's sequence and the length of the log at its start.
    through: u64,
    lines: usize,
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
    /// The last fatal line that has entered the saved state.
    pub faults: u32,
    fatal_lines: u32,
    disk: State,
    /// The last fatal line that `disk` holds.
    on_disk: u32,
    states_lost: u32,
    pub agent: Agent,
}

#[derive(Default)]
pub struct Agent {
    state: State,
    health: Option<Arc<NodeHealth>>,
    /// The UID and generation after seeing which the log must be read, and the one for which it has been.
    asked: Option<(Option<String>, i64)>,
    answered: Option<(Option<String>, i64)>,
    reading: Reading,
    unsent: Urgency,
    is_unsaved: bool,
    last_sent: Timestamp,
    has_failed: bool,
    claim: Option<Claim>,
    is_writing: bool,
    pub reset: Option<Reset>,
    pub has_news: bool,
    /// The version that its watch last set out to deliver, and that delivery if it is still on its way.
    pub watched: Option<String>,
    pub arriving: Option<Option<Arc<NodeHealth>>>,
    pub sent: Option<Report>,
    /// `Some(None)` is a failure.
    pub reply: Option<Option<Arc<NodeHealth>>>,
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
        let is_fatal = severity != Severity::Harmless;
        self.fatal_lines += u32::from(is_fatal);
        self.log.push(Line { fault: is_fatal.then_some(self.fatal_lines), severity, is_mended: false, at });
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
        self.disk.enter_boot(&self.boot_id(), now + self.skew);
        let available = Observation::Availability { state: SourceState::Available, message: String::new() };
        self.disk.node.observe(KERNEL_LOG_SOURCE, available, now + self.skew);
        let reading = Reading { faults: self.on_disk, ..Reading::default() };
        std::mem::replace(&mut self.agent, Agent { state: self.disk.clone(), reading, ..Agent::default() }).sent
    }

    fn save(&mut self) {
        self.disk.clone_from(&self.agent.state);
        self.agent.is_unsaved = false;
        self.on_disk = self.agent.reading.faults;
        self.faults = self.faults.max(self.on_disk);
    }

    fn changed(&mut self, urgency: Urgency) {
        self.agent.unsent = self.agent.unsent.max(urgency);
        self.agent.is_unsaved |= urgency != Urgency::Nothing;
        if urgency == Urgency::Urgent {
            self.save();
        }
    }

    fn lines_read(&self) -> usize {
        self.agent.state.node.kernel_cursor.unwrap_or(0) as usize
    }

    pub fn has_unread(&self) -> bool {
        self.lines_read() < self.log.len() || self.agent.asked != self.agent.answered
    }

    pub fn read_log(&mut self, now: Timestamp) {
        let unread = &self.log[self.lines_read()..];
        let faults = unread.iter().filter_map(|line| line.fault).fold(self.agent.reading.faults, u32::max);
        self.agent.reading = Reading { boot: self.boot, at: now, lines: self.log.len(), faults };
        let sight = |line: &Line| (FINDINGS[line.severity as usize].clone().into(), line.at + self.skew);
        let cursor = Some(Cursor { sequence: self.log.len() as u64, uptime: Duration::ZERO });
        let records = Observation::KernelRecords { sightings: unread.iter().map(sight).collect(), cursor };
        let urgency = self.agent.state.node.observe(KERNEL_LOG_SOURCE, records, now + self.skew);
        self.changed(urgency);
        if self.agent.answered != self.agent.asked {
            self.agent.answered.clone_from(&self.agent.asked);
            self.agent.unsent = Urgency::Urgent;
        }
        self.agent.has_news = true;
    }

    pub fn take_health(&mut self, health: Option<Arc<NodeHealth>>) {
        let agent = &mut self.agent;
        if !agent.has_failed && health.as_deref().zip(agent.health.as_deref()).is_some_and(report::is_older) {
            return;
        }
        agent.asked = health.as_ref().map(|it| (it.uid(), it.metadata.generation.unwrap())).or(agent.asked.take());
        agent.health = health;
        agent.has_news = true;
    }

    pub fn take_reply(&mut self, reply: Option<Arc<NodeHealth>>) {
        (self.agent.is_writing, self.agent.has_failed, self.agent.has_news) = (false, reply.is_none(), true);
        match reply {
            Some(health) if report::is_still_current(&health, self.agent.health.as_deref()) => {
                self.take_health(Some(health))
            }
            Some(_) => {}
            None => self.agent.unsent = Urgency::Urgent,
        }
    }

    pub fn report_due(&self) -> Option<Timestamp> {
        let agent = &self.agent;
        let is_broken = || agent.state.node.ledger.faults.iter().any(|it| it.finding.fatal && it.is_active());
        let pause = match agent.unsent {
            _ if agent.has_failed => Duration::from_millis(300),
            Urgency::Urgent => Duration::ZERO,
            Urgency::Routine => report::ROUTINE_DELAY,
            Urgency::Chronic | Urgency::Nothing => HEARTBEAT.duration(),
        };
        (!agent.is_writing && agent.health.is_some() && (agent.answered.is_some() || is_broken()))
            .then(|| agent.last_sent + pause)
    }

    pub fn has_news_to_report(&self) -> bool {
        self.agent.unsent >= Urgency::Routine && self.report_due().is_some()
    }

    /// Returns the order that it starts.
    pub fn act(&mut self, now: Timestamp) -> Option<Order> {
        self.agent.has_news = false;
        let health = self.agent.health.clone().filter(|_| !self.agent.is_writing)?;
        let clock = *MONOTONIC_ZERO + now.as_duration().unsigned_abs();
        let (state, claim) = (&self.agent.state, self.agent.claim.as_ref());
        let (boot_id, remembered) = (&state.node.boot_id, state.order.as_ref());
        let (mut accepting, mut started) = (None, None);
        match order::next(&Facts { health: &health, boot_id, remembered, claim, actions: &ACTIONS, now: clock }) {
            Next::Nothing => {}
            Next::Record(progress) => self.record(progress),
            Next::Start(order) => {
                self.start(&order);
                started = Some(order);
            }
            Next::Accept(order) => {
                self.agent.unsent = Urgency::Urgent;
                accepting = Some(Claim { order, at: clock });
            }
        }
        if self.report_due().is_some_and(|due| due <= now) {
            self.send_report(&health, accepting, now);
        }
        started
    }

    fn record(&mut self, progress: OrderProgress) {
        self.agent.state.order = Some(progress);
        self.changed(Urgency::Urgent);
    }

    fn start(&mut self, order: &Order) {
        self.record(order::progress(order, OrderState::Started, ""));
        (self.agent.claim, self.agent.reset) = (None, None);
        if std::mem::take(&mut self.fails_a_repair) {
            self.record(order::progress(order, OrderState::Failed, "its command failed"));
        } else if order.action == OrderAction::ResetGpu {
            let (through, lines) = (self.agent.state.node.ledger.last_sequence, self.log.len());
            self.agent.reset = Some(Reset { order: order.clone(), through, lines });
        } else {
            self.is_shutting_down |= !self.is_hung;
        }
    }

    pub fn end_reset(&mut self, now: Timestamp) {
        let Reset { order, through, lines } = self.agent.reset.take().unwrap();
        self.log[..lines].iter_mut().for_each(|line| line.is_mended = line.severity == Severity::NeedsReset);
        self.agent.state.node.ledger.gpus_were_reset(&order.gpus, through, now + self.skew);
        self.record(order::progress(&order, OrderState::Completed, ""));
        self.agent.has_news = true;
        self.relapse(Severity::NeedsReset, now);
    }

    fn send_report(&mut self, health: &NodeHealth, accepting: Option<Claim>, now: Timestamp) {
        self.agent.state.node.catch_up(health, now + self.skew);
        if self.agent.is_unsaved || self.agent.state.node.ledger != self.disk.node.ledger {
            self.save();
        }
        let agent = &mut self.agent;
        let observed = agent.answered.as_ref().filter(|(uid, _)| *uid == health.metadata.uid).map_or(0, |it| it.1);
        let previous = health.status.as_ref().map_or(&[][..], |report| &report.conditions);
        let mut status = report::build(&agent.state, observed, None, previous, now + self.skew);
        if let Some(claim) = accepting {
            status.order = Some(order::progress(&claim.order, OrderState::Accepted, ""));
            agent.claim = Some(claim);
        }
        let health = NodeHealth { metadata: health.metadata.clone(), spec: health.spec.clone(), status: Some(status) };
        (agent.unsent, agent.last_sent, agent.is_writing) = (Urgency::Nothing, now, true);
        agent.sent = Some(Report { health: Arc::new(health), reading: agent.reading });
    }
}
