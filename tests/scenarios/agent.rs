//! The real agent against the real API server.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;
use sickbay_api::{
    node_health::HEARTBEAT,
    order::OrderState,
    quarantine::{Outcome, Phase},
};
use sickbay_tests::{eventually, machine::xid};

use crate::support::*;

#[test]
fn an_order_runs_once_however_often_the_agent_restarts() {
    let scenario = Scenario::new("once", "{}");
    let node = scenario.node("a");
    node.behaviour().ignores_reboots = true;
    node.log(&xid(79));
    node.await_report(|report| report.order.as_ref().is_some_and(|order| order.state == OrderState::Started));
    eventually("the reboot command", || node.reboot_commands() == 1);
    for loses_state in [false, true] {
        node.kill_agent();
        if loses_state {
            std::fs::remove_dir_all(node.state_directory()).unwrap();
        }
        let killed_at = jiff::Timestamp::now();
        node.start_agent();
        let report = node.await_report(|report| (report.reported_at > Some(killed_at)).then(|| report.clone()));
        assert_eq!((report.faults.len(), report.faults[0].count), (1, 1));
    }
    assert_eq!(node.sessions()[0].phase(), Phase::Repairing);
    node.power_off();
    node.assert_recovered(1);
}

#[test]
fn a_fault_survives_a_reboot_that_came_before_the_controller_saw_it() {
    let scenario = Scenario::new("overtaken", "nodeSelector: {matchLabels: {admitted: 'true'}}");
    let node = scenario.node("a");
    let first_boot = node.boot_id();
    node.log(&xid(79));
    node.await_report(|report| !report.faults.is_empty());
    node.power_off();
    node.await_report(|report| report.boot_id != first_boot);
    node.label(json!({"admitted": "true"}));
    // The reboot has done what the repair would have.
    node.assert_recovered(0);
}

#[test]
fn a_flood_is_one_fault_with_a_count_and_a_handful_of_writes() {
    let scenario = Scenario::new("flood", "{}");
    let node = scenario.node("a");
    let writes = || scenario.cluster.healths.versions(|health| health.name_any() == node.name).len();
    let (before, start) = (writes(), std::time::Instant::now());
    node.log_many(&xid(31), 100_000);
    node.log(&xid(43));
    node.await_report(|report| report.faults.iter().map(|it| it.count).eq([100_000, 1]));
    let allowed = 3 + start.elapsed().as_secs() as usize / 10;
    assert!(writes() - before <= allowed, "{} writes", writes() - before);
}

#[test]
fn a_check_that_is_taken_out_of_the_configuration_takes_its_fault_and_condition_with_it() {
    let scenario = Scenario::new("retired", "mode: Observe");
    let node = scenario.node("a");
    let config = node.path("etc/sickbay.yaml");
    std::fs::write(&config, "scripts: [{name: picky, command: ['false'], action: Reboot}]").unwrap();
    node.behaviour().agent_arguments.extend(["--config".into(), config.display().to_string()]);
    node.restart_agent();
    let has_condition = |node: &Node| json!(node.status).to_string().contains("SickbayOtherFault");
    node.await_node("the condition", has_condition);
    node.await_reason(Phase::Pending, "Observing");

    std::fs::write(&config, "").unwrap();
    node.restart_agent();
    node.await_outcome(Outcome::Recovered);
    node.await_node("the condition to go", |node| !has_condition(node));
}

#[test]
fn agents_of_a_large_fleet_take_up_a_longer_heartbeat_and_drop_it_while_a_session_acts() {
    let mut exclusive = Exclusive::without_controller();
    exclusive.start_controller(&["--heartbeats-per-minute=1"]);
    let scenario = exclusive.scenario("heartbeat", "{}");
    let (_first, node) = (scenario.node("a"), scenario.node("b"));
    // Earlier scenarios may have left nodes on the cluster, so the exact interval is not known.
    node.await_report(|report| report.heartbeat > Some(HEARTBEAT));
    node.behaviour().ignores_reboots = true;
    node.log(&xid(79));
    node.await_report(|report| report.order.is_some() && report.heartbeat == Some(HEARTBEAT));
    eventually("the reboot command", || node.reboot_commands() == 1);
    node.power_off();
    node.assert_recovered(1);
    node.await_report(|report| report.heartbeat > Some(HEARTBEAT));
}
