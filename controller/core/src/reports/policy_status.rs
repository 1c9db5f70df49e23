//! A policy's status. Everything is counted afresh from live objects; only conditions' times carry over.

use std::sync::Arc;

use kube::Resource;
use sickbay_api::{
    HealthPolicy,
    conditions::{Condition, Conditions},
    policy::{FailedNode, HealthPolicyStatus, IsolationMode, Mode},
    quarantine::Phase,
    taint,
    text::{printable, some_of},
};

use super::MAX_LISTED_NODES;
use crate::{
    effect::{Command, DONE, Effect, Event, Flow, Write, act},
    fleet::{Fleet, World, groups},
    isolation::daemon_sets,
    policy::Policy,
    validation::pre_pull,
};

pub fn decide(world: &World, name: &str) -> Flow {
    let fleet = world.fleet;
    let Some(object) = fleet.policies.get(name) else { return DONE };
    let policy = fleet.policy(name).ok();
    let nodes = fleet.policy_size(name);
    let open: Vec<_> = fleet.sessions.group(&groups::open_under_policy(name)).collect();
    let is_own = |node: &&str| fleet.policy_of(node) == Some(name);
    let unheard = fleet.longest_silent_first().take_while(|node| world.reached(fleet.silent_at(node)));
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
    let status = HealthPolicyStatus {
        observed_generation: object.metadata.generation.unwrap_or_default(),
        conditions: conditions.build(),
        nodes,
        pending: open.iter().filter(|session| !session.is_isolating()).count(),
        quarantined: open.iter().filter(|session| session.is_isolating()).count(),
        disrupted: open.iter().filter(|session| session.is_disrupting()).count(),
        held: open.iter().filter(|session| session.phase() == Phase::Held).count(),
        max_quarantined: object.spec.limits.max_quarantined.of(nodes),
        max_disrupted: object.spec.limits.max_disrupted.of(nodes),
        silent_agents: silent.len(),
        failed_node_count,
        failed_nodes,
        incident,
    };
    if object.status.as_ref() == Some(&status) {
        return DONE;
    }
    let event = event(object, &status);
    let written = Arc::new(HealthPolicy { status: Some(status), ..HealthPolicy::clone(object) });
    act(Command { effect: Effect::Policy(Write::Status(written)), event })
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

/// Something in a policy that is allowed, but likely to hurt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Warning {
    DaemonSetShutOut,
    TaintsDroppedAtHandoff,
    UnsafeTaintEffect,
    NoNodes,
    PrePullRefused,
}

/// Each with its message.
pub fn warnings(fleet: &Fleet, policy: &Policy) -> Vec<(Warning, String)> {
    let spec = &policy.spec;
    let mut warnings = Vec::new();
    let taints: Vec<_> = spec.rule_sets.iter().map(|rules| rules.taint.clone()).collect();
    if spec.isolation == IsolationMode::Taint {
        let shut_out =
            daemon_sets::shut_out(fleet, policy, &taints, false, || fleet.nodes_of(&policy.name).map(Arc::as_ref));
        warnings.extend(shut_out.map(|why| (Warning::DaemonSetShutOut, why.message)));
    }
    let always_cordons =
        spec.isolation == IsolationMode::Cordon || spec.rule_sets.iter().all(|it| it.cordon.should_cordon);
    if !spec.validation.retain_taints && !always_cordons {
        let message = "spec.validation.retainTaints is off and a rule set does not cordon, so workloads can land during validation";
        warnings.push((Warning::TaintsDroppedAtHandoff, message.into()));
    }
    for (index, taint) in taints.iter().enumerate() {
        let harm = match taint.effect {
            taint::Effect::NoExecute => "evicts pods at once, past disruption budgets and maxDisrupted",
            taint::Effect::PreferNoSchedule => "does not keep workloads off",
            taint::Effect::NoSchedule | taint::Effect::Unknown => continue,
        };
        let message = format!("spec.ruleSets[{index}].taint.effect {} {harm}", taint.effect);
        warnings.push((Warning::UnsafeTaintEffect, message));
    }
    if spec.mode != Mode::Observe && fleet.policy_size(&policy.name) == 0 {
        let message = "spec.nodeSelector selects no node, or only nodes that a policy of higher rank governs";
        warnings.push((Warning::NoNodes, message.into()));
    }
    warnings
}
