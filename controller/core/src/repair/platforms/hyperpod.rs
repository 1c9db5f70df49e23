//! SageMaker HyperPod replaces the instance of a node whose health label asks for it. It shows no progress on the Node.

use super::{Standing, is_noted};
use crate::{effect::NodeEdit, objects::NodeView};

pub const HEALTH_LABEL: &str = "sagemaker.amazonaws.com/node-health-status";
const PENDING: &str = "UnschedulablePendingReplacement";

fn set_health(value: &str) -> NodeEdit {
    NodeEdit { labels: [(HEALTH_LABEL.into(), Some(value.into()))].into(), ..NodeEdit::default() }
}

pub fn request() -> NodeEdit {
    set_health(PENDING)
}

pub fn withdrawal(node: &NodeView) -> NodeEdit {
    if node.label(HEALTH_LABEL) == Some(PENDING) { set_health("Schedulable") } else { NodeEdit::default() }
}

/// For a node that is still on the old instance.
pub fn standing(node: &NodeView, id: &str) -> Standing {
    match (node.label(HEALTH_LABEL) == Some(PENDING), is_noted(node, id)) {
        (true, true) => Standing::Waiting("waiting for HyperPod to replace the instance".into()),
        (true, false) => Standing::Taken("HyperPod was already going to replace the instance".into()),
        (false, true) => Standing::Refused(format!("{HEALTH_LABEL} was changed, and the instance is still the same")),
        (false, false) => Standing::Absent,
    }
}
