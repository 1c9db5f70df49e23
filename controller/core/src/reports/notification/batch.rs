//! Notifications merged into messages, and each message in the form that a webhook or Slack takes.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sickbay_api::{
    quarantine::Outcome,
    text::{printable, some_of},
};

use super::{Kind, Notification};
use crate::{names::short_hash, reports::advice::Advice};

const MAX_LISTED: usize = 100;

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
    use jiff::Timestamp;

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
