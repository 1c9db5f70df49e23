//! `sickbay scan` on large logs in the page cache, beside `grep -c NVRM`.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Write},
    path::Path,
    process::{self, Command, Stdio},
    time::Instant,
};

use serde_json::Value;
use sickbay_tests::{
    process::{FLAT, childrens_cpu_time, mebibytes},
    sandbox::Sandbox,
};

use crate::{
    judge,
    lines::{Lines, Template, fatal_lines},
    median, show,
};

/// A log is one drawn block over and over, with a fatal line between blocks.
const BLOCK_BYTES: usize = 20_000_000;
const RUNS: usize = 5;
const MOST_TIMES_GREP: f64 = 3.0;

/// How many faults of each kind, with the fatal ones apart.
type Counts = BTreeMap<String, u64>;

pub fn run(sickbay: &Path) {
    let sandbox = Sandbox::create();
    let log = sandbox.path("syslog");
    println!("sickbay scan, median of {RUNS} runs that alternate with grep's");
    let (figure, ratio) = race(sickbay, &log, &write_log(&log, 50, |_| true));
    judge("1 GB, mixed", figure, &format!("at most {MOST_TIMES_GREP} times"), ratio <= MOST_TIMES_GREP);
    let (early, late) = memory(sickbay, &log);
    judge("peak memory", format!("{early:.1} MiB after 20 MB, {late:.1} MiB after 1 GB"), "flat", late - early <= FLAT);
    show("200 MB, only the kernel", race(sickbay, &log, &write_log(&log, 10, Template::is_kernels)).0);
    show("100 MB, only faults", race(sickbay, &log, &write_log(&log, 5, |it| it.fault().is_some())).0);
}

fn write_log(path: &Path, blocks: u64, keep: impl Fn(&Template) -> bool) -> Counts {
    let (mut lines, mut block, mut counts) = (Lines::new(keep), String::new(), Counts::new());
    let mut microseconds = 0_u64;
    while block.len() < BLOCK_BYTES {
        microseconds += 20_011;
        let (seconds, fraction) = (microseconds / 1_000_000, microseconds % 1_000_000);
        let clock = format!("{:02}:{:02}:{:02}.{fraction:06}", 9 + seconds / 3600, seconds / 60 % 60, seconds % 60);
        let (template, text) = lines.draw();
        let tag =
            if template.is_kernels() { format!("kernel: [{}.{fraction:06}] ", 86_400 + seconds) } else { "".into() };
        block += &format!("2026-03-03T{clock}+00:00 gpu-0417 {tag}{text}\n");
        if let Some(kind) = template.fault() {
            *counts.entry(kind.into()).or_default() += blocks;
        }
    }
    let mut file = File::create(path).unwrap();
    let fatal: Vec<_> = fatal_lines().collect();
    for line in fatal.iter().cycle().take(blocks as usize) {
        file.write_all(block.as_bytes()).unwrap();
        writeln!(file, "2026-03-03T11:00:00.000000+00:00 gpu-0417 kernel: [93600.000000] {line}").unwrap();
    }
    // So that writing it back does not run beside the measurement.
    file.sync_all().unwrap();
    counts.insert("fatal".into(), blocks);
    counts
}

/// A scan that does not count every fault exactly is no result.
fn race(sickbay: &Path, log: &Path, expected: &Counts) -> (String, f64) {
    let timed = |command: &mut Command| {
        let (start, cpu_before) = (Instant::now(), childrens_cpu_time(process::id()));
        let output = command.arg(log).output().unwrap();
        (start.elapsed().as_secs_f64(), (childrens_cpu_time(process::id()) - cpu_before).as_secs_f64(), output.stdout)
    };
    let run = |_| {
        let (floor, ..) = timed(Command::new("grep").args(["-c", "NVRM"]).env("LC_ALL", "C"));
        let (time, cpu, report) = timed(Command::new(sickbay).args(["scan", "--output", "json"]));
        let mut counts = Counts::new();
        for fault in serde_json::from_slice::<Value>(&report).unwrap()["faults"].as_array().unwrap() {
            let kind = if fault["fatal"] == true { "fatal" } else { fault["kind"].as_str().unwrap() };
            *counts.entry(kind.into()).or_default() += fault["count"].as_u64().unwrap();
        }
        assert_eq!(&counts, expected);
        [time, cpu, floor]
    };
    let runs: Vec<_> = (0..RUNS).map(run).collect();
    let [time, cpu, floor] = [0, 1, 2].map(|column| median(runs.iter().map(|run| run[column]).collect()));
    let (faults, ratio) = (expected.values().sum::<u64>(), time / floor);
    (format!("{faults} fault lines in {time:.2} s ({cpu:.2} s of CPU), grep {floor:.2} s: {ratio:.1} times"), ratio)
}

/// Of one scan, which reads from a pipe so that it is still there to be asked.
fn memory(sickbay: &Path, log: &Path) -> (f64, f64) {
    let mut command = Command::new(sickbay);
    command.args(["scan", "-"]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut scan = command.spawn().unwrap();
    let (mut pipe, log) = (scan.stdin.take().unwrap(), File::open(log).unwrap());
    let mut peak_after = |bytes: u64| {
        io::copy(&mut (&log).take(bytes), &mut pipe).unwrap();
        mebibytes(scan.id(), "VmHWM")
    };
    let peaks = (peak_after(BLOCK_BYTES as u64), peak_after(u64::MAX));
    drop(pipe);
    scan.wait().unwrap();
    peaks
}
