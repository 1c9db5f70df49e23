mod races;
mod rig;

use std::time::Duration;

use sickbay_api::{Action, Finding, node_health::SourceState};
use sickbay_detect::SlurmTest;
use sickbay_slurm::{Phase::*, RETRY};

use self::rig::Rig;
use super::{Rebooter, Verdict, run_tests};
use crate::{state::State, store::encode, testing::xid};

fn lost_gpu() -> Finding {
    xid(79, true)
}

fn broken_part() -> Finding {
    Finding { action: Action::Replace, ..xid(64, true) }
}

/// With the reboot asked for.
fn rebooting(config: &str) -> Rig {
    let mut rig = Rig::new(config, Rebooter::Slurm);
    rig.find(lost_gpu());
    rig
}

fn testing(config: &str) -> Rig {
    let mut rig = rebooting(config);
    rig.reboot_as_asked();
    rig.wait(3);
    assert!(rig.machine.is_testing);
    rig
}

fn held_for_a_part() -> Rig {
    let mut rig = Rig::new("", Rebooter::Slurm);
    rig.find(broken_part());
    rig
}

#[test]
fn a_healthy_node_costs_slurm_one_look() {
    let mut rig = Rig::new("", Rebooter::Slurm);
    rig.find(xid(13, false));
    rig.wait(60);
    assert_eq!((rig.machine.looks, rig.machine.changes), (1, 0));
}

#[test]
fn a_faulty_node_is_drained_rebooted_after_its_job_tested_and_resumed() {
    let mut rig = Rig::new("", Rebooter::Slurm);
    rig.node().has_job = true;
    rig.find(lost_gpu());
    let changes = rig.machine.changes;
    rig.wait(600);
    rig.assert_shows(Draining, "Xid 79 on 0000:3b:00");
    assert_eq!((rig.machine.reboots_asked, rig.machine.changes), (0, changes));
    rig.node().has_job = false;
    rig.wait(1);
    rig.assert_shows(Rebooting, "attempt 1 of 3");
    rig.reboot_as_asked();
    rig.wait(1);
    assert!(!rig.machine.is_testing, "the node has yet to settle");
    rig.wait(2);
    rig.machine.end_tests(Verdict::Passed);
    rig.wait(5);
    rig.assert_shows(Testing, "attempt 1 of 3");
    rig.machine.read_sources();
    rig.wait(1);
    let looks = rig.machine.looks;
    rig.wait(60);
    assert!(rig.node().is_in_service());
    assert_eq!((rig.machine.reboots_asked, rig.machine.looks), (1, looks));
}

#[test]
fn xid_79_in_six_successive_boots_is_held_after_three_attempts_whoever_reboots() {
    for rebooter in [Rebooter::Slurm, Rebooter::Agent, Rebooter::Person] {
        let mut rig = Rig::new("", rebooter);
        for boot in 0..6 {
            rig.find(lost_gpu());
            rig.machine.restart();
            rig.wait(1);
            match rig.node().flag {
                Some(_) => rig.reboot_as_asked(),
                None => rig.machine.reboot(),
            }
            if boot < 3 {
                rig.pass_tests();
                assert!(rig.node().is_in_service());
            } else {
                rig.wait(60);
                rig.assert_shows(Held, "gave up after attempt 3 within 7d: Xid 79");
                rig.assert_shows(Held, "scontrol update NodeName=n00 State=DRAIN Reason='sickbay retry'");
                assert!(!rig.machine.is_testing);
            }
        }
        assert_eq!(rig.machine.reboots_asked, if rebooter == Rebooter::Person { 0 } else { 3 });
    }
}

#[test]
fn attempts_expire_between_repairs_and_never_within_one() {
    let mut rig = testing("maxAttempts: 1, attemptsWithin: 1h");
    rig.pass_tests();
    rig.wait(60);
    rig.find(lost_gpu());
    rig.reboot_as_asked();
    rig.wait(120);
    rig.find(lost_gpu());
    rig.assert_shows(Held, "gave up after attempt 1");
}

#[test]
fn a_failing_test_costs_a_reboot_each_time_and_then_holds_until_a_person_retries() {
    let mut rig = testing("maxAttempts: 2");
    rig.machine.end_tests(Verdict::Failed("the test burn failed".into()));
    rig.wait(0);
    rig.assert_shows(Rebooting, "attempt 2 of 2: the test burn failed, after Xid 79");
    rig.reboot_as_asked();
    rig.wait(3);
    rig.machine.end_tests(Verdict::Failed("the test burn failed".into()));
    rig.wait(60);
    rig.assert_shows(Held, "gave up after attempt 2 within 7d: the test burn failed");
    rig.node().drain(RETRY);
    rig.pass_tests();
    assert!(rig.node().is_in_service() && rig.machine.reboots_asked == 2);
}

