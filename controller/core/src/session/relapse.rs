//! A node or a GPU that keeps failing although each repair worked. It is worked out from the closed sessions.

use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{FaultKind, Quarantine, policy::Relapses};

use super::plan::{Plan, Planner};
use crate::{
    fleet::groups,
    reason::{Reason, quoted},
    repair::replace,
};

/// The message names so many of the earlier sessions.
const MAX_NAMED: usize = 4;

/// A hold in place of the session's first repair. Once a person has answered it, the session goes on as usual.
pub fn hold(Planner { target, policy, case, progress, .. }: Planner) -> Option<Plan> {
    let Relapses { count, within } = policy.spec.repair.relapses.as_ref()?;
    let has_begun = !case.attempts.is_empty() || progress.validations > 0 || progress.retry.is_some();
    if has_begun || is_for_notice(target.session) {
        return None;
    }
    let (fleet, node) = (target.world.fleet, target.node.name());
    let window_start = within.before(opened_at(target.session));
    let counts = |earlier: &&Arc<Quarantine>| has_recovered(earlier) && opened_at(earlier) >= window_start;
    let held = |subject: String, mut earlier: Vec<&Arc<Quarantine>>| {
        earlier.sort_by_key(|session| opened_at(session));
        let faults = earlier.len() + 1;
        let named: Vec<_> = earlier.iter().rev().take(MAX_NAMED).rev().map(|it| describe(it, node)).collect();
        let message = format!(
            "{subject} has failed {faults} times within {within}, although it was proved healthy each time: {}; and now {}",
            named.join("; "),
            quoted(target.session.cause()),
        );
        (faults >= *count as usize).then(|| Plan::Hold(Reason::Relapsing.because(message)))
    };
    let of_gpu = |serial: &str| {
        held(
            format!("GPU {}", quoted(serial)),
            fleet.sessions.group(&groups::with_serial(serial)).filter(counts).collect(),
        )
    };
    let mut serials = case.devices.iter().filter(|it| it.kind == "gpu").filter_map(|it| it.serial.as_deref());
    serials.find_map(of_gpu).or_else(|| {
        // Another machine of the same name has its own count, and so has one that a person has since looked into.
        let own =
            || fleet.sessions_on(node).filter(|it| it.status.as_ref().is_some_and(|it| it.node_uid == case.node_uid));
        let examined = own().filter(|it| !it.is_open() && it.status.as_ref().is_some_and(|status| status.relapsed));
        let examined_at = examined.map(|it| opened_at(it)).max().max(replace::machine_since(fleet, node));
        held("the node".into(), own().filter(counts).filter(|it| Some(opened_at(it)) > examined_at).collect())
    })
}

fn opened_at(session: &Quarantine) -> Timestamp {
    session.creation_timestamp().map_or(Timestamp::MIN, |time| time.0)
}

/// A cloud's maintenance is no fault of the node.
fn is_for_notice(session: &Quarantine) -> bool {
    session.cause().split(' ').next() == Some(FaultKind::Maintenance.as_str())
}

/// Whether a fault opened the session, and it ended in proof that the node was healthy after a repair. A node that
/// crashes and comes back by itself has had a reboot like any other.
fn has_recovered(session: &Quarantine) -> bool {
    session.spec.origin.is_some()
        && session.status.as_ref().is_some_and(|it| !it.repairs.is_empty() || it.rebooted_itself_at.is_some())
        && !session.is_open()
        && Reason::of(session) == Reason::Validated
        && !is_for_notice(session)
}

fn describe(session: &Quarantine, present_node: &str) -> String {
    let node = &session.spec.node_name;
    let place = if node == present_node { String::new() } else { format!(" on {node}") };
    let repair = session.status.as_ref().and_then(|status| status.repairs.last());
    let cure = repair.map(|attempt| format!(", then {}", attempt.action)).unwrap_or_default();
    format!("{}{place} at {:.0}{cure}", quoted(session.cause()), opened_at(session))
}
