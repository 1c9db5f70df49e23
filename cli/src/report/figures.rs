//! Working out the report's figures. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{Quarantine, policy::History, quarantine::Activity, text::some_of};
use sickbay_core::{
    account::{ended_in_repair, isolation_of},
    attention::{cause_of, faulty_since},
    fleet::Fleet,
    reason::Reason,
};

use super::{
    Question,
    losses::{self, Piece},
    machines::{Machine, UNKNOWN, closed_at, machines},
    range::{Range, shown},
    shape::{Report, Row, Spread, Times},
};
use crate::{lookup::history_settings, screen::count};

#[derive(Default)]
struct Rows(BTreeMap<String, Row>);

impl Rows {
    fn row(&mut self, name: &str) -> &mut Row {
        self.0.entry(name.into()).or_insert_with(|| Row { name: name.into(), ..Row::default() })
    }

    fn worst_first(self) -> Vec<Row> {
        let mut rows: Vec<_> = self.0.into_values().map(Row::finished).collect();
        rows.sort_by(|one, other| other.lost.all.total_cmp(&one.lost.all).then(other.faults.cmp(&one.faults)));
        rows
    }
}

/// The GPUs that the session's faults name: by serial number, else by UUID, else by their place.
fn gpus_named(session: &Quarantine) -> Vec<String> {
    let devices = session.status.iter().flat_map(|status| &status.devices).filter(|device| device.kind == "gpu");
    let names: BTreeSet<_> = devices
        .map(|gpu| {
            let name = gpu.serial.as_ref().map(|serial| format!("serial {serial}")).or(gpu.uuid.clone());
            name.unwrap_or_else(|| format!("{} {}", session.spec.node_name, gpu.pci))
        })
        .collect();
    names.into_iter().collect()
}

fn outcome_at(session: &Quarantine, end: Timestamp) -> &'static str {
    let outcome = session.status.as_ref().and_then(|status| status.outcome);
    outcome.filter(|_| closed_at(session) < Some(end)).map_or("Open", |outcome| outcome.as_str())
}

/// The sums, as the nodes are added one by one.
#[derive(Default)]
struct Tally {
    total: Row,
    faulty_in_service: f64,
    outcomes: BTreeMap<String, usize>,
    periods: Vec<(Range, Row)>,
    causes: Rows,
    racks: Rows,
    models: Rows,
    nodes: Rows,
    gpus: Rows,
    sessions: Rows,
}

/// A node, for the time in which it counts.
struct Member<'a> {
    machine: &'a Machine<'a>,
    gpus: u32,
    rack: &'a str,
    range: Range,
}

impl Tally {
    fn places(&mut self, member: &Member) -> [&mut Row; 4] {
        let (rack, model) = (self.racks.row(member.rack), self.models.row(member.machine.model()));
        [&mut self.total, rack, model, self.nodes.row(member.machine.name)]
    }

    fn add_possible(&mut self, member: &Member) {
        let gpus = f64::from(member.gpus);
        self.places(member).into_iter().for_each(|row| row.add_possible(gpus * member.range.hours()));
        for (period, row) in &mut self.periods {
            row.add_possible(gpus * period.within(member.range).map_or(0.0, Range::hours));
        }
    }

    fn add_piece(&mut self, member: &Member, piece: &Piece) {
        let gpus = f64::from(if piece.stretch.lone_gpu { member.gpus.min(1) } else { member.gpus });
        let hours = gpus * piece.range.hours();
        if !piece.is_out() {
            self.faulty_in_service += if piece.stretch.planned { 0.0 } else { hours };
            return;
        }
        self.places(member).into_iter().for_each(|row| row.add_loss(piece, hours));
        let cause = if piece.stretch.planned { piece.session.cause().into() } else { cause_of(piece.session) };
        self.causes.row(&cause).add_loss(piece, hours);
        self.sessions.row(&piece.session.name_any()).add_loss(piece, hours);
        for (period, row) in &mut self.periods {
            period.within(piece.range).into_iter().for_each(|part| row.add_loss(piece, gpus * part.hours()));
        }
        let named = if piece.stretch.planned { Vec::new() } else { gpus_named(piece.session) };
        named.iter().for_each(|gpu| self.gpus.row(gpu).add_loss(piece, hours / named.len() as f64));
    }