#[test]
fn a_test_that_cannot_run_holds_the_node_with_no_further_reboot() {
    let mut rig = testing("");
    rig.machine.end_tests(Verdict::CouldNotRun("cannot run the test burn".into()));
    rig.wait(60);
    rig.assert_shows(Held, "cannot run the test burn");
    assert_eq!(rig.machine.reboots_asked, 1);
}

#[test]
fn a_test_that_crashes_the_node_uses_up_its_attempts() {
    let mut rig = testing("maxAttempts: 2");
    for _ in 0..2 {
        assert!(rig.machine.is_testing);
        rig.machine.reboot();
        rig.wait(3);
    }
    rig.assert_shows(Held, "the node rebooted during its tests");
}

#[test]
fn a_fault_during_the_tests_or_in_the_look_after_them_voids_the_pass() {
    let brief = Finding { clears: sickbay_api::ClearRule::Immediately, ..lost_gpu() };
    for (has_passed, fault) in [(false, lost_gpu()), (true, lost_gpu()), (true, brief)] {
        let mut rig = testing("");
        if has_passed {
            rig.machine.end_tests(Verdict::Passed);
        }
        rig.machine.find(fault);
        rig.machine.read_sources();
        rig.wait(1);
        assert!(!rig.machine.is_testing && rig.node().is_drained && rig.node().reason.contains("attempt 2 of 3"));
    }
}

#[test]
fn a_pass_does_not_outlive_the_agent() {
    let mut rig = testing("");
    rig.machine.end_tests(Verdict::Passed);
    rig.machine.restart();
    rig.wait(3);
    rig.assert_shows(Testing, "attempt 1 of 3");
    assert!(rig.machine.is_testing);
}

#[test]
fn a_node_that_cannot_be_seen_is_held_before_its_tests_or_after_them() {
    let mut before = rebooting("");
    before.reboot_as_asked();
    let mut after = testing("");
    after.machine.end_tests(Verdict::Passed);
    for mut rig in [before, after] {
        rig.machine.set_kernel_log(SourceState::Unavailable);
        rig.machine.read_sources();
        rig.wait(35);
        rig.assert_shows(Held, "not every source came back");
    }
}

#[test]
fn only_a_new_boot_proves_a_reboot_and_a_restart_asks_for_no_second_one() {
    let mut rig = rebooting("");
    // Slurm says that it is over.
    rig.node().flag = None;
    rig.machine.restart();
    rig.wait(29);
    rig.assert_shows(Rebooting, "attempt 1 of 3");
    rig.wait(2);
    rig.assert_shows(Held, "its reboot did not come");
    assert_eq!((rig.machine.reboots_asked, rig.machine.is_testing), (1, false));
}

#[test]
fn a_refused_reboot_holds_the_node_and_says_why() {
    let mut rig = Rig::new("", Rebooter::Slurm);
    rig.machine.reboot_refusal = Some("slurm.conf has no RebootProgram");
    rig.find(lost_gpu());
    rig.assert_shows(Held, "cannot reboot: slurm.conf has no RebootProgram");
}

#[test]
fn with_no_reboot_method_the_reason_asks_for_one() {
    let mut rig = Rig::new("", Rebooter::Person);
    rig.find(lost_gpu());
    rig.wait(600);
    rig.assert_shows(NeedsReboot, "Reboot it");
    assert_eq!(rig.machine.reboots_asked, 0);
}

#[test]
fn a_node_whose_attempt_cannot_be_saved_is_drained_but_not_rebooted() {
    // The disk fills up before each of the agent's calls in turn.
    for calls_before in 0..30 {
        let mut rig = Rig::new("", Rebooter::Slurm);
        rig.machine.find(lost_gpu());
        for _ in 0..calls_before {
            rig.machine.deliver(&mut rig.nodes);
        }
        rig.machine.is_disk_full = true;
        rig.wait(5);
        let saved = crate::store::decode(&rig.machine.disk).unwrap().slurm.attempts.len();
        assert!(rig.node().is_drained && rig.machine.reboots_asked as usize <= saved, "{calls_before}");
        rig.machine.is_disk_full = false;
        rig.wait(1);
        rig.assert_shows(Rebooting, "attempt 1 of 3");
        assert_eq!(rig.machine.reboots_asked, 1);
    }
}

