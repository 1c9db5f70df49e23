//! How each input changes the fleet, and whose decisions it may change.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Resource, ResourceExt, runtime::watcher::Event};
use sickbay_api::{
    HealthPolicy, NodeHealth, NodeRollout, Period, Quarantine, ReadinessRule, ValidationRequest,
    keys::REQUEST_LABEL,
    node_health::NodeHealthStatus,
    policy::{Incident, Test},
    readiness::EnforcementMode,
    validation_request::Verdict,
};

use super::{
    Fleet, Subject, groups,
    late_writes::slots,
    store::{Cached, Change, Update},
    suspects::{self, Trial},
};
use crate::{
    effect::{Call, Reply},
    objects::{DaemonSetView, JobView, NodeView, PodView},
    policy::{Policy, lint::rule_concerns, rule_problems},
    repair::replace::counted_replacements,
};

/// A watch that has failed is back, or fails again, within this.
const WATCH_RETRY: Period = Period::seconds(10);

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "few are ever queued, and a box would cost every event an allocation")]
pub enum Input {
    Node(Update<NodeView>),
    Health(Update<NodeHealth>),
    Policy(Update<HealthPolicy>),
    Rule(Update<ReadinessRule>),
    Rollout(Update<NodeRollout>),
    Session(Update<Quarantine>),
    Request(Update<ValidationRequest>),
    Job(Update<JobView>),
    TestPod(Update<PodView>),
    DaemonSet(Update<DaemonSetView>),
    ConfigMap(Update<ConfigMap>),
    PodOn(String, Update<PodView>),
    /// From the watch of all pods.
    AnyPod(Event<PodView>),
    /// A write to this node failed, for this reason.
    NodeWriteFailed(String, String),
    WatchFailed,
    /// etcd's revision, as a consistent read has just shown it.
    Revision(u64),
}

impl Input {
    fn ends_a_list_of_what_we_write(&self) -> bool {
        match self {
            Self::Node(update) => update.ends_a_list(),
            Self::Health(update) => update.ends_a_list(),
            Self::Policy(update) => update.ends_a_list(),
            Self::Rule(update) => update.ends_a_list(),
            Self::Rollout(update) => update.ends_a_list(),
            Self::Session(update) => update.ends_a_list(),
            Self::Request(update) => update.ends_a_list(),
            _ => false,
        }
    }
}

/// The subjects that need a new decision. The flags stand for whole groups, so that a list of thousands names each group once.
#[derive(Default)]
struct Affected {
    subjects: Vec<Subject>,
    policies: bool,
    /// A rule's status takes a look at every node, so only what may change it sets this.
    rules: bool,
    storms: bool,
    suspects: bool,
    planned_sessions: bool,
    queued_sessions: bool,
    open_sessions: bool,
    open_requests: bool,
    preemptible_requests: bool,
    /// A node may have become free for an idle test, or to be a partner.
    vacancies: bool,
}

