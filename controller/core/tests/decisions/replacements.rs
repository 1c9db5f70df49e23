//! The ReplaceNode step: each platform's answers, the limits, and the machine that takes the old one's place.

use std::time::Duration;

use serde_json::{Value, json};
use sickbay_api::quarantine::{Outcome, Phase};
use sickbay_core::fleet::{Input, Subject, store::Update};

use crate::bench::*;

const GKE_REQUEST: &str = "cloud.google.com/fault-behavior";
const GKE_STATUS: &str = "cloud.google.com/report-and-replace-status";
const HYPERPOD: &str = "sagemaker.amazonaws.com/node-health-status";
const REMEDIATE: &str = "cluster.x-k8s.io/remediate-machine";
const NEEDS_PART: &str = "{code: 64, action: Replace}";

/// Every platform would take this node for its own.
fn cloud_node(name: &str) -> String {
    let labels = json!({"cloud.google.com/gke-nodepool": "p", HYPERPOD: "Schedulable"});
    let annotations = json!({"cluster.x-k8s.io/machine": "m", "cluster.x-k8s.io/cluster-namespace": "capi"});
    let owners = json!([{"kind": "NodeClaim", "name": "c"}]);
    let metadata = json!({"labels": labels, "annotations": annotations, "ownerReferences": owners});
    json!({"metadata": metadata, "spec": {"providerID": format!("aws:///{name}")}}).to_string()
}

/// The ladder is a reboot and then a replacement.
fn fleet(platform: &str, nodes: &[&str], changes: &str) -> Bench {
    let replace = json!({"action": "ReplaceNode", "replace": {"platform": platform, "maxPerDay": "100%"}});
    let mut policy = json!({"repair": {"steps": [{"action": "Reboot"}, replace]}});
    merge(&mut policy, &yaml(changes));
    let mut bench = Bench::new(&policy.to_string());
    nodes.iter().for_each(|name| bench.node(name, &cloud_node(name)));
    let metadata = json!({"uid": "old", "finalizers": ["termination"]});
    let claim = json!({"metadata": metadata, "status": {"nodeName": "n", "providerID": "aws:///n"}});
    let machine =
        json!({"metadata": metadata, "spec": {"providerID": "aws:///n"}, "status": {"nodeRef": {"name": "n"}}});
    bench.objects.extend([("NodeClaim".into(), claim), ("Machine".into(), machine)]);
    bench
}

fn break_part(bench: &mut Bench, node: &str) {
    bench.fault(node, NEEDS_PART);
    bench.run();
}

fn replacing(platform: &str) -> Bench {
    let mut bench = fleet(platform, &["n"], "{}");
    break_part(&mut bench, "n");
    assert_eq!(bench.state("n"), "Repairing/ReplaceNode");
    bench
}

/// Node `n` has a fault that comes back after its reboot, so the ladder goes on to the replacement.
fn climb_to_replacement(bench: &mut Bench) {
    bench.fault("n", "{}");
    bench.run();
    bench.reboot("n", json!({}));
    bench.fault("n", "{}");
    bench.run();
    assert_eq!(bench.state("n"), "Repairing/ReplaceNode");
}

fn label<'b>(bench: &'b Bench, node: &str, key: &str) -> Option<&'b str> {
    bench.node_object(node)["metadata"]["labels"][key].as_str()
}

fn relabel(bench: &mut Bench, node: &str, labels: Value) {
    bench.node(node, &json!({"metadata": {"labels": labels}}).to_string());
    bench.run();
}

fn gke_finishes(bench: &mut Bench, node: &str, status: &str) {
    relabel(bench, node, json!({GKE_REQUEST: null, GKE_STATUS: status}));
}

fn outcome(bench: &Bench, node: &str) -> Option<Outcome> {
    bench.session(node).unwrap().outcome
}

fn message(bench: &Bench) -> String {
    bench.session("n").unwrap().message
}

fn is_asked(bench: &Bench) -> bool {
    let conditions = bench.node_object("n")["status"]["conditions"].as_array().unwrap();
    label(bench, "n", GKE_REQUEST).is_some()
        || label(bench, "n", HYPERPOD) != Some("Schedulable")
        || conditions.iter().any(|it| it["type"] == "AcceleratedHardwareReady" && it["status"] == "False")
        || bench.objects["NodeClaim"]["metadata"]["deletionTimestamp"].is_string()
        || bench.objects["Machine"]["metadata"]["annotations"][REMEDIATE].is_string()
}

