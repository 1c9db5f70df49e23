//! Network adapters: mlx5's health reports, and any adapter's transmit watchdog.

use sickbay_api::{FaultKind, Finding};

use super::{DeviceMessage, split_number, starts_with_any};
use crate::{pci::Address, text::cut, verdict::*};

pub fn read(message: &str, device: Option<&DeviceMessage>) -> Option<Finding> {
    if let Some(rest) = message.strip_prefix("NETDEV WATCHDOG: ") {
        return Some(transmit_timeout().on(rest.split_once(" (")?.0));
    }
    if let Some(rest) = message.strip_prefix("mlx5_core: probe of ") {
        return Some(probe_failed().at(Address::split(rest)?.0));
    }
    let device = device?;
    let finding = match device.driver {
        _ if device.text.starts_with("NETDEV WATCHDOG: ") => transmit_timeout(),
        "mlx5_core" => mlx5(without_caller(device.text))?,
        _ => return None,
    };
    Some(finding.at(device.address))
}

fn transmit_timeout() -> Finding {
    NOTE.event(FaultKind::Nic, "TransmitTimeout", "a network adapter's transmit queue stalled")
}

fn probe_failed() -> Finding {
    INSPECT_LATER.event(FaultKind::Nic, "ProbeFailed", "the driver could not start a network adapter")
}

/// Takes off `function:line:(pid N): `.
fn without_caller(text: &str) -> &str {
    cut(text, "): ").filter(|(caller, _)| caller.contains(":(pid ")).map_or(text, |(_, text)| text)
}

fn mlx5(text: &str) -> Option<Finding> {
    let nic = |verdict: Verdict, reason, description| Some(verdict.event(FaultKind::Nic, reason, description));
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
        nic(REBOOT, "FirmwareFailed", "a network adapter's firmware stopped working")
    } else if sensor.is_some() {
        nic(NOTE, "FirmwareReset", "a network adapter was disabled or reset")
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
    } else if text.starts_with("TX timeout detected") {
        Some(transmit_timeout())
    } else {
        text.starts_with("probe with driver mlx5_core failed").then(probe_failed)
    }
}
