//! Nodes and GPUs that keep failing although each repair worked.

use serde_json::json;

use crate::bench::*;

const THRICE: &str = "repair: {relapses: {count: 3, within: 7d}}";

fn fit_gpu(bench: &mut Bench, node: &str, serial: &str) {
    bench.report(node, json!({"inventory": [{"kind": "gpu", "pci": "0000:3b:00.0", "serial": serial}]}));
}

/// The node fails after `wait`, and recovers if it is rebooted. Returns the state that the fault led to.
fn fail(bench: &mut Bench, node: &str, wait: &str) -> String {
    bench.pass(wait);
    bench.fault(node, "{}");
    bench.run();
    let state = bench.state(node);
    if state == "Repairing/Reboot" {
        bench.recover(node);
    }
    state
}

fn with_nodes(policy: &str) -> Bench {
    let mut bench = Bench::new(policy);
    ["m", "n"].iter().for_each(|node| bench.node(node, "{}"));
    bench
}

#[test]
fn the_third_fault_in_a_week_is_held_with_its_evidence_even_across_a_restart() {
    let mut bench = with_nodes(THRICE);
    assert_eq!([fail(&mut bench, "n", "1s"), fail(&mut bench, "n", "3d")], ["Repairing/Reboot"; 2]);
    bench.restart();
    assert_eq!(fail(&mut bench, "n", "3d"), "Held/Relapsing");
    let message = bench.session("n").unwrap().message;
    let evidence = "the node has failed 3 times within 7d, although it was proved healthy each time: Xid 79 at \
        2026-06-05T12:00:01Z, then Reboot; Xid 79 at 2026-06-08T12:00:01Z, then Reboot; and now Xid 79";
    assert!(message.starts_with(evidence), "{message}");
    bench.pass("10d");
    assert_eq!(
        (bench.state("n").as_str(), bench.taints("n").len(), bench.policy_status().disrupted),
        ("Held/Relapsing", 1, 0)
    );
}

#[test]
fn faults_further_apart_on_other_nodes_or_with_no_setting_are_repaired() {
    for (policy, wait, nodes) in [(THRICE, "4d", ["n"; 3]), (THRICE, "1d", ["m", "n", "n"]), ("{}", "1d", ["n"; 3])] {
        let mut bench = with_nodes(policy);
        assert_eq!(nodes.map(|node| fail(&mut bench, node, wait)), ["Repairing/Reboot"; 3]);
    }
}

#[test]
fn drills_and_sessions_that_proved_nothing_do_not_count() {
    let mut bench = with_nodes(THRICE);
    bench.plan_reboot("n");
    bench.recover("n");
    bench.fault("n", "{action: Inspect}");
    bench.run();
    bench.ask("n", "release: Now");
    bench.reboot("n", json!({}));
    assert_eq!([fail(&mut bench, "n", "1d"), fail(&mut bench, "n", "1d")], ["Repairing/Reboot"; 2]);
}

#[test]
fn a_retry_repairs_the_node_and_its_count_starts_afresh() {
    let mut bench = with_nodes(THRICE);
    (0..3).for_each(|_| drop(fail(&mut bench, "n", "1d")));
    bench.ask("n", "retry: true");
    bench.recover("n");
    assert_eq!(bench.state("n"), "Closed/Validated");
    let later = [(); 3].map(|()| fail(&mut bench, "n", "1d"));
    assert_eq!(later, ["Repairing/Reboot", "Repairing/Reboot", "Held/Relapsing"]);
}

#[test]
fn a_gpu_takes_its_count_along_to_another_node() {
    for (serial, state) in [("165000", "Held/Relapsing"), ("165001", "Repairing/Reboot")] {
        let mut bench = with_nodes(THRICE);
        fit_gpu(&mut bench, "m", "165000");
        fit_gpu(&mut bench, "n", serial);
        (0..2).for_each(|_| drop(fail(&mut bench, "m", "1d")));
        assert_eq!(fail(&mut bench, "n", "1d"), state);
        let message = bench.session("n").unwrap().message;
        assert_eq!(
            message.starts_with("GPU 165000 has failed 3 times") && message.contains("Xid 79 on m at"),
            serial == "165000"
        );
    }
}

#[test]
fn a_relapsing_node_is_drained_first_where_held_nodes_are() {
    let mut bench = with_nodes("{repair: {relapses: {count: 2, within: 7d}}, drain: {whenHeld: true}}");
    fail(&mut bench, "n", "1d");
    bench.pod("n", "{}");
    assert_eq!(fail(&mut bench, "n", "1d"), "Draining/Evicting");
    bench.end_pod("pod");
    assert_eq!(bench.state("n"), "Held/Relapsing");
}

#[test]
fn faults_that_cleared_with_no_repair_do_not_count() {
    let mut bench = with_nodes(THRICE);
    for _ in 0..2 {
        bench.pass("1d");
        bench.fault("n", "{clears: Recheck, clearedAt: '2026-06-05T12:00:00Z'}");
        bench.run();
        bench.report("n", json!({}));
        bench.run();
        assert_eq!((bench.state("n").as_str(), bench.session("n").unwrap().repairs.len()), ("Closed/Validated", 0));
    }
    assert_eq!(fail(&mut bench, "n", "1d"), "Repairing/Reboot");
}
