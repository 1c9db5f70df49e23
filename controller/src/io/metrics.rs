//! The controller's Prometheus metrics. Gauges are computed afresh from the fleet, so none can drift.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use sickbay_api::{
    Quarantine,
    policy::{HealthPolicyStatus, RepairAction},
    quarantine::{self, AttemptResult, Phase},
    rollout::RolloutPhase,
    silence::Silence,
};

use super::{apply::Outcome, losses, queue::Ending, sink::Sink};
use sickbay_core::{
    account,
    attention::{Concern, Entry, faulty_since},
    effect::Reply,
    fleet::{Fleet, groups},
    reason::Reason,
};

pub(super) type Labels<const N: usize> = [(&'static str, String); N];
type PolicyGauge = (&'static str, &'static str, fn(&HealthPolicyStatus) -> usize);

/// Series that name a node are limited to this many in `needs_person`, and at each level of `attention`.
const MAX_NAMED_NODES: usize = 200;
const SESSION_KINDS: [&str; 3] = ["fault", "maintenance", "drill"];
const POLICY_GAUGES: [PolicyGauge; 6] = [
    ("nodes", "Nodes for which this is the winning policy", |status| status.nodes),
    ("quarantined_nodes", "Nodes that a session has isolated", |status| status.quarantined),
    ("quarantined_gpus", "GPUs that a session has taken out alone", |status| status.quarantined_gpus),
    ("quarantine_limit", "maxQuarantined as a count", |status| status.max_quarantined),
    ("disrupted_nodes", "Nodes that hold a slot of maxDisrupted", |status| status.disrupted),
    ("disruption_limit", "maxDisrupted as a count", |status| status.max_disrupted),
];

#[derive(Clone)]
pub struct Metrics {
    acting: Gauge,
    of_policy: [Family<Labels<1>, Gauge>; POLICY_GAUGES.len()],
    policy_condition: Family<Labels<2>, Gauge>,
    silenced_nodes: Family<Labels<1>, Gauge>,
    silent_agents: Family<Labels<1>, Gauge>,
    failed_nodes: Family<Labels<1>, Gauge>,
    suspects: Family<Labels<3>, Gauge>,
    rollouts: Family<Labels<1>, Gauge>,
    attention_nodes: Family<Labels<4>, Gauge>,
    attention: Family<Labels<5>, Gauge>,
    sessions: Family<Labels<2>, Gauge>,
    sessions_by_reason: Family<Labels<3>, Gauge>,
    needs_person: Family<Labels<3>, Gauge>,
    sessions_opened: Family<Labels<2>, Counter>,
    sessions_closed: Family<Labels<2>, Counter>,
    repairs: Family<Labels<2>, Counter>,
    time_to_repair: Family<Labels<1>, Histogram>,
    time_to_isolate: Family<Labels<1>, Histogram>,
    pub(super) losses: losses::Counters,
    actions: Family<Labels<2>, Counter>,
    pub(super) deliveries: Deliveries,
}

#[derive(Clone, Default)]
pub struct Deliveries(Family<Labels<2>, Counter>);

impl Deliveries {
    pub fn count(&self, sink: Sink, result: &str) {
        self.0.get_or_create(&labels([("sink", sink.name()), ("result", result)])).inc();
    }
}

/// Whoever may create a Quarantine chooses some of these values, so only what a name can hold gets through.
pub(super) fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels<N> {
    let tame = |it: char| if it.is_ascii_alphanumeric() || "-.".contains(it) { it } else { '_' };
    pairs.map(|(name, value)| (name, value.chars().take(253).map(tame).collect()))
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            acting: Gauge::default(),
            of_policy: Default::default(),
            policy_condition: Family::default(),
            silenced_nodes: Family::default(),
            silent_agents: Family::default(),
            failed_nodes: Family::default(),
            suspects: Family::default(),
            rollouts: Family::default(),
            attention_nodes: Family::default(),
            attention: Family::default(),
            sessions: Family::default(),
            sessions_by_reason: Family::default(),
            needs_person: Family::default(),
            sessions_opened: Family::default(),
            sessions_closed: Family::default(),
            repairs: Family::default(),
            // From half a minute to three days.
            time_to_repair: Family::new_with_constructor(|| Histogram::new(exponential_buckets(30.0, 2.0, 14))),
            // From 50 ms to a day and a half.
            time_to_isolate: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.05, 2.0, 22))),
            losses: losses::Counters::default(),
            actions: Family::default(),
            deliveries: Deliveries::default(),
        }
    }
}

