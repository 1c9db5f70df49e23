//! A power cycle, which the node's BMC carries out.

use std::ops::ControlFlow::Continue;

use sickbay_api::quarantine::AttemptResult;

use super::{Course, Repair, rebooted};
use crate::effect::{Call, Flow};

pub fn follow(repair: &mut Repair) -> Flow<Course> {
    if repair.has_rebooted() {
        return Continue(rebooted());
    }
    if repair.attempt.dispatched_at.is_some() {
        let answer = repair.target.world.fleet.answers.get(&Call::power_cycle_key(&repair.attempt.id));
        return Continue(match answer.map(|answer| &answer.result) {
            Some(Err(error)) => Course::Ended(AttemptResult::Failed, format!("PowerCycle failed: {error}")),
            _ => repair.await_report("the BMC was asked to cycle the power"),
        });
    }
    let Some((wanted, redfish)) = repair.wanted.and_then(|wanted| Some((wanted, wanted.step.redfish.clone()?))) else {
        return Continue(Course::Withdrawn);
    };
    if repair.has_run_out() {
        return Continue(repair.not_started());
    }
    if let Some(course) = repair.obstacle(wanted)? {
        return Continue(course);
    }
    let (attempt, node) = (repair.attempt.id.clone(), repair.target.node.name().into());
    Continue(repair.dispatch(Call::PowerCycle { attempt, node, redfish }))
}
