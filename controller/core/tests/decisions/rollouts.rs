//! Rollouts, and planned reboots that keep failing.

use kube::{ResourceExt, runtime::watcher::Event};
use serde_json::json;
use sickbay_api::{
    keys::SUSPECTS_CLEARED_ANNOTATION,
    rollout::{NodeRolloutStatus, RolloutPhase},
};
use sickbay_core::fleet::{Input, Subject, store::Update};

use crate::{bench::*, lab::*};

/// The letter is the rack.
const NODES: [&str; 6] = ["a1", "a2", "a3", "b1", "b2", "b3"];

fn fleet(more: &str) -> Bench {
    let mut bench = Bench::new(&format!("{{validation: {{tests: [{{name: t, image: i}}]}}, {more}}}"));
    for node in NODES {
        let labels = json!({"pool": "gpu", "rack": &node[..1]});
        bench.node(node, &json!({"metadata": {"creationTimestamp": bench.now, "labels": labels}}).to_string());
    }
    [Event::Init, Event::InitDone]
        .into_iter()
        .for_each(|it| drop(bench.fleet.apply(Input::Rollout(Update::Watched(it)), bench.now)));
    bench.pass("5m");
    bench
}

impl Bench {
    /// Makes the rollout `r`, or merges `changes` into its spec. The controller does not get to act on it yet.
    fn edit_rollout(&mut self, changes: &str) {
        let new = json!({"metadata": {"name": "r"}, "spec": {"nodeSelector": {"matchLabels": {"pool": "gpu"}}}});
        let mut rollout = self.fleet.rollouts.get("r").map_or(new, |it| json!(it.as_ref()));
        merge(&mut rollout["spec"], &yaml(changes));
        self.put(Input::Rollout, rollout);
    }

    fn roll(&mut self, changes: &str) {
        self.edit_rollout(changes);
        self.run();
    }

    fn rollout(&self) -> NodeRolloutStatus {
        self.fleet.rollouts.get("r").unwrap().status.clone().unwrap()
    }

    /// The phase, and how many succeeded, failed, were skipped and remain.
    fn tally(&self) -> (RolloutPhase, [u32; 4]) {
        let status = self.rollout();
        (status.phase, [status.succeeded, status.failed, status.skipped, status.remaining])
    }

    fn rebooting(&self) -> Vec<&'static str> {
        NODES.into_iter().filter(|node| self.state(node) == "Repairing/Reboot").collect()
    }

    fn out_of_service(&self) -> Vec<&'static str> {
        NODES.into_iter().filter(|node| !self.taints(node).is_empty()).collect()
    }

    /// The node reboots, and its test ends so.
    fn come_back(&mut self, node: &str, end: &End) {
        self.reboot(node, json!({}));
        self.end_round(|_| end.clone());
        self.report(node, json!({}));
        self.run();
    }
}

#[test]
fn a_canary_goes_first_and_then_group_after_group_whatever_the_restarts() {
    let mut bench = fleet("");
    bench.node("a1", "metadata: {labels: {rack: c}}");
    bench.roll("groupBy: rack");
    for wave in [&["a2"][..], &["a3"], &["b1", "b2", "b3"], &["a1"]] {
        bench.restart();
        bench.run();
        assert_eq!((bench.rebooting(), bench.out_of_service()), (wave.into(), wave.into()));
        wave.iter().for_each(|node| bench.come_back(node, &PASS));
    }
    assert_eq!((bench.tally(), bench.with_sessions().len()), ((RolloutPhase::Completed, [6, 0, 0, 0]), 6));
    assert!(bench.rollout().finished_at.is_some());
}

#[test]
fn a_canary_that_fails_halts_it_whatever_the_budget_and_mending_that_node_starts_no_other() {
    let mut bench = fleet("");
    bench.roll("maxFailures: 5");
    bench.come_back("a1", &FAIL);
    assert_eq!((bench.tally(), bench.state("a1").as_str()), ((RolloutPhase::Halted, [0, 1, 0, 5]), "Held/TestFailed"));
    assert!(bench.rollout().message.starts_with("halted, because its canary a1 failed: test t failed"));
    bench.ask("a1", "release: Validate");
    bench.end_round(|_| PASS);
    bench.report("a1", json!({}));
    bench.pass("1h");
    assert_eq!((bench.state("a1").as_str(), bench.out_of_service()), ("Closed/Validated", vec![]));

    bench.roll("resumes: 1");
    assert_eq!(bench.rebooting(), ["a2"]);
}

