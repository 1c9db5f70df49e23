//! What a person does with one node, through the `sickbay` command.

use std::process::Command;

use serde_json::json;
use sickbay_api::quarantine::{Outcome, Phase};
use sickbay_tests::{cluster::object, eventually, machine::xid, yaml};

use crate::support::{
    terminal::{command, run, until_it_says},
    *,
};

#[test]
fn a_held_node_is_explained_bundled_and_returned() {
    let scenario = Scenario::new("return", "{}");
    let (cluster, node) = (&scenario.cluster, scenario.node("a"));
    node.fit_gpu("4", "1650000000001");
    node.log(&xid(NO_POWER));
    node.await_reason(Phase::Held, "NeedsInspection");
    eventually("the condition", || node_conditions(&node) == ["Ready Simulated", "SickbayGPUFault Xid54"]);
    run(cluster, "status -l scenario=return").says(1, &["1 needs a person", "Next: sickbay explain return-a"]);
    let evidence = xid(NO_POWER);
    run(cluster, "explain node/return-a")
        .says(1, &["slot 4, serial 1650000000001", &evidence, "sickbay bundle return-a"]);

    run(cluster, "silence return-a").says(0, &[]);
    run(cluster, "status -l scenario=return").says(0, &["1 quarantined, 0 need a person"]);
    run(cluster, "retry return-a").says(2, &["sickbay silence return-a --end"]);
    node.cordon(true);
    let refused = run(cluster, "release return-a --wait").says(1, &["FaultPresent", "kubectl uncordon return-a"]);
    assert!(!refused.text.contains("To start the repair over"), "{}", refused.text);
    node.assert_isolated_without_a_gap();

    std::fs::write(node.path("sys/bus/pci/devices/0000:3b:00.0/serial_number"), "1650000000002").unwrap();
    let boot = node.boot_id();
    node.power_off();
    node.await_report(|report| {
        report.boot_id != boot && report.inventory[0].serial.as_deref() == Some("1650000000002")
    });
    run(cluster, "explain return-a").says(1, &["; cleared at ", "serial 1650000000001"]);
    run(cluster, "release return-a --wait --reason card~\x1b[2Jreplaced").says(0, &["Closed"]);
    let requests = node.await_outcome(Outcome::Recovered).requests;
    let reasons: Vec<_> = requests.iter().map(|it| (it.request.as_str(), it.reason.as_str())).collect();
    assert_eq!(reasons, [("release Validate", ""), ("release Validate", "card \\u{1b}[2Jreplaced")]);
    assert!(!requests[1].by.is_empty());
    eventually("the condition to go", || node_conditions(&node) == ["Ready Simulated"]);

    run(cluster, "history return-a").says(0, &["Xid 54", "Recovered", "1650000000001", "kept for 30d"]);
    run(cluster, "bundle return-a -f return.tar.gz").says(0, &["evidence.txt"]);
    run(cluster, "bundle return-a -f return.tar.gz").says(2, &["exists"]);
    let mut tar = Command::new("tar");
    tar.arg("-xzOf").arg(cluster.sandbox.path("return.tar.gz")).args(["--wildcards", "*/evidence.txt"]);
    let kept = String::from_utf8(tar.output().unwrap().stdout).unwrap();
    assert!(kept.contains(&evidence) && kept.contains("serial 1650000000001"), "{kept}");
}

#[test]
fn maintenance_on_many_nodes_is_confirmed_and_ends_with_tests() {
    let scenario = Scenario::new("planned", "{}");
    let (cluster, nodes) = (&scenario.cluster, scenario.nodes(&[("a", json!({})), ("b", json!({}))]));
    scenario.run_pod("work", &nodes[0], "{}");
    run(cluster, "quarantine -l scenario=planned").says(2, &["2 nodes", "--yes"]);
    run(cluster, "quarantine -l scenario=planned --dry-run").says(0, &["planned-a, planned-b"]);
    run(cluster, "quarantine planned-a planned-z --yes").says(2, &["no node named planned-z"]);
    run(cluster, "release planned-a").says(2, &["no open Quarantine"]);
    assert_eq!(run(cluster, "history -l scenario=planned -o json").json()["sessions"], json!([]));

    run(cluster, "quarantine -l scenario=planned -y --wait -r firmware")
        .says(0, &["planned-a  Held", "planned-b  Held"]);
    run(cluster, "quarantine planned-a").says(0, &["already open"]);
    assert!(cluster.get(&scenario.pod_target("work")).is_none());
    run(cluster, "status -l scenario=planned").says(0, &["2 quarantined, 0 need a person"]);
    run(cluster, "explain planned-a").says(0, &[": firmware", "sickbay release planned-a --wait"]);
    run(cluster, "retry planned-a").says(2, &["no repair has failed"]);

    run(cluster, "release planned-a --wait").says(0, &[]);
    run(cluster, "release -l scenario=planned --now --wait").says(0, &["planned-b"]);
    nodes[0].assert_recovered(0);
    nodes[1].await_outcome(Outcome::Released);
    assert!(nodes[1].requests().is_empty());
}

