//! `NodeHealth`: the channel between the controller (spec) and one node's agent (status).

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Fault, Period,
    conditions::Condition,
    evidence::Evidence,
    measurement::TestRecord,
    order::{Order, OrderProgress, RepairSupport},
    quarantine::{Isolation, TaintedGpu},
    readiness::ReadinessRecord,
    workload::Hit,
};

/// How often an agent with nothing new reports anyway, unless the controller allows it longer.
pub const HEARTBEAT: Period = Period::seconds(61);

/// What the controller asks of the node's agent.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sickbay.dev",
    version = "v1alpha1",
    kind = "NodeHealth",
    plural = "nodehealths",
    shortname = "nh",
    category = "sickbay",
    status = "NodeHealthStatus",
    derive = "PartialEq",
    doc = "One node's health as its agent reports it. Named after the node.",
    printcolumn(name = "Healthy", type_ = "string", json_path = r#".status.conditions[?(@.type=="Healthy")].status"#),
    printcolumn(name = "Session", type_ = "string", json_path = ".spec.session"),
    printcolumn(name = "Reported", type_ = "date", json_path = ".status.reportedAt"),
    printcolumn(name = "Detail", type_ = "string", json_path = r#".status.conditions[?(@.type=="Healthy")].message"#)
)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeHealthSpec {
    /// The Quarantine that acts on the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// Faults with a sequence up to this one have been dealt with, and open no session.
    pub acknowledged: u64,
    /// Node conditions and failed tests that a person released the node in spite of. They open no session until they recur.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub acknowledged_conditions: Vec<String>,
    /// The sequences of the maintenance notices that a person released the node in spite of. `acknowledged` does not
    /// cover a notice, which may be weeks from mattering when a session for something else ends.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dismissed_notices: Vec<u64>,
    /// The repair to carry out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Order>,
    /// The UID of the NodeHealth that the order was written to. In an object restored from a backup it does not match,
    /// and the agent refuses the order.
    #[serde(rename = "orderForUID", skip_serializing_if = "Option::is_none")]
    pub order_for_uid: Option<String>,
    /// Changed to ask for a fresh report: the agent reads its sources to the end, then echoes the new generation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report_request: Option<String>,
    /// How long the agent may go without a report while it has no news and no session acts on the node. The controller
    /// sets it in a large fleet. Absent, it is 61 seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heartbeat: Option<Period>,
    /// What readiness rules remember about the node. Not for the agent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub readiness: Vec<ReadinessRecord>,
    /// What a session has put on the node and not yet lifted. Not for the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marks: Option<Box<MarksRecord>>,
    /// The GPU that a session has taken out alone. Not for the agent.
    #[serde(rename = "taintedGPU", skip_serializing_if = "Option::is_none")]
    pub tainted_gpu: Option<Box<TaintedGpu>>,
    /// The latest faults that opened no session, and the pods that they hit. Not for the agent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hits: Vec<Hit>,
    /// What the node's tests have measured, latest first. Not for the agent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub measurements: Vec<TestRecord>,
}

/// A copy of a session's record of what is ours on its node. If the session is lost, the next one takes these over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MarksRecord {
    /// The Quarantine's name.
    pub session: String,
    pub isolation: Isolation,
}

/// The agent's report: always a full snapshot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeHealthStatus {
    /// The latest generation after seeing which the agent read every source to its end.
    pub observed_generation: i64,
    pub conditions: Vec<Condition>,
    pub agent_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported_at: Option<Timestamp>,
    /// The next report will follow this one within so long. An older agent does not say, and reports every 61 seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heartbeat: Option<Period>,
    #[serde(rename = "bootID")]
    #[schemars(length(max = 128))]
    pub boot_id: String,
    /// Names the agent's state. An agent that finds another name here has lost its state, and takes over this one.
    pub ledger: String,
    /// The highest sequence given to a fault.
    pub last_sequence: u64,
    /// The highest acknowledgement that the agent has seen. It outlives this object.
    pub acknowledged: u64,
    /// The faults of this boot, and fatal ones of earlier boots that are not yet acknowledged.
    #[schemars(length(max = 256))]
    pub faults: Vec<Fault>,
    /// How many faults were dropped in this boot to keep the list bounded.
    pub dropped_faults: u64,
    pub sources: Vec<Source>,
    pub inventory: Vec<Device>,
    /// What the node is compared with its peers by. Absent while the PCI bus has not been read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts: Option<HardwareCounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_reboot: Option<Reboot>,
    /// The latest order that the agent took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<OrderProgress>,
    /// That order is Failed only because it was withdrawn, or came back from a backup or a rollback of etcd. Nothing was
    /// tried.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub order_is_stale: bool,
    /// That order is Failed only because its GPU was to be reset alone, and the hardware resets others with it. Nothing was
    /// tried.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub order_needs_node: bool,
    /// That order is a reboot, and its clean shutdown failed: what went wrong, and what is done instead.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub order_fallback: String,
    /// Which orders would work on this host. One that is not listed, as by an older agent, is assumed to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<RepairSupport>,
    /// What the agent kept of the latest fatal faults, until they are acknowledged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Box<Evidence>>,
}

