//! One attempt at one repair step, from dispatch to a result. Each [`Backend`] has a file.

pub mod clients;
pub mod job;
mod job_pod;
pub mod ladder;
mod lease;
mod object;
mod order;
mod platforms;
pub mod power_on;
mod redfish;
pub mod remediation;
pub mod replace;

use std::ops::ControlFlow::Continue;

use kube::ResourceExt;
use sickbay_api::{
    Period,
    node_health::NodeHealthStatus,
    order::OrderAction,
    policy::{RepairAction, Step},
    quarantine::{Attempt, AttemptResult, PowerOff},
};

use crate::{
    drain::{self, Reach},
    effect::{Call, Flow},
    fleet::{Target, World},
    names,
    reason::{Reason, Why, quoted},
};

/// A live agent takes an order within milliseconds.
const ACCEPT_WITHIN: Period = Period::minutes(2);

/// Who carries out a step.
enum Backend {
    /// The node's agent.
    Order(OrderAction),
    /// The node's BMC.
    Redfish,
    /// Another project's remediator.
    Remediation,
    /// A site's own container.
    Job,
    /// The node's cloud, or whatever else provides its machine.
    Platform,
    /// An attempt that a later release began.
    Unknown,
}

impl Backend {
    fn of(action: RepairAction) -> Self {
        match action {
            RepairAction::ResetGpu => Self::Order(OrderAction::ResetGpu),
            RepairAction::Reboot => Self::Order(OrderAction::Reboot),
            RepairAction::PowerCycle => Self::Redfish,
            RepairAction::External => Self::Remediation,
            RepairAction::Job => Self::Job,
            RepairAction::ReplaceNode => Self::Platform,
            RepairAction::Unknown => Self::Unknown,
        }
    }
}

/// Where an attempt stands.
pub enum Course {
    UnderWay,
    /// This call starts it, and must never be made twice. So it is made only once the attempt is stored as dispatched.
    /// If the controller crashes in between, the call is not made at all, and the attempt times out.
    Dispatch(Call),
    /// Called off before it started, as if it had never been.
    Withdrawn,
    Ended(AttemptResult, String),
}

/// The step that an attempt is for, while the session would still start it.
#[derive(Clone, Copy)]
pub struct Wanted<'s> {
    pub step: &'s Step,
    /// The pods that must have left.
    pub reach: Reach<'s>,
}

/// An attempt, with all that a back end needs to follow it.
pub struct Repair<'s, 'a> {
    pub target: Target<'a>,
    pub attempt: &'s mut Attempt,
    /// Without it, the attempt is called off if it still can be.
    pub wanted: Option<Wanted<'s>>,
    /// The session's attempts that have ended.
    pub earlier: &'s [Attempt],
    /// The session's record of a host that may be off.
    pub power_off: &'s mut Option<PowerOff>,
    /// Whether what the session was opened for still shows.
    pub trigger_stands: bool,
    /// Takes what the attempt waits for.
    pub why: &'s mut Why,
}

/// Why the action cannot work on the node, if its agent has said so. An older agent says nothing, and is assumed able.
pub fn unavailable(report: Option<&NodeHealthStatus>, action: RepairAction) -> Option<String> {
    let Backend::Order(order) = Backend::of(action) else { return None };
    let support = report?.repairs.iter().find(|support| support.action == order && !support.available)?;
    Some(format!("{action} cannot work on this node: {}", quoted(&support.message)))
}

/// A new attempt at `step`, which is at `index` in the ladder.
pub fn begin(target: Target, index: usize, step: &Step, gpus: Vec<String>) -> Attempt {
    let now = target.world.now;
    // The ID must never come twice. A time could, when the next leader's clock is behind, but a version cannot.
    let version = target.session.resource_version().unwrap_or_default();
    Attempt {
        id: format!("{}{version}", id_prefix(target)),
        step: index,
        action: step.action,
        boot_id: target.report().map(|report| report.boot_id.clone()).unwrap_or_default(),
        started_at: now,
        deadline: step.timeout.after(now),
        gpus,
        dispatched_at: None,
        remediation: None,
        job: None,
        replacement: None,
        result: None,
        message: String::new(),
    }
}

/// With the hash, a session that has the name of a deleted one does not take that one's orders for its own.
fn id_prefix(target: Target) -> String {
    format!("{}-{}-", target.name(), names::short_hash(&target.session.uid().unwrap_or_default()))
}

/// Whether the session began the attempt or order with this ID.
pub fn is_of_session(target: Target, id: &str) -> bool {
    id.starts_with(&id_prefix(target))
}

/// Whether an order that this session did not give is running, or could still be taken.
pub fn has_order_of_lost_session(target: Target) -> bool {
    let offered = target.health.spec.order.iter().map(|order| &order.id);
    offered.chain(target.running_order().map(|order| &order.id)).any(|id| !is_of_session(target, id))
}

