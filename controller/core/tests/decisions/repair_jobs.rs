//! The Job step: a site's container runs once, on a drained node, and nothing follows while it can still act.

use serde_json::{Value, json};

use crate::bench::*;

fn about_to_run(job: &str) -> Bench {
    let mut bench = Bench::new(&format!("repair: {{steps: [{{action: Job, job: {job}}}, {{action: Reboot}}]}}"));
    bench.node("n", "spec: {providerID: 'aws:///zone/i-1'}");
    bench.report("n", json!({"inventory": [{"kind": "gpu", "pci": "0000:3b:00", "serial": "$(TOKEN)"}]}));
    bench.fault("n", "{}");
    bench
}

fn running(job: &str) -> Bench {
    let mut bench = about_to_run(job);
    bench.run();
    assert!(is_let_through(&bench));
    set_status(&mut bench, json!({"phase": "Running"}));
    bench
}

fn is_let_through(bench: &Bench) -> bool {
    bench.objects.get("Pod").is_some_and(|pod| pod["spec"]["schedulingGates"] == json!([]))
}

fn set_status(bench: &mut Bench, status: Value) {
    bench.objects.get_mut("Pod").unwrap()["status"] = status;
    bench.pass("3s");
}

fn failure(reason: &str, code: i32) -> Value {
    let state = json!({"terminated": {"exitCode": code, "message": "flashing\nno such \x1b[1mimage\n"}});
    json!({"phase": "Failed", "reason": reason, "containerStatuses": [{"state": state}]})
}

fn pods_made(bench: &Bench) -> usize {
    bench.calls.iter().filter(|call| *call == "create Pod").count()
}

fn first_attempt(bench: &Bench) -> String {
    let attempt = bench.session("n").unwrap().repairs.remove(0);
    format!("{}: {}", attempt.result.unwrap(), attempt.message)
}

#[test]
fn a_job_that_exits_with_0_is_followed_by_validation() {
    let mut bench = running("{image: i}");
    let mut faults = bench.health("n")["status"]["faults"].take();
    faults[0]["clearedAt"] = json!(bench.now);
    bench.report("n", json!({"faults": faults}));
    bench.pass("1m");
    assert_eq!(bench.state("n"), "Repairing/Job");
    set_status(&mut bench, json!({"phase": "Succeeded"}));
    assert_eq!(bench.state("n"), "Validating/AwaitingReport");
    assert!(bench.objects.contains_key("Pod"), "its log is kept");
}

#[test]
fn a_jobs_success_does_not_release_a_node_whose_fault_stands() {
    let mut bench = running("{image: i}");
    set_status(&mut bench, json!({"phase": "Succeeded"}));
    assert_eq!(bench.state("n"), "Repairing/Reboot");
}

#[test]
fn a_job_that_reboots_needs_both_its_exit_and_a_new_boot() {
    let mut bench = running("{image: i, reboots: true}");
    bench.reboot("n", json!({}));
    assert_eq!(bench.state("n"), "Repairing/Job");

    let mut bench = running("{image: i, reboots: true}");
    set_status(&mut bench, json!({"phase": "Succeeded"}));
    bench.objects.remove("Pod");
    bench.pass("5m");
    assert_eq!(bench.state("n"), "Repairing/Job");
    bench.recover("n");
    assert_eq!(bench.state("n"), "Closed/Validated");
}

#[test]
fn the_pod_gets_the_facts_as_text_and_keeps_off_the_node() {
    let terms = "[{matchExpressions: [{key: a, operator: Exists}]}, {matchExpressions: [{key: b, operator: Exists}]}]";
    let affinity =
        format!("{{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: {terms}}}}}}}");
    let bench = running(&format!(
        "{{image: i, command: [c], podTemplate: {{spec: {{containers: [], affinity: {affinity}}}}}}}"
    ));
    let spec = &bench.objects["Pod"]["spec"];
    let variables = spec["containers"][0]["env"].as_array().unwrap();
    let value =
        |name: &str| variables.iter().find(|it| it["name"] == format!("SICKBAY_{name}")).unwrap()["value"].clone();
    let attempt = bench.session("n").unwrap().repairs.remove(0).id;
    assert_eq!(
        ["NODE", "CAUSE", "DEVICES", "SERIALS", "PROVIDER_ID", "ATTEMPT"].map(value),
        ["n", "Xid 79", "0000:3b:00", "$$(TOKEN)", "aws:///zone/i-1", &attempt]
    );
    let terms = |spec: &Value| {
        let required = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        required["nodeSelectorTerms"].as_array().unwrap().iter().map(|it| it["matchFields"].clone()).collect::<Vec<_>>()
    };
    let name = |operator| json!([{"key": "metadata.name", "operator": operator, "values": ["n"]}]);
    assert_eq!(terms(spec), [name("NotIn"), name("NotIn")]);
    assert_eq!((&spec["restartPolicy"], &spec["tolerations"]), (&json!("Never"), &Value::Null));

    let spec = &running("{image: i, onNode: true}").objects["Pod"]["spec"];
    assert_eq!((terms(spec), &spec["tolerations"]), (vec![name("In")], &json!([{"operator": "Exists"}])));
}

