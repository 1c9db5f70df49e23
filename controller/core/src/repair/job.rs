//! The Job step, which runs a site's own container.
//!
//! It runs as a bare pod, since Kubernetes' Job controller may start a second one. The pod is created behind a
//! scheduling gate, where it can do nothing, so its creation may be repeated or land late. The attempt then records the
//! pod's UID, and only the pod with that UID is ever let through.

use std::ops::ControlFlow::Continue;

use serde::Deserialize;
use serde_json::{Value, json};
use sickbay_api::{
    Period,
    keys::REPAIR_JOB_KEY,
    policy::{ObjectName, RepairJob},
    quarantine::{Attempt, AttemptResult, JobRun},
};

use super::{
    Course, Repair, Wanted, has_run_out, job_pod,
    object::{self, describe, is_owned_by},
};
use crate::{
    effect::{Call, Flow, object_name},
    fleet::World,
    names,
    objects::PodView,
    reason::{Reason, Why, quoted},
    validation::pod_outcome::{self, PodOutcome, last_line},
};

/// How long an attempt that has timed out waits for the end of its pod's log.
const LAST_WORDS_WITHIN: Period = Period::minutes(1);

pub(super) fn follow(repair: &mut Repair) -> Flow<Course> {
    if let Some(run) = repair.attempt.job.clone() {
        return watch(repair, &run);
    }
    let prefix = format!("repair-{}", repair.target.node.name());
    let name = pod_name(repair.target.world, &names::join(&prefix, &names::short_hash(&repair.attempt.id)));
    let course = match repair.wanted.and_then(|wanted| Some((wanted, wanted.step.job.as_ref()?))) {
        None => Course::Withdrawn,
        Some(_) if repair.has_run_out() => repair.not_started(),
        Some((wanted, job)) => prepare(repair, wanted, job, &name)?,
    };
    if !matches!(course, Course::UnderWay)
        && let Ok(Some(unused)) = object::get(repair.target.world, &name)?
        && is_owned_by(repair.target.session, unused)
    {
        object::delete(repair.target.world, &name, unused)?;
    }
    Continue(course)
}

/// Makes the gated pod, and records it as the one that may run.
fn prepare(repair: &mut Repair, wanted: Wanted, job: &RepairJob, name: &ObjectName) -> Flow<Course> {
    let (target, world) = (repair.target, repair.target.world);
    // A pod that is bound to a dead node can never be shown to have stopped, and would hold up the next step.
    if job.on_node && !target.node.is_ready() {
        return Continue(repair.delayed(Reason::JobBlocked, "the node is not Ready, so no pod can run on it"));
    }
    if let Some(course) = repair.obstacle(wanted)? {
        return Continue(course);
    }
    let obstacle = match object::get(world, name)? {
        Err(error) => error,
        Ok(None) => {
            let pod = job_pod::manifest(target, repair.attempt, job, wanted.step.timeout);
            match object::call(world, Call::Create(name.clone(), pod))? {
                Ok(_) => format!("{} was created", describe(name)),
                Err(refusal) => format!("cannot create {}: {refusal}", describe(name)),
            }
        }
        Ok(Some(pod)) if !is_owned_by(target.session, pod) => format!("{} is someone else's", describe(name)),
        Ok(Some(pod)) if settings_of(pod) != Some(&names::digest(job)) => {
            object::delete(world, name, pod)?;
            format!("waiting for the outdated {} to go", describe(name))
        }
        Ok(Some(pod)) => {
            let pod_uid = pod["metadata"]["uid"].as_str().unwrap_or_default().into();
            let run = JobRun { pod: name.name.clone(), pod_uid, reboots: job.reboots, ..JobRun::default() };
            repair.attempt.job = Some(run.clone());
            repair.mark_dispatched();
            return watch(repair, &run);
        }
    };
    Continue(repair.delayed(Reason::JobBlocked, obstacle))
}

