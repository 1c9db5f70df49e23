//! Pending: the node is still in service, and the session asks to isolate it.

use std::ops::ControlFlow::{self, Break, Continue};

use sickbay_api::{Period, node_health::MarksRecord, policy::Mode, quarantine::Outcome};

use super::{
    case::Case,
    facts::Facts,
    gates::{self, Applicant},
    kind::{Kind, fault},
    narrowing, notice,
    plan::Plan,
    requests, restoring,
    stage::{Blocker, Grounds, Isolated, Next, Progress, Wait},
    suspicion,
};
use crate::{
    effect::Flow,
    fleet::Target,
    isolation::{Level, Marks, Method},
    policy::{Policy, UNSELECTED},
    reason::{Reason, Why, quoted},
    repair,
    scope::{Extent, Scope},
};

/// A session that waits for a limit asks this often whether its GPU could be taken out alone.
const SCOPE_CHECKED_EVERY: Period = Period::seconds(30);

pub fn step(facts: &Facts, case: &Case, wait: Wait, why: &Why) -> Flow<Next> {
    let policy = match policy_to_isolate_by(facts, case, wait, why) {
        Continue(policy) => policy,
        Break(next) => return Continue(next),
    };
    let (world, is_automatic) = (facts.target.world, facts.kind == Kind::Fault);
    let wait_for = |blocker: Blocker| Continue(Next::Pending(wait.on(world, why, &blocker), blocker.why));
    let scope = narrowing::choose(facts, policy, case, SCOPE_CHECKED_EVERY)?;
    let applicant = Applicant { target: facts.target, policy, case, is_automatic };
    if let Some(blocker) = gates::before_isolation(&applicant, scope.lone_gpu().map(|lone| &lone.gpu)) {
        return wait_for(blocker);
    }
    if world.fleet.late_writes.is_taking_over() {
        return Continue(Next::Stay);
    }
    // The scope never narrows again, so it is not settled on an old answer. A new one starts this step over.
    let scope = narrowing::choose(facts, policy, case, Period::seconds(0))?;
    let mut marks = Marks::default();
    if scope.lone_gpu().is_none() {
        marks.record(facts.target, &facts.needs(case, Level::Full, false));
    }
    // A healthy node does not leave service for a reboot that could not go ahead.
    if let Some(blocker) = facts.kind.reboots_on_request().then(|| gates::shut_out(&applicant, &marks)).flatten()
        && !case.has_real_fault()
    {
        return wait_for(blocker);
    }
    Continue(Next::Isolate(Box::new(isolated(marks, scope)), Reason::Isolating.because(facts.target.cause())))
}

/// Or what the session does instead, if it has no cause to ask the gates.
fn policy_to_isolate_by<'a>(facts: &Facts<'a>, case: &Case, wait: Wait, why: &Why) -> ControlFlow<Next, &'a Policy> {
    let (world, node, is_automatic) = (facts.target.world, facts.target.node, facts.kind == Kind::Fault);
    let wait_for = |blocker: Blocker| Next::Pending(wait.on(world, why, &blocker), blocker.why);
    if is_automatic && world.fleet.policy_of(node.name()) != Some(&case.policy) {
        // Nothing is acknowledged, so whichever policy selects the node next sees the fault too.
        let message = format!("HealthPolicy {} no longer covers the node, which was never isolated", case.policy);
        return Break(Next::Close(Outcome::Released, Reason::PolicyChanged.because(message)));
    }
    let policy = match &facts.policy {
        Ok(policy) => *policy,
        Err(why) => return Break(Next::Pending(Wait::Parked, why.clone())),
    };
    if is_automatic && facts.assessment.triggers().is_empty() {
        return Break(match &facts.assessment.error {
            Some(error) => {
                wait_for(Blocker { why: Reason::EvaluationError.because(error), patience: facts.patience() })
            }
            None => {
                let why = Reason::TriggerGone.because("nothing matches any more; it was never isolated");
                Next::Close(Outcome::Recovered, why)
            }
        });
    }
    if facts.kind.reboots_on_request()
        && let Some(why) = restoring::rolled_back(facts, case)
    {
        return Break(Next::Close(Outcome::Released, why));
    }
    let spec = &facts.target.session.spec;
    if spec.rollout.is_some() && !facts.assessment.triggers().is_empty() {
        // The fault gets a session of its own, with the whole ladder and without the rollout's job.
        let why = Reason::Cancelled.because("the node has a fault, which goes first");
        return Break(Next::Close(Outcome::Released, why));
    }
    if let Some(why) = gates::called_off(&Applicant { target: facts.target, policy, case, is_automatic }, None) {
        return Break(Next::Close(Outcome::Released, why));
    }
    if let Some(Err(lack)) =
        spec.job.as_ref().filter(|_| spec.reboot && !case.has_real_fault()).map(|name| policy.rollout_job(name))
    {
        return Break(Next::Pending(Wait::Parked, Reason::UnknownJob.because(lack)));
    }
    if is_automatic && policy.spec.mode == Mode::Observe {
        return Break(observe(facts, policy, case));
    }
    let requested = facts.kind.requested_repair(policy, &case.rule_set).filter(|_| !case.has_real_fault());
    if let Some(why) = requested.and_then(|action| repair::unavailable(facts.target.report(), action)) {
        let why = Reason::RepairUnavailable.because(format!("{why}. It stays in service"));
        return Break(wait_for(Blocker { why, patience: Period::seconds(0) }));
    }
    if facts.kind == (Kind::Maintenance { reboots: true })
        && !case.has_real_fault()
        && spec.rollout.is_none()
        && let Some(why) = suspicion::against_planned_reboot(world.fleet, &policy.name)
    {
        return Break(Next::Pending(Wait::Parked, why));
    }
    Continue(policy)
}

