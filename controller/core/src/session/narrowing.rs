//! Whether a session may take out one GPU instead of its node. `widening.rs` has what happens when that stops being so.

use std::ops::ControlFlow::Continue;

use sickbay_api::{
    Period,
    policy::{RepairAction, RuleScope},
    quarantine::{Gpu, PublishedGpus},
};

use super::{case::Case, coverage, facts::Facts, kind::Kind, plan::Plan, stage::Progress};
use crate::{
    dra::Slices,
    effect::{Call, Flow, Reply},
    isolation::device,
    names::is_gpu_resource,
    policy::Policy,
    reason::quoted,
    scope::{Extent, LoneGpu, Scope, gpu_of},
    trigger::Trigger,
};

pub fn is_asked_for(facts: &Facts) -> bool {
    let asks = |trigger: &Trigger| trigger.rules().scope == Some(RuleScope::Device);
    facts.kind == Kind::Fault && facts.assessment.triggers().iter().any(asks)
}

/// The one GPU that all of the node's troubles are about, or else why there is none. `known` is a GPU that is out already.
pub fn confined_to(facts: &Facts, known: Option<&Gpu>) -> Result<Option<Gpu>, String> {
    let mut faults: Vec<_> = coverage::unanswered(facts.target).collect();
    for trigger in facts.assessment.triggers() {
        match trigger {
            Trigger::Fault(found) if found.rules.scope == Some(RuleScope::Device) => faults.push(found.fault),
            _ => return Err(format!("rule set {} takes out the node for {}", trigger.rules().name, trigger.cause())),
        }
    }
    let mut confined = known.cloned();
    for finding in faults.into_iter().map(|fault| &fault.finding) {
        let Some(gpu) = gpu_of(finding, facts.target.report()) else {
            return Err(format!("{} is not a fault of one GPU", quoted(&finding.cause())));
        };
        let first = confined.get_or_insert_with(|| gpu.clone());
        if first.pci != gpu.pci {
            return Err(format!("both GPU {} and GPU {} are faulty", quoted(&first.pci), quoted(&gpu.pci)));
        }
    }
    Ok(confined)
}

/// Why the session's tests cannot be run on one GPU, if they cannot.
pub fn tests_need_node(policy: &Policy, case: &Case) -> Option<String> {
    let test = case.tests(policy).find(|test| test.nodes > 1 || test.nvsentinel.is_some())?;
    Some(format!("test {} needs the whole node", test.name))
}

/// Why the plan cannot be carried out on one GPU, if it cannot.
pub fn plan_needs_node(plan: &Plan) -> Option<String> {
    let step = plan.step().filter(|step| step.action != RepairAction::ResetGpu)?;
    Some(format!("the next repair is {}", step.action))
}

/// The scope that a session would begin with, going by answers that may be `max_age` old.
pub fn choose<'a>(facts: &Facts<'a>, policy: &'a Policy, case: &Case, max_age: Period) -> Flow<Scope> {
    let mut scope = Scope::new(Extent::Node, String::new(), facts.target.node, &policy.spec.validation.gpu_resource);
    if is_asked_for(facts) {
        (scope.extent, scope.why_wider) = narrowest(facts, policy, case, max_age, &mut scope.published)?;
    }
    Continue(scope)
}

fn narrowest<'a>(
    facts: &Facts<'a>,
    policy: &'a Policy,
    case: &Case,
    max_age: Period,
    published: &mut Option<PublishedGpus>,
) -> Flow<(Extent, String)> {
    let (world, node) = (facts.target.world, facts.target.node);
    let mut gpu = match confined_to(facts, device::tainted(facts.target.health).map(|record| &record.gpu)) {
        Ok(Some(gpu)) => gpu,
        other => return Continue((Extent::Node, other.err().unwrap_or_default())),
    };
    let repair_needs_node = plan_needs_node(&facts.kind.plan(facts.planner(policy, case, &Progress::default())));
    let at_once = repair_needs_node.clone().filter(|_| policy.spec.repair.wait_for_idle.is_zero());
    if let Some(why) = tests_need_node(policy, case).or(at_once) {
        return Continue((Extent::Node, why));
    }
    let slices = Slices::read(world.ask_every(max_age, Slices::call(node.name()))?);
    slices.iter().for_each(|slices| slices.locate(&mut gpu));
    *published = slices.iter().zip(&gpu.driver).map(|(slices, driver)| slices.published_by(driver)).next();
    let why = if gpu.devices.is_empty() {
        let why = slices.err().unwrap_or_else(|| format!("no DRA driver publishes GPU {}", quoted(&gpu.pci)));
        let resource = &policy.spec.validation.gpu_resource;
        let knows_holders =
            node.offers_vendor_of(resource) && facts.assessment.unacknowledged().any(|fault| fault.holders.is_some());
        if !knows_holders {
            return Continue((Extent::Node, format!("{why}, and the kubelet has not said which pods hold it")));
        }
        // The tests get the free devices of that one resource, and the faulty GPU might be offered under another.
        if let Some(other) = node.offered().find(|name| name != resource && is_gpu_resource(name, resource)) {
            return Continue((
                Extent::Node,
                format!("{why}, and no test can be sure to get it beside {}", quoted(other)),
            ));
        }
        why
    } else {
        match world.ask_every(max_age, Call::ListDeviceRules { node: node.name().into() })? {
            Ok(Reply::Rules(Some(_))) => {
                return Continue((Extent::Device(LoneGpu { gpu, ..LoneGpu::default() }), String::new()));
            }
            Ok(_) => device::UNSERVED.into(),
            Err(error) => format!("cannot list DeviceTaintRules: {error}"),
        }
    };
    Continue(repair_needs_node.map_or((Extent::Holders(gpu), why), |why| (Extent::Node, why)))
}
