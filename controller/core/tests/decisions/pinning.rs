//! Naming the bad node after a test of several has failed, and finding partners for that.

use serde_json::json;

use crate::{bench::*, lab::*};

const EIGHT: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

fn with_test(size: usize, more: &str) -> Bench {
    let steps = "[{action: Reboot}, {action: Reboot, needsApproval: true}]";
    Bench::new(&format!(
        "{{repair: {{steps: {steps}}}, validation: {{tests: [{{name: t, image: i, nodes: {size}, {more}}}]}}}}"
    ))
}

fn repair(bench: &mut Bench, nodes: &[&str]) {
    nodes.iter().for_each(|node| bench.fault(node, "{}"));
    bench.run();
    nodes.iter().for_each(|node| bench.reboot(node, json!({})));
}

/// Ends tests until none runs, and returns how many rounds that took.
fn play_out(bench: &mut Bench, end: impl Fn(&[String]) -> End) -> usize {
    (0..10).take_while(|_| (!bench.under_test().is_empty()).then(|| bench.end_round(&end)).is_some()).count()
}

fn states(bench: &mut Bench, nodes: &[&str]) -> Vec<String> {
    nodes.iter().for_each(|node| bench.report(node, json!({})));
    bench.run();
    nodes.iter().map(|node| bench.state(node)).collect()
}

#[test]
fn one_bad_node_of_eight_is_named_within_two_rounds_of_the_failure_and_the_others_pass() {
    for (size, spare, most_rounds) in [(2, 0, 1), (4, 0, 2), (4, 4, 2), (8, 0, 2), (8, 1, 2), (8, 3, 2), (8, 8, 2)] {
        for bad in ["a", "f"] {
            let mut bench = with_test(size, "");
            EIGHT.iter().for_each(|node| bench.node(node, GPU_NODE));
            (0..spare).for_each(|index| bench.node(&format!("spare-{index}"), GPU_NODE));
            bench.request("r", &EIGHT, "{}");
            bench.end_round(failing_on(bad));
            // A node that has passed is free for others once its agent has confirmed that.
            let mut rounds = 0;
            while {
                EIGHT.iter().for_each(|node| bench.report(node, json!({})));
                bench.run();
                !bench.under_test().is_empty()
            } {
                bench.end_round(failing_on(bad));
                rounds += 1;
            }
            let expected = EIGHT.map(|node| if node == bad { "Failed/TestFailed" } else { "Passed/Passed" });
            assert_eq!(EIGHT.map(|node| bench.verdict(node)), expected, "batches of {size}, {spare} spare");
            assert!(rounds <= most_rounds, "{rounds} rounds for {bad} in batches of {size}, with {spare} spare");
        }
    }
}

#[test]
fn repaired_nodes_that_have_passed_stay_as_partners_and_then_only_the_bad_one_climbs() {
    let mut bench = with_test(8, "");
    bench.busy_nodes(EIGHT);
    repair(&mut bench, &EIGHT);
    EIGHT.iter().for_each(|node| bench.end_gpu_pod(node));
    // It would take any node that returned to service.
    bench.gpu_pod("job", "status: {conditions: [{type: PodScheduled, reason: Unschedulable}]}");
    assert_eq!(bench.batches(), [EIGHT.join("+")]);
    assert_eq!(play_out(&mut bench, failing_on("c")), 3);
    let expected = EIGHT.map(|node| if node == "c" { "Waiting/AwaitingApproval" } else { "Closed/Validated" });
    assert_eq!(states(&mut bench, &EIGHT), expected);
    assert!(bench.result("c").message.contains("Only this node was in every batch that failed"));
}

#[test]
fn a_lone_repaired_node_borrows_an_idle_one_of_its_own_domain() {
    let mut bench = with_test(2, "topologyKey: clique");
    for (node, clique) in [("a", "1"), ("busy", "1"), ("cordoned", "1"), ("far", "2"), ("near", "1")] {
        bench.node(node, GPU_NODE);
        bench.node(
            node,
            &format!(
                "{{metadata: {{labels: {{clique: '{clique}'}}}}, spec: {{unschedulable: {}}}}}",
                node == "cordoned"
            ),
        );
    }
    ["busy", "near"].iter().for_each(|node| bench.gpu_pod(node, &format!("spec: {{nodeName: {node}}}")));
    repair(&mut bench, &["a"]);
    assert_eq!(bench.state("a"), "Validating/TooFewNodes");
    bench.end_gpu_pod("near");
    assert_eq!(bench.batches(), ["a+near"]);
    bench.end_round(|_| PASS);
    assert_eq!((states(&mut bench, &["a"]), bench.with_sessions()), (vec!["Closed/Validated".into()], vec!["a"]));
}

