//! Nothing short of proof releases a node.

use kube::ResourceExt;
use sickbay_api::{
    quarantine::Phase,
    validation_request::{RequestPhase, Verdict},
};
use sickbay_tests::{cluster::sickbay, eventually, machine::xid};

use crate::support::*;

fn under_test(scenario: &Scenario) -> TestNode {
    let node = scenario.node("a");
    node.behaviour().holds_tests = true;
    node.log(&xid(79));
    node.await_test();
    node.await_reason(Phase::Validating, "Testing");
    node
}

#[test]
fn a_failed_test_lifts_nothing_and_keeps_its_evidence() {
    let scenario = Scenario::new("failing", "{}");
    let node = under_test(&scenario);
    node.taint(GATE, "");
    node.behaviour().test_exits.push_back(226);
    node.behaviour().holds_tests = false;
    assert!(node.await_reason(Phase::Held, "TestFailed").message.contains("smoke failed with exit code 226"));
    node.assert_isolated_without_a_gap();
    assert!(has_taint(&node.node(), GATE));
    let run = eventually("the verdict", || {
        node.requests()[0].node(&node.name)?.tests.iter().find(|it| it.verdict == Verdict::Failed).cloned()
    });
    assert_eq!((run.exit_code, run.log.as_str(), node.reboot_commands()), (Some(226), "GPU 3: Fail", 1));
}

#[test]
fn a_deleted_request_proves_nothing() {
    let scenario = Scenario::new("unasked", "{}");
    let node = under_test(&scenario);
    scenario.cluster.delete(&sickbay("ValidationRequest", &node.requests()[0].name_any()));
    node.await_reason(Phase::Held, "ValidationDeleted");
    node.behaviour().holds_tests = false;
    scenario.await_controller_idle();
    node.assert_isolated_without_a_gap();

    node.ask("release: Validate");
    node.assert_recovered(1);
}

#[test]
fn a_pass_while_the_agent_is_dead_releases_nothing() {
    let scenario = Scenario::new("silent", "{}");
    let node = under_test(&scenario);
    node.kill_agent();
    node.behaviour().holds_tests = false;
    node.await_reason(Phase::Validating, "AwaitingReport");
    eventually("the pass", || node.requests()[0].status.as_ref().unwrap().phase == RequestPhase::Succeeded);
    scenario.edit_policy("validation: {reportTimeout: 1s}");
    node.await_reason(Phase::Held, "AgentSilent");
    node.assert_isolated_without_a_gap();
}

#[test]
fn a_second_fault_during_the_tests_voids_them() {
    let scenario = Scenario::new("second", "{}");
    let node = under_test(&scenario);
    node.log(&xid(48));
    node.behaviour().holds_tests = false;
    assert!(node.await_reason(Phase::Held, "NewFault").message.contains("Xid 48"));
    node.assert_isolated_without_a_gap();
    assert_eq!(node.sessions().len(), 1);
}

#[test]
fn a_fault_that_the_agent_had_not_yet_read_voids_the_pass() {
    let scenario = Scenario::new("unread", "{}");
    let node = under_test(&scenario);
    node.kill_agent();
    node.log_many("eth0: noise", 20_000);
    node.log(&xid(48));
    node.behaviour().holds_tests = false;
    node.await_reason(Phase::Validating, "AwaitingReport");
    node.start_agent();
    node.await_reason(Phase::Held, "NewFault");
    node.assert_isolated_without_a_gap();
}

#[test]
fn a_reboot_during_the_tests_starts_them_again() {
    let scenario = Scenario::new("interrupted", "{}");
    let node = under_test(&scenario);
    node.power_off();
    eventually("a second request", || node.requests().len() == 2);
    eventually("the first to end", || node.requests().iter().any(|request| request.is_finished()));
    node.behaviour().holds_tests = false;
    let status = node.assert_recovered(1);
    assert_eq!(status.validation.unwrap().boot_id, node.boot_id());
}

#[test]
fn a_fault_that_survives_the_reboot_is_never_tested() {
    let scenario = Scenario::new("lasting", "{}");
    let node = scenario.node("a");
    node.behaviour().boot_log.push(xid(79));
    node.log(&xid(79));
    node.await_reason(Phase::Held, "FaultPresent");
    node.assert_isolated_without_a_gap();
    assert!(node.test_pods().is_empty() && node.reboot_commands() == 1);
}

#[test]
fn with_no_tests_the_agents_report_is_the_validation() {
    let scenario = Scenario::new("untested", "validation: {tests: []}");
    let node = scenario.node("a");
    node.log(&xid(79));
    node.assert_recovered(1);
    assert!(node.test_pods().is_empty());
}

#[test]
fn a_node_that_leaves_the_selector_stays_isolated_until_it_passes() {
    let scenario = Scenario::new("relabelled", "{}");
    let node = under_test(&scenario);
    node.label(serde_json::json!({"nvidia.com/gpu.present": null}));
    scenario.await_status("the node to leave", |status| (status.nodes, status.quarantined) == (0, 1));
    node.assert_isolated_without_a_gap();
    node.behaviour().holds_tests = false;
    node.assert_recovered(1);
}
