//! `Quarantine`: one session on one node. Closed ones are the history.

use jiff::Timestamp;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Fault, Taint,
    conditions::Condition,
    node_health::Device,
    policy::{ObjectName, RepairAction},
};

/// The reason of a session whose node is drained and in a person's hands.
pub const MAINTENANCE: &str = "Maintenance";
/// The reason of a session that waits for its node's silence to end.
pub const SILENCED: &str = "Silenced";

open_enum! { closed,
    ReleaseRequest {
        Validate,
        Now,
        Force,
    }
}

/// The node, and a person's requests. With only `nodeName`, the node is drained and held for maintenance.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "sickbay.dev",
    version = "v1alpha1",
    kind = "Quarantine",
    shortname = "qn",
    category = "sickbay",
    status = "QuarantineStatus",
    derive = "PartialEq",
    doc = "One session that takes a node out of service and returns it. Deleting an open one releases the node.",
    printcolumn(name = "Node", type_ = "string", json_path = ".spec.nodeName"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Outcome", type_ = "string", json_path = ".status.outcome"),
    printcolumn(name = "Cause", type_ = "string", json_path = ".spec.origin.cause"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Held By", type_ = "string", json_path = ".status.isolation.heldBy", priority = "1"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1")
)]
#[x_kube(validation = Rule::new("has(self.origin) == has(oldSelf.origin)").message("origin is immutable"))]
#[x_kube(validation = Rule::new("(has(self.drill) && self.drill) == (has(oldSelf.drill) && oldSelf.drill)").message("drill is immutable"))]
#[serde(rename_all = "camelCase")]
pub struct QuarantineSpec {
    #[x_kube(validation = Rule::new("self == oldSelf").message("nodeName is immutable"))]
    #[schemars(length(min = 1, max = 253))]
    pub node_name: String,
    /// Why, in words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 1024))]
    pub reason: String,
    /// Set by the controller on the sessions that it opens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self == oldSelf").message("origin is immutable"))]
    pub origin: Option<Origin>,
    /// For maintenance: after the drain, reboot, validate and release.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reboot: bool,
    /// Go through the policy's taint, drain, first repair and tests for a made-up fault, whatever its mode.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drill: bool,
    /// Validate: test, then release; the controller clears it when it starts. Now: release without a test.
    /// Force: release even if a repair may still run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<ReleaseRequest>,
    /// Approves the next step with this action. The controller clears it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approve: Option<RepairAction>,
    /// Starts a Held session's repair over. The controller clears it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retry: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub policy: String,
    pub rule_set: String,
    #[serde(rename = "nodeUID")]
    pub node_uid: String,
    /// The fault without its place, such as `Xid 79`. Sessions with one cause can make a storm.
    pub cause: String,
}

open_enum! { open,
    #[derive(Default)]
    Phase {
        #[default]
        Pending,
        Waiting,
        Draining,
        Repairing,
        Validating,
        Releasing,
        Held,
        Closed,
    }
}

