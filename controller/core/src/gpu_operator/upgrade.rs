//! Sharing a node with the operator's upgrade controller.
//!
//! The controller upgrades drivers one node at a time, and keeps each node's progress in a label:
//!
//! ```text
//! upgrade-done -> upgrade-required -> cordon-required -> ... -> uncordon-required -> upgrade-done
//!                 (its queue)         (holds the one slot, also while upgrade-failed)
//! ```
//!
//! Four of its habits would hurt a node that we hold, or stop the upgrade of the whole fleet:
//!
//! | The upgrade controller | So a session |
//! |---|---|
//! | starts on a cordoned node at once, where a faulty GPU may never let it finish | sets the label by which it skips the node |
//! | keeps the slot for as long as an upgrade that has begun takes | sends one that cannot finish back to the queue |
//! | retries for ever an uncordon that our guard refuses | marks the upgrade done, and takes the cordon as its own |
//! | notes a cordon that it finds, and then never lifts its own | removes that note, where the cordon is ours |
//!
//! It also cordons only once. So a release in mid-upgrade leaves the cordon, for the controller to lift at the end.

use kube::ResourceExt;
use sickbay_api::{Amount, Period, keys::UPGRADE_KEEPS_CORDON_ANNOTATION, quarantine::DriverUpgrade};

use super::operands;
use crate::{
    effect::NodeEdit,
    fleet::{Fleet, World},
    objects::NodeView,
};

const STATE_LABEL: &str = "nvidia.com/gpu-driver-upgrade-state";
const SKIP_LABEL: &str = "nvidia.com/gpu-driver-upgrade.skip";
const QUEUED: &str = "upgrade-required";
const DONE: &str = "upgrade-done";

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// No upgrade is due, or automatic upgrades are off.
    Idle,
    Queued,
    /// It has the slot and has not touched the driver. It may be waiting for jobs that only our drain would end.
    Preparing,
    Upgrading,
    Failed,
    /// Only the uncordon is left.
    Uncordoning,
}

impl State {
    fn of(node: &NodeView) -> Self {
        match node.label(STATE_LABEL).unwrap_or_default() {
            "" | DONE => Self::Idle,
            QUEUED => Self::Queued,
            "cordon-required" | "wait-for-jobs-required" => Self::Preparing,
            "upgrade-failed" => Self::Failed,
            "uncordon-required" => Self::Uncordoning,
            _ => Self::Upgrading,
        }
    }

    fn is_unfinished(self) -> bool {
        matches!(self, Self::Preparing | Self::Upgrading | Self::Failed)
    }
}

/// Whether the upgrade controller is working on the node.
pub fn is_under_way(node: &NodeView) -> bool {
    matches!(State::of(node), State::Preparing | State::Upgrading | State::Uncordoning)
}

/// Whether the node's cordon is one that the upgrade controller would lift when it is done.
pub fn owns_cordon(node: &NodeView) -> bool {
    !matches!(State::of(node), State::Idle | State::Queued)
        && !node.annotations().contains_key(UPGRADE_KEEPS_CORDON_ANNOTATION)
}

/// With automatic upgrades off, the driver manager pauses the operands, cordons the node, reloads the driver, uncordons
/// it and restores the operands. It tries that uncordon only once, so if the guard refuses it nobody else would lift
/// the cordon. Returns true when that has just happened. A pause that never ends was only left behind, and says nothing
/// about whose the cordon is.
pub fn has_driver_manager_left_cordon(node: &NodeView, record: &mut DriverUpgrade, is_first_look: bool) -> bool {
    let is_paused = node.label(STATE_LABEL).is_none() && operands::driver_pause(node).is_some();
    let was_awaited = record.awaits_driver_manager && !is_first_look;
    record.awaits_driver_manager = is_paused && node.spec.unschedulable && (is_first_look || was_awaited);
    was_awaited && !is_paused
}

