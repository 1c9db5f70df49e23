//! The keys and groups by which cached objects are looked up.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Resource, ResourceExt};
use sickbay_api::{
    HealthPolicy, NodeHealth, NodeRollout, Quarantine, ReadinessRule, ValidationRequest,
    keys::{QUARANTINE_TAINT, REQUEST_LABEL, SESSION_ANNOTATION, SILENCE_ANNOTATION},
    quarantine::Phase,
    validation_request::{NodeValidation, Verdict},
    workload::Gang,
};

use super::{sources, store::Cached};
use crate::{
    objects::{DaemonSetView, JobView, NodeView, PodView},
    reason::Reason,
};

pub const OPEN: &str = "open";
/// Open sessions that a change in the fleet's limits might let through.
pub const QUEUED: &str = "queued";
/// Open sessions that have lost the policy that they began under.
pub const ADOPTED: &str = "adopted";
/// Nodes with a silence, which may have expired.
pub const SILENCED: &str = "silenced";
/// Requests with a node under test.
pub const TESTING: &str = "testing";
/// Open requests that give way to any other use of their node.
pub const PREEMPTIBLE: &str = "preemptible";
/// Requests with a node that waits for partners.
pub const SEEKING_PARTNERS: &str = "seeking-partners";
/// Open sessions that a rollout has made.
pub const OF_ROLLOUTS: &str = "of-rollouts";
pub const CONTROL_PLANE: &str = "control-plane";

/// Queued sessions that a person opened on a node with no fault.
pub const PLANNED: &str = "planned";
/// NodeHealths that record marks while no session acts on their node, and Nodes that have a session's usual marks.
pub const MARKED: &str = "marked";
/// NodeHealths with a fatal fault, a failing source or a record of marks.
pub const TROUBLED: &str = "troubled";
/// Requests that a node has failed, and those of Sickbay's own that could not run.
pub const FAILED: &str = "failed";

/// The line for one of a policy's limits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Queue {
    Quarantine,
    Disruption,
}

/// Whether the controller opened the session, or a real fault has come since a person did.
pub fn is_for_fault(session: &Quarantine) -> bool {
    session.spec.origin.is_some() || session.status.iter().flat_map(|it| &it.faults).any(|fault| fault.sequence > 0)
}

/// Whether a cloud's maintenance opened the session, and is all that its `faults` show. That waits behind real faults.
pub fn is_only_for_notices(session: &Quarantine, faults: &[sickbay_api::Fault]) -> bool {
    faults.iter().all(|it| it.finding.is_notice()) && faults.iter().any(|it| it.finding.cause() == session.cause())
}

/// The line in which the session waits with a fault.
pub(super) fn queue_with_fault(session: &Quarantine) -> Option<Queue> {
    match Reason::of(session) {
        Reason::QuarantineLimit => Some(Queue::Quarantine),
        Reason::DisruptionLimit => Some(Queue::Disruption),
        _ => None,
    }
    .filter(|_| is_for_fault(session))
    .filter(|_| !session.status.as_ref().is_some_and(|status| is_only_for_notices(session, &status.faults)))
}

pub fn faults_in(queue: Queue, policy: &str) -> String {
    format!("{queue:?}/{policy}")
}

pub fn faults_of_cause(queue: Queue, policy: &str, cause: &str) -> String {
    format!("{queue:?}/{policy}/{cause}")
}

pub fn on_node(name: &str) -> String {
    format!("node/{name}")
}

pub fn with_uid(uid: &str) -> String {
    format!("uid/{uid}")
}

pub fn under_policy(policy: &str) -> String {
    format!("policy/{policy}")
}

pub fn open_under_policy(policy: &str) -> String {
    format!("open/{policy}")
}

pub fn isolating(policy: &str) -> String {
    format!("isolating/{policy}")
}

pub fn isolating_gpu(policy: &str) -> String {
    format!("isolating-gpu/{policy}")
}

/// Open sessions on the nodes of a gang that Kueue can swap.
pub fn swapping(gang: &Gang) -> String {
    format!("swapping/{}/{}", gang.namespace, gang.value)
}

/// Open sessions that may have marked a gang's members.
pub fn marking(gang: &Gang) -> String {
    format!("marking/{}/{}/{}", gang.namespace, gang.key, gang.value)
}

/// Sessions for a fault of the device with this serial number.
pub fn with_serial(serial: &str) -> String {
    format!("serial/{serial}")
}

pub fn open_idle_tests(policy: &str) -> String {
    format!("idle/{policy}")
}

/// Idle tests that could not run, for another cause than that they gave way.
pub fn idle_tests_not_run(policy: &str) -> String {
    format!("idle-not-run/{policy}")
}

/// NodeHealths that have figures of a test with this setup.
pub fn measured_by(setup: &str) -> String {
    format!("setup/{setup}")
}

pub fn disrupting(policy: &str) -> String {
    format!("disrupting/{policy}")
}

pub(super) fn is_adopted(session: &Quarantine) -> bool {
    session.status.as_ref().is_some_and(|status| !status.former_policies.is_empty())
}