impl Fleet {
    pub fn apply(&mut self, input: Input, now: Timestamp) -> Vec<Subject> {
        let mut affected = Affected::default();
        let out = &mut affected;
        if matches!(&input, Input::Health(update) if update.ends_a_list()) {
            self.blind_until = self.blind_until.max(now);
        }
        if input.ends_a_list_of_what_we_write() {
            self.late_writes.count_list();
        }
        match input {
            Input::WatchFailed => self.blind_until = WATCH_RETRY.after(now),
            Input::Revision(revision) => self.take_revision(revision),
            Input::NodeWriteFailed(node, error) => {
                self.node_write_errors.insert(node, error);
                out.rules = true;
            }
            Input::Rule(update) => self.rules.apply(update).iter().for_each(|it| self.rule_changed(it, out)),
            Input::Rollout(update) => {
                let ends_a_list = update.ends_a_list();
                let changes = self.rollouts.apply(update);
                out.subjects.extend(changes.iter().flat_map(Change::both).map(|it| Subject::Rollout(it.name_any())));
                if ends_a_list || changes.iter().any(|it| it.alters(turns_granted)) {
                    let sessions = self.sessions.group(groups::OF_ROLLOUTS);
                    out.subjects.extend(sessions.map(|session| Subject::Node(session.spec.node_name.clone())));
                }
            }
            Input::Node(update) => self.nodes.apply(update).iter().for_each(|it| self.node_changed(it, now, out)),
            Input::Health(update) => self.healths.apply(update).iter().for_each(|it| self.health_changed(it, now, out)),
            Input::Policy(update) => self.policies.apply(update).iter().for_each(|it| self.policy_changed(it, out)),
            Input::Session(update) => {
                let is_first_list = update.ends_a_list() && !self.sessions.is_synced();
                self.sessions.apply(update).iter().for_each(|it| self.session_changed(it, out));
                if is_first_list {
                    self.late_writes.begin_takeover(self.sessions.group(groups::QUEUED).map(|it| it.name_any()), now);
                }
            }
            Input::Request(update) => self.requests.apply(update).iter().for_each(|it| self.request_changed(it, out)),
            Input::Job(update) => self.jobs.apply(update).iter().for_each(|it| self.test_changed(it, out)),
            Input::TestPod(update) => {
                for change in self.test_pods.apply(update) {
                    self.test_changed(&change, out);
                    // Another request may be waiting for this pod's GPUs.
                    change.both().for_each(|pod| self.touch_requests_on(&pod.spec.node_name, out));
                }
            }
            Input::DaemonSet(update) => {
                out.open_sessions = self.daemon_sets.apply(update).iter().any(|it| it.alters(|set| &set.spec));
                out.policies = out.open_sessions;
            }
            Input::ConfigMap(update) => {
                out.open_sessions = !self.config_maps.apply(update).is_empty();
                (out.policies, out.preemptible_requests) = (out.open_sessions, out.open_sessions);
                out.vacancies = out.open_sessions;
            }
            Input::AnyPod(event) => {
                let change = self.gpu_use.apply(event, &self.settings.namespace, now);
                change.taken.iter().for_each(|node| self.touch_requests_on(node, out));
                (out.preemptible_requests, out.vacancies) = (change.has_new_waiter, change.has_eased);
            }
            Input::PodOn(node, update) => {
                if let Some(pods) = self.pods.get_mut(&node) {
                    if !pods.apply(update).is_empty() {
                        self.answers.forget(&Call::ListPods { node: node.clone() }.key());
                    }
                    out.subjects.push(Subject::Node(node));
                }
            }
        }
        self.expand(affected)
    }

    pub fn take_answer(
        &mut self,
        call: &Call,
        result: Result<Reply, String>,
        took: Duration,
        now: Timestamp,
    ) -> Vec<Subject> {
        let queued_sessions = self.late_writes.note_answer(call, &result, &self.sessions);
        if let Some(key) = call.outdates() {
            self.answers.forget(&key);
        }
        if let (Call::Patch(..), Ok(Reply::Object(Some(pod)))) = (call, &result)
            && let Some(node) = pod["spec"]["nodeName"].as_str()
        {
            // A release that follows at once must find the annotation that this has put on a pod.
            self.answers.forget(&Call::ListPods { node: node.into() }.key());
        }
        self.answers.put(call, result, took, now);
        self.expand(Affected { queued_sessions, ..Affected::default() })
    }

    /// Has the guard tried again before a session next relies on it.
    fn doubt_guard(&mut self, node: &str) {
        self.answers.forget(&Call::TryUncordon { node: node.into() }.key());
    }

    fn expand(&mut self, mut affected: Affected) -> Vec<Subject> {
        if affected.storms {
            let before = std::mem::take(&mut self.storms);
            self.find_storms();
            let began_at = |storms: &HashMap<_, Incident>, policy| storms.get(policy).map(|storm| storm.started_at);
            let mut policies = self.storms.keys().chain(before.keys());
            affected.open_sessions |=
                policies.any(|policy| began_at(&self.storms, policy) != began_at(&before, policy));
        }
        affected.policies |= affected.suspects;
        if affected.suspects && self.find_suspects() {
            affected.open_sessions = true;
            // A failed test opens no session while it is suspect.
            for request in self.requests.group(groups::FAILED).filter(|it| it.spec.quarantine_on_failure) {
                affected.subjects.push(Subject::Request(request.name_any()));
                affected.subjects.extend(request.spec.nodes.iter().map(|node| Subject::Node(node.name.clone())));
            }
        }
        let mut subjects = affected.subjects;
        let widest_first = [
            (affected.open_sessions, groups::OPEN),
            (affected.queued_sessions, groups::QUEUED),
            (affected.planned_sessions, groups::PLANNED),
        ];
        if let Some((_, group)) = widest_first.into_iter().find(|(is_affected, _)| *is_affected) {
            subjects
                .extend(oldest_first(self.sessions.group(group)).map(|it| Subject::Node(it.spec.node_name.clone())));
        }
        for (is_affected, group) in [
            (affected.open_requests, groups::OPEN),
            (affected.preemptible_requests, groups::PREEMPTIBLE),
            (affected.vacancies, groups::SEEKING_PARTNERS),
        ] {
            let requests = self.requests.group(group).take_while(|_| is_affected);
            subjects.extend(oldest_first(requests).map(|it| Subject::Request(it.name_any())));
        }
        if affected.vacancies {
            let testing = self.compiled.values().flatten().filter(|policy| policy.spec.validation.idle.is_some());
            subjects.extend(testing.map(|policy| Subject::IdleTests(policy.name.clone())));
        }
        if affected.policies {
            subjects.extend(self.policies.all().map(|policy| Subject::Policy(policy.name_any())));
            subjects.extend(self.rollouts.group(groups::OPEN).map(|rollout| Subject::Rollout(rollout.name_any())));
        }
        if affected.rules {
            subjects.extend(self.rules.all().map(|rule| Subject::Rule(rule.name_any())));
        }
        subjects
    }