/// Brings the session's record up to date, ahead of writing the node. `is_applied` says whether the session has written
/// the node before. An upgrade that has begun gets `patience` to finish.
pub fn record(world: &World, node: &NodeView, record: &mut DriverUpgrade, is_applied: bool, patience: Period) {
    record.skipped = match node.label(SKIP_LABEL) {
        Some(_) => record.skipped && is_applied,
        None => node.label(STATE_LABEL).is_some() || operands::has_driver(node),
    };
    let state = State::of(node);
    record.was_given_up =
        state == State::Failed && if is_applied { record.was_given_up } else { !node.spec.unschedulable };
    record.under_way_since = state.is_unfinished().then(|| record.under_way_since.unwrap_or(world.now));
    let is_overdue = record.under_way_since.is_some_and(|since| world.reached(patience.after(since)));
    // With someone else's label on the node, the upgrade would either start again at once or never.
    record.put_off = record.skipped
        && match state {
            State::Idle | State::Uncordoning => false,
            State::Queued => record.put_off,
            State::Preparing => true,
            State::Upgrading => record.put_off || is_overdue,
            State::Failed => !record.was_given_up,
        };
}

/// Whether a release has to leave the cordon for the upgrade controller to lift.
pub fn is_unfinished(node: &NodeView, record: &DriverUpgrade) -> bool {
    let state = State::of(node);
    // A queued node that is cordoned goes first, so an upgrade that we put off starts again at once.
    (state.is_unfinished() && !record.was_given_up) || (state == State::Queued && record.put_off)
}

/// Adds to `edit` what keeps the upgrade controller off the node, and free for the others.
pub fn keep_off(edit: &mut NodeEdit, node: &NodeView, record: &DriverUpgrade, is_cordon_ours: bool) {
    if record.skipped {
        edit.labels.insert(SKIP_LABEL.into(), Some("true".into()));
    }
    if record.put_off {
        edit.labels.insert(STATE_LABEL.into(), Some(QUEUED.into()));
    }
    if State::of(node) == State::Uncordoning && edit.cordon == Some(true) {
        edit.labels.insert(STATE_LABEL.into(), Some(DONE.into()));
    }
    if is_cordon_ours {
        edit.annotations.insert(UPGRADE_KEEPS_CORDON_ANNOTATION.into(), None);
    }
}

/// Amends an edit that returns the node to service. Returns true if a cordon that the edit was to lift now stays, until
/// the upgrade controller has finished with the node.
pub fn give_back(edit: &mut NodeEdit, node: &NodeView, record: &DriverUpgrade) -> bool {
    if record.skipped {
        edit.labels.insert(SKIP_LABEL.into(), None);
    }
    if edit.cordon != Some(false) {
        return false;
    }
    edit.annotations.insert(UPGRADE_KEEPS_CORDON_ANNOTATION.into(), None);
    let is_mid_upgrade = is_unfinished(node, record);
    if is_mid_upgrade {
        edit.cordon = None;
    }
    is_mid_upgrade
}

/// The upgrade controller starts on no node while `maxUnavailable` of its nodes are cordoned or not Ready.
#[derive(Debug, PartialEq)]
pub struct UpgradeBudget<'a> {
    pub max_unavailable: usize,
    pub unavailable: usize,
    /// Those of the unavailable nodes that a session has cordoned.
    pub held: Vec<&'a str>,
}

impl<'a> UpgradeBudget<'a> {
    /// `cluster_policy` is the operator's resource of that kind, where it could be read.
    pub fn of(fleet: &'a Fleet, cluster_policy: Option<&serde_json::Value>) -> Self {
        let setting = cluster_policy.and_then(|it| it.pointer("/spec/driver/upgradePolicy/maxUnavailable"));
        let limit = setting.and_then(|it| serde_json::from_value(it.clone()).ok()).unwrap_or(Amount::Percent(25));
        let managed: Vec<_> = fleet.nodes.all().filter(|node| node.label(STATE_LABEL).is_some()).collect();
        let unavailable = managed.iter().filter(|node| node.spec.unschedulable || !node.is_ready()).count();
        let held = managed.iter().filter(|node| node.spec.unschedulable && node.is_marked_held());
        Self { max_unavailable: limit.of(managed.len()), unavailable, held: held.map(|node| node.name()).collect() }
    }

    pub fn is_used_up_by_sessions(&self) -> bool {
        !self.held.is_empty() && self.unavailable >= self.max_unavailable
    }
}
