//! The report as one table for a spreadsheet. Its first column says what each row is.

use sickbay_api::text::printable;

use super::{
    shape::{Report, Row, round},
    tables,
};

const COLUMNS: [&str; 18] = [
    "section",
    "name",
    "faults",
    "planned",
    "gpu_hours",
    "availability",
    "lost_gpu_hours",
    "lost_to_faults",
    "lost_to_planned",
    "lost_at_work",
    "lost_waiting_for_limit",
    "lost_waiting_for_window",
    "lost_waiting_for_person",
    "count",
    "median_seconds",
    "p90_seconds",
    "max_seconds",
    "details",
];
const FIRST_OF_ROW: usize = 2;
const GPU_HOURS: usize = 4;
const COUNT: usize = 13;
const MAX_TEXT_BYTES: usize = 2_000;

/// A spreadsheet runs a cell that starts with one of these, however the file quotes it. The last four are their wide forms.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '\u{ff1d}', '\u{ff0b}', '\u{ff0d}', '\u{ff20}'];

/// An apostrophe keeps a formula from running. A spreadsheet that expects semicolons starts a cell after each, and may
/// take no notice of our quotes, so one goes there too.
fn cell(text: &str) -> String {
    let defused = |part: &str| {
        let is_formula =
            part.trim_start_matches(|it: char| it.is_whitespace() || it == '"').starts_with(FORMULA_STARTS);
        format!("{}{}", if is_formula { "'" } else { "" }, part.replace('"', "\"\""))
    };
    let parts: Vec<_> = printable(text, MAX_TEXT_BYTES).split(';').map(defused).collect();
    if text.is_empty() { String::new() } else { format!("\"{}\"", parts.join(";")) }
}

/// `numbers` fill the columns from `first` on.
fn line(section: &str, name: &str, first: usize, numbers: &[Option<f64>], details: &str) -> String {
    let number = |column: usize| numbers.get(column.checked_sub(first)?).copied()?.map(|it| round(it).to_string());
    let numbers = (FIRST_OF_ROW..COLUMNS.len() - 1).map(|column| number(column).unwrap_or_default());
    [section.into(), cell(name)].into_iter().chain(numbers).chain([cell(details)]).collect::<Vec<_>>().join(",")
        + "\r\n"
}

fn row_line(section: &str, row: &Row) -> String {
    let start = [Some(row.faults as f64), Some(row.planned as f64), row.possible, row.availability];
    let numbers: Vec<_> = start.into_iter().chain(row.lost.parts().map(Some)).collect();
    line(section, &row.name, FIRST_OF_ROW, &numbers, &row.details.join(", "))
}

pub fn text(report: &Report) -> String {
    let mut lines = vec![COLUMNS.join(",") + "\r\n"];
    lines.push(line(
        "range",
        &format!("{:.0}/{:.0}", report.range.since, report.range.until),
        COUNT,
        &[],
        &tables::headline(report),
    ));
    lines.extend(report.notes.iter().map(|note| line("note", "", COUNT, &[], note)));
    lines.push(row_line("total", &report.total));
    lines.push(line("faultyInService", "all", GPU_HOURS, &[Some(report.faulty_in_service)], ""));
    for (key, _, _, times) in tables::times(report) {
        lines.push(line("time", key, COUNT, &[Some(times.count as f64), times.median, times.p90, times.max], ""));
    }
    lines
        .extend(report.outcomes.iter().map(|(name, number)| line("outcome", name, COUNT, &[Some(*number as f64)], "")));
    lines.extend(report.by_period.iter().map(|row| row_line("period", row)));
    for section in tables::sections(report) {
        lines.extend(section.rows.iter().map(|row| row_line(section.key, row)));
    }
    lines.concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_becomes_a_formula_a_cell_or_a_row() {
        for (text, expected) in [
            ("Xid 79", r#""Xid 79""#),
            ("=1+1", r#""'=1+1""#),
            ("  @SUM(A1)", r#""'  @SUM(A1)""#),
            ("\u{ff1d}1", "\"'\u{ff1d}1\""),
            ("\t-1\r\n+1", r#""\t-1\r\n+1""#),
            (r#"a",=1,""#, r#""a"",=1,""""#),
            (r#"a;-1;"=2""#, r#""a;'-1;'""=2""""#),
        ] {
            assert_eq!(cell(text), expected);
        }
    }
}
