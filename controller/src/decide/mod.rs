//! The decision core: a snapshot and a time in, the next single action out.
//!
//! Nothing here does I/O, reads a clock or remembers anything. Each function looks at the world afresh and either
//! breaks with the first thing to be done, or continues because there is none. So a crash between any two actions
//! loses nothing, and a world that is as it should be causes no write.

pub mod action;
mod assess;
mod clean;
mod gates;
mod new_nodes;
mod node;
mod node_conditions;
pub mod node_edit;
mod policy_status;
mod pre_pull;
mod readiness;
mod readiness_status;
mod request;
mod session;

use std::{cell::Cell, ops::ControlFlow};

use action::{Action, Call, Step};
pub use gates::daemon_sets::{Setting, shut_out_sets};
use jiff::Timestamp;
pub use node::{HISTORY_AGE, HISTORY_LENGTH};
pub use policy_status::warnings as policy_warnings;
pub use session::{drill_step, wants_pods};
use sickbay_api::Period;

use crate::fleet::{Fleet, Subject, answers::Reply};

/// How long agents and kubelets may take to be heard again once the API server is back.
const RECONNECTION: Period = Period::minutes(2);

#[derive(Debug)]
pub struct Decision {
    pub step: Option<Step>,
    /// When the passing of time alone may change the decision.
    pub wake: Option<Timestamp>,
}

pub fn decide(fleet: &Fleet, subject: &Subject, now: Timestamp) -> Decision {
    let world = World { fleet, now, wake: Cell::new(None) };
    let flow = match subject {
        Subject::Node(name) => node::decide(&world, name),
        Subject::Request(name) => request::decide(&world, name),
        Subject::Rule(name) => readiness_status::decide(&world, name),
        Subject::Policy(name) => policy_status::decide(&world, name),
    };
    Decision { step: flow.break_value().map(|step| *step), wake: world.wake.get() }
}

/// `Break` carries the action to take; `?` hands it straight up.
type Flow<T = ()> = ControlFlow<Box<Step>, T>;

const DONE: Flow = ControlFlow::Continue(());

fn act<T>(step: impl Into<Step>) -> Flow<T> {
    ControlFlow::Break(Box::new(step.into()))
}

struct World<'a> {
    fleet: &'a Fleet,
    now: Timestamp,
    wake: Cell<Option<Timestamp>>,
}

impl<'a> World<'a> {
    /// Whether `time` has come. If not, the decision is taken again when it does, so no deadline can be forgotten.
    fn reached(&self, time: Timestamp) -> bool {
        if self.now < time && time < Timestamp::MAX {
            self.wake.set(Some(self.wake.get().map_or(time, |wake| wake.min(time))));
        }
        self.now >= time
    }

    /// Whether a node has let a deadline pass that gave it `allowance`. After an outage the controller may be back before
    /// the node is, so the node gets a little of that time again.
    fn ran_out(&self, deadline: Timestamp, allowance: Period) -> bool {
        self.reached(deadline.max(allowance.min(RECONNECTION).after(self.fleet.blind_until)))
    }

    /// Whether an admission by the last leader could land, or have landed unseen, and overshoot a limit with one of ours.
    fn is_taking_over(&self) -> bool {
        !self.fleet.inherited.is_empty()
    }

    /// The call's result, making the call first unless it was made a moment ago.
    fn ask(&self, call: Call) -> Flow<&'a Result<Reply, String>> {
        match self.fleet.answers.get(&call.key()).filter(|answer| !self.reached(answer.expires)) {
            Some(answer) => ControlFlow::Continue(&answer.result),
            None => act(Action::Call(call)),
        }
    }
}
