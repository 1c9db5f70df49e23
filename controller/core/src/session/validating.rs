//! Validating: handing the node to a ValidationRequest, and accepting nothing but proof in return.

use std::{ops::ControlFlow::Continue, sync::Arc};

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use sickbay_api::{
    ClearRule, Fault, FaultKind, Period, ValidationRequest,
    quarantine::{FailedTest, Handoff},
    text::printable,
    validation_request::{NodeName, NodeValidation, ValidationRequestSpec, Verdict},
};

use super::{
    coverage,
    kind::{Kind, fault},
    notice,
    repairing::MAX_FAILURE,
    stage::{Blocker, Choosing, Goal, Grounds, Last, Next, Validating, Work},
    turn::Turn,
};
use crate::{
    effect::{Effect, Flow, Write, act, write_health},
    names,
    policy::Policy,
    reason::{Reason, Why},
    repair::remediation,
    validation::{clean::Blame, reason_of},
};

/// A node that keeps rebooting under test needs a person.
const MAX_INTERRUPTIONS: u32 = 2;
/// A request ends each of its waits by itself, with a write of its status. If that write has still not landed this long
/// after the deadline, it is being refused.
const REQUEST_STALLS_AFTER: Period = Period::minutes(5);
/// The agent's probes have all run again within this.
const RECHECKED_WITHIN: Period = Period::minutes(2);

pub fn hand_off<'a>(turn: &mut Turn<'_, 'a>, policy: &'a Policy, from: Choosing) -> Flow<Next> {
    let (target, settings) = (turn.facts.target, &policy.spec.validation);
    // A remediator's own taint would keep the driver from coming back.
    if let Some(why) = remediation::clean_up(target.world, target.session, turn.case.attempts.iter_mut().collect())? {
        return Continue(turn.wait(from, Blocker { why, patience: remediation::CLEAN_UP }));
    }
    if let Some(wait) = notice::wait(turn, policy, from) {
        return Continue(wait);
    }
    if let Some(unclean) = turn.facts.unclean(turn.case).filter(|unclean| unclean.blame == Blame::Node) {
        return Continue(fail(turn, unclean.why));
    }
    if let Some(fault) = recurrence_since_repair(turn) {
        let message = format!("a fault came after the repair: {}", fault.finding);
        return Continue(fail(turn, Reason::NewFault.because(message)));
    }
    let Some(report) = target.report() else {
        let why = Reason::AgentMissing.because("the node's agent has never reported");
        return Continue(turn.wait(from, Blocker { why, patience: settings.ready_timeout }));
    };
    let tests: Vec<_> = turn.case.tests(policy).map(|test| test.name.clone()).collect();
    // Nobody decided that this node needs no tests. It has only fallen to a policy that happens to have none.
    if tests.is_empty() && turn.case.had_tests && turn.isolated.progress.goal == Goal::Own {
        let message =
            format!("the session's policy had tests but was deleted, and HealthPolicy {} has none", policy.name);
        let node = target.node.name();
        let hint = format!("Give the node a policy with tests. To go without, run `sickbay release {node}`");
        return Continue(turn.park(from, Reason::TestsMissing.because(message).hint(hint)));
    }
    let progress = &mut turn.isolated.progress;
    if turn.facts.kind == Kind::Fault && progress.goal == Goal::Own && fault::has_rebooted_itself(target, turn.case) {
        turn.case.rebooted_itself_at.get_or_insert(target.world.now);
    }
    progress.validations += 1;
    // With neither taint nor cordon the node may take workloads again, which a later test would have to drain. A
    // GPU that is out alone has no cordon to fall back on, so it always keeps its taint.
    let retain_taints = settings.retain_taints || turn.isolated.scope.lone_gpu().is_some();
    progress.is_drained &= retain_taints || turn.isolated.marks.has_cordon();
    // A new session can have the name of a deleted one. The hash keeps it from finding that one's verdict.
    let suffix = format!("{}-{}", names::short_hash(&target.session.uid().unwrap_or_default()), progress.validations);
    let handoff = Handoff {
        request: names::join(&target.name(), &suffix),
        request_uid: None,
        tests,
        boot_id: report.boot_id.clone(),
        last_sequence: report.last_sequence,
        retain_taints,
        passed_at: None,
    };
    let why = Reason::HandedOver.because(format!("handing over to ValidationRequest {}", handoff.request));
    let deadline = settings.ready_timeout.after(target.world.now);
    Continue(Next::work(Work::Validating(Validating { handoff, deadline }), why))
}