    fn touch_node(&self, name: &str, affected: &mut Affected) {
        affected.subjects.push(Subject::Node(name.into()));
        self.touch_requests_on(name, affected);
        affected.policies = true;
        affected.vacancies |= self.gpu_use.free_since(name).is_some();
    }

    fn touch_requests_on(&self, node: &str, affected: &mut Affected) {
        let open = self.requests.group(&groups::on_node(node)).filter(|request| !request.is_finished());
        affected.subjects.extend(open.map(|request| Subject::Request(request.name_any())));
    }

    fn node_changed(&mut self, change: &Change<NodeView>, now: Timestamp, affected: &mut Affected) {
        let Some(node) = change.both().last() else { return };
        if change.new.is_none() {
            self.agents.set(node.name(), None);
            self.gpu_use.forget_node(node.name());
            // What a remediator said just before it deleted the node decides how the session ends.
            self.answers.expire(now);
        } else if change.old.is_none() {
            self.expect_agent(node.name(), now);
            self.gpu_use.note_new_node(node.name(), now);
        }
        if change.alters(|node| (&node.metadata.uid, node.labels())) {
            affected.queued_sessions |= self.assign_policy(node.name());
            self.find_evaluation_error(node.name());
            self.assign_peers(node.name());
        }
        if change.alters(|node| (node.is_marked_held(), node.spec.unschedulable)) {
            self.doubt_guard(node.name());
        }
        // Most updates are a kubelet's heartbeat, which changes nothing that is kept.
        let matters = change.alters(|node| {
            let meta = &node.metadata;
            (&meta.uid, &node.labels, &meta.annotations, &meta.deletion_timestamp, &node.spec, &node.status)
        });
        let records = self.healths.get(node.name()).map(|health| &health.spec.readiness);
        let awaits_heartbeat = records.into_iter().flatten().any(|record| record.rearmed_at.is_some());
        if matters || awaits_heartbeat {
            self.withdrawn.note(node.name(), change.new.as_deref(), now);
            affected.rules |= self.node_write_errors.remove(node.name()).is_some()
                || awaits_heartbeat
                || self.rules.all().any(|rule| change.alters(|node| readings(rule, node)));
            self.touch_node(node.name(), affected);
            affected.open_sessions |= change.both().any(NodeView::is_control_plane);
        }
    }

