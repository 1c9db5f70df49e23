//! What a report must show before a node is released.

use serde_json::json;

use crate::bench::*;

#[test]
fn a_report_after_the_pass_releases_only_if_it_shows_the_node_clean() {
    let kernel_log = json!({"name": "kernel-log", "state": "Available"});
    let nvml = |state, lost_at| json!({"sources": [kernel_log, {"name": "nvml", "state": state, "lostAt": lost_at}]});
    for (report, at_once, in_the_end) in [
        (json!({}), "Closed/Validated", "Closed/Validated"),
        (json!({"observedGeneration": 1}), "Validating/AwaitingReport", "Held/AgentSilent"),
        (json!({"sources": []}), "Validating/SourceLost", "Held/SourceLost"),
        (nvml("Starting", None), "Validating/SourceStarting", "Held/SourceStarting"),
        (nvml("Unavailable", Some("2026-06-05T11:59:00Z")), "Validating/SourceLost", "Held/SourceLost"),
        (nvml("Unavailable", Some("2026-01-01T00:00:00Z")), "Closed/Validated", "Closed/Validated"),
        (nvml("Unavailable", None), "Closed/Validated", "Closed/Validated"),
        (
            json!({"inventory": [{"kind": "gpu", "missingSince": "2026-06-05T12:00:00Z"}]}),
            "Validating/DeviceMissing",
            "Held/DeviceMissing",
        ),
    ] {
        let mut bench = faulty("{}", "{}", "{}");
        bench.reboot("n", json!({}));
        assert_eq!(bench.state("n"), "Validating/AwaitingReport");
        bench.report("n", report.clone());
        bench.run();
        assert_eq!(bench.state("n"), at_once, "{report}");
        bench.pass("5m");
        assert_eq!(
            (bench.state("n").as_str(), bench.taints("n").is_empty()),
            (in_the_end, in_the_end.starts_with("Closed")),
            "{report}"
        );
    }
}

#[test]
fn a_fault_that_the_rules_stop_matching_still_stands_in_the_way() {
    let mut bench = faulty("mode: Isolate", "{}", "{}");
    bench.policy("{mode: Isolate, ruleSets: [{name: fatal, match: 'false'}]}");
    bench.ask("n", "release: Validate");
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Held/FaultPresent".into(), 1));
}

#[test]
fn a_fault_between_the_proof_and_the_lifting_leaves_no_gap() {
    let mut bench = faulty("{}", "{}", "{}");
    bench.reboot("n", json!({}));
    bench.report("n", json!({}));
    bench.step(&sickbay_core::fleet::Subject::Node("n".into()));
    assert_eq!(bench.state("n"), "Releasing/Validated");
    bench.fault("n", "code: 48");
    bench.run();
    assert_eq!(
        (bench.state("n"), bench.taints("n").len(), bench.fleet.sessions.all().count()),
        ("Held/NewFault".into(), 1, 1)
    );
}

#[test]
fn the_node_must_stay_clean_for_the_whole_settling_time() {
    let mut bench = faulty("validation: {settle: 1m}", "{}", "{}");
    bench.reboot("n", json!({}));
    bench.pass("59s");
    for ready in ["False", "True"] {
        bench.node("n", &format!("status: {{conditions: [{{type: Ready, status: '{ready}'}}]}}"));
        bench.run();
    }
    bench.pass("59s");
    assert_eq!(bench.state("n"), "Validating/Settling");
    bench.pass("1s");
    assert_eq!(bench.state("n"), "Validating/AwaitingReport");
}

#[test]
fn a_node_that_never_becomes_ready_is_held_and_not_repaired_again() {
    let mut bench = faulty("repair: {steps: [{action: Reboot}, {action: Reboot}]}", "{}", "{}");
    bench.node("n", "status: {conditions: [{type: Ready, status: 'False'}]}");
    bench.reboot("n", json!({}));
    assert_eq!(bench.state("n"), "Validating/NodeNotReady");
    bench.pass("20m");
    assert_eq!((bench.state("n"), bench.session("n").unwrap().repairs.len()), ("Held/ValidationNotRun".into(), 1));
}

