//! The controller's picture of the cluster. Plain data: inputs go in, and out come the subjects to think again about.

pub mod agents;
mod answers;
pub(crate) mod failures;
pub(crate) mod gpu_use;
pub mod groups;
mod heartbeat;
mod input;
pub(crate) mod late_writes;
mod old_reports;
mod pause;
pub mod peers;
mod policy_index;
pub(crate) mod sources;
pub mod store;
mod storm;
mod suspects;
mod trim;
mod upsets;
mod withdrawn;
mod world;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use agents::Agents;
use answers::Answers;
pub use gpu_use::GpuUse;
pub use heartbeat::HeartbeatBudget;
pub use input::Input;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use late_writes::LateWrites;
pub use late_writes::{LONGEST_WRITE, Receipt};
use old_reports::OldReports;
pub use pause::Pause;
use policy_index::PolicyIndex;
use sickbay_api::{
    HealthPolicy, NodeHealth, NodeRollout, Quarantine, ReadinessRule, ValidationRequest,
    keys::{PAUSE_CONFIG_MAP, STORM_ENDED_ANNOTATION, SUSPECTS_CLEARED_ANNOTATION},
    policy::{History, Incident, Suspect, SuspectKind},
    text::some_of,
};
use store::{Cached, Store};
use upsets::Revisions;
pub(crate) use world::{RECONNECTION, Target, World};

use crate::{
    effect::Effect,
    objects::{DaemonSetView, JobView, NodeView, PodView, labels::selects},
    policy::{Policy, Problems, UNSELECTED, lint::Concern},
    reason::{Reason, Why},
    restored,
};

/// What one decision is about. Each has at most one write in flight.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    /// A node, its NodeHealth and its sessions.
    Node(String),
    Request(String),
    Policy(String),
    /// Which of a policy's idle nodes to test next.
    IdleTests(String),
    Rule(String),
    Rollout(String),
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub namespace: String,
    /// Where medik8s' controllers keep their node Leases, if not in their default namespace.
    pub lease_namespace: Option<String>,
    /// The node that the controller runs on.
    pub own_node: Option<String>,
    /// Take back all that Sickbay has put on nodes, and start nothing.
    pub uninstalling: bool,
    pub history: History,
    pub heartbeats: HeartbeatBudget,
}

#[derive(Debug, Default)]
pub struct Fleet {
    pub settings: Settings,
    pub nodes: Store<NodeView>,
    pub healths: Store<NodeHealth>,
    pub policies: Store<HealthPolicy>,
    pub rules: Store<ReadinessRule>,
    /// Its CRD may be missing, so only rollouts and their sessions wait for its first list.
    pub rollouts: Store<NodeRollout>,
    pub sessions: Store<Quarantine>,
    pub requests: Store<ValidationRequest>,
    pub jobs: Store<JobView>,
    pub test_pods: Store<PodView>,
    pub daemon_sets: Store<DaemonSetView>,
    pub config_maps: Store<ConfigMap>,
    /// By node, for the few nodes that are being drained.
    pub pods: HashMap<String, Store<PodView>>,
    pub gpu_use: GpuUse,
    pub(crate) answers: Answers,
    /// The end of the last time in which the API server may have been out of reach.
    pub(crate) blind_until: Timestamp,
    /// By node: why its last write failed.
    pub(crate) node_write_errors: HashMap<String, String>,
    pub(crate) late_writes: LateWrites,
    pub(crate) old_reports: OldReports,
    pub(crate) peers: peers::Peers,
    pub(crate) withdrawn: withdrawn::Withdrawn,

    compiled: HashMap<String, Result<Policy, Problems>>,
    rule_reviews: HashMap<String, (Problems, Vec<Concern>)>,
    index: PolicyIndex,
    agents: Agents,
    revisions: Revisions,
    storms: HashMap<String, Incident>,
    suspects: HashMap<String, Vec<Suspect>>,
    /// By node, for its winning policy. Each is worked out anew whenever the node, its report or a policy changes.
    evaluation_errors: BTreeMap<String, String>,
}

impl Fleet {
    pub fn new(settings: Settings) -> Self {
        Self { settings, ..Self::default() }
    }

