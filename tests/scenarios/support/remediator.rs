//! The kinds, rights and template of an outside remediator, for a policy whose ladder calls it.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use sickbay_tests::{
    cluster::{Cluster, object},
    eventually,
};

use super::{Scenario, TestNode, loose_crd};

pub const GROUP: &str = "remediator.example.test";
pub const API: &str = "remediator.example.test/v1alpha1";

/// What a remediator's own install brings: its kinds, and the rights that it grants to whoever calls it.
pub fn install_remediator(cluster: &Cluster) {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _turn = INSTALLING.lock().unwrap();
    let mut role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "cure-callers");
    if cluster.get(&role).is_none() {
        ["Cure", "CureTemplate"].iter().for_each(|kind| cluster.add_crd(&loose_crd(GROUP, kind, "Namespaced")));
        role["metadata"]["labels"] = json!({"rbac.ext-remediation/aggregate-to-ext-remediation": "true"});
        role["rules"] = json!([
            {"apiGroups": [GROUP], "resources": ["curetemplates"], "verbs": ["get"]},
            {"apiGroups": [GROUP], "resources": ["cures"], "verbs": ["get", "list", "watch", "create", "update", "patch", "delete"]},
        ]);
        cluster.apply(&role);
    }
}

pub fn scenario_on(cluster: Arc<Cluster>, name: &str, more_steps: &str) -> (Scenario, TestNode) {
    install_remediator(&cluster);
    let step = json!({"action": "External", "template": {"apiVersion": API, "kind": "CureTemplate", "namespace": name, "name": "fence"}});
    let scenario = Scenario::on(cluster, name, &format!("repair: {{steps: [{step}{more_steps}]}}"));
    let mut template = object(API, "CureTemplate", &format!("{name}/fence"));
    template["spec"] = json!({"template": {"spec": {"agent": "fence_ipmilan"}}});
    scenario.cluster.apply(&template);
    let node = scenario.node("a");
    (scenario, node)
}

pub fn cure(scenario: &Scenario, node: &TestNode) -> Value {
    object(API, "Cure", &format!("{}/{}", scenario.name, node.name))
}

pub fn await_cure(scenario: &Scenario, node: &TestNode) -> Value {
    eventually("the remediation", || scenario.cluster.get(&cure(scenario, node)))
}
