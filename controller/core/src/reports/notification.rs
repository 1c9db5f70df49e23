//! What people should hear of, found by comparing a status with the one that it replaces. No I/O.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};
use sickbay_api::{
    HealthPolicy, Quarantine,
    quarantine::Outcome,
    silence::Silence,
    text::{printable, some_of},
};

use crate::{fleet::Fleet, names::short_hash, reason::Reason};

const MAX_LISTED: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    StormBegan,
    Observed,
    Quarantined,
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
    pub time: Timestamp,
}

impl Notification {
    pub fn of_session(fleet: &Fleet, old: Option<&Quarantine>, new: &Quarantine, now: Timestamp) -> Option<Self> {
        let (status, before) = (new.status.as_ref()?, old.and_then(|old| old.status.as_ref()));
        let current = Reason::in_status(status);
        let has_new_reason = before.is_none_or(|before| Reason::in_status(before).word() != current.word());
        let (kind, reason) = match status.outcome {
            Some(outcome) if old.is_some_and(Quarantine::is_isolating) => (Kind::Closed, outcome.as_str()),
            Some(_) => return None,
            None if new.needs_person() && (has_new_reason || !old.is_some_and(Quarantine::needs_person)) => {
                (Kind::NeedsPerson, status.reason.as_str())
            }
            None if new.is_isolating() && !old.is_some_and(Quarantine::is_isolating) => (Kind::Quarantined, ""),
            None if current == Reason::Observing && has_new_reason => (Kind::Observed, ""),
            None => return None,
        };
        let silence = fleet.nodes.get(&new.spec.node_name).and_then(|node| Silence::in_force(&node.metadata, now));
        let storm = fleet.storm(new.policy()).filter(|storm| storm.cause == new.cause() && now < storm.cools_down_at);
        let is_part_of_storm = storm.is_some() && (kind != Kind::NeedsPerson || current == Reason::Storm);
        (!is_part_of_storm && silence.is_none()).then(|| Self {
            kind,
            policy: printable(new.policy(), 253),
            cause: printable(new.cause(), 100),
            reason: printable(reason, 100),
            node: printable(&new.spec.node_name, 253),
            session: new.name_any(),
            message: status.message.clone(),
            time: now,
        })
    }

    pub fn of_policy(old: Option<&HealthPolicy>, new: &HealthPolicy, now: Timestamp) -> Option<Self> {
        let storm = |policy: &HealthPolicy| policy.status.as_ref()?.incident.clone();
        let (kind, storm, what) = match (old.and_then(storm), storm(new)) {
            (before, Some(storm)) if before.as_ref().is_none_or(|before| before.cause != storm.cause) => {
                (Kind::StormBegan, storm, "so far. No drain or repair starts until it has cooled down")
            }
            (Some(storm), None) => (Kind::StormEnded, storm, "in all. Drains and repairs may start again"),
            _ => return None,
        };
        Some(Self {
            kind,
            policy: new.name_any(),
            message: format!("{} nodes {what}", storm.nodes),
            cause: printable(&storm.cause, 100),
            reason: String::new(),
            node: String::new(),
            session: String::new(),
            time: now,
        })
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
    for it in notifications {
        let is_opening = matches!(it.kind, Kind::Observed | Kind::Quarantined);
        if !(is_opening && storms.contains(&(it.policy.clone(), it.cause.clone()))) {
            let key = (it.kind, it.policy.clone(), it.cause.clone(), it.reason.clone());
            groups.entry(key).or_insert_with(|| Batch { first: it.clone(), all: Vec::new() }).all.push(it);
        }
    }
    let mut batches: Vec<_> = groups.into_values().collect();
    batches.sort_by_key(|batch| batch.first.time);
    batches
}

impl Batch {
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
            Kind::Observed => format!("Observed, and left in service: {nodes} ({cause})"),
            Kind::Quarantined => format!("Quarantined: {nodes} ({cause})"),
            Kind::NeedsPerson => format!("Needs a person: {nodes} ({reason})"),
            Kind::Closed if reason == Outcome::NodeDeleted.as_str() => {
                format!("Deleted in quarantine: {nodes} ({cause})")
            }
            Kind::Closed => format!("{reason}: {nodes} ({cause})"),
        }
    }

    fn runbook(&self, source: &Source) -> Option<String> {
        let anchor = match self.first.kind {
            Kind::NeedsPerson => self.first.reason.to_lowercase(),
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

    /// CloudEvents 1.0, in structured mode. The ID is the same at every try.
    pub fn cloud_event(&self, source: &Source) -> Value {
        let Notification { kind, policy, cause, reason, time, message, session, .. } = &self.first;
        let name = match kind {
            Kind::StormBegan => "storm.began",
            Kind::StormEnded => "storm.ended",
            Kind::Observed => "node.observed",
            Kind::Quarantined => "node.quarantined",
            Kind::NeedsPerson => "node.needs-person",
            Kind::Closed => "node.closed",
        };
        let nodes = self.nodes();
        let sessions: Vec<_> = self.all.iter().filter(|it| !it.node.is_empty()).take(MAX_LISTED).collect();
        let cluster: String =
            source.cluster.chars().filter(|it| it.is_ascii_alphanumeric() || "-._".contains(*it)).collect();
        json!({
            "specversion": "1.0",
            "id": format!("{}-{}", time.as_millisecond(), short_hash(&format!("{name} {policy} {session}"))),
            "source": format!("/sickbay/{cluster}").trim_end_matches('/'),
            "type": format!("dev.sickbay.{name}"),
            "subject": if let [node] = nodes[..] { node } else if policy.is_empty() { "nodes" } else { policy },
            "time": time,
            "datacontenttype": "application/json",
            "data": {
                "summary": self.summary(), "message": message, "policy": policy, "cause": cause, "reason": reason,
                "nodeCount": nodes.len(), "sessions": sessions, "command": self.command(), "runbook": self.runbook(source),
            },
        })
    }

    /// What others wrote goes only where Slack parses nothing: in `plain_text`, and in `text` with markup off.
    pub fn slack(&self, source: &Source) -> Value {
        let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let from = if source.cluster.is_empty() { String::new() } else { format!("[{}] ", source.cluster) };
        let summary = printable(&format!("{from}{}", self.summary()), 500);
        let text = format!("{summary}\n{}", printable(&self.first.message, 1_000));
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
        Notification { kind, policy, cause: cause.into(), reason, node: node.into(), session, message, time }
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
