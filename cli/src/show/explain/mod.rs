//! `sickbay explain`: what is wrong with one node, what has been done, and what to do.

mod outlook;
mod record;

use anyhow::ensure;
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use sickbay_api::{Fault, Quarantine, node_health::SourceState, silence::Silence, validation_request::Verdict};
use sickbay_core::{
    attention::{Clock, Concern, Entry, of_node},
    fleet::Fleet,
    in_acting_order, measurements_of,
    reports::{
        advice::{advise, advise_on},
        held_by,
    },
    tested_at,
};

pub use self::{outlook::GOES_ON, record::show_fault};
use self::{
    outlook::{show_present, show_what_to_do},
    record::{show_failed_tests, show_session},
};
use super::{Page, attention, measurements, pods, status::summary};
use crate::{
    lookup::{is_reporting, opened_at, report, silence, status_of},
    screen::{Screen, Tone, between},
};

const SILENT: &str = "is not quarantined; its agent is silent, so its health is unknown";
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

pub fn page(fleet: &Fleet, now: Timestamp, node: &str) -> anyhow::Result<Page> {
    let open = in_acting_order(fleet, node);
    let latest = fleet.sessions_on(node).max_by_key(|session| opened_at(session));
    let session = open.first().copied().or(latest).map(AsRef::as_ref);
    ensure!(session.is_some() || fleet.nodes.get(node).is_some(), "there is no node named {node}");
    let report = report(fleet, node);
    let silence = silence(fleet, node, now);
    let recorded = session.map(status_of).unwrap_or_default();
    let is_recorded =
        |it: &Fault| recorded.faults.iter().any(|known| known.sequence == it.sequence) && !open.is_empty();
    let reported = report.iter().flat_map(|report| &report.faults);
    let others: Vec<_> = reported.filter(|fault| fault.is_active() && !is_recorded(fault)).collect();
    let inventory = report.map_or(&[][..], |report| &report.inventory);

    let entries = of_node(fleet, node, now, Clock::Agents);
    let acting = open.first().map(|it| it.as_ref());
    let policy = acting.map(Quarantine::policy).or(fleet.policy_of(node)).and_then(|name| fleet.policies.get(name));
    // A storm or a suspect is about the fleet, and is shown here only if it may be what holds this node back.
    let braking = policy.filter(|_| acting.is_some());

    let mut screen = Screen::default();
    let (tone, headline) = headline(fleet, now, node, acting, &entries);
    screen.say(tone, headline);
    screen.gap();
    screen.table("", "", facts(fleet, now, node, silence.as_ref()).map(|cells| (Tone::Plain, cells)));
    // The session's own part of the page says the rest.
    let apart: Vec<_> =
        entries.iter().filter(|it| it.session.is_none() || it.concern == Concern::FaultInMaintenance).collect();
    if !apart.is_empty() {
        screen.heading("Wants attention");
        let row = |it: &&Entry| (attention::tone(it), vec![it.concern.reason().into(), it.detail.clone()]);
        screen.table("  ", "", apart.iter().map(row));
    }
    if !others.is_empty() {
        screen.heading(if open.is_empty() { "Faults that have not cleared" } else { "Other faults" });
        others.iter().for_each(|fault| show_fault(&mut screen, fault, inventory));
    }
    let hits = fleet.healths.get(node).map_or(&[][..], |health| &health.spec.hits);
    pods::show_hits(&mut screen, now, hits);
    let measured = fleet.nodes.get(node).map(|view| measurements_of(fleet, view, now)).unwrap_or_default();
    measurements::show(&mut screen, now, &measured);
    if let Some(session) = session {
        show_session(&mut screen, fleet, now, session);
    }
    for entry in &apart {
        if let Concern::ValidationFailed { request } = &entry.concern {
            fleet
                .requests
                .get(request)
                .into_iter()
                .for_each(|request| show_failed_tests(&mut screen, fleet, request, node));
        }
    }
    if let Some(session) = acting {
        show_present(&mut screen, fleet, now, session);
    }
    let storm = braking.and_then(|policy| attention::storm_json(fleet, policy));
    if let Some(policy) = braking {
        attention::show_storm(&mut screen, fleet, policy, now);
        attention::show_suspects(&mut screen, policy);
    }
    let advice = acting.map(advise).into_iter().chain(apart.iter().map(|entry| advise_on(entry))).flatten().collect();
    show_what_to_do(&mut screen, acting, policy.map(AsRef::as_ref), advice);
    for other in open.iter().skip(1) {
        screen.gap();
        screen.line(format!("Quarantine {} ({}) is open too, and acts next.", other.name_any(), other.cause()));
    }
    let data = json!({
        "node": node, "policy": fleet.policy_of(node), "agentReporting": is_reporting(fleet, node, now),
        "silence": silence, "otherFaults": others, "inventory": inventory, "hits": hits,
        "measurements": measured, "testedAt": fleet.nodes.get(node).and_then(|view| tested_at(view)),
        "session": session.map(summary), "status": session.map(|session| &session.status),
        "ready": fleet.nodes.get(node).and_then(|view| view.condition("Ready")).map(|ready| ready.status.as_str()),
        "attention": attention::to_json(&entries), "storm": storm,
        "suspects": policy.and_then(|it| it.status.as_ref()).map_or(&[][..], |status| &status.suspects),
    });
    let needs_person = open.iter().any(|session| session.needs_person())
        || entries
            .iter()
            .any(|it| it.needs_person() || (it.is_pressing() && matches!(it.concern, Concern::Suspect(_))));
    Ok(Page { screen, data, needs_person })
}

