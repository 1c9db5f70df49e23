//! What a session records for reports and hardware returns.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sickbay_api::{Period, policy::History, quarantine::Account};
use sickbay_core::{effect::Effect, fleet::Subject};

use crate::bench::*;

fn account(bench: &Bench, node: &str) -> Account {
    *bench.session(node).unwrap().account.unwrap()
}

/// The minutes spent in each kind of stretch.
fn minutes(bench: &Bench, node: &str) -> String {
    let stretches = account(bench, node).stretches;
    let ends = stretches.iter().skip(1).map(|it| it.since).chain([bench
        .session(node)
        .unwrap()
        .closed_at
        .unwrap_or(bench.now)]);
    let mut spent = BTreeMap::<_, i64>::new();
    for (stretch, end) in stretches.iter().zip(ends) {
        let name = format!("{}{}", if stretch.planned { "planned " } else { "" }, stretch.activity);
        *spent.entry(name).or_default() += end.duration_since(stretch.since).as_mins();
    }
    spent
        .iter()
        .filter(|(_, minutes)| **minutes > 0)
        .map(|(name, minutes)| format!("{name} {minutes}"))
        .collect::<Vec<_>>()
        .join(", ")
}

fn gpu(pci: &str, slot: &str, serial: &str) -> Value {
    json!({"kind": "gpu", "pci": pci, "slot": slot, "serial": serial, "uuid": format!("GPU-{serial}")})
}

#[test]
fn time_in_the_queue_is_told_from_waiting_out_of_service_and_from_work() {
    let mut bench = Bench::new("limits: {maxQuarantined: 2, maxDisrupted: 1}");
    for node in ["first", "second", "third"] {
        bench.node(node, "{}");
    }
    for (node, code) in [("first", 79), ("second", 48), ("third", 119)] {
        bench.fault(node, &format!("code: {code}"));
        bench.run();
    }
    bench.pass("1m");
    bench.recover("first");
    bench.pass("1m");
    bench.recover("second");
    bench.pass("1m");
    bench.recover("third");
    bench.pass("1h");
    let spent = ["first", "second", "third"].map(|node| minutes(&bench, node));
    assert_eq!(spent, ["Work 1", "Limit 1, Work 1", "InService 1, Limit 1, Work 1"]);
}

#[test]
fn maintenance_is_planned_until_a_fault_comes_and_a_clouds_notice_is_planned_too() {
    let mut bench = Bench::new("{}");
    bench.node("n", "{}");
    bench.maintain("n");
    bench.pass("30m");
    bench.fault("n", "action: Replace");
    bench.run();
    bench.pass("10m");
    assert_eq!(minutes(&bench, "n"), "Person 10, planned Person 30");

    let bench = faulty("{}", "{}", "{kind: maintenance, code: null, pci: null, reason: Reboot, clears: Recheck}");
    assert!(account(&bench, "n").stretches.iter().all(|stretch| stretch.planned));
}

#[test]
fn a_session_that_outgrows_its_timeline_keeps_every_total() {
    let mut bench = faulty("repair: {steps: [{action: Reboot, needsApproval: true}]}", "{}", "{}");
    let closed = "limits: {windows: [{days: [Mon], start: '03:00', duration: 1h}]}";
    for round in 0..40 {
        bench.pass("2m");
        bench.policy(closed);
        bench.run();
        bench.pass(if round % 2 == 0 { "1m" } else { "5m" });
        bench.policy("repair: {steps: [{action: Reboot, needsApproval: true}]}");
        bench.run();
    }
    assert!(account(&bench, "n").stretches.len() <= 48);
    assert_eq!(minutes(&bench, "n"), "Person 80, Window 120");
}

