//! How far a session has got with the drain, the repairs and the validation.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::policy::{ObjectName, Platform, Redfish, RepairAction};

/// Where the session stands on its way through drain, ladder and validation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    /// The place in the ladder after the last step tried, as the ladder was then.
    pub next_step: usize,
    /// The steps that have been tried on the way up the ladder. The next is the first that is not among them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tried_steps: Vec<TriedStep>,
    /// The step of the attempt that has not ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_under_way: Option<TriedStep>,
    /// Why the last repair or validation failed. It makes the next step due even if no fault shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// If that was a test: which.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_test: Option<FailedTest>,
    /// Faults that need a person no longer hold the session up to this sequence, because a person has answered them.
    pub answered: u64,
    /// The session took over marks that an earlier one had left on the node.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
    /// A drain has finished.
    pub drained: bool,
    /// A drain that came before a wait, and not before a repair, has timed out. It is not begun again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drain_given_up: bool,
    /// A repair has finished, and validation is next.
    pub repaired: bool,
    /// A person asked for validation, so a failure comes back to them.
    pub validation_requested: bool,
    /// How many validations the session has started.
    pub validations: u32,
    /// How many of them a reboot cut short.
    pub interrupted_validations: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved: Option<RepairAction>,
    /// When a person last asked for a retry. Earlier attempts no longer count against the cap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retried_at: Option<Timestamp>,
    /// The last attempt before that retry. Two leaders' clocks may disagree on which came first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retried_after: Option<String>,
    /// The boot in which that retry was asked for. A node that has rebooted since is only validated.
    #[serde(rename = "retriedInBootID", skip_serializing_if = "Option::is_none")]
    pub retried_in_boot: Option<String>,
    /// The generation whose requests have been taken.
    pub requests_taken: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_started_at: Option<Timestamp>,
    /// Annotations that the drain may have put on pods, to take back at the release.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pod_annotations: Vec<String>,
}

/// A step of the ladder, in a form by which it is found again after the ladder has been edited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TriedStep {
    pub action: RepairAction,
    /// Of all the step's settings.
    #[serde(default)]
    pub digest: String,
    /// How many later steps had the same action.
    #[serde(default)]
    pub repeats_ahead: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FailedTest {
    pub name: String,
    /// Of all the test's settings.
    pub digest: String,
    pub at: Timestamp,
    /// The test became suspect, so its failure proves nothing. The node is tested again once the suspicion has ended.
    pub doubted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub reason: String,
    pub message: String,
    /// If a repair failed, rather than a validation: the boot that it failed to end.
    #[serde(default, rename = "bootID", skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<String>,
}

open_enum! { open,
    AttemptResult {
        Succeeded,
        Failed,
        TimedOut,
        /// The session closed while it was under way.
        Abandoned,
        /// It never started, and does not count against the cap.
        NotStarted,
    }
}

/// One try of one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub id: String,
    pub step: usize,
    pub action: RepairAction,
    /// The boot in which it started.
    #[serde(rename = "bootID")]
    pub boot_id: String,
    pub started_at: Timestamp,
    pub deadline: Timestamp,
    /// For ResetGpu: the PCI addresses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<String>,
    /// Recorded before the order or request leaves, so that a BMC or remediator is never asked twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dispatched_at: Option<Timestamp>,
    /// For External: the remediation object, until it and the node's lease are gone again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remediation: Option<ObjectName>,
    /// For Job: the one pod that may run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobRun>,
    /// For ReplaceNode: the request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Replacement>,
    /// Succeeded, Failed, TimedOut, Abandoned or NotStarted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<AttemptResult>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Attempt {
    /// Whether it gave the node another machine.
    pub fn has_replaced(&self) -> bool {
        self.action == RepairAction::ReplaceNode && self.result == Some(AttemptResult::Succeeded)
    }

    /// Whether it is a replacement that is still followed although its time has run out.
    pub fn is_overdue(&self) -> bool {
        self.result.is_none() && self.replacement.as_ref().is_some_and(|record| record.overdue)
    }
}

/// Recorded before a platform is asked for another machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replacement {
    pub platform: Platform,
    /// The old machine's.
    #[serde(default, rename = "providerID")]
    pub provider_id: String,
    /// The NodeClaim or Machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectName>,
    #[serde(default, rename = "objectUID", skip_serializing_if = "Option::is_none")]
    pub object_uid: Option<String>,
    /// How many usable nodes the policy has once the new machine has joined.
    #[serde(default)]
    pub nodes: usize,
    /// GKE's status label still showed an earlier replacement's success.
    #[serde(default, rename = "doneBefore", skip_serializing_if = "std::ops::Not::not")]
    pub done_before: bool,
    /// The request has been seen to land, and is not made again.
    #[serde(default)]
    pub sent: bool,
    /// The platform has begun, so the request can no longer be taken back.
    #[serde(default)]
    pub accepted: bool,
    /// The step's timeout has passed.
    #[serde(default)]
    pub overdue: bool,
    /// The attempt has ended, and nothing of the request is left to take back.
    #[serde(default)]
    pub settled: bool,
}

/// Recorded before a Job step's pod is let through its scheduling gate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JobRun {
    /// In the controller's namespace.
    pub pod: String,
    #[serde(rename = "podUID")]
    pub pod_uid: String,
    /// Whether success needs a new boot.
    pub reboots: bool,
    /// The pod can no longer act. In an attempt that has no result yet, it has exited with 0.
    pub stopped: bool,
}

/// Recorded before a BMC is asked to cycle the power.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PowerOff {
    /// The attempt's ID.
    pub attempt: String,
    /// How to reach the BMC, even once the policy has been edited or deleted.
    pub redfish: Redfish,
    pub recorded_at: Timestamp,
    /// When the BMC first showed the host off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_off_at: Option<Timestamp>,
}

/// The validation under way, and what its result is tied to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Handoff {
    /// The ValidationRequest's name.
    pub request: String,
    #[serde(default, rename = "requestUID", skip_serializing_if = "Option::is_none")]
    pub request_uid: Option<String>,
    pub tests: Vec<String>,
    #[serde(rename = "bootID")]
    pub boot_id: String,
    /// A matching fault with a higher sequence voids the validation.
    pub last_sequence: u64,
    pub retain_taints: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passed_at: Option<Timestamp>,
}
