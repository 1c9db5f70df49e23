//! Tests that need several nodes. Nodes wait for each other across requests, since each session makes its own.
//!
//! The first to find enough partners records the batch in its own status, and the others join when they see their names.
//!
//! When a batch fails, each member is a suspect, and runs the test again in a pair. With a borrowed partner that is
//! known to pass, a second failure names it. Where none is to be had, the suspects of a larger batch pair with each
//! other, and those that pass become the partners of the rest.

use std::ops::ControlFlow::Continue;

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{
    Period,
    policy::Test,
    text::some_of,
    validation_request::{Batch, Member, NodeValidation, TestRun, Verdict},
};

use super::{Request, candidate::Candidate, job::batch_job_name, launch_state::LaunchState, reason_of};
use crate::{effect::Flow, fleet::groups, names, objects::NodeView, reason::Reason};

/// No test gives up on its partners as soon as this, so members that start within it have not caused a failure by being late.
const PROMPT_START: Period = Period::minutes(1);

/// A node that has the test among its own, in an open request.
pub(super) struct Entrant<'r> {
    pub member: Member,
    pub result: &'r NodeValidation,
    /// Absent until it gets to the test.
    run: Option<&'r TestRun>,
    /// The node that has borrowed it.
    lent_to: Option<&'r Member>,
}

impl Entrant<'_> {
    fn suspects(&self) -> &[String] {
        self.run.filter(|run| !run.verdict.is_final()).map_or(&[], |run| &run.suspects)
    }

    pub fn is_suspect(&self) -> bool {
        !self.suspects().is_empty()
    }
}

/// Who could run a test with one node.
enum Company {
    /// A batch that is running has this node among its members.
    Called(Batch),
    Complete(Vec<Member>),
    /// So many more would have to be borrowed. If they cannot be, the node may have another choice.
    Short {
        by: usize,
        otherwise: Result<Vec<Member>, String>,
    },
    Awaited(String),
}

/// Nodes without the test's `topologyKey` form one group.
pub(super) fn are_together(test: &Test, one: &NodeView, other: &NodeView) -> bool {
    test.topology_key.as_ref().is_none_or(|key| one.label(key) == other.label(key))
}

impl<'a> Request<'a> {
    pub(super) fn member(&self, candidate: &Candidate) -> Member {
        Member { request: self.object.name_any(), node: candidate.node.name().into() }
    }

