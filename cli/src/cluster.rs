//! Reaching the cluster as kubectl does, and keeping a picture of it up to date.

use std::{fmt::Debug, path::PathBuf};

use anyhow::{Context, anyhow};
use clap::Args;
use futures::{
    FutureExt, StreamExt,
    stream::{BoxStream, SelectAll},
};
use k8s_openapi::api::{apps::v1::Deployment, authentication::v1::SelfSubjectReview};
use kube::{
    Api, Client, Config, Resource, ResourceExt,
    api::{ListParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde::de::DeserializeOwned;
use sickbay_api::{Period, keys::OWN_POD_LABEL, text::printable};
use sickbay_core::fleet::{Fleet, Input, store::Update};
use sickbay_runtime::{now, parsed::Parsed};
use tokio::sync::OnceCell;

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig [default: KUBECONFIG, then ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The controller's namespace [default: where its Deployment is, or else sickbay]
    #[arg(long, short, global = true, value_name = "NS")]
    namespace: Option<String>,
    /// How long the API server may take to answer
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s")]
    request_timeout: Period,
}

pub struct Cluster {
    pub client: Client,
    pub address: String,
    namespace: OnceCell<String>,
    patience: Period,
}

/// Which nodes a command is about.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    pub node: Option<&'a str>,
    pub selector: Option<&'a str>,
}

impl Connection {
    pub async fn open(self) -> anyhow::Result<Cluster> {
        let options = KubeConfigOptions { context: self.context, ..KubeConfigOptions::default() };
        let file = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        let in_pod = || Config::incluster().ok().filter(|_| self.kubeconfig.is_none() && options.context.is_none());
        let mut config = match file {
            Ok(file) => Config::from_custom_kubeconfig(file, &options).await.context("cannot use the kubeconfig")?,
            Err(error) => in_pod()
                .ok_or_else(|| anyhow!("no cluster to talk to: {error}. Set KUBECONFIG or pass --kubeconfig"))?,
        };
        config.default_retry = false;
        let address = config.cluster_url.to_string();
        let client = Client::try_from(config).context("cannot build the API client")?;
        Ok(Cluster { client, address, namespace: OnceCell::new_with(self.namespace), patience: self.request_timeout })
    }
}

impl Cluster {
    pub fn all<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    /// One request, with a deadline and the server's own words for a refusal.
    pub async fn ask<T>(&self, request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
        self.in_time(request).await?.map_err(|error| match error {
            kube::Error::Api(status) => anyhow!("{}", status.message),
            error => self.unreachable(error.into()),
        })
    }

    async fn in_time<T>(&self, work: impl Future<Output = T>) -> anyhow::Result<T> {
        if self.patience.is_zero() {
            return Ok(work.await);
        }
        let late = |_| anyhow!("{} did not answer within {}", self.address, self.patience);
        tokio::time::timeout(self.patience.duration(), work).await.map_err(late)
    }

    fn unreachable(&self, error: anyhow::Error) -> anyhow::Error {
        anyhow!("cannot reach {}: {}", self.address, error.root_cause())
    }

    /// The user's name as the API server knows it.
    pub async fn user(&self) -> String {
        let review = self.ask(self.all().create(&PostParams::default(), &SelfSubjectReview::default())).await;
        review.ok().and_then(|review| review.status?.user_info?.username).unwrap_or_default()
    }

    pub async fn namespace(&self) -> &str {
        let find = async || {
            let ours = ListParams::default().labels(&format!("{}={}", OWN_POD_LABEL.0, OWN_POD_LABEL.1));
            let found = self.ask(self.all::<Deployment>().list_metadata(&ours)).await;
            found.ok().and_then(|found| found.items.first()?.namespace()).unwrap_or_else(|| "sickbay".into())
        };
        self.namespace.get_or_init(find).await
    }

    /// Nodes, their reports, policies and sessions.
    pub async fn follow(&self, scope: Scope<'_>) -> anyhow::Result<Feed> {
        let all = watcher::Config::default;
        let named = scope.node.map_or_else(all, |name| all().fields(&format!("metadata.name={name}")));
        let mut feed = Feed::default();
        feed.add(self, scope.selector.map_or(named.clone(), |labels| named.clone().labels(labels)), Input::Node)
            .await?;
        feed.add(self, all(), Input::Policy).await?;
        feed.add(self, named, Input::Health).await?;
        feed.add(self, all(), Input::Session).await?;
        Ok(feed)
    }
}

enum Item {
    Input(Box<Input>),
    Listed(Box<Input>),
    Unreadable(String),
}

/// The controller's own picture of the cluster, filled with the user's rights.
#[derive(Default)]
pub struct Feed {
    pub fleet: Fleet,
    watches: SelectAll<BoxStream<'static, Result<Item, watcher::Error>>>,
}

impl Feed {
    /// Returns once every object of the kind is in the picture.
    pub async fn add<K>(
        &mut self,
        cluster: &Cluster,
        config: watcher::Config,
        wrap: fn(Update<K>) -> Input,
    ) -> anyhow::Result<()>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let events = watcher::watcher(cluster.all::<Parsed<K>>(), config).default_backoff();
        let mut items = events.map(move |event| event.map(|event| read(event, wrap))).boxed();
        while let Some(item) = cluster.in_time(items.next()).await? {
            let item = item.map_err(|error| match error {
                watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404 => anyhow!(
                    "Sickbay is not installed on {}: it has no {}. `sickbay doctor` says what is missing",
                    cluster.address,
                    K::plural(&())
                ),
                watcher::Error::InitialListFailed(kube::Error::Api(status)) => anyhow!("{}", status.message),
                error => cluster.unreachable(error.into()),
            })?;
            let is_last = matches!(item, Item::Listed(_));
            self.take(Ok(item));
            if is_last {
                break;
            }
        }
        self.watches.push(items);
        Ok(())
    }

    /// Waits for the picture to change.
    pub async fn changed(&mut self) {
        let mut next = self.watches.next().await;
        while let Some(item) = next {
            self.take(item);
            next = self.watches.next().now_or_never().flatten();
        }
    }

    fn take(&mut self, item: Result<Item, watcher::Error>) {
        let warning = match item {
            Ok(Item::Input(input) | Item::Listed(input)) => return drop(self.fleet.apply(*input, now())),
            Ok(Item::Unreadable(warning)) => warning,
            Err(error) => format!("what is shown may be out of date: {error}"),
        };
        eprintln!("warning: {}", printable(&warning, 500));
    }
}

fn read<K: Resource<DynamicType = ()>>(event: Event<Parsed<K>>, wrap: fn(Update<K>) -> Input) -> Item {
    let (parsed, rebuild): (_, fn(K) -> Event<K>) = match event {
        Event::Init => return Item::Input(wrap(Update::Watched(Event::Init)).into()),
        Event::InitDone => return Item::Listed(wrap(Update::Watched(Event::InitDone)).into()),
        Event::InitApply(parsed) => (parsed, Event::InitApply),
        Event::Apply(parsed) => (parsed, Event::Apply),
        Event::Delete(parsed) => (parsed, Event::Delete),
    };
    let name = parsed.name_any();
    match parsed.0 {
        Ok(object) => Item::Input(wrap(Update::Watched(rebuild(object))).into()),
        Err(invalid) => Item::Unreadable(format!("{} {name} cannot be read: {}", K::kind(&()), invalid.error)),
    }
}
