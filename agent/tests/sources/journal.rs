//! Against real journal files, which systemd-journal-remote writes.

use std::{fs, process::Command};

use sickbay_api::node_health::RebootKind;

use crate::rig::{NOTHING, Rig, xid};

const WRITER: &str = "/lib/systemd/systemd-journal-remote";

/// Each entry is its second of uptime and its fields.
fn write_journal(rig: &Rig, entries: &[(u64, String)]) {
    let boot = rig.boot_id().replace('-', "");
    let entry = |(second, fields): &(u64, String)| {
        let clock = 1_800_000_000 + second;
        format!(
            "__REALTIME_TIMESTAMP={clock}000000\n__MONOTONIC_TIMESTAMP={second}000900\n_BOOT_ID={boot}\n{fields}\n\n"
        )
    };
    rig.write("export", entries.iter().map(entry).collect::<String>());
    let directory = rig.path("var/log/journal/11111111111141118111111111111111");
    fs::create_dir_all(&directory).unwrap();
    let run =
        Command::new(WRITER).arg("--output").arg(directory.join("system.journal")).arg(rig.path("export")).output();
    let run = run.unwrap_or_else(|error| panic!("install systemd-journal-remote: {error}"));
    assert!(run.status.success(), "{run:?}");
}

fn kernel(second: u64, facility: u8, code: u32) -> (u64, String) {
    let message = format!("NVRM: Xid (PCI:0000:17:00): {code}, details");
    let fields = format!("_TRANSPORT=kernel\nSYSLOG_FACILITY={facility}\n_SOURCE_MONOTONIC_TIMESTAMP={second}000000");
    (second, format!("{fields}\nMESSAGE={message}"))
}

#[tokio::test]
async fn the_journal_fills_what_the_ring_buffer_lost_and_nothing_twice() {
    let mut rig = Rig::new("");
    let forged = (23, "_TRANSPORT=syslog\nMESSAGE=NVRM: Xid (PCI:0000:17:00): 54, details".into());
    let entries =
        [kernel(5, 0, 48), kernel(20, 0, 13), kernel(21, 0, 79), kernel(22, 1, 95), forged, kernel(24, 0, 31)];
    write_journal(&rig, &entries);
    rig.write("dev/kmsg", xid(20, 13));
    rig.look().await;
    assert_eq!(rig.xids(), [(48, 1), (13, 1)]);
    rig.stop();
    rig.write("dev/kmsg", xid(24, 31));
    rig.look().await;
    assert_eq!(rig.xids(), [(48, 1), (13, 1), (79, 1), (31, 1)]);
    assert!(rig.source("kernel-log").message.starts_with("1 records"), "{:?}", rig.source("kernel-log"));
}

#[tokio::test]
async fn a_crash_is_told_with_the_last_words_that_the_agent_missed() {
    let mut rig = Rig::new("");
    rig.write("dev/kmsg", xid(1, 48));
    rig.look().await;
    let crashed = rig.boot_id();
    let restarted = (2, "MESSAGE_ID=d93fb3c9c24d451a97cea615ce59c00b\nMESSAGE=Journal stopped".into());
    write_journal(&rig, &[kernel(1, 0, 48), restarted, kernel(8, 0, 31), kernel(9, 0, 79)]);
    rig.reboot();
    rig.write("dev/kmsg", "");
    assert_eq!(rig.look().await, NOTHING);
    assert_eq!(rig.xids(), [(48, 1), (79, 1)]);
    assert_eq!(rig.faults().last().unwrap().boot_id, crashed);
    let reboot = rig.state.node.last_reboot.unwrap();
    assert_eq!((reboot.kind, reboot.cause.as_str()), (RebootKind::Unclean, "NVRM: Xid (PCI:0000:17:00): 79, details"));
}

#[tokio::test]
async fn a_shutdown_by_someone_else_is_clean() {
    for last in [
        "MESSAGE_ID=d93fb3c9c24d451a97cea615ce59c00b\nMESSAGE=Journal stopped",
        "_UID=0\nMESSAGE_ID=98268866d1d54a499c4e98921d93bc40\nMESSAGE=System is rebooting.",
        "_PID=1\nUNIT=shutdown.target\nMESSAGE=Reached target",
    ] {
        let mut rig = Rig::new("");
        rig.look().await;
        write_journal(&rig, &[kernel(1, 0, 13), (2, last.into())]);
        rig.reboot();
        rig.look().await;
        assert_eq!(rig.state.node.last_reboot.unwrap().kind, RebootKind::Clean, "{last}");
    }
}

#[tokio::test]
async fn the_last_words_of_an_ignored_device_isolate_nothing() {
    let mut rig = Rig::new("hardware: {ignore: ['0000:17:00']}");
    rig.look().await;
    write_journal(&rig, &[kernel(9, 0, 79)]);
    rig.reboot();
    rig.look().await;
    assert_eq!((rig.xids(), rig.state.node.last_reboot.unwrap().kind), (Vec::new(), RebootKind::Unclean));
}
