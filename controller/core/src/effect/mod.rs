//! Everything that a decision can ask for.

mod device_rule;
mod node_patch;
mod pod_marks;

use std::{ops::ControlFlow, sync::Arc};

pub use device_rule::DeviceRule;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt};
pub use node_patch::{NodeEdit, NodePatch};
pub use pod_marks::{Mark, PodMarks};
use serde_json::{Value, json};
use sickbay_api::{
    HealthPolicy, NodeHealth, NodeRollout, Quarantine, ReadinessRule, ValidationRequest,
    node_health::NodeHealthSpec,
    policy::{ObjectName, Redfish},
    workload::Gang,
};

use crate::{
    names,
    objects::{
        PodView,
        dra::{ClaimView, RuleName, SliceView},
    },
};

/// The result of part of a decision. `Break` carries the one thing to be done, and `?` hands that straight up.
pub(crate) type Flow<T = ()> = ControlFlow<Box<Command>, T>;

pub(crate) const DONE: Flow = ControlFlow::Continue(());

/// Ends the decision with this command.
pub(crate) fn act<T>(command: impl Into<Command>) -> Flow<T> {
    ControlFlow::Break(Box::new(command.into()))
}

/// Asks for the NodeHealth's spec to be written, if `edit` changes it.
pub(crate) fn write_health(health: &NodeHealth, edit: impl FnOnce(&mut NodeHealthSpec)) -> Flow {
    let mut spec = health.spec.clone();
    edit(&mut spec);
    if spec == health.spec {
        return DONE;
    }
    act(Effect::Health(Write::Replace(Arc::new(NodeHealth { metadata: health.metadata.clone(), spec, status: None }))))
}

#[derive(Debug)]
pub struct Command {
    pub effect: Effect,
    /// Published once the effect has succeeded.
    pub events: Vec<Event>,
}

impl From<Effect> for Command {
    fn from(effect: Effect) -> Self {
        Self { effect, events: Vec::new() }
    }
}

/// A Kubernetes Event.
#[derive(Debug)]
pub struct Event {
    pub about: ObjectReference,
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub(crate) fn normal(about: ObjectReference, reason: &str, message: String) -> Self {
        Self { about, is_warning: false, reason: reason.into(), message }
    }

    pub(crate) fn warning(about: ObjectReference, reason: &str, message: String) -> Self {
        Self { is_warning: true, ..Self::normal(about, reason, message) }
    }
}

#[derive(Debug)]
pub enum Effect {
    Node(NodePatch),
    Health(Write<NodeHealth>),
    Session(Write<Quarantine>),
    Request(Write<ValidationRequest>),
    Policy(Write<HealthPolicy>),
    Rule(Write<ReadinessRule>),
    Rollout(Write<NodeRollout>),
    Call(Call),
    /// Write the session's status and, only if that is known to have landed, make the call: at most once.
    Dispatch(Arc<Quarantine>, Call),
}

