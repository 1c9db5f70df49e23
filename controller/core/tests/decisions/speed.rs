//! Figures that tests report, and the floors, peers and past that they are judged by.

use serde_json::json;
use sickbay_api::HealthPolicy;
use sickbay_core::{
    decide,
    fleet::{Input, Subject},
    policy::{Policy, shape::Schema},
};

use crate::{bench::*, lab::*};

const NODES: [&str; 11] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k"];

fn policy(expect: &str, idle: &str) -> String {
    let test = format!("{{name: t, image: i, expect: [{{measurement: speed, {expect}}}]}}");
    format!("{{mode: Isolate, validation: {{tests: [{test}], idle: {{idleFor: 0s, {idle}}}}}}}")
}

fn fleet(nodes: &[&str], expect: &str, idle: &str) -> Bench {
    let mut bench = Bench::new("{}");
    nodes.iter().for_each(|node| bench.node(node, GPU_NODE));
    bench.policy(&policy(expect, idle));
    bench.run();
    bench
}

fn measuring(value: f64) -> End {
    (0, format!("measure speed {value} GB/s"))
}

/// Runs tests until none is left.
fn measure(bench: &mut Bench, value: impl Fn(&str) -> f64) {
    for _ in 0..3 {
        while !bench.under_test().is_empty() {
            bench.end_round(|nodes| measuring(value(&nodes[0])));
        }
        bench.pass("10s");
    }
}

#[test]
fn a_floor_and_a_ceiling_are_met_exactly_and_the_worst_of_several_figures_counts() {
    for (expect, message, verdict, words) in [
        ("min: 48", "measure speed 48 GB/s", "Passed/Passed", ""),
        (
            "min: 48",
            "measure speed 50 GB/s\nmeasure speed 47.9 GB/s",
            "Failed/TestFailed",
            "speed is 47.9 GB/s, below the floor of 48 GB/s",
        ),
        (
            "max: 5",
            "measure speed 6 us\nmeasure speed 4 us",
            "Failed/TestFailed",
            "speed is 6 us, above the ceiling of 5 us",
        ),
        ("min: 48", "measure other 50", "NotRun/TestCouldNotRun", "reported no measurement named speed"),
    ] {
        let mut bench = fleet(&["a"], expect, "");
        (0..2).for_each(|_| bench.end_round(|_| (0, message.into())));
        assert_eq!(bench.verdict("a"), verdict, "{message}");
        assert!(bench.result("a").message.contains(words), "{}", bench.result("a").message);
    }
}

#[test]
fn a_node_15_percent_slower_than_ten_peers_is_isolated_whenever_its_turn_comes() {
    for (slow, cap) in [("a", 1), ("k", 1), ("a", 3), ("a", 11), ("k", 11)] {
        let mut bench = fleet(&NODES, "peerTolerance: 10%", &format!("maxConcurrent: {cap}"));
        for _ in 0..2 {
            measure(&mut bench, |node| if node == slow { 85.0 } else { 100.0 });
            bench.pass("1h");
        }
        assert_eq!(bench.with_sessions(), [slow], "with a cap of {cap}");
        let message = bench.result(slow).message;
        assert!(
            message.contains("speed is 85 GB/s, 15.0% below the median of") && message.contains("(100 GB/s)"),
            "{message}"
        );
        assert_eq!(bench.health(slow)["spec"]["measurements"][0]["figures"][0]["peerMedian"], 100.0);
    }
}

#[test]
fn no_node_is_isolated_that_is_as_slow_as_all_within_the_tolerance_fast_or_without_peers() {
    for (nodes, expect, own, others) in [
        (&NODES[..], "peerTolerance: 10%", 85.0, 85.0),
        (&NODES[..], "peerTolerance: 10%", 90.0, 100.0),
        (&NODES[..], "peerTolerance: 10%", 200.0, 100.0),
        (&NODES[..], "peerTolerance: 10%, lowerIsBetter: true", 50.0, 100.0),
        (&NODES[..5], "peerTolerance: 10%", 10.0, 100.0),
    ] {
        let mut bench = fleet(nodes, expect, "maxConcurrent: 100%");
        measure(&mut bench, |node| if node == "a" { own } else { others });
        assert_eq!((bench.with_sessions(), bench.verdict("a").as_str()), (vec![], "Passed/Passed"), "{expect} {own}");
    }
}

