//! HealthPolicies from a file, for trying them before they are applied.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use kube::ResourceExt;
use serde_json::{Value, json};
use sickbay_api::HealthPolicy;
use sickbay_core::policy::Policy;

/// Other kinds in the file are passed over, as in the output of `helm template`.
pub fn load(path: &Path) -> anyhow::Result<Vec<HealthPolicy>> {
    read(path).with_context(|| format!("cannot use the policy {}", path.display()))
}

fn read(path: &Path) -> anyhow::Result<Vec<HealthPolicy>> {
    let mut text = String::new();
    DecodeReaderBytesBuilder::new().strip_bom(true).build(File::open(path)?).read_to_string(&mut text)?;
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&text, options)?;
    let objects =
        documents.iter().flat_map(|it| it["items"].as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    let policies = objects.filter(|it| it["kind"] == "HealthPolicy").map(parse).collect::<anyhow::Result<Vec<_>>>()?;
    ensure!(!policies.is_empty(), "it holds no HealthPolicy");
    Ok(policies)
}

fn parse(object: &Value) -> anyhow::Result<HealthPolicy> {
    let written = Some(&object["spec"]).filter(|spec| !spec.is_null()).cloned().unwrap_or_else(|| json!({}));
    let policy = HealthPolicy::new(
        object["metadata"]["name"].as_str().unwrap_or("policy"),
        serde_json::from_value(written.clone())?,
    );
    if let Some(mistake) = misread("spec", &written, &json!(policy.spec)) {
        return Err(anyhow!(mistake));
    }
    Policy::compile(&policy.name_any(), &policy.spec).map_err(|problems| anyhow!(problems.join("; ")))?;
    Ok(policy)
}

/// The types tolerate what a later release may write, so a typing mistake shows only as something that was not kept.
fn misread(path: &str, written: &Value, kept: &Value) -> Option<String> {
    match written {
        Value::Null => None,
        _ if [json!(""), json!([]), json!({}), json!(false)].contains(written) => None,
        _ if kept.is_null() => Some(format!("{path} is not a field of HealthPolicy")),
        _ if kept == "Unknown" && written != kept => Some(format!("{path} cannot be {written}")),
        Value::Object(fields) => fields.iter().find_map(|(key, it)| misread(&format!("{path}.{key}"), it, &kept[key])),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(at, it)| misread(&format!("{path}[{at}]"), it, &kept[at]))
        }
        _ => None,
    }
}