/// Some faults are events, which leave nothing active behind. Only their boot shows that they came after the repair.
fn recurrence_since_repair<'a>(turn: &Turn<'_, 'a>) -> Option<&'a Fault> {
    let (target, progress) = (turn.facts.target, &turn.isolated.progress);
    let repair = turn.case.attempts.last().filter(|_| progress.last.is_repaired() && progress.goal == Goal::Own)?;
    let boot_id = &target.report().filter(|_| target.has_rebooted_since(&repair.boot_id))?.boot_id;
    turn.facts.assessment.unacknowledged().find(|fault| {
        // To the agent, our own power cycle is an unclean reboot.
        fault.boot_id == *boot_id
            && fault.finding.clears == ClearRule::Immediately
            && fault.finding.kind != FaultKind::Reboot
    })
}

pub fn step(turn: &mut Turn, validating: &mut Validating) -> Flow<Next> {
    let policy = match &turn.facts.policy {
        Ok(policy) => *policy,
        Err(why) => return Continue(turn.park(Choosing::default(), why.clone())),
    };
    if let Some(next) = void_if_overtaken(turn, &validating.handoff) {
        return Continue(next);
    }
    match validating.handoff.passed_at {
        None => await_verdict(turn, policy, validating),
        Some(passed_at) => await_proof(turn, policy, &validating.handoff, passed_at),
    }
}

/// Ends the validation if a new fault or a reboot means that the node is no longer the one that it began on.
pub fn void_if_overtaken(turn: &mut Turn, handoff: &Handoff) -> Option<Next> {
    if let Some(next) = notice::interrupt(turn) {
        return Some(next);
    }
    let for_person = || coverage::unanswered(turn.facts.target).find(|fault| fault.sequence > handoff.last_sequence);
    if let Some(fault) = turn.facts.assessment.fault_after(handoff.last_sequence).or_else(for_person) {
        let message = format!("a new fault voided the validation: {}", fault.finding);
        return Some(fail(turn, Reason::NewFault.because(message)));
    }
    if turn.facts.target.report().is_none_or(|report| report.boot_id == handoff.boot_id) {
        return None;
    }
    turn.isolated.progress.interruptions += 1;
    Some(if turn.isolated.progress.interruptions > MAX_INTERRUPTIONS {
        turn.hold(Reason::NodeRebooted.because("the node keeps rebooting during validation"))
    } else {
        Next::choose(Reason::NodeRebooted.because("the node rebooted during validation, which starts again"))
    })
}

fn await_verdict(turn: &mut Turn, policy: &Policy, validating: &mut Validating) -> Flow<Next> {
    let (target, handoff) = (turn.facts.target, &validating.handoff);
    let (name, wanted) = (handoff.request.clone(), request_for(turn, handoff));
    let not_run = |turn: &mut Turn, message: String| Continue(turn.hold(Reason::ValidationNotRun.because(message)));
    let is_late = target.world.ran_out(validating.deadline, policy.spec.validation.ready_timeout);
    let found = target.world.fleet.requests.get(&name).filter(|request| request.metadata.deletion_timestamp.is_none());
    let Some(request) = found.filter(|request| handoff.request_uid.is_none() || request.uid() == handoff.request_uid)
    else {
        if handoff.request_uid.is_some() {
            let message = format!("ValidationRequest {name} was deleted before it gave a verdict");
            return Continue(turn.hold(Reason::ValidationDeleted.because(message)));
        }
        if is_late {
            return not_run(turn, format!("ValidationRequest {name} could not be created"));
        }
        return act(Effect::Request(Write::Create(Arc::new(wanted))));
    };
    if request.spec != wanted.spec {
        return not_run(turn, format!("someone else made a ValidationRequest named {name}"));
    }
    validating.handoff.request_uid = request.uid();
    if let Some(why) = unfixed_fault(turn, request) {
        return Continue(fail(turn, why));
    }
    match request.node(target.node.name()).filter(|result| reason_of(result) != Reason::NotPickedUp) {
        Some(result) => Continue(take_result(turn, policy, validating, result)),
        None if is_late => not_run(turn, format!("the status of ValidationRequest {name} could not be written")),
        None => Continue(Next::Stay),
    }
}

/// A person may ask for validation before the part has been replaced. That fault will not clear by itself, so they hear
/// of it as soon as the agent has had time to look again, not after the whole of `readyTimeout`.
fn unfixed_fault(turn: &Turn, request: &ValidationRequest) -> Option<Why> {
    let fault = coverage::unanswered(turn.facts.target).find(|fault| fault.is_active())?;
    let is_due =
        turn.facts.target.world.ran_out(RECHECKED_WITHIN.after(request.creation_timestamp()?.0), RECHECKED_WITHIN);
    let why = Reason::FaultPresent.because(format!("a fault has not cleared: {}", fault.finding));
    (turn.isolated.progress.goal == Goal::Validation && is_due).then_some(why)
}

