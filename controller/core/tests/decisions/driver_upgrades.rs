//! Sessions beside the GPU Operator's upgrade controller.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sickbay_api::keys::{HELD_LABEL, UPGRADE_KEEPS_CORDON_ANNOTATION as KEEPS_CORDON};
use sickbay_core::{UpgradeBudget, reports::advice::advise};

use crate::bench::*;

const STATE: &str = "nvidia.com/gpu-driver-upgrade-state";
const SKIP: &str = "nvidia.com/gpu-driver-upgrade.skip";
const NODES: [&str; 2] = ["a", "b"];
const BY_CORDON: &str = "{isolation: Cordon, mode: Isolate}";

/// A stand-in for the upgrade controller of operator v26.7, with `maxParallelUpgrades: 1`.
#[derive(Default)]
struct Operator {
    /// The nodes whose driver pod is of an older version.
    outdated: BTreeSet<&'static str>,
    /// A node on which the new driver does not become ready.
    never_ready: Option<&'static str>,
}

fn state<'b>(bench: &'b Bench, node: &str) -> &'b str {
    bench.node_object(node)["metadata"]["labels"][STATE].as_str().unwrap_or_default()
}

fn has_label(bench: &Bench, node: &str, label: &str) -> bool {
    bench.node_object(node)["metadata"]["labels"].get(label).is_some()
}

fn keeps_cordon(bench: &Bench, node: &str) -> bool {
    bench.node_object(node)["metadata"]["annotations"].get(KEEPS_CORDON).is_some()
}

fn takes_slot(bench: &Bench, node: &str) -> bool {
    !["", "upgrade-done", "upgrade-required"].contains(&state(bench, node))
}

fn edit(bench: &mut Bench, node: &str, changes: Value) {
    bench.node(node, &changes.to_string());
}

fn set_state(bench: &mut Bench, node: &str, state: &str) {
    edit(bench, node, json!({"metadata": {"labels": {STATE: state}}}));
}

impl Operator {
    /// Moves each node on by one state, and then lets Sickbay answer.
    fn reconcile(&mut self, bench: &mut Bench) {
        for node in NODES {
            if let Some(next) = self.process(bench, node) {
                set_state(bench, node, next);
            }
        }
        bench.run();
    }

