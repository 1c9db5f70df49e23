//! The package under systemd, against errors that the guest's kernel really reports.

use serde_json::json;
use sickbay_api::{
    Fault, FaultKind,
    node_health::{NodeHealthStatus, RebootKind},
};
use sickbay_tests::{
    Arrival,
    cluster::{Cluster, object, sickbay},
    guest::{self, Guest, NAME},
    machine::xid,
    tools::{output, script},
};

/// Two devices of the InfiniBand class, which the agent takes for RDMA adapters, at 01:00.0 and 02:00.0.
const DEVICES: &str = "-global ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off \
    -device pcie-root-port,id=port1,chassis=1,slot=1 -device pcie-root-port,id=port2,chassis=1,slot=2 \
    -blockdev null-co,node-name=null1 -device virtio-blk-pci,id=failing,bus=port1,drive=null1,class=0x0207,aer=on \
    -blockdev null-co,node-name=null2 -device virtio-blk-pci,id=leaving,bus=port2,drive=null2,class=0x0207";

const CONFIG: &str = "{allowUserRecords: true, hardware: {interval: 2s, missingFor: 4s}}";
const OPTIONS: &str = "--kubeconfig /payload/kubelet.conf --reboot-method systemd --hard-reboot-after 40s";

struct Proof<'a> {
    cluster: &'a Cluster,
    guest: Guest<'a>,
}

