//! A fleet with no API server: writes land at once, and the test plays the agents, the kubelets and the clock.

mod agent;
mod server;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
pub use json_patch::merge;
use kube::{
    ResourceExt,
    runtime::watcher::Event::{self, Apply},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sickbay_api::{
    Period, Quarantine,
    keys::{NODE_FAULT_CONDITION, REQUEST_LABEL},
    policy::HealthPolicyStatus,
    quarantine::{Phase, QuarantineStatus},
};
use sickbay_core::{
    decide,
    effect::{Command, Power, Write},
    fleet::{
        Fleet, Input, Settings, Subject,
        store::{Cached, Store, Update},
    },
    objects::PodView,
    reason::Why,
    reports::{advice::has_advice, notification::Notification},
};

use crate::dra::Dra;

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub const OPERAND_LABEL: &str = "nvidia.com/gpu.deploy.device-plugin";

pub struct Bench {
    pub fleet: Fleet,
    /// A Friday noon.
    pub now: Timestamp,
    /// Each call made, as a verb and a name.
    pub calls: Vec<String>,
    /// What people have been told of changes in statuses.
    pub told: Vec<Notification>,
    /// How long each call takes.
    pub latency: Duration,
    /// Calls whose key starts so fail.
    pub refuses: Option<&'static str>,
    /// Calls whose key starts so get no reply, and do nothing.
    pub leaves_unanswered: Option<&'static str>,
    /// Other projects' objects, one of each kind.
    pub objects: BTreeMap<String, Value>,
    /// The host's power, if its BMC has no cycle of its own.
    pub power: Option<Power>,
    /// The BMC says that it restores the power itself. It does so only when the test sets `power`.
    pub has_own_cycle: bool,
    /// Whether the guard is in force.
    pub has_guard: bool,
    /// The Quarantines' CRD.
    pub crd: Value,
    pub dra: Dra,
    /// Each Event, as its reason, its object's name and its message.
    pub events: Vec<String>,
    version: u64,
    /// By kind and name: NodeHealths and Quarantines as the API server would hold them. The fleet has them trimmed.
    stored: BTreeMap<(&'static str, String), Value>,
    /// Nodes as JSON, since the fleet keeps only a view.
    nodes: BTreeMap<String, Value>,
}

impl Bench {
    /// A policy `p` that repairs everything at once and has no tests, with `changes` merged into its spec.
    pub fn new(changes: &str) -> Self {
        let fleet = Fleet::new(Settings { namespace: "sickbay".into(), ..Settings::default() });
        let now = "2026-06-05T12:00:00Z".parse().unwrap();
        let mut bench = Self {
            fleet,
            now,
            calls: Vec::new(),
            told: Vec::new(),
            objects: BTreeMap::new(),
            latency: Duration::ZERO,
            refuses: None,
            leaves_unanswered: None,
            power: None,
            has_own_cycle: false,
            has_guard: true,
            crd: json!({}),
            dra: Dra::default(),
            events: Vec::new(),
            version: 0,
            stored: BTreeMap::new(),
            nodes: BTreeMap::new(),
        };
        bench.policy(changes);
        bench
    }

    pub fn policy(&mut self, changes: &str) {
        self.policy_named("p", changes);
    }

    pub fn delete_policy(&mut self, name: &str) {
        let gone = self.fleet.policies.get(name).unwrap().clone();
        self.fleet.apply(Input::Policy(Update::Gone(gone)), self.now);
    }

    pub fn policy_named(&mut self, name: &str, changes: &str) {
        let mut spec = yaml(
            "{mode: Repair, limits: {maxQuarantined: 100%, maxDisrupted: 100%}, validation: {settle: 0s, retainTaints: true}}",
        );
        merge(&mut spec, &yaml(changes));
        self.put(Input::Policy, json!({"metadata": {"name": name}, "spec": spec}));
        self.watch_all_pods();
    }

    fn stamped<K: DeserializeOwned>(&mut self, mut object: Value) -> K {
        self.version += 1;
        let mut metadata = json!({"uid": object["metadata"]["name"], "creationTimestamp": self.now, "generation": 1});
        merge(&mut metadata, &object["metadata"]);
        metadata["resourceVersion"] = self.version.to_string().into();
        object["metadata"] = metadata;
        serde_json::from_value(object).unwrap()
    }

    pub fn put<K: DeserializeOwned>(&mut self, wrap: impl FnOnce(Update<K>) -> Input, object: Value) {
        let input = wrap(Update::Watched(Apply(self.stamped(object))));
        match &input {
            Input::Health(Update::Watched(Apply(it))) => self.stored.insert(("NodeHealth", it.name_any()), json!(it)),
            Input::Session(Update::Watched(Apply(it))) => self.stored.insert(("Quarantine", it.name_any()), json!(it)),
            _ => None,
        };
        self.fleet.apply(input.trimmed(), self.now);
    }

    /// A new leader takes over, with the same objects and no memory.
    pub fn restart(&mut self) {
        fn list<K: Cached>(store: &Store<K>, wrap: fn(Update<K>) -> Input) -> Vec<Input> {
            let objects = store.all().map(|object| Event::InitApply(K::clone(object)));
            [Event::Init].into_iter().chain(objects).chain([Event::InitDone]).map(Update::Watched).map(wrap).collect()
        }
        let new = Fleet::new(self.fleet.settings.clone());
        let old = std::mem::replace(&mut self.fleet, new);
        let lists = [
            list(&old.policies, Input::Policy),
            list(&old.nodes, Input::Node),
            list(&old.healths, Input::Health),
            list(&old.sessions, Input::Session),
            list(&old.requests, Input::Request),
            list(&old.rollouts, Input::Rollout),
            list(&old.daemon_sets, Input::DaemonSet),
            list(&old.config_maps, Input::ConfigMap),
        ];
        for input in lists.into_iter().flatten() {
            self.fleet.apply(input, self.now);
        }
        self.fleet.pods = old.pods;
        self.watch_all_pods();
    }

    /// Adds a Ready node with a reporting agent, or merges `changes` into the one that is there.
    pub fn node(&mut self, name: &str, changes: &str) {
        self.add_node(name, changes, Self::run);
    }

    /// `decide` lets the controller make a new node's NodeHealth.
    pub fn add_node(&mut self, name: &str, changes: &str, decide: impl FnOnce(&mut Self)) {
        let is_new = !self.nodes.contains_key(name);
        let ready =
            json!({"metadata": {"name": name}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        let node = self.nodes.entry(name.into()).or_insert(ready);
        merge(node, &yaml(changes));
        let node = node.clone();
        self.put(Input::Node, node);
        if is_new {
            self.fleet.pods.entry(name.into()).or_default();
            for event in [Event::Init, Event::InitDone] {
                self.fleet.apply(Input::PodOn(name.into(), Update::Watched(event)), self.now);
            }
            decide(self);
            self.report(name, json!({"bootID": "boot", "sources": [{"name": "kernel-log", "state": "Available"}]}));
        }
    }

    pub fn delete_node(&mut self, name: &str) {
        let gone = self.fleet.nodes.get(name).unwrap().clone();
        self.fleet.apply(Input::Node(Update::Gone(gone)), self.now);
        self.run();
    }

    /// A Node with nothing of the deleted one's but its name. Its agent reports the usual first boot.
    pub fn rejoin(&mut self, name: &str, changes: &str) {
        self.nodes.remove(name);
        self.node(name, changes);
        self.run();
    }

    /// Adds one of the GPU Operator's DaemonSets, which runs on nodes with [`OPERAND_LABEL`].
    pub fn operand(&mut self, tolerations: &str) {
        let pod = json!({"nodeSelector": {OPERAND_LABEL: "true"}, "tolerations": yaml(tolerations)});
        let set = json!({"metadata": {"namespace": "gpu", "name": "plugin"}, "spec": {"template": {"spec": pod}}});
        self.put(Input::DaemonSet, set);
    }

    pub fn pod(&mut self, node: &str, changes: &str) {
        let mut pod = json!({"metadata": {"name": "pod", "namespace": "work"}, "status": {"phase": "Running"}});
        pod["spec"]["nodeName"] = node.into();
        merge(&mut pod, &yaml(changes));
        self.put(|update| Input::PodOn(node.into(), update), pod);
    }

    pub fn pods(&self) -> impl Iterator<Item = &PodView> {
        self.fleet.pods.values().flat_map(Store::all).map(Arc::as_ref)
    }

    fn edit_pod(&mut self, name: &str, edit: impl FnOnce(&mut PodView)) {
        let mut pod = self.pods().find(|pod| pod.name_any() == name).unwrap().clone();
        edit(&mut pod);
        self.version += 1;
        pod.metadata.resource_version = Some(self.version.to_string());
        self.fleet.apply(Input::PodOn(pod.spec.node_name.clone(), Update::Watched(Apply(pod))), self.now);
    }

    pub fn end_pod(&mut self, name: &str) {
        self.edit_pod(name, |pod| pod.status.phase = "Failed".into());
        self.run();
    }

    /// The pods that have our condition, each with its reason.
    pub fn marked(&self) -> Vec<String> {
        let ours = |pod: &PodView| {
            let condition = pod.status.conditions.iter().find(|it| it.kind == NODE_FAULT_CONDITION)?;
            Some(format!("{} {}", pod.name_any(), condition.reason))
        };
        let mut all: Vec<_> = self.pods().filter_map(ours).collect();
        all.sort();
        all
    }

    pub fn evicted(&self) -> Vec<&str> {
        let evicted: BTreeSet<_> = self.calls.iter().filter_map(|call| call.strip_prefix("evict ")).collect();
        evicted.into_iter().collect()
    }

    pub fn health(&self, node: &str) -> Value {
        self.stored[&("NodeHealth", node.into())].clone()
    }

    pub fn maintain(&mut self, node: &str) {
        self.put(Input::Session, json!({"metadata": {"name": format!("{node}-service")}, "spec": {"nodeName": node}}));
        self.run();
    }

    /// A person asks for the node to be drained, rebooted and tested.
    pub fn plan_reboot(&mut self, node: &str) {
        let spec = json!({"nodeName": node, "reboot": true});
        self.put(Input::Session, json!({"metadata": {"name": format!("{node}-service")}, "spec": spec}));
        self.run();
    }

    /// Changes the spec of the node's open session; a person's, if there are two.
    pub fn ask(&mut self, node: &str, changes: &str) {
        self.patch_session(node, json!({"spec": yaml(changes)}));
        self.run();
    }

    /// The controller does not get to act on it yet.
    pub fn patch_session(&mut self, node: &str, patch: Value) {
        let session = self.fleet.sessions_on(node).filter(|session| session.is_open()).last().unwrap().clone();
        self.write(Input::Session, Write::Patch(session, patch));
    }

    /// The Quarantine as the API server would hold it.
    pub fn session_object(&self, name: &str) -> Value {
        self.stored[&("Quarantine", name.into())].clone()
    }

    /// The Quarantine is gone, whatever its finalizers.
    pub fn lose_session(&mut self, name: &str) {
        self.write(Input::Session, Write::Delete(self.fleet.sessions.get(name).unwrap().clone()));
    }

    pub fn annotate_policy(&mut self, key: &str, value: impl ToString) {
        let mut policy = json!(self.fleet.policies.get("p").unwrap().as_ref());
        policy["metadata"]["annotations"][key] = json!(value.to_string());
        self.put(Input::Policy, policy);
        self.run();
    }

    /// The test that is running on the node ends.
    pub fn end_test(&mut self, node: &str, passes: bool) {
        let request = self.fleet.requests.all().find(|it| !it.is_finished() && it.node(node).is_some()).unwrap();
        let name = request.node(node).unwrap().tests.last().unwrap().launch.as_ref().unwrap().job.clone();
        let mut metadata = json!({"name": name, "labels": {REQUEST_LABEL: request.uid()}});
        let (condition, phase) = if passes { ("Complete", "Succeeded") } else { ("Failed", "Failed") };
        let status = json!({"conditions": [{"type": condition, "status": "True"}]});
        self.now += Duration::from_secs(1);
        self.put(Input::Job, json!({"metadata": metadata, "status": status}));
        metadata["ownerReferences"] = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name}]);
        self.put(Input::TestPod, json!({"metadata": metadata, "status": {"phase": phase}}));
        self.run();
    }

    /// Time passes, and the agents keep reporting.
    pub fn pass(&mut self, time: &str) {
        self.now = time.parse::<Period>().unwrap().after(self.now);
        for node in self.fleet.nodes.all().map(|node| node.name_any()).collect::<Vec<_>>() {
            let seen = self.health(&node)["status"]["observedGeneration"].take();
            self.report(&node, json!({"observedGeneration": seen}));
        }
        self.run();
    }

    /// Until nothing is left to do, which must be soon.
    pub fn run(&mut self) {
        for _ in 0..500 {
            let nodes = self.nodes.keys().cloned().map(Subject::Node);
            let requests = self.fleet.requests.all().map(|request| Subject::Request(request.name_any()));
            let subjects: Vec<_> = nodes
                .chain(requests)
                .chain(self.fleet.rollouts.all().map(|it| Subject::Rollout(it.name_any())))
                .chain(self.fleet.policies.all().map(|it| Subject::Policy(it.name_any())))
                .chain(self.fleet.policies.all().map(|it| Subject::IdleTests(it.name_any())))
                .collect();
            if subjects.iter().filter(|subject| self.step(subject)).count() == 0 {
                self.fleet.sessions.all().for_each(|session| check_advice(session));
                return;
            }
        }
        panic!("the decisions do not converge");
    }

    pub fn next(&self, subject: &Subject) -> Option<Command> {
        decide(&self.fleet, subject, self.now).command
    }

    /// The node's latest session.
    pub fn session(&self, node: &str) -> Option<QuarantineStatus> {
        let sessions = self.fleet.sessions_on(node).map(Arc::as_ref);
        let latest = sessions.max_by_key(|session| (session.is_open(), session.creation_timestamp()))?;
        serde_json::from_value(self.stored[&("Quarantine", latest.name_any())]["status"].clone()).unwrap()
    }

    /// Its phase and reason, such as `Waiting/Storm`.
    pub fn state(&self, node: &str) -> String {
        self.session(node).map_or("none".into(), |status| format!("{}/{}", status.phase, status.reason))
    }

    pub fn count(&self, phase: Phase) -> usize {
        self.fleet.sessions.all().filter(|session| session.phase() == phase).count()
    }

    pub fn taints(&self, node: &str) -> Vec<String> {
        self.fleet.nodes.get(node).unwrap().taints().map(|taint| taint.to_string()).collect()
    }

    /// The Node as the API server would hold it.
    pub fn node_object(&self, name: &str) -> &Value {
        &self.nodes[name]
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        self.nodes[node]["spec"]["unschedulable"] == true
    }

    pub fn policy_status(&self) -> HealthPolicyStatus {
        self.fleet.policies.get("p").unwrap().status.clone().unwrap()
    }
}

/// Every test passes through here, so between them they check the advice of each state that they reach.
fn check_advice(session: &Quarantine) {
    let Why { reason, hint, .. } = Why::of(session);
    assert!(session.phase() != Phase::Held || has_advice(&reason), "nobody is told what to do about {reason}");
    let names_node = hint.contains(&format!(" {}`", session.spec.node_name))
        || hint.contains(&format!(" {} --", session.spec.node_name));
    let is_a_command = hint.contains("`sickbay resume") || (hint.contains("`sickbay ") && names_node);
    assert!(hint.is_empty() || is_a_command, "{reason} names no command: {hint}");
}

/// One node `n`, just after a fault.
pub fn faulty(policy: &str, node: &str, fault: &str) -> Bench {
    let mut bench = Bench::new(policy);
    bench.node("n", node);
    bench.fault("n", fault);
    bench.run();
    bench
}
