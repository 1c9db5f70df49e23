//! Validating a node that has joined behind a start-up taint.

use std::sync::Arc;

use kube::{Resource, ResourceExt};
use sickbay_api::{
    Period, ValidationRequest,
    policy::Mode,
    validation_request::{NodeName, ValidationRequestSpec, Verdict},
};

use crate::{
    effect::{DONE, Effect, Flow, Write, act},
    fleet::{Fleet, World, groups},
    names,
    objects::NodeView,
    policy::Policy,
};

/// The node is validated again while it has the taint: its driver may simply have been slow.
const RETRY_AFTER: Period = Period::minutes(10);
const RETRY_AFTER_FAILURE: Period = Period::hours(24);

/// The node's policy, if the node waits behind a start-up taint that this policy would have it validated for.
fn waiting_under<'a>(fleet: &'a Fleet, node: &NodeView) -> Option<&'a Policy> {
    let policy = fleet.policy(fleet.policy_of(node.name())?).ok().filter(|policy| policy.spec.mode != Mode::Observe)?;
    let mut startup = policy.spec.validation.scheduling_gate.taints.iter().filter(|listed| listed.validate_new_nodes);
    let is_waiting = startup.any(|listed| node.taints().any(|taint| listed.taint.covers(&taint)));
    // A session's own validation lifts the gate too.
    let is_spoken_for = fleet.sessions_on(node.name()).any(|session| session.is_open());
    (is_waiting && !is_spoken_for && !node.is_opted_out() && !fleet.settings.uninstalling).then_some(policy)
}

/// The requests that were made for the node as a new one, oldest first.
fn requests<'a>(fleet: &'a Fleet, node: &NodeView) -> Vec<&'a Arc<ValidationRequest>> {
    let is_own = |request: &&Arc<ValidationRequest>| {
        !request.spec.idle
            && request.owner_references().iter().any(|owner| node.metadata.uid.as_ref() == Some(&owner.uid))
    };
    let mut own: Vec<_> = fleet.requests.group(&groups::on_node(node.name())).filter(is_own).collect();
    own.sort_by_key(|request| request.creation_timestamp());
    own
}

fn verdict(request: &ValidationRequest, node: &NodeView) -> Option<Verdict> {
    request.node(node.name()).map(|result| result.verdict)
}

/// The node's latest finished request, if it could not run and the node is still kept out of service for want of it.
pub fn not_run<'a>(fleet: &'a Fleet, node: &NodeView) -> Option<&'a ValidationRequest> {
    waiting_under(fleet, node)?;
    let latest = requests(fleet, node).into_iter().rfind(|request| request.is_finished())?;
    (verdict(latest, node) == Some(Verdict::NotRun)).then_some(latest)
}

/// A request stays while the next one runs, so that the node does not drop off the list of those that want attention.
pub fn decide(world: &World, node: &NodeView) -> Flow {
    let Some(policy) = waiting_under(world.fleet, node) else { return DONE };
    let made = requests(world.fleet, node);
    let mut earlier = made.iter().rev().filter(|request| request.is_finished()).skip(1);
    // A failure stands until its test passes, and is pruned then.
    if let Some(spent) = earlier.find(|it| verdict(it, node) != Some(Verdict::Failed))
        && spent.metadata.deletion_timestamp.is_none()
    {
        return act(Effect::Request(Write::Delete(Arc::clone(spent))));
    }
    // The name depends only on the cache, so a creation whose reply is lost makes no twin.
    let mut seed = node.uid().unwrap_or_default();
    if let Some(latest) = made.last() {
        let pause = if verdict(latest, node) == Some(Verdict::Failed) { RETRY_AFTER_FAILURE } else { RETRY_AFTER };
        let finished_at = latest.status.as_ref().and_then(|status| status.finished_at);
        if !finished_at.is_some_and(|time| world.reached(pause.after(time))) {
            return DONE;
        }
        seed = latest.uid().unwrap_or_default();
    }
    let name = names::join(node.name(), &format!("new-{}", names::short_hash(&seed)));
    if world.fleet.requests.get(&name).is_some() {
        return DONE;
    }
    let nodes = vec![NodeName { name: node.name().into() }];
    let spec = ValidationRequestSpec { nodes, policy: policy.name.clone(), ..ValidationRequestSpec::default() };
    let mut request = ValidationRequest::new(&name, spec);
    request.owner_references_mut().extend(node.owner_ref(&()));
    act(Effect::Request(Write::Create(Arc::new(request))))
}
