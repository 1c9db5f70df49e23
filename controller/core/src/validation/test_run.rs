//! One test on one node: launching it, and telling a failure from a test that could not run.

use std::{ops::ControlFlow::Continue, sync::Arc};

use kube::ResourceExt;
use sickbay_api::{
    Period,
    keys::REQUEST_LABEL,
    policy::Test,
    validation_request::{Launch, TestRun, Verdict},
};

use super::{
    Request,
    candidate::Candidate,
    job,
    launch_state::LaunchState,
    nvsentinel,
    pod_outcome::{self, PodOutcome},
};
use crate::{
    effect::{Call, DONE, Flow, Reply, object_name},
    names,
    objects::{JobView, PodView, holds},
    policy::lacking_time,
    reason::Reason,
};

/// Between launches that could not run, so that a passing trouble does not use up every retry at once.
pub(super) const RELAUNCH_PAUSE: Period = Period::seconds(30);

impl<'a> Request<'a> {
    /// Whether every test has passed.
    pub(super) fn run_tests(&mut self, candidate: &Candidate<'a>) -> Flow<bool> {
        for (position, test) in candidate.tests.iter().enumerate() {
            let runs = &mut self.status.nodes[candidate.index].tests;
            if runs.len() == position {
                runs.push(TestRun { name: test.name.clone(), ..TestRun::default() });
            }
            if self.run(candidate, position).verdict == Verdict::Pending && self.has_gpus_again(candidate, position)? {
                self.launch(candidate, position, test)?;
            }
            if self.run(candidate, position).verdict == Verdict::Running {
                self.follow(candidate, position, test)?;
            }
            if self.run(candidate, position).verdict != Verdict::Passed {
                return Continue(false);
            }
        }
        Continue(true)
    }

    pub(super) fn run(&mut self, candidate: &Candidate, position: usize) -> &mut TestRun {
        &mut self.status.nodes[candidate.index].tests[position]
    }

    /// A launch that could not run may have lost its GPUs to a restart of the driver. The next would then be turned away
    /// too, and the retries would be used up long before the driver is back.
    fn has_gpus_again(&mut self, candidate: &Candidate<'a>, position: usize) -> Flow<bool> {
        if self.run(candidate, position).failed_starts == 0 {
            return Continue(true);
        }
        let Some(lack) = self.missing_gpus(candidate)? else { return Continue(true) };
        let patience = candidate.policy.spec.validation.ready_timeout;
        self.wait(candidate.index, Reason::GPUsNotAllocatable.because(lack), patience);
        Continue(false)
    }

    /// Records the launch. Its Job is made only once that is stored.
    fn launch(&mut self, candidate: &Candidate<'a>, position: usize, test: &Test) -> Flow {
        let (validation, node, uid) = (&candidate.policy.spec.validation, candidate.node.name(), self.uid());
        let run = self.run(candidate, position).clone();
        let not_run = run.launch.as_ref().filter(|last| last.verdict == Some(Verdict::NotRun));
        if not_run.is_some_and(|last| {
            !self.world.reached(RELAUNCH_PAUSE.min(validation.start_timeout).after(last.launched_at))
        }) {
            return DONE;
        }
        let unique = format!(
            "{}-{}",
            names::short_hash(&format!("{uid}/{node}/{}", test.name)),
            run.failures + run.failed_starts + run.lost_partners.map_or(0, |lost| lost.count) + 1
        );
        let (job, batch) = if test.nvsentinel.is_some() {
            (format!("{}-{unique}", nvsentinel::NAME_PREFIX), None)
        } else if test.nodes > 1 {
            match self.find_batch(candidate, test, &unique)? {
                Ok(batch) => {
                    let rank = batch.members.iter().position(|member| *member == self.member(candidate));
                    (job::batch_job_name(&batch, rank.unwrap_or_default()), Some(batch))
                }
                Err(lack) => {
                    self.await_partners(candidate, position, lack);
                    return DONE;
                }
            }
        } else {
            (names::join(&format!("{}-{node}", test.name), &unique), None)
        };
        let now = self.world.now;
        let launch = Launch { job, job_uid: None, launched_at: now, started_at: None, batch, verdict: None };
        *self.run(candidate, position) = TestRun {
            verdict: Verdict::Running,
            launch: Some(launch),
            digest: names::digest(test),
            measurements: Vec::new(),
            setup: String::new(),
            ..run
        };
        self.show(
            candidate.index,
            &Reason::Starting.because(format!("starting test {}", test.name)),
            validation.start_timeout.after(now),
        );
        DONE
    }