#[test]
fn repaired_nodes_of_two_domains_do_not_run_together() {
    let mut bench = with_test(2, "topologyKey: clique");
    bench.busy_nodes(["a", "b", "c", "d"]);
    for (node, clique) in [("a", 1), ("b", 2), ("c", 1), ("d", 2)] {
        bench.node(node, &format!("metadata: {{labels: {{clique: '{clique}'}}}}"));
    }
    repair(&mut bench, &["a", "b", "c", "d"]);
    assert_eq!(bench.batches(), ["a+c", "b+d"]);
}

#[test]
fn a_bad_partner_does_not_get_a_sound_node_repaired_and_is_not_asked_twice() {
    let mut bench = with_test(2, "");
    ["a", "p", "q"].iter().for_each(|node| bench.node(node, GPU_NODE));
    repair(&mut bench, &["a"]);
    let first = bench.under_test().remove(1);
    assert_eq!(play_out(&mut bench, failing_on(&first)), 2);
    assert_eq!((states(&mut bench, &["a"]), bench.with_sessions()), (vec!["Closed/Validated".into()], vec!["a"]));
}

#[test]
fn with_no_third_node_a_failed_pair_is_held_and_neither_is_repaired_again() {
    let mut bench = with_test(2, "");
    bench.busy_nodes(["a", "b"]);
    repair(&mut bench, &["a", "b"]);
    assert_eq!(play_out(&mut bench, failing_on("a")), 1);
    bench.pass("2h");
    assert_eq!(states(&mut bench, &["a", "b"]), ["Held/BatchFailed"; 2]);
}

#[test]
fn a_test_that_fails_in_every_pair_names_nobody_without_a_healthy_partner() {
    let mut bench = with_test(8, "");
    bench.busy_nodes(EIGHT);
    repair(&mut bench, &EIGHT);
    assert_eq!(play_out(&mut bench, |_| FAIL), 2);
    bench.pass("2h");
    assert_eq!(states(&mut bench, &EIGHT), ["Held/BatchFailed"; 8]);
}

#[test]
fn a_partner_gives_way_to_a_job_and_the_borrower_finds_another() {
    let mut bench = with_test(2, "");
    ["a", "p", "q"].iter().for_each(|node| bench.node(node, GPU_NODE));
    repair(&mut bench, &["a"]);
    let first = bench.under_test().remove(1);
    bench.gpu_pod("job", &format!("spec: {{nodeName: {first}}}"));
    bench.pass("30s");
    assert_eq!(bench.batches(), [if first == "p" { "a+q" } else { "a+p" }]);
    assert_eq!(bench.result("a").tests[0].failures, 0);
}

#[test]
fn no_node_is_borrowed_where_the_policy_forbids_it() {
    let mut bench = Bench::new("validation: {borrowIdleNodes: false, tests: [{name: t, image: i, nodes: 2}]}");
    ["a", "p"].iter().for_each(|node| bench.node(node, GPU_NODE));
    repair(&mut bench, &["a"]);
    assert_eq!((bench.state("a").as_str(), bench.fleet.gpu_resources_to_watch().len()), ("Validating/TooFewNodes", 0));
}

#[test]
fn a_slow_pair_is_pinned_like_a_failed_one_and_an_idle_culprit_gets_a_session() {
    let test = "{name: t, image: i, nodes: 2, expect: [{measurement: busbw, min: 400}]}";
    let mut bench = Bench::new("{}");
    EIGHT.iter().for_each(|node| bench.node(node, GPU_NODE));
    bench.policy(&format!(
        "{{mode: Isolate, validation: {{tests: [{test}], idle: {{idleFor: 0s, maxConcurrent: 2}}}}}}"
    ));
    bench.run();
    for _ in 0..4 {
        play_out(&mut bench, |nodes| {
            (0, format!("measure busbw {}", if nodes.contains(&"e".into()) { 300 } else { 450 }))
        });
        bench.pass("10s");
    }
    assert_eq!(bench.with_sessions(), ["e"]);
    assert!(
        bench.result("e").message.contains("busbw is 300, below the floor of 400"),
        "{}",
        bench.result("e").message
    );
    assert!(EIGHT.iter().all(|node| bench.tested_at(node).is_some() == (*node != "e")));
}