impl Metrics {
    pub fn registry(&self) -> Registry {
        let mut registry = Registry::with_prefix("sickbay_controller");
        let own = self.clone();
        registry.register("acting", "Whether this controller leads and has read the cluster", own.acting);
        for ((name, help, _), family) in POLICY_GAUGES.iter().zip(own.of_policy) {
            registry.register(*name, *help, family);
        }
        registry.register("policy_condition", "Whether a policy's condition is true", own.policy_condition);
        registry.register("silenced_nodes", "Nodes under a silence", own.silenced_nodes);
        registry.register("silent_agents", "Nodes whose agent has stopped reporting", own.silent_agents);
        registry.register("failed_nodes", "Nodes on which a rule set cannot be evaluated", own.failed_nodes);
        registry.register("suspects", "On how many nodes in a row a suspect test or step has failed", own.suspects);
        registry.register("rollouts", "Rollouts that are running, or have halted", own.rollouts);
        registry.register("attention_nodes", "Nodes that want attention", own.attention_nodes);
        registry.register("attention", "The gravest of those, by name", own.attention);
        registry.register("sessions", "Open sessions", own.sessions);
        registry.register("sessions_by_reason", "Open sessions, by what they wait for", own.sessions_by_reason);
        registry.register("needs_person", "Nodes that wait for a person and are not silenced", own.needs_person);
        registry.register("sessions_opened", "Sessions opened", own.sessions_opened);
        registry.register("sessions_closed", "Sessions closed", own.sessions_closed);
        registry.register("repairs", "Repair attempts that have ended", own.repairs);
        registry.register(
            "time_to_repair_seconds",
            "From a fault's session opening to its recovery",
            own.time_to_repair,
        );
        registry.register("time_to_isolate_seconds", "From a fault to its node leaving service", own.time_to_isolate);
        own.losses.register(&mut registry);
        registry.register("notifications", "Notifications, by sink and result", own.deliveries.0);
        registry.register("actions", "Writes and calls, by target and result", own.actions);
        // A counter that is born at 1 shows no increase.
        for (sink, result) in Sink::ALL.iter().flat_map(|sink| ["sent", "retried", "dropped"].map(|it| (sink, it))) {
            drop(self.deliveries.0.get_or_create(&labels([("sink", sink.name()), ("result", result)])));
        }
        for action in RepairAction::KNOWN {
            for result in AttemptResult::KNOWN {
                drop(self.repairs.get_or_create(&labels([("action", action.as_str()), ("result", result.as_str())])));
            }
        }
        registry
    }

    pub(super) fn show(&self, fleet: &Fleet, entries: &[Entry], now: Timestamp) {
        self.acting.set(1);
        self.of_policy
            .iter()
            .chain([&self.silenced_nodes, &self.silent_agents, &self.failed_nodes])
            .for_each(Family::clear);
        [&self.policy_condition, &self.sessions].into_iter().for_each(Family::clear);
        [&self.sessions_by_reason, &self.needs_person, &self.suspects].into_iter().for_each(Family::clear);
        self.attention_nodes.clear();
        self.attention.clear();
        for phase in [RolloutPhase::Running, RolloutPhase::Halted] {
            let count = fleet.rollouts.all().filter(|rollout| rollout.phase() == phase).count();
            let series = labels([("phase", phase.as_str())]);
            self.rollouts.get_or_create(&series).set(count.try_into().unwrap_or(i64::MAX));
        }
        for object in fleet.policies.all() {
            let name = object.name_any();
            let policy = ("policy", name.as_str());
            self.start_at_zero(policy);
            let Some(status) = &object.status else { continue };
            for ((_, _, read), family) in POLICY_GAUGES.iter().zip(&self.of_policy) {
                family.get_or_create(&labels([policy])).set(read(status).try_into().unwrap_or(i64::MAX));
            }
            for suspect in &status.suspects {
                let series = labels([policy, ("kind", suspect.kind.as_str()), ("name", &suspect.name)]);
                self.suspects.get_or_create(&series).set(suspect.node_count.try_into().unwrap_or(i64::MAX));
            }
            for condition in &status.conditions {
                let series = labels([policy, ("condition", &condition.type_)]);
                self.policy_condition.get_or_create(&series).set((condition.status == "True").into());
            }
        }
        let is_silenced =
            |node: &str| fleet.nodes.get(node).and_then(|node| Silence::in_force(&node.metadata, now)).is_some();
        for node in fleet.nodes.group(groups::SILENCED).map(|node| node.name()).filter(|node| is_silenced(node)) {
            self.silenced_nodes.get_or_create(&labels([("policy", fleet.policy_of(node).unwrap_or_default())])).inc();
        }
        for session in fleet.sessions.group(groups::OPEN) {
            let (policy, phase) = (("policy", session.policy()), ("phase", session.phase().as_str()));
            let reason = ("reason", session.status.as_ref().map_or("", |status| &status.reason));
            self.sessions.get_or_create(&labels([policy, phase])).inc();
            self.sessions_by_reason.get_or_create(&labels([policy, phase, reason])).inc();
        }
        self.show_attention(entries);
    }

