//! The Job that runs one test on one node.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{
        Container, EnvVar, NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PodTemplateSpec,
        Toleration,
    },
    apimachinery::pkg::api::resource::Quantity,
};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use sickbay_api::{
    Quarantine, Taint, ValidationRequest,
    keys::{OWN_POD_LABEL, PREEMPTIBLE_PRIORITY_CLASS, REQUEST_LABEL, TEST_LABEL},
    policy::{Test, Validation},
    validation_request::{Batch, Launch},
};

use super::{access::Access, candidate::Candidate};
use crate::objects::Placement;

pub const SERVICE: &str = "sickbay-tests";
const BATCH_LABEL: &str = "sickbay.dev/batched";

/// Where the kubelet reads a container's termination message, unless its template says otherwise.
const TERMINATION_LOG: &str = "/dev/termination-log";
/// A finished Job is kept this long for its logs.
const KEPT_SECONDS: u32 = 3_600;

pub fn batch_job_name(batch: &Batch, rank: usize) -> String {
    format!("{}-{rank}", batch.name)
}

fn template(test: &Test) -> PodTemplateSpec {
    // The policy was checked, so a template that is there can be read.
    test.pod_template.clone().and_then(|template| serde_json::from_value(template).ok()).unwrap_or_default()
}

/// What the test's template says of where it may run. Its node affinity is left out, since ours replaces that.
pub fn placement(test: &Test) -> Placement {
    let pod = template(test).spec.unwrap_or_default();
    let (node_selector, tolerations) = (pod.node_selector.unwrap_or_default(), pod.tolerations.unwrap_or_default());
    Placement { node_selector, tolerations, ..Placement::default() }
}

pub fn uses_device_plugin(test: &Test) -> bool {
    let containers = template(test).spec.into_iter().flat_map(|spec| spec.containers);
    let mut limits = containers.filter_map(|container| container.resources?.limits).flat_map(BTreeMap::into_keys);
    test.all_gpus || limits.any(|resource| resource.ends_with("/gpu"))
}

/// Whether the test takes GPUs for itself, and so cannot share the node with workloads.
pub fn needs_gpus(test: &Test) -> bool {
    uses_device_plugin(test)
        || test.preset.is_some()
        || test.nvsentinel.is_some()
        || template(test).spec.is_some_and(|pod| pod.resource_claims.is_some())
}

/// Gives each pod of a batch a name in DNS.
pub fn service() -> Value {
    let spec = json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": {BATCH_LABEL: "true"}});
    json!({"metadata": {"labels": {OWN_POD_LABEL.0: OWN_POD_LABEL.1}}, "spec": spec})
}

fn environment(node: &str, launch: &Launch, namespace: &str, container: &Container) -> Vec<EnvVar> {
    let members = launch.batch.as_ref().map_or(&[][..], |batch| &batch.members);
    let leader = launch.batch.as_ref().map(|batch| format!("{}.{SERVICE}.{namespace}.svc", batch_job_name(batch, 0)));
    [
        ("SICKBAY_NODE", node.into()),
        ("SICKBAY_RANK", members.iter().position(|member| member.node == node).unwrap_or(0).to_string()),
        ("SICKBAY_WORLD_SIZE", members.len().max(1).to_string()),
        ("SICKBAY_LEADER", leader.unwrap_or_else(|| "localhost".into())),
        ("SICKBAY_MEASUREMENTS", container.termination_message_path.as_deref().unwrap_or(TERMINATION_LOG).into()),
    ]
    .map(|(name, value)| EnvVar { name: name.into(), value: Some(value), value_from: None })
    .into()
}

fn only_on(node: &str) -> NodeAffinity {
    let name =
        NodeSelectorRequirement { key: "metadata.name".into(), operator: "In".into(), values: Some(vec![node.into()]) };
    let node_selector_terms = vec![NodeSelectorTerm { match_fields: Some(vec![name]), match_expressions: None }];
    NodeAffinity {
        required_during_scheduling_ignored_during_execution: Some(NodeSelector { node_selector_terms }),
        ..NodeAffinity::default()
    }
}

