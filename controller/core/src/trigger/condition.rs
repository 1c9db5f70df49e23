//! Node conditions that have lasted.

use jiff::Timestamp;
use sickbay_api::policy::RuleSet;

use crate::{
    fleet::World,
    objects::{ConditionView, NodeView},
    policy::Policy,
};

#[derive(Clone, Copy)]
pub struct ConditionMatch<'a> {
    pub rules: &'a RuleSet,
    pub condition: &'a ConditionView,
    pub has_lasted: bool,
}

/// The conditions that a rule set names and that no person has waived, however briefly they have lasted.
pub fn matches<'a>(world: &World, policy: &'a Policy, node: &'a NodeView) -> Vec<ConditionMatch<'a>> {
    let waived = world.fleet.health_of(node).map_or(&[][..], |health| &health.spec.acknowledged_conditions);
    let mut all = Vec::new();
    for rules in &policy.spec.rule_sets {
        for wanted in &rules.node_conditions {
            let fits = |it: &&ConditionView| it.kind == wanted.kind.as_str() && it.status == wanted.status.as_str();
            let found = node.status.conditions.iter().find(fits);
            if let Some(condition) = found.filter(|it| !waived.contains(&condition_id(it))) {
                let since = condition.last_transition_time;
                let has_lasted = since.is_some_and(|since| world.reached(wanted.duration.after(since)));
                all.push(ConditionMatch { rules, condition, has_lasted });
            }
        }
    }
    all
}

impl ConditionMatch<'_> {
    /// An outage of the API server makes every Node look unhealthy. This says whether the kubelet has had time since
    /// the last one to correct that.
    pub fn has_outlasted_outage(&self, world: &World) -> bool {
        self.rules.node_conditions.iter().any(|wanted| world.ran_out(Timestamp::MIN, wanted.duration))
    }
}

/// Names one period in which a condition has had its status, so that a waiver ends when the status changes.
pub fn condition_id(condition: &ConditionView) -> String {
    let since = condition.last_transition_time.unwrap_or_default();
    format!("{}={} since {since}", condition.kind, condition.status)
}

/// The `Type=Status` of a [`condition_id`], or the `test NAME` of a failed test's ID.
pub fn cause_of_condition(id: &str) -> &str {
    id.split_once(" since ").map_or(id, |(cause, _)| cause)
}
