//! The past does not act again, and marks that outlive their session are taken over.

use serde_json::{Value, json};
use sickbay_core::{
    fleet::{Input, Subject},
    has_marks_without_session,
};

use crate::bench::*;

fn restore(bench: &mut Bench, backup: Value, keeps_status: bool) {
    put_back(bench, backup, keeps_status);
    bench.restart();
    bench.pass("1m");
}

/// The Quarantine comes back from a backup with a new UID. The controller does not get to act on it yet.
fn put_back(bench: &mut Bench, mut backup: Value, keeps_status: bool) {
    bench.lose_session(backup["metadata"]["name"].as_str().unwrap());
    merge(&mut backup, &json!({"metadata": {"uid": "copy", "generation": 1, "creationTimestamp": bench.now}}));
    if !keeps_status {
        backup["status"] = Value::Null;
    }
    bench.put(Input::Session, backup);
}

fn has_order(bench: &Bench) -> bool {
    bench.health("n")["spec"].get("order").is_some()
}

fn healthy(policy: &str) -> Bench {
    let mut bench = Bench::new(policy);
    bench.node("n", "{}");
    bench
}

#[test]
fn a_persons_session_that_has_finished_does_nothing_when_it_is_restored() {
    for (reboots, is_saved_while_open, keeps_status) in (0..8).map(|bits| (bits & 1 > 0, bits & 2 > 0, bits & 4 > 0)) {
        let mut bench = healthy("{}");
        if reboots {
            bench.plan_reboot("n")
        } else {
            bench.maintain("n")
        }
        let open = bench.session_object("n-service");
        if reboots {
            bench.recover("n")
        } else {
            bench.ask("n", "release: Now")
        }
        let backup = if is_saved_while_open { open } else { bench.session_object("n-service") };
        bench.pod("n", "{}");
        restore(&mut bench, backup, keeps_status);
        assert!(bench.state("n").starts_with("Closed/"), "{}", bench.state("n"));
        assert_eq!((bench.taints("n").len(), has_order(&bench), bench.calls.len()), (0, false, 0));
    }
}

#[test]
fn a_restored_session_takes_over_its_own_taint_and_lifts_it_after_the_repair() {
    for keeps_status in [false, true] {
        let mut bench = faulty("mode: Isolate", "{}", "{}");
        let backup = bench.session_object("n-1");
        restore(&mut bench, backup, keeps_status);
        bench.policy("{}");
        bench.run();
        bench.recover("n");
        assert_eq!((bench.state("n"), bench.taints("n").len()), ("Closed/Validated".into(), 0));
    }
}

#[test]
fn a_restored_request_dismisses_no_fault_of_today() {
    let mut bench = faulty("mode: Isolate", "{}", "{}");
    bench.ask("n", "release: Now");
    let backup = bench.session_object("n-1");
    assert_eq!(backup["spec"]["release"], "Now");
    bench.fault("n", "{}");
    bench.run();
    bench.lose_session("n-2");
    restore(&mut bench, backup, false);
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Held/RepairNotEnabled".into(), 1));
    assert_eq!(bench.health("n")["spec"]["acknowledged"], 1);
}

#[test]
fn a_planned_reboot_that_is_restored_half_way_is_not_risked_again() {
    let mut bench = healthy("{}");
    bench.plan_reboot("n");
    let backup = bench.session_object("n-service");
    restore(&mut bench, backup, false);
    assert_eq!((bench.state("n"), has_order(&bench), bench.taints("n").len()), ("Held/Restored".into(), false, 1));
    bench.ask("n", "retry: true");
    assert_eq!(bench.state("n"), "Repairing/Reboot");
}

#[test]
fn a_restored_validation_request_runs_no_test() {
    let mut bench = healthy("validation: {tests: [{name: t, image: i}]}");
    bench.put(Input::Request, json!({"metadata": {"name": "asked"}, "spec": {"nodes": [{"name": "n"}]}}));
    bench.run();
    bench.end_test("n", true);
    let mut backup = json!(bench.fleet.requests.get("asked").unwrap().as_ref());
    merge(&mut backup, &json!({"metadata": {"uid": "copy"}, "status": null}));
    bench.put(Input::Request, backup);
    bench.run();
    let result = bench.fleet.requests.get("asked").unwrap().node("n").unwrap();
    assert_eq!((result.reason.as_str(), &bench.calls[..]), ("Restored", &["create Job".to_string()][..]));
}

