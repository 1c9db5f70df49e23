//! Several faults at once, odd ones, and what is no fault at all.

use serde_json::json;
use sickbay_core::fleet::Input;

use crate::bench::*;

const PROBED: &str = "clears: Recheck, code: null";

fn clear(bench: &mut Bench, index: usize) {
    let mut faults = bench.health("n")["status"]["faults"].take();
    faults[index]["clearedAt"] = json!(bench.now);
    bench.report("n", json!({"faults": faults}));
    bench.run();
    bench.report("n", json!({}));
    bench.run();
}

fn conditions(bench: &Bench) -> Vec<String> {
    bench.fleet.nodes.get("n").unwrap().status.conditions.iter().skip(1).map(|it| it.kind.to_string()).collect()
}

#[test]
fn faults_that_come_together_are_all_recorded_and_all_must_clear_in_either_order() {
    for ([first, second], left) in [([0, 1], "SickbayNetworkFault"), ([1, 0], "SickbayGPUFault")] {
        let mut bench = Bench::new("repair: {steps: []}");
        bench.node("n", "{}");
        bench.fault("n", &format!("{{kind: driver, {PROBED}}}"));
        bench.fault("n", &format!("{{kind: nic, {PROBED}}}"));
        bench.run();
        assert_eq!(bench.session("n").unwrap().faults.len(), 2);
        clear(&mut bench, first);
        assert_eq!((bench.state("n"), conditions(&bench)), ("Validating/FaultPresent".into(), vec![left.into()]));
        clear(&mut bench, second);
        assert_eq!(
            (bench.state("n"), conditions(&bench), bench.taints("n")),
            ("Closed/Validated".into(), vec![], vec![])
        );
    }
}

#[test]
fn a_later_fault_brings_its_taint_and_cordon_whatever_the_phase() {
    let policy = "
ruleSets:
  - {name: first, match: fault.code == 79}
  - {name: later, match: 'true', taint: {key: example.test/later}, cordon: {shouldCordon: true}}";
    type Setting = fn(&mut Bench);
    let settings: [(&str, Setting); 3] = [
        ("Repairing/Reboot", |_| {}),
        ("Validating/AwaitingReport", |bench| bench.reboot("n", json!({}))),
        ("Held/RebootNotStarted", |bench| bench.pass("2m")),
    ];
    for (state, set) in settings {
        let mut bench = faulty(policy, "{}", "{}");
        set(&mut bench);
        assert_eq!(bench.state("n"), state);
        bench.fault("n", "code: 48");
        bench.run();
        assert_eq!(
            (bench.taints("n").len(), bench.fleet.nodes.get("n").unwrap().spec.unschedulable),
            (2, true),
            "{state}"
        );
    }
}

#[test]
fn a_card_that_was_swapped_does_not_keep_its_forerunners_fault() {
    let card = |uuid| json!({"inventory": [{"kind": "gpu", "pci": "0000:3b:00.0", "uuid": uuid}]});
    let mut bench = Bench::new("{}");
    bench.node("n", "{}");
    bench.report("n", card("GPU-old"));
    bench.fault("n", "{action: Replace, device: GPU-old}");
    bench.run();
    bench.reboot("n", card("GPU-new"));
    assert_eq!(bench.state("n"), "Held/NeedsPart");
    bench.ask("n", "release: Validate");
    bench.report("n", json!({}));
    bench.run();
    assert_eq!(bench.state("n"), "Closed/Validated");
    assert_eq!(bench.session("n").unwrap().devices[0].uuid.as_deref(), Some("GPU-old"));
}

#[test]
fn text_that_is_cut_for_show_decides_nothing_and_swells_nothing() {
    let long = "é".repeat(50_000);
    let mut bench =
        faulty("repair: {steps: [{action: Reboot}, {action: Reboot}]}", "{}", &format!("description: {long}"));
    let order =
        json!({"id": bench.health("n")["spec"]["order"]["id"], "bootID": "boot", "state": "Failed", "message": long});
    let device = json!({"kind": "gpu", "pci": "0000:3b:00.0", "serial": long});
    bench.report("n", json!({"order": order, "inventory": [device]}));
    bench.pass("1s");
    let session = bench.session("n").unwrap();
    assert_eq!((session.faults.len(), session.devices.len(), session.repairs.len()), (1, 1, 2));
    assert!(json!(session).to_string().len() < 15_000);
    bench.recover("n");
    assert_eq!((bench.state("n"), conditions(&bench).len()), ("Closed/Validated".into(), 0));
}

#[test]
fn a_fatal_fault_is_repaired_or_calls_a_person_whatever_it_recommends() {
    for (action, state) in
        [("None", "Repairing/Reboot"), ("RestartApp", "Repairing/Reboot"), ("Novel", "Held/NeedsInspection")]
    {
        assert_eq!(faulty("{}", "{}", &format!("action: {action}")).state("n"), state);
    }
}

#[test]
fn a_call_for_a_reset_does_not_weaken_an_earlier_call_for_a_reboot() {
    let mut bench = faulty("repair: {steps: [{action: ResetGpu}, {action: Reboot}]}", "{}", "{}");
    bench.fault("n", "{code: 154, action: ResetGpu, clears: GpuReset}");
    bench.pass("1s");
    assert_eq!(bench.health("n")["spec"]["order"]["action"], "Reboot");
}

