//! The NVIDIA driver's messages, most of which start with `NVRM`.

pub mod catalogue;
mod sxid;
mod xid;

use std::collections::BTreeMap;

use sickbay_api::{FaultKind, Finding};

pub use self::sxid::Switches;
use self::xid::Xid;
use super::{MAX_NAME_CHARACTERS, Sighting, contains_any, failed_probe, split_number, starts_with_any, without};
use crate::{pci::Address, verdict::*};

const MAX_GPUS: usize = 256;
const FALLEN_OFF_THE_BUS: u32 = 79;

#[derive(Default)]
struct Gpu {
    uuid: String,
    /// An Xid 79 whose plain-words twin is still to come.
    lost: Option<Finding>,
}

/// What earlier messages said that later ones depend on.
#[derive(Default)]
pub struct Driver {
    gpus: BTreeMap<Address, Gpu>,
    /// The GPU named by the first line of a message that a saved log has split.
    probed: Option<Address>,
    /// The GPU lost last. What the driver then says without an address is about that one.
    last_lost: Option<Finding>,
    /// A failed initialisation whose second line is still to come.
    failed_to_start: Option<Finding>,
}

impl Driver {
    pub fn read(&mut self, message: &str) -> Option<Sighting> {
        if let Some(gpu) = failed_probe(message, "nvidia").map(Address::card) {
            let finding =
                INSPECT_LATER.event(FaultKind::Driver, "ProbeFailed", "the driver did not take the GPU").at(gpu);
            return Some(
                self.last_lost
                    .clone()
                    .filter(|lost| lost.pci == finding.pci)
                    .map_or(finding.into(), Sighting::more_about),
            );
        }
        let text = message.strip_prefix("NVRM").or_else(|| message.strip_prefix("nvidia-uvm"));
        let text = text.and_then(|rest| rest.strip_prefix([':', ' '])).map(str::trim_start);
        if let Some(xid) = Xid::parse(text.unwrap_or(message)) {
            let (is_retraction, is_new_request) = (xid.is_retraction(), xid.is_new_request());
            return Some(Sighting { is_retraction, is_new_request, ..self.xid(&xid).into() });
        }
        let (gpu, text) = split_gpu(text?);
        if let (Some(gpu), true) = (gpu, text.starts_with("GPU-")) {
            self.gpu(gpu).uuid = text.trim_end().chars().take(40).collect();
            return None;
        }
        // Any container with its own libraries causes this, and chooses the version that is quoted, which a saved log
        // may have on a second line. The NVML probe tells whether the host's libraries match.
        if starts_with_any(text, &["API mismatch: the client ", "has the version "]) {
            let description = "a program's driver libraries do not match the kernel module";
            let finding = NOTE.event(FaultKind::Driver, "ClientMismatch", description).at(gpu);
            return text.starts_with("API").then(|| finding.into());
        }
        let seen = self.lost(gpu, text).or_else(|| self.start_failure(gpu, text));
        seen.or_else(|| self.aftermath(text)).or_else(|| Some(unusable(gpu, text)?.into()))
    }

    fn gpu(&mut self, address: Address) -> &mut Gpu {
        if self.gpus.len() > MAX_GPUS {
            self.gpus.clear();
        }
        self.gpus.entry(address).or_default()
    }

    fn xid(&mut self, xid: &Xid) -> Finding {
        let (verdict, description) = xid.judge();
        let reason = if xid.code == FALLEN_OFF_THE_BUS { "FallenOffBus" } else { "Xid" };
        let gpu = self.gpu(xid.gpu);
        let finding = verdict.event(FaultKind::Xid, reason, description).at(xid.gpu).on(&gpu.uuid);
        let finding = Finding { code: Some(xid.code), ..finding };
        if xid.code == FALLEN_OFF_THE_BUS {
            gpu.lost = Some(finding.clone());
            self.last_lost = Some(finding.clone());
        }
        finding
    }

    fn lost(&mut self, gpu: Option<Address>, text: &str) -> Option<Sighting> {
        const AT_PROBE: [&str; 2] = ["fallen off the bus and is not", "installed in this system has fallen off"];
        let gpu = if let Some(rest) = text.strip_prefix("The NVIDIA GPU ") {
            self.probed = Address::split(rest).map(|(address, _)| address.card());
            rest.contains("fallen off the bus").then(|| self.probed.take())?
        } else if starts_with_any(text, &AT_PROBE) {
            self.probed.take()
        } else {
            (starts_with_any(text, &["GPU ", "has "]) && text.contains("has fallen off the bus")).then_some(gpu)?
        };
        if let Some(xid) = gpu.and_then(|gpu| self.gpu(gpu).lost.take()) {
            return Some(Sighting::more_about(xid));
        }
        let uuid = gpu.map(|gpu| self.gpu(gpu).uuid.as_str()).unwrap_or_default();
        let finding = fallen_off().at(gpu).on(uuid);
        Some(self.last_lost.insert(finding).clone().into())
    }

