//! From a Quarantine's status to a stage.
//!
//! The status is a flat record that only ever grows, and an earlier release or a person may have written it. So this
//! accepts any combination of its fields, and picks the stage from which going on is safe.

use jiff::Timestamp;
use sickbay_api::quarantine::{self as wire, Attempt, Outcome, Phase, QuarantineStatus, TriedStep};

use super::stage::{
    Choosing, Goal, Grounds, Isolated, Last, Progress, Release, Remains, Repairing, Retry, Stage, Validating, Wait,
    Work,
};
use crate::{
    drain::Draining,
    isolation::Marks,
    reason::{Reason, Why},
    scope::Scope,
};

pub fn read_stage(status: &QuarantineStatus, why: &Why, now: Timestamp) -> Stage {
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
        scope: Scope::read(status),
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
        (Outcome::Released, _) if status.steps_aside => Grounds::SteppingAside,
        (Outcome::Released, _) => Grounds::Request,
        (Outcome::Recovered, Some(_)) => Grounds::Proof(status.validation.clone()?),
        (Outcome::Recovered, None) => Grounds::TriggerGone,
        (Outcome::NodeDeleted | Outcome::Replaced | Outcome::Unknown, _) => return None,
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
        is_drain_given_up: stored.drain_given_up,
        tried: if stored.tried_steps.is_empty() { tried_by_place(status) } else { stored.tried_steps.clone() },
        last,
        failed_test: stored.failed_test.clone(),
        answered: stored.answered,
        is_adopted: stored.adopted,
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
