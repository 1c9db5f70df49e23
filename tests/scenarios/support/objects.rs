//! Manifests that several scenarios need.

use serde_json::{Value, json};
use sickbay_tests::cluster::object;

use super::Scenario;

/// A CRD that takes any fields, for standing in for another project's kind.
pub fn loose_crd(group: &str, kind: &str, scope: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1alpha1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let mut crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}"));
    crd["spec"] =
        json!({"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]});
    crd
}

/// A DaemonSet in the scenario's namespace, as the GPU Operator makes them.
pub fn operand(scenario: &Scenario, client: &str, tolerations: Value) -> Value {
    let mut set = object("apps/v1", "DaemonSet", &format!("{}/{client}", scenario.name));
    let pod = json!({
        "nodeSelector": {"scenario": scenario.name, format!("nvidia.com/gpu.deploy.{client}"): "true"},
        "tolerations": tolerations,
        "containers": [{"name": "operand", "image": "example.test/operand:1"}],
    });
    set["spec"] = json!({"selector": {"matchLabels": {"app": client}}, "template": {"metadata": {"labels": {"app": client}}, "spec": pod}});
    set
}

/// The lease that the controllers elect their leader by.
pub fn controller_lease() -> Value {
    object("coordination.k8s.io/v1", "Lease", "sickbay/sickbay-controller")
}
