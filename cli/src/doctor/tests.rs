//! Snapshots of `doctor` before an install, and on a cluster that has one.

use insta::assert_snapshot;
use serde_json::{Value, from_value, json};

use super::*;
use crate::show::tests::{fill, fleet, now};
use sickbay_core::fleet::Fleet;

const DAEMON_SETS: &str = r#"
- metadata: {namespace: gpu-operator, name: nvidia-driver-daemonset}
  spec: &operand
    template:
      spec:
        nodeSelector: {nvidia.com/gpu.deploy.driver: "true"}
        tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}, {key: pool, value: "true"}]
- {metadata: {namespace: gpu-operator, name: nvidia-device-plugin-daemonset}, spec: *operand}
- metadata: {namespace: gpu-operator, name: gpu-operator-node-feature-discovery-worker}
- metadata: {namespace: network, name: mofed-ubuntu22}
- {metadata: {namespace: site, name: nvidia-tolerant}, spec: {template: {spec: {tolerations: [{operator: Exists}]}}}}
- metadata: {namespace: site, name: log-shipper}
"#;

fn shipped(kind: &str) -> Vec<Value> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(include_str!("../../../deploy/sickbay.yaml")).unwrap();
    objects.into_iter().filter(|it| it["kind"] == kind).collect()
}

fn installed(renewed: &str, action: &str) -> Facts {
    let lease = json!({
        "metadata": {"name": "sickbay-controller"},
        "spec": {"holderIdentity": "controller-0", "leaseDurationSeconds": 15, "renewTime": renewed},
    });
    let [policies, mut bindings] = ["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"].map(shipped);
    bindings.iter_mut().for_each(|binding| binding["spec"]["validationActions"] = json!([action]));
    Facts {
        version: (1, 34),
        crds: crds::all().into_iter().map(|(_, crd)| (crd.clone(), Ok(from_value(crd).unwrap()))).collect(),
        namespace: "sickbay".into(),
        lease: Ok(from_value(lease).unwrap()),
        admission: Ok((from_value(policies.into()).unwrap(), from_value(bindings.into()).unwrap())),
        own_objects: Ok(()),
        daemon_sets: Ok(()),
        gpu_operator: None,
        proposed: Vec::new(),
        fleet: fleet(),
    }
}

#[test]
fn before_an_install() {
    let mut facts = Facts { fleet: Fleet::default(), ..installed("2030-01-02T02:59:59Z", "Deny") };
    facts.crds.iter_mut().for_each(|(_, found)| *found = Ok(None));
    let node = json!([{"metadata": {"name": "gpu-1", "labels": {"nvidia.com/gpu.deploy.driver": "true"}}}]);
    fill(&mut facts.fleet, &node, Input::Node);
    fill(&mut facts.fleet, &serde_saphyr::from_str(DAEMON_SETS).unwrap(), Input::DaemonSet);
    assert_snapshot!(checks::page(&facts, now()).screen.plain());
}

#[test]
fn after_an_install() {
    assert_snapshot!(checks::page(&installed("2030-01-02T02:59:59Z", "Deny"), now()).screen.plain());
}

#[test]
fn a_stale_lease_a_binding_that_only_warns_and_a_refusal_are_not_health() {
    let facts =
        Facts { version: (1, 29), daemon_sets: Err("forbidden".into()), ..installed("2030-01-02T02:59:00Z", "Warn") };
    let checks = checks::page(&facts, now()).data["checks"].take();
    let level = |name: &str| checks.as_array().unwrap().iter().find(|it| it["check"] == name).unwrap()["level"].clone();
    assert_eq!(
        ["kubernetes", "controller", "admission", "guard", "daemonsets"].map(level),
        ["problem", "problem", "problem", "warning", "unknown"]
    );
}