fn take_result(turn: &mut Turn, policy: &Policy, validating: &mut Validating, result: &NodeValidation) -> Next {
    let (world, handoff) = (turn.facts.target.world, &mut validating.handoff);
    let why = reason_of(result).because(&result.message);
    let is_of_this_boot =
        result.clean.as_ref().is_some_and(|it| it.boot_id == handoff.boot_id && it.node_uid == turn.case.node_uid);
    match result.verdict {
        Verdict::Pending | Verdict::Running => {
            validating.deadline = result.deadline.unwrap_or(validating.deadline);
            let is_being_written = world.fleet.late_writes.unseen_requests().any(|it| it.name_any() == handoff.request);
            let stalls_at = REQUEST_STALLS_AFTER.after(validating.deadline.max(world.fleet.blind_until));
            if world.reached(stalls_at) && is_being_written {
                let message = format!("ValidationRequest {} has stalled at: {}", handoff.request, why.message);
                return turn.hold(Reason::ValidationNotRun.because(message));
            }
            // The node is repaired and idle. If it kept its slot, the partners that it waits for might never get one.
            turn.isolated.has_slot &= !matches!(why.reason, Reason::TooFewNodes | Reason::Lending);
            *turn.why = why;
            Next::Stay
        }
        Verdict::Passed if is_of_this_boot => {
            handoff.passed_at = Some(world.now);
            validating.deadline = policy.spec.validation.report_timeout.after(world.now);
            *turn.why = Reason::AwaitingReport.because("the tests passed; waiting for a fresh report from the agent");
            Next::Stay
        }
        // No partner was found to tell which of the batch's nodes is the bad one, so none is repaired.
        Verdict::Failed if why.reason == Reason::BatchFailed => turn.hold(why),
        Verdict::Failed => {
            let next = fail(turn, why);
            let run = result.tests.iter().find(|run| run.verdict == Verdict::Failed);
            turn.isolated.progress.failed_test = run.map(|run| FailedTest {
                name: run.name.clone(),
                digest: run.digest.clone(),
                at: run.ended_at.unwrap_or(world.now),
                doubted: false,
            });
            next
        }
        // Nothing is known against the node, so it is not repaired again.
        Verdict::Passed | Verdict::NotRun | Verdict::Unknown => {
            let message = format!("validation could not run ({}): {}", why.reason, why.message);
            turn.hold(Reason::ValidationNotRun.because(message))
        }
    }
}

fn request_for(turn: &Turn, handoff: &Handoff) -> ValidationRequest {
    let target = turn.facts.target;
    let nodes = vec![NodeName { name: target.node.name().into() }];
    let spec = ValidationRequestSpec {
        nodes,
        policy: turn.case.policy.clone(),
        tests: handoff.tests.clone(),
        ..ValidationRequestSpec::default()
    };
    let mut request = ValidationRequest::new(&handoff.request, spec);
    request.owner_references_mut().extend(target.session.owner_ref(&()));
    request
}

/// The pass counts only with a clean report that the agent made after it.
fn await_proof(turn: &mut Turn, policy: &Policy, handoff: &Handoff, passed_at: Timestamp) -> Flow<Next> {
    let target = turn.facts.target;
    write_health(target.health, |spec| spec.report_request = handoff.request_uid.clone())?;
    let timeout = policy.spec.validation.report_timeout;
    let is_late = target.world.ran_out(timeout.after(passed_at), timeout);
    if target.health.current_report().is_none() {
        let why = Reason::AgentSilent.because("the tests passed, but the agent has not reported since");
        return Continue(if is_late { turn.hold(why) } else { Next::Stay });
    }
    let Some(unclean) = turn.facts.unclean(turn.case) else {
        return Continue(Next::Release(Grounds::Proof(handoff.clone())));
    };
    let in_spite = unclean.why.reason.clone().because(format!("the tests passed, but {}", unclean.why.message));
    Continue(match (unclean.blame, is_late) {
        (Blame::Node, _) | (Blame::NodeForNow, true) => fail(turn, unclean.why),
        (Blame::Nobody, true) => turn.hold(in_spite),
        (Blame::NodeForNow | Blame::Nobody, false) => {
            *turn.why = in_spite;
            Next::Stay
        }
    })
}

/// The node is at fault. Isolation that the hand-off dropped comes back, and the ladder goes on.
fn fail(turn: &mut Turn, why: Why) -> Next {
    let why = why.reason.because(printable(&why.message, MAX_FAILURE));
    turn.isolated.progress.last = Last::ValidationFailed(why.clone());
    turn.isolated.progress.failed_test = None;
    match turn.isolated.progress.goal {
        Goal::Validation => turn.hold(why),
        Goal::Own => Next::choose(why),
    }
}
