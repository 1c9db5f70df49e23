//! A scenario's own part of a cluster: a policy, the nodes that it selects, and a namespace.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};
use sickbay_api::policy::HealthPolicyStatus;
use sickbay_tests::{
    cluster::{Cluster, object, sickbay},
    eventually,
    machine::Machine,
    merge, yaml,
};

use super::{TestNode, is_running};

pub const EXAMPLE_POLICY: &str = include_str!("../../../deploy/examples/policy.yaml");
pub const CORDONING: &str = "ruleSets: [{name: hardware, match: fault.fatal, cordon: {shouldCordon: true}}]";
pub const GATE: &str = "example.test/unvalidated";

static SHARED: LazyLock<Arc<Cluster>> = LazyLock::new(Cluster::start);

pub fn shared_cluster() -> Arc<Cluster> {
    SHARED.clone()
}

pub fn cluster_with_device_taints() -> Arc<Cluster> {
    static CLUSTER: LazyLock<Arc<Cluster>> = LazyLock::new(Cluster::with_device_taints);
    CLUSTER.clone()
}

pub struct Scenario {
    pub cluster: Arc<Cluster>,
    /// Of its policy and its namespace, and the prefix of its nodes' names.
    pub name: String,
}

impl Scenario {
    /// The example policy with no settling time, no hold for relapses, and `changes` (YAML) merged into its spec.
    pub fn new(name: &str, changes: &str) -> Self {
        Self::on(shared_cluster(), name, changes)
    }

    pub fn on(cluster: Arc<Cluster>, name: &str, changes: &str) -> Self {
        let mut policy = yaml(EXAMPLE_POLICY);
        let own = json!({"nodeSelector": {"matchLabels": {"scenario": name}}, "validation": {"settle": "0s"}});
        merge(&mut policy, &json!({"metadata": {"name": name}, "spec": own}));
        merge(&mut policy["spec"], &yaml("repair: {relapses: null}"));
        merge(&mut policy["spec"], &yaml(changes));
        cluster.apply(&policy);
        cluster.add_namespace(name);
        Self { cluster, name: name.into() }
    }

    pub fn node(&self, suffix: &str) -> TestNode {
        self.nodes(&[(suffix, json!({}))]).remove(0)
    }

    /// Each with a suffix to its name, and extra labels.
    pub fn nodes(&self, wanted: &[(&str, Value)]) -> Vec<TestNode> {
        let nodes: Vec<_> = wanted.iter().map(|(suffix, extra)| self.start_node(suffix, extra)).collect();
        nodes.iter().for_each(|node| node.await_service());
        nodes
    }

    /// Does not wait for the node to be in service, which takes a running controller.
    pub fn start_node(&self, suffix: &str, extra_labels: &Value) -> TestNode {
        let mut labels = json!({"scenario": self.name, "place": sickbay_tests::pki::random_token()});
        merge(&mut labels, extra_labels);
        TestNode { machine: Machine::start(&self.cluster, &format!("{}-{suffix}", self.name), &labels), labels }
    }

    pub fn edit_policy(&self, changes: &str) {
        self.cluster.patch(&sickbay("HealthPolicy", &self.name), &json!({"spec": yaml(changes)}));
        self.await_status("the edit to be read", |_| true);
    }

    /// Waits for a status of the policy's latest generation.
    #[track_caller]
    pub fn await_status(&self, what: &str, test: impl Fn(&HealthPolicyStatus) -> bool) -> HealthPolicyStatus {
        let generation =
            self.cluster.get(&sickbay("HealthPolicy", &self.name)).unwrap()["metadata"]["generation"].take();
        eventually(what, || {
            let status = self.cluster.policies.get(&self.name)?.status.clone()?;
            (status.observed_generation == generation && test(&status)).then_some(status)
        })
    }

    /// A pod that only `node` suits, with `changes` (YAML) merged in.
    pub fn add_pod(&self, name: &str, node: &TestNode, changes: &str) {
        let mut pod = self.pod_target(name);
        pod["spec"] = json!({
            "nodeSelector": {"place": node.labels["place"]},
            "containers": [{"name": "work", "image": "example.test/work:1"}],
        });
        merge(&mut pod, &yaml(changes));
        self.cluster.apply(&pod);
    }

