//! What stops a session from isolating or disrupting its node.

use serde_json::json;
use sickbay_api::quarantine::Phase;
use sickbay_core::fleet::{Input, Subject};

use crate::bench::*;

fn burst(policy: &str, nodes: usize, node: impl Fn(usize) -> String) -> Bench {
    let mut bench = Bench::new(policy);
    (0..nodes).for_each(|index| bench.node(&format!("n{index}"), &node(index)));
    (0..nodes).for_each(|index| bench.fault(&format!("n{index}"), "{}"));
    bench.run();
    bench
}

fn plain(_: usize) -> String {
    "{}".into()
}

#[test]
fn each_gate_has_its_reason_and_isolates_or_not() {
    let night = "limits: {windows: [{start: '22:00', duration: 4h, timeZone: Asia/Tokyo}]}";
    for (policy, node, state, is_tainted) in [
        ("{}", "{}", "Repairing/Reboot", true),
        ("mode: Observe", "{}", "Pending/Observing", false),
        ("mode: Isolate", "{}", "Held/RepairNotEnabled", true),
        ("limits: {maxQuarantined: 0}", "{}", "Pending/QuarantineLimit", false),
        ("limits: {maxDisrupted: 0%}", "{}", "Waiting/DisruptionLimit", true),
        (night, "{}", "Waiting/OutsideWindow", true),
        (
            "limits: {windows: [{start: '20:00', duration: 4h, timeZone: Asia/Tokyo, days: [Fri]}]}",
            "{}",
            "Repairing/Reboot",
            true,
        ),
        ("repair: {steps: [{action: Reboot, needsApproval: true}]}", "{}", "Waiting/AwaitingApproval", true),
        ("{}", "metadata: {labels: {sickbay.dev/exclude: 'true'}}", "none", false),
        ("{}", "metadata: {labels: {remediation.medik8s.io/exclude-from-remediation: 'true'}}", "none", false),
        (
            "{}",
            "metadata: {labels: {nvidia.com/gpu-driver-upgrade-state: pod-restart-required}}",
            "Waiting/DriverUpgrade",
            true,
        ),
        (
            "{}",
            "metadata: {labels: {nvidia.com/gpu.deploy.dcgm: paused-for-driver-upgrade}}",
            "Waiting/DriverUpgrade",
            true,
        ),
        ("{}", "metadata: {labels: {nvidia.com/gpu-driver-upgrade-state: upgrade-done}}", "Repairing/Reboot", true),
        (
            "{}",
            "spec: {taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}]}",
            "Pending/NodeBeingDeleted",
            false,
        ),
        (
            "{}",
            "spec: {taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]}",
            "Pending/NodeBeingDeleted",
            false,
        ),
        ("{}", "spec: {unschedulable: true}", "Repairing/Reboot", true),
    ] {
        let bench = faulty(policy, node, "{}");
        let seen = (bench.state("n"), bench.taints("n").iter().any(|taint| taint.starts_with("sickbay")));
        assert_eq!(seen, (state.into(), is_tainted), "{policy} {node}");
        assert_eq!(bench.health("n")["spec"].get("order").is_some(), state.starts_with("Repairing"), "{policy} {node}");
    }
}

#[test]
fn a_window_opens_by_the_clock_alone() {
    let mut bench = faulty("limits: {windows: [{start: '22:00', duration: 4h}]}", "{}", "{}");
    let wake = sickbay_core::decide(&bench.fleet, &Subject::Node("n".into()), bench.now).wake;
    assert_eq!(wake, Some("2026-06-05T22:00:00Z".parse().unwrap()));
    bench.pass("9h59m");
    assert_eq!(bench.state("n"), "Waiting/OutsideWindow");
    bench.pass("1m");
    assert_eq!(bench.state("n"), "Repairing/Reboot");
}

