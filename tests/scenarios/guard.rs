//! Holding a node by a guarded cordon, with the real admission policy and the real DaemonSet controller.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    time::Duration,
};

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use sickbay_api::{
    keys::{GUARD_POLICY, HELD_LABEL, UPGRADE_KEEPS_CORDON_ANNOTATION},
    quarantine::{HeldBy, Outcome, Phase},
};
use sickbay_tests::{RUNTIME, cluster::object, eventually, history::version, machine::xid};

use crate::support::{terminal::run, *};

const OPERANDS: [&str; 2] = ["driver", "device-plugin"];

/// A node with operands that tolerate what the GPU Operator's do by default.
fn under_gpu_operator(scenario: &Scenario) -> TestNode {
    let labels = Value::from_iter(OPERANDS.map(|name| (format!("nvidia.com/gpu.deploy.{name}"), "true")));
    let node = scenario.nodes(&[("a", labels)]).remove(0);
    for name in OPERANDS {
        let gpu_only = json!([{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]);
        scenario.cluster.apply(&operand(scenario, name, gpu_only));
    }
    eventually("the operands", || OPERANDS.iter().all(|name| scenario.running_pods(name).len() == 1));
    scenario.await_controller_idle();
    node
}

fn is_held(node: &Node) -> bool {
    node.labels().contains_key(HELD_LABEL)
}

/// A graceful shutdown leaves every pod Failed, so each DaemonSet has to make a new one.
fn fail_pods(scenario: &Scenario) -> Vec<String> {
    let pods = Api::<Pod>::namespaced(scenario.cluster.client(), &scenario.name);
    let failed = Patch::Merge(json!({"status": {"phase": "Failed", "reason": "Terminated"}}));
    let running = OPERANDS.iter().flat_map(|name| scenario.running_pods(name));
    let fail = |name: String| RUNTIME.block_on(pods.patch_status(&name, &PatchParams::default(), &failed)).unwrap();
    running.map(|pod| fail(pod.name_any()).uid().unwrap()).collect()
}

#[test]
fn a_node_is_repaired_beside_operands_that_tolerate_no_taint_of_ours_while_someone_keeps_uncordoning_it() {
    let scenario = Scenario::new("guarded", "{}");
    let node = under_gpu_operator(&scenario);
    scenario.run_pod("victim", &node, "{}");
    (node.behaviour().stays_down, node.behaviour().holds_tests) = (true, true);
    let (done, refusals) = (AtomicBool::new(false), AtomicUsize::new(0));
    std::thread::scope(|threads| {
        let _stop = SetOnDrop(&done);
        threads.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                refusals.fetch_add(node.try_uncordon().is_err().into(), Ordering::Relaxed);
                std::thread::sleep(Duration::from_millis(40));
            }
        });
        node.log(&xid(79));
        eventually("the shutdown", || !node.is_up());
        assert!(scenario.pod("victim").is_none());
        scenario.add_pod("waiting", &node, "{}");
        let before = fail_pods(&scenario);
        (node.behaviour().hides_gpus, node.behaviour().stays_down) = (true, false);
        eventually("the operands' return", || {
            let is_back = |name| scenario.running_pods(name).iter().any(|pod| !before.contains(&pod.uid().unwrap()));
            OPERANDS.into_iter().all(is_back)
        });
        node.behaviour().hides_gpus = false;
        node.await_test();

        let so_far = refusals.load(Ordering::Relaxed);
        eventually("another refusal", || refusals.load(Ordering::Relaxed) > so_far);
        run(&scenario.cluster, "explain guarded-a").says(0, &["Held by:", "a guarded cordon, with no taint"]);
        let status = run(&scenario.cluster, "status -l scenario=guarded -o json").json();
        assert_eq!(status["sessions"][0]["heldBy"], "Cordon");
        node.behaviour().holds_tests = false;
        node.await_outcome(Outcome::Recovered);
    });
    assert_eq!((node.sessions().len(), node.reboot_commands()), (1, 1));

    let versions = node.versions();
    assert!(versions.iter().all(|it| is_cordoned(it) == is_held(it) && !is_quarantined(it)));
    let changes: Vec<_> = versions.windows(2).filter(|pair| is_cordoned(&pair[0]) != is_cordoned(&pair[1])).collect();
    let [_, [_, released]] = changes[..] else { panic!("the cordon changed {} times", changes.len()) };
    assert!(version(node.requests()[0].as_ref()) < version(released.as_ref()), "released before the pass");
    scenario.await_running("waiting");
    let is_bound =
        |pod: &Pod| pod.name_any() == "waiting" && pod.spec.as_ref().unwrap().node_name == Some(node.name.clone());
    assert!(version(scenario.cluster.pods.versions(is_bound)[0].as_ref()) > version(released.as_ref()));
}

