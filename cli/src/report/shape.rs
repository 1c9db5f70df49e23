//! The report as data. Its JSON is this, field for field.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use sickbay_api::{policy::History, quarantine::Activity};

use super::{losses::Piece, range::Range};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// What was asked for, cut to what the history covers.
    pub range: Range,
    pub requested: Range,
    pub exceeds_history: bool,
    pub selector: Option<String>,
    pub rack_label: String,
    pub retention: History,
    pub notes: Vec<String>,
    pub nodes: usize,
    pub gpus: u64,
    pub total: Row,
    /// In service while a fault's session waited, or only observed. It is not part of any loss.
    #[serde(rename = "faultyInServiceGPUHours", serialize_with = "rounded")]
    pub faulty_in_service: f64,
    pub times: Times,
    /// Of the sessions that closed in the range; `Open` for those that were open at its end.
    pub outcomes: BTreeMap<String, usize>,
    pub by_period: Vec<Row>,
    pub by_cause: Vec<Row>,
    pub by_rack: Vec<Row>,
    pub by_model: Vec<Row>,
    pub by_node: Vec<Row>,
    #[serde(rename = "byGPU")]
    pub by_gpu: Vec<Row>,
    pub by_session: Vec<Row>,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub name: String,
    /// Sessions in the range.
    pub faults: usize,
    pub planned: usize,
    /// Absent where the row is no set of nodes.
    #[serde(rename = "gpuHours", serialize_with = "rounded_if_some", skip_serializing_if = "Option::is_none")]
    pub possible: Option<f64>,
    /// From 0 to 1.
    #[serde(serialize_with = "rounded_if_some", skip_serializing_if = "Option::is_none")]
    pub availability: Option<f64>,
    #[serde(rename = "lostGPUHours")]
    pub lost: Lost,
    /// For a node, its causes; for a GPU, its nodes and causes; for a session, its cause, outcome and reason.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
}

/// `all` is the sum of the next two, and also of the last four.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Lost {
    #[serde(serialize_with = "rounded")]
    pub all: f64,
    #[serde(serialize_with = "rounded")]
    pub faults: f64,
    #[serde(serialize_with = "rounded")]
    pub planned: f64,
    #[serde(serialize_with = "rounded")]
    pub work: f64,
    #[serde(serialize_with = "rounded")]
    pub waiting_for_limit: f64,
    #[serde(serialize_with = "rounded")]
    pub waiting_for_window: f64,
    #[serde(serialize_with = "rounded")]
    pub waiting_for_person: f64,
}

/// The last four are over the same faults as `to_repair`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Times {
    pub to_isolate: Spread,
    pub to_repair: Spread,
    pub in_service: Spread,
    pub downtime: Spread,
    pub work: Spread,
    pub waiting: Spread,
}

/// In seconds. Each is one of the values: the nearest rank.
#[derive(Serialize)]
pub struct Spread {
    pub count: usize,
    #[serde(serialize_with = "rounded_if_some")]
    pub median: Option<f64>,
    #[serde(serialize_with = "rounded_if_some")]
    pub p90: Option<f64>,
    #[serde(serialize_with = "rounded_if_some")]
    pub max: Option<f64>,
}

pub fn round(number: f64) -> f64 {
    // Adding zero turns the sum of nothing, which is minus zero, into zero.
    (number * 1e6).round() / 1e6 + 0.0
}

fn rounded<S: Serializer>(number: &f64, out: S) -> Result<S::Ok, S::Error> {
    round(*number).serialize(out)
}

fn rounded_if_some<S: Serializer>(number: &Option<f64>, out: S) -> Result<S::Ok, S::Error> {
    number.map(round).serialize(out)
}

impl Lost {
    /// In the order of the fields.
    pub fn parts(self) -> [f64; 7] {
        let Self { all, faults, planned, work, waiting_for_limit, waiting_for_window, waiting_for_person } = self;
        [all, faults, planned, work, waiting_for_limit, waiting_for_window, waiting_for_person]
    }
}

impl Spread {
    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.map(|value| value.max(0.0)).collect();
        values.sort_by(f64::total_cmp);
        let at = |percent: usize| values.get((values.len() * percent).div_ceil(100).saturating_sub(1)).copied();
        Self { count: values.len(), median: at(50), p90: at(90), max: at(100) }
    }
}

impl Row {
    pub fn add_loss(&mut self, piece: &Piece, hours: f64) {
        let lost = &mut self.lost;
        lost.all += hours;
        *(if piece.stretch.planned { &mut lost.planned } else { &mut lost.faults }) += hours;
        *match piece.stretch.activity {
            Activity::Limit => &mut lost.waiting_for_limit,
            Activity::Window => &mut lost.waiting_for_window,
            Activity::Person => &mut lost.waiting_for_person,
            _ => &mut lost.work,
        } += hours;
    }

    pub fn add_session(&mut self, is_for_fault: bool) {
        *(if is_for_fault { &mut self.faults } else { &mut self.planned }) += 1;
    }

    pub fn add_possible(&mut self, hours: f64) {
        *self.possible.get_or_insert(0.0) += hours;
    }

    pub fn add_detail(&mut self, detail: &str) {
        if !detail.is_empty() && !self.details.iter().any(|known| known == detail) {
            self.details.push(detail.into());
        }
    }

    /// The share of the possible time that is left after losing so much.
    pub fn share_left(&self, lost: f64) -> Option<f64> {
        self.possible.filter(|hours| *hours > 0.0).map(|hours| (1.0 - lost / hours).max(0.0))
    }

    pub fn finished(self) -> Self {
        Self { availability: self.share_left(self.lost.all), ..self }
    }
}
