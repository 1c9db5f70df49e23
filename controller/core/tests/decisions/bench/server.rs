//! What the API server, and whatever else the controller calls, would do with each effect.

use std::sync::Arc;

use kube::{Resource, ResourceExt, runtime::watcher::Event::Delete};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use sickbay_core::{
    effect::{Call, Effect, Power, PowerRequest, Reply, Write},
    fleet::{Input, Subject, store::Update},
    reports::notification::Notification,
};

use super::{Bench, merge};

impl Bench {
    pub fn step(&mut self, subject: &Subject) -> bool {
        let Some(step) = self.next(subject) else { return false };
        self.told.extend(Notification::of_effect(&self.fleet, &step.effect, self.now));
        let told =
            step.events.iter().map(|it| format!("{} {}: {}", it.reason, it.about.name.as_ref().unwrap(), it.message));
        self.events.extend(told);
        match step.effect {
            Effect::Node(patch) => self.node(patch.node().name(), &patch.body().to_string()),
            Effect::Health(write) => self.write(Input::Health, write),
            Effect::Session(write) => self.write(Input::Session, write),
            Effect::Request(write) => self.write(Input::Request, write),
            Effect::Rollout(write) => self.write(Input::Rollout, write),
            Effect::Policy(write) => self.write(Input::Policy, write),
            Effect::Call(call) => self.call(&call),
            Effect::Dispatch(session, call) => {
                self.write(Input::Session, Write::Status(session));
                self.call(&call);
            }
            other => panic!("the bench cannot apply {other:?}"),
        }
        true
    }

    pub(super) fn write<K: Resource + Serialize + DeserializeOwned>(
        &mut self,
        wrap: fn(Update<K>) -> Input,
        write: Write<K>,
    ) {
        let next_generation = |object: &K| json!({"metadata": {"generation": object.meta().generation.unwrap() + 1}});
        let (object, changes) = match write {
            Write::Create(object) | Write::Status(object) => (object, Vec::new()),
            Write::Replace(object) => {
                let kept = json!({"status": self.health(&object.name_any())["status"]});
                (object.clone(), vec![next_generation(&object), kept])
            }
            Write::Patch(object, patch) => {
                let stored = self.stored.get(&("Quarantine", object.name_any()));
                let kept = stored.map_or(json!({}), |stored| json!({"status": stored["status"]}));
                let generation = if patch["spec"].is_null() { json!({}) } else { next_generation(&object) };
                (object.clone(), vec![generation, kept, patch])
            }
            Write::Delete(object) => {
                let event = Delete(self.stamped(json!(object.as_ref())));
                return drop(self.fleet.apply(wrap(Update::Watched(event)), self.now));
            }
        };
        let mut object = json!(object.as_ref());
        changes.iter().for_each(|change| merge(&mut object, change));
        // Nothing here collects the Jobs of a deleted request, which a later one of its name must not find.
        if object["spec"]["idle"] == true && object["metadata"]["uid"].is_null() {
            object["metadata"]["uid"] = self.version.to_string().into();
        }
        if object["metadata"]["deletionTimestamp"].is_string() && object["metadata"]["finalizers"] == json!([]) {
            return self.write(wrap, Write::Delete(Arc::new(serde_json::from_value(object).unwrap())));
        }
        self.put(wrap, object);
    }