#[test]
fn a_wait_past_its_deadline_calls_a_person_and_still_ends_by_itself() {
    let mut bench = faulty("{}", "metadata: {labels: {nvidia.com/gpu-driver-upgrade-state: drain-required}}", "{}");
    bench.pass("45m");
    assert_eq!(bench.state("n"), "Held/DriverUpgrade");
    bench.node("n", "metadata: {labels: {nvidia.com/gpu-driver-upgrade-state: upgrade-done}}");
    bench.run();
    assert_eq!(bench.state("n"), "Repairing/Reboot");
}

#[test]
fn a_gate_that_closes_withdraws_an_order_unless_it_was_taken() {
    for (is_taken, state) in [(false, "Waiting/OptedOut"), (true, "Repairing/Reboot")] {
        let mut bench = faulty("{}", "{}", "{}");
        let id = bench.health("n")["spec"]["order"]["id"].take();
        if is_taken {
            bench.report("n", json!({"order": {"id": id, "bootID": "boot", "state": "Accepted"}}));
        }
        bench.node("n", "metadata: {labels: {sickbay.dev/exclude: 'true'}}");
        bench.run();
        assert_eq!((bench.state("n"), bench.health("n")["spec"].get("order").is_some()), (state.into(), is_taken));
    }
}

#[test]
fn the_default_limits_are_cautious_and_round_up() {
    let bench = burst("limits: null", 11, plain);
    assert_eq!([Phase::Repairing, Phase::Waiting, Phase::Pending].map(|phase| bench.count(phase)), [1, 1, 9]);
}

#[test]
fn limits_hold_for_each_value_of_a_label() {
    let rack = |index: usize| format!("metadata: {{labels: {{rack: r{}}}}}", index % 2);
    let bench = burst("limits: {topology: [{label: rack, maxQuarantined: 50%, maxDisrupted: 1}]}", 8, rack);
    assert_eq!([Phase::Repairing, Phase::Waiting, Phase::Pending].map(|phase| bench.count(phase)), [2, 2, 4]);
}

#[test]
fn a_tripped_limit_never_stops_a_recovery_and_a_parked_node_holds_no_slot() {
    let mut bench = Bench::new("limits: {maxDisrupted: 1}");
    for (node, fault) in [("parked", "action: Replace"), ("repaired", "{}")] {
        bench.node(node, "{}");
        bench.fault(node, fault);
        bench.run();
    }
    assert_eq!((bench.policy_status().quarantined, bench.policy_status().disrupted), (2, 1));
    bench.policy("limits: {maxQuarantined: 0, maxDisrupted: 0}");
    bench.report(
        "repaired",
        json!({"order": {"id": bench.health("repaired")["spec"]["order"]["id"], "bootID": "boot", "state": "Started"}}),
    );
    bench.recover("repaired");
    assert_eq!([bench.state("parked"), bench.state("repaired")], ["Held/NeedsPart", "Closed/Validated"]);
}

#[test]
fn control_plane_nodes_go_one_at_a_time_and_not_while_another_is_down() {
    let control_plane = |_| "metadata: {labels: {node-role.kubernetes.io/control-plane: ''}}".to_string();
    let mut bench = burst("{}", 2, control_plane);
    assert_eq!([bench.state("n0"), bench.state("n1")], ["Repairing/Reboot", "Waiting/ControlPlaneBusy"]);
    bench.node("n2", &control_plane(0));
    bench.node("n2", "status: {conditions: [{type: Ready, status: Unknown}]}");
    bench.recover("n0");
    assert_eq!(bench.state("n1"), "Waiting/ControlPlaneBusy");
    bench.node("n2", "status: {conditions: [{type: Ready, status: 'True'}]}");
    bench.run();
    assert_eq!(bench.state("n1"), "Repairing/Reboot");
}

#[test]
fn the_controllers_own_node_goes_last() {
    let mut bench = Bench::new("limits: {maxDisrupted: 1}");
    bench.fleet.settings.own_node = Some("a".into());
    ["a", "b", "c"].iter().for_each(|node| bench.node(node, "{}"));
    ["a", "b", "c"].iter().for_each(|node| bench.fault(node, "{}"));
    bench.run();
    for node in ["b", "c"] {
        assert_eq!([bench.state("a"), bench.state(node)], ["Waiting/ControllerNodeLast", "Repairing/Reboot"]);
        bench.recover(node);
    }
    assert_eq!(bench.state("a"), "Repairing/Reboot");
}

