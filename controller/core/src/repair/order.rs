//! Repairs that the node's agent carries out: a reboot, and a GPU reset.

use std::ops::ControlFlow::Continue;

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{
    Period,
    node_health::HEARTBEAT,
    order::{Order, OrderAction, OrderProgress, OrderState},
    quarantine::AttemptResult,
    text::some_of,
};

use super::{ACCEPT_WITHIN, Course, Repair, Wanted, clients, rebooted};
use crate::{
    effect::{Flow, write_health},
    fleet::{Target, agents::promised_heartbeat, late_writes},
    reason::{Reason, quoted},
};

const START_WITHIN: Period = Period::seconds(30);

pub fn follow(repair: &mut Repair, action: OrderAction) -> Flow<Course> {
    let target = repair.target;
    let taken = target.report().and_then(|report| report.order.as_ref()).filter(|order| order.id == repair.attempt.id);
    if taken.is_some() && target.report().is_some_and(|report| report.order_is_stale || report.order_needs_node) {
        // Nothing was tried, so the ladder stays where it is. If the repair is still wanted, it gets a new order.
        late_writes::withdraw_order(target.health, repair.attempt)?;
        return Continue(if repair.has_rebooted() { rebooted() } else { Course::Withdrawn });
    }
    if let Some(order) = taken {
        return Continue(follow_taken(repair, action, order));
    }
    if repair.has_rebooted() {
        return Continue(rebooted());
    }
    if repair.attempt.dispatched_at.is_some() && target.report().is_none() {
        return Continue(repair.await_report("the NodeHealth was deleted after the order was sent"));
    }
    let is_ignored = |sent_at| target.world.ran_out(acceptance_deadline(target, sent_at), ACCEPT_WITHIN);
    let is_late = repair.has_run_out() || repair.attempt.dispatched_at.is_some_and(is_ignored);
    let course = match repair.wanted {
        None => Course::Withdrawn,
        Some(_) if is_late && repair.attempt.dispatched_at.is_some() => Course::Ended(
            AttemptResult::NotStarted,
            format!(
                "{action} did not start: the agent never took the order (the node may be down, or its agent stopped)"
            ),
        ),
        Some(_) if is_late => repair.not_started(),
        Some(_) if late_writes::was_withdrawn(target.health, repair.attempt) => Course::Withdrawn,
        Some(wanted) => send(repair, action, wanted)?,
    };
    if !matches!(course, Course::UnderWay) {
        late_writes::withdraw_order(target.health, repair.attempt)?;
    }
    Continue(course)
}

/// An agent that still promises a long heartbeat has not seen the session. If its node is up, its watch may have died
/// unnoticed, and it finds that out with its next report. That is no cause to climb to a power cycle.
fn acceptance_deadline(target: Target, sent_at: Timestamp) -> Timestamp {
    let usual = ACCEPT_WITHIN.after(sent_at);
    let may_be_deaf = promised_heartbeat(target.report()) > HEARTBEAT && target.node.is_ready();
    if may_be_deaf { usual.max(target.world.fleet.silent_at(target.node.name())) } else { usual }
}

fn follow_taken(repair: &mut Repair, action: OrderAction, order: &OrderProgress) -> Course {
    let is_reset = action == OrderAction::ResetGpu;
    let fallback = repair.target.report().map(|report| quoted(&report.order_fallback)).filter(|it| !it.is_empty());
    match order.state {
        _ if !is_reset && repair.has_rebooted() => fallback.map_or_else(rebooted, |fallback| {
            Course::Ended(AttemptResult::Succeeded, format!("the node has rebooted, but not cleanly: {fallback}"))
        }),
        OrderState::Failed => Course::Ended(AttemptResult::Failed, format!("{action} failed: {}", order.message)),
        OrderState::Completed if is_reset => {
            // The agent's message names any linked GPUs that it had to reset as well.
            let linked = if order.message.is_empty() { String::new() } else { format!(", {}", order.message) };
            Course::Ended(AttemptResult::Succeeded, format!("reset {}{linked}", repair.attempt.gpus.join(", ")))
        }
        // A reset can crash the kernel. The GPU may be well after the reboot, but not because the reset worked.
        _ if repair.has_rebooted() => {
            Course::Ended(AttemptResult::Failed, format!("{action} failed: the node rebooted before it had finished"))
        }
        _ => match fallback {
            Some(fallback) if !repair.has_run_out() => repair.delayed(Reason::HardReboot, fallback),
            Some(fallback) => repair.await_report(&fallback),
            None => repair.await_report(&format!("the agent has taken the {action} order")),
        },
    }
}

fn send(repair: &mut Repair, action: OrderAction, wanted: Wanted) -> Flow<Course> {
    let target = repair.target;
    if target.health.spec.order.as_ref().is_some_and(|order| order.id == repair.attempt.id) {
        return Continue(Course::UnderWay);
    }
    if action == OrderAction::ResetGpu
        && let Some(course) = await_clients(repair, wanted)
    {
        return Continue(course);
    }
    if let Some(course) = repair.obstacle(wanted)? {
        return Continue(course);
    }
    repair.mark_dispatched();
    let course = repair.delayed(Reason::Repairing(repair.attempt.action), "waiting for the agent to take the order");
    let order = Order {
        id: repair.attempt.id.clone(),
        action,
        gpus: repair.attempt.gpus.clone(),
        alone: wanted.reach.only.is_some(),
        reason: target.cause(),
        boot_id: repair.attempt.boot_id.clone(),
        start_within: START_WITHIN,
    };
    write_health(target.health, |spec| (spec.order, spec.order_for_uid) = (Some(order), target.health.uid()))?;
    Continue(course)
}

/// A reset fails while a process holds the GPU open. The session has paused the DaemonSets that do, and this waits for
/// their pods to go.
fn await_clients(repair: &mut Repair, wanted: Wanted) -> Option<Course> {
    let Some(clients) = clients::remaining(repair.target, wanted.reach.settings) else { return Some(Course::UnderWay) };
    if clients.is_empty() {
        return None;
    }
    Some(repair.delayed(Reason::PausingClients, format!("waiting for {} to let go of the GPU", some_of(&clients, 3))))
}
