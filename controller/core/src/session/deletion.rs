//! Telling a person's deletion of a session, which releases its node, from the deletion of the CRD, which must not.

use std::ops::ControlFlow::Continue;

use kube::ResourceExt;

use super::{requests, set_finalizer, state::Session};
use crate::{
    effect::{Call, Flow, Reply, write_health},
    fleet::Target,
    reason::{Reason, quoted},
    repair::power_on,
};

/// Whether the session may take its next step.
///
/// When the CRD is deleted, the API server deletes every Quarantine. The session then lets go of its object and nothing
/// else: no fault is acknowledged, and its marks stay on the node for the next session to adopt.
pub fn may_go_on(target: Target, session: &mut Session) -> Flow<bool> {
    let Target { world, session: object, .. } = target;
    let is_only_deleted = object.metadata.deletion_timestamp.is_some() && !requests::asks_for_release(world, object);
    if !is_only_deleted || session.stage.is_released_by_request() {
        return Continue(true);
    }
    match world.ask(Call::GetQuarantineCrd { session: object.uid().unwrap_or_default() })? {
        Ok(Reply::Object(Some(crd))) if crd["metadata"]["deletionTimestamp"].is_null() => return Continue(true),
        Ok(_) if awaits_power_on(target, session)? => {}
        Ok(_) => {
            let record = session.stage.remains().isolated.and_then(|isolated| isolated.marks.record_for(target));
            write_health(target.health, |spec| {
                (spec.session, spec.order) = (None, None);
                spec.marks = record.or(spec.marks.take());
            })?;
            set_finalizer(object, false)?;
        }
        Err(refusal) => {
            let message = format!("cannot tell whether a person deleted the session or its CRD: {}", quoted(refusal));
            let hint = format!("To release the node, run `sickbay release {} --now`", target.node.name());
            session.why = Reason::DeletionUnconfirmed.because(message).hint(hint);
            session.store(world, object)?;
            awaits_power_on(target, session)?;
        }
    }
    Continue(false)
}

/// The record of a host that is off would go with the object, so the BMC first gets its time to power the host on.
fn awaits_power_on(target: Target, session: &mut Session) -> Flow<bool> {
    if session.case.power_off.is_none() {
        return Continue(false);
    }
    power_on::follow(target.world, target.node.name(), &mut session.case.power_off)?;
    session.store(target.world, target.session)?;
    Continue(session.case.power_off.as_ref().is_some_and(|off| !power_on::has_had_time(target.world, off)))
}