#[test]
fn it_halts_at_its_budget_and_a_resume_brings_a_new_one_in_spite_of_a_suspect_test() {
    let mut bench = fleet("");
    bench.roll("{maxFailures: 2, maxConcurrent: 1, resumes: 7}");
    bench.come_back("a1", &PASS);
    bench.come_back("a2", &FAIL);
    bench.roll("resumes: 8");
    bench.come_back("a3", &FAIL);
    assert_eq!((bench.tally(), bench.rebooting()), ((RolloutPhase::Halted, [1, 2, 0, 3]), vec![]));
    assert_eq!(bench.policy_status().suspects.len(), 1);
    bench.roll("resumes: 9");
    for (node, end) in [("b1", PASS), ("b2", FAIL), ("b3", PASS)] {
        bench.come_back(node, &end);
    }
    assert_eq!(bench.tally(), (RolloutPhase::Completed, [3, 3, 0, 0]));
}

#[test]
fn every_way_of_not_coming_back_is_a_failure() {
    type Mishap = fn(&mut Bench);
    let mishaps: [Mishap; 3] = [
        |it| {
            it.report_order("a1", "Started", json!({}));
            it.pass("21m");
        },
        |it| {
            it.reboot("a1", json!({}));
            it.fault("a1", "{}");
        },
        |it| {
            it.node("a1", "status: {conditions: [{type: Ready, status: 'False'}]}");
            it.reboot("a1", json!({}));
            it.pass("21m");
        },
    ];
    for mishap in mishaps {
        let mut bench = fleet("");
        bench.roll("{}");
        mishap(&mut bench);
        bench.run();
        assert_eq!((bench.tally(), bench.out_of_service()), ((RolloutPhase::Halted, [0, 1, 0, 5]), vec!["a1"]));
    }
}

#[test]
fn a_canary_that_a_person_releases_between_its_job_and_its_reboot_has_failed() {
    for release in ["Validate", "Now"] {
        let mut bench = fleet("repair: {rolloutJobs: [{name: kernel, image: i}]}");
        bench.roll("job: kernel");
        bench.ask("a1", &format!("release: {release}"));
        bench.objects.get_mut("Pod").unwrap()["status"] = json!({"phase": "Succeeded"});
        for _ in 0..3 {
            bench.pass("3s");
            bench.report("a1", json!({}));
            bench.run();
            bench.end_round(|_| PASS);
        }
        assert_eq!((bench.tally(), bench.out_of_service()), ((RolloutPhase::Halted, [0, 1, 0, 5]), vec![]));
        assert!(bench.rollout().message.ends_with("before it had been rebooted"), "{}", bench.rollout().message);
    }
}

#[test]
fn a_node_that_is_relabelled_before_its_turn_counts_as_skipped() {
    let mut bench = fleet("");
    bench.roll("{groupBy: rack, nodeSelector: {matchLabels: {rack: a}}}");
    bench.node("a2", "metadata: {labels: {rack: null}}");
    ["a1", "a3"].into_iter().for_each(|node| bench.come_back(node, &PASS));
    assert_eq!(bench.tally(), (RolloutPhase::Completed, [2, 0, 1, 0]));
}

#[test]
fn a_halt_returns_a_node_that_is_still_draining_and_that_one_goes_first_after_the_resume() {
    let mut bench = fleet("");
    bench.pod("a2", "{}");
    bench.roll("{canaries: 0, maxConcurrent: 2}");
    assert_eq!(bench.state("a2"), "Draining/Evicting");
    bench.come_back("a1", &FAIL);
    assert_eq!((bench.state("a2").as_str(), bench.out_of_service()), ("Closed/RolloutStopped", vec!["a1"]));
    bench.end_pod("pod");
    bench.roll("resumes: 1");
    assert_eq!(bench.rebooting(), ["a2", "a3"]);
    let names: Vec<_> = bench.fleet.sessions_on("a2").map(|session| session.name_any()).collect();
    assert_eq!(names[1], names[0].replace("-001", "-002"));
}

