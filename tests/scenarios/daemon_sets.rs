//! The DaemonSets that a GPU node needs back after its repair, under the real DaemonSet controller.

use kube::ResourceExt;
use serde_json::json;
use sickbay_api::{keys::QUARANTINE_TAINT, quarantine::Phase};
use sickbay_tests::{eventually, machine::xid};

use crate::support::*;

#[test]
fn a_repair_is_held_until_the_device_plugin_could_come_back() {
    let scenario = Scenario::new("shut-out", "isolation: Taint");
    let node = scenario.nodes(&[("a", json!({"nvidia.com/gpu.deploy.device-plugin": "true"}))]).remove(0);
    let gpu_only = json!({"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"});
    let set = operand(&scenario, "device-plugin", json!([gpu_only]));
    scenario.cluster.apply(&set);
    let plugin = eventually("the plugin", || scenario.running_pods("device-plugin").pop());
    scenario.await_status("the warning", |status| condition(status, "Warning").1.contains("shut-out/device-plugin"));
    node.assert_never_isolated();

    node.log(&xid(79));
    let message = node.await_reason(Phase::Held, "DaemonSetShutOut").message;
    assert!(message.contains("shut-out/device-plugin") && message.contains("daemonsets.tolerations"), "{message}");
    // The real DaemonSet controller agrees: it does not replace the pod.
    scenario.cluster.delete(&scenario.pod_target(&plugin.name_any()));
    eventually("the DaemonSet to give the node up", || {
        let status = scenario.cluster.get(&set).unwrap()["status"].take();
        (status["desiredNumberScheduled"].as_u64(), status["numberMisscheduled"].as_u64()) == (Some(0), Some(0))
    });
    assert_eq!(node.reboot_commands(), 0);

    node.behaviour().holds_tests = true;
    scenario.cluster.apply(&operand(
        &scenario,
        "device-plugin",
        json!([gpu_only, {"key": QUARANTINE_TAINT, "operator": "Exists"}]),
    ));
    node.await_test();
    eventually("the plugin's return under the taint", || scenario.running_pods("device-plugin").len() == 1);
    node.behaviour().holds_tests = false;
    node.assert_recovered(1);
}
