//! What a look at Slurm leads to, in each stage of a repair. No I/O.

use std::time::Duration;

use sickbay_api::text::printable;
use sickbay_detect::NodeState;
use sickbay_slurm::{Change, Node, Owner, Phase, RETRY};

use super::{Effect, Facts, Next, Progress, Rebooter, Repairer, shows};
use crate::{
    slurm::{
        limit::{Limit, Turn},
        record::{Record, Repair, Stage, call_for_a_person, dismiss, fatal, has_active_fault},
    },
    state::State,
};

const LOOK_WHILE_CONTESTED: Duration = Duration::from_secs(1);
/// An agent that has died with its claim written never gives way.
const CONTEST_LASTS: Duration = Duration::from_secs(30);
/// After a fault of the whole fleet nearly every node waits for a place, and each look lists them all. So the larger
/// the fleet, the longer a waiting node pauses, and together they make at most 20 looks a second.
const PAUSE_FOR_EACH_NODE: Duration = Duration::from_millis(50);
const BLIND: &str = "not every source came back, as `sickbay check` shows";
const LOST_RECORD: &str = "the agent has no record of this repair, so --state-dir may not outlive a reboot";

impl Repairer {
    pub(super) fn decide(&mut self, own: &Node, all: &[Node], state: &mut State, facts: &Facts<'_>) -> Next {
        let Some(repair) = state.slurm.repair.clone() else { return adopt(own, &mut state.slurm) };
        if let Stage::Rebooting { .. } = repair.stage
            && let Some(next) = self.call_off_reboot(own, state, facts)
        {
            return next;
        }
        if own.owner() == Owner::SomeoneElse {
            let waiting = Next::Wait(format!("the node is out for someone else's reason, which stays: {}", own.reason));
            return self.stand_back(&repair, waiting);
        }
        match &repair.stage {
            Stage::Pending => self.ask_to_drain(own, all, &repair, facts),
            Stage::Draining => self.start_attempt(own, all, &repair, state, facts),
            Stage::Rebooting { .. } => self.reboot(own, &repair, state, facts),
            Stage::Settling => self.settle(own, &repair, state, facts),
            Stage::Testing { faults_through, .. } => self.test(own, &repair, *faults_through, state, facts),
            Stage::Resuming { faults_through, .. } => self.resume(own, &repair, *faults_through, state, facts),
            Stage::Held { why, shown_through } => self.hold(own, &repair, why, *shown_through, state),
        }
    }

    /// Whoever has the node may be working on it, so tests stop, and an earlier pass no longer counts.
    fn stand_back(&mut self, repair: &Repair, meanwhile: Next) -> Next {
        self.waiting_since = None;
        if matches!(repair.stage, Stage::Testing { .. } | Stage::Resuming { .. }) {
            Next::Enter(Stage::Settling)
        } else {
            meanwhile
        }
    }

    fn ask_to_drain(&mut self, own: &Node, all: &[Node], repair: &Repair, facts: &Facts<'_>) -> Next {
        match own.owner() {
            Owner::Sickbay(Phase::Drained | Phase::Retrying, _) => return Next::Enter(Stage::Draining),
            Owner::Sickbay(Phase::Held, _) => return Next::Enter(Stage::held("was already held")),
            // The attempts were in that record, so going on could reboot the node for ever.
            Owner::Sickbay(phase, _) if phase != Phase::Claiming => return Next::Enter(Stage::held(LOST_RECORD)),
            _ => {}
        }
        // A node that is down takes nothing more from the fleet, and undraining it would leave our reason behind.
        let turn = match (own.has("down"), own.phase()) {
            (true, None) => Turn::Claim,
            (true, Some(_)) => Turn::Go,
            (false, _) => self.turn(&Limit::on_nodes_out(facts.config.max_out), own, all, facts),
        };
        match turn {
            Turn::Claim | Turn::Contested => Next::Show(Phase::Claiming, repair.trouble()),
            Turn::Go => Next::Enter(Stage::Draining),
            Turn::Full if own.phase().is_some() => Next::Change(Change::Undrain),
            Turn::Full => {
                let pause = PAUSE_FOR_EACH_NODE.saturating_mul(all.len().try_into().unwrap_or(u32::MAX));
                self.next_look = self.next_look.max(Some(facts.now.monotonic + pause));
                let (limit, cause) = (facts.config.max_out, &repair.cause);
                Next::Wait(format!("the node stays in service, since slurm.maxOut ({limit}) is used up: {cause}"))
            }
        }
    }