fn headline(fleet: &Fleet, now: Timestamp, node: &str, open: Option<&Quarantine>, entries: &[Entry]) -> (Tone, String) {
    let gravest = entries.iter().min_by_key(|entry| entry.concern.is_blindness());
    let (tone, state) = match (open, gravest) {
        (Some(session), _) => {
            let place = match (session.isolates_node(), session.isolates_gpu()) {
                (true, _) => "is quarantined",
                (_, true) => "has one GPU quarantined",
                _ => "is still in service",
            };
            let state = format!("{} ({})", session.phase(), status_of(session).reason);
            match session.needs_person() {
                true => (Tone::Bad, format!("{place} and needs a person: {state}")),
                false => (Tone::Warning, format!("{place}: {state}")),
            }
        }
        _ if fleet.nodes.get(node).is_none() => (Tone::Warning, "has been deleted".into()),
        (None, Some(entry)) => {
            let state = match entry.concern {
                Concern::NoSession(_) => {
                    format!("is not quarantined, but has a fatal fault ({})", entry.concern.reason())
                }
                Concern::LeftIsolated { .. } => "is isolated, and has no session".into(),
                Concern::ValidationFailed { .. } => "is not quarantined, but has failed its validation".into(),
                Concern::FewerThanPeers | Concern::GpuWithdrawn => {
                    format!("is not quarantined, but {}", entry.concern.summary())
                }
                Concern::AgentSilent => SILENT.into(),
                _ => "is not quarantined; not all of it is watched, so its health is unknown".into(),
            };
            (
                if entry.concern.is_blindness() || entry.concern.is_degradation() { Tone::Warning } else { Tone::Bad },
                state,
            )
        }
        // The list leaves out the agent of a node that no policy covers.
        (None, None) if !is_reporting(fleet, node, now) => (Tone::Warning, SILENT.into()),
        (None, None) => (Tone::Good, "is not quarantined, and has no fatal fault".into()),
    };
    match unreadiness(fleet, node) {
        Some(_) => (if tone == Tone::Good { Tone::Warning } else { tone }, format!("{node} {state}. It is not Ready")),
        None => (tone, format!("{node} {state}")),
    }
}

