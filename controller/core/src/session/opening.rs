//! Whether a node should get a session.

use kube::ResourceExt;
use sickbay_api::{
    Quarantine,
    keys::RELEASE_FINALIZER,
    quarantine::{Origin, QuarantineSpec},
};

use crate::{fleet::World, names, objects::NodeView, trigger::Assessment};

/// The session that the node's gravest trigger calls for, if it has one.
pub fn wanted(world: &World, node: &NodeView) -> Option<Quarantine> {
    let policy = world.fleet.policy(world.fleet.policy_of(node.name())?).ok()?;
    if node.is_opted_out() || world.fleet.settings.uninstalling {
        return None;
    }
    let triggers = Assessment::of(world, policy, node).triggers();
    let trigger = triggers.into_iter().find(|trigger| trigger.may_open_session(world))?;
    let origin = Origin {
        policy: policy.name.clone(),
        rule_set: trigger.rules().name.clone(),
        node_uid: node.uid().unwrap_or_default(),
        cause: trigger.cause(),
    };
    let spec = QuarantineSpec {
        node_name: node.name().into(),
        reason: trigger.description(),
        origin: Some(origin),
        ..QuarantineSpec::default()
    };
    let mut session = Quarantine::new(&next_name(world, node.name()), spec);
    session.finalizers_mut().push(RELEASE_FINALIZER.into());
    Some(session)
}

/// The name depends only on the cache. So if the reply to a creation is lost, the next try has the same name and is
/// refused, instead of making a second session.
fn next_name(world: &World, node: &str) -> String {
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
