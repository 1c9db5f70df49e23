//! The report as one page that can be mailed. All text that others wrote passes through [`escaped`].

use sickbay_api::text::printable;

use super::{
    chart,
    shape::{Report, Spread},
    tables::{self, Section, WORST, duration, hours, percent},
};
use crate::screen::count;

const MAX_TEXT_BYTES: usize = 2_000;
/// Should any text ever get through as markup, the browser still runs and fetches nothing.
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/// Safe between tags and within a quoted attribute.
pub fn escaped(text: &str) -> String {
    let escape = |it: char| if "&<>\"'".contains(it) { format!("&#{};", u32::from(it)) } else { it.into() };
    printable(text, MAX_TEXT_BYTES).chars().map(escape).collect()
}

fn element(tag: &str, class: &str, text: &str) -> String {
    let class = if class.is_empty() { String::new() } else { format!(r#" class="{class}""#) };
    format!("<{tag}{class}>{}</{tag}>", escaped(text))
}

fn cells<T: AsRef<str>>(tag: &str, texts: impl IntoIterator<Item = T>) -> String {
    texts.into_iter().map(|text| element(tag, "", text.as_ref())).collect()
}

fn section(title: &str, body: &str) -> String {
    format!("<section>{}\n{body}</section>\n", element("h2", "", title))
}

/// Each part has its class, its name and its GPU-hours.
fn legend(parts: &[(&str, &str, f64)]) -> String {
    let entry = |(class, name, lost): &(&str, &str, f64)| {
        format!("<span>{}{}</span>", chart::bar(&[(class, 1.0)], 1.0), escaped(&format!("{name}: {}", hours(*lost))))
    };
    format!("<p class=\"legend\">{}</p>\n", parts.iter().map(entry).collect::<String>())
}

fn cards(report: &Report) -> String {
    let total = &report.total;
    let over = |times: &Spread| format!("90th percentile {}, {}", duration(times.p90), count(times.count, "fault"));
    let (isolate, repair) = (&report.times.to_isolate, &report.times.to_repair);
    let cards = [
        (
            "Availability",
            percent(total.availability),
            format!("{} counting only faults", percent(total.share_left(total.lost.faults))),
        ),
        ("GPU-hours lost", hours(total.lost.all), format!("of {}", hours(total.possible.unwrap_or(0.0)))),
        ("Median time to isolate", duration(isolate.median), over(isolate)),
        ("Median time to repair", duration(repair.median), over(repair)),
    ];
    let card = |(title, figure, more): (&str, String, String)| {
        format!(
            "<div>{}{}{}</div>\n",
            element("span", "", title),
            element("b", "", &figure),
            element("span", "", &more)
        )
    };
    format!("<div class=\"cards\">\n{}</div>\n", cards.map(card).concat())
}

fn spending(report: &Report) -> String {
    let lost = report.total.lost;
    let parts = [
        ("work", "At work", lost.work),
        ("limit", "Waiting for a limit", lost.waiting_for_limit),
        ("window", "Waiting for a window", lost.waiting_for_window),
        ("person", "Waiting for a person", lost.waiting_for_person),
    ];
    let bar = chart::bar(&parts.map(|(class, _, hours)| (class, hours)), lost.all);
    let queued = format!(
        "Faulty nodes were also in service for {} GPU-hours, which are not counted as lost.",
        hours(report.faulty_in_service)
    );
    format!("<div class=\"wide\">{bar}</div>{}{}", legend(&parts), element("p", "faint", &queued))
}

fn times(report: &Report) -> String {
    let rows = tables::times(report).map(|(_, title, depth, times)| {
        format!(
            "<tr>{}{}</tr>\n",
            element("td", &format!("text depth-{depth}"), title),
            cells("td", tables::spread(times))
        )
    });
    format!(
        "<table><tr>{}</tr>\n{}</table>",
        cells("th", ["", "Faults", "Median", "90th percentile", "Longest"]),
        rows.concat()
    )
}

fn table(section: &Section) -> String {
    let worst = section.rows.first().map_or(0.0, |row| row.lost.all);
    let details = section.details.map(|title| element("th", "text", title)).unwrap_or_default();
    let name = element("th", "text", &section.key.replace("gpu", "GPU"));
    let mut table = format!("<table><tr>{name}<th></th>{}{details}</tr>\n", cells("th", section.titles()));
    for row in section.rows.iter().take(WORST) {
        let details = section.details.map(|_| element("td", "text", &tables::details(row))).unwrap_or_default();
        let (name, bar) = (element("td", "text", &row.name), chart::loss_bar(row, worst));
        table +=
            &format!("<tr>{name}<td class=\"drawn\">{bar}</td>{}{details}</tr>\n", cells("td", section.numbers(row)));
    }
    let more = section.rows.len().saturating_sub(WORST);
    let more = (more > 0).then(|| element("p", "faint", &format!("And {more} more, which the CSV lists.")));
    table + "</table>" + &more.unwrap_or_default()
}

pub fn page(report: &Report) -> String {
    let (headline, lost) = (tables::headline(report), report.total.lost);
    let mut body = element("h1", "", "Sickbay report")
        + &element("p", "faint", &format!("{headline}. {}.", tables::sessions(report)));
    body.extend(report.notes.iter().map(|note| element("p", "note", note)));
    body += &cards(report);
    let kinds = legend(&[("faults", "Faults", lost.faults), ("planned", "Planned work", lost.planned)]);
    let title = format!("GPU-hours lost each {} (UTC)", if report.range.is_short() { "hour" } else { "day" });
    body += &section(&title, &(kinds + &chart::columns(report)));
    body += &section("How the lost GPU-hours were spent", &spending(report));
    body += &section("From fault to service", &times(report));
    body.extend(
        tables::sections(report).iter().filter(|it| !it.rows.is_empty()).map(|it| section(&it.title, &table(it))),
    );
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{CONTENT_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sickbay report, {}</title>
<style>
{}</style>
</head>
<body>
{body}</body>
</html>
"#,
        escaped(&headline),
        include_str!("page.css")
    )
}
