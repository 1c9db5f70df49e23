//! What does and does not stand between a person's request and the node.

use crate::bench::*;

fn needs_person(bench: &Bench) -> String {
    bench.session("n").unwrap().conditions.into_iter().find(|it| it.type_ == "NeedsPerson").unwrap().status
}

#[test]
fn a_persons_validation_drains_in_spite_of_a_window_or_a_silence() {
    let tests = "validation: {tests: [{name: t, image: t, allGPUs: true}]}";
    let policy = format!("{{mode: Isolate, limits: {{windows: [{{start: '01:00', duration: 1h}}]}}, {tests}}}");
    let mut bench = faulty(&policy, "{}", "{}");
    bench.node("n", "metadata: {annotations: {sickbay.dev/silence-until: '2031-01-01T00:00:00Z'}}");
    bench.pod("n", "{}");
    bench.ask("n", "release: Validate");
    assert_eq!((bench.state("n").as_str(), &bench.calls[..]), ("Draining/Evicting", &["evict pod".to_string()][..]));
}

#[test]
fn a_fault_needs_a_person_and_their_own_maintenance_does_not() {
    assert_eq!(needs_person(&faulty("{}", "{}", "action: Replace")), "True");
    let mut bench = Bench::new("{}");
    bench.node("n", "{}");
    bench.maintain("n");
    assert_eq!((bench.state("n"), needs_person(&bench)), ("Held/Maintenance".into(), "False".into()));
}

#[test]
fn a_retry_resets_the_cap_even_if_the_clock_has_gone_back() {
    let mut bench = faulty("repair: {maxAttempts: 1, steps: [{action: Reboot}, {action: Reboot}]}", "{}", "{}");
    bench.reboot("n", serde_json::json!({}));
    bench.fault("n", "{}");
    bench.run();
    assert_eq!(bench.state("n"), "Held/TooManyRepairs");
    bench.now -= std::time::Duration::from_secs(40);
    bench.ask("n", "retry: true");
    assert_eq!(bench.state("n"), "Repairing/Reboot");
}

#[test]
fn taints_dropped_at_the_handoff_come_back_while_the_release_waits_for_an_order() {
    let mut bench = Bench::new("validation: {retainTaints: false}");
    bench.node("n", "{}");
    bench.maintain("n");
    bench.ask("n", "release: Validate");
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Validating/AwaitingReport".into(), 0));
    bench.report("n", serde_json::json!({"order": {"id": "hung", "bootID": "boot", "state": "Started"}}));
    bench.run();
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Releasing/OrderMayStillRun".into(), 1));
}

#[test]
fn the_first_write_of_a_release_withdraws_the_order() {
    let mut bench = faulty("{}", "{}", "{}");
    bench.fleet.settings.uninstalling = true;
    while bench.health("n")["spec"].get("session").is_some() {
        assert!(bench.step(&sickbay_core::fleet::Subject::Node("n".into())));
    }
    assert_eq!(bench.health("n")["spec"].get("order"), None);
}

#[test]
fn a_session_whose_policy_is_broken_can_still_be_released() {
    let mut bench = faulty("mode: Isolate", "{}", "{}");
    bench.policy("ruleSets: [{name: r, match: '('}]");
    bench.ask("n", "release: Now");
    assert_eq!((bench.state("n"), bench.taints("n").len()), ("Closed/ReleaseRequested".into(), 0));
}
