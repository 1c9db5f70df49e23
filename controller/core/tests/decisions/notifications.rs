//! What people are told, and how often.

use std::time::Duration;

use serde_json::{Value, json};
use sickbay_core::{
    attention::{self, Clock},
    fleet::Input,
    reports::{
        announcer::Announcer,
        notification::{Notification, Source, gather},
    },
};

use crate::{attention::SILENCED, bench::*};

fn events(news: Vec<Notification>) -> Vec<Value> {
    gather(news).iter().map(|batch| batch.cloud_event(&Source::default())["data"].take()).collect()
}

fn summaries(news: Vec<Notification>) -> Vec<String> {
    events(news).iter().map(|data| data["summary"].as_str().unwrap().into()).collect()
}

/// Looks at the list, as the controller does, before and after each of these waits.
fn announced(announcer: &mut Announcer, bench: &mut Bench, waits: &[&str]) -> Vec<String> {
    let mut news = Vec::new();
    for wait in ["0s"].iter().chain(waits) {
        bench.pass(wait);
        news.extend(announcer.news(&bench.fleet, &attention::list(&bench.fleet, bench.now, Clock::Ours), bench.now));
    }
    summaries(news)
}

#[test]
fn a_fault_with_no_session_is_told_once_and_not_while_its_node_is_silenced() {
    let (mut bench, announcer) =
        (faulty("ruleSets: [{name: r, match: fault.code == 48}]", SILENCED, "{}"), &mut Announcer::default());
    assert_eq!(announced(announcer, &mut bench, &["1m", "23h"]), [""; 0]);
    assert_eq!(
        announced(announcer, &mut bench, &["1h", "1m", "1m"]),
        ["Faulty, and left in service: n (Xid 79; NoRuleSet)"]
    );
}

#[test]
fn a_script_that_keeps_failing_and_recovering_is_told_of_once() {
    let (mut bench, announcer) = (Bench::new("{}"), &mut Announcer::default());
    bench.node("n", "{}");
    let mut told = Vec::new();
    for state in ["Unavailable", "Available", "Unavailable"] {
        bench.report("n", json!({"sources": [{"name": "script:lustre", "state": state}]}));
        told.extend(announced(announcer, &mut bench, &["1m"]));
    }
    assert_eq!(told, ["Wants attention: n (SourceUnavailable: script:lustre)"]);
}

#[test]
fn a_silent_agent_is_told_of_only_once_it_could_have_been_heard() {
    let (mut bench, mut announcer) = (Bench::new("{}"), Announcer::default());
    bench.node("n", "{}");
    bench.now += Duration::from_secs(600);
    bench.fleet.apply(Input::WatchFailed, bench.now);
    let told = [0, 60, 80, 10].map(|seconds| {
        bench.now += Duration::from_secs(seconds);
        announcer.news(&bench.fleet, &attention::list(&bench.fleet, bench.now, Clock::Ours), bench.now).len()
    });
    assert_eq!(told, [0, 0, 0, 1]);
}

#[test]
fn a_storm_says_what_its_nodes_share_and_a_fault_of_another_cause_behind_it_is_named() {
    let mut bench = Bench::new("limits: {maxQuarantined: 1, storm: {minNodes: 3}}");
    for (node, rack) in [("a", "r1"), ("b", "r1"), ("c", "r1"), ("other", "r2")] {
        let status = "status: {nodeInfo: {kernelVersion: 6.8.0}}";
        bench.node(node, &format!("{{metadata: {{labels: {{rack: {rack}}}}}, {status}}}"));
    }
    ["a", "b", "c"].into_iter().for_each(|node| bench.fault(node, "code: 119"));
    bench.run();
    let [storm] = &events(std::mem::take(&mut bench.told))[..] else { panic!("{:?}", bench.told) };
    let shared = "rack r1 (3 of its 3 nodes, 0 of 1 others); kernel 6.8.0 (3 of its 3 nodes, 1 of 1 others)";
    let message = storm["message"].as_str().unwrap();
    assert!(message.contains("held back until 2026-06-05T12:30:00Z") && message.ends_with(shared), "{message}");
    assert_eq!(storm["next"][1]["command"], "sickbay release --cause 'Xid 119' --now");

    bench.fault("other", "{}");
    let told = announced(&mut Announcer::default(), &mut bench, &["10s", "10s"]);
    assert_eq!(told, ["Faulty, and left in service: other (Xid 79; QuarantineLimit)"]);
}

#[test]
fn a_node_that_stays_isolated_for_a_later_fault_is_not_called_released() {
    let mut bench = Bench::new("mode: Isolate");
    bench.node("n", "{}");
    bench.maintain("n");
    bench.fault("n", "{}");
    bench.run();
    bench.told.clear();
    bench.ask("n", "release: Now");
    let told = events(std::mem::take(&mut bench.told));
    let last = told.last().unwrap();
    assert!(told.iter().all(|it| it["reason"] != "Released") && last["reason"] == "RepairNotEnabled", "{told:?}");
    assert!(!last.to_string().contains("spec.") && last["next"][0]["command"] == "sickbay release n --wait", "{last}");
    bench.ask("n", "release: Now");
    assert_eq!(summaries(bench.told), ["Released: n (Xid 79)"]);
}

#[test]
fn a_step_that_fails_on_node_after_node_is_told_of_once() {
    let mut bench = Bench::new("{repair: {steps: [{action: Reboot, timeout: 1m}]}, limits: {failuresInARow: 2}}");
    for node in ["a", "b", "c", "d"] {
        bench.node(node, "{}");
        bench.fault(node, "{}");
        bench.run();
        bench.pass("10m");
    }
    assert!(bench.state("d").ends_with("/StepSuspect"), "{}", bench.state("d"));
    bench.told.retain(|news| news.reason.contains("Suspect"));
    assert_eq!(bench.told.len(), 1);
    assert_eq!(summaries(bench.told), ["Suspect under HealthPolicy p: Reboot"]);
}