    /// Every gauge about nodes that an alert reads comes from here, so that a silence stops them all.
    fn show_attention(&self, entries: &[Entry]) {
        let (mut named, mut needy) = (BTreeMap::<_, usize>::new(), 0);
        for entry in entries {
            let word = entry.concern.reason();
            let (policy, node, reason) = (("policy", entry.policy), ("node_name", entry.node), ("reason", &*word));
            let (kind, level) = (("kind", entry.concern.kind()), ("level", entry.level.as_str()));
            self.attention_nodes.get_or_create(&labels([policy, kind, reason, level])).inc();
            let named = named.entry(entry.level).or_default();
            if *named < MAX_NAMED_NODES {
                self.attention.get_or_create(&labels([policy, node, kind, reason, level])).set(1);
                *named += 1;
            }
            // Faulty nodes in service come by the dozen, and have one alert for each policy.
            let pages_by_name =
                !entry.concern.is_faulty_in_service() || entry.session.is_some_and(Quarantine::needs_person);
            if entry.needs_person() && pages_by_name && needy < MAX_NAMED_NODES {
                self.needs_person.get_or_create(&labels([policy, node, reason])).set(1);
                needy += 1;
            }
            let gauge = match entry.concern {
                Concern::AgentSilent if entry.is_pressing() => &self.silent_agents,
                Concern::EvaluationError if entry.is_pressing() => &self.failed_nodes,
                _ => continue,
            };
            gauge.get_or_create(&labels([policy])).inc();
        }
    }

    fn start_at_zero(&self, policy: (&'static str, &str)) {
        for phase in Phase::KNOWN.iter().filter(|phase| **phase != Phase::Closed) {
            drop(self.sessions.get_or_create(&labels([policy, ("phase", phase.as_str())])));
        }
        for kind in SESSION_KINDS {
            drop(self.sessions_opened.get_or_create(&labels([policy, ("kind", kind)])));
        }
        for outcome in quarantine::Outcome::KNOWN {
            drop(self.sessions_closed.get_or_create(&labels([policy, ("outcome", outcome.as_str())])));
        }
        for gauge in [&self.silenced_nodes, &self.silent_agents, &self.failed_nodes] {
            drop(gauge.get_or_create(&labels([policy])));
        }
        drop(self.time_to_repair.get_or_create(&labels([policy])));
        drop(self.time_to_isolate.get_or_create(&labels([policy])));
    }

    /// For a status that has been written.
    pub(super) fn count_change(&self, old: Option<&Quarantine>, new: &Quarantine) {
        let (Some(status), before) = (&new.status, old.and_then(|old| old.status.as_ref())) else { return };
        if !new.is_open() && Reason::of(new) == Reason::Restored {
            return;
        }
        let (policy, is_for_fault) = (("policy", new.policy()), new.spec.origin.is_some());
        if before.is_none() {
            let kind = if is_for_fault { SESSION_KINDS[0] } else { new.cause() };
            self.sessions_opened.get_or_create(&labels([policy, ("kind", kind)])).inc();
        }
        if let Some((attempt, result)) = status.repairs.last().and_then(|last| Some((last, last.result?)))
            && !before.is_some_and(|it| it.repairs.iter().any(|it| it.id == attempt.id && it.result.is_some()))
        {
            self.repairs
                .get_or_create(&labels([("action", attempt.action.as_str()), ("result", result.as_str())]))
                .inc();
        }
        if let (None, Some((fault_at, out_at))) = (old.and_then(account::isolation_of), account::isolation_of(new)) {
            self.time_to_isolate
                .get_or_create(&labels([policy]))
                .observe(out_at.duration_since(fault_at).as_secs_f64());
        }
        if let Some((outcome, closed_at)) = status.outcome.zip(status.closed_at) {
            self.sessions_closed.get_or_create(&labels([policy, ("outcome", outcome.as_str())])).inc();
            if let Some(since) = faulty_since(new).filter(|_| account::ended_in_repair(new)) {
                let took = closed_at.duration_since(since).as_secs_f64();
                self.time_to_repair.get_or_create(&labels([policy])).observe(took);
            }
        }
    }

    pub(super) fn count(&self, outcome: &Outcome) {
        let result = match (outcome.ending, &outcome.answer) {
            (Ending::Failed, _) | (_, Some((_, Err(_) | Ok(Reply::Unanswered(_))))) => "error",
            (Ending::Conflict, _) => "conflict",
            (Ending::Done, _) => "ok",
        };
        self.actions.get_or_create(&labels([("target", outcome.target), ("result", result)])).inc();
    }
}

#[cfg(test)]
mod tests {
    use kube::runtime::watcher::Event;
    use serde_json::json;