/// The Node's Ready condition, if that is anything but True.
fn unreadiness(fleet: &Fleet, node: &str) -> Option<String> {
    let ready = fleet.nodes.get(node)?.condition("Ready").filter(|ready| ready.status != "True")?;
    let since = ready.last_transition_time.map(|time| format!(" since {time:.0}")).unwrap_or_default();
    Some(format!("{}{since}{}", ready.status, who_and_why("", &ready.reason)))
}

fn facts(fleet: &Fleet, now: Timestamp, node: &str, silence: Option<&Silence>) -> impl Iterator<Item = Vec<String>> {
    let policy = fleet.policy_of(node).and_then(|name| fleet.policies.get(name));
    let policy = policy.map_or("none selects it".into(), |it| format!("{}, in mode {}", it.name_any(), it.spec.mode));
    let report = report(fleet, node);
    let agent = report.and_then(|report| Some((report, report.reported_at?))).map(|(report, time)| {
        let lost = report.sources.iter().filter(|it| it.state != SourceState::Available && it.lost_at.is_some());
        let lost: String = lost.map(|source| format!("; it has lost {}: {}", source.name, source.message)).collect();
        format!("reported {} ago{lost}", between(time, now))
    });
    let reboot = report.and_then(|report| report.last_reboot.as_ref()).map(|reboot| {
        let cause = if reboot.cause.is_empty() { String::new() } else { format!(", after: {}", reboot.cause) };
        format!("{}, {} ago{cause}", reboot.kind, between(reboot.noticed_at, now))
    });
    let view = fleet.nodes.get(node);
    let taints = view.iter().flat_map(|view| view.taints()).filter(|taint| taint.key != CORDON_TAINT);
    let marks = taints.map(|taint| taint.to_string());
    let marks: Vec<_> = marks.chain(view.filter(|it| it.spec.unschedulable).map(|_| "cordoned".into())).collect();
    let facts = [
        ("Policy:", Some(policy)),
        ("Ready:", unreadiness(fleet, node)),
        ("Agent:", Some(agent.unwrap_or_else(|| "has never reported".into()))),
        ("Held by:", in_acting_order(fleet, node).first().and_then(|session| held_by(session))),
        ("Taints:", (!marks.is_empty()).then(|| marks.join(", "))),
        ("Last reboot:", reboot),
        ("Idle tests:", idle_tests(fleet, now, node)),
        (
            "Silenced:",
            silence.map(|it| format!("for {} more{}", between(now, it.until), who_and_why(&it.by, &it.reason))),
        ),
    ];
    facts.into_iter().filter_map(|(name, value)| Some(vec![name.into(), value?]))
}

/// When the node last passed them, and what became of a later try. `None` if its policy has none.
fn idle_tests(fleet: &Fleet, now: Timestamp, node: &str) -> Option<String> {
    fleet.policies.get(fleet.policy_of(node)?)?.spec.validation.idle.as_ref()?;
    let passed_at = tested_at(fleet.nodes.get(node)?);
    let passed = passed_at.map(|time| format!("passed {} ago", between(time, now)));
    let passed = passed.unwrap_or_else(|| "no current pass".into());
    let own = fleet.requests.all().filter(|request| request.spec.idle && request.node(node).is_some());
    let latest = own.max_by_key(|request| (!request.is_finished(), request.creation_timestamp()));
    // The pass may be a later one, after a repair or on a person's request.
    let latest = latest.filter(|request| {
        request.status.as_ref().and_then(|status| status.finished_at).is_none_or(|time| Some(time) >= passed_at)
    });
    Some(match latest.and_then(|request| request.node(node)).filter(|result| result.verdict != Verdict::Passed) {
        Some(result) => format!("{passed}; the latest try: {}", result.message),
        None => passed,
    })
}

fn who_and_why(by: &str, reason: &str) -> String {
    let part = |prefix: &str, text: &str| if text.is_empty() { String::new() } else { format!("{prefix}{text}") };
    part(", by ", by) + &part(": ", reason)
}
