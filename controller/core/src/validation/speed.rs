//! Judging a figure by what the policy expects of it: its bounds, like nodes, and the node's own past.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use sickbay_api::{
    Period,
    measurement::{Measurement, TestRecord},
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
        for (other, record) in recent_records(fleet, setup, now).filter(|(other, _)| are_peers(node, other)) {
            all.0.insert(other.name(), latest(record));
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

/// The recorded figures of one setup, by peer group. Looking for each node's peers in the whole fleet would take seconds.
pub struct GroupedFigures<'a>(HashMap<(&'a str, &'a str), Vec<(&'a str, &'a TestRecord)>>);

impl<'a> GroupedFigures<'a> {
    pub fn recorded(fleet: &'a Fleet, setup: &str, now: Timestamp) -> Self {
        let mut all = HashMap::<_, Vec<_>>::new();
        for (node, record) in recent_records(fleet, setup, now) {
            if let Some(group) = peers::group_of(node) {
                all.entry(group).or_default().push((node.name(), record));
            }
        }
        Self(all)
    }

    pub fn peers_of(&self, node: &'a NodeView) -> PeerFigures<'a> {
        let group = peers::group_of(node).and_then(|group| self.0.get(&group)).into_iter().flatten();
        let others = group.filter(|(name, _)| *name != node.name());
        PeerFigures(others.map(|(name, record)| (*name, latest(record))).collect())
    }
}

fn recent_records<'a>(
    fleet: &'a Fleet,
    setup: &str,
    now: Timestamp,
) -> impl Iterator<Item = (&'a NodeView, &'a TestRecord)> {
    fleet.healths.group(&groups::measured_by(setup)).filter_map(move |health| {
        let mut records = health.spec.measurements.iter();
        let record = records.find(|it| it.setup == setup && now < PEERS_COUNT_FOR.after(it.ended_at))?;
        Some((fleet.nodes.get(health.metadata.name.as_deref()?)?.as_ref(), record))
    })
}

fn latest(record: &TestRecord) -> Vec<&Measurement> {
    record.figures.iter().map(|figure| &figure.latest).collect()
}

pub fn are_peers(node: &NodeView, other: &NodeView) -> bool {
    node.name() != other.name() && peers::group_of(node).is_some_and(|group| peers::group_of(other) == Some(group))
}

/// Whether the comparison with like nodes was wanted, and there were too few for it.
pub fn lacks_peers(expected: &Expectation, measured: &Measurement) -> bool {
    expected.measurement == measured.name && expected.peer_tolerance.is_some() && measured.peers < expected.min_peers
}

/// One field of an expectation, applied to a figure.
pub struct Comparison {
    /// Such as `bus-bandwidth peerTolerance`.
    pub name: String,
    /// How the figure falls short, in words, if it does.
    pub shortfall: Option<String>,
}

/// Those that are wanted and can be made. `past` has the figure's values in the node's last passes.
pub fn compare(expected: &Expectation, measured: &Measurement, past: &[f64]) -> Vec<Comparison> {
    let value = measured.value;
    let beyond = |usual: Option<f64>, tolerance: Option<Tolerance>, whose: &str| {
        let (usual, tolerance) = (usual.filter(|usual| *usual > 0.0)?, tolerance?);
        let (gap, side) = if expected.lower_is_better { (value - usual, "above") } else { (usual - value, "below") };
        let (percent, usual) = (gap / usual * 100.0, measured.in_unit(usual));
        let words = || format!("{percent:.1}% {side} the median of {whose} ({usual}), where {tolerance} is allowed");
        Some((gap > 0.0 && rounded(percent) > tolerance.percent()).then(words))
    };
    let floor = |min| (value < min).then(|| format!("below the floor of {}", measured.in_unit(min)));
    let ceiling = |max| (value > max).then(|| format!("above the ceiling of {}", measured.in_unit(max)));
    let of_peers = measured.peer_median.filter(|_| measured.peers >= expected.min_peers);
    let of_past = median(past.into()).filter(|_| past.len() >= MIN_PAST);
    let all = [
        ("min", expected.min.map(floor)),
        ("max", expected.max.map(ceiling)),
        ("peerTolerance", beyond(of_peers, expected.peer_tolerance, &format!("{} like nodes", measured.peers))),
        ("pastTolerance", beyond(of_past, expected.past_tolerance, &format!("its last {} passes", past.len()))),
    ];
    let made = all.into_iter().filter_map(|(field, outcome)| {
        let shortfall = outcome?.map(|how| format!("{measured}, {how}"));
        Some(Comparison { name: format!("{} {field}", measured.name), shortfall })
    });
    made.collect()
}
