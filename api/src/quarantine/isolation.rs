//! What a session has put on its node.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Taint;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Isolation {
    pub taints: Vec<HeldTaint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cordon: Option<Ownership>,
    /// Autoscaler annotations that the session added.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub annotations: Vec<String>,
    /// GPU Operator labels that the session paused for a reset.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paused_labels: Vec<String>,
    /// Whether the node has been seen isolated. Until then, whatever appears on it is someone else's.
    pub applied: bool,
    /// What keeps workloads off: Taint, or Cordon, under which `taints` are kept off the node.
    pub held_by: HeldBy,
    /// Whether the policy calls for the cordon alone. The taints stand in for it while the guard is not in force.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub prefers_cordon: bool,
    /// Whether the API server refused a trial uncordon. Absent until one has been tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guarded: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver_upgrade: Option<DriverUpgrade>,
}

open_enum! { open,
    #[derive(Default)]
    HeldBy {
        #[default]
        Taint,
        Cordon,
    }
}

/// What the session has done about the GPU Operator's driver upgrades on its node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DriverUpgrade {
    /// The session added the label by which the operator skips the node, and takes it off at the release.
    pub skipped: bool,
    /// When the session first saw the upgrade that is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub under_way_since: Option<Timestamp>,
    /// The session sent an unfinished upgrade back to the operator's queue, to start again at the release.
    pub put_off: bool,
    /// The node's upgrade had failed and someone had returned it to service, so the session leaves that upgrade alone.
    pub was_given_up: bool,
    /// The node was cordoned while the driver manager had its operands paused, and they have not been restored yet.
    pub awaits_driver_manager: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeldTaint {
    #[serde(flatten)]
    pub taint: Taint,
    pub ownership: Ownership,
}

open_enum! { open,
    Ownership {
        Ours,
        /// It was there first, and stays.
        Theirs,
    }
}