#[test]
fn an_agent_that_has_lost_its_state_holds_the_node_that_it_finds_drained() {
    for recurs in [false, true] {
        let mut rig = rebooting("");
        rig.node().flag = None;
        rig.machine.disk = encode(&State::default()).unwrap();
        rig.machine.reboot();
        if recurs {
            rig.machine.find(lost_gpu());
        }
        rig.wait(60);
        rig.assert_shows(Held, "--state-dir");
        assert_eq!(rig.machine.reboots_asked, 1);
    }
}

#[test]
fn a_flood_of_different_faults_does_not_reword_the_reason() {
    let mut rig = Rig::new("", Rebooter::Person);
    rig.find(lost_gpu());
    let changes = rig.machine.changes;
    (1_000..1_200).for_each(|code| rig.find(xid(code, true)));
    rig.wait(1);
    assert_eq!(rig.machine.changes, changes);
}

#[test]
fn a_drain_by_the_hooks_is_taken_over_and_so_is_one_that_a_person_hands_over() {
    for reason in ["sickbay: Xid 79", RETRY] {
        let mut rig = Rig::new("", Rebooter::Slurm);
        rig.node().drain(reason);
        rig.find(lost_gpu());
        rig.assert_shows(Rebooting, "attempt 1 of 3");
    }
}

#[test]
fn a_fault_that_needs_a_person_is_never_rebooted_or_resumed() {
    let mut rig = held_for_a_part();
    rig.find(lost_gpu());
    rig.node().drain(RETRY);
    rig.wait(60);
    rig.assert_shows(Held, "a part must be replaced: Xid 64");
    rig.node().resume();
    rig.wait(1);
    rig.assert_shows(Held, "a part must be replaced");
    rig.machine.reboot();
    rig.wait(60);
    rig.assert_shows(Held, "a part must be replaced");
    assert_eq!((rig.machine.reboots_asked, rig.machine.is_testing), (0, false));
}

#[test]
fn once_the_part_is_replaced_a_person_resumes_the_node_or_has_it_tested() {
    for is_tested in [false, true] {
        let mut rig = held_for_a_part();
        rig.machine.reboot();
        rig.wait(0);
        if is_tested {
            rig.node().drain(RETRY);
            rig.pass_tests();
        } else {
            rig.node().resume();
        }
        rig.wait(60);
        assert!(rig.node().is_in_service() && rig.machine.agent.state().slurm.repair.is_none());
    }
}

#[test]
fn a_reboot_of_the_whole_fleet_that_resumes_a_held_node_releases_nothing() {
    let mut rig = held_for_a_part();
    rig.node().flag = Some("reboot_requested");
    rig.reboot_as_asked();
    rig.node().resume();
    rig.wait(1);
    rig.assert_shows(Held, "a part must be replaced");
}

#[test]
fn a_held_node_keeps_its_reason_however_often_slurm_reboots_it() {
    let mut rig = held_for_a_part();
    for _ in 0..3 {
        rig.node().flag = Some("reboot_requested");
        rig.reboot_as_asked();
        rig.wait(1);
        rig.assert_shows(Held, "a part must be replaced");
    }
}

#[test]
fn a_resume_covers_no_fault_that_came_under_someone_elses_reason() {
    let mut rig = held_for_a_part();
    rig.node().drain("RMA 1234");
    rig.find(Finding { clears: sickbay_api::ClearRule::Immediately, code: Some(92), ..broken_part() });
    rig.machine.reboot();
    rig.wait(1);
    rig.node().resume();
    rig.wait(1);
    rig.assert_shows(Held, "a part must be replaced");
}

#[test]
fn a_queued_reboot_is_cancelled_for_a_fault_that_needs_a_person_or_for_someone_elses_drain() {
    let mut rig = rebooting("");
    rig.find(broken_part());
    rig.wait(1);
    rig.assert_shows(Held, "a part must be replaced");
    assert_eq!(rig.node().flag, None);

    let mut rig = rebooting("");
    rig.node().drain("firmware");
    rig.wait(60);
    assert_eq!((rig.nodes[0].flag, &*rig.nodes[0].reason), (None, "firmware"));
}

