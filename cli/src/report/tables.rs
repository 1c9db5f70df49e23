//! The report in words and tables, for a terminal and for the page.

use sickbay_api::text::{printable, some_of};

use super::{
    range::shown,
    shape::{Report, Row, Spread},
};
use crate::screen::{Screen, Tone, count, length, or_dash};

/// How many rows a table has, unless all are asked for.
pub const WORST: usize = 10;
const MAX_DETAIL_BYTES: usize = 100;

pub struct Section<'a> {
    /// Names the rows in the CSV, and heads their first column.
    pub key: &'static str,
    pub title: String,
    pub rows: &'a [Row],
    /// What its rows' details are, if they have any.
    pub details: Option<&'static str>,
}

pub fn sections(report: &Report) -> [Section<'_>; 6] {
    let section = |key, title: &str, rows, details| Section { key, title: title.into(), rows, details };
    [
        section("cause", "By cause", &report.by_cause[..], None),
        section("rack", &format!("By rack ({})", report.rack_label), &report.by_rack, None),
        section("model", "By GPU model", &report.by_model, None),
        section("node", "Worst nodes", &report.by_node, Some("Causes")),
        section("gpu", "Worst GPUs", &report.by_gpu, Some("Nodes and causes")),
        section("session", "Costliest sessions", &report.by_session, Some("Cause, outcome and reason")),
    ]
}

impl Section<'_> {
    fn has_availability(&self) -> bool {
        self.rows.iter().any(|row| row.possible.is_some())
    }

    /// The titles of the columns of numbers.
    pub fn titles(&self) -> Vec<&'static str> {
        let titles = ["Faults", "Planned", "GPU-hours lost", "Of them waiting"].into_iter();
        titles.chain(self.has_availability().then_some("Availability")).collect()
    }

    pub fn numbers(&self, row: &Row) -> Vec<String> {
        let cells =
            [row.faults.to_string(), row.planned.to_string(), hours(row.lost.all), hours(row.lost.all - row.lost.work)];
        cells.into_iter().chain(self.has_availability().then(|| percent(row.availability))).collect()
    }
}

pub fn details(row: &Row) -> String {
    some_of(&row.details.iter().map(|detail| printable(detail, MAX_DETAIL_BYTES)).collect::<Vec<_>>(), 3)
}

pub fn hours(hours: f64) -> String {
    if hours > 1e-9 && hours < 0.05 { "<0.1".into() } else { format!("{:.1}", hours.abs()) }
}

/// Rounded down, so that only a range with no loss shows 100%.
pub fn percent(share: Option<f64>) -> String {
    let shown = |share: f64| ((share * 1e5 + 1e-6).floor() / 1e3).min(if share < 1.0 { 99.999 } else { 100.0 });
    or_dash(share.map(|share| format!("{:.3}%", shown(share))).unwrap_or_default())
}

pub fn duration(seconds: Option<f64>) -> String {
    match seconds {
        None => "-".into(),
        Some(seconds) if seconds > 0.0 && seconds < 10.0 => format!("{seconds:.2}s"),
        Some(seconds) => length(seconds.round() as i64),
    }
}

pub fn headline(report: &Report) -> String {
    let selected = report.selector.as_ref().map(|labels| format!(" with {labels}")).unwrap_or_default();
    let (nodes, gpus) = (count(report.nodes, "node"), count(report.gpus as usize, "GPU"));
    format!("{} to {} UTC: {nodes}{selected}, {gpus}", shown(report.range.since), shown(report.range.until))
}

pub fn sessions(report: &Report) -> String {
    let outcomes: Vec<_> = report.outcomes.iter().map(|(outcome, number)| format!("{number} {outcome}")).collect();
    let outcomes = if outcomes.is_empty() { String::new() } else { format!(" ({})", outcomes.join(", ")) };
    format!("{} and {} planned{outcomes}", count(report.total.faults, "fault"), report.total.planned)
}

/// Each with its key in the CSV, its title, and how far that is indented.
pub fn times(report: &Report) -> [(&'static str, &'static str, usize, &Spread); 6] {
    let times = &report.times;
    [
        ("toIsolate", "Time to isolate", 0, &times.to_isolate),
        ("toRepair", "Time to repair", 0, &times.to_repair),
        ("inService", "queued in service", 1, &times.in_service),
        ("downtime", "out of service", 1, &times.downtime),
        ("work", "at work", 2, &times.work),
        ("waiting", "waiting", 2, &times.waiting),
    ]
}

pub fn spread(spread: &Spread) -> [String; 4] {
    [spread.count.to_string(), duration(spread.median), duration(spread.p90), duration(spread.max)]
}

pub fn screen(report: &Report, is_wide: bool) -> Screen {
    let (mut screen, total, lost) = (Screen::default(), &report.total, report.total.lost);
    screen.heading(headline(report));
    report.notes.iter().for_each(|note| screen.say(Tone::Warning, note));
    screen.gap();
    let [all, faults, planned, work, limit, window, person] = lost.parts().map(hours);
    let summary = [
        (
            "Availability",
            format!(
                "{} ({} counting only faults)",
                percent(total.availability),
                percent(total.share_left(lost.faults))
            ),
        ),
        (
            "GPU-hours lost",
            format!("{all} of {}: {faults} to faults, {planned} planned", hours(total.possible.unwrap_or(0.0))),
        ),
        (
            "  spent",
            format!("{work} at work; waiting {limit} for a limit, {window} for a window, {person} for a person"),
        ),
        ("Faulty in service", format!("{} GPU-hours, which are not counted as lost", hours(report.faulty_in_service))),
        ("Sessions", sessions(report)),
    ];
    screen.table("", "", summary.map(|(name, text)| (Tone::Plain, vec![name.into(), text])));
    screen.gap();
    let rows = times(report).map(|(_, title, depth, times)| {
        (Tone::Plain, ["  ".repeat(depth) + title].into_iter().chain(spread(times)).collect())
    });
    screen.table("", ",FAULTS,MEDIAN,90TH PERCENTILE,LONGEST", rows);
    let most = if is_wide { usize::MAX } else { WORST };
    for section in sections(report).iter().filter(|section| !section.rows.is_empty()) {
        screen.heading(&section.title);
        let titles = [section.key].into_iter().chain(section.titles()).chain(section.details);
        let titles: Vec<_> =
            titles.map(|title| title.replace(", ", "/").replace(" and ", "/").to_uppercase()).collect();
        let cells =
            |row: &Row| [row.name.clone()].into_iter().chain(section.numbers(row)).chain([details(row)]).collect();
        screen.table("", &titles.join(","), section.rows.iter().take(most).map(|row| (Tone::Plain, cells(row))));
        if section.rows.len() > most {
            screen.line(format!("... and {} more, which -o wide lists", section.rows.len() - most));
        }
    }
    screen
}
