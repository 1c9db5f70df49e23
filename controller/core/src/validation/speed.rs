//! Judging a figure by what the policy expects of it: its bounds, like nodes, and the node's own past.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{
    Period,
    measurement::Measurement,
    policy::{Expectation, Test, Tolerance},
};

use super::measurements::rounded;
use crate::{
    fleet::{Fleet, groups, peers},
    names,
    objects::NodeView,
};

/// Drivers and firmware change, so a peer's figure counts for no longer than this.
const PEERS_COUNT_FOR: Period = Period::hours(30 * 24);
/// With fewer passes than this, the node's past gives no verdict.
const MIN_PAST: usize = 3;

/// Changes with what the test runs and on how many nodes, but not with how it is judged or timed.
pub fn setup(test: &Test, nodes: usize) -> String {
    names::digest(&(&test.name, &test.image, &test.command, &test.pod_template, test.all_gpus, nodes))
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let (low, high) = (values.get(values.len().checked_sub(1)? / 2)?, values.get(values.len() / 2)?);
    Some(rounded(low.midpoint(*high)))
}

/// The latest figures that like nodes have of one setup of a test, whether or not they passed. A fleet that has slowed
/// down as a whole thus becomes its own measure.
#[derive(Default)]
pub struct PeerFigures<'a>(BTreeMap<&'a str, Vec<&'a Measurement>>);

impl<'a> PeerFigures<'a> {
    /// From the NodeHealths.
    pub fn recorded(fleet: &'a Fleet, node: &NodeView, setup: &str, now: Timestamp) -> Self {
        let mut all = Self::default();
        for health in fleet.healths.group(&groups::measured_by(setup)) {
            let records = health.spec.measurements.iter();
            for record in records.filter(|it| it.setup == setup && now < PEERS_COUNT_FOR.after(it.ended_at)) {
                all.add(fleet, node, &health.name_any(), record.figures.iter().map(|figure| &figure.latest));
            }
        }
        all
    }

    /// Takes in another node's figures, if it is a peer of `node` and has none here yet.
    pub fn add(
        &mut self,
        fleet: &'a Fleet,
        node: &NodeView,
        other: &str,
        figures: impl Iterator<Item = &'a Measurement>,
    ) {
        if let Some(other) = fleet.nodes.get(other).filter(|other| are_peers(node, other)) {
            self.0.entry(other.name()).or_insert_with(|| figures.collect());
        }
    }

    pub fn leave_out(&mut self, node: &str) {
        self.0.remove(node);
    }

    /// The measurement, with its peers' median.
    pub fn beside(&self, own: &Measurement) -> Measurement {
        let alike = self.0.values().flatten().filter(|it| it.name == own.name && it.unit == own.unit);
        let values: Vec<_> = alike.map(|it| it.value).collect();
        Measurement { peers: values.len().try_into().unwrap_or(u32::MAX), peer_median: median(values), ..own.clone() }
    }
}

pub fn are_peers(node: &NodeView, other: &NodeView) -> bool {
    node.name() != other.name() && peers::group_of(node).is_some_and(|group| peers::group_of(other) == Some(group))
}

/// Whether the comparison with like nodes was wanted, and there were too few for it.
pub fn lacks_peers(expected: &Expectation, measured: &Measurement) -> bool {
    expected.measurement == measured.name && expected.peer_tolerance.is_some() && measured.peers < expected.min_peers
}

/// How the figure falls short, in words, if it does. `past` has its values in the node's last passes.
pub fn shortfall(expected: &Expectation, measured: &Measurement, past: &[f64]) -> Option<String> {
    let value = measured.value;
    let beyond = |usual: Option<f64>, tolerance: Option<Tolerance>, whose: &str| {
        let (usual, tolerance) = (usual.filter(|usual| *usual > 0.0)?, tolerance?);
        let (gap, side) = if expected.lower_is_better { (value - usual, "above") } else { (usual - value, "below") };
        let (percent, usual) = (gap / usual * 100.0, measured.in_unit(usual));
        (gap > 0.0 && rounded(percent) > tolerance.percent())
            .then(|| format!("{percent:.1}% {side} the median of {whose} ({usual}), where {tolerance} is allowed"))
    };
    let floor =
        expected.min.filter(|min| value < *min).map(|it| format!("below the floor of {}", measured.in_unit(it)));
    let ceiling =
        expected.max.filter(|max| value > *max).map(|it| format!("above the ceiling of {}", measured.in_unit(it)));
    let of_peers = measured.peer_median.filter(|_| measured.peers >= expected.min_peers);
    let of_past = median(past.into()).filter(|_| past.len() >= MIN_PAST);
    let how = floor
        .or(ceiling)
        .or_else(|| beyond(of_peers, expected.peer_tolerance, &format!("{} like nodes", measured.peers)))
        .or_else(|| beyond(of_past, expected.past_tolerance, &format!("its last {} passes", past.len())))?;
    Some(format!("{measured}, {how}"))
}
