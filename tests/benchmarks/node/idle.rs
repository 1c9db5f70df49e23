//! The agent with nothing to report.

use std::{
    fs,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use sickbay_tests::{
    process::{cpu_time, mebibytes},
    tools::scrape,
};

use crate::{
    judge,
    node::{self, Node},
    show,
};

const MINUTES: u32 = 3;
/// About what a liveness probe, a readiness probe and Prometheus ask of it together.
const BETWEEN_REQUESTS: Duration = Duration::from_secs(5);

pub fn run(agent: &Path) {
    println!("agent, idle for {MINUTES} minutes");
    let cluster = node::cluster();
    let node = Node::start(&cluster, "idle", agent);
    let floor = cluster.sandbox.spawn("floor", Command::new("sleep").arg("1d"));
    let id = node.agent.id();
    let saved_at = || fs::metadata(node.path("state/state.json")).unwrap().modified().unwrap();
    let (cpu_before, writes_before, mut saves) = (cpu_time(id), node.writes(), vec![saved_at()]);
    let (start, mut resident) = (Instant::now(), 0.0_f64);
    while start.elapsed() < Duration::from_mins(MINUTES.into()) {
        std::thread::sleep(BETWEEN_REQUESTS);
        scrape(&cluster.sandbox, "idle", "/metrics");
        resident = resident.max(mebibytes(id, "VmRSS"));
        saves.push(saved_at());
    }
    let share = 100.0 * (cpu_time(id) - cpu_before).div_duration_f64(start.elapsed());
    let writes = node.writes() - writes_before;
    saves.dedup();
    let (private, floor) = (mebibytes(id, "RssAnon"), mebibytes(floor.id(), "VmRSS"));
    let figure = format!("{resident:.1} MiB, of which {private:.1} private; sleep takes {floor:.1}");
    judge("resident memory", figure, "at most 10 MiB", resident <= 10.0);
    judge("CPU, with its children", format!("{share:.3}% of a core"), "under 0.1%", share < 0.1);
    judge("writes to the API server", writes.to_string(), "at most one a minute", writes <= MINUTES as usize);
    show("writes to its state", (saves.len() - 1).to_string());
}