impl Cached for Quarantine {
    fn groups(&self) -> Vec<String> {
        let resumes = self.status.as_ref().is_some_and(|status| status.resumes);
        // A session with one GPU out may ask for its whole node at any time.
        let is_queued = resumes || self.isolates_gpu() || matches!(self.phase(), Phase::Pending | Phase::Waiting);
        let queue = queue_with_fault(self);
        let groups = [
            Some(on_node(&self.spec.node_name)),
            Some(under_policy(self.policy())),
            self.is_open().then(|| OPEN.into()),
            (self.is_open() && is_adopted(self)).then(|| ADOPTED.into()),
            self.is_open().then(|| open_under_policy(self.policy())),
            (self.is_open() && self.spec.rollout.is_some()).then(|| OF_ROLLOUTS.into()),
            is_queued.then(|| QUEUED.into()),
            (is_queued && !is_for_fault(self)).then(|| PLANNED.into()),
            queue.map(|queue| faults_in(queue, self.policy())),
            queue.map(|queue| faults_of_cause(queue, self.policy(), self.cause())),
            self.isolates_node().then(|| isolating(self.policy())),
            self.isolates_gpu().then(|| isolating_gpu(self.policy())),
            self.is_disrupting().then(|| disrupting(self.policy())),
        ];
        let gangs = self.workloads().filter(|_| self.is_open()).into_iter().flat_map(|workloads| {
            workloads.swappable_gangs.iter().map(swapping).chain(workloads.marked_gangs.iter().map(marking))
        });
        let devices = self.status.iter().flat_map(|status| &status.devices);
        let serials = devices.filter_map(|device| device.serial.as_deref()).map(with_serial);
        groups.into_iter().flatten().chain(gangs).chain(serials).collect()
    }
}

/// Whether a session made the request. The session then does the releasing.
pub fn is_handoff(request: &ValidationRequest) -> bool {
    request.owner_references().iter().any(|owner| owner.kind == Quarantine::kind(&()))
}

impl Cached for ValidationRequest {
    fn groups(&self) -> Vec<String> {
        let is_testing =
            self.status.iter().flat_map(|status| &status.nodes).any(|node| node.verdict == Verdict::Running);
        let mut groups: Vec<_> = self.spec.nodes.iter().map(|node| on_node(&node.name)).collect();
        groups.extend(self.uid().as_deref().map(with_uid));
        groups.extend((!self.is_finished()).then(|| OPEN.into()));
        groups.extend(is_testing.then(|| TESTING.into()));
        let (spec, nodes) = (&self.spec, || self.status.iter().flat_map(|status| &status.nodes));
        let has_reason = |it: &NodeValidation, reason| Reason::from_word(&it.reason) == reason;
        let is_seeking = nodes().any(|it| !it.verdict.is_final() && has_reason(it, Reason::TooFewNodes));
        let is_not_run = || nodes().any(|it| it.verdict == Verdict::NotRun && !has_reason(it, Reason::GaveWay));
        groups.extend(is_seeking.then(|| SEEKING_PARTNERS.into()));
        groups.extend((spec.is_preemptible() && !self.is_finished()).then(|| PREEMPTIBLE.into()));
        groups.extend((spec.idle && !self.is_finished()).then(|| open_idle_tests(&spec.policy)));
        groups.extend((spec.idle && is_not_run()).then(|| idle_tests_not_run(&spec.policy)));
        let is_needed = !self.owner_references().is_empty() && !spec.is_preemptible();
        let has_failed = nodes().any(|it| it.verdict == Verdict::Failed) || (is_needed && is_not_run());
        groups.extend(has_failed.then(|| FAILED.into()));
        groups
    }
}

impl Cached for NodeHealth {
    fn groups(&self) -> Vec<String> {
        let is_troubled = self.spec.marks.is_some()
            || self.spec.tainted_gpu.is_some()
            || self.live_faults().any(|fault| fault.finding.fatal)
            || self.status.iter().flat_map(sources::failing).next().is_some();
        let marked = (self.spec.marks.is_some() && self.spec.session.is_none()).then(|| MARKED.into());
        let measured = self.spec.measurements.iter().map(|record| measured_by(&record.setup));
        marked.into_iter().chain(is_troubled.then(|| TROUBLED.into())).chain(measured).collect()
    }
}

impl Cached for HealthPolicy {}

impl Cached for ReadinessRule {}

impl Cached for NodeRollout {
    fn groups(&self) -> Vec<String> {
        (!self.is_finished()).then(|| OPEN.into()).into_iter().collect()
    }
}

impl Cached for NodeView {
    fn groups(&self) -> Vec<String> {
        let silenced = self.annotations().contains_key(SILENCE_ANNOTATION).then(|| SILENCED.into());
        let is_marked = self.annotations().contains_key(SESSION_ANNOTATION)
            || self.is_marked_held()
            || self.spec.taints.iter().any(|taint| taint.key == QUARANTINE_TAINT);
        let groups =
            [self.is_control_plane().then(|| CONTROL_PLANE.into()), silenced, is_marked.then(|| MARKED.into())];
        groups.into_iter().flatten().collect()
    }
}

fn namespaced_key(object: &impl ResourceExt) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any())
}

/// Test pods are found by their request's UID.
impl Cached for PodView {
    fn groups(&self) -> Vec<String> {
        self.labels().get(REQUEST_LABEL).cloned().into_iter().collect()
    }

    fn key(&self) -> String {
        namespaced_key(self)
    }
}

/// Jobs are found by their request's UID.
impl Cached for JobView {
    fn groups(&self) -> Vec<String> {
        self.labels().get(REQUEST_LABEL).cloned().into_iter().collect()
    }
}

impl Cached for DaemonSetView {
    fn trim(&mut self) {
        self.metadata.managed_fields = None;
        self.metadata.annotations = None;
    }

    fn key(&self) -> String {
        namespaced_key(self)
    }
}

impl Cached for ConfigMap {}
