//! A machine in a scenario: waits for its sessions, and checks on every version of its Node.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};
use sickbay_api::{
    NodeHealth, Quarantine, ValidationRequest,
    keys::{QUARANTINE_TAINT, REQUEST_LABEL},
    policy::RepairAction,
    quarantine::{AttemptResult, Outcome, Phase, QuarantineStatus},
};
use sickbay_tests::{
    Arrival,
    cluster::sickbay,
    eventually,
    history::version,
    machine::{Host, Machine},
    proxy::Proxy,
    yaml,
};

/// An Xid that calls for an inspection, so the node is held at once.
pub const NO_POWER: u32 = 54;

pub fn is_running(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none()
        && pod.status.as_ref().is_some_and(|it| it.phase.as_deref() == Some("Running"))
}

pub fn has_taint(node: &Node, key: &str) -> bool {
    node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(|taint| taint.key == key)
}

pub fn is_quarantined(node: &Node) -> bool {
    has_taint(node, QUARANTINE_TAINT)
}

pub fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

/// A machine in a scenario.
pub struct TestNode {
    pub machine: Machine,
    pub labels: Value,
}

impl std::ops::Deref for TestNode {
    type Target = Arc<Host>;

    fn deref(&self) -> &Arc<Host> {
        &self.machine
    }
}

impl TestNode {
    pub fn sessions(&self) -> Vec<Arc<Quarantine>> {
        self.cluster.sessions.live(|session| session.spec.node_name == self.name)
    }

    fn latest_session(&self) -> Option<Arc<Quarantine>> {
        self.sessions().into_iter().max_by_key(|session| (session.is_open(), version(session.as_ref())))
    }

    pub fn session_target(&self) -> Value {
        sickbay("Quarantine", &self.latest_session().unwrap().name_any())
    }

    #[track_caller]
    pub fn await_session(&self, what: &str, test: impl Fn(&QuarantineStatus) -> bool) -> QuarantineStatus {
        eventually(&format!("{what} on {}", self.name), || self.latest_session()?.status.clone().filter(&test))
    }

    #[track_caller]
    pub fn await_reason(&self, phase: Phase, reason: &str) -> QuarantineStatus {
        self.await_session(&format!("{phase} for {reason}"), |status| status.phase == phase && status.reason == reason)
    }

    #[track_caller]
    pub fn await_outcome(&self, outcome: Outcome) -> QuarantineStatus {
        let status = self.await_session("the session to close", |status| status.phase == Phase::Closed);
        assert_eq!(status.outcome, Some(outcome));
        status
    }

    #[track_caller]
    pub fn await_node(&self, what: &str, test: impl Fn(&Node) -> bool) {
        eventually(what, || test(&self.node()));
    }

    /// Merges `changes` (YAML) into the session's spec.
    pub fn ask(&self, changes: &str) {
        self.cluster.patch(&self.session_target(), &json!({"spec": yaml(changes)}));
    }

    /// Moves the attempt under way into the past, so that it began and was due so long ago.
    pub fn age_attempt(&self, began: &str, was_due: &str) {
        let ago = |period: &str| json!(period.parse::<sickbay_api::Period>().unwrap().before(jiff::Timestamp::now()));
        let mut repairs = self.cluster.get(&self.session_target()).unwrap()["status"]["repairs"].take();
        (repairs[0]["startedAt"], repairs[0]["deadline"]) = (ago(began), ago(was_due));
        self.cluster.patch(&self.session_target(), &json!({"status": {"repairs": repairs}}));
    }

    pub fn label(&self, labels: Value) {
        self.cluster.patch(&self.target(), &json!({"metadata": {"labels": labels}}));
    }

    pub fn requests(&self) -> Vec<Arc<ValidationRequest>> {
        self.cluster.requests.live(|request| request.spec.nodes.iter().any(|node| node.name == self.name))
    }

    pub fn test_pods(&self) -> Vec<Arc<Pod>> {
        self.cluster.pods.live(|pod| {
            pod.labels().contains_key(REQUEST_LABEL)
                && pod.spec.as_ref().unwrap().node_name.as_ref() == Some(&self.name)
        })
    }

    /// For a machine that holds its tests.
    #[track_caller]
    pub fn await_test(&self) -> Arc<Pod> {
        eventually("a test to run", || self.test_pods().into_iter().find(|pod| is_running(pod)))
    }

