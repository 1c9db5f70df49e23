//! Repairing: following one attempt, and recording how it ends.

use std::ops::ControlFlow::Continue;

use sickbay_api::{
    policy::RepairAction,
    quarantine::{Attempt, AttemptResult},
    text::printable,
};

use super::{
    plan::{Plan, PlannedRepair},
    replacing,
    stage::{Last, Next, Repairing},
    turn::Turn,
};
use crate::{
    drain::Reach,
    effect::Flow,
    reason::{Reason, quoted},
    repair::{Course, Repair, Wanted, replace},
};

/// The longest message of a failure, which later messages repeat.
pub const MAX_FAILURE: usize = 600;

pub fn step(turn: &mut Turn, repairing: &mut Repairing) -> Flow<Next> {
    let planned = still_planned(turn, &repairing.attempt);
    if let Some(planned) = planned.as_ref().filter(|_| repairing.attempt.dispatched_at.is_none()) {
        // The step may have been edited since the attempt began, and it is the edited one that will be sent.
        repairing.step = planned.remembered.clone();
    }
    let only = turn.isolated.scope.gpu().cloned();
    let reach = turn.facts.usable_policy().map(|policy| Reach::new(policy, &turn.case.rule_set, only.as_ref()));
    let wanted = planned.as_ref().zip(reach).map(|(planned, reach)| Wanted { step: &planned.step, reach });
    let action = repairing.attempt.action;
    turn.isolated.has_slot &= !replace::is_parked(turn.facts.target.world, &repairing.attempt);
    Continue(match follow(turn, &mut repairing.attempt, wanted)? {
        Course::UnderWay => Next::Stay,
        Course::Dispatch(call) => Next::Dispatch(call),
        Course::Withdrawn => Next::choose(Reason::Withdrawn.because(format!("{action} was called off"))),
        Course::Ended(result, message) => {
            let progress = &mut turn.isolated.progress;
            progress.failed_test = None;
            progress.tried.push(repairing.step.clone());
            progress.approved = progress.approved.filter(|approved| *approved != action);
            if result == AttemptResult::Succeeded {
                progress.last = Last::Repaired;
                if action == RepairAction::ReplaceNode {
                    replacing::start_afresh(turn);
                }
                return Continue(Next::choose(Reason::Repaired.because(message)));
            }
            let why = Reason::RepairEnded(action, result).because(printable(&message, MAX_FAILURE));
            progress.last = Last::RepairFailed { why: why.clone(), boot_id: repairing.attempt.boot_id.clone() };
            Next::choose(why)
        }
    })
}

/// The attempt's step, if the plan and the gates would still start it.
fn still_planned(turn: &Turn, attempt: &Attempt) -> Option<Box<PlannedRepair>> {
    let policy = turn.facts.usable_policy()?;
    let plan = turn.plan(policy);
    let is_clear = turn.blocker(policy, &plan).is_none();
    let Plan::Repair(planned) = plan else { return None };
    (is_clear && planned.step.action == attempt.action && planned.gpus == attempt.gpus).then_some(planned)
}

/// Moves the attempt on. If it ends, it joins the session's record.
pub fn follow(turn: &mut Turn, attempt: &mut Attempt, wanted: Option<Wanted>) -> Flow<Course> {
    let repair = Repair {
        target: turn.facts.target,
        attempt,
        wanted,
        trigger_stands: turn.facts.trigger_stands(turn.case),
        earlier: &turn.case.attempts,
        power_off: &mut turn.case.power_off,
        why: turn.why,
    };
    let course = repair.follow()?;
    if let Course::Ended(result, message) = &course {
        turn.case.record_attempt(Attempt { result: Some(*result), message: quoted(message), ..attempt.clone() });
    }
    Continue(course)
}
