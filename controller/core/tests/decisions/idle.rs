//! Tests of idle nodes: who goes when, what they give way to, and what follows a failure.

use serde_json::json;
use sickbay_core::{
    attention::{self, Clock},
    decide,
    fleet::{Input, Subject, store::Update},
};

use crate::{bench::*, lab::*};

const WAITING: &str = "status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}";

fn policy(idle: &str, more: &str) -> String {
    let tests = "[{name: t, image: i, allGPUs: true}, {name: long, image: i}]";
    format!("{{validation: {{tests: {tests}, idle: {{tests: [t], idleFor: 15m, {idle}}}}}, {more}}}")
}

/// Nodes that have been idle for long enough.
fn fleet(nodes: &[&str], idle: &str, more: &str) -> Bench {
    let mut bench = Bench::new(&policy(idle, more));
    nodes.iter().for_each(|node| bench.node(node, GPU_NODE));
    bench.pass("15m");
    bench
}

fn failed_twice(more: &str) -> Bench {
    let mut bench = fleet(&["a"], "", more);
    (0..2).for_each(|_| bench.end_round(|_| FAIL));
    bench
}

fn listed(bench: &Bench) -> Vec<String> {
    let entries = attention::list(&bench.fleet, bench.now, Clock::Ours);
    entries.iter().map(|entry| format!("{} {}", entry.node, entry.concern.kind())).collect()
}

#[test]
fn the_longest_untested_idle_node_goes_first_within_the_cap() {
    let mut bench = Bench::new(&policy("maxConcurrent: 2", ""));
    for (node, days_ago) in [("a", Some(2)), ("b", Some(3)), ("c", None), ("d", Some(0)), ("busy", Some(9))] {
        bench.node(node, GPU_NODE);
        let label = days_ago.map(|days| (bench.now.as_second() - days * 86_400).to_string());
        bench.node(node, &json!({"metadata": {"labels": {"sickbay.dev/tested-at": label}}}).to_string());
    }
    bench.gpu_pod("job", "spec: {nodeName: busy}");
    bench.pass("14m");
    assert_eq!(bench.under_test(), [""; 0], "an autoscaler may yet want to remove them");
    bench.pass("1m");
    assert_eq!(bench.under_test(), ["b", "c"]);
    bench.end_round(|_| PASS);
    assert_eq!((bench.under_test(), bench.tested_at("c")), (vec!["a".into()], Some(bench.now.as_second())));
    assert_eq!(bench.result("c").tests.len(), 1);
    bench.end_round(|_| PASS);
    bench.end_gpu_pod("job");
    assert_eq!(bench.under_test(), [""; 0]);
    bench.pass("15m");
    assert_eq!(bench.under_test(), ["busy"]);
}

#[test]
fn a_tested_fleet_sleeps_until_a_node_is_due_and_keeps_one_request_for_each() {
    let mut bench = fleet(&["a", "b"], "every: 1h, maxConcurrent: 100%", "");
    for _ in 0..3 {
        bench.end_round(|_| PASS);
        let due_at = bench.now + std::time::Duration::from_hours(1);
        assert_eq!(decide(&bench.fleet, &Subject::IdleTests("p".into()), bench.now).wake, Some(due_at));
        assert_eq!(bench.fleet.requests.all().count(), 2);
        bench.restart();
        let calls = bench.calls.len();
        bench.pass("59m");
        assert_eq!((bench.under_test().len(), bench.calls.len()), (0, calls));
        bench.pass("1m");
        assert_eq!(bench.under_test(), ["a", "b"]);
    }
    assert_eq!(bench.events, [""; 0]);
}

#[test]
fn the_pod_is_preemptible_and_goes_through_the_scheduler_whatever_its_template_says() {
    let template = "{spec: {priorityClassName: high, terminationGracePeriodSeconds: 600}}";
    let mut bench = Bench::new(&format!(
        "validation: {{tests: [{{name: t, image: i, podTemplate: {template}}}], idle: {{idleFor: 0s}}}}"
    ));
    bench.node("a", GPU_NODE);
    bench.run();
    let pod = &bench.objects["Job"]["spec"]["template"];
    let spec = &pod["spec"];
    assert_eq!(
        json!([spec["priorityClassName"], spec["terminationGracePeriodSeconds"], spec["nodeName"]]),
        json!(["sickbay-preemptible", 1, null])
    );
    assert_eq!(pod["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"], "true");
}

