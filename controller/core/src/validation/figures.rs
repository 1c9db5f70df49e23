//! The figures of one launch: collecting them from its pods, and letting them decide a test that has otherwise passed.

use kube::ResourceExt;
use sickbay_api::{
    measurement::Measurement,
    policy::Test,
    validation_request::{Launch, NodeValidation, TestRun, Verdict},
};

use super::{
    Request,
    candidate::Candidate,
    job::batch_job_name,
    launch_state::LaunchState,
    measurements, records,
    speed::{self, Comparison, PeerFigures},
};
use crate::{fleet::groups, reason::Reason};

impl<'a> Request<'a> {
    /// Stores the figures of a launch that has ended as `ending`, and gives its state in their light. `None` while it
    /// waits for other nodes' figures.
    pub(super) fn judge_figures(
        &mut self,
        candidate: &Candidate<'a>,
        position: usize,
        test: &Test,
        launch: &Launch,
        ending: LaunchState,
    ) -> Option<LaunchState> {
        // What is expected of a whole node does not hold for one GPU of it.
        if candidate.gpu.is_some() || !matches!(ending, LaunchState::Passed | LaunchState::Failed { .. }) {
            return Some(ending);
        }
        let setup = speed::setup(test, launch.batch.as_ref().map_or(1, |batch| batch.members.len()));
        let measured = self.beside_peers(candidate, launch, &setup, self.reported(test, launch));
        let run = &mut self.status.nodes[candidate.index].tests[position];
        run.setup = if measured.is_empty() { String::new() } else { setup.clone() };
        run.measurements.clone_from(&measured);
        if !matches!(ending, LaunchState::Passed) {
            // Another member may have judged the batch's figures first.
            let members = launch.batch.iter().flat_map(|it| it.members.iter().map(move |member| (it, member)));
            let runs = members.filter_map(|(batch, member)| self.part_of(member, batch, test).1);
            let missed: Vec<_> = runs.filter(|run| run.exit_code.is_none()).flat_map(|it| it.missed.clone()).collect();
            note_missed(self.run(candidate, position), missed);
            return Some(ending);
        }
        let comparisons = self.comparisons(candidate, position, test, launch).into_iter();
        let (missed, shortfalls): (Vec<_>, Vec<_>) =
            comparisons.filter_map(|it| Some((it.name, it.shortfall?))).unzip();
        if let Some(shortfall) = shortfalls.into_iter().next() {
            if launch.batch.is_some() {
                note_missed(self.run(candidate, position), missed);
            }
            return Some(LaunchState::Failed { why: format!("failed: {shortfall}"), exit_code: None, log: shortfall });
        }
        let lacks_peers = test.expect.iter().any(|it| measured.iter().any(|figure| speed::lacks_peers(it, figure)));
        if let Some(missing) = test.expect.iter().find(|it| measured.iter().all(|found| found.name != it.measurement)) {
            return Some(LaunchState::CouldNotRun(format!("reported no measurement named {}", missing.measurement)));
        }
        let give_up_at = test.timeout.after(launch.started_at.unwrap_or(launch.launched_at));
        if lacks_peers && self.expects_peers(candidate, test) && !self.world.reached(give_up_at) {
            let message = format!("test {} has ended; waiting for like nodes' figures to compare it with", test.name);
            self.show(candidate.index, &Reason::AwaitingPeers.because(message), give_up_at);
            return None;
        }
        Some(ending)
    }

    /// Something that an earlier batch's figure missed, and that this launch's could not be compared with. A rerun has
    /// other members and perhaps another size, so it may lack the peers or the past that showed the first to be slow.
    pub(super) fn unanswered_miss(&self, candidate: &Candidate, position: usize, test: &Test) -> Option<String> {
        let run = &self.status.nodes[candidate.index].tests[position];
        let made = self.comparisons(candidate, position, test, run.launch.as_ref()?);
        run.missed.iter().find(|missed| made.iter().all(|it| it.name != **missed)).cloned()
    }

