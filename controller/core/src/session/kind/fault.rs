//! A session for a fault: it climbs the policy's ladder until the node passes its tests.

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{
    Action, ClearRule, Fault, FaultKind,
    policy::{Mode, RepairAction, Step},
    quarantine::{Attempt, AttemptResult},
    text::some_of,
};

use crate::{
    fleet::Target,
    reason::{Reason, Why},
    repair::{self, ladder, replace},
    session::{
        case::Case,
        notice,
        plan::{Plan, PlannedRepair, Planner, standing_faults, trigger_stands, trouble_of_node_stands},
        relapse,
        stage::Last,
    },
};

pub fn plan(planner: Planner) -> Plan {
    let mode = planner.policy.spec.mode;
    if mode == Mode::Repair || planner.progress.last.is_repaired() {
        return plan_repair(planner);
    }
    let message = format!("{}. The policy's mode is {mode}, so nothing is repaired", planner.target.cause());
    let hint = format!("Repair the node, then run `sickbay release {}`", planner.target.node.name());
    planner.needs_person().unwrap_or(Plan::Park(Reason::RepairNotEnabled.because(message).hint(hint)))
}

/// The plan in mode Repair.
pub fn plan_repair(planner: Planner) -> Plan {
    let Planner { target, assessment, case, progress, .. } = planner;
    if let Some(plan) =
        for_person_or_platform(planner).or_else(|| notice::plan(planner)).or_else(|| relapse::hold(planner))
    {
        return plan;
    }
    let stands = trigger_stands(target, assessment, case);
    if progress.last.is_repaired() && case.attempts.last().is_some_and(Attempt::has_replaced) {
        return planner.validate_without_repair();
    }
    if progress.last.is_repaired() || (!stands && has_come_back_by_itself(planner)) {
        return Plan::Validate;
    }
    // After a failure the next step is due even if no fault shows.
    let failure = progress.last.failure();
    if failure.is_none() && (planner.ladder().is_empty() || !(stands || retry_stands(planner))) {
        let capped = has_rebooted_itself(planner.target, case).then(|| cap(planner)).flatten();
        return capped.unwrap_or_else(|| planner.validate_without_repair());
    }
    let gpus = gpus_to_reset(planner);
    let suffices = |step: &Step| step.action != RepairAction::ResetGpu || gpus.is_some();
    let mut skipped = Vec::new();
    for (index, step) in ladder::untried(planner.ladder(), &progress.tried).filter(|(_, step)| suffices(step)) {
        if let Some(why) = unavailable(planner, step) {
            skipped.push(why);
            skipped.dedup();
            continue;
        }
        let gpus = gpus.filter(|_| step.action == RepairAction::ResetGpu).unwrap_or_default();
        return match cap(planner).unwrap_or_else(|| take_step(planner, index, step, gpus)) {
            Plan::Repair(planned) => Plan::Repair(Box::new(PlannedRepair { skipped, ..*planned })),
            stop => stop,
        };
    }
    out_of_steps(planner, &skipped.join("; "))
}

/// The plan for faults that no reset or reboot fixes. One that needs a part goes straight to a replacement, if a rule set
/// takes it and the ladder has that step. All others are held for a person.
fn for_person_or_platform(planner: Planner) -> Option<Plan> {
    let hold = planner.needs_person()?;
    let is_matched = |fault: &Fault| planner.assessment.unacknowledged().any(|it| it.sequence == fault.sequence);
    if !planner.owed().any(|fault| fault.finding.action == Action::Replace && is_matched(fault)) {
        return Some(hold);
    }
    let mut untried = ladder::untried(planner.ladder(), &planner.progress.tried);
    let step =
        untried.find(|(_, step)| step.action == RepairAction::ReplaceNode && unavailable(planner, step).is_none());
    Some(
        step.filter(|_| cap(planner).is_none())
            .map_or(hold, |(index, step)| take_step(planner, index, step, Vec::new())),
    )
}

/// Why the step cannot be used, if so.
fn unavailable(planner: Planner, step: &Step) -> Option<String> {
    if step.action != RepairAction::ReplaceNode {
        return repair::unavailable(planner.target.report(), step.action);
    }
    // An edit of the ladder, or a fault of another rule set, could otherwise make the step due again.
    let has_asked = attempts_since_retry(planner).any(|attempt| attempt.replacement.as_ref().is_some_and(|it| it.sent));
    replace::unavailable(planner.target.node).or(has_asked.then(|| "a session asks for only one new machine".into()))
}

fn take_step(planner: Planner, index: usize, step: &Step, gpus: Vec<String>) -> Plan {
    let limit = step.replace.as_ref().and_then(|it| replace::over_daily_limit(planner.target, planner.policy, it));
    limit.map_or_else(|| planner.repair(index, step.clone(), gpus), Plan::Park)
}

/// Latest first.
fn attempts_since_retry<'s>(Planner { case, progress, .. }: Planner<'s, '_>) -> impl Iterator<Item = &'s Attempt> {
    let retried_after = progress.retry.as_ref().and_then(|retry| retry.after_attempt.as_ref());
    case.attempts.iter().rev().take_while(move |attempt| Some(&attempt.id) != retried_after)
}

