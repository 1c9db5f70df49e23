//! `sickbay pause` and `sickbay doctor`. Both bear on the whole fleet, so they get a cluster of their own.

use serde_json::json;
use sickbay_api::quarantine::Phase;
use sickbay_tests::{
    cluster::{Cluster, NAMESPACE, object, sickbay},
    eventually,
    machine::xid,
    yaml,
};

use crate::support::{
    terminal::{run, until_it_says},
    *,
};

const DEVICE_PLUGIN: &str = r#"
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nvidia-device-plugin-daemonset, namespace: fleet}
spec:
  selector: {matchLabels: {app: plugin}}
  template:
    metadata: {labels: {app: plugin}}
    spec:
      nodeSelector: {nvidia.com/gpu.deploy.device-plugin: "true"}
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers: [{name: plugin, image: example.test/plugin:1}]
"#;

#[test]
fn pause_and_doctor_tell_the_truth_from_install_to_uninstall() {
    let scenario = Scenario::on(Cluster::start(), "fleet", "{mode: Isolate, isolation: Taint}");
    let cluster = &scenario.cluster;
    let node = scenario.nodes(&[("a", json!({"nvidia.com/gpu.deploy.device-plugin": "true"}))]).remove(0);
    let _other = Scenario::on(cluster.clone(), "other", "{}");

    run(cluster, "pause --policy fleat").says(2, &["no HealthPolicy named fleat"]);
    run(cluster, "pause -n default --timeout 1s").says(1, &["no controller confirmed it"]);
    run(cluster, "pause -r upgrade").says(0, &["Paused: fleet, other"]);
    run(cluster, "pause --policy other --allow-isolation").says(0, &["still does"]);
    run(cluster, "resume --policy other").says(0, &["Resumed: other"]);
    node.log(&xid(NO_POWER));
    node.await_reason(Phase::Pending, "Paused");
    run(cluster, "status").says(0, &["fleet: paused for", "upgrade, by "]);
    node.assert_never_isolated();
    run(cluster, "resume -r done").says(0, &["Resumed: fleet, other"]);
    assert!(scenario.await_event("sickbay-pause", "Resumed").starts_with("resumed by "));
    node.await_reason(Phase::Held, "NeedsInspection");

    // Creation times are in whole seconds, and a policy from the pause's own second counts as made during it.
    let made_at = cluster.policies.get("fleet").unwrap().metadata.creation_timestamp.clone().unwrap().0;
    eventually("the next second", || jiff::Timestamp::now().as_second() > made_at.as_second());
    run(cluster, "pause --policy other").says(0, &["Paused: other"]);
    cluster.delete(&sickbay("HealthPolicy", "other"));
    let renamed = Scenario::on(cluster.clone(), "renamed", "{}");
    renamed.await_status("the pause", |status| condition(status, "Paused").0 == "True");
    run(cluster, "resume --policy renamed").says(0, &["Resumed: renamed"]);
    assert_eq!(cluster.get(&object("v1", "ConfigMap", "sickbay/sickbay-pause")), None);

    run(cluster, "doctor").says(0, &["no lease in namespace sickbay to show"]);
    cluster.start_controller(&["--leader-elect"]);
    until_it_says(cluster, "doctor", "leads").says(
        0,
        &["up to date", "to its own node", "refuses to uncordon", "fleet-a: held by a taint", "from 1 of 1 node"],
    );
    let mut plugin = yaml(DEVICE_PLUGIN);
    cluster.apply(&plugin);
    let mut bare = object("v1", "Node", "bare");
    bare["metadata"]["labels"] = json!({"scenario": "fleet", "nvidia.com/gpu.present": "true"});
    cluster.apply(&bare);
    run(cluster, "doctor").says(1, &["none has ever reported from bare", "would not come back"]);
    let crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "quarantines.sickbay.dev");
    let mut versions = cluster.get(&crd).unwrap()["spec"]["versions"].take();
    let current = versions.clone();
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]
        .as_object_mut()
        .unwrap()
        .remove("conditions");
    cluster.patch(&crd, &json!({"spec": {"versions": versions}}));
    run(cluster, "doctor").says(1, &["quarantines.sickbay.dev is older"]);
    // Each edit makes the controller write the status, from which the API server now drops a field.
    eventually("the controller to say why it cannot store the session", || {
        node.ask(&format!("reason: asked at {}", jiff::Timestamp::now().as_millisecond()));
        cluster.sandbox.log("sickbay-controller").contains("its CRD is older than this controller")
    });
    cluster.patch(&crd, &json!({"spec": {"versions": current}}));

    eventually("the condition", || node_conditions(&node).len() == 2);
    cluster.start_controller(&["--uninstall"]);
    eventually("the condition to go", || node_conditions(&node) == ["Ready Simulated"]);
    eventually("the finalizers to go", || node.sessions().iter().all(|it| it.metadata.finalizers.is_none()));
    cluster.kill_controller();
    let lease = object("coordination.k8s.io/v1", "Lease", &format!("{NAMESPACE}/sickbay-controller"));
    cluster.patch(&lease, &json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}));
    run(cluster, "doctor").says(1, &["last renewed its lease"]);
    run(cluster, "status").says(1, &["Nothing is being acted on", "0 need a person"]);
    for (_, crd) in sickbay_api::crds::all() {
        cluster.delete(&crd);
    }
    let before = until_it_says(cluster, "doctor", "Sickbay is not installed, so")
        .says(0, &["held by a guarded cordon", "GPU Operator's Helm values"]);
    until_it_says(cluster, "status", "Sickbay is not installed").says(2, &[]);

    // The values that it prints are the ones that let the taint be used.
    let printed: Vec<_> = before.text.lines().skip_while(|line| !line.ends_with("daemonsets:")).take(4).collect();
    let tolerations = yaml(&printed.join("\n"))["daemonsets"]["tolerations"].take();
    assert_eq!(tolerations[0]["key"], "nvidia.com/gpu");
    plugin["spec"]["template"]["spec"]["tolerations"] = tolerations;
    cluster.apply(&plugin);
    run(cluster, "doctor").says(0, &["none that a GPU node needs is shut out"]);
    let own_taint = EXAMPLE_POLICY.replace("sickbay.dev/quarantined", "example.test/own").replace("Auto", "Taint");
    let policy = cluster.sandbox.write("policy.yaml", own_taint);
    run(cluster, &format!("doctor --policy {policy}")).says(1, &["{key: example.test/own, operator: Exists"]);
}