    /// Of the figures that the run has stored. A batch's are held to the past of every member, so that none passes
    /// on a figure that another fails on.
    fn comparisons(&self, candidate: &Candidate, position: usize, test: &Test, launch: &Launch) -> Vec<Comparison> {
        let (fleet, own) = (self.world.fleet, candidate.node.name());
        let run = &self.status.nodes[candidate.index].tests[position];
        let others = launch.batch.iter().flat_map(|batch| &batch.members).filter(|member| member.node != own);
        let mut all = Vec::new();
        for node in [candidate.node].into_iter().chain(others.filter_map(|member| fleet.nodes.get(&member.node))) {
            let whose = if node.name() == own { String::new() } else { format!(" for {}", node.name()) };
            for expected in &test.expect {
                let Some(figure) = run.measurements.iter().find(|it| it.name == expected.measurement) else { continue };
                let past = fleet.health_of(node).map_or(&[][..], |health| records::past(health, &run.setup, figure));
                let made = speed::compare(expected, figure, past).into_iter();
                all.extend(made.map(|it| Comparison { shortfall: it.shortfall.map(|words| words + &whose), ..it }));
            }
        }
        all
    }

    /// All members of a batch get the same figures: the worst that any of them reports.
    fn reported(&self, test: &Test, launch: &Launch) -> Vec<Measurement> {
        let jobs: Vec<_> = match &launch.batch {
            Some(batch) => (0..batch.members.len()).map(|rank| batch_job_name(batch, rank)).collect(),
            None => vec![launch.job.clone()],
        };
        let pods = jobs.iter().filter_map(|job| self.pod_of(self.world.fleet.jobs.get(job)?));
        let ends = pods.filter(|pod| pod.status.phase == "Succeeded").flat_map(|pod| pod.containers());
        let messages: Vec<_> = ends.filter_map(|state| state.terminated.as_ref()?.message.as_deref()).collect();
        measurements::parse(&messages.join("\n"), |name, one, other| {
            let mut expected = test.expect.iter().filter(|it| it.measurement == name);
            let is_a_cost = expected.any(|it| it.lower_is_better || (it.max.is_some() && it.min.is_none()));
            if is_a_cost { one.max(other) } else { one.min(other) }
        })
    }

    fn beside_peers(
        &self,
        candidate: &Candidate,
        launch: &Launch,
        setup: &str,
        own: Vec<Measurement>,
    ) -> Vec<Measurement> {
        if own.is_empty() {
            return own;
        }
        let fleet = self.world.fleet;
        let mut peers = PeerFigures::recorded(fleet, candidate.node, setup, self.world.now);
        // A figure is recorded only once it has been judged, and the first nodes to run a test wait for each other.
        let stored = fleet.requests.all().filter_map(|request| request.status.as_ref());
        for other in stored.chain([&self.status]).flat_map(|status| &status.nodes) {
            for run in other.tests.iter().filter(|run| run.setup == setup) {
                peers.add(fleet, candidate.node, &other.name, run.measurements.iter());
            }
        }
        launch.batch.iter().flat_map(|batch| &batch.members).for_each(|member| peers.leave_out(&member.node));
        own.iter().map(|measurement| peers.beside(measurement)).collect()
    }

    /// Whether a like node is running the test at this moment, or is to run it for this request.
    fn expects_peers(&self, candidate: &Candidate, test: &Test) -> bool {
        let fleet = self.world.fleet;
        let is_to_report = |other: &&NodeValidation| {
            !other.verdict.is_final()
                && fleet.nodes.get(&other.name).is_some_and(|other| speed::are_peers(candidate.node, other))
                && other.run_of(&test.name).is_none_or(|run| run.measurements.is_empty() && !run.verdict.is_final())
        };
        let others = fleet.requests.group(groups::TESTING).filter(|it| it.name_any() != self.object.name_any());
        let mut elsewhere = others.flat_map(|it| &it.status).flat_map(|status| &status.nodes).filter(is_to_report);
        self.status.nodes.iter().any(|other| is_to_report(&other))
            || elsewhere.any(|other| other.run_of(&test.name).is_some_and(|run| run.verdict == Verdict::Running))
    }
}

fn note_missed(run: &mut TestRun, missed: Vec<String>) {
    run.missed.extend(missed);
    run.missed.sort();
    run.missed.dedup();
}
