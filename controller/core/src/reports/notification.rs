//! What people should hear of: a change in a session's or a policy's status, or an entry of the attention list. No I/O.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};
use sickbay_api::{
    HealthPolicy, NodeHealth, Quarantine,
    policy::{HealthPolicyStatus, Suspect, SuspectKind},
    quarantine::Outcome,
    silence::Silence,
    text::{printable, some_of},
    workload::{AffectedPod, Hit},
};

use super::{
    advice::{Advice, advise, advise_on, advise_on_storm, advise_on_suspect},
    storm::InCommon,
};
use crate::{
    attention::{Entry, cause_of},
    effect::{Effect, Write},
    fleet::Fleet,
    names::short_hash,
    reason::{Reason, Why},
    workload,
};

const MAX_LISTED: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    StormBegan,
    Suspect,
    InService,
    Attention,
    Observed,
    Quarantined,
    /// One GPU, and not its node.
    GpuQuarantined,
    /// A session has found the pods that its fault hit.
    PodsHit,
    /// A fault that opens no session has hit pods.
    PodsHitInService,
    NeedsPerson,
    Closed,
    StormEnded,
}

#[derive(Clone, Debug, Serialize)]
pub struct Notification {
    #[serde(skip)]
    pub kind: Kind,
    #[serde(skip)]
    pub policy: String,
    #[serde(skip)]
    pub cause: String,
    /// The session's reason, or its outcome once closed.
    #[serde(skip)]
    pub reason: String,
    pub node: String,
    pub session: String,
    pub message: String,
    /// The pods that the fault hit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<AffectedPod>,
    /// What a person can do about it.
    pub next: Vec<Advice>,
    pub time: Timestamp,
}

/// Whether the message about a storm stands for a node with this cause.
pub(super) fn is_part_of_storm(fleet: &Fleet, policy: &str, cause: &str, now: Timestamp) -> bool {
    fleet.storm(policy).is_some_and(|storm| storm.cause == cause && now < storm.cools_down_at)
}

impl Notification {
    /// What is news once the effect has landed. The fleet must still hold what the effect replaces.
    pub fn of_effect(fleet: &Fleet, effect: &Effect, now: Timestamp) -> Vec<Self> {
        match effect {
            Effect::Session(Write::Status(new)) | Effect::Dispatch(new, _) => {
                let old = fleet.sessions.get(&new.name_any()).map(AsRef::as_ref);
                Self::of_session(fleet, old, new, now).into_iter().collect()
            }
            Effect::Health(Write::Replace(new)) => Self::of_hits(fleet, new, now),
            Effect::Policy(Write::Status(new)) => Self::of_policy(fleet, new, now),
            _ => Vec::new(),
        }
    }

    fn of_session(fleet: &Fleet, old: Option<&Quarantine>, new: &Quarantine, now: Timestamp) -> Option<Self> {
        let (status, before) = (new.status.as_ref()?, old.and_then(|old| old.status.as_ref()));
        let current = Reason::in_status(status);
        let has_new_reason = before.is_none_or(|before| Reason::in_status(before).word() != current.word());
        let (kind, reason) = match status.outcome {
            // The node does not go back into service by either of these.
            Some(_) if matches!(current, Reason::FaultRemains | Reason::Restored) => return None,
            Some(outcome) if old.is_some_and(Quarantine::is_isolating) => (Kind::Closed, outcome.as_str()),
            Some(_) => return None,
            None if new.needs_person() && (has_new_reason || !old.is_some_and(Quarantine::needs_person)) => {
                (Kind::NeedsPerson, status.reason.as_str())
            }
            None if new.isolates_node() && !old.is_some_and(Quarantine::isolates_node) => (Kind::Quarantined, ""),
            None if new.isolates_gpu() && !old.is_some_and(Quarantine::isolates_gpu) => (Kind::GpuQuarantined, ""),
            None if current == Reason::Observing && has_new_reason => (Kind::Observed, ""),
            None if workload::newly_hit(old, new).next().is_some() => (Kind::PodsHit, ""),
            None => return None,
        };
        let silence = fleet.nodes.get(&new.spec.node_name).and_then(|node| Silence::in_force(&node.metadata, now));
        let is_told_by_storm = is_part_of_storm(fleet, new.policy(), new.cause(), now)
            && (kind != Kind::NeedsPerson || current == Reason::Storm);
        (!is_told_by_storm && silence.is_none()).then(|| Self {
            kind,
            policy: printable(new.policy(), 253),
            cause: printable(&cause_of(new), 100),
            reason: printable(reason, 100),
            node: printable(&new.spec.node_name, 253),
            session: new.name_any(),
            // Without the hint, since `next` has its commands and more.
            message: Why::of(new).message,
            pods: new.workloads().map(|workloads| workloads.pods.clone()).unwrap_or_default(),
            next: advise(new),
            time: now,
        })
    }

