//! One node of a request: when its tests may start, what voids them, and what a pass lifts.

use std::{collections::BTreeSet, ops::ControlFlow::Continue, sync::Arc};

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use sickbay_api::{
    Period, Quarantine,
    quarantine::{DriverUpgrade, Phase, QuarantineStatus},
    validation_request::{CleanSince, ValidationRequestSpec, Verdict},
};

use super::{
    Request,
    candidate::Candidate,
    clean::{self, Blame, Past, Unclean},
    reason_of,
};
use crate::{
    effect::{DONE, Effect, Event, Flow, NodeEdit, act, write_health},
    fleet::groups,
    gpu_operator::upgrade,
    isolation::left_behind,
    readiness,
    reason::Reason,
    restored,
    trigger::Assessment,
};

/// A request may reach us a moment before its new node does.
const NODE_GRACE: Period = Period::seconds(10);

impl<'a> Request<'a> {
    pub(super) fn advance_node(&mut self, index: usize) -> Flow {
        if self.status.nodes[index].verdict.is_final() {
            return DONE;
        }
        let Some(candidate) = self.candidate(index) else { return DONE };
        let is_preemptible = self.object.spec.is_preemptible();
        if let Some(cause) = is_preemptible.then(|| self.cause_to_give_way(&candidate)).flatten() {
            self.give_way(index, &cause);
            return DONE;
        }
        if self.status.nodes[index].verdict == Verdict::Pending {
            let has_started =
                if is_preemptible { self.start_at_once(&candidate)? } else { self.await_start(&candidate)? };
            if !has_started {
                return DONE;
            }
        }
        if !self.void_if_overtaken(&candidate) && self.run_tests(&candidate)? {
            self.conclude_pass(&candidate)?;
        }
        DONE
    }

