//! Every decision of the agent, as one pure step: an [`Event`] and the time go in, and [`Effect`]s come out.
//!
//! There is no I/O and no clock here. The daemon and the simulation both drive this code.
//!
//! After taking in an event the agent works through its [`Stage`]s in order. Whatever a stage changes must be on disk
//! before the next one acts on it, so a stage may end the step with [`Effect::Save`]; [`Event::Saved`] then resumes it.

mod disk;
mod event;
mod evidence;
mod holders;
mod reporter;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Instant};

use sickbay_api::{
    Finding, NodeHealth,
    order::{Order, OrderState, RepairSupport},
};
use sickbay_detect::{Config, Observation, Round, Urgency};
use sickbay_runtime::clock::StepDetector;

pub use self::event::{Effect, Event, Log, Now, WriteError};
use self::{disk::Disk, evidence::Gathering, holders::Holders, reporter::Reporter};
use crate::{
    hooks::{Call, Schedule},
    order::{self, Allowed, Claim, Next, Outcome, TakenOrder},
    past::Past,
    report,
    slurm::{self, Rebooter, Repairer},
    state::State,
};

#[derive(Clone, Copy, Debug)]
pub enum Mode {
    /// Report to the NodeHealth, and carry out these of its orders.
    Cluster(Allowed),
    /// Run the configuration's hooks.
    Standalone,
    /// Repair the node under Slurm, as the configuration's `slurm` section says.
    Slurm(Rebooter),
}

/// Each stage leads only to later ones, so a step always ends.
enum Stage {
    /// Choose what to do about the order, or with no cluster about the hooks or Slurm.
    Decide,
    /// The record of the repair under Slurm has been saved, or that save has failed.
    TellSlurm(Vec<slurm::Effect>),
    /// The order has been saved as started, or that save has failed.
    StartOrder(Claim),
    /// Prepare a report if one is due. It accepts the order, if one is given.
    PrepareReport(Option<Order>),
    SendReport(Arc<NodeHealth>, Option<Order>),
}

/// The last order that this process started.
struct Started {
    order: Order,
    /// The sequence of the last fault before it. A reset clears no later one.
    faults_through: u64,
}

/// The agent, from its start until it stops or the boot changes.
pub struct Agent {
    state: State,
    config: Arc<Config>,
    /// The names of the sources that run.
    sources: Vec<Arc<str>>,
    mode: Mode,
    repairs: Vec<RepairSupport>,
    clock: StepDetector,
    disk: Disk,
    reporter: Reporter,
    holders: Holders,
    evidence: Gathering,
    claim: Option<Claim>,
    started: Option<Started>,
    hooks: Schedule,
    repairer: Repairer,
    /// The answer that this step has for the repairer.
    slurm_event: Option<slurm::Event>,
    /// The last round that every source has finished.
    round_read: Option<Round>,
    /// Where to go on once the save in progress has ended.
    after_save: Option<Stage>,
    effects: Vec<Effect>,
}

