//! `sickbay status`: the fleet at a glance.

use std::cmp::Reverse;

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};
use sickbay_api::{
    HealthPolicy, Quarantine,
    quarantine::{HeldBy, Phase},
    text::{printable, some_of},
};
use sickbay_core::{
    fleet::{Fleet, groups::OPEN},
    reason::Reason,
    reports::advice::advise,
};

use super::Page;
use crate::{
    lookup::{condition, is_read, opened_at, silence, silent_agents, status_of},
    screen::{Screen, Tone, between, count, or_dash},
};

const MAX_DETAIL: usize = 100;

/// With `is_narrowed`, the fleet holds only the selected nodes, and other nodes' sessions are left out.
pub fn page(fleet: &Fleet, now: Timestamp, is_narrowed: bool, is_wide: bool) -> Page {
    let is_shown = |session: &Quarantine| !is_narrowed || fleet.nodes.get(&session.spec.node_name).is_some();
    let mut sessions: Vec<_> = fleet.sessions.group(OPEN).map(AsRef::as_ref).filter(|it| is_shown(it)).collect();
    sessions.sort_by_key(|session| (Reverse(session.needs_person()), opened_at(session)));
    let (observed, acting): (Vec<_>, Vec<_>) = sessions.iter().partition(|it| Reason::of(it) == Reason::Observing);
    let needy: Vec<_> =
        sessions.iter().filter(|it| it.needs_person() && silence(fleet, &it.spec.node_name, now).is_none()).collect();
    let silent = silent_agents(fleet, now);
    let covered = fleet.nodes.all().filter(|node| fleet.policy_of(node.name()).is_some()).count();
    let silenced: Vec<_> =
        fleet.nodes.all().filter_map(|it| Some((it.name(), silence(fleet, it.name(), now)?))).collect();

    let mut screen = Screen::default();
    let isolated = sessions.iter().filter(|session| session.is_isolating()).count();
    let verb = if needy.len() == 1 { "needs" } else { "need" };
    screen.say(
        if needy.is_empty() { Tone::Strong } else { Tone::Bad },
        format!("{} under a policy, {isolated} quarantined, {} {verb} a person", count(covered, "node"), needy.len()),
    );
    screen.gap();
    if fleet.policies.all().next().is_none() {
        screen.say(Tone::Warning, "There is no HealthPolicy, so no fault is acted on.");
    } else {
        let titles = "POLICY,MODE,NODES,QUARANTINED,DISRUPTED,PENDING,HELD";
        screen.table("", titles, fleet.policies.all().map(|policy| policy_row(policy)));
    }
    screen.gap();
    fleet.policies.all().flat_map(|policy| remarks(policy, now)).for_each(|(tone, text)| screen.say(tone, text));
    if !silent.is_empty() {
        screen.say(Tone::Warning, format!("No report from the agent on {}. See: sickbay doctor", some_of(&silent, 5)));
    }
    if !silenced.is_empty() {
        let nodes = silenced.iter().map(|(node, silence)| format!("{node} (for {})", between(now, silence.until)));
        screen.line(format!("Silenced: {}", some_of(&nodes.collect::<Vec<_>>(), 5)));
    }
    if !acting.is_empty() {
        screen.gap();
        let more = if is_wide { "SESSION,POLICY,DEADLINE," } else { "" };
        let titles = format!("NODE,PHASE,REASON,AGE,CAUSE,HELD BY,{more}DETAIL");
        screen.list(&titles, acting.iter().map(|it: &&Quarantine| row(it, now, is_wide)), is_wide);
    }
    if !observed.is_empty() {
        screen.heading("Only observed");
        let row = |it: &&Quarantine| {
            (Tone::Plain, vec![it.spec.node_name.clone(), between(opened_at(it), now), status_of(it).message])
        };
        screen.list("NODE,AGE,WHAT WOULD HAVE HAPPENED", observed.iter().map(row), is_wide);
    }
    if let Some(first) = needy.first() {
        screen.gap();
        screen.line(format!("Next: sickbay explain {}", first.spec.node_name));
    }

    let policies =
        fleet.policies.all().map(|it| json!({"name": it.name_any(), "mode": it.spec.mode, "status": it.status}));
    let data = json!({
        "nodes": covered, "quarantined": isolated, "needPerson": needy.len(), "silentAgents": silent,
        "silenced": silenced.iter().map(|(node, it)| json!({"node": node, "silence": it})).collect::<Vec<_>>(),
        "policies": policies.collect::<Vec<_>>(),
        "sessions": sessions.iter().map(|session| summary(session)).collect::<Vec<_>>(),
    });
    Page { screen, data, needs_person: !needy.is_empty() }
}

