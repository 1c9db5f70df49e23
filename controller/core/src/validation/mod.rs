//! One ValidationRequest: each node waits until it is ready, runs the tests in turn, and gets a verdict.
//!
//! As in a session, the work edits a draft of the status, and no other effect is taken until the draft is stored.

mod access;
mod batch;
mod bystanders;
mod candidate;
pub mod clean;
mod ending;
mod figures;
mod gpus;
pub mod idle;
mod job;
mod launch_state;
mod measurements;
pub mod new_nodes;
mod node;
mod nvsentinel;
mod partners;
pub(crate) mod pod_outcome;
pub mod pre_pull;
mod preemptible;
pub mod records;
pub mod speed;
mod test_run;
mod vacancy;

use std::{ops::ControlFlow::Continue, sync::Arc};

use jiff::Timestamp;
pub use job::needs_gpus;
use kube::{Resource, ResourceExt};
use sickbay_api::{
    Period, ValidationRequest,
    conditions::Conditions,
    text::{printable, some_of},
    validation_request::{NodeValidation, RequestPhase, ValidationRequestStatus, Verdict},
};

use crate::{
    effect::{Call, Command, DONE, Effect, Event, Flow, Write, act, object_name},
    fleet::{World, failures, groups::is_handoff},
    objects::holds,
    reason::{Reason, Why},
    restored,
};

/// Finished requests are deleted after this long, and their Jobs with them, unless they record a failure that stands.
const KEPT: Period = Period::hours(24);
const RECHECK_FAILURE: Period = Period::hours(1);
const MAX_MESSAGE: usize = 600;

pub fn decide(world: &World, name: &str) -> Flow {
    let Some(object) = world.fleet.requests.get(name).filter(|it| it.metadata.deletion_timestamp.is_none()) else {
        return DONE;
    };
    // A session's own request is abandoned with that session, so a copy of it needs no telling apart. A copy of a
    // preemptible one does no more harm than the original, and its note would cost a write for each idle test.
    if let Some(stamp) =
        restored::stamp(object.as_ref()).filter(|_| !is_handoff(object) && !object.spec.is_preemptible())
    {
        return act(Effect::Request(Write::Patch(object.clone(), stamp)));
    }
    let mut request = Request { world, object, status: object.status.clone().unwrap_or_default() };
    if !object.is_finished() {
        request.adopt();
        for index in 0..request.status.nodes.len() {
            request.advance_node(index)?;
        }
        request.doubt_failures();
        request.commit()?;
    } else {
        request.doubt_failures();
        if object.status.as_ref() != Some(&request.status) {
            let doubted = ValidationRequest { status: Some(request.status), ..ValidationRequest::clone(object) };
            return act(Effect::Request(Write::Status(Arc::new(doubted))));
        }
    }
    request.stop_stray_jobs()?;
    if request.status.finished_at.is_some_and(|finished_at| world.reached(KEPT.after(finished_at))) {
        if failures::is_evidence(world.fleet, object) {
            // Nothing else remembers the failure. The pass that ends it is kept for much longer than this wait.
            world.reached(RECHECK_FAILURE.after(world.now));
            return DONE;
        }
        if idle::is_latest(world.fleet, object) {
            // It says when the node is next due. This wait notices that the policy no longer has idle tests.
            world.reached(KEPT.after(world.now));
            return DONE;
        }
        request.prune_outside_requests()?;
        return act(Effect::Request(Write::Delete(object.clone())));
    }
    DONE
}

pub fn reason_of(node: &NodeValidation) -> Reason {
    Reason::from_word(&node.reason)
}

struct Request<'a> {
    world: &'a World<'a>,
    object: &'a Arc<ValidationRequest>,
    /// The draft.
    status: ValidationRequestStatus,
}

impl<'a> Request<'a> {
    /// Fixes the nodes, the policy and the tests, so that a later edit of the policy cannot shorten the list.
    fn adopt(&mut self) {
        if !self.status.nodes.is_empty() {
            return;
        }
        let (fleet, spec) = (self.world.fleet, &self.object.spec);
        for node in &spec.nodes {
            if !self.status.nodes.iter().any(|known| known.name == node.name) {
                self.status.nodes.push(NodeValidation { name: node.name.clone(), ..NodeValidation::default() });
            }
        }
        self.status.policy.clone_from(&spec.policy);
        for name in &spec.tests {
            if !self.status.tests.contains(name) {
                self.status.tests.push(name.clone());
            }
        }
        if self.is_handoff() {
            return;
        }
        if spec.policy.is_empty() {
            self.status.policy =
                spec.nodes.first().and_then(|node| fleet.policy_of(&node.name)).unwrap_or_default().into();
        }
        if let (true, Ok(policy)) = (spec.tests.is_empty(), fleet.policy(&self.status.policy)) {
            self.status.tests = policy.spec.validation.tests.iter().map(|test| test.name.clone()).collect();
        }
    }

    fn is_handoff(&self) -> bool {
        is_handoff(self.object)
    }

