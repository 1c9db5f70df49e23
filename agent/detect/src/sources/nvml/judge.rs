//! What the child's readings mean. No I/O.

use std::time::Duration;

use sickbay_api::{
    FaultKind::{Driver, GpuLost, Memory},
    Finding,
    node_health::SourceState,
    text::printable,
};

use super::{
    clocks::ClockReasons,
    reading::{Answer, Failure, Gpu, Step},
    unified_memory::UnifiedMemory,
};
use crate::{child::Ending, hardware::GpuFacts, kernel::nvidia::catalogue, pci::Address, survey::Survey, verdict::*};

const HUNG: &str = "ProbeHung";
const MISMATCH: &str = "VersionMismatch";
const LOST: &str = "GpuLost";
const RESET_REQUIRED: &str = "ResetRequired";
const UNPOWERED: &str = "InsufficientPower";
const INFOROM: &str = "InfoRomCorrupted";
const SLOWDOWN: &str = "Slowdown";
const THROTTLED: &str = "ThermalThrottling";
const MAX_RETIRED_PAGES: usize = 64;

/// How long each kind of trouble must last.
pub struct Waits {
    pub driver: Duration,
    pub fabric: Duration,
    pub slowdown: Duration,
    /// For what a busy host or a GPU reset can also cause.
    pub second_look: Duration,
}

pub enum Outcome {
    DriverAway(String),
    Answered(Survey, Vec<GpuFacts>),
}

/// The survey so far, and the GPU that the next reading is about.
struct Judge<'a> {
    survey: Survey,
    waits: &'a Waits,
    gpu: Option<Address>,
    uuid: String,
}

pub fn judge(ending: &Ending, output: &str, unified_memory: &UnifiedMemory, waits: &Waits) -> Outcome {
    let mut judge = Judge { survey: Survey::available(), waits, gpu: None, uuid: String::new() };
    let (mut expected, mut gpus, mut opened) = (None, Vec::new(), None);
    for step in output.lines().filter_map(|line| serde_json::from_str(line).ok()) {
        match step {
            Step::Started(Ok(0)) => return Outcome::DriverAway("NVML sees no GPU".into()),
            Step::Started(Ok(count)) => {
                judge.survey.check_everywhere(MISMATCH);
                expected = Some(count as usize);
            }
            Step::Started(Err(Failure::Unreachable(why) | Failure::Other(why))) => {
                return Outcome::DriverAway(format!("NVML cannot start: {why}"));
            }
            Step::Started(Err(failure)) => judge.fail("NVML cannot start", &failure),
            Step::Opened(Ok(address)) => judge.gpu = Address::parse(&address).map(Address::card),
            // A GPU that has dropped off the bus often gives only "unknown error" here.
            Step::Opened(Err(Failure::Other(why))) => {
                judge.survey.lack(&format!("a GPU cannot be opened: {why}"));
                judge.suspect(REBOOT.condition(GpuLost, LOST, "NVML cannot open a GPU"), &why, waits.second_look);
            }
            Step::Opened(Err(failure)) => judge.fail("a GPU cannot be opened", &failure),
            Step::Read(gpu) => {
                gpus.extend(judge.read(&gpu));
                (judge.gpu, judge.uuid) = (None, String::new());
            }
            Step::Recorded(_) => {}
            Step::UnifiedMemory(result) => opened = Some(result),
        }
    }
    if !gpus.is_empty() {
        unified_memory.judge(opened, waits, &mut judge.survey);
    }
    match ending {
        Ending::Exited(status) if status.success() => judge.survey.check_everywhere(HUNG),
        Ending::Exited(status) => judge.survey.lack(&format!("the probe crashed ({status})")),
        Ending::TimedOut | Ending::StillStuck => judge.hung(ending),
    }
    if expected == Some(gpus.len()) && judge.survey.state == SourceState::Available {
        [LOST, RESET_REQUIRED, UNPOWERED, INFOROM].into_iter().for_each(|reason| judge.survey.check_everywhere(reason));
    } else {
        judge.survey.lack("the probe did not read every GPU");
    }
    Outcome::Answered(judge.survey, gpus)
}

