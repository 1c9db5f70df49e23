//! `scope: Device`: taking out one GPU, and widening to its node.

use serde_json::{Value, json};
use sickbay_api::quarantine::Extent;
use sickbay_core::{
    attention::{self, Clock},
    fleet::{Input, Subject},
};

use crate::{
    bench::*,
    dra::{address, whole_gpu},
};

const POLICY: &str = "
ruleSets: [{name: gpu, match: fault.fatal, scope: Device}]
repair: {steps: [{action: ResetGpu}, {action: Reboot}]}
validation: {tests: [{name: smi, preset: NvidiaSmi}]}";

fn bench_with(changes: &str) -> Bench {
    let mut policy = yaml(POLICY);
    merge(&mut policy, &yaml(changes));
    let mut bench = Bench::new(&policy.to_string());
    bench.dra_node("n");
    bench
}

fn xid_48(gpu: usize) -> String {
    format!("{{code: 48, action: ResetGpu, clears: GpuReset, pci: '{}'}}", address(gpu))
}

/// GPU 0 of node `n` has just had an Xid 48.
fn hit(changes: &str) -> Bench {
    let mut bench = bench_with(changes);
    bench.fault("n", &xid_48(0));
    bench.run();
    bench
}

fn extent(bench: &Bench) -> Extent {
    bench.session("n").unwrap().scope.unwrap_or_default().extent
}

fn concerns(bench: &Bench) -> Vec<String> {
    let entries = attention::list(&bench.fleet, bench.now, Clock::Ours);
    entries.iter().map(|it| format!("{} {}/{}", it.node, it.concern.kind(), it.concern.reason())).collect()
}

fn pass_tests(bench: &mut Bench) {
    bench.end_test("n", true);
    bench.report("n", json!({}));
    bench.run();
}

/// Takes one step at a time, and fails if GPU 0 can be given out after any of them.
fn run_without_gap(bench: &mut Bench) {
    while bench.step(&Subject::Node("n".into())) {
        assert!(bench.dra.tainted() == ["n/gpu-0"] || !bench.taints("n").is_empty(), "at {}", bench.state("n"));
    }
    bench.run();
}

fn test_pod(bench: &Bench) -> &Value {
    &bench.objects["Job"]["spec"]["template"]["spec"]
}

