//! The fleet's limits. Decisions are taken one at a time and count writes still on their way, so none overshoots.

use std::{collections::BTreeSet, sync::Arc};

use kube::ResourceExt;
use sickbay_api::{
    Amount, Quarantine,
    policy::TopologyLimit,
    quarantine::{AttemptResult, Gpu},
};

use super::{Applicant, queue, share_for_rollouts};
use crate::{
    dra::Slices,
    fleet::groups::{self, Queue},
    reason::Reason,
    session::stage::Blocker,
};

pub fn quarantine(applicant: &Applicant) -> Option<Blocker> {
    let full = Limit::of_quarantines(applicant).used_up(applicant, |_| true)?;
    Some(applicant.blocked(Reason::QuarantineLimit, format!("maxQuarantined {}", full.words)))
}

/// Nothing lists the fleet's GPUs, so a percentage takes each of the policy's nodes to have as many as this one.
pub fn gpus(applicant: &Applicant, gpu: &Gpu) -> Option<Blocker> {
    let (fleet, policy, own) = (applicant.target.world.fleet, applicant.policy, applicant.target.name());
    let slices = fleet.answers.get(&Slices::call(applicant.target.node.name()).key());
    let slices = slices.and_then(|answer| Slices::read(&answer.result).ok()).unwrap_or_default();
    let total = slices.count_gpus(gpu.driver.as_deref().unwrap_or_default()) * fleet.policy_size(&policy.name);
    // Of two unanswered admissions only the wider is remembered, and the one for a GPU may land instead.
    let may_take_gpu = |it: &&Arc<Quarantine>| it.policy() == policy.name && it.is_isolating() && it.scope().is_some();
    let unseen = fleet
        .late_writes
        .unseen_sessions()
        .filter(may_take_gpu)
        .filter(|new| !fleet.sessions.get(&new.name_any()).is_some_and(|seen| seen.is_isolating()));
    let passing = fleet.sessions_passing_to(&policy.name).into_iter().filter(|it| it.isolates_gpu());
    let out = fleet.sessions.group(&groups::isolating_gpu(&policy.name)).chain(unseen).chain(passing);
    let others: BTreeSet<_> = out.map(|session| session.name_any()).filter(|name| *name != own).collect();
    let limit = policy.spec.limits.max_quarantined_gpus;
    (others.len() >= limit.of(total.max(1)))
        .then(|| applicant.blocked(Reason::GPULimit, format!("maxQuarantinedGPUs ({limit}) is reached")))
}

/// Whether the applicant, which has a slot of `maxQuarantined`, keeps a faulty node from getting one.
pub fn is_in_the_way(applicant: &Applicant) -> bool {
    let fleet = applicant.target.world.fleet;
    let limit = Limit::of_quarantines(applicant);
    if limit.ahead.is_empty() {
        return false;
    }
    // One that is stepping aside already has made room for one fault.
    let steps_aside = |session: &Quarantine| session.status.as_ref().is_some_and(|status| status.steps_aside);
    let stays = |it: &Quarantine| {
        !steps_aside(it) && !fleet.late_writes.unseen_session(&it.name_any()).is_some_and(|it| steps_aside(it))
    };
    limit.used_up(applicant, stays).is_some_and(|full| full.has_faults_waiting)
}

pub fn disruption(applicant: &Applicant) -> Option<Blocker> {
    let limit = Limit {
        group: groups::disrupting(&applicant.policy.name),
        takes_slot: Quarantine::is_disrupting,
        overall: applicant.policy.spec.limits.max_disrupted,
        per_label: |limit| limit.max_disrupted,
        unlisted: Vec::new(),
        ahead: waiting_ahead(applicant, Queue::Disruption, Quarantine::is_disrupting),
    };
    own_node(applicant).or_else(|| {
        let full = limit.used_up(applicant, |_| true)?;
        Some(applicant.blocked(Reason::DisruptionLimit, format!("maxDisrupted {}", full.words)))
    })
}

/// The nodes of the sessions that go first, other than those that are being given their slot at this moment.
fn waiting_ahead<'a>(applicant: &Applicant<'_, 'a>, queue: Queue, takes_slot: fn(&Quarantine) -> bool) -> Vec<&'a str> {
    let late_writes = &applicant.target.world.fleet.late_writes;
    let mut ahead = queue::ahead_of(applicant, queue);
    ahead.retain(|session| !late_writes.unseen_session(&session.name_any()).is_some_and(|unseen| takes_slot(unseen)));
    ahead.into_iter().map(|session| session.spec.node_name.as_str()).collect()
}

struct Limit<'a> {
    /// The policy's sessions that take a slot.
    group: String,
    takes_slot: fn(&Quarantine) -> bool,
    overall: Amount,
    per_label: fn(&TopologyLimit) -> Option<Amount>,
    /// Nodes that take a slot without a session.
    unlisted: Vec<&'a str>,
    /// Nodes for which a slot is kept free.
    ahead: Vec<&'a str>,
}

