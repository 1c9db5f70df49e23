//! Measures the controller on a real API server, each figure beside the floor from the same run. `scripts/bench` runs it.

mod cycle;
mod fleet;
mod objects;

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use clap::Parser;
use cycle::Machine;
use fleet::{Fleet, HEALTHS, NODES, PATIENCE, in_parallel};
use kube::Api;
use serde_json::json;
use sickbay_api::{Quarantine, node_health::HEARTBEAT};
use sickbay_tests::RUNTIME;

const BURST: usize = 1_000;
const CYCLES: usize = 100;
const IDLE: Duration = Duration::from_secs(30);
/// How often a kubelet with no news posts its node's status.
const KUBELET_PERIOD: Duration = Duration::from_secs(300);

/// Measures the controller on a real API server
#[derive(Parser)]
struct Options {
    /// A number grows the fleet to so many nodes; cycles, burst and idle measure it; - reads more steps from the input
    #[arg(default_values = ["1000", "cycles", "burst", "10000", "cycles", "idle"])]
    steps: Vec<String>,
    /// How many pods each node gets
    #[arg(long, default_value_t = 5)]
    pods: usize,
}

struct Bench {
    fleet: Fleet,
    machine: Machine,
    pods: usize,
    bursts: u64,
    /// The first fleet size at which cycles were run, and the controller's time for one.
    first_cost: Option<(usize, Duration)>,
}

fn quantile(samples: impl IntoIterator<Item = Duration>, share: f64) -> Duration {
    let mut sorted: Vec<_> = samples.into_iter().collect();
    sorted.sort();
    sorted[((sorted.len() as f64 * share).ceil() as usize).saturating_sub(1)]
}

impl Bench {
    fn run(&mut self, step: &str) {
        match (step, step.parse()) {
            (_, Ok(nodes)) => {
                println!("\n{nodes} nodes and {} pods on each", self.pods);
                self.fleet.grow(nodes, self.pods);
            }
            ("cycles", _) => self.cycles(),
            ("burst", _) => self.burst(),
            ("idle", _) => self.idle(),
            ("-", _) => {
                std::io::stdin().lines().map(Result::unwrap).filter(|it| it != "-").for_each(|it| self.run(it.trim()))
            }
            _ => eprintln!("there is no step named {step}; see --help"),
        }
    }

    /// Adds a taint to a node, or takes it away again.
    async fn bare_patch(&self, number: usize, is_on: bool) {
        let taints = if is_on { json!([{"key": "example.test/floor", "effect": "NoSchedule"}]) } else { json!(null) };
        self.fleet.raw().patch(NODES, &objects::node_name(number), &json!({"spec": {"taints": taints}})).await;
    }

    fn bare_patches(&self) -> Vec<Duration> {
        let time = |turn: usize| {
            let start = Instant::now();
            RUNTIME.block_on(self.bare_patch(0, turn.is_multiple_of(2)));
            start.elapsed()
        };
        (0..CYCLES).map(time).collect()
    }

    /// Floors are taken before and after, with no controller running.
    fn cycles(&mut self) {
        let mut floors = self.bare_patches();
        let controller = self.fleet.start_controller();
        let cycles = self.machine.cycles(&self.fleet, &controller, CYCLES);
        println!(
            "  start-up: {:.1?}; peak memory with {CYCLES} cycles: {:.0} MiB",
            controller.start_up,
            controller.peak_mebibytes()
        );
        drop(controller);
        floors.extend(self.bare_patches());
        let floor = quantile(floors.clone(), 0.5);
        println!("  one bare Node patch: median {floor:.1?}, 99th percentile {:.1?}", quantile(floors, 0.99));
        for (name, share, target) in [("median", 0.5, 6), ("99th percentile", 0.99, 20)] {
            let time = quantile(cycles.iter().map(|cycle| cycle.to_taint), share);
            let patches = time.div_duration_f64(floor);
            println!("  kernel line to taint, {name}: {time:.1?}, or {patches:.1} bare patches (target: {target})");
        }
        let [median, worst] = [0.5, 1.0].map(|share| quantile(cycles.iter().map(|cycle| cycle.to_release), share));
        println!("  kernel line to release: median {median:.2?}, worst {worst:.2?} (target: 1 s)");
        let cost = cycles.iter().map(|cycle| cycle.controller_cpu).sum::<Duration>() / CYCLES as u32;
        let (nodes, first) = *self.first_cost.get_or_insert((self.fleet.nodes, cost));
        let ratio = cost.div_duration_f64(first);
        println!("  controller CPU for one fault: {cost:.1?}, or {ratio:.2} times that at {nodes} nodes (target: 1.5)");
    }