#[test]
fn a_months_sessions_restored_at_once_are_no_storm() {
    let mut bench = Bench::new("{mode: Isolate, limits: {storm: {minNodes: 2}}}");
    for node in ["a", "b"] {
        bench.node(node, "{}");
        bench.fault(node, "{}");
        bench.run();
        bench.ask(node, "release: Now");
        bench.pass("1h");
    }
    for name in ["a-1", "b-1"] {
        let backup = bench.session_object(name);
        restore(&mut bench, backup, false);
    }
    assert_eq!(bench.policy_status().incident, None);
}

#[test]
fn a_planned_reboot_that_etcd_rolls_back_is_not_carried_out_twice() {
    let mut bench = healthy("limits: {maxDisrupted: 0}");
    bench.plan_reboot("n");
    let (session, node) = (bench.session_object("n-service"), bench.node_object("n").to_string());
    bench.policy("{}");
    bench.run();
    let id = bench.health("n")["spec"]["order"]["id"].take();
    bench.report("n", json!({"order": {"id": id, "bootID": "boot", "state": "Started"}}));
    bench.recover("n");
    assert_eq!(bench.state("n"), "Closed/Validated");
    bench.put(Input::Session, session);
    bench.node("n", &node);
    bench.restart();
    bench.pass("1m");
    assert_eq!((bench.state("n"), has_order(&bench)), ("Held/Restored".into(), false));
}

#[test]
fn the_marks_of_a_lost_session_stay_and_count_until_another_takes_them_over() {
    let mut bench = healthy("limits: {maxQuarantined: 1}");
    bench.node("other", "{}");
    bench.maintain("n");
    bench.lose_session("n-service");
    bench.run();
    bench.fault("other", "{}");
    bench.run();
    assert!(has_marks_without_session(&bench.fleet, "n"));
    assert_eq!((bench.taints("n").len(), bench.state("other")), (1, "Pending/QuarantineLimit".into()));
    bench.put(Input::Session, json!({"metadata": {"name": "lift"}, "spec": {"nodeName": "n", "release": "Now"}}));
    bench.run();
    assert!(!has_marks_without_session(&bench.fleet, "n"));
    assert_eq!((bench.taints("n").len(), bench.state("other")), (0, "Repairing/Reboot".into()));
}

#[test]
fn a_lost_sessions_annotations_go_when_a_person_takes_its_taint_off() {
    let mut bench = healthy("{}");
    bench.maintain("n");
    bench.lose_session("n-service");
    bench.node("n", "spec: {taints: []}");
    bench.run();
    assert_eq!(bench.node_object("n")["metadata"]["annotations"], json!({}));
    assert_eq!(bench.health("n")["spec"].get("marks"), None);
}

#[test]
fn a_node_made_again_with_our_taint_copied_loses_it_after_its_repair() {
    let mut bench = faulty("mode: Isolate", "{}", "{}");
    bench.node("n", "metadata: {uid: reborn, annotations: null}");
    bench.run();
    bench.report("n", json!({"bootID": "boot", "sources": [{"name": "kernel-log", "state": "Available"}]}));
    bench.fault("n", "{}");
    bench.policy("{}");
    bench.pass("1s");
    bench.recover("n");
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Closed/Validated".into(), 0));
}

#[test]
fn a_burst_from_weeks_ago_meets_no_threshold() {
    let policy = "ruleSets: [{name: noisy, match: fault.code == 13, threshold: {count: 3, within: 1h}}]";
    for (day, state) in [("2026-05-14", "none"), ("2026-06-05", "Held/FaultPresent")] {
        let times = ["11:50", "11:51", "11:52"].map(|time| format!("'{day}T{time}:00Z'")).join(", ");
        let fault = format!("{{code: 13, fatal: false, action: RestartApp, count: 3, occurrences: [{times}]}}");
        assert_eq!(faulty(&format!("{{{policy}, repair: {{steps: []}}}}"), "{}", &fault).state("n"), state);
    }
}

