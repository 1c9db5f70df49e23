//! The manual's examples work.

use serde_json::json;
use sickbay_tests::{cluster::sickbay, eventually, merge, read, yaml};

use crate::support::*;

const PAGES: &[&str] =
    &["rollouts", "repairs", "idle-tests", "relapses", "policy", "one-gpu", "validation", "readiness"];

#[test]
fn every_example_is_accepted_and_valid() {
    let cluster = shared_cluster();
    let pages = PAGES.iter().map(|name| read(&format!("docs/{name}.md"))).collect::<String>();
    let examples: Vec<_> =
        pages.split("```yaml\n").skip(1).map(|rest| yaml(rest.split("```").next().unwrap())).collect();
    assert!(examples.len() > 10);
    for (index, example) in examples.into_iter().enumerate() {
        let mut object = sickbay("HealthPolicy", "");
        merge(&mut object, &if example.get("kind").is_some() { example } else { json!({"spec": example}) });
        object["metadata"]["name"] = format!("docs-{index}").into();
        let has_selector = object["kind"] == "HealthPolicy" || object["kind"] == "ReadinessRule";
        if has_selector {
            // Other scenarios' nodes are not its to touch.
            merge(&mut object["spec"], &json!({"nodeSelector": {"matchLabels": {"scenario": "docs"}}}));
        }
        cluster.apply(&object);
        if has_selector {
            let valid = eventually("a verdict", || cluster.get(&object)?["status"]["conditions"].get(0).cloned());
            assert_eq!((&valid["type"], &valid["status"]), (&json!("Valid"), &json!("True")), "{valid} {object}");
        }
        cluster.delete(&object);
    }
}
