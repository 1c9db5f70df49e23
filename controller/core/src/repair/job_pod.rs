//! The pod that runs a Job step's container.

use k8s_openapi::api::core::v1::{
    Container, EnvVar, NodeSelectorRequirement, NodeSelectorTerm, PodSchedulingGate, PodSpec, PodTemplateSpec,
    Toleration,
};
use kube::Resource;
use serde_json::{Value, json};
use sickbay_api::{
    Period,
    keys::{NODE_LABEL, OWN_POD_LABEL, REPAIR_JOB_KEY},
    policy::RepairJob,
    quarantine::Attempt,
    text::printable,
};

use crate::{fleet::Target, names};

const MAX_VALUE: usize = 8_192;

/// The pod cannot be scheduled until its gate is lifted. `timeout` ends it even if the controller is gone.
pub fn manifest(target: Target, attempt: &Attempt, job: &RepairJob, timeout: Period) -> Value {
    // The step was checked, so a template that is there can be read.
    let mut template: PodTemplateSpec =
        job.pod_template.clone().and_then(|template| serde_json::from_value(template).ok()).unwrap_or_default();
    let node = target.node.name();
    let pod = template.spec.get_or_insert_default();
    pod.restart_policy = Some("Never".into());
    pod.active_deadline_seconds = Some(timeout.duration().as_secs().clamp(1, i32::MAX as u64).cast_signed());
    pod.automount_service_account_token.get_or_insert(pod.service_account_name.is_some());
    pod.scheduling_gates.get_or_insert_default().push(PodSchedulingGate { name: REPAIR_JOB_KEY.into() });
    place(pod, node, job.on_node);
    if pod.containers.is_empty() {
        pod.containers.push(Container { name: "repair".into(), ..Container::default() });
    }
    let environment = environment(target, attempt);
    for container in pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten()) {
        // The kubelet then copies the end of a failed container's log into the pod's status.
        container.termination_message_policy.get_or_insert_with(|| "FallbackToLogsOnError".into());
        container.env.get_or_insert_default().splice(..0, environment.clone());
    }
    if let Some(first) = pod.containers.first_mut() {
        first.image = job.image.clone().or(first.image.take());
        if !job.command.is_empty() {
            first.command = Some(job.command.clone());
        }
    }
    let written = template.metadata.unwrap_or_default();
    let (mut labels, mut annotations) = (written.labels.unwrap_or_default(), written.annotations.unwrap_or_default());
    let ours = [OWN_POD_LABEL, (REPAIR_JOB_KEY, "true"), (NODE_LABEL, &names::as_label_value(node))];
    labels.extend(ours.map(|(key, value)| (key.into(), value.into())));
    annotations.insert(REPAIR_JOB_KEY.into(), names::digest(job));
    let owners = [target.session.owner_ref(&())];
    json!({"metadata": {"labels": labels, "annotations": annotations, "ownerReferences": owners}, "spec": template.spec})
}

fn place(pod: &mut PodSpec, node: &str, is_on_node: bool) {
    pod.node_name = None;
    let requirement = NodeSelectorRequirement {
        key: "metadata.name".into(),
        operator: if is_on_node { "In" } else { "NotIn" }.into(),
        values: Some(vec![node.into()]),
    };
    let affinity = pod.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    let terms =
        &mut affinity.required_during_scheduling_ignored_during_execution.get_or_insert_default().node_selector_terms;
    if terms.is_empty() {
        terms.push(NodeSelectorTerm::default());
    }
    // A node need match only one term, so each must have the requirement.
    for term in terms {
        term.match_fields.get_or_insert_default().push(requirement.clone());
    }
    if is_on_node {
        // It can go nowhere else, so no taint has anything to protect from it.
        let any_taint = Toleration { operator: Some("Exists".into()), ..Toleration::default() };
        pod.tolerations.get_or_insert_default().push(any_taint);
    }
}

fn environment(target: Target, attempt: &Attempt) -> Vec<EnvVar> {
    let status = target.session.status.iter();
    let devices = || status.clone().flat_map(|status| &status.devices);
    let findings = || status.clone().flat_map(|status| &status.faults).map(|fault| &fault.finding);
    let places = findings().filter_map(|finding| finding.pci.as_deref().or(finding.device.as_deref()));
    [
        ("SICKBAY_NODE", target.node.name().into()),
        ("SICKBAY_PROVIDER_ID", target.node.spec.provider_id.to_string()),
        ("SICKBAY_SESSION", target.name()),
        ("SICKBAY_ATTEMPT", attempt.id.clone()),
        ("SICKBAY_CAUSE", target.session.cause().into()),
        ("SICKBAY_REASON", target.cause()),
        ("SICKBAY_DEVICES", listed(places)),
        ("SICKBAY_SERIALS", listed(devices().filter_map(|device| device.serial.as_deref()))),
        ("SICKBAY_UUIDS", listed(devices().filter_map(|device| device.uuid.as_deref()))),
    ]
    // The kubelet would put the value of another variable, perhaps a secret one, in the place of `$(NAME)`.
    .map(|(name, text)| (name.into(), printable(&text, MAX_VALUE).replace('$', "$$")))
    .map(|(name, value)| EnvVar { name, value: Some(value), value_from: None })
    .into()
}

fn listed<'t>(texts: impl Iterator<Item = &'t str>) -> String {
    let mut distinct = Vec::new();
    for text in texts {
        if !distinct.contains(&text) {
            distinct.push(text);
        }
    }
    distinct.join(",")
}
