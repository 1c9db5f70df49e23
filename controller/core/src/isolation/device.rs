//! Holding one GPU by DeviceTaintRules.
//!
//! A session only writes a record of the GPU in the NodeHealth, and [`reconcile`] makes the rules match that record. So
//! no rule is made before it is on record, and the rules outlast a session that is lost, as a node's taint does.

use std::ops::ControlFlow::Continue;

use kube::{Resource, ResourceExt};
use sickbay_api::{
    NodeHealth, Period,
    quarantine::{Gpu, TaintedGpu},
};

use crate::{
    dra::Slices,
    effect::{Call, DONE, DeviceRule, Effect, Event, Flow, Reply, act, write_health},
    fleet::{Target, World, groups, late_writes},
    objects::{NodeView, dra::RuleName},
    scope::Scope,
};

/// There is no watch of slices or rules, so they are read this often while a GPU is out.
const LOOK_EVERY_SECONDS: u64 = 5;
/// With many GPUs out, each is looked at less often, so that a policy's looks stay at about this many a second.
const LOOKS_A_SECOND: u64 = 5;
/// After a boot the driver may publish the GPU under another name, which no rule covers until we have seen it.
const AFTER_BOOT: Period = Period::minutes(10);
const LOOK_AFTER_BOOT: Period = Period::seconds(1);

/// Whether the rules are as the record wants them.
pub enum Rules {
    InPlace,
    /// They cannot be read at the moment.
    Unknown(String),
    /// One that is missing cannot be made, or one that is left cannot be deleted.
    Refused(String),
}

/// The GPU that is out alone, with or without a session. A record from a backup says nothing of the present.
pub fn tainted(health: &NodeHealth) -> Option<&TaintedGpu> {
    let record = health.spec.tainted_gpu.as_deref()?;
    (record.lifted_at.is_none() && health.metadata.uid.as_ref() == Some(&record.for_uid)).then_some(record)
}

fn look_every(world: &World, node: &NodeView, health: &NodeHealth) -> Period {
    let reboot = health.status.as_ref().and_then(|report| report.last_reboot.as_ref());
    if reboot.is_some_and(|it| world.now < AFTER_BOOT.after(world.fleet.in_our_time(health, it.noticed_at))) {
        return LOOK_AFTER_BOOT;
    }
    let policy = world.fleet.policy_of(node.name()).unwrap_or_default();
    let out = world.fleet.sessions.count(&groups::isolating_gpu(policy)) as u64;
    Period::seconds(LOOK_EVERY_SECONDS.max(out / LOOKS_A_SECOND))
}

/// Looks the GPU's devices up again. If that fails, they stay as they were.
pub fn relocate(world: &World, node: &NodeView, health: &NodeHealth, gpu: &mut Gpu) -> Flow {
    let answer = world.ask_every(look_every(world, node, health), Slices::call(node.name()))?;
    Slices::read(answer).into_iter().for_each(|slices| slices.locate(gpu));
    DONE
}

fn record(health: &NodeHealth, session: String, gpu: &Gpu) -> Flow {
    // Other devices get rules with other names, which no late deletion of the earlier ones can remove.
    let kept = tainted(health).filter(|record| record.gpu.devices == gpu.devices).map(|record| record.serial);
    let serial = kept.or(health.metadata.generation).unwrap_or_default();
    let for_uid = health.uid().unwrap_or_default();
    let record = TaintedGpu { session, gpu: gpu.clone(), for_uid, serial, lifted_at: None };
    write_health(health, |spec| spec.tainted_gpu = Some(Box::new(record)))
}

/// Keeps the GPU tainted, putting back whatever someone has removed.
pub fn hold(target: Target, gpu: &Gpu) -> Flow<Rules> {
    record(target.health, target.name(), gpu)?;
    reconcile(target.world, target.node, target.health)
}

/// Gives back the GPU that is out alone, if one is.
pub fn lift(world: &World, node: &NodeView, health: &NodeHealth) -> Flow<Rules> {
    write_health(health, |spec| {
        spec.tainted_gpu.iter_mut().for_each(|record| _ = record.lifted_at.get_or_insert(world.now));
    })?;
    reconcile(world, node, health)
}

