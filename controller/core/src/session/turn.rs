//! One step of an isolated session: what each kind of work may read and change.

use sickbay_api::{policy::Mode, quarantine::Attempt};

use super::{
    case::Case,
    facts::Facts,
    gates::{self, Applicant},
    kind::Kind,
    narrowing::plan_needs_node,
    plan::{Plan, Planner},
    restoring,
    stage::{Blocker, Choosing, Goal, Isolated, Next, Wait, Work},
    suspicion, widening,
};
use crate::{
    gpu_operator::operands,
    policy::Policy,
    reason::{Reason, Why},
    repair,
    validation::needs_gpus,
};

/// The hint of a session that is held for a person.
pub fn ways_on(node: &str) -> String {
    format!("Once it is fixed, run `sickbay release {node}`. To start the repair over, run `sickbay retry {node}`")
}

pub struct Turn<'s, 'a> {
    pub facts: &'s Facts<'a>,
    pub case: &'s mut Case,
    pub isolated: &'s mut Isolated,
    /// What the session shows. Work that stays where it is may change it.
    pub why: &'s mut Why,
}

impl<'a> Turn<'_, 'a> {
    pub fn planner(&self, policy: &'a Policy) -> Planner<'_, 'a> {
        self.facts.planner(policy, self.case, &self.isolated.progress)
    }

    /// Whether the GPU's clients must stay paused, for a reset of this session's or of a lost one's. `open` is the attempt
    /// under way.
    pub fn is_resetting(&self, open: Option<&Attempt>) -> bool {
        let target = self.facts.target;
        let has_paused_clients = self.isolated.marks.has_paused_clients() || operands::is_paused_for_reset(target.node);
        repair::is_resetting(target, self.case.attempts.iter().chain(open))
            || (has_paused_clients && repair::has_order_of_lost_session(target))
    }

    /// The plan, with any drain that has to come first.
    pub fn plan(&self, policy: &'a Policy) -> Plan {
        let (plan, Isolated { scope, progress, .. }) = (self.own_plan(policy), &*self.isolated);
        if progress.is_drained {
            return plan;
        }
        let may_vacate = !progress.is_drain_given_up;
        let mut tests = self.case.tests(policy);
        match &plan {
            Plan::Hold(why) if may_vacate && self.drains_when_held(policy, why) => Plan::Vacate,
            Plan::Repair(_) if may_vacate && scope.gpu().is_some() && plan_needs_node(&plan).is_some() => Plan::Vacate,
            // Each test of one GPU takes that GPU for itself.
            Plan::Validate if scope.gpu().is_some() && tests.next().is_some() => Plan::DrainAndValidate,
            // The scope may have widened since the repair, and left pods on the other GPUs.
            Plan::Validate if !scope.why_wider.is_empty() && tests.any(needs_gpus) => Plan::DrainAndValidate,
            _ => plan,
        }
    }

    fn drains_when_held(&self, policy: &'a Policy, why: &Why) -> bool {
        policy.drain(&self.case.rule_set).when_held
            && policy.spec.mode == Mode::Repair
            && self.facts.kind == Kind::Fault
            && (why.reason == Reason::Relapsing || self.planner(policy).owed().next().is_some())
    }

    /// What the session's kind calls for.
    pub fn own_plan(&self, policy: &'a Policy) -> Plan {
        let (planner, kind) = (self.planner(policy), self.facts.kind);
        let plan = kind.plan(planner);
        if planner.progress.goal == Goal::Validation || planner.owed().next().is_some() && plan.step().is_none() {
            return plan;
        }
        match suspicion::restrain(planner, kind, plan) {
            plan @ (Plan::Repair(_) | Plan::DrainAndValidate) if planner.progress.retry.is_none() => {
                restoring::rolled_back(self.facts, self.case).map_or(plan, Plan::Hold)
            }
            plan => plan,
        }
    }

    pub fn applicant(&self, policy: &'a Policy) -> Applicant<'_, 'a> {
        let is_automatic = self.facts.kind == Kind::Fault && self.isolated.progress.goal == Goal::Own;
        Applicant { target: self.facts.target, policy, case: self.case, is_automatic }
    }

    /// What keeps the plan's drain or repair from starting.
    pub fn blocker(&self, policy: &'a Policy, plan: &Plan) -> Option<Blocker> {
        widening::blocker(self, policy, plan)
            .or_else(|| gates::before_disruption(&self.applicant(policy), self.isolated, plan.step()))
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
        self.case.has_relapsed |= why.reason == Reason::Relapsing;
        Next::work(Work::Held, why.hint(ways_on(self.facts.target.node.name())))
    }

    pub fn recount_gpus(&mut self) {
        if let Some(policy) = self.facts.usable_policy() {
            self.isolated.scope.recount(self.facts.target.node, &policy.spec.validation.gpu_resource);
        }
    }
}
