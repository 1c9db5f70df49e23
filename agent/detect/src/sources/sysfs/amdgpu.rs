//! The error counters and bad pages of AMD's GPUs, from the driver's `ras` directory.
//!
//! The links between GPUs are its block `xgmi_wafl`. The file `xgmi_error` is left alone: a read clears it for every
//! other tool, and on some GPUs makes the kernel log an error.

use std::{collections::BTreeMap, fs, path::Path, time::Instant};

use sickbay_api::{Action, FaultKind};

use super::{Reader, averaging_time, list, pci, text};
use crate::{
    hardware::GPU,
    observation::Observation,
    pci::Address,
    rate::{CORRECTED_RATE, Counters, XGMI_CORRECTED_RATE},
    sources::setup::Setup,
    survey::Survey,
    verdict::*,
};

const REBOOT_LATER: Verdict = Verdict { fatal: false, action: Action::Reboot };

/// One part of a GPU, with its errors since the driver was loaded.
struct Block {
    /// The GPU's address and the file's name.
    name: String,
    uncorrected: u64,
    corrected: u64,
}

/// The reasons and words for a group of blocks.
struct Part {
    is_xgmi: bool,
    uncorrected: &'static str,
    corrected: &'static str,
    name: &'static str,
}

const PARTS: [Part; 2] = [
    Part { is_xgmi: false, uncorrected: "UncorrectedCount", corrected: CORRECTED_RATE, name: "a GPU" },
    Part { is_xgmi: true, uncorrected: "XgmiUncorrectedCount", corrected: XGMI_CORRECTED_RATE, name: "an XGMI link" },
];

pub struct Amdgpu {
    setup: Setup,
    corrected: Counters,
    /// The lowest count of uncorrected errors that each block has shown. Those came before we watched, and the GPU
    /// may have been recovered since. The kernel's log tells of them.
    lowest: BTreeMap<String, u64>,
}

impl Amdgpu {
    pub fn new(setup: &Setup) -> Self {
        let corrected = Counters::new(setup.config.hardware.corrected_gpu_errors, averaging_time(setup));
        Self { setup: setup.clone(), corrected, lowest: BTreeMap::new() }
    }

    fn count_errors(&mut self, address: Address, blocks: &[Block], part: &Part, survey: &mut Survey) {
        let blocks: Vec<_> = blocks.iter().filter(|block| block.name.contains("xgmi") == part.is_xgmi).collect();
        if blocks.is_empty() {
            return;
        }
        let description = format!("{} is correcting errors at a high rate", part.name);
        let finding = self.corrected.verdict().condition(FaultKind::Amdgpu, part.corrected, &description).at(address);
        let counts =
            blocks.iter().map(|block| (format!("the count of corrected errors in {}", block.name), block.corrected));
        self.corrected.judge_each(counts, Instant::now(), &finding, survey);

        // Not checked while a count stands, or a restart of the agent would turn a new error into an old one.
        if blocks.iter().all(|block| block.uncorrected == 0) {
            survey.check(part.uncorrected, address);
        }
        for Block { name, uncorrected, .. } in blocks {
            let lowest = self.lowest.entry(name.clone()).or_insert(*uncorrected);
            *lowest = *uncorrected.min(lowest);
            let verdict = match *uncorrected {
                0 => continue,
                count if count > *lowest => REBOOT,
                _ => REBOOT_LATER,
            };
            let description = format!("{} has had an uncorrected error", part.name);
            let finding = verdict.condition(FaultKind::Amdgpu, part.uncorrected, &description);
            survey.find(
                finding.at(address).shown_by(&format!("the count of uncorrected errors in {name} is {uncorrected}")),
            );
        }
    }
}

impl Reader for Amdgpu {
    fn read(&mut self) -> Observation {
        let mut gpus = pci::functions(&self.setup.host).unwrap_or_default();
        gpus.retain(|it| it.kind == GPU && it.vendor == pci::AMD && !it.is_for_guest());
        gpus.retain(|it| !self.setup.config.hardware.ignores(&it.address.to_string()));
        if gpus.is_empty() {
            return Observation::Survey(Survey::absent("there is no AMD GPU"));
        }
        let (mut survey, mut has_counters) = (Survey::available(), false);
        for address in gpus.iter().map(|gpu| gpu.address) {
            let device = self.setup.host.path(pci::DEVICES).join(address.to_string());
            let mut files = list(&device.join("ras")).unwrap_or_default();
            // Newer GPUs report through the ACA, under other names and in the same form.
            files.retain(|(name, _)| name.ends_with("_err_count") || name.starts_with("aca_"));
            has_counters |= !files.is_empty();
            // The driver reads the hardware without waking it first.
            let is_asleep = text(device.join("power/runtime_status")).is_some_and(|it| it.starts_with("suspend"));
            if files.is_empty() || is_asleep {
                continue;
            }
            let blocks: Vec<_> = files.iter().filter_map(|(name, path)| block(address, name, path)).collect();
            let mut own = Survey::available();
            PARTS.iter().for_each(|part| self.count_errors(address, &blocks, part, &mut own));
            survey.found.append(&mut own.found);
            // A counter that cannot be read, as during a reset, may be the one that showed a fault.
            if blocks.len() == files.len() {
                survey.checked.append(&mut own.checked);
            } else if blocks.is_empty() {
                survey.lack(&format!("the error counters of {address} cannot be read"));
            }
            count_bad_pages(address, &device, &mut survey);
        }
        Observation::Survey(if has_counters { survey } else { Survey::unavailable("no AMD GPU has error counters") })
    }
}

fn block(address: Address, file: &str, path: &Path) -> Option<Block> {
    let text = text(path.into())?;
    let count = |label: &str| text.lines().find_map(|line| line.strip_prefix(label)?.trim().parse().ok());
    Some(Block { name: format!("{address}/ras/{file}"), uncorrected: count("ue:")?, corrected: count("ce:")? })
}

/// The list is kept in the GPU for its lifetime, so it is never fatal. The driver logs when it has grown too long.
fn count_bad_pages(address: Address, device: &Path, survey: &mut Survey) {
    let Ok(pages) = fs::read_to_string(device.join("ras/gpu_vram_bad_pages")) else { return };
    for (flag, reason, verdict, description) in [
        (": R", "RetiredPages", NOTE, "a GPU has retired bad pages of its memory"),
        (": P", "RetirementPending", REBOOT_LATER, "bad pages of a GPU's memory are still in use"),
        (": F", "RetirementFailed", INSPECT_LATER, "bad pages of a GPU's memory could not be retired"),
    ] {
        survey.check(reason, address);
        let count = pages.lines().filter(|line| line.ends_with(flag)).count();
        if count > 0 {
            let evidence = format!("{count} of the {} pages in ras/gpu_vram_bad_pages", pages.lines().count());
            survey.find(verdict.condition(FaultKind::Amdgpu, reason, description).at(address).shown_by(&evidence));
        }
    }
}
