//! What an open session waits for, and what a person should do about it.

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{HealthPolicy, Quarantine, quarantine::Phase};
use sickbay_core::{
    fleet::Fleet,
    reason::Reason,
    reports::advice::{Advice, goes_on_by_itself},
};

use crate::{
    lookup::status_of,
    screen::{Screen, between},
    show::attention,
};

pub const GOES_ON: &str = "  Nothing: Sickbay goes on by itself.";
const WAITS: &str =
    "  Sickbay waits for something that it does not control, as shown under Now. If that will not pass, fix it.";

pub fn show_present(screen: &mut Screen, fleet: &Fleet, now: Timestamp, session: &Quarantine) {
    let status = status_of(session);
    screen.heading("Now");
    screen.line(format!("  {}", status.message));
    let rest = |time: Option<Timestamp>| time.filter(|time| now < *time).map(|time| between(now, time));
    if let Some(rest) = rest(attention::storm_end(fleet, session)) {
        screen.line(format!("  The storm ends in {rest}, unless more nodes join it."));
    } else if let Some(rest) = rest(status.deadline) {
        // At such a deadline the session only comes to show as Held, and goes on waiting.
        let outlasts_deadline = match (status.phase, Reason::of(session)) {
            (_, Reason::Silenced | Reason::OutsideWindow | Reason::AwaitingReport | Reason::RepairUnderWay) => false,
            (Phase::Pending | Phase::Waiting, _) => true,
            // The session of a deleted node closes.
            (Phase::Releasing, _) => fleet.nodes.get(&session.spec.node_name).is_some(),
            _ => false,
        };
        screen.line(match outlasts_deadline {
            true => format!("  If it still waits in {rest}, it shows as Held."),
            false => format!("  This wait ends in {rest} at the latest."),
        });
    }
}

pub fn show_what_to_do(
    screen: &mut Screen,
    acting: Option<&Quarantine>,
    policy: Option<&HealthPolicy>,
    mut advice: Vec<Advice>,
) {
    // The storm's own lines have just said it.
    let is_in_storm =
        acting.is_some_and(|it| Reason::of(it) == Reason::Storm) && policy.and_then(attention::storm_of).is_some();
    if is_in_storm || (acting.is_none() && advice.is_empty()) {
        return;
    }
    screen.heading("What to do");
    if advice.is_empty() {
        screen.line(if acting.is_some_and(goes_on_by_itself) { GOES_ON } else { WAITS });
    }
    let mut seen = std::collections::HashSet::new();
    advice.retain(|it| seen.insert(it.command.clone()));
    let edits_policy = advice.iter().any(|it| it.edits_policy);
    attention::show_advice(screen, advice);
    let manager = policy.and_then(|it| it.labels().get("app.kubernetes.io/managed-by"));
    if let Some(manager) = manager.filter(|_| edits_policy) {
        screen
            .line(format!("  {manager} manages the policy. Make the change there too, or it is undone or conflicts."));
    }
}
