//! Readiness rules on one node. Whoever else claims a rule's taint, it stays while anyone wants it, so none can fight.

use std::sync::Arc;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use sickbay_api::{
    NodeHealth, ReadinessRule, Taint,
    keys::QUARANTINE_TAINT,
    readiness::{ConditionPolicy, EnforcementMode, ReadinessRecord, Requirement},
};

use crate::{
    effect::{Effect, Event, Flow, NodeEdit, act, write_health},
    fleet::Fleet,
    objects::{NodeView, labels::selects},
    reason::quoted,
};

#[derive(Debug, PartialEq)]
pub enum Readiness {
    /// Says what is lacking.
    Unready(String),
    Ready,
    /// It has passed, and the rule is done with it, at least for this boot.
    Finished,
    /// The rule cannot be evaluated, so the taint stays as it is.
    Failed(&'static str),
}

pub struct Evaluation {
    pub readiness: Readiness,
    /// What to remember, apart from the taints.
    record: ReadinessRecord,
}

fn record_of<'a>(fleet: &'a Fleet, node: &NodeView, rule: &ReadinessRule) -> Option<&'a ReadinessRecord> {
    fleet.health_of(node)?.spec.readiness.iter().find(|record| Some(&record.rule_uid) == rule.metadata.uid.as_ref())
}

pub fn evaluate(fleet: &Fleet, rule: &ReadinessRule, node: &NodeView) -> Evaluation {
    let mut record = record_of(fleet, node, rule).cloned().unwrap_or_default();
    record.rule_uid = rule.uid().unwrap_or_default();
    let (mode, boot_id) = (rule.spec.enforcement_mode, &node.status.node_info.boot_id);
    let readiness = match (mode, &record.passed_in) {
        (EnforcementMode::BootstrapOnly, Some(_)) => Readiness::Finished,
        (EnforcementMode::PerBoot, Some(passed_in)) if passed_in == boot_id && !boot_id.is_empty() => {
            Readiness::Finished
        }
        (EnforcementMode::PerBoot, Some(_)) if boot_id.is_empty() => Readiness::Failed("the node reports no boot ID"),
        _ => {
            let has_rebooted = mode == EnforcementMode::PerBoot && record.passed_in.is_some();
            record.rearmed_at = record.rearmed_at.or_else(|| boot_time(fleet, node)).filter(|_| has_rebooted);
            match lacking(rule, node, record.rearmed_at) {
                Some(lack) => Readiness::Unready(lack),
                None if mode == EnforcementMode::PerBoot && boot_id.is_empty() => {
                    Readiness::Failed("the node reports no boot ID")
                }
                None => Readiness::Ready,
            }
        }
    };
    if readiness == Readiness::Ready {
        record.passed_in = (mode != EnforcementMode::Continuous).then(|| boot_id.clone());
        record.rearmed_at = None;
    }
    Evaluation { readiness, record }
}

/// A time early in the present boot, on the node's own clock.
fn boot_time(fleet: &Fleet, node: &NodeView) -> Option<Timestamp> {
    let report = fleet.health_of(node).and_then(|health| health.status.as_ref());
    let of_this_boot = report.filter(|report| report.boot_id == node.status.node_info.boot_id);
    let by_agent = of_this_boot
        .and_then(|report| Timestamp::from_second(report.last_reboot.as_ref()?.noticed_at.as_second()).ok());
    let by_kubelet = node.condition("Ready").and_then(|ready| ready.reported_at());
    by_agent.into_iter().chain(by_kubelet).min()
}

fn lacking(rule: &ReadinessRule, node: &NodeView, rearmed_at: Option<Timestamp>) -> Option<String> {
    let lack = |wanted: &Requirement| {
        let found = node.condition(&wanted.kind);
        if found.is_some_and(|found| found.reported_at() < rearmed_at) {
            return Some(format!("{} has not been reported since the reboot", wanted.kind));
        }
        let status = found.map_or(wanted.default_status.as_str(), |found| &found.status);
        let shown = if found.is_some() { status } else { "missing" };
        (status != wanted.required_status.as_str())
            .then(|| format!("{} is {shown}, not {}", wanted.kind, wanted.required_status))
    };
    let lacks: Vec<_> = rule.spec.conditions.iter().filter_map(lack).collect();
    let is_met = match rule.spec.condition_policy {
        ConditionPolicy::AnyOf => lacks.len() < rule.spec.conditions.len(),
        ConditionPolicy::AllOf | ConditionPolicy::Unknown => lacks.is_empty(),
    };
    (!is_met).then(|| quoted(&lacks.join("; ")))
}

/// The rules that act on the node.
pub fn enforced<'a>(fleet: &'a Fleet, node: &'a NodeView) -> impl Iterator<Item = &'a Arc<ReadinessRule>> {
    fleet.rules.all().filter(move |rule| {
        !fleet.settings.uninstalling
            && !rule.spec.dry_run
            && fleet.rule_problems(&rule.name_any()).is_empty()
            && selects(&rule.spec.node_selector, node.labels())
    })
}

