//! The entry point: the next effect for one subject.

use jiff::Timestamp;

use crate::{
    effect::Command,
    fleet::{Fleet, Subject, World},
    node,
    reports::{policy_status, readiness_status},
    rollout, validation,
};

#[derive(Debug)]
pub struct Decision {
    pub command: Option<Command>,
    /// When the passing of time alone may change the decision.
    pub wake: Option<Timestamp>,
}

pub fn decide(fleet: &Fleet, subject: &Subject, now: Timestamp) -> Decision {
    let world = World::new(fleet, now);
    let flow = match subject {
        Subject::Node(name) => node::decide(&world, name),
        Subject::Request(name) => validation::decide(&world, name),
        Subject::IdleTests(policy) => validation::idle::start_next(&world, policy),
        Subject::Rollout(name) => rollout::decide(&world, name),
        Subject::Rule(name) => readiness_status::decide(&world, name),
        Subject::Policy(name) => policy_status::decide(&world, name),
    };
    Decision { command: flow.break_value().map(|command| *command), wake: world.wake() }
}