#[test]
fn one_gpu_is_tainted_cleared_reset_tested_and_released_and_the_node_is_never_written() {
    let mut bench = hit("validation: {retainTaints: false}");
    assert_eq!(
        (bench.dra.tainted(), bench.calls.clone()),
        (vec!["n/gpu-0".into()], vec!["mark n-0".into(), "evict n-0".into()])
    );
    assert_eq!((bench.policy_status().quarantined, bench.policy_status().quarantined_gpus), (0, 1));
    bench.end_pod("n-0");
    let order = bench.health("n")["spec"]["order"].take();
    assert_eq!((&order["gpus"], &order["alone"]), (&json!([address(0)]), &json!(true)));
    bench.finish_reset("n");

    let request = &bench.objects["ResourceClaimTemplate"]["spec"]["spec"]["devices"]["requests"][0]["exactly"];
    assert!(request["selectors"][0]["cel"]["expression"].as_str().unwrap().ends_with(r#"["uuid"] == "GPU-0""#));
    assert_eq!(request["tolerations"][0]["key"], "sickbay.dev/quarantined");
    let pod = test_pod(&bench);
    assert_eq!(pod["containers"][0]["resources"], json!({"claims": [{"name": "gpu"}], "limits": {}, "requests": {}}));
    assert!(pod["nodeName"].is_null(), "only the scheduler allocates a claim");
    let status = bench.session("n").unwrap();
    assert!(status.validation.unwrap().retain_taints && status.progress.drained, "no pod can be given the GPU");

    bench.end_test("n", true);
    assert_eq!((bench.state("n"), bench.dra.tainted().len()), ("Validating/AwaitingReport".into(), 1));
    bench.report("n", json!({}));
    bench.run();
    assert_eq!((bench.state("n"), bench.dra.tainted().len()), ("Closed/Validated".into(), 0));
    assert_eq!((bench.evicted(), &bench.node_object("n")["spec"]), (vec!["n-0"], &Value::Null));
}

#[test]
fn a_gpu_under_mig_gets_a_rule_for_each_part_and_is_tested_through_all_of_them() {
    let mut bench = bench_with("{}");
    let part =
        |name: &str| json!({"name": name, "attributes": {"parentUUID": {"string": "GPU-0"}, "uuid": {"string": name}}});
    bench.dra.publish("n", vec![part("mig-a"), part("mig-b"), whole_gpu(1, 1)]);
    bench.claiming_pod("n", "n-0", "mig-b");
    bench.fault("n", &xid_48(0).replace('}', ", device: GPU-0}"));
    bench.run();
    assert_eq!((bench.dra.tainted(), bench.evicted()), (vec!["n/mig-a".into(), "n/mig-b".into()], vec!["n-0"]));
    bench.end_pod("n-0");
    bench.finish_reset("n");
    let request = &bench.objects["ResourceClaimTemplate"]["spec"]["spec"]["devices"]["requests"][0]["exactly"];
    assert_eq!((&request["deviceClassName"], &request["allocationMode"]), (&json!("mig.nvidia.com"), &json!("All")));
}

#[test]
fn the_scope_widens_with_no_gap() {
    type Cause = fn(&mut Bench);
    let causes: [(&str, Cause); 5] = [
        ("both GPU 0000:3b:00 and GPU 0000:3c:00", |bench| bench.fault("n", &xid_48(1))),
        ("is not a fault of one GPU", |bench| bench.fault("n", "{kind: memory, code: null, pci: null}")),
        ("the next repair is Reboot", |bench| bench.fault("n", "{}")),
        ("the next repair is Reboot", |bench| {
            let id = bench.health("n")["spec"]["order"]["id"].take();
            bench.report("n", json!({"order": {"id": id, "bootID": "boot", "state": "Failed"}}));
        }),
        ("this hardware resets other GPUs", |bench| {
            let id = bench.health("n")["spec"]["order"]["id"].take();
            bench
                .report("n", json!({"order": {"id": id, "bootID": "boot", "state": "Failed"}, "orderNeedsNode": true}));
        }),
    ];
    for (why, cause) in causes {
        let mut bench = hit("{}");
        bench.end_pod("n-0");
        cause(&mut bench);
        run_without_gap(&mut bench);
        let scope = bench.session("n").unwrap().scope.unwrap();
        assert!(scope.extent == Extent::Node && scope.message.contains(why), "{why}: {scope:?}");
        assert_eq!((bench.evicted().len(), &bench.health("n")["spec"]["order"]), (4, &Value::Null), "{why}");
    }
}

#[test]
fn a_node_that_is_taken_out_during_the_tests_of_one_gpu_is_drained_and_knows_its_taint_for_its_own() {
    let mut bench = hit("{}");
    bench.end_pod("n-0");
    bench.finish_reset("n");
    bench.fault("n", &xid_48(1));
    run_without_gap(&mut bench);
    assert_eq!((bench.state("n"), bench.evicted().len()), ("Draining/Evicting".into(), 4));
    assert_eq!(bench.dra.tainted(), ["n/gpu-0"]);
    bench.ask("n", "release: Now");
    assert_eq!((bench.taints("n").len(), bench.dra.tainted().len()), (0, 0));
}

#[test]
fn hardware_that_resets_gpus_together_gets_its_reset_on_a_drained_node_and_its_tests_get_every_gpu() {
    let mut bench = hit("{}");
    bench.end_pod("n-0");
    bench.report_order("n", "Failed", json!({"orderNeedsNode": true}));
    ["n-1", "n-2", "n-3"].into_iter().for_each(|pod| bench.end_pod(pod));
    let order = bench.health("n")["spec"]["order"].take();
    assert_eq!((&order["action"], &order["alone"], bench.dra.tainted().len()), (&json!("ResetGpu"), &Value::Null, 1));
    bench.finish_reset("n");
    assert_eq!((bench.dra.tainted().len(), bench.taints("n").len()), (0, 1));
}

#[test]
fn a_failed_test_of_the_gpu_goes_on_to_a_reboot_of_the_drained_node() {
    let mut bench = hit("{}");
    bench.end_pod("n-0");
    bench.finish_reset("n");
    bench.end_test("n", false);
    assert_eq!((extent(&bench), bench.state("n")), (Extent::Node, "Draining/Evicting".into()));
}

#[test]
fn a_node_with_no_device_plugin_is_tested_through_a_claim_once_all_its_gpus_are_back() {
    let mut bench = bench_with("{}");
    bench.node("n", "status: {capacity: {nvidia.com/gpu: '0'}, allocatable: {nvidia.com/gpu: '0'}}");
    bench.fault("n", &xid_48(0));
    bench.run();
    bench.fault("n", "{}");
    bench.run();
    (0..4).for_each(|pod| bench.end_pod(&format!("n-{pod}")));
    bench.dra.publish("n", (1..4).map(|gpu| whole_gpu(gpu, gpu)).collect());
    bench.run();
    bench.pass("1m");
    bench.reboot("n", json!({}));
    bench.pass("10s");
    let message = bench.session("n").unwrap().message;
    assert!(message.contains("publishes 3 of 4 GPUs"), "{message}");

    bench.dra.publish("n", (0..4).map(|gpu| whole_gpu(gpu, gpu)).collect());
    bench.pass("10s");
    let request = &bench.objects["ResourceClaimTemplate"]["spec"]["spec"]["devices"]["requests"][0]["exactly"];
    assert_eq!((&request["allocationMode"], &request["selectors"]), (&json!("All"), &Value::Null));
    assert_eq!(test_pod(&bench)["containers"][0]["resources"]["limits"], json!({}));
    pass_tests(&mut bench);
    assert_eq!(bench.state("n"), "Closed/Validated");
}

#[test]
fn the_scope_is_not_settled_on_an_old_list_of_devices() {
    let mut bench = bench_with("{}");
    bench.dra.publish("n", Vec::new());
    bench.fault("n", "{code: 13, fatal: false, action: RestartApp}");
    bench.run();
    bench.pass("3s");
    bench.dra.publish("n", (0..4).map(|gpu| whole_gpu(gpu, gpu)).collect());
    bench.fault("n", &xid_48(0));
    bench.run();
    assert_eq!((extent(&bench), bench.evicted()), (Extent::Device, vec!["n-0"]));
}

#[test]
fn a_fault_that_a_person_dismissed_on_another_gpu_does_not_fail_the_repair_of_this_one() {
    let mut bench = bench_with("{}");
    bench.fault("n", "{code: 54, action: Inspect, pci: '0000:3c:00'}");
    bench.run();
    bench.ask("n", "release: Now");
    bench.pass("3s");
    bench.fault("n", &xid_48(0));
    bench.run();
    bench.end_pod("n-0");
    let mut faults = bench.health("n")["status"]["faults"].take();
    faults[1]["clearedAt"] = json!(bench.now);
    bench.report_order("n", "Completed", json!({"faults": faults}));
    bench.run();
    pass_tests(&mut bench);
    assert_eq!((bench.state("n"), bench.evicted()), ("Closed/Validated".into(), vec!["n-0"]));
}

#[test]
fn a_second_faulty_gpu_that_a_limit_keeps_in_service_is_named_while_the_first_is_held() {
    let mut bench = bench_with("limits: {maxQuarantined: 0}");
    bench.fault("n", "{code: 54, action: Inspect}");
    bench.run();
    bench.fault("n", &xid_48(1));
    bench.run();
    let entries = attention::list(&bench.fleet, bench.now, Clock::Ours);
    assert!(entries[0].detail.contains("GPU 0000:3c:00"), "{}", entries[0].detail);
}

#[test]
fn a_session_that_widens_after_its_fault_has_stopped_matching_still_cordons() {
    let policy = |matches: &str| {
        let rules = format!("{{name: gpu, match: '{matches}', scope: Device, cordon: {{shouldCordon: true}}}}");
        format!("{{mode: Isolate, ruleSets: [{rules}]}}")
    };
    let mut bench = hit(&policy("fault.fatal"));
    bench.policy(&policy("fault.code == 79"));
    bench.run();
    assert_eq!(extent(&bench), Extent::Device);
    bench.maintain("n");
    assert!(bench.is_cordoned("n"));
}

#[test]
fn a_person_who_asks_for_the_node_gets_it() {
    let mut bench = hit("mode: Isolate");
    assert_eq!((bench.taints("n").len(), bench.dra.tainted().len()), (0, 1));
    bench.maintain("n");
    assert_eq!(bench.taints("n").len(), 1);
}

#[test]
fn a_fault_that_needs_a_reboot_takes_the_node_at_once_unless_the_policy_waits_for_it_to_be_idle() {
    let start = |policy| {
        let mut bench = bench_with(policy);
        bench.fault("n", "{}");
        bench.run();
        bench
    };
    let bench = start("{}");
    assert_eq!((extent(&bench), bench.dra.tainted().len()), (Extent::Node, 0));

    type Ending = fn(&mut Bench);
    let endings: [Ending; 2] = [|bench| bench.pass("1m"), |bench| bench.end_pod("n-3")];
    for ending in endings {
        let mut bench = start("repair: {waitForIdle: 2d}");
        assert_eq!(bench.evicted(), ["n-0"]);
        bench.pod("n", "metadata: {name: no-gpu}");
        ["n-0", "n-1", "n-2"].into_iter().for_each(|pod| bench.end_pod(pod));
        bench.pass("47h59m");
        assert_eq!((bench.state("n"), bench.taints("n").len()), ("Waiting/AwaitingIdle".into(), 0));
        ending(&mut bench);
        assert_eq!((bench.state("n"), bench.taints("n").len()), ("Draining/Evicting".into(), 1));
    }
}

#[test]
fn a_gpu_that_needs_a_part_stays_out_alone_under_whatever_name_a_boot_gives_it() {
    let mut bench = bench_with("{}");
    bench.fault("n", "{code: 64, action: Replace}");
    bench.run();
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Held/NeedsPart".into(), 0));
    let mut look = |devices: Vec<Value>| {
        bench.dra.publish("n", devices);
        bench.pass("5s");
        bench.dra.tainted()
    };
    assert_eq!(look(Vec::new()), ["n/gpu-0"], "the driver is restarting");
    assert_eq!(look(vec![whole_gpu(1, 0)]), [""; 0], "the GPU is missing, and a healthy one has its name");
    assert_eq!(look(vec![whole_gpu(1, 0), whole_gpu(0, 1)]), ["n/gpu-1"]);
    let mut new_card = whole_gpu(0, 2);
    new_card["attributes"]["uuid"]["string"] = "GPU-new".into();
    assert_eq!(look(vec![whole_gpu(1, 0), new_card]), ["n/gpu-2"]);

    bench.reboot("n", json!({}));
    bench.end_pod("n-2");
    bench.ask("n", "release: Validate");
    pass_tests(&mut bench);
    assert_eq!((bench.state("n"), bench.dra.tainted().len(), bench.evicted().len()), ("Closed/Validated".into(), 0, 0));
}

#[test]
fn a_rule_that_someone_deletes_is_put_back_and_one_that_lands_late_is_deleted() {
    let mut bench = hit("mode: Isolate");
    let rules = bench.dra.rules.replace(Default::default());
    bench.pass("5s");
    assert_eq!(bench.dra.tainted(), ["n/gpu-0"]);
    bench.ask("n", "release: Now");
    bench.pass("1m");
    bench.dra.rules = rules;
    bench.pass("5s");
    assert!(bench.dra.tainted().is_empty() && bench.health("n")["spec"]["taintedGPU"].is_object());
    bench.pass("1m");
    assert!(bench.health("n")["spec"]["taintedGPU"].is_null());
}

#[test]
fn a_session_does_not_close_while_its_rule_cannot_be_deleted() {
    let mut bench = hit("mode: Isolate");
    bench.refuses = Some("untaint");
    bench.ask("n", "release: Now");
    bench.pass("5m");
    assert_eq!(bench.state("n"), "Held/GPUStillTainted");
    bench.refuses = None;
    bench.pass("10s");
    assert_eq!((bench.state("n"), bench.dra.tainted().len()), ("Closed/ReleaseRequested".into(), 0));
}

#[test]
fn a_node_does_not_leave_service_while_there_is_no_policy_to_set_its_limits() {
    let mut bench = hit("mode: Isolate");
    bench.delete_policy("p");
    bench.fault("n", "{code: 54, action: Inspect, pci: '0000:3c:00'}");
    bench.run();
    assert_eq!((bench.taints("n").len(), bench.dra.tainted().len()), (0, 1));
    assert_ne!(concerns(&bench), [""; 0]);
    bench.policy(POLICY);
    bench.run();
    assert_eq!((extent(&bench), bench.taints("n").len()), (Extent::Node, 1));
}

#[test]
fn a_lost_session_leaves_its_gpu_tainted_and_listed_until_another_takes_over() {
    let mut bench = hit("mode: Isolate");
    let rules = bench.dra.rules.clone();
    bench.delete_policy("p");
    bench.lose_session("n-1");
    while bench.step(&Subject::Node("n".into())) {}
    assert!(concerns(&bench).contains(&"n LeftIsolated/LeftIsolated".into()), "{:?}", concerns(&bench));
    bench.policy(POLICY);
    run_without_gap(&mut bench);
    assert_eq!((extent(&bench), bench.dra.rules), (Extent::Device, rules));
}

#[test]
fn the_release_of_a_lost_sessions_gpu_waits_for_its_reset_unless_it_is_forced() {
    for is_forced in [false, true] {
        let mut bench = hit("{}");
        bench.end_pod("n-0");
        bench.report_order("n", "Started", json!({}));
        bench.delete_policy("p");
        bench.lose_session("n-1");
        bench.put(Input::Session, json!({"metadata": {"name": "n-lift"}, "spec": {"nodeName": "n", "release": "Now"}}));
        for (time, state) in [("1m", "Releasing/OrderMayStillRun"), ("5m", "Held/OrderMayStillRun")] {
            bench.pass(time);
            assert_eq!((bench.state("n"), bench.dra.tainted()), (state.into(), vec!["n/gpu-0".into()]));
        }
        if is_forced {
            bench.ask("n", "release: Force");
        } else {
            bench.report("n", json!({"order": {"state": "Completed"}}));
            bench.run();
        }
        assert_eq!((bench.state("n"), bench.dra.tainted().len()), ("Closed/ReleaseRequested".into(), 0));
    }
}

#[test]
fn gpus_have_a_limit_of_their_own_and_a_node_leaves_service_only_within_the_nodes_limit() {
    let mut bench = hit("{mode: Isolate, limits: {maxQuarantined: 1, maxQuarantinedGPUs: 12%}}");
    for node in ["m", "whole", "late"] {
        bench.dra_node(node);
    }
    for (node, fault) in [("whole", "{kind: memory, pci: null}".into()), ("m", xid_48(0)), ("late", xid_48(0))] {
        bench.fault(node, &fault);
        bench.run();
    }
    // 12% of 16 GPUs, rounded up.
    assert_eq!((bench.dra.tainted().len(), bench.taints("whole").len()), (2, 1));
    assert_eq!(bench.state("late"), "Pending/GPULimit");

    bench.fault("n", &xid_48(1));
    bench.run();
    assert_eq!((bench.state("n"), extent(&bench)), ("Waiting/QuarantineLimit".into(), Extent::Device));
    assert!(concerns(&bench).contains(&"n InService/QuarantineLimit".into()), "{:?}", concerns(&bench));
    bench.ask("whole", "release: Now");
    assert_eq!((bench.taints("n").len(), bench.state("late")), (1, "Held/RepairNotEnabled".into()));
}

#[test]
fn a_fatal_fault_that_no_rule_set_takes_is_not_hidden_by_a_session_for_another_gpu() {
    let mut bench = hit("ruleSets: [{name: gpu, match: fault.code == 48, scope: Device}]");
    assert_eq!(concerns(&bench), [""; 0]);
    bench.fault("n", &format!("pci: '{}'", address(2)));
    bench.run();
    assert_eq!(concerns(&bench), ["n NoSession/NoRuleSet"]);
}

#[test]
fn no_pod_is_evicted_on_a_guess_while_the_claims_cannot_be_read() {
    let mut bench = bench_with("{}");
    bench.refuses = Some("get claims");
    bench.fault("n", &xid_48(0));
    bench.run();
    assert_eq!((bench.state("n"), bench.evicted().len()), ("Draining/PodsUnknown".into(), 0));
}

#[test]
fn without_device_taints_the_node_is_isolated_and_only_the_holder_is_evicted() {
    type Lack = fn(&mut Bench);
    let lacks: [(&str, Lack); 3] = [
        ("serves no DeviceTaintRules", |bench| bench.dra.rules = None),
        ("cannot list DeviceTaintRules", |bench| bench.refuses = Some("list device rules")),
        ("was refused", |bench| bench.refuses = Some("taint a device")),
    ];
    for (why, lack) in lacks {
        let mut bench = bench_with("{}");
        lack(&mut bench);
        bench.fault("n", &xid_48(0));
        bench.run();
        assert_eq!((extent(&bench), bench.taints("n").len(), bench.evicted()), (Extent::Holders, 1, vec!["n-0"]));
        assert!(bench.session("n").unwrap().conditions[0].message.contains(why), "{why}");
        bench.end_pod("n-0");
        bench.finish_reset("n");
        assert!(test_pod(&bench)["resourceClaims"].is_array());
        pass_tests(&mut bench);
        assert_eq!((bench.state("n"), bench.taints("n").len()), ("Closed/Validated".into(), 0), "{why}");
    }
}

#[test]
fn without_device_taints_the_holder_is_found_under_the_name_that_a_boot_has_given_the_gpu() {
    let mut bench = bench_with("{}");
    bench.dra.rules = None;
    bench.fault("n", "{code: 64, action: Replace}");
    bench.run();
    assert_eq!((extent(&bench), bench.evicted().len()), (Extent::Holders, 0));
    bench.dra.publish("n", vec![whole_gpu(1, 0), whole_gpu(0, 1), whole_gpu(2, 2), whole_gpu(3, 3)]);
    bench.reboot("n", json!({}));
    bench.pass("5s");
    bench.ask("n", "release: Validate");
    assert_eq!(bench.evicted(), ["n-1"]);
}

#[test]
fn under_the_device_plugin_the_kubelets_word_picks_the_pod_and_the_test_gets_the_free_gpus() {
    let start = |holders: &str, mig_devices: u32| {
        let mut bench = Bench::new(POLICY);
        let offered = format!("{{nvidia.com/gpu: '4', nvidia.com/mig-1g.10gb: '{mig_devices}'}}");
        bench.node("n", &format!("status: {{capacity: {offered}, allocatable: {offered}}}"));
        ["a", "b"].into_iter().for_each(|pod| bench.plugin_pod("n", pod, ""));
        bench.fault("n", &xid_48(0).replace('}', &format!(", holders: {holders}}}")));
        bench.run();
        bench
    };
    let held_by_b = "[{namespace: work, name: b}]";
    for bench in [start("null", 0), start(held_by_b, 7)] {
        assert_eq!((extent(&bench), bench.evicted()), (Extent::Node, vec!["a", "b"]));
    }

    let mut bench = start(held_by_b, 0);
    assert_eq!((extent(&bench), bench.evicted()), (Extent::Holders, vec!["b"]));
    bench.end_pod("b");
    bench.finish_reset("n");
    assert_eq!(test_pod(&bench)["containers"][0]["resources"]["limits"], json!({"nvidia.com/gpu": "3"}));
}
