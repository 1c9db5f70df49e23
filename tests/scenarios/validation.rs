//! ValidationRequests, standing alone and in sessions.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};
use sickbay_api::{
    ValidationRequest,
    keys::{QUARANTINE_TAINT, REQUEST_LABEL},
    quarantine::Phase,
    validation_request::{NodeValidation, RequestPhase, Verdict},
};
use sickbay_tests::{
    cluster::{Cluster, NAMESPACE, object, sickbay},
    eventually,
    history::version,
    machine::xid,
};

use crate::support::*;

fn request(scenario: &Scenario, name: &str, nodes: &[&str], tests: &[&str]) -> Value {
    let mut request = sickbay("ValidationRequest", &format!("{}-{name}", scenario.name));
    let nodes: Vec<_> = nodes.iter().map(|name| json!({"name": name})).collect();
    request["spec"] = json!({"nodes": nodes, "tests": tests});
    scenario.cluster.apply(&request);
    request
}

fn latest(scenario: &Scenario, request: &Value) -> Option<Arc<ValidationRequest>> {
    scenario.cluster.requests.get(request["metadata"]["name"].as_str().unwrap())
}

#[track_caller]
fn finished(scenario: &Scenario, request: &Value) -> (RequestPhase, Vec<NodeValidation>) {
    let status =
        eventually("the request to finish", || latest(scenario, request).filter(|it| it.is_finished())?.status.clone());
    (status.phase, status.nodes)
}

#[track_caller]
fn await_reason(scenario: &Scenario, request: &Value, node: &TestNode, reason: &str) -> String {
    eventually(reason, || {
        Some(latest(scenario, request)?.node(&node.name).filter(|it| it.reason == reason)?.message.clone())
    })
}

fn variable(pod: &Pod, name: &str) -> String {
    let mut variables = pod.spec.as_ref().unwrap().containers[0].env.iter().flatten();
    variables.find(|variable| variable.name == name).unwrap().value.clone().unwrap()
}

#[test]
fn a_request_gives_each_node_its_verdict_and_lifts_the_gate_only_on_a_pass() {
    let scenario = Scenario::new("asked", "{}");
    let long = format!("{}.{}.example.test", "n".repeat(50), "o".repeat(60));
    let nodes = scenario.nodes(&[(&long, json!({})), ("bad", json!({}))]);
    for node in &nodes {
        node.taint(GATE, "true");
        node.cordon(true);
    }
    nodes[1].behaviour().test_exits.push_back(3);
    let asked = request(&scenario, "both", &[&nodes[0].name, &nodes[1].name], &[]);
    let (phase, results) = finished(&scenario, &asked);
    assert_eq!(
        (phase, results[0].verdict, results[1].verdict),
        (RequestPhase::Failed, Verdict::Passed, Verdict::Failed)
    );
    assert!(!has_taint(&nodes[0].node(), GATE) && is_cordoned(&nodes[0].node()) && has_taint(&nodes[1].node(), GATE));
    assert!(
        scenario
            .cluster
            .try_patch(&asked, &json!({"spec": {"tests": ["other"]}}))
            .unwrap_err()
            .to_string()
            .contains("immutable")
    );

    scenario.edit_policy("validation: {schedulingGate: {cordon: {remove: true}}}");
    assert_eq!(
        finished(&scenario, &request(&scenario, "again", &[&nodes[1].name], &["smoke"])).0,
        RequestPhase::Succeeded
    );
    assert!(!has_taint(&nodes[1].node(), GATE) && !is_cordoned(&nodes[1].node()) && nodes[1].sessions().is_empty());

    let (_, results) = finished(&scenario, &request(&scenario, "typo", &[&nodes[1].name], &["smok"]));
    assert_eq!((results[0].verdict, results[0].reason.as_str()), (Verdict::NotRun, "UnknownTest"));
    scenario.cluster.delete(&asked);
    eventually("its Jobs to go with it", || nodes[0].test_pods().is_empty());
}

#[test]
fn someone_elses_request_never_lifts_a_taint_that_a_session_holds() {
    let gate = format!("[{{key: {QUARANTINE_TAINT}, remove: true}}, {{key: {GATE}, remove: true}}]");
    let scenario = Scenario::new("bypass", &format!("validation: {{schedulingGate: {{taints: {gate}}}}}"));
    let node = scenario.node("a");
    node.taint(GATE, "");
    node.behaviour().test_exits.push_back(1);
    node.log(&xid(79));
    node.await_reason(Phase::Held, "TestFailed");
    assert_eq!(finished(&scenario, &request(&scenario, "mine", &[&node.name], &[])).0, RequestPhase::Succeeded);
    assert!(!has_taint(&node.node(), GATE));
    node.assert_isolated_without_a_gap();
}

