//! Choosing: the junction between pieces of work. It shows as Waiting.

use std::ops::ControlFlow::Continue;

use super::{
    gates,
    plan::Plan,
    stage::{Blocker, Choosing, Goal, Grounds, Next, Wait, Work},
    turn::Turn,
    validating, widening,
};
use crate::{drain::Draining, effect::Flow, policy::Policy, reason::Reason, repair};

pub fn step(turn: &mut Turn, choosing: Choosing) -> Flow<Next> {
    if let Some(why) = repair::settle(turn.facts.target, &mut turn.case.attempts)? {
        return Continue(turn.wait(choosing, Blocker { why, patience: repair::SETTLES_WITHIN }));
    }
    let policy = match &turn.facts.policy {
        Ok(policy) => *policy,
        Err(why) => return Continue(turn.park(choosing, why.clone())),
    };
    if must_step_aside(turn, policy, choosing) {
        return Continue(Next::Release(Grounds::SteppingAside));
    }
    let plan = turn.plan(policy);
    if let Some(blocker) = widening::blocker(turn, policy, &plan) {
        return Continue(turn.give_way(choosing, blocker));
    }
    let plan = match plan {
        Plan::Hold(why) => return Continue(turn.hold(why)),
        Plan::Park(why) => {
            if let (Reason::TestSuspect(_), Some(test)) = (&why.reason, &mut turn.isolated.progress.failed_test) {
                test.doubted = true;
            }
            return Continue(turn.park(choosing, why));
        }
        Plan::Validate => return validating::hand_off(turn, policy, choosing),
        plan @ (Plan::Repair(_) | Plan::DrainAndValidate | Plan::Maintain | Plan::Vacate) => plan,
    };
    if let Some(blocker) = turn.blocker(policy, &plan) {
        return Continue(turn.give_way(choosing, blocker));
    }
    let world = turn.facts.target.world;
    if world.fleet.late_writes.is_taking_over() {
        return Continue(Next::Stay);
    }
    turn.isolated.has_slot = true;
    turn.isolated.progress.is_drained = false;
    let draining = Draining::begin(policy.drain(&turn.case.rule_set), choosing.interrupted_drain, world.now);
    let what = match turn.isolated.scope.gpu() {
        Some(gpu) => format!("evicting the pods that hold GPU {}", gpu.pci),
        None => "evicting the node's workloads".into(),
    };
    Continue(Next::work(Work::Draining(draining), Reason::Evicting.because(plan.with_skipped(&what))))
}

/// A planned reboot that is only waiting has done nothing to its node yet, so it can give its place to a faulty node.
/// One whose rollout has stopped returns its node even after the drain.
fn must_step_aside<'a>(turn: &Turn<'_, 'a>, policy: &'a Policy, choosing: Choosing) -> bool {
    let progress = &turn.isolated.progress;
    let has_begun = progress.is_drained || choosing.interrupted_drain.is_some() || !turn.case.attempts.is_empty();
    let is_only_waiting = choosing.wait != Wait::None && !has_begun && !progress.is_adopted;
    let applicant = turn.applicant(policy);
    let is_called_off =
        gates::called_off(&applicant, Some(progress)).is_some() && turn.facts.assessment.triggers().is_empty();
    is_called_off
        || (turn.facts.kind.reboots_on_request()
            && is_only_waiting
            && progress.goal == Goal::Own
            && gates::is_in_the_way(&applicant))
}

/// A held session goes on only at a person's word. But they must hear of each new fault that needs them.
pub fn step_held(turn: &mut Turn) -> Flow<Next> {
    let Some(policy) = turn.facts.usable_policy() else { return Continue(Next::Stay) };
    Continue(match turn.planner(policy).needs_person() {
        Some(_) if matches!(turn.plan(policy), Plan::Vacate) => return step(turn, Choosing::default()),
        Some(Plan::Hold(why)) => turn.hold(why),
        _ => Next::Stay,
    })
}

/// A node in a person's hands stays as it is for as long as that is the plan.
pub fn step_maintenance(turn: &mut Turn) -> Flow<Next> {
    match turn.facts.usable_policy().map(|policy| turn.plan(policy)) {
        Some(Plan::Maintain) => Continue(Next::Stay),
        _ => step(turn, Choosing::default()),
    }
}
