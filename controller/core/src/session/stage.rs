//! Where a session stands. A field lives in the stage that needs it, and ends with that stage.
//!
//! ```text
//! Pending --> Isolated -------------------------------------------------> Releasing --> Closed
//!             | Choosing -> Draining -> Repairing -> Choosing -> Validating |
//!             |    ^  |         '-> Maintenance                      |      |
//!             |    |  '-> Held                                       |      |
//!             |    '-------------- a failure climbs the ladder ------'      |
//! ```

use jiff::Timestamp;
use sickbay_api::{
    Period,
    policy::RepairAction,
    quarantine::{Attempt, FailedTest, Handoff, Outcome, TriedStep},
};

use crate::{
    drain::Draining,
    effect::Call,
    fleet::World,
    isolation::Marks,
    reason::{Reason, Why},
    scope::Scope,
};

#[derive(Clone, Debug)]
pub enum Stage {
    /// The node is still in service.
    Pending(Wait),
    Isolated(Isolated, Work),
    Releasing(Release, Remains),
    /// The node has been deleted, and a remediator has yet to let its object go.
    NodeGone(Remains),
    Closed {
        outcome: Outcome,
        at: Timestamp,
    },
}

/// What a session has from the moment it is admitted until it closes.
#[derive(Clone, Debug)]
pub struct Isolated {
    pub marks: Marks,
    pub scope: Scope,
    /// Whether it has been given a slot of `maxDisrupted`. It loses the slot whenever it shows as Held.
    pub has_slot: bool,
    /// The keys of the annotations that a drain may have put on pods, to take back at the release.
    pub notices: Vec<String>,
    pub progress: Progress,
}

/// What an isolated session is doing.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "one exists at a time, for the length of a decision")]
pub enum Work {
    /// The junction: it asks the plan what is next, and the gates whether that may start.
    Choosing(Choosing),
    Draining(Draining),
    Repairing(Repairing),
    Validating(Validating),
    /// The node is drained, and a person is working on it.
    Maintenance,
    /// Nothing more happens until a person says how to go on.
    Held,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Choosing {
    pub wait: Wait,
    /// When a drain began that a gate has interrupted. It goes on from there, or a short maintenance window would never
    /// let a long grace period end.
    pub interrupted_drain: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub struct Repairing {
    pub attempt: Attempt,
    pub step: TriedStep,
}

#[derive(Clone, Debug)]
pub struct Validating {
    pub handoff: Handoff,
    pub deadline: Timestamp,
}

/// How far the session has got with the node's repair.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub goal: Goal,
    /// Whether the latest drain has finished, and no workload can have landed since.
    pub is_drained: bool,
    /// A drain that was to come before a wait has timed out, so the session waits without it.
    pub is_drain_given_up: bool,
    pub tried: Vec<TriedStep>,
    pub last: Last,
    /// If the latest validation failed in a test: which.
    pub failed_test: Option<FailedTest>,
    /// A person has answered the faults that need one up to this sequence, by asking for validation or a retry.
    pub answered: u64,
    /// Whether the marks were an earlier session's. The node was then out of service for a cause that we do not know.
    pub is_adopted: bool,
    pub approved: Option<RepairAction>,
    pub retry: Option<Retry>,
    /// How many validations have started. It numbers their requests.
    pub validations: u32,
    /// How many of them a reboot has cut short.
    pub interruptions: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Goal {
    /// Whatever this kind of session is for.
    #[default]
    Own,
    /// A person has asked for validation. Nothing is repaired, and a failure goes back to them.
    Validation,
}

/// How the latest repair or validation ended.
#[derive(Clone, Debug, Default)]
pub enum Last {
    #[default]
    NothingYet,
    Repaired,
    /// `boot_id` is the boot that the repair failed to end.
    RepairFailed {
        why: Why,
        boot_id: String,
    },
    ValidationFailed(Why),
}

impl Last {
    pub fn failure(&self) -> Option<&Why> {
        match self {
            Self::RepairFailed { why, .. } | Self::ValidationFailed(why) => Some(why),
            Self::NothingYet | Self::Repaired => None,
        }
    }

    pub fn is_repaired(&self) -> bool {
        matches!(self, Self::Repaired)
    }
}

/// A person's latest request to start over.
#[derive(Clone, Debug)]
pub struct Retry {
    pub at: Timestamp,
    /// The ID of the last attempt before it. Times cannot tell, since two leaders' clocks may disagree.
    pub after_attempt: Option<String>,
    /// Absent if the agent had not reported, or if release 0.1 took the request.
    pub boot_id: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Release {
    pub grounds: Grounds,
    /// The sequence up to which faults are acknowledged.
    pub acknowledges: u64,
    /// See [`crate::fleet::late_writes::mark_for_release`].
    pub is_node_marked: bool,
}

#[derive(Clone, Debug)]
pub enum Grounds {
    /// This validation passed, and the agent has shown the node clean since.
    Proof(Handoff),
    /// The fault cleared while it was only being observed.
    TriggerGone,
    Request,
    /// A planned reboot that has not begun gives its place to a faulty node, and then queues again.
    SteppingAside,
}

impl Grounds {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Proof(_) | Self::TriggerGone => Outcome::Recovered,
            Self::Request | Self::SteppingAside => Outcome::Released,
        }
    }

    pub fn why(&self) -> Why {
        match self {
            Self::Proof(_) => {
                Reason::Validated.because("validation passed, and the agent has since shown the node clean")
            }
            Self::TriggerGone => Reason::TriggerGone.because("the fault has cleared; the node was never isolated"),
            Self::Request => Reason::ReleaseRequested.because("a person released the node"),
            Self::SteppingAside => Reason::SteppingAside
                .because("its reboot has not begun, and must wait for a faulty node or a stopped rollout"),
        }
    }
}

/// What a session that is ending still has to undo or wait for.
#[derive(Clone, Debug, Default)]
pub struct Remains {
    /// Absent if the session never isolated its node.
    pub isolated: Option<Isolated>,
    pub repairing: Option<Repairing>,
    pub wait: Wait,
}

/// A wait for something outside the session. It ends by itself when the cause does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Wait {
    #[default]
    None,
    Until(Timestamp),
    /// Its deadline has passed, so the session shows as Held.
    Overdue(Timestamp),
    /// Only a person can remove the cause, so the session shows as Held at once.
    Parked,
}