    fn add_session(&mut self, member: &Member, session: &Quarantine, range: Range, now: Timestamp) {
        let pieces = losses::pieces_of(session, now);
        let in_range: Vec<_> = pieces.iter().filter(|piece| piece.range.within(range).is_some()).collect();
        let Some(first) = in_range.first() else { return };
        // Maintenance that ends before its fault does leaves that to the next session, which counts it.
        let is_handed_on = session.spec.origin.is_none() && Reason::of(session) == Reason::FaultRemains;
        let is_for_fault = in_range.iter().any(|piece| !piece.stretch.planned) && !is_handed_on;
        let cause = if is_for_fault { cause_of(session) } else { session.cause().into() };
        let outcome = outcome_at(session, range.until);
        *self.outcomes.entry(outcome.into()).or_default() += 1;
        self.places(member).into_iter().for_each(|row| row.add_session(is_for_fault));
        self.causes.row(&cause).add_session(is_for_fault);
        self.nodes.row(member.machine.name).add_detail(&cause);
        let began = self.periods.iter_mut().find(|(period, _)| period.within(first.range).is_some());
        began.into_iter().for_each(|(_, row)| row.add_session(is_for_fault));
        let own = self.sessions.row(&session.name_any());
        own.add_session(is_for_fault);
        [&cause, outcome, &session.spec.reason].into_iter().for_each(|detail| own.add_detail(detail));
        for gpu in gpus_named(session).iter().filter(|_| is_for_fault) {
            let row = self.gpus.row(gpu);
            row.add_session(true);
            [member.machine.name, &cause].into_iter().for_each(|detail| row.add_detail(detail));
        }
    }
}

/// A fault counts in the range in which it was isolated, or repaired, with all of the time that this took.
fn times(sessions: &[&Quarantine], range: Range, now: Timestamp) -> Times {
    let seconds = |since, until| Range { since, until }.length().as_secs_f64();
    let isolations = sessions.iter().filter_map(|session| isolation_of(session)).filter(|(_, at)| range.contains(*at));
    let repaired = sessions.iter().filter(|session| ended_in_repair(session)).filter_map(|session| {
        let (since, end) = (faulty_since(session)?, closed_at(session).filter(|end| range.contains(*end))?);
        let pieces: Vec<_> = losses::pieces_of(session, now).into_iter().filter(|it| !it.stretch.planned).collect();
        (!pieces.is_empty()).then(|| (seconds(since, end), pieces))
    });
    let repaired: Vec<_> = repaired.collect();
    let spent = |counts: fn(Activity) -> bool| {
        Spread::of(repaired.iter().map(|(_, pieces)| {
            pieces.iter().filter(|it| counts(it.stretch.activity)).map(|it| it.range.length().as_secs_f64()).sum()
        }))
    };
    Times {
        to_isolate: Spread::of(isolations.map(|(fault_at, out_at)| seconds(fault_at, out_at))),
        to_repair: Spread::of(repaired.iter().map(|(took, _)| *took)),
        in_service: spent(|it| it == Activity::InService),
        downtime: spent(|it| it != Activity::InService),
        work: spent(|it| it == Activity::Work),
        waiting: spent(|it| !matches!(it, Activity::InService | Activity::Work)),
    }
}

/// The part of the range for which there is a history, and why that is less than the whole, if it is.
fn covered(
    asked: Range,
    kept: &History,
    first_seen: Option<Timestamp>,
    now: Timestamp,
) -> anyhow::Result<(Range, Option<String>)> {
    let limits = [
        (Some(kept.age.before(now)), format!("closed sessions are kept for {}", kept.age)),
        (kept.pruned_before, format!("older sessions were deleted before the history was lengthened to {}", kept.age)),
        (first_seen, "Sickbay saw none of these nodes before then".into()),
    ];
    let latest = limits.into_iter().filter_map(|(start, why)| Some((start?, why))).max();
    // A range of exactly the history's age was fixed a moment before `now`, and does not exceed it.
    let Some((start, why)) = latest.filter(|(start, _)| start.duration_since(asked.since).as_mins() >= 1) else {
        return Ok((asked, None));
    };
    let start_shown = shown(start);
    match asked.within(Range { since: start, ..asked }) {
        Some(range) => {
            Ok((range, Some(format!("The range exceeds the history, so the report starts at {start_shown}: {why}."))))
        }
        None => bail!("the range ends before the history starts, at {start_shown} UTC: {why}"),
    }
}