    fn health_changed<'c>(&mut self, change: &'c Change<NodeHealth>, now: Timestamp, affected: &mut Affected) {
        let Some(name) = change.both().last().map(ResourceExt::name_any) else { return };
        let was_silent = now >= self.silent_at(&name);
        if self.note_report(&name, change, now) {
            affected.subjects.push(Subject::Node(name.clone()));
        }
        // Marks that were left behind hold a slot until they are gone.
        let is_isolated = self.sessions_on(&name).any(|session| session.is_isolating());
        let is_marked = |health: &NodeHealth| health.spec.marks.is_some();
        affected.queued_sessions |= !is_isolated && change.both().any(is_marked) && change.alters(is_marked);
        let identity = |health: &'c NodeHealth| {
            let (meta, report) = (&health.metadata, health.status.as_ref());
            (&meta.uid, meta.generation, &meta.owner_references, report.map(|it| (it.observed_generation, &it.order)))
        };
        // The cheap comparison first.
        let is_news = change.alters(identity)
            || change.alters(|health| health.status.clone().map(|it| NodeHealthStatus { reported_at: None, ..it }));
        if is_news {
            self.find_evaluation_error(&name);
            self.assign_peers(&name);
            affected.rules |= change.alters(|health| &health.spec.readiness);
        }
        if is_news || was_silent {
            self.touch_node(&name, affected);
        }
    }

    fn policy_changed(&mut self, change: &Change<HealthPolicy>, affected: &mut Affected) {
        let Some(name) = change.both().last().map(ResourceExt::name_any) else { return };
        affected.policies = true;
        if change.alters(|policy| (&policy.spec, policy.annotations())) {
            (affected.storms, affected.suspects) = (true, true);
        }
        if !change.alters(|policy| &policy.spec) {
            return;
        }
        match &change.new {
            Some(policy) => self.compiled.insert(name.clone(), Policy::compile(&name, &policy.spec)),
            None => self.compiled.remove(&name),
        };
        for node in self.nodes.all().map(|node| node.name_any()).collect::<Vec<_>>() {
            self.assign_policy(&node);
            self.find_evaluation_error(&node);
            affected.subjects.push(Subject::Node(node));
        }
        (affected.rules, affected.open_requests, affected.vacancies) = (true, true, true);
    }

    fn rule_changed(&mut self, change: &Change<ReadinessRule>, affected: &mut Affected) {
        let Some(name) = change.both().last().map(ResourceExt::name_any) else { return };
        affected.rules = true;
        if change.alters(|rule| (&rule.metadata.uid, &rule.spec)) {
            match &change.new {
                Some(rule) => self.rule_reviews.insert(name, (rule_problems(&rule.spec), rule_concerns(&rule.spec))),
                None => self.rule_reviews.remove(&name),
            };
            affected.subjects.extend(self.nodes.all().map(|node| Subject::Node(node.name_any())));
            affected.open_requests = true;
        }
    }

    fn session_changed(&mut self, change: &Change<Quarantine>, affected: &mut Affected) {
        let Some(session) = change.both().last() else { return };
        let was_unseen = self.late_writes.settle_session(change);
        self.touch_node(&session.spec.node_name, affected);
        affected.storms |= change.alters(|session| (&session.metadata.uid, session.policy()));
        if change.alters(Quarantine::phase) {
            self.doubt_guard(&session.spec.node_name);
        }
        if change.alters(how_far_isolated) {
            // Pods may have landed between that list and the taint, so it must not pass for the end of a drain.
            self.answers.forget(&Call::ListPods { node: session.spec.node_name.clone() }.key());
        }
        affected.queued_sessions |= change.alters(|session| session.workloads().and_then(|it| it.vacated_at))
            && session.workloads().is_some_and(|it| it.vacated_at.is_some());

        let now_holds = change.new.as_deref().map(slots).unwrap_or_default();
        let gave_way = change
            .old
            .iter()
            .chain(&was_unseen)
            .any(|before| slots(before).iter().zip(now_holds).any(|(held, holds)| *held && !holds));
        let replacements = |session: &Arc<Quarantine>| counted_replacements(session).count();
        let now_counts = change.new.as_ref().map_or(0, replacements);
        affected.queued_sessions |=
            change.old.iter().chain(&was_unseen).any(|before| replacements(before) > now_counts);
        let has_new_policy = change.old.as_ref().is_some_and(|old| old.policy() != session.policy());
        let ends_takeover = self.late_writes.settle_inherited(&session.name_any());
        // Others keep a slot free for a fault that waits. If it stops waiting without taking that slot, they may.
        let has_queued_or_left =
            change.alters(groups::queue_with_fault) && change.both().any(|it| groups::queue_with_fault(it).is_some());
        let has_left_empty_handed =
            change.old.as_deref().is_some_and(|old| groups::queue_with_fault(old).is_some() && slots(old) >= now_holds);
        affected.planned_sessions |= has_queued_or_left;
        affected.queued_sessions |=
            ends_takeover || gave_way || has_new_policy || (has_queued_or_left && has_left_empty_handed);
        affected.suspects |= self.may_alter_suspects(change, suspects::of_session)
            || (has_new_policy && !suspects::of_session(session).is_empty());
        // The controller's own node waits on what the other sessions wait for.
        affected.subjects.extend(self.settings.own_node.clone().map(Subject::Node));
    }

    fn request_changed(&mut self, change: &Change<ValidationRequest>, affected: &mut Affected) {
        let Some(request) = change.both().last() else { return };
        let was_unseen = self.late_writes.settle_request(change);
        affected.suspects |= self.may_alter_suspects(change, suspects::of_request);
        affected.subjects.push(Subject::Request(request.name_any()));
        affected.subjects.extend(request.spec.nodes.iter().map(|node| Subject::Node(node.name.clone())));
        // An idle test that could not run is a warning of its policy.
        let not_run = groups::idle_tests_not_run(&request.spec.policy);
        affected.policies |= change.both().any(|it| it.spec.idle && it.groups().contains(&not_run));
        // A preemptible request gives way to a new one, and one that has ended leaves its nodes and its slot free.
        affected.preemptible_requests |= change.old.is_none();
        affected.vacancies |= change.new.is_none() || request.is_finished();
        let testing = |request: &ValidationRequest| {
            let nodes = request.status.iter().flat_map(|status| &status.nodes);
            nodes.filter(|node| node.verdict == Verdict::Running).map(|node| node.name.clone()).collect::<Vec<_>>()
        };
        let now_testing = change.new.as_deref().map(testing).unwrap_or_default();
        let mut were_testing = change.old.iter().chain(&was_unseen).flat_map(|before| testing(before));
        // A freed slot lets a queued request start. The members of a batch follow each other's every step, and so do
        // nodes that wait for each other's figures.
        let is_joint = |test: &Test| test.nodes > 1 || test.expect.iter().any(|it| it.peer_tolerance.is_some());
        let has_joint_tests = |policy: &Policy| policy.spec.validation.tests.iter().any(is_joint);
        affected.open_requests |= were_testing.any(|node| !now_testing.contains(&node))
            || request.status.as_ref().is_some_and(|status| self.policy(&status.policy).is_ok_and(has_joint_tests));
    }

    /// Finding the suspects takes a look at all history. A new success cannot make one, which spares that most of the time.
    fn may_alter_suspects<'c, K>(&self, change: &'c Change<K>, trials: fn(&'c K) -> Vec<Trial<'c>>) -> bool {
        let [old, new] = [&change.old, &change.new].map(|object| object.as_deref().map(trials).unwrap_or_default());
        let are_only_new_successes =
            old.iter().all(|it| new.contains(it)) && new.iter().all(|it| !it.has_failed || old.contains(it));
        old != new && !(are_only_new_successes && self.suspects.is_empty())
    }

    fn test_changed<K: Resource>(&self, change: &Change<K>, affected: &mut Affected) {
        for uid in change.both().filter_map(|object| object.labels().get(REQUEST_LABEL)) {
            for request in self.requests.group(&groups::with_uid(uid)) {
                let runs = request.status.iter().flat_map(|status| &status.nodes).flat_map(|node| &node.tests);
                let partners =
                    runs.filter_map(|run| run.launch.as_ref()?.batch.as_ref()).flat_map(|batch| &batch.members);
                let names = partners.map(|member| member.request.clone()).chain([request.name_any()]);
                affected.subjects.extend(names.map(Subject::Request));
            }
        }
    }
}

