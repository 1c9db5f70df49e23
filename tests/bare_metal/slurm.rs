//! The shipped hooks against a real slurmctld.

use std::{fs, net::TcpListener, process::Command};

use serde_json::json;
use sickbay_tests::{
    eventually,
    machine::xid,
    repository,
    sandbox::{Process, Sandbox},
    tools::{output, try_output},
};

use crate::support::StandaloneHost;

pub struct Slurm {
    _daemon: Process,
    pub config: String,
    pub sandbox: Sandbox,
}

impl Slurm {
    /// With the nodes `a` and `b`, which run no slurmd.
    pub fn start() -> Self {
        let sandbox = Sandbox::create();
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, unused_port] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let (user, directory) = (output(Command::new("id").arg("-un")), sandbox.path("").display().to_string());
        let settings = [
            format!("ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\nSlurmctldPort={port}\nSlurmUser={user}"),
            format!("StateSaveLocation={directory}\nSlurmctldPidFile={directory}/pid\nSlurmdPort={unused_port}"),
            "AuthType=auth/none\nCredType=cred/none\nCommunicationParameters=NoCtldInAddrAny\nSlurmdTimeout=0".into(),
            "MailProg=/bin/true\nMessageTimeout=60\nNodeName=a NodeAddr=127.0.0.1\nNodeName=b NodeAddr=127.0.0.1"
                .into(),
            "PartitionName=one Nodes=a,b\nPartitionName=two Nodes=a,b\n".into(),
        ];
        let config = sandbox.write("slurm.conf", settings.join("\n"));
        // It listens on the address of its host name, so it gets a namespace in which that is loopback.
        let mut command = Command::new("unshare");
        if user != "root" {
            command.args(["--map-current-user", "--keep-caps"]);
        }
        command.args(["--uts", "sh", "-c", "hostname localhost && exec /usr/sbin/slurmctld -D"]);
        let mut daemon = sandbox.spawn("slurmctld", command.env("SLURM_CONF", &config));
        let listening = format!(" 0100007F:{port:04X} 00000000:0000 0A ");
        eventually("slurmctld to listen on loopback", || {
            assert!(!daemon.has_exited(), "{}", sandbox.log("slurmctld"));
            fs::read_to_string("/proc/net/tcp").unwrap().contains(&listening)
        });
        let slurm = Self { _daemon: daemon, config, sandbox };
        // As a slurmd's registration would.
        slurm.update("a,b", &["State=DOWN", "Reason=starting"]);
        slurm.update("a,b", &["State=RESUME"]);
        slurm
    }

    fn host(&self, name: &str) -> StandaloneHost<'_> {
        let hook = |name: &str| [repository().join("systemd").join(name)];
        let config = json!({
            "hooks": {"unhealthy": hook("slurm-drain"), "healthy": hook("slurm-resume"), "settle": "0s"},
            "patterns": [{"name": "Burnt", "match": "^burnt", "action": "Replace", "description": "State=RESUME; \"x\""}],
        });
        let mut host = StandaloneHost::new(&self.sandbox, name, &config.to_string());
        host.environment.push(("SLURM_CONF", self.config.clone()));
        host.boot();
        host
    }

    pub fn update(&self, node: &str, changes: &[&str]) {
        let mut scontrol = Command::new("scontrol");
        output(scontrol.env("SLURM_CONF", &self.config).args(["update", &format!("NodeName={node}")]).args(changes));
    }

    /// The reason, if the node is drained.
    pub fn drained_for(&self, node: &str) -> Option<String> {
        let mut sinfo = Command::new("sinfo");
        sinfo.env("SLURM_CONF", &self.config).args(["-h", "-p", "one", "-n", node, "-o", "%T|%E"]);
        let line = try_output(&mut sinfo).unwrap();
        let (state, reason) = line.split_once('|').unwrap();
        state.starts_with("drain").then(|| reason.into())
    }
}

#[test]
fn a_fault_drains_the_node_and_a_clean_boot_resumes_it() {
    let slurm = Slurm::start();
    let mut host = slurm.host("a");
    host.log(&xid(79));
    host.await_said("the host is unhealthy", 1);
    assert!(slurm.drained_for("a").unwrap().starts_with("sickbay: Xid 79 on 0000:3b:00: "));
    assert_eq!(slurm.drained_for("b"), None);
    host.boot();
    host.await_said("the host is clean again", 1);
    assert_eq!((slurm.drained_for("a"), host.times_said("a hook failed")), (None, 0));
}

#[test]
fn someone_elses_drain_is_neither_reworded_nor_resumed() {
    let slurm = Slurm::start();
    let mut host = slurm.host("a");
    slurm.update("a", &["State=DRAIN", "Reason=firmware"]);
    host.log(&xid(79));
    host.await_said("someone else's reason", 1);
    assert_eq!(slurm.drained_for("a").unwrap(), "firmware");

    slurm.update("a", &["State=RESUME"]);
    host.await_said("the host is unhealthy", 1);
    assert!(slurm.drained_for("a").unwrap().starts_with("sickbay: "));

    slurm.update("a", &["State=DRAIN", "Reason=cabling"]);
    host.boot();
    host.await_said("the host is clean again", 1);
    assert_eq!(slurm.drained_for("a").unwrap(), "cabling");
}

#[test]
fn a_node_that_needs_a_part_stays_drained_through_reboots() {
    let slurm = Slurm::start();
    let mut host = slurm.host("a");
    for line in ["burnt", &xid(79)] {
        // A boot can come before the agent has stored that it ran a hook, which it then runs again. So the counts are
        // taken afresh in each round.
        let [unhealthy, clean] = ["the host is unhealthy", "the host is clean again"].map(|it| host.times_said(it));
        host.log(line);
        host.await_said("the host is unhealthy", unhealthy + 1);
        host.boot();
        host.await_said("the host is clean again", clean + 1);
        let reason = slurm.drained_for("a").unwrap();
        assert!(reason.starts_with("sickbay, inspect and resume by hand: site fault: State=RESUME; "), "{reason}");
    }
}

#[test]
fn a_name_that_slurm_does_not_know_is_explained() {
    let slurm = Slurm::start();
    let mut host = slurm.host("c");
    host.log(&xid(79));
    host.await_said("set NODE_NAME", 1);
    assert_eq!((slurm.drained_for("a"), slurm.drained_for("b")), (None, None));
}