const PLATFORMS: [&str; 5] = ["Karpenter", "ClusterAPI", "GKE", "HyperPod", "EKS"];

#[test]
fn each_platform_is_asked_only_once_the_node_is_drained() {
    for platform in PLATFORMS {
        let mut bench = fleet(platform, &["n"], "repair: {holdAutoscaler: true}");
        bench.pod("n", "{}");
        break_part(&mut bench, "n");
        assert!(bench.state("n") == "Draining/Evicting" && !is_asked(&bench), "{platform}");
        bench.end_pod("pod");
        assert!(bench.state("n") == "Repairing/ReplaceNode" && is_asked(&bench), "{platform}");
    }
}

#[test]
fn a_node_that_is_not_the_platforms_is_held_and_nothing_is_asked() {
    for platform in PLATFORMS {
        let mut bench = fleet(platform, &["n"], "{}");
        // Its metadata names another machine's NodeClaim and Machine.
        bench.node("n", "spec: {providerID: ''}");
        break_part(&mut bench, "n");
        assert!(bench.state("n") == "Held/NeedsPart" && !is_asked(&bench), "{platform}");
        assert!(message(&bench).starts_with("ReplaceNode did not start"), "{}", message(&bench));
    }
}

#[test]
fn only_a_matching_fault_that_needs_a_part_goes_straight_to_the_replacement() {
    let only_79 = "ruleSets: [{name: r, match: fault.code == 79}]";
    let control_plane = "metadata: {labels: {node-role.kubernetes.io/control-plane: ''}}";
    for (policy, node, fault, state) in [
        ("{}", "{}", "{}", "Repairing/Reboot"),
        ("{}", "{}", "{code: 54, action: Inspect}", "Held/NeedsInspection"),
        (only_79, "{}", NEEDS_PART, "Held/NeedsPart"),
        ("mode: Isolate", "{}", NEEDS_PART, "Held/NeedsPart"),
        ("{}", control_plane, NEEDS_PART, "Held/NeedsPart"),
    ] {
        let mut bench = fleet("GKE", &["n"], policy);
        bench.node("n", node);
        bench.fault("n", "{}");
        bench.fault("n", fault);
        bench.run();
        assert_eq!((bench.state("n").as_str(), is_asked(&bench)), (state, false));
    }
}

#[test]
fn a_drill_never_replaces_its_node() {
    let mut bench = fleet("GKE", &["n"], "repair: {steps: [{action: ReplaceNode, replace: {platform: GKE}}]}");
    bench.put(Input::Session, json!({"metadata": {"name": "drill"}, "spec": {"nodeName": "n", "drill": true}}));
    bench.run();
    assert_eq!((bench.state("n").as_str(), is_asked(&bench)), ("Validating/AwaitingReport", false));
}

#[test]
fn gkes_success_takes_both_its_word_and_a_later_boot() {
    let mut bench = replacing("GKE");
    assert_eq!(label(&bench, "n", GKE_REQUEST), Some("XID"));
    // The old machine crashes before GKE has begun.
    bench.reboot("n", json!({}));
    relabel(&mut bench, "n", json!({GKE_STATUS: "OperationRUNNING"}));
    gke_finishes(&mut bench, "n", "OperationDONE");
    assert_eq!(bench.state("n"), "Repairing/ReplaceNode");
    bench.reboot("n", json!({}));
    assert!(bench.state("n") == "Validating/AwaitingReport" && !bench.taints("n").is_empty());
    bench.report("n", json!({}));
    bench.run();
    assert_eq!((outcome(&bench, "n"), bench.taints("n")), (Some(Outcome::Replaced), Vec::new()));
    assert!(!bench.node_object("n").to_string().contains("sickbay.dev"));
}

#[test]
fn gkes_failure_is_no_success_and_is_not_asked_about_again() {
    for status in [json!("Error"), json!("ERROR"), json!("OperationFAILED"), Value::Null] {
        let mut bench = replacing("GKE");
        bench.restart();
        bench.node("n", &json!({"metadata": {"labels": {GKE_REQUEST: null, GKE_STATUS: status}}}).to_string());
        bench.reboot("n", json!({}));
        assert_eq!((bench.state("n").as_str(), is_asked(&bench)), ("Held/NeedsPart", false));
        assert!(message(&bench).starts_with("ReplaceNode failed"), "{}", message(&bench));
    }
}

