//! However a session or a rule ends, it leaves nothing behind and sets nothing off.

use kube::runtime::watcher::Event;
use serde_json::{Value, json};
use sickbay_core::fleet::{Input, Subject, store::Update};

use crate::bench::*;

/// What Sickbay may write on a Node.
fn marks(bench: &Bench) -> Value {
    let node = bench.fleet.nodes.get("n").unwrap();
    let annotations = node.metadata.annotations.clone().unwrap_or_default();
    let conditions: Vec<_> = node.status.conditions.iter().map(|it| it.kind.as_str()).collect();
    json!([bench.taints("n"), node.spec.unschedulable, annotations, conditions])
}

#[test]
fn every_way_out_of_a_session_leaves_the_node_as_it_was_found() {
    let policy =
        "{ruleSets: [{name: r, match: fault.fatal, cordon: {shouldCordon: true}}], repair: {holdAutoscaler: true}}";
    let theirs = "
metadata: {annotations: {karpenter.sh/do-not-disrupt: 1h}}
spec: {unschedulable: true, taints: [{key: theirs, effect: NoSchedule}]}";
    type Exit = fn(&mut Bench);
    let exits: [(&str, Exit); 6] = [
        ("proof", |bench| bench.recover("n")),
        ("now", |bench| bench.ask("n", "release: Now")),
        ("force", |bench| bench.ask("n", "release: Force")),
        ("a failure", |bench| {
            bench.pass("2m");
            assert_eq!(bench.state("n"), "Held/RebootNotStarted");
            bench.ask("n", "release: Now");
        }),
        ("deletion", |bench| {
            let mut session = json!(bench.fleet.sessions.all().next().unwrap().as_ref());
            session["metadata"]["deletionTimestamp"] = json!(bench.now);
            bench.put(Input::Session, session);
        }),
        ("uninstall", |bench| bench.fleet.settings.uninstalling = true),
    ];
    for (node, (name, exit)) in ["{}", theirs].into_iter().flat_map(|node| exits.map(|exit| (node, exit))) {
        let mut bench = Bench::new(policy);
        bench.node("n", node);
        let before = marks(&bench);
        bench.fault("n", "{}");
        bench.run();
        assert_ne!(marks(&bench), before);
        exit(&mut bench);
        bench.run();
        // Node conditions follow the fault, and not the session.
        bench.reboot("n", json!({}));
        assert_eq!((marks(&bench), bench.health("n")["spec"].get("order")), (before, None), "{name} {node}");
        assert_eq!((bench.policy_status().quarantined, bench.policy_status().disrupted), (0, 0), "{name}");
    }
}

#[test]
fn a_release_in_mid_drain_ends_every_later_step() {
    let mut bench = Bench::new("drain: {rules: [{action: Finish, deadline: 10m}], onTimeout: Delete}");
    bench.node("n", "{}");
    bench.pod("n", "{}");
    bench.fault("n", "{}");
    bench.run();
    assert_eq!(bench.state("n"), "Draining/PodsFinishing");
    bench.ask("n", "release: Now");
    bench.pass("1h");
    bench.pod("n", "status: {phase: Succeeded}");
    bench.pass("1h");
    assert_eq!(bench.state("n"), "Closed/ReleaseRequested");
    assert_eq!((bench.calls.len(), bench.health("n")["spec"].get("order")), (0, None));
}

#[test]
fn a_node_made_again_under_its_name_inherits_no_order_and_no_taint() {
    let mut bench = faulty("{}", "{}", "{}");
    assert!(bench.health("n")["spec"].get("order").is_some());
    bench.node("n", "{metadata: {uid: reborn, annotations: null}, spec: null}");
    bench.run();
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Closed/NodeDeleted".into(), 0));
    assert_eq!(bench.health("n")["spec"].get("order"), None);
}

#[test]
fn a_slot_is_held_until_the_node_is_back_and_no_longer_than_the_node_exists_or_can_be_drained() {
    type Cause = fn(&mut Bench);
    let causes: [(&str, Cause); 3] = [
        ("Closed/Validated", |bench| {
            bench.pod("a", "status: {phase: Succeeded}");
            bench.run();
            bench.reboot("a", json!({}));
            assert_eq!([bench.state("a"), bench.state("b")], ["Validating/AwaitingReport", "Waiting/DisruptionLimit"]);
            bench.report("a", json!({}));
        }),
        ("Closed/NodeDeleted", |bench| {
            let node = bench.fleet.nodes.get("a").unwrap().as_ref().clone();
            bench.fleet.apply(Input::Node(Update::Watched(Event::Delete(node))), bench.now);
        }),
        ("Held/DrainTimedOut", |bench| bench.pass("30m")),
    ];
    for (state, cause) in causes {
        let mut bench = Bench::new("limits: {maxDisrupted: 1}");
        ["a", "b"].iter().for_each(|node| bench.node(node, "{}"));
        bench.pod("a", "{}");
        ["a", "b"].iter().for_each(|node| bench.fault(node, "{}"));
        bench.run();
        assert_eq!([bench.state("a"), bench.state("b")], ["Draining/Evicting", "Waiting/DisruptionLimit"]);
        cause(&mut bench);
        bench.run();
        assert_eq!([bench.state("a"), bench.state("b")], [state, "Repairing/Reboot"]);
    }
}

#[test]
fn a_rule_that_is_met_deleted_or_unselected_after_any_of_its_writes_orphans_no_taint() {
    type Change = fn(&mut Bench);
    let changes: [Change; 3] = [
        |bench| bench.node("n", "status: {conditions: [{type: Net, status: 'True'}]}"),
        |bench| bench.node("n", "metadata: {labels: {a: c}}"),
        |bench| {
            let rule = bench.fleet.rules.get("r").unwrap().as_ref().clone();
            bench.fleet.apply(Input::Rule(Update::Watched(Event::Delete(rule))), bench.now);
        },
    ];
    for (index, change) in changes.into_iter().enumerate() {
        for writes in 0..=2 {
            let mut bench = Bench::new("{}");
            bench.node("n", "metadata: {labels: {a: b}}");
            let rule = "{nodeSelector: {matchLabels: {a: b}}, conditions: [{type: Net}], taint: {key: k}, enforcementMode: bootstrap-only}";
            bench.put(Input::Rule, json!({"metadata": {"name": "r"}, "spec": yaml(rule)}));
            (0..writes).for_each(|_| assert!(bench.step(&Subject::Node("n".into()))));
            assert_eq!(bench.taints("n").len(), usize::from(writes == 2));
            change(&mut bench);
            bench.run();
            assert_eq!(bench.taints("n").len(), 0, "change {index} after {writes} writes");
        }
    }
}
