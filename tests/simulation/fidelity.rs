//! The model against the real API server: the same seeded writes, stale ones among them, must end the same way.

use std::{fmt::Debug, sync::Arc};

use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use kube::{
    Api, Resource, ResourceExt,
    api::{WatchEvent, WatchParams},
    runtime::watcher::Event,
};
use serde::de::DeserializeOwned;
use serde_json::json;
use sickbay_api::{NodeHealth, Quarantine, Taint, keys::RELEASE_FINALIZER, quarantine::QuarantineSpec};
use sickbay_controller::io::{Applier, Ending};
use sickbay_core::{
    effect::{Effect, NodeEdit, Write},
    fleet::{Input, store::Update},
    objects::NodeView,
};
use sickbay_tests::{
    RUNTIME,
    cluster::{Cluster, NAMESPACE, object},
};

use crate::{dice::Dice, scenario::CLIENT_LABEL, server::Server, table::Table};

const NAME: &str = "x";
const WRITES: usize = 250;

/// What the simulation relies on in an object, without its UID, version and times.
trait Compared: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static {
    fn gist(&self) -> String;
    fn reply(input: Input) -> Update<Self>;
    fn table(server: &mut Server) -> &mut Table<Self>;
}

impl Compared for Quarantine {
    fn gist(&self) -> String {
        let (meta, reason) = (&self.metadata, self.status.as_ref().map(|status| &status.reason));
        format!(
            "{:?}",
            (
                meta.generation,
                &meta.finalizers,
                &meta.annotations,
                meta.deletion_timestamp.is_some(),
                self.spec.retry,
                reason
            )
        )
    }

    fn reply(input: Input) -> Update<Self> {
        let Input::Session(update) = input else { panic!("{input:?}") };
        update
    }

    fn table(server: &mut Server) -> &mut Table<Self> {
        &mut server.sessions
    }
}

impl Compared for NodeHealth {
    fn gist(&self) -> String {
        format!("{:?}", (self.metadata.generation, &self.spec, self.status.as_ref().map(|report| report.last_sequence)))
    }

    fn reply(input: Input) -> Update<Self> {
        let Input::Health(update) = input else { panic!("{input:?}") };
        update
    }

    fn table(server: &mut Server) -> &mut Table<Self> {
        &mut server.healths
    }
}

impl Compared for NodeView {
    fn gist(&self) -> String {
        let taints: Vec<_> = self.taints().filter(|taint| !taint.key.starts_with("node.kubernetes.io/")).collect();
        format!("{:?}", (taints, self.spec.unschedulable, self.annotations(), self.label(CLIENT_LABEL)))
    }

    fn reply(input: Input) -> Update<Self> {
        let Input::Node(update) = input else { panic!("{input:?}") };
        update
    }

    fn table(server: &mut Server) -> &mut Table<Self> {
        &mut server.nodes
    }
}

struct Twins {
    cluster: Arc<Cluster>,
    model: Server,
    dice: Dice,
}

impl Twins {
    /// `write` makes an action from a version of the object, or none if there has been none yet.
    fn compare<K: Compared>(
        &mut self,
        write: impl Fn(usize, Option<&Arc<K>>) -> Option<Effect>,
        meddle: impl Fn(&mut Self),
    ) {
        let (api, applier) =
            (Api::<K>::all(self.cluster.client()), Applier::new(self.cluster.client(), NAMESPACE.into()));
        let start = RUNTIME.block_on(api.list(&Default::default())).unwrap().metadata.resource_version.unwrap();
        // Each version so far, as the real server and the model had it.
        let mut versions: Vec<[Arc<K>; 2]> = Vec::new();
        let mut endings = Vec::new();
        for turn in 0..WRITES {
            meddle(self);
            let stored = [
                RUNTIME.block_on(api.get_opt(NAME)).unwrap().map(Arc::new),
                K::table(&mut self.model).get(NAME).cloned(),
            ];
            assert_eq!(
                stored[0].as_ref().map(|it| it.gist()),
                stored[1].as_ref().map(|it| it.gist()),
                "before write {turn}"
            );
            if let [Some(real), Some(model)] = stored {
                versions.push([real, model]);
            }
            let (choice, age) = (self.dice.below(60), self.dice.pick(&[0, 0, 0, 1, 4]));
            let seen = versions.iter().rev().nth(age);
            let [Some(real), Some(model)] = [0, 1].map(|side| write(choice, seen.map(|both| &both[side]))) else {
                continue;
            };
            let expected = self.model.write(&model, Timestamp::now());
            let outcome = RUNTIME.block_on(applier.apply(real.into()));
            let found = outcome.input.filter(|_| outcome.ending == Ending::Done).ok_or(outcome.ending);
            let [found, expected] = [found, expected].map(|reply| match reply.map(K::reply) {
                Ok(Update::Written(object)) => format!("written {}", object.gist()),
                Ok(_) => "gone".into(),
                Err(ending) => format!("{ending:?}"),
            });
            assert_eq!(found, expected, "write {turn}: {model:?}: {:?}", outcome.error);
            endings.push(found);
        }
        for ending in ["written", "gone", "Conflict"] {
            assert!(endings.iter().any(|it| it.starts_with(ending)), "no write of a {} ended {ending}", K::kind(&()));
        }
        self.compare_watches(&api, &start);
    }