#[test]
fn a_request_that_someone_removes_midway_does_not_pass_the_old_machine_off_as_new() {
    let mut bench = replacing("GKE");
    relabel(&mut bench, "n", json!({GKE_STATUS: "PodsEvicted"}));
    relabel(&mut bench, "n", json!({GKE_REQUEST: null}));
    bench.recover("n");
    assert!(bench.state("n") == "Repairing/ReplaceNode" && message(&bench).contains("is gone"), "{}", message(&bench));
}

#[test]
fn an_earlier_requests_success_is_not_this_ones() {
    for (has_begun, state) in [(false, "Held/NeedsPart"), (true, "Validating/AwaitingReport")] {
        let mut bench = fleet("GKE", &["n"], "{}");
        relabel(&mut bench, "n", json!({GKE_STATUS: "OperationDONE"}));
        break_part(&mut bench, "n");
        if has_begun {
            relabel(&mut bench, "n", json!({GKE_STATUS: "OperationRUNNING"}));
        }
        gke_finishes(&mut bench, "n", "OperationDONE");
        bench.reboot("n", json!({}));
        assert_eq!(bench.state("n"), state);
    }
}

#[test]
fn an_earlier_requests_failure_is_not_this_ones() {
    let mut bench = fleet("GKE", &["n"], "{}");
    relabel(&mut bench, "n", json!({GKE_STATUS: "Error"}));
    break_part(&mut bench, "n");
    assert_eq!((bench.state("n").as_str(), is_asked(&bench)), ("Repairing/ReplaceNode", true));
}

#[test]
fn a_node_that_returns_as_a_new_object_is_isolated_and_validated_by_the_same_session() {
    for platform in PLATFORMS {
        let mut bench = fleet(platform, &["n"], "limits: {maxQuarantined: 1}");
        bench.fault("n", "{code: 13, fatal: false}");
        break_part(&mut bench, "n");
        bench.objects.clear();
        bench.delete_node("n");
        assert_eq!(bench.state("n"), "Repairing/NodeBeingReplaced", "{platform}");
        bench.rejoin("n", "{metadata: {uid: new}, spec: {providerID: 'aws:///new'}}");
        // Its agent reports the old boot, which is no proof of anything.
        assert!(bench.state("n") == "Repairing/ReplaceNode" && !bench.taints("n").is_empty(), "{platform}");
        assert_eq!(label(&bench, "n", GKE_REQUEST).or(label(&bench, "n", HYPERPOD)), None);
        bench.recover("n");
        assert_eq!((outcome(&bench, "n"), bench.taints("n")), (Some(Outcome::Replaced), Vec::new()), "{platform}");
        assert_eq!(bench.fleet.sessions.all().count(), 1);
    }
}

#[test]
fn a_new_machines_first_fault_is_not_taken_for_answered() {
    let mut bench = fleet("HyperPod", &["n"], "{}");
    bench.fault("n", "{code: 54, action: Inspect}");
    bench.run();
    bench.ask("n", "retry: true");
    bench.pass("20m");
    assert_eq!(bench.state("n"), "Repairing/ReplaceNode");
    bench.delete_node("n");
    bench.rejoin("n", "{metadata: {uid: new}, spec: {providerID: 'aws:///new'}}");
    bench.report("n", json!({"bootID": "new"}));
    break_part(&mut bench, "n");
    assert_eq!(bench.state("n"), "Held/NeedsPart");
}

#[test]
fn the_new_machine_starts_the_ladder_afresh_and_is_not_replaced_again() {
    let mut bench = fleet("GKE", &["n"], "repair: {maxAttempts: 2}");
    climb_to_replacement(&mut bench);
    gke_finishes(&mut bench, "n", "OperationDONE");
    for then in ["Repairing/Reboot", "Held/NewFault"] {
        bench.reboot("n", json!({}));
        bench.fault("n", "{}");
        bench.run();
        assert_eq!((bench.state("n").as_str(), is_asked(&bench)), (then, false));
    }
}

