//! Tests that need several nodes. Nodes wait for each other across requests, since each session makes its own.
//!
//! The first to find enough partners records the batch in its own status, and the others join when they see their names.

use kube::ResourceExt;
use sickbay_api::{
    policy::Test,
    validation_request::{Batch, Member, NodeValidation, TestRun, ValidationRequestStatus, Verdict},
};

use super::{Request, candidate::Candidate, job::batch_job_name, launch_state::LaunchState, reason_of};
use crate::{fleet::groups, names, reason::Reason};

fn run_of<'n>(node: &'n NodeValidation, test: &str) -> Option<&'n TestRun> {
    node.tests.iter().find(|run| run.name == test)
}

fn batch_of(run: &TestRun) -> Option<&Batch> {
    run.launch.as_ref()?.batch.as_ref()
}

impl<'a> Request<'a> {
    pub(super) fn member(&self, candidate: &Candidate) -> Member {
        Member { request: self.object.name_any(), node: candidate.node.name().into() }
    }

    /// The open requests that share this one's policy. One with a write on its way appears in both versions.
    fn siblings(&self) -> Vec<(String, &ValidationRequestStatus)> {
        let fleet = self.world.fleet;
        let others = fleet.requests.group(groups::OPEN).chain(fleet.late_writes.unseen_requests());
        let others = others.filter(|other| other.metadata.uid != self.object.metadata.uid);
        let all = others
            .filter_map(|other| Some((other.name_any(), other.status.as_ref()?)))
            .chain([(self.object.name_any(), &self.status)]);
        all.filter(|(_, status)| status.policy == self.status.policy).collect()
    }

    /// The batch for this node; or else what it waits for.
    pub(super) fn find_batch(&self, candidate: &Candidate, test: &Test, unique: &str) -> Result<Batch, String> {
        let siblings = self.siblings();
        let nodes: Vec<_> = siblings
            .iter()
            .filter(|(_, status)| status.tests.contains(&test.name))
            .flat_map(|(request, status)| {
                status.nodes.iter().map(|node| (Member { request: request.clone(), node: node.name.clone() }, node))
            })
            .filter(|(_, node)| !node.verdict.is_final())
            .collect();
        let runs = nodes.iter().filter_map(|(_, node)| run_of(node, &test.name));
        let running: Vec<_> = runs.filter(|run| run.verdict == Verdict::Running).filter_map(batch_of).collect();
        // A batch that a node has already been through does not call it again.
        let calling = |member: &Member, node: &NodeValidation| {
            let last = run_of(node, &test.name).and_then(batch_of);
            running.iter().copied().find(|batch| batch.members.contains(member) && Some(*batch) != last)
        };
        let own = self.member(candidate);
        if let Some(batch) = calling(&own, &self.status.nodes[candidate.index]) {
            return Ok(batch.clone());
        }

        let (mut waiting, mut coming) = (Vec::new(), Vec::new());
        for (member, node) in &nodes {
            match run_of(node, &test.name) {
                Some(run) if run.verdict == Verdict::Pending && calling(member, node).is_none() => {
                    waiting.push(member.clone())
                }
                // One that waits for a slot could be waiting for ours.
                None if reason_of(node) != Reason::Queued => coming.push(member.clone()),
                _ => {}
            }
        }
        waiting.sort_by_key(|member| (*member != own, member.node.clone()));
        waiting.dedup();
        coming.retain(|member| !waiting.contains(member));
        let needed = test.nodes as usize;
        let Some(size) = batch_size(needed, waiting.len(), coming.len()) else {
            return Err(format!("test {} needs {needed} nodes, and {} are ready for it", test.name, waiting.len()));
        };
        waiting.truncate(size);
        Ok(Batch { name: names::join(&test.name.chars().take(30).collect::<String>(), unique), members: waiting })
    }

    /// The state of the whole batch, given this node's own.
    pub(super) fn batch_state(&self, batch: &Batch, own_rank: usize, test: &Test, own: LaunchState) -> LaunchState {
        let partners = batch.members.iter().enumerate().filter(|(rank, _)| *rank != own_rank);
        let mut launches = vec![own];
        for (rank, member) in partners {
            let status = match member.request == self.object.name_any() {
                true => Some(&self.status),
                false => self.world.fleet.requests.get(&member.request).and_then(|request| request.status.as_ref()),
            };
            let node = status.and_then(|status| status.nodes.iter().find(|node| node.name == member.node));
            let run = node.and_then(|node| run_of(node, &test.name)).filter(|run| batch_of(run) == Some(batch));
            // A partner that has judged the batch stops its own Job, which must not change our verdict.
            match run.and_then(|run| run.launch.as_ref()?.verdict) {
                Some(Verdict::Passed) => return LaunchState::Passed,
                Some(Verdict::Failed) => {
                    let (exit_code, log) = run.map(|run| (run.exit_code, run.log.clone())).unwrap_or_default();
                    return LaunchState::Failed { why: "failed".into(), exit_code, log };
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
        combine(launches)
    }
}

/// Exactly `needed`, unless that would strand the rest: then they are waited for and join in.
fn batch_size(needed: usize, waiting: usize, coming: usize) -> Option<usize> {
    let rest = waiting.checked_sub(needed)? + coming;
    if rest == 0 || rest >= needed { Some(needed) } else { (coming == 0).then_some(waiting) }
}

/// All must pass. A failure says nothing about the nodes unless all of them got as far as running.
fn combine(launches: Vec<LaunchState>) -> LaunchState {
    let has_failure = launches.iter().any(|launch_state| matches!(launch_state, LaunchState::Failed { .. }));
    let weight = |launch_state: &LaunchState| match launch_state {
        LaunchState::Passed => 0,
        LaunchState::Running => 1,
        LaunchState::Failed { .. } => 2,
        LaunchState::Starting(_) => 3,
        LaunchState::CouldNotRun(_) => 4,
    };
    match launches.into_iter().max_by_key(weight) {
        Some(LaunchState::Starting(state)) if has_failure => {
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
        assert!(matches!(combine(vec![LaunchState::Passed, LaunchState::Running]), LaunchState::Running));
        assert!(matches!(combine(vec![LaunchState::Passed, failed()]), LaunchState::Failed { .. }));
        assert!(matches!(combine(vec![failed(), LaunchState::Starting(String::new())]), LaunchState::CouldNotRun(_)));
    }
}
