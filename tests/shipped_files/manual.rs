//! The manual leaves no field out, and names no test that is gone.

use std::process::Command;

use serde_json::Value;
use sickbay_tests::{read, repository, yaml};

fn page(name: &str) -> String {
    read(&format!("docs/{name}.md"))
}

fn fields(schema: &Value, found: &mut Vec<String>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        found.push(name.clone());
        fields(property.get("items").unwrap_or(property), found);
    }
}

#[test]
fn every_field_of_a_policy_and_a_rule_is_explained() {
    for (plural, text) in
        [("healthpolicies", page("policy") + &page("validation")), ("readinessrules", page("readiness"))]
    {
        let crd = yaml(&read(&format!("deploy/crds/{plural}.yaml")));
        let mut names = Vec::new();
        fields(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"], &mut names);
        assert!(names.len() > 10);
        let quoted: Vec<_> =
            text.split("```").step_by(2).flat_map(|prose| prose.split('`').skip(1).step_by(2)).collect();
        names.retain(|name| !quoted.iter().any(|code| code.split(['.', ':']).any(|word| word == name)));
        assert_eq!(names, [""; 0], "fields of {plural} that the prose never names");
    }
}

#[test]
fn every_test_that_the_manual_names_exists() {
    let mut search = Command::new("grep");
    search.args(["-rhoE", "--include=*.rs", "--exclude-dir=target", r"fn \w+\(\)", "."]).current_dir(repository());
    let functions = String::from_utf8(search.output().unwrap().stdout).unwrap();
    let pages = ["guarantees", "limits"].map(page).concat();
    let is_a_test =
        |code: &&str| code.matches('_').count() > 2 && code.chars().all(|it| it.is_alphanumeric() || it == '_');
    let mut named: Vec<_> = pages.split('`').skip(1).step_by(2).filter(is_a_test).collect();
    assert!(named.len() > 40);
    named.retain(|name| !functions.contains(&format!("fn {name}()")));
    assert_eq!(named, [""; 0]);
}