    /// What follows a lost GPU, and is a fault of its own if it comes alone.
    fn aftermath(&mut self, text: &str) -> Option<Sighting> {
        let probe = |verdict: Verdict, description| verdict.event(FaultKind::Driver, "ProbeFailed", description);
        let alone = if text.contains("[NV_ERR_GPU_IS_LOST]") {
            fallen_off()
        } else if text.starts_with("None of the NVIDIA ") && text.contains(" were initialized") {
            probe(REBOOT, "the driver could not take any GPU")
        } else if starts_with_any(
            text,
            &["The NVIDIA probe routine failed for", "The NVIDIA probe routine was not called"],
        ) {
            // A display adapter that is too old for the driver causes this too, and so does a GPU kept for a guest.
            probe(INSPECT_LATER, "the driver did not take every GPU")
        } else {
            return None;
        };
        Some(self.last_lost.clone().map_or(alone.into(), Sighting::more_about))
    }

    fn start_failure(&mut self, gpu: Option<Address>, text: &str) -> Option<Sighting> {
        let failed =
            || REBOOT.event(FaultKind::Driver, "InitFailed", "the driver could not initialise the GPU").at(gpu);
        if text.starts_with("RmInitAdapter failed!") {
            return Some(self.failed_to_start.insert(failed()).clone().into());
        }
        if text.starts_with("rm_init_adapter") && text.contains(" failed") {
            let first = self.failed_to_start.take().filter(|first| gpu.is_none() || *first == failed());
            return Some(first.map_or_else(|| failed().into(), Sighting::more_about));
        }
        None
    }
}

/// Whether a line is an Xid whose verdict lies in its text, and ends where only a newline in a process name ends it.
pub fn is_cut_short(message: &str) -> bool {
    let xid = message.strip_prefix("NVRM: ").and_then(Xid::parse);
    xid.is_some_and(|xid| matches!(xid.code, 74 | 94 | 144..=150 | 154))
        && message.split_once(", name=").is_some_and(|(_, name)| name.chars().count() < MAX_NAME_CHARACTERS)
}

/// Takes off `GPU ADDRESS: `, `GPU at [PCI:]ADDRESS` or `GPUn `.
fn split_gpu(text: &str) -> (Option<Address>, &str) {
    let Some(rest) = text.strip_prefix("GPU") else { return (None, text) };
    let address = without(rest.trim_start(), &["at ", "PCI:"]);
    match (Address::split(address), split_number(rest)) {
        (Some((gpu, rest)), _) => (Some(gpu.card()), rest.trim_start_matches([':', ' '])),
        (None, Some((_, rest))) => (None, rest.trim_start_matches([':', ' '])),
        (None, None) => (None, text),
    }
}

fn unusable(gpu: Option<Address>, text: &str) -> Option<Finding> {
    let driver = |verdict: Verdict, reason, description| verdict.event(FaultKind::Driver, reason, description).at(gpu);
    if let Some(rest) = text.strip_prefix("Rate limiting GSP RPC error prints for GPU at PCI:") {
        let gpu = Address::split(rest).map(|(address, _)| address.card());
        return Some(driver(RESET_GPU, "ResetRequired", "the driver has marked the GPU for a reset").at(gpu));
    }
    if contains_any(text, &["[NV_ERR_RESET_REQUIRED]", "GPU marked for reset"]) {
        return Some(driver(RESET_GPU, "ResetRequired", "the driver has marked the GPU for a reset"));
    }
    if text.contains("uvm encountered global fatal error") {
        return Some(driver(REBOOT, "UvmFatal", "the unified memory driver has failed until the next boot"));
    }
    if text.starts_with("knvlink") && contains_any(text, &["postRxDetLinkMask failed", "Failed to update Rx Detect"]) {
        return Some(driver(INSPECT_LATER, "NVLinkNotDetected", "the driver could not detect an NVLink's other end"));
    }
    let unmapped = text.starts_with("This PCI I/O region assigned to your NVIDIA device is invalid");
    unmapped.then(|| driver(REBOOT, "ProbeFailed", "the firmware gave a GPU no usable address space"))
}

pub(super) fn fallen_off() -> Finding {
    REBOOT.event(FaultKind::GpuLost, "FallenOffBus", "the GPU has fallen off the bus")
}