    /// A suspect that finds no partner keeps its failure, since nothing has cleared it.
    fn await_partners(&mut self, candidate: &Candidate, position: usize, lack: String) {
        let validation = &candidate.policy.spec.validation;
        let is_preemptible = self.object.spec.is_preemptible();
        let patience = if is_preemptible { validation.start_timeout } else { validation.queue_timeout };
        self.wait(candidate.index, Reason::TooFewNodes.because(lack), patience);
        let own = &mut self.status.nodes[candidate.index];
        let run = &mut own.tests[position];
        if own.verdict.is_final() && !run.suspects.is_empty() {
            let reason = if run.singles_out_node() { Reason::TestFailed } else { Reason::BatchFailed };
            (own.verdict, run.verdict, own.reason) = (Verdict::Failed, Verdict::Failed, reason.to_string());
        }
    }

    fn follow(&mut self, candidate: &Candidate<'a>, position: usize, test: &Test) -> Flow {
        let (index, validation, now) = (candidate.index, &candidate.policy.spec.validation, self.world.now);
        let Some(mut launch) = self.run(candidate, position).launch.clone() else { return DONE };
        let mut launch_state = match &test.nvsentinel {
            Some(wanted) => self.outside_state(candidate.node.name(), wanted, &mut launch)?,
            None => self.own_state(candidate, test, &mut launch)?,
        };
        let own = self.member(candidate);
        let rank =
            launch.batch.as_ref().and_then(|batch| Some((batch, batch.members.iter().position(|it| *it == own)?)));
        if let Some((batch, rank)) = rank {
            launch_state = self.batch_state(batch, rank, test, launch.launched_at, launch_state);
        }
        if matches!(launch_state, LaunchState::Running) {
            let end_by = test.timeout.after(*launch.started_at.get_or_insert(now));
            self.show(
                index,
                &Reason::Testing.because(format!("test {} is running as {}", test.name, launch.job)),
                end_by,
            );
            if self.world.ran_out(end_by, test.timeout) {
                launch_state = overrun(test);
            }
        }
        if let LaunchState::Starting(state) = &launch_state {
            let start_by = validation.start_timeout.after(launch.launched_at);
            self.show(
                index,
                &Reason::Starting.because(format!("test {} has not started: {state}", test.name)),
                start_by,
            );
            if self.world.ran_out(start_by, validation.start_timeout) {
                launch_state =
                    LaunchState::CouldNotRun(format!("did not start within {}: {state}", validation.start_timeout));
            }
        }
        match self.judge_figures(candidate, position, test, &launch, launch_state) {
            Some(launch_state) => {
                let launch_state = self.excuse_if_busy(candidate, launch_state)?;
                self.record(candidate, position, test, launch, launch_state);
            }
            None => self.run(candidate, position).launch = Some(launch),
        }
        DONE
    }

    fn own_state(&mut self, candidate: &Candidate<'a>, test: &Test, launch: &mut Launch) -> Flow<LaunchState> {
        let found = self.world.fleet.jobs.group(self.uid()).find(|job| job.name_any() == launch.job);
        match found.filter(|job| launch.job_uid.is_none() || job.uid() == launch.job_uid) {
            Some(job) => {
                launch.job_uid = job.uid();
                Continue(self.job_state(job, launch.started_at.is_some()))
            }
            None if launch.job_uid.is_some() => Continue(lost(&launch.job)),
            None => self.create_job(candidate, test, launch),
        }
    }

