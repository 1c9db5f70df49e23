//! What is kept for a hardware return, through the real agent, its NVML probe, the controller and `sickbay bundle`.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use sickbay_api::{
    evidence::BugReportState,
    quarantine::{Outcome, Phase},
};
use sickbay_tests::{eventually, machine::xid, repository, tools::output};

use crate::support::{terminal::run, *};

/// Like the real script, it appends one gzip stream after another to a file in its working directory. It stops half-way
/// until the file `go` appears in the host's root.
const BUG_REPORT: &str = r#"#!/bin/sh
echo 'first part' | gzip -c >> nvidia-bug-report.log.gz
until [ -e "${0%/usr/bin/*}/go" ]; do sleep 0.1; done
echo 'last part' | gzip -c >> nvidia-bug-report.log.gz
"#;

/// The stand-in for NVML has two GPUs, and the file `nvml` sets what it says of the second.
const FAULTY: &str = "0000:1b:00";

fn fit_gpus_and_driver(node: &TestNode) {
    let write = |path: &str, text: &str| fs::write(node.path(path), text).unwrap();
    for address in ["0000:1a:00.0", "0000:1b:00.0"] {
        for (file, text) in [
            ("class", "0x030200"),
            ("vendor", "0x10de"),
            ("device", "0x2330"),
            ("aer_dev_correctable", "TOTAL_ERR_COR 3"),
        ] {
            write(&format!("sys/devices/pci0000:00/{address}/{file}"), text);
        }
        let link = node.path(&format!("sys/bus/pci/devices/{address}"));
        std::os::unix::fs::symlink(format!("../../../devices/pci0000:00/{address}"), link).unwrap();
    }
    write("sys/module/nvidia/initstate", "live\n");
    write("sys/module/nvidia/version", "550.54.15\n");
    write("proc/sys/kernel/osrelease", "6.8.0-test\n");
    write("nvml", "replays 41");
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC"]).arg(repository().join("agent/tests/sources/nvml_stand_in.c"));
    output(
        compile
            .arg(format!("-DSETTINGS={:?}", node.path("nvml")))
            .arg("-o")
            .arg(node.path("usr/lib64/libnvidia-ml.so.1")),
    );
    // Copied by another process, since a child forked while we had it open for writing would make it "busy".
    write("draft", BUG_REPORT);
    fs::set_permissions(node.path("draft"), fs::Permissions::from_mode(0o755)).unwrap();
    output(Command::new("cp").args([node.path("draft"), node.path("usr/bin/nvidia-bug-report.sh")]));
    write("etc/sickbay.yaml", "evidence: {bugReport: true}");
    node.behaviour().agent_arguments.extend(["--config".into(), node.path("etc/sickbay.yaml").display().to_string()]);
    node.start_agent();
    node.await_report(|report| report.inventory.iter().any(|gpu| gpu.serial.as_deref() == Some("S2")));
}

fn bundled(node: &TestNode, file: &str) -> String {
    let archive = node.cluster.sandbox.path(format!("{}.tar.gz", node.name));
    output(Command::new("tar").arg("-xzOf").arg(archive).args(["--wildcards", &format!("*/{file}")]))
}

#[test]
fn the_evidence_of_a_lost_gpu_is_gathered_between_its_isolation_and_its_reboot_and_outlives_both() {
    let scenario = Scenario::new("evidence", "{}");
    let (cluster, node) = (&scenario.cluster, scenario.node("a"));
    fit_gpus_and_driver(&node);
    let fault = format!("NVRM: Xid (PCI:{FAULTY}): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.");
    node.log_many("eth0: an unrelated line of long ago", 1_000);
    node.log("pcieport 0000:00:01.0: what led to it");
    // From here on NVML cannot open that GPU, so its counters can only be those of the look before.
    fs::write(node.path("nvml"), "open 15").unwrap();
    node.log(&fault);
    node.log_many("eth0: a flood that follows", 1_000);

    let bug_report = |status: &sickbay_api::quarantine::QuarantineStatus| {
        status.account.as_ref()?.evidence.last()?.bug_report.clone()
    };
    node.await_session("a bug report under way", |status| {
        bug_report(status).is_some_and(|it| it.state == BugReportState::Running)
    });
    eventually("the order to reach the agent", || {
        let health = cluster.healths.get(&node.name)?;
        (health.spec.order.is_some() && health.current_report().is_some())
            .then(|| assert_eq!(health.current_report().unwrap().order, None))
    });
    assert!(is_quarantined(&node.node()) && node.reboot_commands() == 0);
    fs::write(node.path("nvml"), "replays 0").unwrap();
    fs::write(node.path("go"), "").unwrap();
    let kept = bug_report(&node.assert_recovered(1)).unwrap();
    assert_eq!(kept.state, BugReportState::Complete);
    assert_eq!(output(Command::new("zcat").arg(&kept.path)), "first part\nlast part");
    node.await_report(|report| report.evidence.is_none());

    run(cluster, "bundle evidence-a -f evidence-a.tar.gz")
        .says(0, &["diagnostics.txt", &format!("-- cat {}", kept.path)]);
    let readings = bundled(&node, "diagnostics.txt").split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        "Kernel 6.8.0-test",
        "Driver 550.54.15",
        "Serial S2",
        "VBIOS 96.00.02",
        "pcieReplays 41",
        "pcieCorrectable 3",
        "last time that it answered",
    ] {
        assert!(readings.contains(expected), "{expected} in {readings}");
    }
    let log = bundled(&node, "kernel-log.txt");
    assert!(log.contains("what led to it") && log.contains(&fault) && log.len() < 17 * 1024, "{log}");
}

#[test]
fn a_card_that_is_exchanged_is_in_the_history_and_the_bundle_even_once_its_node_is_gone() {
    let scenario = Scenario::new("swap", "{}");
    let (cluster, node) = (&scenario.cluster, scenario.node("a"));
    node.fit_gpu("4", "1650000000011");
    node.log(&xid(NO_POWER));
    node.await_reason(Phase::Held, "NeedsInspection");
    node.await_session("the evidence", |status| status.account.as_ref().is_some_and(|it| !it.evidence.is_empty()));
    fs::write(node.path("sys/bus/pci/devices/0000:3b:00.0/serial_number"), "1650000000012").unwrap();
    node.power_off();
    node.await_session("the swap", |status| status.account.as_ref().is_some_and(|it| !it.swaps.is_empty()));
    run(cluster, "release swap-a --wait").says(0, &[]);
    node.await_outcome(Outcome::Recovered);
    cluster.delete(&node.target());

    let swap = "gpu in slot 4: 1650000000011 replaced by 1650000000012";
    run(cluster, "history swap-a").says(0, &[swap]);
    run(cluster, "bundle swap-a -f swap-a.tar.gz").says(0, &[]);
    assert!(
        bundled(&node, "summary.txt").contains(swap) && bundled(&node, "diagnostics.txt").contains("1650000000011")
    );
}
