//! What one decision sees: the fleet at one moment.

use std::{cell::Cell, ops::ControlFlow::Continue, sync::Arc};

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{NodeHealth, Period, Quarantine, node_health::NodeHealthStatus, order::OrderProgress};

use super::Fleet;
use crate::{
    effect::{Call, Effect, Flow, Reply, act},
    objects::NodeView,
    reason::quoted,
};

/// How long agents and kubelets may take to be heard again once the API server is back.
pub const RECONNECTION: Period = Period::minutes(2);

pub struct World<'a> {
    pub fleet: &'a Fleet,
    pub now: Timestamp,
    wake: Cell<Option<Timestamp>>,
}

impl<'a> World<'a> {
    pub fn new(fleet: &'a Fleet, now: Timestamp) -> Self {
        Self { fleet, now, wake: Cell::new(None) }
    }

    /// The earliest future time that the decision has asked about.
    pub fn wake(&self) -> Option<Timestamp> {
        self.wake.get()
    }

    /// Whether `time` has come. If not, the decision is taken again when it does, so no deadline can be forgotten.
    pub fn reached(&self, time: Timestamp) -> bool {
        if self.now < time && time < Timestamp::MAX {
            self.wake.set(Some(self.wake.get().map_or(time, |wake| wake.min(time))));
        }
        self.now >= time
    }

    /// Whether a node has missed a deadline that gave it `allowance`. After an outage of the API server the controller
    /// may be back before the node is, so the node gets a little of that time again.
    pub fn ran_out(&self, deadline: Timestamp, allowance: Period) -> bool {
        self.reached(deadline.max(allowance.min(RECONNECTION).after(self.fleet.blind_until)))
    }

    /// The call's result, if it was made recently enough to rely on.
    pub fn fresh_answer(&self, call: &Call) -> Option<&'a Result<Reply, String>> {
        let answer = self.fleet.answers.get(&call.key())?;
        (!self.reached(answer.expires)).then_some(&answer.result)
    }

    /// The call's result. Without a fresh one, the decision ends here by asking for the call.
    pub fn ask(&self, call: Call) -> Flow<&'a Result<Reply, String>> {
        self.fresh_answer(&call).map_or_else(|| act(Effect::Call(call)), Continue)
    }

    /// As [`Self::ask`], for what changes so seldom that a reply may be `period` old.
    pub fn ask_every(&self, period: Period, call: Call) -> Flow<&'a Result<Reply, String>> {
        match self.fleet.answers.get(&call.key()) {
            Some(answer) if answer.result.is_ok() && !self.reached(period.after(answer.at)) => Continue(&answer.result),
            _ => self.ask(call),
        }
    }

    /// As [`Self::ask`], where any reply that came after `time` will do.
    pub fn ask_after(&self, time: Timestamp, call: Call) -> Flow<&'a Result<Reply, String>> {
        match self.fleet.answers.get(&call.key()) {
            Some(answer) if answer.result.is_ok() && answer.at > time => Continue(&answer.result),
            _ => self.ask(call),
        }
    }
}

/// A session and the node that it acts on.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub world: &'a World<'a>,
    pub session: &'a Arc<Quarantine>,
    pub node: &'a Arc<NodeView>,
    pub health: &'a NodeHealth,
}

impl<'a> Target<'a> {
    pub fn name(&self) -> String {
        self.session.name_any()
    }

    /// The agent's latest report.
    pub fn report(&self) -> Option<&'a NodeHealthStatus> {
        self.health.status.as_ref()
    }

    /// Whether the agent has reported from another boot. Nothing else proves a reboot.
    pub fn has_rebooted_since(&self, boot_id: &str) -> bool {
        self.report().is_some_and(|report| !report.boot_id.is_empty() && report.boot_id != boot_id)
    }

    /// An order that the agent took in this boot and that may yet disturb the node.
    pub fn running_order(&self) -> Option<&'a OrderProgress> {
        let report = self.report()?;
        report.order.as_ref().filter(|order| order.may_still_run() && order.boot_id == report.boot_id)
    }

    /// Why the session was opened, in words.
    pub fn cause(&self) -> String {
        match self.session.spec.reason.trim() {
            "" => self.session.cause().into(),
            reason if self.session.spec.drill => format!("drill: {}", quoted(reason)),
            reason => quoted(reason),
        }
    }
}
