//! Copying the figures of finished tests to the NodeHealth, where they outlast their requests.

use std::cmp::Reverse;

use jiff::Timestamp;
use sickbay_api::{
    NodeHealth,
    measurement::{Figure, Measurement, TestRecord},
    validation_request::{TestRun, Verdict},
};

use super::speed::PeerFigures;
use crate::{
    effect::{DONE, Flow, write_health},
    fleet::{Fleet, groups},
    objects::NodeView,
};

const MAX_RECORDS: usize = 16;
const MAX_PAST: usize = 8;

/// The figure's values in the node's last passes of this setup.
pub fn past<'h>(health: &'h NodeHealth, setup: &str, measured: &Measurement) -> &'h [f64] {
    let record = health.spec.measurements.iter().find(|record| record.setup == setup);
    record.map_or(&[], |record| past_in(record, measured))
}

fn past_in<'r>(record: &'r TestRecord, measured: &Measurement) -> &'r [f64] {
    let is_same = |it: &&Figure| it.latest.name == measured.name && it.latest.unit == measured.unit;
    record.figures.iter().find(is_same).map_or(&[], |figure| &figure.past)
}

/// The node's records. A figure that had few peers when it was judged is set beside those that it has now.
pub fn of_node(fleet: &Fleet, node: &NodeView, now: Timestamp) -> Vec<TestRecord> {
    let mut records = fleet.health_of(node).map(|health| health.spec.measurements.clone()).unwrap_or_default();
    for record in &mut records {
        let peers = PeerFigures::recorded(fleet, node, &record.setup, now);
        for Figure { latest, .. } in &mut record.figures {
            let present = peers.beside(latest);
            if present.peers > latest.peers {
                *latest = present;
            }
        }
    }
    records
}

pub fn keep(fleet: &Fleet, node: &NodeView, health: &NodeHealth) -> Flow {
    let results = fleet.requests.group(&groups::on_node(node.name())).filter_map(|request| request.node(node.name()));
    let own = results.filter(|it| it.clean.as_ref().map(|clean| &clean.node_uid) == node.metadata.uid.as_ref());
    let mut runs: Vec<_> = own.flat_map(|result| &result.tests).filter(|run| speaks_for_node(run)).collect();
    if runs.is_empty() {
        return DONE;
    }
    runs.sort_by_key(|run| run.ended_at);
    write_health(health, |spec| {
        runs.into_iter().for_each(|run| record(&mut spec.measurements, run));
        spec.measurements.sort_by_key(|record| (Reverse(record.ended_at), record.setup.clone()));
        spec.measurements.truncate(MAX_RECORDS);
    })
}

/// The figure of a batch that failed may be another member's doing.
fn speaks_for_node(run: &TestRun) -> bool {
    let has_verdict = run.verdict == Verdict::Passed || (run.verdict == Verdict::Failed && run.singles_out_node());
    has_verdict && !run.measurements.is_empty()
}

fn record(records: &mut Vec<TestRecord>, run: &TestRun) {
    let (ended_at, passed) = (run.ended_at.unwrap_or_default(), run.verdict == Verdict::Passed);
    let earlier = records.iter().find(|record| record.setup == run.setup);
    if earlier.is_some_and(|record| record.ended_at >= ended_at) {
        return;
    }
    let figure = |latest: &Measurement| {
        let mut past = earlier.map_or(&[][..], |record| past_in(record, latest)).to_vec();
        past.extend(passed.then_some(latest.value));
        past.drain(..past.len().saturating_sub(MAX_PAST));
        Figure { latest: latest.clone(), past }
    };
    let figures = run.measurements.iter().map(figure).collect();
    records.retain(|record| record.setup != run.setup);
    records.push(TestRecord { test: run.name.clone(), setup: run.setup.clone(), ended_at, passed, figures });
}
