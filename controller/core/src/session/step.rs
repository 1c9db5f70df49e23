//! The state machine: one match that steps a session, and one that moves it to its next stage.

use std::ops::ControlFlow::Continue;

use super::{
    choosing, coverage, draining,
    facts::Facts,
    kind::{Kind, drill},
    pending, releasing, repairing, requests,
    stage::{Choosing, Goal, Grounds, Next, Remains, Stage, Wait, Work},
    state::Session,
    turn::Turn,
    validating, widening, workloads,
};
use crate::{
    effect::{Call, Flow, write_health},
    fleet::Target,
    isolation::{Level, left_behind},
    reason::Reason,
    repair::power_on,
};

/// Takes the session as far as it can go without an effect. Gives a call that must be made at most once.
pub fn step(session: &mut Session, facts: &Facts) -> Flow<Option<Call>> {
    let Target { world, node, .. } = facts.target;
    power_on::follow(world, node.name(), &mut session.case.power_off)?;
    if matches!(session.stage, Stage::Pending(_))
        && let Some(record) = left_behind::find(world.fleet, node)
    {
        take_in_triggers(session, facts);
        let next = pending::step_on_marked_node(facts, &session.case, &record);
        return Continue(enter(session, facts, next));
    }
    if requests::demands_release(world, facts.target.session) && !session.stage.is_released_by_request() {
        enter(session, facts, Next::Release(Grounds::Request));
    }
    take_in_triggers(session, facts);
    if let Ok(policy) = facts.policy {
        session.case.record_tests(policy);
    }
    let Session { case, stage, why } = session;
    let next = match stage {
        Stage::Pending(wait) => {
            let next = pending::step(facts, case, *wait, why)?;
            if matches!(&next, Next::Pending(_, next) if next == why) {
                // The session has said why the node stays in service, so the look delays nothing.
                workloads::look(facts, case, None)?;
            }
            next
        }
        Stage::Isolated(isolated, work) => {
            let turn = &mut Turn { facts, case, isolated, why };
            // A new fault can both void the tests of one GPU and widen the scope. The widening would start the tests
            // over, so the fault is first counted against the repair.
            if let (Work::Validating(tests), Some(_)) = (&*work, turn.isolated.scope.gpu())
                && let Some(next) = validating::void_if_overtaken(turn, &tests.handoff)
            {
                return Continue(enter(session, facts, next));
            }
            hold_node(turn, work)?;
            workloads::look(facts, turn.case, Some(&turn.isolated.scope))?;
            requests::take(turn, work)?;
            match work {
                Work::Choosing(choosing) => choosing::step(turn, *choosing)?,
                Work::Draining(draining) => draining::step(turn, *draining)?,
                Work::Repairing(repairing) => repairing::step(turn, repairing)?,
                Work::Validating(validating) => validating::step(turn, validating)?,
                Work::Maintenance => choosing::step_maintenance(turn)?,
                Work::Held => choosing::step_held(turn)?,
            }
        }
        Stage::Releasing(release, remains) => releasing::step(facts, case, release, remains, why)?,
        // The status says that the node is gone, and yet here it is. Nothing has shown it healthy.
        Stage::NodeGone(remains) => {
            *stage = std::mem::take(remains).resume();
            Next::Stay
        }
        Stage::Closed { .. } => Next::Stay,
    };
    Continue(enter(session, facts, next))
}

fn enter(session: &mut Session, facts: &Facts, next: Next) -> Option<Call> {
    (session.stage, session.why) = match next {
        Next::Stay => return None,
        Next::Dispatch(call) => return Some(call),
        Next::Pending(wait, why) => (Stage::Pending(wait), why),
        Next::Isolate(isolated, why) => (Stage::Isolated(*isolated, Work::Choosing(Choosing::default())), why),
        Next::Work(work, why) => (Stage::Isolated(session.stage.remains().isolated?, *work), why),
        Next::Release(grounds) => {
            let earlier = if let Stage::Releasing(release, _) = &session.stage { Some(release) } else { None };
            let (why, remains) = (grounds.why(), Remains { wait: Wait::None, ..session.stage.remains() });
            (Stage::Releasing(releasing::begin(facts, &session.case, grounds, earlier), remains), why)
        }
        Next::Close(outcome, why) => (
            Stage::Closed { outcome, at: facts.target.world.now },
            power_on::last_words(why, session.case.power_off.as_ref()),
        ),
    };
    None
}

