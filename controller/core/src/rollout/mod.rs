//! One NodeRollout: it gives node after node a session, and halts when too many of them fail.
//!
//! A node's turn is stored in the status before its session is made, and that session's name follows from the turn. So
//! neither a crash nor a lost reply reboots a node twice, or leaves one out.

mod next;
mod turn;

use std::sync::Arc;

use kube::{Resource, ResourceExt};
use sickbay_api::{
    NodeRollout, Quarantine,
    conditions::Conditions,
    keys::request_annotations,
    quarantine::QuarantineSpec,
    rollout::{NodeNote, NodeRolloutStatus, RolloutPhase, Turn},
    text::printable,
};
use turn::Ending;

pub use next::places;
pub use turn::is_order_of_turn;

use crate::{
    effect::{Command, DONE, Effect, Event, Flow, Write, act},
    fleet::World,
    reason::{Why, quoted},
    restored,
};

const MAX_NOTES: usize = 100;

pub fn decide(world: &World, name: &str) -> Flow {
    let found = world.fleet.rollouts.get(name).filter(|it| it.metadata.deletion_timestamp.is_none());
    // A later release may have written a phase whose meaning cannot be guessed.
    let Some(object) = found.filter(|it| !it.is_finished() && it.phase() != RolloutPhase::Unknown) else { return DONE };
    if let Some(stamp) = restored::stamp(object.as_ref()) {
        return act(Effect::Rollout(Write::Patch(object.clone(), stamp)));
    }
    let mut rollout = Rollout { world, object, status: object.status.clone().unwrap_or_default() };
    rollout.take_requests();
    rollout.follow_turns();
    let obstacle = rollout.begin_turns();
    rollout.sum_up(obstacle);
    rollout.store()?;
    rollout.open_session()
}

struct Rollout<'a> {
    world: &'a World<'a>,
    object: &'a Arc<NodeRollout>,
    /// The draft.
    status: NodeRolloutStatus,
}

