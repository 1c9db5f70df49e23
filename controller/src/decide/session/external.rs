//! The External step: NodeHealthCheck's contract with remediators, and the node lease that they share.

use std::ops::ControlFlow::Continue;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use sickbay_api::{
    Period,
    policy::{ObjectName, Step},
    quarantine::{Attempt, AttemptResult, Phase},
};

use super::{Session, repair::Course};
use crate::{
    decide::{
        Flow,
        action::{Call, object_key, object_name},
    },
    fleet::{
        LONGEST_WRITE,
        answers::{Answer, Reply},
    },
    names,
};

const NODE_NAME: &str = "remediation.medik8s.io/node-name";
const TEMPLATE_NAME: &str = "remediation.medik8s.io/template-name";
const MULTIPLE_TEMPLATES: &str = "remediation.medik8s.io/multiple-templates-support";
const TIMED_OUT: &str = "remediation.medik8s.io/nhc-timed-out";
const CONTROL_PLANE: &str = "remediation.medik8s.io/isControlPlaneNode";
const LEASE_NAMESPACE: &str = "medik8s-leases";
/// How long a remediator may take to undo its taints and let its object go. The lease outlasts the step by as much.
const CLEAN_UP: Period = Period::minutes(10);
const STOP_WITHIN: Period = Period::minutes(2);

/// `Err` says what stands in the way.
type Found<'a> = Result<Option<&'a Value>, String>;

impl<'a> Session<'a> {
    pub(super) fn follow_remediation(&mut self, attempt: &Attempt, step: Option<&Step>) -> Flow<Course> {
        if let Some(name) = &attempt.remediation {
            return self.watch_remediation(attempt, name);
        }
        let Some(template) = step.and_then(|step| step.template.as_ref()) else {
            self.drop_lease()?;
            return Continue(Course::Withdrawn);
        };
        if self.has_run_out(attempt) {
            self.drop_lease()?;
            let why = format!("External did not start: {}", self.status.message);
            return Continue(Course::Ended(AttemptResult::NotStarted, why));
        }
        let found = match self.get(template)? {
            Ok(Some(found)) if found["spec"]["template"].is_object() => found,
            Ok(found) => {
                let lack = if found.is_some() { "has no spec.template" } else { "does not exist" };
                return Continue(Course::Ended(AttemptResult::NotStarted, format!("{} {lack}", describe(template))));
            }
            Err(error) => return self.delayed("TemplateUnreadable", error),
        };
        let (name, remediation) = self.remediation_from(template, found, attempt);
        match self.get(&name)? {
            Ok(None) => {}
            // An earlier step of ours used the same kind, and so the same name.
            Ok(Some(existing)) if self.owns(existing) => {
                self.delete(&name, existing)?;
                return self.delayed("RemediationExists", format!("waiting for the earlier {} to go", describe(&name)));
            }
            Ok(Some(_)) => return self.delayed("RemediationExists", format!("{} is someone else's", describe(&name))),
            Err(error) => return self.delayed("RemediationUnreadable", error),
        }
        if let Err(obstacle) = self.take_lease(attempt)? {
            return self.delayed("NodeLeaseTaken", obstacle);
        }
        if let Some(course) = self.last_check()? {
            if matches!(course, Course::Withdrawn) {
                self.drop_lease()?;
            }
            return Continue(course);
        }
        if let Some(attempt) = self.status.repairs.last_mut() {
            attempt.remediation = Some(name.clone());
        }
        self.dispatch(Call::Create(name, remediation))
    }

    fn delayed(&mut self, reason: &str, message: String) -> Flow<Course> {
        self.show(reason, message);
        Continue(Course::UnderWay)
    }

    fn remediation_from(&self, template: &ObjectName, found: &Value, attempt: &Attempt) -> (ObjectName, Value) {
        let node = self.node.name();
        let may_be_several = found["metadata"]["annotations"].get(MULTIPLE_TEMPLATES).is_some();
        let name = ObjectName {
            kind: template.kind.strip_suffix("Template").unwrap_or(&template.kind).into(),
            name: if may_be_several { names::join(node, &names::short_hash(&attempt.id)) } else { node.into() },
            ..template.clone()
        };
        let mut labels = json!({"app.kubernetes.io/part-of": "sickbay"});
        if self.node.is_control_plane() {
            labels[CONTROL_PLANE] = "".into();
        }
        let remediation = json!({
            "metadata": {
                "labels": labels,
                "annotations": {NODE_NAME: node, TEMPLATE_NAME: template.name},
                "ownerReferences": [self.object.owner_ref(&())],
            },
            "spec": found["spec"]["template"].get("spec").unwrap_or(&json!({})),
        });
        (name, remediation)
    }

