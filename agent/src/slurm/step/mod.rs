//! The repair of a node under Slurm, as a pure step. No I/O and no clock.
//!
//! Slurm is changed only in answer to a look that has just come back, and at most once for each. A look that changes
//! the [`Record`] changes nothing in Slurm: the record is saved, and the next look carries on. So a slow disk never comes
//! between reading whose node this is and writing to it.

mod stages;

use std::time::Instant;

use sickbay_detect::{Round, Slurm, SlurmTest};
use sickbay_slurm::{Change, Node, Phase};

use super::record::{Record, Stage, fatal};
use crate::{hooks::is_clean, state::State, step::Now};

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Look,
    Change(Node, Change),
    Reboot(Node),
    /// Run these in order, until one fails.
    RunTests(Vec<SlurmTest>),
    StopTests,
    ReadSources(Round),
    Say(String),
    /// Something has failed, and will be tried again.
    Warn(String),
}

#[derive(Debug)]
pub enum Event {
    /// Answers [`Effect::Look`], with this node and with all of them.
    Looked(Result<(Node, Vec<Node>), String>),
    /// Answers [`Effect::Change`].
    Changed(Result<(), String>),
    /// Answers [`Effect::Reboot`], unless the shutdown is quicker.
    RebootAsked(Result<(), String>),
    /// Answers [`Effect::RunTests`].
    Tested(Verdict),
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Passed,
    Failed(String),
    /// That is no fault of the node, and no reboot would help.
    CouldNotRun(String),
}

/// Who reboots the node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rebooter {
    /// The agent was given no reboot method.
    Person,
    Agent,
    Slurm,
}

pub struct Facts<'a> {
    pub config: &'a Slurm,
    pub rebooter: Rebooter,
    /// Why the last save failed, if it did.
    pub disk_error: Option<&'a str>,
    /// Evidence that a reboot would wipe is being gathered.
    pub is_gathering: bool,
    /// The last round that every source has finished since the agent started.
    pub round_read: Option<Round>,
    pub now: Now,
}

/// How far this process has got within the saved stage. A restart loses it, and so also a pass.
#[derive(Debug, Default, PartialEq)]
enum Progress {
    #[default]
    Nothing,
    /// This process has entered `Rebooting`, and has yet to ask for the reboot.
    MayReboot,
    /// Why the reboot did not start.
    RebootFailed(String),
    TestsRunning,
    /// Only a look at the sources from this round on shows the node as it is after the pass.
    Passed(Round),
    /// This process has seen the pass, and the clean look after it.
    MayResume,
    /// Slurm has shown the hold in this boot, with no reboot under way. Until then a node that turns up in service may
    /// have been resumed by a `scontrol reboot ASAP` that was meant for the whole fleet, and is drained again.
    HoldShown,
}

#[derive(Default)]
pub struct Repairer {
    progress: Progress,
    /// Since when the node has been waiting for what has a deadline.
    waiting_since: Option<Instant>,
    clean_since: Option<Instant>,
    rounds_asked: Round,
    /// Even a healthy node gets one look, in case an agent that has lost its state left it drained.
    has_looked: bool,
    /// Set when the reboot is held back for the evidence, so that the agent starts the clock on that wait.
    pub awaits_evidence: bool,
    /// A look or a change is under way.
    is_busy: bool,
    next_look: Option<Instant>,
    /// What the last look led to.
    last_change: Option<Change>,
    last_said: String,
    effects: Vec<Effect>,
}

/// What a look leads to.
enum Next {
    /// Keep the node drained with this phase and detail.
    Show(Phase, String),
    Nothing,
    /// Write nothing, for this reason.
    Wait(String),
    Change(Change),
    Enter(Stage),
    /// The record has changed in another way.
    LookAgain,
    Reboot,
}

impl Repairer {
    pub fn due(&self) -> Option<Instant> {
        self.next_look.filter(|_| !self.is_busy)
    }