impl Judge<'_> {
    fn suspect(&mut self, finding: Finding, evidence: &str, must_last: Duration) {
        self.survey.suspect(finding.at(self.gpu).on(&self.uuid).shown_by(evidence), must_last);
    }

    fn hung(&mut self, ending: &Ending) {
        let evidence = match (ending, self.gpu.take()) {
            (Ending::StillStuck, _) => "an earlier probe is still stuck".into(),
            (_, Some(gpu)) => format!("the probe timed out while reading {gpu}"),
            (_, None) => "the probe timed out".into(),
        };
        self.survey.lack(&evidence);
        self.suspect(
            REBOOT.condition(Driver, HUNG, "the driver does not answer NVML"),
            &evidence,
            self.waits.second_look,
        );
    }

    fn fail(&mut self, what: &str, failure: &Failure) {
        let (verdict, kind, reason, description) = match failure {
            Failure::GpuLost => (REBOOT, GpuLost, LOST, "NVML finds the GPU lost"),
            Failure::ResetRequired => {
                (RESET_GPU, Driver, RESET_REQUIRED, "the GPU needs a reset before it can be used")
            }
            Failure::InsufficientPower => (INSPECT, Driver, UNPOWERED, "the GPU's power cables are not all connected"),
            Failure::VersionMismatch => (REBOOT, Driver, MISMATCH, "the host's NVML does not match the kernel module"),
            Failure::InfoRomCorrupted => (INSPECT_LATER, Driver, INFOROM, "the GPU's record of its errors is corrupt"),
            Failure::Unsupported => return self.survey.lack(&format!("{what}: not supported")),
            Failure::Unreachable(why) | Failure::Other(why) => return self.survey.lack(&format!("{what}: {why}")),
        };
        // The GPU works without its infoROM, and so do the other checks.
        if verdict.fatal {
            self.survey.lack(&format!("{what}: {description}"));
        }
        // A package upgrade puts the library in place before the module.
        let must_last = if reason == MISMATCH { self.waits.driver } else { Duration::ZERO };
        self.suspect(verdict.condition(kind, reason, description), &format!("{what}: {failure:?}"), must_last);
    }

    /// The value, if NVML gave one. Only then have `reasons` been checked.
    fn value<'v, T>(&mut self, answer: &'v Answer<T>, reasons: &[&str]) -> Option<&'v T> {
        match (answer, self.gpu) {
            (Ok(_), Some(gpu)) => reasons.iter().for_each(|reason| self.survey.check(reason, gpu)),
            // Some platforms refuse a call or two for good; that must not blind the rest.
            (Ok(_), None) | (Err(Failure::Unsupported | Failure::Unreachable(_) | Failure::Other(_)), _) => {}
            (Err(failure), _) => self.fail("a GPU cannot be read", failure),
        }
        answer.as_ref().ok()
    }

    /// A yes-or-no check that is a fault at once.
    fn flag<T>(&mut self, answer: &Answer<T>, finding: Finding, evidence: impl FnOnce(&T) -> Option<String>) {
        if let Some(evidence) = self.value(answer, &[&finding.reason]).and_then(evidence) {
            self.suspect(finding, &evidence, Duration::ZERO);
        }
    }

    fn read(&mut self, gpu: &Gpu) -> Option<GpuFacts> {
        let shown = |text: &String| printable(text, 64);
        let (uuid, serial) = (self.value(&gpu.uuid, &[]).map(shown), self.value(&gpu.serial, &[]).map(shown));
        self.uuid = uuid.clone().unwrap_or_default();
        if let Err(failure @ (Failure::Unreachable(_) | Failure::Other(_))) = &gpu.uuid {
            self.fail("a GPU cannot be read", failure);
        }
        if let Some(&action) = self.value(&gpu.recovery_action, &["RecoveryAction"]).filter(|action| **action != 0) {
            let unknown = (INSPECT_LATER, "the driver asks for a recovery that this release does not know");
            let (verdict, description) = catalogue::recovery_action(action).unwrap_or(unknown);
            let finding = verdict.condition(Driver, "RecoveryAction", description);
            self.suspect(finding, &format!("NVML asks for recovery action number {action}"), Duration::ZERO);
        }
        self.read_memory(gpu);
        if let Some(reasons) = self.value(&gpu.slowdown_reasons, &[SLOWDOWN, THROTTLED]) {
            self.read_clocks(ClockReasons(*reasons));
        }
        if let Some(fabric) = self.value(&gpu.fabric, &["Fabric"])
            && let Some((verdict, description, must_last)) = fabric.trouble(self.waits)
        {
            self.suspect(verdict.condition(Driver, "Fabric", description), &fabric.evidence(), must_last);
        }
        let active_nvlinks = self.value(&gpu.active_nvlinks, &[]).copied();
        Some(GpuFacts { address: self.gpu?, uuid, serial, active_nvlinks, names: gpu.names.clone() })
    }

    fn read_memory(&mut self, gpu: &Gpu) {
        let memory = |verdict: Verdict, reason, description| verdict.condition(Memory, reason, description);
        let when = |set: bool, evidence: &str| set.then(|| evidence.to_owned());
        let finding = memory(RESET_GPU, "GpuUncorrected", "GPU memory has had uncorrected errors since its last reset");
        self.flag(&gpu.uncorrected_errors, finding, |count| {
            when(*count > 0, &format!("NVML's count of them is {count}"))
        });
        let finding = memory(REPLACE, "GpuSramWornOut", "the GPU's SRAM has had too many uncorrected errors");
        self.flag(&gpu.sram_worn_out, finding, |worn| when(*worn, "the SRAM error threshold is exceeded"));
        let finding =
            memory(RESET_GPU, "GpuRemapPending", "the GPU needs a reset to swap a bad row of its memory for a spare");
        self.flag(&gpu.remapping, finding, |rows| when(rows.pending, "a row remapping is pending"));
        let finding = memory(REPLACE, "GpuRemapFailed", "the GPU could not swap a bad row of its memory for a spare");
        self.flag(&gpu.remapping, finding, |rows| when(rows.failed, "a row remapping failed"));
        let finding = memory(RESET_GPU, "GpuRetirementPending", "a faulty page of GPU memory is in use until a reset");
        self.flag(&gpu.retirement_pending, finding, |pending| when(*pending, "a page retirement is pending"));
        let finding = memory(REPLACE, "GpuRetiredPages", "the GPU has retired as many pages as it can");
        self.flag(&gpu.retired_pages, finding, |pages| {
            when(*pages >= MAX_RETIRED_PAGES, &format!("{pages} pages are retired"))
        });
    }

    fn read_clocks(&mut self, reasons: ClockReasons) {
        if reasons.is_slowed_by_hardware() {
            let description = "heat or a lack of power is holding the GPU's clocks down";
            self.suspect(INSPECT.condition(Driver, SLOWDOWN, description), &reasons.in_words(), self.waits.slowdown);
        }
        // The GPU still computes correctly, and a warm room would show this on every node at once.
        if reasons.is_throttled_for_heat() {
            let finding = INSPECT_LATER.condition(Driver, THROTTLED, "the driver is slowing the GPU to cool it");
            self.survey.watch(finding.at(self.gpu).on(&self.uuid).shown_by(&reasons.in_words()), self.waits.slowdown);
        }
    }
}
