//! What a session is for. Each kind has a file, with its plan.

pub mod drill;
pub mod fault;
pub mod maintenance;

use sickbay_api::{
    Taint,
    policy::{RepairAction, RuleSet},
    quarantine::QuarantineSpec,
};

use super::{
    plan::{Plan, Planner},
    stage::Goal,
};
use crate::policy::Policy;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The controller opened it for a trigger.
    Fault,
    /// A person opened it to work on the node, or to have it rebooted.
    Maintenance { reboots: bool },
    /// A person opened it to try the policy on a made-up fault.
    Drill,
}

impl Kind {
    pub fn of(spec: &QuarantineSpec) -> Self {
        match spec.origin {
            Some(_) => Self::Fault,
            None if spec.drill => Self::Drill,
            None => Self::Maintenance { reboots: spec.reboot },
        }
    }

    /// Whether it reboots a node that may be perfectly healthy.
    pub fn reboots_on_request(self) -> bool {
        matches!(self, Self::Maintenance { reboots: true } | Self::Drill)
    }

    /// The one repair that such a session makes. It never climbs to another, which might cut a good node's power.
    pub fn requested_repair(self, policy: &Policy, rule_set: &str) -> Option<RepairAction> {
        match self {
            Self::Maintenance { reboots: true } => Some(RepairAction::Reboot),
            Self::Drill => drill::first_step(policy, rule_set).map(|(_, step)| step.action),
            Self::Maintenance { reboots: false } | Self::Fault => None,
        }
    }

    pub fn plan(self, planner: Planner) -> Plan {
        match self {
            _ if planner.progress.goal == Goal::Validation => {
                planner.needs_person().unwrap_or_else(|| planner.validate_without_repair())
            }
            Self::Fault => fault::plan(planner),
            Self::Maintenance { reboots } => maintenance::plan(planner, reboots),
            Self::Drill => drill::plan(planner),
        }
    }

    /// The taint, and whether a cordon goes with it, that the session needs whatever matches on the node at present.
    /// `rules` is the session's rule set, if its policy has one of that name.
    pub fn own_marks(self, rules: Option<&RuleSet>) -> (Taint, bool) {
        match (self, rules) {
            (Self::Fault | Self::Drill, Some(rules)) => (rules.taint.clone(), rules.cordon.should_cordon),
            (Self::Fault, None) => (Taint::default(), false),
            (Self::Maintenance { .. }, _) | (Self::Drill, None) => (maintenance::taint(), false),
        }
    }
}