#[test]
fn a_test_gives_way_to_anything_else_that_wants_the_node_and_none_starts_meanwhile() {
    type Claim = fn(&mut Bench);
    let claims: [(&str, Claim); 10] = [
        ("uses the node's GPUs", |it| it.gpu_pod("job", "spec: {nodeName: a}")),
        ("pod work/job waits", |it| it.gpu_pod("job", WAITING)),
        ("pod work/job waits", |it| {
            it.gpu_pod("job", &format!("{{spec: {{containers: [], resourceClaims: [{{}}]}}, {WAITING}}}"))
        }),
        ("has a session", |it| it.maintain("a")),
        ("has a session", |it| it.fault("a", "{}")),
        ("about to be removed", |it| {
            it.node("a", "spec: {taints: [{key: DeletionCandidateOfClusterAutoscaler, effect: PreferNoSchedule}]}")
        }),
        ("cordoned", |it| it.node("a", "spec: {unschedulable: true}")),
        ("taint", |it| it.node("a", "spec: {taints: [{key: firmware, effect: NoSchedule}]}")),
        ("excluded", |it| it.node("a", "metadata: {labels: {sickbay.dev/exclude: 'true'}}")),
        ("no longer needed", |it| it.policy("validation: {tests: [{name: t, image: i}]}")),
    ];
    for (words, claim) in claims {
        let mut bench = fleet(&["a"], "", "");
        assert_eq!(bench.under_test(), ["a"]);
        claim(&mut bench);
        bench.run();
        assert_eq!(bench.verdict("a"), "NotRun/GaveWay", "{words}");
        assert!(bench.result("a").message.contains(words), "{}", bench.result("a").message);
        bench.pass("16m");
        assert_eq!((bench.under_test().len(), bench.tested_at("a")), (0, None), "{words}");
    }
}

#[test]
fn a_test_goes_on_beside_a_pod_that_could_not_use_its_node() {
    let nominated = "status: {nominatedNodeName: b, conditions: [{type: PodScheduled, reason: Unschedulable}]}";
    for pod in [
        format!("{{spec: {{nodeSelector: {{pool: other}}}}, {WAITING}}}"),
        format!("{{spec: {{containers: [{{resources: {{limits: {{nvidia.com/gpu: '16'}}}}}}]}}, {WAITING}}}"),
        format!("{{spec: {{containers: []}}, {WAITING}}}"),
        "status: {conditions: [{type: PodScheduled, reason: SchedulingGated}]}".into(),
        "spec: {nodeName: a, containers: []}".into(),
        nominated.into(),
    ] {
        let mut bench = fleet(&["a"], "", "");
        bench.gpu_pod("job", &pod);
        assert_eq!(bench.under_test(), ["a"], "{pod}");
    }
}

#[test]
fn a_preempted_test_is_no_verdict_and_is_tried_again_later() {
    let mut bench = fleet(&["a"], "", "");
    bench.end_round(|_| FAIL);
    bench.preempt_tests();
    assert_eq!(
        (bench.verdict("a").as_str(), bench.with_sessions(), listed(&bench)),
        ("NotRun/GaveWay", vec![], vec![])
    );
    bench.pass("15m");
    assert_eq!(bench.under_test(), ["a"]);
}

#[test]
fn idle_tests_take_no_slot_from_other_requests_and_give_up_their_node() {
    let mut bench = Bench::new("validation: {maxConcurrent: 1, tests: [{name: t, image: i}], idle: {idleFor: 0s}}");
    ["a", "b"].iter().for_each(|node| bench.node(node, GPU_NODE));
    bench.run();
    bench.request("on-b", &["b"], "{}");
    assert_eq!(bench.under_test(), ["a", "b"]);
    bench.request("on-a", &["a"], "{}");
    assert!(bench.fleet.requests.all().any(|it| it.spec.idle && it.node("a").is_some_and(|it| it.reason == "GaveWay")));
}

#[test]
fn one_failure_is_forgiven_and_a_second_opens_a_session_whatever_the_rule_sets_say() {
    let mut bench = fleet(&["a"], "", "");
    [FAIL, PASS].iter().for_each(|end| bench.end_round(|_| end.clone()));
    assert_eq!((bench.verdict("a").as_str(), bench.with_sessions()), ("Passed/Passed", vec![]));

    let mut bench = failed_twice("ruleSets: [{name: none, match: fault.code == 1, taint: {key: ours}, tests: []}]");
    assert_eq!((bench.state("a").as_str(), bench.taints("a")), ("Repairing/Reboot", vec!["ours:NoSchedule".into()]));
    assert_eq!(bench.fleet.sessions.get("a-1").unwrap().cause(), "test t");
    bench.reboot("a", json!({}));
    (0..2).for_each(|_| bench.end_round(|_| PASS));
    bench.report("a", json!({}));
    bench.pass("1h");
    assert_eq!(
        (bench.state("a").as_str(), bench.with_sessions().len(), listed(&bench)),
        ("Closed/Validated", 1, vec![])
    );
    assert!(bench.tested_at("a").is_some() && bench.under_test().is_empty());
}

