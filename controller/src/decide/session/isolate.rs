//! Keeping the node isolated, and knowing which parts of that are ours to undo.

use kube::{Resource, ResourceExt};
use sickbay_api::{
    Taint,
    keys::{REASON_ANNOTATION, RELEASING_ANNOTATION, SESSION_ANNOTATION},
    quarantine::{HeldTaint, Isolation, Ownership},
};

use super::Session;
use crate::decide::{
    DONE, Flow, act,
    action::{Action, Notice, Step},
    node_edit::NodeEdit,
};

const AUTOSCALER_HOLDS: [&str; 2] =
    ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"];

impl Session<'_> {
    /// The taints and cordon of every rule set that matches.
    pub(super) fn wanted_isolation(&self) -> (Vec<Taint>, bool) {
        let triggers = self.assessment.triggers();
        let mut taints: Vec<_> = triggers.iter().map(|trigger| trigger.rules.taint.clone()).collect();
        let drilled = self.drill_rules();
        if self.is_maintenance() {
            let maintenance = Taint { value: "maintenance".into(), ..Taint::default() };
            taints.insert(0, drilled.map_or(maintenance, |rules| rules.taint.clone()));
        }
        taints.dedup();
        (taints, triggers.iter().map(|trigger| trigger.rules).chain(drilled).any(|rules| rules.cordon.should_cordon))
    }

    /// A release that must wait for an order brings them back.
    fn has_dropped_taints(&self) -> bool {
        self.status.release.is_none() && self.status.validation.as_ref().is_some_and(|handoff| !handoff.retain_taints)
    }

    /// Brings the record of what is ours up to date with the node, ahead of writing it.
    pub(super) fn record_ownership(&mut self) {
        let (wanted_taints, wants_cordon) = self.wanted_isolation();
        let has_dropped_taints = self.has_dropped_taints();
        let holds_autoscaler = self.policy.as_ref().is_ok_and(|policy| policy.spec.repair.hold_autoscaler);
        let node = &self.node;
        let Some(isolation) = &mut self.status.isolation else { return };
        // The annotation lands in the same write as the first taint.
        isolation.applied |= node.annotations().get(SESSION_ANNOTATION) == self.object.metadata.name.as_ref();

        for taint in wanted_taints {
            if !isolation.taints.iter().any(|held| held.taint.same_slot(&taint)) {
                isolation.taints.push(HeldTaint { taint, ownership: Ownership::Theirs });
            }
        }
        if wants_cordon {
            isolation.cordon.get_or_insert(Ownership::Theirs);
        }
        // Whatever we must put on the node, now or when its owner takes theirs away, is ours from then on.
        let applied = isolation.applied;
        let owner = |recorded, is_on_node| match is_on_node {
            true if applied => recorded,
            true => Ownership::Theirs,
            false => Ownership::Ours,
        };
        for held in isolation.taints.iter_mut().filter(|_| !has_dropped_taints) {
            held.ownership = owner(held.ownership, node.taints().any(|taint| taint.same_slot(&held.taint)));
        }
        isolation.cordon = isolation.cordon.map(|recorded| owner(recorded, node.spec.unschedulable));
        if !applied {
            let absent =
                AUTOSCALER_HOLDS.iter().filter(|key| holds_autoscaler && !node.annotations().contains_key(**key));
            isolation.annotations = absent.map(ToString::to_string).collect();
        }
    }

    /// Makes the node what the session needs it to be. Nothing about the node's cordon changes the session's course.
    pub(super) fn isolate(&mut self) -> Flow {
        self.record_ownership();
        self.status.release.iter_mut().for_each(|release| release.node_marked = false);
        let Some(isolation) = &self.status.isolation else { return DONE };
        let mut edit = NodeEdit { cordon: isolation.cordon.map(|_| true), ..NodeEdit::default() };
        if self.has_dropped_taints() {
            edit.remove_taints = own_taints(isolation).collect();
        } else {
            edit.add_taints = isolation.taints.iter().map(|held| held.taint.clone()).collect();
        }
        let before_handoff = self.status.validation.is_none();
        edit.annotations.insert(SESSION_ANNOTATION.into(), before_handoff.then(|| self.object.name_any()));
        edit.annotations.insert(REASON_ANNOTATION.into(), before_handoff.then(|| self.cause()));
        edit.annotations.insert(RELEASING_ANNOTATION.into(), None);
        edit.annotations.extend(isolation.annotations.iter().map(|key| (key.clone(), Some("true".into()))));
        edit.labels = self.client_labels(self.is_resetting());
        let Some(patch) = edit.patch(self.world.fleet, &self.node) else { return DONE };

        let name = self.object.name_any();
        let (reason, what) = match isolation.applied {
            true => ("IsolationRestored", format!("Quarantine {name} is open, so its taint or cordon was put back")),
            false => ("Quarantined", format!("Quarantine {name} isolated the node: {}", self.cause())),
        };
        let how = format!(r#"kubectl patch quarantine {name} --type merge -p '{{"spec":{{"release":"Now"}}}}'"#);
        let notice = patch.isolates().then(|| Notice {
            about: self.node.object_ref(&()),
            is_warning: true,
            reason: reason.into(),
            message: format!("{what}. To release the node untested: {how}"),
        });
        self.then(act(Step { action: Action::Node(patch), notice }))
    }

    /// Undoes what the session did to the node, and nothing else.
    pub(super) fn undoing(&self) -> NodeEdit {
        let mut edit = NodeEdit { labels: self.client_labels(false), ..NodeEdit::default() };
        let Some(isolation) = &self.status.isolation else { return edit };
        if isolation.applied || self.node.annotations().get(SESSION_ANNOTATION) == self.object.metadata.name.as_ref() {
            edit.remove_taints = own_taints(isolation).collect();
            edit.cordon = (isolation.cordon == Some(Ownership::Ours)).then_some(false);
            let keys = isolation.annotations.iter().map(String::as_str).chain([SESSION_ANNOTATION, REASON_ANNOTATION]);
            edit.annotations = keys.map(|key| (key.into(), None)).collect();
        }
        edit.annotations.insert(RELEASING_ANNOTATION.into(), None);
        edit
    }
}

fn own_taints(isolation: &Isolation) -> impl Iterator<Item = Taint> {
    isolation.taints.iter().filter(|held| held.ownership == Ownership::Ours).map(|held| held.taint.clone())
}
