//! Finds the tests and repair steps that fail on node after node. Like storms, they are worked out from the objects' own
//! history, so a restart forgets none.

use std::collections::BTreeMap;

use jiff::Timestamp;
use sickbay_api::{
    Period, Quarantine, ValidationRequest,
    policy::{RepairAction, Suspect, SuspectKind},
    quarantine::{Attempt, AttemptResult, QuarantineStatus},
    validation_request::Verdict,
};

use super::groups;
use crate::{names, policy::Policy, reason::Reason};

/// Failures further apart than this have separate causes, even with no success in between.
const TOGETHER: Period = Period::hours(24);
const MAX_LISTED_NODES: usize = 10;

/// How one test or step ended on one node.
#[derive(PartialEq)]
pub struct Trial<'a> {
    kind: SuspectKind,
    name: &'a str,
    /// Of a test's settings.
    digest: Option<&'a str>,
    node: &'a str,
    at: Timestamp,
    pub has_failed: bool,
    had_fault: bool,
}

pub fn of_session(session: &Quarantine) -> Vec<Trial<'_>> {
    let Some(status) = &session.status else { return Vec::new() };
    let node = session.spec.node_name.as_str();
    // A rollout has a budget of its own for its job, which must not put the ladder's Job steps under suspicion.
    let is_of_ladder = |attempt: &&Attempt| attempt.action != RepairAction::Job || session.spec.job.is_none();
    let steps = status.repairs.iter().filter(is_of_ladder).filter_map(|attempt| {
        let has_failed = match attempt.result.or(attempt.is_overdue().then_some(AttemptResult::TimedOut))? {
            AttemptResult::Succeeded => false,
            AttemptResult::Failed | AttemptResult::TimedOut | AttemptResult::NotStarted => true,
            AttemptResult::Abandoned | AttemptResult::Unknown => return None,
        };
        // An attempt that a release called off before it was sent has no message, and was no trial.
        let (name, at) = (attempt.action.as_str(), attempt.started_at);
        let trial = Trial { kind: SuspectKind::Step, name, digest: None, node, at, has_failed, had_fault: true };
        (!has_failed || attempt.dispatched_at.is_some() || !attempt.message.is_empty()).then_some(trial)
    });
    // Requests are deleted after a day. The sessions that wait for a suspect test keep the suspicion alive.
    let doubted = status.progress.failed_test.iter().filter(|_| matches!(Reason::of(session), Reason::TestSuspect(_)));
    let tests = doubted.map(|test| Trial {
        kind: SuspectKind::Test,
        name: &test.name,
        digest: Some(&test.digest),
        node,
        at: test.at,
        has_failed: true,
        had_fault: groups::is_for_fault(session),
    });
    steps.chain(tests).chain(of_planned_reboot(session, status)).collect()
}

/// A bad kernel can fail a node in many ways that are neither a test's nor a step's: no GPUs, a new fault, no kubelet.
/// That a person has since got the node back is no success.
fn of_planned_reboot<'a>(session: &'a Quarantine, status: &QuarantineStatus) -> Option<Trial<'a>> {
    let succeeded_at =
        status.closed_at.filter(|_| Reason::in_status(status) == Reason::Validated && !status.repairs.is_empty());
    let at = status.failed_at.or(succeeded_at).filter(|_| session.spec.reboot && session.spec.rollout.is_none())?;
    Some(Trial {
        kind: SuspectKind::PlannedReboot,
        name: RepairAction::Reboot.as_str(),
        digest: None,
        node: &session.spec.node_name,
        at,
        has_failed: status.failed_at.is_some(),
        had_fault: true,
    })
}

pub fn of_request(request: &ValidationRequest) -> Vec<Trial<'_>> {
    let nodes = request.status.iter().flat_map(|status| &status.nodes);
    let runs = nodes.flat_map(|node| node.tests.iter().map(move |run| (node, run)));
    let trials = runs.filter_map(|(node, run)| {
        let has_failed = match run.verdict {
            Verdict::Passed => false,
            // One bad node fails a whole batch, which must not count as that many nodes in a row.
            Verdict::Failed if run.launch.is_some() && run.singles_out_node() => true,
            _ => return None,
        };
        // A pass that ends during the launch that confirms such a failure shows that the test still works. An earlier
        // one does not: the test may have broken since, under every node that was running it.
        let confirming = run.launch.as_ref().filter(|_| has_failed && request.spec.quarantine_on_failure);
        let began_at = confirming.map(|launch| launch.launched_at);
        let (name, digest, at) = (&run.name, Some(run.digest.as_str()), began_at.or(run.ended_at)?);
        Some(Trial {
            kind: SuspectKind::Test,
            name,
            digest,
            node: &node.name,
            at,
            has_failed,
            had_fault: node.had_fault,
        })
    });
    trials.collect()
}

/// Trials up to `cleared_at` do not count, and neither do those of a test that has been edited since.
pub fn find<'a>(policy: &Policy, cleared_at: Timestamp, trials: impl Iterator<Item = Trial<'a>>) -> Vec<Suspect> {
    let in_a_row = policy.spec.limits.failures_in_a_row as usize;
    if in_a_row == 0 {
        return Vec::new();
    }
    let digests: Vec<_> = policy.spec.validation.tests.iter().map(names::digest).collect();
    let is_current = |trial: &Trial| trial.digest.is_none_or(|digest| digests.iter().any(|it| it == digest));
    let mut by_subject: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for trial in trials.filter(|trial| trial.at > cleared_at && is_current(trial)) {
        by_subject.entry((trial.kind, trial.name)).or_default().push(trial);
    }
    by_subject.into_values().filter_map(|trials| judge(trials, in_a_row)).collect()
}

fn judge(mut trials: Vec<Trial>, in_a_row: usize) -> Option<Suspect> {
    trials.sort_by_key(|trial| (trial.at, trial.has_failed, trial.node));
    let streak = trials.rsplit(|trial| !trial.has_failed).next()?;
    let mut first_failures = BTreeMap::new();
    for trial in streak {
        first_failures.entry(trial.node).or_insert(trial.at);
    }
    let mut times: Vec<_> = first_failures.values().copied().collect();
    times.sort_unstable();
    // A failure on a node that had no fault is the stronger sign, so one other node is then enough.
    let needed = if streak.iter().all(|trial| trial.had_fault) { in_a_row } else { in_a_row.min(2) };
    let last = streak.last()?;
    times.windows(needed).any(|run| run[needed - 1] <= TOGETHER.after(run[0])).then(|| Suspect {
        kind: last.kind,
        name: last.name.into(),
        node_count: first_failures.len(),
        nodes: first_failures.keys().take(MAX_LISTED_NODES).map(ToString::to_string).collect(),
        last_failed_at: last.at,
    })
}
