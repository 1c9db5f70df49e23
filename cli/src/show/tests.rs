//! Snapshots of each page. `INSTA_UPDATE=always cargo test -p sickbay` accepts a change.

use insta::assert_snapshot;
use jiff::Timestamp;
use kube::runtime::watcher::Event;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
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
    fleet_of(&serde_saphyr::from_str(include_str!("fleet.yaml")).unwrap())
}

/// Nodes that want attention and have no session that says so.
pub fn neglected() -> Fleet {
    fleet_of(&serde_saphyr::from_str(include_str!("neglected.yaml")).unwrap())
}

fn fleet_of(all: &Value) -> Fleet {
    let mut fleet = Fleet::default();
    fleet.settings.namespace = "sickbay".into();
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
    assert!(files.iter().all(|(_, text)| !text.contains(['\x1b', '\u{9b}', '\u{202e}'])));
    assert!(files.iter().any(|(name, text)| *name == "validations.json" && text.contains(r"\u009b\u202e")));
    assert_snapshot!(files.iter().find(|(name, _)| *name == "evidence.txt").unwrap().1);
}

#[test]
fn status_of_nodes_that_no_session_speaks_for() {
    let page = status::page(&neglected(), now(), false, false);
    assert!(page.needs_person);
    assert_snapshot!(page.screen.plain());
}

#[test]
fn explain_nodes_that_no_session_speaks_for() {
    let nodes = ["unmatched", "dismissed", "failed", "stranded", "blind", "unready", "serviced", "doubted", "short"];
    let pages = nodes.map(|node| explain::page(&neglected(), now(), node).unwrap());
    assert_eq!(
        pages.each_ref().map(|page| page.needs_person),
        [true, false, true, true, false, false, false, true, true]
    );
    assert_snapshot!(pages.map(|page| page.screen.plain()).join("\n----\n"));
}

#[test]
fn history_counts_a_fault_during_maintenance_from_when_it_came_and_no_restored_session() {
    let page = history::page(&neglected(), |session| !session.is_open(), false);
    assert_eq!(
        (&page.data["secondsToRepair"]["count"], &page.data["secondsToRepair"]["max"]),
        (&json!(2), &json!(1200))
    );
    assert_eq!(page.data["repeatOffenders"]["nodes"][0]["sessions"], 2);
    assert_snapshot!(page.screen.plain());
}

/// Xid 119 on three racks of ten, of which `maxQuarantined` has let one out, and then an Xid 79 elsewhere.
fn storm() -> Fleet {
    let name = |number: usize| format!("gpu-{number:03}");
    let node = |number: usize| {
        let driver = if number < 160 { "570.86.15" } else { "550.90.07" };
        let labels = json!({
            "rack": format!("r{}", number / 40), "nvidia.com/cuda.driver-version.full": driver,
            "kubernetes.io/hostname": name(number), "kubernetes.io/os": "linux",
        });
        json!({"metadata": {"name": name(number), "labels": labels}, "status": {"nodeInfo": {"kernelVersion": "6.8.0"}}})
    };
    let health = |number| json!({"metadata": {"name": name(number)}, "spec": {}, "status": {"reportedAt": now()}});
    let session = |number: usize| {
        let cause = if number < 120 { "Xid 119" } else { "Xid 79" };
        let mut status = json!({"reason": "QuarantineLimit", "message": "maxQuarantined (10%) is reached"});
        if number < 40 {
            status =
                json!({"phase": "Waiting", "reason": "Storm", "message": "a storm", "isolation": {"applied": true}});
        }
        status["deadline"] = json!("2030-01-02T08:59:00Z");
        json!({
            "metadata": {"name": name(number), "creationTimestamp": "2030-01-02T02:59:00Z"}, "status": status,
            "spec": {"nodeName": name(number), "origin": {"policy": "gpu", "ruleSet": "r", "nodeUID": "u", "cause": cause}},
        })
    };
    let incident = json!({
        "cause": "Xid 119", "nodes": 120, "startedAt": "2030-01-02T02:59:00Z", "coolsDownAt": "2030-01-02T03:29:00Z",
    });
    let with_uid = |mut node: Value| {
        node["metadata"]["uid"] = json!("u");
        node
    };
    fleet_of(&json!({
        "nodes": (0..400).map(node).map(with_uid).collect::<Value>(), "healths": (0..400).map(health).collect::<Value>(),
        "sessions": (0..120).chain([399]).map(session).collect::<Value>(), "requests": [],
        "policies": [{"metadata": {"name": "gpu", "generation": 1}, "spec": {"mode": "Repair"},
            "status": {"observedGeneration": 1, "incident": incident}}],
    }))
}

#[test]
fn a_storm_shows_what_its_nodes_share_when_it_ends_and_every_node_left_in_service() {
    let fleet = storm();
    let status = status::page(&fleet, now(), false, false);
    assert!(status.needs_person);
    assert_eq!(status.data["faultyInService"], 81);
    let top: Vec<_> = status.screen.plain().lines().take(24).map(String::from).collect();
    let explained = explain::page(&fleet, now(), "gpu-000").unwrap().screen.plain();
    assert!(explained.contains("The storm ends in 29m") && !explained.contains("5h59m"), "{explained}");
    assert_snapshot!(format!("{}\n----\n{explained}", top.join("\n")));
}