#[test]
fn a_drain_that_a_budget_blocks_is_explained_approved_and_retried() {
    let changes = "{drain: {timeout: 3s}, repair: {steps: [{action: Reboot, needsApproval: true}]}}";
    let scenario = Scenario::new("budgeted", changes);
    let (cluster, node) = (&scenario.cluster, scenario.node("a"));
    scenario.run_pod("guarded", &node, "metadata: {labels: {app: guarded}}");
    let mut budget = object("policy/v1", "PodDisruptionBudget", "budgeted/keep-one");
    budget["spec"] = yaml("{minAvailable: 1, selector: {matchLabels: {app: guarded}}}");
    cluster.apply(&budget);
    node.log(&xid(79));
    until_it_says(cluster, "explain budgeted-a", "sickbay approve budgeted-a").says(1, &[]);

    run(cluster, "approve budgeted-a --wait -r saved").says(1, &["DrainTimedOut"]);
    run(cluster, "explain budgeted-a")
        .says(1, &["approve Reboot", "kubectl -n budgeted delete pod guarded", "sickbay retry"]);
    run(cluster, "approve budgeted-a").says(2, &["waits for no approval"]);
    scenario.edit_policy("drain: {timeout: 5m}");
    node.ask("retry: true");
    until_it_says(cluster, "explain budgeted-a", "Draining (EvictionBlocked)")
        .says(0, &["keep-one", "budgeted/guarded"]);
    assert_eq!(node.reboot_commands(), 0);
    cluster.delete(&budget);
    let requests = node.assert_recovered(1).requests;
    let told: Vec<_> = requests.iter().map(|it| (it.request.as_str(), it.by.is_empty(), it.reason.as_str())).collect();
    assert_eq!(told, [("approve Reboot", false, "saved"), ("retry", true, "")]);
}

#[test]
fn a_drill_runs_the_whole_cycle_while_the_policy_only_observes() {
    let scenario = Scenario::new("drill", "mode: Observe");
    let (cluster, node) = (&scenario.cluster, scenario.node("a"));
    scenario.run_pod("work", &node, "{}");
    run(cluster, "drill drill-a --wait").says(0, &["drain, Reboot, test", "Closed"]);
    let status = node.assert_recovered(1);
    assert_eq!((status.rule_set.as_str(), status.faults[0].finding.reason.as_str()), ("hardware", "Drill"));
    assert!(cluster.get(&scenario.pod_target("work")).is_none());
    assert_eq!(run(cluster, "history drill-a -o json").json()["secondsToRepair"]["count"], 0);
    // Every step of the timeline is an Event too.
    let name = node.session_target()["metadata"]["name"].take();
    for moment in &status.timeline {
        eventually(&format!("an Event for {}", moment.reason), || {
            let is_it = |text: &str| text.contains(&format!(": {}: ", moment.reason));
            let about = cluster.events.live(|it| it.involved_object.name.as_deref() == name.as_str());
            about.iter().any(|it| it.message.as_deref().is_some_and(is_it))
        });
    }

    node.log(&xid(79));
    until_it_says(cluster, "status -l scenario=drill", "In Repair mode Sickbay would").says(0, &["Only observed"]);
    run(cluster, "drill drill-a").says(2, &["needs a healthy node"]);
    run(cluster, "release drill-a").says(2, &["still in service"]);
}

