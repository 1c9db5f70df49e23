//! Keeping workloads off a node, and knowing which parts of that are ours to undo.
//!
//! Each [`Method`] has a file. Whatever a session is about to put on the Node is first stored in its [`Marks`], so a
//! crash in between leaves nothing that the release does not know of.

mod cordon;
pub mod daemon_sets;
pub mod device;
pub mod left_behind;
mod taint;
mod wording;

use std::{collections::BTreeMap, sync::Arc};

use cordon::Guard;
use kube::{Resource, ResourceExt};
use sickbay_api::{
    NodeHealth, Taint,
    keys::{MARKS_ANNOTATION, REASON_ANNOTATION, RELEASING_ANNOTATION, SESSION_ANNOTATION},
    node_health::MarksRecord,
    policy::{IsolationMode, Repair, SchedulingGate},
    quarantine::{DriverUpgrade, HeldBy, HeldTaint, Isolation, Ownership},
};

pub use self::wording::{describe, held_by};
use crate::{
    effect::{Command, DONE, Effect, Event, Flow, NodeEdit, act, write_health},
    fleet::{Fleet, Target},
    gpu_operator::{operands, upgrade},
    objects::NodeView,
    policy::Policy,
    readiness,
};

const AUTOSCALER_HOLDS: [&str; 2] =
    ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"];

/// How the policy would have the node held.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Method {
    /// By the rule sets' taints, and by a cordon as well if one of them asks for it.
    #[default]
    Taint,
    /// By a guarded cordon. The taints stand in only while the guard is not in force.
    Cordon,
}

impl Method {
    pub fn choose(fleet: &Fleet, policy: &Policy, node: &NodeView, taints: &[Taint]) -> Self {
        let shuts_out = || !daemon_sets::shut_out_sets(fleet, policy, taints, || std::iter::once(node)).is_empty();
        match policy.spec.isolation {
            IsolationMode::Cordon => Self::Cordon,
            IsolationMode::Auto if shuts_out() => Self::Cordon,
            IsolationMode::Auto | IsolationMode::Taint | IsolationMode::Unknown => Self::Taint,
        }
    }
}

/// What the session needs of the node at present.
pub struct Needs<'p> {
    /// Absent while the policy is invalid or missing. The node then stays as it is held.
    pub policy: Option<&'p Policy>,
    /// Those of every rule set that matches.
    pub taints: Vec<Taint>,
    /// The session's own taint, for when it needs one and nothing matches any more.
    pub fallback: Taint,
    /// Whether one of those rule sets asks for a cordon.
    pub cordon: bool,
    pub level: Level,
    /// While GPUs are reset: the labels of the clients that should be paused by now.
    pub paused_clients: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Full,
    /// A ValidationRequest has the node, so the annotations that name the session come off.
    HandedOver {
        retains_taints: bool,
    },
}

/// What a session has put on its node, or is about to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Marks {
    method: Method,
    taints: Vec<HeldTaint>,
    cordon: Option<Ownership>,
    guard: Guard,
    autoscaler_holds: Vec<String>,
    /// The labels of the GPU's clients that were paused for a reset.
    paused_clients: Vec<String>,
    driver_upgrade: DriverUpgrade,
    /// Whether the Node has been seen with the marks. Until then, whatever appears on it is someone else's.
    is_applied: bool,
}

impl Marks {
    pub fn read(stored: &Isolation) -> Self {
        Self {
            method: if stored.prefers_cordon { Method::Cordon } else { Method::Taint },
            taints: stored.taints.clone(),
            cordon: stored.cordon,
            guard: Guard::read(stored.guarded),
            autoscaler_holds: stored.annotations.clone(),
            paused_clients: stored.paused_labels.clone(),
            driver_upgrade: stored.driver_upgrade.clone().unwrap_or_default(),
            is_applied: stored.applied,
        }
    }