#[test]
fn an_abort_or_a_deletion_sees_a_reboot_through_and_returns_the_rest() {
    for is_deleted in [false, true] {
        let mut bench = fleet("");
        bench.pod("a2", "{}");
        bench.roll("{canaries: 0, maxConcurrent: 2}");
        bench.report_order("a1", "Started", json!({}));
        match is_deleted {
            true => drop(
                bench
                    .fleet
                    .apply(Input::Rollout(Update::Gone(bench.fleet.rollouts.get("r").unwrap().clone())), bench.now),
            ),
            false => bench.edit_rollout("abort: true"),
        }
        bench.run();
        assert_eq!(bench.out_of_service(), ["a1"]);
        bench.come_back("a1", &PASS);
        assert_eq!((bench.state("a1").as_str(), bench.with_sessions().len()), ("Closed/Validated", 2));
        assert!(
            is_deleted
                || (bench.tally() == (RolloutPhase::Aborted, [1, 0, 1, 4]) && bench.rollout().finished_at.is_some())
        );
    }
}

#[test]
fn it_leaves_a_slot_for_a_fault_even_when_a_fault_has_one() {
    let mut bench = fleet("limits: {maxDisrupted: 4}");
    bench.roll("canaries: 0");
    assert_eq!(bench.rebooting(), ["a1", "a2", "a3"]);
    bench.fault("b3", "{}");
    bench.run();
    assert_eq!(bench.rebooting(), ["a1", "a2", "a3", "b3"]);
    bench.come_back("a1", &PASS);
    assert_eq!((bench.rebooting(), bench.state("b1").as_str()), (vec!["a2", "a3", "b3"], "Waiting/DisruptionLimit"));
}

#[test]
fn a_node_that_is_in_trouble_or_new_is_passed_over_and_a_fault_gets_its_own_session() {
    let mut bench = fleet("limits: {maxQuarantined: 2}");
    bench.maintain("a1");
    bench.node("a2", "metadata: {labels: {sickbay.dev/exclude: 'true'}}");
    bench.node("a3", "status: {conditions: [{type: Ready, status: Unknown}]}");
    bench.roll("{}");
    bench.pass("1s");
    bench.node("c1", "metadata: {labels: {pool: gpu}}");
    assert_eq!(bench.state("b1"), "Pending/QuarantineLimit");
    assert!(bench.rollout().message.starts_with("b1 waits: maxQuarantined (2) is reached, apart from"));
    bench.fault("b1", "{}");
    bench.run();
    assert_eq!(bench.fleet.sessions.get("b1-1").unwrap().phase().as_str(), "Repairing");
    let skipped: Vec<_> = bench.rollout().skipped_nodes.into_iter().map(|note| note.node).collect();
    assert_eq!((skipped.join(" ").as_str(), bench.rollout().remaining), ("a1 a2 a3 b1", 1));
}

#[test]
fn it_keeps_to_the_maintenance_windows_unless_told_not_to() {
    let mut bench = fleet("limits: {windows: [{start: '14:00', duration: 1h}]}");
    bench.roll("{}");
    assert_eq!(
        (bench.with_sessions().len(), bench.rollout().message.contains("opens at 2026-06-05T14:00:00Z")),
        (0, true)
    );
    bench.pass("2h");
    assert_eq!(bench.rebooting(), ["a1"]);
    bench.policy("{validation: {tests: [{name: t, image: i}]}, limits: {windows: [{start: '20:00', duration: 1h}]}}");
    bench.come_back("a1", &PASS);
    assert_eq!(bench.rebooting(), [""; 0]);
    bench.roll("ignoreWindows: true");
    assert!(!bench.rebooting().is_empty());
}

#[test]
fn a_session_that_a_person_deletes_is_not_made_again() {
    let mut bench = fleet("limits: {maxQuarantined: 1}");
    bench.maintain("b3");
    bench.roll("{}");
    bench.lose_session(&bench.rollout().active[0].session);
    bench.run();
    assert_eq!((bench.state("a1").as_str(), bench.rollout().skipped), ("none", 1));
}

#[test]
fn a_restored_rollout_does_not_run_again() {
    let mut bench = fleet("");
    let metadata = json!({"name": "r", "uid": "new", "annotations": {"sickbay.dev/original-uid": "old"}});
    bench
        .put(Input::Rollout, json!({"metadata": metadata, "spec": {"nodeSelector": {"matchLabels": {"pool": "gpu"}}}}));
    bench.run();
    assert_eq!((bench.tally().0, bench.with_sessions().len()), (RolloutPhase::Aborted, 0));
}

