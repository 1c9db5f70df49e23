//! The ReplaceNode step, which asks the node's platform for another machine. [`platforms`] has how each is asked.
//!
//! A platform that has a request may act on it at any time, so a timeout does not end the attempt. It stays open until
//! the platform has given an answer, or a person gives it up. It also outlives the Node, so that the session goes on
//! counting against the limits while the fleet is a machine short.

use std::{collections::BTreeMap, ops::ControlFlow::Continue};

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{
    Period, Quarantine,
    policy::{Platform, RepairAction, Replace},
    quarantine::{Attempt, AttemptResult, Replacement},
};

use super::{
    Course, Repair, Wanted, has_run_out,
    platforms::{self, Request, Standing, Unfit},
};
use crate::{
    effect::Flow,
    fleet::{Fleet, Target, World, groups, late_writes},
    objects::NodeView,
    policy::Policy,
    reason::{Reason, Why, quoted},
};

/// A request is sent only this soon after it was recorded, so that it is known when the last try can have landed.
const SEND_WITHIN: Period = Period::seconds(30);
/// A machine that takes longer is as good as parked for a part, and must not keep other nodes from their repairs.
const SLOT_HELD_FOR: Period = Period::hours(1);
/// No change of one node wakes another's session, so one whose Node is gone looks for its successor this often.
const LOOK_EVERY: Period = Period::seconds(5);
const DAY: Period = Period::hours(24);

pub(super) fn follow(repair: &mut Repair) -> Flow<Course> {
    let Some(mut record) = repair.attempt.replacement.clone() else {
        return match repair.wanted.and_then(|wanted| Some((wanted, wanted.step.replace.as_ref()?))) {
            None => Continue(Course::Withdrawn),
            Some(_) if repair.has_run_out() => Continue(repair.not_started()),
            Some((wanted, settings)) => prepare(repair, wanted, settings.platform),
        };
    };
    let (target, platform) = (repair.target, record.platform);
    let standing = platforms::standing(target.world, Some(target.node), &repair.attempt.id, &record)?;
    note(target.world, repair.attempt, &mut record, &standing);
    let failed = |why: &str| Course::Ended(AttemptResult::Failed, format!("ReplaceNode failed: {why}"));
    let has_request = target.session.spec.release.is_some() || target.session.metadata.deletion_timestamp.is_some();
    let is_given_up = has_request && record.overdue && !record.accepted;
    let mut state = match standing {
        Standing::Absent if !record.sent => return send_first(repair, &record),
        // EKS's own agent writes its view over the request every few minutes.
        Standing::Absent if platform == Platform::Eks && !record.overdue && repair.wanted.is_some() => {
            send(repair, &record)?;
            return Continue(Course::UnderWay);
        }
        Standing::Absent | Standing::Refused(_) if is_given_up => {
            let message = format!("{platform} had not begun to replace the machine, and a person gave up on it");
            return Continue(Course::Ended(AttemptResult::TimedOut, message));
        }
        Standing::Absent => return Continue(failed(&format!("the request to {platform} has been removed"))),
        Standing::Refused(why) => return Continue(failed(&why)),
        Standing::Done if repair.has_rebooted() => {
            return Continue(Course::Ended(AttemptResult::Succeeded, format!("{platform} has replaced the machine")));
        }
        Standing::Done => format!("{platform} has taken the machine; waiting for the new one's agent"),
        Standing::Waiting(state) if platforms::keeps_node(platform) => {
            // The old machine may crash and come back meanwhile. That boot must not pass for the new machine's.
            if let Some(report) = target.report().filter(|report| !report.boot_id.is_empty()) {
                repair.attempt.boot_id.clone_from(&report.boot_id);
            }
            state
        }
        Standing::Waiting(state) | Standing::Taken(state) | Standing::Unreadable(state) => state,
    };
    // The attempt ends only once the request is seen to be gone, since the platform may begin at this very moment.
    if is_given_up
        && let Some(refusal) = platforms::withdraw(Request { target, id: &repair.attempt.id, record: &record })?
    {
        state = format!("cannot take back the request: {}", quoted(&refusal));
    }
    *repair.why = waiting(repair.attempt, &state);
    Continue(Course::UnderWay)
}

