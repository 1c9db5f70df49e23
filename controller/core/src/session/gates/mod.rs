//! What may stop a session from isolating its node, or from disrupting it. Nothing here stops a recovery.

mod applicant;
mod budget;
mod gang;
mod queue;
mod rollout;

pub use applicant::Applicant;
pub use budget::is_in_the_way;
use jiff::Timestamp;
pub use rollout::{called_off, share_for_rollouts};
use sickbay_api::{
    Period,
    keys::{EXCLUDE_LABEL, SILENCE_ANNOTATION},
    policy::{Mode, Step},
    quarantine::Gpu,
    silence::Silence,
};

use super::stage::{Blocker, Isolated};
use crate::{
    fleet::{Pause, World},
    gpu_operator::{operands, upgrade},
    isolation::{Marks, daemon_sets},
    policy::window::{self, Opening},
    reason::Reason,
};

const AT_ONCE: Period = Period::seconds(0);

/// `lone` is the GPU, if only that is to be taken out.
pub fn before_isolation(applicant: &Applicant, lone: Option<&Gpu>) -> Option<Blocker> {
    hands_off(applicant)
        .or_else(|| rollout::blocker(applicant, None))
        .or_else(|| silence(applicant))
        .or_else(|| pause(applicant, |pause| !pause.allows_isolation))
        .or_else(|| lone.map_or_else(|| budget::quarantine(applicant), |gpu| budget::gpus(applicant, gpu)))
        // This comes last, because waiting here asks the agent for a report.
        .or_else(|| old_report(applicant).filter(|_| !applicant.is_automatic))
}

/// `step` is absent when the node is only to be drained.
pub fn before_disruption(applicant: &Applicant, isolated: &Isolated, step: Option<&Step>) -> Option<Blocker> {
    hands_off(applicant)
        .or_else(|| rollout::blocker(applicant, Some(&isolated.progress)))
        .or_else(|| outranked(applicant))
        .or_else(|| pause(applicant, |_| true))
        .or_else(|| silence(applicant))
        .or_else(|| storm(applicant))
        .or_else(|| old_report(applicant))
        .or_else(|| step.and_then(|_| shut_out(applicant, &isolated.marks)))
        .or_else(|| driver_upgrade(applicant, &isolated.marks, step.is_some()))
        .or_else(|| mig_change(applicant, step.is_some()))
        .or_else(|| approval(applicant, isolated, step?))
        .or_else(|| window(applicant))
        .or_else(|| budget::control_plane(applicant))
        .or_else(|| {
            if isolated.has_slot {
                None
            } else {
                gang::one_at_a_time(applicant).or_else(|| budget::disruption(applicant))
            }
        })
}

fn hands_off(applicant: &Applicant) -> Option<Blocker> {
    let node = applicant.target.node;
    let is_doomed = |key: &str| ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"].contains(&key);
    if node.metadata.deletion_timestamp.is_some() || node.spec.taints.iter().any(|taint| is_doomed(&taint.key)) {
        return Some(applicant.blocked(Reason::NodeBeingDeleted, "the node is being deleted"));
    }
    (applicant.is_automatic && node.is_opted_out()).then(|| {
        applicant.blocked(Reason::OptedOut, format!("the node is excluded by a label such as {EXCLUDE_LABEL}"))
    })
}

/// A session keeps the policy that it began under. But whoever puts its node under one that does not repair means it.
fn outranked(applicant: &Applicant) -> Option<Blocker> {
    let fleet = applicant.target.world.fleet;
    let name = fleet.policy_of(applicant.target.node.name()).filter(|name| *name != applicant.policy.name)?;
    let mode = fleet.policies.get(name)?.spec.mode;
    let message = format!("HealthPolicy {name} now governs the node. Its mode is {mode}, so nothing is repaired");
    (applicant.is_automatic && mode != Mode::Repair).then(|| applicant.blocked(Reason::RepairNotEnabled, message))
}

/// Waiting for a known time needs nobody's attention, so the session is not Held before that time.
fn patience_until(world: &World, time: Timestamp) -> Period {
    Period::seconds(time.duration_since(world.now).as_secs().unsigned_abs() + 60)
}

/// An agent that stays silent cannot confirm anything, and its node may need the repair all the more.
fn old_report(applicant: &Applicant) -> Option<Blocker> {
    let (world, node) = (applicant.target.world, applicant.target.node.name());
    let due = world.fleet.fresh_report_due(node);
    (world.fleet.old_reports.contains(node) && !world.reached(due)).then(|| Blocker {
        why: Reason::AwaitingReport.because("the node's report may be out of date; waiting for its agent's next one"),
        patience: patience_until(world, due),
    })
}

