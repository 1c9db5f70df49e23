//! What one stage of a session knew must not steer a later one.

use serde_json::json;
use sickbay_api::quarantine::AttemptResult;
use sickbay_core::fleet::{Input, Subject, store::Update};

use crate::bench::*;

fn with_gpus(count: u32) -> String {
    format!("status: {{capacity: {{nvidia.com/gpu: '{count}'}}, allocatable: {{nvidia.com/gpu: '{count}'}}}}")
}

#[test]
fn a_persons_request_takes_the_nodes_gpus_as_they_are_now() {
    let split =
        "status: {capacity: {nvidia.com/gpu: '0', nvidia.com/mig-1g.10gb: '56'}, allocatable: {nvidia.com/gpu: '0'}}";
    let one_unhealthy = "status: {allocatable: {nvidia.com/gpu: '7'}}";
    for (now, state) in [
        (with_gpus(7).as_str(), "Validating/AwaitingReport"),
        (split, "Validating/AwaitingReport"),
        (one_unhealthy, "Validating/GPUsNotAllocatable"),
        (&with_gpus(0), "Validating/GPUsNotAllocatable"),
    ] {
        // The device plugin may count the GPUs before the request or after it.
        for is_counted_first in [true, false] {
            let mut bench = faulty("{}", &with_gpus(8), "action: Replace");
            bench.reboot("n", json!({}));
            bench.node("n", if is_counted_first { now } else { "status: {allocatable: {nvidia.com/gpu: '0'}}" });
            bench.ask("n", "release: Validate");
            bench.node("n", now);
            bench.run();
            assert_eq!(bench.state("n"), state, "{now} {is_counted_first}");
        }
    }
}

#[test]
fn a_repair_that_loses_a_gpu_does_not_validate_until_a_person_has_retried() {
    let mut bench = faulty("{}", &with_gpus(8), "{}");
    bench.node("n", &with_gpus(7));
    bench.reboot("n", json!({}));
    bench.pass("1h");
    assert_eq!(bench.state("n"), "Held/ValidationNotRun");
    bench.ask("n", "retry: true");
    bench.recover("n");
    assert_eq!(bench.state("n"), "Closed/Validated");
}

#[test]
fn a_node_that_is_rebooted_by_hand_after_a_retry_is_only_validated() {
    let mut bench = faulty("repair: {steps: [{action: Reboot, needsApproval: true}]}", "{}", "action: Inspect");
    bench.pass("1s");
    bench.ask("n", "retry: true");
    assert_eq!(bench.state("n"), "Waiting/AwaitingApproval");
    bench.recover("n");
    assert_eq!((bench.state("n").as_str(), bench.session("n").unwrap().repairs.len()), ("Closed/Validated", 0));
}

const FINISH: &str = "drain: {rules: [{action: Finish, deadline: 1h}]}";

#[test]
fn a_second_drain_gives_pods_their_time_again() {
    let steps = "repair: {steps: [{action: Reboot}, {action: Reboot}]}";
    let mut bench =
        faulty(&format!("{{{FINISH}, {steps}, validation: {{retainTaints: false, settle: 3h}}}}"), "{}", "{}");
    bench.reboot("n", json!({}));
    bench.pod("n", "{}");
    bench.pass("2h");
    bench.fault("n", "{}");
    bench.run();
    assert_eq!((bench.state("n").as_str(), bench.calls.len()), ("Draining/PodsFinishing", 0));
    bench.pass("1h");
    assert_eq!(bench.calls, ["evict pod"]);
}

#[test]
fn a_drain_that_a_gate_interrupts_goes_on_from_where_it_was() {
    let mut bench = Bench::new(FINISH);
    bench.node("n", "{}");
    bench.pod("n", "{}");
    bench.fault("n", "{}");
    bench.run();
    bench.put(Input::ConfigMap, json!({"metadata": {"name": "sickbay-pause"}}));
    bench.pass("2h");
    assert_eq!((bench.state("n").as_str(), bench.calls.len()), ("Waiting/Paused", 0));
    let pause = bench.fleet.config_maps.get("sickbay-pause").unwrap().clone();
    bench.fleet.apply(Input::ConfigMap(Update::Gone(pause)), bench.now);
    bench.run();
    assert_eq!(bench.calls, ["evict pod"]);
}

#[test]
fn a_request_whose_status_cannot_be_written_does_not_keep_the_session_and_its_slot() {
    for writes_that_land in [0, 1] {
        let mut bench = faulty("validation: {settle: 1m}", "{}", "{}");
        let mut faults = bench.health("n")["status"]["faults"].take();
        faults[0]["clearedAt"] = json!(bench.now);
        bench.report("n", json!({"bootID": "later", "faults": faults}));
        let node = Subject::Node("n".into());
        while bench.step(&node) {}
        let request = Subject::Request(bench.session("n").unwrap().validation.unwrap().request);
        (0..writes_that_land).for_each(|_| assert!(bench.step(&request)));
        for _ in 0..120 {
            bench.now += std::time::Duration::from_secs(60);
            bench.report("n", json!({}));
            if let Some(refused) = bench.next(&request) {
                bench.fleet.expect(&refused.effect);
            }
            while bench.step(&node) {}
        }
        assert_eq!(
            (bench.state("n").as_str(), bench.session("n").unwrap().disrupting),
            ("Held/ValidationNotRun", false)
        );
    }
}

#[test]
fn a_reset_that_ends_in_a_reboot_has_not_succeeded_and_the_node_is_not_rebooted_again() {
    for (state, result) in
        [("Started", AttemptResult::Failed), ("Failed", AttemptResult::Failed), ("Completed", AttemptResult::Succeeded)]
    {
        let ladder = "repair: {steps: [{action: ResetGpu}, {action: Reboot}]}";
        let mut bench = faulty(ladder, "{}", "{action: ResetGpu, clears: GpuReset}");
        let id = bench.health("n")["spec"]["order"]["id"].take();
        bench.reboot("n", json!({"order": {"id": id, "bootID": "boot", "state": state}}));
        let results: Vec<_> = bench.session("n").unwrap().repairs.iter().map(|it| it.result.unwrap()).collect();
        assert_eq!((bench.state("n").as_str(), results), ("Validating/AwaitingReport", vec![result]), "{state}");
    }
}

#[test]
fn a_fault_is_recorded_once_although_its_gpu_gets_a_name_later() {
    let mut bench = faulty("mode: Isolate", "{}", "{}");
    bench.fault("n", "device: GPU-1234");
    bench.run();
    assert_eq!(bench.session("n").unwrap().faults.len(), 1);
}