#[test]
fn tests_wait_for_the_gpus_and_then_take_them_all() {
    let test = "{name: burn, allGPUs: true, retries: 1, podTemplate: {metadata: {labels: {team: hw}}, spec: {containers: [{name: burn, image: example.test/burn:1, args: [--hard]}]}}}";
    let scenario = Scenario::new("gpus", &format!("validation: {{tests: [{test}]}}"));
    let node = scenario.node("a");
    node.behaviour().stays_down = true;
    node.log(&xid(79));
    eventually("the reboot", || !node.is_up());
    *node.behaviour() =
        sickbay_tests::machine::Behaviour { hides_gpus: true, test_exits: [1].into(), ..Default::default() };
    let waiting = node.await_reason(Phase::Validating, "GPUsNotAllocatable");
    assert!(waiting.deadline.is_some() && waiting.message.contains("0 of at least 8") && node.test_pods().is_empty());

    node.behaviour().hides_gpus = false;
    node.assert_recovered(1);
    let pods = node.test_pods();
    let container = &pods[0].spec.as_ref().unwrap().containers[0];
    assert_eq!(container.resources.as_ref().unwrap().limits.as_ref().unwrap()["nvidia.com/gpu"].0, "8");
    assert_eq!(
        (pods.len(), pods[0].labels()["team"].as_str(), &container.args),
        (2, "hw", &Some(vec!["--hard".into()]))
    );
}

#[test]
fn tests_wait_for_a_dra_driver_to_publish_devices() {
    let scenario = Scenario::new("dra", "validation: {draDriver: gpu.nvidia.com}");
    let node = scenario.node("a");
    let asked = request(&scenario, "a", &[&node.name], &[]);
    assert!(await_reason(&scenario, &asked, &node, "GPUsNotAllocatable").contains("publishes no device"));
    let mut slice = object("resource.k8s.io/v1", "ResourceSlice", &node.name);
    let pool = json!({"name": node.name, "generation": 1, "resourceSliceCount": 1});
    slice["spec"] =
        json!({"driver": "gpu.nvidia.com", "nodeName": node.name, "pool": pool, "devices": [{"name": "gpu-0"}]});
    scenario.cluster.apply(&slice);
    assert_eq!(finished(&scenario, &asked).0, RequestPhase::Succeeded);
}

#[test]
fn a_test_that_cannot_run_is_retried_and_held_but_causes_no_repair() {
    let changes = "
repair: {steps: [{action: Reboot}, {action: Reboot}]}
validation: {startTimeout: 3s, startRetries: 1, tests: [{name: smoke, image: example.test/missing:1}]}";
    let scenario = Scenario::new("unpulled", changes);
    let node = scenario.node("a");
    node.log(&xid(79));
    let held = node.await_reason(Phase::Held, "ValidationNotRun");
    assert!(held.message.contains("did not start within 3s"), "{}", held.message);
    eventually("both launches to be counted", || {
        node.requests()[0].node(&node.name).unwrap().tests[0].failed_starts == 2
    });
    eventually("the stray Jobs to go", || node.test_pods().is_empty());
    assert_eq!(node.reboot_commands(), 1);
    node.assert_isolated_without_a_gap();
}

#[test]
fn a_deleted_or_suspended_job_is_no_verdict_but_a_hung_test_is_a_failure() {
    let scenario = Scenario::new("hung", "validation: {startRetries: 0}");
    let node = scenario.node("a");
    node.behaviour().holds_tests = true;
    let verdict_after = |name: &str, interfere: &dyn Fn(&Value)| {
        let asked = request(&scenario, name, &[&node.name], &[]);
        await_reason(&scenario, &asked, &node, "Testing");
        let job = latest(&scenario, &asked).unwrap().node(&node.name).unwrap().tests[0].launch.clone().unwrap().job;
        interfere(&object("batch/v1", "Job", &format!("{NAMESPACE}/{job}")));
        finished(&scenario, &asked).1[0].verdict
    };
    assert_eq!(verdict_after("deleted", &|job| scenario.cluster.delete(job)), Verdict::NotRun);
    let suspend = |job: &Value| drop(scenario.cluster.patch(job, &json!({"spec": {"suspend": true}})));
    assert_eq!(verdict_after("suspended", &suspend), Verdict::NotRun);
    let shorten = |_: &Value| {
        scenario.edit_policy("validation: {tests: [{name: smoke, image: example.test/smoke:1, timeout: 1s}]}")
    };
    assert_eq!(verdict_after("slow", &shorten), Verdict::Failed);
}

