//! Well-known labels, annotations, taints and finalizers.

/// The taint of a rule set that names none. One fixed key, so that DaemonSets can tolerate it ahead of time.
pub const QUARANTINE_TAINT: &str = "sickbay.dev/quarantined";

/// On a Node, from isolation to the hand-off: the name of the Quarantine that acts on it.
pub const SESSION_ANNOTATION: &str = "sickbay.dev/session";
/// On a Node, beside the session's name: which of its taints and whether its cordon are that session's, in JSON.
pub const MARKS_ANNOTATION: &str = "sickbay.dev/marks";
/// On a Node, from isolation to the hand-off: why it is isolated.
pub const REASON_ANNOTATION: &str = "sickbay.dev/reason";
/// On a Node, for the moment before the write that releases it: a version of the Quarantine.
pub const RELEASING_ANNOTATION: &str = "sickbay.dev/releasing";
/// On a Node, beside a label that asks its platform for another machine: the ID of the attempt that set the label.
pub const REPLACEMENT_ANNOTATION: &str = "sickbay.dev/replacement";
/// GKE's, beside that label: the fault in words. GKE does not always remove it.
pub const GKE_FAULT_ANNOTATION: &str = "cloud.google.com/fault-description";
/// On a ValidatingAdmissionPolicy of the chart's: the platforms that the controller may ask, separated by commas.
pub const PLATFORMS_ANNOTATION: &str = "sickbay.dev/replace-node";

/// On a Node that a session has cordoned, with the value `true`. The guard refuses to uncordon a Node that keeps it.
pub const HELD_LABEL: &str = "sickbay.dev/held";
/// The name of the ValidatingAdmissionPolicy that guards a session's cordon, and of its binding.
pub const GUARD_POLICY: &str = "sickbay-guard";

/// On a Node, with the value `true`: no policy opens a session on it or disrupts it.
pub const EXCLUDE_LABEL: &str = "sickbay.dev/exclude";
/// Nodes with the same value should have the same hardware. It takes the place of the instance type.
pub const PEER_GROUP_LABEL: &str = "sickbay.dev/peer-group";
/// On a Node whose policy has idle tests: when it last passed them, in seconds since 1970.
pub const TESTED_AT_LABEL: &str = "sickbay.dev/tested-at";
/// The PriorityClass of the pods of idle tests and of borrowed partners.
pub const PREEMPTIBLE_PRIORITY_CLASS: &str = "sickbay-preemptible";
/// The value of a GPU Operator `nvidia.com/gpu.deploy.*` label while its client is paused for a GPU reset.
pub const PAUSED_FOR_RESET: &str = "paused-for-gpu-reset";

/// On a pod that a Notify rule selects: when it will be evicted, in RFC 3339.
pub const EVICT_AT_ANNOTATION: &str = "sickbay.dev/evict-at";
/// The condition on a pod that its node's fault hits. A Job's `podFailurePolicy` can name it.
pub const NODE_FAULT_CONDITION: &str = "sickbay.dev/NodeFault";
/// On a Slinky worker pod, beside the annotation that drains its Slurm node: that one is ours to take back.
pub const SLURM_DRAINED_ANNOTATION: &str = "sickbay.dev/slurm-drained";
/// On the pod of a Job step: a label, its scheduling gate, and an annotation with the digest of the step's settings.
pub const REPAIR_JOB_KEY: &str = "sickbay.dev/repair-job";
/// On Sickbay's DeviceTaintRules and repair pods: the node's name, shortened to fit a label.
pub const NODE_LABEL: &str = "sickbay.dev/node";
/// On Sickbay's own pods, which a drain skips when they are in the controller's namespace.
pub const OWN_POD_LABEL: (&str, &str) = ("app.kubernetes.io/part-of", "sickbay");

/// A ConfigMap of this name in the controller's namespace pauses Sickbay.
pub const PAUSE_CONFIG_MAP: &str = "sickbay-pause";

/// On a Quarantine while it is open, so that deleting it releases the node.
pub const RELEASE_FINALIZER: &str = "sickbay.dev/release";
/// On a Quarantine: a version of it. Setting this voids a late write, such as the last leader's.
pub const FENCE_ANNOTATION: &str = "sickbay.dev/fenced-at";

/// On a Quarantine or a ValidationRequest: the UID that it had when the controller took it up. An object with another
/// UID has been restored from a backup, and is not acted on again.
pub const ORIGINAL_UID_ANNOTATION: &str = "sickbay.dev/original-uid";
/// On a Quarantine, beside a request: the `status.shown.sequence` that the request's author saw.
pub const SEEN_ANNOTATION: &str = "sickbay.dev/seen-sequence";

/// On a HealthPolicy: sessions opened up to this time, in RFC 3339, make no storm. After a space, a cause confines that
/// to its sessions. Each line is one such entry.
pub const STORM_ENDED_ANNOTATION: &str = "sickbay.dev/storm-ended-at";
/// On a HealthPolicy: failures up to this time, in RFC 3339, make no test or repair step suspect.
pub const SUSPECTS_CLEARED_ANNOTATION: &str = "sickbay.dev/suspects-cleared-at";

/// On test Jobs and their pods: the UID of the ValidationRequest that they run for.
pub const REQUEST_LABEL: &str = "sickbay.dev/validation-request";
/// On test Jobs and their pods: the test's name.
pub const TEST_LABEL: &str = "sickbay.dev/test";

/// The name of the agent's kernel log source. Without it no report shows a node clean.
pub const KERNEL_LOG_SOURCE: &str = "kernel-log";
/// The name of the agent's source that asks NVIDIA's driver.
pub const NVML_SOURCE: &str = "nvml";
/// The name of the agent's source that asks a cloud for its notices. It runs only where it is configured.
pub const MAINTENANCE_SOURCE: &str = "maintenance";
/// Starts the name of each source that runs a site's script.
pub const SCRIPT_SOURCE_PREFIX: &str = "script:";

/// On a Node: until when, in RFC 3339, Sickbay neither acts on its faults nor calls for a person.
pub const SILENCE_ANNOTATION: &str = "sickbay.dev/silence-until";
/// The Secret in the controller's namespace that says where notifications go.
pub const NOTIFICATIONS_SECRET: &str = "sickbay-notifications";
/// Starts the type of each Node condition that the controller writes.
pub const NODE_CONDITION_PREFIX: &str = "Sickbay";

/// The annotations in which whoever makes a request, such as `release`, says who they are and why.
pub fn request_annotations(verb: &str) -> [String; 2] {
    ["by", "reason"].map(|part| format!("sickbay.dev/{verb}-{part}"))
}

/// The GPU Operator's, on a Node that was cordoned when its driver upgrade began. The upgrade then leaves it cordoned.
pub const UPGRADE_KEEPS_CORDON_ANNOTATION: &str = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable";
