//! ReplaceNode with the chart's own rights. The test plays each platform, by what its source or its manual says.

use std::{
    process::Command,
    sync::{Arc, LazyLock},
};

use k8s_openapi::api::core::v1::Node;
use kube::{
    ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
    core::Request,
};
use serde_json::{Value, json};
use sickbay_api::{
    policy::RepairAction::ReplaceNode,
    quarantine::{
        AttemptResult::{Failed, Succeeded},
        Outcome, Phase,
    },
};
use sickbay_tests::{
    RUNTIME,
    access::connect,
    cluster::{Cluster, object},
    eventually,
    machine::xid,
    read,
    tools::{output, render},
};

use crate::support::{
    terminal::{run, until_it_says},
    *,
};

/// A kernel line whose fault needs a part.
const WORN_OUT: &str = "NEURON_HW_ERR=HBM_UNCORRECTABLE_ERROR instance-id=i-1 nd-id=3 action=TERMINATE_INSTANCE";
const GKE_REQUEST: &str = "cloud.google.com/fault-behavior";
const GKE_STATUS: &str = "cloud.google.com/report-and-replace-status";
const HYPERPOD: &str = "sagemaker.amazonaws.com/node-health-status";
const REMEDIATE: &str = "cluster.x-k8s.io/remediate-machine";
const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
const MACHINES: &str = "/apis/cluster.x-k8s.io/v1beta2/namespaces/machines/machines";
const EVERY_PLATFORM: &str = "replaceNode: {karpenter: {nodePools: [gpu]}, clusterAPI: {namespaces: [machines]},
    gke: true, hyperPod: true, eks: true}";

fn ladder(platform: &str) -> String {
    let replace = json!({"action": "ReplaceNode", "replace": {"platform": platform, "maxPerDay": 9}});
    json!({"repair": {"holdAutoscaler": true, "steps": [{"action": "Reboot"}, replace]}}).to_string()
}

fn claim(name: &str, pool: &str, provider_id: &str) -> Value {
    let mut claim = object("karpenter.sh/v1", "NodeClaim", name);
    claim["metadata"]["labels"] = json!({"karpenter.sh/nodepool": pool});
    claim["metadata"]["finalizers"] = json!(["karpenter.sh/termination"]);
    claim["spec"] =
        json!({"nodeClassRef": {"group": "example.test", "kind": "Class", "name": "c"}, "requirements": []});
    CRDS.apply(&claim);
    CRDS.patch(&claim, &json!({"status": {"nodeName": name, "providerID": provider_id}}))
}

fn machine(name: &str, labels: &Value, provider_id: &str) -> Value {
    let mut machine = object("cluster.x-k8s.io/v1beta2", "Machine", &format!("machines/{name}"));
    machine["metadata"]["labels"] = labels.clone();
    machine["spec"] = json!({
        "clusterName": "c", "providerID": provider_id, "bootstrap": {"dataSecretName": "s"},
        "infrastructureRef": {"apiGroup": "example.test", "kind": "Host", "name": name},
    });
    CRDS.apply(&machine);
    CRDS.patch(&machine, &json!({"status": {"nodeRef": {"name": name}}}))
}

/// The controller's write as a dry run: a merge patch, or else a deletion. Gives the refusal, if there is one.
fn refusal(collection: &str, name: &str, patch: Option<Value>) -> Option<String> {
    let request = match patch {
        Some(patch) if patch.get("status").is_some() => {
            let options = PatchParams::default().dry_run();
            Request::new(collection).patch_subresource("status", name, &options, &Patch::Merge(patch))
        }
        Some(patch) => Request::new(collection).patch(name, &PatchParams::default().dry_run(), &Patch::Merge(patch)),
        None => Request::new(collection).delete(name, &DeleteParams::default().dry_run()),
    };
    let controller = connect(&CRDS.controller_kubeconfig());
    RUNTIME.block_on(controller.request_text(request.unwrap())).err().map(|error| error.to_string())
}

/// What the API server says to each platform's request about this name.
fn refusals(name: &str) -> [Option<String>; 5] {
    let on_node = |patch| refusal("/api/v1/nodes", name, Some(patch));
    [
        refusal(CLAIMS, name, None),
        refusal(MACHINES, name, Some(json!({"metadata": {"annotations": {REMEDIATE: ""}}}))),
        on_node(json!({"metadata": {"labels": {GKE_REQUEST: "XID"}}})),
        on_node(json!({"metadata": {"labels": {HYPERPOD: "UnschedulablePendingReplacement"}}})),
        on_node(json!({"status": {"conditions": [{"type": "AcceleratedHardwareReady", "status": "False"}]}})),
    ]
}

static CRDS: LazyLock<Arc<Cluster>> = LazyLock::new(|| {
    let cluster = shared_cluster();
    let kinds =
        [("karpenter.sh", "NodeClaim", "Cluster", "v1"), ("cluster.x-k8s.io", "Machine", "Namespaced", "v1beta2")];
    for (group, kind, scope, version) in kinds {
        let mut crd = loose_crd(group, kind, scope);
        crd["spec"]["versions"][0]["name"] = version.into();
        cluster.add_crd(&crd);
    }
    cluster.add_namespace("machines");
    cluster
});

