//! Merging a new finding into an earlier one of the same fault.

use sickbay_api::Finding;

const MAX_EVIDENCE_LINES: usize = 4;

/// Folds `new` into `known`, where the strongest verdict wins. Returns whether the verdict got stronger.
pub fn absorb(known: &mut Finding, new: Finding) -> bool {
    let stronger = (new.fatal, new.action) > (known.fatal, known.action);
    known.device = known.device.take().or(new.device);
    if stronger {
        known.fatal = new.fatal;
        known.action = new.action;
        known.clears = known.clears.max(new.clears);
        known.description = new.description;
        known.evidence.truncate(MAX_EVIDENCE_LINES - 1);
    }
    for line in new.evidence {
        if known.evidence.len() < MAX_EVIDENCE_LINES && !known.evidence.contains(&line) {
            known.evidence.push(line);
        }
    }
    stronger
}
