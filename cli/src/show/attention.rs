//! How `status` and `explain` show the attention list, a storm and the suspects.

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};
use sickbay_api::{HealthPolicy, Quarantine, policy::Incident, text::some_of};
use sickbay_core::{
    attention::{Entry, Level, grouped},
    fleet::Fleet,
    reason::Reason,
    reports::{
        advice::{Advice, advise_on, advise_on_storm, advise_on_suspect},
        storm::InCommon,
    },
};

use crate::screen::{Screen, Tone, between, count, or_dash};

pub fn tone(entry: &Entry) -> Tone {
    match entry.level {
        Level::Person => Tone::Bad,
        Level::Warning => Tone::Warning,
        Level::Note | Level::Silenced => Tone::Plain,
    }
}

/// One row for all the nodes of which the same is true, so that a storm pushes nothing off the screen. A wide table has
/// one for each node.
pub fn show_table(screen: &mut Screen, entries: &[Entry], is_wide: bool) {
    if entries.is_empty() {
        return;
    }
    screen.heading("Wants attention");
    let row = |it: &Entry, more: [String; 2]| {
        let shared = [it.level.as_str(), it.concern.summary(), &it.concern.reason()].map(String::from);
        (tone(it), shared.into_iter().chain([or_dash(&it.cause)]).chain(more).collect())
    };
    if is_wide {
        let rows = entries.iter().map(|it| row(it, [it.node.into(), it.detail.clone()]));
        return screen.table("", "LEVEL,WHAT,REASON,CAUSE,NODE,DETAIL", rows);
    }
    let rows = grouped(entries).into_iter().filter_map(|group| {
        let nodes: Vec<_> = group.iter().map(|entry| entry.node).collect();
        Some(row(group.first()?, [nodes.len().to_string(), some_of(&nodes, 4)]))
    });
    screen.list("LEVEL,WHAT,REASON,CAUSE,COUNT,NODES", rows.collect::<Vec<_>>().into_iter(), false);
}

pub fn to_json(entries: &[Entry]) -> Vec<Value> {
    let one = |it: &Entry| {
        json!({
            "node": it.node, "policy": it.policy, "level": it.level, "kind": it.concern.kind(),
            "reason": it.concern.reason(), "cause": it.cause, "message": it.detail,
            "faultyInService": it.concern.is_faulty_in_service(), "session": it.session.map(ResourceExt::name_any),
            "next": advise_on(it),
        })
    };
    entries.iter().map(one).collect()
}

pub fn show_advice(screen: &mut Screen, advice: Vec<Advice>) {
    screen.table("  ", "", advice.into_iter().map(|it| (Tone::Plain, vec![it.command, format!("# {}", it.why)])));
}

pub fn storm_of(policy: &HealthPolicy) -> Option<&Incident> {
    policy.status.as_ref()?.incident.as_ref()
}

/// When the storm ends that the session waits for. Its own deadline is only when it would call for a person.
pub fn storm_end(fleet: &Fleet, session: &Quarantine) -> Option<Timestamp> {
    let storm = storm_of(fleet.policies.get(session.policy())?).filter(|_| Reason::of(session) == Reason::Storm)?;
    Some(storm.cools_down_at)
}

pub fn show_storm(screen: &mut Screen, fleet: &Fleet, policy: &HealthPolicy, now: Timestamp) {
    let (name, Some(storm)) = (policy.name_any(), storm_of(policy)) else { return };
    let (nodes, rest) = (count(storm.nodes, "node"), between(now, storm.cools_down_at));
    screen.gap();
    screen.say(
        Tone::Bad,
        format!("{name}: a storm of {} on {nodes} holds back drains and repairs for {rest} more", storm.cause),
    );
    screen.line("  Each node that joins makes it last longer. After it, drains and repairs may start.");
    let shared = InCommon::of(fleet, &name, storm).phrases();
    if shared.is_empty() {
        screen.line("  Its nodes are not known to share a driver, a kernel or a label.");
    }
    shared.iter().for_each(|phrase| screen.line(format!("  In common: {phrase}")));
    show_advice(screen, advise_on_storm(&storm.cause));
    screen.gap();
}

pub fn storm_json(fleet: &Fleet, policy: &HealthPolicy) -> Option<Value> {
    let (name, storm) = (policy.name_any(), storm_of(policy)?);
    Some(json!({
        "policy": name, "cause": storm.cause, "nodes": storm.nodes, "startedAt": storm.started_at,
        "endsAt": storm.cools_down_at, "inCommon": InCommon::of(fleet, &name, storm), "next": advise_on_storm(&storm.cause),
    }))
}

pub fn show_suspects(screen: &mut Screen, policy: &HealthPolicy) {
    let name = policy.name_any();
    for suspect in policy.status.iter().flat_map(|status| &status.suspects) {
        screen.gap();
        screen.say(
            Tone::Bad,
            format!("{name}: {suspect} ({}), so the nodes that depend on it wait", some_of(&suspect.nodes, 5)),
        );
        show_advice(screen, advise_on_suspect(&name, suspect.kind));
        screen.gap();
    }
}
