//! GKE reports the host of a node that has a label, and restarts the node on a sound one under the same name.
//!
//! It removes the label after a success and after a failure. Only a second label, with its status, tells them apart.

use sickbay_api::{FaultKind, keys::GKE_FAULT_ANNOTATION, quarantine::Replacement};

use super::{Standing, is_noted};
use crate::{effect::NodeEdit, fleet::Target, objects::NodeView, reason::quoted};

pub const POOL_LABEL: &str = "cloud.google.com/gke-nodepool";
const REQUEST_LABEL: &str = "cloud.google.com/fault-behavior";
const STATUS_LABEL: &str = "cloud.google.com/report-and-replace-status";

pub fn request(target: Target) -> NodeEdit {
    let mut faults = target.session.status.iter().flat_map(|status| &status.faults);
    let behavior = if faults.any(|fault| fault.finding.kind == FaultKind::Xid) { "XID" } else { "unspecified" };
    NodeEdit {
        labels: [(REQUEST_LABEL.into(), Some(behavior.into()))].into(),
        annotations: [(GKE_FAULT_ANNOTATION.into(), Some(target.cause()))].into(),
        ..NodeEdit::default()
    }
}

pub fn withdrawal() -> NodeEdit {
    NodeEdit { labels: [(REQUEST_LABEL.into(), None)].into(), ..NodeEdit::default() }
}

/// Whether the Node still shows the success of an earlier request.
pub fn shows_done(node: &NodeView) -> bool {
    node.label(STATUS_LABEL).is_some_and(|status| status.eq_ignore_ascii_case("OperationDONE"))
}

pub fn standing(node: Option<&NodeView>, id: &str, record: &Replacement) -> Standing {
    let Some(node) = node else { return Standing::Taken("waiting for GKE to bring it back".into()) };
    let (is_ours, status) = (is_noted(node, id), node.label(STATUS_LABEL));
    // Google's pages spell these in more than one way.
    let has_failed = |status: &str| ["Error", "OperationFAILED"].iter().any(|it| it.eq_ignore_ascii_case(status));
    // A success from before our request says nothing, until GKE has been seen to take this one.
    let status = status.filter(|_| !(is_ours && record.done_before && !record.accepted && shows_done(node)));
    match (node.label(REQUEST_LABEL), status) {
        (Some(_), Some(status)) if !has_failed(status) => Standing::Taken(format!("GKE shows {}", quoted(status))),
        // A failure that shows beside the request is an earlier request's.
        (Some(_), _) if is_ours => Standing::Waiting("waiting for GKE to report the host".into()),
        (Some(_), _) => Standing::Taken("someone else has asked GKE to report the host".into()),
        (None, _) if !is_ours && !record.sent => Standing::Absent,
        (None, Some(status)) if has_failed(status) => {
            Standing::Refused(format!("GKE shows {STATUS_LABEL}={}", quoted(status)))
        }
        (None, None) if is_ours && !record.accepted => {
            Standing::Refused(format!("the label {REQUEST_LABEL} was removed before GKE acted on it"))
        }
        // Someone has removed the label in the middle, so the machine may still be the old one.
        (None, Some(status)) if !shows_done(node) => {
            Standing::Taken(format!("GKE shows {}, and the label {REQUEST_LABEL} is gone", quoted(status)))
        }
        (None, _) => Standing::Done,
    }
}
