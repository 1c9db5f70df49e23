//! Writes that land late.
//!
//! When a request gets no reply, the API server may still carry it out, up to [`LONGEST_WRITE`] later. The same holds
//! for whatever the previous leader had in flight. By then we may have decided otherwise: a late status could overshoot
//! a limit, a late taint could land on a released node, and a late order could reboot it.
//!
//! Every update is conditional on the version of the object that the decision saw. So there is always a way to cancel
//! one: change the object, and the late write conflicts. The rules below all follow from that.
//!
//! | Late write | Defence |
//! |---|---|
//! | A status of ours | Limits count it as landed until the object is seen to change. If no other write replaces it, [`settle_unanswered`] changes the session |
//! | A status of the previous leader's | [`settle_before_acting`] changes each queued session. No session is admitted until that is done |
//! | A taint or cordon | A release first changes the Node, with [`mark_for_release`] |
//! | An order, or the agent's acceptance of it | Withdrawing it changes the NodeHealth, with [`withdraw_order`] |
//! | The order of a session that was lost | [`disown_lost_session`] changes the NodeHealth |
//! | The creation of another project's object | It has no version to conflict with, so we wait it out: [`may_still_be_created`] |
//! | The creation of a DeviceTaintRule | Nor has this. The NodeHealth keeps its record of the GPU, and whatever turns up is deleted, until [`last_creation_after`] |
//! | The deletion of a DeviceTaintRule | It names a UID, and a device that is tainted again gets a rule with another name |
//!
//! A reply can be late too. One that arrives after a new list is dropped, since the list may have hidden the object's
//! deletion: see [`Receipt`]. The store applies the same rule to replies that its watch has overtaken.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow::Continue,
    sync::Arc,
};

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use sickbay_api::{
    NodeHealth, Period, Quarantine, ValidationRequest,
    keys::{FENCE_ANNOTATION, RELEASING_ANNOTATION, SESSION_ANNOTATION},
    policy::ObjectName,
    quarantine::Attempt,
};

use super::{
    Target, World,
    answers::Answer,
    store::{Change, Store},
};
use crate::effect::{Call, DONE, Effect, Flow, NodeEdit, Reply, Write, act, object_key, session_name, write_health};

/// The API server gives up on a request after this long.
pub const LONGEST_WRITE: Period = Period::seconds(60);

/// Handed out when an effect is sent, and handed back with its reply.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    lists: u64,
}

#[derive(Debug, Default)]
pub struct LateWrites {
    /// By name: status writes of ours that may have landed without our seeing them.
    unseen_sessions: BTreeMap<String, Arc<Quarantine>>,
    unseen_requests: BTreeMap<String, Arc<ValidationRequest>>,
    /// Sessions that the previous leader may have been admitting, and whose true state we do not know yet.
    inherited: BTreeSet<String>,
    /// From then on, none of the previous leader's writes can land.
    takeover_ends: Timestamp,
    /// How many lists have come in of the kinds that we write.
    lists: u64,
}

/// Whether the session holds a slot of `maxQuarantined`, of `maxQuarantinedGPUs` and of `maxDisrupted`.
pub fn slots(session: &Quarantine) -> [bool; 3] {
    [session.isolates_node(), session.isolates_gpu(), session.is_disrupting()]
}

impl LateWrites {
    /// Notes an effect that is about to be sent, so that limits count it from now on.
    pub fn expect(&mut self, effect: &Effect) -> Receipt {
        match effect {
            Effect::Session(Write::Status(new)) => {
                // An earlier write that got no reply may land instead of this one, so count whichever takes more.
                let unseen = self.unseen_sessions.entry(new.name_any()).or_insert_with(|| new.clone());
                // A slot under no policy counts against no limit.
                let weight = |session: &Quarantine| (slots(session), !session.policy().is_empty());
                if weight(new) >= weight(unseen) {
                    *unseen = new.clone();
                }
            }
            Effect::Request(Write::Status(new)) => {
                self.unseen_requests.insert(new.name_any(), new.clone());
            }
            _ => {}
        }
        Receipt { lists: self.lists }
    }

    pub fn count_list(&mut self) {
        self.lists += 1;
    }