#[test]
fn only_one_cause_on_many_nodes_within_the_window_is_a_storm() {
    for (codes, gap, is_storm) in [([79, 79, 79], "1m", true), ([79, 48, 79], "1m", false), ([79, 79, 79], "6m", false)]
    {
        let mut bench = Bench::new("{mode: Isolate, limits: {storm: {minNodes: 3}}}");
        for (index, code) in codes.iter().enumerate() {
            bench.node(&format!("n{index}"), "{}");
            bench.fault(&format!("n{index}"), &format!("code: {code}"));
            bench.pass(gap);
        }
        bench.policy("limits: {storm: {minNodes: 3}}");
        bench.run();
        assert_eq!(
            (bench.policy_status().incident.is_some(), bench.count(Phase::Waiting)),
            (is_storm, if is_storm { 3 } else { 0 })
        );
        if is_storm {
            bench.pass("30m");
            assert_eq!((bench.policy_status().incident, bench.count(Phase::Repairing)), (None, 3));
        }
    }
}

#[test]
fn only_a_needed_daemon_set_that_belongs_on_the_node_holds_a_repair() {
    let operand = "nodeSelector: {nvidia.com/gpu.deploy.driver: 'true'}";
    let affinity = |zone| {
        let terms = format!("[{{matchExpressions: [{{key: zone, operator: In, values: [{zone}]}}]}}]");
        format!(
            "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: {terms}}}}}}}"
        )
    };
    for (name, pod, is_held) in [
        ("driver", operand.to_string(), true),
        ("driver", format!("{operand}, tolerations: [{{operator: Exists}}]"), false),
        ("driver", format!("{operand}, tolerations: [{{key: sickbay.dev/quarantined, value: fault}}]"), false),
        ("driver", format!("{operand}, tolerations: [{{key: sickbay.dev/quarantined, value: other}}]"), true),
        ("driver", format!("{operand}, tolerations: [{{operator: Exists, effect: NoExecute}}]"), true),
        ("mig-manager", "nodeSelector: {nvidia.com/gpu.deploy.mig-manager: 'true'}".into(), false),
        ("nvidia-device-plugin", affinity("a"), true),
        ("nvidia-device-plugin", affinity("b"), false),
        ("log-shipper", String::new(), false),
        ("nvidia-ignored", String::new(), false),
    ] {
        let mut bench = Bench::new("repair: {daemonSets: {ignored: ['*-ignored']}}");
        let spec = yaml(&format!("{{{pod}}}"));
        bench.put(
            Input::DaemonSet,
            json!({"metadata": {"name": name, "namespace": "ops"}, "spec": {"template": {"spec": spec}}}),
        );
        bench.node("n", "metadata: {labels: {nvidia.com/gpu.deploy.driver: 'true', zone: a}}");
        bench.fault("n", "{}");
        bench.run();
        assert_eq!(
            bench.state("n"),
            if is_held { "Held/DaemonSetShutOut" } else { "Repairing/Reboot" },
            "{name} {pod}"
        );
    }
}

#[test]
fn a_control_plane_peer_that_goes_down_or_into_maintenance_stops_a_repair_that_has_not_started() {
    let control_plane = "metadata: {labels: {node-role.kubernetes.io/control-plane: ''}}";
    let mut bench = faulty("{}", control_plane, "{}");
    bench.node("peer", control_plane);
    bench.node("peer", "status: {conditions: [{type: Ready, status: Unknown}]}");
    bench.run();
    assert_eq!((bench.state("n").as_str(), bench.health("n")["spec"].get("order")), ("Waiting/ControlPlaneBusy", None));

    let mut bench = Bench::new("{}");
    ["n", "peer"].iter().for_each(|node| bench.node(node, control_plane));
    bench.maintain("peer");
    bench.fault("n", "{}");
    bench.run();
    assert_eq!([bench.state("peer"), bench.state("n")], ["Held/Maintenance", "Waiting/ControlPlaneBusy"]);
}
