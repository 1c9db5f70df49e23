//! The External step, which another project's remediator carries out under NodeHealthCheck's contract: we create an
//! object from the remediator's template, and delete it when the node is well again.

use std::ops::ControlFlow::Continue;

use kube::Resource;
use serde_json::{Value, json};
use sickbay_api::{
    Period, Quarantine,
    policy::ObjectName,
    quarantine::{Attempt, AttemptResult},
};

use super::{
    Course, Repair, Wanted, has_run_out, lease,
    object::{self, describe, is_owned_by},
    rebooted,
};
use crate::{
    effect::{Call, Flow, Reply, object_key},
    fleet::{World, late_writes},
    names,
    reason::{Reason, Why},
};

const NODE_NAME: &str = "remediation.medik8s.io/node-name";
const TEMPLATE_NAME: &str = "remediation.medik8s.io/template-name";
const MULTIPLE_TEMPLATES: &str = "remediation.medik8s.io/multiple-templates-support";
const TIMED_OUT: &str = "remediation.medik8s.io/nhc-timed-out";
const CONTROL_PLANE: &str = "remediation.medik8s.io/isControlPlaneNode";
/// How long a remediator may take to undo its taints and let its object go. The lease outlasts the step by as much.
pub const CLEAN_UP: Period = Period::minutes(10);
const STOP_WITHIN: Period = Period::minutes(2);

pub(super) fn follow(repair: &mut Repair) -> Flow<Course> {
    if let Some(name) = repair.attempt.remediation.clone() {
        return watch(repair, &name);
    }
    let course = match repair.wanted.and_then(|wanted| Some((wanted, wanted.step.template.as_ref()?))) {
        None => Course::Withdrawn,
        Some(_) if repair.has_run_out() => repair.not_started(),
        Some((wanted, template)) => create(repair, wanted, template)?,
    };
    if matches!(course, Course::Withdrawn | Course::Ended(..)) {
        lease::give_up(repair.target.world, repair.target.session)?;
    }
    Continue(course)
}

fn create(repair: &mut Repair, wanted: Wanted, template: &ObjectName) -> Flow<Course> {
    let (world, session) = (repair.target.world, repair.target.session);
    let found = match object::get(world, template)? {
        Ok(Some(found)) if found["spec"]["template"].is_object() => found,
        Ok(found) => {
            let lack = if found.is_some() { "has no spec.template" } else { "does not exist" };
            return Continue(Course::Ended(AttemptResult::NotStarted, format!("{} {lack}", describe(template))));
        }
        Err(error) => return Continue(repair.delayed(Reason::TemplateUnreadable, error)),
    };
    let (name, remediation) = from_template(repair, template, found);
    match object::get(world, &name)? {
        Ok(None) => {}
        // An earlier step of ours used the same kind, and so the same name.
        Ok(Some(existing)) if is_owned_by(session, existing) => {
            object::delete(world, &name, existing)?;
            let message = format!("waiting for the earlier {} to go", describe(&name));
            return Continue(repair.delayed(Reason::RemediationExists, message));
        }
        Ok(Some(_)) => {
            let message = format!("{} is someone else's", describe(&name));
            return Continue(repair.delayed(Reason::RemediationExists, message));
        }
        Err(error) => return Continue(repair.delayed(Reason::RemediationUnreadable, error)),
    }
    let (from, until) = (repair.attempt.started_at, CLEAN_UP.after(repair.attempt.deadline));
    if let Err(obstacle) = lease::take(repair.target, from, until)? {
        return Continue(repair.delayed(Reason::NodeLeaseTaken, obstacle));
    }
    if let Some(course) = repair.obstacle(wanted)? {
        return Continue(course);
    }
    repair.attempt.remediation = Some(name.clone());
    Continue(repair.dispatch(Call::Create(name, remediation)))
}

fn from_template(repair: &Repair, template: &ObjectName, found: &Value) -> (ObjectName, Value) {
    let node = repair.target.node;
    let may_be_several = found["metadata"]["annotations"].get(MULTIPLE_TEMPLATES).is_some();
    let name = ObjectName {
        kind: template.kind.strip_suffix("Template").unwrap_or(&template.kind).into(),
        name: match may_be_several {
            true => names::join(node.name(), &names::short_hash(&repair.attempt.id)),
            false => node.name().into(),
        },
        ..template.clone()
    };
    let mut labels = json!({"app.kubernetes.io/part-of": "sickbay"});
    if node.is_control_plane() {
        labels[CONTROL_PLANE] = "".into();
    }
    let remediation = json!({
        "metadata": {
            "labels": labels,
            "annotations": {NODE_NAME: node.name(), TEMPLATE_NAME: template.name},
            "ownerReferences": [repair.target.session.owner_ref(&())],
        },
        "spec": found["spec"]["template"].get("spec").unwrap_or(&json!({})),
    });
    (name, remediation)
}

