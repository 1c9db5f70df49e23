//! What a GPU's state in its NVLink fabric means. No I/O.

use std::time::Duration;

use nvml_wrapper_sys::bindings::{
    NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NONE as CORRECT,
    NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY as TIMEOUT_RECOVERY,
    NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW as DEGRADED_BANDWIDTH,
    NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION as CONFIGURATION,
    NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_RECOVERY as ROUTE_RECOVERY,
    NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY as UNHEALTHY_ROUTE,
    NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY as LIMITED,
    NVML_GPU_FABRIC_HEALTH_SUMMARY_NOT_SUPPORTED as NO_SUMMARY, NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY as UNHEALTHY,
    NVML_GPU_FABRIC_STATE_COMPLETED as COMPLETED, NVML_GPU_FABRIC_STATE_IN_PROGRESS as IN_PROGRESS,
    NVML_GPU_FABRIC_STATE_NOT_STARTED as NOT_STARTED, NVML_GPU_FABRIC_STATE_NOT_SUPPORTED as NO_FABRIC,
    nvmlReturn_enum_NVML_ERROR_NOT_SUPPORTED as NOT_SUPPORTED,
};

use super::{judge::Waits, reading::Fabric};
use crate::verdict::*;

impl Fabric {
    /// The verdict, its description and how long it must last, unless all is well.
    pub fn trouble(&self, waits: &Waits) -> Option<(Verdict, &'static str, Duration)> {
        let health = match self.health {
            NO_SUMMARY if self.shows(UNHEALTHY_ROUTE) => UNHEALTHY,
            NO_SUMMARY if self.shows(DEGRADED_BANDWIDTH) => LIMITED,
            summary => summary,
        };
        Some(match (self.state, self.status, health) {
            (COMPLETED, 0, UNHEALTHY) => (REBOOT, "the GPU's NVLink fabric is unhealthy", waits.second_look),
            (COMPLETED, 0, LIMITED) => (INSPECT_LATER, "the GPU's NVLink fabric has limited capacity", Duration::ZERO),
            // The GPU has joined, so it may well work, and no reboot would correct the configuration.
            (COMPLETED, 0, NO_SUMMARY) if self.misconfiguration().is_some() => {
                (INSPECT_LATER, "the GPU's NVLink fabric is configured wrongly", Duration::ZERO)
            }
            (NO_FABRIC, ..) | (COMPLETED, 0 | NOT_SUPPORTED, _) => return None,
            _ => (REBOOT, "the GPU has not joined its NVLink fabric; see Fabric Manager", waits.fabric),
        })
    }

    pub fn evidence(&self) -> String {
        let joining = match (self.state, self.status) {
            (COMPLETED, 0) => "the GPU has joined the fabric".into(),
            (COMPLETED, error) => format!("joining the fabric failed with NVML's error {error}"),
            (NOT_STARTED, _) => "the GPU has not begun to join the fabric".into(),
            (IN_PROGRESS, _) => "the GPU is still joining the fabric".into(),
            (state, _) => format!("the fabric is in a state that this release does not know ({state})"),
        };
        let flags = [
            (UNHEALTHY_ROUTE, "an unhealthy route"),
            (DEGRADED_BANDWIDTH, "degraded bandwidth"),
            (ROUTE_RECOVERY, "a route in recovery"),
            (TIMEOUT_RECOVERY, "recovery from an access timeout"),
        ];
        let shown = flags.into_iter().filter(|(shift, _)| self.shows(*shift)).map(|(_, name)| name);
        let names: Vec<_> = shown.chain(self.misconfiguration()).collect();
        if names.is_empty() { joining } else { format!("{joining}; NVML shows {}", names.join(", ")) }
    }

    /// In each two bits of the mask, 1 is true, 2 is false and 0 is unknown.
    fn shows(&self, shift: u32) -> bool {
        (self.health_mask >> shift) & 0b11 == 1
    }

    fn misconfiguration(&self) -> Option<&'static str> {
        Some(match (self.health_mask >> CONFIGURATION) & 0xf {
            0 | CORRECT => return None,
            2 => "a wrong system GUID",
            3 => "a wrong chassis serial number",
            4 => "no partition",
            5 => "too few NVLinks",
            6 => "incompatible GPU firmware",
            7 => "an invalid location",
            8 => "an invalid GPU state",
            _ => "a wrong configuration",
        })
    }
}
