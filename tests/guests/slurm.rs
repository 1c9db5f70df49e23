//! The package under a real slurmctld, slurmd and munge, with real jobs and real reboots.

use std::{fs, path::Path};

use serde_json::Value;
use sickbay_tests::{
    guest::Guest,
    machine::xid,
    sandbox::Sandbox,
    tools::{output, script},
};

const SLURM_CONF: &str = r#"
ClusterName=proof
SlurmctldHost=guest(127.0.0.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
MessageTimeout=60
BatchStartTimeout=120
SchedulerParameters=sched_interval=2,nohold_on_prolog_fail
ReturnToService=1
RebootProgram="/bin/systemctl reboot"
ResumeTimeout=900
Prolog=/usr/lib/sickbay/slurm-prolog
NodeName=guest NodeAddr=127.0.0.1
PartitionName=all Nodes=guest Default=YES
"#;

const CONFIG: &str = "
allowUserRecords: true
slurm:
  tests: [{name: burn, command: [sh, /payload/test]}]
  maxAttempts: 3
  settle: 2s
  interval: 2s
";

/// Both note in `/srv/events` what they did, and in which boot.
const TEST: &str = r#"
note() { echo "$1 $(cat /proc/sys/kernel/random/boot_id)" >> /srv/events; }
touch /srv/test-started
while [ -e /srv/test-goes-on ]; do sleep 1; done
if [ -e /srv/test-fails ]; then note failed; echo 'GPU 3 is slow'; exit 1; fi
note passed
"#;
const JOB: &str = r#"#!/bin/sh
note() { echo "$1 $(cat /proc/sys/kernel/random/boot_id)" >> /srv/events; }
note "$SLURM_JOB_NAME-started"
while [ -e /srv/job-goes-on ]; do sleep 1; done
note "$SLURM_JOB_NAME-ended"
"#;

const RETRY: &str = "scontrol update NodeName=guest State=DRAIN Reason='sickbay retry'";

struct Proof<'a> {
    guest: Guest<'a>,
    boots: Vec<String>,
}

