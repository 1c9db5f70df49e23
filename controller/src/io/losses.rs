//! The counters behind availability and lost GPU-hours. They grow as time passes, and not when a session closes, so
//! that any range in Prometheus has its share of a session that is still open.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::AtomicU64,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use kube::ResourceExt;
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use sickbay_api::quarantine::Activity;
use sickbay_core::{
    account::{gpu_count, gpu_model},
    attention::cause_of,
    fleet::{Fleet, groups},
};

use super::metrics::{Labels, labels};

type Seconds<const N: usize> = Family<Labels<N>, Counter<f64, AtomicU64>>;

const BREAKDOWNS: [&str; 3] = ["cause", "rack", "model"];
/// Agents and kubelets choose these values, and a counter is never dropped. Further ones count as `other`.
const MAX_VALUES: usize = 1_000;
/// Counting the fleet's GPUs visits every node, on the thread that decides. The rest before the next count is this many
/// times as long.
const REST: u32 = 2_000;
const LONGEST_REST: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Counters {
    covered: Seconds<1>,
    lost: Seconds<3>,
    lost_by: [Seconds<2>; BREAKDOWNS.len()],
    faulty_in_service: Seconds<1>,
}

impl Counters {
    pub fn register(self, registry: &mut Registry) {
        registry.register("gpu_seconds", "GPU time of the nodes that a policy covers", self.covered);
        registry.register("lost_gpu_seconds", "GPU time out of service", self.lost);
        for (name, family) in BREAKDOWNS.iter().zip(self.lost_by) {
            registry.register(
                format!("lost_gpu_seconds_by_{name}"),
                format!("GPU time out of service, by {name}"),
                family,
            );
        }
        let help = "GPU time of nodes that are in service while their fault's session waits";
        registry.register("faulty_in_service_gpu_seconds", help, self.faulty_in_service);
    }
}

#[derive(Default)]
pub struct Meter {
    read_at: Option<Timestamp>,
    /// By policy.
    gpus: BTreeMap<String, u64>,
    recount_at: Option<Instant>,
    values: [BTreeSet<String>; BREAKDOWNS.len()],
}

impl Meter {
    /// Adds the time since the last call, as if the fleet had been all along as it is now.
    pub fn advance(&mut self, counters: &Counters, fleet: &Fleet, now: Timestamp) {
        let seconds = self.read_at.replace(now).map_or(0.0, |last| now.duration_since(last).as_secs_f64().max(0.0));
        self.recount(fleet);
        for name in fleet.policies.all().map(|policy| policy.name_any()) {
            let (policy, gpus) = (("policy", name.as_str()), self.gpus.get(&name).copied().unwrap_or_default());
            counters.covered.get_or_create(&labels([policy])).inc_by(seconds * gpus as f64);
            // A counter that is born above zero shows no increase.
            drop(counters.faulty_in_service.get_or_create(&labels([policy])));
            for activity in Activity::KNOWN.iter().filter(|it| **it != Activity::InService) {
                for kind in ["fault", "planned"] {
                    drop(counters.lost.get_or_create(&labels([
                        policy,
                        ("kind", kind),
                        ("activity", activity.as_str()),
                    ])));
                }
            }
        }
        for session in fleet.sessions.group(groups::OPEN) {
            let Some(account) = session.account() else { continue };
            let Some((stretch, node)) = account.stretches.last().zip(account.node.as_ref()) else { continue };
            let policy = ("policy", session.policy());
            let lost = seconds * f64::from(if stretch.lone_gpu { 1 } else { node.gpus });
            if stretch.activity == Activity::InService {
                if !stretch.planned && !fleet.sessions_on(&session.spec.node_name).any(|it| it.is_isolating()) {
                    counters.faulty_in_service.get_or_create(&labels([policy])).inc_by(lost);
                }
                continue;
            }
            let kind = ("kind", if stretch.planned { "planned" } else { "fault" });
            counters.lost.get_or_create(&labels([policy, kind, ("activity", stretch.activity.as_str())])).inc_by(lost);
            let cause = if stretch.planned { session.cause().into() } else { cause_of(session) };
            let rack = node.labels.get(&fleet.settings.history.rack_label).map(String::as_str);
            let values = [Some(cause.as_str()), rack, gpu_model(&node.labels)].map(|it| it.unwrap_or("unknown"));
            for (((name, value), known), family) in
                BREAKDOWNS.iter().zip(values).zip(&mut self.values).zip(&counters.lost_by)
            {
                let has_series = known.contains(value) || (known.len() < MAX_VALUES && known.insert(value.into()));
                family.get_or_create(&labels([policy, (name, if has_series { value } else { "other" })])).inc_by(lost);
            }
        }
    }

