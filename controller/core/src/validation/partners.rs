//! Borrowing a healthy node for a test of several, and keeping a repaired one at hand for that.
//!
//! A borrowed node gets a preemptible request of its own, which joins the borrower's batch like any other.

use std::sync::Arc;

use kube::{Resource, ResourceExt};
use sickbay_api::{
    ValidationRequest,
    policy::Test,
    validation_request::{Member, NodeName, TestRun, ValidationRequestSpec, Verdict},
};

use super::{
    Request,
    batch::are_together,
    candidate::Candidate,
    reason_of,
    vacancy::{Vacancy, lending_session},
};
use crate::{
    effect::{DONE, Effect, Flow, Write, act},
    fleet::{Fleet, failures, groups, peers},
    names,
    objects::NodeView,
    reason::Reason,
};

/// One node is asked this often at most for one borrower, if it keeps giving way.
const MAX_LOANS: usize = 3;

/// How the node's latest launch of a test ended. The best partner comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Passed,
    /// A pass beside it clears a suspect, but a failure does not name one.
    Untried,
    /// It was in a batch that failed. It may be sound, but a second failure beside it would prove nothing.
    InDoubt,
}

/// Going by all requests but `left_out`. A pass counts only for the settings that the test has now, whose digest is given.
fn standing(fleet: &Fleet, node: &str, test: &Test, digest: &str, left_out: Option<&String>) -> Standing {
    let requests = fleet.requests.group(&groups::on_node(node)).filter(|it| it.metadata.name.as_ref() != left_out);
    let runs = requests.filter_map(|it| it.node(node)?.run_of(&test.name));
    let endings = runs.filter_map(|run| match run.launch.as_ref()?.verdict? {
        Verdict::Passed if run.digest == digest => Some((run.ended_at, Standing::Passed)),
        Verdict::Passed => Some((run.ended_at, Standing::Untried)),
        Verdict::Failed => Some((run.ended_at, Standing::InDoubt)),
        _ => None,
    });
    endings.max().map_or(Standing::Untried, |(_, standing)| standing)
}

/// A sound node fails beside a partner that is slower by design. Nodes of no peer group go by their number of GPUs.
fn is_alike(candidate: &Candidate, other: &NodeView) -> bool {
    let (group, resource) = (peers::group_of(candidate.node), &candidate.policy.spec.validation.gpu_resource);
    peers::group_of(other) == group && (group.is_some() || other.capacity(resource) == candidate.plugin_gpus())
}

impl<'a> Request<'a> {
    /// The open requests by which nodes are lent to `borrower`.
    pub(super) fn loans_to(&self, borrower: &Member) -> usize {
        let open = self.world.fleet.requests.group(groups::PREEMPTIBLE);
        open.filter(|request| request.spec.partner_of.as_ref() == Some(borrower)).count()
    }

    /// Whether a borrowed node had passed the test in its last launch before this loan.
    pub(super) fn had_passed(&self, loan: &Member, test: &Test) -> bool {
        standing(self.world.fleet, &loan.node, test, &names::digest(test), Some(&loan.request)) == Standing::Passed
    }

