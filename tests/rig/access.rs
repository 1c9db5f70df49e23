//! The shipped RBAC and admission policies, and real credentials under them.

use std::fs;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, api::PostParams};
use serde_json::{Value, json};
use sickbay_api::keys::GUARD_POLICY;

use crate::{
    RUNTIME,
    cluster::{Cluster, NAMESPACE},
    eventually,
    pki::random_token,
    repository, yaml,
};

const ACCESS_KINDS: [&str; 8] = [
    "PriorityClass",
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "ClusterRole",
    "ClusterRoleBinding",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
];

/// The objects in a YAML stream.
pub fn documents(text: &str) -> Vec<Value> {
    text.split("\n---\n").map(yaml).filter(Value::is_object).collect()
}

pub fn connect(kubeconfig: &str) -> Client {
    RUNTIME.block_on(sickbay_runtime::connect(Some(kubeconfig.as_ref()))).unwrap()
}

impl Cluster {
    /// Returns once the admission policies are enforced.
    pub(crate) fn install_access(&self) {
        let files = ["deploy/sickbay.yaml", "tests/rig/optional-access.yaml"];
        let shipped = files.iter().flat_map(|file| documents(&fs::read_to_string(repository().join(file)).unwrap()));
        let mut access: Vec<_> =
            shipped.filter(|object| ACCESS_KINDS.iter().any(|kind| object["kind"] == *kind)).collect();
        access.sort_by_key(|object| {
            let name = &object["metadata"]["name"];
            (name != GUARD_POLICY, name != "sickbay-controller-replace")
        });
        for object in access {
            self.apply(&object);
        }
        // The controller's policy went in last.
        let namespaces = Api::<Namespace>::all(connect(&self.controller_kubeconfig()));
        let probe = serde_json::from_value(json!({"metadata": {"name": "probe"}})).unwrap();
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        eventually("the admission policies", || {
            let refusal = RUNTIME.block_on(namespaces.create(&dry_run, &probe)).err();
            refusal.is_some_and(|error| error.to_string().contains("ValidatingAdmissionPolicy"))
        });
    }

    /// A token of one of Sickbay's service accounts, bound to a Node or a Pod if one is named.
    pub fn token(&self, account: &str, bound_to: Option<(&str, &str)>) -> kube::Result<String> {
        let bound = bound_to.map(|(kind, name)| json!({"apiVersion": "v1", "kind": kind, "name": name}));
        let body = json!({"spec": {"expirationSeconds": 30 * 24 * 3600, "boundObjectRef": bound}});
        let accounts = kube::core::Request::new(format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts"));
        let request = accounts.create_subresource("token", account, &PostParams::default(), body.to_string().into());
        let reply: Value = RUNTIME.block_on(self.client().request(request.unwrap()))?;
        Ok(reply["status"]["token"].as_str().unwrap().into())
    }

    /// The path of a new kubeconfig with this `user` entry.
    pub fn kubeconfig_for(&self, user: &Value) -> String {
        let mut kubeconfig: Value = serde_json::from_slice(&fs::read(self.kubeconfig()).unwrap()).unwrap();
        kubeconfig["users"][0]["user"] = user.clone();
        self.sandbox.write(&format!("kubeconfigs/{}", random_token()), kubeconfig.to_string())
    }

    pub fn controller_kubeconfig(&self) -> String {
        self.kubeconfig_for(&json!({"token": self.token("sickbay-controller", None).unwrap()}))
    }
}
