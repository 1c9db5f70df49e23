//! The heartbeat that the controller asks of a large fleet. With a budget of one a minute, a few nodes make one.

use std::{num::NonZeroU32, time::Duration};

use serde_json::{Value, json};
use sickbay_api::Period;
use sickbay_core::{
    attention::{self, Clock, Concern},
    fleet::HeartbeatBudget,
};

use crate::bench::Bench;

/// The node's agent reports as one does that understands `spec.heartbeat`.
fn beat(bench: &mut Bench, node: &str) {
    let health: sickbay_api::NodeHealth = serde_json::from_value(bench.health(node)).unwrap();
    bench.now += Duration::from_millis(1);
    bench.report(node, json!({"heartbeat": health.spec.allowed_heartbeat()}));
    bench.run();
}

/// Nodes `n0` and on, whose agents have each been told their heartbeat and promised it.
fn fleet_of(nodes: usize) -> Bench {
    let mut bench = Bench::new("{}");
    bench.fleet.settings.heartbeats = HeartbeatBudget(NonZeroU32::MIN);
    let names: Vec<_> = (0..nodes).map(|number| format!("n{number}")).collect();
    names.iter().for_each(|name| bench.node(name, "{}"));
    names.iter().chain(&names).for_each(|name| beat(&mut bench, name));
    bench
}

fn asked(bench: &Bench, node: &str) -> Value {
    bench.health(node)["spec"]["heartbeat"].take()
}

fn wait(bench: &mut Bench, seconds: u64) {
    bench.now += Duration::from_secs(seconds);
    bench.run();
}

#[test]
fn a_fleet_of_any_size_sends_at_most_18_heartbeats_a_second() {
    let budget = HeartbeatBudget::default();
    for agents in (0..200_000).chain([usize::from(u16::MAX) << 10]) {
        assert!(agents as u64 <= 18 * budget.interval_for(agents).duration().as_secs(), "{agents}");
    }
    let intervals = [1_098, 1_099, 2_160, 5_400, 10_000, 10_801, 50_000].map(|it| budget.interval_for(it).to_string());
    assert_eq!(intervals, ["1m1s", "2m", "2m", "5m", "10m", "20m", "1h20m"]);
}

#[test]
fn a_small_fleet_and_an_older_agent_are_asked_nothing() {
    assert_eq!(asked(&fleet_of(1), "n0"), Value::Null);
    let mut bench = fleet_of(3);
    bench.node("old", "{}");
    bench.pass("1m");
    assert_eq!([asked(&bench, "n0"), asked(&bench, "old")], [json!("5m"), Value::Null]);
}

#[test]
fn each_agent_is_silent_139_seconds_after_what_it_promised_by_either_clock() {
    let mut bench = fleet_of(3);
    bench.node("old", "{}");
    for (seconds, silent) in [(199, 0), (1, 1), (238, 1), (1, 4)] {
        wait(&mut bench, seconds);
        let by_reports = attention::list(&bench.fleet, bench.now, Clock::Agents);
        let by_reports = by_reports.iter().filter(|entry| entry.concern == Concern::AgentSilent).count();
        assert_eq!([bench.policy_status().silent_agents, by_reports], [silent; 2], "{}", bench.now);
    }
}

#[test]
fn a_new_controller_changes_each_heartbeat_only_as_its_agent_reports() {
    let mut bench = fleet_of(3);
    bench.fleet.settings.heartbeats = HeartbeatBudget::default();
    bench.restart();
    wait(&mut bench, 400);
    assert_eq!(bench.policy_status().silent_agents, 0);
    beat(&mut bench, "n0");
    assert_eq!([asked(&bench, "n0"), asked(&bench, "n1")], [Value::Null, json!("5m")]);
}

#[test]
fn a_fleet_that_shrinks_a_little_keeps_its_heartbeat() {
    let mut bench = fleet_of(6);
    for (deleted, expected) in [("n5", "10m"), ("n4", "5m")] {
        bench.delete_node(deleted);
        assert_eq!(asked(&bench, "n0"), expected);
    }
}

#[test]
fn a_fault_costs_no_write_for_the_heartbeat() {
    let mut bench = fleet_of(3);
    bench.fault("n0", "{}");
    bench.run();
    assert_eq!((bench.state("n0").as_str(), asked(&bench, "n0")), ("Repairing/Reboot", json!("5m")));
}

#[test]
fn maintenance_asks_for_a_report_in_place_of_one_that_is_older_than_the_controller() {
    let mut bench = fleet_of(3);
    wait(&mut bench, 200);
    bench.restart();
    bench.plan_reboot("n0");
    assert_eq!((bench.state("n0").as_str(), asked(&bench, "n0")), ("Pending/AwaitingReport", Value::Null));
    beat(&mut bench, "n0");
    assert_eq!(bench.state("n0"), "Repairing/Reboot");
}

#[test]
fn a_fault_from_the_past_is_doubted_for_as_long_as_a_healthy_agent_may_be_quiet() {
    let mut bench = fleet_of(3);
    bench.report("n0", json!({"heartbeat": Period::seconds(61)}));
    bench.fault("n0", "{}");
    bench.now += Duration::from_secs(3_600);
    bench.restart();
    wait(&mut bench, 438);
    assert_eq!(bench.state("n0"), "Waiting/AwaitingReport");
    wait(&mut bench, 1);
    assert_eq!(bench.state("n0"), "Repairing/Reboot");
}