    fn start_attempt(
        &mut self,
        own: &Node,
        all: &[Node],
        repair: &Repair,
        state: &mut State,
        facts: &Facts<'_>,
    ) -> Next {
        let show = |phase, what: &str| Next::Show(phase, format!("{}{what}", repair.trouble()));
        let needs_reboot = repair.needs_reboot(&state.node);
        if own.phase().is_none() || !own.has_no_jobs() {
            return show(Phase::Draining, "");
        }
        if own.is_set_aside() || own.is_due_to_reboot() {
            return show(Phase::Waiting, "; someone else has reserved the node, or is rebooting it");
        }
        if let Some(error) = facts.disk_error {
            return show(Phase::Waiting, &format!("; no attempt can be counted: {error}"));
        }
        if needs_reboot && facts.is_gathering {
            self.awaits_evidence = true;
            return show(Phase::Draining, "");
        }
        if needs_reboot && facts.rebooter == Rebooter::Person {
            return show(Phase::NeedsReboot, ". Reboot it, and it is tested and resumed");
        }
        let stage =
            match needs_reboot.then(|| self.turn(&Limit::on_reboots(facts.config.max_rebooting), own, all, facts)) {
                None => Stage::Settling,
                Some(Turn::Go) => Stage::Rebooting { boot_id: state.node.boot_id.clone() },
                Some(Turn::Claim | Turn::Contested) => return show(Phase::Reserving, ""),
                Some(Turn::Full) => return show(Phase::Waiting, "; slurm.maxRebooting is used up"),
            };
        state.slurm.attempts.push(facts.now.wall);
        Next::Enter(stage)
    }

    fn turn(&mut self, limit: &Limit, own: &Node, all: &[Node], facts: &Facts<'_>) -> Turn {
        match limit.turn(own, all) {
            Turn::Contested if self.has_waited(CONTEST_LASTS, facts) => Turn::Full,
            Turn::Contested => {
                self.next_look = Some(facts.now.monotonic + LOOK_WHILE_CONTESTED.min(facts.config.interval));
                Turn::Contested
            }
            turn => {
                self.waiting_since = None;
                turn
            }
        }
    }

    /// What to do instead, if the reboot must not go ahead.
    fn call_off_reboot(&mut self, own: &Node, state: &mut State, facts: &Facts<'_>) -> Option<Next> {
        let is_ours = own.phase().is_some_and(Phase::is_disrupted);
        let is_unwanted = !is_ours || own.is_set_aside() || call_for_a_person(&state.node).is_some();
        if self.progress == Progress::MayReboot {
            let cannot_start = !own.has_no_jobs() || own.is_due_to_reboot() || facts.disk_error.is_some();
            return (is_unwanted || cannot_start).then(|| {
                state.slurm.attempts.pop();
                Next::Enter(Stage::Draining)
            });
        }
        let failure = match &self.progress {
            Progress::RebootFailed(why) => Some(format!("cannot reboot: {why}")),
            _ => self.has_waited(facts.config.timeout, facts).then(|| "its reboot did not come".into()),
        };
        let is_queued = facts.rebooter == Rebooter::Slurm && own.has("reboot_requested");
        if is_queued && (is_unwanted || failure.is_some()) {
            return Some(Next::Change(Change::CancelReboot));
        }
        // Standing back would restart the deadline, and a shutdown that may be under way must not be asked for twice.
        let is_taken = own.owner() == Owner::SomeoneElse;
        let waiting = is_taken.then(|| Next::Wait(format!("someone else has taken the node: {}", own.reason)));
        failure.map(|why| Next::Enter(Stage::held(why))).or(waiting)
    }

    fn reboot(&self, own: &Node, repair: &Repair, state: &State, facts: &Facts<'_>) -> Next {
        let detail = attempt(repair, state, facts);
        match self.progress == Progress::MayReboot && shows(own, &Phase::Rebooting.reason(&detail)) {
            true => Next::Reboot,
            false => Next::Show(Phase::Rebooting, detail),
        }
    }

    fn settle(&mut self, own: &Node, repair: &Repair, state: &State, facts: &Facts<'_>) -> Next {
        if let Some(next) = self.until_free(own, repair, state, facts) {
            return next;
        }
        let Facts { config, now, .. } = facts;
        if self.clean_since.is_some_and(|since| since + config.settle <= now.monotonic) {
            let NodeState { boot_id, ledger, .. } = &state.node;
            return Next::Enter(Stage::Testing { boot_id: boot_id.clone(), faults_through: ledger.last_sequence });
        }
        match self.has_waited(config.timeout + config.settle, facts) {
            true => Next::Enter(Stage::held(BLIND)),
            false => Next::Show(Phase::Testing, attempt(repair, state, facts)),
        }
    }

    /// What comes first, unless the node is drained for its tests and nothing else is going on there.
    fn until_free(&mut self, own: &Node, repair: &Repair, state: &State, facts: &Facts<'_>) -> Option<Next> {
        let detail = attempt(repair, state, facts);
        if own.is_set_aside() || own.is_due_to_reboot() || !own.has_no_jobs() {
            let waiting = Next::Show(Phase::Testing, format!("{detail}; waits until Slurm has the node idle"));
            return Some(self.stand_back(repair, waiting));
        }
        (!shows(own, &Phase::Testing.reason(&detail))).then_some(Next::Show(Phase::Testing, detail))
    }

