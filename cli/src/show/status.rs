//! `sickbay status`: the fleet at a glance.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};
use sickbay_api::{
    HealthPolicy, Quarantine,
    quarantine::{HeldBy, Phase},
    text::{printable, some_of},
};
use sickbay_core::{
    attention::{Clock, Concern, Entry, cause_of, list},
    fleet::{
        Fleet,
        groups::{OPEN, is_for_fault},
    },
    reason::Reason,
    reports::advice::advise,
};

use super::{Page, attention, rollout};
use crate::{
    lookup::{condition, is_read, opened_at, silence, status_of},
    screen::{Screen, Tone, between, count, or_dash},
};

const MAX_DETAIL: usize = 100;

/// With `is_narrowed`, the fleet holds only the selected nodes, and other nodes' sessions are left out.
pub fn page(fleet: &Fleet, now: Timestamp, is_narrowed: bool, is_wide: bool) -> Page {
    let is_shown = |node: &str| !is_narrowed || fleet.nodes.get(node).is_some();
    let mut entries = list(fleet, now, Clock::Agents);
    entries.retain(|entry| is_shown(entry.node));
    let nodes_where = |test: fn(&Entry) -> bool| -> BTreeSet<_> {
        entries.iter().filter(|entry| test(entry)).map(|entry| entry.node).collect()
    };
    let needy = nodes_where(|entry| entry.needs_person()).len();
    let in_service = nodes_where(|entry| entry.concern.is_faulty_in_service()).len();
    let mut sessions: Vec<_> = fleet.sessions.group(OPEN).map(AsRef::as_ref).collect();
    sessions.retain(|session: &&Quarantine| is_shown(&session.spec.node_name));
    put_gravest_first(&mut sessions, &entries);
    let covered = fleet.nodes.all().filter(|node| fleet.policy_of(node.name()).is_some()).count();
    let silenced: Vec<_> =
        fleet.nodes.all().filter_map(|it| Some((it.name(), silence(fleet, it.name(), now)?))).collect();
    let governing = || fleet.policies.all().filter(|it| !is_narrowed || fleet.policy_size(&it.name_any()) > 0);
    let has_suspects = governing().flat_map(|policy| &policy.status).any(|status| !status.suspects.is_empty());

    let mut screen = Screen::default();
    let isolated = sessions.iter().filter(|session| session.isolates_node()).count();
    let lone_gpus = sessions.iter().filter(|session| session.isolates_gpu()).count();
    let gpus = if lone_gpus == 0 { String::new() } else { format!(", {} out alone", count(lone_gpus, "GPU")) };
    let verb = if needy == 1 { "needs" } else { "need" };
    let faulty = if in_service == 0 { String::new() } else { format!(", {in_service} faulty in service") };
    screen.say(
        if needy == 0 { Tone::Strong } else { Tone::Bad },
        format!(
            "{} under a policy, {isolated} quarantined{gpus}, {needy} {verb} a person{faulty}",
            count(covered, "node")
        ),
    );
    show_policies(&mut screen, fleet, now);
    if !silenced.is_empty() {
        let nodes = silenced.iter().map(|(node, silence)| format!("{node} (for {})", between(now, silence.until)));
        screen.line(format!("Silenced: {}", some_of(&nodes.collect::<Vec<_>>(), 5)));
    }
    for policy in governing() {
        attention::show_storm(&mut screen, fleet, policy, now);
        attention::show_suspects(&mut screen, policy);
    }
    let has_halted_rollout = rollout::show_unfinished(&mut screen, fleet);
    attention::show_table(&mut screen, &entries, is_wide);
    show_sessions(&mut screen, fleet, &sessions, now, is_wide);
    if let Some(first) = entries.first().filter(|entry| entry.is_pressing()) {
        screen.gap();
        screen.line(format!("Next: sickbay explain {}", first.node));
    }

    let policies =
        fleet.policies.all().map(|it| json!({"name": it.name_any(), "mode": it.spec.mode, "status": it.status}));
    let data = json!({
        "nodes": covered, "quarantined": isolated, "quarantinedGPUs": lone_gpus,
        "needPerson": needy, "faultyInService": in_service,
        "silentAgents": nodes_where(|entry| entry.concern == Concern::AgentSilent),
        "silenced": silenced.iter().map(|(node, it)| json!({"node": node, "silence": it})).collect::<Vec<_>>(),
        "policies": policies.collect::<Vec<_>>(),
        "storms": governing().filter_map(|policy| attention::storm_json(fleet, policy)).collect::<Vec<_>>(),
        "rollouts": rollout::unfinished(fleet).map(rollout::to_json).collect::<Vec<_>>(),
        "attention": attention::to_json(&entries),
        "sessions": sessions.iter().map(|session| summary(session)).collect::<Vec<_>>(),
    });
    Page { screen, data, needs_person: needy > 0 || has_suspects || has_halted_rollout }
}