#[test]
fn an_edit_of_the_ladder_does_not_make_a_second_request() {
    let mut bench = replacing("GKE");
    gke_finishes(&mut bench, "n", "OperationDONE");
    bench.reboot("n", json!({}));
    let steps = "[{action: ReplaceNode, timeout: 1h, replace: {platform: GKE, maxPerDay: 9}}]";
    bench.policy(&format!(
        "ruleSets: [{{name: parts, match: fault.code == 79, repair: {{steps: {steps}}}}}, {{name: fatal, match: fault.fatal}}]"
    ));
    bench.fault("n", "{action: Replace}");
    bench.run();
    assert_eq!((bench.state("n").as_str(), is_asked(&bench)), ("Held/NeedsPart", false));
}

#[test]
fn a_fault_of_another_rule_set_does_not_make_a_second_request() {
    let steps = "[{action: ReplaceNode, timeout: 1h, replace: {platform: GKE, maxPerDay: 9}}]";
    let parts = format!("{{name: parts, match: fault.code == 64, repair: {{steps: {steps}}}}}");
    let mut bench = fleet("GKE", &["n"], &format!("ruleSets: [{parts}, {{name: bus, match: fault.code == 79}}]"));
    climb_to_replacement(&mut bench);
    gke_finishes(&mut bench, "n", "OperationDONE");
    bench.reboot("n", json!({}));
    break_part(&mut bench, "n");
    assert_eq!(bench.session("n").unwrap().rule_set, "parts");
    assert_eq!((bench.state("n").as_str(), is_asked(&bench)), ("Held/NeedsPart", false));
}

#[test]
fn a_deleted_node_keeps_its_slot_until_another_has_joined_and_passed() {
    let gate = "{taints: [{key: new, effect: NoSchedule, remove: true, validateNewNodes: true}]}";
    let changes = format!("{{limits: {{maxDisrupted: 1}}, validation: {{settle: 1m, schedulingGate: {gate}}}}}");
    let mut bench = fleet("HyperPod", &["n", "m"], &changes);
    break_part(&mut bench, "n");
    break_part(&mut bench, "m");
    bench.delete_node("n");
    bench.node("next", "spec: {taints: [{key: new, effect: NoSchedule}]}");
    bench.pass("10s");
    assert_eq!([bench.state("n"), bench.state("m")], ["Repairing/NodeBeingReplaced", "Waiting/DisruptionLimit"]);
    bench.node("next", "spec: {taints: []}");
    bench.pass("5s");
    assert_eq!([bench.state("n"), bench.state("m")], ["Closed/MachineReplaced", "Repairing/ReplaceNode"]);
    assert_eq!(outcome(&bench, "n"), Some(Outcome::Replaced));
}

#[test]
fn a_machine_that_is_gone_is_replaced_at_the_timeout_even_if_none_has_joined() {
    let mut bench = replacing("Karpenter");
    bench.delete_node("n");
    bench.objects.remove("NodeClaim");
    bench.pass("19m");
    assert_eq!(outcome(&bench, "n"), None);
    bench.pass("1m");
    assert_eq!(outcome(&bench, "n"), Some(Outcome::Replaced));
}

#[test]
fn a_replacement_that_takes_days_gives_up_only_its_slot_of_max_disrupted() {
    let steps = "[{action: ReplaceNode, timeout: 14d, replace: {platform: GKE, maxPerDay: 9}}]";
    let changes = format!("{{limits: {{maxDisrupted: 1, maxQuarantined: 2}}, repair: {{steps: {steps}}}}}");
    for is_node_deleted in [false, true] {
        let mut bench = fleet("GKE", &["n", "m", "o"], &changes);
        ["n", "m", "o"].iter().for_each(|node| break_part(&mut bench, node));
        gke_finishes(&mut bench, "n", "OperationDONE");
        if is_node_deleted {
            bench.delete_node("n");
        }
        bench.pass("59m");
        assert_eq!(bench.state("m"), "Waiting/DisruptionLimit");
        bench.pass("1m");
        assert_eq!([bench.state("m"), bench.state("o")], ["Repairing/ReplaceNode", "Pending/QuarantineLimit"]);
        bench.pass("13d");
        assert_eq!(bench.session("n").unwrap().phase, Phase::Repairing);
        bench.pass("1d");
        assert_eq!(bench.state("n"), "Held/ReplacementOverdue");
    }
}

