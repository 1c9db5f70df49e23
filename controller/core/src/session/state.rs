//! A session as a value, and its conversion from and to a Quarantine's status.
//!
//! The status is a flat record that only ever grows, and an earlier release or a person may have written it. So reading
//! accepts any combination of its fields, and picks the stage from which going on is safe.

use std::sync::Arc;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use sickbay_api::{
    Quarantine,
    conditions::Conditions,
    quarantine::{self as wire, Attempt, Moment, Outcome, Phase, QuarantineStatus, TriedStep},
};

use super::{
    case::Case,
    stage::{
        Choosing, Goal, Grounds, Isolated, Last, Progress, Release, Remains, Repairing, Retry, Stage, Validating, Wait,
        Work,
    },
};
use crate::{
    drain::Draining,
    effect::{Command, DONE, Effect, Event, Flow, Write, act},
    fleet::World,
    isolation::Marks,
    objects::NodeView,
    reason::{Reason, Why},
    scope::Scope,
};

const TIMELINE_LENGTH: usize = 48;

#[derive(Clone, Debug)]
pub struct Session {
    pub case: Case,
    pub stage: Stage,
    pub why: Why,
}

/// The UID of the node that the session is about, once that is known.
pub fn node_uid(object: &Quarantine) -> Option<&String> {
    let seen = object.status.as_ref().map(|status| &status.node_uid).filter(|uid| !uid.is_empty());
    seen.or(object.spec.origin.as_ref().map(|origin| &origin.node_uid))
}

impl Session {
    pub fn read(world: &World, object: &Quarantine, node: Option<&NodeView>) -> Self {
        let status = object.status.clone().unwrap_or_default();
        let why = Why::of(object);
        let stage = read_stage(&status, &why, world.now);
        let mut case = Case {
            node_uid: status.node_uid,
            policy: status.policy,
            former_policies: status.former_policies,
            rule_set: status.rule_set,
            other_rule_sets: status.other_rule_sets,
            faults: status.faults,
            devices: status.devices,
            attempts: status.repairs,
            requests: status.requests,
            requests_taken: status.progress.requests_taken,
        };
        if stage.remains().repairing.is_some() {
            case.attempts.pop();
        }
        if case.node_uid.is_empty() {
            let origin = object.spec.origin.as_ref();
            let selecting = world.fleet.policy_of(&object.spec.node_name).unwrap_or_default();
            case.node_uid = node_uid(object).cloned().or(node.and_then(|node| node.uid())).unwrap_or_default();
            case.policy = origin.map_or(selecting, |origin| &origin.policy).into();
            case.rule_set = origin.map(|origin| origin.rule_set.clone()).unwrap_or_default();
        }
        Self { case, stage, why }
    }

    /// Asks for the session to be stored, if it differs from what is.
    pub fn store(&self, world: &World, object: &Quarantine) -> Flow {
        if self.why.reason == Reason::NotPickedUp {
            return DONE;
        }
        let status = self.status(world, object);
        if Some(&status) == object.status.as_ref() {
            return DONE;
        }
        let has_moved = object.phase() != status.phase || Reason::of(object).word() != self.why.reason.word();
        let event = has_moved.then(|| Event {
            about: object.object_ref(&()),
            is_warning: status.needs_person(),
            reason: status.phase.to_string(),
            message: format!("{}: {}: {}", object.spec.node_name, status.reason, status.message),
        });
        act(Command { effect: Effect::Session(Write::Status(with_status(object, status))), event })
    }

    pub fn to_object(&self, world: &World, object: &Quarantine) -> Arc<Quarantine> {
        with_status(object, self.status(world, object))
    }

    fn status(&self, world: &World, object: &Quarantine) -> QuarantineStatus {
        let stored = object.status.clone().unwrap_or_default();
        let case = self.case.clone();
        let mut status = QuarantineStatus {
            observed_generation: object.metadata.generation.unwrap_or_default(),
            node_uid: case.node_uid,
            policy: case.policy,
            former_policies: case.former_policies,
            rule_set: case.rule_set,
            other_rule_sets: case.other_rule_sets,
            faults: case.faults,
            devices: case.devices,
            repairs: case.attempts,
            requests: case.requests,
            ..QuarantineStatus::default()
        };
        self.why.write_to(&mut status);
        write_stage(&self.stage, &mut status, &stored);
        status.progress.requests_taken = case.requests_taken;
        status.timeline = stored.timeline;
        self.extend_timeline(&mut status, world.now);

        let marks = self.stage.remains().isolated.map(|isolated| isolated.marks).filter(Marks::is_applied);
        let (reason, message) = match (world.fleet.node_write_errors.get(&object.spec.node_name), &marks) {
            (Some(error), _) => ("NodeWriteFailed", error.clone()),
            (None, Some(marks)) => ("Isolated", format!("held by {}", marks.describe())),
            (None, None) => ("NotIsolated", String::new()),
        };
        let needs_person = status.needs_person();
        status.conditions = Conditions::after(&stored.conditions, world.now)
            .with("Isolated", marks.is_some(), reason, message)
            .with("NeedsPerson", needs_person, if needs_person { &status.reason } else { "NotNeeded" }, "")
            .build();
        status
    }