impl Proof<'_> {
    #[track_caller]
    fn await_report<A: Arrival>(&self, what: &str, test: impl Fn(&NodeHealthStatus) -> A) -> A::Value {
        self.guest.wait(what, || test(self.cluster.healths.get(NAME)?.status.as_ref()?).value())
    }

    #[track_caller]
    fn await_fault(&self, kind: FaultKind, reason: &str) -> Fault {
        let is_it = |fault: &&Fault| fault.finding.kind == kind && fault.finding.reason == reason;
        let fault = self.await_report(reason, |report| report.faults.iter().find(is_it).cloned());
        let finding = &fault.finding;
        self.guest.say(&format!("{finding} (fatal: {}) <- {}", finding.fatal, finding.evidence[0]));
        fault
    }

    /// A report made after every source has been read to its end.
    fn fresh_report(&self) -> NodeHealthStatus {
        let request = json!({"spec": {"reportRequest": sickbay_tests::pki::random_token()}});
        let generation = self.cluster.patch(&sickbay("NodeHealth", NAME), &request)["metadata"]["generation"].take();
        self.await_report("a fresh report", |report| (report.observed_generation == generation).then(|| report.clone()))
    }

    fn unit(&self, property: &str) -> String {
        self.guest.run(&format!("systemctl show --value -p {property} sickbay-agent"))
    }

    fn install(&self) {
        let guest = &self.guest;
        guest.run("dpkg -i /payload/*.deb && systemctl enable --now sickbay-agent");
        assert_eq!(guest.run("systemd-analyze verify --man=no sickbay-agent.service"), "");
        let metrics = "busybox wget -q -O - http://127.0.0.1:9781/metrics";
        guest.wait("the metrics", || guest.run(metrics).contains(r#"source_available{source="kernel-log"} 1"#));
        guest.run("sickbay check");
        guest.say("the package is installed; with no cluster its unit is active and serves metrics");
        guest.say(&guest.run("systemd-analyze security sickbay-agent | tail -n 1"));

        guest.run(&format!("echo '{CONFIG}' > /etc/sickbay/agent.yaml"));
        guest.run(&format!("echo 'SICKBAY_OPTIONS=\"{OPTIONS}\"' > /etc/sickbay/agent.env"));
        guest.run("systemctl restart sickbay-agent");
        let report = self.fresh_report();
        let devices: Vec<_> = report.inventory.iter().map(|device| device.pci.as_str()).collect();
        assert_eq!((&devices[..], &report.faults[..]), (&["0000:01:00.0", "0000:02:00.0"][..], &[][..]));
        guest.say(&format!("it reports with the kubelet's certificate: no fault, devices {}", devices.join(" ")));
    }

    fn inject_errors(&self) {
        let guest = &self.guest;
        guest.run("echo 1 > /sys/devices/system/machinecheck/machinecheck0/check_interval");
        assert_eq!(guest.monitor("mce 0 1 0x9c00000000000090 0 0x1234000 0x86"), "");
        self.await_fault(FaultKind::Cpu, "MachineCheck");
        assert!(self.fresh_report().faults.iter().all(|fault| !fault.finding.fatal));

        assert!(guest.monitor("pcie_aer_inject_error failing MALF_TLP").starts_with("OK"));
        let error = self.await_fault(FaultKind::Pcie, "Uncorrected");
        assert_eq!((error.finding.fatal, error.finding.pci.as_deref(), error.count), (true, Some("0000:01:00.0"), 1));
        self.await_fault(FaultKind::Pcie, "RecoveryFailed");

        assert_eq!(guest.monitor("device_del leaving"), "");
        let missing = self.await_fault(FaultKind::Nic, "Missing");
        assert_eq!((missing.finding.fatal, missing.finding.pci.as_deref()), (true, Some("0000:02:00.0")));
    }

    fn kill(&self) {
        let guest = &self.guest;
        let summary = |faults: &[Fault]| -> Vec<_> {
            faults.iter().map(|fault| (fault.sequence, fault.finding.reason.clone(), fault.count)).collect()
        };
        let drop_ins = "/run/systemd/system/sickbay-agent.service.d";
        guest.run(&format!(r"mkdir {drop_ins} && printf '[Service]\nWatchdogSec=30s' > {drop_ins}/sooner.conf"));
        guest.run("systemctl daemon-reload");
        let before = self.fresh_report();
        guest.run(&format!("kill -9 {}; echo \"{}\" > /dev/kmsg", self.unit("MainPID"), xid(79)));
        self.await_fault(FaultKind::Xid, "FallenOffBus");
        let mut expected = summary(&before.faults);
        expected.push((before.last_sequence + 1, "FallenOffBus".into(), 1));
        assert_eq!((summary(&self.fresh_report().faults), self.unit("NRestarts")), (expected.clone(), "1".into()));
        guest
            .say(&format!("after kill -9: the same {} faults, and once the Xid logged meanwhile", before.faults.len()));

        guest.run(&format!("kill -STOP {}", self.unit("MainPID")));
        assert_eq!((summary(&self.fresh_report().faults), self.unit("NRestarts")), (expected, "2".into()));
        guest.say(&guest.run("journalctl -u sickbay-agent -o cat | grep 'Watchdog timeout'"));
    }

    fn reset(&self) {
        let guest = &self.guest;
        let before = self.fresh_report();
        guest.run("journalctl --sync; sync");
        assert_eq!(guest.monitor("system_reset"), "");
        let boot = guest.await_boot(&before.boot_id);
        assert!(!self.await_fault(FaultKind::Reboot, "Unclean").finding.fatal);
        let is_missing_now = |fault: &Fault| fault.boot_id == boot && fault.finding.reason == "Missing";
        self.await_report("the device to be missed again", |report| report.faults.iter().any(is_missing_now));
        let after = self.fresh_report();
        assert_eq!(after.last_reboot.unwrap().kind, RebootKind::Unclean);
        let fatal = |faults: &[Fault], is_active: bool| -> Vec<_> {
            let faults = faults.iter().filter(|fault| fault.finding.fatal && fault.is_active() == is_active);
            faults.map(|fault| (fault.sequence, fault.count)).collect()
        };
        assert_eq!(fatal(&after.faults, false), fatal(&before.faults, true));
        assert_eq!(fatal(&after.faults, true).len(), 1);
        let kept = fatal(&after.faults, false).len();
        guest.say(&format!(
            "after the hard reset: {kept} fatal faults are kept as cleared; the device is still missing"
        ));
    }

    fn reboot_through_a_hung_shutdown(&self) {
        let guest = &self.guest;
        let hang = "-p RemainAfterExit=yes -p TimeoutStopSec=infinity -p ExecStop='sleep infinity'";
        guest.run(&format!("systemd-run --unit hangs {hang} true"));
        let boot = guest.await_boot("");
        let order = json!({"id": "hung", "action": "Reboot", "reason": "a test", "bootID": boot, "startWithin": "1m"});
        self.cluster.kill_controller();
        self.cluster.patch(&sickbay("NodeHealth", NAME), &json!({"spec": {"session": "by-hand", "order": order}}));
        guest.await_boot(&boot);
        let reboot = self
            .await_report("the reboot", |report| report.last_reboot.clone().filter(|it| it.previous_boot_id == boot));
        assert_eq!(reboot.kind, RebootKind::Ordered);
        let ending = guest.run("journalctl -b -1 -o cat");
        assert!(ending.contains("Stopped sickbay-agent") && !ending.contains("Stopped hangs"), "{ending}");
        guest.say("an ordered reboot whose shutdown hung was forced by the timer, and is reported as ordered");

        guest.run("dpkg --purge sickbay && ! systemctl is-active sickbay-agent && test ! -e /etc/sickbay");
        guest.say("purging the package stops the agent");
    }
}

impl Drop for Proof<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", json!(self.cluster.healths.get(NAME).map(|health| health.status.clone())));
        }
    }
}

#[test]
#[ignore = "boots a virtual machine: run scripts/test --vm"]
fn the_package_reports_real_kernel_errors_and_loses_none() {
    let cluster = Cluster::start();
    cluster.apply(&object("v1", "Node", NAME));
    let payload = cluster.sandbox.path("payload");
    guest::add_credentials(&cluster, &payload);
    output(script("package").arg(&payload));
    let devices: Vec<_> = DEVICES.split_whitespace().collect();
    let proof = Proof { cluster: &cluster, guest: Guest::boot(&cluster, &payload, &devices) };
    proof.install();
    proof.inject_errors();
    proof.kill();
    proof.reset();
    proof.reboot_through_a_hung_shutdown();
}