    pub(super) fn job_state(&self, job: &JobView, has_started: bool) -> LaunchState {
        let conditions = &job.status.conditions;
        match self.pod_of(job).map(|pod| pod_outcome::of(pod)) {
            // It takes both. A test that is told to stop may exit with 0, and its Job can then count as complete.
            Some(PodOutcome::Succeeded) if holds(conditions, "Complete") => LaunchState::Passed,
            _ if job.metadata.deletion_timestamp.is_some() => lost(&job.name_any()),
            Some(PodOutcome::Failed { exit_code, log }) => {
                let why = exit_code.map_or("failed".into(), |code| format!("failed with exit code {code}"));
                LaunchState::Failed { why, exit_code, log }
            }
            Some(PodOutcome::CouldNotRun(why)) => LaunchState::CouldNotRun(format!("could not run: {why}")),
            Some(PodOutcome::Interrupted) => {
                LaunchState::Interrupted("could not run: its pod was evicted, deleted or shut down".into())
            }
            Some(PodOutcome::Running | PodOutcome::Succeeded) => LaunchState::Running,
            Some(PodOutcome::Starting(state)) => LaunchState::Starting(state),
            None if has_started || holds(conditions, "Failed") => {
                LaunchState::Interrupted("lost its pod, which was deleted".into())
            }
            None if holds(conditions, "Complete") => {
                LaunchState::Starting("no pod shows that its Job ran to the end".into())
            }
            None if holds(conditions, "Suspended") => LaunchState::Starting("its Job is suspended".into()),
            None => LaunchState::Starting(format!(
                "Job {} has no pod yet; a quota or an admission rule may refuse it",
                job.name_any()
            )),
        }
    }

    fn create_job(&mut self, candidate: &Candidate<'a>, test: &Test, launch: &Launch) -> Flow<LaunchState> {
        let fleet = self.world.fleet;
        let namespace = fleet.settings.namespace.as_str();
        // The kubelet turns a pod away outright while another still holds the GPUs that it asks for.
        let is_in_the_way = |pod: &&Arc<PodView>| pod.spec.node_name == candidate.node.name() && !pod.is_finished();
        if let Some(earlier) = fleet.test_pods.all().find(is_in_the_way).filter(|_| job::needs_gpus(test)) {
            return Continue(LaunchState::Starting(format!(
                "the earlier test pod {} is still there",
                earlier.name_any()
            )));
        }
        if launch.batch.is_some() {
            let service = object_name("v1", "Service", Some(namespace), job::SERVICE);
            if let Ok(Reply::Object(None)) = self.then(self.world.ask(Call::Get(service.clone())))?
                && let Err(refusal) = self.then(self.world.ask(Call::Create(service, job::service())))?
            {
                return Continue(LaunchState::Starting(format!(
                    "the Service by which its pods find each other was refused: {refusal}"
                )));
            }
        }
        let access = match self.prepare_access(candidate, test, &launch.job)? {
            Ok(access) => access,
            Err(lack) => return Continue(LaunchState::Starting(lack)),
        };
        let manifest = job::manifest(self.object, candidate, test, launch, access, namespace);
        let create = Call::Create(object_name("batch/v1", "Job", Some(namespace), &launch.job), manifest);
        Continue(LaunchState::Starting(match self.then(self.world.ask(create))? {
            Ok(_) => format!("Job {} was created", launch.job),
            Err(refusal) => format!("its Job was refused: {refusal}"),
        }))
    }

    pub(super) fn pod_of(&self, job: &JobView) -> Option<&'a Arc<PodView>> {
        let is_jobs = |pod: &&Arc<PodView>| {
            pod.owner_references().iter().any(|owner| Some(&owner.uid) == job.metadata.uid.as_ref())
        };
        let pods = self.world.fleet.test_pods.group(job.labels().get(REQUEST_LABEL)?);
        pods.filter(is_jobs).max_by_key(|pod| pod.creation_timestamp())
    }
}

fn lost(job: &str) -> LaunchState {
    LaunchState::CouldNotRun(format!("lost its Job {job}, which was deleted"))
}

/// An overrun speaks against the node only if a healthy one would have had time enough.
fn overrun(test: &Test) -> LaunchState {
    let why = format!("ran longer than {}", test.timeout);
    match lacking_time(test) {
        Some(needed) => LaunchState::CouldNotRun(format!("{why}, as a healthy node may; set its timeout to {needed}")),
        None => LaunchState::Failed { why, exit_code: None, log: String::new() },
    }
}
