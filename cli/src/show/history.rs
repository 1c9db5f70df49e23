//! `sickbay history`: past sessions, how long they took, and what keeps failing.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::json;
use sickbay_api::{Quarantine, quarantine::Outcome, text::some_of};
use sickbay_core::{HISTORY_AGE, HISTORY_LENGTH, fleet::Fleet};

use super::Page;
use crate::{
    lookup::{opened_at, status_of},
    screen::{Screen, Tone, count, length, or_dash},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    node: String,
    cause: String,
    opened_at: Timestamp,
    /// Absent while it is open.
    outcome: Option<Outcome>,
    seconds: Option<i64>,
    /// Opened for a fault, and not for maintenance or a drill.
    for_fault: bool,
    isolated: bool,
    repairs: Vec<String>,
    serials: BTreeSet<String>,
}

#[derive(Serialize)]
struct Offender<'a> {
    name: &'a str,
    sessions: usize,
    nodes: BTreeSet<&'a str>,
    causes: BTreeSet<&'a str>,
}

impl Entry {
    fn of(session: &Quarantine) -> Self {
        let (status, opened_at) = (status_of(session), opened_at(session));
        Self {
            name: session.name_any(),
            node: session.spec.node_name.clone(),
            cause: session.cause().into(),
            opened_at,
            outcome: status.outcome,
            seconds: status.closed_at.map(|time| time.duration_since(opened_at).as_secs()),
            for_fault: session.spec.origin.is_some(),
            isolated: status.isolation.is_some(),
            repairs: status.repairs.iter().map(|attempt| attempt.action.to_string()).collect(),
            serials: status.devices.iter().filter_map(|device| device.serial.clone()).collect(),
        }
    }

    fn row(&self) -> (Tone, Vec<String>) {
        let outcome = match self.outcome {
            None => "(open)".into(),
            Some(outcome) if self.isolated => outcome.to_string(),
            Some(outcome) => format!("{outcome}, never isolated"),
        };
        let cells = vec![
            self.opened_at.strftime("%F %R").to_string(),
            self.node.clone(),
            self.cause.clone(),
            outcome,
            or_dash(self.seconds.map(length).unwrap_or_default()),
            or_dash(self.repairs.join(",")),
            or_dash(Vec::from_iter(self.serials.clone()).join(",")),
            self.name.clone(),
        ];
        (Tone::Plain, cells)
    }
}

pub fn page(fleet: &Fleet, is_wanted: impl Fn(&Quarantine) -> bool, is_wide: bool) -> Page {
    let mut entries: Vec<_> = fleet.sessions.all().filter(|it| is_wanted(it)).map(|it| Entry::of(it)).collect();
    entries.sort_by_key(|entry| Reverse(entry.opened_at));
    let recovered = entries.iter().filter(|it| it.for_fault && it.isolated && it.outcome == Some(Outcome::Recovered));
    let mut times: Vec<_> = recovered.filter_map(|entry| entry.seconds).collect();
    times.sort_unstable();
    let percentile = |percent: usize| times.get((times.len() * percent).div_ceil(100).saturating_sub(1)).copied();
    let nodes = offenders(&entries, |entry| vec![&entry.node]);
    let serials = offenders(&entries, |entry| entry.serials.iter().collect());

    let mut screen = Screen::default();
    if entries.is_empty() {
        screen.line("No sessions.");
    } else {
        let titles =
            format!("OPENED (UTC),NODE,CAUSE,OUTCOME,TOOK,REPAIRS,SERIAL{}", if is_wide { ",SESSION" } else { "" });
        screen.list(&titles, entries.iter().map(Entry::row), is_wide);
    }
    if let [Some(median), Some(high), Some(longest)] = [50, 90, 100].map(|percent| percentile(percent).map(length)) {
        screen.gap();
        let over = count(times.len(), "recovered fault");
        screen.line(format!("Time to repair, over {over}: median {median}, 90th percentile {high}, longest {longest}"));
    }
    for (what, titles, offenders) in
        [("Nodes", "NODE,SESSIONS,CAUSES", &nodes), ("GPUs", "SERIAL,SESSIONS,CAUSES,NODES", &serials)]
    {
        if !offenders.is_empty() {
            screen.heading(format!("{what} that failed more than once"));
            let list = |names: &BTreeSet<&str>| some_of(&Vec::from_iter(names), 4);
            let cells =
                |it: &Offender| vec![it.name.into(), it.sessions.to_string(), list(&it.causes), list(&it.nodes)];
            screen.table("", titles, offenders.iter().map(|offender| (Tone::Plain, cells(offender))));
        }
    }
    screen.gap();
    screen.line(format!("Closed sessions are kept for {HISTORY_AGE}, and at most {HISTORY_LENGTH} for each node."));
    let data = json!({
        "sessions": entries,
        "secondsToRepair": {"count": times.len(), "median": percentile(50), "p90": percentile(90), "max": percentile(100)},
        "repeatOffenders": {"nodes": nodes, "serials": serials},
        "retention": {"age": HISTORY_AGE, "perNode": HISTORY_LENGTH},
    });
    Page { screen, data, needs_person: false }
}

fn offenders<'a>(entries: &'a [Entry], names: impl Fn(&'a Entry) -> Vec<&'a String>) -> Vec<Offender<'a>> {
    let mut by_name = BTreeMap::new();
    for entry in entries.iter().filter(|entry| entry.for_fault) {
        for name in names(entry) {
            let blank = Offender { name, sessions: 0, nodes: BTreeSet::new(), causes: BTreeSet::new() };
            let offender = by_name.entry(name).or_insert(blank);
            offender.sessions += 1;
            offender.nodes.insert(&entry.node);
            offender.causes.insert(&entry.cause);
        }
    }
    let mut offenders: Vec<_> = by_name.into_values().filter(|offender| offender.sessions > 1).collect();
    offenders.sort_by_key(|offender| Reverse(offender.sessions));
    offenders
}
