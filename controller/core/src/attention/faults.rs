//! Fatal faults that no session answers for, and exactly why.

use std::cmp::Reverse;

use kube::ResourceExt;
use sickbay_api::{
    Action, ClearRule, Fault, NodeHealth,
    keys::EXCLUDE_LABEL,
    quarantine::{Gpu, Outcome},
};

use super::{
    concern::{Concern, NoSession},
    entry::Entry,
};
use crate::{fleet::World, objects::NodeView, scope::gpu_of, trigger::Assessment};

/// The gravest one, for a node that no session is taking out of service. `except` is a GPU that is out alone.
pub fn without_session<'a>(world: &World<'a>, node: &'a NodeView, except: Option<&Gpu>) -> Option<Entry<'a>> {
    let health = world.fleet.health_of(node)?;
    let policy = world.fleet.policy_of(node.name()).unwrap_or_default();
    let is_out = |fault: &Fault| {
        except.zip(gpu_of(&fault.finding, health.status.as_ref())).is_some_and(|(out, own)| out.pci == own.pci)
    };
    let entries = standing(health).filter(|fault| !is_out(fault)).map(|fault| {
        let (why, words) = why_no_session(world, node, health, fault);
        let detail = format!("{}; {words}", fault.finding);
        let entry = Entry::new(node.name(), policy, Concern::NoSession(why), &fault.finding.cause(), &detail);
        Entry { action: fault.finding.action, ..entry }
    });
    entries.min_by_key(|entry| (entry.level, Reverse(entry.action)))
}

/// A reboot clears a fault that calls for an inspection or a part, but fixes nothing. So that one stands until a release
/// acknowledges it, unless a probe has seen it go.
fn standing(health: &NodeHealth) -> impl Iterator<Item = &Fault> {
    let is_owed = |fault: &Fault| fault.finding.action > Action::Reboot && fault.finding.clears != ClearRule::Recheck;
    health.live_faults().filter(move |fault| fault.finding.fatal && (fault.is_active() || is_owed(fault)))
}

fn why_no_session(world: &World, node: &NodeView, health: &NodeHealth, fault: &Fault) -> (NoSession, String) {
    let fleet = world.fleet;
    let is_acknowledged = fault.sequence <= health.acknowledged();
    let dismissed = || (NoSession::Dismissed, "a person released the node in spite of it".to_string());
    let name = fleet.policy_of(node.name());
    let policy = match name.map(|name| fleet.policy(name)) {
        Some(Ok(policy)) => policy,
        _ if is_acknowledged => return dismissed(),
        Some(Err(why)) => return (NoSession::PolicyInvalid, why.message),
        None => return (NoSession::NoPolicy, "no HealthPolicy selects the node".into()),
    };
    let mut error = None;
    let rules = match (policy.first_match(fault, node.name(), node.labels(), &mut error), error) {
        (Some(rules), _) => rules,
        (None, Some(error)) => return (NoSession::EvaluationError, format!("HealthPolicy {}, {error}", policy.name)),
        (None, None) => return (NoSession::NoRuleSet, format!("no rule set of HealthPolicy {} takes it", policy.name)),
    };
    if let Some(threshold) = &rules.threshold {
        // A recovery from another fault acknowledges this one too, without anyone having dismissed it.
        let latest = fleet.sessions_on(node.name()).max_by_key(|session| session.creation_timestamp());
        let has_recovered =
            matches!(latest.and_then(|it| it.status.as_ref()?.outcome), Some(Outcome::Recovered | Outcome::Replaced));
        let is_met = Assessment::of(world, policy, node).unacknowledged().any(|it| it.sequence == fault.sequence);
        if !is_met && (!is_acknowledged || has_recovered) {
            let words = format!("rule set {} acts on {} within {}", rules.name, threshold.count, threshold.within);
            return (NoSession::BelowThreshold, words);
        }
    }
    if is_acknowledged {
        dismissed()
    } else if node.is_opted_out() {
        (NoSession::Excluded, format!("the node is excluded by a label such as {EXCLUDE_LABEL}"))
    } else {
        (NoSession::NotPickedUp, "the controller has not opened a session for it yet".into())
    }
}
