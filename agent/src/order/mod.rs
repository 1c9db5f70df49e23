//! What to do about the controller's order. No I/O.
//!
//! An order runs at most once. The agent accepts it with a conditional write, saves it as started, and starts it before
//! its deadline. It never starts an order that an earlier process accepted, one that it has seen withdrawn, or one from
//! the [`Past`].

mod taken;
#[cfg(test)]
mod tests;

use std::time::Instant;

use sickbay_api::{
    NodeHealth,
    order::{Order, OrderAction, OrderProgress, OrderState},
};

pub use self::taken::TakenOrder;
use crate::past::Past;

/// The actions that the agent's flags allow.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowed {
    pub reboot: bool,
    pub reset_gpu: bool,
}

impl Allowed {
    /// Why the agent cannot do this, if it cannot.
    pub fn refusal(self, action: OrderAction) -> Option<&'static str> {
        match action {
            OrderAction::Reboot => (!self.reboot).then_some("the agent was given no reboot method"),
            OrderAction::ResetGpu => (!self.reset_gpu).then_some("the agent was not given --allow-gpu-reset"),
            OrderAction::Unknown => Some("this agent does not know the order's action"),
        }
    }
}

/// What came of running an order.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// The order stays open until the boot changes.
    RebootUnderWay,
    /// The clean shutdown has failed, as this says. The order goes on.
    HardRebootComing(String),
    /// The order's GPUs, and these others that are linked to them.
    GpusReset {
        linked: Vec<String>,
    },
    /// Nothing was reset, since the order spares GPUs that would have been reset too.
    NeedsNode(String),
    Failed(String),
}

/// This process's attempt to accept an order. It is never saved, so that no later process can start the order.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub order: Order,
    /// Taken before the accepting write is sent, so that a slow reply or a frozen process counts against the deadline.
    pub at: Instant,
}

impl Claim {
    pub fn is_in_time(&self, now: Instant) -> bool {
        now < self.at + self.order.start_within.duration()
    }
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Nothing,
    /// Publish `Accepted`, on the condition that the NodeHealth is still the one that holds the order.
    Accept(Order),
    Start(Claim),
    /// Remember and publish this, running nothing.
    Record(TakenOrder),
}

pub struct Facts<'a> {
    pub health: &'a NodeHealth,
    /// The order that the NodeHealth's report shows as taken.
    pub published: Option<&'a OrderProgress>,
    pub past: &'a Past,
    pub boot_id: &'a str,
    pub remembered: Option<&'a OrderProgress>,
    pub claim: Option<&'a Claim>,
    /// Whether this process has started any order.
    pub has_started_one: bool,
    pub allowed: Allowed,
    pub now: Instant,
}

pub fn next(facts: &Facts) -> Next {
    let is_remembered = |id: &str| facts.remembered.is_some_and(|known| known.id == id);
    let published = facts.published;
    let unknown = published.filter(|it| !is_remembered(&it.id) && !facts.past.is_spent(&it.id));
    if let Some(next) = unknown.and_then(|it| resolve_published(it, facts)) {
        return next;
    }
    let spec = &facts.health.spec;
    let Some(order) = &spec.order else { return Next::Nothing };
    if is_remembered(&order.id) || published.is_some_and(|taken| taken.id == order.id) {
        return Next::Nothing;
    }
    if order.boot_id != facts.boot_id || spec.session.is_none() {
        Next::Nothing
    } else if facts.past.has_brought(order, facts.health) {
        // The report has room for one order, and a release must go on waiting for one that runs.
        let is_busy = facts.remembered.is_some_and(OrderProgress::may_still_run);
        if is_busy { Next::Nothing } else { Next::Record(TakenOrder::stale(order, "came back from a backup")) }
    } else if let Some(why) = facts.allowed.refusal(order.action) {
        Next::Record(TakenOrder::new(order, OrderState::Failed, why))
    } else {
        Next::Accept(order.clone())
    }
}

/// The NodeHealth shows an order as taken that the state does not have. Either this process has just accepted it, or
/// an earlier process took it and did not get it saved, or the report is out of date. In that last case, `None`.
fn resolve_published(published: &OrderProgress, facts: &Facts) -> Option<Next> {
    let mut taken = TakenOrder::from_report(published, facts.health.spec.order.as_ref());
    taken.needs_node = facts.health.status.as_ref().is_some_and(|report| report.order_needs_node);
    let claim = facts.claim.filter(|claim| claim.order.id == published.id && published.state == OrderState::Accepted);
    let is_still_asked = facts.health.spec.order.as_ref().is_some_and(|order| order.id == published.id);
    match claim {
        // A rollback of etcd gives out version numbers again, so an acceptance can land on the very write that withdrew
        // its order. The controller has then gone on as if nothing will run.
        Some(claim) if !is_still_asked => Some(Next::Record(TakenOrder::stale(&claim.order, "was withdrawn"))),
        Some(claim) if claim.is_in_time(facts.now) => Some(Next::Start(claim.clone())),
        Some(_) => Some(Next::Record(taken.failed("the order could not start before its deadline"))),
        // To start an order this process had to replace the report, so no earlier process's order is still in it.
        None if facts.has_started_one => None,
        None if facts.remembered.is_some() && !published.may_still_run() => None,
        None => Some(Next::Record(taken.after_restart(facts.boot_id))),
    }
}