    /// Those of this request's policy and of the candidate's topology group, itself included, by name. One whose request
    /// has a write on its way appears in both versions.
    pub(super) fn entrants(&self, candidate: &Candidate, test: &Test) -> Vec<Entrant<'_>> {
        let fleet = self.world.fleet;
        let others = fleet.requests.group(groups::OPEN).chain(fleet.late_writes.unseen_requests());
        let others = others.filter(|other| other.metadata.uid != self.object.metadata.uid);
        let requests =
            others.filter_map(|other| Some((other, other.status.as_ref()?))).chain([(self.object, &self.status)]);
        let mut all = Vec::new();
        for (request, status) in
            requests.filter(|(_, it)| it.policy == self.status.policy && it.tests.contains(&test.name))
        {
            let is_near = |name: &str| fleet.nodes.get(name).is_some_and(|it| are_together(test, candidate.node, it));
            let nodes = status.nodes.iter().filter(|result| !result.verdict.is_final() && is_near(&result.name));
            all.extend(nodes.map(|result| Entrant {
                member: Member { request: request.name_any(), node: result.name.clone() },
                result,
                run: result.run_of(&test.name),
                lent_to: request.spec.partner_of.as_ref(),
            }));
        }
        all.sort_by_key(|entrant| (entrant.member.node.clone(), entrant.member.request.clone()));
        all
    }

    /// The batch for this node; or else what it waits for.
    pub(super) fn find_batch(
        &mut self,
        candidate: &Candidate<'a>,
        test: &Test,
        unique: &str,
    ) -> Flow<Result<Batch, String>> {
        let own_run = self.status.nodes[candidate.index].run_of(&test.name).cloned().unwrap_or_default();
        let members = match self.company(candidate, test, &own_run) {
            Company::Called(batch) => return Continue(Ok(batch)),
            Company::Complete(members) => Ok(members),
            Company::Awaited(what) => Err(what),
            Company::Short { by, otherwise } => {
                self.borrow(candidate, test, by, &own_run)?;
                otherwise
            }
        };
        let name = names::join(&test.name.chars().take(30).collect::<String>(), unique);
        Continue(members.map(|members| Batch { name, members }))
    }

    fn company(&self, candidate: &Candidate, test: &Test, own_run: &TestRun) -> Company {
        let (entrants, own) = (self.entrants(candidate, test), self.member(candidate));
        let runs = entrants.iter().filter_map(|entrant| entrant.run);
        let running: Vec<_> = runs.filter(|run| run.verdict == Verdict::Running).filter_map(TestRun::batch).collect();
        let batches_with =
            |member: &Member| running.iter().copied().filter(|it| it.members.contains(member)).collect::<Vec<_>>();
        // The others read a member's verdict from its launch. So none starts another until all have done so.
        match batches_with(&own).first() {
            Some(batch) if own_run.batch() != Some(batch) => return Company::Called((*batch).clone()),
            Some(_) => return Company::Awaited(format!("waiting for its last batch of test {} to end", test.name)),
            None => {}
        }
        if let Some(borrower) = &self.object.spec.partner_of {
            return Company::Awaited(format!("it is borrowed as a partner for {}", borrower.node));
        }
        let is_ready = |it: &&Entrant| {
            it.run.is_some_and(|run| run.verdict == Verdict::Pending) && batches_with(&it.member).is_empty()
        };
        let ready = |is_wanted: &dyn Fn(&Entrant) -> bool| {
            let others = entrants.iter().filter(is_ready).filter(|it| it.member != own && is_wanted(it));
            let mut members: Vec<_> = others.map(|it| it.member.clone()).collect();
            members.dedup();
            members
        };
        let with_own = |others: &[Member], size: usize| [&own].into_iter().chain(others).take(size).cloned().collect();
        let (partners, loans) = (ready(&|it| it.lent_to == Some(&own)), self.loans_to(&own));

        if !own_run.suspects.is_empty() {
            let suspects = some_of(&own_run.suspects, 8);
            let lack = format!(
                "test {} failed on {suspects} together, and it needs a partner that has passed it to tell which is bad",
                test.name
            );
            let is_fellow = |it: &Entrant| it.suspects() == own_run.suspects && self.loans_to(&it.member) == 0;
            let fellows = Some(ready(&is_fellow)).filter(|it| own_run.suspects.len() > 2 && !it.is_empty());
            return match (partners.is_empty(), loans) {
                (false, _) => Company::Complete(with_own(&partners, 2)),
                (true, 0) => Company::Short { by: 1, otherwise: fellows.map(|it| with_own(&it, 2)).ok_or(lack) },
                (true, _) => Company::Awaited(lack),
            };
        }

        let waiting = ready(&|it| it.lent_to.is_none() && !it.is_suspect());
        let is_coming = |it: &&Entrant| match it.run {
            // One that waits for a slot could be waiting for ours.
            None => reason_of(it.result) != Reason::Queued,
            Some(run) => run.verdict == Verdict::Pending && run.batch().is_some_and(|last| running.contains(&last)),
        };
        let coming = entrants.iter().filter(is_coming).filter(|it| it.lent_to.is_none() && !it.is_suspect());
        let mut coming: Vec<_> =
            coming.map(|it| &it.member).filter(|it| **it != own && !waiting.contains(it)).collect();
        coming.dedup();
        let (needed, present) = (test.nodes as usize, waiting.len() + 1);
        let lack = format!("test {} needs {needed} nodes, and {present} are ready for it", test.name);
        if let Some(size) = batch_size(needed, present, coming.len()) {
            Company::Complete(with_own(&waiting, size))
        } else if present < needed && present + partners.len() >= needed {
            Company::Complete(with_own(&[waiting, partners].concat(), needed))
        } else if present + loans < needed && coming.is_empty() && waiting.iter().all(|other| own.node < other.node) {
            // The first by name borrows for all who wait.
            Company::Short { by: needed - present - loans, otherwise: Err(lack) }
        } else {
            Company::Awaited(lack)
        }
    }

    /// Who could have caused the failure of `batch`, given those who could have caused the node's earlier ones.
    /// A borrowed partner is ruled out only by a pass. The test may be one that fails everywhere.
    pub(super) fn suspects_after(&self, batch: &Batch, test: &Test, earlier: &[String]) -> Vec<String> {
        let is_borrowed =
            |it: &Member| self.world.fleet.requests.get(&it.request).is_some_and(|it| it.spec.partner_of.is_some());
        let remains = |it: &&Member| {
            earlier.is_empty() || if is_borrowed(it) { !self.had_passed(it, test) } else { earlier.contains(&it.node) }
        };
        let mut suspects: Vec<_> = batch.members.iter().filter(remains).map(|member| member.node.clone()).collect();
        suspects.sort();
        suspects
    }

    /// A member's result, and its run of the test if that has joined `batch`.
    pub(super) fn part_of(
        &self,
        member: &Member,
        batch: &Batch,
        test: &Test,
    ) -> (Option<&NodeValidation>, Option<&TestRun>) {
        let status = match member.request == self.object.name_any() {
            true => Some(&self.status),
            false => self.world.fleet.requests.get(&member.request).and_then(|request| request.status.as_ref()),
        };
        let node = status.and_then(|status| status.nodes.iter().find(|node| node.name == member.node));
        (node, node.and_then(|node| node.run_of(&test.name)).filter(|run| run.batch() == Some(batch)))
    }

    /// The state of the whole batch, given this node's own.
    pub(super) fn batch_state(
        &self,
        batch: &Batch,
        own_rank: usize,
        test: &Test,
        launched_at: Timestamp,
        own: LaunchState,
    ) -> LaunchState {
        let partners = batch.members.iter().enumerate().filter(|(rank, _)| *rank != own_rank);
        let mut launches = vec![own];
        let has_given_way =
            |it: &&Member| self.part_of(it, batch, test).0.is_some_and(|node| reason_of(node) == Reason::GaveWay);
        let gone = batch.members.iter().find(has_given_way);
        for (rank, member) in partners {
            let (node, run) = self.part_of(member, batch, test);
            // A partner that has judged the batch stops its own Job, which must not change our verdict.
            match run.and_then(|run| run.launch.as_ref()?.verdict) {
                Some(Verdict::Passed) => return LaunchState::Passed,
                Some(Verdict::Failed) => {
                    let (exit_code, log) = run.map(|run| (run.exit_code, run.log.clone())).unwrap_or_default();
                    // With no exit code, the log is our own account of a figure that fell short.
                    let why =
                        if exit_code.is_none() && !log.is_empty() { format!("failed: {log}") } else { "failed".into() };
                    return LaunchState::Failed { why, exit_code, log };
                }
                ending if gone.is_some_and(|gone| ending.is_some() || gone == member) => {
                    let gone = &gone.unwrap_or(member).node;
                    return LaunchState::Interrupted(format!("lost its partner {gone}, which gave way"));
                }
                Some(_) => return LaunchState::CouldNotRun(format!("could not run on its partner {}", member.node)),
                None if node.is_none_or(|node| node.verdict.is_final()) => {
                    return LaunchState::CouldNotRun(format!("lost its partner {}", member.node));
                }
                None => {}
            }
            let job = self.world.fleet.jobs.get(&batch_job_name(batch, rank));
            launches.push(job.map_or(LaunchState::Starting(format!("{} has yet to join", member.node)), |job| {
                self.job_state(job, false)
            }));
        }
        let is_starting = launches.iter().any(|state| matches!(state, LaunchState::Starting(_)));
        combine(launches, is_starting && !self.world.reached(PROMPT_START.after(launched_at)))
    }
}

