//! The health reports of NVIDIA's (Mellanox) adapters.

use sickbay_api::FaultKind;

use super::{FIRMWARE_FAILED, reset};
use crate::{
    kernel::{Sighting, split_number, starts_with_any},
    text::cut,
    verdict::*,
};

/// Takes off `function:line:(pid N): `.
fn without_caller(text: &str) -> &str {
    cut(text, "): ").filter(|(caller, _)| caller.contains(":(pid ")).map_or(text, |(_, text)| text)
}

pub fn read(text: &str) -> Option<Sighting> {
    let text = without_caller(text);
    let nic = |verdict: Verdict, reason, description| Some(verdict.event(FaultKind::Nic, reason, description).into());
    let sensor = text.strip_prefix("Fatal error ").and_then(split_number).map(|(sensor, _)| sensor);
    let health_report = starts_with_any(text, &["Health issue observed", "synd 0x"]);
    // Sensors 3 and 4 also fire when an operator resets the firmware, and the driver then recovers.
    if sensor.is_some_and(|sensor| !matches!(sensor, 3 | 4))
        || starts_with_any(
            text,
            &["device's health compromised", "health recovery failed", "health recovery flow aborted"],
        )
        || text.contains(" timeout. Will cause a leak of a command resource")
        || health_report && text.contains("unrecoverable hardware error")
    {
        Some(FIRMWARE_FAILED.guess(true))
    } else if sensor.is_some() {
        Some(reset().into())
    } else if text.starts_with("High temperature on sensors")
        || (health_report || text.starts_with("Port module event")) && text.to_lowercase().contains("high temperature")
    {
        nic(INSPECT_LATER, "Overheating", "a network adapter or its cable module is too hot")
    } else if text.starts_with("Port module event[error]") {
        nic(INSPECT_LATER, "CableError", "a network adapter's cable module reported an error")
    } else if text.starts_with("Detected insufficient power on the PCIe slot") {
        nic(NOTE, "InsufficientPower", "a network adapter's slot advertises too little power")
    } else if text.starts_with("Health issue observed") {
        nic(NOTE, "HealthReport", "a network adapter's firmware reported a problem")
    } else {
        None
    }
}
