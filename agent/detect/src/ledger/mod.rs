//! The node's faults: numbered, merged, bounded, and kept until they are acknowledged.

mod bounds;
pub mod merge;
pub mod probed;
#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sickbay_api::{
    Action, ClearRule, Fault, Finding, NodeHealth, Period, fault::MAX_OCCURRENCES, node_health::NodeHealthStatus,
};

pub use self::bounds::{MAX_ALL_HOLDERS, MAX_FAULTS, MAX_WITH_OWED, Weight};
use crate::kernel::Sighting;

/// One event prints many lines at once; lines closer than this are one occurrence.
pub const OCCURRENCE_GAP: Period = Period::seconds(1);
const CHRONIC_AFTER: Period = Period::minutes(5);
/// An application's fault that comes back after this long is taken to be another application's.
const ANOTHER_APPLICATION_AFTER: Period = Period::minutes(1);

/// How soon a change must reach the disk and the controller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    #[default]
    Nothing,
    /// A fault that has long been recurring did so again. It is saved, and reported within a minute.
    Chronic,
    /// A known fault's count went up, or in a full ledger a new fault replaced one that matters as much.
    Routine,
    Urgent,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ledger {
    pub id: String,
    pub last_sequence: u64,
    pub acknowledged: u64,
    pub dropped: u64,
    pub faults: Vec<Fault>,
}

/// A reboot is often only a part of a cloud's maintenance. So a notice stays, with its number, until the cloud drops it.
fn is_of_boot(fault: &Fault, boot_id: &str) -> bool {
    fault.boot_id == boot_id || is_open_notice(fault)
}

fn is_open_notice(fault: &Fault) -> bool {
    fault.finding.is_notice() && fault.is_active()
}

impl Ledger {
    pub fn record(&mut self, source: &str, seen: impl Into<Sighting>, boot_id: &str, at: Timestamp) -> Urgency {
        let Sighting { finding, count, is_retraction, .. } = seen.into();
        if is_retraction {
            self.retract(&finding, at);
        }
        let sequence = self.next_sequence();
        let same = |fault: &&mut Fault| {
            fault.finding.is_same_fault(&finding) && fault.boot_id == boot_id && fault.source == source
        };
        // A fatal fault that has cleared stays as it was, and is not revived by a lesser one.
        let is_over = |fault: &&mut Fault| fault.finding.fatal && !fault.is_active() && !finding.fatal;
        let Some(known) = self.faults.iter_mut().rev().find(|fault| same(fault) && !is_over(fault)) else {
            let cleared_at = (finding.clears == ClearRule::Immediately).then_some(at);
            // With more faults than fit, they keep replacing each other, and every log line would look like a new
            // fault. Such a replacement is not urgent, or a flood would cost one report for each line.
            let is_crowded = self.is_crowded_for(&finding);
            self.insert(Fault {
                sequence,
                boot_id: boot_id.into(),
                source: source.into(),
                finding,
                count: count.max(1),
                first_seen: at,
                last_seen: at,
                occurrences: vec![at],
                cleared_at,
                holders: None,
            });
            return if is_crowded { Urgency::Routine } else { Urgency::Urgent };
        };
        let was_acknowledged = known.sequence <= self.acknowledged;
        let was_active = known.is_active();
        // Under DRA only a pod that still runs can be named as the GPU's holder, and this one is about to exit.
        let hits_anew = finding.action == Action::RestartApp && at >= ANOTHER_APPLICATION_AFTER.after(known.last_seen);
        if !was_active && !known.finding.fatal && finding.clears == ClearRule::Recheck {
            known.finding = finding.clone();
        }
        let stronger = merge::absorb(&mut known.finding, finding);
        if was_acknowledged {
            known.occurrences.clear();
        }
        // The last one is in the future if the clock was set back while no agent ran.
        let is_apart = |last: &Timestamp| at.duration_since(*last).unsigned_abs() >= OCCURRENCE_GAP.duration();
        if known.occurrences.last().is_none_or(is_apart) {
            if known.occurrences.len() >= MAX_OCCURRENCES {
                known.occurrences.remove(0);
            }
            known.occurrences.push(at);
            if !was_active {
                // They were hit by the last occurrence, and the GPU may have changed hands since.
                known.holders = None;
            }
        }
        // A new number, so that an acknowledgement already on its way cannot cover this recurrence.
        known.sequence = sequence;
        known.count = known.count.saturating_add(count);
        known.last_seen = at;
        known.cleared_at = (known.finding.clears == ClearRule::Immediately).then_some(at);
        let came_back = known.is_active() && !was_active;
        if was_acknowledged || stronger || came_back || hits_anew {
            Urgency::Urgent
        } else if known.occurrences.len() >= MAX_OCCURRENCES && at >= CHRONIC_AFTER.after(known.first_seen) {
            Urgency::Chronic
        } else {
            Urgency::Routine
        }
    }

    /// A request for a reboot stays, since a driver that has merely been reloaded has forgotten why it made it.
    fn retract(&mut self, finding: &Finding, at: Timestamp) {
        let is_retracted = |known: &Finding| known.is_same_fault(finding) && known.clears == ClearRule::GpuReset;
        for fault in self.faults.iter_mut().filter(|fault| is_retracted(&fault.finding)) {
            fault.cleared_at.get_or_insert(at);
        }
    }

    /// Clears the faults of boots other than `boot_id`, and forgets those that nobody still needs.
    pub fn enter_boot(&mut self, boot_id: &str, now: Timestamp) {
        self.faults.retain(|fault| is_of_boot(fault, boot_id) || fault.finding.fatal);
        for fault in self.faults.iter_mut().filter(|fault| !is_of_boot(fault, boot_id)) {
            fault.cleared_at.get_or_insert(now);
        }
        self.forget_settled();
    }