open_enum! { open,
    Outcome {
        Recovered,
        Released,
        NodeDeleted,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct QuarantineStatus {
    pub observed_generation: i64,
    /// Isolated and NeedsPerson.
    pub conditions: Vec<Condition>,
    /// Pending, Waiting, Draining, Repairing, Validating, Releasing, Held or Closed.
    pub phase: Phase,
    pub reason: String,
    pub message: String,
    /// The end of `message`, where that says what to do with kubectl.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub hint: String,
    /// What stands in the way, for the reasons that name something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<BlockedBy>,
    /// Once Closed: Recovered, Released or NodeDeleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// When the present wait ends at the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// While Held: the session goes on by itself once the cause is gone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resumes: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed_at: Option<Timestamp>,
    /// The latest changes of phase and reason.
    pub timeline: Vec<Moment>,
    /// What people have asked of the session.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<Request>,
    /// The step that goes ahead once `spec.approve` names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaits_approval: Option<RepairAction>,

    /// Empty for maintenance on a node that no policy selects.
    pub policy: String,
    /// Policies that the session followed until they were deleted or renamed. A pause of one of them still applies.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former_policies: Vec<String>,
    /// The rule set of the gravest fault so far.
    pub rule_set: String,
    /// The other rule sets that have matched, whose tests the node must pass too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_rule_sets: Vec<String>,
    #[serde(rename = "nodeUID")]
    pub node_uid: String,
    /// The matching faults, as first seen.
    pub faults: Vec<Fault>,
    /// The devices that those faults name, as they were then.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<Device>,
    /// How many GPUs the node had when it was isolated, or when a person last asked for validation or a retry. Tests
    /// wait until as many are allocatable.
    #[serde(rename = "allocatableGPUs")]
    pub allocatable_gpus: u32,
    /// What isolates the node, and which parts are ours to undo. Recorded before the node is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isolation: Option<Isolation>,
    /// Whether the session holds a slot of `maxDisrupted`.
    pub disrupting: bool,
    pub progress: Progress,
    pub repairs: Vec<Attempt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation: Option<Handoff>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BlockedBy {
    /// For EvictionBlocked and DrainTimedOut: a pod whose eviction is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<BlockingPod>,
    /// For DaemonSetShutOut: the first few DaemonSets, as namespace/name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub daemon_sets: Vec<String>,
    /// For DriverUpgrade: a Node label that NVIDIA's driver manager has paused, as key=value once it is restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BlockingPod {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    pub time: Timestamp,
    /// open, retry, or approve or release with its value.
    pub request: String,
    /// As the annotation `sickbay.dev/<request>-by` gave it. Only the audit log proves who it was.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub by: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The generation in which it was first seen.
    pub generation: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Moment {
    pub time: Timestamp,
    pub phase: Phase,
    pub reason: String,
    pub message: String,
}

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
    /// A drain has finished.
    pub drained: bool,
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
    /// Succeeded, Failed, TimedOut, Abandoned or NotStarted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<AttemptResult>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub outcome: Outcome,
    /// The sequence up to which the release acknowledges faults.
    pub acknowledges: u64,
    /// The Node has been seen with `sickbay.dev/releasing`. Once that is gone again, the node has been given back.
    #[serde(default)]
    pub node_marked: bool,
}

impl QuarantineStatus {
    /// Whether to call for someone. Whoever silenced a node, or took it for maintenance, knows already.
    pub fn needs_person(&self) -> bool {
        self.awaits_approval.is_some()
            || (self.phase == Phase::Held && ![MAINTENANCE, SILENCED].contains(&self.reason.as_str()))
    }
}

impl Quarantine {
    pub fn phase(&self) -> Phase {
        self.status.as_ref().map_or(Phase::Pending, |status| status.phase)
    }

    pub fn is_open(&self) -> bool {
        self.phase() != Phase::Closed
    }

    pub fn needs_person(&self) -> bool {
        self.status.as_ref().is_some_and(QuarantineStatus::needs_person)
    }

    /// The fault without its place, or else `maintenance` or `drill`.
    pub fn cause(&self) -> &str {
        let own = if self.spec.drill { "drill" } else { "maintenance" };
        self.spec.origin.as_ref().map_or(own, |origin| &origin.cause)
    }

    /// Whether it counts against `maxQuarantined`.
    pub fn is_isolating(&self) -> bool {
        self.is_open() && self.status.as_ref().is_some_and(|status| status.isolation.is_some())
    }

    /// Whether it counts against `maxDisrupted`.
    pub fn is_disrupting(&self) -> bool {
        self.is_open() && self.status.as_ref().is_some_and(|status| status.disrupting)
    }

    pub fn policy(&self) -> &str {
        let adopted = self.status.as_ref().map(|status| status.policy.as_str()).filter(|name| !name.is_empty());
        adopted.or(self.spec.origin.as_ref().map(|origin| origin.policy.as_str())).unwrap_or_default()
    }
}