    fn of_hits(fleet: &Fleet, new: &NodeHealth, now: Timestamp) -> Vec<Self> {
        let node = new.name_any();
        let is_silenced = fleet.nodes.get(&node).is_some_and(|it| Silence::in_force(&it.metadata, now).is_some());
        let is_new = |hit: &&Hit| !fleet.healths.get(&node).is_some_and(|old| old.spec.hits.contains(hit));
        let news = new.spec.hits.iter().filter(|hit| !is_silenced && !hit.pods.is_empty()).filter(is_new);
        let about = |hit: &Hit| Self {
            kind: Kind::PodsHitInService,
            policy: fleet.policy_of(&node).unwrap_or_default().into(),
            cause: printable(&hit.cause, 100),
            reason: String::new(),
            node: node.clone(),
            session: String::new(),
            message: printable(&format!("{} on GPU {}, which stays in service", hit.cause, hit.pci), 400),
            pods: hit.pods.clone(),
            next: Vec::new(),
            time: now,
        };
        news.map(about).collect()
    }

    pub(super) fn of_entry(kind: Kind, entry: &Entry, now: Timestamp) -> Self {
        Self {
            kind,
            policy: printable(entry.policy, 253),
            cause: printable(&entry.cause, 100),
            reason: printable(&entry.concern.reason(), 100),
            node: printable(entry.node, 253),
            session: entry.session.map(ResourceExt::name_any).unwrap_or_default(),
            message: entry.detail.clone(),
            pods: Vec::new(),
            next: advise_on(entry),
            time: now,
        }
    }

    /// The storm and the suspects that `new` has and the fleet's version of the policy has not, and the end of a storm.
    fn of_policy(fleet: &Fleet, new: &HealthPolicy, now: Timestamp) -> Vec<Self> {
        let (policy, blank) = (new.name_any(), HealthPolicyStatus::default());
        let before = fleet.policies.get(&policy).and_then(|old| old.status.as_ref()).unwrap_or(&blank);
        let after = new.status.as_ref().unwrap_or(&blank);
        let about = |kind, cause: &str, reason: &str, message: String, next| Self {
            kind,
            policy: policy.clone(),
            cause: printable(cause, 100),
            reason: reason.into(),
            node: String::new(),
            session: String::new(),
            message: printable(&message, 1_000),
            pods: Vec::new(),
            next,
            time: now,
        };
        let storm = match (&before.incident, &after.incident) {
            (before, Some(storm)) if before.as_ref().is_none_or(|before| before.cause != storm.cause) => {
                let (nodes, end) = (storm.nodes, storm.cools_down_at);
                let mut message = format!(
                    "{nodes} nodes so far. Drains and repairs are held back until {end:.0}, or longer if more nodes join"
                );
                let shared = InCommon::of(fleet, &policy, storm).phrases();
                if !shared.is_empty() {
                    message = format!("{message}. In common: {}", shared.join("; "));
                }
                Some(about(Kind::StormBegan, &storm.cause, "", message, advise_on_storm(&storm.cause)))
            }
            (Some(storm), None) => {
                let message = format!("{} nodes in all. Drains and repairs may start again", storm.nodes);
                Some(about(Kind::StormEnded, &storm.cause, "", message, Vec::new()))
            }
            _ => None,
        };
        let is_new = |it: &&Suspect| !before.suspects.iter().any(|old| (old.kind, &old.name) == (it.kind, &it.name));
        let suspects = after.suspects.iter().filter(is_new).map(|suspect| {
            let reason =
                if suspect.kind == SuspectKind::Test { Reason::TestSuspect(None) } else { Reason::StepSuspect(None) };
            let message = format!("{suspect} ({}), so the nodes that depend on it wait", some_of(&suspect.nodes, 5));
            about(Kind::Suspect, &suspect.name, &reason.word(), message, advise_on_suspect(&policy, suspect.kind))
        });
        storm.into_iter().chain(suspects).collect()
    }
}

/// One message, which says the same of one or more nodes.
#[derive(Debug)]
pub struct Batch {
    first: Notification,
    all: Vec<Notification>,
}

/// Where a message comes from, and where its reader finds help.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub cluster: String,
    pub runbook: String,
}

