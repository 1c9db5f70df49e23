//! Checks the agent's configuration with the agent's own parser.

use serde_json::Value;
use sickbay_detect::{Address, Config, Refusal};

use super::{
    Finding, Level,
    document::{self, Node, is_within},
};

pub const OBJECT: &str = "agent configuration";
const CONFIG_MAP_KEY: &str = "agent.yaml";
const MAX_REFUSALS: usize = 200;

pub fn check(text: &str) -> Vec<Finding> {
    let root = document::parse(text).ok().and_then(|documents| documents.into_iter().next());
    let value = root.as_ref().map(Node::value).unwrap_or_default();
    let finding = |level, field: &str, message: String| {
        let line = root.as_ref().map_or(1, |root| root.line_of(field));
        Finding { line, level, object: OBJECT.into(), field: field.into(), message }
    };
    let error = |field: &str, cause: &str| {
        finding(Level::Error, field, if field.is_empty() { cause.into() } else { format!("{field}: {cause}") })
    };
    let mut findings = Vec::new();
    if text.len() as u64 > Config::MAX_FILE_BYTES {
        findings.push(error("", "the agent reads no configuration larger than 1 MiB"));
    } else if let Err(first) = Config::parse(text) {
        findings.extend(refusals(&value).iter().map(|refusal| error(&refusal.field, &refusal.cause)));
        // Only the parser knows the line of a mistake that is in no setting, such as a bad key or a second document.
        let located = error(&first.field, &first.cause);
        findings.retain(|finding| finding.field != located.field);
        findings.push(Finding { line: first.line.unwrap_or(located.line), ..located });
    }
    if let Ok(Config { slurm: Some(slurm), hooks, .. }) = Config::parse(text) {
        if !hooks.is_empty() {
            findings.push(error("hooks", "the agent does not start with both hooks and slurm; remove one"));
        }
        if slurm.tests.is_empty() {
            let message = "slurm has no tests, so a node is resumed as soon as it looks clean".into();
            findings.push(finding(Level::Warning, "slurm", message));
        }
    }
    for (index, entry) in value["hardware"]["ignore"].as_array().into_iter().flatten().enumerate() {
        if entry.as_str().is_some_and(|entry| entry.contains(':') && Address::parse(entry).is_none()) {
            let field = format!("hardware.ignore[{index}]");
            let message = format!(
                "{field} is {entry}, which matches no device: write a whole PCI address such as 0000:3b:00, \
                 or an RDMA device's name such as mlx5_2"
            );
            findings.push(finding(Level::Warning, &field, message));
        }
    }
    findings
}

/// `None` unless this is the agent's ConfigMap. `source` is the text of the file that holds it.
pub fn check_config_map(object: &Node, source: &str) -> Option<Vec<Finding>> {
    // Other projects have an agent.yaml too.
    object.get("metadata")?.get("name")?.text().filter(|name| name.contains("sickbay"))?;
    let entry = object.get("data")?.get(CONFIG_MAP_KEY)?;
    let key_line = source.lines().nth(usize::try_from(entry.line).ok()?.saturating_sub(1)).unwrap_or_default();
    // Only a literal block keeps its lines. The chart writes one quoted string.
    let is_block = key_line.split_once(':').is_some_and(|(_, value)| value.trim_start().starts_with('|'));
    let placed = |finding: Finding| Finding { line: entry.line + if is_block { finding.line } else { 0 }, ..finding };
    let text = entry.text()?;
    let mut findings = check(text);
    let config = Config::parse(text).unwrap_or_default();
    for (field, is_set, refusal) in [
        (
            "hooks",
            !config.hooks.is_empty(),
            "hooks need --standalone, so an agent in a cluster would not start; remove them",
        ),
        (
            "slurm",
            config.slurm.is_some(),
            "slurm needs --standalone, so an agent in a cluster would not start; remove it",
        ),
    ] {
        if is_set {
            let (line, message) = (document::parse(text).ok()?.first()?.line_of(field), refusal.into());
            findings.push(Finding { line, level: Level::Error, object: OBJECT.into(), field: field.into(), message });
        }
    }
    Some(findings.into_iter().map(placed).collect())
}

/// The parser stops at its first error. So each setting that it refuses is taken out, and the rest is parsed again.
fn refusals(settings: &Value) -> Vec<Refusal> {
    let (mut all, mut removed) = (Vec::<Refusal>::new(), Vec::new());
    while removed.len() < MAX_REFUSALS {
        let mut paths = Vec::new();
        let Err(mut refusal) = Config::parse(&without(settings, &removed, ("", ""), &mut paths).to_string()) else {
            break;
        };
        let Some((_, written)) = paths.into_iter().find(|(parsed, _)| *parsed == refusal.field) else { break };
        // An entry that has lost a setting may be refused for lacking it. That is no mistake of its author's.
        let is_aftermath = (written.contains(['.', '[']) || refusal.cause.starts_with("missing field"))
            && all.iter().any(|earlier| is_within(&earlier.field, &written));
        removed.push(written.clone());
        if !is_aftermath {
            refusal.field = written;
            all.push(refusal);
        }
    }
    all
}

/// A copy of `value` that lacks the `removed` paths. That renumbers lists, so `paths` takes each path in the copy
/// together with the path that it had in the file.
fn without(
    value: &Value,
    removed: &[String],
    (parsed, written): (&str, &str),
    paths: &mut Vec<(String, String)>,
) -> Value {
    let mut child = |value, parsed: String, written: String| {
        let copy = (!removed.contains(&written)).then(|| without(value, removed, (&parsed, &written), paths))?;
        paths.push((parsed, written));
        Some(copy)
    };
    let join = |path: &str, key: &str| if path.is_empty() { key.into() } else { format!("{path}.{key}") };
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter_map(|(key, it)| Some((key, child(it, join(parsed, key), join(written, key))?)))
            .collect(),
        Value::Array(items) => {
            let mut kept = Vec::new();
            for (index, item) in items.iter().enumerate() {
                kept.extend(child(item, format!("{parsed}[{}]", kept.len()), format!("{written}[{index}]")));
            }
            kept.into()
        }
        scalar => scalar.clone(),
    }
}
