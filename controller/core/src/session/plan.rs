//! What an isolated session should do next. It is worked out afresh each time, so it follows new faults and edits of the
//! policy. Each kind of session has its own plan; this is what they share.

use std::cmp::Reverse;

use sickbay_api::{
    Action, ClearRule, Fault,
    policy::{RepairAction, Step},
    quarantine::TriedStep,
    text::some_of,
};

use super::{case::Case, coverage, stage::Progress};
use crate::{
    fleet::Target,
    policy::Policy,
    reason::{Reason, Why, quoted},
    repair::{self, ladder},
    trigger::Assessment,
    validation::needs_gpus,
};

#[derive(Debug)]
pub enum Plan {
    /// Drain, and then try this step.
    Repair(Box<PlannedRepair>),
    Validate,
    DrainAndValidate,
    /// Drain, and then leave the node to a person.
    Maintain,
    /// Drain, and then choose again: before a hold for a part, or a wait for the node to be idle.
    Vacate,
    /// Stop until a person says how to go on.
    Hold(Why),
    /// Stop for as long as the cause lasts.
    Park(Why),
}

#[derive(Debug)]
pub struct PlannedRepair {
    /// The step's place in the ladder.
    pub index: usize,
    pub step: Step,
    pub remembered: TriedStep,
    /// For a reset.
    pub gpus: Vec<String>,
    /// Why each earlier step that would have done was passed over.
    pub skipped: Vec<String>,
}

impl Plan {
    /// `message`, followed by the steps that are skipped.
    pub fn with_skipped(&self, message: &str) -> String {
        match self {
            Self::Repair(repair) if !repair.skipped.is_empty() => {
                format!("{message}. The ladder skips to {}, because {}", repair.step.action, repair.skipped.join("; "))
            }
            _ => message.into(),
        }
    }

    pub fn step(&self) -> Option<&Step> {
        if let Self::Repair(repair) = self { Some(&repair.step) } else { None }
    }
}

#[derive(Clone, Copy)]
pub struct Planner<'s, 'a> {
    pub target: Target<'a>,
    pub policy: &'a Policy,
    pub assessment: &'s Assessment<'a>,
    pub case: &'s Case,
    pub progress: &'s Progress,
}

impl<'a> Planner<'_, 'a> {
    /// The steps of the session's rule set.
    pub fn ladder(&self) -> &'a [Step] {
        self.policy.steps(&self.case.rule_set)
    }

    /// A node that needs no repair is drained only if a test needs its GPUs.
    pub fn validate_without_repair(&self) -> Plan {
        if !self.progress.is_drained && self.case.tests(self.policy).any(needs_gpus) {
            Plan::DrainAndValidate
        } else {
            Plan::Validate
        }
    }

    pub fn repair(&self, index: usize, step: Step, gpus: Vec<String>) -> Plan {
        if self.target.report().is_none_or(|report| report.boot_id.is_empty()) {
            let message = "the node's agent has never reported, so no repair could be proved. Run the agent there";
            return Plan::Park(Reason::AgentMissing.because(message));
        }
        if let Some(why) = repair::unavailable(self.target.report(), step.action) {
            return Plan::Park(Reason::RepairUnavailable.because(why));
        }
        let remembered = ladder::remember(&step, self.ladder().get(index + 1..).unwrap_or_default());
        Plan::Repair(Box::new(PlannedRepair { index, step, remembered, gpus, skipped: Vec::new() }))
    }

    /// The faults that no reset or reboot fixes, and that no person has answered.
    pub fn owed(&self) -> impl Iterator<Item = &'a Fault> {
        coverage::unanswered(self.target).filter(|it| it.sequence > self.progress.answered)
    }

    /// A hold for those faults, if there are any. It names each, since a person's next request covers them all.
    pub fn needs_person(&self) -> Option<Plan> {
        let mut owed: Vec<_> = self.owed().map(|fault| &fault.finding).collect();
        owed.sort_by_key(|finding| Reverse(finding.action));
        let all = some_of(&owed.iter().map(|finding| quoted(&finding.to_string())).collect::<Vec<_>>(), 3);
        let failure = self.progress.last.failure();
        let no_machine = failure.filter(|why| matches!(why.reason, Reason::RepairEnded(RepairAction::ReplaceNode, _)));
        let preamble = no_machine.map(|why| format!("{}, so ", quoted(&why.message))).unwrap_or_default();
        Some(Plan::Hold(match owed.first()?.action {
            Action::Replace => Reason::NeedsPart.because(format!("{preamble}a part must be replaced: {all}")),
            _ => Reason::NeedsInspection
                .because(format!("a person must inspect the node, since no reset fixes this: {all}")),
        }))
    }
}

/// The session's faults that no reboot or recheck has overtaken.
pub fn standing_faults<'a>(target: Target<'a>, assessment: &Assessment, case: &Case) -> Vec<&'a Fault> {
    let Some(report) = target.report() else { return Vec::new() };
    let stands = |fault: &&Fault| {
        let is_event = fault.finding.clears == ClearRule::Immediately && fault.boot_id == report.boot_id;
        let matches = assessment.unacknowledged().any(|found| found.sequence == fault.sequence);
        let is_recorded = case.faults.iter().any(|known| known.finding.is_same_fault(&fault.finding));
        (matches && is_event) || (fault.is_active() && (matches || is_recorded))
    };
    report.faults.iter().filter(stands).collect()
}

/// Whether a Node condition or a failed test stands, neither of which names a device. The condition that opened the
/// session counts at once if it comes back. Any other must last first.
pub fn trouble_of_node_stands(assessment: &Assessment, case: &Case) -> bool {
    assessment.conditions.iter().any(|found| found.has_lasted || found.rules.name == case.rule_set)
        || assessment.failed_tests.iter().any(|found| found.is_of_this_boot)
}

/// Whether what the session was opened for still shows.
pub fn trigger_stands(target: Target, assessment: &Assessment, case: &Case) -> bool {
    trouble_of_node_stands(assessment, case) || !standing_faults(target, assessment, case).is_empty()
}