/// A part of a limit that is used up.
struct Full {
    words: String,
    has_faults_waiting: bool,
}

impl<'a> Limit<'a> {
    fn of_quarantines(applicant: &Applicant<'_, 'a>) -> Self {
        let (fleet, policy) = (applicant.target.world.fleet, &applicant.policy.name);
        Self {
            group: groups::isolating(policy),
            takes_slot: Quarantine::isolates_node,
            overall: applicant.policy.spec.limits.max_quarantined,
            per_label: |limit| limit.max_quarantined,
            unlisted: fleet.marked_without_session().filter(|node| fleet.policy_of(node) == Some(policy)).collect(),
            ahead: waiting_ahead(applicant, Queue::Quarantine, Quarantine::isolates_node),
        }
    }

    /// The first part of the limit that others have used up. Only the sessions for which `counts` is true do so.
    fn used_up(&self, applicant: &Applicant, counts: impl Fn(&Quarantine) -> bool) -> Option<Full> {
        let (fleet, policy, own) = (applicant.target.world.fleet, &applicant.policy.name, applicant.target.name());
        let mut passing = fleet.sessions_passing_to(policy);
        passing.retain(|session| (self.takes_slot)(session) && session.name_any() != own);
        passing.sort_by_key(|session| session.name_any());
        passing.dedup_by_key(|session| session.name_any());
        let others = || fleet.sessions_perhaps_in(&self.group, &own).chain(passing.iter().copied());
        // Most of the time nobody goes first, and the count needs no look at each session.
        let sessions = match self.ahead.is_empty() {
            true => fleet.count_perhaps_in(&self.group, &own) + passing.len(),
            false => others().filter(|other| counts(other)).count(),
        };
        let leaves_room = applicant.target.session.spec.rollout.is_some() && !applicant.case.has_real_fault();
        let usable = |amount: Amount, nodes: usize| {
            let limit = amount.of(nodes.max(1));
            if leaves_room { share_for_rollouts(limit) } else { limit }
        };
        let is_reached = if leaves_room { "is reached, apart from what is kept for faults" } else { "is reached" };
        if sessions + self.unlisted.len() + self.ahead.len() >= usable(self.overall, fleet.policy_size(policy)) {
            return Some(Full {
                words: format!("({}) {is_reached}", self.overall),
                has_faults_waiting: !self.ahead.is_empty(),
            });
        }
        applicant.policy.spec.limits.topology.iter().find_map(|limit| {
            let amount = (self.per_label)(limit)?;
            let place = applicant.target.node.label(&limit.label);
            let is_here = |name: &&str| fleet.nodes.get(name).is_some_and(|node| node.label(&limit.label) == place);
            let holders = others().filter(|other| counts(other)).map(|other| other.spec.node_name.as_str());
            let waiting = self.ahead.iter().copied().filter(is_here).count();
            let used = holders.chain(self.unlisted.iter().copied()).filter(is_here).count() + waiting;
            (used >= usable(amount, fleet.place_size(policy, &limit.label, place))).then(|| Full {
                words: format!("({amount}) is reached for {}={}", limit.label, place.unwrap_or_default()),
                has_faults_waiting: waiting > 0,
            })
        })
    }
}

/// One at a time across all policies, and none while another may be down: etcd needs its quorum.
pub fn control_plane(applicant: &Applicant) -> Option<Blocker> {
    if !applicant.target.node.is_control_plane() {
        return None;
    }
    let fleet = applicant.target.world.fleet;
    let may_be_down = |session: &Quarantine| {
        let Some(status) = session.status.as_ref().filter(|_| session.is_open()) else { return false };
        let has_hung = status.repairs.last().is_some_and(|attempt| attempt.result == Some(AttemptResult::TimedOut));
        status.disrupting
            || has_hung
            || matches!(Reason::in_status(status), Reason::Maintenance | Reason::AwaitingMaintenance)
    };
    let peers = fleet.nodes.group(groups::CONTROL_PLANE);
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
        let wants_slot = matches!(
            Reason::of(other),
            Reason::NotPickedUp | Reason::Isolating | Reason::Adopted | Reason::DisruptionLimit
        );
        // Planned work waits for a fault, so a fault must not wait for it in turn.
        other.is_disrupting()
            || (wants_slot && (groups::is_for_fault(other) || !groups::is_for_fault(applicant.target.session)))
    };
    let others = fleet.sessions.group(groups::OPEN).chain(fleet.late_writes.unseen_sessions());
    let ahead =
        others.filter(|other| other.spec.node_name != applicant.target.node.name()).find(|other| is_ahead(other))?;
    let message = format!("the controller runs on this node, so Quarantine {} goes first", ahead.name_any());
    Some(applicant.blocked(Reason::ControllerNodeLast, message))
}
