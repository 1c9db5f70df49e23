//! `sickbay rollout status`.

use anyhow::Context;
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};
use sickbay_api::{
    NodeRollout,
    rollout::{NodeNote, NodeRolloutStatus, RolloutPhase},
};
use sickbay_core::{fleet::Fleet, reports::advice::word};

use super::Page;
use crate::{
    lookup::status_of,
    screen::{Screen, Tone, between, or_dash},
};

pub fn page(fleet: &Fleet, now: Timestamp, name: Option<&str>) -> anyhow::Result<Page> {
    let mut screen = Screen::default();
    let Some(name) = name else {
        let all = || fleet.rollouts.all().map(AsRef::as_ref);
        match all().count() {
            0 => screen.line("No rollouts."),
            _ => screen.table(
                "",
                "NAME,PHASE,SUCCEEDED,FAILED,SKIPPED,UNDER WAY,REMAINING,AGE,DETAIL",
                all().map(|it| row(now, it)),
            ),
        }
        let data = json!({"rollouts": all().map(to_json).collect::<Vec<_>>()});
        return Ok(Page { screen, data, needs_person: all().any(|it| it.phase() == RolloutPhase::Halted) });
    };
    let rollout = fleet.rollouts.get(name).with_context(|| format!("there is no rollout named {name}"))?;
    let status = rollout.status.clone().unwrap_or_default();
    screen.say(tone(&status), format!("Rollout {name} is {}", totals(&status)));
    screen.line(format!("  {}", message(rollout)));
    if !status.active.is_empty() {
        screen.heading("Under way");
        let rows = status.active.iter().map(|turn| {
            let session = fleet.sessions.get(&turn.session).map(|session| status_of(session));
            let (phase, detail) = session.map_or_else(
                || ("-".into(), "it is in service, and goes next".into()),
                |it| (it.phase.to_string(), it.message),
            );
            (Tone::Plain, vec![turn.place.node.clone(), or_dash(&turn.place.group), phase, detail])
        });
        screen.table("  ", "NODE,GROUP,PHASE,DETAIL", rows);
    }
    show_notes(&mut screen, "Failed", status.failed, &status.failed_nodes);
    show_notes(&mut screen, "Skipped", status.skipped, &status.skipped_nodes);
    let is_halted = status.phase == RolloutPhase::Halted;
    if let Some(NodeNote { node, .. }) = status.failed_nodes.last().filter(|_| is_halted) {
        screen.heading("What to do");
        let (node, name) = (word(node), word(name));
        let advice = [
            (format!("sickbay explain {node}"), "see why it failed, and how to get it back"),
            (format!("sickbay rollout resume {name}"), "once the cause is fixed: go on, with a new canary"),
            (format!("sickbay rollout abort {name}"), "or leave the other nodes as they are"),
        ];
        screen.table("  ", "", advice.map(|(command, why)| (Tone::Plain, vec![command, format!("# {why}")])));
    }
    Ok(Page { screen, data: to_json(rollout), needs_person: is_halted })
}

/// Its phase and its counts.
pub fn totals(status: &NodeRolloutStatus) -> String {
    let NodeRolloutStatus { phase, succeeded, failed, skipped, remaining, active, .. } = status;
    format!(
        "{phase} ({succeeded} succeeded, {failed} failed, {skipped} skipped, {} to go)",
        *remaining as usize + active.len()
    )
}

pub fn unfinished(fleet: &Fleet) -> impl Iterator<Item = &NodeRollout> {
    fleet.rollouts.all().map(AsRef::as_ref).filter(|rollout| !rollout.is_finished())
}

/// A line for each. Returns whether one of them has halted.
pub fn show_unfinished(screen: &mut Screen, fleet: &Fleet) -> bool {
    for rollout in unfinished(fleet) {
        let (name, status) = (rollout.name_any(), rollout.status.clone().unwrap_or_default());
        screen.say(tone(&status), format!("Rollout {name} is {}. See: sickbay rollout status {name}", totals(&status)));
    }
    unfinished(fleet).any(|rollout| rollout.phase() == RolloutPhase::Halted)
}

fn message(rollout: &NodeRollout) -> &str {
    rollout.status.as_ref().map_or("the controller has not looked at it yet", |status| &status.message)
}

fn tone(status: &NodeRolloutStatus) -> Tone {
    match status.phase {
        RolloutPhase::Halted => Tone::Bad,
        _ if status.failed > 0 => Tone::Warning,
        RolloutPhase::Completed => Tone::Good,
        _ => Tone::Plain,
    }
}

fn row(now: Timestamp, rollout: &NodeRollout) -> (Tone, Vec<String>) {
    let status = rollout.status.clone().unwrap_or_default();
    let counts = [status.succeeded, status.failed, status.skipped].map(|count| count.to_string());
    let age = rollout.creation_timestamp().map(|time| between(time.0, now)).unwrap_or_default();
    let rest = [status.active.len().to_string(), status.remaining.to_string(), age, message(rollout).into()];
    (tone(&status), [rollout.name_any(), status.phase.to_string()].into_iter().chain(counts).chain(rest).collect())
}

fn show_notes(screen: &mut Screen, title: &str, all: u32, notes: &[NodeNote]) {
    if notes.is_empty() {
        return;
    }
    screen.heading(if all as usize > notes.len() {
        format!("{title}, the last {} of {all}", notes.len())
    } else {
        title.into()
    });
    screen.table("  ", "", notes.iter().map(|note| (Tone::Plain, vec![note.node.clone(), note.message.clone()])));
}

pub fn to_json(rollout: &NodeRollout) -> Value {
    json!({"name": rollout.name_any(), "spec": rollout.spec, "status": rollout.status})
}