#[test]
fn a_burst_that_was_only_observed_is_not_acted_on_weeks_later() {
    let rules = "ruleSets: [{name: noisy, match: fault.code == 13, threshold: {count: 1, within: 1h}}]";
    let mut bench =
        faulty(&format!("{{mode: Observe, {rules}}}"), "{}", "{code: 13, fatal: false, action: RestartApp}");
    assert_eq!(bench.state("n"), "Pending/Observing");
    bench.now += std::time::Duration::from_hours(22 * 24);
    bench.policy(rules);
    bench.pass("0s");
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Closed/TriggerGone".into(), 0));
}

#[test]
fn a_report_from_before_a_rollback_cuts_no_power_until_its_agent_confirms_it_or_stays_silent() {
    let ladder = "repair: {steps: [{action: PowerCycle, redfish: {secretName: s}}]}";
    type Agent = fn(&mut Bench);
    let agents: [(Agent, usize); 3] = [
        (|bench| bench.reboot("n", json!({})), 0),
        (|bench| bench.report("n", json!({})), 1),
        (|bench| bench.now += std::time::Duration::from_secs(200), 1),
    ];
    for (agent, power_cycles) in agents {
        let mut bench = faulty(&format!("{{{ladder}, limits: {{maxDisrupted: 0}}}}"), "{}", "{}");
        bench.now += std::time::Duration::from_hours(1);
        bench.policy(ladder);
        bench.restart();
        bench.run();
        assert_eq!((bench.state("n"), bench.calls.len()), ("Waiting/AwaitingReport".into(), 0));
        agent(&mut bench);
        bench.run();
        assert_eq!(bench.calls.len(), power_cycles);
    }
}

#[test]
fn a_cordon_is_known_to_be_ours_even_if_the_node_health_is_lost_too() {
    let mut bench = faulty("{mode: Isolate, isolation: Cordon}", "{}", "{}");
    let mut health = bench.health("n");
    health["spec"] = json!({});
    bench.put(Input::Health, health);
    bench.lose_session("n-1");
    bench.run();
    bench.ask("n", "release: Now");
    assert_eq!((bench.is_cordoned("n"), &bench.node_object("n")["metadata"]["annotations"]), (false, &json!({})));
}

#[test]
fn an_annotation_that_claims_someone_elses_taint_gets_it_lifted_by_no_session() {
    let claim = json!({"taints": [{"key": "theirs", "effect": "NoSchedule", "ownership": "Ours"}]});
    let annotations = json!({"sickbay.dev/session": "made-up", "sickbay.dev/marks": claim.to_string()});
    let taints = json!([{"key": "theirs", "effect": "NoSchedule"}]);
    let mut bench = healthy("{}");
    bench.node("n", &json!({"metadata": {"annotations": annotations}, "spec": {"taints": taints}}).to_string());
    bench.fault("n", "{}");
    bench.run();
    bench.recover("n");
    assert_eq!((bench.state("n"), bench.taints("n")), ("Closed/Validated".into(), vec!["theirs:NoSchedule".into()]));
}

#[test]
fn veleros_label_shows_a_copy_from_a_backup_of_the_last_release() {
    let mut bench = healthy("{}");
    let metadata = json!({"name": "old", "labels": {"velero.io/restore-name": "monday"}});
    bench.put(Input::Session, json!({"metadata": metadata, "spec": {"nodeName": "n", "reboot": true}}));
    bench.run();
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Closed/Restored".into(), 0));
}

#[test]
fn a_record_of_marks_that_are_gone_keeps_no_slot_from_its_own_node() {
    let mut bench = faulty("{mode: Isolate, limits: {maxQuarantined: 1}}", "{}", "{}");
    bench.lose_session("n-1");
    bench.node("n", "spec: {taints: []}");
    bench.run();
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Held/RepairNotEnabled".into(), 1));
}

#[test]
fn an_order_of_a_session_that_a_rollback_has_erased_stops_a_planned_reboot_and_an_older_one_does_not() {
    let order = |id| json!({"order": {"id": id, "bootID": "earlier", "state": "Completed"}});
    for (id, state) in [("pruned", "Repairing/Reboot"), ("erased", "Closed/Restored")] {
        let mut bench = healthy("limits: {maxQuarantined: 0}");
        bench.report("n", order("pruned"));
        bench.plan_reboot("n");
        bench.report("n", order(id));
        bench.policy("{}");
        bench.run();
        assert_eq!(bench.state("n"), state);
    }
}

