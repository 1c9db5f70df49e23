//! What a vendor asks for before taking a part back, as the agent found it before any repair.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::printable;

pub const MAX_KERNEL_LOG_BYTES: usize = 8 * 1024;
pub const MAX_FAULTS: usize = 8;
pub const MAX_DEVICES: usize = 8;
const MAX_COUNTERS: usize = 24;
const MAX_NAME_BYTES: usize = 64;
const MAX_TEXT_BYTES: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Evidence {
    pub taken_at: Timestamp,
    #[serde(rename = "bootID")]
    pub boot_id: String,
    /// The highest sequence of the faults that it was taken for.
    pub sequence: u64,
    /// Those faults, such as `Xid 79 on 0000:3b:00`.
    pub faults: Vec<String>,
    pub kernel_version: String,
    /// Of the GPUs' kernel module.
    pub driver_version: String,
    /// The devices that the faults name, or the first GPUs if they name none.
    pub devices: Vec<DeviceEvidence>,
    /// The lines around the first fault, and the latest ones.
    pub kernel_log: String,
    /// Present where the agent is configured to run nvidia-bug-report.sh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bug_report: Option<BugReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceEvidence {
    pub pci: String,
    pub product: String,
    pub serial: String,
    pub uuid: String,
    pub vbios: String,
    /// When NVML last gave the GPU's counters. That is before the fault if the GPU has stopped answering.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_at: Option<Timestamp>,
    pub counters: BTreeMap<String, u64>,
}

open_enum! { open,
    #[derive(Default)]
    BugReportState {
        #[default]
        Running,
        Complete,
        /// It was stopped, and the file holds what it had written by then.
        CutShort,
        Failed,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BugReport {
    /// Running, Complete, CutShort or Failed.
    pub state: BugReportState,
    /// The file, as the agent sees it. Empty if there is none.
    pub path: String,
    pub bytes: u64,
    /// Why it is not complete.
    pub message: String,
}

impl Evidence {
    /// Cut to the documented size, with control characters spelled out. The agent does this before it reports, and the
    /// controller again, since a session that outgrew etcd's limit could never be written again.
    pub fn bounded(mut self) -> Self {
        let cut = |text: &mut String, most| *text = printable(text, most);
        self.faults.truncate(MAX_FAULTS);
        self.devices.truncate(MAX_DEVICES);
        [&mut self.kernel_version, &mut self.driver_version].into_iter().for_each(|name| cut(name, MAX_NAME_BYTES));
        self.faults.iter_mut().chain([&mut self.boot_id]).for_each(|fault| cut(fault, MAX_TEXT_BYTES));
        for DeviceEvidence { pci, product, serial, uuid, vbios, counters, .. } in &mut self.devices {
            [pci, product, serial, uuid, vbios].into_iter().for_each(|name| cut(name, MAX_NAME_BYTES));
            // The API server's integers are signed.
            let bounded =
                |(name, count): (&String, &u64)| (printable(name, MAX_NAME_BYTES), *count.min(&(u64::MAX >> 1)));
            *counters = counters.iter().take(MAX_COUNTERS).map(bounded).collect();
        }
        if let Some(BugReport { path, message, .. }) = &mut self.bug_report {
            [path, message].into_iter().for_each(|text| cut(text, MAX_TEXT_BYTES));
        }
        let mut log = String::new();
        for line in self.kernel_log.lines().map(|line| printable(line, MAX_KERNEL_LOG_BYTES - 1)) {
            if log.len() + line.len() >= MAX_KERNEL_LOG_BYTES {
                break;
            }
            log += &(line + "\n");
        }
        Self { kernel_log: log, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fullest_evidence_is_under_34_kib_and_is_not_cut_again() {
        let text = || "x".repeat(100_000);
        let counters = (0..100).map(|number| (format!("{number}{}", text()), u64::MAX)).collect();
        let (pci, product, serial, uuid, vbios) = (text(), text(), text(), text(), text());
        let device = DeviceEvidence { pci, product, serial, uuid, vbios, read_at: Some(Timestamp::MAX), counters };
        let evidence = Evidence {
            boot_id: text(),
            faults: vec![text(); 20],
            kernel_version: text(),
            driver_version: text(),
            devices: vec![device; 9],
            kernel_log: "a line \x1b[2J\n".repeat(10_000),
            bug_report: Some(BugReport { path: text(), message: text(), ..BugReport::default() }),
            ..Evidence::default()
        }
        .bounded();
        assert!(serde_json::to_vec(&evidence).unwrap().len() < 34 * 1024);
        assert!(evidence.kernel_log.starts_with("a line \\u{1b}[2J\na line") && evidence.kernel_log.len() > 8_000);
        assert_eq!(evidence.clone().bounded(), evidence);
    }
}