/// Merges notifications that differ only in their node. The one for a storm replaces those for the storm's nodes.
pub fn gather(notifications: Vec<Notification>) -> Vec<Batch> {
    let storms = notifications.iter().filter(|it| it.kind == Kind::StormBegan);
    let storms: Vec<_> = storms.map(|it| (it.policy.clone(), it.cause.clone())).collect();
    let mut groups: BTreeMap<_, Batch> = BTreeMap::new();
    for it in with_pods_folded_in(notifications) {
        let is_opening = matches!(it.kind, Kind::Observed | Kind::Quarantined | Kind::GpuQuarantined | Kind::PodsHit);
        if !(is_opening && storms.contains(&(it.policy.clone(), it.cause.clone()))) {
            let key = (it.kind, it.policy.clone(), it.cause.clone(), it.reason.clone());
            groups.entry(key).or_insert_with(|| Batch { first: it.clone(), all: Vec::new() }).all.push(it);
        }
    }
    let mut batches: Vec<_> = groups.into_values().collect();
    batches.sort_by_key(|batch| batch.first.time);
    batches
}

/// A session finds its pods a moment after it opens. Where both are told at once, one message says both.
fn with_pods_folded_in(notifications: Vec<Notification>) -> Vec<Notification> {
    let mut folded: Vec<Notification> = Vec::new();
    for it in notifications {
        let is_earlier = |earlier: &&mut Notification| earlier.session == it.session;
        match (it.kind == Kind::PodsHit).then(|| folded.iter_mut().rfind(is_earlier)).flatten() {
            Some(earlier) => earlier.pods = it.pods,
            None => folded.push(it),
        }
    }
    folded
}

impl Batch {
    /// Such as `work/train-0 (Job/train)`.
    fn pods(&self) -> Option<String> {
        let pods: Vec<_> = self.all.iter().flat_map(|it| &it.pods).map(ToString::to_string).collect();
        (!pods.is_empty()).then(|| printable(&format!("Pods hit: {}", some_of(&pods, 5)), 600))
    }

    fn nodes(&self) -> Vec<&str> {
        let mut nodes: Vec<_> = self.all.iter().map(|it| it.node.as_str()).filter(|node| !node.is_empty()).collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }

    fn summary(&self) -> String {
        let Notification { kind, policy, cause, reason, .. } = &self.first;
        let nodes = some_of(&self.nodes(), 5);
        match kind {
            Kind::StormBegan => format!("Storm of {cause} under HealthPolicy {policy}"),
            Kind::StormEnded => format!("The storm of {cause} under HealthPolicy {policy} is over"),
            Kind::Suspect => format!("Suspect under HealthPolicy {policy}: {cause}"),
            Kind::InService => format!("Faulty, and left in service: {nodes} ({cause}; {reason})"),
            Kind::Attention if cause.is_empty() => format!("Wants attention: {nodes} ({reason})"),
            Kind::Attention => format!("Wants attention: {nodes} ({reason}: {cause})"),
            Kind::Observed => format!("Observed, and left in service: {nodes} ({cause})"),
            Kind::Quarantined => format!("Quarantined: {nodes} ({cause})"),
            Kind::GpuQuarantined => format!("One GPU quarantined: {nodes} ({cause})"),
            Kind::PodsHit | Kind::PodsHitInService => format!("Pods hit on {nodes} ({cause})"),
            Kind::NeedsPerson => format!("Needs a person: {nodes} ({reason})"),
            Kind::Closed if reason == Outcome::NodeDeleted.as_str() => {
                format!("Deleted in quarantine: {nodes} ({cause})")
            }
            Kind::Closed => format!("{reason}: {nodes} ({cause})"),
        }
    }

    fn runbook(&self, source: &Source) -> Option<String> {
        let anchor = match self.first.kind {
            Kind::NeedsPerson | Kind::Suspect | Kind::InService | Kind::Attention => self.first.reason.to_lowercase(),
            Kind::StormBegan => "storm".into(),
            _ => return None,
        };
        (!source.runbook.is_empty()).then(|| format!("{}#{anchor}", source.runbook))
    }

    fn command(&self) -> String {
        match self.nodes()[..] {
            [node] if crate::names::is_dns_name(node) => format!("sickbay explain {node}"),
            _ => "sickbay status".into(),
        }
    }

    /// The commands for one node are no answer for several.
    fn next(&self) -> &[Advice] {
        if self.nodes().len() > 1 { &[] } else { &self.first.next }
    }

