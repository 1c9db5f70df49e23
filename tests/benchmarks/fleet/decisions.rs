//! The controller's core, fed with no API server, at sizes that no API server here could hold.

use std::{
    collections::{BTreeSet, HashMap},
    process::{self, Command},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use kube::{ResourceExt, runtime::watcher::Event};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sickbay_core::{
    attention::{self, Clock},
    decide,
    effect::{Call, Effect, Reply, Write},
    fleet::{Fleet, HeartbeatBudget, Input, Settings, Subject, store::Update},
    wants_pods,
};
use sickbay_tests::{cluster::sickbay, figures::Figure, merge, process::mebibytes, tools::output};

use crate::objects;

const SIZES: [usize; 3] = [1_000, 10_000, 50_000];
/// Fewer than a storm, which would stop the repairs.
const FAULTS: usize = 16;
const MEASURES: [(&str, &str); 4] =
    [("memory", "KiB a node"), ("start-up", "µs a node"), ("a heartbeat", "µs"), ("a decision about a fault", "µs")];

/// Each size gets a process of its own, since an allocator keeps what an earlier size has freed.
pub fn compare_sizes() -> Vec<Figure> {
    let measure = |nodes: usize| {
        let printed =
            output(Command::new(std::env::current_exe().unwrap()).args(["--binaries=.", &format!("--core={nodes}")]));
        serde_json::from_str::<[f64; 4]>(&printed).unwrap()
    };
    let measured = SIZES.map(measure);
    let mut figures = Vec::new();
    for (index, (name, unit)) in MEASURES.into_iter().enumerate() {
        for (nodes, values) in SIZES.iter().zip(measured) {
            figures.push(Figure::new(format!("{name}, with {nodes} nodes"), values[index], unit));
        }
    }
    figures
}

/// Prints the [`MEASURES`].
pub fn print(nodes: usize) {
    let resident = || mebibytes(process::id(), "RssAnon") * 1024.0;
    let (before, mut core) = (resident(), Core::default());
    core.start(nodes);
    let (memory, start_up) = (resident() - before, core.take_time().0);

    (0..nodes).step_by(nodes / 1_000).for_each(|number| core.put(Input::Health, health(number, nodes)));
    core.settle();
    let heartbeat = core.take_time().0 / 1_000;

    for number in (0..FAULTS).map(|it| it * (nodes / FAULTS)) {
        let (name, mut report) = (objects::node_name(number), health(number, nodes));
        core.store(node(number));
        merge(&mut report, &objects::fault_report(1));
        let report = core.store(report);
        core.put(Input::Health, report);
        core.settle();
        assert!(core.fleet.healths.get(&name).unwrap().spec.order.is_some(), "{name} got no order");
    }
    let (time, decisions) = core.take_time();
    let microseconds = |time: Duration| time.as_secs_f64() * 1e6;
    let per_node = [memory, microseconds(start_up)].map(|total| total / nodes as f64);
    println!("{}", json!([per_node[0], per_node[1], microseconds(heartbeat), microseconds(time / decisions)]));
}

fn node(number: usize) -> Value {
    objects::node(&objects::node_name(number), number)
}

fn health(number: usize, nodes: usize) -> Value {
    let (name, heartbeat) = (objects::node_name(number), HeartbeatBudget::default().interval_for(nodes));
    let mut health = sickbay("NodeHealth", &name);
    health["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid(&name)}]);
    (health["spec"], health["status"]) = (json!({"heartbeat": heartbeat}), objects::report(number, heartbeat));
    health["status"]["reportedAt"] = json!(Timestamp::now());
    health
}

/// As long as a real one.
fn uid(name: &str) -> String {
    format!("{name:-<36.36}")
}

/// Plays the controller's loop, and an API server whose writes land at once. Only the core's own time counts.
#[derive(Default)]
struct Core {
    fleet: Fleet,
    due: BTreeSet<Subject>,
    version: u64,
    /// By kind and name, the objects that get written. The fleet has them only trimmed.
    stored: HashMap<String, Value>,
    time: Duration,
    decisions: u32,
}

impl Core {
    fn start(&mut self, nodes: usize) {
        self.fleet = Fleet::new(Settings { namespace: "sickbay".into(), ..Settings::default() });
        let of_kind = |kind: &'static str| objects::configuration().into_iter().filter(move |it| it["kind"] == kind);
        self.list(Input::Policy, of_kind("HealthPolicy"));
        self.list(Input::Rule, of_kind("ReadinessRule"));
        self.list(Input::DaemonSet, of_kind("DaemonSet"));
        self.list(Input::Session, []);
        self.list(Input::Node, (0..nodes).map(node));
        self.list(Input::Health, (0..nodes).map(|number| health(number, nodes)));
        self.settle();
    }

    fn take_time(&mut self) -> (Duration, u32) {
        (std::mem::take(&mut self.time), std::mem::take(&mut self.decisions))
    }

    fn timed<T>(&mut self, work: impl FnOnce(&mut Fleet, Timestamp) -> T) -> T {
        let (now, start) = (Timestamp::now(), Instant::now());
        let result = work(&mut self.fleet, now);
        self.time += start.elapsed();
        result
    }

    fn apply(&mut self, input: Input) {
        let affected = self.timed(|fleet, now| fleet.apply(input.trimmed(), now));
        self.due.extend(affected);
    }

    /// Parsed from text, as the watch would, since that decides how much room the object's lists take.
    fn parsed<K: DeserializeOwned>(&mut self, mut object: Value) -> K {
        self.version += 1;
        let (uid, version) = (uid(object["metadata"]["name"].as_str().unwrap()), self.version.to_string());
        let given =
            json!({"uid": uid, "resourceVersion": version, "generation": 1, "creationTimestamp": objects::now()});
        merge(&mut object["metadata"], &given);
        serde_json::from_str(&object.to_string()).unwrap()
    }

    fn list<K: DeserializeOwned>(&mut self, wrap: fn(Update<K>) -> Input, objects: impl IntoIterator<Item = Value>) {
        self.apply(wrap(Update::Watched(Event::Init)));
        for object in objects {
            let event = Event::InitApply(self.parsed(object));
            self.apply(wrap(Update::Watched(event)));
        }
        self.apply(wrap(Update::Watched(Event::InitDone)));
    }

    fn put<K: DeserializeOwned>(&mut self, wrap: fn(Update<K>) -> Input, object: Value) {
        let event = Event::Apply(self.parsed(object));
        self.apply(wrap(Update::Watched(event)));
    }

    /// Merges the changes into the stored object, and returns that.
    fn store(&mut self, changes: Value) -> Value {
        let stored = self.stored.entry(format!("{} {}", changes["kind"], changes["metadata"]["name"])).or_default();
        merge(stored, &changes);
        stored.clone()
    }

    fn write<K: Serialize + DeserializeOwned>(&mut self, wrap: fn(Update<K>) -> Input, write: Write<K>) {
        let object = match write {
            Write::Create(object) | Write::Status(object) => json!(object.as_ref()),
            Write::Replace(object) => self.store(json!(object.as_ref())),
            Write::Patch(..) | Write::Delete(_) => panic!("a fault up to its order needs no patch or deletion"),
        };
        self.put(wrap, object);
    }

    fn settle(&mut self) {
        while let Some(subject) = self.due.pop_first() {
            if let Subject::Node(name) = &subject {
                self.watch_pods_if_wanted(name);
            }
            self.decisions += 1;
            if let Some(command) = self.timed(|fleet, now| decide(fleet, &subject, now)).command {
                self.carry_out(command.effect);
                self.due.insert(subject);
            }
        }
        self.timed(|fleet, now| attention::list(fleet, now, Clock::Ours).len());
    }

    fn watch_pods_if_wanted(&mut self, node: &str) {
        if self.fleet.sessions_on(node).any(|it| wants_pods(it)) && !self.fleet.pods.contains_key(node) {
            self.fleet.pods.entry(node.into()).or_default();
            [Event::Init, Event::InitDone]
                .into_iter()
                .for_each(|it| self.apply(Input::PodOn(node.into(), Update::Watched(it))));
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Node(patch) => {
                let mut changes = patch.body().clone();
                merge(&mut changes, &json!({"kind": "Node", "metadata": {"name": patch.node().name_any()}}));
                let node = self.store(changes);
                self.put(Input::Node, node);
            }
            Effect::Health(write) => self.write(Input::Health, write),
            Effect::Session(write) => self.write(Input::Session, write),
            Effect::Policy(write) => self.write(Input::Policy, write),
            Effect::Rule(write) => self.write(Input::Rule, write),
            Effect::Call(Call::PatchNodeStatus { node, patch }) => {
                let mut node = self.store(json!({"kind": "Node", "metadata": {"name": node}}));
                let conditions = node["status"]["conditions"].as_array_mut().unwrap();
                for change in patch["status"]["conditions"].as_array().unwrap() {
                    conditions.retain(|condition| condition["type"] != change["type"]);
                    conditions.push(change.clone());
                }
                let node = self.store(node);
                self.put(Input::Node, node);
            }
            Effect::Call(call) => {
                let reply =
                    if let Call::ListPods { .. } = call { Reply::Pods(Vec::new()) } else { Reply::Object(None) };
                self.timed(|fleet, now| fleet.take_answer(&call, Ok(reply), Duration::ZERO, now));
            }
            other => panic!("a fault up to its order needs no {other:?}"),
        }
    }
}
