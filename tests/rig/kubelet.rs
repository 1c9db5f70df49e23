//! A stand-in for a kubelet. It keeps the Node's status and lease, and moves pods through their phases; it runs nothing.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};
use sickbay_api::keys::{REPAIR_JOB_KEY, REQUEST_LABEL};

use crate::{RUNTIME, cluster::object, machine::Host};

/// A pod with this annotation never finishes terminating, like one stuck on a broken GPU.
pub const STUCK: &str = "example.test/stuck";
const LEASE_RENEWAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Kubelet {
    /// The Node's UID, whether it was up, its boot ID and its GPUs.
    reported: Option<(Option<String>, bool, String, u32)>,
    renewed: Option<Instant>,
    /// By pod UID: the version last acted on, so that a lagging watch causes no second write.
    handled: HashMap<String, Option<String>>,
}

impl Kubelet {
    /// A write that fails is tried again on the next call.
    pub fn sync(&mut self, host: &Host) {
        let Some(node) = host.cluster.nodes.get(&host.name) else { return };
        let is_up = host.is_up();
        self.sync_node(host, &node, is_up);
        if !is_up {
            return;
        }
        if self.renewed.is_none_or(|renewed| renewed.elapsed() > LEASE_RENEWAL) {
            let mut lease = object("coordination.k8s.io/v1", "Lease", &format!("kube-node-lease/{}", host.name));
            let now = format!("{:.6}", Timestamp::now());
            lease["spec"] = json!({"holderIdentity": host.name, "leaseDurationSeconds": 40, "renewTime": now});
            self.renewed = host.cluster.try_apply(&lease).ok().map(|_| Instant::now());
        }
        let is_here = |pod: &Pod| pod.spec.as_ref().is_some_and(|spec| spec.node_name.as_ref() == Some(&host.name));
        for pod in host.cluster.pods.live(is_here) {
            let uid = pod.uid().unwrap();
            if self.handled.get(&uid) != Some(&pod.resource_version()) && sync_pod(host, &pod) {
                self.handled.insert(uid, pod.resource_version());
            }
        }
    }

    fn sync_node(&mut self, host: &Host, node: &Node, is_up: bool) {
        let gpus = if host.behaviour().hides_gpus { 0 } else { 8 };
        let state = Some((node.uid(), is_up, host.boot_id(), gpus));
        if self.reported == state {
            return;
        }
        let now = format!("{:.0}", Timestamp::now());
        let resources = json!({"cpu": "64", "memory": "512Gi", "pods": "110", "nvidia.com/gpu": gpus.to_string()});
        let status = json!({"status": {
            "capacity": resources,
            "allocatable": resources,
            "nodeInfo": {"bootID": host.boot_id(), "kubeletVersion": "stand-in"},
            "conditions": [{
                "type": "Ready",
                "status": if is_up { "True" } else { "False" },
                "reason": "Simulated",
                "lastHeartbeatTime": now,
                "lastTransitionTime": now,
            }],
        }});
        let nodes = Api::<Node>::all(host.cluster.client());
        if RUNTIME.block_on(nodes.patch_status(&host.name, &PatchParams::default(), &Patch::Strategic(status))).is_ok()
        {
            self.reported = state;
        }
    }
}

/// Whether it wrote.
fn sync_pod(host: &Host, pod: &Pod) -> bool {
    let pods = Api::<Pod>::namespaced(host.cluster.client(), &pod.namespace().unwrap());
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending");
    let container = &pod.spec.as_ref().unwrap().containers[0];
    let set = |phase: &str, state: Value| {
        let is_ready = phase == "Running";
        let status = json!({"metadata": {"uid": pod.uid()}, "status": {
            "phase": phase,
            "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}],
            "containerStatuses": [{
                "name": container.name, "image": container.image, "imageID": "", "ready": is_ready, "restartCount": 0,
                "state": state,
            }],
        }});
        RUNTIME.block_on(pods.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Strategic(status))).is_ok()
    };
    if pod.metadata.deletion_timestamp.is_some() {
        let only_this = Preconditions { uid: pod.uid(), resource_version: None };
        let at_once = DeleteParams::default().grace_period(0).preconditions(only_this);
        return !pod.annotations().contains_key(STUCK)
            && RUNTIME.block_on(pods.delete(&pod.name_any(), &at_once)).is_ok();
    }
    let has_state = pod.status.as_ref().is_some_and(|status| status.container_statuses.is_some());
    match phase {
        "Pending" if container.image.as_ref().is_some_and(|image| image.contains("missing")) => {
            !has_state && set("Pending", json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}}))
        }
        "Pending" => set("Running", json!({"running": {}})),
        "Running" if pod.labels().contains_key(REPAIR_JOB_KEY) && host.behaviour().finishes_repair_jobs => {
            set("Succeeded", json!({"terminated": {"exitCode": 0, "reason": "Completed"}}))
        }
        "Running" if pod.labels().contains_key(REQUEST_LABEL) && !host.behaviour().holds_tests => {
            let code = host.behaviour().test_exits.front().copied().unwrap_or(0);
            let message = host.behaviour().test_message.clone();
            let (phase, reason, log) = if code == 0 {
                ("Succeeded", "Completed", message.as_str())
            } else {
                ("Failed", "Error", "GPU 3: Fail")
            };
            let has_ended = set(phase, json!({"terminated": {"exitCode": code, "reason": reason, "message": log}}));
            if has_ended {
                host.behaviour().test_exits.pop_front();
            }
            has_ended
        }
        _ => false,
    }
}
