//! What several commands ask of the picture of the cluster.

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{
    HealthPolicy, Quarantine, conditions::Condition, node_health::NodeHealthStatus, policy::History,
    quarantine::QuarantineStatus, silence::Silence,
};
use sickbay_core::{
    fleet::{Fleet, agents},
    reason::Why,
};

pub fn opened_at(session: &Quarantine) -> Timestamp {
    let first = session.status.as_ref().and_then(|status| status.timeline.first());
    first.map(|moment| moment.time).or(session.creation_timestamp().map(|time| time.0)).unwrap_or_default()
}

/// The session's status, with a message even before the controller has written one. The controller's hint is left out,
/// since the pages give their own advice.
pub fn status_of(session: &Quarantine) -> QuarantineStatus {
    let Why { reason, message, .. } = Why::of(session);
    QuarantineStatus { reason: reason.to_string(), message, ..session.status.clone().unwrap_or_default() }
}

pub fn silence(fleet: &Fleet, node: &str, now: Timestamp) -> Option<Silence> {
    Silence::in_force(&fleet.nodes.get(node)?.metadata, now)
}

pub fn report<'a>(fleet: &'a Fleet, node: &str) -> Option<&'a NodeHealthStatus> {
    fleet.health_of(fleet.nodes.get(node)?)?.status.as_ref()
}

pub fn is_reporting(fleet: &Fleet, node: &str, now: Timestamp) -> bool {
    report(fleet, node).is_some_and(|report| !agents::is_overdue(report, now))
}

pub fn condition<'a>(policy: &'a HealthPolicy, kind: &str, status: &str) -> Option<&'a Condition> {
    policy.status.as_ref()?.conditions.iter().find(|it| it.type_ == kind && it.status == status)
}

pub fn is_read(policy: &HealthPolicy) -> bool {
    policy.status.as_ref().map(|status| status.observed_generation) == policy.metadata.generation
}

/// The controller's settings, as the policies' statuses show them. Release 0.1 shows none, and has the defaults.
pub fn history_settings(fleet: &Fleet) -> History {
    let shown = fleet.policies.all().filter_map(|policy| policy.status.as_ref()?.history.as_ref());
    shown.max_by_key(|history| history.pruned_before).cloned().unwrap_or_default()
}
