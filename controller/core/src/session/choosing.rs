//! Choosing: the junction between pieces of work. It shows as Waiting.

use std::ops::ControlFlow::Continue;

use super::{
    plan::Plan,
    stage::{Choosing, Next, Work},
    turn::Turn,
    validating,
};
use crate::{drain::Draining, effect::Flow, reason::Reason};

pub fn step(turn: &mut Turn, choosing: Choosing) -> Flow<Next> {
    let policy = match &turn.facts.policy {
        Ok(policy) => *policy,
        Err(why) => return Continue(turn.park(choosing, why.clone())),
    };
    let plan = match turn.plan(policy) {
        Plan::Hold(why) => return Continue(turn.hold(why)),
        Plan::Park(why) => return Continue(turn.park(choosing, why)),
        Plan::Validate => return validating::hand_off(turn, policy, choosing),
        plan @ (Plan::Repair(_) | Plan::DrainAndValidate | Plan::Maintain) => plan,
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
    Continue(Next::work(Work::Draining(draining), Reason::Evicting.because("evicting the node's workloads")))
}

/// A node in a person's hands stays as it is for as long as that is the plan.
pub fn step_maintenance(turn: &mut Turn) -> Flow<Next> {
    match turn.facts.usable_policy().map(|policy| turn.plan(policy)) {
        Some(Plan::Maintain) => Continue(Next::Stay),
        _ => step(turn, Choosing::default()),
    }
}
