//! Two sessions, two policies or two owners on one node.

use serde_json::json;
use sickbay_core::{
    effect::{Effect, Write},
    fleet::{Input, Subject},
};

use crate::bench::*;

fn isolating(bench: &Bench) -> Vec<&str> {
    bench.fleet.sessions.all().filter(|it| it.is_isolating()).filter_map(|it| it.metadata.name.as_deref()).collect()
}

#[test]
fn a_second_session_waits_for_the_one_that_acts() {
    let mut bench = faulty("mode: Isolate", "{}", "{}");
    bench.node("room-under-the-limit", "{}");
    bench.maintain("n");
    assert_eq!(isolating(&bench), ["n-1"]);
}

#[test]
fn an_admission_that_may_have_landed_keeps_a_persons_session_waiting() {
    let (mut bench, node) = (Bench::new("{}"), Subject::Node("n".into()));
    bench.node("n", "{}");
    bench.fault("n", "{}");
    bench.step(&node);
    let admission = bench.next(&node).unwrap().effect;
    assert!(matches!(&admission, Effect::Session(Write::Status(it)) if it.is_isolating()));
    bench.fleet.expect(&admission);
    bench.maintain("n");
    assert_eq!(isolating(&bench), ["n-1"]);
}

#[test]
fn priority_counts_before_the_name() {
    let mut bench = Bench::new("{}");
    bench.node("n", "{}");
    for (name, priority, winner) in [("z", 0, "p"), ("z", 1, "z"), ("a", 1, "a")] {
        bench.put(Input::Policy, json!({"metadata": {"name": name}, "spec": {"priority": priority}}));
        assert_eq!(bench.fleet.policy_of("n"), Some(winner));
    }
}

#[test]
fn an_identical_taint_that_was_there_first_stays() {
    let theirs = "spec: {taints: [{key: sickbay.dev/quarantined, value: fault, effect: NoSchedule}]}";
    let mut bench = faulty("{}", theirs, "{}");
    bench.recover("n");
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Closed/Validated".into(), 1));
}

#[test]
fn a_write_to_a_node_names_the_version_that_it_is_based_on() {
    let (mut bench, node) = (Bench::new("{}"), Subject::Node("n".into()));
    bench.node("n", "{}");
    bench.fault("n", "{}");
    (0..2).for_each(|_| assert!(bench.step(&node)));
    let Effect::Node(patch) = bench.next(&node).unwrap().effect else { panic!("the taint is next") };
    let version = patch.node().metadata.resource_version.as_deref().unwrap();
    assert_eq!(patch.body()["metadata"]["resourceVersion"], version);
}
