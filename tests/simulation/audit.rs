//! The invariants, checked at every write and repair against what really happened, not what the controller believes.

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
use serde_json::json;
use sickbay_api::{
    NodeHealth, NodeRollout, Quarantine,
    keys::{PAUSED_FOR_RESET, QUARANTINE_TAINT, SESSION_ANNOTATION},
    order::Order,
    policy::{IsolationMode, RepairAction},
    quarantine::{Attempt, Extent, Outcome, Phase},
    validation_request::RequestPhase,
};
use sickbay_core::{
    effect::{Effect, Write},
    objects::{NodeView, PodView},
    reason::Reason,
};

use crate::{
    dra::gpu_at,
    misfortune::{FOREIGN_TAINT, Misfortune},
    one_gpu::narrowed_to,
    scenario::{CLIENT_LABEL, MAX_ATTEMPTS},
    server::open_sessions,
    truth::CalledOff,
    world::{Site, World},
};

pub type Verdict<T = ()> = Result<T, String>;

/// A pod that has been terminating for so long counts as drained: the policy's two minutes, less the controller's skew.
const STUCK: Duration = Duration::from_secs(79);

pub fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

pub fn has_taint(node: &NodeView, key: &str) -> bool {
    node.spec.taints.iter().any(|taint| taint.key == key)
}

/// Whether the node has the cordon and the label that the guard protects.
pub fn is_guarded(node: &NodeView) -> bool {
    node.is_marked_held() && node.spec.unschedulable
}

/// What a write replaces.
pub enum Before {
    Node(Arc<NodeView>),
    Session(Arc<Quarantine>),
    Health(Arc<NodeHealth>),
    Rollout(Arc<NodeRollout>),
    Other,
}

impl World {
    pub fn before(&self, action: &Effect) -> Before {
        let found = match action {
            Effect::Node(patch) => self.server.nodes.get(patch.node().name()).cloned().map(Before::Node),
            Effect::Session(Write::Status(new)) | Effect::Dispatch(new, _) => {
                self.server.sessions.get(new.metadata.name.as_ref().unwrap()).cloned().map(Before::Session)
            }
            Effect::Health(Write::Replace(new)) => {
                self.server.healths.get(&new.name_any()).cloned().map(Before::Health)
            }
            Effect::Rollout(Write::Status(new)) => {
                self.server.rollouts.get(&new.name_any()).cloned().map(Before::Rollout)
            }
            _ => None,
        };
        found.unwrap_or(Before::Other)
    }