#[test]
fn a_quota_only_delays_tests_and_the_fleet_wide_cap_holds() {
    let scenario = Scenario::on(Cluster::start(), "capped", "validation: {maxConcurrent: 2}");
    let nodes = scenario.nodes(&["a", "b", "c", "d"].map(|name| (name, json!({}))));
    let mut quota = object("v1", "ResourceQuota", &format!("{NAMESPACE}/no-jobs"));
    quota["spec"] = json!({"hard": {"count/jobs.batch": "0"}});
    scenario.cluster.apply(&quota);
    eventually("the quota to count", || scenario.cluster.get(&quota).unwrap()["status"].get("used").is_some());
    let asked: Vec<_> = nodes.iter().map(|node| request(&scenario, &node.name, &[&node.name], &[])).collect();
    eventually("two refusals and two in the queue", || {
        let messages: Vec<_> =
            nodes.iter().filter_map(|node| Some(node.requests().first()?.node(&node.name)?.message.clone())).collect();
        ["exceeded quota", "maxConcurrent"]
            .iter()
            .all(|text| messages.iter().filter(|message| message.contains(text)).count() == 2)
    });
    scenario.cluster.delete(&quota);
    asked.iter().for_each(|asked| assert_eq!(finished(&scenario, asked).0, RequestPhase::Succeeded));
    let is_testing =
        |request: &ValidationRequest| request.status.as_ref().is_some_and(|it| it.phase == RequestPhase::Running);
    assert_eq!(peak(&scenario.cluster.requests.versions(|_| true), is_testing), 2);
}

const PAIRED: &str = "validation: {borrowIdleNodes: false, tests: [{name: nccl, preset: Nccl, nodes: 2}]}";

#[test]
fn sessions_wait_for_each_other_to_run_a_test_of_two_nodes() {
    let scenario = Scenario::new("paired", PAIRED);
    let nodes = scenario.nodes(&[("a", json!({})), ("b", json!({}))]);
    nodes[0].log(&xid(79));
    nodes[0].await_reason(Phase::Validating, "TooFewNodes");
    nodes[1].behaviour().holds_tests = true;
    nodes[1].log(&xid(79));
    nodes[1].await_test();
    let done = |pod: &Arc<Pod>| pod.status.as_ref().unwrap().phase.as_deref() == Some("Succeeded");
    eventually("the first node's half", || nodes[0].test_pods().iter().any(done));
    nodes[1].behaviour().holds_tests = false;
    nodes.iter().for_each(|node| drop(node.assert_recovered(1)));

    let mut pods: Vec<_> = nodes.iter().map(|node| node.test_pods().remove(0)).collect();
    let last_half = scenario.cluster.pods.versions(|pod| pod.uid() == pods[1].uid()).into_iter().find(done).unwrap();
    assert!(nodes[0].taint_changes()[1] > version(last_half.as_ref()), "a node passed before its partner had");
    pods.sort_by_key(|pod| variable(pod, "SICKBAY_RANK"));
    let leader = format!("{}.sickbay-tests.{NAMESPACE}.svc", pods[0].spec.as_ref().unwrap().hostname.as_ref().unwrap());
    for (rank, pod) in pods.iter().enumerate() {
        let seen = ["SICKBAY_RANK", "SICKBAY_WORLD_SIZE", "SICKBAY_LEADER"].map(|name| variable(pod, name));
        assert_eq!(seen, [rank.to_string(), "2".into(), leader.clone()]);
    }
    assert!(scenario.cluster.get(&object("v1", "Service", &format!("{NAMESPACE}/sickbay-tests"))).is_some());
}

#[test]
fn a_batch_takes_in_the_leftover_node_and_too_few_never_pass() {
    let scenario = Scenario::new("batched", PAIRED);
    let nodes = scenario.nodes(&["a", "b", "c"].map(|name| (name, json!({}))));
    let (phase, _) =
        finished(&scenario, &request(&scenario, "all", &[&nodes[0].name, &nodes[1].name, &nodes[2].name], &[]));
    assert_eq!(
        (phase, variable(&nodes[2].test_pods()[0], "SICKBAY_WORLD_SIZE")),
        (RequestPhase::Succeeded, "3".into())
    );

    scenario.edit_policy("validation: {queueTimeout: 1s}");
    let (phase, results) = finished(&scenario, &request(&scenario, "alone", &[&nodes[0].name], &[]));
    assert_eq!(
        (phase, results[0].verdict, results[0].reason.as_str()),
        (RequestPhase::Failed, Verdict::NotRun, "TooFewNodes")
    );
}

