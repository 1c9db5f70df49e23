//! The manual leaves no field out, and names no test that is gone.

use std::process::Command;

use serde_json::Value;
use sickbay_tests::{read, repository, yaml};

fn page(name: &str) -> String {
    read(&format!("docs/{name}.md"))
}

/// Each field below `parent`, with the name of the field that holds it.
fn fields<'s>(parent: &'s str, schema: &'s Value) -> Vec<(&'s str, &'s str)> {
    let mut found = Vec::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        found.push((parent, name.as_str()));
        found.extend(fields(name, property.get("items").unwrap_or(property)));
    }
    found
}

fn quotes(prose: &str, name: &str) -> bool {
    prose.split('`').skip(1).step_by(2).any(|code| code.split(['.', ':']).any(|word| word == name))
}

/// Names such as `timeout` recur, so a field counts only in a section that is about the field that holds it. A field
/// of the spec itself needs a table row. An example alone explains nothing.
fn explains(section: &str, parent: &str, name: &str) -> bool {
    let prose: String = section.split("```").step_by(2).collect();
    if parent == "spec" {
        let mut first_cells = prose.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next());
        return first_cells.any(|cell| quotes(cell, name));
    }
    quotes(&prose, name) && section.split(|it: char| !it.is_alphanumeric()).any(|word| word == parent)
}

#[test]
fn every_field_of_a_policy_and_a_rule_is_explained() {
    let policy =
        [page("policy"), page("validation"), page("idle-tests"), page("relapses"), page("rollouts"), page("repairs")];
    for (plural, pages) in [("healthpolicies", &policy[..]), ("readinessrules", &[page("readiness")])] {
        let crd = yaml(&read(&format!("deploy/crds/{plural}.yaml")));
        let mut missing =
            fields("spec", &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]);
        assert!(missing.len() > 10);
        let sections: Vec<_> = pages.iter().flat_map(|page| page.split("\n## ")).collect();
        missing.retain(|(parent, name)| !sections.iter().any(|section| explains(section, parent, name)));
        assert_eq!(missing, [], "fields of {plural}, each after its parent, that no section explains");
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
