//! Two controllers and one lease, and the uninstall that takes the same lease.

use std::time::{Duration, Instant};

use kube::ResourceExt;
use nix::sys::signal::Signal;
use serde_json::json;
use sickbay_api::{
    keys::QUARANTINE_TAINT,
    quarantine::{Outcome, Phase},
};
use sickbay_tests::{
    cluster::{Cluster, object, sickbay},
    eventually,
    machine::xid,
    proxy::Fate,
    sandbox::Process,
    tools::scrape,
    within,
};

use crate::support::*;

fn await_log(cluster: &Cluster, log: &str, words: &str) {
    eventually(&format!("{log} to say {words}"), || cluster.sandbox.log(log).contains(words));
}

fn contender(cluster: &Cluster, log: &str, role: &str) -> Process {
    let process = cluster.spawn_controller(log, &["--leader-elect"]);
    await_log(cluster, log, role);
    process
}

fn has_written(cluster: &Cluster, log: &str) -> bool {
    scrape(&cluster.sandbox, log, "/metrics").contains("sickbay_controller_actions_total{")
}

#[test]
fn only_the_holder_of_the_lease_writes() {
    let exclusive = Exclusive::without_controller();
    let cluster = exclusive.cluster.clone();
    let mut first = contender(&cluster, "first", "leading");
    let mut second = contender(&cluster, "second", "standing by");
    eventually("the standby to be ready", || scrape(&cluster.sandbox, "second", "/readyz").contains("200 OK"));
    let scenario = Scenario::on(cluster.clone(), "election", "{}");
    let node = scenario.node("a");
    node.behaviour().holds_tests = true;
    node.log(&xid(79));
    node.await_test();
    assert!(has_written(&cluster, "first") && !has_written(&cluster, "second"));

    // The leader freezes in mid-session, and wakes with a queue of news after its successor has finished.
    first.signal(Signal::SIGSTOP);
    node.behaviour().holds_tests = false;
    node.assert_recovered(1);
    let said = cluster.sandbox.log("first");
    first.signal(Signal::SIGCONT);
    assert!(!first.await_exit().success());
    let last_words = cluster.sandbox.log("first")[said.len()..].to_string();
    assert!(last_words.contains("lost the Lease") && !last_words.contains("Released"), "{last_words}");
    node.assert_recovered(1);

    let lease = controller_lease();
    second.signal(Signal::SIGTERM);
    assert!(second.await_exit().success());
    assert_eq!(cluster.get(&lease).unwrap()["spec"].get("holderIdentity"), None, "it must hand the lease back");

    let mut third = contender(&cluster, "third", "leading");
    cluster.patch(&lease, &json!({"spec": {"holderIdentity": "someone-else"}}));
    assert!(!third.await_exit().success());
    await_log(&cluster, "third", "it was taken");
    assert_eq!(cluster.get(&lease).unwrap()["spec"]["holderIdentity"], "someone-else");
}

/// Lets a standby take over at once. A leader that is only frozen then wakes believing that its term still runs.
fn cut_lease_short(cluster: &Cluster) {
    cluster.patch(&controller_lease(), &json!({"spec": {"leaseDurationSeconds": 1}}));
}

