//! The agent while the kernel logs 100,000 lines a second, with fatal lines among them.

use std::{
    fs::File,
    io::{ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    process::Command,
    sync::mpsc,
    time::{Duration, Instant},
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    sys::stat::Mode,
    unistd::mkfifo,
};
use sickbay_tests::{
    cluster::Cluster,
    eventually,
    figures::{Figure, median, quantile, repeat},
    process::{FLAT, cpu_time, mebibytes},
    within,
};

use crate::{
    lines::{Lines, Template, fatal_lines},
    node::{self, Node},
};

/// The kernel wakes its readers at the next tick.
const TICK: Duration = Duration::from_millis(1);
const LINES_PER_TICK: usize = 100;
const TICKS: u32 = 10_000;
const TICKS_BETWEEN_FATAL_LINES: u32 = 500;
/// The kernel gives a server of 128 CPUs a ring of this size or more.
const RING_BYTES: i32 = 1 << 20;
const RING_RECORDS: i32 = RING_BYTES / 128;
/// "At once" is taken to be within this many times the quiet agent's time.
const MOST_TIMES_QUIET: f64 = 2.0;

/// A FIFO that behaves like `/dev/kmsg`: its writer never waits, and what does not fit is lost.
struct Ring {
    pipe: File,
    /// Each read gives one record, as the device's does. A pipe that large needs CAP_SYS_RESOURCE.
    has_packets: bool,
    written: u64,
    lost: u64,
}

impl Ring {
    fn open(path: &Path) -> Self {
        let pipe = File::options().read(true).write(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path).unwrap();
        // A packet takes a whole page.
        let has_packets = fcntl(&pipe, FcntlArg::F_SETPIPE_SZ(RING_RECORDS * 4096)).is_ok();
        let packets = FcntlArg::F_SETFL(OFlag::O_NONBLOCK | OFlag::O_DIRECT);
        fcntl(&pipe, if has_packets { packets } else { FcntlArg::F_SETPIPE_SZ(RING_BYTES) }).unwrap();
        Self { pipe, has_packets, written: 0, lost: 0 }
    }

    fn log(&mut self, text: &str) {
        let record = format!("4,{},{},-;{text}\n", self.written, 86_400_000_000 + self.written * 10);
        self.written += 1;
        match self.pipe.write(record.as_bytes()) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.lost += 1,
            written => assert_eq!(written.unwrap(), record.len()),
        }
    }

    /// Logs `pool` round and round, and calls `each_tick` after each tick's lines. Returns how long that took.
    fn flood(&mut self, pool: &[String], ticks: u32, mut each_tick: impl FnMut(&mut Self, u32)) -> Duration {
        let (start, mut lines) = (Instant::now(), pool.iter().cycle());
        for tick in 1..=ticks {
            lines.by_ref().take(LINES_PER_TICK).for_each(|line| self.log(line));
            each_tick(self, tick);
            std::thread::sleep((start + TICK * tick).saturating_duration_since(Instant::now()));
        }
        start.elapsed()
    }
}

/// Lines to repeat, and whether each is a fault.
fn pool(keep: impl Fn(&Template) -> bool) -> (Vec<String>, Vec<bool>) {
    let mut lines = Lines::new(keep);
    let draw = |_| {
        let (template, line) = lines.draw();
        (line, template.fault().is_some())
    };
    (0..50_000).map(draw).unzip()
}

struct Outcome {
    /// Of each fatal line, until a watcher saw it.
    milliseconds: Vec<f64>,
    lines_a_second: f64,
    lost: u64,
    /// The faults that the agent has reported, by their counts.
    counted: u64,
    cpu_share: f64,
    memory: [f64; 2],
    writes: usize,
}

pub fn run(agent: &Path, runs: usize) {
    let cluster = node::cluster();
    let noise = pool(Template::is_kernels);
    let storm = pool(|template| template.fault().is_some_and(|kind| kind != "disk"));
    let floor = reading_alone(&cluster, &noise.0);
    let mut names = (0..).map(|number| format!("flood-{number}"));
    let mut flood = |lines: &[String]| measure(&Node::start(&cluster, &names.next().unwrap(), agent), lines);
    repeat(&format!("the agent, in floods of {:?}", TICK * TICKS), runs, || {
        let quiet = median(flood(&[]).milliseconds);
        let mut figures = vec![
            Figure::new("a fatal line to a watcher, with a quiet log", quiet, "ms"),
            Figure::new("wc, reading a flood", floor, "% of a core"),
        ];
        for (what, (lines, are_faults)) in [("the kernel's usual lines", &noise), ("nothing but faults", &storm)] {
            figures.extend(flood(lines).figures(what, are_faults, quiet));
        }
        figures
    });
}

