//! One fault at a time on a node with the real agent, from the kernel's line to the release.

use std::{
    fs::{self, File},
    io::Write,
    process::Command,
    time::{Duration, Instant},
};

use serde_json::json;
use sickbay_tests::{
    RUNTIME,
    cluster::sickbay,
    eventually,
    figures::{Figure, Progress, median, quantile},
    machine::xid,
    pki::random_token,
    sandbox::Process,
    within,
};

use crate::{
    fleet::{Controller, Fleet, NODES, PATIENCE},
    load::Load,
};

const NAME: &str = "gpu-with-agent.example.test";
const CYCLES: usize = 100;
/// How long the load's own cost to the controller is measured for, before the cycles and after.
const BACKGROUND: Duration = Duration::from_secs(5);

pub struct Machine {
    kubeconfig: String,
    agent: Option<Process>,
}

struct Cycle {
    to_taint: Duration,
    /// With the restart of the agent and the kubelet's report, which stand for the boot.
    to_release: Duration,
}

/// Also returns the controller's time for one fault. `first_cost` is that time in a smaller fleet.
pub fn measure(fleet: &mut Fleet, machine: &mut Machine, first_cost: Option<Duration>) -> (Vec<Figure>, Duration) {
    let load = Load::start(fleet);
    let mut floors = bare_patches(fleet);
    let controller = fleet.start_controller(&[]);
    let (cycles, cost) = machine.cycles(fleet, &controller);
    let (start_up, peak) = (controller.start_up, controller.peak_mebibytes());
    drop(controller);
    floors.extend(bare_patches(fleet));
    load.assert_kept_up();

    let floor = median(floors.iter().copied());
    let [usual, rare] = [0.5, 0.99].map(|share| quantile(cycles.iter().map(|cycle| cycle.to_taint), share));
    let to_release = |share| quantile(cycles.iter().map(|cycle| cycle.to_release), share);
    let growth = first_cost.map(|first| cost.div_duration_f64(first));
    let figures = [
        Figure::milliseconds("one bare Node patch, median", floor),
        Figure::milliseconds("the same, 99th percentile", quantile(floors, 0.99)),
        Figure::milliseconds("kernel line to taint, median", usual),
        Figure::new("the same", usual.div_duration_f64(floor), "patches").at_most(4.0),
        Figure::milliseconds("kernel line to taint, 99th percentile", rare),
        Figure::new("the same", rare.div_duration_f64(floor), "patches").at_most(10.0),
        Figure::seconds("kernel line to release, median", to_release(0.5)).at_most(1.0),
        Figure::seconds("the same, slowest", to_release(1.0)),
        Figure::seconds("the controller's start-up", start_up),
        Figure::new("its peak memory", peak, "MiB").at_most(64.0),
        Figure::milliseconds("its CPU for one fault", cost),
    ];
    let growth = growth.map(|ratio| Figure::new("the same", ratio, "times that in the first fleet").at_most(1.2));
    (figures.into_iter().chain(growth).collect(), cost)
}

/// The floor, which is taken with no controller running.
fn bare_patches(fleet: &Fleet) -> Vec<Duration> {
    let time = |turn: usize| {
        let start = Instant::now();
        RUNTIME.block_on(fleet.raw().bare_patch(0, turn.is_multiple_of(2)));
        start.elapsed()
    };
    (0..CYCLES).map(time).collect()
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
        let mut command = Command::new(fleet.binaries.join("sickbay-agent"));
        command.args(["--node-name", NAME, "--listen", "127.0.0.1:0", "--kubeconfig", &self.kubeconfig]);
        command.arg("--host-root").arg(sandbox.path("host")).arg("--state-dir").arg(sandbox.path("state"));
        command.args(["--reboot-command", &format!("touch '{}'", sandbox.path("rebooting").display())]);
        self.agent = Some(sandbox.spawn("agent", &mut command));
        RUNTIME.block_on(fleet.raw().patch(NODES, NAME, &json!({"status": {"nodeInfo": {"bootID": boot_id}}})));
        boot_id
    }

    /// Also returns the controller's time for one cycle, less what the load costs it meanwhile.
    fn cycles(&mut self, fleet: &Fleet, controller: &Controller) -> (Vec<Cycle>, Duration) {
        let boot_id = self.boot(fleet);
        eventually("the agent to take up the heartbeat that the load keeps", || {
            let report = fleet.cluster.get(&sickbay("NodeHealth", NAME)).map(|mut health| health["status"].take());
            report.is_some_and(|it| it["bootID"] == boot_id && it["heartbeat"] == json!(fleet.heartbeat()))
        });
        let background = || {
            controller.await_quiet();
            controller.share_of_a_core(BACKGROUND)
        };
        let (share_before, progress) = (background(), Progress::new("cycles", CYCLES));
        let (start, cpu_before) = (Instant::now(), controller.cpu());
        let cycles = (0..CYCLES).map(|_| self.cycle(fleet, controller)).inspect(|_| progress.advance()).collect();
        let (length, cpu) = (start.elapsed(), controller.cpu() - cpu_before);
        let for_load = length.mul_f64(share_before.midpoint(background()));
        self.agent = None;
        (cycles, cpu.saturating_sub(for_load) / CYCLES as u32)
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
        let start = Instant::now();
        log.write_all(line.as_bytes()).unwrap();
        let to_taint = await_taint(true) - start;
        within(PATIENCE, Duration::from_millis(2), "the reboot", || fs::remove_file(sandbox.path("rebooting")).is_ok());
        self.boot(fleet);
        let to_release = await_taint(false) - start;
        eventually("the agent to see the session's end", || {
            let health = fleet.cluster.get(&sickbay("NodeHealth", NAME)).unwrap();
            health["spec"]["marks"].is_null()
                && health["status"]["observedGeneration"] == health["metadata"]["generation"]
        });
        controller.await_quiet();
        Cycle { to_taint, to_release }
    }
}