open_enum! { open,
    SourceState {
        /// It cannot answer yet, and is expected to.
        Starting,
        Available,
        /// It is absent or failing, which is neither a fault nor health.
        Unavailable,
    }
}

/// Somewhere that the agent looks for faults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub name: String,
    /// Starting, Available or Unavailable.
    pub state: SourceState,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When a source that used to be available stopped being so, in this boot or an earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_at: Option<Timestamp>,
}

/// How much hardware the node has had working, whether or not it still does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HardwareCounts {
    /// GPUs, without those that the driver has always left out while it lists others of their model.
    pub gpus: u32,
    /// The active NVLinks of the GPU that has fewest. Absent if no GPU's could be counted, as under MIG.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nvlinks: Option<u32>,
    /// Active InfiniBand and RoCE ports.
    pub ports: u32,
}

/// A device that the node has, or should have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Device {
    /// gpu or nic.
    pub kind: String,
    pub pci: String,
    /// The PCI vendor and device IDs, as in 10de:2330.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub model: String,
    /// The physical slot, where the firmware names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<String>,
    /// A GPU's UUID or an adapter's node GUID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<String>,
    /// The widest that its PCIe link has been.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<u32>,
    /// The most NVLinks that it has had active.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nvlinks: Option<u32>,
    /// It is bound to VFIO for a virtual machine, so the host's own driver does not see it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub for_guest: bool,
    /// When the agent first found it gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_since: Option<Timestamp>,
}

impl Device {
    /// An Xid gives no function number.
    pub fn is_named_by(&self, finding: &crate::Finding) -> bool {
        match &finding.pci {
            Some(pci) => !pci.is_empty() && self.pci.starts_with(pci),
            None => finding.device.is_some() && finding.device == self.uuid,
        }
    }
}

open_enum! { open,
    RebootKind {
        /// Sickbay ordered it.
        Ordered,
        /// Someone else shut the node down.
        Clean,
        /// A crash, a reset or a loss of power.
        Unclean,
        /// Not ordered, and nothing shows how the last boot ended.
        Unexpected,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reboot {
    /// Ordered, Clean, Unclean or Unexpected.
    pub kind: RebootKind,
    #[serde(rename = "previousBootID")]
    pub previous_boot_id: String,
    pub noticed_at: Timestamp,
    /// The panic or the last fatal fault before it, where pstore or the journal kept one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cause: String,
}

impl NodeHealthSpec {
    /// The heartbeat that the agent should keep. A session has to learn soon if the agent dies, so its node is exempt
    /// from a longer one.
    pub fn allowed_heartbeat(&self) -> Period {
        self.heartbeat.filter(|_| self.session.is_none()).map_or(HEARTBEAT, |asked| asked.max(HEARTBEAT))
    }
}

impl NodeHealth {
    /// The sequence up to which faults have been dealt with.
    pub fn acknowledged(&self) -> u64 {
        self.spec.acknowledged.max(self.status.as_ref().map_or(0, |report| report.acknowledged))
    }

    /// The faults that are unacknowledged or still active.
    pub fn live_faults(&self) -> impl Iterator<Item = &Fault> {
        let faults = self.status.iter().flat_map(|report| &report.faults);
        faults.filter(|fault| fault.is_active() || fault.sequence > self.acknowledged())
    }

    /// The report, if the agent made it after seeing the present spec.
    pub fn current_report(&self) -> Option<&NodeHealthStatus> {
        self.status.as_ref().filter(|report| Some(report.observed_generation) == self.metadata.generation)
    }
}
