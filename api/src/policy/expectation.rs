//! What a test's figures must be.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

pub const DEFAULT_MIN_PEERS: u32 = 5;

/// A test that passes in every other way fails if one of these is not met.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Expectation {
    /// The name under which the test reports the figure.
    pub measurement: String,
    /// The floor, in the unit that the test reports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    /// The ceiling.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// How much worse than the median of like nodes it may be, such as 10%.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer_tolerance: Option<Tolerance>,
    /// With fewer like nodes than this, `peerTolerance` gives no verdict.
    #[serde(default = "default_min_peers")]
    #[schemars(range(min = 3, max = 1000))]
    pub min_peers: u32,
    /// How much worse than the median of the node's own last passes it may be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub past_tolerance: Option<Tolerance>,
    /// For the tolerances, where the figure is a time or a temperature.
    #[serde(default)]
    pub lower_is_better: bool,
}

fn default_min_peers() -> u32 {
    DEFAULT_MIN_PEERS
}

/// A percentage above 0 and below 100.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Tolerance(f64);

impl Tolerance {
    pub fn percent(self) -> f64 {
        self.0
    }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}%", self.0)
    }
}

impl TryFrom<String> for Tolerance {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let percent = text.strip_suffix('%').and_then(|number| number.parse().ok());
        let percent = percent.filter(|percent| *percent > 0.0 && *percent < 100.0);
        percent.map(Self).ok_or_else(|| format!("{text:?} is not a percentage between 0% and 100%, such as 7.5%"))
    }
}

impl From<Tolerance> for String {
    fn from(tolerance: Tolerance) -> Self {
        tolerance.to_string()
    }
}

impl JsonSchema for Tolerance {
    fn schema_name() -> Cow<'static, str> {
        "Tolerance".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": r"^([1-9][0-9]?(\.[0-9])?|0\.[1-9])%$"})
    }
}