#[test]
fn finished_requests_and_old_sessions_are_pruned() {
    let mut bench = faulty("{}", "{}", "{}");
    bench.recover("n");
    let mut left_after = |time| {
        bench.pass(time);
        (bench.fleet.requests.all().count(), bench.fleet.sessions.all().count())
    };
    assert_eq!([left_after("23h"), left_after("1h"), left_after("29d")], [(1, 1), (0, 1), (0, 0)]);
}

#[test]
fn ending_maintenance_untested_swallows_no_fault() {
    let mut bench = faulty("limits: {maxQuarantined: 0}", "{}", "{}");
    bench.maintain("n");
    bench.ask("n", "release: Now");
    assert_eq!(bench.state("n"), "Pending/QuarantineLimit");

    let mut bench = Bench::new("mode: Isolate");
    bench.node("n", "{}");
    bench.maintain("n");
    bench.fault("n", "{}");
    bench.ask("n", "release: Now");
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Held/RepairNotEnabled".into(), 1));
}

#[test]
fn an_event_that_recurs_before_the_agents_first_report_fails_the_repair() {
    for (kind, state) in [("memory", "Held/NewFault"), ("reboot", "Validating/AwaitingReport")] {
        let event = "fatal: false, code: null, clears: Immediately, clearedAt: '2026-06-05T12:00:00Z'";
        let mut bench = faulty("ruleSets: [{name: any, match: 'true'}]", "{}", &format!("{{kind: memory, {event}}}"));
        bench.report("n", json!({"bootID": "second", "faults": []}));
        bench.fault("n", &format!("{{kind: {kind}, {event}}}"));
        bench.run();
        assert_eq!(bench.state("n"), state);
    }
}

#[test]
fn a_gpu_that_the_device_plugin_has_withdrawn_stops_the_tests() {
    let seven_of_eight = "status: {capacity: {nvidia.com/gpu: '8'}, allocatable: {nvidia.com/gpu: '7'}}";
    let mut bench = faulty("{}", seven_of_eight, "{}");
    bench.reboot("n", json!({}));
    assert_eq!(bench.state("n"), "Validating/GPUsNotAllocatable");
}

#[test]
fn a_pause_that_the_driver_manager_never_lifts_is_named_and_causes_no_second_repair() {
    let mut bench = faulty("{}", "status: {capacity: {nvidia.com/gpu: '8'}}", "{}");
    bench.reboot("n", json!({}));
    bench.node("n", "metadata: {labels: {nvidia.com/gpu.deploy.device-plugin: paused-for-driver-upgrade}}");
    bench.pass("1h");
    let session = bench.session("n").unwrap();
    assert_eq!((bench.state("n").as_str(), session.repairs.len()), ("Held/ValidationNotRun", 1));
    assert!(session.message.contains("gpu.deploy.device-plugin=paused-for-driver-upgrade"), "{}", session.message);
}

#[test]
fn a_persons_validation_drains_only_for_a_test_that_needs_the_gpus() {
    for (all_gpus, evictions) in [(false, 0), (true, 1)] {
        let mut bench = faulty(
            &format!("{{mode: Isolate, validation: {{tests: [{{name: t, image: i, allGPUs: {all_gpus}}}]}}}}"),
            "{}",
            "{}",
        );
        bench.pod("n", "{}");
        bench.reboot("n", json!({}));
        bench.ask("n", "release: Validate");
        assert_eq!(bench.calls.iter().filter(|call| call.starts_with("evict")).count(), evictions);
    }
}

#[test]
fn tests_wait_for_a_readiness_rule_that_shares_the_gates_taint() {
    let mut bench =
        Bench::new("validation: {schedulingGate: {taints: [{key: gate, remove: true, validateNewNodes: true}]}}");
    let rule = yaml("{nodeSelector: {matchLabels: {a: b}}, conditions: [{type: Net}], taint: {key: gate}}");
    bench.put(sickbay_core::fleet::Input::Rule, json!({"metadata": {"name": "r"}, "spec": rule}));
    bench.node("n", "metadata: {labels: {a: b}}");
    bench.run();
    assert_eq!(bench.fleet.requests.all().next().unwrap().node("n").unwrap().reason, "ReadinessRuleNotMet");
    bench.node("n", "status: {conditions: [{type: Ready, status: 'True'}, {type: Net, status: 'True'}]}");
    bench.run();
    assert_eq!(bench.taints("n").len(), 1);
    bench.report("n", json!({}));
    bench.run();
    assert_eq!(bench.taints("n").len(), 0);
}
