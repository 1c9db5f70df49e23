//! Schedules in which a rollout runs, and a person resumes, aborts or deletes it.

use std::{collections::BTreeSet, sync::Arc};

use sickbay_api::{
    NodeRollout, Quarantine,
    order::Order,
    rollout::{NodeRolloutSpec, RolloutPhase},
};
use sickbay_tests::yaml;

use crate::{
    audit::{Verdict, require},
    dice::Dice,
    misfortune::Misfortune,
    scenario::{Ladder, Scenario},
    server::Custom,
    world::World,
};

/// Seeds from here on have a rollout.
pub const FIRST_SEED: u64 = 2 * crate::cloud::FIRST_SEED;
pub const NAME: &str = "ro";

/// What has really happened in the rollout.
#[derive(Default)]
pub struct Record {
    /// The nodes that a session of it has rebooted.
    rebooted: BTreeSet<&'static str>,
    was_resumed: bool,
}

impl Scenario {
    /// The same, on three nodes with a test, and with few faults so that the rollout gets somewhere.
    pub fn with_rollout(mut self, dice: &mut Dice) -> Self {
        use Misfortune::{
            FailingTest, Fault, FaultSpreads, Hang, PodsFinish, PodsScheduled, RolloutAborted, RolloutResumed,
            RuleDeleted,
        };
        let keeps_faults = dice.one_in(3);
        self.misfortunes.retain(|(it, _)| {
            ![PodsScheduled, PodsFinish, FaultSpreads, RuleDeleted].contains(it) && (keeps_faults || *it != Fault)
        });
        self.misfortunes.extend([(dice.pick(&[FailingTest, FailingTest, Hang]), 2), (RolloutResumed, 1)]);
        self.misfortunes.extend(dice.one_in(4).then_some((RolloutAborted, 1)));
        Self {
            has_rollout: true,
            nodes: 3,
            has_test: true,
            max_quarantined: 3,
            ladder: Ladder::Reboot,
            dra: None,
            ..self
        }
    }
}

fn is_of_rollout(session: &Quarantine) -> bool {
    session.spec.rollout.is_some()
}

impl World {
    pub fn start_rollout(&mut self) {
        let (canaries, failures) = (self.dice.below(2), 1 + self.dice.below(2));
        let spec = format!(
            "{{nodeSelector: {{matchLabels: {{gpu: 'true'}}}}, canaries: {canaries}, maxFailures: {failures}}}"
        );
        let spec: NodeRolloutSpec = serde_json::from_value(yaml(&spec)).unwrap();
        self.server.rollouts.create(NodeRollout::new(NAME, spec), self.now).unwrap();
    }

    fn edit_rollout(&mut self, edit: impl FnOnce(&mut NodeRolloutSpec)) {
        self.server.rollouts.edit(NAME, |stored| {
            let mut edited = stored.clone();
            edit(&mut edited.spec);
            stored.set_spec(&edited);
        });
    }

    /// As `sickbay rollout resume` does. Returns whether it had halted.
    pub fn resume_rollout(&mut self) -> bool {
        let status = self.server.rollouts.get(NAME).and_then(|rollout| rollout.status.clone());
        let Some(halted) = status.filter(|status| status.phase == RolloutPhase::Halted) else { return false };
        self.rollout.was_resumed = true;
        self.edit_rollout(|spec| spec.resumes = halted.resumes_taken + 1);
        true
    }

    pub fn abort_rollout(&mut self) {
        match self.dice.one_in(2) {
            true => self.server.rollouts.delete(NAME),
            false => self.edit_rollout(|spec| spec.abort = true),
        }
        if self.server.rollouts.get(NAME).is_some_and(|it| it.metadata.deletion_timestamp.is_some()) {
            self.server.rollouts.remove(NAME);
        }
    }