fn measuring(value: u32) -> End {
    (0, format!("measure bw {value}"))
}

fn slow_with(slow: &str) -> impl Fn(&[String]) -> End {
    move |nodes| measuring(if nodes.iter().any(|node| node == slow) { 50 } else { 100 })
}

/// A person's request, played to its end.
fn validate(bench: &mut Bench, name: &str, nodes: &[&str], end: impl Fn(&[String]) -> End) {
    bench.request(name, nodes, "{}");
    for _ in 0..4 {
        play_out(bench, &end);
        nodes.iter().for_each(|node| bench.report(node, json!({})));
        bench.run();
    }
    bench.pass("1m");
}

#[test]
fn a_large_batch_that_is_slow_is_held_since_pairs_have_other_figures() {
    let all = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];
    for expect in ["peerTolerance: 10%", "pastTolerance: 10%", "min: 90"] {
        let mut bench = with_test(4, &format!("expect: [{{measurement: bw, {expect}}}]"));
        all.iter().for_each(|node| bench.node(node, GPU_NODE));
        ["r1", "r2", "r3"].iter().for_each(|name| validate(&mut bench, name, &all, |_| measuring(100)));
        all[4..].iter().for_each(|node| bench.gpu_pod(node, &format!("spec: {{nodeName: '{node}'}}")));
        repair(&mut bench, &all[..4]);
        all[4..].iter().for_each(|node| bench.end_gpu_pod(node));
        assert_eq!(bench.batches(), ["a+b+c+d"]);
        assert_eq!(play_out(&mut bench, slow_with("a")), 1, "{expect}");
        assert_eq!(states(&mut bench, &all[..4]), ["Held/BatchFailed"; 4], "{expect}");
    }
}

#[test]
fn a_pair_that_misses_the_floor_of_a_larger_batch_names_nobody() {
    let mut bench = with_test(4, "expect: [{measurement: bw, min: 90}]");
    EIGHT.iter().for_each(|node| bench.node(node, GPU_NODE));
    validate(&mut bench, "good", &EIGHT, |_| measuring(100));
    validate(&mut bench, "r", &EIGHT[..4], |nodes| if nodes.len() == 4 { FAIL } else { measuring(60) });
    assert_eq!(["a", "b", "c", "d"].map(|node| bench.verdict(node)), ["Failed/BatchFailed"; 4]);
}

#[test]
fn a_rerun_with_too_few_peers_does_not_clear_a_node_of_a_slow_pair() {
    for (min_peers, state) in [(6, "Held/BatchFailed"), (5, "Waiting/AwaitingApproval")] {
        let mut bench =
            with_test(2, &format!("expect: [{{measurement: bw, peerTolerance: 10%, minPeers: {min_peers}}}]"));
        EIGHT.iter().for_each(|node| bench.node(node, GPU_NODE));
        validate(&mut bench, "good", &EIGHT[2..], |_| measuring(100));
        EIGHT[2..].iter().for_each(|node| bench.gpu_pod(node, &format!("spec: {{nodeName: '{node}'}}")));
        repair(&mut bench, &["a", "b"]);
        bench.end_round(slow_with("a"));
        bench.node("h", "metadata: {labels: {sickbay.dev/peer-group: other}}");
        bench.end_gpu_pod("c");
        play_out(&mut bench, slow_with("a"));
        assert_eq!(bench.state("a"), state, "minPeers: {min_peers}");
    }
}

#[test]
fn only_like_hardware_is_borrowed() {
    let small = "status: {capacity: {nvidia.com/gpu: '1'}, allocatable: {nvidia.com/gpu: '1'}}";
    let no_group = "metadata: {labels: {sickbay.dev/peer-group: null}}";
    for (everywhere, unlike) in [("{}", "metadata: {labels: {sickbay.dev/peer-group: t4}}"), (no_group, small)] {
        let mut bench = with_test(2, "");
        bench.busy_nodes(["a", "like", "unlike"]);
        ["a", "like", "unlike"].iter().for_each(|node| bench.node(node, everywhere));
        bench.node("unlike", unlike);
        bench.end_gpu_pod("unlike");
        repair(&mut bench, &["a"]);
        assert_eq!(bench.state("a"), "Validating/TooFewNodes");
        bench.end_gpu_pod("like");
        assert_eq!(bench.batches(), ["a+like"]);
    }
}

