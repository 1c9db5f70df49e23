//! One step of an isolated session: what each kind of work may read and change.

use super::{
    case::Case,
    facts::Facts,
    gates::{self, Applicant},
    kind::Kind,
    plan::{Plan, Planner},
    stage::{Blocker, Choosing, Goal, Isolated, Next, Wait, Work},
};
use crate::{policy::Policy, reason::Why};

pub struct Turn<'s, 'a> {
    pub facts: &'s Facts<'a>,
    pub case: &'s mut Case,
    pub isolated: &'s mut Isolated,
    /// What the session shows. Work that stays where it is may change it.
    pub why: &'s mut Why,
}

impl<'a> Turn<'_, 'a> {
    fn planner(&self, policy: &'a Policy) -> Planner<'_, 'a> {
        self.facts.planner(policy, self.case, &self.isolated.progress)
    }

    pub fn plan(&self, policy: &'a Policy) -> Plan {
        self.facts.kind.plan(self.planner(policy))
    }

    /// What keeps the plan's drain or repair from starting.
    pub fn blocker(&self, policy: &'a Policy, plan: &Plan) -> Option<Blocker> {
        let is_automatic = self.facts.kind == Kind::Fault && self.isolated.progress.goal == Goal::Own;
        let applicant = Applicant { target: self.facts.target, policy, case: self.case, is_automatic };
        gates::before_disruption(&applicant, self.isolated, plan.step())
    }

    /// Waits at the junction, which the session is at or goes back to.
    pub fn wait(&self, from: Choosing, blocker: Blocker) -> Next {
        let wait = from.wait.on(self.facts.target.world, self.why, &blocker);
        Next::work(Work::Choosing(Choosing { wait, ..from }), blocker.why)
    }

    /// Waits for a gate. The session gives up its slot meanwhile, so that it starves no other.
    pub fn give_way(&mut self, from: Choosing, blocker: Blocker) -> Next {
        self.isolated.has_slot = false;
        self.wait(from, blocker)
    }

    /// Stops for as long as the cause lasts.
    pub fn park(&self, from: Choosing, why: Why) -> Next {
        Next::work(Work::Choosing(Choosing { wait: Wait::Parked, ..from }), why)
    }

    /// Stops until a person says how to go on.
    pub fn hold(&mut self, why: Why) -> Next {
        self.isolated.progress.goal = Goal::Own;
        Next::work(Work::Held, why.hint("Set spec.release to Validate or Now, or spec.retry to repair again"))
    }

    pub fn recount_gpus(&mut self) {
        if let Some(policy) = self.facts.usable_policy() {
            self.isolated.scope.recount(self.facts.target.node, &policy.spec.validation.gpu_resource);
        }
    }
}
