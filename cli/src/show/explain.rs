//! `sickbay explain`: what is wrong with one node, what has been done, and what to do.

use std::sync::Arc;

use anyhow::ensure;
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use sickbay_api::{
    Fault, HealthPolicy, Quarantine, ValidationRequest,
    node_health::{Device, SourceState},
    quarantine::{Phase, Request},
    silence::Silence,
    validation_request::{TestRun, Verdict},
};
use sickbay_core::{
    attention::{Clock, Concern, Entry, of_node},
    fleet::Fleet,
    in_acting_order, measurements_of,
    reason::Reason,
    reports::{
        advice::{Advice, advise, advise_on, goes_on_by_itself, word},
        held_by,
    },
    tested_at,
};

use super::{Page, attention, measurements, pods, status::summary};
use crate::{
    lookup::{is_reporting, opened_at, report, silence, status_of},
    screen::{Screen, Tone, between, count},
};

const LOG_LINES: usize = 12;
const SILENT: &str = "is not quarantined; its agent is silent, so its health is unknown";
pub const GOES_ON: &str = "  Nothing: Sickbay goes on by itself.";
const WAITS: &str =
    "  Sickbay waits for something that it does not control, as shown under Now. If that will not pass, fix it.";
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
        "ready": fleet.nodes.get(node).and_then(|view| view.condition("Ready")).map(|ready| &ready.status),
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

fn show_session(screen: &mut Screen, fleet: &Fleet, now: Timestamp, session: &Quarantine) {
    let status = status_of(session);
    let name = session.name_any();
    screen.heading(match status.closed_at.zip(status.outcome) {
        Some((time, outcome)) => format!("Its last session, {name}, ended {} ago: {outcome}", between(time, now)),
        None => format!("Why Quarantine {name} was opened"),
    });
    if session.spec.origin.is_none() || status.faults.is_empty() {
        let opener = status.requests.first().filter(|request| request.request == "open");
        let by = opener.map_or("", |request| &request.by);
        screen.line(format!("  {}{}", session.cause(), who_and_why(by, &session.spec.reason)));
    }
    let reported = report(fleet, &session.spec.node_name).map_or(&[][..], |report| &report.faults);
    for fault in &status.faults {
        // The session has it as it was first seen.
        let latest = reported.iter().find(|it| (it.sequence, &it.boot_id) == (fault.sequence, &fault.boot_id));
        show_fault(screen, latest.unwrap_or(fault), &status.devices);
    }
    // A failed test that opened the session has its log in the request that ran it.
    let is_cause = |request: &&Arc<ValidationRequest>| {
        let mut failed = request.node(&session.spec.node_name).into_iter().flat_map(|result| &result.tests);
        request.spec.quarantine_on_failure
            && failed.any(|run| session.cause() == format!("test {}", run.name) && run.verdict == Verdict::Failed)
    };
    if let Some(request) = fleet.requests.all().filter(is_cause).max_by_key(|request| request.creation_timestamp()) {
        show_failed_tests(screen, fleet, request, &session.spec.node_name);
    }
    status.workloads.iter().for_each(|workloads| pods::show_affected(screen, workloads));
    show_timeline(screen, now, session);
    // Of its latest validation, for as long as that request is kept.
    let own =
        fleet.requests.all().filter(|it| it.owner_references().iter().any(|it| session.uid() == Some(it.uid.clone())));
    if let Some(request) = own.max_by_key(|request| (request.creation_timestamp(), request.name_any())) {
        show_failed_tests(screen, fleet, request, &session.spec.node_name);
    }
}