pub fn report(fleet: &Fleet, question: &Question, now: Timestamp) -> anyhow::Result<Report> {
    let retention = history_settings(fleet);
    let rack_label = question.rack_label.clone().unwrap_or_else(|| retention.rack_label.clone());
    let (machines, left_out) = machines(fleet, question);
    let first_seen = machines.iter().map(|machine| machine.lifetime(fleet, now).since).min();
    let (range, shortened) = covered(question.range, &retention, first_seen, now)?;
    let members = machines.iter().filter_map(|machine| {
        let range = machine.lifetime(fleet, now).within(range)?;
        Some(Member { machine, gpus: machine.gpus(fleet), rack: machine.rack(&rack_label), range })
    });
    let members: Vec<_> = members.collect();

    let period = |period: Range| (period, Row { name: shown(period.since), ..Row::default() });
    let periods = if members.is_empty() { Vec::new() } else { range.periods().into_iter().map(period).collect() };
    let mut tally = Tally { periods, ..Tally::default() };
    for member in &members {
        tally.add_possible(member);
        let sessions = &member.machine.sessions;
        losses::counted(sessions, member.range, now).iter().for_each(|piece| tally.add_piece(member, piece));
        sessions.iter().for_each(|session| tally.add_session(member, session, range, now));
    }
    tally.nodes.0.retain(|_, row| row.faults + row.planned > 0);

    let those = |is_one: &dyn Fn(&Member) -> bool| -> Vec<_> {
        members.iter().filter(|member| is_one(member)).map(|member| member.machine.name).collect()
    };
    let at_cap = those(&|member| {
        let ends: Vec<_> = fleet.sessions_on(member.machine.name).filter_map(|session| closed_at(session)).collect();
        ends.len() >= retention.per_node && ends.iter().all(|end| *end > range.since)
    });
    let without_gpus = those(&|member| member.gpus == 0 && tally.nodes.0.contains_key(member.machine.name));
    let note = |names: &[&str], text: &str| {
        (!names.is_empty()).then(|| format!("{text}: {} ({}).", count(names.len(), "node"), some_of(names, 5)))
    };
    let has_no_racks = !members.is_empty() && members.iter().all(|member| member.rack == UNKNOWN);
    let capped =
        format!("Earlier sessions in the range may be missing, since a node keeps only {}", retention.per_node);
    let notes = [
        members.is_empty().then(|| "No node that a policy covers, or that has a session, is in the range.".into()),
        shortened.clone(),
        note(&at_cap, &capped),
        note(&left_out, "Left out, since they are deleted and their labels are not known"),
        note(&without_gpus, "Losing no GPU-hours, since no GPU of theirs is known"),
        has_no_racks.then(|| format!("No node has the label {rack_label}. Name yours with --rack-label.")),
    ];
    let sessions: Vec<_> = members.iter().flat_map(|member| &member.machine.sessions).copied().collect();
    Ok(Report {
        range,
        requested: question.range,
        exceeds_history: shortened.is_some() || !at_cap.is_empty(),
        selector: question.selector.as_ref().map(|selector| selector.text().into()),
        notes: notes.into_iter().flatten().collect(),
        nodes: members.len(),
        gpus: members.iter().map(|member| u64::from(member.gpus)).sum(),
        total: Row { name: "all".into(), ..tally.total.finished() },
        faulty_in_service: tally.faulty_in_service,
        times: times(&sessions, range, now),
        outcomes: tally.outcomes,
        by_period: tally.periods.into_iter().map(|(_, row)| row.finished()).collect(),
        by_cause: tally.causes.worst_first(),
        by_rack: tally.racks.worst_first(),
        by_model: tally.models.worst_first(),
        by_node: tally.nodes.worst_first(),
        by_gpu: tally.gpus.worst_first(),
        by_session: tally.sessions.worst_first(),
        rack_label: rack_label.clone(),
        retention,
    })
}
