//! SIGKILL, at every point of a session.

use kube::ResourceExt;
use serde_json::json;
use sickbay_api::{
    keys::FENCE_ANNOTATION,
    quarantine::{Outcome, Phase},
};
use sickbay_tests::{
    eventually,
    kubelet::STUCK,
    machine::xid,
    proxy::{Fate, Request},
};

use crate::support::*;

#[test]
fn a_controller_killed_after_each_of_its_writes_gets_there_and_then_goes_quiet() {
    let mut exclusive = Exclusive::new();
    let scenario = exclusive.scenario("crashing", CORDONING);
    let node = scenario.node("a");
    scenario.run_pod("victim", &node, "{}");
    let is_ours = |it: &Request| it.is_write() && (it.path.contains("crashing") || it.body.contains("crashing"));
    let is_routine = |it: &Request| {
        it.path.contains("healthpolicies") || (it.method == "PATCH" && it.body.contains(FENCE_ANNOTATION))
    };
    let is_closed = || node.sessions().first().is_some_and(|it| !it.is_open() && it.finalizers().is_empty());
    exclusive.controller = None;
    node.log(&xid(79));
    while !is_closed() {
        // Each controller lands one write, and never learns that it did.
        let (landed, mut is_spent) = (exclusive.proxy.count(Fate::Strand), false);
        exclusive.proxy.rule(move |request| match is_ours(request) && !is_routine(request) {
            true if std::mem::replace(&mut is_spent, true) => Fate::Refuse(503),
            true => Fate::Strand,
            false => Fate::Pass,
        });
        exclusive.start_controller(&[]);
        eventually("another write", || exclusive.proxy.count(Fate::Strand) > landed || is_closed());
        exclusive.controller = None;
    }
    node.assert_recovered(1);
    assert!(!is_cordoned(&node.node()) && node.test_pods().len() == 1);
    let writes = exclusive.proxy.exchanges(|it| it.fate == Fate::Strand);
    for kind in ["/nodes/", "/nodehealths/", "/quarantines/", "/eviction", "/validationrequests/", "/jobs"] {
        assert!(writes.iter().any(|it| it.request.path.contains(kind)), "no crash followed a write to {kind}");
    }

    exclusive.proxy.heal();
    exclusive.start_controller(&[]);
    scenario.await_status("the fleet to be whole", |status| status.quarantined == 0);
    node.await_report(|report| report.faults.is_empty());
    scenario.await_controller_idle();
    let writes = |exclusive: &Exclusive| exclusive.proxy.exchanges(|it| is_ours(&it.request)).len();
    let settled = writes(&exclusive);
    exclusive.start_controller(&[]);
    scenario.await_controller_idle();
    assert_eq!(writes(&exclusive), settled);
}

#[test]
fn an_agent_killed_as_its_acceptance_lands_never_runs_that_order() {
    let scenario = Scenario::new("cut-short", "{}");
    let node = scenario.node("a");
    let proxy = intercept(&node);
    // Its watch would tell it of the acceptance too.
    let deaf = proxy.staller();
    proxy.rule(move |request| {
        if !request.body.contains(r#""state":"Accepted""#) {
            return Fate::Pass;
        }
        deaf("nodehealths");
        Fate::Strand
    });
    node.log(&xid(79));
    eventually("the acceptance", || proxy.count(Fate::Strand) > 0);
    node.kill_agent();
    proxy.heal();
    node.start_agent();
    assert!(node.await_reason(Phase::Held, "RebootFailed").message.contains("restarted before it started"));
    assert_eq!(node.reboot_commands(), 0);
    node.ask("retry: true");
    node.assert_recovered(1);
}

#[test]
fn an_acceptance_that_arrives_after_the_release_reboots_nothing() {
    let scenario = Scenario::new("overdue", "{}");
    let node = scenario.node("a");
    let proxy = intercept(&node);
    proxy.rule(|request| if request.body.contains(r#""state":"Accepted""#) { Fate::Hold } else { Fate::Pass });
    node.log(&xid(79));
    eventually("the acceptance", || !proxy.exchanges(|it| it.fate == Fate::Hold).is_empty());
    node.ask("release: Now");
    node.await_outcome(Outcome::Released);
    proxy.heal();
    proxy.release();
    node.await_report(|report| report.acknowledged > 0);
    eventually("the late write", || proxy.count(Fate::Hold) > 0);
    assert!(proxy.exchanges(|it| it.fate == Fate::Hold).iter().all(|it| it.answer != Some(200)));
    assert_eq!(node.reboot_commands(), 0);
}

#[test]
fn both_daemons_are_killed_in_every_phase_and_the_session_goes_on_where_it_was() {
    let mut exclusive = Exclusive::new();
    let policy = "{limits: {maxQuarantined: 0}, repair: {steps: [{action: Reboot, needsApproval: true}]}}";
    let scenario = exclusive.scenario("phases", policy);
    let node = scenario.node("a");
    scenario.run_pod("slow", &node, &json!({"metadata": {"annotations": {STUCK: ""}}}).to_string());
    node.behaviour().ignores_reboots = true;
    node.behaviour().holds_tests = true;
    let crash_in = |exclusive: &mut Exclusive, phase, reason, reboots| {
        let before = node.await_reason(phase, reason);
        exclusive.controller = None;
        node.restart_agent();
        exclusive.start_controller(&[]);
        scenario.await_controller_idle();
        let after = node.await_reason(phase, reason);
        assert_eq!(after.timeline, before.timeline);
        assert_eq!((after.faults.len(), node.sessions().len(), node.reboot_commands()), (1, 1, reboots), "{phase}");
    };

    node.log(&xid(79));
    crash_in(&mut exclusive, Phase::Pending, "QuarantineLimit", 0);
    scenario.edit_policy("limits: {maxQuarantined: 1}");
    crash_in(&mut exclusive, Phase::Waiting, "AwaitingApproval", 0);
    node.ask("approve: Reboot");
    crash_in(&mut exclusive, Phase::Draining, "Evicting", 0);
    scenario.cluster.patch(&scenario.pod_target("slow"), &json!({"metadata": {"annotations": null}}));
    eventually("the reboot command", || node.reboot_commands() == 1);
    crash_in(&mut exclusive, Phase::Repairing, "Reboot", 1);
    node.power_off();
    crash_in(&mut exclusive, Phase::Validating, "Testing", 1);
    node.behaviour().test_exits.push_back(1);
    node.behaviour().holds_tests = false;
    crash_in(&mut exclusive, Phase::Held, "TestFailed", 1);

    // The release gets as far as the Node.
    exclusive.proxy.rule(|request| {
        match request.path.contains("/nodes/phases-a?") && request.body.contains("taints") {
            true => Fate::Refuse(503),
            false => Fate::Pass,
        }
    });
    node.ask("release: Validate");
    eventually("the lifting of the taint", || exclusive.proxy.count(Fate::Refuse(503)) > 0);
    crash_in(&mut exclusive, Phase::Releasing, "Validated", 1);
    node.assert_isolated_without_a_gap();
    exclusive.proxy.heal();
    crash_in(&mut exclusive, Phase::Closed, "Validated", 1);
    node.assert_recovered(1);
}