    pub fn stored(&self) -> Isolation {
        Isolation {
            taints: self.taints.clone(),
            cordon: self.cordon,
            annotations: self.autoscaler_holds.clone(),
            paused_labels: self.paused_clients.clone(),
            applied: self.is_applied,
            held_by: if self.uses_taints() { HeldBy::Taint } else { HeldBy::Cordon },
            prefers_cordon: self.method == Method::Cordon,
            guarded: self.guard.stored(),
            driver_upgrade: Some(self.driver_upgrade.clone()).filter(|it| *it != DriverUpgrade::default()),
        }
    }

    /// The copy for the NodeHealth, once there is something on the node. See [`left_behind`].
    pub fn record_for(&self, target: Target) -> Option<Box<MarksRecord>> {
        // Each change of the copy makes the agent report, so it leaves out what the next session finds out again.
        let isolation = Isolation { guarded: None, held_by: HeldBy::default(), ..self.stored() };
        self.is_on_node(target).then(|| Box::new(MarksRecord { session: target.name(), isolation }))
    }

    fn uses_taints(&self) -> bool {
        self.method == Method::Taint || self.guard == Guard::NotInForce
    }

    /// Whether the taints are on the node only because the cordon cannot be relied on.
    pub fn lacks_guard(&self) -> bool {
        self.method == Method::Cordon && self.guard == Guard::NotInForce
    }

    /// The taints that the node's DaemonSets have to come back under.
    pub fn taints_in_use(&self) -> Vec<Taint> {
        if self.uses_taints() { taint::all(&self.taints) } else { Vec::new() }
    }

    /// The session has gone over to another Node. Whatever is on that before the marks are is someone else's.
    pub fn start_over(&mut self) {
        (self.is_applied, self.driver_upgrade) = (false, DriverUpgrade::default());
    }

    pub fn has_paused_clients(&self) -> bool {
        !self.paused_clients.is_empty()
    }

    pub fn has_cordon(&self) -> bool {
        self.cordon.is_some()
    }

    pub fn has_put_off_upgrade(&self) -> bool {
        self.driver_upgrade.put_off
    }

    pub fn leaves_cordon_to_upgrade(&self, node: &NodeView) -> bool {
        self.cordon == Some(Ownership::Ours) && upgrade::is_unfinished(node, &self.driver_upgrade)
    }

    fn is_on_node(&self, target: Target) -> bool {
        // The annotation lands in the same write as the first taint or cordon.
        self.is_applied || target.node.annotations().get(SESSION_ANNOTATION) == target.session.metadata.name.as_ref()
    }

    /// Brings the record up to date with the node and the session's needs, ahead of writing the node.
    pub fn record(&mut self, target: Target, needs: &Needs) {
        let node = target.node;
        self.is_applied = self.is_on_node(target);
        if let Some(policy) = needs.policy {
            // Under Auto a cordon stays until the release, even if tolerations are added meanwhile. Going back to the
            // taint would gain little, and lifting a cordon early is one more way to get a release wrong.
            if policy.spec.isolation != IsolationMode::Auto || self.method == Method::Taint {
                let taints = [taint::all(&self.taints), needs.taints.clone()].concat();
                self.method = Method::choose(target.world.fleet, policy, node, &taints);
            }
        }
        if needs.cordon || self.method == Method::Cordon || self.cordon.is_some() {
            self.cordon = Some(cordon::owner(node, self.cordon.filter(|_| self.is_applied), &mut self.driver_upgrade));
            self.guard = self.guard.in_view_of(target);
        }
        if self.keeps_taints_on(needs.level) {
            let has_none = needs.taints.is_empty() && self.taints.is_empty();
            let wanted = if has_none { std::slice::from_ref(&needs.fallback) } else { &needs.taints };
            taint::record(&mut self.taints, wanted, node, self.is_applied);
        } else if !self.is_applied {
            // The session meant to taint the node and never did, so such a taint that appears now is someone else's.
            taint::record(&mut self.taints, &[], node, false);
        }
        self.record_for_other_controllers(target, needs);
    }