#[test]
fn someone_elses_drain_stops_everything_at_any_point_until_they_resume() {
    let faulty = || {
        let mut rig = Rig::new("", Rebooter::Slurm);
        rig.node().drain("firmware");
        rig.find(lost_gpu());
        rig
    };
    let passed = || {
        let mut rig = testing("");
        rig.machine.end_tests(Verdict::Passed);
        rig.machine.read_sources();
        rig
    };
    for mut rig in [faulty(), testing(""), passed(), held_for_a_part()] {
        rig.node().drain("firmware");
        let before = (rig.machine.changes, rig.machine.reboots_asked);
        rig.wait(120);
        assert_eq!((rig.machine.changes, rig.machine.reboots_asked), before);
        assert!(!rig.machine.is_testing && rig.node().reason == "firmware");
        rig.node().resume();
        rig.wait(3);
        assert!(rig.node().phase().is_some(), "it is back untested");
    }
}

#[test]
fn a_node_in_a_maintenance_reservation_is_drained_but_not_rebooted() {
    let mut rig = Rig::new("", Rebooter::Slurm);
    rig.node().flag = Some("maintenance");
    rig.find(lost_gpu());
    rig.wait(60);
    rig.assert_shows(Waiting, "someone else has reserved the node");
}

#[test]
fn a_drain_that_is_lifted_before_the_pass_is_put_back() {
    let mut rig = testing("");
    rig.node().resume();
    rig.node().has_job = true;
    rig.wait(1);
    rig.assert_shows(Testing, "waits until Slurm has the node idle");
    assert!(!rig.machine.is_testing);

    // Before 24.05, a boot that outlasts ResumeTimeout leaves the node down but not drained.
    let mut rig = rebooting("");
    rig.reboot_as_asked();
    (rig.nodes[0].is_down, rig.nodes[0].is_drained) = (true, false);
    rig.wait(1);
    rig.assert_shows(Testing, "attempt 1 of 3");
    rig.pass_tests();
    assert!(rig.node().is_in_service());
}

#[test]
fn each_limit_holds_a_node_back_until_there_is_room_and_others_drains_take_none() {
    let mut rig = Rig::new("maxOut: 20%, maxRebooting: 1", Rebooter::Slurm);
    rig.nodes[1].drain(&Held.reason("x"));
    rig.nodes[2].drain(&Testing.reason("x"));
    rig.nodes[3].drain("firmware");
    rig.find(lost_gpu());
    rig.wait(60);
    assert_eq!(rig.machine.changes, 0);
    rig.nodes[1].resume();
    rig.wait(60);
    rig.assert_shows(Waiting, "slurm.maxRebooting is used up");
    rig.nodes[2].drain(&Held.reason("x"));
    rig.wait(1);
    assert_eq!(rig.machine.reboots_asked, 1);
}

#[test]
fn a_node_that_waits_for_a_place_looks_less_often_in_a_large_cluster() {
    let mut rig = Rig::new("maxOut: 1", Rebooter::Slurm);
    rig.nodes.resize_with(4_000, Default::default);
    rig.nodes[1].drain(&Held.reason("x"));
    rig.find(lost_gpu());
    let before = rig.machine.looks;
    rig.wait(10);
    assert_eq!(rig.machine.looks - before, 3);
}

#[test]
fn a_reboot_waits_for_the_evidence_but_not_for_ever() {
    let mut rig = Rig::new("", Rebooter::Slurm);
    rig.machine.send(crate::step::Event::Evidence(crate::evidence::Progress::Began));
    rig.find(lost_gpu());
    rig.wait(1);
    assert_eq!((rig.node().is_in_service(), rig.machine.reboots_asked), (false, 0));
    rig.wait(1);
    assert_eq!(rig.machine.reboots_asked, 1);
}

#[tokio::test]
async fn the_first_test_that_fails_hangs_or_is_missing_decides() {
    let verdict = async |commands: &[&[&str]], seconds| {
        let test = |(name, words): (&str, &&[&str])| SlurmTest {
            name: name.into(),
            command: words.iter().map(|it| it.to_string()).collect(),
            timeout: Duration::from_secs(seconds),
        };
        run_tests(["one", "two", "three"].into_iter().zip(commands).map(test).collect(), "n1").await
    };
    assert_eq!(verdict(&[&["true"], &["sh", "-c", "test $SICKBAY_NODE = n1"]], 60).await, Verdict::Passed);
    let fails = verdict(&[&["true"], &["sh", "-c", "echo ok; echo GPU 3 is slow; exit 1"], &["/no/such"]], 60).await;
    assert_eq!(fails, Verdict::Failed("the test two failed (GPU 3 is slow)".into()));
    assert_eq!(verdict(&[&["sleep", "60"]], 1).await, Verdict::Failed("the test one did not finish within 1s".into()));
    assert!(matches!(verdict(&[&["/no/such"]], 60).await, Verdict::CouldNotRun(_)));
}