#[test]
fn a_deposed_leaders_writes_change_nothing_however_late_they_arrive() {
    // Each node is named after the write of the old leader that is held up: a part of its path, and of its body.
    const HELD: [(&str, &str, &str); 7] = [
        ("opening", "/quarantines?", ""),
        ("taint", "/nodes/", "sickbay.dev/quarantined"),
        ("eviction", "/eviction", ""),
        ("order", "/nodehealths/", r#""order""#),
        ("cycle", "/quarantines/", "dispatchedAt"),
        ("job", "/jobs", ""),
        ("lifting", "/nodes/", r#""taints":[]"#),
    ];
    let mut exclusive = Exclusive::without_controller();
    let cluster = exclusive.cluster.clone();
    exclusive.start_controller(&["--leader-elect"]);
    let cycled = "{name: cycled, match: node.name == 'deposed-cycle', repair: {steps: [{action: PowerCycle, redfish: {secretName: deposed}}]}}";
    let scenario = exclusive.scenario("deposed", &format!("ruleSets: [{cycled}, {{name: fatal, match: fault.fatal}}]"));
    let nodes = scenario.nodes(&HELD.map(|(name, _, _)| (name, json!({}))));
    let [_, _, evicted, _, cycled, _, lifted] = &nodes[..] else { unreachable!() };
    let bmc = fit_bmc(&scenario, cycled, None);
    scenario.run_pod("deposed-eviction", evicted, "{}");
    let successor = contender(&cluster, "successor", "standing by");
    exclusive.proxy.rule(|request| {
        let is_held = HELD.iter().any(|(name, path, body)| {
            let is_about = [&request.path, &request.body].iter().any(|it| it.contains(&format!("deposed-{name}")));
            request.is_write() && is_about && request.path.contains(path) && request.body.contains(body)
        });
        if is_held { Fate::Hold } else { Fate::Pass }
    });
    nodes.iter().for_each(|node| node.log(&xid(79)));
    let held = |exclusive: &Exclusive| exclusive.proxy.exchanges(|it| it.fate == Fate::Hold);
    eventually("the last of the writes", || held(&exclusive).iter().any(|it| it.request.body.contains(HELD[6].2)));
    eventually("every write", || held(&exclusive).len() >= HELD.len());
    let mut deposed = exclusive.controller.take().unwrap();
    deposed.signal(Signal::SIGSTOP);
    cut_lease_short(&cluster);

    let reboots = |node: &TestNode| usize::from(node.name != cycled.name);
    nodes.iter().for_each(|node| drop(node.assert_recovered(reboots(node))));
    // A namesake of the evicted pod is back, and the node whose taint was to be lifted has failed again.
    scenario.run_pod("deposed-eviction", evicted, "{}");
    lifted.behaviour().holds_tests = true;
    lifted.log(&xid(79));
    lifted.await_reason(Phase::Validating, "Testing");
    exclusive.proxy.heal();
    exclusive.proxy.release();
    eventually("the late writes", || held(&exclusive).iter().all(|it| it.answer.is_some()));
    assert!(held(&exclusive).iter().all(|it| it.answer == Some(409)), "{:?}", held(&exclusive));
    deposed.signal(Signal::SIGCONT);
    assert!(!deposed.await_exit().success());

    // The successor dies in its turn, and a third finishes its work.
    let _third = contender(&cluster, "second-successor", "standing by");
    drop(successor);
    cut_lease_short(&cluster);
    lifted.behaviour().holds_tests = false;
    lifted.await_outcome(Outcome::Recovered);
    assert_eq!((lifted.taint_changes().len(), lifted.reboot_commands()), (4, 2));
    nodes[..6].iter().for_each(|node| drop(node.assert_recovered(reboots(node))));
    assert!(scenario.is_untouched("deposed-eviction") && bmc.resets().len() == 1);
}

#[test]
fn uninstalling_waits_for_the_controller_and_then_strands_nothing() {
    let cluster = Cluster::start();
    cluster.kill_controller();
    let controller = contender(&cluster, "controller", "leading");
    let scenario =
        Scenario::on(cluster.clone(), "uninstall", &format!("{CORDONING}\nvalidation: {{prePull: {{enabled: true}}}}"));
    let nodes = scenario.nodes(&[("testing", json!({})), ("held", json!({})), ("rebooting", json!({}))]);
    let [testing, held, rebooting] = &nodes[..] else { unreachable!() };
    testing.behaviour().holds_tests = true;
    held.taint("example.test/theirs", "kept");
    held.behaviour().boot_log = vec![xid(79)];
    rebooting.behaviour().stays_down = true;
    nodes.iter().for_each(|node| node.log(&xid(79)));
    testing.await_test();
    held.await_session("the hold", |status| status.phase == Phase::Held);
    eventually("the reboot", || !rebooting.is_up());
    let mut rule = sickbay("ReadinessRule", "unmet");
    let taint = "readiness.k8s.io/sickbay-test";
    rule["spec"] = json!({"nodeSelector": {"matchLabels": {"scenario": "uninstall"}}, "conditions": [{"type": "example.test/Never"}], "taint": {"key": taint}});
    cluster.apply(&rule);
    held.await_node("the rule's taint", |node| has_taint(node, taint));
    let pre_puller = object("apps/v1", "DaemonSet", "sickbay/uninstall-pre-pull");
    eventually("the pre-puller", || cluster.get(&pre_puller));

    let mut interrupted = cluster.spawn_controller("interrupted", &["--leader-elect", "--uninstall"]);
    await_log(&cluster, "interrupted", "standing by");
    interrupted.signal(Signal::SIGTERM);
    assert!(!interrupted.await_exit().success(), "its Job must not count as complete");
    nodes.iter().for_each(TestNode::assert_isolated_without_a_gap);

    let mut uninstall = cluster.spawn_controller("uninstall", &["--leader-elect", "--uninstall"]);
    controller.signal(Signal::SIGTERM);
    for node in [testing, held] {
        node.await_outcome(Outcome::Released);
    }
    rebooting.await_reason(Phase::Releasing, "RepairUnderWay");
    assert!(!uninstall.has_exited() && is_quarantined(&rebooting.node()));
    rebooting.behaviour().stays_down = false;
    assert!(uninstall.await_exit().success(), "{}", cluster.sandbox.log_tail("uninstall"));

    for machine in &nodes {
        let mut node = machine.node();
        node.metadata.managed_fields = None;
        assert!(!is_cordoned(&node) && !json!(node).to_string().to_lowercase().contains("sickbay"), "{}", json!(node));
        eventually("the finalizers to go", || machine.sessions().iter().all(|it| it.finalizers().is_empty()));
        let health = cluster.get(&sickbay("NodeHealth", &machine.name)).unwrap();
        assert_eq!((health["spec"].get("order"), health["spec"].get("session")), (None, None));
    }
    assert!(has_taint(&held.node(), "example.test/theirs"));
    assert_eq!(cluster.get(&pre_puller), None);
    eventually("the test to be stopped", || !testing.test_pods().iter().any(|pod| is_running(pod)));
}

#[test]
fn a_session_that_a_new_leader_cannot_write_holds_the_others_back_for_a_minute_and_no_longer() {
    let mut exclusive = Exclusive::new();
    let scenario = exclusive.scenario("unfenced", "repair: {steps: [{action: Reboot, needsApproval: true}]}");
    let (stuck, next) = (scenario.node("a"), scenario.node("b"));
    stuck.log(&xid(79));
    stuck.await_reason(Phase::Waiting, "AwaitingApproval");
    exclusive.controller = None;
    exclusive.proxy.rule(|request| {
        let is_of_the_stuck = request.is_write() && request.path.contains("/quarantines/unfenced-a-");
        if is_of_the_stuck { Fate::Refuse(403) } else { Fate::Pass }
    });
    let restarted = Instant::now();
    exclusive.start_controller(&[]);
    next.log(&xid(79));
    // The minute begins before the controller's first write. Timing it from there leaves out a slow start.
    eventually("a refused write", || exclusive.proxy.count(Fate::Refuse(403)) > 0);
    let is_tainted = || has_taint(&next.node(), QUARANTINE_TAINT);
    within(Duration::from_secs(80), Duration::from_millis(500), "the taint", is_tainted);
    assert!(restarted.elapsed() >= Duration::from_secs(60));
}