/// Whether the session has been seen to hold its node, and whether its one GPU.
fn how_far_isolated(session: &Quarantine) -> [bool; 2] {
    let isolation = session.status.as_ref().and_then(|status| status.isolation.as_ref());
    [isolation.is_some_and(|it| it.applied), session.scope().is_some_and(|it| it.applied)]
}

/// All that a session reads of its rollout.
fn turns_granted(rollout: &NodeRollout) -> impl PartialEq {
    let turns = rollout.status.iter().flat_map(|status| &status.active);
    let sessions: Vec<_> = turns.map(|turn| turn.session.clone()).collect();
    (rollout.phase(), rollout.spec.abort, rollout.metadata.deletion_timestamp.is_some(), sessions)
}

/// All that a rule reads of a node.
fn readings<'n>(rule: &ReadinessRule, node: &'n NodeView) -> impl PartialEq + use<'n> {
    let conditions: Vec<_> = rule.spec.conditions.iter().map(|wanted| node.condition(&wanted.kind)).collect();
    let is_tainted = node.taints().any(|taint| taint.same_slot(&rule.spec.taint));
    let boot = (rule.spec.enforcement_mode == EnforcementMode::PerBoot).then_some(&node.status.node_info);
    (&node.metadata.uid, node.labels(), conditions, is_tainted, boot)
}

fn oldest_first<'a, K: Resource + 'a>(objects: impl Iterator<Item = &'a Arc<K>>) -> impl Iterator<Item = &'a Arc<K>> {
    let mut objects: Vec<_> = objects.collect();
    objects.sort_by_key(|object| object.meta().creation_timestamp.clone());
    objects.into_iter()
}
