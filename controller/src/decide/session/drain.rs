//! Draining: getting the workloads off the node.

use std::ops::ControlFlow::Continue;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::{Map, Value, json};
use sickbay_api::{
    Period,
    keys::{EVICT_AT_ANNOTATION, OWN_POD_LABEL},
    policy::{Drain, DrainAction, DrainRule, OnTimeout, StuckAction},
    quarantine::{MAINTENANCE, Phase},
    text::some_of,
};

use super::{Session, plan::Plan};
use crate::{
    decide::{
        DONE, Flow, act,
        action::{Action, Call, Notice, PodName, Step, object_name},
    },
    fleet::{answers::Reply, store::Cached, views::PodView},
    labels::selects,
    names,
    policy::Policy,
};

/// The GPU Operator's validator starts these itself, with no DaemonSet as their owner.
const OPERATOR_TEST_APPS: [&str; 2] = ["nvidia-cuda-validator", "nvidia-device-plugin-validator"];
/// With `onTimeout: Delete`: how long deleted pods get, beyond counting as stuck, before the session is held after all.
const DELETION_GRACE: Period = Period::minutes(10);

/// Why one pod is still there. The last variant is the most worth telling.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Delay {
    Terminating,
    Finishing(Timestamp),
    Refused(String),
}

/// Calls that were made before, and since when each is due again. They wait their turn, or pods that are slow to refuse
/// would keep the drain from ever reaching the other pods, or its deadline.
type Repeats = Vec<(Timestamp, Step)>;

impl<'a> Session<'a> {
    pub(super) fn begin_drain(&mut self, policy: &Policy) {
        let drain = policy.drain(&self.status.rule_set);
        let started_at = *self.status.progress.drain_started_at.get_or_insert(self.world.now);
        let waits = drain.rules.iter().filter(|rule| rule.action != DrainAction::Evict);
        let last_eviction = waits.map(|rule| rule.deadline.after(started_at)).fold(self.world.now, Timestamp::max);
        self.status.disrupting = true;
        self.enter(
            Phase::Draining,
            "Evicting",
            "evicting the node's workloads",
            Some(drain.timeout.after(last_eviction)),
        );
    }

    pub(super) fn draining(&mut self) -> Flow {
        let Some(policy) = self.usable_policy() else { return DONE };
        let plan = self.plan(policy);
        if matches!(plan, Plan::Hold { .. } | Plan::Park { .. } | Plan::Validate { drain: false }) {
            return self.waiting();
        }
        if let Some(blocker) = self.blocker(policy, &plan) {
            self.give_way(blocker);
            return DONE;
        }
        let drain = policy.drain(&self.status.rule_set);
        if self.drain(drain)? {
            self.status.progress.drained = true;
            match plan {
                Plan::Repair { index, step, gpus } => self.begin_attempt(index, &step, gpus),
                Plan::Maintain => {
                    self.park(MAINTENANCE, "drained. When the work is done, set spec.release to Validate or Now")
                }
                _ => return self.hand_off(policy),
            }
        } else if self.has_drain_failed(drain) {
            self.hold("DrainTimedOut", format!("the drain timed out: {}", self.status.message));
        }
        DONE
    }

    fn has_drain_failed(&self, drain: &Drain) -> bool {
        let Some(deadline) = self.status.deadline else { return false };
        match drain.on_timeout {
            OnTimeout::Delete => {
                let end = |deadline| DELETION_GRACE.after(drain.stuck_terminating.after.after(deadline));
                self.world.reached(end(deadline.max(self.world.fleet.blind_until)))
            }
            OnTimeout::Hold | OnTimeout::Unknown => self.has_drain_timed_out(drain),
        }
    }

    fn has_drain_timed_out(&self, drain: &Drain) -> bool {
        self.status.deadline.is_some_and(|deadline| self.world.ran_out(deadline, drain.timeout))
    }

