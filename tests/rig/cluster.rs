//! A control plane with Sickbay's CRDs and controller, and kubectl-like access to it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
};

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Event, Node, Pod},
};
use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams},
    core::GroupVersion,
};
use serde_json::{Value, json};
use sickbay_api::{HealthPolicy, NodeHealth, Quarantine, ValidationRequest};

use crate::{
    RUNTIME, binary,
    control_plane::{self, ControlPlane, Replica},
    eventually,
    history::History,
    pki::Authority,
    proxy::redirect,
    repository,
    sandbox::{Process, Sandbox},
    yaml,
};

/// The controller's namespace.
pub const NAMESPACE: &str = "sickbay";

pub struct Cluster {
    pub nodes: History<Node>,
    pub pods: History<Pod>,
    pub jobs: History<Job>,
    pub events: History<Event>,
    pub healths: History<NodeHealth>,
    pub policies: History<HealthPolicy>,
    pub sessions: History<Quarantine>,
    pub requests: History<ValidationRequest>,
    controller: Mutex<Option<Process>>,
    control_plane: ControlPlane,
    /// Last, so that it is dropped last.
    pub sandbox: Sandbox,
}

/// Names an object by a manifest, or by one that has only `apiVersion`, `kind` and `metadata`.
pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    let (namespace, name) = name.split_once('/').map_or((None, name), |(namespace, name)| (Some(namespace), name));
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}

pub fn sickbay(kind: &str, name: &str) -> Value {
    object("sickbay.dev/v1alpha1", kind, name)
}

