//! Policies that are edited, broken, renamed or deleted in the middle of a session.

use serde_json::json;
use sickbay_core::fleet::{Input, Subject};

use crate::bench::*;

const POWER_CYCLE: &str = "{action: PowerCycle, redfish: {secretName: s}}";

fn pause(bench: &mut Bench, data: &str) {
    bench.put(Input::ConfigMap, json!({"metadata": {"name": "sickbay-pause"}, "data": yaml(data)}));
}

/// Both orders in which a tool may carry out the rename of `p`.
const RENAMES: [fn(&mut Bench, &str); 2] = [
    |bench, spec| {
        bench.delete_policy("p");
        bench.run();
        bench.policy_named("new", spec);
    },
    |bench, spec| {
        bench.policy_named("new", spec);
        bench.run();
        bench.delete_policy("p");
    },
];

#[test]
fn an_invalid_policy_shields_its_nodes_from_one_of_the_same_priority() {
    let mut bench = Bench::new("{}");
    bench.policy_named("a-canary", "{mode: Observe, ruleSets: [{name: r, match: 'fault.'}]}");
    bench.node("n", "{}");
    bench.fault("n", "{}");
    bench.run();
    assert_eq!((bench.fleet.policy_of("n"), bench.state("n").as_str()), (Some("a-canary"), "none"));
}

#[test]
fn removing_a_failed_step_skips_neither_the_next_nor_its_approval() {
    let rest = format!("{{action: Reboot, needsApproval: true}}, {POWER_CYCLE}");
    let ladder = format!("repair: {{steps: [{{action: ResetGpu}}, {rest}]}}");
    let mut bench = faulty(&ladder, "{}", "{action: ResetGpu, clears: GpuReset}");
    bench.pass("2m");
    assert_eq!(bench.state("n"), "Waiting/AwaitingApproval");
    bench.policy(&format!("repair: {{steps: [{rest}]}}"));
    bench.run();
    assert_eq!((bench.state("n").as_str(), bench.calls.len()), ("Waiting/AwaitingApproval", 0));
    bench.ask("n", "approve: Reboot");
    assert_eq!(bench.state("n"), "Repairing/Reboot");
}

#[test]
fn a_step_that_is_removed_while_it_runs_is_not_taken_for_the_next() {
    let mut bench = faulty(&format!("repair: {{steps: [{{action: Reboot}}, {POWER_CYCLE}]}}"), "{}", "{}");
    let id = bench.health("n")["spec"]["order"]["id"].take();
    bench.report("n", json!({"order": {"id": id, "bootID": "boot", "state": "Started"}}));
    bench.policy(&format!("repair: {{steps: [{POWER_CYCLE}]}}"));
    bench.pass("20m");
    assert_eq!(bench.state("n"), "Repairing/PowerCycle");
}

#[test]
fn a_session_is_finished_under_the_policy_that_replaced_its_own() {
    for rename in RENAMES {
        let mut bench = faulty("{}", "{}", "{}");
        bench.reboot("n", json!({}));
        rename(&mut bench, "validation: {settle: 1m}");
        bench.run();
        assert_eq!([bench.state("n"), bench.session("n").unwrap().policy], ["Validating/Settling", "new"]);
        bench.pass("1m");
        bench.report("n", json!({}));
        bench.run();
        assert_eq!((bench.state("n").as_str(), bench.session("n").unwrap().repairs.len()), ("Closed/Validated", 1));
    }
}

#[test]
fn a_held_session_is_released_under_the_new_name() {
    let mut bench = Bench::new("{}");
    bench.node("n", "{}");
    bench.maintain("n");
    RENAMES[0](&mut bench, "{}");
    bench.ask("n", "release: Validate");
    assert_eq!(bench.state("n"), "Validating/AwaitingReport");
}

#[test]
fn sessions_count_against_the_new_policys_limits_even_before_they_have_gone_over() {
    let limit = "{mode: Isolate, limits: {maxQuarantined: 1}}";
    let mut bench = faulty(limit, "{}", "{}");
    bench.node("m", "{}");
    bench.delete_policy("p");
    bench.policy_named("new", limit);
    bench.fault("m", "{}");
    while bench.step(&Subject::Node("m".into())) {}
    assert_eq!(bench.state("m"), "Pending/QuarantineLimit");
    bench.run();
    assert_eq!([bench.state("m"), bench.state("n")], ["Pending/QuarantineLimit", "Held/RepairNotEnabled"]);
}

#[test]
fn a_drain_asks_the_new_policy_for_a_slot() {
    let mut bench = Bench::new("{}");
    bench.node("n", "{}");
    bench.pod("n", "{}");
    bench.fault("n", "{}");
    bench.run();
    RENAMES[1](&mut bench, "limits: {maxDisrupted: 0}");
    bench.run();
    assert_eq!(bench.state("n"), "Waiting/DisruptionLimit");
}

#[test]
fn a_pause_survives_a_rename_for_old_sessions_and_new_faults_until_a_person_ends_it() {
    for rename in RENAMES {
        let mut bench = faulty("limits: {maxDisrupted: 0}", "{}", "{}");
        bench.node("m", "{}");
        pause(&mut bench, "policies: p");
        bench.fault("m", "{}");
        bench.pass("1m");
        rename(&mut bench, "{}");
        bench.restart();
        bench.run();
        assert_eq!([bench.state("n"), bench.state("m")], ["Waiting/Paused", "Pending/Paused"]);
        let conditions = bench.fleet.policies.get("new").unwrap().status.clone().unwrap().conditions;
        assert!(conditions.iter().any(|it| it.type_ == "Paused" && it.status == "True"));

        bench.put(
            Input::ConfigMap,
            json!({
                "metadata": {"name": "sickbay-pause", "creationTimestamp": "2026-06-05T12:00:00Z"},
                "data": {"policies": "p", "resumed": "new"},
            }),
        );
        bench.run();
        assert_eq!([bench.state("n"), bench.state("m")], ["Repairing/Reboot"; 2]);
    }
}

#[test]
fn a_pause_follows_its_sessions_to_an_older_policy_and_stops_nothing_else_there() {
    let mut bench =
        faulty("{nodeSelector: {matchLabels: {a: b}}, limits: {maxDisrupted: 0}}", "metadata: {labels: {a: b}}", "{}");
    bench.policy_named("z-rest", "{}");
    bench.node("m", "{}");
    bench.pass("1m");
    pause(&mut bench, "policies: p");
    bench.delete_policy("p");
    bench.fault("m", "{}");
    bench.run();
    assert_eq!([bench.state("n"), bench.state("m")], ["Waiting/Paused", "Repairing/Reboot"]);
}

#[test]
fn a_policy_with_no_tests_that_fills_the_gap_of_a_rename_neither_releases_the_node_nor_keeps_the_session() {
    let tested = "validation: {tests: [{name: t, image: i}]}";
    let mut bench = faulty(tested, "{}", "{}");
    bench.policy_named("z-rest", "mode: Observe");
    bench.reboot("n", json!({}));
    bench.delete_policy("p");
    bench.run();
    bench.report("n", json!({}));
    bench.run();
    assert_eq!((bench.state("n").as_str(), bench.taints("n").len()), ("Held/TestsMissing", 1));
    bench.policy_named("new", tested);
    bench.run();
    let status = bench.session("n").unwrap();
    assert_eq!((status.policy.as_str(), status.validation.unwrap().tests), ("new", vec!["t".into()]));
}