    /// No pod ever leaves.
    fn call(&mut self, call: &Call) {
        if self.refuses.is_some_and(|start| call.key().starts_with(start)) {
            self.now += self.latency;
            return drop(self.fleet.take_answer(call, Err("refused".into()), self.latency, self.now));
        }
        let mut reply = Reply::Object(None);
        match call {
            _ if self.leaves_unanswered.is_some_and(|start| call.key().starts_with(start)) => {
                reply = Reply::Unanswered("no reply".into())
            }
            Call::ListPods { node } => {
                reply = Reply::Pods(self.fleet.pods[node].all().map(|pod| pod.as_ref().clone()).collect())
            }
            Call::ListGang { .. } => reply = Reply::Pods(self.pods().cloned().collect()),
            Call::MarkPods(marks) => {
                for (pod, patch) in marks.patches() {
                    let change = &patch["status"]["conditions"][0];
                    let verb = if change["$patch"] == "delete" { "unmark" } else { "mark" };
                    self.calls.push(format!("{verb} {}", pod.name));
                    self.edit_pod(&pod.name, |pod| {
                        pod.status.conditions.retain(|condition| change["type"] != condition.kind.as_str());
                        pod.status
                            .conditions
                            .extend((verb == "mark").then(|| serde_json::from_value(change.clone()).unwrap()));
                    });
                }
            }
            Call::Patch(name, patch) if name.kind == "Pod" && !self.objects.contains_key("Pod") => {
                self.calls.push(call.key());
                self.edit_pod(&name.name, |pod| {
                    let mut annotations = json!(pod.annotations());
                    merge(&mut annotations, &patch["metadata"]["annotations"]);
                    pod.metadata.annotations = serde_json::from_value(annotations).unwrap();
                });
            }
            Call::Evict(pod) => self.calls.push(format!("evict {}", pod.name)),
            Call::DeletePod { pod, force } => {
                self.calls.push(format!("{} {}", if *force { "force" } else { "delete" }, pod.name))
            }
            Call::Power { request, node, .. } => {
                let (done, power) = match (request, self.power) {
                    (PowerRequest::Cycle, None) => (Some("power-cycle"), None),
                    (PowerRequest::Cycle, Some(_)) => (Some("power off"), Some(Power::Off)),
                    (PowerRequest::On, Some(Power::Off)) => (Some("power on"), Some(Power::On)),
                    (_, power) => (None, power),
                };
                self.calls.extend(done.map(|done| format!("{done} {node}")));
                let is_own = self.has_own_cycle && *request != PowerRequest::On;
                (self.power, reply) = (power, power.map_or(reply, if is_own { Reply::OwnCycle } else { Reply::Power }));
            }
            Call::PatchNodeStatus { node, patch } => {
                let mut conditions = self.nodes[node]["status"]["conditions"].as_array().unwrap().clone();
                for change in patch["status"]["conditions"].as_array().unwrap() {
                    conditions.retain(|condition| condition["type"] != change["type"]);
                    conditions.extend(change.get("$patch").is_none().then(|| change.clone()));
                }
                self.node(node, &json!({"status": {"conditions": conditions}}).to_string());
            }
            Call::TryUncordon { .. } if self.has_guard => reply = Reply::GuardRefused,
            Call::TryUncordon { .. } => {}
            Call::GetQuarantineCrd { .. } => reply = Reply::Object(Some(self.crd.clone())),
            Call::Get(name) if name.kind == "Node" => {
                let mut node = self.nodes[&name.name].clone();
                node["metadata"]["resourceVersion"] =
                    json!(self.fleet.nodes.get(&name.name).unwrap().resource_version());
                reply = Reply::Object(Some(node));
            }
            Call::Get(name) => reply = Reply::Object(self.objects.get(&name.kind).cloned()),
            Call::Create(name, object) => {
                self.calls.push(format!("create {}", name.kind));
                let mut object = object.clone();
                self.version += 1;
                object["metadata"]["uid"] = format!("uid-{}", self.version).into();
                self.objects.insert(name.kind.clone(), object);
            }
            Call::Delete { object, .. } => match self.objects.get_mut(&object.kind) {
                Some(held) if held["metadata"]["finalizers"].is_array() => {
                    held["metadata"]["deletionTimestamp"] = json!(self.now)
                }
                _ => drop(self.objects.remove(&object.kind)),
            },
            Call::Patch(name, patch) => {
                self.calls.push(call.key());
                self.objects.get_mut(&name.kind).into_iter().for_each(|object| merge(object, patch));
            }
            other => reply = self.dra.answer(other).unwrap(),
        }
        self.now += self.latency;
        self.fleet.take_answer(call, Ok(reply), self.latency, self.now);
    }
}
