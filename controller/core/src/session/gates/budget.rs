//! The fleet's limits. Decisions are taken one at a time and count writes still on their way, so none overshoots.

use kube::ResourceExt;
use sickbay_api::{Amount, Quarantine, policy::TopologyLimit, quarantine::AttemptResult};

use super::Applicant;
use crate::{fleet::groups, reason::Reason, session::stage::Blocker};

pub fn quarantine(applicant: &Applicant) -> Option<Blocker> {
    let limit = Limit {
        group: groups::isolating(&applicant.policy.name),
        takes_slot: Quarantine::is_isolating,
        overall: applicant.policy.spec.limits.max_quarantined,
        per_label: |limit| limit.max_quarantined,
    };
    let full = limit.used_up(applicant)?;
    Some(applicant.blocked(Reason::QuarantineLimit, format!("maxQuarantined {full}")))
}

pub fn disruption(applicant: &Applicant) -> Option<Blocker> {
    let limit = Limit {
        group: groups::disrupting(&applicant.policy.name),
        takes_slot: Quarantine::is_disrupting,
        overall: applicant.policy.spec.limits.max_disrupted,
        per_label: |limit| limit.max_disrupted,
    };
    own_node(applicant).or_else(|| {
        let full = limit.used_up(applicant)?;
        Some(applicant.blocked(Reason::DisruptionLimit, format!("maxDisrupted {full}")))
    })
}

struct Limit {
    /// The policy's sessions that take a slot.
    group: String,
    takes_slot: fn(&Quarantine) -> bool,
    overall: Amount,
    per_label: fn(&TopologyLimit) -> Option<Amount>,
}

impl Limit {
    /// Describes the first part of the limit that other sessions have used up.
    fn used_up(&self, applicant: &Applicant) -> Option<String> {
        let (fleet, policy, own) = (applicant.target.world.fleet, &applicant.policy.name, applicant.target.name());
        let mut passing = fleet.sessions_passing_to(policy);
        passing.retain(|session| (self.takes_slot)(session) && session.name_any() != own);
        passing.sort_by_key(|session| session.name_any());
        passing.dedup_by_key(|session| session.name_any());
        if fleet.count_perhaps_in(&self.group, &own) + passing.len()
            >= self.overall.of(fleet.policy_size(policy).max(1))
        {
            return Some(format!("({}) is reached", self.overall));
        }
        applicant.policy.spec.limits.topology.iter().find_map(|limit| {
            let amount = (self.per_label)(limit)?;
            let place = applicant.target.node.label(&limit.label);
            let size = fleet.place_size(policy, &limit.label, place);
            let others = fleet.sessions_perhaps_in(&self.group, &own).chain(passing.iter().copied());
            let nodes = others.filter_map(|other| fleet.nodes.get(&other.spec.node_name));
            let used = nodes.filter(|node| node.label(&limit.label) == place).count();
            (used >= amount.of(size.max(1)))
                .then(|| format!("({amount}) is reached for {}={}", limit.label, place.unwrap_or_default()))
        })
    }
}

/// One at a time across all policies, and none while another may be down: etcd needs its quorum.
pub fn control_plane(applicant: &Applicant) -> Option<Blocker> {
    let fleet = applicant.target.world.fleet;
    let may_be_down = |session: &Quarantine| {
        let Some(status) = session.status.as_ref().filter(|_| session.is_open()) else { return false };
        let has_hung = status.repairs.last().is_some_and(|attempt| attempt.result == Some(AttemptResult::TimedOut));
        status.disrupting || has_hung || Reason::in_status(status) == Reason::Maintenance
    };
    let peers = fleet.nodes.group(groups::CONTROL_PLANE).filter(|_| applicant.target.node.is_control_plane());
    let busy = peers.filter(|peer| peer.name() != applicant.target.node.name()).find(|peer| {
        let unseen = fleet.late_writes.unseen_sessions().filter(|session| session.spec.node_name == peer.name());
        // Repairing a node that is itself down costs no quorum.
        (!peer.is_ready() && applicant.target.node.is_ready())
            || fleet.sessions_on(peer.name()).chain(unseen).any(|it| may_be_down(it))
    })?;
    let message = format!("control-plane node {} is down or being repaired", busy.name());
    Some(applicant.blocked(Reason::ControlPlaneBusy, message))
}

/// Rebooting the controller's node stalls every other session, so it goes when no other is ready to.
fn own_node(applicant: &Applicant) -> Option<Blocker> {
    let fleet = applicant.target.world.fleet;
    fleet.settings.own_node.as_ref().filter(|own| *own == applicant.target.node.name())?;
    let is_ahead = |other: &Quarantine| {
        let wants_slot = matches!(Reason::of(other), Reason::NotPickedUp | Reason::Isolating | Reason::DisruptionLimit);
        other.is_disrupting() || wants_slot
    };
    let others = fleet.sessions.group(groups::OPEN).chain(fleet.late_writes.unseen_sessions());
    let ahead =
        others.filter(|other| other.spec.node_name != applicant.target.node.name()).find(|other| is_ahead(other))?;
    let message = format!("the controller runs on this node, so Quarantine {} goes first", ahead.name_any());
    Some(applicant.blocked(Reason::ControllerNodeLast, message))
}