/// As [`lift`], for an isolated session. The record is lost if someone deletes the NodeHealth, and the session then is
/// all that knows that there may be rules.
pub fn lift_for(target: Target, scope: &mut Scope) -> Flow<Rules> {
    let Target { world, node, health, .. } = target;
    if health.spec.tainted_gpu.is_some() || !(scope.rules_may_remain || scope.lone_gpu().is_some()) {
        return lift(world, node, health);
    }
    let lost = TaintedGpu { lifted_at: Some(world.now), ..TaintedGpu::default() };
    let rules = match_rules(world, node, health, &lost)?;
    scope.rules_may_remain &= !matches!(rules, Rules::InPlace);
    Continue(rules)
}

/// For a node whose GPU no session holds alone. A GPU that was left tainted stays so, since nothing has shown it healthy.
pub fn tend(world: &World, node: &NodeView, health: &NodeHealth) -> Flow {
    match tainted(health).filter(|_| !world.fleet.settings.uninstalling) {
        Some(TaintedGpu { session, gpu, .. }) => {
            let mut gpu = gpu.clone();
            relocate(world, node, health, &mut gpu)?;
            record(health, session.clone(), &gpu)?;
            reconcile(world, node, health)?
        }
        None => lift(world, node, health)?,
    };
    DONE
}

fn reconcile(world: &World, node: &NodeView, health: &NodeHealth) -> Flow<Rules> {
    health.spec.tainted_gpu.as_ref().map_or(Continue(Rules::InPlace), |record| match_rules(world, node, health, record))
}

fn match_rules(world: &World, node: &NodeView, health: &NodeHealth, record: &TaintedGpu) -> Flow<Rules> {
    let list = Call::ListDeviceRules { node: node.name().into() };
    let existing = match world.ask_every(look_every(world, node, health), list.clone())? {
        Ok(Reply::Rules(Some(rules))) => rules.as_slice(),
        Ok(_) if record.lifted_at.is_some() => &[],
        Ok(_) => return Continue(Rules::Refused(UNSERVED.into())),
        Err(error) => return Continue(Rules::Unknown(format!("cannot list DeviceTaintRules: {error}"))),
    };
    let wanted = tainted(health).map(|record| rules_for(node, record)).unwrap_or_default();
    for rule in wanted.iter().filter(|rule| !existing.iter().any(|it| it.name == rule.name())) {
        if let Err(refusal) = create(world, node, record, rule)? {
            return Continue(Rules::Refused(format!("a DeviceTaintRule was refused: {refusal}")));
        }
    }
    let is_unwanted = |it: &&RuleName| !wanted.iter().any(|rule| rule.name() == it.name);
    for rule in existing.iter().filter(is_unwanted) {
        let answer = world.ask(Call::UntaintDevice { node: node.name().into(), rule: rule.clone() })?;
        if let (Err(refusal), Some(_)) = (answer, record.lifted_at) {
            return Continue(Rules::Refused(format!("DeviceTaintRule {} cannot be deleted: {refusal}", rule.name)));
        }
    }
    let listed_at = world.fleet.answers.get(&list.key()).map(|answer| answer.at);
    let last_creation = record.lifted_at.map(|time| late_writes::last_creation_after(world, time));
    if existing.is_empty() && last_creation.is_some() && listed_at > last_creation {
        write_health(health, |spec| spec.tainted_gpu = None)?;
    }
    Continue(Rules::InPlace)
}

pub const UNSERVED: &str = "the cluster serves no DeviceTaintRules";

fn rules_for(node: &NodeView, TaintedGpu { gpu, for_uid, serial, .. }: &TaintedGpu) -> Vec<DeviceRule> {
    let (driver, unique) = (gpu.driver.as_deref().unwrap_or_default(), format!("{for_uid}/{serial}"));
    gpu.devices.iter().filter_map(|device| DeviceRule::new(node, driver, device, &unique)).collect()
}

fn create(world: &World, node: &NodeView, record: &TaintedGpu, rule: &DeviceRule) -> Flow<Result<(), String>> {
    let call = Call::TaintDevice(rule.clone());
    if let Some(answer) = world.fresh_answer(&call) {
        return Continue(answer.clone().map(drop));
    }
    let message = format!(
        "Quarantine {} holds GPU {} by DeviceTaintRule {}. To release it untested: sickbay release {} --now",
        record.session,
        record.gpu.pci,
        rule.name(),
        node.name()
    );
    act(Effect::Call(call).with(Event::warning(node.object_ref(&()), "GPUQuarantined", message)))
}
