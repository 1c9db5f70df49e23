//! The whole cycle, whatever happens to the cordon.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use kube::ResourceExt;
use serde_json::json;
use sickbay_api::quarantine::{Outcome, Phase};
use sickbay_tests::{cluster::object, eventually, history::version, machine::xid};

use crate::support::*;

fn recovers_under_cordon_churn(scenario: &Scenario, is_guarded: bool) {
    let node = scenario.node("a");
    scenario.run_pod("victim", &node, "{}");
    node.behaviour().holds_tests = true;
    let first_boot = node.boot_id();
    let uncordon = || assert!(node.try_uncordon().is_ok() || is_guarded);
    let done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        let _stop = SetOnDrop(&done);
        threads.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                node.cordon(true);
                std::thread::sleep(Duration::from_millis(40));
                uncordon();
                std::thread::sleep(Duration::from_millis(40));
            }
        });
        node.log(&xid(79));
        node.await_node("the taint", is_quarantined);
        scenario.add_pod("waiting", &node, "{}");
        eventually("the reboot", || node.boot_id() != first_boot);
        node.cordon(true);
        uncordon();
        node.await_test();
    });
    assert!(scenario.pod("victim").is_none());
    node.behaviour().holds_tests = false;

    node.assert_recovered(1);
    scenario.await_running("waiting");
    let is_bound = |pod: &k8s_openapi::api::core::v1::Pod| pod.spec.as_ref().unwrap().node_name.is_some();
    let bound =
        scenario.cluster.pods.versions(|pod| pod.uid() == scenario.pod("waiting").unwrap().uid() && is_bound(pod));
    assert!(version(bound[0].as_ref()) > node.taint_changes()[1], "the pod was scheduled before the release");
    assert!(!is_cordoned(&node.node()));
}

#[test]
fn a_fault_is_repaired_and_released_while_the_cordon_flips() {
    recovers_under_cordon_churn(&Scenario::new("churn", "validation: {settle: 2s}"), false);
}

#[test]
fn so_it_is_with_a_rule_set_that_cordons() {
    recovers_under_cordon_churn(&Scenario::new("churn-cordon", CORDONING), true);
}

#[test]
fn an_applications_xid_is_recorded_and_isolates_nothing() {
    let scenario = Scenario::new("application", "{}");
    let node = scenario.node("a");
    [13, 31, 43].iter().for_each(|code| node.log(&xid(*code)));
    node.await_report(|report| report.faults.iter().map(|it| it.finding.code).eq([13, 31, 43].map(Some)));
    scenario.await_controller_idle();
    assert!(node.sessions().is_empty());
    node.assert_never_isolated();
}

#[test]
fn a_node_deleted_mid_repair_leaves_nothing_in_flight_and_is_isolated_again_if_it_returns() {
    let scenario = Scenario::new("deleted", "{}");
    let node = scenario.node("a");
    node.behaviour().stays_down = true;
    node.log(&xid(79));
    eventually("the reboot", || !node.is_up());
    scenario.await_status("a repair in flight", |status| status.disrupted == 1);

    scenario.cluster.delete(&node.target());
    node.await_outcome(Outcome::NodeDeleted);
    scenario.await_status("nothing in flight", |it| {
        (it.nodes, it.pending, it.quarantined, it.disrupted, it.held) == (0, 0, 0, 0, 0)
    });
    scenario.edit_policy("mode: Isolate");

    node.register(&node.labels);
    node.behaviour().stays_down = false;
    node.await_reason(Phase::Held, "RepairNotEnabled");
    assert!(is_quarantined(&node.node()));

    let policy = sickbay_tests::cluster::sickbay("HealthPolicy", &scenario.name);
    scenario.cluster.delete(&policy);
    assert_eq!(scenario.cluster.get(&policy), None);
    node.await_reason(Phase::Held, "PolicyMissing");
    assert!(is_quarantined(&node.node()));
    node.ask("release: Now");
    node.await_node("the release", |node| !is_quarantined(node));
    assert_eq!(node.reboot_commands(), 1);
}

#[test]
fn a_disruption_budget_holds_the_reboot_back_and_is_named() {
    let scenario = Scenario::new("budget", "{}");
    let node = scenario.node("a");
    scenario.run_pod("precious", &node, "metadata: {labels: {app: precious}}");
    let mut budget = object("policy/v1", "PodDisruptionBudget", "budget/keep-one");
    budget["spec"] = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "precious"}}});
    scenario.cluster.apply(&budget);
    node.log(&xid(79));
    node.await_session("the budget's name", |it| it.reason == "EvictionBlocked" && it.message.contains("keep-one"));
    assert!(scenario.is_untouched("precious") && node.reboot_commands() == 0);

    scenario.cluster.delete(&budget);
    node.assert_recovered(1);
    assert!(scenario.await_event("precious", "Evicted").contains("Xid 79"));
}
