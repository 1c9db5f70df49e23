//! `HealthPolicy`: which nodes, which faults, and what to do about them.

mod drain;
mod expectation;
mod limits;
mod repair;
mod rule_set;
mod status;
mod validation;

pub use drain::*;
pub use expectation::*;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
pub use limits::*;
pub use repair::*;
pub use rule_set::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use status::*;
pub use validation::*;

open_enum! { closed,
    #[derive(Default)]
    Mode {
        #[default]
        Observe,
        Isolate,
        Repair,
    }
}

open_enum! { closed,
    #[derive(Default)]
    IsolationMode {
        #[default]
        Taint,
        Cordon,
        Auto,
    }
}

/// Every field has a default.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sickbay.dev",
    version = "v1alpha1",
    kind = "HealthPolicy",
    shortname = "hp",
    category = "sickbay",
    status = "HealthPolicyStatus",
    derive = "PartialEq",
    doc = "Which faults take which nodes out of service, and how they are repaired, validated and returned.",
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "Valid", type_ = "string", json_path = r#".status.conditions[?(@.type=="Valid")].status"#),
    printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.nodes"),
    printcolumn(name = "Pending", type_ = "integer", json_path = ".status.pending"),
    printcolumn(name = "Quarantined", type_ = "integer", json_path = ".status.quarantined"),
    printcolumn(name = "Disrupted", type_ = "integer", json_path = ".status.disrupted"),
    printcolumn(name = "Held", type_ = "integer", json_path = ".status.held"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(default, rename_all = "camelCase")]
pub struct HealthPolicySpec {
    /// The nodes that this policy covers. Empty selects every node.
    pub node_selector: LabelSelector,
    /// Where policies overlap, the highest priority wins, then the first name.
    pub priority: i32,
    /// Observe: report only. Isolate: taint and hold. Repair: the whole cycle.
    pub mode: Mode,
    /// How a session holds its node. Taint: by its rule sets' taints. Cordon: by a guarded cordon. Auto: by the taints
    /// where the node's DaemonSets tolerate them, and otherwise by the guarded cordon.
    pub isolation: IsolationMode,
    /// What opens a session. A fault belongs to the first rule set that matches it.
    #[schemars(length(max = 32))]
    pub rule_sets: Vec<RuleSet>,
    pub limits: Limits,
    pub drain: Drain,
    pub repair: Repair,
    pub validation: Validation,
}

impl Default for HealthPolicySpec {
    fn default() -> Self {
        Self {
            node_selector: LabelSelector::default(),
            priority: 0,
            mode: Mode::default(),
            isolation: IsolationMode::default(),
            rule_sets: vec![RuleSet {
                name: "fatal".into(),
                expression: Some("fault.fatal".into()),
                ..RuleSet::default()
            }],
            limits: Limits::default(),
            drain: Drain::default(),
            repair: Repair::default(),
            validation: Validation::default(),
        }
    }
}