    /// For a write of the controller's that has landed.
    pub fn audit(&mut self, action: &Effect, before: Before) -> Verdict {
        match (action, before) {
            (Effect::Node(patch), Before::Node(before)) => {
                self.tell(|| format!("node {}: {}", before.name(), patch.body()["spec"]));
                self.audit_node(&before)
            }
            (Effect::Session(Write::Status(new)) | Effect::Dispatch(new, _), Before::Session(before)) => {
                let status = new.status.as_ref().unwrap();
                self.tell(|| {
                    format!("session {}: {} {}: {}", new.name_any(), status.phase, status.reason, status.message)
                });
                self.audit_session(&before, new)?;
                self.audit_restraint(&before, new)?;
                self.audit_scope(&before, new)?;
                self.audit_replacement(&before, new)?;
                self.audit_limits()
            }
            (Effect::Request(Write::Status(new)), _) => {
                let status = new.status.as_ref().unwrap();
                self.tell(|| format!("request {}: {} {}", new.name_any(), status.phase, status.nodes[0].message));
                if status.phase == RequestPhase::Succeeded && new.owner_references().is_empty() {
                    self.count("others' requests passed");
                } else if status.phase == RequestPhase::Succeeded
                    && (!self.scenario.has_test || new.spec.policy.is_empty())
                {
                    let index = self.index_of(&new.spec.nodes[0].name);
                    self.note_pass(index, new.uid().unwrap());
                }
                Ok(())
            }
            (Effect::Health(Write::Replace(new)), Before::Health(before)) => {
                self.tell(|| format!("health {}: {}", new.name_any(), json!(new.spec)));
                self.audit_acknowledgement(&before, new)
            }
            (Effect::Rollout(Write::Status(new)), Before::Rollout(before)) => self.audit_rollout(&before, new),
            (Effect::Policy(Write::Status(new)), _) => {
                self.tell(|| format!("policy: {}", json!(new.status)));
                Ok(())
            }
            (Effect::Session(Write::Patch(session, patch)), _) => {
                self.tell(|| format!("session {} is patched: {patch}", session.name_any()));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn audit_node(&mut self, before: &NodeView) -> Verdict {
        let (name, index) = (before.name(), self.index_of(before.name()));
        let after = self.server.nodes.get(name).unwrap();
        let lifts = |key| has_taint(before, key) && !has_taint(after, key);
        let (untaints, uncordons) = (lifts(QUARANTINE_TAINT), before.spec.unschedulable && !after.spec.unschedulable);
        let is_unprotected = |node: &NodeView| node.is_marked_held() && !node.spec.unschedulable;
        require(!is_unprotected(after) || is_unprotected(before), || {
            format!("2: the guard would refuse this write of {name}")
        })?;
        let is_unselected = self.copies.open_or_lost(&self.server, name).any(|it| it.policy().is_empty());
        let unguards = before.is_marked_held() && !after.is_marked_held() && !has_taint(after, QUARANTINE_TAINT);
        let is_by_cordon = self.scenario.isolation != IsolationMode::Taint;
        let needs_no_taint = self.scenario.needs_no_taint() && !is_unselected;
        let is_not_being_replaced = self.check_not_being_replaced(index);
        let Site { truth, machine, .. } = &mut self.sites[index];
        let called_off = truth.called_off.take();
        let opens_gate = untaints && self.scenario.has_gate;
        let takes_theirs = (untaints && truth.has_their_taint && !opens_gate) || (uncordons && truth.has_their_cordon);
        // Where ours was left behind and taken off, or went with a Node that has been made again, one that is just like
        // it cannot be told from ours.
        let is_adopted = open_sessions(&self.server, name).flat_map(|it| &it.status).any(|it| it.progress.adopted);
        let takes_theirs = takes_theirs && !truth.may_be_left_isolated() && !(is_adopted && truth.health_was_lost);
        require(has_taint(before, FOREIGN_TAINT) == has_taint(after, FOREIGN_TAINT) && !takes_theirs, || {
            format!("4: someone else's taint or cordon on {name} was changed")
        })?;
        let session = self.copies.open_or_lost(&self.server, name).find(|it| {
            it.is_isolating() && it.status.as_ref().map(|status| &status.node_uid) == before.metadata.uid.as_ref()
        });
        let taints = !has_taint(before, QUARANTINE_TAINT) && has_taint(after, QUARANTINE_TAINT);
        let isolates = taints || (after.spec.unschedulable && !before.spec.unschedulable);
        truth.has_their_taint &= !untaints;
        let is_left_behind =
            truth.may_be_left_isolated() && !open_sessions(&self.server, name).any(|it| it.is_isolating());
        if opens_gate && !uncordons && (!truth.is_touched || is_left_behind) {
            // Someone's request lifts a taint that no session holds.
            return Ok(());
        }
        truth.is_touched |= isolates || after.annotations().contains_key(SESSION_ANNOTATION);
        require(!isolates || session.is_some() || truth.may_be_left_isolated(), || {
            format!("4: {name} was isolated with no record of it")
        })?;
        require(!(taints && needs_no_taint), || format!("{name} was tainted although its cordon is guarded"))?;
        // A taint that stood in for the guard may go once the guard is back.
        let drops_taint = untaints && self.scenario.retains_taints && !(is_by_cordon && is_guarded(after));
        if !(uncordons || unguards || drops_taint) {
            return Ok(());
        }
        let has_no_holder =
            truth.may_be_left_isolated() && !open_sessions(&self.server, name).any(|it| it.isolates_node());
        if has_no_holder && !uncordons && !drops_taint && !before.spec.unschedulable {
            // Someone has taken off what a lost session left, and the guard's label follows. The next session may by now
            // hold one GPU, which does not hold the node.
            return Ok(());
        }
        if is_by_cordon && uncordons {
            *self.counts.entry("guarded cordons lifted").or_default() += 1;
        }
        let session = session.ok_or_else(|| format!("2: {name} lost its isolation with no session"))?;
        let is_in_repair = machine.is_shutting_down || machine.agent.reset.is_some();
        require(!is_in_repair || truth.health_was_lost, || format!("5: {name} was released in mid-repair"))?;
        is_not_being_replaced?;
        let status = session.status.as_ref().unwrap();
        if status.steps_aside {
            let is_untouched = status.repairs.is_empty() && status.faults.is_empty() && !status.progress.adopted;
            return require(session.spec.reboot && is_untouched, || format!("3: {name} stepped aside in mid-work"));
        }
        if called_off == Some(CalledOff::SteppingAside) && status.repairs.is_empty() {
            return Ok(());
        }
        if truth.excused.contains(session.metadata.uid.as_ref().unwrap()) {
            self.count("releases by a person");
            return Ok(());
        }
        let request = session.status.as_ref().and_then(|status| status.validation.as_ref()?.request_uid.as_ref());
        let voided = if let Some(CalledOff::Proof { request_uid }) = &called_off { Some(request_uid) } else { None };
        let request = request.or(voided);
        let is_proved = truth.passes.iter().any(|pass| Some(&pass.request_uid) == request && pass.is_confirmed);
        self.count("releases on proof");
        require(is_proved, || format!("3: {name} was released without proof"))
    }

    fn audit_session(&mut self, before: &Quarantine, new: &Quarantine) -> Verdict {
        let (name, status) = (&new.spec.node_name, new.status.as_ref().unwrap());
        let index = self.index_of(name);
        let Site { truth, pods, machine, .. } = &mut self.sites[index];
        if status.phase == Phase::Draining && (before.phase() != Phase::Draining || before.extent() != new.extent()) {
            truth.seen_pods = pods.all().filter_map(|pod| pod.uid()).collect();
        }
        require(before.is_open(), || format!("7: the closed session of {name} was written"))?;
        require(!status.reason.is_empty(), || format!("9: the session of {name} shows no reason"))?;
        if let Some(was) = before.status.as_ref().filter(|was| was.release.is_some() && status.release.is_none()) {
            let request_uid = was.validation.as_ref().and_then(|handoff| handoff.request_uid.clone());
            truth.called_off = request_uid.map(|request_uid| CalledOff::Proof { request_uid });
        }
        if before.status.as_ref().is_some_and(|was| was.steps_aside) && !status.steps_aside {
            truth.called_off = new.is_isolating().then_some(CalledOff::SteppingAside);
        }
        let is_for_fault = new.spec.origin.is_some();
        let is_admitted = new.is_isolating() && !before.is_isolating();
        let is_copy = truth.copies.contains(new.metadata.uid.as_ref().unwrap());
        // A session that takes over marks finds its node out of service already.
        if is_admitted && !status.progress.adopted {
            require(!is_copy, || format!("16: a restored session took {name} out of service"))?;
        }
        if is_admitted && is_for_fault && !status.progress.adopted {
            require(truth.reported > truth.settled || (truth.may_replay && truth.reported > 0), || {
                format!("6: {name} was isolated with no new fault")
            })?;
        }
        let is_excused = truth.excused.contains(new.metadata.uid.as_ref().unwrap());
        if status.release.is_some() && before.status.as_ref().is_none_or(|it| it.release != status.release) {
            let has_dealt = is_for_fault || status.validation.is_some() && !is_excused;
            // The controller may not have seen the latest report yet.
            let is_latest = self.server.healths.get(name).and_then(|it| it.status.as_ref()).map(|it| it.last_sequence)
                == status.release.as_ref().map(|release| release.acknowledges);
            truth.settling = if has_dealt && is_latest { truth.reported } else { truth.settled };
        }
        if new.is_isolating() || (is_for_fault && status.release.is_some() && (is_excused || truth.was_observed)) {
            truth.handled = truth.handled.max(truth.reported);
        }
        // A session that steps aside goes back to Pending.
        truth.is_touched &= new.is_isolating() || !before.is_isolating() || !new.is_open();
        truth.was_handed_over |= Reason::of(new) == Reason::FaultRemains;
        // If a crash did a planned reboot's work, the agent never ran its order, and has nothing to tell after a rollback.
        let is_remembered = |attempt: &Attempt| new.spec.origin.is_some() || truth.repairs.contains(&attempt.id);
        let is_finished = status.outcome == Some(Outcome::Recovered) && status.repairs.iter().any(is_remembered);
        truth.finished.extend(new.uid().filter(|_| is_finished).map(|uid| (uid, machine.faults)));
        if !new.is_open() {
            // A deleted session that gets to close was not lost after all.
            self.copies.lost.retain(|lost| lost.metadata.uid != new.metadata.uid);
        }
        if !new.is_open() && before.is_isolating() {
            truth.is_touched &= Reason::of(new) == Reason::FaultRemains;
            let has_lost_node = matches!(Reason::of(new), Reason::NodeDeleted | Reason::MachineReplaced);
            if !has_lost_node {
                truth.settled = truth.settled.max(truth.settling);
                let is_proved = truth.passes.iter().any(|pass| pass.is_confirmed);
                let is_gone =
                    self.server.nodes.get(name).is_none_or(|it| it.metadata.uid.as_ref() != Some(&status.node_uid));
                require(is_excused || is_proved || is_gone, || {
                    format!("1: the session of {name} ended for no reason")
                })?;
            }
        }
        if is_admitted {
            self.count(if status.progress.adopted { "marks adopted" } else { "isolations" });
        }
        match Reason::of(new) {
            reason if reason == Reason::of(before) => {}
            Reason::FaultRemains => self.count("later faults kept isolated"),
            Reason::NeedsInspection => self.count("faults held for a person"),
            Reason::Restored => self.count("restored sessions examined"),
            Reason::TestSuspect(_) | Reason::StepSuspect(_) => self.count("climbs stopped"),
            Reason::GPULimit => self.count("GPUs over the limit"),
            Reason::AwaitingIdle => self.count("waits for an idle node"),
            Reason::SteppingAside => self.count("places given to a fault"),
            _ => {}
        }
        Ok(())
    }

    fn audit_limits(&self) -> Verdict {
        let isolating = || self.server.sessions.all().filter(|it| it.is_isolating());
        let node_of = |session: &Quarantine| session.status.as_ref().unwrap().node_uid.clone();
        let has_twin = |one: &Arc<Quarantine>| isolating().filter(|other| node_of(other) == node_of(one)).count() > 1;
        require(!isolating().any(has_twin), || "7: two sessions act on one node".into())?;
        let limited = || isolating().filter(|it| !it.policy().is_empty());
        // Between the loss of a session and the adoption of its marks, another node may be given its slot. And
        // maintenance that began under no policy never had one.
        let were_lost = self.sites.iter().any(|site| site.truth.sessions_were_lost || site.truth.health_was_lost)
            || self.scenario.has(Misfortune::PolicyDeleted)
            || self.scenario.has(Misfortune::PolicyRenamed);
        let most_gpus = self.scenario.dra.map_or(0, |dra| dra.max_quarantined_gpus as usize);
        require(limited().filter(|it| it.isolates_gpu()).count() <= most_gpus, || {
            "8: maxQuarantinedGPUs is exceeded".into()
        })?;
        let counted =
            limited().filter(|it| it.isolates_node() && !(were_lost && it.status.as_ref().unwrap().progress.adopted));
        require(counted.count() <= self.scenario.max_quarantined as usize, || "8: maxQuarantined is exceeded".into())?;
        require(limited().filter(|it| it.is_disrupting()).count() <= 1, || "8: maxDisrupted is exceeded".into())
    }

    pub fn check_order(&mut self, index: usize, order: &Order) -> Verdict {
        self.audit_rollout_order(index, order)?;
        require(order.boot_id == self.sites[index].machine.boot_id(), || {
            format!("5: {} ran in another boot", order.id)
        })?;
        let Site { machine, truth, .. } = &self.sites[index];
        let is_paused = |node: &Arc<NodeView>| node.label(CLIENT_LABEL) == Some(PAUSED_FOR_RESET);
        let is_free = self.server.nodes.get(machine.name).is_some_and(is_paused) || truth.health_was_lost;
        require(order.gpus.is_empty() || is_free, || format!("5: {} reset a GPU that its clients hold", order.id))?;
        if machine.refuses(order) {
            return Ok(());
        }
        let only = order.gpus.first().filter(|_| order.alone).map(|address| gpu_at(address));
        require(only.is_none() || order.gpus.len() == 1, || format!("5: {} resets two GPUs alone", order.id))?;
        if only.is_some() && self.sites[index].pods.all().any(|pod| pod.claims().next().is_some()) {
            self.count("resets beside running pods");
        }
        self.check_repair_of(index, &order.id, only)
    }

    /// As a repair of the whole node starts.
    pub fn check_repair(&mut self, index: usize, id: &str) -> Verdict {
        self.check_repair_of(index, id, None)
    }

    /// As a repair of any kind starts. `only` is the GPU, if it disturbs no other.
    fn check_repair_of(&mut self, index: usize, id: &str, only: Option<usize>) -> Verdict {
        let name = self.sites[index].machine.name;
        self.tell(|| format!("{name} starts the repair {id}"));
        let site = &mut self.sites[index];
        let truth = &mut site.truth;
        let has_no_memory = truth.state_was_lost && (truth.health_was_lost || truth.was_rolled_back);
        // A rollback may undo the record of a repair. It is then made again only for a fault that the machine still has,
        // or if it was a power cycle that has brought no new boot, since nothing else shows one.
        let mut attempts = self.server.sessions.all().flat_map(|it| &it.status).flat_map(|it| &it.repairs);
        let is_power_cycle = attempts.any(|it| it.id == id && it.action == RepairAction::PowerCycle);
        let is_still_due =
            site.machine.has_fault() || (is_power_cycle && truth.cycled_in_boot == Some(site.machine.boot));
        let may_repeat = has_no_memory || (truth.was_rolled_back && is_still_due);
        require(!truth.repairs.iter().any(|it| it == id) || may_repeat, || format!("5: {id} ran twice"))?;
        truth.repairs.push(id.into());
        let is_its =
            |session: &&Arc<Quarantine>| session.status.iter().flat_map(|it| &it.repairs).any(|it| it.id == id);
        let session = self.server.sessions.all().find(is_its);
        let node_uid = self.server.nodes.get(name).and_then(|node| node.uid());
        let status = session.and_then(|session| session.status.as_ref());
        if is_power_cycle {
            truth.cycled_in_boot = Some(site.machine.boot);
        }
        if truth.health_was_lost && status.is_none_or(|status| Some(&status.node_uid) != node_uid.as_ref()) {
            // The order was accepted, and then its Node was deleted.
            return Ok(());
        }
        if truth.sessions_were_lost && status.is_none() {
            // The order was on its way when its session was lost. The node still has that session's marks.
            return Ok(());
        }
        // A session that a rollback has brought back may repair a fault that has come since it finished.
        let finished = truth.finished.iter().rfind(|(uid, _)| session.is_some_and(|it| it.uid().as_ref() == Some(uid)));
        let has_cause = finished.is_none_or(|(_, faults)| site.machine.faults > truth.settled.max(*faults));
        require(may_repeat || has_cause, || format!("16: a session that had finished made the repair {id}"))?;
        require(status.is_some_and(|it| it.phase != Phase::Closed), || format!("5: {id} ran outside its session"))?;
        let is_stuck =
            |pod: &PodView| pod.metadata.deletion_timestamp.as_ref().is_some_and(|it| it.0 + STUCK < self.now);
        let is_wide_enough = session.is_none_or(|it| narrowed_to(it).is_none() || narrowed_to(it) == only);
        let is_isolated = truth.is_touched || truth.may_be_left_isolated() || truth.health_was_lost;
        let has_widened = session.is_some_and(|it| it.scope().is_some() && it.extent() == Extent::Node);
        require(is_wide_enough && (is_isolated || !has_widened || only.is_some()), || {
            format!("5: {id} ran on a node that is in service")
        })?;
        let is_in_the_way = |pod: &PodView| only.is_none() || site.driver.gpu_of(pod) == only;
        // The scheduler heeds our taints, so a pod of its own cannot have come since the drain began.
        let was_there = |pod: &PodView| {
            truth.seen_pods.contains(pod.metadata.uid.as_ref().unwrap())
                || (pod.claims().next().is_some() && !truth.was_gpu_exposed)
        };
        let has_stayed = site.pods.all().any(|pod| is_in_the_way(pod) && !is_stuck(pod) && was_there(pod));
        require(!has_stayed, || format!("5: {id} ran on a node that was not drained"))?;
        require(session.is_none_or(|it| !truth.copies.contains(it.metadata.uid.as_ref().unwrap())), || {
            format!("16: a restored session made the repair {id}")
        })?;
        truth.repairs_in_a_row += u32::from(session.is_some_and(|it| it.spec.origin.is_some()));
        require(truth.repairs_in_a_row <= MAX_ATTEMPTS || has_no_memory, || format!("9: {name} was repaired too often"))
    }
}