impl Rollout<'_> {
    fn take_requests(&mut self) {
        let (spec, status) = (&self.object.spec, &mut self.status);
        // A resume covers only a halt that its author could see, so one that comes earlier is used up.
        if std::mem::replace(&mut status.resumes_taken, spec.resumes) != spec.resumes
            && status.phase == RolloutPhase::Halted
        {
            (status.phase, status.recent_successes, status.recent_failures) = (RolloutPhase::Running, 0, 0);
        }
        if spec.abort || self.world.fleet.settings.uninstalling || restored::is_copy(self.object.as_ref()) {
            status.phase = RolloutPhase::Aborted;
        }
    }

    fn follow_turns(&mut self) {
        for mut turn in std::mem::take(&mut self.status.active) {
            let is_aborted = self.status.phase == RolloutPhase::Aborted;
            match turn::follow(self.world, self.object, &mut turn) {
                None if is_aborted && !turn.opened => self.skip(&turn.place.node, "the rollout was aborted"),
                None => self.status.active.push(turn),
                Some(Ending::Succeeded) => {
                    self.status.succeeded = self.status.succeeded.saturating_add(1);
                    self.status.recent_successes = self.status.recent_successes.saturating_add(1);
                }
                Some(Ending::Skipped(why)) => self.skip(&turn.place.node, &why),
                Some(Ending::Failed(why)) => self.fail(&turn.place.node, &why),
            }
        }
    }

    fn skip(&mut self, node: &str, why: &str) {
        self.status.skipped = self.status.skipped.saturating_add(1);
        note(&mut self.status.skipped_nodes, node, why);
    }

    fn fail(&mut self, node: &str, why: &str) {
        let was_canary = self.canaries_left() > 0;
        let status = &mut self.status;
        (status.failed, status.recent_failures) =
            (status.failed.saturating_add(1), status.recent_failures.saturating_add(1));
        note(&mut status.failed_nodes, node, why);
        if status.phase == RolloutPhase::Running
            && (was_canary || status.recent_failures >= self.object.spec.max_failures)
        {
            let failure = match (was_canary, status.recent_failures) {
                (true, _) => format!("its canary {node} failed"),
                (false, 1) => format!("{node} failed"),
                (false, failures) => format!("{failures} nodes have failed, the last {node}"),
            };
            status.phase = RolloutPhase::Halted;
            status.message = format!("halted, because {failure}: {}", quoted(why));
        }
    }

    fn canaries_left(&self) -> u32 {
        self.object.spec.canaries.saturating_sub(self.status.recent_successes)
    }

    /// `obstacle` is what keeps the next node from being begun.
    fn sum_up(&mut self, obstacle: Option<String>) {
        let message = self.progress(obstacle);
        let (now, status) = (self.world.now, &mut self.status);
        if status.active.is_empty() && status.remaining == 0 && status.phase != RolloutPhase::Aborted {
            status.phase = RolloutPhase::Completed;
            // A node that was deleted or relabelled before its turn has never come up, and has had no reboot either.
            let lost =
                [status.succeeded, status.failed, status.skipped].into_iter().fold(status.total, u32::saturating_sub);
            if lost > 0 {
                status.skipped += lost;
                note(&mut status.skipped_nodes, &format!("({lost} more)"), "deleted or relabelled before their turn");
            }
        }
        let NodeRolloutStatus { succeeded, failed, skipped, remaining, .. } = *status;
        let totals = format!("{succeeded} succeeded, {failed} failed and {skipped} were skipped");
        match status.phase {
            RolloutPhase::Running => status.message = printable(&message, 900),
            RolloutPhase::Completed => status.message = format!("every node has had its turn: {totals}"),
            RolloutPhase::Aborted if restored::is_copy(self.object.as_ref()) => {
                status.message = "restored from a backup, so it does not run again".into();
            }
            RolloutPhase::Aborted => status.message = format!("aborted with {remaining} not begun: {totals}"),
            RolloutPhase::Halted | RolloutPhase::Unknown => {}
        }
        let has_ended = matches!(status.phase, RolloutPhase::Completed | RolloutPhase::Aborted);
        status.finished_at = (has_ended && status.active.is_empty()).then_some(now);
        status.observed_generation = self.object.metadata.generation.unwrap_or_default();
        let is_halted = status.phase == RolloutPhase::Halted;
        status.conditions = Conditions::after(&status.conditions, now)
            .with("NeedsPerson", is_halted, status.phase.as_str(), "")
            .build();
    }

    /// What a running rollout is doing, or waiting for.
    fn progress(&self, obstacle: Option<String>) -> String {
        let Some(first) = self.status.active.first() else { return obstacle.unwrap_or_default() };
        let sessions = || self.status.active.iter().map(|turn| self.world.fleet.sessions.get(&turn.session));
        let is_waiting = |it: &&Arc<Quarantine>| {
            it.status.as_ref().is_some_and(|it| !it.disrupting && (it.resumes || it.deadline.is_some()))
        };
        if let Some(session) =
            sessions().flatten().find(is_waiting).filter(|_| sessions().all(|it| it.is_some_and(|it| is_waiting(&it))))
        {
            return format!("{} waits: {}", session.spec.node_name, Why::of(session).message);
        }
        let group = self.object.spec.group_by.as_ref().map(|key| format!(" in {key}={}", first.place.group));
        let what = if self.canaries_left() > 0 { "trying its canaries" } else { "under way" };
        format!("{what}{}", group.unwrap_or_default())
    }

    fn store(&self) -> Flow {
        if self.object.status.as_ref() == Some(&self.status) {
            return DONE;
        }
        let event =
            (self.object.status.as_ref().map(|status| status.phase) != Some(self.status.phase)).then(|| Event {
                about: self.object.object_ref(&()),
                is_warning: self.status.phase == RolloutPhase::Halted,
                reason: self.status.phase.to_string(),
                message: self.status.message.clone(),
            });
        let written = NodeRollout { status: Some(self.status.clone()), ..NodeRollout::clone(self.object) };
        act(Command { effect: Effect::Rollout(Write::Status(Arc::new(written))), events: event.into_iter().collect() })
    }

    fn open_session(&self) -> Flow {
        let unopened =
            self.status.active.iter().find(|turn| !turn.opened && self.status.phase == RolloutPhase::Running);
        let Some(Turn { place, session, .. }) = unopened else { return DONE };
        let (name, rollout) = (self.object.name_any(), &self.object.spec);
        let reason = if rollout.reason.is_empty() { String::new() } else { format!(": {}", rollout.reason) };
        let spec = QuarantineSpec {
            node_name: place.node.clone(),
            reason: printable(&format!("rollout {name}{reason}"), 1_000),
            reboot: true,
            job: rollout.job.clone(),
            rollout: Some(name),
            ..QuarantineSpec::default()
        };
        // It has no owner, since deleting the rollout would then release a node that has failed.
        let mut session = Quarantine::new(session, spec);
        let [by, _] = request_annotations("open");
        session.annotations_mut().extend(self.object.annotations().get(&by).map(|user| (by.clone(), user.clone())));
        act(Effect::Session(Write::Create(Arc::new(session))))
    }
}

fn note(notes: &mut Vec<NodeNote>, node: &str, message: &str) {
    notes.drain(..(notes.len() + 1).saturating_sub(MAX_NOTES));
    notes.push(NodeNote { node: node.into(), message: quoted(message) });
}
