//! What has happened in a session: its faults, its timeline and the tests that failed.

use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{
    Fault, Quarantine, ValidationRequest,
    node_health::Device,
    quarantine::Request,
    validation_request::{TestRun, Verdict},
};
use sickbay_core::{fleet::Fleet, reports::advice::word};

use super::who_and_why;
use crate::{
    lookup::{report, status_of},
    screen::{Screen, Tone, between, count},
    show::pods,
};

const LOG_LINES: usize = 12;

pub fn show_session(screen: &mut Screen, fleet: &Fleet, now: Timestamp, session: &Quarantine) {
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

pub fn show_failed_tests(screen: &mut Screen, fleet: &Fleet, request: &ValidationRequest, node: &str) {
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
