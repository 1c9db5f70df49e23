//! Which nodes' GPUs are in use, and which pods wait for one. Idle tests and borrowed partners need both.
//!
//! It is fed by a watch of all pods, which runs only while a policy has such tests. Of a pod that runs, only its name and
//! its node are kept.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use kube::{ResourceExt, runtime::watcher::Event};
use sickbay_api::keys::OWN_POD_LABEL;

use super::store::Cached;
use crate::{
    names::is_gpu_resource,
    objects::{NodeView, Placement, PodView},
};

/// A pod that wants a GPU, and for which a scheduler has found no room.
#[derive(Debug, PartialEq)]
struct Waiter {
    placement: Placement,
    /// Empty unless the scheduler is already making room for it there.
    nominated_node: String,
    /// How many GPUs it wants from a device plugin.
    plugin_gpus: u32,
}

impl Waiter {
    fn could_use(&self, node: &NodeView, gpu_resource: &str) -> bool {
        if !self.nominated_node.is_empty() {
            return self.nominated_node == node.name();
        }
        // A node that has none of that resource may offer its GPUs through DRA, or under another name.
        let is_too_small = (1..self.plugin_gpus).contains(&node.capacity(gpu_resource));
        !is_too_small && self.placement.admits(node)
    }
}

fn plugin_gpus(pod: &PodView, resources: &BTreeSet<String>) -> u32 {
    pod.plugin_devices(|name| resources.iter().any(|it| is_gpu_resource(name, it)))
}

/// Whether the pod has or wants a GPU, and is not one of our tests. `namespace` is the controller's.
pub fn is_gpu_workload(pod: &PodView, resources: &BTreeSet<String>, namespace: &str) -> bool {
    let is_ours = pod.metadata.namespace.as_deref() == Some(namespace)
        && pod.labels().get(OWN_POD_LABEL.0).is_some_and(|value| value == OWN_POD_LABEL.1);
    // A DaemonSet's claim, such as an exporter's, would keep its node from ever counting as idle.
    (plugin_gpus(pod, resources) > 0 || pod.wants_claims()) && !(is_ours || pod.is_of_daemon_set() || pod.is_finished())
}

#[derive(Debug, Default)]
pub struct GpuUse {
    /// The `gpuResource` of each policy that needs this. Empty while none does.
    resources: BTreeSet<String>,
    /// By pod, as `namespace/name`.
    node_of: HashMap<Box<str>, Box<str>>,
    waiters: BTreeMap<Box<str>, Waiter>,
    /// By node: how many pods there have a GPU.
    users: HashMap<Box<str>, u32>,
    /// By node: when the last of those left.
    freed_at: HashMap<Box<str>, Timestamp>,
    /// The pods that a list in progress has not shown yet.
    unlisted: BTreeSet<Box<str>>,
    /// When the first list was in. Nothing is known of the time before.
    synced_at: Option<Timestamp>,
}

/// What an event has changed.
#[derive(Default)]
pub(super) struct UseChange {
    /// A node that has just got its first user.
    pub taken: Option<String>,
    pub has_new_waiter: bool,
    /// Whether a node may have become free for a test.
    pub has_eased: bool,
}

impl GpuUse {
    /// For a new watch, which counts the pods that ask for one of `resources` or have a claim.
    pub fn of(resources: BTreeSet<String>) -> Self {
        Self { resources, ..Self::default() }
    }

    pub fn resources(&self) -> &BTreeSet<String> {
        &self.resources
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.synced_at.is_some()
    }

    pub(crate) fn is_in_use(&self, node: &str) -> bool {
        self.users.contains_key(node)
    }

    /// `None` while the node's GPUs are in use, or it is not known whether they are.
    pub(crate) fn free_since(&self, node: &str) -> Option<Timestamp> {
        let known_since = self.synced_at.filter(|_| !self.is_in_use(node))?;
        Some(self.freed_at.get(node).copied().unwrap_or(known_since))
    }

    /// A waiting pod that could run on the node.
    pub(crate) fn waiter_for(&self, node: &NodeView, gpu_resource: &str) -> Option<&str> {
        self.waiters.iter().find(|(_, waiter)| waiter.could_use(node, gpu_resource)).map(|(name, _)| &**name)
    }

    pub(super) fn forget_node(&mut self, node: &str) {
        self.freed_at.remove(node);
    }

    /// A new node has been free only since it joined.
    pub(super) fn note_new_node(&mut self, node: &str, now: Timestamp) {
        if self.is_synced() {
            self.freed_at.insert(node.into(), now);
        }
    }

    /// `namespace` is the controller's.
    pub(super) fn apply(&mut self, event: Event<PodView>, namespace: &str, now: Timestamp) -> UseChange {
        match event {
            _ if self.resources.is_empty() => UseChange::default(),
            Event::Init => {
                self.unlisted = self.node_of.keys().chain(self.waiters.keys()).cloned().collect();
                UseChange::default()
            }
            Event::InitDone => {
                for pod in std::mem::take(&mut self.unlisted) {
                    self.set(&pod, None, None, now);
                }
                self.synced_at.get_or_insert(now);
                UseChange { taken: None, has_new_waiter: true, has_eased: true }
            }
            Event::InitApply(pod) | Event::Apply(pod) => self.take(&pod, namespace, now),
            Event::Delete(pod) => self.set(&pod.key(), None, None, now),
        }
    }

    fn take(&mut self, pod: &PodView, namespace: &str, now: Timestamp) -> UseChange {
        let (key, node) = (pod.key(), pod.spec.node_name.as_str());
        self.unlisted.remove(key.as_str());
        let plugin_gpus = plugin_gpus(pod, &self.resources);
        let counts = is_gpu_workload(pod, &self.resources, namespace);
        let waiter = (counts && pod.is_unschedulable() && pod.metadata.deletion_timestamp.is_none()).then(|| Waiter {
            placement: pod.placement(),
            nominated_node: pod.status.nominated_node_name.clone(),
            plugin_gpus,
        });
        self.set(&key, Some(node).filter(|node| counts && !node.is_empty()), waiter, now)
    }

    fn set(&mut self, pod: &str, node: Option<&str>, waiter: Option<Waiter>, now: Timestamp) -> UseChange {
        let mut change = UseChange::default();
        if self.waiters.get(pod) != waiter.as_ref() {
            (change.has_eased, change.has_new_waiter) = (self.waiters.remove(pod).is_some(), waiter.is_some());
            self.waiters.extend(waiter.map(|waiter| (pod.into(), waiter)));
        }
        if self.node_of.get(pod).map(|it| &**it) == node {
            return change;
        }
        if let Some(left) = self.node_of.remove(pod)
            && let Some(users) = self.users.get_mut(&left)
        {
            *users = users.saturating_sub(1);
            if *users == 0 {
                self.users.remove(&left);
                self.freed_at.insert(left, now);
                change.has_eased = true;
            }
        }
        if let Some(node) = node {
            self.node_of.insert(pod.into(), node.into());
            let users = self.users.entry(node.into()).or_default();
            *users += 1;
            change.taken = (*users == 1).then(|| node.into());
        }
        change
    }
}
