//! A model of the API server's storage of one kind: versions, conditional writes, finalizers, lists and a watch.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;
use kube::{Resource, ResourceExt, runtime::watcher::Event};
use sickbay_controller::io::Ending;
use sickbay_core::fleet::store::Update;

#[derive(Clone)]
pub struct Table<K> {
    objects: BTreeMap<String, Arc<K>>,
    version: u64,
    /// It numbers UIDs, which never come again, whereas versions do after a rollback.
    created: u64,
    /// What the controller's watch has yet to deliver.
    undelivered: VecDeque<Event<Arc<K>>>,
    list_is_due: bool,
}

impl<K> Default for Table<K> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), version: 0, created: 0, undelivered: VecDeque::new(), list_is_due: false }
    }
}

pub type Reply<K> = Result<Update<K>, Ending>;

impl<K: Resource + Clone> Table<K> {
    pub fn get(&self, name: &str) -> Option<&Arc<K>> {
        self.objects.get(name)
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Arc<K>> {
        self.objects.values()
    }

    fn store(&mut self, mut object: K) -> Arc<K> {
        self.version += 1;
        object.meta_mut().resource_version = Some(self.version.to_string());
        let object = Arc::new(object);
        self.objects.insert(object.name_any(), object.clone());
        self.undelivered.push_back(Event::Apply(object.clone()));
        object
    }

    /// Whatever its finalizers.
    pub fn remove(&mut self, name: &str) {
        let Some(mut object) = self.objects.remove(name) else { return };
        self.version += 1;
        Arc::make_mut(&mut object).meta_mut().resource_version = Some(self.version.to_string());
        self.undelivered.push_back(Event::Delete(object));
    }

    pub fn create(&mut self, mut object: K, now: Timestamp) -> Reply<K> {
        if self.objects.contains_key(&object.name_any()) {
            return Err(Ending::Conflict);
        }
        let meta = object.meta_mut();
        self.created += 1;
        meta.uid = Some(format!("{}#{}", meta.name.as_ref().unwrap(), self.created));
        meta.generation = Some(1);
        meta.creation_timestamp = Some(Timestamp::from_second(now.as_second()).unwrap().into());
        Ok(Update::Written(K::clone(&self.store(object))))
    }

    /// On the condition that the object is still as `seen`. `edit` says whether it changed anything.
    pub fn update(&mut self, seen: &Arc<K>, edit: impl FnOnce(&mut K) -> bool) -> Reply<K> {
        let name = seen.meta().name.as_ref().unwrap();
        let Some(stored) = self.objects.get(name) else { return Ok(Update::Gone(seen.clone())) };
        if stored.meta().resource_version != seen.meta().resource_version {
            return Err(Ending::Conflict);
        }
        let mut object = K::clone(stored);
        if !edit(&mut object) {
            return Ok(Update::Written(object));
        }
        let is_new = |finalizer| !stored.finalizers().contains(finalizer);
        if stored.meta().deletion_timestamp.is_some() && object.finalizers().iter().any(is_new) {
            return Err(Ending::Failed);
        }
        if object.meta().deletion_timestamp.is_some() && object.finalizers().is_empty() {
            self.remove(name);
            return Ok(Update::Gone(Arc::new(object)));
        }
        Ok(Update::Written(K::clone(&self.store(object))))
    }

    /// By someone who has seen the latest version.
    pub fn edit(&mut self, name: &str, edit: impl FnOnce(&mut K)) {
        if let Some(stored) = self.objects.get(name).cloned() {
            let _ = self.update(&stored, |object| {
                edit(object);
                true
            });
        }
    }

    pub fn delete(&mut self, name: &str) {
        if let Some(stored) = self.objects.get(name).cloned() {
            let _ = self.update(&stored, mark_deleted);
        }
    }

    /// etcd is put back to an earlier copy, with no bump of its revision.
    pub fn roll_back(&mut self, earlier: &Self) {
        *self = Self { created: self.created, ..earlier.clone() };
    }

    pub fn has_news(&self) -> bool {
        self.list_is_due || !self.undelivered.is_empty()
    }

    pub fn has_news_of(&self, name: &str) -> bool {
        let concerns = |event: &Event<Arc<K>>| match event {
            Event::Apply(object) | Event::Delete(object) => object.name_any() == name,
            // The controller takes in a list only once it is complete.
            Event::Init | Event::InitApply(_) | Event::InitDone => true,
        };
        self.list_is_due || self.undelivered.iter().any(concerns)
    }

    /// The watch breaks. The list that follows hides every event that was still to be delivered.
    pub fn break_watch(&mut self) -> Vec<Update<K>> {
        self.list_is_due = true;
        vec![Update::Watched(Event::Init)]
    }

    /// Takes the list, or delivers one that was taken, or the next event.
    pub fn deliver(&mut self) -> Vec<Update<K>> {
        if std::mem::take(&mut self.list_is_due) {
            self.undelivered = self.objects.values().cloned().map(Event::InitApply).chain([Event::InitDone]).collect();
            return Vec::new();
        }
        let listed = self.undelivered.iter().take_while(|event| matches!(event, Event::InitApply(_))).count();
        let own = |event| match event {
            Event::Init => Event::Init,
            Event::InitDone => Event::InitDone,
            Event::InitApply(object) => Event::InitApply(Arc::unwrap_or_clone(object)),
            Event::Apply(object) => Event::Apply(Arc::unwrap_or_clone(object)),
            Event::Delete(object) => Event::Delete(Arc::unwrap_or_clone(object)),
        };
        self.undelivered.drain(..self.undelivered.len().min(listed + 1)).map(own).map(Update::Watched).collect()
    }
}

pub fn next_generation(object: &mut impl Resource) {
    object.meta_mut().generation = object.meta().generation.map(|generation| generation + 1);
}

/// Whether it was not being deleted yet.
pub fn mark_deleted(object: &mut impl Resource) -> bool {
    let is_first = object.meta().deletion_timestamp.is_none();
    if is_first {
        object.meta_mut().deletion_timestamp = Some(Timestamp::UNIX_EPOCH.into());
        next_generation(object);
    }
    is_first
}
