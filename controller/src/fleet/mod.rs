//! The controller's picture of the cluster. Plain data: inputs go in, and out come the subjects to think again about.

pub mod answers;
mod census;
pub mod groups;
mod input;
mod lean;
pub mod store;
mod storm;
pub mod views;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use answers::Answers;
use census::{Census, Hearing};
pub use input::Input;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use sickbay_api::{
    HealthPolicy, NodeHealth, Period, Quarantine, ReadinessRule, ValidationRequest, keys::PAUSE_CONFIG_MAP,
    policy::Incident,
};
use store::{Cached, Store};
use views::{DaemonSetView, JobView, NodeView, PodView};

use crate::{
    decide::action::{Action, Write},
    labels::selects,
    policy::{Policy, Problems, UNSELECTED},
};

/// Three missed heartbeats.
pub const SILENCE: Period = Period::seconds(200);

/// The API server gives up on a request after this long.
pub const LONGEST_WRITE: Period = Period::seconds(60);

/// When an action was sent, as far as its reply cares.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    lists: u64,
}

/// What one decision is about. Each has at most one write in flight.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    /// A node, its NodeHealth and its sessions.
    Node(String),
    Request(String),
    Policy(String),
    Rule(String),
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub namespace: String,
    /// The node that the controller runs on.
    pub own_node: Option<String>,
    /// Take back all that Sickbay has put on nodes, and start nothing.
    pub uninstalling: bool,
}

#[derive(Debug, Default)]
pub struct Fleet {
    pub settings: Settings,
    pub nodes: Store<NodeView>,
    pub healths: Store<NodeHealth>,
    pub policies: Store<HealthPolicy>,
    pub rules: Store<ReadinessRule>,
    pub sessions: Store<Quarantine>,
    pub requests: Store<ValidationRequest>,
    pub jobs: Store<JobView>,
    pub test_pods: Store<PodView>,
    pub daemon_sets: Store<DaemonSetView>,
    pub config_maps: Store<ConfigMap>,
    /// By node, for the few nodes that are being drained.
    pub pods: HashMap<String, Store<PodView>>,
    pub answers: Answers,
    /// The end of the last time in which the API server may have been out of reach.
    pub blind_until: Timestamp,
    /// By node: why its last write failed.
    pub node_write_errors: HashMap<String, String>,
    /// Status writes that may have landed without our seeing them. Limits count these too.
    pub unseen_sessions: BTreeMap<String, Arc<Quarantine>>,
    pub unseen_requests: BTreeMap<String, Arc<ValidationRequest>>,

    /// Sessions that the last leader may have been admitting, and that we have neither seen change nor read afresh.
    pub inherited: BTreeSet<String>,
    /// From then on, none of the last leader's writes can land.
    pub takeover_ends: Timestamp,

    /// How many lists of the kinds that we write have come in.
    lists: u64,
    compiled: HashMap<String, Result<Policy, Problems>>,
    rule_problems: HashMap<String, Problems>,
    census: Census,
    heard: Hearing,
    storms: HashMap<String, Incident>,
    /// By node, for its winning policy. Each is worked out anew whenever the node, its report or a policy changes.
    evaluation_errors: BTreeMap<String, String>,
}

/// Why a policy cannot be acted on.
#[derive(Debug)]
pub struct Unusable {
    pub reason: &'static str,
    pub message: String,
}

#[derive(Debug)]
pub struct Pause {
    pub reason: String,
    pub allows_isolation: bool,
}

