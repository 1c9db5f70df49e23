//! What a suspect test or repair step changes in a session's plan. `fleet/suspects.rs` finds the suspects.

use sickbay_api::policy::{RepairAction, Suspect, SuspectKind};

use super::{
    kind::Kind,
    plan::{Plan, Planner},
    stage::Last,
};
use crate::{
    fleet::Fleet,
    reason::{Reason, Why},
};

/// An approval lets a repair go ahead, so it is no way out for a node with no repair left.
fn ways_out(node: &str, next: Option<RepairAction>) -> String {
    let alone = next.map(|_| format!(". To let only this node go on, run `sickbay approve {node}`"));
    format!("Once it is fixed, run `sickbay resume --suspects`{}", alone.unwrap_or_default())
}

/// The figures stay in the policy's status. Here they would rewrite every session at each further failure.
fn waiting_for(Suspect { kind, name, .. }: &Suspect, policy: &str, next: Option<RepairAction>) -> Why {
    let (reason, what) = match kind {
        SuspectKind::Step => (Reason::StepSuspect(next), "repair step"),
        SuspectKind::PlannedReboot => (Reason::StepSuspect(next), "a planned"),
        _ => (Reason::TestSuspect(next), "test"),
    };
    reason.because(format!("{what} {name} fails on node after node of HealthPolicy {policy}, so this node waits"))
}

/// Why a healthy node should not leave service for a planned reboot: it would not get back.
pub fn against_planned_reboot(fleet: &Fleet, policy: &str) -> Option<Why> {
    let matters = |it: &&Suspect| it.kind == SuspectKind::Test || it.name == RepairAction::Reboot.as_str();
    fleet.suspects(policy).iter().find(matters).map(|suspect| waiting_for(suspect, policy, None))
}

/// A failure that happens everywhere says nothing about this node, so no repair follows from it.
pub fn restrain(planner: Planner, kind: Kind, plan: Plan) -> Plan {
    let (progress, suspects) = (planner.progress, planner.target.world.fleet.suspects(&planner.policy.name));
    let next = plan.step().map(|step| step.action);
    // A rollout stops by its own budget, and a person who resumes it means its canary to go ahead.
    if planner.target.session.spec.rollout.is_some() || (next.is_some() && next == progress.approved) {
        return plan;
    }
    let find = |kind, name: &str| suspects.iter().find(|suspect| suspect.kind == kind && suspect.name == name);
    let node = planner.target.node.name();
    let park = |suspect| Plan::Park(waiting_for(suspect, &planner.policy.name, next).hint(ways_out(node, next)));
    if let (Last::ValidationFailed(_), Some(test)) = (&progress.last, &progress.failed_test) {
        match find(SuspectKind::Test, &test.name) {
            Some(suspect) => return park(suspect),
            None if test.doubted => return planner.validate_without_repair(),
            None => {}
        }
    }
    let Some(action) = next else { return plan };
    // A healthy node that is rebooted now could not be shown healthy again. A drill is how a person tries the test.
    let doubt = suspects.iter().find(|it| matches!(it.kind, SuspectKind::Test | SuspectKind::PlannedReboot));
    if let Some(suspect) = doubt.filter(|_| kind == Kind::Maintenance { reboots: true }) {
        return park(suspect);
    }
    let failed = planner.case.attempts.last().filter(|_| matches!(progress.last, Last::RepairFailed { .. }));
    let mut involved = failed.map(|attempt| attempt.action).into_iter().chain([action]);
    match involved.find_map(|action| find(SuspectKind::Step, action.as_str())) {
        Some(suspect) => park(suspect),
        None => plan,
    }
}
