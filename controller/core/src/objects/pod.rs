//! The parts of a Pod that decisions read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Affinity, ContainerState, Pod, Toleration},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use serde::Deserialize;

use super::{ConditionView, Placement, plain_metadata};

#[derive(Clone, Debug, Default, Deserialize, Resource)]
#[resource(inherit = Pod)]
#[serde(default)]
pub struct PodView {
    #[serde(deserialize_with = "plain_metadata")]
    pub metadata: ObjectMeta,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: String,
    pub node_selector: BTreeMap<String, String>,
    affinity: Option<Box<Affinity>>,
    tolerations: Vec<Toleration>,
    resource_claims: Vec<ClaimReference>,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Container {
    resources: Resources,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Resources {
    limits: BTreeMap<String, Quantity>,
}

/// In a spec, the name is absent if the claim is made from a template. The status then has it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimReference {
    resource_claim_name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    pub reason: String,
    pub message: String,
    /// The node on which the scheduler is making room for it.
    pub nominated_node_name: String,
    pub conditions: Vec<ConditionView>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
    resource_claim_statuses: Vec<ClaimReference>,
    /// The claim that the scheduler has made, if DRA serves the pod's request for an extended resource.
    extended_resource_claim_status: Option<ClaimReference>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ContainerStatus {
    pub state: ContainerState,
}

impl PodView {
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn containers(&self) -> impl Iterator<Item = &ContainerState> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses).map(|status| &status.state)
    }

    pub fn is_of_daemon_set(&self) -> bool {
        self.owner_references().iter().any(|owner| owner.kind == "DaemonSet" && owner.controller == Some(true))
    }

    /// Whether a scheduler has tried it, and found no room.
    pub fn is_unschedulable(&self) -> bool {
        let is_refusal = |it: &ConditionView| it.kind == "PodScheduled" && it.reason == "Unschedulable";
        self.spec.node_name.is_empty() && self.status.conditions.iter().any(is_refusal)
    }

    pub fn placement(&self) -> Placement {
        let PodSpec { node_name, node_selector, affinity, tolerations, .. } = self.spec.clone();
        Placement { node_name, node_selector, affinity: affinity.map(|it| *it), tolerations }
    }

    /// Whether it asks for any ResourceClaim, which may not have been made yet.
    pub fn wants_claims(&self) -> bool {
        !self.spec.resource_claims.is_empty() || self.status.extended_resource_claim_status.is_some()
    }

    /// The names of its ResourceClaims.
    pub fn claims(&self) -> impl Iterator<Item = &str> {
        let generated = self.status.resource_claim_statuses.iter().chain(&self.status.extended_resource_claim_status);
        self.spec.resource_claims.iter().chain(generated).filter_map(|claim| claim.resource_claim_name.as_deref())
    }

    /// How many devices it takes from device plugins, of the resources for which `counts` is true.
    pub fn plugin_devices(&self, counts: impl Fn(&str) -> bool) -> u32 {
        if self.status.extended_resource_claim_status.is_some() {
            return 0;
        }
        let of = |container: &Container| {
            let limits = container.resources.limits.iter().filter(|(name, _)| counts(name));
            limits.map(|(_, count)| count.0.parse().unwrap_or(1)).fold(0, u32::saturating_add)
        };
        // The other containers take over the devices of an init container.
        let running = self.spec.containers.iter().map(of).fold(0, u32::saturating_add);
        self.spec.init_containers.iter().map(of).fold(running, u32::max)
    }

    /// When it was given its node, rounded down to a second.
    pub fn arrived_at(&self) -> Option<Timestamp> {
        let scheduled = self.status.conditions.iter().find(|condition| condition.kind == "PodScheduled");
        scheduled.and_then(|it| it.last_transition_time).or(self.creation_timestamp().map(|time| time.0))
    }
}
