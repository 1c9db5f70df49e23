//! One session. Each decision reads the Quarantine into a typed [`stage`], [`step`]s it, and stores what has changed.
//!
//! The session is always stored before any other effect that its step asks for. So the status records what is about to
//! be done to the node, and a controller that crashes in between leaves nothing that its successor does not know of.

mod case;
mod choosing;
mod coverage;
mod deletion;
mod draining;
mod facts;
mod gates;
mod kind;
mod narrowing;
mod notice;
mod opening;
mod pending;
mod plan;
mod read;
mod relapse;
mod releasing;
mod repairing;
mod replacing;
mod requests;
mod restoring;
mod stage;
mod state;
mod step;
mod suspicion;
mod turn;
mod validating;
mod widening;
mod workloads;
mod write;

use std::{cmp::Reverse, ops::ControlFlow::Continue, sync::Arc};

pub use coverage::{causes_of, faults_needing_person};
use facts::Facts;
pub use gates::share_for_rollouts;
use jiff::Timestamp;
pub use kind::drill::drill_step;
use kube::ResourceExt;
use serde_json::json;
use sickbay_api::{
    Period, Quarantine,
    keys::RELEASE_FINALIZER,
    quarantine::{Outcome, Phase, ReleaseRequest},
};
use stage::{Blocker, Remains, Stage};
use state::Session;

use crate::{
    effect::{DONE, Effect, Flow, Write, act},
    fleet::{Fleet, Target, World},
    isolation::{device, left_behind},
    objects::NodeView,
    reason::{Reason, Why},
    repair::{self, job, power_on, remediation},
    restored, workload,
};

/// A Quarantine may reach us a moment before its new node does.
const NODE_GRACE: Period = Period::seconds(10);
/// How long the host of a deleted Node is still being powered on. The machine may be gone for good, with its BMC.
const POWER_ON_AFTER_DELETION: Period = Period::minutes(30);

/// Whether the session is about this node, and not an earlier one of the same name.
pub fn is_about(session: &Quarantine, node: &NodeView) -> bool {
    state::node_uid(session).is_none_or(|uid| node.metadata.uid.as_ref() == Some(uid))
}

/// Whether the pods on the session's node should be watched.
pub fn wants_pods(session: &Quarantine) -> bool {
    let awaits_idle = session.is_open() && session.scope().is_some_and(|scope| scope.awaits_idle_since.is_some());
    awaits_idle || matches!(session.phase(), Phase::Draining | Phase::Repairing)
}

/// The node's open sessions. The first is the one that acts: whichever has isolated the node, or else a person's, or
/// else the oldest. Those left from an earlier node of the same name come last, after any restored from a backup.
pub fn in_acting_order<'a>(fleet: &'a Fleet, node: &str) -> Vec<&'a Arc<Quarantine>> {
    let mut open: Vec<_> = fleet.sessions_on(node).filter(|session| session.is_open()).collect();
    open.sort_by_cached_key(|session| {
        let is_left_over = fleet.nodes.get(node).is_some_and(|node| !is_about(session, node));
        let unseen = fleet.late_writes.unseen_session(&session.name_any());
        let may_isolate = unseen.is_some_and(|unseen| unseen.is_isolating());
        let isolates = session.is_isolating() || may_isolate;
        (
            is_left_over,
            restored::is_unexamined_copy(session) && !may_isolate,
            Reverse(isolates),
            session.spec.origin.is_some(),
            session.creation_timestamp(),
            session.name_any(),
        )
    });
    open
}

