//! What a person's request covers: only what the session had shown when they made it.
//!
//! No clock is needed to know that. Each write of the status is conditional on the object's version, so the status that
//! is stored when the controller first sees a request is the one that its author could read. The session keeps a summary
//! of it in [`Shown`], which stands still from then until the request has been taken.

use std::collections::BTreeSet;

use kube::ResourceExt;
use sickbay_api::{
    Action, Fault, Quarantine,
    keys::SEEN_ANNOTATION,
    quarantine::{QuarantineStatus, Shown},
};

use super::{
    facts::Facts,
    kind::Kind,
    stage::{Goal, Stage},
    state::Session,
};
use crate::{
    fleet::{Fleet, Target},
    reason::{Reason, quoted},
    trigger::{cause_of_condition, condition_id},
};

/// Whether no reset or reboot fixes it.
pub fn needs_person(fault: &Fault) -> bool {
    fault.finding.fatal && fault.finding.action > Action::Reboot
}

/// The node's unacknowledged faults that need a person, whether or not a rule set takes them. A release acknowledges all
/// faults up to some number, so it would otherwise erase those that no rule set takes.
pub fn unanswered(target: Target<'_>) -> impl Iterator<Item = &Fault> {
    target.health.live_faults().filter(move |it| needs_person(it) && it.sequence > target.health.acknowledged())
}

/// The real faults that the session has recorded, and the fatal ones that it may not have taken in yet.
fn faults_of<'a>(fleet: &'a Fleet, session: &'a Quarantine) -> impl Iterator<Item = &'a Fault> {
    let recorded = session.status.iter().flat_map(|status| &status.faults).filter(|fault| fault.sequence > 0);
    let health = fleet.healths.get(&session.spec.node_name).into_iter();
    let reported = health.flat_map(|health| health.live_faults().filter(|it| it.sequence > health.acknowledged()));
    // Of two records of one fault, the agent's has the later sequence.
    reported.filter(|fault| fault.finding.fatal).chain(recorded)
}

/// The faults on the session's node that no reset or reboot fixes, and that no release has acknowledged.
pub fn faults_needing_person<'a>(fleet: &'a Fleet, session: &'a Quarantine) -> Vec<&'a Fault> {
    let mut faults: Vec<_> = faults_of(fleet, session).filter(|fault| needs_person(fault)).collect();
    faults.sort_by_key(|fault| fault.finding.to_string());
    faults.dedup_by_key(|fault| fault.finding.to_string());
    faults
}

/// The causes of all the faults and Node conditions that a release of the session could dismiss.
pub fn causes_of(fleet: &Fleet, session: &Quarantine) -> BTreeSet<String> {
    let conditions = session.status.iter().flat_map(|status| &status.shown).flat_map(|shown| &shown.conditions);
    let faults = faults_of(fleet, session).map(|fault| quoted(&fault.finding.cause()));
    faults.chain(conditions.map(|id| quoted(cause_of_condition(id)))).collect()
}

fn names_such_faults(reason: &Reason) -> bool {
    matches!(reason, Reason::NeedsPart | Reason::NeedsInspection)
}

fn has_open_request(object: &Quarantine) -> bool {
    object.spec.release.is_some() || object.spec.retry || object.metadata.deletion_timestamp.is_some()
}

/// Brings the summary up to date with the status that is about to be stored.
pub fn record_shown(session: &mut Session, facts: &Facts) {
    let object = facts.target.session;
    if has_open_request(object) || !matches!(session.stage, Stage::Pending(_) | Stage::Isolated(..)) {
        return;
    }
    let (shown, faults) = (&mut session.case.shown, || facts.assessment.unacknowledged());
    shown.sequence =
        faults().chain(unanswered(facts.target)).map(|fault| fault.sequence).fold(shown.sequence, u64::max);
    let is_cause = |fault: &Fault| needs_person(fault) && fault.finding.cause() == object.cause();
    // A fault that no rule set takes is no session's cause, and a session that isolates nothing is never held for it.
    let has_no_other_way =
        matches!(session.stage, Stage::Pending(_)) && facts.kind == Kind::Fault && !faults().any(needs_person);
    if names_such_faults(&session.why.reason) || faults().any(is_cause) || has_no_other_way {
        shown.named = shown.sequence;
    }
    // Without a policy nothing matches, which does not mean that the conditions have gone.
    if facts.policy.is_ok() {
        shown.conditions = facts.assessment.conditions.iter().map(|found| condition_id(found.condition)).collect();
        shown.conditions.extend(facts.assessment.failed_tests.iter().map(|found| found.failure.id()));
    }
}

/// The sequence up to which the present request covers faults.
pub fn covered(facts: &Facts, shown: &Shown) -> u64 {
    // Ending one's own maintenance says nothing about faults, unless the session has since been held for one.
    let mut covered = if facts.kind == Kind::Fault { shown.sequence } else { shown.named };
    // The `sickbay` command says what it read, since a person may take a while to confirm. One that cannot be parsed
    // is ignored.
    if let Some(seen) = facts.target.session.annotations().get(SEEN_ANNOTATION).and_then(|it| it.parse().ok()) {
        covered = covered.min(seen);
    }
    // An acknowledgement takes in all earlier faults, so it has to stop short of one that nobody was told of.
    let unnamed = unanswered(facts.target).filter(|it| it.sequence > shown.named);
    unnamed.map(|fault| fault.sequence.saturating_sub(1)).fold(covered, u64::min)
}

/// Release 0.1 kept no summary, so this works one out from the rest of its `status`.
pub fn reconstruct(session: &mut Session, facts: &Facts, status: &QuarantineStatus) {
    let case = &mut session.case;
    let released = status.release.as_ref().map_or(0, |release| release.acknowledges);
    let sequence = case.faults.iter().map(|fault| fault.sequence).fold(released, u64::max);
    let mut answered = 0;
    if let Stage::Isolated(isolated, _) = &mut session.stage {
        let progress = &mut isolated.progress;
        let is_answered = |fault: &&Fault| {
            progress.goal == Goal::Validation || progress.retry.as_ref().is_some_and(|it| fault.last_seen <= it.at)
        };
        answered = facts.assessment.unacknowledged().filter(is_answered).map(|it| it.sequence).max().unwrap_or(0);
        progress.answered = answered;
    }
    let was_matching = |name: &String| *name == case.rule_set || case.other_rule_sets.contains(name);
    let conditions = facts.assessment.conditions.iter().filter(|found| was_matching(&found.rules.name));
    case.shown = Shown {
        sequence: sequence.max(answered),
        named: if names_such_faults(&session.why.reason) { sequence } else { released }.max(answered),
        conditions: conditions.map(|found| condition_id(found.condition)).collect(),
    };
}
