//! Writes that land long after they were sent, or never, and replies that a new list has overtaken.

use kube::{ResourceExt, runtime::watcher::Event};
use serde_json::json;
use sickbay_core::{
    effect::{Effect, Write},
    fleet::{Input, Subject, store::Update},
};

use crate::bench::*;

fn subject(node: &str) -> Subject {
    Subject::Node(node.into())
}

fn list_sessions(bench: &mut Bench) {
    let listed: Vec<_> = bench.fleet.sessions.all().map(|session| Event::InitApply(session.as_ref().clone())).collect();
    for event in [Event::Init].into_iter().chain(listed).chain([Event::InitDone]) {
        bench.fleet.apply(Input::Session(Update::Watched(event)), bench.now);
    }
}

/// Nodes `a` and `b`, each with a session that is about to ask for the one slot.
fn two_applicants(mut bench: Bench) -> Bench {
    ["a", "b"].iter().for_each(|name| bench.node(name, "{}"));
    for name in ["a", "b"] {
        bench.fault(name, "{}");
        bench.step(&subject(name));
    }
    bench
}

/// The next write for `a` is sent, and nothing is heard of it.
fn lose_a_write(bench: &mut Bench) -> Effect {
    let action = bench.next(&subject("a")).unwrap().effect;
    bench.fleet.expect(&action);
    action
}

fn with_a_lost_admission() -> Bench {
    let mut bench = Bench::new("limits: {maxQuarantined: 1}");
    list_sessions(&mut bench);
    let mut bench = two_applicants(bench);
    assert!(matches!(lose_a_write(&mut bench), Effect::Session(Write::Status(it)) if it.is_isolating()));
    bench
}

#[test]
fn a_write_that_has_not_been_seen_counts_against_the_limit_even_after_a_new_list() {
    let mut bench = with_a_lost_admission();
    list_sessions(&mut bench);
    bench.step(&subject("b"));
    assert_eq!(bench.state("b"), "Pending/QuarantineLimit");
}

#[test]
fn a_lost_admission_counts_although_a_later_lost_write_would_take_it_back() {
    let mut bench = with_a_lost_admission();
    bench.node("a", "metadata: {labels: {sickbay.dev/exclude: 'true'}}");
    assert!(matches!(lose_a_write(&mut bench), Effect::Session(Write::Status(it)) if !it.is_isolating()));
    bench.step(&subject("b"));
    assert_eq!(bench.state("b"), "Pending/QuarantineLimit");
}

#[test]
fn a_lost_admission_that_is_no_longer_wanted_gives_its_slot_back() {
    let mut bench = Bench::new("limits: {maxQuarantined: 0}");
    list_sessions(&mut bench);
    let mut bench = two_applicants(bench);
    let exclude = |bench: &mut Bench, is_on| {
        bench.node("a", &format!("metadata: {{labels: {{sickbay.dev/exclude: '{is_on}'}}}}"))
    };
    exclude(&mut bench, true);
    bench.run();
    bench.policy("limits: {maxQuarantined: 1}");
    exclude(&mut bench, false);
    lose_a_write(&mut bench);
    exclude(&mut bench, true);
    bench.run();
    assert_eq!([bench.state("a"), bench.state("b")], ["Pending/OptedOut", "Repairing/Reboot"]);
}

/// A new leader, which has not yet got to the session of `a`.
fn taking_over() -> Bench {
    let mut bench = two_applicants(Bench::new("limits: {maxQuarantined: 1}"));
    list_sessions(&mut bench);
    while bench.step(&subject("b")) {}
    assert!(bench.taints("b").is_empty(), "the last leader may have admitted a");
    bench
}

#[test]
fn a_new_leader_admits_nobody_until_the_last_leaders_writes_can_no_longer_land() {
    let mut bench = taking_over();
    let before = bench.fleet.sessions.get("a-1").unwrap().resource_version();
    bench.step(&subject("a"));
    assert_ne!(bench.fleet.sessions.get("a-1").unwrap().resource_version(), before);
    while bench.step(&subject("b")) {}
    assert_eq!(bench.state("b"), "Repairing/Reboot");
}

#[test]
fn a_new_leader_that_has_waited_out_those_writes_does_not_trust_its_watch_to_have_shown_them() {
    for has_landed in [false, true] {
        let mut bench = taking_over();
        let cached = bench.fleet.sessions.get("a-1").unwrap().resource_version().unwrap();
        let stored = if has_landed { "1000" } else { &cached };
        bench.objects.insert("Quarantine".into(), json!({"metadata": {"resourceVersion": stored}}));
        bench.now += std::time::Duration::from_secs(60);
        while bench.step(&subject("b")) {}
        assert!(bench.taints("b").is_empty());
        bench.step(&subject("a"));
        while bench.step(&subject("b")) {}
        assert_eq!(bench.taints("b").is_empty(), has_landed);
        assert_eq!(bench.state("b") == "Repairing/Reboot", !has_landed);
    }
}