    pub fn run_pod(&self, name: &str, node: &TestNode, changes: &str) {
        self.add_pod(name, node, changes);
        self.await_running(name);
    }

    pub fn await_running(&self, name: &str) {
        eventually("a pod to run", || self.pod(name).is_some_and(|pod| is_running(&pod)));
    }

    pub fn running_pods(&self, app: &str) -> Vec<Arc<Pod>> {
        let is_apps = |pod: &Pod| pod.labels().get("app").is_some_and(|own| own == app);
        self.cluster.pods.live(|pod| pod.namespace().as_ref() == Some(&self.name) && is_apps(pod) && is_running(pod))
    }

    pub fn pod_target(&self, name: &str) -> Value {
        object("v1", "Pod", &format!("{}/{name}", self.name))
    }

    pub fn pod(&self, name: &str) -> Option<Arc<Pod>> {
        self.cluster.pods.live(|pod| pod.namespace().as_ref() == Some(&self.name) && pod.name_any() == name).pop()
    }

    /// Asks the API server, for claims that a pod was left alone.
    pub fn is_untouched(&self, pod: &str) -> bool {
        self.cluster.get(&self.pod_target(pod)).is_some_and(|pod| pod["metadata"].get("deletionTimestamp").is_none())
    }

    /// Returns once the controller has dealt with all that came before, so that "nothing happened" needs no sleep.
    /// It sends a canary through the same watches and the same queue.
    pub fn await_controller_idle(&self) {
        static CANARIES: AtomicU32 = AtomicU32::new(0);
        let name = format!("canary-{}", CANARIES.fetch_add(1, Ordering::Relaxed));
        let cluster = &self.cluster;
        let mut policy = sickbay("HealthPolicy", "canary");
        policy["spec"] = json!({"nodeSelector": {"matchLabels": {"canary": "true"}}});
        cluster.apply(&policy);
        let mut node = object("v1", "Node", &name);
        node["metadata"]["labels"] = json!({"canary": "true"});
        cluster.apply(&node);
        eventually("the canary's NodeHealth", || cluster.healths.get(&name));
        let time = jiff::Timestamp::now();
        let fault = json!({
            "sequence": 1, "bootID": "b", "source": "canary", "kind": "site", "fatal": true, "action": "Reboot",
            "clears": "Reboot", "count": 1, "firstSeen": time, "lastSeen": time,
        });
        cluster.patch(&sickbay("NodeHealth", &name), &json!({"status": {"bootID": "b", "faults": [fault]}}));
        eventually("the canary's session", || {
            !cluster.sessions.live(|it| it.spec.node_name == name && it.status.is_some()).is_empty()
        });
        cluster.delete(&node);
    }

    #[track_caller]
    pub fn await_event(&self, about: &str, reason: &str) -> String {
        eventually(&format!("an Event {reason} about {about}"), || {
            let is_it = |event: &k8s_openapi::api::core::v1::Event| {
                event.involved_object.name.as_deref() == Some(about) && event.reason.as_deref() == Some(reason)
            };
            self.cluster.events.live(is_it).pop()?.message.clone()
        })
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.cluster.sandbox.log("sickbay-controller");
            log.lines().filter(|line| line.contains(&self.name)).for_each(|line| eprintln!("{line}"));
            eprintln!("{}", json!(self.cluster.policies.get(&self.name).map(|policy| policy.status.clone())));
        }
    }
}

pub fn condition(status: &HealthPolicyStatus, kind: &str) -> (String, String) {
    let found = status.conditions.iter().find(|condition| condition.type_ == kind).unwrap();
    (found.status.clone(), found.message.clone())
}

/// The most objects that were ever in some state at once, replaying every version in order.
pub fn peak<K: ResourceExt>(versions: &[Arc<K>], counts: impl Fn(&K) -> bool) -> usize {
    let mut now = BTreeMap::new();
    let totals = versions.iter().map(|object| {
        now.insert(object.name_any(), counts(object));
        now.values().filter(|counts| **counts).count()
    });
    totals.max().unwrap_or(0)
}
