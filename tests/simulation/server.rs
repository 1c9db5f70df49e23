//! A model of the API server as the controller meets it. `fidelity` checks it against the real one.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sickbay_api::{HealthPolicy, NodeHealth, NodeRollout, Quarantine, ReadinessRule, ValidationRequest};
use sickbay_controller::io::Ending;
use sickbay_core::{
    effect::{Effect, Write},
    fleet::{Input, store::Update},
    objects::{DaemonSetView, JobView, NodeView, PodView, labels::LabelMap},
};
use sickbay_tests::merge;

use crate::{
    dra::Rules,
    remediator::Objects,
    table::{Reply, Table, mark_deleted, next_generation},
};

#[derive(Clone, Default)]
pub struct Server {
    pub nodes: Table<NodeView>,
    pub healths: Table<NodeHealth>,
    pub policies: Table<HealthPolicy>,
    pub rules: Table<ReadinessRule>,
    pub rollouts: Table<NodeRollout>,
    pub sessions: Table<Quarantine>,
    pub requests: Table<ValidationRequest>,
    pub jobs: Table<JobView>,
    pub test_pods: Table<PodView>,
    pub daemon_sets: Table<DaemonSetView>,
    pub config_maps: Table<ConfigMap>,
    pub objects: Objects,
    pub device_rules: Rules,
    /// Whether the admission policy that guards a held node's cordon is in force.
    pub has_guard: bool,
    /// The Quarantines' CRD has been deleted. It is applied again as soon as the last of them has gone.
    pub is_crd_terminating: bool,
}

/// One of the controller's watches.
pub trait Feed {
    fn has_news(&self) -> bool;
    fn break_watch(&mut self) -> Vec<Input>;
    fn deliver(&mut self) -> Vec<Input>;
}

impl<K: Resource + Clone, F: Fn(Update<K>) -> Input> Feed for (&mut Table<K>, F) {
    fn has_news(&self) -> bool {
        self.0.has_news()
    }

    fn break_watch(&mut self) -> Vec<Input> {
        self.0.break_watch().into_iter().map(&self.1).collect()
    }

    fn deliver(&mut self) -> Vec<Input> {
        self.0.deliver().into_iter().map(&self.1).collect()
    }
}

/// Two watches that go at one pace. A further feed would change the schedule of every seed.
struct Both<A, B>(A, B);

impl<A: Feed, B: Feed> Feed for Both<A, B> {
    fn has_news(&self) -> bool {
        self.0.has_news() || self.1.has_news()
    }

    fn break_watch(&mut self) -> Vec<Input> {
        self.0.break_watch().into_iter().chain(self.1.break_watch()).collect()
    }

    fn deliver(&mut self) -> Vec<Input> {
        self.0.deliver().into_iter().chain(self.1.deliver()).collect()
    }
}

pub const FEEDS: usize = 10;

impl Server {
    pub fn feed<T>(&mut self, number: usize, read: impl FnOnce(&mut dyn Feed) -> T) -> T {
        match number {
            0 => read(&mut (&mut self.nodes, Input::Node)),
            1 => read(&mut (&mut self.healths, Input::Health)),
            2 => read(&mut (&mut self.sessions, Input::Session)),
            3 => read(&mut (&mut self.requests, Input::Request)),
            4 => read(&mut (&mut self.policies, Input::Policy)),
            5 => read(&mut Both((&mut self.rules, Input::Rule), (&mut self.rollouts, Input::Rollout))),
            6 => read(&mut (&mut self.jobs, Input::Job)),
            7 => read(&mut (&mut self.test_pods, Input::TestPod)),
            8 => read(&mut (&mut self.config_maps, Input::ConfigMap)),
            _ => read(&mut (&mut self.daemon_sets, Input::DaemonSet)),
        }
    }

    /// Returns whether Quarantines can be made.
    pub fn reapply_crd(&mut self) -> bool {
        self.is_crd_terminating &= self.sessions.all().next().is_some();
        !self.is_crd_terminating
    }

