//! How nodes are held: whether the guard is installed, and what the cordons cost the GPU Operator.

use std::collections::BTreeMap;

use kube::ResourceExt;
use sickbay_api::{keys::GUARD_POLICY, policy::IsolationMode, text::some_of};
use sickbay_core::{UpgradeBudget, fleet::groups::OPEN, reports::held_by};

use super::{
    check::{Check, Level},
    facts::{Facts, denies},
};
use crate::screen::count;

/// Whether the guard is there to be tried. The controller tries it on each node before relying on it.
pub fn guard(facts: &Facts) -> Check {
    let (policies, bindings) = match &facts.admission {
        Ok(found) => found,
        Err(why) => return Check::new("guard", Level::Unknown, why),
    };
    if policies.iter().any(|policy| policy.name_any() == GUARD_POLICY) && denies(bindings, GUARD_POLICY) {
        return Check::new("guard", Level::Ok, format!("{GUARD_POLICY} refuses to uncordon a node that Sickbay holds"));
    }
    let is_relied_on = facts.fleet.policies.all().any(|policy| policy.spec.isolation != IsolationMode::Taint);
    let (level, result) = match is_relied_on {
        true => (Level::Problem, "so nodes are tainted even where that shuts DaemonSets out"),
        false => (Level::Warning, "so anyone can lift a session's cordon for a moment"),
    };
    Check::new("guard", level, format!("{GUARD_POLICY} is missing or denies nothing, {result}"))
        .remedy("Install the chart's ValidatingAdmissionPolicy and its binding")
}

/// One line for each way in which nodes are held at present.
pub fn held_nodes(facts: &Facts) -> Vec<Check> {
    let is_guard_gone = matches!(guard(facts).level, Level::Problem | Level::Warning);
    let mut ways = BTreeMap::<_, Vec<_>>::new();
    for session in facts.fleet.sessions.group(OPEN) {
        let isolation = session.status.as_ref().and_then(|status| status.isolation.as_ref());
        let lacks_guard = isolation.is_some_and(|isolation| isolation.guarded == Some(false));
        // The controller learns that the guard has gone only at its next trial.
        let is_exposed = is_guard_gone && isolation.is_some_and(|isolation| isolation.guarded == Some(true));
        if let Some(way) = held_by(session) {
            let way = if is_exposed { "a cordon that is no longer guarded, so anyone can lift it".into() } else { way };
            ways.entry((lacks_guard || is_exposed, way)).or_default().push(&session.spec.node_name);
        }
    }
    let line = |((lacks_guard, way), nodes): ((bool, String), Vec<_>)| {
        let level = if lacks_guard { Level::Warning } else { Level::Note };
        Check::new("isolation", level, format!("{}: held by {way}", some_of(&nodes, 5)))
    };
    ways.into_iter().map(line).collect()
}

pub fn driver_upgrades(facts: &Facts) -> Option<Check> {
    let budget = UpgradeBudget::of(&facts.fleet, facts.gpu_operator.as_ref());
    let message = format!(
        "the GPU Operator starts no driver upgrade: its maxUnavailable of {} is used up, and Sickbay has cordoned {}",
        count(budget.max_unavailable, "node"),
        some_of(&budget.held, 5),
    );
    let remedy = "A taint does not count against it. With isolation: Auto, add the toleration, or raise maxUnavailable";
    budget.is_used_up_by_sessions().then(|| Check::new("upgrades", Level::Warning, message).remedy(remedy))
}
