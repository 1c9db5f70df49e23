//! When to ask the kubelet who holds a faulty GPU, and what its answer means for each fault.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use sickbay_api::{Fault, Finding, NodeHealth, Period, workload::Holder};
use sickbay_detect::{NodeState, Round, Urgency};

use super::event::{Log, Now};
use crate::kubelet::Allocation;

/// How long a report waits for the kubelet. A later answer goes into the next report.
const REPORT_WAITS: Duration = Duration::from_millis(300);
/// The least time between two questions, since the kubelet's other clients share its rate limit with us. A new fatal fault
/// is exempt.
const PAUSE: Duration = Duration::from_millis(100);
/// A fault that is older than this when the agent finds it, as in a log from before its start, names no holders. The
/// GPU may have changed hands since.
const RECENT: Period = Period::seconds(15);

/// One occurrence of a fault.
#[derive(Clone)]
struct Occurrence {
    finding: Finding,
    at: Timestamp,
}

impl Occurrence {
    fn is_latest_of(&self, fault: &Fault) -> bool {
        fault.occurrences.last() == Some(&self.at) && fault.finding.is_same_fault(&self.finding)
    }
}

#[derive(Default)]
pub struct Holders {
    /// What the question that is on its way was asked for.
    asking: Option<Vec<Occurrence>>,
    /// The recent occurrences that have had their question, answered or not.
    asked: Vec<Occurrence>,
    asked_at: Option<Instant>,
    /// The round of reading that the lists were last brought up to date for.
    round: Round,
    /// When to put a question that has to wait for the [`PAUSE`].
    pub due: Option<Instant>,
    /// No report is sent before this.
    pub awaited_until: Option<Instant>,
    last_report: Option<Arc<NodeHealth>>,
    last_problem: Option<String>,
}

impl Holders {
    /// Whether to ask now. That is when a GPU's fault has occurred, or when the controller wants a fresh report while
    /// one is active: a pod may have been given the GPU before the node was isolated.
    pub fn should_ask(&mut self, node: &NodeState, round: Round, now: Now) -> bool {
        let is_recent = |at: Timestamp| now.wall <= RECENT.after(at);
        self.asked.retain(|occurrence| is_recent(occurrence.at));
        let unasked = |fault: &Fault| {
            let at = fault.occurrences.last().copied().filter(|at| is_recent(*at))?;
            let is_wanted = fault.boot_id == node.boot_id
                && (fault.is_active() || fault.holders.is_none())
                && !self.asked.iter().any(|occurrence| occurrence.is_latest_of(fault))
                && node.hardware.gpu_of(&fault.finding).is_some();
            is_wanted.then(|| Occurrence { finding: fault.finding.clone(), at })
        };
        let new: Vec<_> = node.ledger.faults.iter().filter_map(unasked).collect();
        self.due = None;
        if new.is_empty() && (self.round == round || !node.ledger.faults.iter().any(is_followed)) {
            self.round = round;
            self.awaited_until = self.awaited_until.filter(|_| self.asking.is_some());
            return false;
        }
        // Further faults do not extend the wait, or a flood would hold the report back for good.
        self.awaited_until.get_or_insert(now.monotonic + REPORT_WAITS);
        if self.asking.is_some() {
            return false;
        }
        // In a flood the harmless faults keep the pause running, and a new fatal one must not wait behind them.
        let is_pressing = node.ledger.faults.iter().any(|fault| {
            fault.finding.fatal && fault.occurrences.len() == 1 && new.iter().any(|it| it.is_latest_of(fault))
        });
        self.due = self.asked_at.map(|last| last + PAUSE).filter(|due| *due > now.monotonic && !is_pressing);
        if self.due.is_some() {
            return false;
        }
        // Every event searches this list, and a flood would add to it each second for each fault.
        self.asked.retain(|occurrence| node.ledger.faults.iter().any(|fault| occurrence.is_latest_of(fault)));
        self.asked.extend(new.iter().cloned());
        (self.asking, self.asked_at, self.round) = (Some(new), Some(now.monotonic), round);
        true
    }

    pub fn report_sent(&mut self, report: &Arc<NodeHealth>) {
        (self.awaited_until, self.last_report) = (None, Some(report.clone()));
    }

    /// Returns how soon to save and report what has changed, and a line for the log if there is a new problem.
    pub fn take_answer(
        &mut self,
        node: &mut NodeState,
        answer: Result<Vec<Allocation>, String>,
    ) -> (Urgency, Option<Log>) {
        let asked_for = self.asking.take().unwrap_or_default();
        let allocations = match answer {
            Ok(allocations) => allocations,
            Err(problem) => return (Urgency::Nothing, self.note(Some(problem))),
        };
        let before: Vec<_> = node.ledger.faults.iter().map(|fault| fault.holders.clone()).collect();
        let mut problem = None;
        for fault in &mut node.ledger.faults {
            let is_wanted = is_followed(fault) || asked_for.iter().any(|occurrence| occurrence.is_latest_of(fault));
            let Some(gpu) = node.hardware.gpu_of(&fault.finding).filter(|_| is_wanted) else { continue };
            let mut holders: BTreeSet<Holder> = fault.holders.iter().flatten().cloned().collect();
            holders.extend(
                allocations.iter().filter(|it| gpu.includes(&it.device) == Some(true)).map(|it| it.holder.clone()),
            );
            let doubt =
                allocations.iter().find(|it| !holders.contains(&it.holder) && gpu.includes(&it.device).is_none());
            if let Some(Allocation { device, .. }) = doubt {
                problem =
                    Some(format!("it is not known which GPU the {:?} device {:?} is", device.resource, device.id));
            }
            fault.holders = doubt.is_none().then(|| Vec::from_iter(holders));
        }
        node.ledger.keep_holders_in_bounds();
        let changed = node.ledger.faults.iter().zip(before).filter(|(fault, before)| fault.holders != *before);
        let urgency = changed.map(|(fault, _)| self.urgency_of(fault)).max().unwrap_or_default();
        (urgency, self.note(problem))
    }

    /// A flood of one pod's Xids must not cost a report each, so only a change of pods is urgent for a harmless fault.
    /// One that has not been reported yet already has its report coming.
    fn urgency_of(&self, fault: &Fault) -> Urgency {
        let mut reported = self.last_report.iter().flat_map(|health| &health.status).flat_map(|report| &report.faults);
        match reported.rfind(|it| it.boot_id == fault.boot_id && it.finding.is_same_fault(&fault.finding)) {
            _ if fault.finding.fatal && fault.is_active() => Urgency::Urgent,
            Some(reported) if reported.holders != fault.holders => Urgency::Urgent,
            _ => Urgency::Chronic,
        }
    }

    fn note(&mut self, problem: Option<String>) -> Option<Log> {
        let is_new = std::mem::replace(&mut self.last_problem, problem.clone()) != problem;
        problem.filter(|_| is_new).map(Log::HoldersUnknown)
    }
}

/// Whether its list is kept up to date. A list that could not be made when the fault came is not begun later, since it
/// would lack the pods that have died of the fault.
fn is_followed(fault: &Fault) -> bool {
    fault.is_active() && fault.holders.is_some()
}
