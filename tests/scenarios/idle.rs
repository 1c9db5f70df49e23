//! Idle tests on the real scheduler, and their figures.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;
use sickbay_api::{keys::TESTED_AT_LABEL, quarantine::Phase, validation_request::Verdict};
use sickbay_tests::{eventually, history::version};

use crate::support::{
    terminal::{run, until_it_says},
    *,
};

const TEST: &str = "tests: [{name: burn, image: example.test/burn:1, allGPUs: true}]";
const AT_ONCE: &str = "idle: {idleFor: 0s, maxConcurrent: 100%}";

fn has_given_way(node: &TestNode) -> bool {
    let is_it = |it: &Arc<sickbay_api::ValidationRequest>| {
        it.node(&node.name).is_some_and(|it| it.verdict == Verdict::NotRun && it.reason == "GaveWay")
    };
    node.requests().iter().any(is_it)
}

fn was_preempted(scenario: &Scenario, pod: &Pod) -> bool {
    let versions = scenario.cluster.pods.versions(|it| it.uid() == pod.uid());
    let mut conditions = versions.iter().flat_map(|pod| &pod.status).flat_map(|it| it.conditions.iter().flatten());
    conditions.any(|condition| condition.reason.as_deref() == Some("PreemptionByScheduler"))
}

fn is_tested(node: &TestNode) -> bool {
    node.node().labels().contains_key(TESTED_AT_LABEL)
}

#[test]
fn the_scheduler_preempts_one_idle_test_for_a_job_and_a_job_can_ask_for_a_tested_node() {
    let scenario = Scenario::new("preempted", &format!("validation: {{{TEST}}}"));
    let nodes = scenario.nodes(&["a", "b"].map(|name| (name, json!({}))));
    nodes.iter().for_each(|node| node.behaviour().holds_tests = true);
    scenario.edit_policy(&format!("validation: {{{AT_ONCE}}}"));
    let tests: Vec<_> = nodes.iter().map(TestNode::await_test).collect();

    let anywhere = "nodeSelector: {place: null, scenario: preempted}";
    let gpu = "containers: [{name: work, image: example.test/work:1, resources: {limits: {nvidia.com/gpu: 1}}}]";
    scenario.run_pod("job", &nodes[0], &format!("spec: {{{anywhere}, {gpu}}}"));
    let place = |pod: &str| scenario.pod(pod).unwrap().spec.clone().unwrap().node_name.unwrap();
    let (taken, spared) = if place("job") == nodes[0].name { (0, 1) } else { (1, 0) };
    eventually("the test to give way", || has_given_way(&nodes[taken]));
    assert!(was_preempted(&scenario, &tests[taken]));

    let recently =
        format!("{{key: {TESTED_AT_LABEL}, operator: Gt, values: ['{}']}}", jiff::Timestamp::now().as_second() - 60);
    let required = format!(
        "requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{{matchExpressions: [{recently}]}}]}}"
    );
    scenario.add_pod(
        "choosy",
        &nodes[0],
        &format!("spec: {{{anywhere}, {gpu}, affinity: {{nodeAffinity: {{{required}}}}}}}"),
    );
    nodes[spared].behaviour().holds_tests = false;
    scenario.await_running("choosy");
    assert_eq!(place("choosy"), nodes[spared].name);
    assert!(!has_given_way(&nodes[spared]) && !is_tested(&nodes[taken]));
    nodes.iter().for_each(TestNode::assert_never_isolated);
}

#[test]
fn an_idle_test_that_holds_a_claim_gives_way_to_a_job_by_itself() {
    let scenario = Scenario::new("yielding", &format!("validation: {{draDriver: gpu.nvidia.com, {TEST}}}"));
    let node = scenario.node("a");
    node.behaviour().holds_tests = true;
    node.publish_gpus();
    let has_plugin = |node: &k8s_openapi::api::core::v1::Node| {
        node.status.clone().unwrap().capacity.unwrap()["nvidia.com/gpu"].0 != "0"
    };
    node.await_node("the device plugin to go", |node| !has_plugin(node));
    scenario.edit_policy(&format!("validation: {{{AT_ONCE}}}"));
    let test = node.await_test();
    assert_eq!(scenario.cluster.devices_of(&test).len(), 8);

    scenario.run_pod("job", &node, &scenario.cluster.offer_claims("yielding").to_string());
    eventually("the test to give way", || has_given_way(&node));
    assert!(!was_preempted(&scenario, &test) && !is_tested(&node) && node.sessions().is_empty());
    until_it_says(&scenario.cluster, &format!("explain {}", node.name), "pod yielding/job waits for a GPU");
}

#[test]
fn a_node_15_percent_slower_than_ten_peers_is_isolated_and_a_fleet_that_is_all_that_slow_is_not() {
    let test = |image: &str| {
        let expect = "[{measurement: bandwidth, peerTolerance: 10%}]";
        format!("tests: [{{name: copy, image: 'example.test/{image}:1', expect: {expect}}}]")
    };
    let scenario = Scenario::new("slow", &format!("{{mode: Isolate, validation: {{{}}}}}", test("first")));
    let names = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k"];
    let nodes = scenario.nodes(&names.map(|name| (name, json!({"sickbay.dev/peer-group": "slow"}))));
    let measure = |nodes: &[TestNode], value: u32| {
        nodes.iter().for_each(|node| node.behaviour().test_message = format!("measure bandwidth {value} GB/s\n"));
    };
    measure(&nodes, 85);
    scenario.edit_policy(&format!("validation: {{{AT_ONCE}}}"));
    nodes.iter().for_each(|node| eventually("a pass", || is_tested(node)));

    // Until a node is due again, the tested fleet causes no write.
    let recorded =
        |node: &TestNode| scenario.cluster.healths.get(&node.name).filter(|it| it.current_report().is_some());
    nodes
        .iter()
        .for_each(|node| eventually("its figure", || recorded(node).is_some_and(|it| it.spec.measurements.len() == 1)));
    let written = || {
        scenario.await_controller_idle();
        let of_node = |node: &TestNode| {
            let requests: Vec<_> = node.requests().iter().map(|request| version(request.as_ref())).collect();
            (requests, recorded(node).unwrap().metadata.generation, node.node().labels().clone())
        };
        nodes.iter().map(of_node).collect::<Vec<_>>()
    };
    assert_eq!(written(), written());
    assert!(nodes.iter().all(|node| node.sessions().is_empty()));

    // With another image the figures start afresh.
    measure(&nodes[1..], 100);
    scenario.edit_policy(&format!("validation: {{{}}}", test("second")));
    run(&scenario.cluster, "validate -l scenario=slow --quarantine-on-failure --yes --wait").says(1, &["15.0% below"]);
    nodes[0].await_reason(Phase::Held, "RepairNotEnabled");
    nodes[0]
        .await_node("its taint, and no label", |it| is_quarantined(it) && !it.labels().contains_key(TESTED_AT_LABEL));
    nodes[1..].iter().for_each(TestNode::assert_never_isolated);
    let shown = until_it_says(&scenario.cluster, &format!("explain {}", nodes[0].name), "-15.0% on 100, median of");
    shown.says(1, &["is quarantined", "bandwidth is 85 GB/s, 15.0% below the median"]);
}