pub fn manifest(
    request: &ValidationRequest,
    candidate: &Candidate,
    test: &Test,
    launch: &Launch,
    access: Option<Access>,
    namespace: &str,
) -> Value {
    let validation = &candidate.policy.spec.validation;
    let labels = [(REQUEST_LABEL, &*request.uid().unwrap_or_default()), (TEST_LABEL, &test.name), OWN_POD_LABEL]
        .map(|(key, value)| (key.to_string(), value.to_string()));
    let mut template = template(test);
    let pod_labels = template.metadata.get_or_insert_default().labels.get_or_insert_default();
    pod_labels
        .extend(labels.clone().into_iter().chain(launch.batch.as_ref().map(|_| (BATCH_LABEL.into(), "true".into()))));
    let pod = template.spec.get_or_insert_default();
    if launch.batch.is_some() {
        (pod.hostname, pod.subdomain) = (Some(launch.job.clone()), Some(SERVICE.into()));
    }
    pod.restart_policy = Some("Never".into());
    pod.automount_service_account_token.get_or_insert(pod.service_account_name.is_some());
    pod.tolerations.get_or_insert_default().extend(tolerations(validation, candidate.session));
    if pod.containers.is_empty() {
        pod.containers.push(Container { name: "test".into(), ..Container::default() });
    }
    for container in &mut pod.containers {
        // The kubelet then copies the end of a failed container's log into the pod's status.
        container.termination_message_policy.get_or_insert_with(|| "FallbackToLogsOnError".into());
        let ours = environment(candidate.node.name(), launch, namespace, container);
        container.env.get_or_insert_default().splice(..0, ours);
    }
    if let Some(first) = pod.containers.first_mut() {
        first.image = test.image.clone().or(first.image.take());
        if !test.command.is_empty() {
            first.command = Some(test.command.clone());
        }
        if test.all_gpus {
            let count = Quantity(candidate.node.allocatable(&validation.gpu_resource).max(1).to_string());
            let resources = first.resources.get_or_insert_default();
            resources.requests.get_or_insert_default().insert(validation.gpu_resource.clone(), count.clone());
            resources.limits.get_or_insert_default().insert(validation.gpu_resource.clone(), count);
        }
    }
    if let Some(access) = access {
        access.grant(pod, &validation.gpu_resource);
    }
    if pod.resource_claims.is_some() || request.spec.is_preemptible() {
        // Only the scheduler allocates claims. And a pod that went round it could take GPUs that it has just given to a
        // job, whose pod the kubelet would then turn away.
        pod.node_name = None;
        pod.affinity.get_or_insert_default().node_affinity = Some(only_on(candidate.node.name()));
    } else {
        // Bound directly: no cordon, foreign taint or queue stands between the test and its node.
        pod.node_name = Some(candidate.node.name().into());
    }
    if request.spec.is_preemptible() {
        make_preemptible(&mut template);
    }
    json!({
        "metadata": {"labels": Value::from_iter(labels), "ownerReferences": [request.owner_ref(&())]},
        "spec": {
            "backoffLimit": 0,
            // Our own deadlines come first. This one ends the Job if the controller is gone.
            "activeDeadlineSeconds": (validation.start_timeout.duration() + test.timeout.duration()).as_secs() + 60,
            "ttlSecondsAfterFinished": KEPT_SECONDS,
            "template": template,
        },
    })
}

/// So that neither a job nor an autoscaler waits for the pod, whatever its template says.
fn make_preemptible(template: &mut PodTemplateSpec) {
    let annotations = template.metadata.get_or_insert_default().annotations.get_or_insert_default();
    annotations.insert("cluster-autoscaler.kubernetes.io/safe-to-evict".into(), "true".into());
    annotations.remove("karpenter.sh/do-not-disrupt");
    let pod = template.spec.get_or_insert_default();
    pod.priority_class_name = Some(PREEMPTIBLE_PRIORITY_CLASS.into());
    (pod.priority, pod.preemption_policy) = (None, None);
    pod.termination_grace_period_seconds = Some(1);
}

/// By key and effect alone, so that no value can be misspelt. `session` is the one that has isolated the node.
pub fn tolerations(validation: &Validation, session: Option<&Quarantine>) -> Vec<Toleration> {
    let isolation = session.and_then(|session| session.status.as_ref()?.isolation.as_ref());
    let held = isolation.iter().flat_map(|isolation| &isolation.taints).map(|held| held.taint.clone());
    let gate = validation.scheduling_gate.taints.iter().map(|listed| listed.taint.clone());
    let usual = ["node.kubernetes.io/unschedulable", &validation.gpu_resource]
        .map(|key| Taint { key: key.into(), ..Taint::default() });
    let mut slots: Vec<_> = held.chain(gate).chain(usual).map(|taint| (taint.key, taint.effect)).collect();
    slots.sort();
    slots.dedup();
    let tolerate = |(key, effect): (String, sickbay_api::taint::Effect)| Toleration {
        key: Some(key),
        operator: Some("Exists".into()),
        effect: Some(effect.to_string()),
        ..Toleration::default()
    };
    slots.into_iter().map(tolerate).collect()
}