/// Something that a session has to wait for.
#[derive(Debug)]
pub struct Blocker {
    pub why: Why,
    /// How long it may last before a person should hear of it.
    pub patience: Period,
}

impl Wait {
    pub fn deadline(self) -> Option<Timestamp> {
        match self {
            Self::Until(deadline) | Self::Overdue(deadline) => Some(deadline),
            Self::None | Self::Parked => None,
        }
    }

    pub fn shows_as_held(self) -> bool {
        matches!(self, Self::Overdue(_) | Self::Parked)
    }

    /// The wait for `blocker`. If the session was already waiting for that reason, which `why` gives, the deadline stays.
    pub fn on(self, world: &World, why: &Why, blocker: &Blocker) -> Self {
        let running = self.deadline().filter(|_| why.reason.is_like(&blocker.why.reason));
        let deadline = running.unwrap_or_else(|| blocker.patience.after(world.now));
        if world.reached(deadline) { Self::Overdue(deadline) } else { Self::Until(deadline) }
    }
}

/// What a step of one stage leads to.
pub enum Next {
    Stay,
    /// Stay, and make this call once the session is stored.
    Dispatch(Call),
    Pending(Wait, Why),
    Isolate(Box<Isolated>, Why),
    Work(Box<Work>, Why),
    Release(Grounds),
    Close(Outcome, Why),
}

impl Next {
    pub fn work(work: Work, why: Why) -> Self {
        Self::Work(Box::new(work), why)
    }

    /// Back to the junction.
    pub fn choose(why: Why) -> Self {
        Self::work(Work::Choosing(Choosing::default()), why)
    }
}

impl Work {
    pub fn attempt(&self) -> Option<&Attempt> {
        if let Self::Repairing(repairing) = self { Some(&repairing.attempt) } else { None }
    }

    pub fn wait(&self) -> Wait {
        match self {
            Self::Choosing(choosing) => choosing.wait,
            Self::Repairing(Repairing { attempt, .. }) if attempt.is_overdue() => Wait::Overdue(attempt.deadline),
            _ => Wait::None,
        }
    }

    pub fn shows_as_held(&self) -> bool {
        matches!(self, Self::Maintenance | Self::Held) || self.wait().shows_as_held()
    }

    /// Breaks this work off, for a fresh choice.
    pub fn interrupt(&self) -> Choosing {
        let interrupted_drain = match self {
            Self::Choosing(choosing) => choosing.interrupted_drain,
            Self::Draining(draining) => Some(draining.since),
            Self::Repairing(_) | Self::Validating(_) | Self::Maintenance | Self::Held => None,
        };
        Choosing { wait: Wait::None, interrupted_drain }
    }
}

impl Stage {
    pub fn is_released_by_request(&self) -> bool {
        matches!(self, Self::Releasing(Release { grounds: Grounds::Request, .. }, _))
    }

    pub fn remains(&self) -> Remains {
        match self {
            Self::Pending(wait) => Remains { wait: *wait, ..Remains::default() },
            Self::Isolated(isolated, work) => {
                let repairing = if let Work::Repairing(repairing) = work { Some(repairing.clone()) } else { None };
                Remains { isolated: Some(isolated.clone()), repairing, wait: work.wait() }
            }
            Self::Releasing(_, remains) | Self::NodeGone(remains) => remains.clone(),
            Self::Closed { .. } => Remains::default(),
        }
    }
}

impl Remains {
    /// The stage of a session that is not ending after all.
    pub fn resume(self) -> Stage {
        let Some(isolated) = self.isolated else { return Stage::Pending(self.wait) };
        let choosing = Work::Choosing(Choosing { wait: self.wait, interrupted_drain: None });
        Stage::Isolated(isolated, self.repairing.map_or(choosing, Work::Repairing))
    }
}
