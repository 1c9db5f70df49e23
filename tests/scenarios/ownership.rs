//! What the hand-off and the release undo, and what they leave.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;
use sickbay_api::{
    keys::{HELD_LABEL, QUARANTINE_TAINT, SESSION_ANNOTATION},
    quarantine::{Outcome, Phase},
};
use sickbay_tests::{eventually, machine::xid};

use crate::support::*;

fn has_bookkeeping(node: &Node) -> bool {
    node.annotations().keys().any(|key| key.starts_with("sickbay.dev/"))
}

#[test]
fn with_retain_taints_off_the_taint_goes_at_the_handoff_and_a_failure_brings_it_back() {
    let scenario = Scenario::new("dropping", &format!("{CORDONING}\nvalidation: {{retainTaints: false}}"));
    let node = scenario.node("a");
    node.behaviour().holds_tests = true;
    node.log(&xid(79));
    node.await_test();
    let under_test = node.node();
    assert!(!is_quarantined(&under_test) && is_cordoned(&under_test) && !has_bookkeeping(&under_test));

    node.behaviour().test_exits.push_back(1);
    node.behaviour().holds_tests = false;
    node.await_reason(Phase::Held, "TestFailed");
    assert!(is_quarantined(&node.node()));
    let since_isolation = node.versions().into_iter().skip_while(|version| !is_quarantined(version));
    assert!(since_isolation.into_iter().all(|version| is_cordoned(&version)));

    node.ask("release: Validate");
    node.await_outcome(Outcome::Recovered);
    assert!(!is_quarantined(&node.node()) && !is_cordoned(&node.node()));
}

#[test]
fn with_retain_taints_on_the_taint_stays_and_the_bookkeeping_goes() {
    let scenario = Scenario::new("retaining", "{}");
    let node = scenario.node("a");
    node.taint(GATE, "true");
    node.behaviour().holds_tests = true;
    node.log(&xid(79));
    let pod = node.await_test();
    let under_test = node.node();
    assert!(is_quarantined(&under_test) && has_taint(&under_test, GATE) && !has_bookkeeping(&under_test));
    assert!(node.versions().iter().any(|version| version.annotations().contains_key(SESSION_ANNOTATION)));
    let tolerations = pod.spec.clone().unwrap().tolerations.unwrap();
    assert!([QUARANTINE_TAINT, GATE].iter().all(|key| tolerations.iter().any(|it| it.key.as_deref() == Some(key))));

    node.behaviour().holds_tests = false;
    node.assert_recovered(1);
    assert!(!has_taint(&node.node(), GATE));
}

#[test]
fn the_gate_can_keep_even_the_sessions_own_taint() {
    let scenario = Scenario::new(
        "keeping",
        "validation: {schedulingGate: {taints: [{key: sickbay.dev/quarantined, remove: false}]}}",
    );
    let node = scenario.node("a");
    node.log(&xid(79));
    node.await_outcome(Outcome::Recovered);
    node.assert_isolated_without_a_gap();
}

#[test]
fn what_was_there_first_survives() {
    let scenario = Scenario::new("first", CORDONING);
    let node = scenario.node("a");
    node.taint("example.test/dedicated", "research");
    node.taint(QUARANTINE_TAINT, "fault");
    node.cordon(true);
    let before = node.versions().len();
    node.log(&xid(79));
    node.await_outcome(Outcome::Recovered);
    let is_as_it_was = |version: &Node| {
        has_taint(version, "example.test/dedicated") && is_quarantined(version) && is_cordoned(version)
    };
    assert!(node.versions()[before..].iter().all(|version| is_as_it_was(version)));
    assert!(!has_bookkeeping(&node.node()));
}

#[test]
fn our_taint_and_cordon_come_back_when_removed_by_hand() {
    let scenario = Scenario::new("stripped", &format!("{CORDONING}\nmode: Isolate"));
    let node = scenario.node("a");
    node.log(&xid(79));
    node.await_reason(Phase::Held, "RepairNotEnabled");
    node.taint("example.test/later", "");
    node.edit_taints(|taints| taints.retain(|taint| taint.key != QUARANTINE_TAINT));
    node.await_node("the taint's return", is_quarantined);
    assert!(node.try_uncordon().is_err(), "the guard protects the cordon of a rule set too");
    scenario
        .cluster
        .patch(&node.target(), &json!({"metadata": {"labels": {HELD_LABEL: null}}, "spec": {"unschedulable": false}}));
    node.await_node("the cordon's return", is_cordoned);
    let release = format!("sickbay release {} --now", node.name);
    assert!(scenario.await_event(&node.name, "IsolationRestored").contains(&release));
    assert_eq!((node.sessions().len(), node.sessions()[0].phase()), (1, Phase::Held));

    scenario.cluster.delete(&node.session_target());
    eventually("the session to go", || node.sessions().is_empty());
    let released = node.node();
    assert!(!is_quarantined(&released) && !is_cordoned(&released) && has_taint(&released, "example.test/later"));
}

#[test]
fn a_persons_release_sticks_until_the_fault_recurs() {
    let scenario = Scenario::new("sticking", "mode: Isolate");
    let node = scenario.node("a");
    node.log(&xid(79));
    node.await_reason(Phase::Held, "RepairNotEnabled");
    node.ask("release: Now");
    node.await_outcome(Outcome::Released);

    // Not even an agent that has lost its state, and reads the whole log again, replays the fault.
    node.await_report(|report| report.acknowledged > 0);
    node.kill_agent();
    std::fs::remove_dir_all(node.state_directory()).unwrap();
    let last_report = node.await_report(|report| report.reported_at);
    node.start_agent();
    node.await_report(|report| report.reported_at > Some(last_report));
    scenario.await_controller_idle();
    assert_eq!((node.sessions().len(), is_quarantined(&node.node())), (1, false));

    node.log(&xid(79));
    node.await_node("a second isolation", is_quarantined);
}

#[test]
fn a_release_withdraws_an_order_that_was_not_taken() {
    let scenario = Scenario::new("withdrawn", "mode: Isolate");
    let node = scenario.node("a");
    node.log(&xid(79));
    node.await_reason(Phase::Held, "RepairNotEnabled");
    node.kill_agent();
    scenario.edit_policy("mode: Repair");
    eventually("the order", || scenario.cluster.healths.get(&node.name).unwrap().spec.order.is_some());
    node.ask("release: Now");
    node.await_outcome(Outcome::Released);
    node.start_agent();
    node.await_report(|report| report.acknowledged > 0);
    assert_eq!(node.reboot_commands(), 0);
}

#[test]
fn a_release_waits_for_an_order_that_was_taken_unless_forced() {
    let scenario = Scenario::new("fenced", "{}");
    let node = scenario.node("a");
    node.behaviour().ignores_reboots = true;
    node.log(&xid(79));
    eventually("the reboot command", || node.reboot_commands() == 1);
    node.ask("release: Now");
    node.await_reason(Phase::Releasing, "RepairUnderWay");
    node.assert_isolated_without_a_gap();
    node.ask("release: Force");
    node.await_outcome(Outcome::Released);
    assert!(!is_quarantined(&node.node()));
}