    /// Every action but a call.
    pub fn write(&mut self, action: &Effect, now: Timestamp) -> Result<Input, Ending> {
        self.reapply_crd();
        match action {
            Effect::Session(Write::Create(_)) if self.is_crd_terminating => Err(Ending::Failed),
            Effect::Node(patch) => self.nodes.update(patch.node(), |it| patch_node(it, patch.body())).map(Input::Node),
            Effect::Health(it) => write(&mut self.healths, it, now).map(Input::Health),
            Effect::Session(it) => write(&mut self.sessions, it, now).map(Input::Session),
            Effect::Dispatch(it, _) => write(&mut self.sessions, &Write::Status(it.clone()), now).map(Input::Session),
            Effect::Request(it) => write(&mut self.requests, it, now).map(Input::Request),
            Effect::Policy(it) => write(&mut self.policies, it, now).map(Input::Policy),
            Effect::Rule(it) => write(&mut self.rules, it, now).map(Input::Rule),
            Effect::Rollout(it) => write(&mut self.rollouts, it, now).map(Input::Rollout),
            Effect::Call(call) => panic!("{call:?} is not a write"),
        }
    }
}

/// A kind with a status subresource. Each method says whether it changed anything.
pub trait Custom: Resource + Clone + PartialEq + Serialize + DeserializeOwned {
    fn set_spec(&mut self, from: &Self) -> bool;
    fn set_status(&mut self, from: Option<&Self>) -> bool;
}

macro_rules! custom {
    ($($kind:ty),*) => {$(
        impl Custom for $kind {
            fn set_spec(&mut self, from: &Self) -> bool {
                let differs = self.spec != from.spec;
                if differs {
                    self.spec = from.spec.clone();
                    next_generation(self);
                }
                differs
            }

            fn set_status(&mut self, from: Option<&Self>) -> bool {
                let status = from.and_then(|from| from.status.clone());
                std::mem::replace(&mut self.status, status) != self.status
            }
        }
    )*};
}

custom!(NodeHealth, NodeRollout, HealthPolicy, ReadinessRule, Quarantine, ValidationRequest);

pub fn write<K: Custom>(table: &mut Table<K>, write: &Write<K>, now: Timestamp) -> Reply<K> {
    match write {
        Write::Create(new) => {
            let mut new = K::clone(new);
            new.set_status(None);
            table.create(new, now)
        }
        Write::Status(new) => table.update(new, |object| object.set_status(Some(new))),
        Write::Replace(new) => table.update(new, |object| object.set_spec(new)),
        Write::Patch(seen, patch) => table.update(seen, |object| patch_custom(object, patch)),
        Write::Delete(seen) => table.update(seen, mark_deleted),
    }
}

fn patch_custom<K: Custom>(object: &mut K, patch: &Value) -> bool {
    let mut bare = object.clone();
    bare.set_status(None);
    let mut edited = json!(bare);
    merge(&mut edited, patch);
    let mut edited: K = serde_json::from_value(edited).unwrap();
    // The server stores no empty list or map in metadata.
    edited.meta_mut().finalizers.take_if(|it| it.is_empty());
    edited.meta_mut().annotations.take_if(|it| it.is_empty());
    let has_new_metadata = std::mem::replace(object.meta_mut(), edited.meta().clone()) != *edited.meta();
    object.set_spec(&edited) || has_new_metadata
}

fn patch_node(node: &mut NodeView, patch: &Value) -> bool {
    if let Some(taints) = patch["spec"].get("taints") {
        node.spec.taints = Deserialize::deserialize(taints).unwrap();
    }
    node.spec.unschedulable = patch["spec"]["unschedulable"].as_bool().unwrap_or(node.spec.unschedulable);
    for (key, value) in patch["metadata"]["annotations"].as_object().into_iter().flatten() {
        match value.as_str() {
            Some(value) => node.annotations_mut().insert(key.clone(), value.into()),
            None => node.annotations_mut().remove(key),
        };
    }
    if let Some(changes) = patch["metadata"].get("labels") {
        let mut labels: BTreeMap<_, _> = node.labels.pairs().map(|(key, value)| (key.into(), value.into())).collect();
        for (key, value) in BTreeMap::<String, Option<String>>::deserialize(changes).unwrap() {
            match value {
                Some(value) => labels.insert(key, value),
                None => labels.remove(&key),
            };
        }
        node.labels = (&labels).into();
    }
    true
}

/// The node's open sessions, oldest first as far as their names tell.
pub fn open_sessions<'s>(server: &'s Server, node: &str) -> impl Iterator<Item = &'s Arc<Quarantine>> {
    server.sessions.all().filter(move |session| session.is_open() && session.spec.node_name == node)
}