    /// Whether no list has come in since the effect was sent.
    pub fn is_current(&self, receipt: Receipt) -> bool {
        receipt.lists == self.lists
    }

    pub fn unseen_sessions(&self) -> impl Iterator<Item = &Arc<Quarantine>> {
        self.unseen_sessions.values()
    }

    pub fn unseen_session(&self, name: &str) -> Option<&Arc<Quarantine>> {
        self.unseen_sessions.get(name)
    }

    pub fn unseen_requests(&self) -> impl Iterator<Item = &Arc<ValidationRequest>> {
        self.unseen_requests.values()
    }

    /// Forgets, and returns, an unseen write whose fate the change has settled.
    pub fn settle_session(&mut self, change: &Change<Quarantine>) -> Option<Arc<Quarantine>> {
        settle(&mut self.unseen_sessions, change)
    }

    pub fn settle_request(&mut self, change: &Change<ValidationRequest>) -> Option<Arc<ValidationRequest>> {
        settle(&mut self.unseen_requests, change)
    }

    /// Call with the sessions that wait for a slot, once the first list of sessions is in.
    pub fn begin_takeover(&mut self, queued: impl Iterator<Item = String>, now: Timestamp) {
        self.inherited = queued.collect();
        self.takeover_ends = LONGEST_WRITE.after(now);
    }

    /// Whether an admission by the previous leader could still land, or has landed unseen. One of ours on top of it
    /// could overshoot a limit.
    pub fn is_taking_over(&self) -> bool {
        !self.inherited.is_empty()
    }

    /// Notes that the session's true state is known. Returns true if that ends the takeover.
    pub fn settle_inherited(&mut self, session: &str) -> bool {
        self.inherited.remove(session) && self.inherited.is_empty()
    }

    /// Takes in the answer to a call, which may be a fresh read of an inherited session. Returns true if that ends the
    /// takeover.
    pub fn note_answer(&mut self, call: &Call, result: &Result<Reply, String>, cache: &Store<Quarantine>) -> bool {
        let (Call::Get(object), Ok(Reply::Object(found))) = (call, result) else { return false };
        if *object != session_name(&object.name) {
            return false;
        }
        // If the server has a newer version than our cache, the session stays in doubt until the watch delivers it.
        let cached = cache.get(&object.name).and_then(|session| session.resource_version());
        let is_as_cached = |found: &Value| found["metadata"]["resourceVersion"].as_str() == cached.as_deref();
        found.as_ref().is_none_or(is_as_cached) && self.settle_inherited(&object.name)
    }
}

/// A new version settles a write either way: it has landed, or it now conflicts. A list of the same version does not.
fn settle<K: Resource>(unseen: &mut BTreeMap<String, Arc<K>>, change: &Change<K>) -> Option<Arc<K>> {
    let name = change.both().last()?.name_any();
    if change.alters(|object| &object.meta().resource_version) { unseen.remove(&name) } else { None }
}

/// Removes the doubts about the node's sessions that must be gone before any of them takes a step.
pub fn settle_before_acting(world: &World, node: &str) -> Flow {
    let late = &world.fleet.late_writes;
    for session in world.fleet.sessions_on(node) {
        let name = session.name_any();
        let may_be_admitted = late.inherited.contains(&name) && !world.reached(late.takeover_ends);
        // The first write to the Node goes by the session's record of what is ours. A late status could change that
        // record afterwards, and the release would then undo the wrong things.
        let is_record_in_doubt = late.unseen_sessions.contains_key(&name) && is_about_to_isolate(session);
        if may_be_admitted || is_record_in_doubt {
            return invalidate_pending_write(session);
        }
    }
    // We could not change these sessions in time. The previous leader's writes have timed out by now, but our watch
    // may lag, so read each from the API server before trusting the cache.
    for session in world.fleet.sessions_on(node).filter(|it| late.inherited.contains(&it.name_any())) {
        let _ = world.ask(Call::Get(session_name(&session.name_any())))?;
    }
    DONE
}

/// Cancels a status write that got no reply and is no longer wanted. Otherwise it would hold its slot for ever.
pub fn settle_unanswered(world: &World, node: &str) -> Flow {
    let unseen = &world.fleet.late_writes.unseen_sessions;
    world.fleet.sessions_on(node).find(|it| unseen.contains_key(&it.name_any())).map_or(DONE, invalidate_pending_write)
}

