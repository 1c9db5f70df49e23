//! A real etcd and API server with as many nodes as is asked for, a watcher of their taints, and the controller.

use std::{
    path::PathBuf,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use kube::{
    Api, Client,
    api::{ListParams, Patch, PatchParams, PostParams},
    core::Request,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};
use sickbay_api::{HealthPolicy, Period, keys::QUARANTINE_TAINT, node_health::HEARTBEAT};
use sickbay_core::{fleet::HeartbeatBudget, objects::NodeView};
use sickbay_tests::{
    RUNTIME,
    cluster::{Cluster, object, sickbay},
    figures::Progress,
    process::{cpu_time, mebibytes},
    sandbox::Process,
    within,
};

use crate::objects;

pub const NODES: &str = "/api/v1/nodes";
pub const HEALTHS: &str = "/apis/sickbay.dev/v1alpha1/nodehealths";
/// The share of a core below which the controller is taken to have no work.
const QUIET: f64 = 0.1;
const CONNECTIONS: usize = 16;
pub const PATIENCE: Duration = Duration::from_secs(600);

pub struct Sighting {
    pub node: String,
    pub is_tainted: bool,
    pub at: Instant,
}

pub struct Fleet {
    pub cluster: Arc<Cluster>,
    pub binaries: PathBuf,
    pub nodes: usize,
    pub sightings: mpsc::Receiver<Sighting>,
    starts: u32,
}

/// Replies are not parsed, so that the client costs as little as it can.
#[derive(Clone)]
pub struct Raw(pub Client);

impl Raw {
    pub async fn create(&self, path: &str, object: &Value) -> String {
        let request = Request::new(path).create(&PostParams::default(), object.to_string().into());
        self.0.request_text(request.unwrap()).await.unwrap()
    }

    pub async fn patch(&self, path: &str, name: &str, patch: &Value) {
        self.try_patch(path, name, patch).await.unwrap();
    }

    /// A patch with a `status` goes to the status subresource.
    pub async fn try_patch(&self, path: &str, name: &str, patch: &Value) -> kube::Result<String> {
        let (request, options, merge) = (Request::new(path), PatchParams::default(), Patch::Merge(patch));
        let request = match patch.get("status") {
            Some(_) => request.patch_subresource("status", name, &options, &merge),
            None => request.patch(name, &options, &merge),
        };
        self.0.request_text(request.unwrap()).await
    }

    /// Adds a taint to a node, or takes it away again.
    pub async fn bare_patch(&self, number: usize, is_on: bool) {
        let taints = if is_on { json!([{"key": "example.test/floor", "effect": "NoSchedule"}]) } else { json!(null) };
        self.patch(NODES, &objects::node_name(number), &json!({"spec": {"taints": taints}})).await;
    }

    pub async fn add_node(&self, name: &str, number: usize) -> NodeView {
        serde_json::from_str(&self.create(NODES, &objects::node(name, number)).await).unwrap()
    }
}

/// Sixteen at a time.
pub fn in_parallel<F: Future<Output = ()>>(work: impl Iterator<Item = F>) {
    RUNTIME.block_on(stream::iter(work).for_each_concurrent(CONNECTIONS, |one| one));
}

impl Fleet {
    pub fn start(binaries: PathBuf) -> Self {
        let cluster = Cluster::servers_only();
        objects::configuration().iter().for_each(|object| drop(cluster.apply(object)));
        let (seen, sightings) = mpsc::channel();
        let nodes = watcher(Api::<NodeView>::all(cluster.client()), Default::default()).default_backoff();
        RUNTIME.spawn(nodes.applied_objects().for_each(move |node| {
            let sighting = |node: NodeView| Sighting {
                is_tainted: node.spec.taints.iter().any(|taint| taint.key == QUARANTINE_TAINT),
                node: node.name().into(),
                at: Instant::now(),
            };
            let _ = node.map(|node| seen.send(sighting(node)));
            async {}
        }));
        Self { cluster, binaries, nodes: 0, sightings, starts: 0 }
    }

    pub fn raw(&self) -> Raw {
        Raw(self.cluster.client())
    }

    /// What the controller asks of the agents, of which one is real.
    pub fn heartbeat(&self) -> Period {
        HeartbeatBudget::default().interval_for(self.nodes + 1)
    }

    /// How many writes etcd has had.
    pub fn revision(&self) -> u64 {
        let (policies, one) = (Api::<HealthPolicy>::all(self.cluster.client()), ListParams::default().limit(1));
        RUNTIME.block_on(policies.list_metadata(&one)).unwrap().metadata.resource_version.unwrap().parse().unwrap()
    }

    /// Each node gets its report and its pods, and the whole fleet the heartbeat that it would settle on.
    pub fn grow(&mut self, nodes: usize, pods: usize) {
        let (before, raw) = (self.nodes, &self.raw());
        self.nodes = before.max(nodes);
        let (heartbeat, progress) = (self.heartbeat(), &Progress::new("nodes", self.nodes));
        let spec = &json!({"heartbeat": Some(heartbeat).filter(|it| *it != HEARTBEAT)});
        in_parallel((0..self.nodes).map(|number| async move {
            let name = objects::node_name(number);
            if number < before {
                raw.patch(HEALTHS, &name, &json!({"spec": spec})).await;
            } else {
                let owner = kube::Resource::owner_ref(&raw.add_node(&name, number).await, &());
                let mut health = sickbay("NodeHealth", &name);
                (health["metadata"]["ownerReferences"], health["spec"]) = (json!([owner]), spec.clone());
                raw.create(HEALTHS, &health).await;
                for pod in (0..pods).map(|pod| objects::pod(&format!("job-{number}-{pod}"), &name)) {
                    raw.create("/api/v1/namespaces/default/pods", &pod).await;
                }
            }
            raw.patch(HEALTHS, &name, &json!({"status": objects::report(number, heartbeat)})).await;
            progress.advance();
        }));
    }

    pub fn spawn_controller(&self, flags: &[&str]) -> Process {
        let (program, kubeconfig) = (self.binaries.join("sickbay-controller"), self.cluster.controller_kubeconfig());
        self.cluster.spawn_controller_with(&program, &kubeconfig, "sickbay-controller", flags)
    }

    /// Returns once it has read the whole fleet and has nothing left to do.
    pub fn start_controller(&mut self, flags: &[&str]) -> Controller {
        self.starts += 1;
        let policy = sickbay("HealthPolicy", "gpu");
        let edit = json!({"spec": {"limits": {"waitTimeout": format!("{}h", 6 + self.starts)}}});
        let generation = self.cluster.patch(&policy, &edit)["metadata"]["generation"].take();
        // The last controller was killed, and its Lease would make this one wait.
        self.cluster.delete(&object("coordination.k8s.io/v1", "Lease", "sickbay/sickbay-controller"));
        let started = Instant::now();
        let process = self.spawn_controller(flags);
        within(PATIENCE, Duration::from_millis(100), "the controller to read the fleet", || {
            self.cluster.get(&policy).unwrap()["status"]["observedGeneration"] == generation
        });
        let controller = Controller { process, start_up: started.elapsed() };
        controller.await_quiet();
        controller
    }

    pub fn forget_sightings(&self) {
        self.sightings.try_iter().for_each(drop);
    }
}

pub struct Controller {
    process: Process,
    pub start_up: Duration,
}

impl Controller {
    pub fn cpu(&self) -> Duration {
        cpu_time(self.process.id())
    }

    pub fn peak_mebibytes(&self) -> f64 {
        mebibytes(self.process.id(), "VmHWM")
    }

    pub fn share_of_a_core(&self, length: Duration) -> f64 {
        let (start, before) = (Instant::now(), self.cpu());
        std::thread::sleep(length);
        (self.cpu() - before).div_duration_f64(start.elapsed())
    }

    /// Until it has done no more than follow the load, for longer than it gathers changes for a policy's status.
    pub fn await_quiet(&self) {
        within(PATIENCE, Duration::ZERO, "the controller to go quiet", || {
            self.share_of_a_core(Duration::from_millis(250)) < QUIET
        });
    }
}