impl Outcome {
    fn figures(self, what: &str, are_faults: &[bool], quiet: f64) -> [Figure; 9] {
        let Self { milliseconds, lines_a_second, lost, counted, cpu_share, memory: [early, late], writes } = self;
        let flooded = are_faults.iter().cycle().take(LINES_PER_TICK * TICKS as usize).filter(|is_fault| **is_fault);
        let faults = (flooded.count() + milliseconds.len() + 1) as u64;
        let [usual, worst] = [0.5, 1.0].map(|share| quantile(milliseconds.iter().copied(), share));
        [
            Figure::new(what, lines_a_second, "lines a second"),
            Figure::new("  lost or miscounted", (lost + counted.abs_diff(faults)) as f64, "lines").at_most(0.0),
            Figure::new("  CPU", cpu_share, "% of a core"),
            Figure::new("  peak memory", late, "MiB"),
            Figure::new("  its growth after the first 2 s", late - early, "MiB").at_most(FLAT),
            Figure::new("  a fatal line to a watcher, median", usual, "ms"),
            Figure::new("  the same", usual / quiet, "times the quiet time").at_most(MOST_TIMES_QUIET),
            Figure::new("  the same, slowest", worst, "ms"),
            Figure::new("  reports", writes as f64, "writes"),
        ]
    }
}

/// The share of a core that reading the flood takes, with nothing else done.
fn reading_alone(cluster: &Cluster, pool: &[String]) -> f64 {
    let path = cluster.sandbox.path("fifo");
    mkfifo(&path, Mode::S_IRWXU).unwrap();
    let mut ring = Ring::open(&path);
    if !ring.has_packets {
        println!("Without CAP_SYS_RESOURCE a read takes many records, which costs less than the device's one by one.");
    }
    let reader = cluster.sandbox.spawn("wc", Command::new("wc").arg("-c").arg(path));
    let length = ring.flood(pool, TICKS / 5, |_, _| {});
    100.0 * cpu_time(reader.id()).div_duration_f64(length)
}

fn measure(node: &Node, pool: &[String]) -> Outcome {
    const LAST_LINE: &str = "Kernel panic - not syncing: the flood is over";
    let (id, mut ring) = (node.agent.id(), Ring::open(&node.path("dev/kmsg")));
    let (cpu_before, writes_before) = (cpu_time(id), node.writes());
    let has_reported = |line: &str| {
        node.report(|report| report.faults.iter().any(|it| it.finding.evidence.iter().any(|it| it == line)))
    };
    let (logged, to_await) = mpsc::channel::<(String, Instant)>();
    let (mut fatal, mut early) = (fatal_lines(), 0.0);
    let (length, milliseconds) = std::thread::scope(|scope| {
        let time = |(line, start): (String, Instant)| {
            within(Duration::from_secs(30), Duration::from_micros(250), &line, || has_reported(&line));
            start.elapsed().as_secs_f64() * 1000.0
        };
        let watcher = scope.spawn(move || to_await.iter().map(time).collect());
        let length = ring.flood(pool, TICKS, |ring, tick| {
            if tick == TICKS / 5 {
                early = mebibytes(id, "VmHWM");
            }
            if tick > TICKS / 5 && tick % TICKS_BETWEEN_FATAL_LINES == 1 {
                let (line, start, lost) = (fatal.next().unwrap(), Instant::now(), ring.lost);
                ring.log(&line);
                if ring.lost == lost {
                    logged.send((line, start)).unwrap();
                }
            }
        });
        drop(logged);
        (length, watcher.join().unwrap())
    });
    let cpu_share = 100.0 * (cpu_time(id) - cpu_before).div_duration_f64(length);
    let (lines_a_second, lost, writes) = (ring.written as f64 / length.as_secs_f64(), ring.lost, node.writes());
    // A new fault brings the counts up to date.
    eventually("room for the last line", || {
        let lost = ring.lost;
        ring.log(LAST_LINE);
        ring.lost == lost
    });
    eventually("the last line's report", || has_reported(LAST_LINE));
    let counted = node.report(|report| report.faults.iter().map(|fault| fault.count).sum());
    let memory = [early, mebibytes(id, "VmHWM")];
    Outcome { milliseconds, lines_a_second, lost, counted, cpu_share, memory, writes: writes - writes_before }
}