#[test]
fn a_time_is_too_slow_when_it_is_higher() {
    let mut bench = fleet(&NODES, "peerTolerance: 10%, lowerIsBetter: true", "maxConcurrent: 100%");
    measure(&mut bench, |node| if node == "a" { 115.0 } else { 100.0 });
    assert_eq!(bench.with_sessions(), ["a"]);
}

#[test]
fn other_hardware_and_another_image_are_no_peers() {
    let mut bench = fleet(&NODES, "peerTolerance: 10%", "maxConcurrent: 100%");
    bench.node("a", "metadata: {labels: {sickbay.dev/peer-group: a100}}");
    measure(&mut bench, |node| if node == "a" { 50.0 } else { 100.0 });
    bench.policy(&policy("peerTolerance: 10%", "maxConcurrent: 1").replace("image: i", "image: slower"));
    bench.pass("24h");
    measure(&mut bench, |_| 40.0);
    assert_eq!(bench.with_sessions(), [""; 0]);
}

#[test]
fn a_fleet_that_slows_down_as_a_whole_loses_one_node_and_then_becomes_its_own_measure() {
    let mut bench = fleet(&NODES, "peerTolerance: 10%", "maxConcurrent: 1");
    measure(&mut bench, |_| 100.0);
    for wait in ["24h", "1h", "24h"] {
        bench.pass(wait);
        measure(&mut bench, |_| 80.0);
    }
    assert_eq!(bench.with_sessions(), ["a"]);
    assert!(NODES[1..].iter().all(|node| bench.verdict(node) == "Passed/Passed"));
}

#[test]
fn a_node_is_held_to_its_own_past_once_it_has_one_and_that_past_is_bounded() {
    for (passes, sessions) in [(2, 0), (3, 1), (12, 1)] {
        let mut bench = fleet(&["a"], "pastTolerance: 5%", "");
        for _ in 0..passes {
            measure(&mut bench, |_| 100.0);
            bench.pass("24h");
        }
        assert_eq!(
            bench.health("a")["spec"]["measurements"][0]["figures"][0]["past"],
            json!(vec![100.0; passes.min(8)])
        );
        measure(&mut bench, |_| 94.0);
        assert_eq!(bench.with_sessions().len(), sessions, "after {passes} passes");
    }
}

#[test]
fn the_nodes_of_one_request_are_judged_by_each_other_the_first_time() {
    let mut bench = Bench::new(
        "validation: {maxConcurrent: 50, tests: [{name: t, image: i, expect: [{measurement: speed, peerTolerance: 10%}]}]}",
    );
    NODES.iter().for_each(|node| bench.node(node, GPU_NODE));
    bench.request("r", &NODES, "{}");
    bench.end_round(|nodes| measuring(if nodes == ["a"] { 85.0 } else { 100.0 }));
    assert_eq!([bench.verdict("a"), bench.verdict("b")], ["Failed/TestFailed", "Running/AwaitingReport"]);
}