fn prepare(repair: &mut Repair, wanted: Wanted, platform: Platform) -> Flow<Course> {
    let target = repair.target;
    let (object, object_uid) = match platforms::locate(target, platform)? {
        Ok(found) => found.unzip(),
        Err(Unfit::Unreadable(error)) => return Continue(repair.delayed(Reason::ReplacementBlocked, error)),
        Err(Unfit::Foreign(why)) => {
            return Continue(Course::Ended(AttemptResult::NotStarted, format!("ReplaceNode did not start: {why}")));
        }
    };
    if let Some(course) = repair.obstacle(wanted)? {
        return Continue(course);
    }
    repair.attempt.replacement = Some(Replacement {
        platform,
        provider_id: target.node.spec.provider_id.to_string(),
        object,
        object_uid,
        nodes: usable_nodes(target.world.fleet, target.session) + 1,
        done_before: platforms::gke::shows_done(target.node),
        sent: false,
        accepted: false,
        overdue: false,
        settled: false,
    });
    repair.mark_dispatched();
    follow(repair)
}

/// Stores what the standing shows.
fn note(world: &World, attempt: &mut Attempt, record: &mut Replacement, standing: &Standing) {
    record.sent |= !matches!(standing, Standing::Absent | Standing::Unreadable(_));
    record.accepted |= matches!(standing, Standing::Taken(_) | Standing::Done);
    record.overdue |= has_run_out(world, attempt);
    attempt.replacement = Some(record.clone());
}

/// For a request that has never been seen to land. Each write either names the one object that it may act on, or leaves
/// a trace and is conditional on there being none. So it may be tried again, by this leader or the next.
fn send_first(repair: &mut Repair, record: &Replacement) -> Flow<Course> {
    let (target, recorded_at) = (repair.target, repair.attempt.dispatched_at.unwrap_or_default());
    if !target.world.reached(SEND_WITHIN.after(recorded_at)) {
        send(repair, record)?;
        return Continue(Course::UnderWay);
    }
    let is_refused = repair.why.reason == Reason::ReplacementBlocked;
    if !is_refused {
        *repair.why = waiting(
            repair.attempt,
            "no request has been seen to reach the platform; waiting until a late one can no longer arrive",
        );
    }
    if !target.world.reached(late_writes::last_creation_after(target.world, recorded_at))
        || !platforms::is_cache_current(target)?
    {
        return Continue(Course::UnderWay);
    }
    Continue(if is_refused { repair.not_started() } else { Course::Withdrawn })
}

fn send(repair: &mut Repair, record: &Replacement) -> Flow {
    let (target, platform) = (repair.target, record.platform);
    let Some(wanted) = repair.wanted else { return Continue(()) };
    if repair.obstacle(wanted)?.is_some() {
        return Continue(());
    }
    let blocked =
        |refusal: &str| Reason::ReplacementBlocked.because(format!("cannot ask {platform}: {}", quoted(refusal)));
    // A write of the Node that fails ends the decision each time, so its error has to be shown beforehand.
    if let Some(refusal) = target.world.fleet.node_write_errors.get(target.node.name()) {
        *repair.why = blocked(refusal);
    }
    let since = repair.attempt.dispatched_at.unwrap_or_default();
    if let Some(refusal) = platforms::send(Request { target, id: &repair.attempt.id, record }, since)? {
        *repair.why = blocked(&refusal);
    }
    Continue(())
}

fn waiting(attempt: &Attempt, state: &str) -> Why {
    if attempt.is_overdue() {
        Reason::ReplacementOverdue.because(format!("the machine was not replaced by {:.0}: {state}", attempt.deadline))
    } else {
        Reason::Repairing(attempt.action).because(state)
    }
}

/// Whether the attempt has lasted so long that its session gives up its slot of `maxDisrupted`.
pub fn is_parked(world: &World, attempt: &Attempt) -> bool {
    let asked_at = attempt.dispatched_at.filter(|_| attempt.replacement.as_ref().is_some_and(|record| record.sent));
    asked_at.is_some_and(|time| world.reached(SLOT_HELD_FOR.after(time)))
}

/// Where an attempt stands whose Node has been deleted.
pub enum Gone {
    UnderWay(Why),
    Replaced(String),
    /// The deletion was not the platform's answer.
    Unrelated,
}

/// With `is_released`, it waits for nothing.
pub fn follow_gone(world: &World, session: &Quarantine, attempt: &mut Attempt, is_released: bool) -> Flow<Gone> {
    let Some(mut record) = attempt.replacement.clone() else { return Continue(Gone::Unrelated) };
    let standing = platforms::standing(world, None, &attempt.id, &record)?;
    note(world, attempt, &mut record, &standing);
    let taken = format!("{} has taken the machine away", record.platform);
    let state = match standing {
        Standing::Absent | Standing::Refused(_) => return Continue(Gone::Unrelated),
        Standing::Done if usable_nodes(world.fleet, session) >= record.nodes => {
            return Continue(Gone::Replaced(format!("{taken}, and another node has joined")));
        }
        Standing::Done if record.overdue => {
            return Continue(Gone::Replaced(format!("{taken}; no other node has joined so far")));
        }
        Standing::Done | Standing::Taken(_) if is_released => return Continue(Gone::Replaced(taken)),
        _ if is_released => return Continue(Gone::Unrelated),
        Standing::Done => {
            world.reached(LOOK_EVERY.after(world.now));
            format!("{taken}; waiting for another node to join")
        }
        Standing::Waiting(state) | Standing::Taken(state) | Standing::Unreadable(state) => {
            format!("the node is gone; {state}")
        }
    };
    let why = waiting(attempt, &state);
    Continue(Gone::UnderWay(if record.overdue { why } else { Reason::NodeBeingReplaced.because(why.message) }))
}

