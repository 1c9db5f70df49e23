//! Everything that a decision can ask for.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;
use serde_json::Value;
use sickbay_api::{
    HealthPolicy, NodeHealth, Quarantine, ReadinessRule, ValidationRequest,
    policy::{ObjectName, Redfish},
};

use super::node_edit::NodePatch;

#[derive(Debug)]
pub struct Step {
    pub action: Action,
    /// Published once the action has succeeded.
    pub notice: Option<Notice>,
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self { action, notice: None }
    }
}

/// A Kubernetes Event.
#[derive(Debug)]
pub struct Notice {
    pub about: ObjectReference,
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

#[derive(Debug)]
pub enum Action {
    Node(NodePatch),
    Health(Write<NodeHealth>),
    Session(Write<Quarantine>),
    Request(Write<ValidationRequest>),
    Policy(Write<HealthPolicy>),
    Rule(Write<ReadinessRule>),
    Call(Call),
    /// Write the session's status and, only if that is known to have landed, make the call: at most once.
    Dispatch(Arc<Quarantine>, Call),
}

/// Each but `Create` is conditional on the version of the object that the decision saw.
#[derive(Debug)]
pub enum Write<K> {
    Create(Arc<K>),
    Replace(Arc<K>),
    Status(Arc<K>),
    /// A merge patch, for objects that people write too.
    Patch(Arc<K>, Value),
    Delete(Arc<K>),
}

/// A request whose result, a refusal included, is something for the next decision to weigh.
#[derive(Debug)]
pub enum Call {
    /// From the API server, not from a cache.
    ListPods {
        node: String,
    },
    ListResourceSlices {
        node: String,
        driver: String,
    },
    Evict(PodName),
    DeletePod {
        pod: PodName,
        force: bool,
    },
    /// A strategic merge patch.
    PatchNodeStatus {
        node: String,
        patch: Value,
    },
    Get(ObjectName),
    Create(ObjectName, Value),
    Patch(ObjectName, Value),
    Delete {
        object: ObjectName,
        uid: String,
    },
    PowerCycle {
        attempt: String,
        node: String,
        redfish: Redfish,
    },
}

#[derive(Clone, Debug)]
pub struct PodName {
    pub namespace: String,
    pub name: String,
    /// So that a namesake on another node is never touched.
    pub uid: String,
}

impl Call {
    /// Calls with one key share one answer.
    pub fn key(&self) -> String {
        match self {
            Self::ListPods { node } => format!("list pods on {node}"),
            Self::ListResourceSlices { node, driver } => format!("list slices of {driver} on {node}"),
            Self::Evict(pod) => format!("evict {}", pod.uid),
            Self::DeletePod { pod, force } => format!("delete {} force={force}", pod.uid),
            Self::PatchNodeStatus { node, patch } => format!("patch the status of {node} {patch}"),
            Self::Get(object) => object_key("get", object),
            Self::Create(object, _) => object_key("create", object),
            Self::Patch(object, patch) => format!("{} {patch}", object_key("patch", object)),
            Self::Delete { object, uid } => format!("{} {uid}", object_key("delete", object)),
            Self::PowerCycle { attempt, .. } => Self::power_cycle_key(attempt),
        }
    }

    pub fn power_cycle_key(attempt: &str) -> String {
        format!("power cycle {attempt}")
    }

    /// The key of the answer that this call makes stale.
    pub fn outdates(&self) -> Option<String> {
        match self {
            Self::Create(object, _) | Self::Patch(object, _) | Self::Delete { object, .. } => {
                Some(object_key("get", object))
            }
            _ => None,
        }
    }
}

pub fn object_key(verb: &str, object: &ObjectName) -> String {
    let ObjectName { api_version, kind, namespace, name } = object;
    format!("{verb} {api_version} {kind} {}/{name}", namespace.as_deref().unwrap_or_default())
}

pub fn session_name(name: &str) -> ObjectName {
    object_name(&Quarantine::api_version(&()), &Quarantine::kind(&()), None, name)
}

pub fn object_name(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> ObjectName {
    ObjectName {
        api_version: api_version.into(),
        kind: kind.into(),
        namespace: namespace.map(Into::into),
        name: name.into(),
    }
}
