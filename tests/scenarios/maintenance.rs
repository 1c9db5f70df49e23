//! Sessions that a person opens, for planned maintenance.

use serde_json::json;
use sickbay_api::quarantine::{Outcome, Phase};
use sickbay_tests::cluster::sickbay;

use crate::support::{
    terminal::{run, until_it_says},
    *,
};

#[test]
fn ending_maintenance_cancels_the_nodes_that_never_got_their_turn() {
    let scenario = Scenario::new("queued", "limits: {maxQuarantined: 1}");
    let (cluster, nodes) = (&scenario.cluster, scenario.nodes(&[("a", json!({})), ("b", json!({}))]));
    until_it_says(cluster, "quarantine -l scenario=queued --dry-run", "room for 1 of these 2").says(0, &[]);
    run(cluster, "quarantine queued-a --wait").says(0, &[]);
    run(cluster, "quarantine queued-b").says(0, &[]);
    nodes[1].await_reason(Phase::Pending, "QuarantineLimit");
    run(cluster, "silence queued-a").says(0, &[]);

    run(cluster, "release -l scenario=queued --yes --wait")
        .says(0, &["queued-b: cancelled", "sickbay silence queued-a --end"]);
    nodes[0].assert_recovered(0);
    nodes[1].await_outcome(Outcome::Released);
    nodes[1].assert_never_isolated();
    run(cluster, "silence queued-a --end --reason done").says(0, &[]);
    assert!(scenario.await_event("queued-a", "SilenceEnded").ends_with(": done"));
}

fn ask_for_maintenance(scenario: &Scenario, node: &TestNode, reboot: bool) {
    let mut session = sickbay("Quarantine", &format!("{}-service", node.name));
    session["spec"] = json!({"nodeName": node.name, "reason": "new fans", "reboot": reboot});
    scenario.cluster.apply(&session);
}

#[test]
fn a_persons_quarantine_drains_and_holds_even_under_observe() {
    let scenario = Scenario::new("service", "mode: Observe");
    let node = scenario.node("a");
    scenario.run_pod("victim", &node, "{}");
    ask_for_maintenance(&scenario, &node, false);
    node.await_reason(Phase::Held, "Maintenance");
    assert!(!scenario.is_untouched("victim") && is_quarantined(&node.node()));
    assert!(scenario.cluster.try_patch(&node.session_target(), &json!({"spec": {"nodeName": "other"}})).is_err());
    node.ask("release: Validate");
    node.assert_recovered(0);
    assert_eq!(node.test_pods().len(), 1);
}

#[test]
fn a_persons_quarantine_reboots_and_validates_if_asked_even_with_no_policy() {
    let scenario = Scenario::new("restart", "nodeSelector: {matchLabels: {selects: nothing}}");
    let node = scenario.node("a");
    ask_for_maintenance(&scenario, &node, true);
    assert_eq!(node.assert_recovered(1).policy, "");
}