/// How many of the policy's other nodes are Ready, and past any start-up taint that it has them validated for.
fn usable_nodes(fleet: &Fleet, session: &Quarantine) -> usize {
    let gate = fleet.policy(session.policy()).into_iter().flat_map(|it| &it.spec.validation.scheduling_gate.taints);
    let startup: Vec<_> = gate.filter(|listed| listed.validate_new_nodes).collect();
    let is_unproved = |node: &NodeView| node.taints().any(|taint| startup.iter().any(|it| it.taint.covers(&taint)));
    let others = fleet.nodes_of(session.policy()).filter(|node| node.name() != session.spec.node_name);
    others.filter(|node| node.is_ready() && !is_unproved(node)).count()
}

/// Takes back whatever is left of the requests of attempts that have ended. Says what remains, if anything does.
pub fn clean_up(target: Target, attempts: &mut [Attempt]) -> Flow<Option<Why>> {
    for Attempt { id, replacement, .. } in attempts {
        let Some(record) = replacement.as_mut().filter(|record| !record.settled) else { continue };
        let request = Request { target, id, record };
        if let Some(refusal) = platforms::withdraw(request)? {
            let message = format!("cannot take back the request to {}: {}", record.platform, quoted(&refusal));
            return Continue(Some(Reason::ReplacementRemains.because(message)));
        }
        platforms::remove_note(request)?;
        record.settled = true;
    }
    Continue(None)
}

/// Why the node is never replaced, if so. While its Node is gone, nothing would keep its peers from being rebooted.
pub fn unavailable(node: &NodeView) -> Option<String> {
    node.is_control_plane().then(|| "ReplaceNode is never used on a control-plane node".into())
}

/// Why the session must wait, if the policy has had its replacements for the day.
///
/// The other limits only say how many nodes are out at once. A fault that came with the image would have every new
/// machine replaced in turn, each time with success.
pub fn over_daily_limit(target: Target, policy: &Policy, settings: &Replace) -> Option<Why> {
    let (world, fleet) = (target.world, target.world.fleet);
    let unseen = fleet.late_writes.unseen_sessions().filter(|session| session.policy() == policy.name);
    let mut recent = BTreeMap::new();
    for session in fleet.sessions.group(&groups::under_policy(&policy.name)).chain(unseen) {
        let is_own = session.name_any() == target.name();
        let asked = counted_replacements(session).filter(|attempt| attempt.result.is_some() || !is_own);
        recent.extend(asked.map(|attempt| (&attempt.id, DAY.after(attempt.started_at))));
    }
    recent.retain(|_, counts_until| !world.reached(*counts_until));
    let limit = settings.max_per_day;
    let message = format!("replace.maxPerDay ({limit}) is reached; the node is replaced once the last 24h allow it");
    (recent.len() >= limit.of(fleet.policy_size(&policy.name).max(1)))
        .then(|| Reason::ReplacementLimit.because(message))
}

/// The session's attempts that count against `maxPerDay` while they are recent.
pub fn counted_replacements(session: &Quarantine) -> impl Iterator<Item = &Attempt> {
    let counts = |attempt: &&Attempt| match attempt.result {
        Some(AttemptResult::NotStarted) => false,
        // Where GKE showed an earlier success when we asked, a replacement that we did not see begin looks like a refusal.
        Some(AttemptResult::Failed) => attempt.replacement.as_ref().is_some_and(|record| record.done_before),
        _ => true,
    };
    let attempts = session.status.iter().flat_map(|status| &status.repairs);
    attempts.filter(|attempt| attempt.action == RepairAction::ReplaceNode).filter(counts)
}

/// When the node's present machine was asked for, if it is a replacement. Nothing from before then counts against it.
pub fn machine_since(fleet: &Fleet, node: &str) -> Option<Timestamp> {
    let attempts = fleet.sessions_on(node).flat_map(|session| &session.status).flat_map(|status| &status.repairs);
    attempts.filter(|attempt| attempt.has_replaced()).map(|attempt| attempt.started_at).max()
}