    /// Nothing is decided before this: an empty cache looks like a cluster in which everything was deleted.
    pub fn is_synced(&self) -> bool {
        self.nodes.is_synced()
            && self.healths.is_synced()
            && self.policies.is_synced()
            && self.rules.is_synced()
            && self.sessions.is_synced()
            && self.requests.is_synced()
            && self.jobs.is_synced()
            && self.test_pods.is_synced()
            && self.daemon_sets.is_synced()
            && self.config_maps.is_synced()
    }

    /// The policy, or why it cannot be acted on. The empty name stands for the built-in defaults.
    pub fn policy(&self, name: &str) -> Result<&Policy, Why> {
        match self.compiled.get(name) {
            Some(Ok(policy)) => Ok(policy),
            Some(Err(problems)) => {
                Err(Reason::PolicyInvalid.because(format!("HealthPolicy {name} is invalid: {}", some_of(problems, 1))))
            }
            None if name.is_empty() => Ok(&UNSELECTED),
            None => Err(Reason::PolicyMissing.because(format!("HealthPolicy {name} does not exist"))),
        }
    }

    /// The resources that [`GpuUse`] should count. Empty if no policy needs to know which nodes are idle.
    pub fn gpu_resources_to_watch(&self) -> BTreeSet<String> {
        let needing = self.compiled.values().flatten().filter(|policy| policy.uses_idle_nodes());
        needing.map(|policy| policy.spec.validation.gpu_resource.clone()).collect()
    }