#[test]
fn a_lone_node_is_named_only_beside_a_partner_that_has_passed() {
    for (have_passed, state) in [(false, "Held/BatchFailed"), (true, "Waiting/AwaitingApproval")] {
        let mut bench = with_test(2, "");
        EIGHT.iter().for_each(|node| bench.node(node, GPU_NODE));
        if have_passed {
            validate(&mut bench, "good", &EIGHT[4..], |_| PASS);
        }
        repair(&mut bench, &["a"]);
        assert_eq!(play_out(&mut bench, |_| FAIL), 2);
        bench.pass("2h");
        assert_eq!(bench.state("a"), state);
    }
}

#[test]
fn partners_that_give_way_use_up_the_queue_timeout_and_not_the_retries() {
    let mut bench = with_test(2, "");
    EIGHT.iter().for_each(|node| bench.node(node, GPU_NODE));
    repair(&mut bench, &["a"]);
    let mut jobs = Vec::new();
    for _ in 0..5 {
        jobs.push(bench.result("a").tests[0].launch.clone().unwrap().job);
        let partner = bench.under_test().remove(1);
        bench.gpu_pod(&partner, &format!("spec: {{nodeName: '{partner}'}}"));
        bench.pass("30m");
    }
    jobs.dedup();
    assert_eq!((jobs.len(), bench.state("a").as_str()), (5, "Held/ValidationNotRun"));
}

#[test]
fn a_partner_on_which_the_test_cannot_run_is_asked_last() {
    let mut bench = with_test(2, "");
    ["a", "p", "q"].iter().for_each(|node| bench.node(node, GPU_NODE));
    repair(&mut bench, &["a"]);
    let first = bench.under_test().remove(1);
    bench.end_round(|_| (127, "not found".into()));
    bench.pass("31s");
    assert_eq!(bench.batches(), [if first == "p" { "a+q" } else { "a+p" }]);
}

#[test]
fn an_idle_test_borrows_only_nodes_that_have_been_free_for_as_long_as_its_own() {
    let mut bench = Bench::new("validation: {tests: [{name: t, image: i, nodes: 2}], idle: {maxConcurrent: 1}}");
    bench.node("a", GPU_NODE);
    bench.busy_nodes(["p"]);
    bench.pass("5m");
    bench.end_gpu_pod("p");
    bench.pass("10m");
    assert_eq!((bench.verdict("a").as_str(), bench.batches()), ("Running/TooFewNodes", vec![]));
    bench.pass("5m");
    assert_eq!(bench.batches(), ["a+p"]);
}

#[test]
fn a_batch_of_three_or_a_cordoned_rack_with_no_spare_node_blames_no_sound_node() {
    let mut bench = with_test(3, "");
    bench.busy_nodes(["a", "b", "c"]);
    repair(&mut bench, &["a", "b", "c"]);
    play_out(&mut bench, failing_on("a"));
    bench.pass("2h");
    assert_eq!(states(&mut bench, &["a", "b", "c"]), ["Held/BatchFailed"; 3]);

    let mut bench = with_test(8, "");
    for node in EIGHT {
        [GPU_NODE, "spec: {unschedulable: true}"].iter().for_each(|changes| bench.node(node, changes));
    }
    validate(&mut bench, "r", &EIGHT, failing_on("c"));
    bench.pass("2h");
    let unpassed: Vec<_> = EIGHT.iter().map(|it| bench.verdict(it)).filter(|it| it != "Passed/Passed").collect();
    assert_eq!((unpassed, bench.verdict("c").as_str()), (vec!["Failed/BatchFailed".into(); 2], "Failed/BatchFailed"));
}

#[test]
fn a_partner_whose_batch_failed_is_due_for_its_own_idle_test() {
    let mut bench = Bench::new("{}");
    ["a", "p", "q", "r"].iter().for_each(|node| bench.node(node, GPU_NODE));
    bench.policy("validation: {tests: [{name: t, image: i, nodes: 2}], idle: {idleFor: 0s}}");
    bench.run();
    play_out(&mut bench, |_| PASS);
    bench.pass("1h");
    assert_eq!(bench.under_test(), [""; 0]);
    bench.request("asked", &["a"], "{}");
    let partner = bench.under_test().remove(1);
    bench.end_round(|_| FAIL);
    assert!(bench.fleet.requests.all().any(|it| it.spec.idle && it.awaits(&partner)));
    play_out(&mut bench, |_| PASS);
    bench.report("a", json!({}));
    bench.pass("1h");
    assert_eq!(bench.under_test(), [""; 0]);
}
