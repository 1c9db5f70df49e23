//! A request covers only what its author could see.

use serde_json::json;
use sickbay_core::fleet::Subject;

use crate::bench::*;

const XID_109: &str = "{code: 109, action: ResetGpu}";
const INSPECT: &str = "{code: 54, action: Inspect}";

fn acknowledged(bench: &Bench) -> u64 {
    bench.health("n")["spec"]["acknowledged"].as_u64().unwrap_or(0)
}

/// Runs the node's decisions, of which none may leave it without a taint.
fn run_without_a_gap(bench: &mut Bench) {
    while bench.step(&Subject::Node("n".into())) {
        assert!(!bench.taints("n").is_empty());
    }
    bench.run();
}

#[test]
fn a_release_dismisses_no_fault_that_came_after_it() {
    let deletion = json!({"metadata": {"deletionTimestamp": "2026-06-05T12:00:00Z"}});
    for request in [json!({"spec": {"release": "Now"}}), json!({"spec": {"release": "Force"}}), deletion] {
        let mut bench = faulty("mode: Isolate", "{}", XID_109);
        bench.patch_session("n", request.clone());
        bench.fault("n", "{}");
        bench.restart();
        bench.pass("0s");
        bench.pass("1m");
        let faults: Vec<_> = bench.session("n").unwrap().faults.iter().map(|it| it.finding.code).collect();
        assert_eq!((bench.state("n"), faults), ("Held/RepairNotEnabled".into(), vec![Some(79)]), "{request}");
        assert_eq!((acknowledged(&bench), bench.taints("n").len()), (1, 1));
        bench.ask("n", "release: Now");
        assert_eq!((acknowledged(&bench), bench.taints("n").len()), (2, 0));
    }
}

#[test]
fn the_node_is_not_in_service_for_a_moment_and_needs_no_new_slot() {
    let mut bench = faulty("mode: Isolate", "{}", XID_109);
    bench.policy("{mode: Isolate, limits: {maxQuarantined: 0}}");
    bench.patch_session("n", json!({"spec": {"release": "Now"}}));
    bench.fault("n", "{}");
    run_without_a_gap(&mut bench);
    assert_eq!(bench.session_object("n-1")["status"]["reason"], "FaultRemains");
    assert_eq!(bench.state("n"), "Held/RepairNotEnabled");
}

#[test]
fn a_fault_that_comes_at_any_point_of_a_release_opens_a_session() {
    for steps in 0..8 {
        let mut bench = faulty("mode: Isolate", "{}", XID_109);
        bench.patch_session("n", json!({"spec": {"release": "Now"}}));
        (0..steps).for_each(|_| _ = bench.step(&Subject::Node("n".into())));
        bench.fault("n", "{}");
        bench.run();
        assert_eq!((bench.state("n"), acknowledged(&bench)), ("Held/RepairNotEnabled".into(), 1), "{steps}");
        assert_eq!(bench.taints("n").len(), 1);
    }
}

#[test]
fn a_request_says_what_its_author_had_read() {
    let mut bench = faulty("mode: Isolate", "{}", XID_109);
    bench.fault("n", "{}");
    bench.run();
    let seen = json!({"annotations": {"sickbay.dev/seen-sequence": "1"}});
    bench.patch_session("n", json!({"metadata": seen, "spec": {"release": "Now"}}));
    run_without_a_gap(&mut bench);
    assert_eq!((bench.state("n"), acknowledged(&bench)), ("Held/RepairNotEnabled".into(), 1));
}

#[test]
fn a_release_waives_no_condition_that_began_after_it() {
    let rules =
        "[{name: gpu, match: fault.fatal}, {name: net, nodeConditions: [{type: Net, status: 'False', duration: 0s}]}]";
    let mut bench = faulty(&format!("{{mode: Isolate, ruleSets: {rules}}}"), "{}", "{}");
    bench.patch_session("n", json!({"spec": {"release": "Now"}}));
    bench.node("n", "status: {conditions: [{type: Net, status: 'False', lastTransitionTime: '2026-06-05T12:00:00Z'}]}");
    run_without_a_gap(&mut bench);
    assert_eq!(bench.session("n").unwrap().rule_set, "net");
}