    fn uid(&self) -> &'a str {
        self.object.metadata.uid.as_deref().unwrap_or_default()
    }

    /// A Job that no verdict waits for would go on holding the node's GPUs. Finished ones stay, for their logs.
    fn stop_stray_jobs(&mut self) -> Flow {
        let running =
            self.status.nodes.iter().filter(|node| node.verdict == Verdict::Running).flat_map(|node| &node.tests);
        let awaited: Vec<_> = running
            .filter(|run| run.verdict == Verdict::Running)
            .filter_map(|run| Some(run.launch.as_ref()?.job.clone()))
            .collect();
        for job in self.world.fleet.jobs.group(self.uid()) {
            let has_ended = holds(&job.status.conditions, "Complete")
                || holds(&job.status.conditions, "Failed")
                || self.pod_of(job).is_some_and(|pod| pod.is_finished());
            if !has_ended && !awaited.contains(&job.name_any()) && job.metadata.deletion_timestamp.is_none() {
                let object =
                    object_name("batch/v1", "Job", Some(&self.world.fleet.settings.namespace), &job.name_any());
                // If this is refused, the Job's own deadline ends it.
                let _ = self.then(self.world.ask(Call::Delete { object, uid: job.uid().unwrap_or_default() }))?;
            }
        }
        DONE
    }

    fn show(&mut self, index: usize, why: &Why, deadline: Timestamp) {
        let own = &mut self.status.nodes[index];
        own.reason = why.reason.to_string();
        own.message = printable(&why.message, MAX_MESSAGE);
        own.deadline = Some(deadline);
    }

    /// Waits for something that is not the node's doing. After `patience` the validation counts as not run.
    fn wait(&mut self, index: usize, why: Why, patience: Period) {
        let own = &self.status.nodes[index];
        let running = own.deadline.filter(|_| reason_of(own) == why.reason);
        let deadline = running.unwrap_or_else(|| patience.after(self.world.now));
        self.show(index, &why, deadline);
        if self.world.ran_out(deadline, patience) {
            let message = format!("gave up after {patience}: {}", why.message);
            self.conclude(index, Verdict::NotRun, why.reason.because(message));
        }
    }

    fn conclude(&mut self, index: usize, verdict: Verdict, why: Why) {
        let own = &mut self.status.nodes[index];
        own.tests.iter_mut().filter(|run| !run.verdict.is_final()).for_each(|run| run.verdict = Verdict::NotRun);
        let (reason, message) = (why.reason.to_string(), printable(&why.message, MAX_MESSAGE));
        *own = NodeValidation { verdict, reason, message, deadline: None, ..std::mem::take(own) };
    }

    /// Stores the draft before anything that `flow` asks for.
    fn then<T>(&mut self, flow: Flow<T>) -> Flow<T> {
        if flow.is_break() && !self.object.is_finished() {
            self.commit()?;
        }
        Continue(flow?)
    }

    fn commit(&mut self) -> Flow {
        let mut status = self.status.clone();
        let now = self.world.now;
        let all = |test: fn(Verdict) -> bool| self.status.nodes.iter().all(|node| test(node.verdict));
        status.phase = if all(|verdict| verdict == Verdict::Passed) {
            RequestPhase::Succeeded
        } else if all(Verdict::is_final) {
            RequestPhase::Failed
        } else if all(|verdict| verdict == Verdict::Pending) {
            RequestPhase::Pending
        } else {
            RequestPhase::Running
        };
        let unpassed = status.nodes.iter().filter(|node| node.verdict != Verdict::Passed);
        let detail = some_of(&unpassed.map(|node| format!("{}: {}", node.name, node.message)).collect::<Vec<_>>(), 2);
        let conditions = Conditions::after(&status.conditions, now);
        let is_finished = all(Verdict::is_final);
        status.conditions = match is_finished {
            true => conditions.with("Passed", status.phase == RequestPhase::Succeeded, status.phase.as_str(), &detail),
            false => conditions.unknown("Passed", status.phase.as_str(), &detail),
        }
        .build();
        status.finished_at = is_finished.then_some(now);
        status.observed_generation = self.object.metadata.generation.unwrap_or_default();
        if self.object.status.as_ref() == Some(&status) {
            return DONE;
        }
        // Thousands of idle tests pass or give way in a day, and only a failure is news.
        let is_news = !self.object.spec.is_preemptible() || !all(|verdict| verdict != Verdict::Failed);
        let event = (is_finished && is_news).then(|| Event {
            about: self.object.object_ref(&()),
            is_warning: status.phase == RequestPhase::Failed,
            reason: status.phase.to_string(),
            message: if detail.is_empty() { "every node passed".into() } else { printable(&detail, 900) },
        });
        let request = ValidationRequest {
            metadata: self.object.metadata.clone(),
            spec: self.object.spec.clone(),
            status: Some(status),
        };
        act(Command { effect: Effect::Request(Write::Status(Arc::new(request))), events: event.into_iter().collect() })
    }
}
