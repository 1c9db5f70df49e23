//! Figures that tests report, and what a node's NodeHealth remembers of them.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One figure of one run of a test.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Measurement {
    pub name: String,
    pub value: f64,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub unit: String,
    /// How many like nodes had this figure when it was judged.
    pub peers: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_median: Option<f64>,
}

impl Measurement {
    /// Another figure in this one's unit.
    pub fn in_unit(&self, value: f64) -> String {
        format!("{value} {}", self.unit).trim_end().into()
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} is {}", self.name, self.in_unit(self.value))
    }
}

/// The latest figures of one test on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TestRecord {
    pub test: String,
    /// A digest of what the test runs, and on how many nodes. Only figures of the same setup are compared.
    pub setup: String,
    pub ended_at: Timestamp,
    pub passed: bool,
    pub figures: Vec<Figure>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Figure {
    #[serde(flatten)]
    pub latest: Measurement,
    /// Its values in the last few runs that passed, oldest first.
    pub past: Vec<f64>,
}
