//! Releasing: withdraw the order, wait out what cannot be called off, and only then give the node back.

use std::ops::ControlFlow::Continue;

use sickbay_api::{Period, quarantine::ReleaseRequest};

use super::{
    case::Case,
    facts::Facts,
    kind::Kind,
    repairing,
    stage::{Blocker, Grounds, Next, Release, Remains, Repairing, Wait},
    turn::Turn,
    validating,
};
use crate::{
    drain,
    effect::{Flow, write_health},
    fleet::late_writes,
    isolation::{Level, Pass},
    reason::{Reason, Why},
    repair::{self, Course, remediation},
    trigger::condition_id,
};

/// `earlier` is the release that this one replaces, as a person's request replaces one on proof.
pub fn begin(facts: &Facts, grounds: Grounds, earlier: Option<&Release>) -> Release {
    // Ending maintenance untested says nothing about faults, which are left to open a session of their own.
    let has_dealt_with_faults = facts.kind == Kind::Fault || !matches!(grounds, Grounds::Request);
    let report = facts.target.report().filter(|_| has_dealt_with_faults);
    Release {
        grounds,
        acknowledges: report.map_or(0, |report| report.last_sequence),
        is_node_marked: earlier.is_some_and(|release| release.is_node_marked),
    }
}

pub fn step(facts: &Facts, case: &mut Case, release: &mut Release, remains: &mut Remains, why: &mut Why) -> Flow<Next> {
    let closed = Next::Close(release.grounds.outcome(), release.grounds.why());
    let Remains { isolated: Some(isolated), repairing, wait } = remains else {
        acknowledge(facts, release)?;
        return Continue(closed);
    };
    let (target, mut turn) = (facts.target, Turn { facts, case, isolated, why });
    // Until the node is back in service, a new fault or a reboot still voids the proof.
    if let Grounds::Proof(handoff) = &release.grounds
        && let Some(next) = validating::void_if_overtaken(&mut turn, handoff)
    {
        return Continue(next);
    }
    acknowledge(facts, release)?;
    let is_forced = target.session.spec.release == Some(ReleaseRequest::Force);
    let is_settled = settle_repairs(&mut turn, repairing, wait, is_forced)?;
    if !is_settled && !is_forced {
        // The wait may be long, so the node is held as usual meanwhile. That takes the release's mark off it.
        release.is_node_marked = false;
        let attempts = turn.case.attempts.iter().chain(repairing.as_ref().map(|it| &it.attempt));
        let needs = facts.needs(turn.case, Level::Full, repair::is_resetting(target, attempts));
        turn.isolated.marks.apply(target, &needs)?;
        return Continue(Next::Stay);
    }
    drain::withdraw_notices(target, &mut turn.isolated.notices)?;
    if !late_writes::mark_for_release(target, &mut release.is_node_marked)? {
        return Continue(closed);
    }
    let needs = facts.needs(turn.case, Level::Full, false);
    let policy = needs.policy.filter(|_| matches!(release.grounds, Grounds::Proof(_)));
    let pass = policy.map(|policy| Pass { gate: &policy.spec.validation.scheduling_gate, taint: &needs.fallback });
    turn.isolated.marks.lift(target, pass, &release.grounds.why().message)?;
    Continue(Next::Stay)
}

/// Acknowledges what the session has dealt with. The same write withdraws an order that the agent has not taken, and
/// makes a late acceptance of it conflict.
fn acknowledge(facts: &Facts, release: &Release) -> Flow {
    let waives = matches!(release.grounds, Grounds::Request) && facts.kind == Kind::Fault;
    let matching = facts.assessment.conditions.iter().filter(|_| waives);
    let waived: Vec<_> = matching.map(|found| condition_id(found.condition)).collect();
    let present = facts.target.node.status.conditions.iter().map(condition_id);
    write_health(facts.target.health, |spec| {
        spec.session = None;
        spec.order = None;
        spec.acknowledged = spec.acknowledged.max(release.acknowledges);
        let earlier = std::mem::take(&mut spec.acknowledged_conditions);
        spec.acknowledged_conditions = present.filter(|id| waived.contains(id) || earlier.contains(id)).collect();
    })
}

/// Whether no repair can disturb the node any more. A forced release stops following them.
fn settle_repairs(turn: &mut Turn, open: &mut Option<Repairing>, wait: &mut Wait, is_forced: bool) -> Flow<bool> {
    let target = turn.facts.target;
    if let Some(Repairing { attempt, .. }) = open {
        match repairing::follow(turn, attempt, None)? {
            Course::Withdrawn | Course::Ended(..) => {}
            Course::UnderWay | Course::Dispatch(_) if is_forced => {
                turn.case.record_attempt(repair::abandoned(attempt.clone()));
            }
            Course::UnderWay | Course::Dispatch(_) => {
                let action = attempt.action;
                let message = format!("{action} may be under way; the node is released when it ends, or with Force");
                (*wait, *turn.why) = (Wait::Until(attempt.deadline), Reason::RepairUnderWay.because(message));
                return Continue(false);
            }
        }
        *open = None;
    }
    let blocker = if let Some(order) = target.running_order().filter(|_| !is_forced) {
        let why = Reason::OrderMayStillRun.because(format!("order {} may still run", order.id));
        Blocker { why: why.hint("Reboot the node, or set spec.release to Force"), patience: Period::seconds(0) }
    } else if let Some(why) =
        remediation::clean_up(target.world, target.session, turn.case.attempts.iter_mut().collect())?
    {
        Blocker { why, patience: remediation::CLEAN_UP }
    } else {
        return Continue(true);
    };
    *wait = wait.on(target.world, turn.why, &blocker);
    *turn.why = blocker.why;
    Continue(false)
}
