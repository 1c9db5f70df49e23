//! Snapshots of each page. `INSTA_UPDATE=always cargo test -p sickbay` accepts a change.

use insta::assert_snapshot;
use jiff::Timestamp;
use kube::runtime::watcher::Event;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sickbay_core::fleet::{Fleet, Input, store::Update};

use super::*;

pub fn now() -> Timestamp {
    "2030-01-02T03:00:00Z".parse().unwrap()
}

pub fn fill<K: DeserializeOwned>(fleet: &mut Fleet, objects: &Value, wrap: fn(Update<K>) -> Input) {
    for object in objects.as_array().unwrap() {
        fleet.apply(wrap(Update::Watched(Event::Apply(serde_json::from_value(object.clone()).unwrap()))), now());
    }
}

pub fn fleet() -> Fleet {
    let all: Value = serde_saphyr::from_str(include_str!("fleet.yaml")).unwrap();
    let mut fleet = Fleet::default();
    fill(&mut fleet, &all["nodes"], Input::Node);
    fill(&mut fleet, &all["policies"], Input::Policy);
    fill(&mut fleet, &all["healths"], Input::Health);
    fill(&mut fleet, &all["sessions"], Input::Session);
    fill(&mut fleet, &all["requests"], Input::Request);
    fleet
}

fn explained(node: &str) -> (String, bool) {
    let page = explain::page(&fleet(), now(), node).unwrap();
    (page.screen.plain(), page.needs_person)
}

#[test]
fn status() {
    let page = status::page(&fleet(), now(), false, false);
    assert!(page.needs_person);
    assert_snapshot!(page.screen.plain());
    assert_snapshot!("status_wide", status::page(&fleet(), now(), false, true).screen.plain());
    assert_snapshot!("status_yaml", page.laid_out(Layout::Yaml).unwrap().plain());
}

#[test]
fn status_of_an_empty_cluster() {
    let page = status::page(&Fleet::default(), now(), false, false);
    assert!(!page.needs_person);
    assert_snapshot!(page.screen.plain());
}

#[test]
fn explain_a_held_node() {
    let (text, needs_person) = explained("gpu-1");
    assert!(needs_person);
    assert_snapshot!(text);
}

#[test]
fn explain_a_blocked_drain() {
    let (text, needs_person) = explained("gpu-2");
    assert!(!needs_person);
    assert_snapshot!(text);
}

#[test]
fn advice_to_edit_a_policy_names_its_manager() {
    assert!(explained("new-1").0.contains("Helm manages the policy"));
}

#[test]
fn explain_nodes_with_no_open_session() {
    assert_snapshot!(["gpu-3", "gpu-4", "gone-1"].map(|node| explained(node).0).join("\n\n"));
    let unknown = explain::page(&fleet(), now(), "gpu-9").err().unwrap();
    assert_eq!(unknown.to_string(), "there is no node named gpu-9");
}

#[test]
fn history_follows_a_gpu_between_nodes_and_counts_no_drill() {
    assert_snapshot!(history::page(&fleet(), |_| true, false).screen.plain());
}

#[test]
fn a_bundle_holds_the_evidence_of_every_session() {
    let files = bundle::contents(&fleet(), now(), "gpu-1").unwrap();
    assert!(files.iter().all(|(_, text)| !text.contains('\x1b')));
    assert_snapshot!(files.iter().find(|(name, _)| *name == "evidence.txt").unwrap().1);
}