fn watch(repair: &mut Repair, run: &JobRun) -> Flow<Course> {
    let name = pod_name(repair.target.world, &run.pod);
    let described = describe(&name);
    if run.stopped {
        return Continue(after_exit(repair, run, &described));
    }
    let failed = |how: String| Course::Ended(AttemptResult::Failed, format!("Job failed: {described} {how}"));
    let found = match find(repair.target.world, run)? {
        Ok(Some(found)) => found,
        Ok(None) => return Continue(failed("was deleted".into())),
        Err(error) if repair.has_run_out() => return Continue(timed_out(repair, &error)),
        Err(error) => return Continue(repair.delayed(Reason::Repairing(repair.attempt.action), error)),
    };
    if gates(found).any(is_our_gate) {
        return let_through(repair, &name, found);
    }
    let pod = view(found);
    let outcome = pod_outcome::of(&pod);
    if outcome == PodOutcome::Succeeded {
        // The pod may be gone by the time that the node has rebooted.
        repair.attempt.job = Some(JobRun { stopped: true, ..run.clone() });
        return Continue(after_exit(repair, run, &described));
    }
    if pod.status.reason == "DeadlineExceeded" || (repair.has_run_out() && !pod.is_finished()) {
        return time_out(repair, &name, &pod, outcome);
    }
    let state = match outcome {
        PodOutcome::Failed { exit_code, .. } => {
            let code = exit_code.map(|code| format!(" with exit code {code}")).unwrap_or_default();
            return Continue(failed(format!("ended{code}{}", last_words(&pod))));
        }
        PodOutcome::Interrupted => return Continue(failed("was evicted, deleted or shut down".into())),
        PodOutcome::CouldNotRun(why) => return Continue(failed(format!("did not run to its end: {why}"))),
        PodOutcome::Starting(state) => format!("{described} has not started: {}", quoted(&why_pending(found, &state))),
        PodOutcome::Running | PodOutcome::Succeeded => format!("{described} is running"),
    };
    Continue(repair.delayed(Reason::Repairing(repair.attempt.action), state))
}