    /// Whether the node is drained, by the API server's own word.
    fn drain(&mut self, drain: &Drain) -> Flow<bool> {
        let Some(watched) = self.world.fleet.pods.get(self.node.name()).filter(|pods| pods.is_synced()) else {
            return Continue(false);
        };
        let remaining: Vec<_> = watched.all().filter(|pod| self.must_leave(pod, drain)).collect();
        if remaining.is_empty() {
            return self.is_drained(drain);
        }
        let (mut delays, mut repeats) = (Vec::new(), Repeats::new());
        for pod in remaining {
            delays.push((self.see_off(pod, drain, &mut repeats)?, pod.key()));
        }
        delays.sort_by(|one, other| other.0.cmp(&one.0));
        let pods = some_of(&delays.iter().map(|(_, pod)| pod).collect::<Vec<_>>(), 3);
        match delays.first() {
            Some((Delay::Refused(why), pod)) => {
                self.show("EvictionBlocked", format!("pod {pod} cannot be evicted: {why}"))
            }
            Some((Delay::Finishing(until), _)) => {
                self.show("PodsFinishing", format!("until {until:.0} at the latest, waiting for {pods}"))
            }
            _ => self.show("Evicting", format!("waiting for {pods} to terminate")),
        }
        match repeats.into_iter().min_by_key(|(due, _)| *due).filter(|_| !self.has_drain_failed(drain)) {
            Some((_, step)) => self.then(act(step)),
            None => Continue(false),
        }
    }

    /// Lists the pods afresh, since one that tolerates every taint can land at any moment.
    pub(super) fn is_drained(&mut self, drain: &Drain) -> Flow<bool> {
        Continue(self.listed_pods()?.is_some_and(|pods| !pods.iter().any(|pod| self.must_leave(pod, drain))))
    }

