//! Errors that the firmware reports (APEI): a block of `{n}[Hardware Error]:` lines that gives a severity, then
//! what failed.

use sickbay_api::{FaultKind, Finding};

use super::{split_number, without_report_number};
use crate::{pci::Address, verdict::*};

#[derive(Clone, Copy, PartialEq)]
enum Severity {
    Corrected,
    /// Not corrected, though the machine runs on.
    Recoverable,
    Fatal,
}

#[derive(Default)]
pub struct Report {
    open: Option<Section>,
}

struct Section {
    severity: Severity,
    kind: Option<FaultKind>,
    address: Option<Address>,
    from_last_boot: bool,
    evidence: Vec<String>,
}

impl Report {
    pub fn read(&mut self, message: &str) -> Option<Finding> {
        let text = without_report_number(message).strip_prefix("[Hardware Error]:")?.trim_start();
        let of_section =
            text.strip_prefix("Error ").and_then(split_number).and_then(|it| it.1.strip_prefix(", type: "));
        if let Some(word) = text.strip_prefix("event severity: ").or(of_section) {
            // The first section's severity refines the event's.
            let unfinished =
                if of_section.is_some() { self.open.take_if(|it| it.kind.is_some()) } else { self.open.take() };
            self.open = severity(word).map(|severity| Section {
                severity,
                kind: None,
                address: None,
                // Only the boot error table's lines have no number.
                from_last_boot: !message.starts_with('{'),
                evidence: vec![message.into()],
            });
            return unfinished.map(Section::finding);
        }
        let section = self.open.as_mut()?;
        if let Some(name) = text.strip_prefix("section_type: ").or_else(|| text.strip_prefix("section type: ")) {
            section.kind = Some(kind(name));
            section.evidence.truncate(1);
            section.evidence.push(message.into());
            return if section.kind == Some(FaultKind::Pcie) { None } else { self.finish() };
        }
        section.address = Some(Address::split(text.strip_prefix("device_id: ")?)?.0);
        section.evidence.push(message.into());
        self.finish()
    }

    pub fn is_waiting(&self) -> bool {
        self.open.is_some()
    }

    pub fn finish(&mut self) -> Option<Finding> {
        self.open.take().map(Section::finding)
    }
}

fn severity(word: &str) -> Option<Severity> {
    match word.trim_end() {
        "corrected" => Some(Severity::Corrected),
        "recoverable" => Some(Severity::Recoverable),
        "fatal" => Some(Severity::Fatal),
        _ => None,
    }
}

fn kind(section: &str) -> FaultKind {
    match section {
        _ if section.starts_with("memory") => FaultKind::Memory,
        _ if section.starts_with("PCIe") => FaultKind::Pcie,
        _ if section.contains("processor") => FaultKind::Cpu,
        _ => FaultKind::Kernel,
    }
}

impl Section {
    fn finding(self) -> Finding {
        let kind = self.kind.unwrap_or(FaultKind::Kernel);
        // The kernel's own PCIe recovery follows a recoverable error, and says how it ended.
        let lost_data = matches!(kind, FaultKind::Memory | FaultKind::Cpu);
        let (verdict, reason, description) = match self.severity {
            Severity::Corrected => (NOTE, "FirmwareCorrected", "the firmware reported a corrected error"),
            _ if self.from_last_boot => {
                (INSPECT_LATER, "FirmwareLastBoot", "the firmware reported an error that ended the last boot")
            }
            Severity::Recoverable => (
                if lost_data { REBOOT } else { NOTE },
                "FirmwareUncorrected",
                "the firmware reported an uncorrected error",
            ),
            Severity::Fatal => (REBOOT, "FirmwareUncorrected", "the firmware reported a fatal error"),
        };
        let finding = verdict.event(kind, reason, description).at(self.address);
        self.evidence.iter().fold(finding, |finding, line| finding.shown_by(line))
    }
}