pub fn summary(session: &Quarantine) -> Value {
    let status = status_of(session);
    json!({
        "name": session.name_any(), "node": session.spec.node_name, "policy": session.policy(),
        "cause": session.cause(), "phase": status.phase, "reason": status.reason, "message": status.message,
        "openedAt": opened_at(session), "deadline": status.deadline, "needsPerson": session.needs_person(),
        "heldBy": held_by(session), "next": advise(session),
    })
}

fn held_by(session: &Quarantine) -> Option<HeldBy> {
    Some(session.status.as_ref().filter(|_| session.is_open())?.isolation.as_ref()?.held_by)
}

fn policy_row(policy: &HealthPolicy) -> (Tone, Vec<String>) {
    let status = policy.status.clone().unwrap_or_default();
    let cells = vec![
        policy.name_any(),
        policy.spec.mode.to_string(),
        status.nodes.to_string(),
        format!("{} of {}", status.quarantined, status.max_quarantined),
        format!("{} of {}", status.disrupted, status.max_disrupted),
        status.pending.to_string(),
        status.held.to_string(),
    ];
    (Tone::Plain, cells)
}

fn remarks(policy: &HealthPolicy, now: Timestamp) -> Vec<(Tone, String)> {
    let name = policy.name_any();
    let storm = policy.status.as_ref().and_then(|status| status.incident.as_ref()).map(|storm| {
        let rest = between(now, storm.cools_down_at);
        format!("{name}: a storm of {} on {} nodes stops disruption for {rest} more", storm.cause, storm.nodes)
    });
    let pause = condition(policy, "Paused", "True").map(|it| {
        let (since, why) = (between(it.last_transition_time.0, now), or_dash(&it.message));
        format!("{name}: paused for {since}: {why}. To go on: sickbay resume")
    });
    let unread = format!("{name}: the controller has not read the latest edit. See: sickbay doctor");
    let remarks = [
        (Tone::Bad, (!is_read(policy)).then_some(unread)),
        (Tone::Bad, condition(policy, "Valid", "False").map(|it| format!("{name}: invalid: {}", it.message))),
        (Tone::Bad, storm),
        (Tone::Warning, pause),
        (Tone::Warning, condition(policy, "Warning", "True").map(|it| format!("{name}: {}", it.message))),
    ];
    remarks.into_iter().filter_map(|(tone, text)| Some((tone, text?))).collect()
}

fn row(session: &Quarantine, now: Timestamp, is_wide: bool) -> (Tone, Vec<String>) {
    let status = status_of(session);
    let tone = match status.phase {
        _ if session.needs_person() => Tone::Bad,
        Phase::Pending | Phase::Waiting => Tone::Warning,
        _ => Tone::Plain,
    };
    let (node, age) = (session.spec.node_name.clone(), between(opened_at(session), now));
    let mut cells = vec![node, status.phase.to_string(), status.reason, age, session.cause().into()];
    cells.push(or_dash(held_by(session).map_or("", HeldBy::as_str)));
    if is_wide {
        let deadline = status.deadline.filter(|time| now < *time).map(|time| format!("in {}", between(now, time)));
        cells.extend([session.name_any(), or_dash(session.policy()), or_dash(deadline.unwrap_or_default())]);
    }
    cells.push(if is_wide { status.message } else { printable(&status.message, MAX_DETAIL) });
    (tone, cells)
}
