//! How a session spends its time.

use jiff::Timestamp;
use sickbay_api::{
    Quarantine,
    quarantine::{Activity, Extent, Phase, QuarantineStatus, Stretch},
};

use crate::{fleet::groups, reason::Reason};

/// More than there are kinds of stretch, so that a full list always has two of a kind.
const MAX_STRETCHES: usize = 48;

pub fn is_out(stretch: &Stretch) -> bool {
    stretch.activity != Activity::InService
}

fn is_alike(one: &Stretch, other: &Stretch) -> bool {
    (one.activity, one.lone_gpu, one.planned) == (other.activity, other.lone_gpu, other.planned)
}

/// Whether all that the session has set out to isolate has been seen isolated.
pub fn is_applied(status: &QuarantineStatus) -> bool {
    let lone = status.scope.as_ref().filter(|scope| scope.extent == Extent::Device);
    status.isolation.as_ref().is_some_and(|isolation| lone.map_or(isolation.applied, |scope| scope.applied))
}

/// What a session does while its node is out of service.
fn activity(phase: Phase, reason: &Reason) -> Activity {
    use Reason::*;
    match reason {
        QuarantineLimit | GPULimit | DisruptionLimit | Storm | ControlPlaneBusy | ControllerNodeLast | AwaitingGang
        | NodeLeaseTaken | Queued | TooFewNodes | AwaitingPeers | ReplacementLimit => Activity::Limit,
        OutsideWindow | AwaitingMaintenance | AwaitingIdle => Activity::Window,
        AwaitingApproval(_) | TestSuspect(_) | StepSuspect(_) | Paused | Silenced | SilenceUnreadable | OptedOut
        | RepairNotEnabled | PolicyInvalid | PolicyMissing | TestsMissing | RolloutStopped | UnknownJob => {
            Activity::Person
        }
        _ if phase == Phase::Held => Activity::Person,
        _ => Activity::Work,
    }
}

/// When the first real fault came to a session that began as planned work. `Timestamp::MIN` if it began with one.
fn unplanned_since(session: &Quarantine, status: &QuarantineStatus) -> Option<Timestamp> {
    let notices: Vec<_> = status.faults.iter().filter(|fault| fault.finding.is_notice()).cloned().collect();
    if session.spec.origin.is_some() && !groups::is_only_for_notices(session, &notices) {
        return Some(Timestamp::MIN);
    }
    let faults = status.faults.iter().filter(|fault| fault.sequence > 0 && !fault.finding.is_notice());
    faults.map(|fault| fault.first_seen).min()
}

pub fn extend(stretches: &mut Vec<Stretch>, session: &Quarantine, status: &QuarantineStatus, now: Timestamp) {
    let last = stretches.last().copied();
    // While a session widens from one GPU to its node, that GPU stays out.
    let is_widening = status.isolation.is_some() && !is_applied(status) && last.as_ref().is_some_and(is_out);
    if status.phase == Phase::Closed || is_widening {
        return;
    }
    let next = Stretch {
        // The clock of the leader before us may have been ahead.
        since: last.map_or(now, |last| last.since.max(now)),
        activity: if is_applied(status) {
            activity(status.phase, &Reason::in_status(status))
        } else {
            Activity::InService
        },
        lone_gpu: is_applied(status) && status.scope.as_ref().is_some_and(|scope| scope.extent == Extent::Device),
        planned: unplanned_since(session, status).is_none(),
    };
    push(stretches, next);
}

fn push(stretches: &mut Vec<Stretch>, next: Stretch) {
    if !stretches.last().is_some_and(|last| is_alike(last, &next)) {
        stretches.push(next);
    }
    if stretches.len() > MAX_STRETCHES {
        fold_shortest(stretches);
    }
}

/// Makes room without changing any total: the shortest stretch is added to an earlier one of its kind, and those in
/// between move later by as much.
fn fold_shortest(stretches: &mut Vec<Stretch>) {
    let foldable = stretches.windows(2).enumerate().filter_map(|(index, pair)| {
        let twin = stretches[..index].iter().rposition(|earlier| is_alike(earlier, &pair[0]))?;
        Some((pair[1].since.duration_since(pair[0].since), twin, index))
    });
    let Some((length, twin, index)) = foldable.min() else { return };
    for moved in &mut stretches[twin + 1..index] {
        moved.since = moved.since.checked_add(length).unwrap_or(moved.since);
    }
    stretches.remove(index);
    stretches.dedup_by(|later, earlier| is_alike(later, earlier));
}

/// The session's stretches. Release 0.1 recorded none, so for its sessions they are worked out from the timeline.
pub fn stretches_of(session: &Quarantine) -> Vec<Stretch> {
    let Some(status) = &session.status else { return Vec::new() };
    if let Some(account) = &status.account {
        return account.stretches.clone();
    }
    let (mut stretches, mut is_isolated) = (Vec::new(), false);
    let unplanned_since = unplanned_since(session, status);
    for moment in status.timeline.iter().filter(|moment| moment.phase != Phase::Closed) {
        // These two phases are also those of a session that never isolated its node.
        if !matches!(moment.phase, Phase::Held | Phase::Releasing) {
            is_isolated = moment.phase != Phase::Pending;
        }
        let working = activity(moment.phase, &Reason::from_word(&moment.reason));
        let next = Stretch {
            since: moment.time,
            activity: if is_isolated { working } else { Activity::InService },
            lone_gpu: is_isolated && session.extent() == Extent::Device,
            planned: unplanned_since.is_none_or(|since| moment.time < since),
        };
        push(&mut stretches, next);
    }
    stretches
}
