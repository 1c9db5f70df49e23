//! The heartbeat that the controller asks of a large fleet. With a budget of one a minute, a few nodes make one.

use std::{num::NonZeroU32, time::Duration};

use jiff::SignedDuration;
use serde_json::{Value, json};
use sickbay_api::Period;
use sickbay_core::{
    attention::{self, Clock, Concern},
    fleet::{HeartbeatBudget, agents::Contact},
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
        beat(&mut bench, "n0");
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

#[test]
fn sessions_that_wait_for_a_limit_ask_for_no_report_after_a_restart() {
    let mut bench = fleet_of(3);
    bench.policy("limits: {maxQuarantined: 1}");
    ["n0", "n1"].into_iter().for_each(|node| bench.maintain(node));
    let waiting = bench.state("n1");
    wait(&mut bench, 200);
    bench.restart();
    bench.run();
    assert!(waiting.starts_with("Pending"));
    assert_eq!((bench.state("n1"), asked(&bench, "n1")), (waiting, json!("5m")));
}

#[test]
fn an_order_waits_for_the_next_report_of_an_agent_that_has_not_seen_the_session_unless_its_node_is_down() {
    for (is_ready, patience) in [("True", 439), ("False", 120)] {
        let mut bench = fleet_of(3);
        bench.node("n0", &format!("status: {{conditions: [{{type: Ready, status: '{is_ready}'}}]}}"));
        bench.fault("n0", "{}");
        bench.run();
        wait(&mut bench, patience - 1);
        assert_eq!(bench.state("n0"), "Repairing/Reboot", "{is_ready}");
        wait(&mut bench, 1);
        assert!(bench.health("n0")["spec"]["order"].is_null(), "{is_ready}");
    }
}

#[test]
fn a_restart_makes_a_report_with_a_long_heartbeat_look_at_most_a_minute_younger() {
    let now = "2026-06-05T12:00:00Z".parse().unwrap();
    let age = |heartbeat, is_witnessed, by_its_clock: i64| {
        let contact = Contact { at: now, heartbeat, is_witnessed, next_heartbeat: None };
        now.duration_since(contact.time_of_report(now - SignedDuration::from_secs(by_its_clock))).as_secs()
    };
    let ages = [-7_200, 30, 480, 600, 7_200];
    assert_eq!(ages.map(|it| age(Period::minutes(10), false, it)), [0, 30, 480, 539, 539]);
    assert_eq!(ages.map(|it| age(Period::minutes(10), true, it)), [0; 5]);
    assert_eq!(ages.map(|it| age(Period::seconds(61), false, it)), [0; 5]);
}