    /// Call after every event of the agent, and at [`Self::due`]. If it changes the state, save that before any effect.
    pub fn step(&mut self, event: Option<Event>, state: &mut State, facts: &Facts<'_>) -> Vec<Effect> {
        let now = facts.now.monotonic;
        let is_clean = facts.round_read.is_some() && is_clean(state, &fatal(&state.node.ledger).collect::<Vec<_>>());
        self.clean_since = is_clean.then(|| self.clean_since.unwrap_or(now));
        let has_moved = self.follow(state, facts);
        match event {
            Some(Event::Looked(looked)) => {
                (self.is_busy, self.next_look) = (false, Some(now + facts.config.interval));
                match looked {
                    Ok(_) if has_moved => self.next_look = Some(now),
                    Ok((own, all)) => self.take_look(&own, &all, state, facts),
                    Err(error) => self.effects.push(Effect::Warn(error)),
                }
            }
            Some(Event::Changed(changed)) => {
                self.is_busy = false;
                match changed {
                    Ok(()) if self.last_change == Some(Change::CancelReboot) => self.enter(Stage::Draining, state, now),
                    Ok(()) => {}
                    Err(error) => {
                        self.next_look = Some(now + facts.config.interval);
                        self.effects.push(Effect::Warn(error));
                    }
                }
            }
            Some(Event::RebootAsked(Err(why))) if matches!(stage(&state.slurm), Some(Stage::Rebooting { .. })) => {
                (self.progress, self.next_look) = (Progress::RebootFailed(why), Some(now));
            }
            Some(Event::Tested(verdict)) if self.progress == Progress::TestsRunning => {
                self.take_verdict(verdict, state, now);
            }
            _ => {}
        }
        self.follow(state, facts);
        let has_work = state.slurm.repair.is_some() || !self.has_looked;
        self.next_look = has_work.then(|| self.next_look.unwrap_or(now));
        if self.due().is_some_and(|due| due <= now) {
            self.is_busy = true;
            self.effects.push(Effect::Look);
        }
        std::mem::take(&mut self.effects)
    }

    /// Returns whether the stage has changed.
    fn follow(&mut self, state: &mut State, facts: &Facts<'_>) -> bool {
        let before = stage(&state.slurm).map(Stage::name);
        state.slurm.follow(&state.node, facts.config, facts.now.wall);
        let has_moved = before != stage(&state.slurm).map(Stage::name);
        if has_moved {
            self.start_stage(facts.now.monotonic);
            // The fault that did this may have cleared at once, and the node must settle after it all the same.
            self.clean_since = None;
        }
        has_moved
    }

    fn enter(&mut self, stage: Stage, state: &mut State, now: Instant) {
        let Some(repair) = &mut state.slurm.repair else { return };
        self.start_stage(now);
        self.progress = match stage {
            Stage::Rebooting { .. } => Progress::MayReboot,
            Stage::Resuming { .. } => Progress::MayResume,
            _ => Progress::Nothing,
        };
        repair.stage = stage;
    }

    fn start_stage(&mut self, now: Instant) {
        if std::mem::take(&mut self.progress) == Progress::TestsRunning {
            self.effects.push(Effect::StopTests);
        }
        (self.waiting_since, self.next_look) = (None, Some(now));
    }

    fn take_verdict(&mut self, verdict: Verdict, state: &mut State, now: Instant) {
        let Some(repair) = &mut state.slurm.repair else { return };
        self.progress = Progress::Nothing;
        self.start_stage(now);
        match verdict {
            Verdict::Passed => {
                self.rounds_asked += 1;
                self.progress = Progress::Passed(self.rounds_asked);
                self.effects.push(Effect::ReadSources(self.rounds_asked));
            }
            Verdict::Failed(why) => repair.fail_tests(state.node.boot_id.clone(), why),
            Verdict::CouldNotRun(why) => repair.stage = Stage::held(why),
        }
    }

    fn take_look(&mut self, own: &Node, all: &[Node], state: &mut State, facts: &Facts<'_>) {
        let now = facts.now.monotonic;
        self.has_looked = true;
        let last_change = self.last_change.take();
        let change = match self.decide(own, all, state, facts) {
            Next::Show(phase, detail) => {
                let reason = phase.reason(&detail);
                if shows(own, &reason) {
                    return;
                }
                self.say(reason.clone());
                Change::Drain(reason)
            }
            Next::Change(change) => change,
            Next::Nothing => return,
            Next::Wait(why) => return self.say(why),
            Next::Enter(stage) => return self.enter(stage, state, now),
            Next::LookAgain => return self.start_stage(now),
            Next::Reboot => {
                self.progress = Progress::Nothing;
                return self.effects.push(Effect::Reboot(own.clone()));
            }
        };
        // A change is checked at once. One that did not take, or a claim that had to be given up, is not hurried.
        if last_change.as_ref() != Some(&change) && change != Change::Undrain {
            self.next_look = Some(now);
        }
        (self.is_busy, self.last_change) = (true, Some(change.clone()));
        self.effects.push(Effect::Change(own.clone(), change));
    }

    fn say(&mut self, what: String) {
        if what != self.last_said {
            self.last_said.clone_from(&what);
            self.effects.push(Effect::Say(what));
        }
    }
}

fn stage(record: &Record) -> Option<&Stage> {
    record.repair.as_ref().map(|repair| &repair.stage)
}

/// During a reboot Slurm adds ` : reboot issued` to the reason. If Slurm 22.05 finds those words there already, it puts
/// them in place of the whole reason, which would then be someone else's. So they are removed once the reboot is over.
fn shows(own: &Node, reason: &str) -> bool {
    let is_slurms = |rest: &str| own.is_due_to_reboot() && rest.starts_with(" : ");
    own.has("drain") && own.reason.strip_prefix(reason).is_some_and(|rest| rest.is_empty() || is_slurms(rest))
}