/// Grants every right, once it has seen that the default install has none.
static GRANTED: LazyLock<Arc<Cluster>> = LazyLock::new(|| {
    let cluster = CRDS.clone();
    let scenario = Scenario::new("no-right", &ladder("GKE"));
    let node = scenario.node("a");
    node.log(&xid(NO_POWER));
    node.await_reason(Phase::Held, "NeedsInspection");
    claim(&node.name, "gpu", "id");
    machine(&node.name, &json!({}), "id");
    assert_eq!(refusals(&node.name).map(|it| it.is_some()), [true; 5]);
    let lack = "HealthPolicy no-right has nodes replaced by GKE, but the controller has no right to ask it";
    assert!(until_it_says(&cluster, "doctor", lack).text.contains("replaceNode.gke"));

    let names = ["sickbay-controller-replace", "sickbay-karpenter", "sickbay-cluster-api"];
    let objects = render(EVERY_PLATFORM).unwrap();
    objects
        .iter()
        .filter(|it| names.iter().any(|name| it["metadata"]["name"] == *name))
        .for_each(|it| drop(cluster.apply(it)));
    eventually("the rights", || refusals(&node.name) == [const { None }; 5]);
    until_it_says(&cluster, "doctor", "HealthPolicy no-right has nodes replaced by GKE, and the chart allows that");
    cluster
});

fn scenario(name: &str, platform: &str, labels: Value) -> (Scenario, TestNode) {
    let scenario = Scenario::on(GRANTED.clone(), name, &ladder(platform));
    let node = scenario.nodes(&[("a", labels)]).remove(0);
    scenario.cluster.patch(&node.target(), &json!({"spec": {"providerID": format!("aws:///{}", node.name)}}));
    (scenario, node)
}

fn await_label(node: &TestNode, key: &str, value: &str) {
    node.await_node(key, |it| it.labels().get(key).is_some_and(|found| found == value));
}

/// The machine is switched off for good, and its Node is deleted.
fn take_away(node: &TestNode) {
    node.behaviour().stays_down = true;
    node.power_off();
    node.cluster.delete(&node.target());
    node.await_reason(Phase::Repairing, "NodeBeingReplaced");
}

#[test]
fn the_rights_reach_no_further_than_the_request() {
    let (_scenario, node) = scenario("narrow", "GKE", json!({}));
    claim(&node.name, "cpu", "id");
    machine(&node.name, &json!({"cluster.x-k8s.io/control-plane": ""}), "id");
    let mut refused = refusals(&node.name).to_vec();
    machine("narrow-worker", &json!({}), "id");
    let changes = [
        json!({"spec": {"version": "v1.0.0"}}),
        json!({"metadata": {"labels": {"a": "b"}}}),
        json!({"metadata": {"finalizers": ["example.test/a"]}}),
        json!({"metadata": {"annotations": {REMEDIATE: "", "cluster.x-k8s.io/paused": ""}}}),
    ];
    refused.extend(changes.map(|change| refusal(MACHINES, "narrow-worker", Some(change))));
    assert!(refused.iter().all(|it| it.as_ref().is_some_and(|it| it.contains("the controller may"))), "{refused:#?}");
}

#[test]
fn the_manuals_trial_deletes_the_claim_and_the_slot_is_held_until_another_node_joins() {
    let (scenario, node) = scenario("karpenter", "Karpenter", json!({}));
    let cluster = &scenario.cluster;
    let claim = claim(&node.name, "gpu", &format!("aws:///{}", node.name));
    let owner = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "name": node.name, "uid": claim["metadata"]["uid"]});
    cluster.patch(&node.target(), &json!({"metadata": {"ownerReferences": [owner]}}));
    scenario.run_pod("work", &node, "{}");
    let manual = read("docs/repairs.md");
    let trial = manual.split("\n\n").find(|block| block.trim_start().starts_with("kubectl patch")).unwrap();
    let trial = trial.replace("NODE", &node.name).replace("healthpolicy gpu", "healthpolicy karpenter");
    let trial = trial.replace("kubectl", &Cluster::kubectl());
    output(
        Command::new("sh")
            .args(["-ec", &trial])
            .env("KUBECONFIG", cluster.kubeconfig())
            .env("HOME", cluster.sandbox.path("")),
    );
    until_it_says(cluster, &format!("explain {}", node.name), "AwaitingApproval");
    run(cluster, &format!("approve {}", node.name)).says(0, &[]);
    eventually("the claim's deletion", || cluster.get(&claim).unwrap()["metadata"].get("deletionTimestamp").is_some());
    assert_eq!((cluster.get(&scenario.pod_target("work")), node.reboot_commands()), (None, 0));
    take_away(&node);
    cluster.patch(&claim, &json!({"metadata": {"finalizers": []}}));
    node.await_session("the claim to be gone", |status| status.message.contains("waiting for another node"));
    scenario.await_status("the slots to be held", |status| {
        (status.nodes, status.quarantined, status.disrupted) == (0, 1, 1)
    });
    let _next = scenario.node("b");
    assert_eq!(attempts(&node.await_outcome(Outcome::Replaced)), [(ReplaceNode, Succeeded)]);
    run(cluster, &format!("history {}", node.name)).says(0, &["Replaced", "ReplaceNode"]);
}