    fn recount(&mut self, fleet: &Fleet) {
        let started_at = Instant::now();
        if self.recount_at.is_some_and(|time| started_at < time) {
            return;
        }
        let mut gpus = BTreeMap::<_, u64>::new();
        for node in fleet.nodes.all() {
            if let Some(policy) = fleet.policy_of(node.name()) {
                *gpus.entry(policy).or_default() += u64::from(gpu_count(fleet, node));
            }
        }
        self.gpus = gpus.into_iter().map(|(policy, gpus)| (policy.into(), gpus)).collect();
        self.recount_at = Some(started_at + started_at.elapsed().saturating_mul(REST).min(LONGEST_REST));
    }
}

#[cfg(test)]
mod tests {
    use kube::runtime::watcher::Event::Apply;
    use serde_json::{Value, json};
    use sickbay_core::fleet::{Input, store::Update};

    use super::*;

    fn add<K: serde::de::DeserializeOwned>(fleet: &mut Fleet, wrap: fn(Update<K>) -> Input, object: Value) {
        fleet.apply(wrap(Update::Watched(Apply(serde_json::from_value(object).unwrap()))), Timestamp::UNIX_EPOCH);
    }

    #[test]
    fn time_is_counted_by_what_each_open_session_has_out_of_service() {
        let mut fleet = Fleet::default();
        add(&mut fleet, Input::Policy, json!({"metadata": {"name": "p"}, "spec": {}}));
        for (name, phase, stretch) in [
            ("whole", "Held", json!({"activity": "Person"})),
            ("lone", "Repairing", json!({"activity": "Work", "loneGPU": true})),
            ("planned", "Draining", json!({"activity": "Work", "planned": true})),
            ("queued", "Pending", json!({"activity": "InService"})),
            ("closed", "Closed", json!({"activity": "Work"})),
        ] {
            add(&mut fleet, Input::Node, json!({"metadata": {"name": name, "labels": {"nvidia.com/gpu.count": "8"}}}));
            let node = json!({"gpus": 8, "labels": {"topology.kubernetes.io/rack": name}});
            let status = json!({"phase": phase, "policy": "p", "account": {"stretches": [stretch], "node": node}});
            let origin = json!({"policy": "p", "ruleSet": "r", "nodeUID": "u", "cause": "Xid 79"});
            let spec = json!({"nodeName": name, "origin": (name != "planned").then_some(origin)});
            add(&mut fleet, Input::Session, json!({"metadata": {"name": name}, "spec": spec, "status": status}));
        }
        let (counters, mut meter, mut registry) = (Counters::default(), Meter::default(), Registry::default());
        counters.clone().register(&mut registry);
        [100, 104, 110]
            .into_iter()
            .for_each(|it| meter.advance(&counters, &fleet, Timestamp::from_second(it).unwrap()));
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        let mut grown: Vec<_> = text.lines().filter(|line| !line.starts_with('#') && !line.ends_with(" 0.0")).collect();
        grown.sort_unstable();
        assert_eq!(
            grown,
            [
                r#"faulty_in_service_gpu_seconds_total{policy="p"} 80.0"#,
                r#"gpu_seconds_total{policy="p"} 400.0"#,
                r#"lost_gpu_seconds_by_cause_total{policy="p",cause="Xid_79"} 90.0"#,
                r#"lost_gpu_seconds_by_cause_total{policy="p",cause="maintenance"} 80.0"#,
                r#"lost_gpu_seconds_by_model_total{policy="p",model="unknown"} 170.0"#,
                r#"lost_gpu_seconds_by_rack_total{policy="p",rack="lone"} 10.0"#,
                r#"lost_gpu_seconds_by_rack_total{policy="p",rack="planned"} 80.0"#,
                r#"lost_gpu_seconds_by_rack_total{policy="p",rack="whole"} 80.0"#,
                r#"lost_gpu_seconds_total{policy="p",kind="fault",activity="Person"} 80.0"#,
                r#"lost_gpu_seconds_total{policy="p",kind="fault",activity="Work"} 10.0"#,
                r#"lost_gpu_seconds_total{policy="p",kind="planned",activity="Work"} 80.0"#,
            ]
        );
    }
}
