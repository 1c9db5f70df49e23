//! Drain rules against the real Eviction API.

use kube::ResourceExt;
use serde_json::json;
use sickbay_api::{
    keys::EVICT_AT_ANNOTATION,
    quarantine::{Outcome, Phase},
};
use sickbay_tests::{cluster::object, eventually, kubelet::STUCK, machine::xid};

use crate::support::*;

const RULES: &str = "
drain:
  rules:
    - {podSelector: {matchLabels: {job: batch}}, action: Finish, deadline: 1h}
    - {podSelector: {matchLabels: {job: train}}, action: Notify, deadline: 1h, annotations: {example.test/drain: 'true'}}
";

fn draining(scenario: &Scenario) -> TestNode {
    let node = scenario.node("a");
    for job in ["batch", "train", "web"] {
        scenario.run_pod(job, &node, &format!("metadata: {{labels: {{job: {job}}}}}"));
    }
    node.log(&xid(79));
    eventually("the notice", || scenario.pod("train").unwrap().annotations().contains_key(EVICT_AT_ANNOTATION));
    eventually("the eviction", || scenario.pod("web").is_none());
    node.await_reason(Phase::Draining, "PodsFinishing");
    assert!(scenario.is_untouched("batch") && scenario.is_untouched("train") && node.reboot_commands() == 0);
    node
}

#[test]
fn pods_are_evicted_awaited_or_told_as_their_rule_says() {
    let scenario = Scenario::new("rules", RULES);
    let node = draining(&scenario);
    assert_eq!(scenario.pod("train").unwrap().annotations()["example.test/drain"], "true");
    scenario.cluster.patch(&scenario.pod_target("batch"), &json!({"status": {"phase": "Succeeded"}}));
    node.await_session("only the trainer to be left", |status| status.message.ends_with("waiting for rules/train"));
    scenario.edit_policy(&RULES.replace("1h", "1s"));
    node.assert_recovered(1);
    assert!(scenario.is_untouched("batch") && !scenario.is_untouched("train"));
}

#[test]
fn a_release_takes_the_notice_back() {
    let scenario = Scenario::new("unnoticed", RULES);
    let node = draining(&scenario);
    node.ask("release: Now");
    node.await_outcome(Outcome::Released);
    assert_eq!(scenario.cluster.get(&scenario.pod_target("train")).unwrap()["metadata"].get("annotations"), None);
}

#[test]
fn a_blocked_drain_is_held_unless_the_policy_says_to_delete() {
    let scenario = Scenario::new("forced", "drain: {timeout: 2s, stuckTerminating: {after: 0s, action: ForceDelete}}");
    let node = scenario.node("a");
    let stubborn = json!({"metadata": {"labels": {"app": "precious"}, "annotations": {STUCK: ""}}, "spec": {"terminationGracePeriodSeconds": 1}});
    scenario.run_pod("stubborn", &node, &stubborn.to_string());
    let mut budget = object("policy/v1", "PodDisruptionBudget", "forced/keep-one");
    budget["spec"] = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "precious"}}});
    scenario.cluster.apply(&budget);
    node.log(&xid(79));
    let held = node.await_reason(Phase::Held, "DrainTimedOut");
    assert!(!held.disrupting && scenario.is_untouched("stubborn") && node.reboot_commands() == 0);

    scenario.edit_policy("drain: {onTimeout: Delete}");
    node.ask("retry: true");
    node.assert_recovered(1);
    assert_eq!(scenario.cluster.get(&scenario.pod_target("stubborn")), None);
    assert!(scenario.await_event("stubborn", "ForceDeleted").contains("Xid 79"));
}

#[test]
fn a_pod_under_two_budgets_is_named_and_holds_no_other_pod_back() {
    let scenario = Scenario::new("twice", "{}");
    let node = scenario.node("a");
    scenario.run_pod("a-precious", &node, "metadata: {labels: {app: precious}}");
    scenario.run_pod("b-plain", &node, "{}");
    let budgets = ["twice/one", "twice/other"].map(|name| {
        let mut budget = object("policy/v1", "PodDisruptionBudget", name);
        budget["spec"] = json!({"maxUnavailable": "100%", "selector": {"matchLabels": {"app": "precious"}}});
        scenario.cluster.apply(&budget)
    });
    node.log(&xid(79));
    let blocked = node.await_reason(Phase::Draining, "EvictionBlocked").message;
    assert!(blocked.contains("twice/a-precious") && blocked.contains("more than one PodDisruptionBudget"), "{blocked}");
    eventually("the other pod's eviction", || scenario.pod("b-plain").is_none());
    assert!(scenario.is_untouched("a-precious") && node.reboot_commands() == 0);
    budgets.iter().for_each(|budget| scenario.cluster.delete(budget));
    node.assert_recovered(1);
}
