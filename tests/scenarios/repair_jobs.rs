//! The Job step under the real scheduler and admission. The test plays the site's container.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;
use sickbay_api::{
    keys::NODE_LABEL,
    policy::RepairAction::{Job, Reboot},
    quarantine::{
        AttemptResult::{Failed, Succeeded, TimedOut},
        Outcome, Phase,
    },
};
use sickbay_tests::{cluster::object, eventually, kubelet::STUCK, machine::xid, proxy::Fate};

use crate::support::*;

/// The pod keeps to the scenario's own nodes, since those of others come and go.
fn ladder(scenario: &str, job: &str) -> String {
    let template = format!("{{spec: {{nodeSelector: {{scenario: {scenario}}}}}}}");
    format!(
        "repair: {{steps: [{{action: Job, job: {{image: i, podTemplate: {template}, {job}}}}}, {{action: Reboot}}]}}"
    )
}

fn is_for(node: &TestNode, pod: &Pod) -> bool {
    pod.labels().get(NODE_LABEL) == Some(&node.name)
}

fn await_pod(node: &TestNode) -> Arc<Pod> {
    eventually("the repair's pod", || node.cluster.pods.live(|pod| is_for(node, pod) && is_running(pod)).pop())
}

fn target(pod: &Pod) -> serde_json::Value {
    object("v1", "Pod", &format!("sickbay/{}", pod.name_any()))
}

/// As the kubelet reports a container's end.
fn end(node: &TestNode, pod: &Pod, code: i32, reason: &str) {
    let state = json!({"running": null, "terminated": {"exitCode": code, "message": "calling\nthe API said 503"}});
    let container =
        json!({"name": "repair", "image": "i", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    let phase = if code == 0 { "Succeeded" } else { "Failed" };
    node.cluster
        .patch(&target(pod), &json!({"status": {"phase": phase, "reason": reason, "containerStatuses": [container]}}));
}

fn placed_on(pod: &Pod) -> Option<&String> {
    pod.spec.as_ref().unwrap().node_name.as_ref()
}

#[test]
fn a_job_runs_on_the_drained_node_under_its_taint_and_cordon() {
    let mut changes = ladder("flash", "onNode: true, reboots: true");
    changes.push_str(&format!("\n{CORDONING}"));
    let scenario = Scenario::new("flash", &changes);
    let node = scenario.node("a");
    scenario.run_pod("work", &node, "{}");
    node.log(&xid(79));
    let pod = await_pod(&node);
    assert_eq!((placed_on(&pod), scenario.cluster.get(&scenario.pod_target("work"))), (Some(&node.name), None));
    end(&node, &pod, 0, "");
    node.await_session("the exit to be seen", |status| status.message.contains("succeeded; waiting"));
    node.power_off();
    assert_eq!(attempts(&node.assert_recovered(0)), [(Job, Succeeded)]);
}

#[test]
fn a_job_keeps_off_its_node_and_a_timeout_stops_it_before_the_next_step() {
    // Even a pod that tolerates everything.
    let changes = ladder("ticket", "").replace("nodeSelector", "tolerations: [{operator: Exists}], nodeSelector");
    let scenario = Scenario::new("ticket", &changes);
    let node = scenario.node("a");
    node.log(&xid(79));
    node.await_session("the scheduler's verdict", |status| status.message.contains("nodes are available"));
    let other = scenario.node("b");
    let pod = await_pod(&node);
    assert_eq!(placed_on(&pod), Some(&other.name));

    node.await_session("the start to be seen", |status| status.message.ends_with("is running"));
    node.age_attempt("2s", "1s");
    eventually("the pod's deadline to be brought forward", || {
        scenario.cluster.get(&target(&pod)).unwrap()["spec"]["activeDeadlineSeconds"] == 1
    });
    assert_eq!(node.reboot_commands(), 0);
    end(&node, &pod, 143, "DeadlineExceeded");
    let status = node.assert_recovered(1);
    assert_eq!(attempts(&status), [(Job, TimedOut), (Reboot, Succeeded)]);
    assert!(status.repairs[0].message.ends_with("the API said 503"), "{}", status.repairs[0].message);
}

#[test]
fn lost_replies_a_crash_and_a_deletion_run_no_second_pod_and_a_release_waits_for_the_first() {
    let mut exclusive = Exclusive::new();
    let scenario = exclusive.scenario("once", &ladder("once", "onNode: true"));
    let node = scenario.node("a");
    exclusive.proxy.rule(|request| {
        let is_of_the_pod = request.is_write() && request.path.contains("/namespaces/sickbay/pods");
        if is_of_the_pod { Fate::LoseReply } else { Fate::Pass }
    });
    node.log(&xid(79));
    let pod = await_pod(&node);
    exclusive.start_controller(&[]);
    node.ask("release: Now");
    node.await_reason(Phase::Releasing, "RepairUnderWay");
    scenario.cluster.patch(&target(&pod), &json!({"metadata": {"annotations": {STUCK: ""}}}));
    scenario.cluster.delete(&target(&pod));
    node.await_reason(Phase::Releasing, "JobMayStillRun");
    node.assert_isolated_without_a_gap();
    scenario.cluster.patch(&target(&pod), &json!({"metadata": {"annotations": {STUCK: null}}}));
    assert_eq!(attempts(&node.await_outcome(Outcome::Released)), [(Job, Failed)]);
    let started = scenario.cluster.pods.versions(|it| is_for(&node, it) && placed_on(it).is_some());
    assert!(started.iter().all(|it| it.uid() == pod.uid()) && exclusive.proxy.count(Fate::LoseReply) >= 2);
}
