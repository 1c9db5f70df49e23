//! The agent with nothing to report.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use sickbay_tests::{
    cluster::Cluster,
    figures::{Figure, Progress, print_medians},
    process::{cpu_time, mebibytes},
    tools::scrape,
};

use crate::node::{self, Node};

const MINUTES: u32 = 3;
/// About what a liveness probe, a readiness probe and Prometheus ask of it together.
const BETWEEN_REQUESTS: Duration = Duration::from_secs(5);
const REQUESTS: usize = MINUTES as usize * 60 / BETWEEN_REQUESTS.as_secs() as usize;

/// Idle agents hardly disturb each other, so the runs go side by side.
pub fn run(agent: &Path, runs: usize) {
    let (cluster, progress) = (&node::cluster(), &Progress::new("scrapes", REQUESTS * runs));
    let figures: Vec<_> = std::thread::scope(|scope| {
        let start = |run| scope.spawn(move || measure(cluster, &format!("idle-{run}"), agent, progress));
        let threads: Vec<_> = (0..runs).map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    print_medians(&format!("the agent, idle for {MINUTES} minutes"), &figures);
}

fn measure(cluster: &Cluster, name: &str, agent: &Path, progress: &Progress) -> Vec<Figure> {
    let node = Node::start(cluster, name, agent);
    let id = node.agent.id();
    let saved_at = || fs::metadata(node.path("state/state.json")).unwrap().modified().unwrap();
    let (cpu_before, writes_before, mut saves) = (cpu_time(id), node.writes(), vec![saved_at()]);
    let (start, mut resident) = (Instant::now(), 0.0_f64);
    for _ in 0..REQUESTS {
        std::thread::sleep(BETWEEN_REQUESTS);
        scrape(&cluster.sandbox, name, "/metrics");
        resident = resident.max(mebibytes(id, "VmRSS"));
        saves.push(saved_at());
        progress.advance();
    }
    let share = 100.0 * (cpu_time(id) - cpu_before).div_duration_f64(start.elapsed());
    saves.dedup();
    vec![
        Figure::new("resident memory", resident, "MiB").at_most(10.0),
        Figure::new("of which private", mebibytes(id, "RssAnon"), "MiB"),
        Figure::new("CPU, with its children", share, "% of a core").at_most(0.1),
        Figure::new("reports", (node.writes() - writes_before) as f64, "writes").at_most(MINUTES.into()),
        Figure::new("saves of its state", (saves.len() - 1) as f64, "writes"),
    ]
}
