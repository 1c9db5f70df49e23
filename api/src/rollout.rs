//! `NodeRollout`: a planned reboot of many nodes, one group after another, that stops when they fail.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Amount, conditions::Condition};

/// Each selected node is drained, rebooted, tested and released, in a Quarantine of its own.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "sickbay.dev",
    version = "v1alpha1",
    kind = "NodeRollout",
    shortname = "nro",
    category = "sickbay",
    status = "NodeRolloutStatus",
    derive = "PartialEq",
    doc = "A planned reboot of many nodes that stops when they fail. Deleting it aborts it.",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Succeeded", type_ = "integer", json_path = ".status.succeeded"),
    printcolumn(name = "Failed", type_ = "integer", json_path = ".status.failed"),
    printcolumn(name = "Skipped", type_ = "integer", json_path = ".status.skipped"),
    printcolumn(name = "Remaining", type_ = "integer", json_path = ".status.remaining"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1")
)]
#[x_kube(validation = Rule::new("(has(self.groupBy) ? self.groupBy : '') == (has(oldSelf.groupBy) ? oldSelf.groupBy : '')").message("groupBy is immutable"))]
#[x_kube(validation = Rule::new("has(self.nodeSelector.matchLabels) && size(self.nodeSelector.matchLabels) > 0 || has(self.nodeSelector.matchExpressions) && size(self.nodeSelector.matchExpressions) > 0").message("nodeSelector must not be empty"))]
#[serde(rename_all = "camelCase")]
pub struct NodeRolloutSpec {
    /// The nodes, of those that exist when the rollout is made.
    pub node_selector: LabelSelector,
    /// A node label. The nodes with one value are finished before any with the next is begun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub group_by: Option<String>,
    /// How many nodes must succeed before any other is begun, at the start and after each resume.
    #[serde(default = "one")]
    pub canaries: u32,
    /// The rollout halts once this many nodes have failed since it began or was resumed.
    #[serde(default = "one")]
    pub max_failures: u32,
    /// How many nodes may be under way at once. By default, as many as their policy's limits leave for planned work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_concurrent: Option<Amount>,
    /// One of the policy's `repair.rolloutJobs`, to run on each drained node before its reboot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub job: Option<String>,
    /// Begin nodes outside their policy's `limits.windows` too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignore_windows: bool,
    /// Why, in words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 900))]
    pub reason: String,
    /// Raise this by one to resume a rollout that has halted.
    #[serde(default)]
    pub resumes: u32,
    /// End the rollout for good. Nodes whose Job or reboot has begun are seen through.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub abort: bool,
}

fn one() -> u32 {
    1
}

open_enum! { open,
    #[derive(Default)]
    RolloutPhase {
        #[default]
        Running,
        /// Too many nodes have failed. It goes on only when a person resumes it.
        Halted,
        Completed,
        Aborted,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeRolloutStatus {
    pub observed_generation: i64,
    /// NeedsPerson.
    pub conditions: Vec<Condition>,
    /// Running, Halted, Completed or Aborted.
    pub phase: RolloutPhase,
    pub message: String,
    /// How many nodes it selected at its start.
    pub total: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub skipped: u32,
    /// The nodes that have not been begun.
    pub remaining: u32,
    /// The nodes that are under way.
    pub active: Vec<Turn>,
    /// The latest nodes that failed.
    pub failed_nodes: Vec<NodeNote>,
    /// The latest nodes that were passed over.
    pub skipped_nodes: Vec<NodeNote>,
    /// The last node that has been begun or passed over. Nodes go in the order of their group and their name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reached: Option<Place>,
    /// How many nodes have succeeded since the start or the last resume.
    pub recent_successes: u32,
    /// How many have failed in that time.
    pub recent_failures: u32,
    /// The `spec.resumes` that has been acted on.
    pub resumes_taken: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Place {
    /// The node's value of `groupBy`.
    pub group: String,
    pub node: String,
}

/// One node's turn. It is recorded before its Quarantine is made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Turn {
    #[serde(flatten)]
    pub place: Place,
    /// The Quarantine's name.
    pub session: String,
    /// Set once the Quarantine has been seen, so that a deleted one is not made again.
    pub opened: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NodeNote {
    pub node: String,
    pub message: String,
}

impl NodeRollout {
    pub fn phase(&self) -> RolloutPhase {
        self.status.as_ref().map_or(RolloutPhase::Running, |status| status.phase)
    }

    /// Whether it has ended, and no node of it is still under way.
    pub fn is_finished(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.finished_at.is_some())
    }
}
