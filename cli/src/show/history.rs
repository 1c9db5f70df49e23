//! `sickbay history`: past sessions, how long they took, and what keeps failing.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    process::ExitCode,
};

use anyhow::bail;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;
use serde_json::json;
use sickbay_api::{
    Period, Quarantine,
    quarantine::{Activity, Extent, Outcome, Swap},
    text::some_of,
    workload::AffectedPod,
};
use sickbay_core::{
    account::{ended_in_repair, stretches_of},
    attention::{cause_of, faulty_since},
    fleet::{Fleet, groups::is_for_fault},
    reason::Reason,
};
use sickbay_runtime::now;

use super::Page;
use crate::{
    cluster::{Cluster, Scope},
    lookup::{history_settings, opened_at, status_of},
    screen::{Layout, Screen, Tone, count, length, or_dash},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    node: String,
    cause: String,
    /// The cause at its opening, which is `maintenance` or `drill` if the fault came later.
    opened_for: String,
    opened_at: Timestamp,
    /// Absent while it is open.
    outcome: Option<Outcome>,
    seconds: Option<i64>,
    /// Whether it counts as a fault in the figures.
    for_fault: bool,
    /// From the fault, which may have come long after maintenance began.
    #[serde(skip)]
    seconds_to_repair: Option<i64>,
    /// It came back from a backup, and did nothing.
    restored: bool,
    isolated: bool,
    repairs: Vec<String>,
    serials: BTreeSet<String>,
    scope: Extent,
    pods: Vec<AffectedPod>,
    swaps: Vec<Swap>,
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
        let reason = Reason::of(session);
        let restored = !session.is_open() && reason == Reason::Restored;
        // Maintenance that ends before its fault does leaves that to the next session, which must not count it again.
        let is_handed_on = session.spec.origin.is_none() && reason == Reason::FaultRemains;
        let repair = status.closed_at.map(|end| end.duration_since(faulty_since(session).unwrap_or(opened_at)));
        Self {
            name: session.name_any(),
            node: session.spec.node_name.clone(),
            cause: cause_of(session),
            opened_for: session.cause().into(),
            opened_at,
            outcome: status.outcome,
            seconds: status.closed_at.map(|time| time.duration_since(opened_at).as_secs()),
            for_fault: is_for_fault(session) && !restored && !is_handed_on,
            seconds_to_repair: repair.filter(|_| ended_in_repair(session)).map(|took| took.as_secs().max(0)),
            restored,
            isolated: status.isolation.is_some()
                || stretches_of(session).iter().any(|it| it.activity != Activity::InService),
            repairs: status.repairs.iter().map(|attempt| attempt.action.to_string()).collect(),
            serials: status.devices.iter().filter_map(|device| device.serial.clone()).collect(),
            scope: session.extent(),
            pods: session.workloads().map(|workloads| workloads.pods.clone()).unwrap_or_default(),
            swaps: session.account().map(|account| account.swaps.clone()).unwrap_or_default(),
        }
    }

    fn row(&self, has_pods: bool) -> (Tone, Vec<String>) {
        let outcome = match self.outcome {
            None => "(open)".into(),
            Some(_) if self.restored => "restored from a backup".into(),
            Some(outcome) if self.scope == Extent::Device => format!("{outcome}, one GPU"),
            Some(outcome) if self.isolated => outcome.to_string(),
            Some(outcome) => format!("{outcome}, never isolated"),
        };
        let mut cells = vec![
            self.opened_at.strftime("%F %R").to_string(),
            self.node.clone(),
            if self.cause == self.opened_for {
                self.cause.clone()
            } else {
                format!("{} in {}", self.cause, self.opened_for)
            },
            outcome,
            or_dash(self.seconds.map(length).unwrap_or_default()),
            or_dash(self.repairs.join(",")),
            or_dash(Vec::from_iter(self.serials.clone()).join(",")),
        ];
        let pods: Vec<_> = self.pods.iter().map(ToString::to_string).collect();
        cells.extend(has_pods.then(|| or_dash(some_of(&pods, 1))));
        cells.push(self.name.clone());
        (Tone::Plain, cells)
    }
}