#[test]
fn a_fault_that_needs_a_person_outlasts_a_request_made_before_it() {
    for request in ["release: Validate", "retry: true"] {
        let mut bench = faulty("repair: {steps: [{action: Reboot}]}", "{}", "{}");
        bench.pass("2m");
        bench.patch_session("n", json!({"spec": yaml(request)}));
        bench.fault("n", INSPECT);
        bench.recover("n");
        assert_eq!((bench.state("n"), acknowledged(&bench)), ("Held/NeedsInspection".into(), 0), "{request}");
        bench.ask("n", "release: Validate");
        bench.report("n", json!({}));
        bench.run();
        assert_eq!((bench.state("n"), acknowledged(&bench)), ("Closed/Validated".into(), 2), "{request}");
    }
}

#[test]
fn a_request_that_waits_for_a_repair_covers_no_fault_that_comes_meanwhile_even_of_the_sessions_own_kind() {
    let mut bench = faulty("repair: {steps: [{action: Reboot}]}", "{}", INSPECT);
    bench.ask("n", "retry: true");
    bench.report_order("n", "Started", json!({}));
    bench.ask("n", "release: Validate");
    bench.fault("n", "{code: 54, action: Inspect, pci: '0000:86:00'}");
    bench.run();
    assert_eq!(bench.state("n"), "Repairing/Reboot");
    bench.recover("n");
    assert_eq!((bench.state("n"), acknowledged(&bench)), ("Held/NeedsInspection".into(), 0));
}

#[test]
fn a_release_stops_short_of_a_fault_that_needs_a_person_until_the_session_has_said_so() {
    let mut bench = faulty("repair: {steps: [{action: Reboot}]}", "{}", "{}");
    bench.report_order("n", "Started", json!({}));
    bench.fault("n", INSPECT);
    bench.run();
    assert_eq!(bench.state("n"), "Repairing/Reboot");
    bench.ask("n", "release: Now");
    bench.reboot("n", json!({}));
    run_without_a_gap(&mut bench);
    assert_eq!((bench.state("n"), acknowledged(&bench)), ("Held/NeedsInspection".into(), 1));
}

#[test]
fn a_fault_that_needs_a_person_outlasts_maintenance() {
    for request in ["release: Validate", "release: Now"] {
        let mut bench = Bench::new("{}");
        bench.node("n", "{}");
        bench.maintain("n");
        bench.fault("n", INSPECT);
        bench.reboot("n", json!({}));
        bench.patch_session("n", json!({"spec": yaml(request)}));
        run_without_a_gap(&mut bench);
        assert_eq!((bench.state("n"), acknowledged(&bench)), ("Held/NeedsInspection".into(), 0), "{request}");
        bench.ask("n", "release: Now");
        assert_eq!((bench.taints("n").len(), acknowledged(&bench)), (0, 1), "{request}");
    }
}

#[test]
fn a_fault_that_needs_a_person_outlasts_a_planned_reboot() {
    let mut bench = Bench::new("{}");
    bench.node("n", "{}");
    bench.plan_reboot("n");
    bench.fault("n", INSPECT);
    bench.recover("n");
    assert_eq!(bench.state("n"), "Held/NeedsInspection");
}

#[test]
fn ending_maintenance_dismisses_no_fault() {
    let mut bench = Bench::new("mode: Isolate");
    bench.node("n", "{}");
    bench.maintain("n");
    bench.fault("n", "{}");
    bench.run();
    bench.patch_session("n", json!({"spec": {"release": "Now"}}));
    run_without_a_gap(&mut bench);
    assert_eq!(bench.state("n"), "Held/RepairNotEnabled");
    assert_eq!(bench.taints("n"), ["sickbay.dev/quarantined=fault:NoSchedule"]);
}

