//! The bench's part in tests of nodes that are in service: the pods that compete with them, and how they end.

use std::{sync::Arc, time::Duration};

use kube::{ResourceExt, runtime::watcher::Event};
use serde_json::{Value, json};
use sickbay_api::{
    ValidationRequest,
    keys::{REQUEST_LABEL, TESTED_AT_LABEL},
    validation_request::{Launch, NodeValidation, Verdict},
};
use sickbay_core::fleet::{GpuUse, Input};

use crate::bench::{Bench, merge, yaml};

/// A node with eight GPUs, like the others.
pub const GPU_NODE: &str = "{metadata: {labels: {sickbay.dev/peer-group: h100}}, \
    status: {capacity: {nvidia.com/gpu: '8'}, allocatable: {nvidia.com/gpu: '8'}}}";

/// How a test's container ends: its exit code and its termination message.
pub type End = (i32, String);
pub const PASS: End = (0, String::new());
pub const FAIL: End = (1, String::new());

impl Bench {
    /// Starts or stops the watch of all pods, as the controller does.
    pub fn watch_all_pods(&mut self) {
        let resources = self.fleet.gpu_resources_to_watch();
        if resources != *self.fleet.gpu_use.resources() {
            self.fleet.gpu_use = GpuUse::of(resources);
            [Event::Init, Event::InitDone]
                .map(Input::AnyPod)
                .into_iter()
                .for_each(|it| drop(self.fleet.apply(it, self.now)));
        }
    }

    /// A pod that asks for one GPU, with `changes` merged in.
    pub fn gpu_pod(&mut self, name: &str, changes: &str) {
        let container = json!({"resources": {"limits": {"nvidia.com/gpu": "1"}}});
        let mut pod = json!({"metadata": {"namespace": "work", "name": name}, "spec": {"containers": [container]}});
        merge(&mut pod, &yaml(changes));
        self.fleet.apply(Input::AnyPod(Event::Apply(serde_json::from_value(pod).unwrap())), self.now);
        self.run();
    }

    pub fn end_gpu_pod(&mut self, name: &str) {
        self.gpu_pod(name, "status: {phase: Succeeded}");
    }

    /// Adds nodes that are all busy, so that the test chooses when each becomes idle.
    pub fn busy_nodes<'n>(&mut self, names: impl IntoIterator<Item = &'n str>) {
        for name in names {
            self.gpu_pod(name, &format!("spec: {{nodeName: '{name}'}}"));
            self.node(name, GPU_NODE);
        }
    }

    pub fn request(&mut self, name: &str, nodes: &[&str], changes: &str) {
        let mut spec = json!({"nodes": nodes.iter().map(|node| json!({"name": node})).collect::<Vec<_>>()});
        merge(&mut spec, &yaml(changes));
        self.put(Input::Request, json!({"metadata": {"name": name}, "spec": spec}));
        self.run();
    }

    fn launches(&self) -> Vec<(Arc<ValidationRequest>, String, Launch)> {
        let mut all = Vec::new();
        for request in self.fleet.requests.all() {
            for node in request.status.iter().flat_map(|status| &status.nodes) {
                let running = node.tests.iter().filter(|run| run.verdict == Verdict::Running);
                let launches = running.filter_map(|run| run.launch.clone());
                let unended = launches.filter(|launch| self.fleet.jobs.get(&launch.job).is_none());
                all.extend(unended.map(|launch| (request.clone(), node.name.clone(), launch)));
            }
        }
        all
    }

    /// The nodes on which a test's pod runs.
    pub fn under_test(&self) -> Vec<String> {
        let mut nodes: Vec<_> = self.launches().into_iter().map(|(_, node, _)| node).collect();
        nodes.sort();
        nodes
    }

    /// The batches that are running, such as `a+b`.
    pub fn batches(&self) -> Vec<String> {
        let mut all: Vec<_> = self.launches().iter().map(|(_, node, launch)| company(node, launch).join("+")).collect();
        all.sort();
        all.dedup();
        all
    }

    /// Every test that is running ends, one after another. `end` is given the nodes that run it together.
    pub fn end_round(&mut self, end: impl Fn(&[String]) -> End) {
        for (request, node, launch) in self.launches() {
            let (code, message) = end(&company(&node, &launch));
            let (condition, phase) = if code == 0 { ("Complete", "Succeeded") } else { ("Failed", "Failed") };
            let state = json!({"terminated": {"exitCode": code, "message": message}});
            let pod = json!({"phase": phase, "containerStatuses": [{"state": state}]});
            self.put_test(&request, &launch, condition, pod);
        }
        self.now += Duration::from_secs(1);
        self.run();
    }

    /// The scheduler has taken the test's pod away.
    pub fn preempt_tests(&mut self) {
        for (request, _, launch) in self.launches() {
            let pod = json!({"phase": "Failed", "conditions": [{"type": "DisruptionTarget", "status": "True"}]});
            self.put_test(&request, &launch, "Failed", pod);
        }
        self.run();
    }

    fn put_test(&mut self, request: &ValidationRequest, launch: &Launch, condition: &str, pod: Value) {
        let name = &launch.job;
        let mut metadata = json!({"name": name, "labels": {REQUEST_LABEL: request.uid()}});
        let status = json!({"conditions": [{"type": condition, "status": "True"}]});
        self.put(Input::Job, json!({"metadata": metadata, "status": status}));
        metadata["ownerReferences"] = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name}]);
        self.put(Input::TestPod, json!({"metadata": metadata, "status": pod}));
    }

    /// The node's part in the latest request that is not a loan of it.
    pub fn result(&self, node: &str) -> NodeValidation {
        let own = self.fleet.requests.all().filter(|it| it.spec.partner_of.is_none() && it.node(node).is_some());
        own.max_by_key(|request| request.creation_timestamp()).unwrap().node(node).unwrap().clone()
    }

    /// Such as `NotRun/GaveWay`.
    pub fn verdict(&self, node: &str) -> String {
        format!("{}/{}", self.result(node).verdict, self.result(node).reason)
    }

    pub fn tested_at(&self, node: &str) -> Option<i64> {
        self.node_object(node)["metadata"]["labels"][TESTED_AT_LABEL].as_str().map(|it| it.parse().unwrap())
    }

    /// The nodes that have a session, open or closed.
    pub fn with_sessions(&self) -> Vec<&str> {
        self.fleet.sessions.all().map(|session| session.spec.node_name.as_str()).collect()
    }
}

fn company(node: &str, launch: &Launch) -> Vec<String> {
    let members = launch.batch.iter().flat_map(|batch| &batch.members).map(|member| member.node.clone());
    let mut nodes: Vec<_> = members.chain([node.into()]).collect();
    nodes.sort();
    nodes.dedup();
    nodes
}

/// A test that fails wherever `bad` takes part.
pub fn failing_on(bad: &str) -> impl Fn(&[String]) -> End {
    move |nodes| if nodes.iter().any(|node| node == bad) { FAIL } else { PASS }
}