#[test]
fn a_failed_test_keeps_to_the_mode_and_the_limits() {
    for (more, state, kind) in [
        ("mode: Observe", "Pending/Observing", "a InService"),
        ("mode: Isolate", "Held/RepairNotEnabled", "a NeedsPerson"),
        ("limits: {maxQuarantined: 0}", "Pending/QuarantineLimit", "a InService"),
    ] {
        let mut bench = failed_twice(more);
        bench.reboot("a", json!({}));
        assert_eq!(
            (bench.state("a").as_str(), listed(&bench), bench.with_sessions().len()),
            (state, vec![kind.into()], 1)
        );
    }
}

#[test]
fn a_release_dismisses_the_failure_until_the_node_fails_again() {
    let mut bench = failed_twice("mode: Isolate");
    bench.ask("a", "release: Now");
    bench.pass("23h");
    assert_eq!((bench.taints("a").len(), listed(&bench), bench.under_test().len()), (0, vec![], 0));
    bench.pass("1h");
    (0..2).for_each(|_| bench.end_round(|_| FAIL));
    assert_eq!(bench.with_sessions(), ["a", "a"]);
}

#[test]
fn a_failure_takes_the_label_away() {
    let mut bench = fleet(&["a"], "", "mode: Observe");
    bench.end_round(|_| PASS);
    bench.pass("24h");
    (0..2).for_each(|_| bench.end_round(|_| FAIL));
    assert_eq!(bench.tested_at("a"), None);
}

#[test]
fn a_test_that_fails_everywhere_takes_out_only_the_first_node_even_once_it_is_fixed() {
    let mut bench = fleet(&["a", "b", "c", "d"], "maxConcurrent: 1", "mode: Isolate");
    (0..8).for_each(|_| bench.end_round(|_| FAIL));
    assert_eq!((bench.with_sessions(), bench.policy_status().suspects.len()), (vec!["a"], 1));
    bench.pass("1h");
    bench.end_round(|_| PASS);
    assert_eq!((bench.with_sessions(), bench.policy_status().suspects.len()), (vec!["a"], 0));
}

#[test]
fn two_bad_nodes_in_a_row_are_both_taken_out_once_another_has_passed() {
    let mut bench = fleet(&["a", "b"], "maxConcurrent: 1", "mode: Isolate");
    (0..4).for_each(|_| bench.end_round(|_| FAIL));
    assert_eq!(bench.with_sessions(), ["a"]);
    bench.node("c", GPU_NODE);
    bench.pass("1h");
    (0..3).for_each(|_| bench.end_round(failing_on("b")));
    bench.pass("1h");
    (0..2).for_each(|_| bench.end_round(failing_on("b")));
    assert_eq!(bench.with_sessions(), ["a", "b"]);
}

#[test]
fn tests_that_cannot_run_are_a_warning_of_the_policy_and_are_tried_hourly() {
    let mut bench = fleet(&["a"], "", "");
    bench.end_round(|_| (127, "sh: burn: not found".into()));
    let warning =
        |bench: &Bench| bench.policy_status().conditions.into_iter().find(|it| it.type_ == "Warning").unwrap();
    assert!(warning(&bench).reason == "IdleTestsNotRun" && warning(&bench).message.contains("burn: not found"));
    bench.pass("59m");
    assert!(bench.under_test().is_empty());
    bench.pass("1m");
    bench.end_round(|_| PASS);
    assert_eq!((warning(&bench).status.as_str(), bench.with_sessions()), ("False", vec![]));
}

#[test]
fn a_persons_request_opens_a_session_only_if_it_asks_to() {
    for (spec, sessions) in [("{}", 0), ("quarantineOnFailure: true", 1)] {
        let mut bench = Bench::new("validation: {tests: [{name: t, image: i}]}");
        bench.node("a", GPU_NODE);
        bench.request("r", &["a"], spec);
        bench.end_round(|_| FAIL);
        assert_eq!((bench.under_test().len(), bench.with_sessions().len()), (sessions, 0));
        bench.end_round(|_| FAIL);
        assert_eq!((bench.with_sessions().len(), bench.fleet.gpu_resources_to_watch().len()), (sessions, 0));
    }
}