    fn process(&mut self, bench: &mut Bench, node: &'static str) -> Option<&'static str> {
        let is_slot_free = !NODES.iter().any(|node| takes_slot(bench, node));
        Some(match state(bench, node) {
            "upgrade-done" if self.outdated.contains(node) => {
                if bench.is_cordoned(node) {
                    edit(bench, node, json!({"metadata": {"annotations": {KEEPS_CORDON: "true"}}}));
                }
                "upgrade-required"
            }
            "upgrade-required" if !has_label(bench, node, SKIP) && (is_slot_free || bench.is_cordoned(node)) => {
                "cordon-required"
            }
            "cordon-required" => {
                bench.node(node, "spec: {unschedulable: true}");
                "wait-for-jobs-required"
            }
            "wait-for-jobs-required" => "pod-deletion-required",
            "pod-deletion-required" => "pod-restart-required",
            "pod-restart-required" => {
                let is_restarting = self.outdated.remove(node);
                (!is_restarting && self.never_ready != Some(node)).then_some("validation-required")?
            }
            "validation-required" if keeps_cordon(bench, node) => {
                edit(bench, node, json!({"metadata": {"annotations": {KEEPS_CORDON: null}}}));
                "upgrade-done"
            }
            "validation-required" => "uncordon-required",
            // With the label, the guard refuses the uncordon.
            "uncordon-required" if !has_label(bench, node, HELD_LABEL) => {
                bench.node(node, "spec: {unschedulable: false}");
                "upgrade-done"
            }
            _ => return None,
        })
    }

    fn reconcile_until(&mut self, bench: &mut Bench, node: &str, wanted: &str) {
        for _ in 0..30 {
            if state(bench, node) == wanted {
                return;
            }
            self.reconcile(bench);
        }
        panic!("{node} stays {}", state(bench, node));
    }

    fn finish(&mut self, bench: &mut Bench) {
        (0..20).for_each(|_| self.reconcile(bench));
    }
}

fn fleet(policy: &str) -> (Bench, Operator) {
    let mut bench = Bench::new(policy);
    NODES.iter().for_each(|node| set_state(&mut bench, node, "upgrade-done"));
    (bench, Operator::default())
}

/// With a new driver on its way, and node `a` failing once it has reached `state`.
fn failing_at(policy: &str, state: &str) -> (Bench, Operator) {
    let (mut bench, mut operator) = fleet(policy);
    operator.outdated.extend(NODES);
    operator.reconcile_until(&mut bench, "a", state);
    bench.fault("a", "{}");
    bench.run();
    (bench, operator)
}

#[track_caller]
fn assert_upgraded_and_in_service(bench: &Bench, operator: &Operator, case: &str) {
    assert_eq!(operator.outdated, BTreeSet::new(), "{case}");
    for node in NODES {
        let object = bench.node_object(node);
        assert_eq!(object["metadata"]["labels"], json!({STATE: "upgrade-done"}), "{node}: {case}");
        assert!(!bench.is_cordoned(node) && !keeps_cordon(bench, node), "{object}: {case}");
    }
}

#[test]
fn whenever_the_fault_and_the_release_come_the_fleet_is_upgraded_and_no_node_is_free_too_soon() {
    const UPGRADE_AT: usize = 2;
    let should_cordon = "{mode: Isolate, ruleSets: [{name: r, match: fault.fatal, cordon: {shouldCordon: true}}]}";
    for policy in [BY_CORDON, should_cordon] {
        for (fault_at, held_for) in (0..12).flat_map(|at| [1, 2, 4, 18].map(|held_for| (at, held_for))) {
            let case = format!("{policy}, fault at {fault_at}, held for {held_for}");
            let (mut bench, mut operator) = fleet(policy);
            for tick in 0..fault_at + held_for + 20 {
                if tick == UPGRADE_AT {
                    operator.outdated.extend(NODES);
                }
                if tick == fault_at {
                    bench.fault("a", "{}");
                    bench.run();
                }
                if tick == fault_at + held_for {
                    assert!(held_for < 18 || !operator.outdated.contains("b"), "a held node stopped the fleet: {case}");
                    bench.ask("a", "release: Now");
                }
                let is_held = (fault_at..fault_at + held_for).contains(&tick);
                let is_mid_upgrade = takes_slot(&bench, "a") && !state(&bench, "a").ends_with("cordon-required");
                assert!(bench.is_cordoned("a") || !(is_held || is_mid_upgrade), "schedulable at {tick}: {case}");
                assert!(!is_held || state(&bench, "a") != "uncordon-required", "stuck at {tick}: {case}");
                operator.reconcile(&mut bench);
            }
            assert_upgraded_and_in_service(&bench, &operator, &case);
        }
    }
}

#[test]
fn a_held_node_whose_driver_would_never_be_ready_does_not_take_the_slot() {
    for policy in [BY_CORDON, "{isolation: Auto, mode: Isolate}"] {
        let (mut bench, mut operator) = failing_at(policy, "upgrade-done");
        operator.never_ready = Some("a");
        operator.finish(&mut bench);
        assert_eq!(NODES.map(|node| state(&bench, node)), ["upgrade-required", "upgrade-done"], "{policy}");
    }
}

#[test]
fn a_repair_waits_for_an_upgrade_under_way_but_not_for_its_uncordon() {
    let (mut bench, mut operator) = failing_at("isolation: Cordon", "pod-restart-required");
    assert_eq!(bench.state("a"), "Waiting/DriverUpgrade");
    operator.finish(&mut bench);
    assert_eq!(bench.state("a"), "Repairing/Reboot");
    bench.recover("a");
    assert_upgraded_and_in_service(&bench, &operator, "");
}

#[test]
fn an_upgrade_that_cannot_finish_before_the_repair_is_put_off_until_the_release() {
    type Stall = fn(&mut Bench);
    let stalls: [(&str, Stall); 3] = [
        ("pod-restart-required", |bench| bench.pass("45m")),
        ("pod-restart-required", |bench| set_state(bench, "a", "upgrade-failed")),
        ("wait-for-jobs-required", |_| {}),
    ];
    for policy in ["isolation: Cordon", "isolation: Auto"] {
        for (at, stall) in stalls {
            let (mut bench, mut operator) = failing_at(policy, at);
            operator.never_ready = Some("a");
            stall(&mut bench);
            bench.run();
            operator.finish(&mut bench);
            assert_eq!([bench.state("a").as_str(), state(&bench, "b")], ["Repairing/Reboot", "upgrade-done"], "{at}");
            operator.never_ready = None;
            bench.recover("a");
            assert!(bench.state("a") == "Closed/Validated" && bench.is_cordoned("a"), "{policy} {at}");
            operator.finish(&mut bench);
            assert_upgraded_and_in_service(&bench, &operator, at);
        }
    }
}

#[test]
fn a_persons_cordon_and_skip_label_outlast_both_the_upgrade_and_the_session() {
    let (mut bench, mut operator) = fleet(BY_CORDON);
    bench.node("a", "spec: {unschedulable: true}");
    edit(&mut bench, "b", json!({"metadata": {"labels": {SKIP: "true"}}}));
    operator.outdated.extend(NODES);
    operator.reconcile_until(&mut bench, "a", "pod-restart-required");
    for node in NODES {
        bench.fault(node, "{}");
        operator.reconcile(&mut bench);
        bench.ask(node, "release: Now");
    }
    operator.finish(&mut bench);
    assert_eq!((state(&bench, "a"), bench.is_cordoned("a")), ("upgrade-done", true));
    assert_eq!((has_label(&bench, "b", SKIP), bench.is_cordoned("b")), (true, false));
}

#[test]
fn the_taint_alone_leaves_the_operators_labels_as_they_are() {
    let (bench, _) = failing_at("{}", "wait-for-jobs-required");
    assert_eq!(bench.node_object("a")["metadata"]["labels"], json!({STATE: "wait-for-jobs-required"}));
}

const PAUSED: &str = "metadata: {labels: {nvidia.com/gpu.deploy.dcgm: custom_paused-for-driver-upgrade}}";

#[test]
fn the_driver_managers_own_cordon_is_lifted_at_the_release_since_the_guard_refused_its_one_try() {
    let mut bench = faulty(BY_CORDON, &format!("{{{PAUSED}, spec: {{unschedulable: true}}}}"), "{}");
    bench.node("n", "metadata: {labels: {nvidia.com/gpu.deploy.dcgm: custom}}");
    bench.ask("n", "release: Now");
    assert!(!bench.is_cordoned("n"));
}

#[test]
fn a_pause_label_that_was_left_behind_is_named_in_the_advice_and_stops_no_person() {
    let mut bench = faulty("{}", PAUSED, "{}");
    bench.pass("45m");
    assert_eq!(bench.state("n"), "Held/DriverUpgrade");
    let commands: Vec<_> = advise(bench.fleet.sessions.get("n-1").unwrap()).into_iter().map(|it| it.command).collect();
    assert_eq!(commands[1], "kubectl label node n --overwrite nvidia.com/gpu.deploy.dcgm=custom");

    bench.node("m", PAUSED);
    bench.maintain("m");
    assert_eq!(bench.state("m"), "Held/Maintenance");
}

#[test]
fn cordons_that_use_up_max_unavailable_are_counted() {
    let (bench, _) = failing_at(BY_CORDON, "upgrade-done");
    let budget = |limit: Value| {
        let cluster_policy = json!({"spec": {"driver": {"upgradePolicy": {"maxUnavailable": limit}}}});
        UpgradeBudget::of(&bench.fleet, Some(&cluster_policy))
    };
    assert_eq!(budget(json!(null)), UpgradeBudget { max_unavailable: 1, unavailable: 1, held: vec!["a"] });
    assert_eq!(
        [json!("25%"), json!(2), json!("100%")].map(|it| budget(it).is_used_up_by_sessions()),
        [true, false, false]
    );
}

#[test]
fn a_persons_cordon_stays_on_a_node_whose_pause_label_was_only_left_behind() {
    let mut bench = faulty(BY_CORDON, &format!("{{{PAUSED}, spec: {{unschedulable: true}}}}"), "{}");
    bench.ask("n", "release: Now");
    assert!(bench.is_cordoned("n") && !has_label(&bench, "n", HELD_LABEL));
}

#[test]
fn a_node_that_was_in_service_in_spite_of_a_failed_upgrade_is_returned_as_it_was() {
    for labels in [json!({STATE: "upgrade-failed"}), json!({STATE: "upgrade-failed", SKIP: "true"})] {
        let mut bench = faulty("isolation: Cordon", &json!({"metadata": {"labels": labels}}).to_string(), "{}");
        bench.recover("n");
        assert_eq!((bench.state("n").as_str(), bench.is_cordoned("n")), ("Closed/Validated", false));
        assert_eq!(bench.node_object("n")["metadata"]["labels"], labels);
    }
}
