//! One fault at a time on a node with the real agent, from the kernel's line to the release.

use std::{
    fs::{self, File},
    io::Write,
    process::Command,
    time::{Duration, Instant},
};

use serde_json::json;
use sickbay_tests::{
    RUNTIME, binary, cluster::sickbay, eventually, machine::xid, pki::random_token, sandbox::Process, within,
};

use crate::fleet::{Controller, Fleet, NODES, PATIENCE};

const NAME: &str = "gpu-with-agent.example.test";

pub struct Machine {
    kubeconfig: String,
    agent: Option<Process>,
}

pub struct Cycle {
    pub to_taint: Duration,
    /// With the restart of the agent and the kubelet's report, which stand for the boot.
    pub to_release: Duration,
    pub controller_cpu: Duration,
}

impl Machine {
    pub fn register(fleet: &Fleet) -> Self {
        RUNTIME.block_on(fleet.raw().add_node(NAME, 0));
        let token = fleet.cluster.token("sickbay-agent", Some(("Node", NAME))).unwrap();
        Self { kubeconfig: fleet.cluster.kubeconfig_for(&json!({"token": token})), agent: None }
    }

    fn boot(&mut self, fleet: &Fleet) -> String {
        let (sandbox, boot_id) = (&fleet.cluster.sandbox, random_token());
        self.agent = None;
        sandbox.write("host/proc/sys/kernel/random/boot_id", &boot_id);
        sandbox.write("host/dev/kmsg", "6,0,0,-;Linux version 6.8.0\n");
        let mut command = Command::new(binary("sickbay-agent"));
        command.args(["--node-name", NAME, "--listen", "127.0.0.1:0", "--kubeconfig", &self.kubeconfig]);
        command.arg("--host-root").arg(sandbox.path("host")).arg("--state-dir").arg(sandbox.path("state"));
        command.args(["--reboot-command", &format!("touch '{}'", sandbox.path("rebooting").display())]);
        self.agent = Some(sandbox.spawn("agent", &mut command));
        RUNTIME.block_on(fleet.raw().patch(NODES, NAME, &json!({"status": {"nodeInfo": {"bootID": boot_id}}})));
        boot_id
    }

    pub fn cycles(&mut self, fleet: &Fleet, controller: &Controller, count: usize) -> Vec<Cycle> {
        let boot_id = self.boot(fleet);
        eventually("the agent's report", || {
            fleet.cluster.get(&sickbay("NodeHealth", NAME)).is_some_and(|health| health["status"]["bootID"] == boot_id)
        });
        controller.await_quiet();
        let cycles = (0..count).map(|_| self.cycle(fleet, controller)).collect();
        self.agent = None;
        cycles
    }

    fn cycle(&mut self, fleet: &Fleet, controller: &Controller) -> Cycle {
        let sandbox = &fleet.cluster.sandbox;
        let await_taint = |is_tainted: bool| {
            let mut sightings = std::iter::repeat_with(|| fleet.sightings.recv_timeout(PATIENCE).unwrap());
            sightings.find(|it| it.node == NAME && it.is_tainted == is_tainted).unwrap().at
        };
        let mut log = File::options().append(true).open(sandbox.path("host/dev/kmsg")).unwrap();
        let line = format!("4,1,1,-;{}\n", xid(79));
        fleet.forget_sightings();
        let (cpu, start) = (controller.cpu(), Instant::now());
        log.write_all(line.as_bytes()).unwrap();
        let to_taint = await_taint(true) - start;
        within(PATIENCE, Duration::from_millis(2), "the reboot", || fs::remove_file(sandbox.path("rebooting")).is_ok());
        self.boot(fleet);
        let to_release = await_taint(false) - start;
        controller.await_quiet();
        Cycle { to_taint, to_release, controller_cpu: controller.cpu() - cpu }
    }
}