    #[track_caller]
    pub fn await_report<A: Arrival>(
        &self,
        test: impl Fn(&sickbay_api::node_health::NodeHealthStatus) -> A,
    ) -> A::Value {
        eventually("a report", || test(self.cluster.healths.get(&self.name)?.status.as_ref()?).value())
    }

    /// Every version of the Node up to now.
    pub fn versions(&self) -> Vec<Arc<Node>> {
        let latest = self.cluster.get(&self.target()).map_or(0, |_| version(&self.node()));
        eventually("the Node's history", || {
            let versions = self.cluster.nodes.versions(|node| node.name_any() == self.name);
            (version(versions.last()?.as_ref()) >= latest).then_some(versions)
        })
    }

    /// The versions at which our taint came and went: one for a node still isolated, two for one released.
    pub fn taint_changes(&self) -> Vec<u64> {
        let versions = self.versions();
        let changes = versions.windows(2).filter(|pair| is_quarantined(&pair[0]) != is_quarantined(&pair[1]));
        changes.map(|pair| version(pair[1].as_ref())).collect()
    }

    #[track_caller]
    pub fn assert_isolated_without_a_gap(&self) {
        assert_eq!(self.taint_changes().len(), 1, "the taint must have come once and stayed");
    }

    #[track_caller]
    pub fn assert_never_isolated(&self) {
        assert!(!self.versions().iter().any(|node| is_quarantined(node) || is_cordoned(node)));
    }

    /// One session, no gap in the taint, and the taint lifted only after the session had its proof.
    #[track_caller]
    pub fn assert_recovered(&self, reboots: usize) -> QuarantineStatus {
        let status = self.await_outcome(Outcome::Recovered);
        assert_eq!((self.sessions().len(), self.reboot_commands()), (1, reboots));
        let [_, lifted] = self.taint_changes()[..] else { panic!("the taint changed at {:?}", self.taint_changes()) };
        let request = self.requests().into_iter().max_by_key(|request| version(request.as_ref())).unwrap();
        // Reports come through another watch than sessions, which may be behind.
        let proof = eventually("a report after the pass", || {
            let reports = self.cluster.healths.versions(|health| health.name_any() == self.name);
            let is_proof =
                |it: &&Arc<NodeHealth>| it.spec.report_request == request.uid() && it.current_report().is_some();
            reports.iter().find(is_proof).map(|health| version(health.as_ref()))
        });
        assert!(version(request.as_ref()) < proof && proof < lifted, "the order must be pass, report, release");
        status
    }

    /// Sets a node condition as node-problem-detector does, leaving the others alone.
    pub fn set_condition(&self, kind: &str, status: &str, time: jiff::Timestamp) {
        let time = format!("{time:.0}");
        let condition = json!({"type": kind, "status": status, "lastHeartbeatTime": time, "lastTransitionTime": time});
        let patch = kube::api::Patch::Strategic(json!({"status": {"conditions": [condition]}}));
        let nodes = kube::Api::<Node>::all(self.cluster.client());
        sickbay_tests::RUNTIME.block_on(nodes.patch_status(&self.name, &Default::default(), &patch)).unwrap();
    }
}

impl Drop for TestNode {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.sessions().iter().for_each(|session| eprintln!("{}", json!(session.status)));
            self.requests().iter().for_each(|request| eprintln!("{}", json!(request.status)));
            eprintln!("{}", self.cluster.sandbox.log_tail(&self.log_name()));
        } else {
            self.cluster.delete(&self.target());
        }
    }
}

pub fn node_conditions(node: &TestNode) -> Vec<String> {
    let conditions = node.node().status.unwrap().conditions.unwrap();
    let mut shown: Vec<_> =
        conditions.iter().map(|it| format!("{} {}", it.type_, it.reason.as_deref().unwrap_or(""))).collect();
    shown.sort();
    shown
}

pub fn attempts(status: &QuarantineStatus) -> Vec<(RepairAction, AttemptResult)> {
    status.repairs.iter().map(|attempt| (attempt.action, attempt.result.unwrap())).collect()
}

/// Puts a proxy between the node's agent and its cluster.
pub fn intercept(node: &TestNode) -> Proxy {
    let proxy = Proxy::start(&node.cluster);
    node.reconnect(proxy.address());
    proxy
}