#[test]
fn after_a_rollback_a_node_that_has_had_its_reboot_is_not_rebooted_again() {
    let mut bench = fleet("");
    bench.edit_rollout("{}");
    assert!(bench.step(&Subject::Rollout("r".into())));
    let before = json!(bench.fleet.rollouts.get("r").unwrap().as_ref());
    bench.run();
    bench.edit_rollout("abort: true");
    bench.report_order("a1", "Started", json!({}));
    bench.recover("a1");
    bench.end_round(|_| PASS.clone());
    bench.report("a1", json!({}));
    bench.run();
    assert_eq!(bench.state("a1"), "Closed/Validated");
    let session = bench.fleet.sessions.all().next().unwrap().name_any();
    bench.lose_session(&session);
    bench.put(Input::Rollout, before);
    bench.run();
    assert_eq!(
        (bench.rebooting(), bench.rollout().skipped_nodes[0].message.as_str()),
        (vec!["a2"], "it has had this reboot already")
    );
}

/// The rollout has made the session of a1, which has not acted yet. Also returns that session's name.
fn first_session_made() -> (Bench, String) {
    let mut bench = fleet("");
    bench.edit_rollout("{}");
    while bench.with_sessions().is_empty() {
        assert!(bench.step(&Subject::Rollout("r".into())));
    }
    let session = bench.fleet.sessions.all().next().unwrap().name_any();
    (bench, session)
}

#[test]
fn a_session_that_is_made_again_before_the_agent_tells_of_its_reboot_does_not_repeat_that() {
    // The reboot may have come from the node's second session, after a halt and a resume.
    for number in ["001", "002"] {
        let (mut bench, session) = first_session_made();
        let id = format!("{}{number}-03bbe1c7-7", session.strip_suffix("001").unwrap());
        bench.report("a1", json!({"order": {"id": id, "bootID": "earlier", "state": "Completed"}}));
        bench.run();
        assert_eq!((bench.state("a1").as_str(), bench.out_of_service()), ("Closed/Restored", vec!["a2"]));
        assert_eq!(bench.tally(), (RolloutPhase::Running, [0, 0, 1, 4]));
    }
}

#[test]
fn a_rollout_leaves_a_node_that_another_session_has_left_isolated_to_a_person() {
    for (is_released, state, out) in
        [(false, "Closed/Cancelled", vec!["a1", "a2"]), (true, "Closed/ReleaseRequested", vec!["a2"])]
    {
        let (mut bench, session) = first_session_made();
        let taint = json!({"key": "sickbay.dev/quarantined", "value": "maintenance", "effect": "NoSchedule"});
        bench.node("a1", &json!({"spec": {"taints": [taint]}}).to_string());
        let (mut health, mut ours) = (bench.health("a1"), taint);
        ours["ownership"] = json!("Ours");
        health["spec"]["marks"] = json!({"session": "lost", "isolation": {"applied": true, "taints": [ours]}});
        bench.put(Input::Health, health);
        if is_released {
            let mut session = json!(bench.fleet.sessions.get(&session).unwrap().as_ref());
            session["spec"]["release"] = json!("Now");
            bench.put(Input::Session, session);
        }
        bench.run();
        assert_eq!((bench.state("a1").as_str(), bench.out_of_service()), (state, out));
        assert_eq!((bench.rebooting(), bench.rollout().skipped), (vec!["a2"], 1));
    }
}

#[test]
fn a_job_that_the_policy_lacks_takes_no_node_out() {
    let mut bench = fleet("");
    bench.roll("job: firmware");
    assert!(bench.with_sessions().is_empty() && bench.rollout().message.contains("has no job named \"firmware\""));
}

#[test]
fn planned_reboots_stop_when_they_keep_failing_until_a_person_lets_them_go_on() {
    let mut bench = fleet("limits: {maxDisrupted: 1}");
    NODES.iter().for_each(|node| bench.plan_reboot(node));
    // The new kernel's driver fails, which is neither a test's failure nor the reboot's.
    for node in &NODES[..3] {
        bench.reboot(node, json!({}));
        bench.fault(node, "{}");
        bench.pass("1s");
    }
    assert_eq!((bench.rebooting(), bench.state("b1").as_str()), (vec![], "Held/StepSuspect"));
    assert_eq!(bench.policy_status().suspects[0].to_string(), "a planned reboot has failed on 3 nodes in a row");
    bench.reboot("a1", json!({}));
    bench.ask("a1", "release: Validate");
    bench.end_round(|_| PASS);
    bench.report("a1", json!({}));
    bench.restart();
    bench.pass("1m");
    assert_eq!((bench.state("a1").as_str(), bench.rebooting()), ("Closed/Validated", vec![]));
    bench.annotate_policy(SUSPECTS_CLEARED_ANNOTATION, bench.now);
    assert_eq!(bench.rebooting(), ["b1"]);
}
