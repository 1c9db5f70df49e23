//! Reading a policy, and its status.

use kube::runtime::watcher::Event;
use sickbay_core::{
    fleet::{Input, store::Update},
    policy::Policy,
};

use crate::bench::*;

#[test]
fn each_mistake_is_named_by_its_field() {
    for (spec, field) in [
        (
            "nodeSelector: {matchExpressions: [{key: a, operator: Is}]}",
            "spec.nodeSelector.matchExpressions[0].operator",
        ),
        ("nodeSelector: {matchExpressions: [{key: a, operator: In}]}", "spec.nodeSelector.matchExpressions[0].values"),
        ("mode: FromALaterRelease", "spec.mode"),
        ("ruleSets: [{name: a}]", "spec.ruleSets[0].match"),
        ("ruleSets: [{name: a, match: 'true'}, {name: a, match: 'true'}]", "spec.ruleSets[1].name"),
        ("ruleSets: [{name: a, match: 'true', tests: [absent]}]", "spec.ruleSets[0].tests"),
        ("ruleSets: [{name: a, match: 'true', taint: {key: k, value: a b}}]", "spec.ruleSets[0].taint.value"),
        (
            "ruleSets: [{name: a, match: 'true', taint: {key: node.kubernetes.io/unschedulable}}]",
            "spec.ruleSets[0].taint.key",
        ),
        (
            "ruleSets: [{name: a, nodeConditions: [{type: Ready, status: 'True'}]}]",
            "spec.ruleSets[0].nodeConditions[0].status",
        ),
        ("limits: {windows: [{start: '25:00', duration: 1h}]}", "spec.limits.windows[0].start"),
        (
            "limits: {windows: [{start: '02:00', duration: 1h, timeZone: Mars/Olympus}]}",
            "spec.limits.windows[0].timeZone",
        ),
        ("drain: {rules: [{annotations: {a: b}}]}", "spec.drain.rules[0].annotations"),
        ("repair: {steps: [{action: PowerCycle}]}", "spec.repair.steps[0].redfish"),
        (
            "repair: {steps: [{action: PowerCycle, redfish: {secretName: s, address: 'https://one'}}]}",
            "spec.repair.steps[0].redfish.address",
        ),
        (
            "repair: {steps: [{action: External, template: {apiVersion: a/v1, kind: Fix, name: t}}]}",
            "spec.repair.steps[0].template.kind",
        ),
        ("validation: {tests: [{name: t}]}", "spec.validation.tests[0].image"),
        (
            "validation: {tests: [{name: t, podTemplate: {spec: {containers: 3}}}]}",
            "spec.validation.tests[0].podTemplate",
        ),
        ("validation: {tests: [{name: t, image: i, nvsentinel: {}}]}", "spec.validation.tests[0].nvsentinel"),
        ("validation: {maxConcurrent: 2, tests: [{name: t, image: i, nodes: 3}]}", "spec.validation.tests[0].nodes"),
        (
            "validation: {schedulingGate: {taints: [{key: k, validateNewNodes: true}]}}",
            "spec.validation.schedulingGate.taints[0].validateNewNodes",
        ),
    ] {
        let problems = Policy::compile("p", &serde_json::from_value(yaml(spec)).unwrap()).unwrap_err();
        assert!(problems.len() == 1 && problems[0].starts_with(&format!("{field}: ")), "{spec}: {problems:?}");
    }
}

#[test]
fn a_stale_copy_of_the_status_cannot_bring_an_old_error_back() {
    let mut bench = faulty("ruleSets: [{name: a, match: node.labels.pool == 'a'}]", "{}", "{}");
    let stale = bench.fleet.policies.get("p").unwrap().as_ref().clone();
    assert_eq!(bench.policy_status().failed_nodes[0].node_name, "n");
    bench.node("n", "metadata: {labels: {pool: b}}");
    bench.run();
    assert_eq!(bench.policy_status().failed_nodes, []);

    // A list from a lagging server puts the old status back in the cache.
    for event in [Event::Init, Event::InitApply(stale), Event::InitDone] {
        bench.fleet.apply(Input::Policy(Update::Watched(event)), bench.now);
    }
    assert_eq!(bench.policy_status().failed_node_count, 1);
    bench.run();
    assert_eq!(bench.policy_status().failed_nodes, []);
}

#[test]
fn a_silent_agent_raises_a_condition_and_nothing_else() {
    let mut bench = Bench::new("{}");
    bench.node("n", "{}");
    bench.now = sickbay_api::Period::seconds(200).after(bench.now);
    bench.run();
    assert_eq!((bench.policy_status().silent_agents, bench.state("n")), (1, "none".into()));
    bench.pass("1s");
    assert_eq!(bench.policy_status().silent_agents, 0);
}

#[test]
fn a_policy_broken_mid_session_parks_it_until_it_is_fixed() {
    let mut bench = faulty("{}", "{}", "{}");
    bench.policy("ruleSets: [{name: fatal, match: 'fault.'}]");
    bench.run();
    assert_eq!(
        (bench.state("n").as_str(), bench.health("n")["spec"].get("order"), bench.taints("n").len()),
        ("Held/PolicyInvalid", None, 1)
    );
    bench.policy("{}");
    bench.run();
    assert_eq!(bench.state("n"), "Repairing/Reboot");
}