    fn compare_watches<K: Compared>(&mut self, api: &Api<K>, start: &str) {
        let table = K::table(&mut self.model);
        let events = std::iter::from_fn(|| table.deliver().pop());
        let expected: Vec<_> = events
            .map(|event| match event {
                Update::Watched(Event::Apply(object)) => Some(object.gist()),
                _ => None,
            })
            .collect();
        let params = WatchParams::default().disable_bookmarks().timeout(60);
        let watched = async { api.watch(&params, start).await?.take(expected.len()).try_collect::<Vec<_>>().await };
        let found = RUNTIME.block_on(watched).unwrap().into_iter().map(|event| match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => Some(object.gist()),
            _ => None,
        });
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }
}

fn edited<K: Clone>(seen: &Arc<K>, edit: impl FnOnce(&mut K)) -> Arc<K> {
    let mut object = K::clone(seen);
    edit(&mut object);
    Arc::new(object)
}

fn write_session(choice: usize, seen: Option<&Arc<Quarantine>>) -> Option<Effect> {
    let (variant, patch) = (choice / 6, |patch| Some(Write::Patch(seen?.clone(), patch)));
    let write = match choice % 6 {
        0 => {
            let mut new = Quarantine::new(NAME, QuarantineSpec { node_name: NAME.into(), ..Default::default() });
            new.metadata.finalizers = (variant > 3).then(|| vec![RELEASE_FINALIZER.into()]);
            new.status = Some(Default::default());
            Write::Create(Arc::new(new))
        }
        1 => Write::Status(edited(seen?, |it| {
            it.status.get_or_insert_default().reason = format!("Reason{}", variant % 2);
            it.spec.retry = true;
        })),
        2 => patch(json!({"spec": {"retry": (variant > 4).then_some(true)}}))?,
        3 => patch(json!({"metadata": {"finalizers": if variant > 4 { vec![RELEASE_FINALIZER] } else { vec![] }}}))?,
        4 => patch(json!({"metadata": {"annotations": {"note": (variant > 3).then(|| (variant % 2).to_string())}}}))?,
        _ => Write::Delete(seen?.clone()),
    };
    Some(Effect::Session(write))
}

fn write_health(choice: usize, seen: Option<&Arc<NodeHealth>>) -> Option<Effect> {
    let value = choice as u64 / 20;
    Some(Effect::Health(match choice % 6 {
        0 => Write::Create(Arc::new(NodeHealth::new(NAME, Default::default()))),
        1 | 2 => Write::Replace(edited(seen?, |it| (it.spec.acknowledged, it.status) = (value, None))),
        3 | 4 => Write::Status(edited(seen?, |it| it.status.get_or_insert_default().last_sequence = value)),
        _ => Write::Delete(seen?.clone()),
    }))
}

fn write_node(choice: usize, seen: Option<&Arc<NodeView>>) -> Option<Effect> {
    let (taint, is_on) =
        (Taint { key: format!("example.test/{}", choice % 3), ..Taint::default() }, choice.is_multiple_of(2));
    let mut edit = NodeEdit { cordon: (choice < 20).then_some(is_on), ..NodeEdit::default() };
    if is_on { &mut edit.add_taints } else { &mut edit.remove_taints }.push(taint);
    edit.annotations.extend((choice > 30).then(|| ("sickbay.dev/session".into(), is_on.then(|| choice.to_string()))));
    edit.labels.extend(choice.is_multiple_of(7).then(|| (CLIENT_LABEL.into(), is_on.then(|| "true".into()))));
    edit.patch(seen?, |_| false).map(Effect::Node)
}

fn delete_or_register_node(twins: &mut Twins) {
    let (node, nodes) = (object("v1", "Node", NAME), &mut twins.model.nodes);
    if !twins.dice.one_in(if nodes.get(NAME).is_some() { 15 } else { 3 }) {
        return;
    }
    if nodes.create(serde_json::from_value(node.clone()).unwrap(), Timestamp::now()).is_ok() {
        twins.cluster.apply(&node);
    } else {
        nodes.remove(NAME);
        twins.cluster.delete(&node);
    }
}

#[test]
fn the_model_answers_writes_and_watches_as_the_real_server_does() {
    let mut twins = Twins { cluster: Cluster::servers_only(), model: Server::default(), dice: Dice(1) };
    twins.compare(write_session, |_| {});
    twins.compare(write_health, |_| {});
    twins.compare(write_node, delete_or_register_node);
}