    fn record_for_other_controllers(&mut self, target: Target, needs: &Needs) {
        let (node, defaults) = (target.node, Repair::default());
        let repair = needs.policy.map_or(&defaults, |policy| &policy.spec.repair);
        if !self.is_applied {
            let absent = AUTOSCALER_HOLDS.iter().filter(|key| !node.annotations().contains_key(**key));
            self.autoscaler_holds = absent.filter(|_| repair.hold_autoscaler).map(ToString::to_string).collect();
        }
        if let Some(labels) = &needs.paused_clients {
            self.paused_clients.extend_from_slice(labels);
            self.paused_clients.sort();
            self.paused_clients.dedup();
        }
        // `isolation: Taint` with no cordon promises to put nothing but its taints in the GPU Operator's way.
        let is_auto = needs.policy.is_some_and(|policy| policy.spec.isolation == IsolationMode::Auto);
        if is_auto || self.cordon.is_some() || self.driver_upgrade != DriverUpgrade::default() {
            let patience = repair.driver_upgrade_timeout;
            upgrade::record(target.world, node, &mut self.driver_upgrade, self.is_applied, patience);
        }
    }

    fn keeps_taints_on(&self, level: Level) -> bool {
        self.uses_taints() && level != Level::HandedOver { retains_taints: false }
    }

    /// Makes the node what the session needs it to be, putting back whatever someone has removed.
    pub fn apply(&mut self, target: Target, needs: &Needs) -> Flow {
        self.record(target, needs);
        if self.method == Method::Cordon && self.guard == Guard::Untried {
            // Whether the node gets a taint depends on the answer.
            cordon::try_guard(target)?;
        }
        let edit = self.edit(target, needs);
        if let Some(patch) = edit.patch(target.node, readiness::keeps(target.world.fleet, target.node)) {
            // After the hand-off no record lands on the Node with the marks, so the copy in the NodeHealth goes first.
            if patch.isolates() && needs.level != Level::Full {
                write_health(target.health, |spec| spec.marks = self.record_for(target))?;
            }
            let event = patch.isolates().then(|| self.event(target, &edit));
            return act(Command { effect: Effect::Node(patch), events: event.into_iter().collect() });
        }
        DONE
    }

    /// Has the guard tried again if the last trial is too old. The next [`Self::record`] takes in the answer.
    pub fn recheck_guard(&self, target: Target) -> Flow {
        if self.cordon.is_some() { cordon::try_guard(target) } else { DONE }
    }

    fn edit(&self, target: Target, needs: &Needs) -> NodeEdit {
        let labels = client_labels(target.node, needs.paused_clients.as_deref());
        let mut edit = NodeEdit { labels, ..NodeEdit::default() };
        if self.keeps_taints_on(needs.level) {
            edit.add_taints = taint::all(&self.taints);
            edit.remove_taints = taint::superseded(&self.taints);
        } else {
            edit.remove_taints = taint::ours(&self.taints);
        }
        if let Some(ownership) = self.cordon {
            // While a taint holds the node too, someone else's cordon is left for them to lift. We then put back one
            // of our own. Guarded, theirs would outlast both their work and the session.
            let is_backed_by_taint = self.method == Method::Taint && self.keeps_taints_on(needs.level);
            cordon::hold(&mut edit, ownership == Ownership::Ours || !is_backed_by_taint);
        }
        upgrade::keep_off(&mut edit, target.node, &self.driver_upgrade, self.cordon == Some(Ownership::Ours));
        let names_session = needs.level == Level::Full;
        edit.annotations.insert(SESSION_ANNOTATION.into(), names_session.then(|| target.name()));
        edit.annotations.insert(REASON_ANNOTATION.into(), names_session.then(|| target.cause()));
        edit.annotations.insert(MARKS_ANNOTATION.into(), names_session.then(|| left_behind::note(self.stored())));
        edit.annotations.insert(RELEASING_ANNOTATION.into(), None);
        edit.annotations.extend(self.autoscaler_holds.iter().map(|key| (key.clone(), Some("true".into()))));
        edit
    }