pub fn page(fleet: &Fleet, is_wanted: impl Fn(&Quarantine) -> bool, is_wide: bool) -> Page {
    let mut entries: Vec<_> = fleet.sessions.all().filter(|it| is_wanted(it)).map(|it| Entry::of(it)).collect();
    entries.sort_by_key(|entry| Reverse(entry.opened_at));
    let recovered = entries.iter().filter(|it| it.for_fault);
    let mut times: Vec<_> = recovered.filter_map(|entry| entry.seconds_to_repair).collect();
    times.sort_unstable();
    let percentile = |percent: usize| times.get((times.len() * percent).div_ceil(100).saturating_sub(1)).copied();
    let nodes = offenders(&entries, |entry| vec![&entry.node]);
    let serials = offenders(&entries, |entry| entry.serials.iter().collect());

    let mut screen = Screen::default();
    if entries.is_empty() {
        screen.line("No sessions.");
    } else {
        let has_pods = entries.iter().any(|entry| !entry.pods.is_empty());
        let (pods, session) = (if has_pods { ",PODS HIT" } else { "" }, if is_wide { ",SESSION" } else { "" });
        let titles = format!("OPENED (UTC),NODE,CAUSE,OUTCOME,TOOK,REPAIRS,SERIAL{pods}{session}");
        screen.list(&titles, entries.iter().map(|entry| entry.row(has_pods)), is_wide);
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
    let swaps: Vec<_> = entries.iter().flat_map(|entry| entry.swaps.iter().map(move |swap| (entry, swap))).collect();
    if !swaps.is_empty() {
        screen.heading("Parts that were exchanged");
        let cells = |entry: &Entry, swap: &Swap| {
            vec![swap.noticed_at.strftime("%F %R").to_string(), entry.node.clone(), swap.to_string()]
        };
        screen.table("", "SEEN (UTC),NODE,PART", swaps.iter().map(|(entry, swap)| (Tone::Plain, cells(entry, swap))));
    }
    screen.gap();
    let kept = history_settings(fleet);
    screen.line(format!("Closed sessions are kept for {}, and at most {} for each node.", kept.age, kept.per_node));
    let data = json!({
        "sessions": entries,
        "secondsToRepair": {"count": times.len(), "median": percentile(50), "p90": percentile(90), "max": percentile(100)},
        "repeatOffenders": {"nodes": nodes, "serials": serials},
        "retention": {"age": kept.age, "perNode": kept.per_node},
    });
    Page { screen, data, needs_person: false }
}

/// Says that a selector could not be applied to these nodes, which have sessions and have been deleted.
fn note_deleted(page: &mut Page, nodes: &BTreeSet<&str>) {
    page.data["deletedNodesLeftOut"] = json!(nodes);
    if !nodes.is_empty() {
        let (number, names) = (count(nodes.len(), "deleted node"), some_of(&Vec::from_iter(nodes), 5));
        page.screen.say(Tone::Warning, format!("Left out, since their labels are not known: {number} ({names})."));
        page.screen.line("`sickbay history NODE`, or no selector, shows their sessions.");
    }
}

pub async fn run(
    cluster: &Cluster,
    scope: Scope<'_>,
    since: Option<Period>,
    layout: Layout,
) -> anyhow::Result<ExitCode> {
    let fleet = cluster.follow(scope).await?.fleet;
    if let Some(node) = scope.node.filter(|it| fleet.nodes.get(it).is_none() && fleet.sessions_on(it).count() == 0) {
        bail!("there is no node named {node}");
    }
    let earliest = since.map_or(Timestamp::MIN, |since| since.before(now()));
    let is_in_range =
        |it: &Quarantine| scope.node.is_none_or(|node| node == it.spec.node_name) && opened_at(it) >= earliest;
    let is_selected = |it: &Quarantine| scope.selector.is_none() || fleet.nodes.get(&it.spec.node_name).is_some();
    let mut page = page(&fleet, |it| is_in_range(it) && is_selected(it), layout == Layout::Wide);
    if scope.selector.is_some() {
        let all = cluster.ask(cluster.all::<Node>().list_metadata(&ListParams::default())).await?;
        let existing: BTreeSet<_> = all.items.iter().map(ResourceExt::name_any).collect();
        let nodes = fleet.sessions.all().filter(|it| is_in_range(it)).map(|it| it.spec.node_name.as_str());
        note_deleted(&mut page, &nodes.filter(|node| !existing.contains(*node)).collect());
    }
    page.print(layout)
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
