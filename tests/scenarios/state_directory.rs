//! An agent whose disk fails it.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use sickbay_api::{node_health::NodeHealthStatus, quarantine::Phase};
use sickbay_tests::{eventually, machine::xid};

use crate::support::*;

fn save_error(report: &NodeHealthStatus) -> Option<String> {
    let failed = report.conditions.iter().find(|it| it.type_ == "StateSaved" && it.status == "False");
    failed.map(|it| it.message.clone())
}

/// The fault gets through, but no order runs without a durable intent.
fn cannot_save(name: &str, error: &str, spoil: fn(&Path), fix: fn(&Path)) {
    let scenario = Scenario::new(name, "{}");
    let node = scenario.node("a");
    node.kill_agent();
    spoil(&node.state_directory());
    node.behaviour().agent_obeys_permissions = true;
    node.restart_agent();
    node.log(&xid(79));
    assert!(node.await_reason(Phase::Held, "RebootFailed").message.contains(error));
    assert!(node.await_report(save_error).contains(error));

    // What is on the disk is older than the fault and the order.
    node.restart_agent();
    node.await_report(|report| report.faults.iter().map(|it| (it.finding.code, it.count)).eq([(Some(79), 1)]));
    assert_eq!(node.reboot_commands(), 0);
    node.assert_isolated_without_a_gap();

    fix(&node.state_directory());
    node.ask("retry: true");
    node.assert_recovered(1);
    node.await_report(|report| save_error(report).is_none());
}

#[test]
fn a_full_disk_hides_no_fault_and_runs_no_order() {
    let fill = |directory: &Path| {
        let _ = fs::remove_file(directory.join("state.new"));
        symlink("/dev/full", directory.join("state.new")).unwrap();
    };
    cannot_save("full", "No space left", fill, |directory| fs::remove_file(directory.join("state.new")).unwrap());
}

#[test]
fn a_read_only_directory_hides_no_fault_and_runs_no_order() {
    cannot_save(
        "read-only",
        "Permission denied",
        |directory| fs::set_permissions(directory, Permissions::from_mode(0o555)).unwrap(),
        |directory| fs::set_permissions(directory, Permissions::from_mode(0o755)).unwrap(),
    );
}

/// The state is spoiled in the ordered reboot, and again once the fault has been acknowledged.
fn loses_state(name: &str, spoil: impl Fn(&Path, &[u8])) {
    let scenario = Scenario::new(name, "{}");
    let node = scenario.node("a");
    let earlier = fs::read(node.state_directory().join("state.json")).unwrap();
    node.behaviour().stays_down = true;
    node.log(&xid(79));
    eventually("the reboot", || !node.is_up());
    spoil(&node.state_directory(), &earlier);
    node.behaviour().stays_down = false;
    node.assert_recovered(1);

    scenario.edit_policy("mode: Isolate");
    node.kill_agent();
    spoil(&node.state_directory(), &earlier);
    node.restart_agent();
    scenario.await_controller_idle();
    assert_eq!(node.sessions().len(), 1, "the old fault was replayed");

    // A new fault that would take the old one's number, since the agent is down when it comes.
    node.kill_agent();
    spoil(&node.state_directory(), &earlier);
    node.log(&xid(79));
    node.start_agent();
    node.await_reason(Phase::Held, "RepairNotEnabled");
    assert_eq!((node.sessions().len(), node.reboot_commands()), (2, 1));
}

#[test]
fn a_corrupt_state_neither_replays_an_old_fault_nor_hides_a_new_one() {
    loses_state("corrupt", |directory, saved| {
        fs::write(directory.join("state.json"), [&saved[..saved.len() / 2], &[0; 512]].concat()).unwrap()
    });
}

#[test]
fn a_missing_state_neither_replays_an_old_fault_nor_hides_a_new_one() {
    loses_state("missing", |directory, _| fs::remove_dir_all(directory).unwrap());
}

#[test]
fn a_state_restored_from_an_old_copy_neither_replays_an_old_fault_nor_hides_a_new_one() {
    loses_state("restored", |directory, saved| fs::write(directory.join("state.json"), saved).unwrap());
}
