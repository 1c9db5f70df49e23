//! Holding a node by a guarded cordon.
//!
//! Every DaemonSet tolerates a cordon, but anyone can lift one, and NVIDIA's driver manager does so after every reboot.
//! The guard is a ValidatingAdmissionPolicy that refuses to uncordon a Node while it keeps [`HELD_LABEL`]. It can be
//! missing, unbound or set only to warn, so we rely on it only after it has refused a dry run of an uncordon.

use sickbay_api::{
    keys::HELD_LABEL,
    quarantine::{DriverUpgrade, Ownership},
};

use crate::{
    effect::{Call, DONE, Flow, NodeEdit, Reply},
    fleet::Target,
    gpu_operator::upgrade,
    objects::NodeView,
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Guard {
    #[default]
    Untried,
    InForce,
    NotInForce,
}

impl Guard {
    pub(super) fn read(stored: Option<bool>) -> Self {
        stored.map_or(Self::Untried, |is_in_force| if is_in_force { Self::InForce } else { Self::NotInForce })
    }

    pub(super) fn stored(self) -> Option<bool> {
        (self != Self::Untried).then_some(self == Self::InForce)
    }

    /// What is known of the guard after a look at the node and at the latest trial.
    pub(super) fn in_view_of(self, target: Target) -> Self {
        if target.node.is_marked_held() && !target.node.spec.unschedulable {
            // The guard would have refused this.
            return Self::NotInForce;
        }
        match target.world.fresh_answer(&trial(target)) {
            Some(Ok(Reply::GuardRefused)) => Self::InForce,
            Some(Ok(_)) => Self::NotInForce,
            // A trial that failed for another reason shows nothing, so only an earlier one can vouch for the guard.
            Some(Err(_)) if self == Self::Untried => Self::NotInForce,
            Some(Err(_)) | None => self,
        }
    }
}

fn trial(target: Target) -> Call {
    Call::TryUncordon { node: target.node.name().into() }
}

/// Has the guard tried, unless that was done recently.
pub fn try_guard(target: Target) -> Flow {
    let _ = target.world.ask(trial(target))?;
    DONE
}

/// Whose the node's cordon is. `recorded` is what we knew when we last wrote the node.
///
/// As with a taint, a cordon that we have to put there is ours. So is one that NVIDIA's programs would have lifted by
/// themselves, because the guard takes that away from them.
pub fn owner(node: &NodeView, recorded: Option<Ownership>, driver_upgrade: &mut DriverUpgrade) -> Ownership {
    let is_left_by_driver_manager = upgrade::has_driver_manager_left_cordon(node, driver_upgrade, recorded.is_none());
    match recorded {
        _ if !node.spec.unschedulable || upgrade::owns_cordon(node) => Ownership::Ours,
        _ if is_left_by_driver_manager => Ownership::Ours,
        Some(recorded) => recorded,
        None => Ownership::Theirs,
    }
}

pub fn hold(edit: &mut NodeEdit, is_guarded: bool) {
    edit.cordon = Some(true);
    edit.labels.insert(HELD_LABEL.into(), is_guarded.then(|| "true".into()));
}

/// The label goes in the same write as the cordon, which is the one way to uncordon that the guard allows.
pub fn release(edit: &mut NodeEdit, ownership: Ownership) {
    edit.cordon = (ownership == Ownership::Ours).then_some(false);
    edit.labels.insert(HELD_LABEL.into(), None);
}