impl Effect {
    pub(crate) fn with(self, event: Event) -> Command {
        Command { effect: self, events: vec![event] }
    }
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
#[derive(Clone, Debug)]
pub enum Call {
    /// From the API server, not from a cache.
    ListPods {
        node: String,
    },
    /// The gang's pods on all nodes, on behalf of the session with this UID.
    ListGang {
        gang: Gang,
        /// Whether the gang goes by a label, which the API server can select by, or by an annotation.
        is_label: bool,
        session: String,
    },
    MarkPods(PodMarks),
    /// Those of every driver. A cluster that does not serve the kind has none.
    ListResourceSlices {
        node: String,
    },
    /// Each pod's ResourceClaim of this name.
    GetClaims(Vec<(PodName, String)>),
    /// Our DeviceTaintRules for the node's devices.
    ListDeviceRules {
        node: String,
    },
    TaintDevice(DeviceRule),
    UntaintDevice {
        node: String,
        rule: RuleName,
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
    /// A dry run of an update that keeps our mark on the Node and lifts its cordon, to see whether the guard refuses it.
    TryUncordon {
        node: String,
    },
    /// On behalf of the session with this UID. An answer from before that session was deleted would show nothing.
    GetQuarantineCrd {
        session: String,
    },
    Get(ObjectName),
    Create(ObjectName, Value),
    Patch(ObjectName, Value),
    Delete {
        object: ObjectName,
        uid: String,
    },
    /// To the node's BMC. The reply is [`Reply::Power`] or [`Reply::OwnCycle`], unless the BMC reports no power state.
    Power {
        request: PowerRequest,
        attempt: String,
        node: String,
        redfish: Redfish,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PowerRequest {
    /// Cycles the power if the BMC can, and otherwise powers the host off. This one must never be made twice.
    Cycle,
    Read,
    /// Powers the host on if it is off.
    On,
}

impl PowerRequest {
    pub(crate) fn key(self, attempt: &str) -> String {
        match self {
            Self::Cycle => format!("power cycle {attempt}"),
            Self::Read => format!("read the power of {attempt}"),
            Self::On => format!("power on {attempt}"),
        }
    }
}

/// A host's power, as its BMC shows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Power {
    On,
    Off,
    Changing,
}

#[derive(Clone, Debug)]
pub enum Reply {
    /// `None` if there is no such object, or the call returns none.
    Object(Option<Value>),
    Pods(Vec<PodView>),
    Slices(Vec<SliceView>),
    /// In the order in which they were asked for. One that is gone has no devices.
    Claims(Vec<ClaimView>),
    /// `None` if the cluster does not serve the kind.
    Rules(Option<Vec<RuleName>>),
    Power(Power),
    /// The same, from a BMC that has a reset after which it should restore the power by itself.
    OwnCycle(Power),
    /// To [`Call::TryUncordon`]. Any other reply means that the update was admitted.
    GuardRefused,
    /// A dispatched creation that was given up on, with the last error. One of its tries may yet land.
    Unanswered(String),
}

#[derive(Clone, Debug)]
pub struct PodName {
    pub namespace: String,
    pub name: String,
    /// So that a namesake on another node is never touched.
    pub uid: String,
}

impl PodName {
    pub(crate) fn of(pod: &PodView) -> Self {
        Self {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            uid: pod.uid().unwrap_or_default(),
        }
    }
}

impl Call {
    /// A null among the `annotations` removes one.
    pub(crate) fn annotate(pod: &PodView, annotations: Value) -> Self {
        let name = object_name("v1", "Pod", pod.metadata.namespace.as_deref(), &pod.name_any());
        Self::Patch(name, json!({"metadata": {"uid": pod.metadata.uid, "annotations": annotations}}))
    }

    /// Calls with one key share one answer.
    pub fn key(&self) -> String {
        match self {
            Self::ListPods { node } => format!("list pods on {node}"),
            Self::ListGang { gang, session, .. } => format!("list {gang:?} for {session}"),
            Self::MarkPods(marks) => marks.key(),
            Self::ListResourceSlices { node } => format!("list slices on {node}"),
            Self::GetClaims(claims) => {
                let claims: Vec<_> = claims.iter().map(|(pod, claim)| (&pod.uid, claim)).collect();
                format!("get claims {} of {:?}", names::digest(&claims), claims.first())
            }
            Self::ListDeviceRules { node } => format!("list device rules on {node}"),
            Self::TaintDevice(rule) => format!("taint a device by {}", rule.name()),
            Self::UntaintDevice { rule, .. } => format!("untaint a device by {}", rule.uid),
            Self::Evict(pod) => format!("evict {}", pod.uid),
            Self::DeletePod { pod, force } => format!("delete {} force={force}", pod.uid),
            Self::PatchNodeStatus { node, patch } => format!("patch the status of {node} {patch}"),
            Self::TryUncordon { node } => format!("try to uncordon {node}"),
            Self::GetQuarantineCrd { session } => format!("read the CRD of {session}"),
            Self::Get(object) => object_key("get", object),
            Self::Create(object, _) => object_key("create", object),
            Self::Patch(object, patch) => format!("{} {patch}", object_key("patch", object)),
            Self::Delete { object, uid } => format!("{} {uid}", object_key("delete", object)),
            Self::Power { request, attempt, .. } => request.key(attempt),
        }
    }

    /// The key of the answer that this call makes stale.
    pub(crate) fn outdates(&self) -> Option<String> {
        match self {
            Self::Create(object, _) | Self::Patch(object, _) | Self::Delete { object, .. } => {
                Some(object_key("get", object))
            }
            Self::MarkPods(marks) => Some(marks.listed_by.clone()),
            Self::TaintDevice(rule) => Some(Self::ListDeviceRules { node: rule.node().into() }.key()),
            Self::UntaintDevice { node, .. } => Some(Self::ListDeviceRules { node: node.clone() }.key()),
            _ => None,
        }
    }
}

pub(crate) fn object_key(verb: &str, object: &ObjectName) -> String {
    let ObjectName { api_version, kind, namespace, name } = object;
    format!("{verb} {api_version} {kind} {}/{name}", namespace.as_deref().unwrap_or_default())
}

pub(crate) fn session_name(name: &str) -> ObjectName {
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