    /// CloudEvents 1.0, in structured mode. The ID is the same at every try.
    pub fn cloud_event(&self, source: &Source) -> Value {
        let Notification { kind, policy, cause, reason, time, message, session, node, .. } = &self.first;
        let name = match kind {
            Kind::StormBegan => "storm.began",
            Kind::StormEnded => "storm.ended",
            Kind::Suspect => "suspect.found",
            Kind::InService => "node.in-service",
            Kind::Attention => "node.attention",
            Kind::Observed => "node.observed",
            Kind::Quarantined => "node.quarantined",
            Kind::GpuQuarantined => "gpu.quarantined",
            Kind::PodsHit | Kind::PodsHitInService => "pods.hit",
            Kind::NeedsPerson => "node.needs-person",
            Kind::Closed => "node.closed",
        };
        let nodes = self.nodes();
        let sessions: Vec<_> = self.all.iter().filter(|it| !it.node.is_empty()).take(MAX_LISTED).collect();
        let cluster: String =
            source.cluster.chars().filter(|it| it.is_ascii_alphanumeric() || "-._".contains(*it)).collect();
        json!({
            "specversion": "1.0",
            "id": format!("{}-{}", time.as_millisecond(), short_hash(&format!("{name} {policy} {session} {node} {cause} {reason}"))),
            "source": format!("/sickbay/{cluster}").trim_end_matches('/'),
            "type": format!("dev.sickbay.{name}"),
            "subject": if let [node] = nodes[..] { node } else if policy.is_empty() { "nodes" } else { policy },
            "time": time,
            "datacontenttype": "application/json",
            "data": {
                "summary": self.summary(), "message": message, "policy": policy, "cause": cause, "reason": reason,
                "nodeCount": nodes.len(), "sessions": sessions, "command": self.command(), "runbook": self.runbook(source),
                "next": self.next(),
            },
        })
    }

    /// What others wrote goes only where Slack parses nothing: in `plain_text`, and in `text` with markup off.
    pub fn slack(&self, source: &Source) -> Value {
        let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let from = if source.cluster.is_empty() { String::new() } else { format!("[{}] ", source.cluster) };
        let summary = printable(&format!("{from}{}", self.summary()), 500);
        let commands = self.next().iter().map(|it| printable(&format!("{}  # {}", it.command, it.why), 250));
        let lines: Vec<_> = [summary.clone(), printable(&self.first.message, 1_000)]
            .into_iter()
            .chain(self.pods())
            .chain(commands)
            .collect();
        let text = lines.join("\n");
        let link = self.runbook(source).map(|url| format!("  <{}|Runbook>", escaped(&url).replace('|', "%7C")));
        let help = format!("`{}`{}", self.command(), link.unwrap_or_default());
        json!({
            "text": escaped(&summary),
            "mrkdwn": false,
            "unfurl_links": false,
            "blocks": [
                {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": false}},
                {"type": "context", "elements": [{"type": "mrkdwn", "text": help, "verbatim": true}]},
            ],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notification(kind: Kind, node: &str, cause: &str) -> Notification {
        let (policy, reason, session) = ("gpu".into(), "NeedsPart".into(), format!("{node}-1"));
        let (message, time) = ("<!channel> *x*".into(), Timestamp::UNIX_EPOCH);
        Notification {
            kind,
            policy,
            cause: cause.into(),
            reason,
            node: node.into(),
            session,
            message,
            pods: Vec::new(),
            next: Vec::new(),
            time,
        }
    }

    #[test]
    fn like_notifications_are_merged_and_a_storm_speaks_for_its_nodes() {
        let mut all: Vec<_> = (0..500).map(|at| notification(Kind::Quarantined, &format!("n{at}"), "Xid 79")).collect();
        all.extend(["a", "b"].map(|node| notification(Kind::Quarantined, node, "Xid 48")));
        all.push(notification(Kind::StormBegan, "", "Xid 79"));
        let summaries: Vec<_> = gather(all).iter().map(Batch::summary).collect();
        assert_eq!(summaries, ["Storm of Xid 79 under HealthPolicy gpu", "Quarantined: a, b (Xid 48)"]);
    }

    #[test]
    fn slack_is_given_no_markup_that_others_wrote() {
        let source = Source { cluster: "east".into(), runbook: "https://wiki.example.test/runbook".into() };
        let message = gather(vec![notification(Kind::Quarantined, "a`<!here>", "<!channel>")])[0].slack(&source);
        assert_eq!(message["text"], "[east] Quarantined: a`&lt;!here&gt; (&lt;!channel&gt;)");
        assert_eq!(message["blocks"][0]["text"]["type"], "plain_text");
        assert_eq!(message["blocks"][1]["elements"][0]["text"], "`sickbay status`");
        let message = gather(vec![notification(Kind::NeedsPerson, "a", "Xid 64")])[0].slack(&source);
        let help = "`sickbay explain a`  <https://wiki.example.test/runbook#needspart|Runbook>";
        assert_eq!(message["blocks"][1]["elements"][0]["text"], help);
    }
}
