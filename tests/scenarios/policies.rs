//! Reading policies: the good, the bad and the overlapping.

use serde_json::json;
use sickbay_api::quarantine::Phase;
use sickbay_tests::{cluster::sickbay, machine::xid, merge, yaml};

use crate::support::*;

#[test]
fn the_schema_refuses_what_it_can_and_names_the_field() {
    for (changes, field) in [
        ("mode: Fix", "spec.mode"),
        ("limits: {maxDisrupted: 150%}", "spec.limits.maxDisrupted"),
        ("limits: {maxQuarantined: -1}", "spec.limits.maxQuarantined"),
        ("repair: {steps: [{action: Reboot, timeout: soon}]}", "spec.repair.steps[0].timeout"),
        ("repair: {steps: [{action: Kick}]}", "spec.repair.steps[0].action"),
        ("ruleSets: [{name: a, match: 'true', taint: {key: k, effect: Never}}]", "spec.ruleSets[0].taint.effect"),
        ("validation: {retainTaint: true}", "spec.validation.retainTaint"),
    ] {
        let mut policy = sickbay("HealthPolicy", "refused");
        policy["spec"] = yaml(changes);
        let error = shared_cluster().try_apply(&policy).unwrap_err().to_string();
        assert!(error.contains(field), "{changes}: {error}");
    }
}

#[test]
fn an_invalid_policy_names_its_fields_and_changes_no_node_until_it_is_fixed() {
    let scenario = Scenario::new(
        "invalid",
        "ruleSets: [{name: a, match: fault.fatl}, {name: b, match: 'true', taint: {key: no spaces}}]",
    );
    let node = scenario.node("a");
    node.log(&xid(79));
    node.await_report(|report| !report.faults.is_empty());
    let (valid, problems) = condition(&scenario.await_status("the verdict", |_| true), "Valid");
    assert_eq!(valid, "False");
    assert!(
        problems.contains("spec.ruleSets[0].match") && problems.contains("spec.ruleSets[1].taint.key"),
        "{problems}"
    );
    scenario.await_controller_idle();
    assert!(node.sessions().is_empty());
    node.assert_never_isolated();

    scenario.edit_policy("ruleSets: [{name: a, match: fault.fatal}]");
    node.assert_recovered(1);
}

#[test]
fn a_taint_only_policy_that_drops_its_taints_is_warned() {
    let scenario = Scenario::new("warned", "validation: {retainTaints: null}");
    let _node = scenario.node("a");
    scenario.await_status("the warning", |status| condition(status, "Warning").1.contains("retainTaints"));
    scenario.edit_policy("validation: {retainTaints: true}");
    scenario.await_status("no warning", |status| condition(status, "Warning").0 == "False");
}

#[test]
fn an_evaluation_error_is_listed_only_while_it_lasts() {
    let scenario =
        Scenario::new("erring", r#"ruleSets: [{name: a, match: "node.labels['pool'] == 'a' && fault.fatal"}]"#);
    let node = scenario.node("a");
    node.log(&xid(79));
    let status = scenario.await_status("the error", |status| status.failed_node_count == 1);
    assert!(status.failed_nodes[0].node_name == node.name && status.failed_nodes[0].message.contains("pool"));
    node.label(json!({"pool": "b"}));
    scenario.await_status("the error to go", |status| status.failed_nodes.is_empty());
    node.assert_never_isolated();
}

#[test]
fn of_overlapping_policies_the_highest_priority_acts_alone() {
    let scenario = Scenario::new("overlap", "{}");
    let mut cautious = yaml(EXAMPLE_POLICY);
    let spec = json!({"priority": 1, "mode": "Observe", "nodeSelector": {"matchLabels": {"scenario": "overlap"}}});
    merge(&mut cautious, &json!({"metadata": {"name": "overlap-cautious"}, "spec": spec}));
    scenario.cluster.apply(&cautious);
    let node = scenario.node("a");
    scenario.run_pod("bystander", &node, "{}");
    node.log(&xid(79));
    let status = node.await_reason(Phase::Pending, "Observing");
    assert_eq!(status.policy, "overlap-cautious");
    assert!(
        status
            .message
            .contains("would taint the node sickbay.dev/quarantined=fault:NoSchedule, then drain it, Reboot it")
    );
    scenario.await_controller_idle();
    node.assert_never_isolated();
    assert!(scenario.is_untouched("bystander") && node.reboot_commands() == 0);

    scenario.cluster.delete(&cautious);
    node.await_session("the bolder policy's repair", |it| it.policy == "overlap" && it.phase == Phase::Closed);
    assert_eq!(node.reboot_commands(), 1);
}
