//! Measures the controller on a real API server, each figure beside the floor from the same run. `scripts/bench` runs it.

mod burst;
mod cycle;
mod decisions;
mod fleet;
mod idle;
mod load;
mod objects;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Parser;
use cycle::Machine;
use fleet::Fleet;
use sickbay_tests::figures::repeat;

/// Measures the controller on a real API server
#[derive(Parser)]
struct Options {
    /// A number grows the fleet to so many nodes; cycles, burst and idle measure it; decisions measures the core with no
    /// API server; - reads more steps from the input
    #[arg(default_values = ["decisions", "1000", "cycles", "burst", "10000", "cycles", "idle"])]
    steps: Vec<String>,
    /// The directory with the programs to measure
    #[arg(long, env = "SICKBAY_BINARIES", value_name = "DIR")]
    binaries: PathBuf,
    /// How many pods each node gets
    #[arg(long, default_value_t = 5)]
    pods: usize,
    /// How often to take each measure
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Measure the core once with so many nodes, and print the bare numbers
    #[arg(long, hide = true)]
    core: Option<usize>,
}

struct Bench {
    options: Options,
    /// Started by the first step that needs it.
    cluster: Option<(Fleet, Machine)>,
    /// The controller's time for one fault, in each run at the first size of fleet at which cycles were run.
    first_costs: Vec<Duration>,
}

impl Bench {
    fn run(&mut self, step: &str) {
        let Options { pods, runs, .. } = self.options;
        match step {
            "decisions" => return repeat("the core, with no API server", runs, decisions::compare_sizes),
            "-" => return std::io::stdin().lines().for_each(|line| self.run(line.unwrap().trim())),
            _ => {}
        }
        let (fleet, machine) = self.cluster.get_or_insert_with(|| start_cluster(&self.options.binaries));
        let title = format!("{step}, with {} nodes and {pods} pods on each", fleet.nodes);
        match (step, step.parse()) {
            (_, Ok(nodes)) => fleet.grow(nodes, pods),
            ("cycles", _) => {
                let mut costs = Vec::new();
                repeat(&title, runs, || {
                    let (figures, cost) = cycle::measure(fleet, machine, self.first_costs.get(costs.len()).copied());
                    costs.push(cost);
                    figures
                });
                if self.first_costs.is_empty() {
                    self.first_costs = costs;
                }
            }
            ("burst", _) => repeat(&title, runs, || burst::measure(fleet)),
            ("idle", _) => repeat(&title, runs, || idle::measure(fleet)),
            _ => eprintln!("there is no step named {step}; see --help"),
        }
    }
}

fn start_cluster(binaries: &Path) -> (Fleet, Machine) {
    let fleet = Fleet::start(binaries.canonicalize().unwrap());
    let machine = Machine::register(&fleet);
    (fleet, machine)
}

fn main() {
    let options = Options::parse();
    if let Some(nodes) = options.core {
        return decisions::print(nodes);
    }
    let steps = options.steps.clone();
    let mut bench = Bench { options, cluster: None, first_costs: Vec::new() };
    steps.iter().for_each(|step| bench.run(step));
}