#[test]
fn the_taint_waits_for_one_small_status_and_the_controller_forgets_a_closed_account() {
    let mut bench = Bench::new("{}");
    let labels =
        json!({"pool": "a", "nvidia.com/gpu.count": "8", "feature.node.kubernetes.io/pci-10de.present": "true"});
    bench.node("n", &json!({"metadata": {"labels": labels}}).to_string());
    bench.fault("n", "{}");
    bench.report("n", json!({"evidence": {"sequence": 1, "kernelLog": "x\n".repeat(100_000)}}));
    let (subject, mut writes) = (Subject::Node("n".into()), 0);
    while !matches!(bench.next(&subject).unwrap().effect, Effect::Node(_)) {
        writes += u32::from(bench.step(&subject));
    }
    assert_eq!((writes, account(&bench, "n").node, account(&bench, "n").evidence.len()), (2, None, 0));

    bench.run();
    bench.recover("n");
    let Account { node, evidence, .. } = account(&bench, "n");
    assert_eq!((bench.state("n").as_str(), evidence[0].kernel_log.len()), ("Closed/Validated", 8 * 1024));
    assert_eq!(json!(node.map(|it| (it.gpus, it.labels))), json!([8, {"pool": "a", "nvidia.com/gpu.count": "8"}]));
    assert!(bench.fleet.sessions.all().all(|session| session.account().is_none()));
    assert!(bench.fleet.healths.all().all(|health| health.status.as_ref().unwrap().evidence.is_none()));
}

#[test]
fn a_session_keeps_the_first_evidence_and_the_latest_and_none_of_an_earlier_session() {
    let mut bench = faulty("mode: Isolate", "{}", "{}");
    for driver in ["first", "second", "third"] {
        bench.pass("1m");
        bench.report("n", json!({"evidence": {"sequence": 1, "takenAt": bench.now, "driverVersion": driver}}));
        bench.run();
    }
    let kept = |bench: &Bench| account(bench, "n").evidence.into_iter().map(|it| it.driver_version).collect::<Vec<_>>();
    assert_eq!(kept(&bench), ["first", "third"]);
    bench.ask("n", "release: Now");
    bench.pass("1m");
    bench.fault("n", "{}");
    bench.run();
    assert_eq!((bench.fleet.sessions.all().count(), kept(&bench).len()), (2, 0));
}

#[test]
fn a_part_that_is_exchanged_during_maintenance_is_recorded_and_one_that_is_renumbered_is_not() {
    let mut bench = Bench::new("{}");
    bench.node("n", "{}");
    bench.report("n", json!({"inventory": [gpu("0000:3b:00.0", "4", "old"), gpu("0000:5e:00.0", "5", "other")]}));
    bench.maintain("n");
    bench.reboot("n", json!({"inventory": [{"kind": "gpu", "pci": "0000:3c:00.0", "slot": "4"}]}));
    bench.reboot("n", json!({"inventory": [gpu("0000:3c:00.0", "4", "new"), gpu("0000:3b:00.0", "5", "other")]}));
    bench.ask("n", "release: Now");
    let Account { swaps, parts, .. } = account(&bench, "n");
    assert_eq!(swaps.iter().map(ToString::to_string).collect::<Vec<_>>(), ["gpu in slot 4: old replaced by new"]);
    assert_eq!(parts, []);
}

#[test]
fn a_longer_history_is_kept_and_the_policys_status_says_from_when() {
    let mut bench = faulty("mode: Isolate", "{}", "{}");
    bench.ask("n", "release: Now");
    assert_eq!(bench.policy_status().history, Some(History::default()));
    let (age, raised_at) = (Period::hours(90 * 24), bench.now);
    bench.fleet.settings.history.age = age;
    bench.run();
    bench.pass("89d");
    let expected = History { age, pruned_before: Some(History::AGE.before(raised_at)), ..History::default() };
    assert_eq!((bench.policy_status().history, bench.fleet.sessions.all().count()), (Some(expected), 1));
    bench.pass("2d");
    assert_eq!(bench.fleet.sessions.all().count(), 0);
}