/// Its slots of `maxQuarantined` and `maxDisrupted`.
fn holdings(session: &Quarantine) -> [bool; 2] {
    [session.is_isolating(), session.is_disrupting()]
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

    /// The empty name stands for the built-in defaults.
    pub fn policy(&self, name: &str) -> Result<&Policy, Unusable> {
        match self.compiled.get(name) {
            Some(Ok(policy)) => Ok(policy),
            Some(Err(problems)) => {
                let message = format!("HealthPolicy {name} is invalid: {}", sickbay_api::text::some_of(problems, 1));
                Err(Unusable { reason: "PolicyInvalid", message })
            }
            None if name.is_empty() => Ok(&UNSELECTED),
            None => Err(Unusable { reason: "PolicyMissing", message: format!("HealthPolicy {name} does not exist") }),
        }
    }

    pub fn problems(&self, policy: &str) -> &[String] {
        self.compiled.get(policy).and_then(|compiled| compiled.as_ref().err()).map_or(&[], Vec::as_slice)
    }

    pub fn rule_problems(&self, rule: &str) -> &[String] {
        self.rule_problems.get(rule).map_or(&[], Vec::as_slice)
    }

    pub fn policy_of(&self, node: &str) -> Option<&str> {
        self.census.policy_of(node)
    }

    pub fn policy_size(&self, policy: &str) -> usize {
        self.census.size(policy)
    }

    /// How many of the policy's nodes have this value of one of its topology labels.
    pub fn place_size(&self, policy: &str, label: &str, value: Option<&str>) -> usize {
        self.census.size(&census::place(policy, label, value))
    }

    /// Nodes and messages, by name.
    pub fn evaluation_errors(&self) -> impl Iterator<Item = (&str, &str)> {
        self.evaluation_errors.iter().map(|(node, message)| (node.as_str(), message.as_str()))
    }

    pub fn nodes_of<'a>(&'a self, policy: &'a str) -> impl Iterator<Item = &'a Arc<NodeView>> {
        self.nodes.all().filter(move |node| self.policy_of(node.name()) == Some(policy))
    }

    /// The policy's latest storm, which may have cooled down.
    pub fn storm(&self, policy: &str) -> Option<&Incident> {
        self.storms.get(policy)
    }

    pub fn pause(&self, policy: &str) -> Option<Pause> {
        let config_map = self.config_maps.get(PAUSE_CONFIG_MAP)?;
        let value =
            |key: &str| config_map.data.as_ref().and_then(|data| data.get(key)).map_or("", |value| value.trim());
        let mut named = value("policies").split([',', ' ', '\n', '\r']).filter(|name| !name.is_empty()).peekable();
        (named.peek().is_none() || named.any(|name| name == policy)).then(|| Pause {
            reason: sickbay_api::text::printable(value("reason"), 200),
            allows_isolation: value("allowIsolation").eq_ignore_ascii_case("true"),
        })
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
    pub fn silent_at(&self, node: &str) -> Timestamp {
        self.heard.last(node).map_or(Timestamp::MAX, |heard| SILENCE.after(heard))
    }

    pub fn longest_unheard_first(&self) -> impl Iterator<Item = &str> {
        self.heard.longest_unheard_first()
    }

    pub fn sessions_on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Arc<Quarantine>> + use<'a> {
        self.sessions.group(&groups::on_node(node))
    }

    /// The sessions, other than `except`, that are in `group` or will be if an unseen write has landed.
    pub fn sessions_perhaps_in<'a>(
        &'a self,
        group: &'a str,
        except: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Quarantine>> {
        let seen = self.sessions.group(group).filter(move |session| session.metadata.name.as_deref() != Some(except));
        seen.chain(self.perhaps_joining(group, except))
    }

    /// How many those are, without visiting them all.
    pub fn count_perhaps_in(&self, group: &str, except: &str) -> usize {
        self.sessions.count(group) - usize::from(self.sessions.is_in(group, except))
            + self.perhaps_joining(group, except).count()
    }

    fn perhaps_joining<'a>(&'a self, group: &'a str, except: &'a str) -> impl Iterator<Item = &'a Arc<Quarantine>> {
        let unseen =
            self.unseen_sessions.iter().filter(move |(name, _)| *name != except && !self.sessions.is_in(group, name));
        unseen.map(|(_, session)| session).filter(move |session| session.groups().iter().any(|own| own == group))
    }

    /// Call before sending the action, so that limits count it from now on.
    pub fn expect(&mut self, action: &Action) -> Receipt {
        match action {
            Action::Session(Write::Status(new)) => {
                // An earlier write that got no reply may land instead of this one.
                let unseen = self.unseen_sessions.entry(new.name_any()).or_insert_with(|| new.clone());
                if holdings(new) >= holdings(unseen) {
                    *unseen = new.clone();
                }
            }
            Action::Request(Write::Status(it)) => drop(self.unseen_requests.insert(it.name_any(), it.clone())),
            _ => {}
        }
        Receipt { lists: self.lists }
    }

    /// A reply that a new list has overtaken counts as lost: the list may have hidden the object's deletion.
    pub fn take_reply(&mut self, reply: Input, receipt: Receipt, now: Timestamp) -> Vec<Subject> {
        if receipt.lists == self.lists { self.apply(reply, now) } else { Vec::new() }
    }

    /// An invalid policy still shields its nodes from policies of lower priority, which may be bolder.
    fn winning_policy(&self, node: &NodeView) -> Option<String> {
        let candidates = self.policies.all().filter(|policy| selects(&policy.spec.node_selector, node.labels()));
        let ranked = candidates.map(|policy| {
            let name = policy.name_any();
            (Reverse(policy.spec.priority), !self.problems(&name).is_empty(), name)
        });
        ranked.min().map(|(_, _, name)| name)
    }

    /// Whether the node's policy or one of its places has changed.
    fn assign_policy(&mut self, name: &str) -> bool {
        let mut groups = Vec::new();
        if let Some((node, winner)) = self.nodes.get(name).and_then(|node| Some((node, self.winning_policy(node)?))) {
            let topology = self.policy(&winner).map_or(&[][..], |policy| &policy.spec.limits.topology);
            groups.extend(topology.iter().map(|limit| census::place(&winner, &limit.label, node.label(&limit.label))));
            groups.sort();
            groups.dedup();
            groups.insert(0, winner);
        }
        self.census.enrol(name, groups.into())
    }

    fn find_evaluation_error(&mut self, name: &str) {
        let mut error = None;
        if let Some((node, Ok(policy))) = self.nodes.get(name).zip(self.policy_of(name).map(|it| self.policy(it))) {
            for fault in self.health_of(node).iter().flat_map(|health| health.live_faults()) {
                policy.first_match(fault, name, node.labels(), &mut error);
            }
        }
        match error {
            Some(error) => self.evaluation_errors.insert(name.into(), error),
            None => self.evaluation_errors.remove(name),
        };
    }

    fn find_storms(&mut self) {
        let found = self.compiled.values().flatten().filter_map(|policy| {
            let sessions = self.sessions.group(&groups::under_policy(&policy.name)).map(Arc::as_ref);
            let storm = storm::latest(&policy.spec.limits.storm, self.policy_size(&policy.name), sessions)?;
            Some((policy.name.clone(), storm))
        });
        self.storms = found.collect();
    }
}