fn show_present(screen: &mut Screen, fleet: &Fleet, now: Timestamp, session: &Quarantine) {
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

fn show_what_to_do(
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

pub fn show_fault(screen: &mut Screen, fault: &Fault, devices: &[Device]) {
    let finding = &fault.finding;
    screen.line(format!("  {finding}"));
    let gravity = if finding.fatal { "fatal" } else { "not fatal" };
    let times = count(usize::try_from(fault.count).unwrap_or(usize::MAX), "time");
    let cleared = fault.cleared_at.map(|time| format!("; cleared at {time:.0}")).unwrap_or_default();
    let (action, first) = (finding.action, fault.first_seen);
    screen.line(format!("    {gravity}, calls for {action}; seen {times}, first at {first:.0}{cleared}"));
    if let Some(device) = devices.iter().find(|device| device.is_named_by(finding)) {
        let known = |value: &Option<String>| value.clone().unwrap_or_else(|| "unknown".into());
        let (slot, serial, uuid) = (known(&device.slot), known(&device.serial), known(&device.uuid));
        screen.line(format!("    {} in slot {slot}, serial {serial}, UUID {uuid}", device.kind.to_uppercase()));
    }
    finding.evidence.iter().for_each(|line| screen.line(format!("    | {line}")));
}

fn who_and_why(by: &str, reason: &str) -> String {
    let part = |prefix: &str, text: &str| if text.is_empty() { String::new() } else { format!("{prefix}{text}") };
    part(", by ", by) + &part(": ", reason)
}

fn show_timeline(screen: &mut Screen, now: Timestamp, session: &Quarantine) {
    let status = status_of(session);
    let Some(first) = status.timeline.first() else { return };
    let ends = status.timeline.iter().skip(1).map(|next| Some(next.time)).chain([session.is_open().then_some(now)]);
    let moments = status.timeline.iter().zip(ends).map(|(it, end)| {
        let lasted = end.map(|end| between(it.time, end)).unwrap_or_default();
        (it.time, [lasted, it.phase.to_string(), it.reason.clone(), it.message.clone()])
    });
    let requests = status.requests.iter().map(|Request { time, request, by, reason, .. }| {
        let by = if by.is_empty() { "someone" } else { by };
        (*time, [String::new(), "(request)".into(), request.clone(), format!("by {by}{}", who_and_why("", reason))])
    });
    let mut entries: Vec<_> = requests.chain(moments).collect();
    entries.sort_by_key(|(time, _)| *time);
    let day = |time: Timestamp| time.strftime("%F").to_string();
    let spans_days = entries.iter().any(|(time, _)| day(*time) != day(first.time));
    let rows = entries.into_iter().map(|(time, cells)| {
        let time = time.strftime(if spans_days { "%m-%d %T" } else { "%T" }).to_string();
        (Tone::Plain, [time].into_iter().chain(cells).collect())
    });
    screen.heading(format!("Timeline, from {} (UTC)", day(first.time)));
    screen.table("  ", "TIME,LASTED,PHASE,REASON,DETAIL", rows);
}

fn show_failed_tests(screen: &mut Screen, fleet: &Fleet, request: &ValidationRequest, node: &str) {
    let policy = request.status.as_ref().and_then(|status| fleet.policy(&status.policy).ok());
    let is_a_job =
        |run: &TestRun| policy.and_then(|it| it.test(&run.name)).is_none_or(|test| test.nvsentinel.is_none());
    for run in request.node(node).into_iter().flat_map(|it| &it.tests).filter(|run| run.verdict == Verdict::Failed) {
        let status = run.exit_code.map(|code| format!(" with exit status {code}")).unwrap_or_default();
        screen.heading(format!("Test {} failed{status}", run.name));
        let lines: Vec<_> = run.log.lines().collect();
        lines[lines.len().saturating_sub(LOG_LINES)..].iter().for_each(|line| screen.line(format!("  | {line}")));
        if let Some(launch) = run.launch.as_ref().filter(|_| is_a_job(run)) {
            let (namespace, job) = (word(&fleet.settings.namespace), word(&format!("job/{}", launch.job)));
            screen.line(format!("  kubectl -n {namespace} logs {job}  # all of it, for an hour after the test"));
        }
    }
}