#[test]
fn a_new_node_is_validated_before_its_first_workload() {
    let gate = format!("[{{key: {GATE}, remove: true, validateNewNodes: true}}]");
    let tests = "[{name: smi, preset: NvidiaSmi}, {name: dcgm, preset: DcgmDiag}]";
    let scenario =
        Scenario::new("joining", &format!("validation: {{tests: {tests}, schedulingGate: {{taints: {gate}}}}}"));
    let node = scenario.node("a");
    node.behaviour().holds_tests = true;
    node.taint(GATE, "");
    scenario.add_pod("first", &node, "{}");
    node.await_test();
    assert_eq!(scenario.cluster.get(&scenario.pod_target("first")).unwrap()["spec"].get("nodeName"), None);
    node.behaviour().holds_tests = false;
    scenario.await_running("first");
    assert!(node.sessions().is_empty() && node.requests().len() == 1 && node.test_pods().len() == 2);
}

#[test]
fn nvsentinels_success_counts_only_if_tests_ran_and_its_lifting_our_taint_cancels_nothing() {
    const API: &str = "nvsentinel.nvidia.com/v1alpha1";
    shared_cluster().add_crd(&loose_crd("nvsentinel.nvidia.com", "ValidationRequest", "Cluster"));
    let scenario =
        Scenario::new("outside", "validation: {startRetries: 0, tests: [{name: theirs, nvsentinel: {tests: [dcgm]}}]}");
    let node = scenario.node("a");
    let answer = |round: usize, status: Value| {
        let theirs = eventually("NVSentinel's request", || {
            let ours =
                node.requests().into_iter().find(|request| request.name_any().ends_with(&format!("-{round}")))?;
            scenario.cluster.get(&object(
                API,
                "ValidationRequest",
                &ours.node(&node.name)?.tests.first()?.launch.as_ref()?.job,
            ))
        });
        assert_eq!(theirs["spec"], json!({"nodes": [{"name": node.name}], "tests": ["dcgm"]}));
        node.edit_taints(|taints| taints.retain(|taint| taint.key != QUARANTINE_TAINT));
        node.await_node("the taint's return", is_quarantined);
        scenario.cluster.patch(&theirs, &json!({"status": status}));
    };
    node.log(&xid(79));
    answer(1, json!({"phase": "Succeeded", "skipped": {"tests": ["dcgm"]}}));
    assert!(node.await_reason(Phase::Held, "ValidationNotRun").message.contains("without running every test"));
    node.ask("release: Validate");
    answer(
        2,
        json!({"phase": "Succeeded", "testGroups": [{"nodes": [node.name], "tests": ["dcgm"], "phase": "Succeeded"}]}),
    );
    node.await_outcome(sickbay_api::quarantine::Outcome::Recovered);
    assert_eq!((node.sessions().len(), node.reboot_commands(), is_quarantined(&node.node())), (1, 1, false));
}

#[test]
fn the_pre_puller_reaches_a_tainted_node_and_follows_the_policy() {
    let scenario = Scenario::new("pulling", "validation: {prePull: {enabled: true}}");
    let node = scenario.node("a");
    let puller = |image: &str| {
        let is_it = |pod: &Pod| {
            let spec = pod.spec.as_ref().unwrap();
            spec.node_name.as_ref() == Some(&node.name)
                && spec.containers[0].image.as_deref() == Some(image)
                && !pod.labels().contains_key(REQUEST_LABEL)
        };
        scenario.cluster.pods.live(|pod| is_it(pod) && is_running(pod)).pop()
    };
    eventually("the first image", || puller("example.test/smoke:1"));
    node.taint("example.test/anything", "at-all");
    scenario.edit_policy("validation: {tests: [{name: smoke, image: example.test/smoke:2}]}");
    let pod = eventually("the second image, under the taint", || puller("example.test/smoke:2"));
    assert_eq!(pod.spec.as_ref().unwrap().containers[0].command.as_ref().unwrap()[0], "/.sickbay/sleep");
    scenario.edit_policy("validation: {prePull: {enabled: false}}");
    eventually("its removal", || puller("example.test/smoke:2").is_none());
}
