//! Maintenance: the node is drained for a person, or rebooted and tested for them.

use sickbay_api::{
    Taint,
    policy::{RepairAction, Step},
};

use super::Kind;
use crate::{
    reason::Reason,
    session::{
        facts::Facts,
        plan::{Plan, Planner},
        stage::{Last, Stage, Work},
        state::Session,
    },
};

pub fn taint() -> Taint {
    Taint { value: "maintenance".into(), ..Taint::default() }
}

pub fn plan(planner: Planner, reboots: bool) -> Plan {
    let last = &planner.progress.last;
    if !reboots {
        return Plan::Maintain;
    }
    // A fault that needs a person leaves the reboot as it was asked for, and stops whatever would follow.
    if let Some(hold) = planner.needs_person().filter(|_| !matches!(last, Last::NothingYet)) {
        return hold;
    }
    let has_tried = |action| planner.progress.tried.iter().any(|step| step.action == action);
    let job = planner.target.session.spec.job.as_deref();
    if last.is_repaired() && (job.is_none() || has_tried(RepairAction::Reboot)) {
        return Plan::Validate;
    }
    if let Some(failure) = last.failure() {
        return Plan::Hold(failure.clone());
    }
    if let Some(name) = job.filter(|_| !has_tried(RepairAction::Job)) {
        return match planner.policy.rollout_job(name) {
            Ok(step) => planner.repair(0, step, Vec::new()),
            Err(lack) => Plan::Park(Reason::UnknownJob.because(lack)),
        };
    }
    let configured = planner.policy.spec.repair.steps.iter().find(|step| step.action == RepairAction::Reboot);
    let step = configured.cloned().unwrap_or_else(|| Step::new(RepairAction::Reboot));
    planner.repair(0, Step { needs_approval: false, ..step }, Vec::new())
}

/// Notes when a planned reboot first fails to get its node back without a person.
pub fn record_failure(Session { case, stage, .. }: &mut Session, facts: &Facts) {
    if let (Kind::Maintenance { reboots: true }, Stage::Isolated(isolated, work)) = (facts.kind, stage)
        && (matches!(work, Work::Held) || isolated.progress.last.failure().is_some())
    {
        case.failed_at.get_or_insert(facts.target.world.now);
    }
}
