//! One node: its NodeHealth, which session acts on it, whether one should open, and its readiness.

use std::{cmp::Reverse, sync::Arc};

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::json;
use sickbay_api::{
    NodeHealth, Period, Quarantine,
    keys::{FENCE_ANNOTATION, RELEASE_FINALIZER},
    node_health::NodeHealthSpec,
    quarantine::{Origin, QuarantineSpec},
};

use super::{
    DONE, Flow, World, act,
    action::{Action, Call, Write, session_name},
    assess::{Assessment, Trigger},
    gates, new_nodes, readiness,
    session::{self, Session},
};
use crate::{fleet::views::NodeView, names};

/// Closed sessions are kept this long, and this many for each node.
pub const HISTORY_AGE: Period = Period::hours(30 * 24);
pub const HISTORY_LENGTH: usize = 20;

pub fn decide(world: &World, name: &str) -> Flow {
    fence(world, name, |session| {
        // The first write to the Node goes by the record of what is ours, which a write on its way could still change.
        (world.fleet.inherited.contains(session) && !world.reached(world.fleet.takeover_ends))
            || (world.fleet.unseen_sessions.contains_key(session) && is_about_to_taint(world, session))
    })?;
    // By now one that could not be fenced has all the last leader's writes, but only the server knows what they were.
    for session in world.fleet.sessions_on(name).filter(|it| world.fleet.inherited.contains(&it.name_any())) {
        let _ = world.ask(Call::Get(session_name(&session.name_any())))?;
    }
    let node = world.fleet.nodes.get(name);
    let health = node.and_then(|node| world.fleet.health_of(node));
    if let Some(stale) =
        world.fleet.healths.get(name).filter(|it| health.is_none() && !it.owner_references().is_empty())
    {
        // Garbage collection would get to it, but it may hold an order.
        return act(Action::Health(Write::Delete(stale.clone())));
    }
    let open = world.fleet.sessions_on(name).filter(|session| session.is_open());
    let (mut present, orphaned): (Vec<_>, Vec<_>) =
        open.partition(|session| node.is_some_and(|node| session::is_about(session, node)));
    for session in orphaned {
        Session::without_node(world, session)?;
    }
    if let Some(node) = node {
        let Some(health) = health else { return create_health(node) };
        present.sort_by_key(|session| acting_order(world, session));
        match present.split_first() {
            Some((acting, others)) => {
                Session::act(world, acting, node)?;
                others.iter().try_for_each(|other| Session::stand_by(world, other, node, acting))?;
            }
            None => {
                open_session(world, node)?;
                disown(health)?;
            }
        }
        readiness::decide(world.fleet, node, health)?;
        new_nodes::decide(world, node)?;
        super::node_conditions::decide(world, node)?;
    }
    // A write that got no reply, and that nothing has taken the place of, would hold its slot for ever.
    fence(world, name, |session| world.fleet.unseen_sessions.contains_key(session))?;
    tidy_history(world, name)
}

fn is_about_to_taint(world: &World, session: &str) -> bool {
    let status = world.fleet.sessions.get(session).and_then(|session| session.status.as_ref());
    status.and_then(|status| status.isolation.as_ref()).is_some_and(|isolation| !isolation.applied)
}

/// Any change to a session makes a write of it that is still on its way conflict.
fn fence(world: &World, node: &str, may_be_written: impl Fn(&String) -> bool) -> Flow {
    let is_in_doubt = |session: &&Arc<Quarantine>| session.metadata.name.as_ref().is_some_and(&may_be_written);
    let Some(session) = world.fleet.sessions_on(node).find(is_in_doubt) else { return DONE };
    let patch = json!({"metadata": {"annotations": {FENCE_ANNOTATION: session.resource_version()}}});
    act(Action::Session(Write::Patch(session.clone(), patch)))
}

/// Whichever has isolated the node goes on acting. Before that, a person's session comes first, then the oldest.
fn acting_order(world: &World, session: &Quarantine) -> impl Ord + use<> {
    let unseen = world.fleet.unseen_sessions.get(&session.name_any());
    let isolates = session.is_isolating() || unseen.is_some_and(|unseen| unseen.is_isolating());
    (Reverse(isolates), session.spec.origin.is_some(), session.creation_timestamp(), session.name_any())
}

fn create_health(node: &NodeView) -> Flow {
    let mut health = NodeHealth::new(node.name(), NodeHealthSpec::default());
    health.metadata.owner_references = Some(node.owner_ref(&()).into_iter().collect());
    act(Action::Health(Write::Create(Arc::new(health))))
}

/// An order must not outlive its session, even one whose finalizer was stripped.
fn disown(health: &NodeHealth) -> Flow {
    session::write_health(health, |spec| {
        spec.session = None;
        spec.order = None;
    })
}

fn open_session(world: &World, node: &NodeView) -> Flow {
    let policy = world.fleet.policy_of(node.name()).and_then(|name| world.fleet.policy(name).ok());
    let Some(policy) = policy.filter(|_| !gates::is_opted_out(node) && !world.fleet.settings.uninstalling) else {
        return DONE;
    };
    // A kubelet may not yet have been able to take back what an outage left on its Node.
    let is_current = |trigger: &Trigger| {
        let mut conditions = trigger.rules.node_conditions.iter();
        !trigger.is_condition || conditions.any(|wanted| world.ran_out(Timestamp::MIN, wanted.duration))
    };
    let Some(trigger) = Assessment::of(world, policy, node).triggers().into_iter().find(is_current) else {
        return DONE;
    };
    let origin = Origin {
        policy: policy.name.clone(),
        rule_set: trigger.rules.name.clone(),
        node_uid: node.uid().unwrap_or_default(),
        cause: trigger.cause,
    };
    let spec = QuarantineSpec {
        node_name: node.name().into(),
        reason: trigger.description,
        origin: Some(origin),
        ..QuarantineSpec::default()
    };
    let mut session = Quarantine::new(&next_session_name(world, node.name()), spec);
    session.finalizers_mut().push(RELEASE_FINALIZER.into());
    act(Action::Session(Write::Create(Arc::new(session))))
}

/// Follows from the cache alone, so that creating again after a lost reply collides instead of making a twin.
fn next_session_name(world: &World, node: &str) -> String {
    let own = world.fleet.sessions_on(node).filter(|session| session.spec.origin.is_some());
    let mut number =
        own.filter_map(|it| it.name_any().rsplit('-').next()?.parse::<u32>().ok()).max().map_or(0, u64::from);
    loop {
        number += 1;
        let name = names::join(node, &number.to_string());
        if world.fleet.sessions.get(&name).is_none() {
            return name;
        }
    }
}

fn tidy_history(world: &World, node: &str) -> Flow {
    let closed_at = |session: &Quarantine| session.status.as_ref()?.closed_at;
    let mut closed: Vec<_> = world.fleet.sessions_on(node).filter(|session| !session.is_open()).collect();
    closed.sort_by_key(|session| Reverse(closed_at(session)));
    for (newer, session) in closed.into_iter().enumerate() {
        session::set_finalizer(session, false)?;
        let is_old = closed_at(session).is_some_and(|time| world.reached(HISTORY_AGE.after(time)));
        if (is_old || newer >= HISTORY_LENGTH) && session.metadata.deletion_timestamp.is_none() {
            return act(Action::Session(Write::Delete(session.clone())));
        }
    }
    DONE
}