fn is_about_to_isolate(session: &Quarantine) -> bool {
    session.status.as_ref().and_then(|status| status.isolation.as_ref()).is_some_and(|isolation| !isolation.applied)
}

fn invalidate_pending_write(session: &Arc<Quarantine>) -> Flow {
    let patch = json!({"metadata": {"annotations": {FENCE_ANNOTATION: session.resource_version()}}});
    act(Effect::Session(Write::Patch(session.clone(), patch)))
}

/// Puts an annotation on the Node ahead of its release, and says whether the release has yet to be written.
///
/// Writing the annotation makes any earlier write to the Node conflict, so no taint can land after the session has
/// closed. The write that releases the node removes it again. So once `was_marked` is stored, a Node without the
/// annotation has been released, and a cordon that someone has set since is not mistaken for ours.
pub fn mark_for_release(target: Target, was_marked: &mut bool) -> Flow<bool> {
    if *was_marked {
        return Continue(!is_given_back(target, true));
    }
    let annotations = [(RELEASING_ANNOTATION.into(), target.session.resource_version())].into();
    if let Some(patch) = (NodeEdit { annotations, ..NodeEdit::default() }).patch(target.node, |_| false) {
        return act(Effect::Node(patch));
    }
    *was_marked = true;
    Continue(true)
}

/// A release that goes back to holding the node takes the annotation off too, and a late write of the status can still say
/// that it is on. But that puts the session's name back on the Node, which a release removes.
pub fn is_given_back(target: Target, was_marked: bool) -> bool {
    let annotations = target.node.annotations();
    let is_held = annotations.get(SESSION_ANNOTATION) == target.session.metadata.name.as_ref();
    was_marked && !annotations.contains_key(RELEASING_ANNOTATION) && !is_held
}

fn withdrawal_token(attempt: &Attempt) -> String {
    format!("withdrew {}", attempt.id)
}

/// Takes an order back, on the condition of the report that shows it untaken. A late acceptance then conflicts.
///
/// If the write that carries the order has not landed yet, there is no order to remove. The token changes the
/// NodeHealth all the same, so that this write conflicts too.
pub fn withdraw_order(health: &NodeHealth, attempt: &Attempt) -> Flow {
    write_health(health, |spec| {
        spec.order = None;
        if attempt.dispatched_at.is_some() {
            spec.report_request = Some(withdrawal_token(attempt));
        }
    })
}

/// Such an order must not be sent again: a second withdrawal would write the same token, and so change nothing.
pub fn was_withdrawn(health: &NodeHealth, attempt: &Attempt) -> bool {
    health.spec.report_request == Some(withdrawal_token(attempt))
}

/// For a node that no session holds. A session that was lost goes without a release, and its order must not outlive it.
///
/// A session puts its name in the NodeHealth before it gives any order. So if the order is still on its way, taking the name
/// out makes it conflict. This comes before the next session acts, since that one lets the GPU's clients come back.
pub fn disown_lost_session(health: &NodeHealth) -> Flow {
    write_health(health, |spec| (spec.session, spec.order) = (None, None))
}

/// For an object that our last read did not find: whether a request to create it could land after that read.
pub fn may_still_be_created(world: &World, object: &ObjectName) -> bool {
    let answers = &world.fleet.answers;
    let lands_until = match answers.get(&object_key("create", object)) {
        Some(Answer { result: Ok(Reply::Unanswered(_)), at, .. }) => LONGEST_WRITE.after(*at),
        Some(_) => return false,
        // We have sent no such request, but the previous leader may have.
        None => world.fleet.late_writes.takeover_ends,
    };
    answers.get(&object_key("get", object)).is_some_and(|read| read.at < lands_until)
}

/// The time by which all creations have landed that were wanted until a write made at `time`. That write may itself have
/// landed late, and the previous leader's clock may differ from ours.
pub fn last_creation_after(world: &World, time: Timestamp) -> Timestamp {
    LONGEST_WRITE.after(LONGEST_WRITE.after(time).max(world.fleet.late_writes.takeover_ends))
}
