//! What a running process has used so far.

use std::{fs, time::Duration};

use nix::{time::ClockId, unistd::Pid};

/// Growth of up to this many MiB counts as flat.
pub const FLAT: f64 = 1.0;
const TICK: Duration = Duration::from_millis(10);

/// A line of `/proc/PID/status`, such as `VmRSS`.
pub fn mebibytes(id: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// Of all its threads, and of the children that it has waited for.
pub fn cpu_time(id: u32) -> Duration {
    let own = ClockId::pid_cpu_clock_id(Pid::from_raw(id.try_into().unwrap())).unwrap().now().unwrap();
    Duration::from(own) + childrens_cpu_time(id)
}

pub fn childrens_cpu_time(id: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).unwrap();
    let of_children = stat.rsplit_once(") ").unwrap().1.split(' ').skip(13).take(2);
    TICK * of_children.map(|ticks| ticks.parse::<u32>().unwrap()).sum()
}