    fn watch_remediation(&mut self, attempt: &Attempt, name: &ObjectName) -> Flow<Course> {
        let described = describe(name);
        let has_rebooted = self.has_rebooted(attempt);
        let found = match self.get(name)? {
            Ok(found) => found.filter(|found| self.owns(found)),
            Err(error) => {
                let course = self.await_reboot(attempt, &error);
                return Continue(self.unless_unstopped(attempt, course, &error));
            }
        };
        let Some(found) = found else {
            if self.may_yet_appear(name) {
                return self.delayed("RemediationUnconfirmed", unconfirmed(name));
            }
            return Continue(match self.creation_of(name).map(|it| &it.result) {
                Some(Err(error) | Ok(Reply::Unanswered(error))) => {
                    Course::Ended(AttemptResult::Failed, format!("cannot create {described}: {error}"))
                }
                _ if has_rebooted => Course::Ended(AttemptResult::Succeeded, "the node has rebooted".into()),
                _ => self.await_reboot(attempt, &format!("{described} was deleted by someone else")),
            });
        };
        // The remediator's word is not enough, since some report success on a timer. Others report nothing.
        let course = match condition(found, "Succeeded") {
            Some("False") => Course::Ended(AttemptResult::Failed, format!("{described} reports that it failed")),
            Some("True") if has_rebooted || !self.trigger_stands() => {
                Course::Ended(AttemptResult::Succeeded, format!("{described} succeeded"))
            }
            None if has_rebooted => Course::Ended(AttemptResult::Succeeded, "the node has rebooted".into()),
            _ => self.await_reboot(attempt, &format!("{described} was created")),
        };
        let has_failed = matches!(course, Course::Ended(result, _) if result != AttemptResult::Succeeded);
        if has_failed
            && condition(found, "Succeeded") != Some("True")
            && found["metadata"]["annotations"].get(TIMED_OUT).is_none()
        {
            // Remediators stop at this annotation.
            let at = format!("{:.0}", attempt.deadline.min(self.world.now));
            let stop = Call::Patch(name.clone(), json!({"metadata": {"annotations": {TIMED_OUT: at}}}));
            if let Err(refusal) = self.call(stop)? {
                return Continue(self.unless_unstopped(attempt, course, &refusal));
            }
        }
        Continue(course)
    }

    /// For an object that was not found: whether a request to create it could still land after that look. Its remediator
    /// would then reboot a node that is back in service.
    fn may_yet_appear(&self, name: &ObjectName) -> bool {
        let lands_until = match self.creation_of(name) {
            Some(Answer { result: Ok(Reply::Unanswered(_)), at, .. }) => LONGEST_WRITE.after(*at),
            Some(_) => return false,
            // The last leader may have sent one.
            None => self.world.fleet.takeover_ends,
        };
        self.open_attempt().is_some_and(|attempt| attempt.remediation.as_ref() == Some(name))
            && self.world.fleet.answers.get(&object_key("get", name)).is_some_and(|look| look.at < lands_until)
    }

