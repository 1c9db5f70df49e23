//! Only this session's own request, passed in this boot and confirmed afterwards, is proof.

use serde_json::{Value, json};
use sickbay_core::fleet::{Input, Subject};

use crate::bench::*;

/// Rebooted, with its request made and not yet looked at.
fn handed_over() -> Bench {
    let mut bench = faulty("{}", "{}", "{}");
    let mut faults = bench.health("n")["status"]["faults"].take();
    faults[0]["clearedAt"] = json!(bench.now);
    bench.report("n", json!({"bootID": "second", "faults": faults}));
    while bench.step(&Subject::Node("n".into())) {}
    bench
}

fn request(bench: &Bench) -> Value {
    json!(bench.fleet.requests.all().next().unwrap().as_ref())
}

#[test]
fn a_pass_of_another_boot_node_or_request_proves_nothing() {
    let passed = |boot: &str, node: &str| {
        let clean = json!({"since": "2026-06-05T12:00:00Z", "nodeUID": node, "bootID": boot, "lastSequence": 1});
        json!({"phase": "Succeeded", "nodes": [{"name": "n", "verdict": "Passed", "reason": "Passed", "clean": clean}]})
    };
    for (changes, state) in [
        (json!({"status": passed("second", "n")}), "Validating/AwaitingReport"),
        (json!({"status": passed("boot", "n")}), "Held/ValidationNotRun"),
        (json!({"status": passed("second", "another")}), "Held/ValidationNotRun"),
        (json!({"status": passed("second", "n"), "spec": {"policy": "lenient"}}), "Held/ValidationNotRun"),
        (json!({"status": passed("second", "n"), "metadata": {"uid": "namesake"}}), "Held/ValidationDeleted"),
    ] {
        let mut bench = handed_over();
        let mut request = request(&bench);
        merge(&mut request, &changes);
        bench.put(Input::Request, request);
        bench.run();
        assert_eq!(bench.state("n"), state, "{changes}");
    }
}

#[test]
fn a_report_from_before_the_pass_is_no_proof() {
    let mut bench = handed_over();
    bench.report("n", json!({}));
    bench.run();
    assert_eq!(bench.state("n"), "Validating/AwaitingReport");
}

#[test]
fn a_reboot_after_the_pass_starts_the_validation_again() {
    let mut bench = handed_over();
    bench.run();
    bench.reboot("n", json!({}));
    assert_eq!((bench.state("n"), bench.fleet.requests.all().count()), ("Validating/AwaitingReport".into(), 2));
}

#[test]
fn no_test_starts_on_the_last_word_of_an_agent_that_has_gone_silent() {
    let mut bench = handed_over();
    bench.now += std::time::Duration::from_secs(201);
    bench.run();
    assert_eq!(bench.state("n"), "Validating/AgentSilent");
}
