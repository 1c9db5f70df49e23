//! Releasing: withdraw the order, wait out what cannot be called off, and only then give the node back.

use std::ops::ControlFlow::Continue;

use sickbay_api::{
    Fault, Period,
    policy::Mode,
    quarantine::{Outcome, ReleaseRequest},
    silence::Silence,
};

use super::{
    case::Case,
    coverage,
    facts::Facts,
    kind::Kind,
    notice, opening, repairing, replacing,
    stage::{Blocker, Grounds, Next, Release, Remains, Repairing, Wait},
    turn::Turn,
    validating, widening,
};
use crate::{
    drain,
    effect::{Flow, write_health},
    fleet::{Target, failures, late_writes},
    isolation::{
        Level, Pass,
        device::{self, Rules},
    },
    reason::{Reason, Why, quoted},
    repair::{self, Course, power_on, remediation, replace},
    trigger::condition_id,
    workload::marks,
};

/// `earlier` is the release that this one replaces, as a person's request replaces one on proof.
pub fn begin(facts: &Facts, case: &Case, grounds: Grounds, earlier: Option<&Release>) -> Release {
    let acknowledges = match grounds {
        Grounds::Proof(_) | Grounds::TriggerGone => facts.target.report().map_or(0, |report| report.last_sequence),
        Grounds::Request => coverage::covered(facts, &case.shown),
        Grounds::SteppingAside => 0,
    };
    Release { grounds, acknowledges, is_node_marked: earlier.is_some_and(|release| release.is_node_marked) }
}

pub fn step(facts: &Facts, case: &mut Case, release: &mut Release, remains: &mut Remains, why: &mut Why) -> Flow<Next> {
    let ending = match release.grounds {
        Grounds::SteppingAside => Next::Pending(Wait::None, release.grounds.why()),
        _ => Next::Close(replacing::outcome(case, release.grounds.outcome()), release.grounds.why()),
    };
    let (target, Remains { isolated, repairing, wait }) = (facts.target, remains);
    let Some(isolated) = isolated else {
        acknowledge(facts, case, release)?;
        if matches!(release.grounds, Grounds::Request) && remaining_trigger(facts).is_none() {
            // An earlier session may have left a GPU tainted, and its reset may still be running.
            if let Some(blocker) = device::tainted(target.health).and_then(|_| order_under_way(target)) {
                *wait = wait.on(target.world, why, &blocker);
                *why = blocker.why;
                return Continue(Next::Stay);
            }
            device::lift(target.world, target.node, target.health)?;
        }
        return Continue(ending);
    };
    let mut turn = Turn { facts, case, isolated, why };
    // Until the node is back in service, a new fault or a reboot still voids the proof.
    if let Grounds::Proof(handoff) = &release.grounds
        && let Some(next) = validating::void_if_overtaken(&mut turn, handoff)
    {
        return Continue(next);
    }
    let is_wanted_after_all = !facts.assessment.triggers().is_empty() || target.session.spec.release.is_some();
    if matches!(release.grounds, Grounds::SteppingAside) && is_wanted_after_all {
        return Continue(Next::choose(Reason::Isolating.because(target.cause())));
    }
    acknowledge(facts, turn.case, release)?;
    let is_forced = is_forced(target);
    let is_settled = settle_repairs(&mut turn, repairing, wait, is_forced)?;
    if !is_settled && !is_forced || awaits_power_on(&mut turn, wait, is_forced) {
        // The wait may be long, so the node is held as usual meanwhile. That takes the release's mark off it.
        release.is_node_marked = false;
        let is_resetting = turn.is_resetting(repairing.as_ref().map(|it| &it.attempt));
        widening::hold(&mut turn, None, Level::Full, is_resetting)?;
        return Continue(Next::Stay);
    }
    drain::withdraw_notices(target, &mut turn.isolated.notices)?;
    marks::withdraw(target.world, target.session, &mut turn.case.workloads)?;
    // If the release is called off, the pods have to be marked again.
    turn.case.workloads.covers.clear();
    if matches!(release.grounds, Grounds::Request)
        && !late_writes::is_given_back(target, release.is_node_marked)
        && let Some(remaining) = remaining_trigger(facts)
    {
        release.is_node_marked = false;
        return leave_isolated(&mut turn, &remaining);
    }
    // A planned reboot that steps aside has shown nothing about a GPU that an earlier session left tainted.
    if !matches!(release.grounds, Grounds::SteppingAside)
        && let Rules::Unknown(cause) | Rules::Refused(cause) = device::lift_for(target, &mut turn.isolated.scope)?
        && !is_forced
    {
        let blocker = Blocker { why: Reason::GPUStillTainted.because(cause), patience: Period::minutes(5) };
        *wait = wait.on(target.world, turn.why, &blocker);
        *turn.why = blocker.why;
        return Continue(Next::Stay);
    }
    if turn.isolated.scope.lone_gpu().is_some() {
        return Continue(ending);
    }
    if !late_writes::mark_for_release(target, &mut release.is_node_marked)? {
        write_health(target.health, |spec| spec.marks = None)?;
        return Continue(ending);
    }
    let needs = facts.needs(turn.case, Level::Full, false);
    let policy = needs.policy.filter(|_| matches!(release.grounds, Grounds::Proof(_)));
    let pass = policy.map(|policy| Pass { gate: &policy.spec.validation.scheduling_gate, taint: &needs.fallback });
    turn.isolated.marks.lift(target, pass, &release.grounds.why().message)?;
    Continue(Next::Stay)
}