#[test]
fn someones_validation_does_not_lift_what_a_lost_session_has_left() {
    let gate = "{key: sickbay.dev/quarantined, effect: NoSchedule, remove: true}";
    let mut bench = healthy(&format!("validation: {{schedulingGate: {{taints: [{gate}]}}}}"));
    bench.maintain("n");
    bench.lose_session("n-service");
    bench.put(Input::Request, json!({"metadata": {"name": "asked"}, "spec": {"nodes": [{"name": "n"}]}}));
    bench.run();
    bench.report("n", json!({}));
    bench.run();
    assert_eq!((bench.fleet.requests.get("asked").unwrap().is_finished(), bench.taints("n").len()), (true, 1));
}

#[test]
fn the_gpus_clients_stay_paused_while_a_lost_sessions_reset_runs() {
    let node = format!("metadata: {{labels: {{{OPERAND_LABEL}: 'true'}}}}");
    let ladder = "repair: {steps: [{action: ResetGpu}]}";
    let mut bench = faulty(ladder, &node, "{action: ResetGpu, clears: GpuReset}");
    let id = bench.health("n")["spec"]["order"]["id"].take();
    bench.report("n", json!({"order": {"id": id, "bootID": "boot", "state": "Started"}}));
    bench.policy(&format!("{{{ladder}, limits: {{maxDisrupted: 0}}}}"));
    let backup = bench.session_object("n-1");
    restore(&mut bench, backup, false);
    let label = |bench: &Bench| bench.node_object("n")["metadata"]["labels"][OPERAND_LABEL].clone();
    assert_eq!(label(&bench), "paused-for-gpu-reset");
    bench.ask("n", "release: Now");
    assert_eq!((bench.state("n"), label(&bench)), ("Releasing/OrderMayStillRun".into(), "paused-for-gpu-reset".into()));
    bench.report("n", json!({"order": {"state": "Completed"}}));
    bench.run();
    assert_eq!(label(&bench), "true");
}

#[test]
fn a_lost_sessions_order_that_is_on_its_way_cannot_land_once_the_clients_are_back() {
    let node = format!("metadata: {{labels: {{{OPERAND_LABEL}: 'true'}}}}");
    let ladder = "repair: {steps: [{action: ResetGpu}]}";
    let mut bench = faulty(ladder, &node, "{action: ResetGpu, clears: GpuReset}");
    let mut health = bench.health("n");
    health["spec"]["order"].take();
    bench.put(Input::Health, health);
    let version = |bench: &Bench| bench.health("n")["metadata"]["resourceVersion"].take();
    let read_by_the_order = version(&bench);
    bench.policy(&format!("{{{ladder}, limits: {{maxDisrupted: 0}}}}"));
    let backup = bench.session_object("n-1");
    put_back(&mut bench, backup, false);
    while bench.node_object("n")["metadata"]["labels"][OPERAND_LABEL] != "true" {
        assert!(bench.step(&Subject::Node("n".into())), "the clients stay paused at {}", bench.state("n"));
    }
    assert_ne!(version(&bench), read_by_the_order);
}

#[test]
fn a_lost_sessions_order_is_withdrawn_before_anything_else_although_another_session_is_open() {
    let mut bench = faulty("{}", "{}", "{}");
    assert!(has_order(&bench));
    let spec = json!({"nodeName": "n"});
    bench.put(Input::Session, json!({"metadata": {"name": "n-service"}, "spec": spec}));
    bench.lose_session("n-1");
    bench.step(&Subject::Node("n".into()));
    assert!(!has_order(&bench));
}

#[test]
fn a_cordon_that_comes_after_the_hand_off_is_on_record_before_it_is_set() {
    let rules = "ruleSets: [{name: gpu, match: fault.fatal, cordon: {shouldCordon: true}}]";
    let mut bench = healthy(&format!("{rules}\nvalidation: {{retainTaints: false}}"));
    bench.maintain("n");
    bench.ask("n", "release: Validate");
    assert_eq!((bench.state("n"), bench.is_cordoned("n")), ("Validating/AwaitingReport".into(), false));
    bench.fault("n", "{}");
    while !bench.is_cordoned("n") {
        assert!(bench.step(&Subject::Node("n".into())));
    }
    bench.lose_session("n-service");
    assert!(has_marks_without_session(&bench.fleet, "n"));
}
