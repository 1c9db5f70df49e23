//! How one node's turn in a rollout ends.

use kube::ResourceExt;
use sickbay_api::{
    NodeRollout,
    policy::RepairAction,
    quarantine::{AttemptResult, Outcome, Phase},
    rollout::{Place, Turn},
    silence::Silence,
};

use crate::{
    fleet::{World, failures},
    names,
    reason::{Reason, Why},
    session::has_marks_without_session,
};

pub enum Ending {
    Succeeded,
    Failed(String),
    Skipped(String),
}

/// `earlier` is the name of the node's last session in this rollout, or empty.
pub fn new(rollout: &NodeRollout, place: Place, earlier: &str) -> Turn {
    let last: u32 = earlier.rsplit_once('-').and_then(|(_, number)| number.parse().ok()).unwrap_or(0);
    // The number has a fixed width, so that a long node name is cut at the same place in each of its sessions.
    let suffix = format!("rollout-{}-{:03}", names::digest(&rollout.uid()), last.saturating_add(1));
    Turn { session: names::join(&place.node, &suffix), place, opened: false }
}

/// Whether the order came from the rollout's session of this name, or from another that the rollout gave the same node.
/// A rollback can erase those, and the rollout then starts the node's turn again. Only the agent remembers.
pub fn is_order_of_turn(session: &str, order_id: &str) -> bool {
    order_id.starts_with(session.trim_end_matches(|it: char| it.is_ascii_digit()))
}

/// `None` while the turn goes on.
pub fn follow(world: &World, rollout: &NodeRollout, turn: &mut Turn) -> Option<Ending> {
    let Some(session) = world.fleet.sessions.get(&turn.session) else {
        let is_deleted = turn.opened.then(|| format!("its Quarantine {} was deleted", turn.session));
        return is_deleted.or_else(|| cause_to_skip(world, turn)).map(Ending::Skipped);
    };
    turn.opened = true;
    let (status, why) = (session.status.as_ref()?, Why::of(session));
    let was_touched = status.repairs.iter().any(|attempt| attempt.dispatched_at.is_some());
    let has_rebooted = status
        .repairs
        .iter()
        .any(|attempt| attempt.action == RepairAction::Reboot && attempt.result == Some(AttemptResult::Succeeded));
    // The session may have moved on from its failure by now, as when a person had already asked for its release.
    let failed_step = status.repairs.last().filter(|it| it.result.is_some_and(|it| it != AttemptResult::Succeeded));
    Some(match status.outcome {
        None if status.failed_at.is_some() => {
            Ending::Failed(match failed_step.filter(|_| status.phase != Phase::Held) {
                Some(attempt) => attempt.message.clone(),
                None => why.message,
            })
        }
        // It is still in service, and would hold up the rollout until a person had seen to its agent.
        None if why.reason == Reason::RepairUnavailable && !session.is_isolating() => Ending::Skipped(why.message),
        None => return None,
        Some(_) if status.failed_at.is_some() => Ending::Failed("it failed, and its session has since ended".into()),
        Some(Outcome::Recovered) if has_rebooted => Ending::Succeeded,
        Some(Outcome::NodeDeleted) if was_touched => Ending::Failed("its Node was deleted before it had passed".into()),
        // It may have a new kernel that it has never booted, or never been tested on. That must not pass for a canary.
        Some(_) if was_touched && why.reason != Reason::RolloutStopped => {
            let lack = if has_rebooted { "passed its tests" } else { "been rebooted" };
            Ending::Failed(format!("its session was ended before it had {lack}"))
        }
        // The halt has returned the node untouched, so it goes first after a resume.
        Some(_) if why.reason == Reason::RolloutStopped => {
            *turn = new(rollout, turn.place.clone(), &turn.session);
            return None;
        }
        Some(_) => Ending::Skipped(match why.reason {
            Reason::Cancelled => format!("its session ended: {}", why.message),
            Reason::NodeDeleted | Reason::NodeNotFound => "its Node was deleted".into(),
            Reason::Restored => "its session had got further than its status says".into(),
            _ => "a person ended its session".into(),
        }),
    })
}

/// Why the node should not be given its session. One that is in trouble already would only be counted as a failure.
pub fn cause_to_skip(world: &World, turn: &Turn) -> Option<String> {
    let (fleet, name) = (world.fleet, turn.place.node.as_str());
    let Some(node) = fleet.nodes.get(name) else { return Some("its Node was deleted".into()) };
    let report = fleet.health_of(node).and_then(|health| health.status.as_ref());
    let order = report.and_then(|report| report.order.as_ref());
    if let Some(other) = fleet.sessions_on(name).find(|session| session.is_open()) {
        return Some(format!("it has the open Quarantine {} ({})", other.name_any(), other.cause()));
    }
    let causes = [
        (order.is_some_and(|order| is_order_of_turn(&turn.session, &order.id)), "it has had this reboot already"),
        (has_marks_without_session(fleet, name), "it is isolated, with no session"),
        (node.is_opted_out() || Silence::in_force(&node.metadata, world.now).is_some(), "it is excluded or silenced"),
        (!node.is_ready(), "it is not Ready"),
        (report.is_none() || world.now >= fleet.silent_at(name), "its agent is silent"),
        (!failures::standing(fleet, node).is_empty(), "it has failed a validation, and not passed since"),
    ];
    causes.into_iter().find(|(holds, _)| *holds).map(|(_, words)| words.into())
}