#[test]
fn mistakes_in_expectations_and_idle_tests_are_named() {
    for (validation, words) in [
        ("tests: [{name: t, image: i, expect: [{measurement: m}]}]", "expect[0]: expects nothing"),
        ("tests: [{name: t, image: i, expect: [{measurement: M, min: 1}]}]", "expect[0].measurement: must be"),
        ("tests: [{name: t, image: i, expect: [{measurement: m, min: 2, max: 1}]}]", "must not exceed max"),
        ("tests: [{name: t, preset: Nccl, expect: [{measurement: busbw, min: 2}]}]", "which reports bus-bandwidth"),
        ("tests: [{name: t, image: i, topologyKey: rack}]", "needs nodes above 1"),
        ("idle: {}", "idle: needs a test"),
        ("{tests: [{name: t, image: i}], idle: {tests: [u]}}", "\"u\" is not in spec.validation.tests"),
        ("{tests: [{name: t, image: i}], idle: {every: 0s}}", "every: must be at least 1m"),
        ("{tests: [{name: t, image: i}], idle: {maxConcurrent: 0}}", "no idle node is ever tested"),
        ("{tests: [{name: t, nvsentinel: {}}], idle: {}}", "cannot give way"),
    ] {
        let (problems, concerns) =
            Policy::review(&serde_json::from_value(json!({"validation": yaml(validation)})).unwrap());
        let all: Vec<_> = problems.into_iter().chain(concerns.into_iter().map(|it| it.message)).collect();
        assert!(all.iter().any(|it| it.contains(words)), "{validation}: {all:?}");
    }
}

#[test]
fn a_slow_pair_is_not_tested_again_and_again_while_it_would_lack_peers() {
    let mut bench = Bench::new("{}");
    NODES[..6].iter().for_each(|node| bench.node(node, GPU_NODE));
    bench.policy(&policy("peerTolerance: 10%", "").replace("image: i", "image: i, nodes: 2"));
    bench.run();
    measure(&mut bench, |first| if first == "a" { 50.0 } else { 100.0 });
    assert!(NODES[..6].iter().all(|node| bench.tested_at(node).is_some()));
    for wait in ["15s", "1h", "12h"] {
        bench.pass(wait);
        assert_eq!(bench.under_test(), [""; 0], "after {wait}");
    }
}

#[test]
fn choosing_the_next_idle_test_takes_no_longer_where_nodes_lack_peers() {
    let time_with = |peers: u32| {
        let mut bench = fleet(&["a"], "peerTolerance: 10%", "");
        measure(&mut bench, |_| 100.0);
        let (mut node, mut health) = (bench.node_object("a").clone(), bench.health("a"));
        health["spec"]["measurements"][0]["figures"][0]["peers"] = json!(peers);
        for index in 0..2_000 {
            let name = json!({"name": format!("n{index}"), "uid": format!("n{index}")});
            merge(&mut node["metadata"], &name);
            merge(&mut health["metadata"], &name);
            merge(&mut health["metadata"]["ownerReferences"][0], &name);
            node["metadata"]["labels"]["sickbay.dev/peer-group"] = json!(format!("g{}", index / 4));
            bench.put(Input::Node, node.clone());
            bench.put(Input::Health, health.clone());
        }
        let time = |_| {
            let start = std::time::Instant::now();
            assert!(decide(&bench.fleet, &Subject::IdleTests("p".into()), bench.now).command.is_none());
            start.elapsed()
        };
        (0..3).map(time).min().unwrap()
    };
    // A search of the fleet for each node takes hundreds of times as long.
    let (lacking, usual) = (time_with(3), time_with(100));
    assert!(lacking < usual * 50, "{lacking:?} against {usual:?}");
}

#[test]
fn a_tolerance_out_of_range_is_one_mistake_that_says_what_is_allowed() {
    for tolerance in ["150%", "0%"] {
        let spec = yaml(&policy(&format!("peerTolerance: {tolerance}"), ""));
        let mut object = json!({"apiVersion": "sickbay.dev/v1alpha1", "kind": "HealthPolicy", "metadata": {"name": "p"}, "spec": spec});
        let mistakes = Schema::of::<HealthPolicy>().correct(&mut object);
        assert!(matches!(&mistakes[..], [only] if only.predicate.contains("0.1% to 99.9%")), "{mistakes:?}");
        serde_json::from_value::<HealthPolicy>(object).unwrap();
    }
}
