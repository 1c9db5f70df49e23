//! One node: its NodeHealth, its sessions, its readiness and its history.

use std::{cmp::Reverse, sync::Arc};

use kube::{Resource, ResourceExt};
use sickbay_api::{NodeHealth, Quarantine, node_health::NodeHealthSpec};

use crate::{
    effect::{DONE, Effect, Flow, Write, act, write_health},
    fleet::{Target, World, late_writes},
    isolation::{self, device, left_behind},
    objects::NodeView,
    readiness,
    reports::node_conditions,
    restored, session,
    validation::{idle, new_nodes, records},
    workload::hits,
};

pub fn decide(world: &World, name: &str) -> Flow {
    late_writes::settle_before_acting(world, name)?;
    let node = world.fleet.nodes.get(name);
    let health = node.and_then(|node| world.fleet.health_of(node));
    if let Some(stale) =
        world.fleet.healths.get(name).filter(|it| health.is_none() && !it.owner_references().is_empty())
    {
        // It is left from a deleted node. Garbage collection would get to it, but it may hold an order.
        return act(Effect::Health(Write::Delete(stale.clone())));
    }
    let (present, orphaned): (Vec<_>, Vec<_>) = session::in_acting_order(world.fleet, name)
        .into_iter()
        .partition(|session| node.is_some_and(|node| session::is_about(session, node)));
    for session in orphaned {
        session::without_node(world, session)?;
    }
    if let Some(node) = node {
        let Some(health) = health else { return create_health(world, node) };
        if !present.iter().any(|session| session.is_isolating() && !restored::is_unexamined_copy(session)) {
            late_writes::disown_lost_session(health)?;
        }
        if let Some((acting, others)) = present.split_first() {
            session::act_on(Target { world, session: acting, node, health })?;
            for session in others {
                session::stand_by(Target { world, session, node, health }, acting)?;
            }
        } else {
            // While the CRD is being deleted no session can be made, and that deletion waits for these finalizers.
            for deleted in world.fleet.sessions_on(name).filter(|it| it.metadata.deletion_timestamp.is_some()) {
                session::set_finalizer(deleted, false)?;
            }
            session::open_if_wanted(world, node)?;
        }
        if !present.iter().any(|session| session.isolates_node()) {
            left_behind::tidy(world.fleet, node, health)?;
        }
        if !present.iter().any(|session| session.is_isolating()) {
            // After a lost session's reset, NVIDIA's driver manager can bring its pause back.
            isolation::pause_clients(node, health, None)?;
        }
        if !present.iter().any(|session| session.isolates_gpu()) {
            device::tend(world, node, health)?;
        }
        readiness::decide(world.fleet, node, health)?;
        new_nodes::decide(world, node)?;
        node_conditions::decide(world, node)?;
        records::keep(world.fleet, node, health)?;
        idle::tend(world, node)?;
        hits::decide(world, node, health)?;
        write_health(health, |spec| spec.heartbeat = world.fleet.wanted_heartbeat(name, health))?;
    }
    late_writes::settle_unanswered(world, name)?;
    tidy_history(world, name)
}

fn create_health(world: &World, node: &NodeView) -> Flow {
    let marks = left_behind::from_earlier_node(world.fleet, node).map(Box::new);
    let spec = NodeHealthSpec { marks, ..NodeHealthSpec::default() };
    let mut health = NodeHealth::new(node.name(), spec);
    health.metadata.owner_references = Some(node.owner_ref(&()).into_iter().collect());
    act(Effect::Health(Write::Create(Arc::new(health))))
}

fn tidy_history(world: &World, node: &str) -> Flow {
    let kept = &world.fleet.settings.history;
    let closed_at = |session: &Quarantine| session.status.as_ref()?.closed_at;
    let mut closed: Vec<_> = world.fleet.sessions_on(node).filter(|session| !session.is_open()).collect();
    closed.sort_by_key(|session| Reverse(closed_at(session)));
    for (newer, session) in closed.into_iter().enumerate() {
        session::set_finalizer(session, false)?;
        let is_old = closed_at(session).is_some_and(|time| world.reached(kept.age.after(time)));
        if (is_old || newer >= kept.per_node) && session.metadata.deletion_timestamp.is_none() {
            return act(Effect::Session(Write::Delete(session.clone())));
        }
    }
    DONE
}
