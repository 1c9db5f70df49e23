//! A session's account: how it spent its time, what its node was, and the evidence for a return.
//!
//! The account is derived from each status as that is stored, so it costs the way to isolation no write of its own. The
//! report and the metrics both read it through this module, which is why they agree.

mod evidence;
mod node;
mod stretches;

use jiff::Timestamp;
use sickbay_api::{
    Quarantine,
    quarantine::{Account, Outcome, Phase, QuarantineStatus},
};

pub use self::{
    node::{gpu_count, gpu_model, is_recorded_label},
    stretches::stretches_of,
};
use crate::{fleet::World, restored};

/// The account for `status`, which is about to replace that of `object`.
pub(crate) fn after(world: &World, object: &Quarantine, status: &QuarantineStatus) -> Box<Account> {
    // A copy from a backup starts afresh. Its last stretch would otherwise take in all the time since the backup.
    let mut account = match restored::is_unexamined_copy(object) {
        true => Account::default(),
        false => Account { stretches: stretches_of(object), ..object.account().cloned().unwrap_or_default() },
    };
    stretches::extend(&mut account.stretches, object, status, world.now);
    let node = world.fleet.nodes.get(&object.spec.node_name);
    let node = node.filter(|node| node.metadata.uid.as_ref() == Some(&status.node_uid));
    let health = node.and_then(|node| world.fleet.health_of(node));
    // The taint waits for this write, and for any other that a change here would cause. So the rest is left until after.
    let is_isolating = status.isolation.is_some() && !stretches::is_applied(status);
    if let Some((node, health)) = node.zip(health).filter(|_| !is_isolating) {
        account.node.get_or_insert_with(|| node::record(world.fleet, node, health));
        let faults = status.faults.iter().filter(|fault| fault.sequence > 0 && !fault.finding.is_notice());
        if let (None, Some(seen)) = (account.fault_at, faults.map(|fault| fault.last_seen).min()) {
            account.fault_at = Some(world.fleet.in_our_time(health, seen).min(world.now));
        }
        evidence::take_in(&mut account, health, world.now);
    }
    if status.phase == Phase::Closed {
        account.parts.clear();
    }
    account.into()
}

/// From the fault to the moment at which the node, or its GPU, left service. `None` if it has not, if no fault is the
/// reason, or if it was out of service already.
pub fn isolation_of(session: &Quarantine) -> Option<(Timestamp, Timestamp)> {
    let (status, stretches) = (session.status.as_ref()?, stretches_of(session));
    let out = stretches.iter().find(|it| stretches::is_out(it)).filter(|it| !it.planned && !status.progress.adopted)?;
    let noticed_at = stretches.iter().find(|it| !it.planned)?.since;
    let fault_at = session.account().and_then(|account| account.fault_at);
    Some((fault_at.map_or(noticed_at, |time| time.min(noticed_at)), out.since))
}

/// Whether the session ended because its repair worked. That is so for every outcome but those in which a person or the
/// node's deletion cut it short.
pub fn ended_in_repair(session: &Quarantine) -> bool {
    let is_repair = |outcome| !matches!(outcome, Outcome::Released | Outcome::NodeDeleted);
    session.status.as_ref().is_some_and(|status| status.isolation.is_some() && status.outcome.is_some_and(is_repair))
}
