//! The page's charts, in SVG. Their colours come from the page's style sheet.

use super::{
    html::escaped,
    shape::{Report, Row},
    tables::{hours, percent},
};

const WIDTH: f64 = 960.0;
const PLOT_HEIGHT: f64 = 180.0;
const LEFT: f64 = 56.0;
const TOP: f64 = 10.0;
const MAX_LABELS: usize = 12;
const WIDEST_COLUMN: f64 = 64.0;

/// The step between the lines of a scale that reaches `highest` in five steps or fewer: 1, 2 or 5 times a power of ten.
fn step_for(highest: f64) -> f64 {
    let least = (highest / 5.0).max(0.01);
    let power = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].map(|it| it * power).into_iter().find(|step| *step >= least).unwrap_or(10.0 * power)
}

/// A column for each day or hour, with the faults at its foot and planned work on top.
pub fn columns(report: &Report) -> String {
    let rows = &report.by_period;
    let highest = rows.iter().map(|row| row.lost.all).fold(0.0, f64::max);
    let step = step_for(if highest > 0.0 { highest } else { 5.0 });
    let steps = (highest / step).ceil().max(1.0);
    let height_of = |hours: f64| hours / (steps * step) * PLOT_HEIGHT;
    let (floor, room) = (TOP + PLOT_HEIGHT, (WIDTH - LEFT) / rows.len().max(1) as f64);
    let mut svg =
        format!(r#"<svg viewBox="0 0 {WIDTH} {}" role="img" aria-label="GPU-hours lost over time">"#, floor + 24.0);
    for line in 0..=steps as u32 {
        let value = f64::from(line) * step;
        let (y, decimals) = (floor - height_of(value), if step < 1.0 { 2 } else { 0 });
        svg += &format!(r#"<line x1="{LEFT}" x2="{WIDTH}" y1="{y:.1}" y2="{y:.1}"/>"#);
        svg += &format!(r#"<text x="{}" y="{:.1}" text-anchor="end">{value:.decimals$}</text>"#, LEFT - 8.0, y + 4.0);
    }
    for (index, row) in rows.iter().enumerate() {
        let (middle, width) = (LEFT + (index as f64 + 0.5) * room, (room * 0.7).min(WIDEST_COLUMN));
        let tip =
            format!("{}: {} GPU-hours lost, {} available", row.name, hours(row.lost.all), percent(row.availability));
        svg += &format!("\n<g><title>{}</title>", escaped(&tip));
        for (class, top, hours) in
            [("faults", row.lost.faults, row.lost.faults), ("planned", row.lost.all, row.lost.planned)]
        {
            let (x, y, height) = (middle - width / 2.0, floor - height_of(top), height_of(hours));
            svg += &format!(r#"<rect class="{class}" x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}"/>"#);
        }
        svg += "</g>";
        if index % rows.len().div_ceil(MAX_LABELS) == 0 {
            // The name is a date and a time, and the axis has room for one of them.
            let label = row.name.get(if report.range.is_short() { 11..16 } else { 5..10 }).unwrap_or_default();
            svg += &format!(
                r#"<text x="{middle:.1}" y="{}" text-anchor="middle">{}</text>"#,
                floor + 18.0,
                escaped(label)
            );
        }
    }
    svg + "</svg>"
}

/// One bar of several parts, each with its class. `whole` fills the width.
pub fn bar(parts: &[(&str, f64)], whole: f64) -> String {
    let (mut svg, mut x) =
        (String::from(r#"<svg class="bar" viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true">"#), 0.0);
    for (class, value) in parts.iter().filter(|(_, value)| *value > 0.0) {
        let width = value / whole * 100.0;
        svg += &format!(r#"<rect class="{class}" x="{x:.2}" width="{width:.2}" height="1"/>"#);
        x += width;
    }
    svg + "</svg>"
}

pub fn loss_bar(row: &Row, worst: f64) -> String {
    bar(&[("faults", row.lost.faults), ("planned", row.lost.planned)], worst)
}
