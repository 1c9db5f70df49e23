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
    figures::{Figure, repeat},
    process::{FLAT, childrens_cpu_time, mebibytes},
    sandbox::Sandbox,
};

use crate::lines::{Lines, Template, fatal_lines};

/// A log is one drawn block over and over, with a fatal line between blocks.
const BLOCK_BYTES: usize = 20_000_000;
const MOST_TIMES_GREP: f64 = 2.0;

/// How many faults of each kind, with the fatal ones apart.
type Counts = BTreeMap<String, u64>;

pub fn run(sickbay: &Path, runs: usize) {
    let sandbox = Sandbox::create();
    let log = sandbox.path("syslog");
    let expected = write_log(&log, 50, |_| true);
    repeat("sickbay scan of a syslog of 1 GB", runs, || {
        let ([lines, time, cpu, floor, ratio], (early, late)) = (race(sickbay, &log, &expected), memory(sickbay, &log));
        let growth = Figure::new("its growth after the first 20 MB", late - early, "MiB").at_most(FLAT);
        vec![lines, time, cpu, floor, ratio.at_most(MOST_TIMES_GREP), Figure::new("peak memory", late, "MiB"), growth]
    });
    let expected = write_log(&log, 10, Template::is_kernels);
    repeat("of 200 MB of only the kernel's lines", runs, || race(sickbay, &log, &expected).into());
    let expected = write_log(&log, 5, |it| it.fault().is_some());
    repeat("of 100 MB of only faults", runs, || race(sickbay, &log, &expected).into());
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
fn race(sickbay: &Path, log: &Path, expected: &Counts) -> [Figure; 5] {
    let timed = |command: &mut Command| {
        let (start, cpu_before) = (Instant::now(), childrens_cpu_time(process::id()));
        let output = command.arg(log).output().unwrap();
        (start.elapsed().as_secs_f64(), (childrens_cpu_time(process::id()) - cpu_before).as_secs_f64(), output.stdout)
    };
    let (floor, ..) = timed(Command::new("grep").args(["-c", "NVRM"]).env("LC_ALL", "C"));
    let (time, cpu, report) = timed(Command::new(sickbay).args(["scan", "--output", "json"]));
    let mut counts = Counts::new();
    for fault in serde_json::from_slice::<Value>(&report).unwrap()["faults"].as_array().unwrap() {
        let kind = if fault["fatal"] == true { "fatal" } else { fault["kind"].as_str().unwrap() };
        *counts.entry(kind.into()).or_default() += fault["count"].as_u64().unwrap();
    }
    assert_eq!(&counts, expected);
    [
        Figure::new("faults", expected.values().sum::<u64>() as f64, "lines"),
        Figure::new("time", time, "s"),
        Figure::new("CPU", cpu, "s"),
        Figure::new("grep -c NVRM", floor, "s"),
        Figure::new("the time", time / floor, "times grep's"),
    ]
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
