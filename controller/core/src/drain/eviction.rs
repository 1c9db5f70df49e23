//! Removing one pod, in the way and at the time that the drain's rules give it.

use std::ops::ControlFlow::Continue;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::{Map, Value, json};
use sickbay_api::{
    keys::EVICT_AT_ANNOTATION,
    policy::{Drain, DrainAction, DrainRule, StuckAction},
};

use super::is_stuck;
use crate::{
    effect::{Call, Command, DONE, Effect, Event, Flow, PodName, Reply, act, object_name},
    fleet::Target,
    names,
    objects::{PodView, labels::selects},
};

/// Why a pod is still there. A later variant is more worth telling than an earlier one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Delay {
    Terminating,
    Finishing(Timestamp),
    Refused(String),
}

/// One pass over a node's pods.
pub struct Evictions<'s, 'a> {
    pub target: Target<'a>,
    pub settings: &'s Drain,
    /// When the drain began.
    pub since: Timestamp,
    /// The keys of the annotations that pods may have been given.
    pub notices: &'s mut Vec<String>,
    /// Calls that were made before and are due again, with the time since when. A first call goes at once, but these
    /// wait until every pod has been looked at. Otherwise a pod that is slow to refuse would keep the drain from ever
    /// reaching the other pods, or its deadline.
    pub repeats: Vec<(Timestamp, Command)>,
}

impl<'a> Evictions<'_, 'a> {
    /// With `deletes`, the drain has timed out and passes over disruption budgets.
    pub fn remove(&mut self, pod: &PodView, deletes: bool) -> Flow<Delay> {
        let world = self.target.world;
        let name = PodName {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            uid: pod.uid().unwrap_or_default(),
        };
        let (event, call) = if pod.metadata.deletion_timestamp.is_some() {
            let forces = self.settings.stuck_terminating.action == StuckAction::ForceDelete;
            if !forces || !is_stuck(world, pod, self.settings) {
                return Continue(Delay::Terminating);
            }
            ("ForceDeleted", Call::DeletePod { pod: name, force: true })
        } else if deletes {
            ("Deleted", Call::DeletePod { pod: name, force: false })
        } else if let Some(until) = self.give_time(pod)? {
            return Continue(Delay::Finishing(until));
        } else {
            ("Evicted", Call::Evict(name))
        };
        Continue(match self.ask_about(pod, event, call)? {
            Ok(_) => Delay::Terminating,
            Err(refusal) => Delay::Refused(refusal.clone()),
        })
    }

    pub fn longest_due(self) -> Option<Command> {
        self.repeats.into_iter().min_by_key(|(due, _)| *due).map(|(_, command)| command)
    }

    /// Until when the pod's rule lets it run, if that is still to come.
    fn give_time(&mut self, pod: &PodView) -> Flow<Option<Timestamp>> {
        let Some(rule) = rule_for(pod, self.settings).filter(|rule| rule.action != DrainAction::Evict) else {
            return Continue(None);
        };
        let evict_at = rule.deadline.after(self.since);
        if self.target.world.reached(evict_at) {
            return Continue(None);
        }
        if rule.action == DrainAction::Notify {
            self.notify(pod, rule, evict_at)?;
        }
        Continue(Some(evict_at))
    }

    fn notify(&mut self, pod: &PodView, rule: &DrainRule, evict_at: Timestamp) -> Flow {
        let mut wanted = rule.annotations.clone();
        wanted.insert(EVICT_AT_ANNOTATION.into(), format!("{evict_at:.0}"));
        if wanted.iter().all(|(key, value)| pod.annotations().get(key) == Some(value)) {
            return DONE;
        }
        self.notices.extend(wanted.keys().cloned());
        self.notices.sort();
        self.notices.dedup();
        // A pod that cannot be told is still evicted at its deadline.
        let _ = self.ask_about(pod, "EvictionPlanned", annotate(pod, json!(wanted)))?;
        DONE
    }

    /// Makes the call with an Event on the pod, whose owner may never look at the node.
    fn ask_about(&mut self, pod: &PodView, event: &str, call: Call) -> Flow<&'a Result<Reply, String>> {
        let Target { world, node, .. } = self.target;
        let answer = world.fleet.answers.get(&call.key());
        let message = format!("Sickbay is draining node {}: {}", node.name(), self.target.cause());
        let command = Effect::Call(call).with(Event::warning(pod.object_ref(&()), event, message));
        let Some(answer) = answer else { return act(command) };
        if world.reached(answer.expires) {
            self.repeats.push((answer.expires, command));
        }
        Continue(&answer.result)
    }
}

/// Takes the `notices` back from pods that outlast the session, or they would go on acting on them.
pub fn withdraw_notices(target: Target, notices: &mut Vec<String>) -> Flow {
    if notices.is_empty() {
        return DONE;
    }
    // This is best effort: a pod that cannot be listed or patched must not keep the node out of service.
    if let Ok(Reply::Pods(pods)) = target.world.ask(Call::ListPods { node: target.node.name().into() })? {
        let removals: Map<_, _> = notices.iter().map(|key| (key.clone(), Value::Null)).collect();
        for pod in pods.iter().filter(|pod| pod.annotations().contains_key(EVICT_AT_ANNOTATION)) {
            let _ = target.world.ask(annotate(pod, removals.clone().into()))?;
        }
    }
    notices.clear();
    DONE
}

fn rule_for<'d>(pod: &PodView, settings: &'d Drain) -> Option<&'d DrainRule> {
    let namespace = pod.namespace().unwrap_or_default();
    settings.rules.iter().find(|rule| {
        (rule.namespaces.is_empty() || rule.namespaces.iter().any(|pattern| names::fits(pattern, &namespace)))
            && selects(&rule.pod_selector, pod.labels())
    })
}

fn annotate(pod: &PodView, annotations: Value) -> Call {
    let name = object_name("v1", "Pod", pod.metadata.namespace.as_deref(), &pod.name_any());
    Call::Patch(name, json!({"metadata": {"uid": pod.metadata.uid, "annotations": annotations}}))
}