    fn burst(&mut self) {
        let count = BURST.min(self.fleet.nodes);
        let floor = |bench: &Self, is_on| {
            let start = Instant::now();
            in_parallel((0..count).map(|number| bench.bare_patch(number, is_on)));
            start.elapsed()
        };
        let before = floor(self, true);
        self.bursts += 1;
        let controller = self.fleet.start_controller();
        let (raw, report) = (&self.fleet.raw(), &objects::fault_report(self.bursts));
        self.fleet.forget_sightings();
        let start = Instant::now();
        in_parallel(
            (0..count).map(|number| async move { raw.patch(HEALTHS, &objects::node_name(number), report).await }),
        );
        let (reported, mut tainted, mut last) = (start.elapsed(), HashSet::new(), start);
        while tainted.len() < count {
            let sighting = self.fleet.sightings.recv_timeout(PATIENCE).unwrap();
            tainted.extend(sighting.is_tainted.then_some(sighting.node));
            last = sighting.at;
        }
        controller.await_quiet();
        let (settled, peak) = (start.elapsed(), controller.peak_mebibytes());
        drop(controller);
        assert!(
            self.fleet.cluster.spawn_controller("uninstall", &["--uninstall"]).await_exit_within(PATIENCE).success()
        );
        // Left as history, they would be a storm that stops the next cycles.
        let sessions = Api::<Quarantine>::all(self.fleet.cluster.client());
        RUNTIME.block_on(sessions.delete_collection(&Default::default(), &Default::default())).unwrap();
        let after = floor(self, false);
        let ratio = (last - start).div_duration_f64((before + after) / 2);
        println!("  {count} bare patches: {before:.1?} before and {after:.1?} after");
        println!(
            "  {count} faults, first report to last taint: {:.1?}, or {ratio:.1} times that (target: 3)",
            last - start
        );
        println!(
            "  the last report was in after {reported:.1?} and all was quiet after {settled:.1?}; peak memory {peak:.0} MiB"
        );
    }

    fn idle(&mut self) {
        let controller = self.fleet.start_controller();
        let (raw, nodes) = (&self.fleet.raw(), self.fleet.nodes);
        // Evenly spread over the last nodes, which no burst has left with a condition that a kubelet's patch would wipe.
        let share_of_a_core = |path: &'static str, gap: Duration, patch: fn() -> serde_json::Value| {
            let (cpu, start) = (controller.cpu(), Instant::now());
            let one = |turn: u32| async move {
                tokio::time::sleep_until((start + gap * turn).into()).await;
                raw.patch(path, &objects::node_name(nodes - 1 - turn as usize % nodes), &patch()).await;
            };
            in_parallel((0..IDLE.div_duration_f64(gap) as u32).map(one));
            (controller.cpu() - cpu).div_duration_f64(start.elapsed()) * 100.0
        };
        let gap = KUBELET_PERIOD / nodes as u32;
        let rate = 1.0 / gap.as_secs_f64();
        let share = share_of_a_core(NODES, gap, || json!({"status": {"conditions": objects::conditions()}}));
        println!("  controller CPU: {share:.2}% of a core for {rate:.0} kubelet updates a second (target: 1%)");
        // A small API server cannot take the heartbeats of a large fleet, so they come at the same rate.
        let share = share_of_a_core(HEALTHS, gap, || json!({"status": {"reportedAt": objects::now()}}));
        let whole_fleet = share * KUBELET_PERIOD.div_duration_f64(HEARTBEAT.duration());
        println!(
            "  and {share:.2}% for as many agents' heartbeats, which makes {whole_fleet:.1}% for the whole fleet's"
        );
        println!(
            "  peak memory, start-up included: {:.0} MiB (target: 100 at 10,000 nodes)",
            controller.peak_mebibytes()
        );
    }
}

fn main() {
    let options = Options::parse();
    let fleet = Fleet::start();
    let mut bench =
        Bench { machine: Machine::register(&fleet), fleet, pods: options.pods, bursts: 0, first_cost: None };
    options.steps.iter().for_each(|step| bench.run(step));
}