/// The same write notes the session's UID, so that a copy in a backup can be told from it. A session for a fault does
/// nothing without that fault, so its note waits until it closes, when it costs no write of its own.
pub fn set_finalizer(session: &Arc<Quarantine>, wanted: bool) -> Flow {
    let is_noted_now = (!wanted || session.spec.origin.is_none()) && session.metadata.deletion_timestamp.is_none();
    let mut patch = restored::stamp(session.as_ref()).filter(|_| is_noted_now);
    let mut finalizers = session.finalizers().to_vec();
    if finalizers.iter().any(|name| name == RELEASE_FINALIZER) != wanted {
        finalizers.retain(|name| name != RELEASE_FINALIZER);
        finalizers.extend(wanted.then(|| RELEASE_FINALIZER.into()));
        patch.get_or_insert_default()["metadata"]["finalizers"] = json!(finalizers);
    }
    patch.map_or(DONE, |patch| act(Effect::Session(Write::Patch(session.clone(), patch))))
}

/// Whether the node, or one GPU of it, is still held by the taint or cordon of a session that has closed or gone.
pub fn has_marks_without_session(fleet: &Fleet, node: &str) -> bool {
    let has_lone_gpu = |node| fleet.health_of(node).is_some_and(|health| device::tainted(health).is_some());
    !fleet.sessions_on(node).any(|session| session.is_isolating())
        && fleet.nodes.get(node).is_some_and(|node| left_behind::find(fleet, node).is_some() || has_lone_gpu(node))
}

/// For a node with no open session.
pub fn open_if_wanted(world: &World, node: &NodeView) -> Flow {
    opening::wanted(world, node).map_or(DONE, |session| act(Effect::Session(Write::Create(Arc::new(session)))))
}

/// What a new session for the node would say first. `None` if the node would get no session.
pub fn preview(fleet: &Fleet, node: &str, now: Timestamp) -> Option<Why> {
    let (world, node) = (&World::new(fleet, now), fleet.nodes.get(node)?);
    let session = &Arc::new(opening::wanted(world, node)?);
    let (mut session, facts) = load(Target { world, session, node, health: fleet.health_of(node)? });
    let _ = step::step(&mut session, &facts);
    Some(session.why)
}

fn load(target: Target) -> (Session, Facts) {
    let mut session = Session::read(target.world, target.session, Some(target.node));
    requests::record(target.world, target.session, &mut session.case);
    step::replace_missing_policy(&mut session, target);
    let facts = Facts::gather(target, &session.case);
    if let Some(status) = target.session.status.as_ref().filter(|status| status.shown.is_none()) {
        coverage::reconstruct(&mut session, &facts, status);
    }
    restoring::record_prior_order(&facts, &mut session.case);
    (session, facts)
}

/// Takes the next step of the one session that acts on its node.
pub fn act_on(target: Target) -> Flow {
    let Target { world, session: object, .. } = target;
    let is_release_demanded = requests::demands_release(world, object);
    if object.phase() == Phase::Unknown && !is_release_demanded {
        // A later release wrote this status. Guessing at its meaning could undo that release's work.
        return DONE;
    }
    if restored::is_unexamined_copy(object) {
        return restoring::examine(target, true);
    }
    let (mut session, facts) = load(target);
    if !deletion::may_go_on(target, &mut session)? {
        return DONE;
    }
    if !is_release_demanded && !matches!(session.stage, Stage::Releasing(..)) {
        set_finalizer(object, true)?;
    }
    let flow = step::step(&mut session, &facts);
    coverage::record_shown(&mut session, &facts);
    kind::maintenance::record_failure(&mut session, &facts);
    if let Continue(Some(call)) = flow {
        return act(Effect::Dispatch(session.to_object(world, object), call));
    }
    session.store(world, object)?;
    flow?;
    // This comes last, so that it never delays the session's own work.
    session.stage.remains().isolated.map_or(DONE, |isolated| isolated.marks.recheck_guard(target))
}