impl Agent {
    /// Takes over the state that the last process saved, in this boot or an earlier one.
    pub fn new(mut state: State, boot_id: &str, config: Arc<Config>, mode: Mode, now: Now) -> Self {
        let (saved_order, active) = (state.order.clone(), active_findings(&state));
        state.enter_boot(boot_id, now.wall);
        let ended = state.order.as_ref().filter(|_| state.order != saved_order);
        let log = ended.map(|order| Effect::Log(Log::Order { session: None, progress: order.progress.clone() }));
        let effects = log.into_iter().chain(log_cleared(active, &state)).collect();
        Self {
            state,
            config,
            sources: Vec::new(),
            mode,
            repairs: Vec::new(),
            clock: StepDetector::new(now.wall, now.monotonic),
            disk: Disk::new(now.monotonic),
            reporter: Reporter::new(now.monotonic),
            holders: Holders::default(),
            evidence: Gathering::default(),
            claim: None,
            started: None,
            hooks: Schedule::default(),
            repairer: Repairer::default(),
            slurm_event: None,
            round_read: None,
            after_save: None,
            effects,
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn into_state(self) -> State {
        self.state
    }

    /// When there is something to do even if nothing happens before.
    pub fn next_wake(&self) -> Option<Instant> {
        let standalone = [self.hooks.due(), self.repairer.due()];
        [self.report_due(), self.disk.save_due(), self.holders.due, self.evidence.wait_ends()]
            .into_iter()
            .chain(standalone)
            .flatten()
            .min()
    }

    /// Whether the next report is due before the heartbeat, because it has something new to say.
    pub fn has_changes_to_report(&self) -> bool {
        self.reporter.has_unsent_changes() && self.report_due().is_some()
    }

    /// Takes what an earlier process kept. Call before the first event.
    pub(crate) fn take_over_evidence(&mut self, kept: Option<Box<crate::evidence::Kept>>) {
        self.evidence.kept = kept;
    }

    /// The evidence that should be gathered now, if any.
    pub(crate) fn evidence_due(&self) -> Option<crate::evidence::Request> {
        self.config.evidence.enabled.then(|| self.evidence.due(&self.state))?
    }

    pub(crate) fn order_awaits_evidence(&self) -> bool {
        self.evidence.wait_ends().is_some()
    }

    pub fn step(&mut self, event: Event, now: Now) -> Vec<Effect> {
        if let Some(step) = self.clock.read(now.wall, now.monotonic) {
            self.state.node.follow_clock(step);
            self.disk.changed(Urgency::Routine);
            self.effects.push(Effect::Log(Log::ClockStepped(step)));
        }
        self.evidence.follow_clock(now.monotonic);
        self.take(event, now);
        match self.after_save.take() {
            Some(stage) => self.run(stage, now),
            // A look at Slurm goes stale, so it is acted on before any save.
            None if self.slurm_event.is_some() => self.run(Stage::Decide, now),
            None if self.disk.save_due().is_some_and(|due| due <= now.monotonic) => self.save_then(Stage::Decide),
            None => self.run(Stage::Decide, now),
        }
        std::mem::take(&mut self.effects)
    }

    fn take(&mut self, event: Event, now: Now) {
        match event {
            Event::SourcesStarted(names) => {
                self.sources = names;
                self.state.reconfigure(&self.sources, &self.config, now.wall);
                self.disk.changed(Urgency::Urgent);
            }
            Event::RepairsChecked(repairs) => self.take_repairs(repairs),
            Event::Observed(source, observation) => self.take_observation(&source, observation, now),
            Event::SourcesRead(round) => {
                self.round_read = Some(round);
                self.reporter.take_round(round);
            }
            Event::Watched(health) => self.take_watched(health),
            Event::Saved(result) => {
                if self.disk.saved(result, now.monotonic) {
                    // The report's StateSaved condition has changed.
                    self.reporter.changed(Urgency::Urgent);
                    self.effects.extend(self.disk.error.clone().map(|error| Effect::Log(Log::SaveFailed(error))));
                }
            }
            Event::Reported(reply) => {
                reply.iter().for_each(|health| self.edit_past(|past| past.report_landed(health)));
                self.effects.extend(self.reporter.take_reply(reply));
            }
            Event::KubeletAnswered(answer) => {
                let (urgency, log) = self.holders.take_answer(&mut self.state.node, answer);
                self.effects.extend(log.map(Effect::Log));
                self.changed(urgency);
            }
            Event::OrderRan(outcome) => self.take_outcome(outcome, now),
            Event::HookRan { call, has_succeeded } => self.take_hook_result(&call, has_succeeded, now),
            Event::Slurm(event) => self.slurm_event = Some(event),
            Event::Evidence(progress) => {
                if self.evidence.take(progress, &self.state) {
                    self.reporter.changed(Urgency::Urgent);
                }
            }
            Event::Timer => {}
        }
    }

    fn take_repairs(&mut self, repairs: Vec<RepairSupport>) {
        for changed in repairs.iter().filter(|repair| !self.repairs.contains(repair)) {
            self.effects.push(Effect::Log(Log::Repair(changed.clone())));
            self.reporter.changed(Urgency::Urgent);
        }
        self.repairs = repairs;
    }

    fn take_watched(&mut self, health: Option<Arc<NodeHealth>>) {
        if let Some(health) = &health {
            let has_gone_back = self.reporter.note_watched(health);
            if self.edit_past(|past| past.see(health, has_gone_back)) {
                self.reporter.start_over();
                self.disk.changed(Urgency::Urgent);
                self.effects.push(Effect::Log(Log::RolledBack));
            }
        }
        self.effects.extend(self.reporter.take_health(health));
    }

    fn edit_past<T>(&mut self, edit: impl FnOnce(&mut Past) -> T) -> T {
        let before = self.state.past.clone();
        let result = edit(&mut self.state.past);
        if self.state.past != before {
            self.disk.changed(Urgency::Routine);
        }
        result
    }

    fn take_observation(&mut self, source: &str, observation: Observation, now: Now) {
        // The kernel log can flood, and hardly any of its records clear a fault.
        let may_clear = match &observation {
            Observation::KernelRecords { sightings, .. } => sightings.iter().any(|(it, _)| it.is_retraction),
            _ => true,
        };
        let active = if may_clear { active_findings(&self.state) } else { Vec::new() };
        let node = &mut self.state.node;
        let known_through = node.ledger.last_sequence;
        let urgency = node.observe(source, observation, now.wall);
        if urgency == Urgency::Urgent {
            let new = node.ledger.faults.iter().filter(|fault| fault.sequence > known_through);
            self.effects.extend(new.map(|fault| Effect::Log(Log::Fault(fault.finding.clone()))));
        }
        self.effects.extend(log_cleared(active, &self.state));
        self.changed(urgency);
    }

    fn take_outcome(&mut self, outcome: Outcome, now: Now) {
        let Some(Started { order, faults_through }) = &self.started else { return };
        match outcome {
            Outcome::RebootUnderWay => {}
            Outcome::HardRebootComing(fallback) => {
                if let Some(taken) = self.state.order.as_mut().filter(|taken| taken.progress.id == order.id) {
                    taken.fallback.clone_from(&fallback);
                }
                self.effects.push(Effect::Log(Log::HardReboot(fallback)));
                self.changed(Urgency::Urgent);
            }
            Outcome::Failed(why) => self.record(TakenOrder::new(order, OrderState::Failed, &why)),
            Outcome::NeedsNode(why) => self.record(TakenOrder::needing_node(order, &why)),
            Outcome::GpusReset { linked } => {
                self.state.node.ledger.gpus_were_reset(&[&order.gpus[..], &linked].concat(), *faults_through, now.wall);
                let message =
                    if linked.is_empty() { String::new() } else { format!("and the linked {}", linked.join(", ")) };
                self.record(TakenOrder::new(order, OrderState::Completed, &message));
            }
        }
    }

    fn take_hook_result(&mut self, call: &Call, has_succeeded: bool, now: Now) {
        self.hooks.ended(call, has_succeeded, now.monotonic);
        if has_succeeded {
            call.settle(&mut self.state);
            self.changed(Urgency::Urgent);
        }
    }

    fn run(&mut self, stage: Stage, now: Now) {
        match (stage, self.mode) {
            (Stage::Decide, Mode::Cluster(allowed)) => {
                // This comes after a new fault's save, so that a slow disk does not use up the kubelet's time.
                if self.holders.should_ask(&self.state.node, self.reporter.round(), now) {
                    self.effects.push(Effect::AskKubelet);
                }
                self.decide_on_order(allowed, now);
            }
            (Stage::Decide, Mode::Standalone) => {
                let call =
                    self.hooks.start(&self.state, self.round_read.is_some(), self.config.hooks.settle, now.monotonic);
                self.effects.extend(call.map(Effect::RunHook));
            }
            (Stage::Decide, Mode::Slurm(rebooter)) => self.decide_on_slurm(rebooter, now),
            (Stage::TellSlurm(effects), _) => self.effects.extend(effects.into_iter().map(Effect::Slurm)),
            (Stage::StartOrder(claim), _) => self.start_order(claim, now),
            (Stage::PrepareReport(accepting), _) => self.prepare_report(accepting, now),
            (Stage::SendReport(health, accepting), _) => self.send_report(&health, accepting, now),
        }
    }

    fn decide_on_slurm(&mut self, rebooter: Rebooter, now: Now) {
        let Some(config) = &self.config.slurm else { return };
        let (disk_error, round_read) = (self.disk.error.as_deref(), self.round_read);
        let is_gathering = self.evidence.is_worth_waiting_for();
        let facts = slurm::Facts { config, rebooter, disk_error, is_gathering, round_read, now };
        let before = self.state.slurm.clone();
        let effects = self.repairer.step(self.slurm_event.take(), &mut self.state, &facts);
        if std::mem::take(&mut self.repairer.awaits_evidence) {
            self.evidence.holds_back_order(now.monotonic);
        }
        if before == self.state.slurm {
            self.run(Stage::TellSlurm(effects), now);
        } else {
            self.disk.changed(Urgency::Urgent);
            self.save_then(Stage::TellSlurm(effects));
        }
    }

    fn decide_on_order(&mut self, allowed: Allowed, now: Now) {
        let Some(health) = self.reporter.settled_health() else { return };
        let facts = order::Facts {
            health,
            published: self.state.own_report(health).and_then(|report| report.order.as_ref()),
            past: &self.state.past,
            boot_id: &self.state.node.boot_id,
            remembered: self.state.order.as_ref().map(|order| &order.progress),
            claim: self.claim.as_ref(),
            has_started_one: self.started.is_some(),
            allowed,
            now: now.monotonic,
        };
        match order::next(&facts) {
            Next::Nothing => self.prepare_report(None, now),
            Next::Accept(_) if self.evidence.holds_back_order(now.monotonic) => self.prepare_report(None, now),
            Next::Accept(order) => {
                self.reporter.changed(Urgency::Urgent);
                self.prepare_report(Some(order), now);
            }
            Next::Start(claim) => {
                self.claim = None;
                self.record(TakenOrder::started(&claim.order));
                self.save_then(Stage::StartOrder(claim));
            }
            Next::Record(order) => {
                self.record(order);
                self.save_then(Stage::PrepareReport(None));
            }
        }
    }

    fn start_order(&mut self, claim: Claim, now: Now) {
        // Saving can stall on a bad disk, so the deadline is checked again after it.
        let too_late = (!claim.is_in_time(now.monotonic)).then(|| "saving the intent took too long".into());
        if let Some(why) = self.disk.error.clone().or(too_late) {
            self.record(TakenOrder::new(&claim.order, OrderState::Failed, &format!("not started: {why}")));
            return self.save_then(Stage::PrepareReport(None));
        }
        self.effects.push(Effect::RunOrder(claim.order.clone()));
        self.started = Some(Started { order: claim.order, faults_through: self.state.node.ledger.last_sequence });
        self.prepare_report(None, now);
    }

    fn prepare_report(&mut self, accepting: Option<Order>, now: Now) {
        let is_due = self.report_due().is_some_and(|due| due <= now.monotonic);
        let Some(health) = self.reporter.health.clone().filter(|_| is_due) else { return };
        let before = self.state.node.ledger.clone();
        self.state.catch_up(&health, now.wall);
        if before != self.state.node.ledger {
            // Faults that were taken back from the report may have been judged by another configuration.
            self.state.reconfigure(&self.sources, &self.config, now.wall);
        }
        // Save first, so that a crash cannot take back a fault's number after the controller has seen it.
        if self.disk.save_due().is_some() || before != self.state.node.ledger {
            self.save_then(Stage::SendReport(health, accepting));
        } else {
            self.send_report(&health, accepting, now);
        }
    }

    fn send_report(&mut self, health: &NodeHealth, accepting: Option<Order>, now: Now) {
        let observed = self.reporter.observed_generation(health);
        let previous = health.status.as_ref().map_or(&[][..], |report| &report.conditions);
        let mut status = report::build(&self.state, observed, self.disk.error.as_deref(), previous, now.wall);
        status.heartbeat = Some(health.spec.allowed_heartbeat());
        status.repairs.clone_from(&self.repairs);
        status.evidence = self.evidence.kept.as_ref().and_then(|kept| kept.owed(&self.state)).cloned().map(Box::new);
        if let Some(order) = accepting {
            status.order = Some(TakenOrder::new(&order, OrderState::Accepted, "").progress);
            // These were about the order before.
            (status.order_is_stale, status.order_needs_node, status.order_fallback) = (false, false, String::new());
            self.claim = Some(Claim { order, at: now.monotonic });
        }
        let (metadata, spec) = (health.metadata.clone(), health.spec.clone());
        let report = Arc::new(NodeHealth { metadata, spec, status: Some(status) });
        self.holders.report_sent(&report);
        self.reporter.sent(&report, now);
        self.effects.push(Effect::Report(report));
    }

    fn report_due(&self) -> Option<Instant> {
        let mut faults = self.state.node.ledger.faults.iter();
        let due = self.reporter.report_due(faults.any(|fault| fault.finding.fatal && fault.is_active()))?;
        Some(self.holders.awaited_until.map_or(due, |until| until.max(due)))
    }

    fn record(&mut self, order: TakenOrder) {
        let session = self.reporter.health.as_ref().and_then(|health| health.spec.session.clone());
        self.effects.push(Effect::Log(Log::Order { session, progress: order.progress.clone() }));
        self.state.take_order(order);
        self.changed(Urgency::Urgent);
    }

    fn changed(&mut self, urgency: Urgency) {
        self.disk.changed(urgency);
        self.reporter.changed(urgency);
    }

    fn save_then(&mut self, stage: Stage) {
        self.after_save = Some(stage);
        self.effects.push(Effect::Save);
    }
}

fn active_findings(state: &State) -> Vec<Finding> {
    state.node.ledger.faults.iter().filter(|fault| fault.is_active()).map(|fault| fault.finding.clone()).collect()
}

/// A line for each of the findings that were active, and are not any more.
fn log_cleared(were_active: Vec<Finding>, state: &State) -> impl Iterator<Item = Effect> {
    let faults = &state.node.ledger.faults;
    let has_cleared = |old: &Finding| !faults.iter().any(|fault| fault.is_active() && fault.finding.is_same_fault(old));
    were_active.into_iter().filter(has_cleared).map(|finding| Effect::Log(Log::Cleared(finding)))
}
