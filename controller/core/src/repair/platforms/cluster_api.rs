//! Cluster API remediates a Machine that has an annotation, if a MachineHealthCheck selects it.
//!
//! The annotation stays until the Machine is gone. Where the check has a remediation template, as with Metal3, that
//! first reboots the host a few times, and only then has the Machine deleted.

use std::ops::ControlFlow::Continue;

use serde_json::{Value, json};
use sickbay_api::policy::ObjectName;

use super::{Refusal, Request, Standing, recorded_object};
use crate::{
    effect::{Call, Flow, object_name},
    names,
    reason::quoted,
    repair::object::{self, describe},
};

const REMEDIATE: &str = "cluster.x-k8s.io/remediate-machine";

pub fn named_by(node: &Value) -> Result<ObjectName, &'static str> {
    let annotation = |key: &str| node["metadata"]["annotations"][key].as_str().filter(|it| names::is_dns_name(it));
    let found = annotation("cluster.x-k8s.io/cluster-namespace").zip(annotation("cluster.x-k8s.io/machine"));
    let (namespace, name) = found.ok_or("the node has no annotations that name a Machine of Cluster API")?;
    Ok(object_name("cluster.x-k8s.io/v1beta2", "Machine", Some(namespace), name))
}

pub fn machine_of(machine: &Value) -> [&Value; 2] {
    [&machine["status"]["nodeRef"]["name"], &machine["spec"]["providerID"]]
}

/// For a Machine that is not being deleted.
pub fn standing(name: &ObjectName, machine: &Value, id: &str) -> Standing {
    let described = describe(name);
    let mut conditions = machine["status"]["conditions"].as_array().into_iter().flatten();
    let is_remediation = |it: &Value| it["type"] == "OwnerRemediated" || it["type"] == "ExternallyRemediated";
    let remediation = conditions.find(|it| is_remediation(it) && it["status"] == "False");
    let asked_by = machine["metadata"]["annotations"][REMEDIATE].as_str();
    let Some(condition) = remediation else {
        return match asked_by {
            None => Standing::Absent,
            Some(asker) if asker != id => Standing::Taken(format!("someone else has asked to remediate {described}")),
            Some(_) => Standing::Waiting(format!("waiting for a MachineHealthCheck to take up {described}")),
        };
    };
    let [reason, message] = ["reason", "message"].map(|field| condition[field].as_str().unwrap_or_default());
    let state = quoted(format!("{described} shows {reason}: {message}").trim_end_matches(": "));
    match reason {
        "RemediationTemplateNotFound" if asked_by.is_none() => Standing::Absent,
        "RemediationTemplateNotFound" => Standing::Refused(state),
        // The Machine's owner goes by this condition, so taking the annotation off would not stop it any more. Even
        // `CannotBeRemediated` is no refusal: a MachineSet says that of a Machine that its rollout is about to delete.
        _ => Standing::Taken(state),
    }
}

/// Puts the annotation on with this value, or with `None` takes off the one that the attempt put on.
pub fn annotate(Request { target, id, record }: Request, value: Option<&str>) -> Flow<Refusal> {
    let (name, machine) = match (&record.object, recorded_object(target.world, record)?) {
        (Some(name), Ok(Some(machine))) => (name, &machine["metadata"]),
        (_, found) => return Continue(found.err()),
    };
    if value.is_none() && machine["annotations"][REMEDIATE] != id {
        return Continue(None);
    }
    let metadata = json!({"uid": machine["uid"], "resourceVersion": machine["resourceVersion"], "annotations": {REMEDIATE: value}});
    Continue(object::call(target.world, Call::Patch(name.clone(), json!({"metadata": metadata})))?.err())
}