#[test]
fn a_node_that_has_rebooted_since_its_failure_is_tested_and_not_rebooted_again() {
    let mut bench = failed_twice("limits: {maxQuarantined: 0}");
    bench.reboot("a", json!({}));
    bench.policy(&policy("", ""));
    bench.run();
    assert_eq!((bench.state("a").as_str(), bench.session("a").unwrap().repairs.len()), ("Validating/Starting", 0));
}

#[test]
fn several_bad_nodes_are_all_taken_out_if_another_passes_during_their_second_runs() {
    let mut bench = fleet(&["a", "b", "c", "d"], "maxConcurrent: 100%", "mode: Isolate");
    ["a", "b", "c"].iter().for_each(|node| bench.end_test(node, false));
    bench.end_test("d", true);
    bench.end_round(|_| FAIL);
    assert_eq!(bench.with_sessions(), ["a", "b", "c"]);
}

#[test]
fn no_node_is_rebooted_when_all_that_are_tested_together_fail() {
    let mut bench = fleet(&["a", "b", "c", "d"], "maxConcurrent: 100%", "");
    (0..2).for_each(|_| bench.end_round(|_| FAIL));
    assert!(["a", "b", "c", "d"].iter().all(|node| bench.health(node)["spec"]["order"].is_null()));
}

#[test]
fn a_test_that_breaks_during_a_rolling_run_takes_out_only_the_first_node() {
    let names: Vec<_> = (0..12).map(|index| format!("n{index:02}")).collect();
    let mut bench = fleet(&names.iter().map(String::as_str).collect::<Vec<_>>(), "maxConcurrent: 5", "");
    bench.pass("1m");
    bench.end_test("n00", true);
    bench.pass("1m");
    for _ in 0..6 {
        bench.under_test().iter().for_each(|node| bench.end_test(node, false));
    }
    assert_eq!((bench.with_sessions(), bench.policy_status().suspects.len()), (vec!["n01"], 1));
}

#[test]
fn a_release_lasts_until_the_node_is_due_even_if_that_is_days_away() {
    let mut bench = fleet(&["a"], "every: 7d", "mode: Isolate");
    (0..2).for_each(|_| bench.end_round(|_| FAIL));
    bench.ask("a", "release: Now");
    for _ in 0..6 {
        bench.pass("1d");
        assert_eq!(bench.under_test(), [""; 0]);
    }
    bench.pass("1d");
    assert_eq!(bench.under_test(), ["a"]);
    bench.end_round(|_| PASS);
    bench.policy("validation: {tests: [{name: t, image: i}]}");
    bench.pass("1d");
    assert_eq!(bench.fleet.requests.all().count(), 0);
}

#[test]
fn a_failure_beside_a_job_that_has_the_gpus_opens_no_session() {
    let gpu = "spec: {containers: [{resources: {limits: {nvidia.com/gpu: '1'}}}]}";
    for (pod, verdict, sessions) in [(gpu, "NotRun/TestCouldNotRun", 0), ("{}", "Failed/TestFailed", 1)] {
        let mut bench = Bench::new("validation: {tests: [{name: t, image: i, expect: [{measurement: bw, min: 90}]}]}");
        bench.node("a", GPU_NODE);
        bench.pod("a", pod);
        bench.request("r", &["a"], "quarantineOnFailure: true");
        for _ in 0..3 {
            bench.end_round(|_| (0, "measure bw 50".into()));
            bench.pass("31s");
        }
        assert_eq!((bench.verdict("a").as_str(), bench.with_sessions().len()), (verdict, sessions));
    }
}

#[test]
fn a_test_that_could_not_run_wakes_its_policy_and_is_tried_again_once_it_is_edited() {
    let mut bench = fleet(&["a"], "", "");
    bench.end_round(|_| (127, "sh: burn: not found".into()));
    let request = bench.fleet.requests.all().next().unwrap().clone();
    let woken = bench.fleet.apply(Input::Request(Update::Gone(request.clone())), bench.now);
    assert!(woken.contains(&Subject::Policy("p".into())));
    bench.put(Input::Request, json!(request.as_ref()));
    bench.pass("1m");
    assert_eq!(bench.under_test(), [""; 0]);
    bench.policy(&policy("", "").replace("image: i", "image: fixed"));
    bench.run();
    assert_eq!(bench.under_test(), ["a"]);
}