fn isolated(marks: Marks, scope: Scope) -> Isolated {
    Isolated { marks, scope, has_slot: false, notices: Vec::new(), progress: Progress::default() }
}

/// For a node that still has the marks of a session that has closed or gone.
pub fn step_on_marked_node(facts: &Facts, case: &Case, record: &MarksRecord) -> Next {
    // A session that has taken marks over is seen through, even if its rollout has stopped or has skipped the node. So a
    // rollout's session leaves another's marks to a fault's session, or to a person. If that person has asked this
    // session for the node's release, it takes the marks over to lift them.
    let Target { world, session, .. } = facts.target;
    let is_for_rollout = session.spec.rollout.is_some() && !requests::asks_for_release(world, session);
    if is_for_rollout && record.session != facts.target.name() {
        let message = format!("the node is still isolated from Quarantine {}", quoted(&record.session));
        return Next::Close(Outcome::Released, Reason::Cancelled.because(message));
    }
    let (isolated, why) = adopt(facts, case, record);
    Next::Isolate(Box::new(isolated), why)
}

/// Takes over marks that an earlier session has left. No gate applies, since the node is out of service already.
pub fn adopt(facts: &Facts, case: &Case, record: &MarksRecord) -> (Isolated, Why) {
    let validation = &facts.usable_policy().unwrap_or(&UNSELECTED).spec.validation;
    let scope = Scope::new(Extent::Node, String::new(), facts.target.node, &validation.gpu_resource);
    let mut adopted = isolated(Marks::read(&record.isolation), scope);
    adopted.marks.supersede(&facts.needs(case, Level::Full, false).taints);
    adopted.progress.is_adopted = true;
    let (cause, earlier) = (facts.target.cause(), quoted(&record.session));
    (adopted, Reason::Adopted.because(format!("{cause}. The node is still isolated from Quarantine {earlier}")))
}

/// Says what mode Repair would do.
fn observe<'a>(facts: &Facts<'a>, policy: &'a Policy, case: &Case) -> Next {
    let stands = facts.trigger_stands(case) || !facts.assessment.failed_tests.is_empty();
    if !stands && facts.planner(policy, case, &Progress::default()).needs_person().is_none() {
        // Left open, the session would have a long-recovered node drained on the day that the mode changes.
        return Next::Release(Grounds::TriggerGone);
    }
    let needs = facts.needs(case, Level::Full, false);
    let isolate = match Method::choose(facts.target.world.fleet, policy, facts.target.node, &needs.taints) {
        Method::Cordon => "hold the node by a guarded cordon".into(),
        Method::Taint => {
            let taints = needs.taints.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
            format!("taint the node {taints}{}", if needs.cordon { " and cordon it" } else { "" })
        }
    };
    let then = match fault::plan_repair(facts.planner(policy, case, &Progress::default())) {
        Plan::Repair(repair) => format!("drain it, {} it and validate it", repair.step.action),
        Plan::DrainAndValidate if notice::is_awaited(facts, case) => {
            "drain it, wait for the maintenance and validate it".into()
        }
        Plan::Validate | Plan::DrainAndValidate => "validate it".into(),
        Plan::Hold(_) | Plan::Park(_) | Plan::Maintain | Plan::Vacate => "hold it for a person".into(),
    };
    let mut message = format!("{}. In Repair mode Sickbay would {isolate}, then {then}", facts.target.cause());
    if let (true, Ok(Some(gpu))) = (narrowing::is_asked_for(facts), narrowing::confined_to(facts, None)) {
        message = format!("{message}. Where it can, it would take out only GPU {}", gpu.pci);
    }
    Next::Pending(Wait::None, Reason::Observing.because(message))
}
