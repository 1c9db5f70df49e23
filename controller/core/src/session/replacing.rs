//! What a replacement of its machine means for a session.

use std::ops::ControlFlow::Continue;

use kube::ResourceExt;
use sickbay_api::{
    Quarantine,
    policy::RepairAction,
    quarantine::{Attempt, AttemptResult, Outcome, Shown},
};

use super::{
    case::Case,
    requests,
    stage::{Remains, Stage, Work},
    state::Session,
    turn::Turn,
};
use crate::{
    effect::Flow,
    fleet::World,
    reason::Reason,
    repair::replace::{self, Gone},
    restored,
};

/// For a session whose Node is gone. Says whether it stays open for a replacement that is under way.
pub fn outlives_node(world: &World, object: &Quarantine, session: &mut Session) -> Flow<bool> {
    let Remains { isolated: Some(mut isolated), repairing: Some(mut repairing), .. } = session.stage.remains() else {
        return Continue(false);
    };
    let attempt = &mut repairing.attempt;
    let Some(record) = attempt.replacement.as_mut().filter(|_| !restored::is_unexamined_copy(object)) else {
        return Continue(false);
    };
    let is_released = requests::demands_release(world, object);
    if let Some(namesake) = world.fleet.nodes.get(&object.spec.node_name).filter(|_| !is_released) {
        // The session goes over to the new Node with its slots and its marks, so no limit delays the isolation. Whether
        // this is a new machine is for the attempt to find out. It must not be asked about a second time.
        record.sent = true;
        session.case.node_uid = namesake.uid().unwrap_or_default();
        isolated.marks.start_over();
        // The new agent may number its faults from one again.
        (session.case.shown, isolated.progress.answered) = (Shown::default(), 0);
        // Workloads may land on the new Node before its marks do.
        isolated.progress.is_drained = false;
        session.why = Reason::Repairing(attempt.action).because("a Node of this name has joined, and is isolated");
        session.stage = Stage::Isolated(isolated, Work::Repairing(repairing));
        return Continue(true);
    }
    match replace::follow_gone(world, object, attempt, is_released)? {
        Gone::Unrelated => Continue(false),
        Gone::UnderWay(why) => {
            isolated.has_slot &= !replace::is_parked(world, attempt);
            (session.stage, session.why) = (Stage::Isolated(isolated, Work::Repairing(repairing)), why);
            Continue(true)
        }
        Gone::Replaced(message) => {
            session.case.record_attempt(Attempt {
                result: Some(AttemptResult::Succeeded),
                message,
                ..repairing.attempt
            });
            session.stage = Stage::NodeGone(Remains { isolated: Some(isolated), ..Remains::default() });
            Continue(false)
        }
    }
}

/// A new machine has reported under the node's name. It starts at the foot of the ladder, and owes nothing to a person.
pub fn start_afresh(turn: &mut Turn) {
    let progress = &mut turn.isolated.progress;
    progress.tried.retain(|step| step.action == RepairAction::ReplaceNode);
    let Some(report) = turn.facts.target.report() else { return };
    let of_old_machine = report.faults.iter().filter(|fault| fault.boot_id != report.boot_id);
    progress.answered = of_old_machine.map(|fault| fault.sequence).fold(progress.answered, u64::max);
}

/// The outcome of a session that would otherwise end with `usual`.
pub fn outcome(case: &Case, usual: Outcome) -> Outcome {
    let is_replaced = usual != Outcome::Released && case.attempts.iter().any(Attempt::has_replaced);
    if is_replaced { Outcome::Replaced } else { usual }
}