/// For a session that waits its turn behind `acting`.
pub fn stand_by(target: Target, acting: &Quarantine) -> Flow {
    let Target { world, session: object, .. } = target;
    if restored::is_unexamined_copy(object) {
        return restoring::examine(target, false);
    }
    if let Some(stamp) = restored::stamp(object.as_ref()) {
        return act(Effect::Session(Write::Patch(object.clone(), stamp)));
    }
    let (mut session, facts) = load(target);
    let Remains { isolated: None, wait, .. } = session.stage.remains() else { return DONE };
    if requests::demands_release(world, object) {
        close(&mut session, Outcome::Released, Reason::Cancelled.because("cancelled before it acted"), world.now);
    } else {
        let why =
            Reason::AnotherSessionActs.because(format!("Quarantine {} acts on this node first", acting.name_any()));
        let blocker = Blocker { why, patience: facts.patience() };
        session.stage = Stage::Pending(wait.on(world, &session.why, &blocker));
        session.why = blocker.why;
    }
    session.store(world, object)
}

/// For a session whose node has been deleted, or never existed.
pub fn without_node(world: &World, object: &Quarantine) -> Flow {
    let mut session = Session::read(world, object, None);
    requests::record(world, object, &mut session.case);
    let mut flow = DONE;
    if state::node_uid(object).is_some() {
        flow = wind_up(world, object, &mut session);
    } else if world.reached(NODE_GRACE.after(object.creation_timestamp().map_or(world.now, |time| time.0))) {
        let why = Reason::NodeNotFound.because(format!("there is no node named {}", object.spec.node_name));
        close(&mut session, Outcome::NodeDeleted, why, world.now);
    }
    session.store(world, object)?;
    flow
}

/// Closes the session of a deleted node, once its remediators have finished and its host is on.
fn wind_up(world: &World, object: &Quarantine, session: &mut Session) -> Flow {
    power_on::follow(world, &object.spec.node_name, &mut session.case.power_off)?;
    workload::marks::withdraw(world, object, &mut session.case.workloads)?;
    if replacing::outlives_node(world, object, session)? {
        return DONE;
    }
    let mut remains = session.stage.remains();
    let mut open_attempt = remains.repairing.as_mut().map(|repairing| &mut repairing.attempt);
    if let Some(attempt) = &open_attempt
        && let Some(why) = remediation::replacement_under_way(world, attempt)?.or(job::still_at_work(world, attempt)?)
        && !requests::demands_release(world, object)
    {
        session.why = why;
        return DONE;
    }
    let mut attempts: Vec<_> = session.case.attempts.iter_mut().chain(open_attempt.take()).collect();
    let pods = job::stop(world, attempts.iter_mut().map(|attempt| &mut **attempt))?;
    let remediators = remediation::clean_up(world, object, attempts)?.or(pods);
    let is_given_up =
        |off: &_| object.spec.release == Some(ReleaseRequest::Force) && power_on::has_had_time(world, off);
    let power_off = session.case.power_off.as_ref().filter(|off| !is_given_up(off));
    let blocker = power_off.map(|off| Blocker { why: power_on::why(world, off), patience: POWER_ON_AFTER_DELETION });
    if let Some(blocker) = blocker.or(remediators.map(|why| Blocker { why, patience: remediation::CLEAN_UP })) {
        remains.wait = remains.wait.on(world, &session.why, &blocker);
        session.why = blocker.why;
        if !remains.wait.shows_as_held() {
            session.stage = Stage::NodeGone(remains);
            return DONE;
        }
    }
    if let Some(repairing) = remains.repairing {
        session.case.record_attempt(repair::abandoned(repairing.attempt));
    }
    let why = match session.case.attempts.last().filter(|attempt| attempt.has_replaced()) {
        Some(attempt) => Reason::MachineReplaced.because(&attempt.message),
        None => Reason::NodeDeleted.because(format!("node {} was deleted", object.spec.node_name)),
    };
    close(session, replacing::outcome(&session.case, Outcome::NodeDeleted), why, world.now);
    DONE
}

fn close(session: &mut Session, outcome: Outcome, why: Why, at: Timestamp) {
    session.stage = Stage::Closed { outcome, at };
    session.why = power_on::last_words(why, session.case.power_off.as_ref());
}
