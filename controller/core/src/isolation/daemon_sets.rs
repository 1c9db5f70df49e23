//! Whether the DaemonSets that a node needs could come back under our taints.
//!
//! The DaemonSet controller creates no pod on a node with a NoSchedule taint that the template does not tolerate. So
//! after a reboot the device plugin would never return, and validation could never pass.

use sickbay_api::{Taint, keys::GUARD_POLICY, text::some_of};

use crate::{
    fleet::{Fleet, store::Cached},
    gpu_operator::operands::{self, is_operand, unpaused_label},
    names,
    objects::{DaemonSetView, NodeView, Placement},
    policy::Policy,
    reason::{Reason, Why},
};

const MAX_NAMED: usize = 4;

/// Names the needed DaemonSets that `taints` would keep off any of `nodes`, and says how to fix that. With
/// `lacks_guard`, the taints are there only because a cordon could not be relied on.
pub fn shut_out<'n, N: Iterator<Item = &'n NodeView>>(
    fleet: &Fleet,
    policy: &Policy,
    taints: &[Taint],
    lacks_guard: bool,
    nodes: impl Fn() -> N,
) -> Option<Why> {
    let shut_out = shut_out_sets(fleet, policy, taints, nodes);
    let (first, Taint { key, effect, .. }) = shut_out.first()?;
    let mut names: Vec<_> = shut_out.iter().map(|(set, _)| set.key()).collect();
    names.dedup();
    let other_way = match lacks_guard {
        true => format!(
            ", which stays because the guard, ValidatingAdmissionPolicy {GUARD_POLICY}, is not in force. \
             Install it from the chart"
        ),
        false => ". Set the policy's spec.isolation to Auto".into(),
    };
    let message = format!(
        "DaemonSet {} would not come back under the taint {key}:{effect}{other_way}, or add the toleration \
         {{key: {key}, operator: Exists, effect: {effect}}} to {}, which restarts its pods",
        some_of(&names, MAX_NAMED),
        Setting::of(first).name(),
    );
    names.truncate(MAX_NAMED);
    Some(Reason::DaemonSetShutOut(names).because(message))
}

/// Each such DaemonSet with each taint that it lacks a toleration for.
pub fn shut_out_sets<'f, 't, 'n, N: Iterator<Item = &'n NodeView>>(
    fleet: &'f Fleet,
    policy: &Policy,
    taints: &'t [Taint],
    nodes: impl Fn() -> N,
) -> Vec<(&'f DaemonSetView, &'t Taint)> {
    let mut shut_out = Vec::new();
    for set in fleet.daemon_sets.all().filter(|set| is_needed(set, policy)) {
        let placement = &set.spec.template.spec;
        let mut barring = taints.iter().filter(|taint| !placement.tolerates(taint)).peekable();
        if barring.peek().is_some() && nodes().any(|node| belongs_on(placement, node, policy, taints)) {
            shut_out.extend(barring.map(|taint| (set.as_ref(), taint)));
        }
    }
    shut_out
}

fn is_needed(set: &DaemonSetView, policy: &Policy) -> bool {
    let lists = &policy.spec.repair.daemon_sets;
    let is_in = |patterns: &[String]| patterns.iter().any(|pattern| names::fits(pattern, &set.key()));
    (is_operand(set) || is_in(&lists.required)) && !is_in(&lists.ignored) && set.metadata.deletion_timestamp.is_none()
}

/// Where a DaemonSet's tolerations come from. Operators revert edits to the DaemonSets that they own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    GpuOperator,
    NetworkOperator,
    NicNodePolicy,
    FeatureDiscovery,
    Template,
}

impl Setting {
    pub fn of(set: &DaemonSetView) -> Self {
        let is_owned_by = |kind: &str| set.metadata.owner_references.iter().flatten().any(|owner| owner.kind == kind);
        if is_owned_by("NicClusterPolicy") {
            Self::NetworkOperator
        } else if is_owned_by("NicNodePolicy") {
            Self::NicNodePolicy
        } else if operands::is_managed(set) {
            Self::GpuOperator
        } else if set.key().ends_with("node-feature-discovery-worker") {
            Self::FeatureDiscovery
        } else {
            Self::Template
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::GpuOperator => "the GPU Operator's daemonsets.tolerations, keeping nvidia.com/gpu in that list",
            Self::NetworkOperator => "the NicClusterPolicy's spec.tolerations",
            Self::NicNodePolicy => "its NicNodePolicy's spec.tolerations",
            Self::FeatureDiscovery => "Node Feature Discovery's worker.tolerations",
            Self::Template => "its spec.template.spec.tolerations",
        }
    }
}

/// Whether the pod would run on the node in normal times: without our taints, the gate's or Kubernetes' passing ones.
fn belongs_on(placement: &Placement, node: &NodeView, policy: &Policy, ours: &[Taint]) -> bool {
    let gate = policy.spec.validation.scheduling_gate.taints.iter().map(|listed| &listed.taint);
    let passing: Vec<_> = ours.iter().chain(gate).collect();
    let is_passing =
        |taint: &Taint| taint.key.starts_with("node.kubernetes.io/") || passing.iter().any(|it| it.same_slot(taint));
    placement.selects(node, |key| unpaused_label(node, key))
        && node.taints().all(|taint| is_passing(&taint) || placement.tolerates(&taint))
}