#[test]
fn a_drill_that_fails_climbs_no_further() {
    let scenario = Scenario::new("failed-drill", "repair: {steps: [{action: Reboot}, {action: Reboot}]}");
    let (cluster, node) = (&scenario.cluster, scenario.node("a"));
    node.behaviour().test_exits = [1].into();
    run(cluster, "drill failed-drill-a --wait").says(1, &["TestFailed"]);
    run(cluster, "explain failed-drill-a").says(1, &["Test smoke failed with exit status 1", "| GPU 3: Fail"]);
    assert_eq!(node.reboot_commands(), 1);
    run(cluster, "retry failed-drill-a --wait").says(0, &[]);
    node.assert_recovered(2);
}

#[test]
fn a_silence_holds_sickbay_back_until_it_expires_and_releases_nothing() {
    let scenario = Scenario::new("silence", "mode: Isolate");
    let (cluster, node) = (&scenario.cluster, scenario.node("a"));
    run(cluster, "silence silence-a --for 2h -r burn-in").says(0, &["silenced until"]);
    scenario.await_controller_idle();
    node.log(&xid(79));
    node.await_reason(Phase::Pending, "Silenced");
    run(cluster, "explain silence-a").says(0, &[": burn-in", "sickbay silence silence-a --end"]);

    let garbled = json!({"metadata": {"annotations": {"sickbay.dev/silence-until": "tomorrow"}}});
    cluster.patch(&node.target(), &garbled);
    assert!(node.await_reason(Phase::Held, "SilenceUnreadable").message.contains("is not a time"));
    node.assert_never_isolated();

    run(cluster, "silence silence-a --for 2s").says(0, &[]);
    node.await_reason(Phase::Held, "RepairNotEnabled");
    run(cluster, "quarantine silence-a --wait").says(1, &["acts first", "See: sickbay explain silence-a"]);
    run(cluster, "silence silence-a").says(0, &["it stays quarantined"]);
    scenario.await_controller_idle();
    run(cluster, "silence silence-a --end").says(0, &["not silenced"]);
    assert!(!node.node().metadata.annotations.unwrap().keys().any(|key| key.contains("silence")));
    node.assert_isolated_without_a_gap();
}

#[test]
fn validate_gives_each_node_a_verdict() {
    let scenario = Scenario::new("on-demand", "{}");
    let (cluster, nodes) = (&scenario.cluster, scenario.nodes(&[("a", json!({})), ("b", json!({}))]));
    run(cluster, "validate on-demand-a --test burn").says(2, &["no test named burn"]);
    nodes[1].behaviour().test_exits = [1].into();
    run(cluster, "validate -l scenario=on-demand -y --wait").says(1, &["on-demand-a  Passed", "on-demand-b  Failed"]);
    run(cluster, "validate on-demand-b --test smoke --wait").says(0, &[]);
    nodes[0].behaviour().holds_tests = true;
    run(cluster, "validate on-demand-a --wait --timeout 1s").says(1, &["not done after 1s"]);
}

#[test]
fn watch_prints_each_change() {
    let scenario = Scenario::new("watched", "mode: Isolate");
    let (cluster, node) = (&scenario.cluster, scenario.node("a"));
    let arguments = ["status", "-w", "-l", "scenario=watched", "--kubeconfig", cluster.kubeconfig()];
    let _watch = cluster.sandbox.spawn("watch", &mut command(cluster, &arguments));
    eventually("the first page", || cluster.sandbox.log("watch").contains("1 node under a policy, 0 quarantined"));
    node.log(&xid(79));
    eventually("a later page", || cluster.sandbox.log("watch").contains("RepairNotEnabled"));
}

#[test]
fn a_policy_cannot_match_the_conditions_that_sickbay_writes() {
    let rules = r#"ruleSets: [{name: loop, nodeConditions: [{type: SickbayGPUFault, status: "True"}]}]"#;
    let scenario = Scenario::new("feedback", rules);
    assert!(scenario.await_event("feedback", "Invalid").contains("Sickbay writes this condition itself"));
}

#[test]
fn waiting_for_maintenance_fails_if_someone_cancels_it() {
    let scenario = Scenario::new("cancelled", "limits: {maxDisrupted: 0}");
    let (cluster, node) = (&scenario.cluster, scenario.node("a"));
    std::thread::scope(|threads| {
        let waiting = threads.spawn(|| run(cluster, "quarantine cancelled-a --wait"));
        node.await_reason(Phase::Waiting, "DisruptionLimit");
        run(cluster, "release cancelled-a --force --wait").says(0, &["release: Force"]);
        waiting.join().unwrap().says(1, &["Closed"]);
    });
}
