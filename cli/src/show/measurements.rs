//! What a node's tests have measured, beside like nodes' figures and its own past.

use jiff::Timestamp;
use sickbay_api::measurement::{Figure, TestRecord};
use sickbay_core::median;

use crate::screen::{Screen, Tone, between, count};

pub fn show(screen: &mut Screen, now: Timestamp, records: &[TestRecord]) {
    if records.is_empty() {
        return;
    }
    screen.heading("Measurements");
    let rows = records.iter().flat_map(|record| record.figures.iter().map(move |figure| row(now, record, figure)));
    screen.table("  ", "TEST,MEASUREMENT,VALUE,LIKE NODES,OWN PAST,RUN", rows);
}

fn row(now: Timestamp, record: &TestRecord, Figure { latest, past }: &Figure) -> (Tone, Vec<String>) {
    // The latest pass is among the past ones, and is not compared with itself.
    let past = &past[..past.len().saturating_sub(record.passed.into())];
    let beside = |usual: Option<f64>, number: usize, noun: &str| match usual {
        Some(usual) if usual > 0.0 => {
            format!("{:+.1}% on {usual}, median of {}", (latest.value / usual - 1.0) * 100.0, count(number, noun))
        }
        Some(usual) => format!("{usual}, median of {}", count(number, noun)),
        None => "none".into(),
    };
    let cells = vec![
        record.test.clone(),
        latest.name.clone(),
        latest.in_unit(latest.value),
        beside(latest.peer_median, latest.peers as usize, "node"),
        beside(median(past.into()), past.len(), "run"),
        format!("{} {} ago", if record.passed { "passed" } else { "failed" }, between(record.ended_at, now)),
    ];
    (if record.passed { Tone::Plain } else { Tone::Bad }, cells)
}