    fn creation_of(&self, name: &ObjectName) -> Option<&'a Answer> {
        self.world.fleet.answers.get(&object_key("create", name))
    }

    /// A remediator that was not told to stop could reboot the node during the next step, so that waits a little. If
    /// the refusal lasts, deleting the object stops the remediator later.
    fn unless_unstopped(&mut self, attempt: &Attempt, course: Course, refusal: &str) -> Course {
        let has_timed_out = matches!(course, Course::Ended(AttemptResult::TimedOut, _));
        if !has_timed_out || self.world.ran_out(STOP_WITHIN.after(attempt.deadline), STOP_WITHIN) {
            return course;
        }
        self.show("StoppingRemediator", format!("External timed out, and its remediator cannot be told: {refusal}"));
        Course::UnderWay
    }

    /// With the node gone: whether there is no remediator left that expected it and has yet to finish.
    pub(super) fn let_remediator_finish(&mut self) -> Flow<bool> {
        let open = self.open_attempt().filter(|attempt| !self.has_run_out(attempt));
        let Some(name) = open.and_then(|attempt| attempt.remediation.clone()) else { return Continue(true) };
        let is_replacing = self.get(&name)?.ok().flatten().is_some_and(|found| {
            condition(found, "PermanentNodeDeletionExpected") == Some("True")
                && !matches!(condition(found, "Succeeded"), Some("True" | "False"))
        });
        if is_replacing && !self.is_release_demanded() {
            self.show("NodeBeingReplaced", format!("the node is gone; waiting for {} to finish", describe(&name)));
            return Continue(false);
        }
        Continue(true)
    }

    /// Deletes every step's remediation object, which tells its remediator to lift its taints. Whether all are gone.
    pub(super) fn remove_remediations(&mut self) -> Flow<bool> {
        let names: Vec<_> = self.status.repairs.iter().filter_map(|attempt| attempt.remediation.clone()).collect();
        let mut obstacle = None;
        for name in &names {
            match self.get(name)? {
                Ok(Some(found)) if self.owns(found) => {
                    self.delete(name, found)?;
                    obstacle = Some(format!("waiting for its remediator to let {} go", describe(name)));
                }
                Ok(_) if self.may_yet_appear(name) => obstacle = Some(unconfirmed(name)),
                Ok(_) => {}
                Err(error) => obstacle = Some(error),
            }
        }
        if let Some(obstacle) = obstacle {
            let phase =
                if self.status.release.is_some() || self.health.is_none() { Phase::Releasing } else { Phase::Waiting };
            self.wait(phase, "RemediationRemains", obstacle, CLEAN_UP);
            return Continue(false);
        }
        if !names.is_empty() {
            self.drop_lease()?;
            self.status.repairs.iter_mut().for_each(|attempt| attempt.remediation = None);
        }
        Continue(true)
    }

    fn lease_name(&self) -> ObjectName {
        let name = format!("node-{}", self.object.spec.node_name);
        object_name("coordination.k8s.io/v1", "Lease", Some(LEASE_NAMESPACE), &name)
    }

    fn lease_holder(&self) -> String {
        format!("Sickbay-{}", self.object.name_any())
    }

    fn take_lease(&mut self, attempt: &Attempt) -> Flow<Result<(), String>> {
        let name = self.lease_name();
        let start = format!("{:.6}", attempt.started_at);
        let seconds = CLEAN_UP.after(attempt.deadline).as_second() - attempt.started_at.as_second();
        let mut spec = json!({
            "holderIdentity": self.lease_holder(),
            "acquireTime": start,
            "renewTime": start,
            "leaseDurationSeconds": seconds.min(i32::MAX.into()),
        });
        let lease = match self.get(&name)? {
            Ok(lease) => lease,
            Err(error) => return Continue(Err(error)),
        };
        let write = match lease {
            Some(lease)
                if lease["spec"]["holderIdentity"] == spec["holderIdentity"] && lease["spec"]["renewTime"] == start =>
            {
                return Continue(Ok(()));
            }
            Some(lease) => {
                let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
                if !holder.is_empty()
                    && holder != self.lease_holder()
                    && lease_end(lease).is_some_and(|end| self.world.now <= end)
                {
                    return Continue(Err(format!("{holder} holds {}", describe(&name))));
                }
                spec["leaseTransitions"] = (lease["spec"]["leaseTransitions"].as_i64().unwrap_or(0) + 1).into();
                Call::Patch(
                    name,
                    json!({"metadata": {"resourceVersion": lease["metadata"]["resourceVersion"]}, "spec": spec}),
                )
            }
            None => {
                let namespace = object_name("v1", "Namespace", None, LEASE_NAMESPACE);
                if self.get(&namespace)? == Ok(None) {
                    // A refusal shows in the lease's own error.
                    let _ = self.call(Call::Create(namespace, json!({})))?;
                }
                Call::Create(name, json!({"metadata": {"ownerReferences": [self.node.owner_ref(&())]}, "spec": spec}))
            }
        };
        let refusal = self.call(write)?.err().unwrap_or_else(|| "it changed as we took it".into());
        Continue(Err(format!("cannot take the node's lease: {refusal}")))
    }

    /// Best effort, since a lease runs out by itself.
    fn drop_lease(&mut self) -> Flow {
        let name = self.lease_name();
        match self.get(&name)? {
            Ok(Some(lease)) if lease["spec"]["holderIdentity"] == self.lease_holder() => self.delete(&name, lease),
            _ => Continue(()),
        }
    }

    fn owns(&self, object: &Value) -> bool {
        let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        owners.any(|owner| owner["uid"].as_str() == self.object.metadata.uid.as_deref())
    }

    fn call(&mut self, call: Call) -> Flow<Found<'a>> {
        Continue(match self.then(self.world.ask(call))? {
            Ok(Reply::Object(object)) => Ok(object.as_ref()),
            Ok(_) => Ok(None),
            Err(error) => Err(error.clone()),
        })
    }

    fn get(&mut self, name: &ObjectName) -> Flow<Found<'a>> {
        Continue(
            self.call(Call::Get(name.clone()))?.map_err(|error| format!("cannot read {}: {error}", describe(name))),
        )
    }

    /// Callers look again to see whether it went.
    fn delete(&mut self, name: &ObjectName, object: &Value) -> Flow {
        if object["metadata"].get("deletionTimestamp").is_none() {
            let uid = object["metadata"]["uid"].as_str().unwrap_or_default().into();
            let _ = self.call(Call::Delete { object: name.clone(), uid })?;
        }
        Continue(())
    }
}

fn describe(name: &ObjectName) -> String {
    let namespace = name.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
    format!("{} {namespace}{}", name.kind, name.name)
}

fn unconfirmed(name: &ObjectName) -> String {
    format!("{} is not there, but a request to create it may still land", describe(name))
}

fn condition<'v>(object: &'v Value, kind: &str) -> Option<&'v str> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)?["status"].as_str()
}

fn lease_end(lease: &Value) -> Option<Timestamp> {
    let renewed = lease["spec"]["renewTime"].as_str()?.parse().ok()?;
    Some(Period::seconds(lease["spec"]["leaseDurationSeconds"].as_u64()?).after(renewed))
}