/// `skipped` says why the steps that are left cannot work, and is empty if none is left.
fn out_of_steps(planner: Planner, skipped: &str) -> Plan {
    let cause = planner.target.cause();
    match planner.progress.last.failure() {
        Some(Why { reason, message, .. }) => {
            let because = if skipped.is_empty() { String::new() } else { format!(", because {skipped}") };
            Plan::Hold(reason.clone().because(format!("{message}, and no repair step is left{because}")))
        }
        None if skipped.is_empty() => {
            Plan::Hold(Reason::NoSuitableStep.because(format!("no repair step is strong enough for {cause}")))
        }
        // Nothing has been tried, so the session goes on by itself once the agent is given what it lacks.
        None => Plan::Park(Reason::RepairUnavailable.because(format!("{skipped}. No other step would fix {cause}"))),
    }
}

/// A hold, if the node has used up `maxAttempts`.
fn cap(planner: Planner) -> Option<Plan> {
    let (recent, settings) = (recent_repairs(planner), &planner.policy.spec.repair);
    let history: Vec<_> = recent.iter().map(|(time, what)| format!("{what} at {time:.0}")).collect();
    let (count, window, history) = (recent.len(), settings.attempt_window, some_of(&history, 6));
    let message = format!("the node has had {count} repairs within {window}: {history}");
    (count >= settings.max_attempts as usize).then(|| Plan::Hold(Reason::TooManyRepairs.because(message)))
}

/// Whether a reboot that the session did not order has done its repair's work, as when a node crashes and comes back.
pub fn has_rebooted_itself(target: Target, case: &Case) -> bool {
    let shows_reboot = |it: &Fault| it.finding.kind == FaultKind::Reboot || target.has_rebooted_since(&it.boot_id);
    let opened_at = target.session.creation_timestamp().map(|time| time.0);
    let last_reboot = target.report().and_then(|report| report.last_reboot.as_ref());
    // A session for a Node condition has no fault to tell its boot by.
    let is_since_opening = case.faults.is_empty() && last_reboot.map(|reboot| reboot.noticed_at) > opened_at;
    case.attempts.is_empty()
        && (case.faults.iter().filter(|it| !it.finding.is_notice()).any(shows_reboot) || is_since_opening)
}

/// Whether a repair failed, and the node has since done what the repair was to make it do. For a fault that is a reboot.
/// A session for a Node condition has no faults, and needs only the condition to be gone.
fn has_come_back_by_itself(planner: Planner) -> bool {
    let Last::RepairFailed { boot_id, .. } = &planner.progress.last else { return false };
    planner.target.has_rebooted_since(boot_id) || planner.case.faults.is_empty()
}

/// A retry asks for a repair even if no fault shows. A reboot by hand since then has granted that.
fn retry_stands(planner: Planner) -> bool {
    let Some(retry) = &planner.progress.retry else { return false };
    let last_reboot = planner.target.report().and_then(|report| report.last_reboot.as_ref());
    match &retry.boot_id {
        Some(boot_id) => !planner.target.has_rebooted_since(boot_id),
        None => last_reboot.is_none_or(|reboot| reboot.noticed_at <= retry.at),
    }
}

/// `None` unless resetting these GPUs would fix everything that is wrong.
fn gpus_to_reset(Planner { target, assessment, case, .. }: Planner) -> Option<Vec<String>> {
    let resettable_gpu = |fault: &Fault| {
        let finding = &fault.finding;
        let is_of_a_gpu = finding.action == Action::ResetGpu || finding.kind == FaultKind::Xid;
        let reset_suffices = finding.action <= Action::ResetGpu && finding.clears <= ClearRule::GpuReset;
        finding.pci.clone().filter(|_| is_of_a_gpu && reset_suffices)
    };
    let mut gpus: Vec<_> =
        standing_faults(target, assessment, case).into_iter().map(resettable_gpu).collect::<Option<_>>()?;
    gpus.sort();
    gpus.dedup();
    (!gpus.is_empty() && !trouble_of_node_stands(assessment, case)).then_some(gpus)
}

/// What counts against the cap, oldest first: this session's repairs and the node's earlier ones, since the last retry.
/// A node that crashes and comes back by itself has had a reboot like any other.
fn recent_repairs(planner: Planner) -> Vec<(Timestamp, &'static str)> {
    let Planner { target, policy, progress, .. } = planner;
    let has_run = |attempt: &&Attempt| attempt.result.is_some_and(|result| result != AttemptResult::NotStarted);
    let entry = |attempt: &Attempt| (attempt.started_at, attempt.action.as_str());
    let mut recent: Vec<_> = attempts_since_retry(planner).filter(has_run).map(entry).collect();
    let sessions = target.world.fleet.sessions_on(target.node.name()).filter(|_| progress.retry.is_none());
    for earlier in sessions.filter(|it| !it.is_open() && it.spec.origin.is_some()).flat_map(|it| &it.status) {
        recent.extend(earlier.repairs.iter().filter(has_run).map(entry));
        recent.extend(earlier.rebooted_itself_at.map(|time| (time, "an unplanned reboot")));
    }
    let window_start = policy.spec.repair.attempt_window.before(target.world.now);
    let replaced_at = replace::machine_since(target.world.fleet, target.node.name());
    recent.retain(|(time, _)| *time >= window_start && Some(*time) > replaced_at);
    recent.sort_unstable();
    recent
}