/// Exactly `needed`, unless that would strand the rest: then they are waited for and join in.
fn batch_size(needed: usize, waiting: usize, coming: usize) -> Option<usize> {
    let rest = waiting.checked_sub(needed)? + coming;
    if rest == 0 || rest >= needed { Some(needed) } else { (coming == 0).then_some(waiting) }
}

/// All must pass. A failure says nothing about the nodes unless all of them got as far as running. But a node with a
/// dead GPU fails at once, so the others are waited for while `is_early`.
fn combine(launches: Vec<LaunchState>, is_early: bool) -> LaunchState {
    let has_failure = launches.iter().any(|launch_state| matches!(launch_state, LaunchState::Failed { .. }));
    let weight = |launch_state: &LaunchState| match launch_state {
        LaunchState::Passed => 0,
        LaunchState::Running => 1,
        LaunchState::Failed { .. } => 2,
        LaunchState::Starting(_) => 3,
        LaunchState::CouldNotRun(_) => 4,
        LaunchState::Interrupted(_) => 5,
    };
    match launches.into_iter().max_by_key(weight) {
        Some(LaunchState::Starting(state)) if has_failure && !is_early => {
            LaunchState::CouldNotRun(format!("ended before all had started: {state}"))
        }
        worst => worst.unwrap_or(LaunchState::CouldNotRun("has no members".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_are_never_too_small_and_strand_nobody() {
        for ((needed, waiting, coming), size) in [
            ((2, 1, 0), None),
            ((2, 1, 5), None),
            ((2, 2, 0), Some(2)),
            ((2, 3, 0), Some(3)),
            ((2, 2, 1), None),
            ((2, 2, 2), Some(2)),
            ((4, 9, 0), Some(4)),
        ] {
            assert_eq!(batch_size(needed, waiting, coming), size, "{needed} {waiting} {coming}");
        }
    }

    #[test]
    fn a_failure_counts_only_if_every_member_ran() {
        let failed = || LaunchState::Failed { why: String::new(), exit_code: Some(1), log: String::new() };
        assert!(matches!(combine(vec![LaunchState::Passed, LaunchState::Running], false), LaunchState::Running));
        assert!(matches!(combine(vec![LaunchState::Passed, failed()], false), LaunchState::Failed { .. }));
        let one_late = || vec![failed(), LaunchState::Starting(String::new())];
        assert!(matches!(combine(one_late(), false), LaunchState::CouldNotRun(_)));
        assert!(matches!(combine(one_late(), true), LaunchState::Starting(_)));
    }
}