#[test]
fn lesser_faults_push_none_that_needs_a_person_out_of_the_session() {
    let mut bench = faulty("mode: Isolate", "{}", XID_109);
    (0..10).for_each(|gpu| bench.fault("n", &format!("pci: '0000:0{gpu}:00'")));
    bench.run();
    bench.fault("n", INSPECT);
    bench.run();
    assert!(bench.session("n").unwrap().faults.iter().any(|fault| fault.finding.code == Some(54)));
}

#[test]
fn a_release_before_the_part_is_replaced_soon_goes_back_to_a_person() {
    let mut bench = faulty("{}", "{}", "{action: Replace, clears: Recheck}");
    bench.ask("n", "release: Validate");
    bench.pass("2m");
    assert_eq!((bench.state("n"), bench.policy_status().disrupted), ("Held/FaultPresent".into(), 0));
}

#[test]
fn deleting_the_crd_acknowledges_nothing_and_lifts_nothing() {
    for crd in [json!({"metadata": {"deletionTimestamp": "2026-06-05T12:00:00Z"}}), json!({})] {
        let is_by_person = crd == json!({});
        let mut bench = faulty("mode: Isolate", "{}", "{}");
        bench.crd = crd;
        bench.patch_session("n", json!({"metadata": {"deletionTimestamp": bench.now}}));
        if is_by_person {
            bench.run();
            assert_eq!((bench.state("n"), acknowledged(&bench), bench.taints("n").len()), ("none".into(), 1, 0));
        } else {
            run_without_a_gap(&mut bench);
            assert_eq!((bench.state("n"), acknowledged(&bench)), ("Held/RepairNotEnabled".into(), 0));
            bench.ask("n", "release: Now");
            assert_eq!(bench.taints("n").len(), 0);
        }
    }
}

#[test]
fn a_deletion_that_cannot_be_told_from_the_crds_waits_for_a_word() {
    let mut bench = faulty("mode: Isolate", "{}", "{}");
    bench.refuses = Some("");
    bench.patch_session("n", json!({"metadata": {"deletionTimestamp": bench.now}}));
    bench.run();
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Held/DeletionUnconfirmed".into(), 1));
    bench.ask("n", "release: Now");
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("none".into(), 0));
}

const ONLY_79: &str = "ruleSets: [{name: r, match: fault.code == 79}]";

#[test]
fn a_fault_that_needs_a_person_is_not_erased_for_want_of_a_rule_set() {
    type Work = fn(&mut Bench);
    let works: [Work; 3] = [
        |bench| {
            bench.fault("n", INSPECT);
            bench.plan_reboot("n");
        },
        |bench| {
            bench.fault("n", INSPECT);
            bench.fault("n", "{}");
        },
        |bench| {
            bench.fault("n", "{}");
            bench.run();
            bench.reboot("n", json!({}));
            bench.fault("n", INSPECT);
        },
    ];
    for work in works {
        let mut bench = Bench::new(ONLY_79);
        bench.node("n", "{}");
        work(&mut bench);
        bench.run();
        bench.recover("n");
        assert_eq!((bench.state("n"), acknowledged(&bench)), ("Held/NeedsInspection".into(), 0));
        bench.ask("n", "release: Now");
        assert_eq!(
            (bench.taints("n").len(), json!(acknowledged(&bench))),
            (0, bench.health("n")["status"]["lastSequence"].take())
        );
    }
}

#[test]
fn such_a_fault_keeps_nobody_from_dismissing_a_later_one_that_is_only_observed() {
    let mut bench = faulty(&format!("{{mode: Observe, {ONLY_79}}}"), "{}", INSPECT);
    bench.fault("n", "{}");
    bench.run();
    bench.ask("n", "release: Now");
    assert_eq!((bench.state("n"), acknowledged(&bench)), ("Closed/ReleaseRequested".into(), 2));
}
