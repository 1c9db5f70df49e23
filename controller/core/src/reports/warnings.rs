//! What a valid policy is warned of: the concerns about its spec, and what depends on the fleet.

use std::sync::Arc;

use sickbay_api::{
    Amount,
    policy::{IsolationMode, Mode},
};

pub use crate::policy::lint::Warning;
use crate::{
    fleet::{Fleet, groups},
    isolation::daemon_sets,
    objects::labels::selects,
    policy::Policy,
};

/// Each with its message.
pub fn warnings(fleet: &Fleet, policy: &Policy) -> Vec<(Warning, String)> {
    let spec = &policy.spec;
    let mut warnings = Vec::new();
    if spec.isolation == IsolationMode::Taint {
        let taints: Vec<_> = spec.rule_sets.iter().map(|rules| rules.taint.clone()).collect();
        let shut_out =
            daemon_sets::shut_out(fleet, policy, &taints, false, || fleet.nodes_of(&policy.name).map(Arc::as_ref));
        warnings.extend(shut_out.map(|why| (Warning::DaemonSetShutOut, why.message)));
    }
    warnings.extend(policy.concerns.iter().map(|concern| (concern.warning, concern.message.clone())));
    let nodes = fleet.policy_size(&policy.name);
    if spec.mode != Mode::Observe && nodes == 0 {
        warnings.push((Warning::NoNodes, why_no_nodes(fleet, policy)));
    }
    warnings.extend(too_few_partners(policy, nodes).map(|message| (Warning::CannotWork, message)));
    warnings.extend(idle_tests_not_run(fleet, policy).map(|message| (Warning::IdleTestsNotRun, message)));
    warnings
}

fn why_no_nodes(fleet: &Fleet, policy: &Policy) -> String {
    let selected = fleet.nodes.all().filter(|node| selects(&policy.spec.node_selector, node.labels()));
    match selected.filter_map(|node| fleet.policy_of(node.name())).min() {
        None => "spec.nodeSelector selects no node".into(),
        Some(other) => format!(
            "every node that this policy selects is governed by another, such as {other}, which has a higher priority, \
             or the same priority and an earlier name"
        ),
    }
}

/// A limit that is a count has been judged with the spec. A percentage needs the number of nodes.
fn too_few_partners(policy: &Policy, nodes: usize) -> Option<String> {
    let limit @ Amount::Percent(_) = policy.spec.limits.max_quarantined else { return None };
    let most = Some(limit.of(nodes)).filter(|most| *most > 0 && !policy.borrows_partners())?;
    let (index, test) = policy.spec.validation.tests.iter().enumerate().find(|(_, test)| test.nodes as usize > most)?;
    Some(format!(
        "spec.validation.tests[{index}].nodes is {}, but spec.limits.maxQuarantined ({limit}) comes to {most}, so faulty \
         nodes never find enough partners",
        test.nodes
    ))
}

/// No session waits for an idle test, so nothing else would show that they have stopped working. The message has no
/// count, which would rewrite the status at each further node.
fn idle_tests_not_run(fleet: &Fleet, policy: &Policy) -> Option<String> {
    policy.spec.validation.idle.as_ref()?;
    let request = fleet.requests.group(&groups::idle_tests_not_run(&policy.name)).next()?;
    let result = request.status.as_ref()?.nodes.first()?;
    Some(format!("the idle tests could not run on some nodes, such as {}: {}", result.name, result.message))
}