/// What the request did not cover and is grave enough to keep the node out of service, in words.
fn remaining_trigger(facts: &Facts) -> Option<String> {
    let Target { world, node, health, .. } = facts.target;
    let policy = world.fleet.policy_of(node.name()).and_then(|name| world.fleet.policy(name).ok());
    match (facts.kind, policy) {
        _ if world.fleet.settings.uninstalling || node.is_opted_out() => None,
        // No rule set can be asked, so the agent's word decides. A release of the marks that this leaves is a session of
        // a person's, and so goes through.
        (Kind::Fault, None) => {
            let is_new = |fault: &&Fault| fault.finding.fatal && fault.sequence > health.acknowledged();
            health.live_faults().find(is_new).map(|fault| quoted(&fault.finding.to_string()))
        }
        (Kind::Fault, Some(_)) => opening::wanted(world, node).map(|next| next.spec.reason),
        // Maintenance does not isolate a node that its fault alone would have left in service.
        (_, Some(policy))
            if policy.spec.mode != Mode::Observe && Silence::in_force(&node.metadata, world.now).is_none() =>
        {
            opening::wanted(world, node).map(|next| next.spec.reason)
        }
        (Kind::Maintenance { .. } | Kind::Drill, _) => None,
    }
}

/// Closes the session and leaves its marks to the next one, so that the node is not in service for a moment in between.
fn leave_isolated(turn: &mut Turn, remaining: &str) -> Flow<Next> {
    let target = turn.facts.target;
    widening::hold(turn, None, Level::Full, false)?;
    write_health(target.health, |spec| spec.marks = turn.isolated.marks.record_for(target))?;
    let message = format!("a person ended the session, but the node stays isolated for {remaining}");
    Continue(Next::Close(Outcome::Released, Reason::FaultRemains.because(message)))
}

/// Acknowledges what the session has dealt with. The same write withdraws an order that the agent has not taken, and
/// makes a late acceptance of it conflict.
fn acknowledge(facts: &Facts, case: &Case, release: &Release) -> Flow {
    let waives = matches!(release.grounds, Grounds::Request) && facts.kind == Kind::Fault;
    let waived = if waives { &case.shown.conditions[..] } else { &[] };
    let Target { world, node, .. } = facts.target;
    let present = node.status.conditions.iter().map(condition_id).chain(failures::ids(world.fleet, node));
    write_health(facts.target.health, |spec| {
        spec.session = None;
        spec.order = None;
        spec.acknowledged = spec.acknowledged.max(release.acknowledges);
        notice::dismiss(facts, case, release, spec);
        let earlier = std::mem::take(&mut spec.acknowledged_conditions);
        spec.acknowledged_conditions = present.filter(|id| waived.contains(id) || earlier.contains(id)).collect();
    })
}

/// Even a forced release gives the BMC time to power the host on.
fn awaits_power_on(turn: &mut Turn, wait: &mut Wait, is_forced: bool) -> bool {
    let world = turn.facts.target.world;
    let Some(off) = &turn.case.power_off else { return false };
    if is_forced && power_on::has_had_time(world, off) {
        return false;
    }
    let blocker = Blocker { why: power_on::why(world, off), patience: Period::minutes(5) };
    *wait = wait.on(world, turn.why, &blocker);
    *turn.why = blocker.why;
    true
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
                let message = format!("{action} may be under way; the node is released when it ends");
                turn.isolated.has_slot &= !replace::is_parked(target.world, attempt);
                *wait =
                    if attempt.is_overdue() { Wait::Overdue(attempt.deadline) } else { Wait::Until(attempt.deadline) };
                *turn.why = Reason::RepairUnderWay.because(message).hint(how_to_force(target));
                return Continue(false);
            }
        }
        *open = None;
    }
    let blocker = if let Some(blocker) = order_under_way(target) {
        blocker
    } else if let Some(why) = repair::settle(target, &mut turn.case.attempts)? {
        Blocker { why, patience: repair::SETTLES_WITHIN }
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

/// An order that the agent has accepted may have started, so only a forced release goes ahead beside it.
fn order_under_way(target: Target) -> Option<Blocker> {
    let order = target.running_order().filter(|_| !is_forced(target))?;
    let message =
        format!("the agent may still carry out order {}, so the release waits for its end or a reboot", order.id);
    let why = Reason::OrderMayStillRun.because(message).hint(how_to_force(target));
    // The session's own order has outlived its attempt, and so is overdue. A lost session's may only just have begun.
    let patience = if repair::is_of_session(target, &order.id) { Period::seconds(0) } else { repair::SETTLES_WITHIN };
    Some(Blocker { why, patience })
}

fn is_forced(target: Target) -> bool {
    target.session.spec.release == Some(ReleaseRequest::Force)
}

fn how_to_force(target: Target) -> String {
    format!("To release it at once all the same, run `sickbay release {} --force`", target.node.name())
}