    pub(super) fn listed_pods(&mut self) -> Flow<Option<&'a [PodView]>> {
        match self.then(self.world.ask(Call::ListPods { node: self.node.name().into() }))? {
            Ok(Reply::Pods(pods)) => Continue(Some(pods)),
            Ok(_) => Continue(None),
            Err(error) => {
                self.show("PodsUnknown", format!("cannot list the node's pods: {error}"));
                Continue(None)
            }
        }
    }

    fn must_leave(&self, pod: &PodView, drain: &Drain) -> bool {
        let label = |key: &str| pod.labels().get(key).map_or("", String::as_str);
        let is_ours = pod.metadata.namespace.as_ref() == Some(&self.world.fleet.settings.namespace)
            && label(OWN_POD_LABEL.0) == OWN_POD_LABEL.1;
        let stays = is_ours
            || pod.is_finished()
            || pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet" && owner.controller == Some(true))
            || pod.annotations().contains_key("kubernetes.io/config.mirror")
            || OPERATOR_TEST_APPS.contains(&label("app"))
            || (drain.stuck_terminating.action == StuckAction::Ignore && self.is_stuck(pod, drain));
        !stays
    }

    /// A pod's deletion timestamp is the end of its grace period.
    pub(super) fn is_stuck(&self, pod: &PodView, drain: &Drain) -> bool {
        let due = pod.metadata.deletion_timestamp.as_ref();
        let patience = drain.stuck_terminating.after;
        due.is_some_and(|due| self.world.ran_out(patience.after(due.0), patience))
    }

    fn see_off(&mut self, pod: &PodView, drain: &Drain, repeats: &mut Repeats) -> Flow<Delay> {
        let name = PodName {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            uid: pod.uid().unwrap_or_default(),
        };
        if pod.metadata.deletion_timestamp.is_some() {
            if drain.stuck_terminating.action == StuckAction::ForceDelete && self.is_stuck(pod, drain) {
                return self.remove(pod, "ForceDeleted", Call::DeletePod { pod: name, force: true }, repeats);
            }
            return Continue(Delay::Terminating);
        }
        if drain.on_timeout == OnTimeout::Delete && self.has_drain_timed_out(drain) {
            return self.remove(pod, "Deleted", Call::DeletePod { pod: name, force: false }, repeats);
        }
        if let Some(rule) = rule_for(pod, drain).filter(|rule| rule.action != DrainAction::Evict) {
            let evict_at = rule.deadline.after(self.status.progress.drain_started_at.unwrap_or(self.world.now));
            if !self.world.reached(evict_at) {
                if rule.action == DrainAction::Notify {
                    self.notify(pod, rule, evict_at, repeats)?;
                }
                return Continue(Delay::Finishing(evict_at));
            }
        }
        self.remove(pod, "Evicted", Call::Evict(name), repeats)
    }

    fn remove(&mut self, pod: &PodView, reason: &str, call: Call, repeats: &mut Repeats) -> Flow<Delay> {
        let answer = self.ask_about(pod, reason, call, repeats)?;
        Continue(answer.as_ref().map_or_else(|why| Delay::Refused(why.clone()), |_| Delay::Terminating))
    }

    /// Makes the call with an Event on the pod, whose owner may never look at the node.
    fn ask_about(
        &mut self,
        pod: &PodView,
        reason: &str,
        call: Call,
        repeats: &mut Repeats,
    ) -> Flow<&'a Result<Reply, String>> {
        let answer = self.world.fleet.answers.get(&call.key());
        let message = format!("Sickbay is draining node {}: {}", self.node.name(), self.cause());
        let notice = Notice { about: pod.object_ref(&()), is_warning: true, reason: reason.into(), message };
        let step = Step { action: Action::Call(call), notice: Some(notice) };
        let Some(answer) = answer else { return self.then(act(step)) };
        if self.world.reached(answer.expires) {
            repeats.push((answer.expires, step));
        }
        Continue(&answer.result)
    }

    fn notify(&mut self, pod: &PodView, rule: &DrainRule, evict_at: Timestamp, repeats: &mut Repeats) -> Flow {
        let mut wanted = rule.annotations.clone();
        wanted.insert(EVICT_AT_ANNOTATION.into(), format!("{evict_at:.0}"));
        if wanted.iter().all(|(key, value)| pod.annotations().get(key) == Some(value)) {
            return DONE;
        }
        let recorded = &mut self.status.progress.pod_annotations;
        recorded.extend(wanted.keys().cloned());
        recorded.sort();
        recorded.dedup();
        // A pod that cannot be told is still evicted at its deadline.
        let _ = self.ask_about(pod, "EvictionPlanned", annotate(pod, json!(wanted)), repeats)?;
        DONE
    }

    /// Takes the notice back from pods that outlast the session, or they would go on acting on it.
    pub(super) fn withdraw_notices(&mut self) -> Flow {
        if self.status.progress.pod_annotations.is_empty() {
            return DONE;
        }
        let removals: Map<_, _> =
            self.status.progress.pod_annotations.iter().map(|key| (key.clone(), Value::Null)).collect();
        for pod in self.listed_pods()?.unwrap_or_default() {
            if pod.annotations().contains_key(EVICT_AT_ANNOTATION) {
                // Best effort: a pod that cannot be patched must not keep the node out of service.
                let _ = self.then(self.world.ask(annotate(pod, removals.clone().into())))?;
            }
        }
        self.status.progress.pod_annotations.clear();
        DONE
    }
}

fn rule_for<'d>(pod: &PodView, drain: &'d Drain) -> Option<&'d DrainRule> {
    let namespace = pod.namespace().unwrap_or_default();
    drain.rules.iter().find(|rule| {
        (rule.namespaces.is_empty() || rule.namespaces.iter().any(|pattern| names::fits(pattern, &namespace)))
            && selects(&rule.pod_selector, pod.labels())
    })
}

fn annotate(pod: &PodView, annotations: Value) -> Call {
    let name = object_name("v1", "Pod", pod.metadata.namespace.as_deref(), &pod.name_any());
    Call::Patch(name, json!({"metadata": {"uid": pod.metadata.uid, "annotations": annotations}}))
}