    /// `None` if the node cannot be validated at all, or not yet.
    fn candidate(&mut self, index: usize) -> Option<Candidate<'a>> {
        let fleet = self.world.fleet;
        let name = self.status.nodes[index].name.clone();
        let session = fleet.sessions_on(&name).find(|session| session.is_isolating()).map(Arc::as_ref);
        let awaited = session.and_then(|session| session.status.as_ref()?.validation.as_ref());
        let is_awaited = awaited.is_some_and(|handoff| handoff.request == self.object.name_any());
        let node = fleet.nodes.get(&name);
        let why = match (node, fleet.policy(&self.status.policy)) {
            _ if self.is_handoff() && !is_awaited => Reason::Abandoned.because("its session no longer waits for it"),
            _ if restored::is_copy(self.object.as_ref()) => {
                Reason::Restored.because("restored from a backup, so it does not run again")
            }
            (None, _) if !self.world.reached(NODE_GRACE.after(self.created_at())) => return None,
            (None, _) => Reason::NodeNotFound.because(format!("there is no node named {name}")),
            (_, Err(why)) => why,
            _ if self.status.policy.is_empty() && !self.is_handoff() => Reason::PolicyMissing.because(format!(
                "no HealthPolicy selects the first node. To name one: sickbay validate {name} --policy NAME"
            )),
            (Some(node), Ok(policy)) => {
                match self.status.tests.iter().map(|name| policy.test(name).ok_or(name)).collect() {
                    Err(name) => {
                        Reason::UnknownTest.because(format!("HealthPolicy {} has no test named {name}", policy.name))
                    }
                    Ok(tests) => {
                        let assessment = Assessment::of(self.world, policy, node);
                        let gpu = session.filter(|_| is_awaited).and_then(|session| session.scope()?.gpu.as_ref());
                        return Some(Candidate { index, node, policy, tests, session, gpu, assessment });
                    }
                }
            }
        };
        self.conclude(index, Verdict::NotRun, why);
        None
    }

    fn created_at(&self) -> Timestamp {
        self.object.creation_timestamp().map_or(self.world.now, |time| time.0)
    }

    pub(super) fn check_clean(&self, candidate: &Candidate) -> Result<CleanSince, Unclean> {
        let faults = candidate.session_status().map_or(&[][..], |status| &status.faults);
        let since = candidate.session.and_then(Quarantine::creation_timestamp).map_or(self.created_at(), |time| time.0);
        let report = clean::check(
            self.world,
            candidate.node,
            &candidate.assessment,
            &Past { faults, since, gpu: candidate.gpu },
        )?;
        Ok(CleanSince {
            since: self.world.now,
            node_uid: candidate.node.uid().unwrap_or_default(),
            boot_id: report.boot_id.clone(),
            last_sequence: report.last_sequence,
        })
    }

    /// Whether the node has become ready, settled and had its turn.
    fn await_start(&mut self, candidate: &Candidate<'a>) -> Flow<bool> {
        let validation = &candidate.policy.spec.validation;
        let index = candidate.index;
        let is_in_repair = |status: &QuarantineStatus| status.disrupting && status.phase != Phase::Validating;
        if !self.is_handoff() && candidate.session_status().is_some_and(is_in_repair) {
            self.status.nodes[index].clean = None;
            self.wait(index, Reason::Queued.because("a session is repairing the node"), validation.queue_timeout);
            return Continue(false);
        }
        if reason_of(&self.status.nodes[index]) == Reason::NotPickedUp {
            let deadline = validation.settle.after(validation.ready_timeout.after(self.world.now));
            self.show(index, &Reason::Checking.because("checking that the node is ready for its tests"), deadline);
        }
        let obstacle = match self.check_clean(candidate) {
            Err(unclean) => {
                self.status.nodes[index].clean = None;
                Some(unclean)
            }
            Ok(clean) => {
                let is_unbroken = |earlier: &CleanSince| {
                    (&earlier.node_uid, &earlier.boot_id) == (&clean.node_uid, &clean.boot_id)
                        && candidate.assessment.fault_after(earlier.last_sequence).is_none()
                };
                let clean = self.status.nodes[index].clean.take().filter(is_unbroken).unwrap_or(clean);
                let settled_at = validation.settle.after(clean.since);
                self.status.nodes[index].clean = Some(clean);
                let waiting =
                    |reason: Reason, message: String| Unclean { why: reason.because(message), blame: Blame::Nobody };
                let settling = (!self.world.reached(settled_at))
                    .then(|| waiting(Reason::Settling, format!("the node must stay clean for {}", validation.settle)));
                let mut gate = validation.scheduling_gate.taints.iter().filter(|listed| listed.remove);
                // A pass could not lift that taint, and nothing would later.
                let unready = gate.find(|listed| readiness::wants(self.world.fleet, candidate.node, &listed.taint));
                let unready = unready.map(|it| {
                    waiting(Reason::ReadinessRuleNotMet, format!("a readiness rule still wants {}", it.taint))
                });
                settling
                    .or(unready)
                    .or(self.missing_gpus(candidate)?.map(|message| waiting(Reason::GPUsNotAllocatable, message)))
            }
        };
        if let Some(Unclean { why, blame }) = obstacle {
            // One deadline for every reason, or a node that flaps between them would wait for ever.
            let own = &self.status.nodes[index];
            let running = own.deadline.filter(|_| reason_of(own) != Reason::Queued);
            let deadline =
                running.unwrap_or_else(|| validation.settle.after(validation.ready_timeout.after(self.world.now)));
            self.show(index, &why, deadline);
            if blame == Blame::Node || self.world.ran_out(deadline, validation.ready_timeout) {
                self.conclude(index, if blame == Blame::Nobody { Verdict::NotRun } else { Verdict::Failed }, why);
            }
            return Continue(false);
        }
        if let Some(message) = self.queue_ahead(candidate) {
            self.wait(index, Reason::Queued.because(message), validation.queue_timeout);
            return Continue(false);
        }
        self.status.nodes[index].verdict = Verdict::Running;
        self.status.nodes[index].had_fault = candidate.session.is_some_and(groups::is_for_fault);
        self.status.nodes[index].one_gpu = candidate.gpu.is_some();
        Continue(true)
    }

    /// Idle tests count against their own cap, and never keep another request waiting for a slot.
    pub(super) fn queue_ahead(&self, candidate: &Candidate) -> Option<String> {
        let (fleet, policy) = (self.world.fleet, candidate.policy);
        let others = fleet.requests.group(groups::TESTING).chain(fleet.late_writes.unseen_requests());
        let others = others.filter(|other| other.metadata.uid != self.object.metadata.uid);
        let all = others.filter_map(|other| Some((&other.spec, other.status.as_ref()?)));
        let all: Vec<_> = all.chain([(&self.object.spec, &self.status)]).collect();
        let testing = |counts: &dyn Fn(&ValidationRequestSpec) -> bool| -> BTreeSet<&str> {
            let nodes = all.iter().filter(|(spec, _)| counts(spec)).flat_map(|(_, status)| &status.nodes);
            nodes.filter(|node| node.verdict == Verdict::Running).map(|node| node.name.as_str()).collect()
        };
        if testing(&|_| true).contains(candidate.node.name()) {
            return Some("another request is testing the node".into());
        }
        let (cap, used) = match self.object.spec.idle {
            true => {
                (policy.idle_cap(fleet.policy_size(&policy.name)), testing(&|it| it.idle && it.policy == policy.name))
            }
            false => (policy.spec.validation.max_concurrent as usize, testing(&|it| !it.is_preemptible())),
        };
        (!candidate.tests.is_empty() && used.len() >= cap).then(|| format!("maxConcurrent ({cap}) is reached"))
    }

    /// Ends the validation if the node is no longer the one that it began on.
    fn void_if_overtaken(&mut self, candidate: &Candidate) -> bool {
        let Some(clean) = self.status.nodes[candidate.index].clean.clone() else {
            let why = Reason::StatusEdited.because("the status no longer says what was being tested");
            self.conclude(candidate.index, Verdict::NotRun, why);
            return true;
        };
        let report = self.world.fleet.health_of(candidate.node).and_then(|health| health.status.as_ref());
        let (verdict, reason, message) = if let Some(fault) = candidate.assessment.fault_after(clean.last_sequence) {
            (Verdict::Failed, Reason::NewFault, format!("a new fault voided the validation: {}", fault.finding))
        } else if candidate.node.uid() != Some(clean.node_uid) {
            (Verdict::NotRun, Reason::NodeReplaced, "the node was deleted and made again".into())
        } else if report.is_some_and(|report| report.boot_id != clean.boot_id) {
            (Verdict::NotRun, Reason::NodeRebooted, "the node rebooted during the tests".into())
        } else {
            return false;
        };
        // A fault opens a session of its own, and is no failure of a test that happened to be running.
        match self.object.spec.is_preemptible() {
            true => self.give_way(candidate.index, &message),
            false => self.conclude(candidate.index, verdict, reason.because(message)),
        }
        true
    }

    /// A request that stands alone asks for the proof that a session would, and then lifts the gate itself.
    fn conclude_pass(&mut self, candidate: &Candidate<'a>) -> Flow {
        let index = candidate.index;
        if self.lends_node(candidate) {
            return DONE;
        }
        if !self.is_handoff() && !self.object.spec.is_preemptible() {
            let timeout = candidate.policy.spec.validation.report_timeout;
            if let Err(unclean) = self.fresh_proof(candidate)? {
                let why = Reason::AwaitingReport.because(format!("the tests passed, but {}", unclean.why.message));
                self.wait(index, why, timeout);
                if unclean.blame == Blame::Node {
                    self.conclude(index, Verdict::Failed, unclean.why);
                }
                return DONE;
            }
            self.lift_gate(candidate)?;
        }
        let message =
            if candidate.tests.is_empty() { "the node is clean; no test was asked for" } else { "every test passed" };
        self.conclude(index, Verdict::Passed, Reason::Passed.because(message));
        DONE
    }

    fn fresh_proof(&mut self, candidate: &Candidate) -> Flow<Result<CleanSince, Unclean>> {
        let silence =
            Unclean { why: Reason::AwaitingReport.because("the agent has not reported since"), blame: Blame::Nobody };
        // There is one slot for such a request, and a session that is waiting on it goes first.
        let is_taken = candidate.session_status().and_then(|status| status.validation.as_ref()?.passed_at).is_some();
        let Some(health) = self.world.fleet.health_of(candidate.node).filter(|_| !is_taken) else {
            return Continue(Err(silence));
        };
        let token = self.uid();
        self.then(write_health(health, |spec| spec.report_request = Some(token.into())))?;
        Continue(health.current_report().ok_or(silence).and_then(|_| self.check_clean(candidate)))
    }

    fn lift_gate(&mut self, candidate: &Candidate) -> Flow {
        let mut edit = NodeEdit::default();
        edit.open_gate(&candidate.policy.spec.validation.scheduling_gate, candidate.node);
        // What a lost session has left waits for the next one, which may be taking it over at this moment.
        let left = || left_behind::find(self.world.fleet, candidate.node).map(|record| record.isolation);
        if let Some(isolation) = candidate.session_status().and_then(|status| status.isolation.clone()).or_else(left) {
            edit.remove_taints.retain(|taint| !isolation.taints.iter().any(|held| held.taint.same_slot(taint)));
            edit.cordon = edit.cordon.filter(|_| isolation.cordon.is_none());
        }
        upgrade::give_back(&mut edit, candidate.node, &DriverUpgrade::default());
        let Some(patch) = edit.patch(candidate.node, readiness::keeps(self.world.fleet, candidate.node)) else {
            return DONE;
        };
        let message = format!("ValidationRequest {} passed, and lifted the scheduling gate", self.object.name_any());
        let event = Event::normal(candidate.node.object_ref(&()), "Validated", message);
        self.then(act(Effect::Node(patch).with(event)))
    }
}
