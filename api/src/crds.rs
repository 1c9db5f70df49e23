//! The CustomResourceDefinitions, generated from the types.

use kube::CustomResourceExt;
use serde_json::{Map, Value, json};

use crate::{HealthPolicy, NodeHealth, NodeRollout, Quarantine, ReadinessRule, ValidationRequest};

/// Narrows `date-time` to nanoseconds, real offsets and `Timestamp::MAX`, which is 22:00 on 30 December 9999.
const TIME: &str = concat!(
    r"^([0-8]|9[0-8]|99[0-8]|999[0-8]|9999-(0|1[01]|12-[0-2]))[-0-9]*T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-][01].:[0-5].)$",
    r"|^9999-12-30T([01].:..:..|2[01]:..:..|22:00:00)(\.[0-9]{1,9})?Z$",
);

/// Each definition, with the name of its file in `deploy/crds`.
pub fn all() -> Vec<(String, Value)> {
    [
        HealthPolicy::crd(),
        NodeHealth::crd(),
        NodeRollout::crd(),
        Quarantine::crd(),
        ReadinessRule::crd(),
        ValidationRequest::crd(),
    ]
    .map(|crd| {
        let mut value = json!(crd);
        each_schema(&mut value, admit_only_what_we_read);
        each_schema(&mut value["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"], open_enum);
        (format!("{}.yaml", crd.spec.names.plural), value)
    })
    .into()
}

fn each_schema(value: &mut Value, edit: fn(&mut Map<String, Value>)) {
    match value {
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| each_schema(field, edit));
            edit(fields);
        }
        Value::Array(items) => items.iter_mut().for_each(|item| each_schema(item, edit)),
        _ => {}
    }
}

/// An object that cannot be read is ignored, so its writer must hear of that from the API server.
fn admit_only_what_we_read(schema: &mut Map<String, Value>) {
    match schema.get("format").and_then(Value::as_str) {
        Some("date-time") => {
            schema.insert("pattern".into(), TIME.into());
        }
        Some(format) if format.starts_with("uint") => {
            if format == "uint32" {
                schema.entry("maximum").or_insert(u32::MAX.into());
            }
            // The API server warns about every format that OpenAPI lacks.
            schema.insert("format".into(), "int64".into());
        }
        _ => {}
    }
}

/// Only programs write a status. After a rollback they write `Unknown` where a later release left a value of its own.
fn open_enum(schema: &mut Map<String, Value>) {
    schema.remove("enum");
}
