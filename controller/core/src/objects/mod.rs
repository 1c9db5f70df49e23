//! The parts of Kubernetes' own objects that decisions read. The rest is skipped while parsing.

pub mod dra;
pub mod labels;
mod placement;
mod pod;
mod word;

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    batch::v1::Job,
    core::v1::{self as core, Node},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Resource, api::ObjectMeta};
use labels::{LabelMap, Labels};
pub use placement::Placement;
pub use pod::{ContainerStatus, PodSpec, PodStatus, PodView};
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use sickbay_api::{
    Taint,
    keys::{EXCLUDE_LABEL, GKE_FAULT_ANNOTATION, HELD_LABEL, REPLACEMENT_ANNOTATION, UPGRADE_KEEPS_CORDON_ANNOTATION},
    taint::Effect,
};
pub use word::Word;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConditionView {
    #[serde(rename = "type")]
    pub kind: Word,
    pub status: Word,
    pub reason: Word,
    #[serde(deserialize_with = "time_if_possible")]
    pub last_transition_time: Option<Timestamp>,
    #[serde(deserialize_with = "time_if_possible")]
    pub last_heartbeat_time: Option<Timestamp>,
}

/// Kubernetes takes times that we cannot hold, and one object that cannot be read fails its whole list.
fn time_if_possible<'de, D: Deserializer<'de>>(reader: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<String>::deserialize(reader)?.and_then(|text| text.parse().ok()))
}

/// Skips `managedFields`, whose times any writer of the object can set.
fn plain_metadata<'de, D: Deserializer<'de>>(reader: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    struct Plain {
        #[serde(default, rename = "managedFields")]
        _skipped: IgnoredAny,
        #[serde(flatten)]
        rest: ObjectMeta,
    }
    Plain::deserialize(reader).map(|plain| plain.rest)
}

impl ConditionView {
    pub fn reported_at(&self) -> Option<Timestamp> {
        self.last_heartbeat_time.max(self.last_transition_time)
    }
}

/// A heartbeat alone is no change.
impl PartialEq for ConditionView {
    fn eq(&self, other: &Self) -> bool {
        (&self.kind, &self.status, &self.reason, self.last_transition_time)
            == (&other.kind, &other.status, &other.reason, other.last_transition_time)
    }
}

pub fn holds(conditions: &[ConditionView], kind: &str) -> bool {
    conditions.iter().any(|condition| condition.kind == kind && condition.status == "True")
}

#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = Node)]
#[serde(from = "WireNode")]
pub struct NodeView {
    /// Without the labels.
    pub metadata: ObjectMeta,
    pub labels: Labels,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNode {
    metadata: WireMetadata,
    spec: NodeSpec,
    status: NodeStatus,
}

/// Unlike `ObjectMeta`, it skips `managedFields`, which is the slowest part of a Node to parse.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMetadata {
    name: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    labels: Labels,
    annotations: BTreeMap<String, String>,
}