/// Those on the attention list keep its order. The rest follow by cause, the rarest first, and planned work comes last.
fn put_gravest_first(sessions: &mut [&Quarantine], entries: &[Entry]) {
    let listed = entries.iter().filter_map(|entry| entry.session);
    let places: HashMap<_, _> = listed.enumerate().map(|(place, session)| (session.name_any(), place)).collect();
    let mut sizes = HashMap::<_, usize>::new();
    sessions.iter().for_each(|session| *sizes.entry(cause_of(session)).or_default() += 1);
    sessions.sort_by_cached_key(|session| {
        let (place, cause) = (places.get(&session.name_any()).copied(), cause_of(session));
        (place.unwrap_or(usize::MAX), !is_for_fault(session), sizes.get(&cause).copied(), cause, opened_at(session))
    });
}

fn show_policies(screen: &mut Screen, fleet: &Fleet, now: Timestamp) {
    screen.gap();
    if fleet.policies.all().next().is_none() {
        screen.say(Tone::Warning, "There is no HealthPolicy, so no fault is acted on.");
    } else {
        let titles = "POLICY,MODE,NODES,QUARANTINED,DISRUPTED,PENDING,HELD";
        screen.table("", titles, fleet.policies.all().map(|policy| policy_row(policy)));
    }
    screen.gap();
    fleet.policies.all().flat_map(|policy| remarks(policy, now)).for_each(|(tone, text)| screen.say(tone, text));
}

fn show_sessions(screen: &mut Screen, fleet: &Fleet, sessions: &[&Quarantine], now: Timestamp, is_wide: bool) {
    let (observed, acting): (Vec<_>, Vec<_>) = sessions.iter().partition(|it| Reason::of(it) == Reason::Observing);
    if !acting.is_empty() {
        screen.heading("Sessions");
        let more = if is_wide { "SESSION,POLICY,DEADLINE," } else { "" };
        let titles = format!("NODE,PHASE,REASON,AGE,CAUSE,HELD BY,{more}DETAIL");
        screen.list(&titles, acting.iter().map(|it: &&Quarantine| row(fleet, it, now, is_wide)), is_wide);
    }
    if !observed.is_empty() {
        screen.heading("Only observed");
        let row = |it: &&Quarantine| {
            (Tone::Plain, vec![it.spec.node_name.clone(), between(opened_at(it), now), status_of(it).message])
        };
        screen.list("NODE,AGE,WHAT WOULD HAVE HAPPENED", observed.iter().map(row), is_wide);
    }
}

pub fn summary(session: &Quarantine) -> Value {
    let status = status_of(session);
    json!({
        "name": session.name_any(), "node": session.spec.node_name, "policy": session.policy(),
        "cause": cause_of(session), "openedFor": session.cause(),
        "phase": status.phase, "reason": status.reason, "message": status.message,
        "openedAt": opened_at(session), "deadline": status.deadline, "needsPerson": session.needs_person(),
        "heldBy": held_by(session), "scope": session.extent(), "next": advise(session),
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
    let pause = condition(policy, "Paused", "True").map(|it| {
        let (since, why) = (between(it.last_transition_time.0, now), or_dash(&it.message));
        format!("{name}: paused for {since}: {why}. To go on: sickbay resume")
    });
    let unread = format!("{name}: the controller has not read the latest edit. See: sickbay doctor");
    let remarks = [
        (Tone::Bad, (!is_read(policy)).then_some(unread)),
        (Tone::Bad, condition(policy, "Valid", "False").map(|it| format!("{name}: invalid: {}", it.message))),
        (Tone::Warning, pause),
        (Tone::Warning, condition(policy, "Warning", "True").map(|it| format!("{name}: {}", it.message))),
    ];
    remarks.into_iter().filter_map(|(tone, text)| Some((tone, text?))).collect()
}

fn row(fleet: &Fleet, session: &Quarantine, now: Timestamp, is_wide: bool) -> (Tone, Vec<String>) {
    let status = status_of(session);
    let tone = match status.phase {
        _ if session.needs_person() => Tone::Bad,
        Phase::Pending | Phase::Waiting => Tone::Warning,
        _ => Tone::Plain,
    };
    let (node, age) = (session.spec.node_name.clone(), between(opened_at(session), now));
    let mut cells = vec![node, status.phase.to_string(), status.reason, age, cause_of(session)];
    cells.push(or_dash(if session.isolates_gpu() { "GPU taint" } else { held_by(session).map_or("", HeldBy::as_str) }));
    if is_wide {
        let deadline = attention::storm_end(fleet, session).or(status.deadline);
        let deadline = deadline.filter(|time| now < *time).map(|time| format!("in {}", between(now, time)));
        cells.extend([session.name_any(), or_dash(session.policy()), or_dash(deadline.unwrap_or_default())]);
    }
    cells.push(if is_wide { status.message } else { printable(&status.message, MAX_DETAIL) });
    (tone, cells)
}
