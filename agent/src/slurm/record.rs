//! What the agent remembers of its repairs under Slurm, and what the node's own faults and boots do to that. No I/O.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sickbay_api::{Action, Fault};
use sickbay_detect::{Ledger, NodeState, Slurm};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    /// When each recent attempt began. They outlive their repair, so that a node which keeps coming back is held.
    pub attempts: Vec<Timestamp>,
    pub repair: Option<Repair>,
}

/// From a fatal fault until the node is back in service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Repair {
    pub stage: Stage,
    /// The worst fault, and its action.
    pub cause: String,
    pub action: Action,
    pub failed_tests: Option<FailedTests>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedTests {
    /// They are not run again in this boot.
    pub boot_id: String,
    pub why: String,
}

/// An attempt is counted each time that the repair leaves `Draining` for `Rebooting` or `Settling`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all_fields = "camelCase")]
pub enum Stage {
    /// Not drained by us: `maxOut` is used up, or someone else has the node.
    Pending,
    /// Until the jobs have ended, and the node may reboot if it has to.
    Draining,
    /// Saved before the reboot is asked for, so that no later process asks again. Only another boot ID ends it well.
    Rebooting { boot_id: String },
    /// Until the node has been clean for long enough.
    Settling,
    /// A fault with a number above `faults_through` voids the tests.
    Testing { boot_id: String, faults_through: u64 },
    /// Saved before the resume, so that a later process does not drain the node again for finding it in service.
    Resuming { boot_id: String, faults_through: u64 },
    /// `shown_through` is the last fault from before Slurm last showed this hold. A person's request covers no later one.
    Held { why: String, shown_through: Option<u64> },
}

impl Stage {
    pub fn held(why: impl Into<String>) -> Self {
        Self::Held { why: why.into(), shown_through: None }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Pending => "Pending",
            Self::Draining => "Draining",
            Self::Rebooting { .. } => "Rebooting",
            Self::Settling => "Settling",
            Self::Testing { .. } => "Testing",
            Self::Resuming { .. } => "Resuming",
            Self::Held { .. } => "Held",
        }
    }
}

impl Record {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Makes the changes that need no look at Slurm.
    pub fn follow(&mut self, node: &NodeState, config: &Slurm, now: Timestamp) {
        let worst = fatal(&node.ledger).max_by_key(|fault| (fault.finding.action, fault.is_active()));
        if worst.is_some() && self.repair.is_none() {
            // Only here do attempts expire, or a slow repair would never run out of them.
            self.attempts.retain(|began| *began > config.attempts_within.before(now));
            self.repair = Some(Repair::new(Stage::Pending, String::new()));
        }
        let Some(repair) = &mut self.repair else { return };
        let was_draining = repair.stage == Stage::Draining;
        if matches!(&repair.stage, Stage::Rebooting { boot_id } if *boot_id != node.boot_id) {
            repair.stage = Stage::Settling;
        }
        match &repair.stage {
            Stage::Testing { boot_id, .. } | Stage::Resuming { boot_id, .. } if *boot_id != node.boot_id => {
                repair.fail_tests(boot_id.clone(), "the node rebooted during its tests".into());
            }
            Stage::Testing { faults_through, .. } | Stage::Resuming { faults_through, .. }
                if fatal(&node.ledger).any(|it| it.sequence > *faults_through) =>
            {
                repair.stage = Stage::Draining;
            }
            Stage::Settling | Stage::Testing { .. } | Stage::Resuming { .. } if has_active_fault(node) => {
                repair.stage = Stage::Draining
            }
            _ => {}
        }
        // Each new cause costs a save and a write to Slurm, so in a flood of faults only a graver one takes its place.
        let starts_over = !was_draining && repair.stage == Stage::Draining;
        if let Some(Fault { finding, .. }) = worst.filter(|it| starts_over || it.finding.action > repair.action) {
            (repair.cause, repair.action) = (finding.to_string(), finding.action);
        }
        match (&mut repair.stage, call_for_a_person(node)) {
            (Stage::Pending | Stage::Rebooting { .. }, _) => {}
            (Stage::Held { why, .. }, Some(call)) => *why = call.into(),
            (stage, Some(call)) => *stage = Stage::held(call),
            (stage @ Stage::Draining, None) if self.attempts.len() >= config.max_attempts.get() => {
                let (count, within) = (self.attempts.len(), config.attempts_within);
                *stage = Stage::held(format!("gave up after attempt {count} within {within}"));
            }
            _ => {}
        }
    }
}

impl Repair {
    /// Any fatal fault in the ledger takes the place of `cause`.
    pub fn new(stage: Stage, cause: String) -> Self {
        Self { stage, cause, action: Action::None, failed_tests: None }
    }

    pub fn fail_tests(&mut self, boot_id: String, why: String) {
        (self.stage, self.failed_tests) = (Stage::Draining, Some(FailedTests { boot_id, why }));
    }

    pub fn needs_reboot(&self, node: &NodeState) -> bool {
        has_active_fault(node) || self.failed_tests.as_ref().is_some_and(|it| it.boot_id == node.boot_id)
    }

    /// What is wrong with the node, in one line.
    pub fn trouble(&self) -> String {
        match &self.failed_tests {
            Some(failed) => format!("{}, after {}", failed.why, self.cause),
            None => self.cause.clone(),
        }
    }
}

pub fn fatal(ledger: &Ledger) -> impl Iterator<Item = &Fault> {
    ledger.faults.iter().filter(|fault| fault.finding.fatal)
}

pub fn has_active_fault(node: &NodeState) -> bool {
    fatal(&node.ledger).any(Fault::is_active)
}

/// A reboot clears such a fault without fixing it, so one that has cleared still counts.
pub fn call_for_a_person(node: &NodeState) -> Option<&'static str> {
    match fatal(&node.ledger).map(|fault| fault.finding.action).max()? {
        Action::Replace => Some("a part must be replaced"),
        action => (action >= Action::Inspect).then_some("needs an inspection"),
    }
}

/// Forgets the fatal faults up to this number that have cleared. One that is active stays, whoever asks.
pub fn dismiss(ledger: &mut Ledger, through: u64) {
    ledger.faults.retain(|fault| !fault.finding.fatal || fault.is_active() || fault.sequence > through);
}
