//! What a policy's rule sets make of one node. Each kind of trigger has a file.

mod condition;
mod failed_test;
mod fault;
mod notice;

use std::cmp::Reverse;

pub use condition::{ConditionMatch, cause_of_condition, condition_id};
pub use failed_test::TestMatch;
pub use fault::FaultMatch;
use sickbay_api::{Action, Fault, policy::RuleSet};

use crate::{fleet::World, objects::NodeView, policy::Policy, reason::quoted};

/// A reason to open a session.
#[derive(Clone, Copy)]
pub enum Trigger<'a> {
    Fault(FaultMatch<'a>),
    Condition(ConditionMatch<'a>),
    FailedTest(TestMatch<'a>),
}

impl<'a> Trigger<'a> {
    pub fn rules(&self) -> &'a RuleSet {
        match self {
            Self::Fault(found) => found.rules,
            Self::Condition(found) => found.rules,
            Self::FailedTest(found) => found.rules,
        }
    }

    /// A short name without the device, so that nodes can be compared.
    pub fn cause(&self) -> String {
        quoted(&match self {
            Self::Fault(found) => found.fault.finding.cause(),
            Self::Condition(found) => format!("{}={}", found.condition.kind, found.condition.status),
            Self::FailedTest(found) => found.failure.cause(),
        })
    }

    pub fn description(&self) -> String {
        match self {
            Self::Fault(found) => quoted(&found.fault.finding.to_string()),
            Self::Condition(_) => format!("node condition {}", self.cause()),
            Self::FailedTest(found) => quoted(&found.failure.result.message),
        }
    }

    pub fn may_open_session(&self, world: &World) -> bool {
        match self {
            Self::Fault(_) | Self::FailedTest(_) => true,
            Self::Condition(found) => found.has_outlasted_outage(world),
        }
    }

    /// Whether our own repair could be the cause, by taking the node down.
    pub fn may_follow_from_repair(&self) -> bool {
        match self {
            Self::Fault(_) | Self::FailedTest(_) => false,
            Self::Condition(_) => true,
        }
    }

    /// Whether it is fatal, and the repair that it calls for.
    fn gravity(&self) -> (bool, Action) {
        match self {
            Self::Fault(found) => (found.fault.finding.fatal, found.fault.finding.action),
            Self::Condition(_) | Self::FailedTest(_) => (true, Action::Reboot),
        }
    }
}

/// Everything on a node that the policy's rule sets match, and the failed tests that need no rule set.
#[derive(Default)]
pub struct Assessment<'a> {
    pub faults: Vec<FaultMatch<'a>>,
    pub conditions: Vec<ConditionMatch<'a>>,
    pub failed_tests: Vec<TestMatch<'a>>,
    /// The first failure to evaluate a rule set.
    pub error: Option<String>,
}

impl<'a> Assessment<'a> {
    pub fn of(world: &World<'a>, policy: &'a Policy, node: &'a NodeView) -> Self {
        Self::keeping(world, policy, node, &|_| false)
    }

    /// The rule sets for which `is_kept` is true count if they have ever met their threshold, not only if they do now.
    pub fn keeping(world: &World<'a>, policy: &'a Policy, node: &'a NodeView, is_kept: &dyn Fn(&str) -> bool) -> Self {
        let mut error = None;
        let faults = fault::matches(world, policy, node, is_kept, &mut error);
        Self {
            faults,
            conditions: condition::matches(world, policy, node),
            failed_tests: failed_test::matches(world.fleet, policy, node),
            error: error.map(|error| error.to_string()),
        }
    }

    pub fn unacknowledged(&self) -> impl Iterator<Item = &'a Fault> {
        self.faults.iter().filter(|found| !found.is_acknowledged).map(|found| found.fault)
    }

    /// A matching fault that was reported after `sequence`.
    pub fn fault_after(&self, sequence: u64) -> Option<&'a Fault> {
        self.faults.iter().map(|found| found.fault).find(|fault| fault.sequence > sequence)
    }

    /// Gravest first.
    pub fn triggers(&self) -> Vec<Trigger<'a>> {
        let faults = self.faults.iter().filter(|found| !found.is_acknowledged).copied().map(Trigger::Fault);
        let conditions = self.conditions.iter().filter(|found| found.has_lasted).copied().map(Trigger::Condition);
        let failed_tests = self.failed_tests.iter().copied().map(Trigger::FailedTest);
        let mut triggers: Vec<_> = faults.chain(conditions).chain(failed_tests).collect();
        triggers.sort_by_key(|trigger| Reverse(trigger.gravity()));
        triggers
    }
}
