//! The repair ladder.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::validation::any_object;
use crate::{Amount, Period};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Repair {
    /// Weakest first. A session enters at the first step strong enough for its fault, and climbs when a step fails.
    #[schemars(length(max = 8))]
    pub steps: Vec<Step>,
    /// How many repairs one node may have within `attemptWindow`, across sessions.
    #[schemars(range(min = 1, max = 16))]
    pub max_attempts: u32,
    pub attempt_window: Period,
    pub daemon_sets: DaemonSets,
    /// How long a session waits for a driver upgrade that the GPU Operator has begun on its node. The upgrade is then
    /// put off until the release; or, where only `isolation: Taint` holds the node, the session shows as Held.
    pub driver_upgrade_timeout: Period,
    /// Keep Cluster Autoscaler and Karpenter from deleting an isolated node.
    pub hold_autoscaler: bool,
    /// While one GPU is out alone: how long a repair that needs the whole node waits for the other GPUs to be free.
    pub wait_for_idle: Period,
    /// Hold a node or a GPU that keeps failing although each repair worked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relapses: Option<Relapses>,
    /// What a rollout may run on each drained node before its reboot.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub rollout_jobs: Vec<RolloutJob>,
}

impl Default for Repair {
    fn default() -> Self {
        Self {
            steps: vec![Step::new(RepairAction::Reboot)],
            max_attempts: 4,
            attempt_window: Period::hours(24),
            daemon_sets: DaemonSets::default(),
            driver_upgrade_timeout: Period::minutes(45),
            hold_autoscaler: false,
            wait_for_idle: Period::seconds(0),
            relapses: None,
            rollout_jobs: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Relapses {
    /// The fault that makes this many, itself included, is held for a person instead of being repaired.
    #[schemars(range(min = 2, max = 16))]
    pub count: u32,
    pub within: Period,
}

open_enum! { closed,
    RepairAction {
        ResetGpu,
        Reboot,
        PowerCycle,
        External,
        Job,
        ReplaceNode,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub action: RepairAction,
    /// How long the step may take, until the agent reports back.
    #[serde(default = "twenty_minutes")]
    pub timeout: Period,
    /// Wait until a person sets the Quarantine's `spec.approve` to this step's action.
    #[serde(default)]
    pub needs_approval: bool,
    /// For PowerCycle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redfish: Option<Redfish>,
    /// For External: a remediation template, as NodeHealthCheck takes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<ObjectName>,
    /// For Job: the site's own container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<RepairJob>,
    /// For ReplaceNode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replace: Option<Replace>,
}

fn twenty_minutes() -> Period {
    Period::minutes(20)
}

impl Step {
    pub fn new(action: RepairAction) -> Self {
        Self {
            action,
            timeout: twenty_minutes(),
            needs_approval: false,
            redfish: None,
            template: None,
            job: None,
            replace: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Redfish {
    /// A Secret in the controller's namespace with `username`, `password`, and optionally `ca.crt`, `sha256` and
    /// `address`. A key prefixed with a node's name and a dot holds for that node alone.
    pub secret_name: String,
    /// The BMC's https URL, in which `{node}` stands for the node's name. An address in the Secret wins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
}

open_enum! { closed,
    Platform {
        Karpenter,
        ClusterApi = "ClusterAPI",
        Gke = "GKE",
        HyperPod,
        Eks = "EKS",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replace {
    /// Who is asked for another machine. The chart's `replaceNode` must grant the right to ask it.
    pub platform: Platform,
    /// How many of the policy's nodes may be replaced within 24 hours.
    #[serde(default = "a_tenth")]
    pub max_per_day: Amount,
}

fn a_tenth() -> Amount {
    Amount::Percent(10)
}

/// A container that repairs the node, or has it repaired. It runs once, in the controller's namespace, and succeeds by
/// exiting with 0. Give `image` or `podTemplate`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RepairJob {
    /// The first container's image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The first container's command.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// A full pod template, for a service account, Secrets or privileges.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub pod_template: Option<serde_json::Value>,
    /// Run on the drained node itself. Otherwise the pod runs on any other node.
    pub on_node: bool,
    /// The step succeeds only once the agent has also reported a new boot.
    pub reboots: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectName {
    pub api_version: String,
    pub kind: String,
    /// Absent for a cluster-scoped kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

/// The DaemonSets that must be able to return under the session's taints, as `namespace/name` patterns with `*`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DaemonSets {
    /// Besides those that select on a `nvidia.com/gpu.deploy.*` label, which always count.
    pub required: Vec<String>,
    /// Never required.
    pub ignored: Vec<String>,
}

impl Default for DaemonSets {
    fn default() -> Self {
        let required = ["*/*nvidia*", "*/*mofed*", "*/*node-feature-discovery-worker", "*/*sickbay-agent"];
        Self { required: required.map(String::from).into(), ignored: Vec::new() }
    }
}

/// A container that changes the node's kernel or firmware, say. Give `image` or `podTemplate`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutJob {
    pub name: String,
    /// The first container's image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The first container's command.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// A full pod template, for privileges and the host's files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub pod_template: Option<serde_json::Value>,
    #[serde(default = "twenty_minutes")]
    pub timeout: Period,
}

impl RolloutJob {
    /// The repair step that runs it.
    pub fn step(&self) -> Step {
        let Self { image, command, pod_template, timeout, .. } = self.clone();
        let job = RepairJob { image, command, pod_template, on_node: true, ..RepairJob::default() };
        Step { timeout, job: Some(job), ..Step::new(RepairAction::Job) }
    }
}
