//! Marks that have outlived their session, which the node's next session takes over.
//!
//! A session can be lost: restored without its status, deleted with its CRD, or stripped of its finalizer. It also leaves
//! its marks on purpose when a person releases it and a fault remains. So each session keeps two copies of its
//! record, which prove that a taint or cordon is ours. One is an annotation that lands in the same write as the marks. The
//! hand-off removes that, and the other, in the NodeHealth, then stands in.

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::json;
use sickbay_api::{
    NodeHealth, Taint,
    keys::{MARKS_ANNOTATION, RELEASING_ANNOTATION, SESSION_ANNOTATION},
    node_health::MarksRecord,
    quarantine::{HeldTaint, Isolation, Outcome, Ownership},
};

use super::{Marks, cordon};
use crate::{
    effect::{DONE, Effect, Flow, NodeEdit, act, write_health},
    fleet::Fleet,
    gpu_operator::upgrade,
    objects::NodeView,
    readiness,
};

const OWN_TAINT_DOMAIN: &str = "sickbay.dev/";

/// The value of the Node's annotation. It leaves out whatever changes while the Node need not be written.
pub(super) fn note(isolation: Isolation) -> String {
    let Isolation { taints, cordon, annotations, paused_labels, prefers_cordon, .. } = isolation;
    json!(Isolation { taints, cordon, annotations, paused_labels, prefers_cordon, ..Isolation::default() }).to_string()
}

/// The marks that hold the node and are provably ours. Call it only when no open session isolates the node.
pub fn find(fleet: &Fleet, node: &NodeView) -> Option<MarksRecord> {
    still_holding(latest_record(fleet, node)?, node)
}

fn latest_record(fleet: &Fleet, node: &NodeView) -> Option<MarksRecord> {
    let copied = fleet.health_of(node).and_then(|health| health.spec.marks.as_deref().cloned());
    let Some(session) = node.annotations().get(SESSION_ANNOTATION).cloned() else {
        let unnamed = || MarksRecord { session: "(unknown)".into(), isolation: presumed(node) };
        return copied.or_else(|| node.is_marked_held().then(unnamed));
    };
    let Some(mut noted): Option<Isolation> =
        node.annotations().get(MARKS_ANNOTATION).and_then(|note| serde_json::from_str(note).ok())
    else {
        return copied.or_else(|| Some(MarksRecord { session, isolation: presumed(node) }));
    };
    // A kubelet may write its Node's annotations, but not lift a taint. It must not get us to lift one for it.
    let copied = copied.map(|record| record.isolation).unwrap_or_default();
    let policy = fleet.policy_of(node.name()).and_then(|name| fleet.policies.get(name));
    noted.taints.retain(|held| {
        held.taint.key.starts_with(OWN_TAINT_DOMAIN)
            || copied.taints.contains(held)
            || policy.is_some_and(|policy| policy.spec.rule_sets.iter().any(|rules| rules.taint == held.taint))
    });
    Some(MarksRecord { session, isolation: Isolation { driver_upgrade: copied.driver_upgrade, ..noted } })
}

/// Release 0.1 wrote only the session's name on the Node, and after a hand-off only the guard's label is left. Either
/// vouches for the taints in our own domain. Neither says whose the cordon is.
fn presumed(node: &NodeView) -> Isolation {
    let own = node.taints().filter(|taint| taint.key.starts_with(OWN_TAINT_DOMAIN));
    let taints = own.map(|taint| HeldTaint { taint, ownership: Ownership::Ours }).collect();
    Isolation { taints, cordon: node.is_marked_held().then_some(Ownership::Theirs), ..Isolation::default() }
}

/// For a Node that was deleted in a session and has been made again, perhaps from a copy with the session's marks.
pub fn from_earlier_node(fleet: &Fleet, node: &NodeView) -> Option<MarksRecord> {
    let latest = fleet.sessions_on(node.name()).max_by_key(|it| (it.is_isolating(), it.creation_timestamp()))?;
    let status = latest.status.as_ref().filter(|status| node.metadata.uid.as_ref() != Some(&status.node_uid))?;
    let isolation = status.isolation.clone().filter(|_| status.outcome.is_none_or(|it| it == Outcome::NodeDeleted))?;
    still_holding(MarksRecord { session: latest.name_any(), isolation }, node)
}

/// Drops from the record whatever someone has since taken off the node. `None` if that leaves the node in service.
fn still_holding(mut record: MarksRecord, node: &NodeView) -> Option<MarksRecord> {
    let is_there = |wanted: &Taint| node.taints().any(|taint| taint == *wanted);
    let isolation = &mut record.isolation;
    isolation.taints.retain(|held| is_there(&held.taint));
    // Without the guard's label, the cordon could be one that someone has set since.
    isolation.cordon = isolation.cordon.filter(|_| node.is_marked_held());
    (isolation.applied, isolation.guarded) = (true, None);
    let holds = (isolation.cordon.is_some() && node.spec.unschedulable)
        || isolation.taints.iter().any(|held| held.ownership == Ownership::Ours);
    holds.then_some(record)
}

/// For a node that no session isolates. Marks that hold it stay, since nothing has shown it healthy. Once a person has taken
/// those off, or Sickbay is being uninstalled, the labels and annotations that went with them are taken back too.
pub fn tidy(fleet: &Fleet, node: &Arc<NodeView>, health: &NodeHealth) -> Flow {
    let holding = find(fleet, node);
    if holding.is_some() && !fleet.settings.uninstalling {
        return DONE;
    }
    let mut edit = NodeEdit::default();
    let emptied = |record: MarksRecord| Isolation { taints: Vec::new(), cordon: None, ..record.isolation };
    if let Some(isolation) = holding.map(|record| record.isolation).or_else(|| latest_record(fleet, node).map(emptied))
    {
        let marks = Marks::read(&isolation);
        edit = marks.undo(node);
        upgrade::give_back(&mut edit, node, &marks.driver_upgrade);
    }
    edit.annotations.insert(RELEASING_ANNOTATION.into(), None);
    if edit.cordon.is_none() {
        // The guard would send people to a release that no longer exists.
        cordon::release(&mut edit, Ownership::Theirs);
    }
    if let Some(patch) = edit.patch(node, readiness::keeps(fleet, node)) {
        return act(Effect::Node(patch));
    }
    write_health(health, |spec| spec.marks = None)
}
