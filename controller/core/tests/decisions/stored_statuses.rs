//! Statuses that this release did not write: those of release 0.1, and combinations of fields that make no sense.

use serde_json::{Value, json};
use sickbay_core::fleet::Input;

use crate::bench::*;

const ADDED_SINCE_0_1: &str = "{hint: null, blockedBy: null, formerPolicies: null,
    isolation: {heldBy: null, prefersCordon: null, guarded: null, driverUpgrade: null},
    progress: {triedSteps: null, stepUnderWay: null, retriedInBootID: null}}";

fn rewrite(bench: &mut Bench, changes: &Value) {
    let mut session = json!(bench.fleet.sessions.get("n-1").unwrap().as_ref());
    merge(&mut session["status"], changes);
    bench.put(Input::Session, session);
}

#[test]
fn a_ladder_that_release_0_1_was_climbing_goes_on_from_there_even_after_an_edit() {
    let rest = "{action: Reboot, needsApproval: true}, {action: PowerCycle, redfish: {secretName: s}}";
    let ladder = format!("repair: {{steps: [{{action: ResetGpu}}, {rest}]}}");
    for edited in [ladder.clone(), format!("repair: {{steps: [{rest}]}}")] {
        let mut bench = faulty(&ladder, "{}", "{action: ResetGpu, clears: GpuReset}");
        bench.pass("2m");
        rewrite(&mut bench, &yaml(ADDED_SINCE_0_1));
        bench.policy(&edited);
        bench.run();
        assert_eq!(bench.state("n"), "Waiting/AwaitingApproval");
        bench.ask("n", "approve: Reboot");
        rewrite(&mut bench, &yaml(ADDED_SINCE_0_1));
        bench.pass("2m");
        assert_eq!(bench.state("n"), "Repairing/PowerCycle");
    }
}

#[test]
fn a_retry_that_release_0_1_took_is_granted_by_a_reboot_after_it() {
    let mut bench = faulty("repair: {steps: [{action: Reboot, needsApproval: true}]}", "{}", "action: Inspect");
    bench.pass("1s");
    bench.ask("n", "retry: true");
    rewrite(&mut bench, &yaml(ADDED_SINCE_0_1));
    bench.pass("1m");
    assert_eq!(bench.state("n"), "Waiting/AwaitingApproval");
    bench.reboot("n", json!({"lastReboot": {"kind": "Clean", "previousBootID": "boot", "noticedAt": bench.now}}));
    assert_eq!(bench.state("n"), "Validating/AwaitingReport");
}

#[test]
fn no_combination_of_fields_releases_a_faulty_node_or_keeps_a_person_from_doing_so() {
    let time = "2026-06-05T12:10:00Z";
    let attempt =
        json!({"id": "a", "step": 0, "action": "Reboot", "bootID": "boot", "startedAt": time, "deadline": time});
    let handoff = json!({"request": "r", "tests": [], "bootID": "boot", "lastSequence": 0, "retainTaints": true});
    let optional = [
        json!({"repairs": [attempt]}),
        json!({"validation": handoff}),
        json!({"release": {"outcome": "Recovered", "acknowledges": 0}}),
        json!({"resumes": false}),
        json!({"deadline": time}),
    ];
    for phase in ["Pending", "Waiting", "Draining", "Repairing", "Validating", "Releasing", "Held", "FromALaterRelease"]
    {
        for chosen in 0..1 << optional.len() {
            let mut status = yaml(ADDED_SINCE_0_1);
            status["phase"] = phase.into();
            let fields = optional.iter().enumerate().filter(|(bit, _)| chosen & (1 << bit) != 0);
            fields.flat_map(|(_, it)| it.as_object().unwrap()).for_each(|(key, value)| status[key] = value.clone());
            let mut bench = faulty("mode: Isolate", "{}", "{}");
            rewrite(&mut bench, &status);
            bench.pass("1h");
            // The fault would isolate a released node again, so the taint alone does not show that it stayed.
            let is_open = bench.fleet.sessions.get("n-1").unwrap().is_open();
            assert_eq!((is_open, bench.taints("n").len()), (true, 1), "{status}");
            bench.ask("n", "release: Now");
            assert_eq!(
                (bench.state("n").as_str(), bench.taints("n").len()),
                ("Closed/ReleaseRequested", 0),
                "{status}"
            );
        }
    }
}
