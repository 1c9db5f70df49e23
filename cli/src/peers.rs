//! Whether explaining a node takes its peers too.

use futures::future::join_all;
use k8s_openapi::api::core::v1::Node;
use kube::{ResourceExt, api::ListParams};
use sickbay_api::{NodeHealth, policy::DEFAULT_MIN_PEERS};
use sickbay_core::fleet::{Fleet, peers};

use crate::{cluster::Cluster, lookup::report};

const SAMPLE: u32 = 20;

/// The selector of the node's peers, if it was measured before enough of them were, or may have less hardware than they
/// do. A group can be thousands of nodes, which are too many to read for every `explain`, so a sample decides the latter.
pub async fn worth_reading(cluster: &Cluster, fleet: &Fleet, node: &str) -> anyhow::Result<Option<String>> {
    let group = fleet.nodes.get(node).and_then(|node| peers::group_of(node));
    let Some(selector) = group.map(|(key, value)| format!("{key}={value}")) else { return Ok(None) };
    let records = fleet.healths.get(node).into_iter().flat_map(|health| &health.spec.measurements);
    if records.flat_map(|record| &record.figures).any(|figure| figure.latest.peers < DEFAULT_MIN_PEERS) {
        return Ok(Some(selector));
    }
    let Some(own) = report(fleet, node).and_then(|report| report.counts) else { return Ok(None) };
    let (nodes, healths) = (cluster.all::<Node>(), cluster.all::<NodeHealth>());
    let sample = cluster.ask(nodes.list_metadata(&ListParams::default().labels(&selector).limit(SAMPLE))).await?;
    let names: Vec<_> = sample.iter().map(ResourceExt::name_any).collect();
    // A peer's report that cannot be read must not keep this node from being explained.
    let reports = join_all(names.iter().map(|name| cluster.ask(healths.get(name)))).await;
    let mut counts = reports.into_iter().filter_map(|health| health.ok()?.status?.counts);
    Ok(counts.any(|peer| peers::has_less(&own, &peer)).then_some(selector))
}