    pub fn problems(&self, policy: &str) -> &[String] {
        self.compiled.get(policy).and_then(|compiled| compiled.as_ref().err()).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn rule_problems(&self, rule: &str) -> &[String] {
        self.rule_reviews.get(rule).map_or(&[], |(problems, _)| problems)
    }

    pub(crate) fn rule_concerns(&self, rule: &str) -> &[Concern] {
        self.rule_reviews.get(rule).map_or(&[], |(_, concerns)| concerns)
    }

    pub fn policy_of(&self, node: &str) -> Option<&str> {
        self.index.policy_of(node)
    }

    pub fn policy_size(&self, policy: &str) -> usize {
        self.index.size(policy)
    }

    /// How many of the policy's nodes have this value of one of its topology labels.
    pub(crate) fn place_size(&self, policy: &str, label: &str, value: Option<&str>) -> usize {
        self.index.size(&policy_index::place(policy, label, value))
    }

    /// Nodes and messages, by name.
    pub(crate) fn evaluation_errors(&self) -> impl Iterator<Item = (&str, &str)> {
        self.evaluation_errors.iter().map(|(node, message)| (node.as_str(), message.as_str()))
    }

    pub(crate) fn evaluation_error(&self, node: &str) -> Option<&str> {
        self.evaluation_errors.get(node).map(String::as_str)
    }

    pub fn nodes_of<'a>(&'a self, policy: &'a str) -> impl Iterator<Item = &'a Arc<NodeView>> {
        self.nodes.all().filter(move |node| self.policy_of(node.name()) == Some(policy))
    }

    /// The policy's latest storm, which may have cooled down.
    pub fn storm(&self, policy: &str) -> Option<&Incident> {
        self.storms.get(policy)
    }

    /// The policy's tests and steps that fail on node after node.
    pub fn suspects(&self, policy: &str) -> &[Suspect] {
        self.suspects.get(policy).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn is_suspect_test(&self, policy: &str, test: &str) -> bool {
        self.suspects(policy).iter().any(|suspect| suspect.kind == SuspectKind::Test && suspect.name == test)
    }

    /// When a person last told Sickbay to forget the policy's suspects.
    pub(crate) fn suspects_cleared_at(&self, policy: &str) -> Timestamp {
        self.annotation(policy, SUSPECTS_CLEARED_ANNOTATION).trim().parse().unwrap_or(Timestamp::MIN)
    }

    /// The requests that have the node under test, or have yet to get to it.
    pub(crate) fn requests_awaiting<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Arc<ValidationRequest>> {
        self.requests.group(&groups::on_node(node)).filter(move |request| request.awaits(node))
    }

    /// Empty if the policy has none of that key.
    fn annotation(&self, policy: &str, key: &str) -> &str {
        self.policies.get(policy).and_then(|policy| policy.annotations().get(key)).map_or("", String::as_str)
    }

    /// The nodes that are still isolated by the marks of a session that has closed or gone.
    pub(crate) fn marked_without_session(&self) -> impl Iterator<Item = &str> {
        let nodes = self.healths.group(groups::MARKED).filter_map(|health| health.metadata.name.as_deref());
        nodes.filter(|node| {
            let unseen = self.sessions_on(node).filter_map(|it| self.late_writes.unseen_session(&it.name_any()));
            !self.sessions_on(node).chain(unseen).any(|session| session.is_isolating())
        })
    }

    /// What our clock shows when that of the agent which made this report shows `time`.
    pub(crate) fn in_our_time(&self, health: &NodeHealth, time: Timestamp) -> Timestamp {
        let reported_at = health.status.as_ref().and_then(|report| report.reported_at);
        let Some((theirs, contact)) = reported_at.zip(self.agents.last_contact(&health.name_any())) else {
            return time;
        };
        contact.time_of_report(theirs).checked_add(time.duration_since(theirs)).unwrap_or(time)
    }

    pub(crate) fn pause(&self) -> Option<Pause> {
        self.config_maps.get(PAUSE_CONFIG_MAP).map(|config_map| Pause::read(config_map))
    }

    /// The pods of a node that is being drained, once their list is in.
    pub(crate) fn watched_pods(&self, node: &str) -> Option<&Store<PodView>> {
        self.pods.get(node).filter(|pods| pods.is_synced())
    }

    /// The node's NodeHealth, unless it is left from an earlier node of the same name.
    pub fn health_of(&self, node: &NodeView) -> Option<&Arc<NodeHealth>> {
        let is_this_nodes = |uid: &String| Some(uid) == node.metadata.uid.as_ref();
        let health = self.healths.get(node.name())?;
        health
            .owner_references()
            .iter()
            .all(|owner| owner.kind != "Node" || is_this_nodes(&owner.uid))
            .then_some(health)
    }

    /// When the node's agent counts as silent, unless it writes first.
    pub(crate) fn silent_at(&self, node: &str) -> Timestamp {
        self.agents.last_contact(node).map_or(Timestamp::MAX, |contact| contact.silent_at())
    }

    pub(crate) fn first_silent_first(&self) -> impl Iterator<Item = &str> {
        self.agents.first_silent_first()
    }

    pub fn sessions_on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Arc<Quarantine>> + use<'a> {
        self.sessions.group(&groups::on_node(node))
    }

    /// The sessions, other than `except`, that are in `group` or will be if an unseen write has landed.
    pub(crate) fn sessions_perhaps_in<'a>(
        &'a self,
        group: &'a str,
        except: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Quarantine>> {
        let seen = self.sessions.group(group).filter(move |session| session.metadata.name.as_deref() != Some(except));
        seen.chain(self.perhaps_joining(group, except))
    }

    /// How many those are, without visiting them all.
    pub(crate) fn count_perhaps_in(&self, group: &str, except: &str) -> usize {
        self.sessions.count(group) - usize::from(self.sessions.is_in(group, except))
            + self.perhaps_joining(group, except).count()
    }

    fn perhaps_joining<'a>(&'a self, group: &'a str, except: &'a str) -> impl Iterator<Item = &'a Arc<Quarantine>> {
        self.late_writes.unseen_sessions().filter(move |session| {
            let name = session.name_any();
            name != except && !self.sessions.is_in(group, &name) && session.groups().iter().any(|own| own == group)
        })
    }

    /// The open sessions that have lost their policy and are about to go over to `policy`, as they are and as an unseen write would
    /// make them. One whose node is gone too counts for every policy, until it closes.
    pub(crate) fn sessions_passing_to<'a>(&'a self, policy: &'a str) -> Vec<&'a Arc<Quarantine>> {
        // There are almost never any, and the counts show that without a look at each session.
        let known = self.compiled.keys().map(String::as_str).chain([""]);
        let accounted_for: usize = known.map(|name| self.sessions.count(&groups::open_under_policy(name))).sum();
        let group = if accounted_for < self.sessions.count(groups::OPEN) { groups::OPEN } else { groups::ADOPTED };
        let is_passing = |session: &&Arc<Quarantine>| {
            let (node, own) = (&session.spec.node_name, session.policy());
            let is_missing = !own.is_empty() && self.policies.get(own).is_none();
            match self.nodes.get(node) {
                Some(_) => {
                    (is_missing || groups::is_adopted(session)) && own != policy && self.policy_of(node) == Some(policy)
                }
                None => is_missing,
            }
        };
        self.sessions.group(group).chain(self.late_writes.unseen_sessions()).filter(is_passing).collect()
    }

    /// Call before sending the effect, so that limits count it from now on.
    pub fn expect(&mut self, effect: &Effect) -> Receipt {
        self.late_writes.expect(effect)
    }

    /// Takes in the object that a write returned, unless a new list has overtaken it.
    pub fn take_reply(&mut self, reply: Input, receipt: Receipt, now: Timestamp) -> Vec<Subject> {
        if self.late_writes.is_current(receipt) { self.apply(reply, now) } else { Vec::new() }
    }

    /// An invalid policy keeps its rank. A typing mistake in a cautious policy must not hand its nodes to a bolder one.
    fn winning_policy(&self, node: &NodeView) -> Option<String> {
        let candidates = self.policies.all().filter(|policy| selects(&policy.spec.node_selector, node.labels()));
        candidates.map(|policy| (Reverse(policy.spec.priority), policy.name_any())).min().map(|(_, name)| name)
    }

    /// Whether the node's policy or one of its places has changed.
    fn assign_policy(&mut self, name: &str) -> bool {
        let mut groups = Vec::new();
        if let Some((node, winner)) = self.nodes.get(name).and_then(|node| Some((node, self.winning_policy(node)?))) {
            let topology = self.policy(&winner).map_or(&[][..], |policy| &policy.spec.limits.topology);
            groups.extend(
                topology.iter().map(|limit| policy_index::place(&winner, &limit.label, node.label(&limit.label))),
            );
            groups.sort();
            groups.dedup();
            groups.insert(0, winner);
        }
        self.index.assign(name, groups.into_iter().map(Into::into).collect())
    }

    fn assign_peers(&mut self, name: &str) {
        let node = self.nodes.get(name).map(Arc::as_ref);
        let counts = node.and_then(|node| self.health_of(node)?.status.as_ref()?.counts);
        self.peers.note(name, node, counts);
    }

    fn find_evaluation_error(&mut self, name: &str) {
        let mut error = None;
        if let Some((node, Ok(policy))) = self.nodes.get(name).zip(self.policy_of(name).map(|it| self.policy(it))) {
            for fault in self.health_of(node).iter().flat_map(|health| health.live_faults()) {
                policy.first_match(fault, name, node.labels(), &mut error);
            }
        }
        match error {
            Some(error) => self.evaluation_errors.insert(name.into(), error.to_string()),
            None => self.evaluation_errors.remove(name),
        };
    }

    fn find_storms(&mut self) {
        let found = self.compiled.values().flatten().filter_map(|policy| {
            let endings = storm::Endings::read(self.annotation(&policy.name, STORM_ENDED_ANNOTATION));
            // A restore makes a month's sessions within seconds.
            let counts = |it: &&Quarantine| !restored::is_copy(*it) && !endings.cover(it);
            let sessions = self.sessions.group(&groups::under_policy(&policy.name)).map(Arc::as_ref).filter(counts);
            let storm = storm::latest(&policy.spec.limits.storm, self.policy_size(&policy.name), sessions)?;
            Some((policy.name.clone(), storm))
        });
        self.storms = found.collect();
    }

    /// Whether any has come or gone.
    fn find_suspects(&mut self) -> bool {
        let found = self.compiled.values().flatten().map(|policy| {
            let sessions =
                self.sessions.group(&groups::under_policy(&policy.name)).flat_map(|it| suspects::of_session(it));
            let requests =
                self.requests.all().filter(|it| it.status.as_ref().is_some_and(|it| it.policy == policy.name));
            let trials = sessions.chain(requests.flat_map(|request| suspects::of_request(request)));
            (policy.name.clone(), suspects::find(policy, self.suspects_cleared_at(&policy.name), trials))
        });
        let found = found.filter(|(_, suspects)| !suspects.is_empty()).collect();
        let names = |all: &HashMap<String, Vec<Suspect>>| -> BTreeSet<_> {
            all.iter()
                .flat_map(|(policy, all)| all.iter().map(|it| (policy.clone(), it.kind, it.name.clone())))
                .collect()
        };
        let before = std::mem::replace(&mut self.suspects, found);
        names(&before) != names(&self.suspects)
    }
}
