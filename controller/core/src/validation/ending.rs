//! What the end of a launch means: another launch, or the test's verdict.

use sickbay_api::{
    policy::Test,
    text::some_of,
    validation_request::{Launch, LostPartners, TestRun, Verdict},
};

use super::{Request, candidate::Candidate, launch_state::LaunchState, pod_outcome, test_run::RELAUNCH_PAUSE};
use crate::reason::Reason;

struct Ending {
    /// Of this launch.
    verdict: Verdict,
    reason: Reason,
    /// Goes on from "test NAME".
    words: String,
    may_retry: bool,
}

impl Request<'_> {
    /// Notes each failure of a test that is suspect. It then opens no session even after the suspicion has ended, since
    /// the test may have been fixed meanwhile. The node has to fail again.
    pub(super) fn doubt_failures(&mut self) {
        let (fleet, policy) = (self.world.fleet, &self.status.policy);
        for node in self.status.nodes.iter_mut().filter(|_| self.object.spec.quarantine_on_failure) {
            let mut failed = node.tests.iter().filter(|run| run.verdict == Verdict::Failed);
            node.doubted |= failed.any(|run| fleet.is_suspect_test(policy, &run.name));
        }
    }

    pub(super) fn record(
        &mut self,
        candidate: &Candidate,
        position: usize,
        test: &Test,
        launch: Launch,
        state: LaunchState,
    ) {
        let (index, now, is_preemptible) = (candidate.index, self.world.now, self.object.spec.is_preemptible());
        let mut members = launch.batch.iter().flat_map(|batch| &batch.members);
        let has_preemptible_member =
            members.any(|it| self.world.fleet.requests.get(&it.request).is_some_and(|it| it.spec.is_preemptible()));
        self.run(candidate, position).launch = Some(launch);
        let ending = match state {
            LaunchState::Starting(_) | LaunchState::Running => return,
            LaunchState::Passed => match self.unanswered_miss(candidate, position, test) {
                None => {
                    Ending { verdict: Verdict::Passed, reason: Reason::Passed, words: String::new(), may_retry: false }
                }
                Some(missed) => {
                    name_nobody(self.run(candidate, position));
                    let words =
                        format!("missed its {missed} in a batch, and the rerun had nothing to be compared with");
                    Ending { verdict: Verdict::Failed, reason: Reason::BatchFailed, words, may_retry: false }
                }
            },
            LaunchState::Failed { why, exit_code, log } => {
                let finding = test.preset.and(exit_code).map(|_| pod_outcome::last_line(&log));
                let run = self.run(candidate, position);
                (run.exit_code, run.log, run.failures) = (exit_code, log, run.failures + 1);
                self.failure(candidate, position, test, &why, &finding.unwrap_or_default())
            }
            LaunchState::Interrupted(words) if is_preemptible => {
                Ending { verdict: Verdict::NotRun, reason: Reason::GaveWay, words, may_retry: false }
            }
            // In a busy fleet partners often give way, and that is no sign that the test cannot run.
            LaunchState::Interrupted(words) if has_preemptible_member => {
                let lost = &mut self.run(candidate, position).lost_partners;
                let lost = lost.get_or_insert(LostPartners { count: 0, since: now });
                lost.count += 1;
                let may_retry = now < candidate.policy.spec.validation.queue_timeout.after(lost.since);
                Ending { verdict: Verdict::NotRun, reason: Reason::TestCouldNotRun, words, may_retry }
            }
            LaunchState::CouldNotRun(words) | LaunchState::Interrupted(words) => {
                let run = self.run(candidate, position);
                run.failed_starts += 1;
                let may_retry = !is_preemptible && run.failed_starts <= candidate.policy.spec.validation.start_retries;
                Ending { verdict: Verdict::NotRun, reason: Reason::TestCouldNotRun, words, may_retry }
            }
        };
        // A borrowed node is not on trial.
        let is_excused = self.object.spec.partner_of.is_some() && ending.verdict == Verdict::Failed;
        let verdict = if is_excused { Verdict::NotRun } else { ending.verdict };
        let run = self.run(candidate, position);
        run.launch.iter_mut().for_each(|launch| launch.verdict = Some(ending.verdict));
        (run.verdict, run.ended_at) = (if ending.may_retry { Verdict::Pending } else { verdict }, Some(now));
        let message = format!("test {} {}", test.name, ending.words);
        if ending.may_retry {
            self.show(index, &Reason::Retrying.because(format!("{message}; trying again")), RELAUNCH_PAUSE.after(now));
        } else if verdict != Verdict::Passed {
            self.conclude(index, verdict, ending.reason.because(message));
        }
    }

    /// `finding` is a preset's own last word.
    fn failure(&mut self, candidate: &Candidate, position: usize, test: &Test, why: &str, finding: &str) -> Ending {
        let (spec, run) = (&self.object.spec, self.run(candidate, position).clone());
        let finding = if finding.is_empty() { String::new() } else { format!(": {finding}") };
        // A node in service is taken out only on a second failure.
        let has_retries = run.failures <= test.retries.max(spec.quarantine_on_failure.into());
        let ending = |reason, words, may_retry| Ending { verdict: Verdict::Failed, reason, words, may_retry };
        let Some(batch) = run.batch() else {
            return ending(Reason::TestFailed, format!("{why}{finding}"), has_retries);
        };
        let members = some_of(&batch.members.iter().map(|member| &member.node).collect::<Vec<_>>(), 8);
        let words = format!("{why} on {members} together{finding}");
        if spec.partner_of.is_some() {
            return ending(Reason::BatchFailed, words, false);
        }
        // What is expected of a larger batch does not hold for a pair, whose figure could clear a slow node or name a
        // sound one.
        if test.nodes > 2 && !run.missed.is_empty() {
            let may_retry = has_retries && run.suspects.is_empty();
            if !may_retry {
                name_nobody(self.run(candidate, position));
            }
            return ending(Reason::BatchFailed, words, may_retry);
        }
        let suspects = self.suspects_after(batch, test, &run.suspects);
        let is_named = suspects.len() == 1;
        self.run(candidate, position).suspects = suspects;
        match is_named {
            true => ending(
                Reason::TestFailed,
                format!("{words}. Only this node was in every batch that failed"),
                has_retries,
            ),
            false => ending(Reason::BatchFailed, words, true),
        }
    }
}

/// Leaves every member of the latest batch among the suspects.
fn name_nobody(run: &mut TestRun) {
    run.suspects = run.batch().iter().flat_map(|batch| &batch.members).map(|member| member.node.clone()).collect();
}
