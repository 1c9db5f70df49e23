//! A policy's status. Everything is counted afresh from live objects; only times carry over.

use std::sync::Arc;

use kube::Resource;
use sickbay_api::{
    HealthPolicy,
    conditions::{Condition, Conditions},
    policy::{FailedNode, HealthPolicyStatus, History},
    quarantine::Phase,
    text::{printable, some_of},
};

use super::{MAX_LISTED_NODES, Warning, warnings};
use crate::{
    effect::{Command, DONE, Effect, Event, Flow, Write, act},
    fleet::{World, groups},
    validation::pre_pull,
};

pub fn decide(world: &World, name: &str) -> Flow {
    let fleet = world.fleet;
    let Some(object) = fleet.policies.get(name) else { return DONE };
    let policy = fleet.policy(name).ok();
    let nodes = fleet.policy_size(name);
    let open: Vec<_> = fleet.sessions.group(&groups::open_under_policy(name)).collect();
    let is_own = |node: &&str| fleet.policy_of(node) == Some(name);
    let unheard = fleet.first_silent_first().take_while(|node| world.reached(fleet.silent_at(node)));
    let mut silent: Vec<_> = unheard.filter(is_own).collect();
    silent.sort_unstable();
    let failures = || fleet.evaluation_errors().filter(|(node, _)| is_own(node));
    let listed = failures().take(MAX_LISTED_NODES).map(|(node, message)| FailedNode {
        node_name: node.into(),
        reason: "EvaluationError".into(),
        message: message.into(),
    });
    let (failed_nodes, failed_node_count) = (listed.collect(), failures().count());
    let incident = fleet.storm(name).filter(|storm| !world.reached(storm.cools_down_at)).cloned();

    let previous = object.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let conditions = Conditions::after(previous, world.now);
    let conditions = match fleet.problems(name) {
        [] => conditions.with("Valid", true, "Valid", ""),
        problems => conditions.with("Valid", false, "Invalid", printable(&problems.join("; "), 2_000)),
    };
    let mut warnings = policy.map(|policy| warnings(fleet, policy)).unwrap_or_default();
    if let Some(policy) = policy {
        let refusal = pre_pull::decide(world, object, policy)?;
        warnings.extend(
            refusal.map(|refusal| (Warning::PrePullRefused, format!("the pre-pull DaemonSet was refused: {refusal}"))),
        );
    }
    let conditions = match warnings.first() {
        None => conditions.with("Warning", false, "NoWarning", ""),
        Some((first, _)) => {
            let messages: Vec<_> = warnings.iter().map(|(_, message)| message.as_str()).collect();
            conditions.with("Warning", true, &format!("{first:?}"), printable(&messages.join(". "), 2_000))
        }
    };
    let conditions = match silent.as_slice() {
        [] => conditions.with("AgentsReporting", true, "Reporting", ""),
        silent => {
            conditions.with("AgentsReporting", false, "AgentSilent", format!("no report from {}", some_of(silent, 5)))
        }
    };
    let conditions = match fleet.pause().filter(|it| it.covers(fleet, name, fleet.nodes_of(name).map(Arc::as_ref))) {
        None => conditions.with("Paused", false, "NotPaused", ""),
        Some(pause) => conditions.with("Paused", true, "Paused", pause.short_reason()),
    };
    let conditions = match &incident {
        None => conditions.with("Storm", false, "NoStorm", ""),
        Some(storm) => {
            conditions.with("Storm", true, "CorrelatedFaults", format!("{} on {} nodes", storm.cause, storm.nodes))
        }
    };
    let conditions = match fleet.suspects(name) {
        [] => conditions.with("Suspect", false, "NoSuspect", ""),
        suspects => {
            let all: Vec<_> = suspects.iter().map(ToString::to_string).collect();
            conditions.with(
                "Suspect",
                true,
                "FailsEverywhere",
                format!("{}, so the nodes that depend on it wait", some_of(&all, 3)),
            )
        }
    };
    let status = HealthPolicyStatus {
        observed_generation: object.metadata.generation.unwrap_or_default(),
        conditions: conditions.build(),
        nodes,
        pending: open.iter().filter(|session| !session.is_isolating()).count(),
        quarantined: open.iter().filter(|session| session.isolates_node()).count(),
        quarantined_gpus: open.iter().filter(|session| session.isolates_gpu()).count(),
        disrupted: open.iter().filter(|session| session.is_disrupting()).count(),
        held: open.iter().filter(|session| session.phase() == Phase::Held).count(),
        max_quarantined: object.spec.limits.max_quarantined.of(nodes),
        max_disrupted: object.spec.limits.max_disrupted.of(nodes),
        silent_agents: silent.len(),
        failed_node_count,
        failed_nodes,
        incident,
        suspects: fleet.suspects(name).to_vec(),
        history: Some(history(world, object)),
    };
    if object.status.as_ref() == Some(&status) {
        return DONE;
    }
    let event = event(object, &status);
    let written = Arc::new(HealthPolicy { status: Some(status), ..HealthPolicy::clone(object) });
    act(Command { effect: Effect::Policy(Write::Status(written)), events: event.into_iter().collect() })
}

/// Raising the age brings no session back, so the status remembers how far back the history went at that moment.
fn history(world: &World, object: &HealthPolicy) -> History {
    let kept = &world.fleet.settings.history;
    let pruned_before = object.status.as_ref().and_then(|status| {
        let before = status.history.clone().unwrap_or_default();
        before.pruned_before.max((before.age < kept.age).then(|| before.age.before(world.now)))
    });
    History { pruned_before, ..kept.clone() }
}

/// Tells of the conditions that have flipped, and of a new policy's troubles.
fn event(object: &HealthPolicy, status: &HealthPolicyStatus) -> Option<Event> {
    let is_trouble = |it: &Condition| (it.status == "True") != matches!(it.type_.as_str(), "Valid" | "AgentsReporting");
    let before = object.status.iter().flat_map(|status| &status.conditions);
    let was_trouble = |kind: &str| before.clone().any(|it| it.type_ == kind && is_trouble(it));
    let flipped: Vec<_> = status.conditions.iter().filter(|it| is_trouble(it) != was_trouble(&it.type_)).collect();
    let told = flipped.iter().map(|it| format!("{} is {}. {}", it.type_, it.status, it.message).trim().to_string());
    Some(Event {
        about: object.object_ref(&()),
        is_warning: flipped.iter().any(|it| is_trouble(it)),
        reason: flipped.first()?.reason.clone(),
        message: told.collect::<Vec<_>>().join(" "),
    })
}
