//! What people should hear of: a change in a session's or a policy's status, or an entry of the attention list. No I/O.

mod batch;

use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use sickbay_api::{
    HealthPolicy, NodeHealth, Quarantine,
    policy::{HealthPolicyStatus, Suspect, SuspectKind},
    silence::Silence,
    text::{printable, some_of},
    workload::{AffectedPod, Hit},
};

pub use self::batch::{Batch, Source, gather};
use super::{
    advice::{Advice, advise, advise_on, advise_on_storm, advise_on_suspect},
    storm::InCommon,
};
use crate::{
    attention::{Entry, cause_of},
    effect::{Effect, Write},
    fleet::Fleet,
    reason::{Reason, Why},
    workload,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    StormBegan,
    Suspect,
    InService,
    Attention,
    Observed,
    Quarantined,
    /// One GPU, and not its node.
    GpuQuarantined,
    /// A session has found the pods that its fault hit.
    PodsHit,
    /// A fault that opens no session has hit pods.
    PodsHitInService,
    NeedsPerson,
    Closed,
    StormEnded,
}

#[derive(Clone, Debug, Serialize)]
pub struct Notification {
    #[serde(skip)]
    pub kind: Kind,
    #[serde(skip)]
    pub policy: String,
    #[serde(skip)]
    pub cause: String,
    /// The session's reason, or its outcome once closed.
    #[serde(skip)]
    pub reason: String,
    pub node: String,
    pub session: String,
    pub message: String,
    /// The pods that the fault hit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<AffectedPod>,
    /// What a person can do about it.
    pub next: Vec<Advice>,
    pub time: Timestamp,
}

/// Whether the message about a storm stands for a node with this cause.
pub(super) fn is_part_of_storm(fleet: &Fleet, policy: &str, cause: &str, now: Timestamp) -> bool {
    fleet.storm(policy).is_some_and(|storm| storm.cause == cause && now < storm.cools_down_at)
}

impl Notification {
    /// What is news once the effect has landed. The fleet must still hold what the effect replaces.
    pub fn of_effect(fleet: &Fleet, effect: &Effect, now: Timestamp) -> Vec<Self> {
        match effect {
            Effect::Session(Write::Status(new)) | Effect::Dispatch(new, _) => {
                let old = fleet.sessions.get(&new.name_any()).map(AsRef::as_ref);
                Self::of_session(fleet, old, new, now).into_iter().collect()
            }
            Effect::Health(Write::Replace(new)) => Self::of_hits(fleet, new, now),
            Effect::Policy(Write::Status(new)) => Self::of_policy(fleet, new, now),
            _ => Vec::new(),
        }
    }

    fn of_session(fleet: &Fleet, old: Option<&Quarantine>, new: &Quarantine, now: Timestamp) -> Option<Self> {
        let (status, before) = (new.status.as_ref()?, old.and_then(|old| old.status.as_ref()));
        let current = Reason::in_status(status);
        let has_new_reason = before.is_none_or(|before| Reason::in_status(before).word() != current.word());
        let (kind, reason) = match status.outcome {
            // The node does not go back into service by either of these.
            Some(_) if matches!(current, Reason::FaultRemains | Reason::Restored) => return None,
            Some(outcome) if old.is_some_and(Quarantine::is_isolating) => (Kind::Closed, outcome.as_str()),
            Some(_) => return None,
            None if new.needs_person() && (has_new_reason || !old.is_some_and(Quarantine::needs_person)) => {
                (Kind::NeedsPerson, status.reason.as_str())
            }
            None if new.isolates_node() && !old.is_some_and(Quarantine::isolates_node) => (Kind::Quarantined, ""),
            None if new.isolates_gpu() && !old.is_some_and(Quarantine::isolates_gpu) => (Kind::GpuQuarantined, ""),
            None if current == Reason::Observing && has_new_reason => (Kind::Observed, ""),
            None if workload::newly_hit(old, new).next().is_some() => (Kind::PodsHit, ""),
            None => return None,
        };
        let silence = fleet.nodes.get(&new.spec.node_name).and_then(|node| Silence::in_force(&node.metadata, now));
        let is_told_by_storm = is_part_of_storm(fleet, new.policy(), new.cause(), now)
            && (kind != Kind::NeedsPerson || current == Reason::Storm);
        (!is_told_by_storm && silence.is_none()).then(|| Self {
            kind,
            policy: printable(new.policy(), 253),
            cause: printable(&cause_of(new), 100),
            reason: printable(reason, 100),
            node: printable(&new.spec.node_name, 253),
            session: new.name_any(),
            // Without the hint, since `next` has its commands and more.
            message: Why::of(new).message,
            pods: new.workloads().map(|workloads| workloads.pods.clone()).unwrap_or_default(),
            next: advise(new),
            time: now,
        })
    }