impl From<WireNode> for NodeView {
    fn from(WireNode { metadata, spec, mut status }: WireNode) -> Self {
        let WireMetadata { name, uid, resource_version, creation_timestamp, deletion_timestamp, labels, annotations } =
            metadata;
        let is_ours_to_write = |(key, _): &(String, String)| {
            ["sickbay.dev/", "cluster-autoscaler.", "karpenter.sh/"].iter().any(|prefix| key.starts_with(prefix))
                || key == UPGRADE_KEEPS_CORDON_ANNOTATION
                || key == GKE_FAULT_ANNOTATION
        };
        let annotations = Some(annotations.into_iter().filter(is_ours_to_write).collect());
        let metadata = ObjectMeta {
            name,
            uid,
            resource_version,
            creation_timestamp,
            deletion_timestamp,
            annotations,
            ..Default::default()
        };
        status.conditions.shrink_to_fit();
        Self { metadata, labels, spec, status }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    /// Whole, since a write replaces the list.
    pub taints: Vec<core::Taint>,
    pub unschedulable: bool,
    #[serde(rename = "providerID")]
    pub provider_id: Box<str>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    pub node_info: NodeInfo,
    pub conditions: Vec<ConditionView>,
    #[serde(deserialize_with = "Labels::extended_resources")]
    pub capacity: Labels,
    #[serde(deserialize_with = "Labels::extended_resources")]
    pub allocatable: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeInfo {
    #[serde(rename = "bootID")]
    pub boot_id: String,
    #[serde(rename = "kernelVersion")]
    pub kernel_version: Box<str>,
    /// `doctor` tells the platform by this and the next. The controller drops them.
    #[serde(rename = "osImage")]
    pub os_image: Box<str>,
    #[serde(rename = "kubeletVersion")]
    pub kubelet_version: Box<str>,
}

pub fn plain_taint(taint: &core::Taint) -> Taint {
    let value = taint.value.clone().unwrap_or_default();
    Taint { key: taint.key.clone(), value, effect: Effect::from_name(&taint.effect) }
}

impl NodeView {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn taints(&self) -> impl Iterator<Item = Taint> {
        self.spec.taints.iter().map(plain_taint)
    }

    /// Hides `ResourceExt::labels`, which would find none.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.value(key)
    }

    pub fn condition(&self, kind: &str) -> Option<&ConditionView> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn is_ready(&self) -> bool {
        holds(&self.status.conditions, "Ready")
    }

    /// Whether the node has the label by which the guard protects its cordon.
    pub fn is_marked_held(&self) -> bool {
        self.label(HELD_LABEL).is_some()
    }

    /// The annotations that went with a request of ours for another machine, if the node has had one.
    pub fn replacement_notes(&self) -> impl Iterator<Item = &'static str> + use<> {
        let is_noted = self.metadata.annotations.as_ref().is_some_and(|it| it.contains_key(REPLACEMENT_ANNOTATION));
        [REPLACEMENT_ANNOTATION, GKE_FAULT_ANNOTATION].into_iter().filter(move |_| is_noted)
    }

    /// Whether a label tells Sickbay, or NodeHealthCheck, to leave the node alone.
    pub fn is_opted_out(&self) -> bool {
        let keys = [EXCLUDE_LABEL, "remediation.medik8s.io/exclude-from-remediation"];
        keys.iter().any(|key| self.label(key) == Some("true"))
    }

    /// Whether the node has any extended resource from the same vendor as `resource`, that one included.
    pub fn offers_vendor_of(&self, resource: &str) -> bool {
        let vendor = resource.split('/').next();
        self.offered().any(|name| name.split('/').next() == vendor)
    }

    /// The resources of which the node has any.
    pub fn offered(&self) -> impl Iterator<Item = &str> {
        self.status.capacity.pairs().filter(|(_, count)| *count != "0").map(|(name, _)| name)
    }

    pub fn is_control_plane(&self) -> bool {
        ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"]
            .iter()
            .any(|role| self.label(role).is_some())
    }

    /// How many of an extended resource the node has, counting those that its device plugin calls unhealthy.
    pub fn capacity(&self, resource: &str) -> u32 {
        self.status
            .capacity
            .value(resource)
            .and_then(|count| count.parse().ok())
            .unwrap_or(0)
            .max(self.allocatable(resource))
    }

    /// The allocatable count of an extended resource.
    pub fn allocatable(&self, resource: &str) -> u32 {
        self.status.allocatable.value(resource).and_then(|count| count.parse().ok()).unwrap_or(0)
    }
}

#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = Job)]
#[serde(default)]
pub struct JobView {
    #[serde(deserialize_with = "plain_metadata")]
    pub metadata: ObjectMeta,
    pub status: JobStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct JobStatus {
    pub conditions: Vec<ConditionView>,
}

#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = DaemonSet)]
#[serde(default)]
pub struct DaemonSetView {
    #[serde(deserialize_with = "plain_metadata")]
    pub metadata: ObjectMeta,
    pub spec: DaemonSetSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct DaemonSetSpec {
    pub template: Template,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Template {
    pub spec: Placement,
}
