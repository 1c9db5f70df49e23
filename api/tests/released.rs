//! `released/` keeps, for each release, objects with every field filled that it added, and the words of each enum.
//! Such objects are in users' clusters, so a released file is never edited.

#[path = "released/lost.rs"]
mod lost;

use std::{collections::BTreeSet, fs, path::Path};

use lost::lost;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sickbay_api::{
    node_health::*, order::*, policy::*, quarantine::*, readiness::*, rollout::*, validation_request::*, *,
};

fn released(name: &str) -> Vec<Value> {
    let releases = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released")).into_iter().flatten();
    let files = releases.flatten().filter_map(|release| fs::read(release.path().join(format!("{name}.json"))).ok());
    let found: Vec<_> = files.map(|bytes| serde_json::from_slice(&bytes).unwrap_or_default()).collect();
    assert!(!found.is_empty() && found.iter().all(Value::is_object), "{name}");
    found
}

/// Adds each field that `schema` has to `known`, and each that `value` has to `filled`.
fn walk(schema: &Value, value: &Value, place: &str, [known, filled]: &mut [BTreeSet<String>; 2]) {
    let mut open = vec![(schema, value, place.to_owned())];
    while let Some((schema, value, place)) = open.pop() {
        if let Some(fields) = schema["properties"].as_object() {
            let named = |name: &String| format!("{place}.{name}");
            known.extend(fields.keys().map(named));
            filled.extend(value.as_object().into_iter().flatten().map(|(name, _)| named(name)));
            open.extend(fields.iter().map(|(name, field)| (field, &value[name], named(name))));
        } else if let Some(item) = schema.get("items") {
            open.push((item, &value[0], place));
        }
    }
}

fn check<K: kube::CustomResourceExt + Serialize + DeserializeOwned>() {
    let (crd, mut fields) = (json!(K::crd()), Default::default());
    let kind = K::api_resource().kind;
    for old in released(&kind) {
        let new = K::deserialize(&old).map(|object| json!(object)).map_err(|error| error.to_string());
        assert_eq!(new.map(|new| lost(&old, &new, "")), Ok(Vec::new()), "{kind}");
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
        ["spec", "status"].iter().for_each(|part| walk(&schema[part], &old[part], part, &mut fields));
    }
    let [known, filled] = fields;
    assert_eq!(filled.difference(&known).collect::<Vec<_>>(), [""; 0], "the API server would drop these of a {kind}");
    assert_eq!(known.difference(&filled).collect::<Vec<_>>(), [""; 0], "add these to the next release's {kind}.json");
}

#[test]
fn every_released_object_is_read_whole_and_every_field_is_in_one() {
    check::<HealthPolicy>();
    check::<NodeHealth>();
    check::<NodeRollout>();
    check::<Quarantine>();
    check::<ReadinessRule>();
    check::<ValidationRequest>();
}

#[test]
fn every_released_word_is_still_known() {
    macro_rules! words {
        ($($name:ident)+) => { Value::from_iter([$((stringify!($name), json!($name::KNOWN))),+]) };
    }
    use evidence::BugReportState;
    use taint::Effect;
    let known = words!(
        Activity BugReportState
        Action AttemptResult ClearRule ConditionPolicy ConditionStatus Day DrainAction Effect EnforcementMode Extent
        FaultKind HeldBy IsolationMode Mode OnTimeout OrderAction OrderState Outcome Ownership Phase Platform Preset RebootKind
        ReleaseRequest RepairAction RequestPhase RolloutPhase RuleScope SourceState StuckAction SuspectKind Verdict
    );
    for old in released("words") {
        for (name, words) in old.as_object().unwrap() {
            let is_known = |word| known[name].as_array().is_some_and(|known| known.contains(word));
            assert!(words.as_array().unwrap().iter().all(is_known), "{name} had {words}");
        }
    }
}
