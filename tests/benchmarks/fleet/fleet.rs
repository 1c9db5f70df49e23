//! A real etcd and API server with as many nodes as is asked for, a watcher of their taints, and the controller.

use std::{
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use kube::{
    Api, Client,
    api::{Patch, PatchParams, PostParams},
    core::Request,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};
use sickbay_api::keys::QUARANTINE_TAINT;
use sickbay_core::objects::NodeView;
use sickbay_tests::{
    RUNTIME,
    cluster::{Cluster, sickbay},
    process::{cpu_time, mebibytes},
    sandbox::Process,
    within,
};

use crate::objects;

pub const NODES: &str = "/api/v1/nodes";
pub const HEALTHS: &str = "/apis/sickbay.dev/v1alpha1/nodehealths";
const CONNECTIONS: usize = 16;
pub const PATIENCE: Duration = Duration::from_secs(600);

pub struct Sighting {
    pub node: String,
    pub is_tainted: bool,
    pub at: Instant,
}

pub struct Fleet {
    pub cluster: Arc<Cluster>,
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

    /// A patch with a `status` goes to the status subresource.
    pub async fn patch(&self, path: &str, name: &str, patch: &Value) {
        let (request, options, merge) = (Request::new(path), PatchParams::default(), Patch::Merge(patch));
        let request = match patch.get("status") {
            Some(_) => request.patch_subresource("status", name, &options, &merge),
            None => request.patch(name, &options, &merge),
        };
        self.0.request_text(request.unwrap()).await.unwrap();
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
    pub fn start() -> Self {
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
        Self { cluster, nodes: 0, sightings, starts: 0 }
    }

    pub fn raw(&self) -> Raw {
        Raw(self.cluster.client())
    }

    /// Each node gets its report and its pods.
    pub fn grow(&mut self, nodes: usize, pods: usize) {
        let raw = &self.raw();
        in_parallel((self.nodes..nodes).map(|number| async move {
            let name = objects::node_name(number);
            let owner = kube::Resource::owner_ref(&raw.add_node(&name, number).await, &());
            let mut health = sickbay("NodeHealth", &name);
            (health["metadata"]["ownerReferences"], health["spec"]) = (json!([owner]), json!({}));
            raw.create(HEALTHS, &health).await;
            raw.patch(HEALTHS, &name, &json!({"status": objects::report(number)})).await;
            for pod in 0..pods {
                raw.create("/api/v1/namespaces/default/pods", &objects::pod(&format!("job-{number}-{pod}"), &name))
                    .await;
            }
        }));
        self.nodes = self.nodes.max(nodes);
    }

    /// Returns once it has read the whole fleet and has nothing left to do.
    pub fn start_controller(&mut self) -> Controller {
        self.starts += 1;
        let policy = sickbay("HealthPolicy", "gpu");
        let edit = json!({"spec": {"limits": {"waitTimeout": format!("{}h", 6 + self.starts)}}});
        let generation = self.cluster.patch(&policy, &edit)["metadata"]["generation"].take();
        let started = Instant::now();
        let process = self.cluster.spawn_controller("sickbay-controller", &[]);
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

    /// Until it has not run for longer than it gathers changes for a policy's status.
    pub fn await_quiet(&self) {
        let mut last = None;
        within(PATIENCE, Duration::from_millis(250), "the controller to go quiet", || last.replace(self.cpu()) == last);
    }
}
