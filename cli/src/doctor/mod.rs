//! `sickbay doctor`: whether Sickbay works in this cluster, or would. This module gathers; [`checks`] judges.

mod bmc;
mod check;
pub mod checks;
mod facts;
mod isolation;
mod nodes;
mod platform;
mod repairs;
mod replacement;
#[cfg(test)]
mod tests;
mod tolerations;

use std::{fmt::Debug, path::PathBuf};

use facts::{Facts, Seen};
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
    runtime::watcher::{Config, Event},
};
use serde::de::DeserializeOwned;
use sickbay_api::crds;
use sickbay_core::fleet::{Input, store::Update};
use sickbay_runtime::now;

use crate::{
    cluster::{Cluster, Feed},
    leader, policy_file,
    show::Page,
};

pub async fn run(cluster: &Cluster, policy: Option<PathBuf>, tries_bmcs: bool) -> anyhow::Result<Page> {
    let proposed = policy.as_deref().map(policy_file::load).transpose()?.unwrap_or_default();
    let version = cluster.ask(cluster.client.apiserver_version()).await?;
    let number = |text: &str| text.trim_end_matches('+').parse().unwrap_or(0);
    let mut feed = Feed::default();
    feed.add(cluster, Config::default(), Input::Node).await?;
    let daemon_sets = seen(feed.add(cluster, Config::default(), Input::DaemonSet).await);
    let own_objects = async {
        feed.add(cluster, Config::default(), Input::Policy).await?;
        feed.add(cluster, Config::default(), Input::Session).await?;
        feed.add(cluster, Config::default(), Input::Request).await?;
        feed.add(cluster, Config::default(), Input::Health).await
    };
    let own_objects = seen(own_objects.await);
    let mut crds = Vec::new();
    for (_, wanted) in crds::all() {
        let found = cluster.ask(cluster.all().get_opt(wanted["metadata"]["name"].as_str().unwrap_or_default())).await;
        crds.push((wanted, seen(found)));
    }
    let namespace = cluster.namespace().await.to_string();
    let lease = seen(leader::lease(cluster).await);
    let bindings = list(cluster).await;
    let admission = list(cluster).await.and_then(|policies| Ok((policies, bindings?)));
    // By a list, which needs no right beyond the one that the other DaemonSets need.
    let ours = ListParams::default().fields(&format!("metadata.namespace={namespace},metadata.name=sickbay-agent"));
    let agent = seen(cluster.ask(cluster.all().list(&ours)).await).map(|mut list| list.items.pop());
    let names = proposed.iter().filter_map(|policy| policy.metadata.name.clone()).collect();
    for mut policy in proposed {
        // Newer than any policy of that name in the cluster.
        policy.metadata.resource_version = Some(u64::MAX.to_string());
        feed.fleet.apply(Input::Policy(Update::Watched(Event::Apply(policy))), now());
    }
    let version = (number(&version.major), number(&version.minor));
    let facts = Facts {
        version,
        crds,
        namespace,
        lease,
        admission,
        own_objects,
        daemon_sets,
        agent,
        gpu_operator: gpu_operator(cluster).await,
        proposed: names,
        bmcs: if tries_bmcs { bmc::try_each(cluster, &feed.fleet).await } else { Vec::new() },
        fleet: feed.fleet,
    };
    Ok(checks::page(&facts, now()))
}

async fn gpu_operator(cluster: &Cluster) -> Option<serde_json::Value> {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("nvidia.com", "v1", "ClusterPolicy"));
    let policies = Api::<DynamicObject>::all_with(cluster.client.clone(), &kind);
    Some(cluster.ask(policies.list(&ListParams::default())).await.ok()?.items.pop()?.data)
}

fn seen<T>(result: anyhow::Result<T>) -> Seen<T> {
    result.map_err(|error| format!("{error:#}"))
}

async fn list<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug>(cluster: &Cluster) -> Seen<Vec<K>> {
    seen(cluster.ask(cluster.all::<K>().list(&ListParams::default())).await).map(|list| list.items)
}