#[test]
fn a_harmless_fault_does_not_become_grave_by_repetition() {
    let mut bench = Bench::new("{}");
    bench.node("n", "{}");
    let often = json!({"code": 45, "fatal": false, "action": "None", "count": 672, "occurrences": vec![bench.now; 16]});
    bench.fault("n", &often.to_string());
    bench.pass("3h");
    assert_eq!(bench.state("n"), "none");
}

#[test]
fn a_monitor_that_is_missing_or_lost_is_no_fault() {
    let mut bench = Bench::new("{}");
    bench.node("n", "{}");
    let lost = ["kernel-log", "nvml"].map(|name| json!({"name": name, "state": "Unavailable", "lostAt": bench.now}));
    bench.report("n", json!({"sources": lost}));
    bench.pass("1d");
    assert_eq!((bench.state("n"), conditions(&bench).len()), ("none".into(), 0));
}

#[test]
fn a_policy_with_nothing_but_defaults_touches_no_node() {
    let mut bench = Bench::new("{mode: null, limits: null, validation: null}");
    ["n", "sound"].iter().for_each(|node| bench.node(node, "{}"));
    bench.pod("n", "{}");
    bench.fault("n", "{}");
    bench.pass("1d");
    assert_eq!([bench.state("n"), bench.state("sound")], ["Pending/Observing", "none"]);
    assert_eq!((bench.taints("n").len(), bench.calls.len(), bench.health("n")["spec"].get("order")), (0, 0, None));
}

#[test]
fn a_limit_that_lifts_days_later_repairs_only_what_is_still_broken() {
    for limit in ["maxQuarantined", "maxDisrupted"] {
        let mut bench = Bench::new(&format!("limits: {{{limit}: 0}}"));
        for node in ["broken", "rebooted"] {
            bench.node(node, "{}");
            bench.fault(node, "{}");
        }
        bench.pass("1d");
        bench.reboot("rebooted", json!({}));
        bench.pass("3d");
        bench.policy("{}");
        bench.run();
        assert_eq!(["broken", "rebooted"].map(|node| bench.session(node).unwrap().repairs.len()), [1, 0], "{limit}");
    }
}

#[test]
fn a_node_that_goes_from_unknown_to_false_has_not_recovered() {
    let ready = |status| {
        format!(
            "status: {{conditions: [{{type: Ready, status: '{status}', lastTransitionTime: '2026-06-05T11:00:00Z'}}]}}"
        )
    };
    let mut bench = Bench::new("ruleSets: [{name: dead, nodeConditions: [{type: Ready, status: Unknown}]}]");
    bench.node("n", &ready("Unknown"));
    bench.run();
    bench.node("n", &ready("False"));
    bench.run();
    bench.report("n", json!({}));
    bench.pass("1m");
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Validating/NodeNotReady".into(), 1));
}

#[test]
fn a_ready_condition_left_from_the_last_boot_proves_nothing() {
    let mut bench = faulty("{}", "status: {nodeInfo: {bootID: boot}}", "{}");
    bench.reboot("n", json!({"lastReboot": {"kind": "Ordered", "previousBootID": "boot", "noticedAt": bench.now}}));
    assert_eq!(bench.state("n"), "Validating/NodeNotReady");
    bench.node("n", "status: {nodeInfo: {bootID: new}}");
    bench.run();
    assert_eq!(bench.state("n"), "Validating/AwaitingReport");
}

#[test]
fn an_order_in_a_state_from_a_later_release_holds_the_release_back() {
    let mut bench = faulty("{}", "{}", "{}");
    let order = json!({"id": bench.health("n")["spec"]["order"]["id"], "bootID": "boot", "state": "Deferred"});
    bench.report("n", json!({"order": order}));
    bench.ask("n", "release: Now");
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Releasing/RepairUnderWay".into(), 1));
}

#[test]
fn a_test_tolerates_the_sessions_taint_whatever_its_key_and_effect() {
    let key = "status-taint.cluster-autoscaler.kubernetes.io/sickbay";
    let rules = format!("[{{name: r, match: fault.fatal, taint: {{key: {key}, effect: NoExecute}}}}]");
    let mut bench =
        faulty(&format!("{{ruleSets: {rules}, validation: {{tests: [{{name: t, image: i}}]}}}}"), "{}", "{}");
    assert_eq!(bench.taints("n"), [format!("{key}:NoExecute")]);
    bench.reboot("n", json!({}));
    let tolerations = bench.objects["Job"]["spec"]["template"]["spec"]["tolerations"].as_array().unwrap();
    assert!(tolerations.iter().any(|it| it["key"] == key && it["effect"] != "NoSchedule"), "{tolerations:?}");
}

#[test]
fn the_whole_chain_up_to_the_device_plugin_is_checked_by_its_templates_and_not_its_counts() {
    for name in ["gpu-operator-node-feature-discovery-worker", "nvidia-driver-daemonset", "mofed-ubuntu22.04-ds"] {
        let mut bench = Bench::new("{}");
        let set = json!({"metadata": {"name": name, "namespace": "ops"}, "status": {"desiredNumberScheduled": 0}});
        bench.put(Input::DaemonSet, set);
        bench.node("n", "{}");
        bench.fault("n", "{}");
        bench.run();
        assert!(bench.state("n") == "Held/DaemonSetShutOut" && bench.session("n").unwrap().message.contains(name));
    }
}