    fn of_hits(fleet: &Fleet, new: &NodeHealth, now: Timestamp) -> Vec<Self> {
        let node = new.name_any();
        let is_silenced = fleet.nodes.get(&node).is_some_and(|it| Silence::in_force(&it.metadata, now).is_some());
        let is_new = |hit: &&Hit| !fleet.healths.get(&node).is_some_and(|old| old.spec.hits.contains(hit));
        let news = new.spec.hits.iter().filter(|hit| !is_silenced && !hit.pods.is_empty()).filter(is_new);
        let about = |hit: &Hit| Self {
            kind: Kind::PodsHitInService,
            policy: fleet.policy_of(&node).unwrap_or_default().into(),
            cause: printable(&hit.cause, 100),
            reason: String::new(),
            node: node.clone(),
            session: String::new(),
            message: printable(&format!("{} on GPU {}, which stays in service", hit.cause, hit.pci), 400),
            pods: hit.pods.clone(),
            next: Vec::new(),
            time: now,
        };
        news.map(about).collect()
    }

    pub(super) fn of_entry(kind: Kind, entry: &Entry, now: Timestamp) -> Self {
        Self {
            kind,
            policy: printable(entry.policy, 253),
            cause: printable(&entry.cause, 100),
            reason: printable(&entry.concern.reason(), 100),
            node: printable(entry.node, 253),
            session: entry.session.map(ResourceExt::name_any).unwrap_or_default(),
            message: entry.detail.clone(),
            pods: Vec::new(),
            next: advise_on(entry),
            time: now,
        }
    }

    /// The storm and the suspects that `new` has and the fleet's version of the policy has not, and the end of a storm.
    fn of_policy(fleet: &Fleet, new: &HealthPolicy, now: Timestamp) -> Vec<Self> {
        let (policy, blank) = (new.name_any(), HealthPolicyStatus::default());
        let before = fleet.policies.get(&policy).and_then(|old| old.status.as_ref()).unwrap_or(&blank);
        let after = new.status.as_ref().unwrap_or(&blank);
        let about = |kind, cause: &str, reason: &str, message: String, next| Self {
            kind,
            policy: policy.clone(),
            cause: printable(cause, 100),
            reason: reason.into(),
            node: String::new(),
            session: String::new(),
            message: printable(&message, 1_000),
            pods: Vec::new(),
            next,
            time: now,
        };
        let storm = match (&before.incident, &after.incident) {
            (before, Some(storm)) if before.as_ref().is_none_or(|before| before.cause != storm.cause) => {
                let (nodes, end) = (storm.nodes, storm.cools_down_at);
                let mut message = format!(
                    "{nodes} nodes so far. Drains and repairs are held back until {end:.0}, or longer if more nodes join"
                );
                let shared = InCommon::of(fleet, &policy, storm).phrases();
                if !shared.is_empty() {
                    message = format!("{message}. In common: {}", shared.join("; "));
                }
                Some(about(Kind::StormBegan, &storm.cause, "", message, advise_on_storm(&storm.cause)))
            }
            (Some(storm), None) => {
                let message = format!("{} nodes in all. Drains and repairs may start again", storm.nodes);
                Some(about(Kind::StormEnded, &storm.cause, "", message, Vec::new()))
            }
            _ => None,
        };
        let is_new = |it: &&Suspect| !before.suspects.iter().any(|old| (old.kind, &old.name) == (it.kind, &it.name));
        let suspects = after.suspects.iter().filter(is_new).map(|suspect| {
            let reason =
                if suspect.kind == SuspectKind::Test { Reason::TestSuspect(None) } else { Reason::StepSuspect(None) };
            let message = format!("{suspect} ({}), so the nodes that depend on it wait", some_of(&suspect.nodes, 5));
            about(Kind::Suspect, &suspect.name, &reason.word(), message, advise_on_suspect(&policy, suspect.kind))
        });
        storm.into_iter().chain(suspects).collect()
    }
}
