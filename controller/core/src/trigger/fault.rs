//! Faults that the agent reports.

use sickbay_api::{
    Fault,
    policy::{RuleSet, Threshold},
};

use crate::{
    fleet::Fleet,
    objects::NodeView,
    policy::{MatchError, Policy},
};

#[derive(Clone, Copy)]
pub struct FaultMatch<'a> {
    pub rules: &'a RuleSet,
    pub fault: &'a Fault,
    pub is_acknowledged: bool,
}

/// The faults that a rule set takes, and that are unacknowledged or still active. `error` takes the first failure to
/// evaluate a rule set.
pub fn matches<'a>(
    fleet: &'a Fleet,
    policy: &'a Policy,
    node: &NodeView,
    error: &mut Option<MatchError>,
) -> Vec<FaultMatch<'a>> {
    let Some(health) = fleet.health_of(node) else { return Vec::new() };
    let acknowledged = health.acknowledged();
    let mut all = Vec::new();
    for fault in health.live_faults() {
        if let Some(rules) = policy.first_match(fault, node.name(), node.labels(), error) {
            all.push(FaultMatch { rules, fault, is_acknowledged: fault.sequence <= acknowledged });
        }
    }
    for rules in &policy.spec.rule_sets {
        let is_own = |found: &FaultMatch| found.rules.name == rules.name;
        let own = all.iter().filter(|found| is_own(found) && !found.is_acknowledged);
        if rules.threshold.as_ref().is_some_and(|threshold| !is_met(threshold, own.map(|found| found.fault))) {
            all.retain(|found| !is_own(found));
        }
    }
    all
}

/// Judged on the faults' own times, so that neither our clock nor a delay in reporting matters.
fn is_met<'a>(threshold: &Threshold, faults: impl Iterator<Item = &'a Fault>) -> bool {
    let mut times: Vec<_> = faults.flat_map(|fault| fault.occurrences.iter().copied()).collect();
    times.sort_unstable();
    let count = (threshold.count as usize).max(1);
    times.windows(count).any(|run| run[count - 1] <= threshold.within.after(run[0]))
}
