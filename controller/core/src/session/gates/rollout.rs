//! What a rollout's session owes to its rollout, and to faulty nodes.

use kube::ResourceExt;
use sickbay_api::rollout::RolloutPhase;

use super::Applicant;
use crate::{
    reason::{Reason, Why},
    session::stage::{Blocker, Goal, Progress},
};

/// How much of a limit rollouts may use. A quarter stays free, so that a fault need not wait for a reboot to end. A
/// limit of one cannot be shared, and a fault then only goes next.
pub fn share_for_rollouts(limit: usize) -> usize {
    if limit > 1 { limit - limit.div_ceil(4) } else { limit }
}

/// Why the session should leave its node as it found it. `progress` is absent while the node is in service. Once a Job or
/// a reboot has begun, or the node has turned out to be faulty, the session is seen through.
pub fn called_off(applicant: &Applicant, progress: Option<&Progress>) -> Option<Why> {
    let (session, rollouts) = (applicant.target.session, &applicant.target.world.fleet.rollouts);
    let name = session.spec.rollout.as_ref().filter(|_| rollouts.is_synced() && !has_begun(applicant, progress))?;
    let state = match rollouts.get(name).filter(|rollout| rollout.metadata.deletion_timestamp.is_none()) {
        None => "has been deleted",
        Some(rollout) if rollout.spec.abort || rollout.phase() == RolloutPhase::Aborted => "has been aborted",
        Some(rollout) if rollout.phase() != RolloutPhase::Running => "has halted",
        Some(rollout) => {
            let mut turns = rollout.status.iter().flat_map(|status| &status.active);
            (!turns.any(|turn| turn.session == session.name_any())).then_some("no longer wants the node")?
        }
    };
    Some(Reason::RolloutStopped.because(format!("NodeRollout {name} {state}")))
}

fn has_begun(Applicant { case, .. }: &Applicant, progress: Option<&Progress>) -> bool {
    let is_out_for_more = |it: &Progress| it.is_adopted || it.goal == Goal::Validation || it.validations > 0;
    !case.attempts.is_empty()
        || case.failed_at.is_some()
        || progress.is_some_and(|it| is_out_for_more(it) || case.has_real_fault())
}

pub fn blocker(applicant: &Applicant, progress: Option<&Progress>) -> Option<Blocker> {
    let name = applicant.target.session.spec.rollout.as_ref().filter(|_| !has_begun(applicant, progress))?;
    let message = match called_off(applicant, progress) {
        Some(why) => why.message,
        None if applicant.target.world.fleet.rollouts.is_synced() => return None,
        None => format!("NodeRollout {name} has not been read yet"),
    };
    Some(applicant.blocked(Reason::RolloutStopped, message))
}
