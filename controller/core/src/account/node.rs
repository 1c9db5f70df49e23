//! What a report needs to know of a node.

use kube::ResourceExt;
use sickbay_api::{NodeHealth, quarantine::NodeRecord};

use crate::{
    fleet::Fleet,
    objects::{NodeView, labels::LabelMap},
    policy::UNSELECTED,
};

const MAX_LABELS: usize = 64;
/// There are dozens of these on a node, and they tell neither where it is nor what it is for.
const SKIPPED_LABELS: [&str; 2] = ["feature.node.kubernetes.io/", "nvidia.com/gpu.deploy."];
/// Those of NVIDIA's and AMD's labellers, GKE and EKS.
const MODEL_LABELS: [&str; 4] = [
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
];

/// Physical GPUs. The node's capacity comes last, since under MIG or time-slicing it counts their shares.
pub fn gpu_count(fleet: &Fleet, node: &NodeView) -> u32 {
    let counted = fleet.health_of(node).and_then(|health| health.status.as_ref()?.counts).map(|counts| counts.gpus);
    let labelled = || node.label("nvidia.com/gpu.count")?.parse().ok();
    counted.filter(|gpus| *gpus > 0).or_else(labelled).unwrap_or_else(|| {
        let policy = fleet.policy_of(node.name()).and_then(|name| fleet.policy(name).ok());
        node.capacity(&policy.unwrap_or(&UNSELECTED).spec.validation.gpu_resource)
    })
}

pub fn gpu_model(labels: &impl LabelMap) -> Option<&str> {
    MODEL_LABELS.iter().find_map(|key| labels.value(key))
}

/// Whether the record would have this label if the node had had it.
pub fn is_recorded_label(record: &NodeRecord, key: &str) -> bool {
    record.labels.contains_key(key) || (record.labels.len() < MAX_LABELS && !is_skipped(key))
}

fn is_skipped(key: &str) -> bool {
    SKIPPED_LABELS.iter().any(|start| key.starts_with(start))
}

pub fn record(fleet: &Fleet, node: &NodeView, health: &NodeHealth) -> NodeRecord {
    let is_needed = |key: &str| key == fleet.settings.history.rack_label || MODEL_LABELS.contains(&key);
    let mut labels: Vec<_> = node.labels().pairs().filter(|(key, _)| is_needed(key) || !is_skipped(key)).collect();
    labels.sort_by_key(|(key, _)| (!is_needed(key), key.starts_with("nvidia.com/")));
    NodeRecord {
        gpus: gpu_count(fleet, node),
        known_since: health.creation_timestamp().map(|time| time.0),
        labels: labels.into_iter().take(MAX_LABELS).map(|(key, value)| (key.into(), value.into())).collect(),
    }
}
