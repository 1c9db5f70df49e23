//! A drill: the policy's own taint, drain, first repair and tests, for a fault that is made up.

use jiff::Timestamp;
use sickbay_api::{
    Action, ClearRule, Fault, FaultKind, Finding,
    policy::{RepairAction, RuleSet, Step},
};

use crate::{
    objects::NodeView,
    policy::Policy,
    session::{
        case::Case,
        plan::{Plan, Planner},
    },
};

/// An Xid 79 in all that a rule set is likely to ask about, and on no device.
fn made_up_fault(time: Timestamp) -> Fault {
    let finding = Finding {
        kind: FaultKind::Xid,
        code: Some(79),
        reason: "Drill".into(),
        pci: None,
        device: None,
        fatal: true,
        action: Action::Reboot,
        clears: ClearRule::Reboot,
        description: "a drill; nothing is wrong with the node".into(),
        evidence: Vec::new(),
        not_before: None,
    };
    let (boot_id, source) = (String::new(), "drill".into());
    let (first_seen, last_seen, occurrences) = (time, time, vec![time]);
    Fault {
        sequence: 0,
        boot_id,
        source,
        finding,
        count: 1,
        first_seen,
        last_seen,
        occurrences,
        cleared_at: None,
        holders: None,
    }
}

/// The rule set that would take such a fault, or else the first.
fn rule_set<'p>(policy: &'p Policy, node: &NodeView) -> Option<&'p RuleSet> {
    let fault = made_up_fault(Timestamp::UNIX_EPOCH);
    policy.first_match(&fault, node.name(), node.labels(), &mut None).or(policy.spec.rule_sets.first())
}

/// The made-up fault names no GPU, so a reset is passed over. So is a replacement, which would give a good machine away.
pub fn first_step<'p>(policy: &'p Policy, rule_set: &str) -> Option<(usize, &'p Step)> {
    let suits = |step: &Step| !matches!(step.action, RepairAction::ResetGpu | RepairAction::ReplaceNode);
    policy.steps(rule_set).iter().enumerate().find(|(_, step)| suits(step))
}

/// The one repair that a drill of `node` would make.
pub fn drill_step<'p>(policy: &'p Policy, node: &NodeView) -> Option<&'p Step> {
    first_step(policy, rule_set(policy, node).map_or("", |rules| &rules.name)).map(|(_, step)| step)
}

/// Gives a drill that has not isolated its node yet its fault and its rule set.
pub fn prepare(case: &mut Case, policy: &Policy, node: &NodeView, now: Timestamp) {
    case.rule_set = rule_set(policy, node).map(|rules| rules.name.clone()).unwrap_or_default();
    if case.faults.is_empty() {
        case.faults.push(made_up_fault(now));
    }
}

/// A failure goes to a person, because the next step up might cut the power of a good node, or delete it.
pub fn plan(planner: Planner) -> Plan {
    if let Some(hold) = planner.needs_person() {
        return hold;
    }
    let last = &planner.progress.last;
    match (last.failure(), first_step(planner.policy, &planner.case.rule_set)) {
        _ if last.is_repaired() => Plan::Validate,
        (Some(failure), _) => Plan::Hold(failure.clone()),
        (None, Some((index, step))) => planner.repair(index, step.clone(), Vec::new()),
        (None, None) => Plan::DrainAndValidate,
    }
}
