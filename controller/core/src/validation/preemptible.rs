//! A request that nobody waits for. It starts at once or not at all, and ends as soon as anything else wants its node.

use std::ops::ControlFlow::Continue;

use kube::ResourceExt;
use sickbay_api::{ValidationRequest, validation_request::Verdict};

use super::{
    Request,
    candidate::Candidate,
    reason_of,
    vacancy::{Vacancy, lending_session},
};
use crate::{effect::Flow, reason::Reason};

impl<'a> Request<'a> {
    /// Ends the validation with no verdict.
    pub(super) fn give_way(&mut self, index: usize, cause: &str) {
        self.conclude(index, Verdict::NotRun, Reason::GaveWay.because(format!("gave way, because {cause}")));
    }

    pub(super) fn cause_to_give_way(&self, candidate: &Candidate<'a>) -> Option<String> {
        let (fleet, policy, node) = (self.world.fleet, candidate.policy, candidate.node.name());
        let is_wanted = match &self.object.spec.partner_of {
            Some(borrower) => policy.borrows_partners() && self.is_needed_by(borrower, candidate),
            None => policy.spec.validation.idle.is_some(),
        };
        if !is_wanted {
            return Some("it is no longer needed".into());
        }
        // Of two preemptible requests the older stays.
        let rank = |it: &ValidationRequest| (it.spec.is_preemptible(), it.creation_timestamp(), it.name_any());
        let is_lending = |it: &ValidationRequest| it.node(node).is_some_and(|it| reason_of(it) == Reason::Lending);
        if let Some(other) = fleet.requests_awaiting(node).find(|it| rank(it) < rank(self.object) && !is_lending(it)) {
            return Some(format!("ValidationRequest {} wants the node", other.name_any()));
        }
        let lender = lending_session(fleet, node).filter(|_| self.object.spec.partner_of.is_some());
        Vacancy::new(self.world, policy, &candidate.tests).obstacle(candidate.node, lender)
    }

    /// Whether the tests may start. The node has been in service, so it need not settle.
    pub(super) fn start_at_once(&mut self, candidate: &Candidate<'a>) -> Flow<bool> {
        let (index, validation) = (candidate.index, &candidate.policy.spec.validation);
        if !self.world.fleet.gpu_use.is_synced() {
            self.wait(
                index,
                Reason::PodsUnknown.because("the cluster's pods have not been listed"),
                validation.start_timeout,
            );
            return Continue(false);
        }
        if let Some(lack) = self.missing_gpus(candidate)? {
            self.conclude(index, Verdict::NotRun, Reason::GPUsNotAllocatable.because(lack));
            return Continue(false);
        }
        // A partner is not held to the cap, since the nodes that wait for it may be what fills that.
        let queue = self.queue_ahead(candidate).filter(|_| self.object.spec.idle);
        match (self.check_clean(candidate), queue) {
            (Err(unclean), _) => self.give_way(index, &unclean.why.message),
            (_, Some(queue)) => self.give_way(index, &queue),
            (Ok(clean), None) => {
                let own = &mut self.status.nodes[index];
                (own.verdict, own.clean) = (Verdict::Running, Some(clean));
                return Continue(true);
            }
        }
        Continue(false)
    }
}
