//! Errors in the host's memory: EDAC, and the pages that the kernel takes out of use.

use sickbay_api::{FaultKind, Finding};

use super::{Sighting, contains_any, hex, split_number, starts_with_any};
use crate::{text::cut, verdict::*};

#[derive(Default)]
pub struct Errors {
    /// One bad page gives several lines.
    last_page: Option<u64>,
}

impl Errors {
    pub fn read(&mut self, message: &str) -> Option<Sighting> {
        if message.starts_with("mce: Uncorrected hardware memory error") {
            return Some(uncorrected().into());
        }
        let Some((page, finding)) = poisoned_page(message) else { return edac(message) };
        Some(Sighting::counted(finding, (self.last_page.replace(page) != Some(page)).into()))
    }
}

fn uncorrected() -> Finding {
    REBOOT.event(FaultKind::Memory, "Uncorrected", "the host's memory had an uncorrected error")
}

/// `EDAC MCn: COUNT CE|UE WHAT on LABEL (WHERE)`, or before Linux 3.6 `EDAC MCn: CE|UE WHERE`.
fn edac(message: &str) -> Option<Sighting> {
    let (controller, rest) = split_number(message.strip_prefix("EDAC MC")?)?;
    let rest = rest.strip_prefix(": ")?;
    let (count, rest) = split_number(rest).map_or((1, rest), |(count, rest)| (count, rest.trim_start()));
    let (severity, rest) = rest.split_once(' ')?;
    let label = rest.strip_prefix("on ").or_else(|| Some(cut(rest, " on ")?.1));
    let label = label.map(|label| cut(label, " (").map_or(label, |(label, _)| label));
    // A process's name can spell all up to a label, so the label alone proves nothing.
    if !contains_any(rest, &["page:0x", " error on "])
        && !starts_with_any(rest, &["page 0x", "row ", "- no information"])
    {
        return None;
    }
    let finding = match severity {
        "CE" => NOTE.event(FaultKind::Memory, "Corrected", "the host's memory corrected an error"),
        "UE" => uncorrected(),
        _ => return None,
    };
    Some(Sighting::counted(finding.on(label.unwrap_or(&format!("mc{controller}"))), count.into()))
}

fn poisoned_page(message: &str) -> Option<(u64, Finding)> {
    let rest = message.strip_prefix("Memory failure: 0x").or_else(|| message.strip_prefix("MCE 0x"))?;
    let (page, text) = rest.split_once(": ")?;
    let outcome = text.starts_with("recovery action for ");
    let finding = if outcome && text.trim_end().ends_with(": Failed") {
        REBOOT.event(FaultKind::Memory, "PoisonedPage", "a page of bad memory could not be taken out of use")
    } else if message.starts_with("Memory") || starts_with_any(text, &["recovery action for ", "Killing "]) {
        NOTE.event(FaultKind::Memory, "PoisonedPage", "the kernel marked a page of memory as bad")
    } else {
        return None;
    };
    Some((hex(page)?, finding))
}