fn api<'m>(client: &Client, manifest: &'m Value) -> (Api<DynamicObject>, &'m str) {
    let version: GroupVersion = manifest["apiVersion"].as_str().unwrap().parse().unwrap();
    let resource = ApiResource::from_gvk(&version.with_kind(manifest["kind"].as_str().unwrap()));
    let api = match manifest["metadata"]["namespace"].as_str() {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    (api, manifest["metadata"]["name"].as_str().unwrap())
}

fn try_apply(client: &Client, manifest: &Value) -> kube::Result<Value> {
    let (api, name) = api(client, manifest);
    let strict = PatchParams::apply("rig").force().validation_strict();
    RUNTIME.block_on(api.patch(name, &strict, &Patch::Apply(manifest))).map(|applied| json!(applied))
}

fn install_crd(client: &Client, crd: &Value) {
    eventually("a CRD to be served", || {
        let conditions = try_apply(client, crd).unwrap()["status"]["conditions"].take();
        conditions
            .as_array()
            .is_some_and(|all| all.iter().any(|it| it["type"] == "Established" && it["status"] == "True"))
    });
}

fn shipped_crds() -> impl Iterator<Item = Value> {
    let files = fs::read_dir(repository().join("deploy/crds")).unwrap();
    files.map(|file| yaml(&fs::read_to_string(file.unwrap().path()).unwrap()))
}

impl Cluster {
    pub fn start() -> Arc<Self> {
        Self::start_with(&[])
    }

    /// The same, on which one GPU can be tainted.
    pub fn with_device_taints() -> Arc<Self> {
        let flags = ["--feature-gates=DRADeviceTaints=true", "--runtime-config=resource.k8s.io/v1alpha3=true"];
        Self::start_with(&flags.map(String::from))
    }

    fn start_with(api_server_flags: &[String]) -> Arc<Self> {
        let cluster = Self::with_crds(shipped_crds(), api_server_flags);
        cluster.add_namespace(NAMESPACE);
        cluster.install_access();
        cluster.start_controller(&[]);
        cluster
    }

    /// With nothing of Sickbay's, for the chart to go into. The histories of our kinds begin when their CRDs arrive.
    pub fn bare() -> Arc<Self> {
        Self::with_crds(std::iter::empty(), &[])
    }

    /// The same, with GKE's quota admission and Talos's Pod Security.
    pub fn bare_and_strict() -> Arc<Self> {
        let file = repository().join("tests/rig/strict-admission.yaml");
        Self::with_crds(std::iter::empty(), &[format!("--admission-control-config-file={}", file.display())])
    }

    /// Only etcd and the API server, with our CRDs and access rules. Nothing else writes, and no history is kept.
    pub fn servers_only() -> Arc<Self> {
        let sandbox = Sandbox::create();
        let control_plane = ControlPlane::start(&sandbox, &[]);
        shipped_crds().for_each(|crd| install_crd(&control_plane.client, &crd));
        let cluster = Self {
            nodes: History::none(),
            pods: History::none(),
            jobs: History::none(),
            events: History::none(),
            healths: History::none(),
            policies: History::none(),
            sessions: History::none(),
            requests: History::none(),
            controller: Mutex::default(),
            control_plane,
            sandbox,
        };
        cluster.apply(&object("v1", "Namespace", NAMESPACE));
        cluster.install_access();
        Arc::new(cluster)
    }

    fn with_crds(crds: impl Iterator<Item = Value>, api_server_flags: &[String]) -> Arc<Self> {
        let sandbox = Sandbox::create();
        let mut control_plane = ControlPlane::start(&sandbox, api_server_flags);
        let client = control_plane.client.clone();
        let has_crds = crds.map(|crd| install_crd(&client, &crd)).count() > 0;
        control_plane.start_controllers(&sandbox);
        let cluster = Self {
            nodes: History::start(&client),
            pods: History::start(&client),
            jobs: History::start(&client),
            events: History::start(&client),
            healths: History::start_if(has_crds, &client),
            policies: History::start_if(has_crds, &client),
            sessions: History::start_if(has_crds, &client),
            requests: History::start_if(has_crds, &client),
            controller: Mutex::default(),
            control_plane,
            sandbox,
        };
        Arc::new(cluster)
    }

    pub fn client(&self) -> Client {
        self.control_plane.client.clone()
    }

    pub fn kubeconfig(&self) -> &str {
        &self.control_plane.kubeconfig
    }

    /// The authority behind the server's certificate, which it also trusts for clients.
    pub fn authority(&self) -> &Authority {
        &self.control_plane.authority
    }

    pub fn port(&self) -> u16 {
        self.control_plane.port
    }

    pub fn replica(&self) -> Replica {
        self.control_plane.replica()
    }

    pub fn back_up_etcd(&self) {
        self.control_plane.back_up(&self.sandbox);
    }

    /// Only for [`Self::servers_only`]: the histories and Kubernetes' controllers would not notice.
    pub fn roll_back_etcd(&self) {
        self.control_plane.roll_back(&self.sandbox);
    }

    pub fn kubelet() -> PathBuf {
        control_plane::program("kube-apiserver").with_file_name("kubelet")
    }

    /// The kubectl that came with the servers, or else whichever is on PATH.
    pub fn kubectl() -> String {
        let beside = control_plane::program("kube-apiserver").with_file_name("kubectl");
        if beside.exists() { beside.display().to_string() } else { "kubectl".into() }
    }

    /// Kills any running controller first, as a crash would.
    pub fn start_controller(&self, arguments: &[&str]) {
        self.kill_controller();
        *self.controller.lock().unwrap() = Some(self.spawn_controller("sickbay-controller", arguments));
    }

    /// A further controller, with the shipped rights and a log of its own.
    pub fn spawn_controller(&self, log: &str, arguments: &[&str]) -> Process {
        self.spawn_controller_with(&binary("sickbay-controller"), &self.controller_kubeconfig(), log, arguments)
    }

    /// One that reaches the cluster through a proxy or a replica.
    pub fn spawn_controller_at(&self, server: &str, log: &str, arguments: &[&str]) -> Process {
        let kubeconfig = self.controller_kubeconfig();
        redirect(&kubeconfig, server);
        self.spawn_controller_with(&binary("sickbay-controller"), &kubeconfig, log, arguments)
    }

    pub fn spawn_controller_with(&self, program: &Path, kubeconfig: &str, log: &str, arguments: &[&str]) -> Process {
        let mut command = Command::new(program);
        command.args(["--kubeconfig", kubeconfig, "--namespace", NAMESPACE, "--listen", "127.0.0.1:0"]).args(arguments);
        self.sandbox.spawn(log, &mut command)
    }

    pub fn kill_controller(&self) {
        self.controller.lock().unwrap().take();
    }

    pub fn add_namespace(&self, name: &str) {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        // Pods are refused until then.
        eventually("a service account", || self.get(&object("v1", "ServiceAccount", &format!("{name}/default"))));
    }

    pub fn add_crd(&self, crd: &Value) {
        install_crd(&self.client(), crd);
    }

    pub fn try_apply(&self, manifest: &Value) -> kube::Result<Value> {
        try_apply(&self.client(), manifest)
    }

    #[track_caller]
    pub fn apply(&self, manifest: &Value) -> Value {
        self.try_apply(manifest).unwrap()
    }

    pub fn get(&self, target: &Value) -> Option<Value> {
        let (api, name) = api(&self.client(), target);
        RUNTIME.block_on(api.get_opt(name)).unwrap().map(|found| json!(found))
    }

    /// The objects at a path such as `/api/v1/nodes`.
    pub fn list(&self, collection: &str) -> Vec<Value> {
        let request = kube::core::Request::new(collection).list(&Default::default()).unwrap();
        let list: Value = RUNTIME.block_on(self.client().request(request)).unwrap();
        list["items"].as_array().cloned().unwrap_or_default()
    }

    /// A merge patch. One that has a `status` goes to the status subresource.
    pub fn try_patch(&self, target: &Value, patch: &Value) -> kube::Result<Value> {
        let (api, name) = api(&self.client(), target);
        let (options, merge) = (PatchParams::default(), Patch::Merge(patch));
        let patched = match patch.get("status") {
            Some(_) => RUNTIME.block_on(api.patch_status(name, &options, &merge)),
            None => RUNTIME.block_on(api.patch(name, &options, &merge)),
        };
        patched.map(|patched| json!(patched))
    }

    #[track_caller]
    pub fn patch(&self, target: &Value, patch: &Value) -> Value {
        self.try_patch(target, patch).unwrap()
    }

    pub fn delete(&self, target: &Value) {
        let (api, name) = api(&self.client(), target);
        RUNTIME.block_on(api.delete_opt(name, &DeleteParams::background())).unwrap();
    }

    /// A merge patch whose reply is left as text, for an object that kube cannot read.
    pub fn patch_raw(&self, collection: &str, name: &str, patch: &Value) -> String {
        let request = kube::core::Request::new(collection).patch(name, &PatchParams::default(), &Patch::Merge(patch));
        RUNTIME.block_on(self.client().request_text(request.unwrap())).unwrap()
    }

    pub fn delete_raw(&self, collection: &str, name: &str) {
        let request = kube::core::Request::new(collection).delete(name, &DeleteParams::background());
        RUNTIME.block_on(self.client().request_text(request.unwrap())).unwrap();
    }
}
