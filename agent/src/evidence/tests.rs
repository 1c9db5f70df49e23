use std::{future::pending, os::unix::fs::PermissionsExt, path::Path, process::Command};

use sickbay_api::{evidence::BugReport, keys::KERNEL_LOG_SOURCE};
use sickbay_detect::{Config, Host};
use tempfile::TempDir;

use super::{bug_report::Place, *};
use crate::testing::{at, xid};

fn host_with_script(config: &str, script: &str) -> (TempDir, Setup) {
    let root = tempfile::tempdir().unwrap();
    let config = Config::parse(&format!("evidence: {{bugReport: true, {config}}}")).unwrap();
    let setup = Setup::new(Host::new(root.path()), config, root.path().join("state"));
    for (file, text) in
        [("sys/module/nvidia/initstate", "live\n"), ("usr/bin/draft", &format!("#!/bin/sh\n{script}\n"))]
    {
        fs::create_dir_all(setup.host.path(file).parent().unwrap()).unwrap();
        fs::write(setup.host.path(file), text).unwrap();
    }
    // Copied by another process, since a child forked while we had it open for writing would make it "busy".
    let [draft, program] = ["draft", "nvidia-bug-report.sh"].map(|name| setup.host.path("usr/bin").join(name));
    fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();
    assert!(Command::new("cp").args([draft, program]).status().unwrap().success());
    (root, setup)
}

async fn run(setup: &Setup, second: i64) -> BugReport {
    bug_report::run(setup, &Place::new(&directory(setup), at(second)), pending()).await
}

fn state_with(codes: &[u32]) -> State {
    let mut state = State::default();
    state.enter_boot("boot", at(0));
    for code in codes {
        state.node.ledger.record(KERNEL_LOG_SOURCE, xid(*code, *code != 13), "boot", at(1));
    }
    state
}

#[test]
fn evidence_is_taken_for_each_new_fatal_fault_and_not_for_a_recurrence() {
    assert!(due(&state_with(&[13]), None).is_none());
    let mut state = state_with(&[79]);
    let kept = due(&state, None).unwrap().kept;
    state.node.ledger.record(KERNEL_LOG_SOURCE, xid(79, true), "boot", at(60));
    assert!(state.node.ledger.last_sequence > kept.evidence.sequence && due(&state, Some(&kept)).is_none());

    let mut released = state.clone();
    released.node.ledger.acknowledged = kept.evidence.sequence;
    assert!(kept.owed(&released).is_none() && due(&released, Some(&kept)).is_some(), "it came back after a release");

    state.node.ledger.record(KERNEL_LOG_SOURCE, xid(48, true), "boot", at(61));
    assert_eq!(due(&state, Some(&kept)).unwrap().kept.evidence.faults.len(), 2);
    state.enter_boot("next", at(99));
    assert!(kept.owed(&state).is_some() && due(&state, Some(&kept)).is_none(), "a reboot does not overwrite it");
    assert!(Kept { ledger: "another machine's".into(), ..kept }.owed(&state).is_none());
}

#[tokio::test]
async fn only_the_two_latest_bug_reports_are_kept_and_only_for_root() {
    let (_root, setup) = host_with_script("", "echo whole | gzip -c >> nvidia-bug-report.log.gz");
    let reports = [run(&setup, 1).await, run(&setup, 2).await, run(&setup, 3).await];
    assert!(reports.iter().all(|it| it.state == BugReportState::Complete && it.bytes > 0), "{reports:?}");
    assert_eq!(reports.each_ref().map(|it| Path::new(&it.path).exists()), [false, true, true]);
    assert_eq!(Path::new(&reports[2].path).parent().unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[tokio::test]
async fn a_bug_report_that_floods_hangs_or_refuses_is_bounded_and_says_so() {
    use BugReportState::{CutShort, Failed};
    for (config, script, state, bytes, words) in [
        (
            "bugReportMiB: 1",
            "head -c 5000000 /dev/zero >> nvidia-bug-report.log.gz; exit 0",
            CutShort,
            1 << 20,
            "bugReportMiB",
        ),
        ("bugReportTimeout: 2s", "echo part >> nvidia-bug-report.log; sleep 600", CutShort, 5, "bugReportTimeout"),
        ("", "echo 'ERROR: only root may run this'; exit 1", Failed, 0, "only root"),
        ("", "exit 0", Failed, 0, "no report"),
    ] {
        let (_root, setup) = host_with_script(config, script);
        let report = run(&setup, 1).await;
        assert!((report.state, report.bytes) == (state, bytes) && report.message.contains(words), "{report:?}");
    }
    let (_root, setup) = host_with_script("", "echo ran >> nvidia-bug-report.log");
    fs::remove_file(setup.host.path("sys/module/nvidia/initstate")).unwrap();
    assert_eq!(run(&setup, 1).await.message, "the NVIDIA kernel module is not loaded");
}

#[tokio::test]
async fn a_bug_report_that_is_given_up_leaves_no_process_and_keeps_what_it_wrote() {
    let (_root, setup) = host_with_script("", "sleep 600 & echo $! > pid; mv pid nvidia-bug-report.log; wait");
    let place = Place::new(&directory(&setup), at(1));
    let output = Path::new(&place.running().path).with_extension("");
    let has_written = async {
        while !output.exists() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    let report = bug_report::run(&setup, &place, has_written).await;
    assert!(report.state == BugReportState::CutShort && report.message.contains("the repair"), "{report:?}");
    let command_line = format!("/proc/{}/cmdline", fs::read_to_string(output).unwrap().trim());
    let is_gone = async {
        while fs::read(&command_line).is_ok_and(|words| !words.is_empty()) {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(Duration::from_secs(20), is_gone).await.unwrap();
}

#[tokio::test]
async fn what_was_gathered_outlives_a_power_cycle_in_the_middle_of_the_bug_report() {
    let (_root, setup) = host_with_script("", "sleep 600");
    let (_sender, has_order) = watch::channel(true);
    let mut progress = Box::pin(gather(&setup, due(&state_with(&[79]), None).unwrap(), has_order));
    let Some(Progress::Kept(running)) = progress.next().await else { panic!("nothing was kept") };
    drop(progress);
    let loaded = load(&setup).unwrap().evidence;
    assert_eq!(loaded.faults, running.evidence.faults);
    assert_eq!(loaded.bug_report.unwrap().message, "the agent or the node stopped meanwhile");
}
