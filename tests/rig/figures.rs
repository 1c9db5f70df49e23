//! What the benchmarks print: their progress, each run's figures, and the median of each figure beside its target.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, Instant},
};

pub struct Figure {
    name: String,
    value: f64,
    unit: &'static str,
    most: Option<f64>,
}

impl Figure {
    pub fn new(name: impl Into<String>, value: f64, unit: &'static str) -> Self {
        Self { name: name.into(), value, unit, most: None }
    }

    pub fn milliseconds(name: impl Into<String>, time: Duration) -> Self {
        Self::new(name, time.as_secs_f64() * 1_000.0, "ms")
    }

    pub fn seconds(name: impl Into<String>, time: Duration) -> Self {
        Self::new(name, time.as_secs_f64(), "s")
    }

    pub fn at_most(self, target: f64) -> Self {
        Self { most: Some(target), ..self }
    }
}

/// The sample that this share of all are at or below.
pub fn quantile<T: PartialOrd + Copy>(samples: impl IntoIterator<Item = T>, share: f64) -> T {
    let mut sorted: Vec<_> = samples.into_iter().collect();
    sorted.sort_by(|one, other| one.partial_cmp(other).unwrap());
    sorted[((sorted.len() as f64 * share).ceil() as usize).saturating_sub(1)]
}

pub fn median<T: PartialOrd + Copy>(samples: impl IntoIterator<Item = T>) -> T {
    quantile(samples, 0.5)
}

/// Measures so many times, and prints the medians.
pub fn repeat(title: &str, runs: usize, mut measure: impl FnMut() -> Vec<Figure>) {
    let run = |number| {
        eprintln!("{title}: run {number} of {runs}");
        measure()
    };
    print_medians(title, &(1..=runs).map(run).collect::<Vec<_>>());
}

/// Every run must have the same figures, in the same order.
pub fn print_medians(title: &str, runs: &[Vec<Figure>]) {
    println!("{title}");
    for (index, Figure { name, unit, most, .. }) in runs.first().into_iter().flatten().enumerate() {
        let values = || runs.iter().map(|run| run[index].value);
        let (value, each) = (median(values()), values().map(rounded).collect::<Vec<_>>().join(", "));
        let verdict = most.map(|most| format!("; target {most}: {}", if value <= most { "met" } else { "MISSED" }));
        println!("  {name:<52}{} {unit} ({each}){}", rounded(value), verdict.unwrap_or_default());
    }
}

/// To about three digits.
fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().take_while(|limit| value.abs() < **limit).count();
    format!("{value:.decimals$}")
}

/// Writes a line to standard error for each tenth of a long job.
pub struct Progress {
    what: &'static str,
    total: usize,
    done: AtomicUsize,
    started: Instant,
}

impl Progress {
    pub fn new(what: &'static str, total: usize) -> Self {
        Self { what, total, done: AtomicUsize::new(0), started: Instant::now() }
    }

    pub fn advance(&self) {
        let done = self.done.fetch_add(1, Ordering::Relaxed) + 1;
        if done.is_multiple_of(self.total.div_ceil(10)) {
            eprintln!("  {done} of {} {}, after {:.0?}", self.total, self.what, self.started.elapsed());
        }
    }
}