#[test]
fn no_more_nodes_are_replaced_in_a_day_than_the_step_allows() {
    let steps = "repair: {steps: [{action: ReplaceNode, replace: {platform: HyperPod, maxPerDay: 2}}]}";
    let mut bench = fleet("HyperPod", &["n", "m", "o"], steps);
    ["m", "o", "n"].iter().for_each(|node| bench.fault(node, NEEDS_PART));
    bench.run();
    let is_waiting = |bench: &Bench, node: &str| bench.state(node) == "Held/ReplacementLimit";
    let (waiting, asked): (Vec<_>, Vec<_>) = ["n", "m", "o"].into_iter().partition(|node| is_waiting(&bench, node));
    assert_eq!((waiting.len(), label(&bench, waiting[0], HYPERPOD)), (1, Some("Schedulable")));
    asked.iter().for_each(|node| bench.delete_node(node));
    bench.pass("23h");
    assert!(bench.count(Phase::Closed) == 2 && is_waiting(&bench, waiting[0]));
    bench.pass("1h");
    assert_eq!(bench.state(waiting[0]), "Repairing/ReplaceNode");
}

#[test]
fn a_request_that_may_have_been_carried_out_counts_for_the_day_and_a_refused_one_does_not() {
    let steps = "repair: {steps: [{action: ReplaceNode, replace: {platform: GKE, maxPerDay: 1}}]}";
    for (before, after, state) in [
        (json!("OperationDONE"), "OperationDONE", "Held/ReplacementLimit"),
        (json!(null), "Error", "Repairing/ReplaceNode"),
    ] {
        let mut bench = fleet("GKE", &["m", "n"], steps);
        relabel(&mut bench, "m", json!({GKE_STATUS: before}));
        break_part(&mut bench, "m");
        gke_finishes(&mut bench, "m", after);
        break_part(&mut bench, "n");
        assert_eq!([bench.state("m"), bench.state("n")], ["Held/NeedsPart", state]);
    }
}

#[test]
fn deleting_a_closed_replacement_wakes_the_session_that_waits_for_the_days_limit() {
    let steps = "repair: {steps: [{action: ReplaceNode, replace: {platform: HyperPod, maxPerDay: 1}}]}";
    let mut bench = fleet("HyperPod", &["m", "n"], steps);
    break_part(&mut bench, "m");
    bench.delete_node("m");
    bench.pass("2h");
    break_part(&mut bench, "n");
    assert_eq!((bench.count(Phase::Closed), bench.state("n").as_str()), (1, "Held/ReplacementLimit"));
    let closed = bench.fleet.sessions_on("m").next().unwrap().clone();
    assert!(bench.fleet.apply(Input::Session(Update::Gone(closed)), bench.now).contains(&Subject::Node("n".into())));
}

#[test]
fn requests_that_fail_or_go_unanswered_on_node_after_node_make_the_step_suspect() {
    let mut bench = fleet("GKE", &["m", "o", "n"], "limits: {failuresInARow: 2}");
    ["m", "o"].iter().for_each(|node| break_part(&mut bench, node));
    gke_finishes(&mut bench, "m", "Error");
    bench.pass("20m");
    break_part(&mut bench, "n");
    assert_eq!((bench.state("n").as_str(), is_asked(&bench)), ("Held/StepSuspect", false));
}

#[test]
fn a_broken_test_does_not_replace_node_after_node() {
    let changes = "{limits: {failuresInARow: 2}, validation: {tests: [{name: t, image: i}]}}";
    let mut bench = fleet("HyperPod", &["m", "n"], changes);
    for node in ["m", "n"] {
        bench.fault(node, "{}");
        bench.run();
        bench.recover(node);
        bench.end_test(node, false);
        if node == "m" {
            bench.delete_node("m");
            bench.pass("20m");
            assert_eq!(outcome(&bench, "m"), Some(Outcome::Replaced));
        }
    }
    assert_eq!((bench.state("n").as_str(), is_asked(&bench)), ("Held/TestSuspect", false));
}

#[test]
fn a_release_waits_for_the_platform_and_after_the_timeout_takes_back_what_it_has_not_begun() {
    for platform in PLATFORMS {
        let mut bench = replacing(platform);
        bench.ask("n", "release: Now");
        bench.pass("19m");
        assert!(bench.state("n") == "Releasing/RepairUnderWay" && is_asked(&bench), "{platform}");
        bench.pass("1m");
        let has_begun = platform == "Karpenter";
        let state = if has_begun { "Held/RepairUnderWay" } else { "Closed/ReleaseRequested" };
        assert_eq!((bench.state("n").as_str(), is_asked(&bench)), (state, has_begun), "{platform}");
        assert_eq!(bench.taints("n").is_empty(), !has_begun);
    }
}

