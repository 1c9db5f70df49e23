//! A session as a value: read from its Quarantine, and stored there again.

use std::sync::Arc;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use sickbay_api::{
    Quarantine,
    conditions::Conditions,
    quarantine::{Moment, QuarantineStatus},
    workload::Workloads,
};

use super::{case::Case, read::read_stage, stage::Stage, write::write_stage};
use crate::{
    account,
    effect::{Command, DONE, Effect, Event, Flow, Write, act},
    fleet::World,
    isolation,
    objects::NodeView,
    reason::{Reason, Why},
    workload,
};

const TIMELINE_LENGTH: usize = 48;

#[derive(Clone, Debug)]
pub struct Session {
    pub case: Case,
    pub stage: Stage,
    pub why: Why,
}

/// The UID of the node that the session is about, once that is known.
pub fn node_uid(object: &Quarantine) -> Option<&String> {
    let seen = object.status.as_ref().map(|status| &status.node_uid).filter(|uid| !uid.is_empty());
    seen.or(object.spec.origin.as_ref().map(|origin| &origin.node_uid))
}

impl Session {
    pub fn read(world: &World, object: &Quarantine, node: Option<&NodeView>) -> Self {
        let status = object.status.clone().unwrap_or_default();
        let why = Why::of(object);
        let stage = read_stage(&status, &why, world.now);
        let mut case = Case {
            node_uid: status.node_uid,
            policy: status.policy,
            former_policies: status.former_policies,
            had_tests: status.had_tests,
            rule_set: status.rule_set,
            other_rule_sets: status.other_rule_sets,
            faults: status.faults,
            devices: status.devices,
            attempts: status.repairs,
            power_off: status.power_off,
            requests: status.requests,
            requests_taken: status.progress.requests_taken,
            shown: status.shown.unwrap_or_default(),
            rebooted_itself_at: status.rebooted_itself_at,
            prior_order: status.prior_order,
            has_relapsed: status.relapsed,
            failed_at: status.failed_at,
            workloads: status.workloads.unwrap_or_default(),
        };
        if stage.remains().repairing.is_some() {
            case.attempts.pop();
        }
        if case.node_uid.is_empty() {
            let origin = object.spec.origin.as_ref();
            let selecting = world.fleet.policy_of(&object.spec.node_name).unwrap_or_default();
            case.node_uid = node_uid(object).cloned().or(node.and_then(|node| node.uid())).unwrap_or_default();
            case.policy = origin.map_or(selecting, |origin| &origin.policy).into();
            case.rule_set = origin.map(|origin| origin.rule_set.clone()).unwrap_or_default();
        }
        Self { case, stage, why }
    }

    /// Asks for the session to be stored, if it differs from what is.
    pub fn store(&self, world: &World, object: &Quarantine) -> Flow {
        if self.why.reason == Reason::NotPickedUp {
            return DONE;
        }
        let status = self.status(world, object);
        if Some(&status) == object.status.as_ref() {
            return DONE;
        }
        let has_moved = object.phase() != status.phase || Reason::of(object).word() != self.why.reason.word();
        let event = has_moved.then(|| Event {
            about: object.object_ref(&()),
            is_warning: status.needs_person() || self.why.reason == Reason::HardReboot,
            reason: status.phase.to_string(),
            message: format!("{}: {}: {}", object.spec.node_name, status.reason, status.message),
        });
        let new = with_status(object, status);
        let (node, cause) = (&object.spec.node_name, workload::cause_in(&new));
        let told = workload::newly_hit(Some(object), &new).filter_map(|pod| workload::event(pod, node, &cause));
        let events = event.into_iter().chain(told).collect();
        act(Command { effect: Effect::Session(Write::Status(new)), events })
    }

    pub fn to_object(&self, world: &World, object: &Quarantine) -> Arc<Quarantine> {
        with_status(object, self.status(world, object))
    }

    fn status(&self, world: &World, object: &Quarantine) -> QuarantineStatus {
        let stored = object.status.clone().unwrap_or_default();
        let case = self.case.clone();
        let mut status = QuarantineStatus {
            observed_generation: object.metadata.generation.unwrap_or_default(),
            node_uid: case.node_uid,
            policy: case.policy,
            former_policies: case.former_policies,
            had_tests: case.had_tests,
            rule_set: case.rule_set,
            other_rule_sets: case.other_rule_sets,
            faults: case.faults,
            devices: case.devices,
            repairs: case.attempts,
            power_off: case.power_off,
            requests: case.requests,
            shown: Some(case.shown),
            rebooted_itself_at: case.rebooted_itself_at,
            prior_order: case.prior_order,
            relapsed: case.has_relapsed,
            failed_at: case.failed_at,
            workloads: Some(case.workloads).filter(|it| *it != Workloads::default()),
            session_uid: object.uid().unwrap_or_default(),
            ..QuarantineStatus::default()
        };
        self.why.write_to(&mut status);
        write_stage(&self.stage, &mut status, &stored);
        status.progress.requests_taken = case.requests_taken;
        status.timeline = stored.timeline;
        self.extend_timeline(&mut status, world.now);
        status.account = Some(account::after(world, object, &status));

        let held_by = self.stage.remains().isolated.and_then(|it| isolation::held_by(&it.marks, &it.scope));
        let (reason, message) = match (world.fleet.node_write_errors.get(&object.spec.node_name), &held_by) {
            (Some(error), _) => ("NodeWriteFailed", error.clone()),
            (None, Some(how)) => ("Isolated", format!("held by {how}")),
            (None, None) => ("NotIsolated", String::new()),
        };
        let needs_person = status.needs_person();
        status.conditions = Conditions::after(&stored.conditions, world.now)
            .with("Isolated", held_by.is_some(), reason, message)
            .with("NeedsPerson", needs_person, if needs_person { &status.reason } else { "NotNeeded" }, "")
            .build();
        status
    }

    fn extend_timeline(&self, status: &mut QuarantineStatus, now: Timestamp) {
        let QuarantineStatus { timeline, phase, reason, .. } = status;
        if timeline.last().is_some_and(|last| last.phase == *phase && last.reason == *reason) {
            return;
        }
        if timeline.len() >= TIMELINE_LENGTH {
            // The first entry stays, since it says why the session opened.
            timeline.remove(1);
        }
        timeline.push(Moment { time: now, phase: *phase, reason: reason.clone(), message: self.why.message.clone() });
    }
}

fn with_status(object: &Quarantine, status: QuarantineStatus) -> Arc<Quarantine> {
    Arc::new(Quarantine { metadata: object.metadata.clone(), spec: object.spec.clone(), status: Some(status) })
}