    fn extend_timeline(&self, status: &mut QuarantineStatus, now: Timestamp) {
        let QuarantineStatus { timeline, phase, reason, .. } = status;
        if timeline.last().is_some_and(|last| last.phase == *phase && last.reason == *reason) {
            return;
        }
        if timeline.len() >= TIMELINE_LENGTH {
            // The first entry stays, since it says why the session opened.
            timeline.remove(1);
        }
        timeline.push(Moment { time: now, phase: *phase, reason: reason.clone(), message: self.why.message.clone() });
    }
}

fn with_status(object: &Quarantine, status: QuarantineStatus) -> Arc<Quarantine> {
    Arc::new(Quarantine { metadata: object.metadata.clone(), spec: object.spec.clone(), status: Some(status) })
}

fn read_stage(status: &QuarantineStatus, why: &Why, now: Timestamp) -> Stage {
    if status.phase == Phase::Closed {
        return Stage::Closed {
            outcome: status.outcome.unwrap_or(Outcome::Unknown),
            at: status.closed_at.unwrap_or(now),
        };
    }
    let wait = match (status.phase, status.deadline) {
        (Phase::Held, None) => Wait::Parked,
        (Phase::Held, Some(deadline)) => Wait::Overdue(deadline),
        (Phase::Pending | Phase::Waiting | Phase::Releasing, Some(deadline)) => Wait::Until(deadline),
        _ => Wait::None,
    };
    let isolated = status.isolation.as_ref().map(|isolation| Isolated {
        marks: Marks::read(isolation),
        scope: Scope::Node { expected_gpus: status.allocatable_gpus },
        has_slot: status.disrupting,
        notices: status.progress.pod_annotations.clone(),
        progress: read_progress(status),
    });
    let open_attempt = status.repairs.last().filter(|attempt| attempt.result.is_none() && isolated.is_some());
    let repairing = open_attempt.map(|attempt| Repairing {
        attempt: attempt.clone(),
        step: status.progress.step_under_way.clone().unwrap_or_else(|| known_by_action(attempt)),
    });
    let remains = Remains { isolated, repairing, wait };
    match (read_release(status), remains) {
        (Some(release), remains) => Stage::Releasing(release, remains),
        (None, remains) if status.phase == Phase::Releasing => Stage::NodeGone(remains),
        (None, Remains { isolated: Some(isolated), repairing: None, wait }) => {
            Stage::Isolated(isolated, read_work(status, why, wait, now))
        }
        // An attempt that has not ended may be running, so it is followed whatever the phase says.
        (None, remains) => remains.resume(),
    }
}

fn read_work(status: &QuarantineStatus, why: &Why, wait: Wait, now: Timestamp) -> Work {
    let drain_started_at = status.progress.drain_started_at;
    match (status.phase, &status.validation, status.deadline) {
        (Phase::Draining, _, Some(deadline)) => {
            Work::Draining(Draining { since: drain_started_at.unwrap_or(now), deadline })
        }
        (Phase::Validating, Some(handoff), deadline) => {
            Work::Validating(Validating { handoff: handoff.clone(), deadline: deadline.unwrap_or(now) })
        }
        (Phase::Held, ..) if !status.resumes => Work::Held,
        (Phase::Held, ..) if why.reason == Reason::Maintenance => Work::Maintenance,
        // Release 0.1 kept the start of a drain after that drain had finished.
        _ => {
            Work::Choosing(Choosing { wait, interrupted_drain: drain_started_at.filter(|_| !status.progress.drained) })
        }
    }
}

/// `None` unless the status gives grounds for a release. An isolated node does not recover without a validation.
fn read_release(status: &QuarantineStatus) -> Option<Release> {
    let release = status.release.as_ref()?;
    let grounds = match (release.outcome, &status.isolation) {
        (Outcome::Released, _) => Grounds::Request,
        (Outcome::Recovered, Some(_)) => Grounds::Proof(status.validation.clone()?),
        (Outcome::Recovered, None) => Grounds::TriggerGone,
        (Outcome::NodeDeleted | Outcome::Unknown, _) => return None,
    };
    Some(Release { grounds, acknowledges: release.acknowledges, is_node_marked: release.node_marked })
}

fn read_progress(status: &QuarantineStatus) -> Progress {
    let stored = &status.progress;
    let last = match &stored.failure {
        _ if stored.repaired => Last::Repaired,
        None => Last::NothingYet,
        Some(wire::Failure { reason, message, boot_id }) => {
            let why = Reason::from_word(reason).because(message);
            match boot_id.clone() {
                Some(boot_id) => Last::RepairFailed { why, boot_id },
                None => Last::ValidationFailed(why),
            }
        }
    };
    let (after_attempt, boot_id) = (stored.retried_after.clone(), stored.retried_in_boot.clone());
    Progress {
        goal: if stored.validation_requested { Goal::Validation } else { Goal::Own },
        is_drained: stored.drained,
        tried: if stored.tried_steps.is_empty() { tried_by_place(status) } else { stored.tried_steps.clone() },
        last,
        approved: stored.approved,
        retry: stored.retried_at.map(|at| Retry { at, after_attempt, boot_id }),
        validations: stored.validations,
        interruptions: stored.interrupted_validations,
    }
}