/// Whether some rule wants a taint of this key and effect on the node now.
pub fn wants(fleet: &Fleet, node: &NodeView, taint: &Taint) -> bool {
    let mut claiming = enforced(fleet, node).filter(|rule| rule.spec.taint.same_slot(taint));
    claiming.any(|rule| matches!(evaluate(fleet, rule, node).readiness, Readiness::Unready(_)))
}

/// For [`NodeEdit::patch`]: the taints that must stay, whoever else is done with them.
pub fn keeps<'a>(fleet: &'a Fleet, node: &'a NodeView) -> impl Fn(&Taint) -> bool + 'a {
    move |taint| wants(fleet, node, taint)
}

/// Whether the node's policy, or maintenance, may use a taint of this key and effect.
pub fn policy_claims(fleet: &Fleet, node: &NodeView, taint: &Taint) -> bool {
    let policy = fleet.policy_of(node.name()).and_then(|name| fleet.policy(name).ok());
    let is_a_rule_sets = policy.is_some_and(|policy| policy.spec.rule_sets.iter().any(|it| it.taint.same_slot(taint)));
    taint.key == QUARANTINE_TAINT || is_a_rule_sets || awaits_validation(fleet, node, taint)
}

fn awaits_validation(fleet: &Fleet, node: &NodeView, taint: &Taint) -> bool {
    let policy = fleet.policy_of(node.name()).and_then(|name| fleet.policy(name).ok());
    let mut gate = policy.iter().flat_map(|policy| &policy.spec.validation.scheduling_gate.taints);
    gate.any(|listed| listed.remove && listed.taint.same_slot(taint))
}

fn is_held_by_session(fleet: &Fleet, node: &NodeView, taint: &Taint) -> bool {
    let open = fleet.sessions_on(node.name()).filter(|session| session.is_open());
    let mut held = open.filter_map(|session| session.status.as_ref()?.isolation.as_ref()).flat_map(|it| &it.taints);
    held.any(|held| held.taint.same_slot(taint))
}

/// Records what is about to be ours, writes the node, and then forgets what is no longer ours.
pub fn decide(fleet: &Fleet, node: &Arc<NodeView>, health: &NodeHealth) -> Flow {
    let live_rule = |uid: &String| {
        fleet.rules.all().find(|rule| rule.metadata.uid.as_ref() == Some(uid)).filter(|_| !fleet.settings.uninstalling)
    };
    let mut records = health.spec.readiness.clone();
    let mut edit = NodeEdit::default();
    let mut undecided = Vec::new();
    for rule in enforced(fleet, node) {
        let Evaluation { readiness, mut record } = evaluate(fleet, rule, node);
        let taint = &rule.spec.taint;
        let is_ours = match readiness {
            Readiness::Unready(_) => {
                edit.add_taints.push(taint.clone());
                true
            }
            // A node may register with the taint, and then it is the rule's to lift.
            Readiness::Ready => {
                node.taints().any(|on| on.same_slot(taint))
                    && !policy_claims(fleet, node, taint)
                    && !wants(fleet, node, taint)
            }
            Readiness::Failed(_) => {
                undecided.push(record.rule_uid.clone());
                false
            }
            Readiness::Finished => false,
        };
        if is_ours && !record.taints.iter().any(|known| known.same_slot(taint)) {
            record.taints.push(taint.clone());
        }
        match records.iter_mut().find(|known| known.rule_uid == record.rule_uid) {
            Some(known) => *known = record,
            None if !record.taints.is_empty() || record.passed_in.is_some() => records.push(record),
            None => {}
        }
    }
    write_health(health, |spec| spec.readiness = records.clone())?;

    // What an invalid or undecided rule put there stays as it is.
    let is_frozen = |uid: &String| {
        undecided.contains(uid) || live_rule(uid).is_some_and(|rule| !fleet.rule_problems(&rule.name_any()).is_empty())
    };
    for record in records.iter_mut().filter(|record| !is_frozen(&record.rule_uid)) {
        let is_spent = |taint: &mut Taint| !wants(fleet, node, taint) && !is_held_by_session(fleet, node, taint);
        for spent in record.taints.extract_if(.., is_spent) {
            // Only a passed validation lifts a gate's taint.
            let lifted = node.taints().filter(|on| on.same_slot(&spent) && !awaits_validation(fleet, node, on));
            edit.remove_taints.extend(lifted);
        }
    }
    if let Some(patch) = edit.patch(node, keeps(fleet, node)) {
        let (reason, taints, why) = match patch.isolates() {
            true => ("ReadinessTaintAdded", &edit.add_taints, "its readiness rule is not met"),
            false => ("ReadinessTaintRemoved", &edit.remove_taints, "its readiness rule is met, or no longer applies"),
        };
        let message = format!("{}: {why}", taints.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "));
        return act(Effect::Node(patch).with(Event::normal(node.object_ref(&()), reason, message)));
    }

    records.retain(|it| !it.taints.is_empty() || (it.passed_in.is_some() && live_rule(&it.rule_uid).is_some()));
    write_health(health, |spec| spec.readiness = records)
}
