//! A policy's status, derived afresh from live objects.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Period, conditions::Condition};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HealthPolicyStatus {
    pub observed_generation: i64,
    /// Valid, Warning, AgentsReporting, Paused, Storm and Suspect.
    pub conditions: Vec<Condition>,
    /// Nodes for which this is the winning policy.
    pub nodes: usize,
    /// Open sessions that have not isolated their node.
    pub pending: usize,
    pub quarantined: usize,
    /// GPUs that are out alone, on nodes that are otherwise in service.
    #[serde(rename = "quarantinedGPUs")]
    pub quarantined_gpus: usize,
    pub disrupted: usize,
    pub held: usize,
    /// `limits.maxQuarantined` as a count.
    pub max_quarantined: usize,
    /// `limits.maxDisrupted` as a count.
    pub max_disrupted: usize,
    pub silent_agents: usize,
    /// Nodes on which a rule set cannot be evaluated at the moment.
    pub failed_node_count: usize,
    /// The first of those nodes.
    pub failed_nodes: Vec<FailedNode>,
    /// The storm that stops new disruption.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incident: Option<Incident>,
    /// The tests and repair steps that fail on node after node, and so stop escalation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<Suspect>,
    /// The controller's settings for closed sessions, which are the same for every policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<History>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    /// How long a closed session is kept.
    pub age: Period,
    /// How many are kept for each node.
    pub per_node: usize,
    /// The Node label that names a rack, in metrics and reports.
    pub rack_label: String,
    /// Present once `age` has been raised: sessions that closed before this time had been deleted by then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pruned_before: Option<Timestamp>,
}

impl History {
    /// The defaults, which are also the least. The cap on repairs counts closed sessions, so it needs them kept.
    pub const AGE: Period = Period::hours(30 * 24);
    pub const PER_NODE: usize = 20;
    pub const RACK_LABEL: &str = "topology.kubernetes.io/rack";
}

impl Default for History {
    fn default() -> Self {
        Self { age: Self::AGE, per_node: Self::PER_NODE, rack_label: Self::RACK_LABEL.into(), pruned_before: None }
    }
}

open_enum! { open,
    #[derive(Default)]
    SuspectKind {
        #[default]
        Test,
        Step,
        PlannedReboot,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Suspect {
    /// Test, Step or PlannedReboot.
    pub kind: SuspectKind,
    /// The test's name, or the step's action.
    pub name: String,
    /// On how many nodes it has failed since it last succeeded.
    pub node_count: usize,
    /// The first of those nodes.
    pub nodes: Vec<String>,
    pub last_failed_at: Timestamp,
}

impl std::fmt::Display for Suspect {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.kind == SuspectKind::PlannedReboot {
            return write!(out, "a planned reboot has failed on {} nodes in a row", self.node_count);
        }
        let what = if self.kind == SuspectKind::Step { "repair step" } else { "test" };
        write!(out, "{what} {} has failed on {} nodes in a row", self.name, self.node_count)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailedNode {
    pub node_name: String,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    /// What the nodes have in common.
    pub cause: String,
    pub nodes: usize,
    pub started_at: Timestamp,
    pub cools_down_at: Timestamp,
}
