//! Getting the workloads off a node.

mod eviction;

use std::ops::ControlFlow::Continue;

pub use eviction::withdraw_notices;
use eviction::{Delay, Evictions};
use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{
    Period,
    keys::OWN_POD_LABEL,
    policy::{Drain, DrainAction, OnTimeout, StuckAction},
    quarantine::BlockingPod,
    text::some_of,
};

use crate::{
    effect::{Call, Flow, Reply, act},
    fleet::{Target, World, store::Cached},
    gpu_operator::operands,
    objects::PodView,
    reason::{Reason, Why},
};

/// With `onTimeout: Delete`: how long deleted pods get, beyond counting as stuck, before the drain fails after all.
const DELETION_GRACE: Period = Period::minutes(10);

/// A drain that is under way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Draining {
    /// The time that pods get to finish is counted from here.
    pub since: Timestamp,
    pub deadline: Timestamp,
}

impl Draining {
    /// `since` is the start of an earlier drain that a gate interrupted. Its pods have had that time already.
    pub fn begin(settings: &Drain, since: Option<Timestamp>, now: Timestamp) -> Self {
        let since = since.unwrap_or(now);
        let waits = settings.rules.iter().filter(|rule| rule.action != DrainAction::Evict);
        let last_eviction = waits.map(|rule| rule.deadline.after(since)).fold(now, Timestamp::max);
        Self { since, deadline: settings.timeout.after(last_eviction) }
    }

    fn has_timed_out(&self, world: &World, settings: &Drain) -> bool {
        world.ran_out(self.deadline, settings.timeout)
    }

    pub fn has_failed(&self, world: &World, settings: &Drain) -> bool {
        match settings.on_timeout {
            OnTimeout::Delete => {
                let deleted_at = self.deadline.max(world.fleet.blind_until);
                world.reached(DELETION_GRACE.after(settings.stuck_terminating.after.after(deleted_at)))
            }
            OnTimeout::Hold | OnTimeout::Unknown => self.has_timed_out(world, settings),
        }
    }

    /// Moves the drain on, and says whether it is done. `why` takes what it waits for, and `notices` the annotations
    /// that it is about to put on pods.
    pub fn advance(&self, target: Target, settings: &Drain, notices: &mut Vec<String>, why: &mut Why) -> Flow<bool> {
        let Some(watched) = target.world.fleet.watched_pods(target.node.name()) else { return Continue(false) };
        let remaining: Vec<_> = watched.all().filter(|pod| must_leave(target.world, pod, settings)).collect();
        if remaining.is_empty() {
            return Continue(is_drained(target, settings, why)? == Some(true));
        }
        let mut evictions = Evictions { target, settings, since: self.since, notices, repeats: Vec::new() };
        let deletes = settings.on_timeout == OnTimeout::Delete && self.has_timed_out(target.world, settings);
        let mut delays = Vec::new();
        for pod in remaining {
            delays.push((evictions.remove(pod, deletes)?, pod.as_ref()));
        }
        *why = explain(delays);
        match evictions.longest_due() {
            Some(command) if !self.has_failed(target.world, settings) => act(command),
            _ => Continue(false),
        }
    }
}

fn explain(mut delays: Vec<(Delay, &PodView)>) -> Why {
    delays.sort_by(|one, other| other.0.cmp(&one.0));
    let pods = some_of(&delays.iter().map(|(_, pod)| pod.key()).collect::<Vec<_>>(), 3);
    match delays.first() {
        Some((Delay::Refused(refusal), pod)) => {
            let name = BlockingPod { namespace: pod.namespace().unwrap_or_default(), name: pod.name_any() };
            Reason::EvictionBlocked(Some(name)).because(format!("pod {} cannot be evicted: {refusal}", pod.key()))
        }
        Some((Delay::Finishing(until), _)) => {
            Reason::PodsFinishing.because(format!("until {until:.0} at the latest, waiting for {pods}"))
        }
        Some((Delay::Terminating, _)) | None => Reason::Evicting.because(format!("waiting for {pods} to terminate")),
    }
}

/// Asks the API server, not the cache, since a pod that tolerates every taint can land at any moment. `None` if the
/// pods cannot be listed, in which case `why` says so.
pub fn is_drained(target: Target, settings: &Drain, why: &mut Why) -> Flow<Option<bool>> {
    Continue(match target.world.ask(Call::ListPods { node: target.node.name().into() })? {
        Ok(Reply::Pods(pods)) => Some(!pods.iter().any(|pod| must_leave(target.world, pod, settings))),
        Ok(_) => None,
        Err(error) => {
            *why = Reason::PodsUnknown.because(format!("cannot list the node's pods: {error}"));
            None
        }
    })
}

fn must_leave(world: &World, pod: &PodView, settings: &Drain) -> bool {
    let is_ours = pod.metadata.namespace.as_ref() == Some(&world.fleet.settings.namespace)
        && pod.labels().get(OWN_POD_LABEL.0).is_some_and(|value| value == OWN_POD_LABEL.1);
    let stays = is_ours
        || pod.is_finished()
        || pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet" && owner.controller == Some(true))
        || pod.annotations().contains_key("kubernetes.io/config.mirror")
        || operands::is_validation_pod(pod)
        || (settings.stuck_terminating.action == StuckAction::Ignore && is_stuck(world, pod, settings));
    !stays
}

/// Whether the pod has long outlived its grace period, whose end is its deletion timestamp.
pub fn is_stuck(world: &World, pod: &PodView, settings: &Drain) -> bool {
    let patience = settings.stuck_terminating.after;
    pod.metadata.deletion_timestamp.as_ref().is_some_and(|due| world.ran_out(patience.after(due.0), patience))
}