fn silence(applicant: &Applicant) -> Option<Blocker> {
    let (world, node) = (applicant.target.world, &applicant.target.node.metadata);
    if !applicant.is_automatic {
        return None;
    }
    if Silence::is_garbled(node) {
        let message = format!("the node's annotation {SILENCE_ANNOTATION} is not a time such as 2030-01-31T18:00:00Z");
        return Some(Blocker { why: Reason::SilenceUnreadable.because(message), patience: AT_ONCE });
    }
    let until = Silence::on(node).map(|silence| silence.until).filter(|until| !world.reached(*until))?;
    let why = Reason::Silenced.because(format!("the node is silenced until {until:.0}"));
    Some(Blocker { why, patience: patience_until(world, until) })
}

fn pause(applicant: &Applicant, stops_this: impl Fn(&Pause) -> bool) -> Option<Blocker> {
    let (fleet, policy) = (applicant.target.world.fleet, &applicant.policy.name);
    let pause = fleet.pause().filter(stops_this)?;
    let is_covered = pause.covers(fleet, policy, std::iter::once(applicant.target.node.as_ref()))
        || pause.covers_former(policy, &applicant.case.former_policies);
    if !is_covered {
        return None;
    }
    let message = if pause.reason.is_empty() { "paused".into() } else { format!("paused ({})", pause.short_reason()) };
    let Blocker { why, patience } = applicant.blocked(Reason::Paused, message);
    Some(Blocker { why: why.hint("To go on, run `sickbay resume`"), patience })
}

fn storm(applicant: &Applicant) -> Option<Blocker> {
    let (world, policy) = (applicant.target.world, &applicant.policy.name);
    let storm = world.fleet.storm(policy).filter(|it| applicant.is_automatic && !world.reached(it.cools_down_at))?;
    // The figures stay in the policy's status. Here they would rewrite every session each time the storm grows.
    let message = format!("a storm of {} holds back drains and repairs under HealthPolicy {policy}", storm.cause);
    Some(applicant.blocked(Reason::Storm, message))
}

pub fn shut_out(applicant: &Applicant, marks: &Marks) -> Option<Blocker> {
    let (fleet, nodes) = (applicant.target.world.fleet, || std::iter::once(applicant.target.node.as_ref()));
    let why = daemon_sets::shut_out(fleet, applicant.policy, &marks.taints_in_use(), marks.lacks_guard(), nodes)?;
    Some(Blocker { why, patience: AT_ONCE })
}

fn driver_upgrade(applicant: &Applicant, marks: &Marks, is_for_repair: bool) -> Option<Blocker> {
    let node = applicant.target.node;
    // A drain does an upgrade no harm. And a pause label can be left behind for good, so it does not stop a person.
    let why = if marks.has_put_off_upgrade() {
        return None;
    } else if upgrade::is_under_way(node) && (applicant.is_automatic || is_for_repair) {
        Reason::DriverUpgrade(None).because("the GPU Operator is upgrading the node's driver")
    } else {
        let (key, value) = operands::driver_pause(node).filter(|_| applicant.is_automatic)?;
        let restored = format!("{key}={}", operands::unpaused_label(node, key)?);
        Reason::DriverUpgrade(Some(restored))
            .because(format!("NVIDIA's driver manager is restarting the node's driver, or has left {key}={value}"))
    };
    Some(Blocker { why, patience: applicant.policy.spec.repair.driver_upgrade_timeout })
}

fn mig_change(applicant: &Applicant, is_for_repair: bool) -> Option<Blocker> {
    (is_for_repair && operands::is_changing_mig(applicant.target.node)).then(|| Blocker {
        why: Reason::MigChange.because("NVIDIA's MIG Manager is changing the node's partitions"),
        patience: applicant.policy.spec.repair.driver_upgrade_timeout,
    })
}

fn approval(applicant: &Applicant, isolated: &Isolated, step: &Step) -> Option<Blocker> {
    let (node, action) = (applicant.target.node.name(), step.action);
    if !step.needs_approval || isolated.progress.approved == Some(action) {
        return None;
    }
    let Blocker { why, patience } =
        applicant.blocked(Reason::AwaitingApproval(action), format!("{action} needs approval"));
    Some(Blocker { why: why.hint(format!("To give it, run `sickbay approve {node}`")), patience })
}

fn window(applicant: &Applicant) -> Option<Blocker> {
    let world = applicant.target.world;
    if !applicant.is_automatic {
        return None;
    }
    // In both cases, asking whether the time has been reached makes the decision be taken again when it is.
    match window::opening(&applicant.policy.windows, world.now) {
        Opening::OpenUntil(end) => {
            world.reached(end);
            None
        }
        Opening::OpensAt(start) => {
            world.reached(start);
            let why = Reason::OutsideWindow.because(format!("the next maintenance window opens at {start:.0}"));
            Some(Blocker { why, patience: patience_until(world, start) })
        }
    }
}