#[test]
fn status_and_explain_show_nodes_with_less_than_they_should_have() {
    let names = ["short", "withdrawn", "whole-1", "whole-2"];
    let node = |name: &str| {
        let offered = if name == "withdrawn" { "7" } else { "8" };
        let status = json!({
            "conditions": [{"type": "Ready", "status": "True"}],
            "capacity": {"nvidia.com/gpu": "8"}, "allocatable": {"nvidia.com/gpu": offered},
        });
        json!({"metadata": {"name": name, "labels": {"nvidia.com/gpu.product": "H100"}}, "status": status})
    };
    let health = |name: &str| {
        let counts = json!({"gpus": 8, "nvlinks": if name == "short" { 12 } else { 18 }});
        json!({"metadata": {"name": name}, "spec": {}, "status": {"reportedAt": now(), "counts": counts}})
    };
    let fleet = fleet_of(&json!({
        "nodes": names.map(node), "healths": names.map(health), "sessions": [], "requests": [],
        "policies": [{"metadata": {"name": "gpu"}, "spec": {}}],
    }));
    let explained = |node| explain::page(&fleet, now(), node).unwrap();
    let pages = [status::page(&fleet, now(), false, false), explained("short"), explained("withdrawn")];
    assert!(pages.iter().all(|page| !page.needs_person));
    assert_snapshot!(pages.map(|page| page.screen.plain()).join("\n----\n"));
}

#[test]
fn a_gpu_that_is_out_alone_and_the_pods_that_were_hit_are_shown() {
    let mut all: Value = serde_saphyr::from_str(include_str!("fleet.yaml")).unwrap();
    let pod = |name| json!({"namespace": "work", "name": name, "owner": "Job/train", "gpu": "0000:3b:00"});
    let sessions = all["sessions"].as_array_mut().unwrap().iter_mut();
    for session in sessions.filter(|it| it["spec"]["nodeName"] == "gpu-1" && it["status"]["phase"] == "Held") {
        session["status"]["scope"] = json!({"extent": "Device", "gpu": {"pci": "0000:3b:00"}, "applied": true});
        session["status"]["workloads"] = json!({"pods": [pod("train-0")]});
    }
    let health = all["healths"].as_array_mut().unwrap().iter_mut().find(|it| it["metadata"]["name"] == "gpu-1");
    health.unwrap()["spec"]["hits"] =
        json!([{"cause": "Xid 31", "noticedAt": "2030-01-02T02:55:00Z", "pods": [pod("buggy")]}]);
    let fleet = fleet_of(&all);
    let words = |page: Page| page.screen.plain().split_whitespace().collect::<Vec<_>>().join(" ");
    let explained = words(explain::page(&fleet, now(), "gpu-1").unwrap());
    for expected in [
        "gpu-1 has one GPU quarantined",
        "Held by: a DeviceTaintRule on GPU 0000:3b:00 alone",
        "Pods that were hit work/train-0 (Job/train) held GPU 0000:3b:00",
        "5m ago Xid 31 work/buggy (Job/train) held GPU 0000:3b:00",
    ] {
        assert!(explained.contains(expected), "{expected} in {explained}");
    }
    assert!(words(status::page(&fleet, now(), false, false)).contains("1 GPU out alone"));
    assert!(words(history::page(&fleet, |_| true, false)).contains("work/train-0 (Job/train)"));
}

#[test]
fn explain_shows_an_idle_test_that_gave_way_only_until_a_later_pass() {
    for (passed_hours_ago, is_shown) in [(3, true), (1, false)] {
        let labels = json!({"sickbay.dev/tested-at": (now().as_second() - passed_hours_ago * 3_600).to_string()});
        let result = json!({"name": "n", "verdict": "NotRun", "reason": "GaveWay", "message": "gave way"});
        let fleet = fleet_of(&json!({
            "nodes": [{"metadata": {"name": "n", "labels": labels}}],
            "policies": [{
                "metadata": {"name": "p"},
                "spec": {"validation": {"tests": [{"name": "t", "image": "i"}], "idle": {}}},
            }],
            "healths": [],
            "sessions": [],
            "requests": [{
                "metadata": {"name": "n-idle"},
                "spec": {"nodes": [{"name": "n"}], "idle": true},
                "status": {"phase": "Failed", "finishedAt": "2030-01-02T01:00:00Z", "nodes": [result]},
            }],
        }));
        let page = explain::page(&fleet, now(), "n").unwrap().screen.plain();
        assert!(page.contains(&format!("passed {passed_hours_ago}h ago")), "{page}");
        assert_eq!(page.contains("the latest try: gave way"), is_shown, "{page}");
    }
}

#[test]
fn explain_promises_progress_only_while_the_next_move_is_sickbays_and_a_controller_runs() {
    let explained = |phase: &str, reason: &str, warning| {
        let mut fleet = fleet();
        let mut session = json!(fleet.sessions.get("gpu-2-1").unwrap().as_ref());
        (session["status"]["phase"], session["status"]["reason"]) = (phase.into(), reason.into());
        session["metadata"]["resourceVersion"] = "2".into();
        fill(&mut fleet, &json!([session]), Input::Session);
        explain::page(&fleet, now(), "gpu-2").unwrap().under(warning).screen.plain()
    };
    assert!(explained("Validating", "Testing", None).contains(explain::GOES_ON));
    for (phase, reason, warning, words) in [
        ("Validating", "Testing", Some("no controller"), "until a controller runs"),
        ("Validating", "GPUsNotAllocatable", None, "something that it does not control"),
        ("Releasing", "JobMayStillRun", None, "If it still waits in 20m, it shows as Held"),
        ("Held", "TestCouldNotRun", None, "sickbay release gpu-2 --wait"),
    ] {
        let page = explained(phase, reason, warning);
        assert!(page.contains(words) && !page.contains(explain::GOES_ON), "{page}");
    }
}