fn watch(repair: &mut Repair, name: &ObjectName) -> Flow<Course> {
    let (world, described, has_rebooted) = (repair.target.world, describe(name), repair.has_rebooted());
    let found = match object::get(world, name)? {
        Ok(found) => found.filter(|found| is_owned_by(repair.target.session, found)),
        Err(error) => {
            let course = repair.await_report(&error);
            return Continue(wait_for_stop(repair, course, &error));
        }
    };
    let Some(found) = found else {
        // If the object appeared after the session had moved on, its remediator would reboot a node in service.
        if late_writes::may_still_be_created(world, name) {
            return Continue(repair.delayed(Reason::RemediationUnconfirmed, unconfirmed(name)));
        }
        return Continue(match world.fleet.answers.get(&object_key("create", name)).map(|it| &it.result) {
            Some(Err(error) | Ok(Reply::Unanswered(error))) => {
                Course::Ended(AttemptResult::Failed, format!("cannot create {described}: {error}"))
            }
            _ if has_rebooted => rebooted(),
            _ => repair.await_report(&format!("{described} was deleted by someone else")),
        });
    };
    // The remediator's word is not enough, since some report success on a timer. Others report nothing.
    let course = match condition(found, "Succeeded") {
        Some("False") => Course::Ended(AttemptResult::Failed, format!("{described} reports that it failed")),
        Some("True") if has_rebooted || !repair.trigger_stands => {
            Course::Ended(AttemptResult::Succeeded, format!("{described} succeeded"))
        }
        None if has_rebooted => rebooted(),
        _ => repair.await_report(&format!("{described} was created")),
    };
    let has_failed = matches!(course, Course::Ended(result, _) if result != AttemptResult::Succeeded);
    if has_failed
        && condition(found, "Succeeded") != Some("True")
        && found["metadata"]["annotations"].get(TIMED_OUT).is_none()
    {
        // Remediators stop at this annotation.
        let at = format!("{:.0}", repair.attempt.deadline.min(world.now));
        let stop = Call::Patch(name.clone(), json!({"metadata": {"annotations": {TIMED_OUT: at}}}));
        if let Err(refusal) = object::call(world, stop)? {
            return Continue(wait_for_stop(repair, course, &refusal));
        }
    }
    Continue(course)
}

/// The attempt has timed out, but its remediator cannot be told to stop, and could reboot the node during the next
/// step. So the attempt stays open a little longer. If the refusal lasts, deleting the object stops it later.
fn wait_for_stop(repair: &mut Repair, course: Course, refusal: &str) -> Course {
    let has_timed_out = matches!(course, Course::Ended(AttemptResult::TimedOut, _));
    if !has_timed_out || repair.target.world.ran_out(STOP_WITHIN.after(repair.attempt.deadline), STOP_WITHIN) {
        return course;
    }
    let message = format!("External timed out, and its remediator cannot be told: {refusal}");
    repair.delayed(Reason::StoppingRemediator, message)
}

/// For an attempt whose node is gone: says so if its remediator deleted the node on purpose and has yet to finish.
pub fn replacement_under_way(world: &World, attempt: &Attempt) -> Flow<Option<Why>> {
    let Some(name) = attempt.remediation.as_ref().filter(|_| !has_run_out(world, attempt)) else {
        return Continue(None);
    };
    let is_replacing = object::get(world, name)?.ok().flatten().is_some_and(|found| {
        condition(found, "PermanentNodeDeletionExpected") == Some("True")
            && !matches!(condition(found, "Succeeded"), Some("True" | "False"))
    });
    let message = format!("the node is gone; waiting for {} to finish", describe(name));
    Continue(is_replacing.then(|| Reason::NodeBeingReplaced.because(message)))
}

/// Deletes the attempts' remediation objects, which tells each remediator to lift its taints, and then gives up the
/// node's lease. Says what remains, if anything does.
pub fn clean_up(world: &World, session: &Quarantine, mut attempts: Vec<&mut Attempt>) -> Flow<Option<Why>> {
    attempts.retain(|attempt| attempt.remediation.is_some());
    let mut obstacle = None;
    for attempt in &attempts {
        let Some(name) = &attempt.remediation else { continue };
        match object::get(world, name)? {
            Ok(Some(found)) if is_owned_by(session, found) => {
                object::delete(world, name, found)?;
                obstacle = Some(format!("waiting for its remediator to let {} go", describe(name)));
            }
            Ok(_) if attempt.result.is_none() && late_writes::may_still_be_created(world, name) => {
                obstacle = Some(unconfirmed(name));
            }
            Ok(_) => {}
            Err(error) => obstacle = Some(error),
        }
    }
    if obstacle.is_none() && !attempts.is_empty() {
        lease::give_up(world, session)?;
        attempts.into_iter().for_each(|attempt| attempt.remediation = None);
    }
    Continue(obstacle.map(|message| Reason::RemediationRemains.because(message)))
}

fn unconfirmed(name: &ObjectName) -> String {
    format!("{} is not there, but a request to create it may still land", describe(name))
}

fn condition<'v>(object: &'v Value, kind: &str) -> Option<&'v str> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)?["status"].as_str()
}