impl Proof<'_> {
    /// The node's state and reason, as `STATE|REASON`, once they have these words.
    #[track_caller]
    fn await_node(&self, words: &str) -> String {
        self.guest.wait(words, || {
            let node = self.guest.run("sinfo -h -N -O 'StateComplete:|,Reason:' || true");
            node.contains(words).then_some(node)
        })
    }

    /// Each with the number of its boot, from 1.
    fn events(&self) -> Vec<String> {
        let numbered = |line: &str| {
            let (event, boot) = line.split_once(' ').unwrap();
            format!("{event} in {}", self.boots.iter().position(|it| it == boot).unwrap() + 1)
        };
        self.guest.run("cat /srv/events").lines().map(numbered).collect()
    }

    /// Returns the events since the last call.
    #[track_caller]
    fn await_event(&self, event: &str) -> Vec<String> {
        let events =
            self.guest.wait(event, || Some(self.events()).filter(|all| all.iter().any(|it| it.starts_with(event))));
        self.guest.run(": > /srv/events");
        events
    }

    fn await_reboot(&mut self) {
        let boot = self.guest.await_boot(self.boots.last().unwrap());
        self.boots.push(boot);
        self.guest.say(&format!("boot {}", self.boots.len()));
    }

    /// Gives the agent five looks at Slurm in which to do wrong.
    #[track_caller]
    fn assert_stays(&self, words: &str) {
        let has_no_reboot = |node: &str| !node.contains("reboot_") && !node.contains(" : reboot");
        self.guest.wait("Slurm's words on the reboot to go", || has_no_reboot(&self.await_node(words)));
        let node = self.guest.run("sleep 10; sinfo -h -N -O 'StateComplete:|,Reason:'");
        assert!(node.contains(words) && has_no_reboot(&node), "{node}");
        assert_eq!(&self.guest.await_boot(""), self.boots.last().unwrap());
        self.guest.say(&format!("it stays {node}"));
    }

    fn lose_gpu(&self) {
        self.guest.run(&format!("echo \"{}\" > /dev/kmsg", xid(79)));
    }

    fn submit(&self, name: &str) {
        self.guest.run(&format!("sbatch -J {name} -o /dev/null /payload/job"));
    }

    fn status(&self) -> (Value, String) {
        let printed = self.guest.run("sickbay status --slurm -o json; echo $?");
        let (json, status) = printed.rsplit_once('\n').unwrap();
        (serde_json::from_str(json).unwrap(), status.into())
    }

    fn set_method(&self, method: &str) {
        let options = format!("SICKBAY_OPTIONS=\"--standalone --reboot-method {method}\"");
        self.guest.run(&format!("echo '{options}' > /etc/sickbay/agent.env; systemctl restart sickbay-agent"));
    }

    fn install(&self) {
        let guest = &self.guest;
        guest.run(
            "dpkg -i /payload/*.deb && cp /payload/slurm.conf /etc/slurm/ && cp /payload/agent.yaml /etc/sickbay/",
        );
        guest.run("echo '127.0.0.1 localhost guest' > /etc/hosts; touch /srv/events");
        let drop_ins = "/etc/systemd/system/sickbay-agent.service.d";
        guest.run(&format!(r"mkdir {drop_ins} && printf '[Service]\nReadWritePaths=/srv' > {drop_ins}/tests.conf"));
        guest.run("systemctl enable --now munge slurmctld slurmd && systemctl enable sickbay-agent");
        self.set_method("slurm");
        self.await_node("idle|none");
        assert_eq!(self.status().1, "0");
        guest.say(&format!("{} is up, with the agent", guest.run("sinfo --version")));
    }

    fn wait_for_a_job_and_keep_the_next_out_until_the_pass(&mut self) {
        self.guest.run("touch /srv/job-goes-on /srv/test-goes-on");
        self.submit("long");
        self.await_event("long-started");
        self.lose_gpu();
        self.assert_stays("allocated+drain|sickbay (draining): Xid 79");
        self.submit("next");
        self.guest.run("rm /srv/job-goes-on");
        self.await_reboot();
        let has_test_started = || self.guest.run("ls /srv").contains("test-started");
        self.guest.wait("the test", has_test_started);
        self.guest.run("rm /srv/test-started; systemctl kill -s KILL sickbay-agent");
        self.guest.wait("the test, after kill -9", has_test_started);
        self.assert_stays("idle+drain|sickbay (testing): attempt 1 of 3: Xid 79");
        self.guest.run("rm /srv/test-goes-on");
        let events = self.await_event("next-ended");
        assert_eq!(events, ["long-ended in 1", "passed in 2", "next-started in 2", "next-ended in 2"]);
        assert!(self.guest.run("journalctl -b -1 -u slurmd -o cat").contains("Node reboot request being processed"));
        self.guest.say(&events.join(", "));
    }

    fn leave_someone_elses_drain_alone(&mut self) {
        self.await_node("idle|none");
        self.guest.run("scontrol update NodeName=guest State=DRAIN Reason=firmware");
        self.lose_gpu();
        self.guest.wait("the agent to stand back", || {
            self.guest
                .run("journalctl -b -u sickbay-agent -o cat")
                .contains("someone else's reason, which stays: firmware")
        });
        self.assert_stays("idle+drain|firmware");
        self.guest.run("scontrol update NodeName=guest State=RESUME");
        self.await_reboot();
        assert_eq!(self.await_event("passed"), ["passed in 3"]);
        self.await_node("idle|none");
    }

    /// The GPU has been lost in two boots so far.
    fn lose_the_gpu_in_six_successive_boots(&mut self) {
        self.lose_gpu();
        self.await_reboot();
        assert_eq!(self.await_event("passed"), ["passed in 4"]);
        self.await_node("idle|none");
        let held = "drain|sickbay (held): gave up after attempt 3 within 7d: Xid 79";
        self.lose_gpu();
        self.assert_stays(held);
        self.submit("last");
        for _ in 5..=6 {
            self.guest.run("scontrol reboot guest");
            self.await_reboot();
            self.assert_stays(&format!("idle+{held}"));
            self.lose_gpu();
        }
        let (fleet, status) = self.status();
        assert_eq!((&fleet["out"][0]["phase"], &*status, self.events()), (&"held".into(), "1", vec![]));
        self.guest.say(&self.guest.run("sickbay status --slurm --config /etc/sickbay/agent.yaml || true"));
    }

    /// The second of its reboots is the agent's own, which Slurm does not expect.
    fn fail_the_test_until_held_and_then_retry(&mut self) {
        self.guest.run("touch /srv/test-fails /srv/test-goes-on");
        self.guest.run("sed -i 's/maxAttempts: 3/maxAttempts: 2/' /etc/sickbay/agent.yaml");
        self.set_method("slurm");
        self.guest.run(RETRY);
        self.await_reboot();
        self.await_node("idle+drain|sickbay (testing): attempt 1 of 2");
        self.set_method("systemd");
        self.guest.run("rm /srv/test-goes-on");
        self.await_reboot();
        self.assert_stays(
            "drain|sickbay (held): gave up after attempt 2 within 7d: the test burn failed (GPU 3 is slow)",
        );
        self.guest.run(&format!("rm /srv/test-fails; {RETRY}"));
        let events = self.await_event("last-ended");
        assert_eq!(events, ["failed in 7", "failed in 8", "passed in 8", "last-started in 8", "last-ended in 8"]);
        self.guest.say(&events.join(", "));
    }

    fn keep_a_job_off_a_faulty_node_with_the_prolog_alone(&self) {
        let guest = &self.guest;
        guest.run("systemctl stop sickbay-agent; echo 'nonsense: 1' > /etc/sickbay/agent.yaml");
        self.submit("unchecked");
        self.await_event("unchecked-ended");
        self.await_node("idle|none");
        assert!(guest.run("journalctl -b -t sickbay-prolog -o cat").contains("exited with 2"));
        guest.run("cp /payload/agent.yaml /etc/sickbay/");
        self.lose_gpu();
        self.submit("refused");
        self.await_node("drain|Prolog error");
        assert_eq!(self.events(), [""; 0]);
        guest.say("the prolog lets a job start when the check cannot run, and stops one on a faulty node");
    }
}

fn write_payload(payload: &Path) {
    output(script("package").arg(payload));
    for (name, text) in [("slurm.conf", SLURM_CONF), ("agent.yaml", CONFIG), ("test", TEST), ("job", JOB)] {
        fs::write(payload.join(name), text).unwrap();
    }
}

#[test]
#[ignore = "boots a virtual machine: run scripts/test --vm"]
fn under_slurm_a_node_is_drained_rebooted_tested_and_resumed_until_it_has_failed_too_often() {
    let sandbox = Sandbox::create();
    let payload = sandbox.path("payload");
    write_payload(&payload);
    let guest = Guest::boot_alone(&sandbox, &payload, &[]);
    let mut proof = Proof { boots: vec![guest.await_boot("")], guest };
    proof.install();
    proof.wait_for_a_job_and_keep_the_next_out_until_the_pass();
    proof.leave_someone_elses_drain_alone();
    proof.lose_the_gpu_in_six_successive_boots();
    proof.fail_the_test_until_held_and_then_retry();
    proof.keep_a_job_off_a_faulty_node_with_the_prolog_alone();
}