#[test]
fn a_forced_release_takes_back_only_what_the_platform_has_not_begun() {
    for has_begun in [false, true] {
        let mut bench = replacing("GKE");
        relabel(&mut bench, "n", json!({GKE_STATUS: has_begun.then_some("OperationRUNNING")}));
        bench.ask("n", "release: Force");
        assert_eq!((outcome(&bench, "n"), is_asked(&bench)), (Some(Outcome::Released), has_begun));
    }
}

#[test]
fn a_request_that_is_refused_is_waited_out_before_the_session_moves_on() {
    let mut bench = fleet("Karpenter", &["n"], "{}");
    bench.refuses = Some("delete karpenter.sh");
    break_part(&mut bench, "n");
    bench.pass("110s");
    assert_eq!(bench.state("n"), "Repairing/ReplacementBlocked");
    bench.pass("10s");
    assert_eq!(bench.state("n"), "Held/NeedsPart");
    assert!(message(&bench).contains("cannot ask Karpenter: refused"), "{}", message(&bench));
}

#[test]
fn a_request_that_a_leader_recorded_and_never_sent_is_waited_out_and_then_made_anew() {
    let mut bench = fleet("GKE", &["n"], "{}");
    bench.fault("n", NEEDS_PART);
    while !bench.session("n").is_some_and(|it| it.repairs.iter().any(|it| it.replacement.is_some())) {
        assert!(bench.step(&Subject::Node("n".into())));
    }
    bench.now += Duration::from_secs(40);
    bench.run();
    assert!(!is_asked(&bench) && message(&bench).contains("no request has been seen"), "{}", message(&bench));
    bench.pass("2m");
    assert_eq!((bench.state("n").as_str(), is_asked(&bench)), ("Repairing/ReplaceNode", true));
}

#[test]
fn metal3s_reboots_are_no_replacement_and_a_missing_template_is_a_failure() {
    let report = |bench: &mut Bench, kind: &str, reason: &str| {
        let conditions = json!([{"type": kind, "status": "False", "reason": reason}]);
        bench.objects.get_mut("Machine").unwrap()["status"]["conditions"] = conditions;
        bench.pass("3s");
    };
    let mut bench = replacing("ClusterAPI");
    report(&mut bench, "ExternallyRemediated", "WaitingForRemediation");
    bench.delete_node("n");
    bench.rejoin("n", "metadata: {uid: again}");
    bench.recover("n");
    assert!(bench.state("n") == "Repairing/ReplaceNode" && !bench.taints("n").is_empty());

    let mut bench = replacing("ClusterAPI");
    report(&mut bench, "OwnerRemediated", "CannotBeRemediated");
    assert_eq!(bench.state("n"), "Repairing/ReplaceNode", "a rollout will delete the Machine");
    report(&mut bench, "ExternallyRemediated", "RemediationTemplateNotFound");
    assert_eq!((bench.state("n").as_str(), is_asked(&bench)), ("Held/NeedsPart", false));
}

#[test]
fn the_condition_for_eks_is_put_back_with_its_first_time() {
    let mut bench = replacing("EKS");
    let ours = |bench: &Bench| {
        let conditions = bench.node_object("n")["status"]["conditions"].as_array().unwrap();
        conditions.iter().find(|it| it["type"] == "AcceleratedHardwareReady").cloned()
    };
    let first = ours(&bench);
    bench.pass("5m");
    bench.node(
        "n",
        "status: {conditions: [{type: Ready, status: 'True'}, {type: AcceleratedHardwareReady, status: 'True'}]}",
    );
    bench.run();
    assert_eq!(ours(&bench), first);
}

#[test]
fn the_old_machines_fault_is_no_relapse_of_the_new_one() {
    let mut bench = fleet("GKE", &["n"], "repair: {relapses: {count: 2, within: 7d}}");
    break_part(&mut bench, "n");
    gke_finishes(&mut bench, "n", "OperationDONE");
    bench.recover("n");
    for then in ["Repairing/Reboot", "Held/Relapsing"] {
        bench.pass("1h");
        bench.fault("n", "{}");
        bench.run();
        assert_eq!(bench.state("n"), then);
        bench.recover("n");
    }
}