#[test]
fn a_reply_that_a_new_list_has_overtaken_brings_back_no_deleted_session() {
    let mut bench = Bench::new("{}");
    bench.node("a", "{}");
    bench.fault("a", "{}");
    let action = bench.next(&subject("a")).unwrap().effect;
    let receipt = bench.fleet.expect(&action);
    let Effect::Session(Write::Create(session)) = action else { panic!() };
    let mut created = session.as_ref().clone();
    created.metadata.resource_version = Some("100".into());
    list_sessions(&mut bench);
    bench.fleet.take_reply(Input::Session(Update::Written(created)), receipt, bench.now);
    assert_eq!(bench.fleet.sessions.all().count(), 0);
}

#[test]
fn calling_off_an_order_voids_its_write_if_that_has_yet_to_land() {
    type Cause = fn(&mut Bench);
    let causes: [(&str, Cause); 2] = [
        ("Waiting/OptedOut", |bench| bench.node("a", "metadata: {labels: {sickbay.dev/exclude: 'true'}}")),
        ("Draining/Evicting", |bench| bench.pod("a", "{}")),
    ];
    for (state, cause) in causes {
        let mut bench = Bench::new("{}");
        bench.node("a", "{}");
        bench.fault("a", "{}");
        step_until(&mut bench, is_order);
        let based_on = bench.health("a")["metadata"]["resourceVersion"].take();
        cause(&mut bench);
        bench.run();
        assert_eq!(bench.state("a"), state);
        assert_ne!(bench.health("a")["metadata"]["resourceVersion"], based_on);
    }
}

#[test]
fn a_release_waits_for_the_agent_when_the_node_health_that_held_its_order_is_gone() {
    let mut bench = faulty("{}", "{}", "{}");
    let gone = bench.fleet.healths.get("n").unwrap().clone();
    bench.fleet.apply(Input::Health(Update::Gone(gone)), bench.now);
    bench.ask("n", "release: Now");
    assert_eq!(bench.state("n"), "Releasing/RepairUnderWay");
    bench.report("n", json!({"bootID": "boot"}));
    bench.run();
    assert_eq!(bench.state("n"), "Closed/ReleaseRequested");
}

/// Takes the node's steps until the next one fits.
fn step_until(bench: &mut Bench, fits: impl Fn(&Effect) -> bool) {
    while !fits(&bench.next(&subject("a")).unwrap().effect) {
        bench.step(&subject("a"));
    }
}

fn is_order(action: &Effect) -> bool {
    matches!(action, Effect::Health(Write::Replace(it)) if it.spec.order.is_some())
}

#[test]
fn an_order_that_was_called_off_is_not_sent_again_under_its_name() {
    let mut bench = Bench::new("{}");
    bench.node("a", "{}");
    bench.fault("a", "{}");
    step_until(&mut bench, is_order);
    let first = bench.session("a").unwrap().repairs[0].id.clone();
    bench.policy("mode: Isolate");
    bench.step(&subject("a"));
    bench.policy("{}");
    bench.pass("1s");
    assert_ne!(bench.health("a")["spec"]["order"]["id"].as_str().unwrap(), first);
}

#[test]
fn a_release_voids_a_taint_that_has_yet_to_land() {
    let mut bench = Bench::new("{}");
    bench.node("a", "{}");
    bench.fault("a", "{}");
    step_until(&mut bench, |action| matches!(action, Effect::Node(_)));
    let version = |bench: &Bench| bench.fleet.nodes.get("a").unwrap().resource_version();
    let based_on = version(&bench);
    let mut session = json!(bench.fleet.sessions.get("a-1").unwrap().as_ref());
    session["spec"]["release"] = "Now".into();
    bench.put(Input::Session, session);
    step_until(&mut bench, |action| matches!(action, Effect::Session(Write::Status(it)) if !it.is_open()));
    assert_ne!(version(&bench), based_on);
}

#[test]
fn a_cordon_set_between_the_release_and_the_close_is_not_ours() {
    let mut bench = Bench::new("ruleSets: [{name: r, match: fault.fatal, cordon: {shouldCordon: true}}]");
    bench.node("a", "{}");
    bench.fault("a", "{}");
    bench.run();
    bench.reboot("a", json!({}));
    bench.report("a", json!({}));
    step_until(&mut bench, |action| matches!(action, Effect::Session(Write::Status(it)) if !it.is_open()));
    bench.node("a", "spec: {unschedulable: true}");
    bench.run();
    assert_eq!(bench.state("a"), "Closed/Validated");
    assert!(bench.fleet.nodes.get("a").unwrap().spec.unschedulable);
}

#[test]
fn a_lost_claim_to_the_cordon_is_voided_before_the_node_is_written() {
    let mut bench = Bench::new("ruleSets: [{name: r, match: fault.fatal, cordon: {shouldCordon: true}}]");
    bench.node("a", "spec: {unschedulable: true}");
    bench.fault("a", "{}");
    step_until(&mut bench, |action| matches!(action, Effect::Node(_)));
    bench.node("a", "spec: {unschedulable: false}");
    let claim = bench.next(&subject("a")).unwrap().effect;
    bench.fleet.expect(&claim);
    bench.node("a", "spec: {unschedulable: true}");
    let next = bench.next(&subject("a")).unwrap().effect;
    assert!(matches!(next, Effect::Session(Write::Patch(..))), "{next:?}");
}