/// Lifts the gate, or calls the pod off. Each write is conditional on the pod's version, so only one of them can land.
fn let_through(repair: &mut Repair, name: &ObjectName, pod: &Value) -> Flow<Course> {
    if settings_of(pod).is_none() {
        // It has been called off, and so has never run.
        (repair.attempt.job, repair.attempt.dispatched_at) = (None, None);
        return follow(repair);
    }
    let obstacle = match repair.wanted.filter(|_| !repair.has_run_out()) {
        Some(wanted) => repair.obstacle(wanted)?,
        None => Some(Course::Withdrawn),
    };
    let metadata = &pod["metadata"];
    let mut patch = json!({"metadata": {"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]}});
    match obstacle {
        None => patch["spec"]["schedulingGates"] = gates(pod).filter(|gate| !is_our_gate(gate)).cloned().collect(),
        Some(Course::Withdrawn) => patch["metadata"]["annotations"][REPAIR_JOB_KEY] = Value::Null,
        Some(course) => return Continue(course),
    }
    Continue(match object::call(repair.target.world, Call::Patch(name.clone(), patch))? {
        Ok(_) => Course::UnderWay,
        Err(refusal) if repair.has_run_out() => timed_out(repair, &refusal),
        Err(refusal) => repair.delayed(Reason::JobBlocked, format!("cannot start {}: {refusal}", describe(name))),
    })
}

fn after_exit(repair: &mut Repair, run: &JobRun, described: &str) -> Course {
    let state = format!("{described} succeeded");
    match (run.reboots, repair.has_rebooted()) {
        (false, _) => Course::Ended(AttemptResult::Succeeded, state),
        (true, true) => Course::Ended(AttemptResult::Succeeded, format!("{state}, and the node has rebooted")),
        (true, false) => repair.await_report(&state),
    }
}

/// A deletion would take the pod's log with it, so the kubelet is first asked to end the pod by its own deadline.
fn time_out(repair: &mut Repair, name: &ObjectName, pod: &PodView, outcome: PodOutcome) -> Flow<Course> {
    let world = repair.target.world;
    if outcome == PodOutcome::Running
        && !world.ran_out(LAST_WORDS_WITHIN.after(repair.attempt.deadline), LAST_WORDS_WITHIN)
    {
        let stop = json!({"metadata": {"uid": pod.metadata.uid}, "spec": {"activeDeadlineSeconds": 1}});
        let _ = object::call(world, Call::Patch(name.clone(), stop))?;
        return Continue(repair.delayed(Reason::StoppingJob, format!("Job timed out; stopping {}", describe(name))));
    }
    let state = match outcome {
        PodOutcome::Starting(_) => repair.why.message.clone(),
        _ => format!("{} was told to stop{}", describe(name), last_words(pod)),
    };
    Continue(timed_out(repair, &state))
}

fn timed_out(repair: &Repair, state: &str) -> Course {
    Course::Ended(AttemptResult::TimedOut, format!("Job did not finish by {:.0}: {state}", repair.attempt.deadline))
}

/// The last line of the log of a container that failed, after a colon.
fn last_words(pod: &PodView) -> String {
    let failed = pod.containers().filter_map(|state| state.terminated.as_ref()).filter(|end| end.exit_code != 0);
    let mut lines = failed.filter_map(|end| end.message.as_deref()).map(last_line);
    lines.find(|line| !line.is_empty()).map(|line| format!(": {line}")).unwrap_or_default()
}

fn why_pending(pod: &Value, otherwise: &str) -> String {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    let unscheduled = conditions.find(|it| it["type"] == "PodScheduled" && it["status"] == "False");
    unscheduled.and_then(|it| it["message"].as_str()).unwrap_or(otherwise).into()
}

/// For an attempt whose node is gone: says so if its pod is still at work. It may have deleted the node on purpose.
pub fn still_at_work(world: &World, attempt: &Attempt) -> Flow<Option<Why>> {
    let Some(run) = attempt.job.as_ref().filter(|run| !run.stopped && !has_run_out(world, attempt)) else {
        return Continue(None);
    };
    let is_running = find(world, run)?.ok().flatten().is_some_and(|pod| pod["status"]["phase"] == "Running");
    let message = format!("the node is gone; waiting for {} to finish", describe(&pod_name(world, &run.pod)));
    Continue(is_running.then(|| Reason::NodeBeingReplaced.because(message)))
}

/// Deletes each of the attempts' pods that has not finished, and names one that may still act. A finished pod stays for
/// its log, as long as the session does.
pub fn stop<'s>(world: &World, attempts: impl IntoIterator<Item = &'s mut Attempt>) -> Flow<Option<Why>> {
    let mut obstacle = None;
    for run in attempts.into_iter().filter_map(|attempt| attempt.job.as_mut()).filter(|run| !run.stopped) {
        match find(world, run)? {
            Ok(Some(pod)) if !view(pod).is_finished() => {
                let name = pod_name(world, &run.pod);
                object::delete(world, &name, pod)?;
                obstacle = Some(format!("waiting for {} to stop", describe(&name)));
            }
            Ok(_) => run.stopped = true,
            Err(error) => obstacle = Some(error),
        }
    }
    Continue(obstacle.map(|message| Reason::JobMayStillRun.because(message)))
}

fn pod_name(world: &World, name: &str) -> ObjectName {
    object_name("v1", "Pod", Some(&world.fleet.settings.namespace), name)
}

fn find<'a>(world: &World<'a>, run: &JobRun) -> Flow<object::Found<'a>> {
    let found = object::get(world, &pod_name(world, &run.pod))?;
    Continue(found.map(|pod| pod.filter(|pod| pod["metadata"]["uid"] == run.pod_uid)))
}

fn view(pod: &Value) -> PodView {
    PodView::deserialize(pod).unwrap_or_default()
}

/// The digest of the settings that the pod was made from.
fn settings_of(pod: &Value) -> Option<&str> {
    pod["metadata"]["annotations"][REPAIR_JOB_KEY].as_str()
}

fn gates(pod: &Value) -> impl Iterator<Item = &Value> {
    pod["spec"]["schedulingGates"].as_array().into_iter().flatten()
}

fn is_our_gate(gate: &Value) -> bool {
    gate["name"] == REPAIR_JOB_KEY
}
