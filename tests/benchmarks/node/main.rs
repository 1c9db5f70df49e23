//! Benchmarks of what runs on one node: the agent, idle and in a flood, and `sickbay scan`.

mod flood;
mod idle;
mod lines;
mod node;
mod scan;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

/// Measures the agent and `sickbay scan`, and prints each figure beside its floor and its target.
#[derive(Parser)]
struct Options {
    /// The directory with the release programs
    #[arg(long, env = "SICKBAY_BINARIES", value_name = "DIR")]
    binaries: PathBuf,
    /// How often to take each measure
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Which measures to take [default: all]
    measures: Vec<Measure>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Measure {
    Idle,
    Flood,
    Scan,
}

fn main() {
    let Options { binaries, runs, measures } = Options::parse();
    let program = |name: &str| {
        let path = binaries.join(name);
        path.canonicalize().unwrap_or_else(|error| panic!("cannot use {}: {error}", path.display()))
    };
    for measure in if measures.is_empty() { Measure::value_variants() } else { &measures } {
        match measure {
            Measure::Idle => idle::run(&program("sickbay-agent"), runs),
            Measure::Flood => flood::run(&program("sickbay-agent"), runs),
            Measure::Scan => scan::run(&program("sickbay"), runs),
        }
    }
}
