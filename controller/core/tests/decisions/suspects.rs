//! Sickbay suspects itself before it suspects the fleet.

use serde_json::json;
use sickbay_api::keys::SUSPECTS_CLEARED_ANNOTATION;
use sickbay_core::fleet::Input;

use crate::bench::*;

const LADDER: &str = "repair: {steps: [{action: Reboot}, {action: PowerCycle, redfish: {secretName: s}}]}";

fn with_test(image: &str, more: &str) -> String {
    format!("{{{LADDER}, validation: {{tests: [{{name: t, image: {image}}}]}}, {more}}}")
}

/// A new node gets a fault and a reboot, and then its test ends.
fn repair(bench: &mut Bench, node: &str, passes: bool) -> String {
    bench.node(node, "{}");
    bench.fault(node, "{}");
    bench.run();
    bench.reboot(node, json!({}));
    bench.end_test(node, passes);
    bench.state(node)
}

fn power_cycles(bench: &Bench) -> usize {
    bench.calls.iter().filter(|call| call.starts_with("power-cycle")).count()
}

fn with_broken_test() -> Bench {
    let mut bench = Bench::new(&with_test("broken", ""));
    let states = ["a", "b", "c", "d"].map(|node| repair(&mut bench, node, false));
    assert_eq!(states, ["Repairing/PowerCycle", "Repairing/PowerCycle", "Held/TestSuspect", "Held/TestSuspect"]);
    bench
}

#[test]
fn a_test_that_fails_on_three_nodes_in_a_row_stops_the_climb_even_across_a_restart() {
    let mut bench = with_broken_test();
    bench.restart();
    bench.pass("1m");
    let suspects = bench.policy_status().suspects;
    assert_eq!((suspects.len(), suspects[0].to_string()), (1, "test t has failed on 4 nodes in a row".into()));
    assert_eq!((bench.state("d"), power_cycles(&bench), bench.taints("d").len()), ("Held/TestSuspect".into(), 2, 1));
}

#[test]
fn a_pass_in_between_or_a_limit_of_zero_makes_no_suspect() {
    for (more, passes) in [("", true), ("limits: {failuresInARow: 0}", false)] {
        let mut bench = Bench::new(&with_test("i", more));
        for (node, passes) in [("a", false), ("b", false), ("c", passes)] {
            repair(&mut bench, node, passes);
        }
        assert_eq!(repair(&mut bench, "d", false), "Repairing/PowerCycle");
    }
}

#[test]
fn a_test_that_fails_on_a_node_with_no_fault_is_suspect_sooner() {
    let mut bench = Bench::new(&with_test("broken", ""));
    bench.node("healthy", "{}");
    bench.put(Input::Request, json!({"metadata": {"name": "asked"}, "spec": {"nodes": [{"name": "healthy"}]}}));
    bench.run();
    bench.end_test("healthy", false);
    assert_eq!((repair(&mut bench, "a", false), power_cycles(&bench)), ("Held/TestSuspect".into(), 0));
    bench.node("planned", "{}");
    bench.plan_reboot("planned");
    assert_eq!((bench.state("planned"), bench.taints("planned").len()), ("Held/TestSuspect".into(), 0));
}

#[test]
fn once_the_test_is_edited_or_cleared_its_nodes_are_tested_again_and_not_repaired() {
    type Remedy = fn(&mut Bench);
    let remedies: [Remedy; 2] = [
        |bench| bench.policy(&with_test("fixed", "")),
        |bench| bench.annotate_policy(SUSPECTS_CLEARED_ANNOTATION, bench.policy_status().suspects[0].last_failed_at),
    ];
    for remedy in remedies {
        let mut bench = with_broken_test();
        remedy(&mut bench);
        bench.run();
        bench.end_test("d", true);
        bench.report("d", json!({}));
        bench.run();
        assert_eq!((bench.state("d"), power_cycles(&bench)), ("Closed/Validated".into(), 2));
        assert_eq!(bench.policy_status().suspects, []);
    }
}

#[test]
fn a_person_can_let_one_node_go_on() {
    let mut bench = with_broken_test();
    bench.ask("c", "approve: PowerCycle");
    assert_eq!([bench.state("c"), bench.state("d")], ["Repairing/PowerCycle", "Held/TestSuspect"]);
}

#[test]
fn a_step_that_fails_on_three_nodes_in_a_row_is_neither_climbed_from_nor_tried_again() {
    let mut bench = Bench::new(LADDER);
    let states = ["a", "b", "c", "d"].map(|node| {
        bench.node(node, "{}");
        bench.fault(node, "{}");
        bench.run();
        bench.pass("2m");
        bench.state(node)
    });
    assert_eq!(states, ["Repairing/PowerCycle", "Repairing/PowerCycle", "Held/StepSuspect", "Held/StepSuspect"]);
    assert_eq!(bench.session("d").unwrap().repairs, []);
}

#[test]
fn a_node_that_crashes_and_comes_back_by_itself_uses_up_its_attempts() {
    let mut bench = Bench::new("repair: {maxAttempts: 2}");
    bench.node("n", "{}");
    let states = [(); 3].map(|()| {
        bench.pass("1m");
        bench.fault("n", "{kind: cpu, code: null}");
        bench.recover("n");
        bench.state("n")
    });
    assert_eq!(states, ["Closed/Validated", "Closed/Validated", "Held/TooManyRepairs"]);
    assert!(bench.session("n").unwrap().message.contains("an unplanned reboot at"));
}

#[test]
fn a_policy_that_outranks_the_sessions_own_and_only_observes_stops_its_repair() {
    let mut bench = faulty("limits: {maxDisrupted: 0}", "{}", "{}");
    bench.policy_named("cautious", "{mode: Observe, priority: 5}");
    bench.policy("{}");
    bench.run();
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Waiting/RepairNotEnabled".into(), 1));
}