    /// Makes a session's own taint take the place of an adopted one that differs only in its value.
    pub fn supersede(&mut self, wanted: &[Taint]) {
        taint::supersede(&mut self.taints, wanted);
    }

    fn undo(&self, node: &NodeView) -> NodeEdit {
        let labels = operands::restore_clients(node);
        let mut edit = NodeEdit { labels, remove_taints: taint::ours(&self.taints), ..NodeEdit::default() };
        if self.cordon.is_some() {
            // NVIDIA's programs may have given up their cordon since the record was last stored.
            cordon::release(&mut edit, cordon::owner(node, self.cordon, &mut self.driver_upgrade.clone()));
        }
        let keys = self.autoscaler_holds.iter().map(String::as_str);
        let keys = keys.chain([SESSION_ANNOTATION, REASON_ANNOTATION, MARKS_ANNOTATION, RELEASING_ANNOTATION]);
        edit.annotations = keys.map(|key| (key.into(), None)).collect();
        edit.annotations.extend(node.replacement_notes().map(|key| (key.into(), None)));
        edit
    }

    /// Undoes what the session did to the node, and nothing else. With a `pass`, it opens the scheduling gate too.
    pub fn lift(&self, target: Target, pass: Option<Pass>, grounds: &str) -> Flow {
        let node = target.node;
        let mut edit = NodeEdit { labels: operands::restore_clients(node), ..NodeEdit::default() };
        let mut driver_upgrade = DriverUpgrade::default();
        if self.is_on_node(target) {
            edit = self.undo(node);
            driver_upgrade.clone_from(&self.driver_upgrade);
        }
        edit.annotations.insert(RELEASING_ANNOTATION.into(), None);
        if let Some(Pass { gate, taint }) = pass {
            let stays = |own: &Taint| gate.taints.iter().any(|listed| listed.taint.covers(own) && !listed.remove);
            edit.remove_taints.retain(|own| !stays(own));
            if !self.uses_taints() && stays(taint) {
                // The gate says that this taint outlasts a pass, so the node must not lose the cordon without it.
                edit.add_taints.push(taint.clone());
            }
            edit.open_gate(gate, node);
        }
        let is_mid_upgrade = upgrade::give_back(&mut edit, node, &driver_upgrade);
        let Some(patch) = edit.patch(node, readiness::keeps(target.world.fleet, node)) else { return DONE };
        let cordon = if is_mid_upgrade { ". The GPU Operator lifts the cordon after its driver upgrade" } else { "" };
        let message = format!("Quarantine {} released the node: {grounds}{cordon}", target.name());
        act(Effect::Node(patch).with(Event::normal(node.object_ref(&()), "Released", message)))
    }
}

/// Pauses these clients of the GPU for a reset, or with `None` restores them, on a node that stays in service.
pub fn pause_clients(node: &Arc<NodeView>, health: &NodeHealth, labels: Option<&[String]>) -> Flow {
    // A lost session's reset may still be running, and must not meet the clients again.
    let may_be_resetting = health.status.iter().flat_map(|report| &report.order).any(|order| order.may_still_run());
    let edit = NodeEdit { labels: client_labels(node, labels), ..NodeEdit::default() };
    if edit.labels.is_empty() || (labels.is_none() && may_be_resetting) {
        return DONE;
    }
    edit.patch(node, |_| true).map_or(DONE, |patch| act(Effect::Node(patch)))
}

fn client_labels(node: &NodeView, paused: Option<&[String]>) -> BTreeMap<String, Option<String>> {
    paused.map_or_else(|| operands::restore_clients(node), |labels| operands::pause_clients(node, labels))
}

/// A passed validation.
pub struct Pass<'a> {
    pub gate: &'a SchedulingGate,
    /// The session's own taint, whether or not it is on the node.
    pub taint: &'a Taint,
}
