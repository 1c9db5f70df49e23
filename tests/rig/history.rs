//! Every version of every object of one kind, as a watch delivers them.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use kube::{
    Api, Client, Resource, ResourceExt,
    core::DeserializeGuard,
    runtime::watcher::{Config, Event, watcher},
};
use serde::de::DeserializeOwned;
use tokio::task::AbortHandle;

use crate::{RUNTIME, eventually};

struct Record<K> {
    /// Oldest first. A deletion appears as a last version that has a deletion timestamp.
    versions: Vec<Arc<K>>,
    /// By UID.
    live: BTreeMap<String, Arc<K>>,
    lists: u32,
}

pub struct History<K> {
    record: Arc<Mutex<Record<K>>>,
    task: AbortHandle,
}

/// One etcd numbers all writes, so versions of different kinds can be compared.
pub fn version(object: &impl Resource) -> u64 {
    object.resource_version().unwrap().parse().unwrap()
}

impl<K> History<K>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    pub fn start(client: &Client) -> Self {
        Self::start_if(true, client)
    }

    pub(crate) fn none() -> Self {
        let record = Arc::new(Mutex::new(Record { versions: Vec::new(), live: BTreeMap::new(), lists: 0 }));
        Self { record, task: RUNTIME.spawn(async {}).abort_handle() }
    }

    /// For a kind that is not served yet, it returns at once and keeps trying.
    pub(crate) fn start_if(is_served: bool, client: &Client) -> Self {
        let record = Arc::new(Mutex::new(Record { versions: Vec::new(), live: BTreeMap::new(), lists: 0 }));
        let (api, written) = (Api::<DeserializeGuard<K>>::all(client.clone()), record.clone());
        let task = RUNTIME.spawn(async move {
            let mut events = pin!(watcher(api, Config::default()));
            while let Some(event) = events.next().await {
                if event.is_err() {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                let mut record = written.lock().unwrap();
                match event {
                    Ok(Event::InitDone) => record.lists += 1,
                    Ok(Event::Apply(DeserializeGuard(Ok(object))) | Event::InitApply(DeserializeGuard(Ok(object)))) => {
                        let object = Arc::new(object);
                        record.live.insert(object.uid().unwrap(), object.clone());
                        record.versions.push(object);
                    }
                    Ok(Event::Delete(DeserializeGuard(Ok(mut object)))) => {
                        record.live.remove(&object.uid().unwrap());
                        object.meta_mut().deletion_timestamp.get_or_insert(jiff::Timestamp::now().into());
                        record.versions.push(Arc::new(object));
                    }
                    _ => {}
                }
            }
        });
        eventually("a first list", || !is_served || record.lock().unwrap().lists > 0);
        Self { record, task: task.abort_handle() }
    }

    pub fn live(&self, keep: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        let mut found: Vec<_> = self.record.lock().unwrap().live.values().cloned().collect();
        found.retain(|object| keep(object));
        found.sort_by_key(|object| (object.creation_timestamp(), object.name_any()));
        found
    }

    pub fn get(&self, name: &str) -> Option<Arc<K>> {
        self.live(|object| object.meta().name.as_deref() == Some(name)).pop()
    }

    pub fn versions(&self, keep: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        let (mut versions, lists) = {
            let record = self.record.lock().unwrap();
            (record.versions.clone(), record.lists)
        };
        assert_eq!(lists, 1, "the watch of {} broke, so versions may be missing", K::plural(&()));
        versions.retain(|object| keep(object));
        versions
    }
}

impl<K> Drop for History<K> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
