//! What a session records for reports and hardware returns. It outlives the Node, and no decision reads it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::evidence::Evidence;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Account {
    /// How the session has spent its time. Each stretch lasts until the next one, or until the session closes.
    pub stretches: Vec<Stretch>,
    /// When the first fault was seen, by the controller's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault_at: Option<Timestamp>,
    /// The node, as the session found it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeRecord>,
    /// What the agent kept before a repair: its first record and its latest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
    /// While the session is open: the part that each place was last seen to hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
    /// The parts that were exchanged while the session was open.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub swaps: Vec<Swap>,
}

open_enum! { open,
    #[derive(Default)]
    Activity {
        /// The session is open, and has taken nothing out of service.
        #[default]
        InService,
        /// A drain, a repair, a test or the release.
        Work,
        Limit,
        Window,
        Person,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Stretch {
    pub since: Timestamp,
    /// InService; Work; or waiting, out of service, for a Limit, a Window or a Person.
    pub activity: Activity,
    /// Only one GPU was out of service.
    #[serde(rename = "loneGPU", skip_serializing_if = "std::ops::Not::not")]
    pub lone_gpu: bool,
    /// It was for maintenance, a drill or a cloud's notice, and no fault had come.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub planned: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeRecord {
    pub gpus: u32,
    /// When its NodeHealth was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known_since: Option<Timestamp>,
    /// Up to 64, without those of Node Feature Discovery and those that place the GPU Operator's pods.
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Part {
    /// gpu or nic.
    pub kind: String,
    pub pci: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Swap {
    pub noticed_at: Timestamp,
    pub old: Part,
    pub new: Part,
}

impl std::fmt::Display for Swap {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [old, new] = [&self.old, &self.new].map(|part| part.serial.as_ref().or(part.uuid.as_ref()));
        let place = self.new.slot.as_ref().map_or_else(|| format!("at {}", self.new.pci), |it| format!("in slot {it}"));
        write!(out, "{} {place}: {} replaced by {}", self.new.kind, old.map_or("?", |it| it), new.map_or("?", |it| it))
    }
}