#[test]
fn cluster_api_brings_a_namesake_which_is_isolated_and_tested() {
    let (scenario, node) = scenario("capi", "ClusterAPI", json!({}));
    let (cluster, old) = (&scenario.cluster, node.node().uid());
    let machine = machine(&node.name, &json!({}), &format!("aws:///{}", node.name));
    let annotations = json!({"cluster.x-k8s.io/machine": node.name, "cluster.x-k8s.io/cluster-namespace": "machines"});
    cluster.patch(&node.target(), &json!({"metadata": {"annotations": annotations}}));
    node.log(WORN_OUT);
    eventually("the request", || cluster.get(&machine).unwrap()["metadata"]["annotations"].get(REMEDIATE).is_some());
    let now = format!("{:.0}", jiff::Timestamp::now());
    let taken = json!({"type": "OwnerRemediated", "status": "False", "reason": "WaitingForRemediation", "message": "", "lastTransitionTime": now});
    cluster.patch(&machine, &json!({"status": {"conditions": [taken]}}));
    node.await_session("the owner's word", |status| status.message.contains("WaitingForRemediation"));
    take_away(&node);
    cluster.delete(&machine);

    std::fs::remove_dir_all(node.state_directory()).unwrap();
    node.register(&node.labels);
    node.await_node("the new Node's isolation", is_quarantined);
    scenario.add_pod("work", &node, "{}");
    node.behaviour().holds_tests = true;
    node.behaviour().stays_down = false;
    node.await_test();
    assert!(scenario.pod("work").unwrap().spec.as_ref().unwrap().node_name.is_none());
    node.behaviour().holds_tests = false;
    let status = node.await_outcome(Outcome::Replaced);
    assert!(Some(&status.node_uid) != old.as_ref() && node.sessions().len() == 1);
    scenario.await_running("work");
}

#[test]
fn gke_removes_its_label_after_a_failure_and_after_a_success() {
    let (_scenario, node) = scenario("gke", "GKE", json!({"cloud.google.com/gke-nodepool": "a3"}));
    // The fault comes back with every boot of this host, so the ladder is climbed.
    node.behaviour().boot_log = vec![xid(79)];
    node.log(&xid(79));
    await_label(&node, GKE_REQUEST, "XID");
    assert!(node.node().annotations()["cloud.google.com/fault-description"].contains("Xid 79"));
    node.label(json!({GKE_REQUEST: null, GKE_STATUS: "OperationFAILED"}));
    assert!(node.await_reason(Phase::Held, "ReplaceNodeFailed").message.contains("OperationFAILED"));

    node.ask("retry: true");
    await_label(&node, GKE_REQUEST, "XID");
    node.label(json!({GKE_REQUEST: null, GKE_STATUS: "OperationDONE"}));
    node.await_session("GKE's word", |status| status.message.contains("waiting for the new one's agent"));
    node.behaviour().boot_log.clear();
    node.power_off();
    let mut replacements = attempts(&node.await_outcome(Outcome::Replaced));
    replacements.retain(|(action, _)| *action == ReplaceNode);
    assert_eq!((replacements, node.taint_changes().len()), (vec![(ReplaceNode, Failed), (ReplaceNode, Succeeded)], 2));
}

#[test]
fn a_request_that_hyperpod_ignores_is_taken_back_at_a_persons_word() {
    let (scenario, node) = scenario("hyperpod", "HyperPod", json!({HYPERPOD: "Schedulable"}));
    node.log(WORN_OUT);
    await_label(&node, HYPERPOD, "UnschedulablePendingReplacement");
    node.await_session("the request to be seen", |status| status.message.contains("waiting for HyperPod"));
    node.age_attempt("2s", "1s");
    node.await_reason(Phase::Held, "ReplacementOverdue");
    run(&scenario.cluster, &format!("release {} --now --yes --wait", node.name)).says(0, &["Closed"]);
    let after = node.node();
    assert!(after.labels()[HYPERPOD] == "Schedulable" && !is_quarantined(&after));
}

#[test]
fn the_condition_for_eks_outlasts_its_agents_heartbeat() {
    let (scenario, node) = scenario("eks", "EKS", json!({}));
    let since = |node: &Node| {
        let conditions = node.status.as_ref()?.conditions.as_ref()?;
        let ours = conditions.iter().find(|it| it.type_ == "AcceleratedHardwareReady" && it.status == "False")?;
        ours.last_transition_time.clone()
    };
    node.log(WORN_OUT);
    let first = eventually("the condition", || since(&node.node()));
    node.await_session("the request to be seen", |status| status.message.contains("waiting for EKS"));
    node.set_condition("AcceleratedHardwareReady", "True", jiff::Timestamp::UNIX_EPOCH);
    assert_eq!(eventually("the condition to be back", || since(&node.node())), first);
    take_away(&node);
    let _next = scenario.node("b");
    node.await_outcome(Outcome::Replaced);
}