/// Whether the agent has turned down the session's reset of one GPU, because the hardware resets others with it.
pub fn needs_node(target: Target) -> bool {
    let refused = target.report().filter(|report| report.order_needs_node).and_then(|report| report.order.as_ref());
    refused.is_some_and(|order| is_of_session(target, &order.id))
}

/// Ends an attempt that is no longer followed. If it was sent, it counts against the cap all the same.
pub fn abandoned(attempt: Attempt) -> Attempt {
    let result = if attempt.dispatched_at.is_some() { AttemptResult::Abandoned } else { AttemptResult::NotStarted };
    Attempt { result: Some(result), ..attempt }
}

/// Whether one of the attempts is resetting a GPU. A reset that the agent has taken goes on after its timeout.
pub fn is_resetting<'s>(target: Target, attempts: impl Iterator<Item = &'s Attempt>) -> bool {
    let is_running = |attempt: &Attempt| target.running_order().is_some_and(|order| order.id == attempt.id);
    let mut resets = attempts.filter(|attempt| attempt.action == RepairAction::ResetGpu);
    resets.any(|attempt| attempt.result.is_none() || is_running(attempt))
}

/// How long [`settle`] may take before a person should hear of it.
pub const SETTLES_WITHIN: Period = Period::minutes(5);

/// Stops whatever is left of attempts that have ended, and says what could still disturb the node.
pub fn settle(target: Target, attempts: &mut [Attempt]) -> Flow<Option<Why>> {
    let pod = job::stop(target.world, &mut *attempts)?;
    Continue(replace::clean_up(target, attempts)?.or(pod))
}

fn has_run_out(world: &World, attempt: &Attempt) -> bool {
    let allowance = attempt.deadline.duration_since(attempt.started_at).as_secs().try_into().unwrap_or(0);
    world.ran_out(attempt.deadline, Period::seconds(allowance))
}

fn rebooted() -> Course {
    Course::Ended(AttemptResult::Succeeded, "the node has rebooted".into())
}

impl Repair<'_, '_> {
    /// Moves the attempt on.
    pub fn follow(mut self) -> Flow<Course> {
        match Backend::of(self.attempt.action) {
            Backend::Order(action) => order::follow(&mut self, action),
            Backend::Redfish => redfish::follow(&mut self),
            Backend::Remediation => remediation::follow(&mut self),
            Backend::Job => job::follow(&mut self),
            Backend::Platform => replace::follow(&mut self),
            Backend::Unknown if self.has_rebooted() => Continue(rebooted()),
            Backend::Unknown => Continue(self.await_report("a repair that this controller does not know is under way")),
        }
    }

    fn has_run_out(&self) -> bool {
        has_run_out(self.target.world, self.attempt)
    }

    fn has_rebooted(&self) -> bool {
        self.target.has_rebooted_since(&self.attempt.boot_id)
    }

    fn delayed(&mut self, reason: Reason, message: impl AsRef<str>) -> Course {
        *self.why = reason.because(message);
        Course::UnderWay
    }

    /// For an attempt whose time ran out while it still waited to start.
    fn not_started(&self) -> Course {
        let action = self.attempt.action;
        Course::Ended(AttemptResult::NotStarted, format!("{action} did not start in time ({})", self.why.message))
    }

    /// Waits for the agent to show that the repair has worked. `state` says what has been done so far.
    fn await_report(&mut self, state: &str) -> Course {
        let Attempt { action, deadline, .. } = *self.attempt;
        if self.has_run_out() {
            let message = format!("{action} did not finish by {deadline:.0}, although {state}");
            return Course::Ended(AttemptResult::TimedOut, message);
        }
        self.delayed(Reason::Repairing(action), format!("{state}; waiting for the agent to report back"))
    }

    /// The last look before anything disruptive is sent. `None` means that it may go.
    fn obstacle(&mut self, wanted: Wanted) -> Flow<Option<Course>> {
        let is_ours = |id: &String| *id == self.attempt.id || self.earlier.iter().any(|attempt| attempt.id == *id);
        if let Some(order) = self.target.running_order().filter(|order| !is_ours(&order.id))
            && !self.target.world.reached(ACCEPT_WITHIN.after(self.attempt.started_at))
        {
            let message = format!("the earlier order {} may still reboot the node", order.id);
            return Continue(Some(self.delayed(Reason::EarlierOrder, message)));
        }
        Continue(match drain::is_drained(self.target, wanted.reach, self.why)? {
            Some(true) => None,
            Some(false) => Some(Course::Withdrawn),
            None => Some(Course::UnderWay),
        })
    }

    fn mark_dispatched(&mut self) {
        self.attempt.dispatched_at.get_or_insert(self.target.world.now);
    }

    fn dispatch(&mut self, call: Call) -> Course {
        self.mark_dispatched();
        Course::Dispatch(call)
    }
}