    fn test(&mut self, own: &Node, repair: &Repair, faults_through: u64, state: &State, facts: &Facts<'_>) -> Next {
        if let Some(next) = self.until_free(own, repair, state, facts) {
            return next;
        }
        let is_overdue = matches!(self.progress, Progress::Passed(_)) && self.has_waited(facts.config.timeout, facts);
        match self.progress {
            Progress::Passed(round) if self.clean_since.is_some() && facts.round_read >= Some(round) => {
                Next::Enter(Stage::Resuming { boot_id: state.node.boot_id.clone(), faults_through })
            }
            Progress::Passed(_) if is_overdue => Next::Enter(Stage::held(format!("passed its tests, but {BLIND}"))),
            Progress::Passed(_) => Next::Wait("the tests have passed; waiting for a clean look at the node".into()),
            Progress::TestsRunning => Next::Wait("running the tests".into()),
            // After a restart, a pass must be of a node that has been seen clean before it too.
            _ if self.clean_since.is_none() => Next::Enter(Stage::Settling),
            // A test may crash the node, and the next boot must know that one was running.
            _ if facts.disk_error.is_some() => Next::Wait("the tests wait until the state can be saved".into()),
            _ => {
                self.progress = Progress::TestsRunning;
                self.effects.push(Effect::RunTests(facts.config.tests.clone()));
                Next::Wait("running the tests".into())
            }
        }
    }

    fn resume(&mut self, own: &Node, repair: &Repair, through: u64, state: &mut State, facts: &Facts<'_>) -> Next {
        if !own.is_out() {
            return self.close("it has passed its tests", through, state);
        }
        if self.progress != Progress::MayResume || self.clean_since.is_none() {
            return Next::Enter(Stage::Settling);
        }
        self.until_free(own, repair, state, facts).unwrap_or_else(|| {
            match self.has_waited(facts.config.timeout, facts) {
                true => Next::Enter(Stage::held("passed its tests, but Slurm refuses to resume it")),
                false => Next::Change(Change::Resume),
            }
        })
    }

    fn hold(&mut self, own: &Node, repair: &Repair, why: &str, shown: Option<u64>, state: &mut State) -> Next {
        if own.phase() == Some(Phase::Retrying) {
            dismiss(&mut state.node.ledger, shown.unwrap_or(0));
            if call_for_a_person(&state.node).is_none() {
                let repair = Repair::new(Stage::Draining, repair.cause.clone());
                state.slurm = Record { attempts: Vec::new(), repair: Some(repair) };
                self.say("a person has asked for the repair to start over".into());
                return Next::LookAgain;
            }
        }
        let is_released = self.progress == Progress::HoldShown && !own.is_out() && !has_active_fault(&state.node);
        if let Some(through) = shown.filter(|_| is_released) {
            return self.close("a person has resumed it", through, state);
        }
        let retry = format!("scontrol update NodeName={} State=DRAIN Reason='{RETRY}'", own.name);
        let detail = format!("{why}: {}. Fix it, then: {retry}", printable(&repair.trouble(), 250));
        if shows(own, &Phase::Held.reason(&detail))
            && !own.is_due_to_reboot()
            && let Some(Repair { stage: Stage::Held { shown_through, .. }, .. }) = &mut state.slurm.repair
        {
            self.progress = Progress::HoldShown;
            *shown_through = Some(fatal(&state.node.ledger).map(|fault| fault.sequence).max().unwrap_or(0));
        }
        Next::Show(Phase::Held, detail)
    }

    fn close(&mut self, why: &str, faults_through: u64, state: &mut State) -> Next {
        dismiss(&mut state.node.ledger, faults_through);
        state.slurm.repair = None;
        self.say(format!("the node is back in service: {why}"));
        Next::LookAgain
    }

    fn has_waited(&mut self, limit: Duration, facts: &Facts<'_>) -> bool {
        *self.waiting_since.get_or_insert(facts.now.monotonic) + limit <= facts.now.monotonic
    }
}

/// Holds a node that has our reason although no repair is on record. Nothing says that it was ever tested.
fn adopt(own: &Node, record: &mut Record) -> Next {
    let Owner::Sickbay(phase, detail) = own.owner() else { return Next::Nothing };
    let why = if phase == Phase::Held { "was already held" } else { LOST_RECORD };
    let cause = detail.split(". Fix it, then: ").next().unwrap_or_default().into();
    record.repair = Some(Repair::new(Stage::held(why), cause));
    Next::LookAgain
}

fn attempt(repair: &Repair, state: &State, facts: &Facts<'_>) -> String {
    format!("attempt {} of {}: {}", state.slurm.attempts.len(), facts.config.max_attempts, repair.trouble())
}