    /// As an agent starts an order.
    pub fn audit_rollout_order(&mut self, index: usize, order: &Order) -> Verdict {
        let has_given = |it: &&Arc<Quarantine>| it.status.iter().flat_map(|it| &it.repairs).any(|it| it.id == order.id);
        let Some(session) = self.server.sessions.all().find(has_given).filter(|it| is_of_rollout(it)) else {
            return Ok(());
        };
        let is_retry = session.status.as_ref().is_some_and(|status| status.progress.retried_at.is_some());
        let (name, truth) = (self.sites[index].machine.name, &self.sites[index].truth);
        // After a rollback only the agent remembers, and it tells only of its latest order.
        let is_forgotten = truth.was_rolled_back && (truth.state_was_lost || truth.repairs.len() > 1);
        let is_first = self.rollout.rebooted.insert(name);
        require(is_first || is_retry || is_forgotten, || format!("5: the rollout rebooted {name} twice"))?;
        self.count("reboots of a rollout");

        let were_lost =
            self.sites.iter().any(|it| it.truth.sessions_were_lost) || self.scenario.has(Misfortune::SessionDeleted);
        let Some(rollout) =
            self.server.rollouts.get(NAME).filter(|_| is_first && !were_lost && !self.rollout.was_resumed)
        else {
            return Ok(());
        };
        let others = || self.server.sessions.all().filter(|it| is_of_rollout(it) && it.spec.node_name != name);
        let failed = others().flat_map(|it| &it.status).filter(|status| status.failed_at.is_some()).count();
        // With one slot of maxDisrupted the rollout has one node under way, so it learns of each failure in time.
        let is_unlimited = self.scenario.has(Misfortune::PolicyDeleted) || self.scenario.has(Misfortune::PolicyRenamed);
        let is_skipped =
            rollout.status.as_ref().is_some_and(|it| it.skipped_nodes.iter().any(|note| note.node == name));
        require(failed < rollout.spec.max_failures as usize || is_unlimited || is_skipped, || {
            format!("17: the rollout rebooted {name} after {failed} failures")
        })
    }

    pub fn audit_rollout(&mut self, before: &NodeRollout, new: &NodeRollout) -> Verdict {
        let status = new.status.as_ref().unwrap();
        self.tell(|| {
            format!("rollout: {} {} {:?} {:?}", status.phase, status.message, status.active, status.skipped_nodes)
        });
        require(!before.is_finished(), || "7: a finished rollout was written".into())?;
        require(status.succeeded as usize <= self.rollout.rebooted.len() || self.has_reboots_of_others(), || {
            "3: the rollout counts a node that it never rebooted".into()
        })?;
        let accounted_for = status.succeeded + status.failed + status.skipped + status.remaining;
        require(accounted_for as usize + status.active.len() <= self.sites.len(), || {
            "10: the rollout counts a node twice".into()
        })?;
        match (before.phase(), new.phase()) {
            (RolloutPhase::Running, RolloutPhase::Halted) => self.count("rollouts halted"),
            (RolloutPhase::Halted, RolloutPhase::Running) => {
                require(self.rollout.was_resumed, || "17: the rollout went on unasked".into())?;
                self.count("rollouts resumed");
            }
            (RolloutPhase::Running | RolloutPhase::Halted, RolloutPhase::Aborted) => self.count("rollouts aborted"),
            (RolloutPhase::Running, RolloutPhase::Completed) => self.count("rollouts completed"),
            _ => {}
        }
        Ok(())
    }

    /// A reboot from any cause does a planned one's work, if it comes once that is under way.
    fn has_reboots_of_others(&self) -> bool {
        [Misfortune::Crash, Misfortune::SelfReboot, Misfortune::Hang].iter().any(|it| self.scenario.has(*it))
            || self.sites.iter().any(|site| site.truth.sessions_were_lost || site.truth.health_was_lost)
    }

    /// Once every session has closed.
    pub fn check_rollout_has_ended(&self) -> Verdict {
        let unfinished = self.server.rollouts.get(NAME).filter(|rollout| !rollout.is_finished());
        require(unfinished.is_none(), || format!("9: the rollout never ends: {:?}", unfinished.map(|it| &it.status)))
    }
}