    use super::*;
    use sickbay_core::{
        attention::{self, Clock},
        fleet::{Input, store::Update},
    };

    #[test]
    fn a_gauge_follows_the_sessions_that_exist_however_one_went() {
        let (metrics, mut fleet, now) = (Metrics::default(), Fleet::default(), Timestamp::UNIX_EPOCH);
        let registry = metrics.registry();
        let held = |node: &str| {
            let status = json!({"phase": "Held", "reason": "NeedsPart", "policy": "p"});
            let session = json!({"metadata": {"name": node, "resourceVersion": "1"}, "spec": {"nodeName": node}, "status": status});
            serde_json::from_value::<Quarantine>(session).unwrap()
        };
        let mut after = |events: Vec<Event<Quarantine>>| {
            events.into_iter().for_each(|event| drop(fleet.apply(Input::Session(Update::Watched(event)), now)));
            metrics.show(&fleet, &attention::list(&fleet, now, Clock::Ours), now);
            let mut text = String::new();
            prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
            let sum = |gauge: &str| -> u32 {
                let series = text.lines().filter(|line| line.starts_with(&format!("sickbay_controller_{gauge}{{")));
                series.map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum()
            };
            ["sessions", "sessions_by_reason", "needs_person"].map(sum)
        };
        assert_eq!(after(["a", "b", "c"].map(held).map(Event::Apply).into()), [3; 3]);
        assert_eq!(after(vec![Event::Delete(held("a"))]), [2; 3]);
        assert_eq!(after(vec![Event::Init, Event::InitDone]), [0; 3], "a new list hides the deletions");
    }

    #[test]
    fn a_silenced_node_counts_in_no_series_that_an_alert_reads() {
        fn add<K: serde::de::DeserializeOwned>(
            fleet: &mut Fleet,
            wrap: fn(Update<K>) -> Input,
            object: serde_json::Value,
        ) {
            let object = serde_json::from_value(object).unwrap();
            fleet.apply(wrap(Update::Watched(Event::Apply(object))), Timestamp::UNIX_EPOCH);
        }
        let (metrics, mut fleet) = (Metrics::default(), Fleet::default());
        add(&mut fleet, Input::Policy, json!({"metadata": {"name": "p"}, "spec": {}}));
        let silence = json!({"sickbay.dev/silence-until": "1970-01-02T00:00:00Z"});
        add(&mut fleet, Input::Node, json!({"metadata": {"name": "n", "annotations": silence}}));
        let status = json!({"phase": "Held", "reason": "NeedsPart", "policy": "p", "isolation": {"applied": true}});
        add(
            &mut fleet,
            Input::Session,
            json!({"metadata": {"name": "s"}, "spec": {"nodeName": "n"}, "status": status}),
        );
        let series_at = |time: &str| {
            let now = time.parse().unwrap();
            metrics.show(&fleet, &attention::list(&fleet, now, Clock::Ours), now);
            let mut text = String::new();
            prometheus_client::encoding::text::encode(&mut text, &metrics.registry()).unwrap();
            let is_read = |it: &&str| {
                ["silent_agents{", "needs_person{", "attention_nodes{"].iter().any(|name| it.contains(name))
            };
            text.lines().filter(is_read).filter(|it| it.ends_with(" 1") && !it.contains(r#"level="silenced""#)).count()
        };
        assert_eq!(["1970-01-01T12:00:00Z", "1970-01-02T12:00:00Z"].map(series_at), [0, 4]);
    }

    #[test]
    fn a_label_cannot_end_its_series() {
        assert_eq!(labels([("policy", "a\"} 1\nb\\")]), [("policy", "a___1_b_".into())]);
    }
}
