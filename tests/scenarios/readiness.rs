//! Readiness rules.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sickbay_api::{keys::QUARANTINE_TAINT, quarantine::Phase, readiness::ReadinessRuleStatus};
use sickbay_tests::{
    cluster::{object, sickbay},
    eventually,
    machine::xid,
    merge, yaml,
};

use crate::support::*;

const TAINT: &str = "readiness.k8s.io/network";
const NETWORK: &str = "example.test/NetworkReady";

fn rule(scenario: &Scenario, suffix: &str, changes: &str) -> Value {
    let mut rule = sickbay("ReadinessRule", &format!("{}-{suffix}", scenario.name));
    rule["spec"] = json!({"nodeSelector": {"matchLabels": {"scenario": scenario.name}}, "conditions": [{"type": NETWORK}], "taint": {"key": TAINT}});
    merge(&mut rule["spec"], &yaml(changes));
    scenario.cluster.apply(&rule);
    rule
}

#[track_caller]
fn await_status(scenario: &Scenario, rule: &Value, test: impl Fn(&ReadinessRuleStatus) -> bool) -> ReadinessRuleStatus {
    eventually("the rule's status", || {
        serde_json::from_value(scenario.cluster.get(rule)?["status"].take()).ok().filter(&test)
    })
}

fn conflict(status: &ReadinessRuleStatus) -> &str {
    &status.conditions.iter().find(|condition| condition.type_ == "Conflict").unwrap().message
}

#[track_caller]
fn await_taint(node: &TestNode, is_on: bool) {
    node.await_node(if is_on { "the rule's taint" } else { "the rule's taint to go" }, |node| {
        has_taint(node, TAINT) == is_on
    });
}

fn set_network(node: &TestNode, status: &str) {
    node.set_condition(NETWORK, status, Timestamp::now());
}

#[test]
fn a_continuous_rule_follows_the_conditions_and_cleans_up_after_itself() {
    let scenario = Scenario::new("continuous", "{}");
    let node = scenario.node("a");
    node.taint("example.test/other", "");
    let rule = rule(&scenario, "rule", "{}");
    await_taint(&node, true);
    let status = await_status(&scenario, &rule, |status| status.unready == 1);
    assert_eq!(status.unready_nodes[0].message, format!("{NETWORK} is missing, not True"));
    for (status, is_on) in [("True", false), ("False", true)] {
        set_network(&node, status);
        await_taint(&node, is_on);
    }
    for (label, is_on) in [("elsewhere", false), ("continuous", true)] {
        node.label(json!({"scenario": label}));
        await_taint(&node, is_on);
    }
    scenario.cluster.patch(&rule, &json!({"spec": {"taint": {"key": "example.test/renamed"}}}));
    node.await_node("the new taint alone", |node| has_taint(node, "example.test/renamed") && !has_taint(node, TAINT));
    scenario.cluster.delete(&rule);
    node.await_node("the clean-up", |node| !has_taint(node, "example.test/renamed"));
    assert!(has_taint(&node.node(), "example.test/other") && node.sessions().is_empty());
    eventually("the record to go", || scenario.cluster.healths.get(&node.name).unwrap().spec.readiness.is_empty());
}

#[test]
fn a_bootstrap_rule_lifts_a_start_up_taint_once_and_a_namesake_inherits_nothing() {
    let scenario = Scenario::new("bootstrap", "{}");
    let node = scenario.node("a");
    node.taint(TAINT, "");
    let changes = format!(
        "{{enforcementMode: bootstrap-only, conditionPolicy: anyOf, conditions: [{{type: {NETWORK}}}, {{type: Other}}]}}"
    );
    let first = rule(&scenario, "rule", &changes);
    set_network(&node, "True");
    await_taint(&node, false);
    set_network(&node, "False");
    scenario.await_controller_idle();
    assert!(!has_taint(&node.node(), TAINT));
    scenario.cluster.delete(&first);
    rule(&scenario, "rule", &changes);
    await_taint(&node, true);
}

#[test]
fn a_per_boot_rule_rearms_and_ignores_what_the_last_boot_reported() {
    let scenario = Scenario::new("per-boot", "{}");
    let node = scenario.node("a");
    node.set_condition(NETWORK, "True", Timestamp::now() - SignedDuration::from_hours(1));
    let rule = rule(&scenario, "rule", "enforcementMode: per-boot");
    eventually("the pass", || !scenario.cluster.healths.get(&node.name).unwrap().spec.readiness.is_empty());
    node.power_off();
    await_taint(&node, true);
    await_status(&scenario, &rule, |it| {
        it.unready_nodes.first().is_some_and(|it| it.message.contains("since the reboot"))
    });
    set_network(&node, "True");
    await_taint(&node, false);
}