    /// Clears the faults that resetting these GPUs has fixed. One with a sequence above `through` appeared after the
    /// reset began, and stays.
    pub fn gpus_were_reset(&mut self, gpus: &[String], through: u64, now: Timestamp) {
        let card = |address: &String| crate::pci::Address::parse(address).map(crate::pci::Address::card);
        for fault in
            self.faults.iter_mut().filter(|it| it.finding.clears == ClearRule::GpuReset && it.sequence <= through)
        {
            if fault
                .finding
                .pci
                .as_ref()
                .and_then(card)
                .is_some_and(|own| gpus.iter().any(|gpu| card(gpu) == Some(own)))
            {
                fault.cleared_at.get_or_insert(now);
            }
        }
    }

    /// Takes in the NodeHealth's acknowledgement, and its faults too if this ledger is not the one that wrote them.
    pub fn catch_up(&mut self, health: &NodeHealth, boot_id: &str, now: Timestamp) {
        let published = health.status.as_ref();
        if let Some(report) = published.filter(|report| !self.is_source_of(report)) {
            let inherited = Self {
                id: report.ledger.clone(),
                last_sequence: report.last_sequence.max(health.acknowledged()),
                acknowledged: health.acknowledged(),
                dropped: self.dropped,
                faults: report.faults.clone(),
            };
            let own = std::mem::replace(self, inherited);
            own.faults.into_iter().filter(|it| it.sequence > own.acknowledged).for_each(|fault| self.carry_over(fault));
            self.enter_boot(boot_id, now);
            return;
        }
        // An acknowledgement covers only what was published: move anything newer above it.
        let published_through = published.map_or(0, |report| report.last_sequence).max(self.acknowledged);
        self.renumber(published_through, health.spec.acknowledged);
        self.acknowledged = self.acknowledged.max(health.spec.acknowledged);
        self.forget_settled();
    }

    /// For a NodeHealth whose report is another ledger's. None of its faults are taken over, but the controller may
    /// yet acknowledge their numbers, so this ledger's faults must have higher ones.
    pub fn count_on_from(&mut self, health: &NodeHealth) {
        let last_used = health.status.as_ref().map_or(0, |report| report.last_sequence).max(health.acknowledged());
        self.renumber(self.acknowledged, last_used);
    }

    /// Moves the faults with numbers above `after` and up to `through` beyond both, and all faults to come as well.
    fn renumber(&mut self, after: u64, through: u64) {
        self.last_sequence = self.last_sequence.max(through);
        for fault in self.faults.iter_mut().filter(|fault| fault.sequence > after && fault.sequence <= through) {
            self.last_sequence = self.last_sequence.saturating_add(1);
            fault.sequence = self.last_sequence;
        }
    }

    /// The wall clock has been set by this much. Thresholds measure back from the present, so occurrences move with it.
    pub fn follow_clock(&mut self, step: SignedDuration) {
        for time in self.faults.iter_mut().flat_map(|fault| &mut fault.occurrences) {
            *time = time.checked_add(step).unwrap_or(*time);
        }
    }

    /// Whether `report` was made from this ledger. A full disk can leave an older copy of the ledger behind. That copy
    /// has the same ID, but may since have given the report's sequence numbers to other faults.
    fn is_source_of(&self, report: &NodeHealthStatus) -> bool {
        let is_published = |own: &Fault| {
            let stamp = |fault: &Fault| (fault.sequence, fault.count, fault.last_seen);
            report.faults.iter().any(|it| {
                stamp(it) == stamp(own) && it.boot_id == own.boot_id && it.finding.is_same_fault(&own.finding)
            })
        };
        let is_covered = |own: &&Fault| own.sequence > self.acknowledged && own.sequence <= report.last_sequence;
        report.ledger == self.id
            && report.last_sequence <= self.last_sequence
            && self.faults.iter().filter(is_covered).all(is_published)
    }

    /// After the state was lost, adds a fault that was found since to the ledger taken back from the report. The log
    /// was read again from its start, so a fault that the report has already is added only if it has recurred.
    fn carry_over(&mut self, mut fault: Fault) {
        let same = |known: &Fault| is_of_boot(known, &fault.boot_id) && known.finding.is_same_fault(&fault.finding);
        if let Some(index) = self.faults.iter().rposition(same) {
            let known = &self.faults[index];
            // Either sign is enough: the ring buffer may have lost early lines, and the count is then too low.
            let again = fault.count > known.count || fault.last_seen > OCCURRENCE_GAP.after(known.last_seen);
            // A probe's finding that was still open has only been found once more.
            let recurred = match fault.finding.clears {
                ClearRule::Recheck => {
                    !known.is_active() || fault.finding.fatal && Weight::of(&fault.finding) > Weight::of(&known.finding)
                }
                _ => again,
            };
            if !recurred {
                return;
            }
            let known = self.faults.remove(index);
            if known.is_active() {
                fault.holders = known.holders.clone().or(fault.holders);
            }
            // The line that asked for a person may be one that the ring buffer has lost.
            if self.is_owed(&known) {
                merge::absorb(&mut fault.finding, known.finding);
            }
        }
        fault.sequence = self.next_sequence();
        self.insert(fault);
    }

    fn next_sequence(&mut self) -> u64 {
        self.last_sequence = self.last_sequence.saturating_add(1);
        self.last_sequence
    }

    fn insert(&mut self, fault: Fault) {
        self.faults.push(fault);
        self.keep_in_bounds();
    }

    fn forget_settled(&mut self) {
        self.faults.retain(|fault| !fault.finding.fatal || fault.is_active() || fault.sequence > self.acknowledged);
    }
}
