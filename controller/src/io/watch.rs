//! The watches that feed the fleet.

use std::{fmt::Debug, pin::pin, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::ListParams,
    runtime::watcher::{Config, Event},
};
use serde::de::DeserializeOwned;
use sickbay_api::{
    HealthPolicy,
    keys::{PAUSE_CONFIG_MAP, REQUEST_LABEL},
};
use sickbay_runtime::{REQUEST_TIMEOUT, parsed::Parsed, watch::watch};
use tokio::{sync::mpsc::Sender, task::JoinSet};

use sickbay_core::fleet::{Input, store::Update};

/// A page of Nodes is in memory several times over while it is read, and each is some 20 kB.
const PAGE_SIZE: u32 = 25;
/// A rollback shows by the second reading after it.
const REVISION_INTERVAL: Duration = Duration::from_secs(15);

pub fn fleet(client: &Client, namespace: &str, inputs: &Sender<Input>) -> JoinSet<()> {
    let all = || Config::default().page_size(PAGE_SIZE);
    let tests = || all().labels(REQUEST_LABEL);
    let pause = all().fields(&format!("metadata.name={PAUSE_CONFIG_MAP}"));
    let mut watches = JoinSet::new();
    watches.spawn(forward(Api::all(client.clone()), all(), inputs.clone(), trusted(Input::Node)));
    watches.spawn(forward(Api::all(client.clone()), all(), inputs.clone(), trusted(Input::DaemonSet)));
    watches.spawn(forward(Api::namespaced(client.clone(), namespace), tests(), inputs.clone(), trusted(Input::Job)));
    watches.spawn(forward(
        Api::namespaced(client.clone(), namespace),
        tests(),
        inputs.clone(),
        trusted(Input::TestPod),
    ));
    watches.spawn(forward(
        Api::namespaced(client.clone(), namespace),
        pause,
        inputs.clone(),
        trusted(Input::ConfigMap),
    ));
    watches.spawn(forward(Api::all(client.clone()), all(), inputs.clone(), tolerant(Input::Health)));
    watches.spawn(forward(Api::all(client.clone()), all(), inputs.clone(), tolerant(Input::Policy)));
    watches.spawn(forward(Api::all(client.clone()), all(), inputs.clone(), tolerant(Input::Session)));
    watches.spawn(forward(Api::all(client.clone()), all(), inputs.clone(), tolerant(Input::Request)));
    watches.spawn(forward(Api::all(client.clone()), all(), inputs.clone(), tolerant(Input::Rule)));
    watches.spawn(forward_if_served(Api::all(client.clone()), all(), inputs.clone(), tolerant(Input::Rollout)));
    watches.spawn(read_revisions(Api::all(client.clone()), inputs.clone()));
    watches
}

/// A controller that was frozen or cut off while etcd was restored has seen no watch fail, and its watches would stay
/// silent for ever. The smallest consistent list there is gives etcd's revision, which shows that.
async fn read_revisions(api: Api<HealthPolicy>, inputs: Sender<Input>) {
    let one = ListParams::default().limit(1);
    loop {
        tokio::time::sleep(REVISION_INTERVAL).await;
        // The watches log an outage.
        if let Ok(Ok(list)) = tokio::time::timeout(REQUEST_TIMEOUT, api.list_metadata(&one)).await
            && let Some(revision) = list.metadata.resource_version.and_then(|version| version.parse().ok())
        {
            drop(inputs.send(Input::Revision(revision)).await);
        }
    }
}

pub fn pods_on(client: &Client, node: &str, inputs: Sender<Input>) -> impl Future<Output = ()> + use<> {
    // From the server's cache, since a current list can mean reading every pod of the cluster. A drain ends on one.
    let config = Config::default().any_semantic().fields(&format!("spec.nodeName={node}"));
    let node = node.to_string();
    forward(Api::all(client.clone()), config, inputs, trusted(move |update| Input::PodOn(node.clone(), update)))
}

pub fn all_pods(client: &Client, inputs: Sender<Input>) -> impl Future<Output = ()> + use<> {
    let config = Config::default().fields("status.phase!=Succeeded,status.phase!=Failed");
    forward(Api::all(client.clone()), config, inputs, |event| Some(Input::AnyPod(event)))
}

async fn forward<K>(api: Api<K>, config: Config, inputs: Sender<Input>, wrap: impl Fn(Event<K>) -> Option<Input>)
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    // A dead connection shows only when the watch fails to end on time.
    let mut events = pin!(watch(api, config.timeout(60)));
    while let Some(event) = events.next().await {
        match event.map(&wrap) {
            Ok(Some(input)) => drop(inputs.send(input).await),
            Ok(None) => {}
            Err(error) => {
                let is_missing = error.to_string().contains("404");
                let hint = if is_missing { "; are the CRDs in deploy/crds installed?" } else { "" };
                tracing::warn!("cannot watch {}: {error}{hint}", K::plural(&()));
                drop(inputs.send(Input::WatchFailed).await);
            }
        }
    }
}

/// For a kind that only a newer chart brings, with the right to watch it. Its absence is no outage, and is told once.
async fn forward_if_served<K>(
    api: Api<K>,
    config: Config,
    inputs: Sender<Input>,
    wrap: impl Fn(Event<K>) -> Option<Input>,
) where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let (mut events, mut is_failing) = (pin!(watch(api, config.timeout(60))), false);
    while let Some(event) = events.next().await {
        match event {
            Ok(event) => {
                is_failing &= !matches!(event, Event::InitDone);
                let Some(input) = wrap(event) else { continue };
                drop(inputs.send(input).await);
            }
            Err(_) if std::mem::replace(&mut is_failing, true) => {}
            Err(error) => tracing::warn!("cannot watch {}, so they stand still: {error}", K::plural(&())),
        }
    }
}

/// For Kubernetes' own kinds, which the API server has validated in full.
fn trusted<K>(wrap: impl Fn(Update<K>) -> Input) -> impl Fn(Event<K>) -> Option<Input> {
    move |event| Some(wrap(Update::Watched(event)))
}

/// An object that cannot be read is treated as absent, so that it stalls neither the watch nor any other node.
fn tolerant<K>(wrap: impl Fn(Update<K>) -> Input) -> impl Fn(Event<Parsed<K>>) -> Option<Input>
where
    K: Resource<DynamicType = ()>,
{
    move |event| {
        let read = |parsed: Parsed<K>| {
            let name = parsed.name_any();
            parsed.0.map_err(|invalid| {
                let error = sickbay_api::text::printable(&invalid.error, 300);
                tracing::error!("ignoring {} {name}, which cannot be read: {error}", K::kind(&()));
                Update::Unreadable(name)
            })
        };
        let update = match event {
            Event::Init => Update::Watched(Event::Init),
            Event::InitDone => Update::Watched(Event::InitDone),
            Event::InitApply(parsed) => Update::Watched(Event::InitApply(read(parsed).ok()?)),
            Event::Apply(parsed) => {
                read(parsed).map_or_else(|gone| gone, |object| Update::Watched(Event::Apply(object)))
            }
            Event::Delete(parsed) => {
                read(parsed).map_or_else(|gone| gone, |object| Update::Watched(Event::Delete(object)))
            }
        };
        Some(wrap(update))
    }
}