#[test]
fn the_guard_refuses_only_an_uncordon_that_keeps_the_label_and_says_how_to_release_the_node() {
    let scenario = Scenario::new("guard-rules", "{mode: Isolate, isolation: Cordon}");
    let node = scenario.node("a");
    node.log(&xid(79));
    node.await_reason(Phase::Held, "RepairNotEnabled");
    let refusal = node.try_uncordon().unwrap_err().to_string();
    assert!(refusal.contains("sickbay release guard-rules-a"), "{refusal}");
    assert!(scenario.cluster.try_patch(&node.target(), &json!({"spec": {"unschedulable": null}})).is_err());
    node.label(json!({"example.test/other": "label"}));
    node.taint("example.test/other", "");

    // The way out in an emergency. The controller is up here, so it puts both back.
    let emergency = json!({"metadata": {"labels": {HELD_LABEL: null}}, "spec": {"unschedulable": false}});
    scenario.cluster.patch(&node.target(), &emergency);
    assert!(scenario.await_event(&node.name, "IsolationRestored").contains("guarded cordon"));
    node.await_node("the cordon's return", |it| is_cordoned(it) && is_held(it));

    // In the middle of a driver upgrade that found our cordon, the release leaves the cordon for the operator to lift.
    let upgrading = json!({"metadata": {
        "labels": {"nvidia.com/gpu-driver-upgrade-state": "pod-restart-required"},
        "annotations": {UPGRADE_KEEPS_CORDON_ANNOTATION: "true"},
    }});
    scenario.cluster.patch(&node.target(), &upgrading);
    run(&scenario.cluster, "release guard-rules-a --now --wait").says(0, &["Closed", "it stays cordoned until"]);
    let released = node.node();
    assert!(is_cordoned(&released) && !is_held(&released), "{}", json!(released));
    assert!(!json!(released.metadata.annotations).to_string().contains("nvidia.com"));
    node.try_uncordon().unwrap();
}

#[test]
fn where_the_guard_is_not_in_force_the_taint_stays_and_the_session_says_why() {
    let scenario = Scenario::new("unguarded", "{}");
    let node = under_gpu_operator(&scenario);
    // Other scenarios share this cluster, so the binding passes over only this one's nodes.
    let binding = object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", GUARD_POLICY);
    let others = json!({"matchExpressions": [{"key": "scenario", "operator": "NotIn", "values": ["unguarded"]}]});
    scenario.cluster.patch(&binding, &json!({"spec": {"matchResources": {"objectSelector": others}}}));
    let label_alone = json!({"metadata": {"labels": {HELD_LABEL: "true"}}});
    eventually("the guard to go", || scenario.cluster.try_patch(&node.target(), &label_alone).is_ok());
    node.label(json!({HELD_LABEL: null}));

    node.log(&xid(79));
    let status = node.await_reason(Phase::Held, "DaemonSetShutOut");
    assert!(status.message.contains("sickbay-guard, is not in force"), "{}", status.message);
    assert_eq!(status.isolation.map(|it| (it.held_by, it.guarded)), Some((HeldBy::Taint, Some(false))));
    node.try_uncordon().unwrap();
    node.await_node("the cordon's return", is_cordoned);
    node.assert_isolated_without_a_gap();
    assert_eq!(node.reboot_commands(), 0);
    run(&scenario.cluster, "release unguarded-a --now --wait").says(0, &["Closed"]);
}
