//! What goes into a step, and what comes out.

use std::{sync::Arc, time::Instant};

use jiff::{SignedDuration, Timestamp};
use sickbay_api::{
    Finding, NodeHealth,
    order::{Order, OrderProgress, RepairSupport},
};
use sickbay_detect::{Observation, Round};

use crate::{evidence::Progress, hooks::Call, kubelet::Allocation, order::Outcome, slurm};

#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// For times that are saved or reported.
    pub wall: Timestamp,
    /// For timers and deadlines, which must not move when the clock is set.
    pub monotonic: Instant,
}

#[derive(Debug)]
pub enum Event {
    /// The sources of these names are running. This is the first event.
    SourcesStarted(Vec<Arc<str>>),
    /// Which orders would work on this host. The first comes before any [`Event::Watched`], because a report without
    /// it would tell the controller that all of them do.
    RepairsChecked(Vec<RepairSupport>),
    /// What the source of this name saw.
    Observed(Arc<str>, Observation),
    /// Every source has read to its end in this round.
    SourcesRead(Round),
    /// The watch has delivered the NodeHealth, or shown that there is none.
    Watched(Option<Arc<NodeHealth>>),
    /// Answers [`Effect::Save`].
    Saved(Result<(), String>),
    /// Answers [`Effect::Report`].
    Reported(Result<Arc<NodeHealth>, WriteError>),
    /// Answers [`Effect::AskKubelet`].
    KubeletAnswered(Result<Vec<Allocation>, String>),
    /// Answers the latest [`Effect::RunOrder`].
    OrderRan(Outcome),
    /// Answers [`Effect::RunHook`].
    HookRan {
        call: Call,
        has_succeeded: bool,
    },
    Slurm(slurm::Event),
    /// How far the gathering of [`super::Agent::evidence_due`] has got.
    Evidence(Progress),
    /// Time has passed. Send this at [`super::Agent::next_wake`]; more often does no harm.
    Timer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteError {
    /// The NodeHealth has changed since the version that the report was based on.
    Conflict,
    /// Refused or unanswered. The write may have been applied all the same.
    Failed,
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Write [`super::Agent::state`] to disk. This is always a step's last effect, and the next event must be
    /// [`Event::Saved`]: a report or an order may be waiting for exactly this state to be durable.
    Save,
    /// Have every source read to its end.
    ReadSources(Round),
    /// Replace the status, on the condition of this object's resourceVersion. That condition is what keeps a late
    /// acceptance from landing after the controller has withdrawn the order.
    Report(Arc<NodeHealth>),
    RestartWatch,
    /// Ask which pod has which device.
    AskKubelet,
    /// Run this, and stop any order that is still running.
    RunOrder(Order),
    RunHook(Call),
    Slurm(slurm::Effect),
    Log(Log),
}

#[derive(Debug, PartialEq)]
pub enum Log {
    Fault(Finding),
    Cleared(Finding),
    Repair(RepairSupport),
    HardReboot(String),
    HoldersUnknown(String),
    Order { session: Option<String>, progress: OrderProgress },
    SaveFailed(String),
    RolledBack,
    ClockStepped(SignedDuration),
}