/// Release 0.1 kept only the next place in the ladder. The steps tried on the way there are its latest attempts since
/// any retry, back for as long as their places keep falling.
fn tried_by_place(status: &QuarantineStatus) -> Vec<TriedStep> {
    let mut tried = Vec::new();
    let mut above = status.progress.next_step;
    for attempt in status.repairs.iter().rev().filter(|attempt| attempt.result.is_some()) {
        if attempt.step >= above || Some(&attempt.id) == status.progress.retried_after.as_ref() {
            break;
        }
        above = attempt.step;
        tried.insert(0, known_by_action(attempt));
    }
    tried
}

fn known_by_action(attempt: &Attempt) -> TriedStep {
    TriedStep { action: attempt.action, digest: String::new(), repeats_ahead: 0 }
}

fn write_stage(stage: &Stage, status: &mut QuarantineStatus, stored: &QuarantineStatus) {
    let Remains { isolated, repairing, wait } = stage.remains();
    if let Some(isolated) = isolated {
        write_isolated(isolated, status);
    }
    status.deadline = wait.deadline();
    status.phase = match stage {
        Stage::Pending(_) => Phase::Pending,
        Stage::Isolated(_, work) => write_work(work, status),
        Stage::Releasing(Release { grounds, acknowledges, is_node_marked }, _) => {
            let outcome = grounds.outcome();
            status.release = Some(wire::Release { outcome, acknowledges: *acknowledges, node_marked: *is_node_marked });
            status.validation = if let Grounds::Proof(handoff) = grounds { Some(handoff.clone()) } else { None };
            Phase::Releasing
        }
        Stage::NodeGone(_) => Phase::Releasing,
        Stage::Closed { outcome, at } => {
            (status.outcome, status.closed_at) = (Some(*outcome), Some(*at));
            // A closed session is history, so it keeps what its last stage had stored.
            status.isolation.clone_from(&stored.isolation);
            status.allocatable_gpus = stored.allocatable_gpus;
            status.progress = wire::Progress { step_under_way: None, ..stored.progress.clone() };
            status.validation.clone_from(&stored.validation);
            status.release.clone_from(&stored.release);
            Phase::Closed
        }
    };
    if let Some(Repairing { attempt, step }) = repairing {
        status.repairs.push(attempt);
        status.progress.step_under_way = Some(step);
    }
    if wait.shows_as_held() {
        (status.phase, status.resumes) = (Phase::Held, true);
    }
    status.disrupting &= status.phase != Phase::Held;
}

fn write_work(work: &Work, status: &mut QuarantineStatus) -> Phase {
    match work {
        Work::Choosing(choosing) => {
            status.progress.drain_started_at = choosing.interrupted_drain;
            Phase::Waiting
        }
        Work::Draining(Draining { since, deadline }) => {
            (status.progress.drain_started_at, status.deadline) = (Some(*since), Some(*deadline));
            Phase::Draining
        }
        Work::Repairing(repairing) => {
            status.deadline = Some(repairing.attempt.deadline);
            Phase::Repairing
        }
        Work::Validating(Validating { handoff, deadline }) => {
            (status.validation, status.deadline) = (Some(handoff.clone()), Some(*deadline));
            Phase::Validating
        }
        Work::Maintenance => {
            status.resumes = true;
            Phase::Held
        }
        Work::Held => Phase::Held,
    }
}

fn write_isolated(isolated: Isolated, status: &mut QuarantineStatus) {
    let Isolated { marks, scope: Scope::Node { expected_gpus }, has_slot, notices, progress } = isolated;
    status.isolation = Some(marks.stored());
    status.allocatable_gpus = expected_gpus;
    status.disrupting = has_slot;
    let boot_id = if let Last::RepairFailed { boot_id, .. } = &progress.last { Some(boot_id.clone()) } else { None };
    let failure = progress.last.failure();
    let last_tried = status.repairs.last().filter(|_| !progress.tried.is_empty());
    status.progress = wire::Progress {
        next_step: last_tried.map_or(0, |attempt| attempt.step + 1),
        failure: failure.map(|why| wire::Failure {
            reason: why.reason.to_string(),
            message: why.message.clone(),
            boot_id,
        }),
        drained: progress.is_drained,
        repaired: progress.last.is_repaired(),
        tried_steps: progress.tried,
        validation_requested: progress.goal == Goal::Validation,
        validations: progress.validations,
        interrupted_validations: progress.interruptions,
        approved: progress.approved,
        retried_at: progress.retry.as_ref().map(|retry| retry.at),
        retried_after: progress.retry.as_ref().and_then(|retry| retry.after_attempt.clone()),
        retried_in_boot: progress.retry.and_then(|retry| retry.boot_id),
        pod_annotations: notices,
        ..wire::Progress::default()
    };
}