#[test]
fn a_failure_climbs_the_ladder_with_the_last_line_of_the_log() {
    let mut bench = running("{image: i}");
    set_status(&mut bench, failure("", 3));
    assert_eq!(bench.state("n"), "Repairing/Reboot");
    let attempt = first_attempt(&bench);
    assert!(attempt.starts_with("Failed") && attempt.ends_with(r"exit code 3: no such \u{1b}[1mimage"), "{attempt}");
}

#[test]
fn a_timeout_stops_the_pod_and_keeps_the_last_line_of_its_log() {
    let mut bench = running("{image: i}");
    bench.pass("20m");
    assert_eq!(bench.state("n"), "Repairing/StoppingJob");
    assert_eq!(bench.objects["Pod"]["spec"]["activeDeadlineSeconds"], 1);
    set_status(&mut bench, failure("DeadlineExceeded", 143));
    assert_eq!(bench.state("n"), "Repairing/Reboot");
    let attempt = first_attempt(&bench);
    assert!(attempt.starts_with("TimedOut") && attempt.ends_with("image"), "{attempt}");
}

#[test]
fn nothing_follows_a_job_whose_pod_may_still_act() {
    for (request, waiting, then) in [
        ("{}", "Waiting/JobMayStillRun", "Repairing/Reboot"),
        ("release: Now", "Releasing/JobMayStillRun", "Closed/ReleaseRequested"),
    ] {
        let mut bench = running("{image: i}");
        bench.ask("n", request);
        bench.pass("19m");
        assert!(bench.objects["Pod"]["spec"]["activeDeadlineSeconds"] == 1200 && !bench.taints("n").is_empty());
        bench.refuses = Some("delete v1 Pod");
        bench.pass("2m");
        assert_eq!(bench.state("n"), waiting);
        bench.pass("5m");
        assert_eq!(bench.state("n"), "Held/JobMayStillRun");
        bench.refuses = None;
        bench.pass("15s");
        assert_eq!((bench.state("n").as_str(), bench.objects.get("Pod")), (then, None));
    }
}

#[test]
fn a_forced_release_deletes_the_pod() {
    let mut bench = running("{image: i}");
    bench.ask("n", "release: Force");
    assert_eq!((bench.state("n").as_str(), bench.objects.get("Pod")), ("Closed/ReleaseRequested", None));
}

#[test]
fn no_second_pod_runs_after_a_restart_or_a_deletion() {
    let mut bench = running("{image: i}");
    bench.restart();
    bench.pass("2m");
    // A creation that landed late.
    let pod = bench.objects.get_mut("Pod").unwrap();
    merge(
        pod,
        &json!({"metadata": {"uid": "twin"}, "spec": {"schedulingGates": [{"name": "sickbay.dev/repair-job"}]}}),
    );
    bench.pass("3s");
    assert_eq!((bench.state("n").as_str(), pods_made(&bench), is_let_through(&bench)), ("Repairing/Reboot", 1, false));
    assert!(first_attempt(&bench).ends_with("was deleted"));
}

#[test]
fn a_pod_that_has_not_been_let_through_is_called_off_by_a_workload_or_a_release() {
    type Change = fn(&mut Bench);
    let changes: [(Change, &str); 2] = [
        (|bench| bench.pod("n", "{}"), "Draining/Evicting"),
        (|bench| bench.patch_session("n", json!({"spec": {"release": "Now"}})), "Closed/ReleaseRequested"),
    ];
    for (change, then) in changes {
        let mut bench = about_to_run("{image: i}");
        bench.refuses = Some("patch v1 Pod");
        bench.run();
        assert_eq!(bench.state("n"), "Repairing/JobBlocked");
        bench.refuses = None;
        change(&mut bench);
        bench.pass("15s");
        assert_eq!((bench.state("n").as_str(), bench.objects.get("Pod")), (then, None));
        assert!(!bench.calls.iter().any(|call| call.contains("schedulingGates")));
    }
}

#[test]
fn no_pod_is_bound_to_a_node_that_is_down() {
    let mut bench = about_to_run("{image: i, onNode: true}");
    bench.node("n", "status: {conditions: [{type: Ready, status: Unknown}]}");
    bench.run();
    bench.pass("20m");
    assert_eq!((bench.state("n").as_str(), pods_made(&bench)), ("Repairing/Reboot", 0));
    assert!(first_attempt(&bench).contains("not Ready"));
}

#[test]
fn a_job_that_deletes_its_node_runs_to_its_end() {
    let mut bench = running("{image: i}");
    bench.node("n", "metadata: {uid: reborn}");
    bench.run();
    assert_eq!(bench.state("n"), "Repairing/NodeBeingReplaced");
    set_status(&mut bench, json!({"phase": "Succeeded"}));
    assert_eq!(bench.state("n"), "Closed/NodeDeleted");
}
