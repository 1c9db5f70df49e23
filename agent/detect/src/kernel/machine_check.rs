//! Machine checks, and CPUs that throttle.

use std::time::Duration;

use sickbay_api::{FaultKind, Finding};

use super::{Time, hex, split_number, starts_with_any, without};
use crate::verdict::*;

const UNCORRECTED_BIT: u64 = 1 << 61;
/// What is decoded this early was left in the registers by the firmware or the last boot.
pub const LEFT_OVER_UNTIL: Duration = Duration::from_secs(60);

pub fn read(message: &str, time: Time) -> Option<Finding> {
    let text = without(message, &["mce: "]);
    let Some(text) = text.strip_prefix("[Hardware Error]: ") else { return throttled(text) };
    let logged = || NOTE.event(FaultKind::Cpu, "MachineCheck", "the CPU logged a machine check and ran on");
    let uncorrected = || REBOOT.event(FaultKind::Cpu, "UncorrectedMachineCheck", "the CPU raised an uncorrected error");
    if let Some((_, rest)) = text.strip_prefix("CPU ").and_then(split_number) {
        let rest = rest.strip_prefix(": Machine Check")?;
        let (_, status) = rest.split_once(" Bank ")?.1.split_once(':')?;
        // Without the word Exception, the kernel found it by polling and nothing had used the bad data. A saved log
        // may have wrapped the status onto the next line.
        let is_raised = rest.starts_with(" Exception") && is_uncorrected(status).unwrap_or(true);
        return Some(if is_raised { uncorrected() } else { logged() });
    }
    let text = without(text, &["Error Status: "]);
    // AMD's decoder gives the register on a line of its own. Deferred errors have not been consumed.
    let decoded = text
        .strip_prefix("CPU:")
        .filter(|rest| !rest.contains("|Deferred"))
        .and_then(|rest| rest.split_once("_STATUS["));
    if decoded.and_then(|(_, rest)| is_uncorrected(rest.split_once("]:")?.1)) == Some(true)
        || starts_with_any(
            text,
            &["Uncorrected, software ", "System Fatal error", "Machine check: Processor context corrupt"],
        )
    {
        let left_over = matches!(time, Time::SinceBoot(uptime) if uptime < LEFT_OVER_UNTIL);
        return Some(if left_over { logged() } else { uncorrected() });
    }
    starts_with_any(text, &["Machine check events logged", "Corrected error, no action", "Deferred error, no action"])
        .then(logged)
}

fn is_uncorrected(status: &str) -> Option<bool> {
    let digits = without(status.trim_start(), &["0x"]).split(|it: char| !it.is_ascii_hexdigit()).next()?;
    Some(hex(digits)? & UNCORRECTED_BIT != 0)
}

fn throttled(text: &str) -> Option<Finding> {
    let (_, rest) = split_number(text.strip_prefix("CPU")?)?;
    let hot =
        starts_with_any(rest, &[": Core temperature", ": Package temperature"]) && rest.contains("above threshold");
    hot.then(|| NOTE.event(FaultKind::Cpu, "Throttled", "a CPU is hot and has slowed down"))
}
