//! The nodes on which a step of their policy's ladder cannot work, as their agents report.

use std::collections::{BTreeMap, BTreeSet};

use sickbay_api::{
    policy::{Mode, RepairAction, Step},
    text::some_of,
};
use sickbay_core::{fleet::Fleet, policy::Policy, repair_unavailable};

use super::check::{Check, Level};
use crate::lookup::report;

/// What a step that cannot work means for a node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Consequence {
    Held,
    Skipped,
    /// The policy repairs nothing yet.
    NotYet,
}

pub fn checks(fleet: &Fleet) -> Vec<Check> {
    let mut groups: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for node in fleet.nodes.all().map(|node| node.name()) {
        let Some(Ok(policy)) = fleet.policy_of(node).map(|name| fleet.policy(name)) else { continue };
        let obstacle = |action| repair_unavailable(report(fleet, node), action);
        let actions: BTreeSet<_> = ladders(policy).flatten().map(|step| step.action).collect();
        for (action, why) in actions.into_iter().filter_map(|action| Some((action, obstacle(action)?))) {
            // A reset fixes only some faults, so it cannot stand in for another step.
            let stands_in = |step: &Step| step.action != RepairAction::ResetGpu && obstacle(step.action).is_none();
            let mut affected = ladders(policy).filter(|steps| steps.iter().any(|step| step.action == action));
            let consequence = match policy.spec.mode {
                Mode::Repair if affected.all(|steps| steps.iter().any(stands_in)) => Consequence::Skipped,
                Mode::Repair => Consequence::Held,
                _ => Consequence::NotYet,
            };
            groups.entry((consequence, action, why)).or_default().push(node);
        }
    }
    let check = |((consequence, action, why), nodes): ((_, _, String), Vec<_>)| {
        let (level, consequence) = match consequence {
            Consequence::Held => (Level::Problem, "A faulty node would be held"),
            Consequence::Skipped => (Level::Warning, "The ladder skips the step"),
            Consequence::NotYet => (Level::Note, "That will matter in mode Repair"),
        };
        let remedy = match action {
            RepairAction::ResetGpu => "Set agent.gpuReset and see that the driver is installed, or drop the step",
            _ => "Set agent.reboot or agent.rebootCommand, or use a PowerCycle or an External step",
        };
        Check::new("repairs", level, format!("{}: {why}. {consequence}", some_of(&nodes, 5))).remedy(remedy)
    };
    groups.into_iter().map(check).collect()
}

pub fn ladders(policy: &Policy) -> impl Iterator<Item = &[Step]> {
    policy.spec.rule_sets.iter().map(|rules| policy.steps(&rules.name))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use sickbay_core::fleet::Input;

    use super::*;
    use crate::show::tests::fill;

    fn verdicts(mode: &str, steps: &Value) -> Value {
        let mut fleet = Fleet::default();
        let policy = json!([{"metadata": {"name": "p"}, "spec": {"mode": mode, "repair": {"steps": steps}}}]);
        fill(&mut fleet, &policy, Input::Policy);
        let names = ["able", "old", "talos-1", "talos-2"];
        fill(
            &mut fleet,
            &names.iter().map(|name| json!({"metadata": {"name": name, "uid": name}})).collect(),
            Input::Node,
        );
        let health = |name: &&str| {
            let reboot = json!({"action": "Reboot", "available": *name == "able", "message": "no systemctl"});
            let reset = json!({"action": "ResetGpu", "available": false, "message": "not allowed"});
            let repairs = if *name == "old" { json!([]) } else { json!([reboot, reset]) };
            let owner = json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": name});
            json!({"metadata": {"name": name, "ownerReferences": [owner]}, "spec": {}, "status": {"repairs": repairs}})
        };
        fill(&mut fleet, &names.iter().map(health).collect(), Input::Health);
        checks(&fleet).into_iter().map(|check| json!([check.level, check.message])).collect()
    }

    #[test]
    fn nodes_are_listed_for_the_steps_that_their_policy_has() {
        let (reboot, cycle) =
            (json!({"action": "Reboot"}), json!({"action": "PowerCycle", "redfish": {"secretName": "s"}}));
        let line = |end| format!("talos-1, talos-2: Reboot cannot work on this node: no systemctl. {end}");
        assert_eq!(verdicts("Repair", &json!([reboot])), json!([["problem", line("A faulty node would be held")]]));
        assert_eq!(
            verdicts("Repair", &json!([reboot, cycle])),
            json!([["warning", line("The ladder skips the step")]])
        );
        assert_eq!(verdicts("Observe", &json!([reboot])), json!([["note", line("That will matter in mode Repair")]]));
        assert_eq!(verdicts("Repair", &json!([cycle])), json!([]));
    }
}
