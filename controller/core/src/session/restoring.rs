//! A session from the past: one restored from a backup, or brought back by a rollback of etcd.
//!
//! Whatever it says of itself may be out of date, so it goes by the node. It is still open only if the node still has
//! its marks, and a reboot that a person asked for is not risked a second time.

use sickbay_api::{Quarantine, quarantine::Outcome};

use super::{
    case::Case,
    facts::Facts,
    kind::Kind,
    pending, requests,
    stage::{Choosing, Stage, Work},
    state::Session,
    turn::ways_on,
};
use crate::{
    effect::Flow,
    fleet::Target,
    isolation::left_behind,
    reason::{Reason, Why},
    repair, rollout,
};

/// Gives a restored copy a status of its own. `acts` is false if another session acts on the node.
pub fn examine(target: Target, acts: bool) -> Flow {
    let Target { world, session: object, node, .. } = target;
    // They were made of the original, which has carried them out or outlived them.
    requests::clear(object)?;
    let blank = Quarantine { metadata: object.metadata.clone(), spec: object.spec.clone(), status: None };
    let mut session = Session::read(world, &blank, Some(node));
    let facts = Facts::gather(target, &session.case);
    let record = left_behind::find(world.fleet, node).filter(|record| acts && record.session == target.name());
    (session.stage, session.why) = match record.map(|record| pending::adopt(&facts, &session.case, &record)) {
        None => {
            let message = "restored from a backup, and closed because the node no longer has its taint or cordon";
            (Stage::Closed { outcome: Outcome::Released, at: world.now }, Reason::Restored.because(message))
        }
        Some((isolated, _)) if facts.kind.reboots_on_request() => {
            let why = Reason::Restored.because("restored from a backup, so the node may have had its reboot already");
            (Stage::Isolated(isolated, Work::Held), why.hint(ways_on(node.name())))
        }
        Some((isolated, why)) => (Stage::Isolated(isolated, Work::Choosing(Choosing::default())), why),
    };
    session.store(world, object)
}

fn has_given(session: &Quarantine, order_id: &str) -> bool {
    session.status.iter().flat_map(|status| &status.repairs).any(|attempt| attempt.id == order_id)
}

/// Notes the agent's latest order, if it was there first or is another session's. That one may be deleted later.
pub fn record_prior_order(facts: &Facts, case: &mut Case) {
    let target = facts.target;
    if !facts.kind.reboots_on_request() {
        return;
    }
    let id = target.report().and_then(|report| report.order.as_ref()).map_or("", |order| &order.id);
    let mut others =
        target.world.fleet.sessions_on(target.node.name()).filter(|it| it.metadata.uid != target.session.metadata.uid);
    if case.prior_order.is_none() || others.any(|other| has_given(other, id)) {
        case.prior_order = Some(id.into());
    }
}

/// The agent tells only of its latest order, which may be that of a later session that the rollback has erased.
fn has_unknown_order(target: Target, case: &Case) -> bool {
    let Some(order) = target.report().and_then(|report| report.order.as_ref()) else { return false };
    let is_of_turn = target.session.spec.rollout.is_some() && rollout::is_order_of_turn(&target.name(), &order.id);
    let is_of_session = repair::is_of_session(target, &order.id) || is_of_turn;
    let is_prior = case.prior_order.as_ref() == Some(&order.id) && !is_of_session;
    !is_prior && !has_given(target.session, &order.id)
}

/// After a rollback of etcd a session has its old UID and an old status. But the agent's memory was not rolled back, and
/// this says what it shows: that the session had got further than its status says.
pub fn rolled_back(facts: &Facts, case: &Case) -> Option<Why> {
    let (target, report) = (facts.target, facts.target.report()?);
    let was_released = report.acknowledged > target.health.spec.acknowledged
        && case.faults.iter().map(|fault| fault.sequence).max().is_some_and(|last| last <= report.acknowledged)
        && facts.assessment.triggers().is_empty();
    let has_gone_further = match facts.kind {
        Kind::Fault => was_released,
        kind => kind.reboots_on_request() && has_unknown_order(target, case),
    };
    let message = "the agent shows that this session had got further than its status says, as after a restore of etcd";
    has_gone_further.then(|| Reason::Restored.because(message))
}
