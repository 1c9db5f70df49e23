//! How a node proves itself.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::Expectation;
use crate::{Amount, Period, Taint};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Validation {
    /// Keep the session's taints until validation passes. Otherwise they go at the hand-off, and only a cordon stays.
    pub retain_taints: bool,
    /// How long the node must be clean in its present boot before tests start.
    pub settle: Period,
    /// Run one after another on each node.
    #[schemars(length(max = 16))]
    pub tests: Vec<Test>,
    pub scheduling_gate: SchedulingGate,
    /// How long a node may take to become Ready and clean, with its GPUs allocatable.
    pub ready_timeout: Period,
    /// How long a node may wait for its turn, or for partners in a test of several nodes.
    pub queue_timeout: Period,
    /// How long a test's pod may take to start.
    pub start_timeout: Period,
    /// How many more times a test that could not run is launched.
    #[schemars(range(max = 10))]
    pub start_retries: u32,
    /// How long the agent may take to show the node clean after the tests pass.
    pub report_timeout: Period,
    /// Tests start on a node only while fewer nodes than this are under test, fleet-wide.
    #[schemars(range(min = 1))]
    pub max_concurrent: u32,
    /// The extended resource that the device plugin advertises.
    pub gpu_resource: String,
    /// Where GPUs come through DRA: the driver, such as gpu.nvidia.com, whose devices the tests wait for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dra_driver: Option<String>,
    /// The RuntimeClass of every test whose podTemplate names none. Needed where the default runtime injects no GPUs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime_class_name: Option<String>,
    pub pre_pull: PrePull,
    /// Test nodes whose GPUs are free, every so often.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle: Option<IdleTests>,
    /// Let a healthy node whose GPUs are free be the partner in a test of several nodes.
    pub borrow_idle_nodes: bool,
}

impl Default for Validation {
    fn default() -> Self {
        Self {
            retain_taints: false,
            settle: Period::seconds(30),
            tests: Vec::new(),
            scheduling_gate: SchedulingGate::default(),
            ready_timeout: Period::minutes(20),
            queue_timeout: Period::hours(2),
            start_timeout: Period::minutes(10),
            start_retries: 2,
            report_timeout: Period::minutes(5),
            max_concurrent: 50,
            gpu_resource: "nvidia.com/gpu".into(),
            dra_driver: None,
            runtime_class_name: None,
            pre_pull: PrePull::default(),
            idle: None,
            borrow_idle_nodes: true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct IdleTests {
    /// How long after its last pass a node is due again.
    pub every: Period,
    /// The names of the tests to run. By default, all of the policy's.
    #[schemars(length(max = 16))]
    pub tests: Vec<String>,
    /// How many of the policy's nodes may be under idle tests at once.
    pub max_concurrent: Amount,
    /// How long a node's GPUs must have been free. Keep it above the time after which an autoscaler removes the node.
    pub idle_for: Period,
}

impl Default for IdleTests {
    fn default() -> Self {
        Self {
            every: Period::hours(24),
            tests: Vec::new(),
            max_concurrent: Amount::Percent(5),
            idle_for: Period::minutes(15),
        }
    }
}

/// A DaemonSet that keeps the tests' images on every selected node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PrePull {
    pub enabled: bool,
    /// An image with `cp` and a static `/bin/busybox`.
    pub helper_image: String,
}

impl Default for PrePull {
    fn default() -> Self {
        Self { enabled: false, helper_image: "docker.io/library/busybox:1.37-musl".into() }
    }
}

open_enum! { closed,
    Preset {
        NvidiaSmi,
        DcgmDiag,
        Nccl,
        NcclTests,
        NvBandwidth,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OutsideTests {
    /// Names of NVSentinel's tests. By default, its default tests.
    pub tests: Vec<String>,
}

/// Something that must succeed on the node. Give `image`, `podTemplate`, `preset` or `nvsentinel`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Test {
    pub name: String,
    /// A ready-made test, which fills in what the other fields leave out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<Preset>,
    /// Hand the node to NVSentinel's lifecycle-manager instead of running a Job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nvsentinel: Option<OutsideTests>,
    /// How many nodes must run it together. Nodes that would be left over join the last batch.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 32))]
    pub nodes: u32,
    /// The first container's image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The first container's command.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// A full pod template. Sickbay adds the node, tolerations and labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub pod_template: Option<serde_json::Value>,
    /// Give the first container all of the node's GPUs. A preset gets them anyway, unless its podTemplate asks for some.
    #[serde(default, rename = "allGPUs")]
    pub all_gpus: bool,
    /// How long it may run. Running longer is a failure.
    #[serde(default = "ten_minutes")]
    pub timeout: Period,
    /// How many more times a test that failed is run.
    #[serde(default)]
    #[schemars(range(max = 10))]
    pub retries: u32,
    /// What the figures that it reports must be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub expect: Vec<Expectation>,
    /// With `nodes`: a node label, such as nvidia.com/gpu.clique. Only nodes with the same value run it together.
    #[serde(default, rename = "topologyKey", skip_serializing_if = "Option::is_none")]
    pub topology_key: Option<String>,
}

fn one() -> u32 {
    1
}

fn ten_minutes() -> Period {
    Period::minutes(10)
}

/// The pod template's own schema would make the CRD too large to apply; the controller checks it instead.
pub(super) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// What others put on a node to keep work off it until it is validated. Sickbay never applies it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SchedulingGate {
    /// Test pods tolerate these.
    pub taints: Vec<GateTaint>,
    pub cordon: GateCordon,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GateTaint {
    #[serde(flatten)]
    pub taint: Taint,
    /// Whether a pass lifts it, whoever applied it. False keeps it even when it is the session's own.
    #[serde(default)]
    pub remove: bool,
    /// This is a start-up taint: Sickbay validates each node that carries it, without being asked.
    #[serde(default)]
    pub validate_new_nodes: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GateCordon {
    /// Whether a pass lifts a cordon, whoever applied it.
    pub remove: bool,
}
