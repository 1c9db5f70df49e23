//! `Quarantine`: one session on one node. Closed ones are the history.

mod account;
mod isolation;
mod progress;
mod scope;

pub use account::*;
pub use isolation::*;
use jiff::Timestamp;
use kube::{CustomResource, KubeSchema};
pub use progress::*;
use schemars::JsonSchema;
pub use scope::*;
use serde::{Deserialize, Serialize};

use crate::{Fault, conditions::Condition, node_health::Device, policy::RepairAction, workload::Workloads};

/// The reason of a session whose node is drained and in a person's hands.
pub const MAINTENANCE: &str = "Maintenance";
/// The reason of a session that waits for its node's silence to end.
pub const SILENCED: &str = "Silenced";
/// The reasons of sessions that stand still for a suspect test or step. The policy's status calls for a person once.
pub const SUSPECT_REASONS: [&str; 2] = ["TestSuspect", "StepSuspect"];
/// The reasons of sessions that wait for their turn under the policy's limits.
pub const QUEUE_REASONS: [&str; 2] = ["QuarantineLimit", "DisruptionLimit"];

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
    printcolumn(name = "Scope", type_ = "string", json_path = ".status.scope.extent", priority = "1"),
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
    /// With `reboot`: one of the policy's `repair.rolloutJobs`, to run on the drained node before the reboot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub job: Option<String>,
    /// Set by the controller: the NodeRollout that the session is a part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub rollout: Option<String>,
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
        Replaced,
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
    /// The end of `message`, where that names the command to run.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub hint: String,
    /// What stands in the way, for the reasons that name something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<BlockedBy>,
    /// Once Closed: Recovered, Released, NodeDeleted or Replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// When the present wait ends at the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// While Held: the session goes on by itself once the cause is gone. Maintenance ends only with a release.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resumes: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed_at: Option<Timestamp>,
    /// The latest changes of phase and reason.
    pub timeline: Vec<Moment>,
    /// What reports and hardware returns need.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<Box<Account>>,
    /// What people have asked of the session.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<Request>,
    /// The step that goes ahead once `spec.approve` names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaits_approval: Option<RepairAction>,

    /// What a request that is made now would cover.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shown: Option<Shown>,
    /// Maintenance that has not begun is returning its node to service for now, so that a faulty one can leave it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub steps_aside: bool,
    /// When the session found that its node had rebooted without a repair. It counts against `maxAttempts`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rebooted_itself_at: Option<Timestamp>,
    /// The session has been held for `repair.relapses`. The node's count starts afresh after it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub relapsed: bool,
    /// For a planned reboot: when it first failed. That stands even if a person then gets the node back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_at: Option<Timestamp>,
    /// For a planned reboot or a drill: the ID of the agent's latest order that is known not to be this session's. Any
    /// order that no session knows of then shows that etcd has been rolled back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prior_order: Option<String>,
    /// Present while a power cycle may have left the host off. The controller powers it on, whatever else happens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub power_off: Option<PowerOff>,
    /// The UID of the Quarantine that this status was written for.
    #[serde(rename = "sessionUID", skip_serializing_if = "String::is_empty")]
    pub session_uid: String,

    /// Empty for maintenance on a node that no policy selects.
    pub policy: String,
    /// Policies that the session followed until they were deleted or renamed. A pause of one of them still applies.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former_policies: Vec<String>,
    /// Whether the session's own policy had tests for it. One that replaces that policy must then have some too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub had_tests: bool,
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
    /// Present where a rule set asks for `scope: Device`. Otherwise the whole node is out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    /// The pods that the faults hit, and what has been put on them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workloads: Option<Workloads>,
    /// Whether the session holds a slot of `maxDisrupted`.
    pub disrupting: bool,
    pub progress: Progress,
    pub repairs: Vec<Attempt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation: Option<Handoff>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
}

/// What the session had shown when its latest request was made. It stands still until that request has been taken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Shown {
    /// The highest sequence of a matching fault.
    pub sequence: u64,
    /// Faults that need a person have been named as such up to this sequence.
    pub named: u64,
    /// The matching node conditions, and the failed tests that call for a session.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<String>,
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
    /// Whether to call for someone. Whoever silenced a node, or took it for maintenance, knows already, and a healthy
    /// node may wait for its maintenance as long as it takes.
    pub fn needs_person(&self) -> bool {
        let is_healthy = self.faults.is_empty() && self.rule_set.is_empty();
        let reason = self.reason.as_str();
        if SUSPECT_REASONS.contains(&reason) || (is_healthy && QUEUE_REASONS.contains(&reason)) {
            return false;
        }
        self.awaits_approval.is_some() || (self.phase == Phase::Held && ![MAINTENANCE, SILENCED].contains(&reason))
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

    /// Whether it has taken its node, or one GPU of it, out of service.
    pub fn is_isolating(&self) -> bool {
        self.is_open() && self.status.as_ref().is_some_and(|status| status.isolation.is_some())
    }

    /// Whether it counts against `maxQuarantined`.
    pub fn isolates_node(&self) -> bool {
        self.is_isolating() && self.extent() != Extent::Device
    }

    /// Whether it counts against `maxQuarantinedGPUs`.
    pub fn isolates_gpu(&self) -> bool {
        self.is_isolating() && self.extent() == Extent::Device
    }

    pub fn scope(&self) -> Option<&Scope> {
        self.status.as_ref()?.scope.as_ref()
    }

    pub fn extent(&self) -> Extent {
        self.scope().map_or(Extent::Node, |scope| scope.extent)
    }

    pub fn account(&self) -> Option<&Account> {
        self.status.as_ref()?.account.as_deref()
    }

    pub fn workloads(&self) -> Option<&Workloads> {
        self.status.as_ref()?.workloads.as_ref()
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