    /// Asks for one more partner, provided that `wanted` are to be had. Goes on only if they are not.
    pub(super) fn borrow(&mut self, candidate: &Candidate<'a>, test: &Test, wanted: usize, run: &TestRun) -> Flow {
        let (fleet, policy, borrower) = (self.world.fleet, candidate.policy, self.member(candidate));
        let vacancy = Vacancy::new(self.world, policy, &[test]);
        // An idle test must not keep an autoscaler from removing a partner either.
        let idle = policy.spec.validation.idle.as_ref().filter(|_| self.object.spec.idle);
        let is_free_for_long_enough = |node: &NodeView| {
            let free_since = fleet.gpu_use.free_since(node.name());
            idle.zip(free_since).is_none_or(|(idle, since)| self.world.reached(idle.idle_for.after(since)))
        };
        let is_available = |node: &'a NodeView| match lending_session(fleet, node.name()) {
            Some(lender) => {
                fleet.requests_awaiting(node.name()).count() == 1 && vacancy.obstacle(node, Some(lender)).is_none()
            }
            None => {
                is_free_for_long_enough(node)
                    && vacancy.is_free_and_healthy(node)
                    && failures::standing(fleet, node).is_empty()
            }
        };
        let is_near = |node: &&Arc<NodeView>| {
            policy.borrows_partners()
                && fleet.gpu_use.free_since(node.name()).is_some()
                && are_together(test, candidate.node, node)
                && is_alike(candidate, node)
        };
        let digest = names::digest(test);
        let mut nodes: Vec<_> = fleet
            .nodes_of(&policy.name)
            .filter(is_near)
            .map(|node| (standing(fleet, node.name(), test, &digest, None), node))
            .collect();
        // A bad node would otherwise go through all untried nodes, and leave each of them in doubt.
        let worst = match (run.suspects.is_empty(), run.failures) {
            (true, _) => Standing::InDoubt,
            (false, ..2) => Standing::Untried,
            (false, _) => Standing::Passed,
        };
        nodes.retain(|(standing, _)| *standing <= worst);
        // An earlier loan came to nothing, perhaps because the test cannot run on that node.
        let was_lent = |node: &NodeView| {
            let mut requests = fleet.requests.group(&groups::on_node(node.name()));
            requests.any(|it| it.spec.partner_of.as_ref() == Some(&borrower) && it.spec.tests.contains(&test.name))
        };
        // The suspects of one batch all look at the same moment. In one order they would all choose the same node.
        nodes.sort_by_cached_key(|(standing, node)| {
            (was_lent(node), *standing, names::digest(&(node.name(), &borrower.node)))
        });
        let unused_name = |node: &NodeView| {
            let seed = |loan| names::digest(&(self.uid(), &borrower.node, &test.name, loan));
            let mut all = (0..MAX_LOANS).map(|loan| names::join(node.name(), &format!("partner-{}", seed(loan))));
            all.find(|name| fleet.requests.get(name).is_none())
        };
        let offers = nodes.into_iter().filter(|(_, node)| is_available(node));
        let offers: Vec<_> = offers.filter_map(|(_, node)| Some((unused_name(node)?, node))).take(wanted).collect();
        let Some((name, node)) = offers.first().filter(|_| offers.len() == wanted) else { return DONE };
        let spec = ValidationRequestSpec {
            nodes: vec![NodeName { name: node.name().into() }],
            policy: policy.name.clone(),
            tests: vec![test.name.clone()],
            partner_of: Some(borrower),
            ..ValidationRequestSpec::default()
        };
        let mut request = ValidationRequest::new(name, spec);
        request.owner_references_mut().extend(self.object.owner_ref(&()));
        self.then(act(Effect::Request(Write::Create(Arc::new(request)))))
    }

    /// For a borrowed node: whether it has begun its part, or `borrower` may still call on it.
    pub(super) fn is_needed_by(&self, borrower: &Member, candidate: &Candidate) -> bool {
        let has_begun = self.status.nodes[candidate.index].tests.iter().any(|run| run.launch.is_some());
        let theirs = self.world.fleet.requests.get(&borrower.request).and_then(|request| request.node(&borrower.node));
        let run = theirs.filter(|it| !it.verdict.is_final()).and_then(|it| it.run_of(self.status.tests.first()?));
        let is_calling = |members: &[Member]| members.contains(&self.member(candidate));
        has_begun
            || run.is_some_and(|run| {
                run.verdict == Verdict::Pending || run.batch().is_some_and(|it| is_calling(&it.members))
            })
    }

    /// Whether a repaired node that has passed should stay isolated for now, as a partner for nodes that are still
    /// suspected. In a busy fleet a job would take it at once, and the suspects would find no other.
    pub(super) fn lends_node(&mut self, candidate: &Candidate<'a>) -> bool {
        let is_wanted = |test: &&&Test| test.nodes > 1 && self.is_wanted_as_partner(candidate, test);
        let may_lend = self.is_handoff() && candidate.gpu.is_none() && candidate.policy.borrows_partners();
        let Some(test) = candidate.tests.iter().filter(|_| may_lend).find(is_wanted) else { return false };
        let own = &self.status.nodes[candidate.index];
        let one_launch = || test.timeout.after(candidate.policy.spec.validation.start_timeout.after(self.world.now));
        let deadline = own.deadline.filter(|_| reason_of(own) == Reason::Lending).unwrap_or_else(one_launch);
        let message =
            format!("every test passed; it is a partner in test {} for nodes that failed it together", test.name);
        self.show(candidate.index, &Reason::Lending.because(message), deadline);
        !self.world.reached(deadline)
    }

    fn is_wanted_as_partner(&self, candidate: &Candidate, test: &Test) -> bool {
        let (fleet, name) = (self.world.fleet, candidate.node.name());
        let is_lent = |node: &str| fleet.requests_awaiting(node).any(|request| request.spec.partner_of.is_some());
        let mut entrants = self.entrants(candidate, test);
        entrants.dedup_by_key(|it| it.member.clone());
        let unserved = entrants.iter().filter(|it| it.is_suspect() && self.loans_to(&it.member) == 0);
        let spare = entrants.iter().filter(|it| reason_of(it.result) == Reason::Lending && !is_lent(&it.member.node));
        let is_needed = spare.filter(|it| it.member.node.as_str() < name).count() < unserved.count();
        // Its own pass is still only in the draft, the first time that this is asked.
        let own_pass = self.status.nodes[candidate.index].run_of(&test.name).and_then(|run| run.ended_at);
        let loans = fleet.requests.group(&groups::on_node(name)).filter(|it| it.spec.partner_of.is_some());
        let has_failed_since = loans
            .filter_map(|it| it.node(name)?.run_of(&test.name))
            .any(|it| it.failures > 0 && it.ended_at > own_pass);
        is_lent(name) || (is_needed && !has_failed_since)
    }
}
