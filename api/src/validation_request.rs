//! `ValidationRequest`: run a policy's tests on some nodes, and give a verdict for each.

use jiff::Timestamp;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{conditions::Condition, measurement::Measurement};

/// Immutable.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "sickbay.dev",
    version = "v1alpha1",
    kind = "ValidationRequest",
    shortname = "vr",
    category = "sickbay",
    status = "ValidationRequestStatus",
    derive = "PartialEq",
    doc = "A request to run a policy's tests on some nodes.",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Policy", type_ = "string", json_path = ".status.policy"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Detail", type_ = "string", json_path = r#".status.conditions[?(@.type=="Passed")].message"#)
)]
#[x_kube(validation = Rule::new("self == oldSelf").message("spec is immutable"))]
#[serde(rename_all = "camelCase")]
pub struct ValidationRequestSpec {
    #[schemars(length(min = 1, max = 128))]
    pub nodes: Vec<NodeName>,
    /// The HealthPolicy that defines the tests. By default, the first node's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub policy: String,
    /// Names of the policy's tests. By default, all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub tests: Vec<String>,
    /// A node that fails a test twice gets a session, as for a fault.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub quarantine_on_failure: bool,
    /// Set by the controller on an idle test, which gives way to any other use of the node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub idle: bool,
    /// Set by the controller where it borrows the node as this one's partner. Such a request gives way too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partner_of: Option<Member>,
}

impl ValidationRequestSpec {
    /// Whether its tests end as soon as anything else wants the node.
    pub fn is_preemptible(&self) -> bool {
        self.idle || self.partner_of.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeName {
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

open_enum! { open,
    #[derive(Default)]
    RequestPhase {
        #[default]
        Pending,
        Running,
        Succeeded,
        Failed,
    }
}

open_enum! { open,
    #[derive(Default)]
    Verdict {
        #[default]
        Pending,
        Running,
        Passed,
        /// The node is at fault.
        Failed,
        /// Nothing is known about the node.
        NotRun,
    }
}

impl Verdict {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ValidationRequestStatus {
    pub observed_generation: i64,
    /// Passed.
    pub conditions: Vec<Condition>,
    /// Pending, Running, Succeeded (every node passed) or Failed.
    pub phase: RequestPhase,
    pub policy: String,
    /// The tests to run, fixed when the request is first read.
    pub tests: Vec<String>,
    pub nodes: Vec<NodeValidation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeValidation {
    pub name: String,
    /// Pending, Running, Passed, Failed (the node is at fault) or NotRun (nothing is known).
    pub verdict: Verdict,
    pub reason: String,
    pub message: String,
    /// When the present wait ends at the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// What the verdict is tied to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clean: Option<CleanSince>,
    /// Whether a session had taken the node out for a fault when its tests started.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub had_fault: bool,
    /// The tests had only the one GPU that a session had taken out.
    #[serde(rename = "oneGPU", skip_serializing_if = "std::ops::Not::not")]
    pub one_gpu: bool,
    /// It failed a test that has failed on node after node, so the failure opens no session.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub doubted: bool,
    pub tests: Vec<TestRun>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CleanSince {
    pub since: Timestamp,
    #[serde(rename = "nodeUID")]
    pub node_uid: String,
    #[serde(rename = "bootID")]
    pub boot_id: String,
    /// A matching fault with a higher sequence voids the validation.
    pub last_sequence: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TestRun {
    pub name: String,
    /// Of all the test's settings, so that its results no longer count once it has been edited.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub digest: String,
    pub verdict: Verdict,
    /// When its latest launch ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// How many times it ran and failed.
    pub failures: u32,
    /// How many times it could not run.
    pub failed_starts: u32,
    /// The launches that ended because a partner gave way. They are not among `failedStarts`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_partners: Option<LostPartners>,
    /// The latest launch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<Launch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The end of the log of the last failure.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub log: String,
    /// What the latest launch reported.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub measurements: Vec<Measurement>,
    /// With `measurements`: a digest of what was run, and on how many nodes.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub setup: String,
    /// After a test of several nodes has failed: the nodes that could be the cause, this one included.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<String>,
    /// What the figures of its batches have missed, such as `bus-bandwidth peerTolerance`. A pass must meet these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missed: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LostPartners {
    pub count: u32,
    /// When the first gave way.
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Launch {
    /// The name of the Job, in the controller's namespace, or of NVSentinel's request.
    pub job: String,
    /// Set once the Job has been seen, so that a deleted one is not taken for one yet to be made.
    #[serde(default, rename = "jobUID", skip_serializing_if = "Option::is_none")]
    pub job_uid: Option<String>,
    pub launched_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<Batch>,
    /// How this launch ended, which a retry does not change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
}

/// The nodes that run a test together, in order of rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Batch {
    pub name: String,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Member {
    #[schemars(length(max = 253))]
    pub request: String,
    #[schemars(length(max = 253))]
    pub node: String,
}

impl NodeValidation {
    pub fn run_of(&self, test: &str) -> Option<&TestRun> {
        self.tests.iter().find(|run| run.name == test)
    }
}

impl TestRun {
    pub fn batch(&self) -> Option<&Batch> {
        self.launch.as_ref()?.batch.as_ref()
    }

    /// Whether a failure can only be this node's: it ran alone, or every partner has been ruled out.
    pub fn singles_out_node(&self) -> bool {
        self.batch().is_none() || self.suspects.len() == 1
    }
}

impl ValidationRequest {
    /// Whether it has the node under test, or has yet to get to it.
    pub fn awaits(&self, node: &str) -> bool {
        self.spec.nodes.iter().any(|it| it.name == node) && !self.node(node).is_some_and(|it| it.verdict.is_final())
    }

    pub fn is_finished(&self) -> bool {
        self.status
            .as_ref()
            .is_some_and(|status| !matches!(status.phase, RequestPhase::Pending | RequestPhase::Running))
    }

    pub fn node(&self, name: &str) -> Option<&NodeValidation> {
        self.status.as_ref()?.nodes.iter().find(|node| node.name == name)
    }
}