#[test]
fn a_dry_run_counts_and_changes_nothing() {
    let scenario = Scenario::new("dry", "{}");
    let nodes = scenario.nodes(&["unready", "stale", "defaulted"].map(|name| (name, json!({}))));
    set_network(&nodes[0], "False");
    set_network(&nodes[1], "True");
    nodes[1].taint(TAINT, "");
    let rule =
        rule(&scenario, "rule", &format!("{{dryRun: true, conditions: [{{type: {NETWORK}, defaultStatus: 'True'}}]}}"));
    let counts = |status: &ReadinessRuleStatus| {
        status.dry_run.as_ref().map(|it| (it.taints_to_add, it.taints_to_remove, it.nodes_missing_conditions))
    };
    await_status(&scenario, &rule, |status| (status.nodes, status.ready, counts(status)) == (3, 2, Some((1, 1, 1))));
    scenario.await_controller_idle();
    assert_eq!(nodes.iter().map(|node| has_taint(&node.node(), TAINT)).collect::<Vec<_>>(), [false, true, false]);
}

#[test]
fn two_rules_with_one_taint_are_reported_and_never_fight() {
    let scenario = Scenario::new("rivals", "{}");
    let node = scenario.node("a");
    set_network(&node, "True");
    let unmet = rule(&scenario, "unmet", "conditions: [{type: Storage}]");
    await_taint(&node, true);
    let met = rule(&scenario, "met", "{}");
    await_status(&scenario, &met, |status| conflict(status).contains("ReadinessRule rivals-unmet"));
    scenario.await_controller_idle();
    let generation =
        || scenario.cluster.get(&sickbay("NodeHealth", &node.name)).unwrap()["metadata"]["generation"].take();
    let settled = generation();
    scenario.await_controller_idle();
    assert!(
        generation() == settled
            && node.versions().iter().skip_while(|it| !has_taint(it, TAINT)).all(|it| has_taint(it, TAINT))
    );
    scenario.cluster.delete(&unmet);
    await_taint(&node, false);
}

#[test]
fn a_rule_and_a_policy_with_one_taint_keep_it_while_either_wants_it() {
    let scenario = Scenario::new("sharing", "mode: Isolate");
    let node = scenario.node("a");
    set_network(&node, "True");
    let rule = rule(&scenario, "rule", &format!("taint: {{key: {QUARANTINE_TAINT}}}"));
    await_status(&scenario, &rule, |status| conflict(status).contains("HealthPolicy sharing"));
    node.log(&xid(79));
    node.await_reason(Phase::Held, "RepairNotEnabled");
    set_network(&node, "False");
    await_status(&scenario, &rule, |status| status.unready == 1);
    node.ask("release: Now");
    node.await_session("the release", |status| status.phase == Phase::Closed);
    node.assert_isolated_without_a_gap();
    set_network(&node, "True");
    node.await_node("the taint to go", |node| !is_quarantined(node));
}

#[test]
fn a_node_is_listed_as_failed_only_while_it_fails() {
    let scenario = Scenario::new("refusing", "{}");
    let nodes = scenario.nodes(&[("fixed", json!({})), ("removed", json!({}))]);
    let admission = |kind| object("admissionregistration.k8s.io/v1", kind, "refusing");
    let (mut policy, mut binding) =
        (admission("ValidatingAdmissionPolicy"), admission("ValidatingAdmissionPolicyBinding"));
    policy["spec"] = json!({
        "matchConstraints": {
            "objectSelector": {"matchLabels": {"scenario": "refusing"}},
            "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]}],
        },
        "validations": [{"expression": "false", "message": "frozen by the site"}],
    });
    binding["spec"] = json!({"policyName": "refusing", "validationActions": ["Deny"]});
    scenario.cluster.apply(&policy);
    scenario.cluster.apply(&binding);
    eventually("the freeze", || scenario.cluster.try_patch(&nodes[0].target(), &json!({})).is_err());

    let rule = rule(&scenario, "rule", "{}");
    let status = await_status(&scenario, &rule, |status| status.failed_node_count == 2);
    assert!(status.failed_nodes[0].message.contains("frozen by the site"));
    scenario.cluster.delete(&nodes[1].target());
    await_status(&scenario, &rule, |status| status.failed_nodes.iter().map(|it| &it.node_name).eq([&nodes[0].name]));
    scenario.cluster.delete(&binding);
    await_status(&scenario, &rule, |status| status.failed_nodes.is_empty());
    await_taint(&nodes[0], true);
}

#[test]
fn an_invalid_rule_names_its_field_and_taints_nothing() {
    let scenario = Scenario::new("careless", "{}");
    let node = scenario.node("a");
    let rule = rule(&scenario, "rule", "nodeSelector: {matchLabels: null}");
    await_status(&scenario, &rule, |status| status.conditions[0].message == "spec.nodeSelector: must not be empty");
    scenario.await_controller_idle();
    assert!(!has_taint(&node.node(), TAINT));
}
