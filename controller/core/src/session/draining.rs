//! Draining: it goes on only for as long as the plan needs it and the gates allow it.

use std::ops::ControlFlow::Continue;

use super::{
    choosing,
    plan::Plan,
    stage::{Choosing, Next, Repairing, Work},
    turn::Turn,
    validating, workloads,
};
use crate::{
    drain::{Draining, Reach, Told},
    effect::Flow,
    reason::Reason,
    repair,
};

pub fn step(turn: &mut Turn, draining: Draining) -> Flow<Next> {
    let (target, interrupted) = (turn.facts.target, Work::Draining(draining).interrupt());
    let Some(policy) = turn.facts.usable_policy() else { return choosing::step(turn, interrupted) };
    let plan = turn.plan(policy);
    if matches!(plan, Plan::Hold(_) | Plan::Park(_) | Plan::Validate) {
        return choosing::step(turn, interrupted);
    }
    if let Some(blocker) = turn.blocker(policy, &plan) {
        return Continue(turn.give_way(interrupted, blocker));
    }
    let reach = Reach::new(policy, &turn.case.rule_set, turn.isolated.scope.gpu());
    let is_for_fault = workloads::is_for_fault(turn.facts, turn.case);
    let told = Told { notices: &mut turn.isolated.notices, workloads: &mut turn.case.workloads, is_for_fault };
    if !draining.advance(target, reach, told, turn.why)? {
        if !draining.has_failed(target.world, reach.settings) {
            return Continue(Next::Stay);
        }
        turn.isolated.progress.is_drain_given_up = matches!(plan, Plan::Vacate);
        let pod = if let Reason::EvictionBlocked(pod) = &turn.why.reason { pod.clone() } else { None };
        let why = Reason::DrainTimedOut(pod).because(format!("the drain timed out: {}", turn.why.message));
        return Continue(if matches!(plan, Plan::Vacate) { Next::choose(why) } else { turn.hold(why) });
    }
    turn.isolated.progress.is_drained = true;
    let workloads = &mut turn.case.workloads;
    if !workloads.swappable_gangs.is_empty() {
        workloads.vacated_at.get_or_insert(target.world.now);
    }
    let drained = plan.with_skipped(if reach.only.is_some() { "the GPU is free" } else { "the node is drained" });
    match plan {
        Plan::Vacate => Continue(Next::choose(Reason::Vacated.because(drained))),
        Plan::Repair(planned) => {
            let action = planned.step.action;
            let attempt = repair::begin(target, planned.index, &planned.step, planned.gpus);
            let why = Reason::Repairing(action).because(format!("{drained}; starting {action}"));
            Continue(Next::work(Work::Repairing(Repairing { attempt, step: planned.remembered }), why))
        }
        Plan::Maintain => {
            let hint = format!("When the work is done, run `sickbay release {}`", target.node.name());
            Continue(Next::work(Work::Maintenance, Reason::Maintenance.because("drained").hint(hint)))
        }
        _ => validating::hand_off(turn, policy, Choosing::default()),
    }
}