/// Keeps the node isolated and its NodeHealth ours. Nothing about the node's cordon changes the session's course.
fn hold_node(turn: &mut Turn, work: &mut Work) -> Flow {
    let (target, attempt) = (turn.facts.target, work.attempt());
    if turn.isolated.progress.goal == Goal::Validation {
        // A person asks for validation as soon as their work is done, which may be before the device plugin has
        // counted the GPUs again.
        turn.recount_gpus();
    }
    let level = match &*work {
        Work::Validating(validating) => Level::HandedOver { retains_taints: validating.handoff.retain_taints },
        _ => Level::Full,
    };
    let is_resetting = turn.is_resetting(attempt);
    widening::hold(turn, Some(work), level, is_resetting)?;
    let attempt = work.attempt();
    write_health(target.health, |spec| {
        spec.session = Some(target.name());
        spec.marks = turn.isolated.marks.record_for(target);
        // Only the attempt under way may have an order out.
        spec.order = spec.order.take().filter(|order| attempt.is_some_and(|attempt| attempt.id == order.id));
    })
}

/// Records new faults, and follows the rule set of the gravest. A session that is ending takes in nothing more.
fn take_in_triggers(Session { case, stage, .. }: &mut Session, facts: &Facts) {
    let (progress, is_repairing) = match stage {
        Stage::Pending(_) => (None, false),
        Stage::Isolated(isolated, work) => (Some(&mut isolated.progress), work.attempt().is_some()),
        Stage::Releasing(..) | Stage::NodeGone(_) | Stage::Closed { .. } => return,
    };
    if let (Kind::Drill, None, Ok(policy)) = (facts.kind, &progress, &facts.policy) {
        drill::prepare(case, policy, facts.target.node, facts.target.world.now);
    }
    let has_repaired = is_repairing || !case.attempts.is_empty();
    case.record_faults(facts.assessment.unacknowledged().chain(coverage::unanswered(facts.target)));
    if let Some(report) = facts.target.report() {
        case.record_devices(report, has_repaired);
    }
    if facts.kind != Kind::Fault {
        return;
    }
    let triggers = facts.assessment.triggers();
    let steering = triggers.iter().filter(|trigger| !(has_repaired && trigger.may_follow_from_repair()));
    let matching: Vec<_> = steering.map(|trigger| trigger.rules().name.as_str()).collect();
    let earlier = case.record_rule_sets(&matching, !is_repairing);
    // Another rule set may have another ladder, which is then climbed from its foot. One that has only been renamed
    // goes on where it was.
    if let (Some(earlier), Some(progress), Ok(policy)) = (earlier, progress, &facts.policy)
        && policy.rule_set(&earlier).is_some()
        && policy.steps(&earlier) != policy.steps(&case.rule_set)
    {
        progress.tried.clear();
    }
}

/// A session whose policy is gone follows the one that now selects its node. Its slot and its validation came from the
/// old policy, so it asks again under the new one's limits and tests.
pub fn replace_missing_policy(Session { case, stage, why }: &mut Session, target: Target) {
    if !matches!(stage, Stage::Pending(_) | Stage::Isolated(..)) {
        return;
    }
    let Some(former) = case.replace_missing_policy(target.world.fleet, target.node.name()) else { return };
    let Stage::Isolated(isolated, work) = stage else { return };
    match work {
        Work::Choosing(_) | Work::Draining(_) | Work::Validating(_) => {
            // A node that is already repaired needs only its tests, which no limit stops.
            isolated.has_slot &= isolated.progress.last.is_repaired();
            *work = Work::Choosing(work.interrupt());
            let message = format!("the session follows HealthPolicy {} in place of {former}", case.policy);
            *why = Reason::PolicyReplaced.because(message);
        }
        // A repair that has begun is seen to its end, and a person's part is the same under any policy.
        Work::Repairing(_) | Work::Maintenance | Work::Held => {}
    }
}
