//! Sessions that an earlier release began. The README beside this file says how they were stored.

mod fixture;

use kube::ResourceExt;
use serde_json::json;
use sickbay_api::quarantine::Outcome;
use sickbay_tests::{cluster::sickbay, eventually};

use self::fixture::Fixture;
use crate::support::*;

/// What a stored session waits for.
#[derive(Clone, Copy, PartialEq)]
enum Awaits {
    /// It goes on as soon as a controller runs.
    Controller,
    /// Its agent, or the end of its test. A closed session stays as it is, too.
    Machine,
    /// The reboot that the earlier agent has started.
    Reboot,
    PolicyEdit(&'static str),
    Request(&'static str),
}

/// Each fixture, what it waits for, and how many reboots the present agent must start.
const CASES: [(&str, Awaits, usize); 15] = [
    ("pending", Awaits::PolicyEdit("limits: {maxQuarantined: 1}"), 1),
    ("waiting", Awaits::Request("approve: Reboot"), 1),
    ("cordoned", Awaits::Request("approve: Reboot"), 1),
    // Its disruption budget is not restored.
    ("draining", Awaits::Controller, 1),
    ("order-out", Awaits::Machine, 1),
    ("order-taken", Awaits::Reboot, 0),
    ("settling", Awaits::PolicyEdit("validation: {settle: 0s}"), 0),
    ("testing", Awaits::Machine, 0),
    ("passed", Awaits::Machine, 0),
    ("releasing", Awaits::Controller, 0),
    ("releasing-early", Awaits::Reboot, 0),
    ("held-resumes", Awaits::PolicyEdit("mode: Repair"), 1),
    ("held-for-person", Awaits::Request("release: Validate"), 0),
    ("maintenance", Awaits::Request("release: Validate"), 0),
    ("closed", Awaits::Machine, 0),
];

/// Their nodes had not been drained yet.
const WITH_A_WORKLOAD: [&str; 5] = ["pending", "waiting", "cordoned", "draining", "held-resumes"];

#[test]
fn sessions_that_the_first_release_began_are_finished_from_every_phase() {
    // No object can be created together with its status, and a running controller would act on one that has none.
    let mut exclusive = Exclusive::without_controller();
    let scenarios = CASES.map(|(name, ..)| exclusive.scenario(&format!("upgrade-{name}"), "{}"));
    let nodes = scenarios.each_ref().map(|scenario| {
        let node = scenario.start_node("a", &json!({}));
        node.kill_agent();
        node.behaviour().holds_tests = true;
        node
    });
    let cases = || CASES.into_iter().zip(scenarios.iter().zip(&nodes));
    let mut standings = Vec::new();
    for ((name, ..), (scenario, node)) in cases() {
        if WITH_A_WORKLOAD.contains(&name) {
            scenario.run_pod("work", node, &json!({"spec": {"nodeName": node.name}}).to_string());
        }
        let fixture = Fixture::read(name);
        standings.push(fixture.standing());
        fixture.restore(scenario, node);
    }

    // The controller is upgraded first, and leaves each session waiting for what it waited for.
    exclusive.start_controller(&[]);
    scenarios[0].await_controller_idle();
    for (((name, awaits, _), (scenario, node)), stored) in cases().zip(standings) {
        if awaits != Awaits::Controller {
            let status = scenario.cluster.get(&node.session_target()).unwrap()["status"].take();
            assert_eq!(["phase", "reason"].map(|field| status[field].clone()), stored, "{name}");
        }
    }

    for ((_, awaits, _), (scenario, node)) in cases() {
        node.behaviour().holds_tests = false;
        node.restart_agent();
        match awaits {
            Awaits::Controller | Awaits::Machine => {}
            Awaits::Reboot => node.power_off(),
            Awaits::PolicyEdit(changes) => scenario.edit_policy(changes),
            Awaits::Request(changes) => node.ask(changes),
        }
    }

    for ((name, _, reboots), (scenario, node)) in cases() {
        match name {
            "closed" => node.assert_never_isolated(),
            "releasing-early" => drop(node.await_outcome(Outcome::Released)),
            _ => drop(node.assert_recovered(reboots)),
        }
        assert!(!scenario.is_untouched("work"), "{name} was not drained");
        assert_nothing_is_left(node);
    }
    // No fault that these sessions dealt with opens another.
    scenarios[0].await_controller_idle();
    for ((name, _, reboots), (_, node)) in cases() {
        let taint_changes = if name == "closed" { 0 } else { 2 };
        let counts = (node.sessions().len(), node.reboot_commands(), node.taint_changes().len());
        assert_eq!(counts, (1, reboots, taint_changes), "{name}");
        for version in node.versions() {
            assert_eq!(is_cordoned(&version), name == "cordoned" && is_quarantined(&version), "{name}");
        }
    }
}

#[track_caller]
fn assert_nothing_is_left(node: &TestNode) {
    eventually(&format!("our marks to leave {}", node.name), || {
        let mut latest = node.node();
        latest.metadata.managed_fields = None;
        !json!(latest).to_string().to_lowercase().contains("sickbay")
    });
    eventually("the finalizer to go", || node.sessions().iter().all(|session| session.finalizers().is_empty()));
    let health = node.cluster.get(&sickbay("NodeHealth", &node.name)).unwrap();
    assert_eq!((health["spec"].get("order"), health["spec"].get("session")), (None, None), "{}", node.name);
}
