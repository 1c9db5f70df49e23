//! A session for a fault: it climbs the policy's ladder until the node passes its tests.

use sickbay_api::{
    Action, ClearRule, Fault, FaultKind,
    policy::{Mode, RepairAction, Step},
    quarantine::{Attempt, AttemptResult},
    text::some_of,
};

use crate::{
    reason::Reason,
    repair::ladder,
    session::{
        plan::{Plan, Planner, condition_stands, standing_faults, trigger_stands},
        stage::Last,
    },
};

pub fn plan(planner: Planner) -> Plan {
    let mode = planner.policy.spec.mode;
    if mode == Mode::Repair || planner.progress.last.is_repaired() {
        return plan_repair(planner);
    }
    let message = format!("{}. The policy's mode is {mode}, so nothing is repaired", planner.target.cause());
    let why = Reason::RepairNotEnabled.because(message);
    planner.needs_person().unwrap_or(Plan::Park(why.hint("Repair the node, then set spec.release to Validate or Now")))
}

/// The plan in mode Repair.
pub fn plan_repair(planner: Planner) -> Plan {
    let Planner { target, assessment, case, progress, .. } = planner;
    if let Some(hold) = planner.needs_person() {
        return hold;
    }
    let stands = trigger_stands(target, assessment, case);
    if progress.last.is_repaired() || (!stands && has_come_back_by_itself(planner)) {
        return Plan::Validate;
    }
    // After a failure the next step is due even if no fault shows.
    let failure = progress.last.failure();
    if failure.is_none() && (planner.ladder().is_empty() || !(stands || retry_stands(planner))) {
        return planner.validate_without_repair();
    }
    let gpus = gpus_to_reset(planner);
    let suffices = |step: &Step| step.action != RepairAction::ResetGpu || gpus.is_some();
    let Some((index, step)) = ladder::untried(planner.ladder(), &progress.tried).find(|(_, step)| suffices(step))
    else {
        return Plan::Hold(match failure {
            Some(why) => why.reason.clone().because(format!("{}, and no repair step is left", why.message)),
            None => Reason::NoSuitableStep.because(format!("no repair step is strong enough for {}", target.cause())),
        });
    };
    let (recent, settings) = (recent_repairs(planner), &planner.policy.spec.repair);
    if recent.len() >= settings.max_attempts as usize {
        let history: Vec<_> = recent.iter().map(|it| format!("{} at {:.0}", it.action, it.started_at)).collect();
        let (count, window, history) = (recent.len(), settings.attempt_window, some_of(&history, 6));
        let message = format!("the node has had {count} repairs within {window}: {history}");
        return Plan::Hold(Reason::TooManyRepairs.because(message));
    }
    planner.repair(index, step.clone(), gpus.filter(|_| step.action == RepairAction::ResetGpu).unwrap_or_default())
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
    (!gpus.is_empty() && !condition_stands(assessment, case)).then_some(gpus)
}

/// The repairs that count against the cap: this session's and those of the node's earlier ones, since the last retry.
fn recent_repairs<'s>(Planner { target, policy, case, progress, .. }: Planner<'s, 's>) -> Vec<&'s Attempt> {
    let mut recent: Vec<&Attempt> = match &progress.retry {
        Some(retry) => {
            let since_retry = |attempt: &&Attempt| Some(&attempt.id) != retry.after_attempt.as_ref();
            case.attempts.iter().rev().take_while(since_retry).collect()
        }
        None => {
            let sessions = target.world.fleet.sessions_on(target.node.name());
            let earlier = sessions.filter(|session| !session.is_open() && session.spec.origin.is_some());
            earlier.flat_map(|session| &session.status).flat_map(|it| &it.repairs).chain(&case.attempts).collect()
        }
    };
    let window_start = policy.spec.repair.attempt_window.before(target.world.now);
    let has_run = |attempt: &Attempt| attempt.result.is_some_and(|result| result != AttemptResult::NotStarted);
    recent.retain(|attempt| has_run(attempt) && attempt.started_at >= window_start);
    recent.sort_by_key(|attempt| attempt.started_at);
    recent
}
