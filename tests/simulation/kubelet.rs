//! The rest of Kubernetes, in brief: the kubelet, the Job controller, the garbage collector and the Eviction API.

use std::sync::Arc;

use k8s_openapi::{
    api::core::v1::{ContainerState, ContainerStateTerminated},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use serde::Deserialize;
use serde_json::{Value, json};
use sickbay_api::keys::REQUEST_LABEL;
use sickbay_core::{
    effect::{Call, Reply},
    objects::{ConditionView, ContainerStatus, JobView, PodView},
};

use crate::{audit::Verdict, world::World};

/// A pod with this label is protected by a disruption budget.
pub const PROTECTED: &str = "protected";
const NOTHING: Result<Reply, String> = Ok(Reply::Object(None));

pub fn condition(kind: &str, holds: bool) -> ConditionView {
    ConditionView { kind: kind.into(), status: if holds { "True" } else { "False" }.into(), ..Default::default() }
}

pub fn pod(name: String, node: &str) -> PodView {
    let mut pod = PodView::default();
    (pod.metadata.name, pod.metadata.namespace) = (Some(name), Some("sickbay".into()));
    (pod.spec.node_name, pod.status.phase) = (node.into(), "Running".into());
    pod
}

/// A pod with a claim goes through the scheduler, and names its node by affinity.
fn node_of(spec: &Value) -> &str {
    let required = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    spec["nodeName"].as_str().or(required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].as_str()).unwrap()
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TestEnding {
    #[default]
    Passes,
    Fails,
    /// Cut short, it exits with 0.
    IsStopped,
}

#[derive(Clone, Copy)]
pub enum Chore {
    ReportBoot,
    RemovePod,
    EndTest,
    CollectGarbage,
    CollectRule(usize),
}

impl World {
    pub fn chore(&self, index: usize) -> Option<Chore> {
        let site = &self.sites[index];
        let node = self.server.nodes.get(site.machine.name);
        let reported = |boot_id: &str| boot_id.strip_prefix("boot-").and_then(|boot| boot.parse().ok());
        if node.is_some_and(|node| reported(&node.status.node_info.boot_id) != Some(site.machine.boot)) {
            Some(Chore::ReportBoot)
        } else if site.pods.all().any(|pod| pod.metadata.deletion_timestamp.is_some()) {
            Some(Chore::RemovePod)
        } else if self.running_test(index).is_some() {
            Some(Chore::EndTest)
        } else if let Some(rule) = self.orphaned_rule().filter(|_| index == 0) {
            Some(Chore::CollectRule(rule))
        } else {
            (index == 0 && self.orphaned_request().is_some()).then_some(Chore::CollectGarbage)
        }
    }

    fn running_test(&self, index: usize) -> Option<&Arc<PodView>> {
        self.server
            .test_pods
            .all()
            .find(|pod| !pod.is_finished() && pod.spec.node_name == self.sites[index].machine.name)
    }

    fn orphaned_request(&self) -> Option<String> {
        let is_gone = |owner: &OwnerReference| {
            self.server.sessions.get(&owner.name).is_none_or(|it| it.metadata.uid.as_ref() != Some(&owner.uid))
        };
        self.server.requests.all().find(|it| it.owner_references().iter().any(is_gone)).map(|it| it.name_any())
    }

    pub fn do_chore(&mut self, index: usize, chore: Chore) {
        let site = &mut self.sites[index];
        match chore {
            Chore::ReportBoot => {
                self.server.nodes.edit(site.machine.name, |node| node.status.node_info.boot_id = site.machine.boot_id())
            }
            Chore::RemovePod => {
                let leaving = site.pods.all().find(|pod| pod.metadata.deletion_timestamp.is_some());
                leaving.map(|pod| pod.name_any()).into_iter().for_each(|name| site.pods.remove(&name));
            }
            Chore::CollectRule(rule) => drop(self.server.device_rules.stored.remove(rule)),
            Chore::EndTest => self.end_test(index),
            Chore::CollectGarbage => self.orphaned_request().iter().for_each(|it| self.server.requests.remove(it)),
        }
    }

    fn end_test(&mut self, index: usize) {
        let pod = self.running_test(index).unwrap().clone();
        let (name, machine) = (pod.name_any(), &mut self.sites[index].machine);
        let ending = if self.is_test_broken { TestEnding::Fails } else { std::mem::take(&mut machine.next_test) };
        let succeeds = ending != TestEnding::Fails;
        let end = ContainerStateTerminated { exit_code: i32::from(!succeeds), ..Default::default() };
        self.server.test_pods.edit(&name, |pod| {
            pod.status.phase = if succeeds { "Succeeded" } else { "Failed" }.into();
            pod.status.conditions = vec![condition("DisruptionTarget", ending == TestEnding::IsStopped)];
            let state = ContainerState { terminated: Some(end), ..Default::default() };
            pod.status.container_statuses = vec![ContainerStatus { state }];
        });
        let verdict = condition(if succeeds { "Complete" } else { "Failed" }, true);
        self.server.jobs.edit(&name, |job| job.status.conditions = vec![verdict]);
        self.tell(|| format!("test {name}: {ending:?}"));
        match ending {
            TestEnding::Passes => self.note_pass(index, pod.labels()[REQUEST_LABEL].clone()),
            TestEnding::Fails => self.count("tests failed"),
            TestEnding::IsStopped => self.count("tests stopped"),
        }
    }

    pub fn delete_job(&mut self, name: &str) {
        self.server.jobs.remove(name);
        self.server.test_pods.remove(name);
    }

    pub fn answer(&mut self, call: &Call, is_late: bool) -> Verdict<Result<Reply, String>> {
        Ok(match call {
            Call::ListPods { node } => {
                Ok(Reply::Pods(self.sites[self.index_of(node)].pods.all().map(|pod| PodView::clone(pod)).collect()))
            }
            Call::ListResourceSlices { node } => Ok(self.list_slices(node)),
            Call::GetClaims(wanted) => Ok(self.get_claims(wanted)),
            Call::ListDeviceRules { node } => Ok(self.list_rules(node)),
            Call::TaintDevice(rule) => {
                self.create_rule(rule, is_late);
                NOTHING
            }
            Call::UntaintDevice { node, rule } => {
                self.delete_rule(node, rule, is_late);
                NOTHING
            }
            Call::MarkPods(marks) => {
                self.has_late_marks |= is_late;
                self.mark_pods(marks);
                NOTHING
            }
            Call::Evict(named) => {
                let is_it = |pod: &Arc<PodView>| pod.metadata.uid.as_ref() == Some(&named.uid);
                let Some(site) = self.sites.iter_mut().find(|site| site.pods.all().any(is_it)) else {
                    return Ok(NOTHING);
                };
                if site.pods.get(&named.name).unwrap().labels().contains_key(PROTECTED) {
                    return Ok(Err("the budget is used up".into()));
                }
                site.pods.edit(&named.name, |pod| {
                    pod.metadata.deletion_timestamp = Some(self.now.into());
                    pod.finalizers_mut().push("kubelet".into());
                });
                self.count("evictions");
                NOTHING
            }
            Call::PatchNodeStatus { node, patch } => {
                let is_meant = self
                    .server
                    .nodes
                    .get(node)
                    .is_some_and(|it| patch["metadata"]["uid"].as_str() == it.metadata.uid.as_deref());
                self.server.nodes.edit(if is_meant { node } else { "" }, |node| {
                    for change in patch["status"]["conditions"].as_array().unwrap() {
                        node.status.conditions.retain(|condition| change["type"] != condition.kind.as_str());
                        node.status
                            .conditions
                            .extend(change.get("status").map(|_| ConditionView::deserialize(change).unwrap()));
                    }
                });
                NOTHING
            }
            Call::Create(name, manifest) if name.kind == "Job" => {
                let labels = Deserialize::deserialize(&manifest["metadata"]["labels"]).unwrap();
                let metadata = ObjectMeta { name: Some(name.name.clone()), labels, ..ObjectMeta::default() };
                if self.server.jobs.create(JobView { metadata, ..JobView::default() }, self.now).is_err() {
                    return Ok(Err("it exists already".into()));
                }
                let job = self.server.jobs.get(&name.name).unwrap();
                let mut pod = pod(name.name.clone(), node_of(&manifest["spec"]["template"]["spec"]));
                pod.metadata.labels.clone_from(&job.metadata.labels);
                pod.owner_references_mut().extend(job.owner_ref(&()));
                self.server.test_pods.create(pod, self.now).unwrap();
                NOTHING
            }
            Call::Delete { object, uid } if object.kind == "Job" => {
                if self.server.jobs.get(&object.name).is_some_and(|job| job.metadata.uid.as_ref() == Some(uid)) {
                    self.delete_job(&object.name);
                }
                NOTHING
            }
            Call::TryUncordon { .. } if self.server.has_guard => Ok(Reply::GuardRefused),
            Call::TryUncordon { .. } => Ok(Reply::Object(None)),
            Call::Power { request, attempt, node, .. } => Ok(self.ask_bmc(*request, attempt, self.index_of(node))?),
            Call::GetQuarantineCrd { .. } => {
                let deleted_at = (!self.server.reapply_crd()).then_some(self.now);
                Ok(Reply::Object(Some(json!({"metadata": {"deletionTimestamp": deleted_at}}))))
            }
            Call::Get(name) if name.kind == "Quarantine" => {
                Ok(Reply::Object(self.server.sessions.get(&name.name).map(|session| json!(session.as_ref()))))
            }
            Call::Get(name) if name.kind == "Node" => Ok(self.whole_node(&name.name)),
            Call::Get(name) => Ok(self.server.objects.get(name)),
            Call::Create(name, template) if name.kind == "ResourceClaimTemplate" => {
                self.audit_test_claim(template)?;
                self.server.objects.create(name, template)
            }
            Call::Create(name, object) => self.server.objects.create(name, object),
            Call::Patch(name, patch) => self.server.objects.patch(name, patch),
            Call::Delete { object, uid } => {
                self.server.objects.delete(object, uid);
                NOTHING
            }
            other => return Err(format!("the model cannot answer {other:?}")),
        })
    }
}
