//! What may stop a session from isolating its node, or from disrupting it. Never from recovering it.

mod budget;
pub mod daemon_sets;

use kube::ResourceExt;
use sickbay_api::{
    Period, Quarantine,
    keys::{EXCLUDE_LABEL, PAUSE_CONFIG_MAP, SILENCE_ANNOTATION},
    policy::Step,
    quarantine::{QuarantineStatus, SILENCED},
    silence::Silence,
};

use super::World;
use crate::{
    fleet::views::NodeView,
    policy::{
        Policy,
        window::{self, Opening},
    },
};

/// The states of the GPU Operator's upgrade in which it is not working on the node.
const UPGRADE_AT_REST: [&str; 4] = ["", "upgrade-required", "upgrade-done", "upgrade-failed"];

pub const AWAITING_APPROVAL: &str = "AwaitingApproval";

pub struct Applicant<'s, 'w> {
    pub world: &'s World<'w>,
    pub policy: &'s Policy,
    pub node: &'s NodeView,
    pub session: &'s Quarantine,
    pub status: &'s QuarantineStatus,
}

#[derive(Debug)]
pub struct Blocker {
    pub reason: &'static str,
    pub message: String,
    /// How long this may last before a person should hear of it.
    pub patience: Period,
}

pub fn is_opted_out(node: &NodeView) -> bool {
    [EXCLUDE_LABEL, "remediation.medik8s.io/exclude-from-remediation"].iter().any(|key| node.label(key) == Some("true"))
}

pub fn before_isolation(applicant: &Applicant) -> Option<Blocker> {
    applicant
        .hands_off()
        .or_else(|| applicant.silence())
        .or_else(|| applicant.pause(true))
        .or_else(|| budget::quarantine(applicant))
}

/// `step` is absent when the node is only to be drained.
pub fn before_disruption(applicant: &Applicant, step: Option<&Step>) -> Option<Blocker> {
    let needs_slot = !applicant.status.disrupting;
    (applicant.hands_off().or_else(|| applicant.pause(false)))
        .or_else(|| applicant.silence())
        .or_else(|| applicant.storm())
        .or_else(|| step.and_then(|_| daemon_sets::blocker(applicant)))
        .or_else(|| applicant.driver_upgrade())
        .or_else(|| applicant.approval(step?))
        .or_else(|| applicant.window())
        .or_else(|| budget::control_plane(applicant))
        .or_else(|| needs_slot.then(|| budget::disruption(applicant))?)
}

impl Applicant<'_, '_> {
    fn blocked(&self, reason: &'static str, message: String) -> Option<Blocker> {
        Some(Blocker { reason, message, patience: self.policy.spec.limits.wait_timeout })
    }

    /// A person who opens a session or asks for validation has chosen the node and the time, so only limits and the pause bind it.
    fn is_automatic(&self) -> bool {
        self.session.spec.origin.is_some() && !self.status.progress.validation_requested
    }

    fn hands_off(&self) -> Option<Blocker> {
        let is_doomed = |key: &str| ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"].contains(&key);
        if self.node.metadata.deletion_timestamp.is_some() || self.node.spec.taints.iter().any(|it| is_doomed(&it.key))
        {
            return self.blocked("NodeBeingDeleted", "the node is being deleted".into());
        }
        (self.is_automatic() && is_opted_out(self.node))
            .then(|| self.blocked("OptedOut", format!("the node is excluded by a label such as {EXCLUDE_LABEL}")))?
    }

    fn silence(&self) -> Option<Blocker> {
        let node = self.is_automatic().then_some(&self.node.metadata)?;
        if Silence::is_garbled(node) {
            let message =
                format!("the node's annotation {SILENCE_ANNOTATION} is not a time such as 2030-01-31T18:00:00Z");
            return Some(Blocker { reason: "SilenceUnreadable", message, patience: Period::seconds(0) });
        }
        let until = Silence::on(node).map(|silence| silence.until).filter(|until| !self.world.reached(*until))?;
        let patience = Period::seconds(until.duration_since(self.world.now).as_secs().unsigned_abs() + 60);
        Some(Blocker { reason: SILENCED, message: format!("the node is silenced until {until:.0}"), patience })
    }

    fn pause(&self, only_isolating: bool) -> Option<Blocker> {
        let pause =
            self.world.fleet.pause(&self.policy.name).filter(|pause| !(only_isolating && pause.allows_isolation))?;
        let namespace = &self.world.fleet.settings.namespace;
        let why = if pause.reason.is_empty() { String::new() } else { format!(" ({})", pause.reason) };
        self.blocked(
            "Paused",
            format!("paused{why}. To resume: kubectl -n {namespace} delete configmap {PAUSE_CONFIG_MAP}"),
        )
    }

    fn storm(&self) -> Option<Blocker> {
        let storm = self.world.fleet.storm(&self.policy.name).filter(|_| self.is_automatic())?;
        // The figures stay in the policy's status: here they would rewrite every session as the storm grows.
        let message = format!("a storm of {} stops disruption; see HealthPolicy {}", storm.cause, self.policy.name);
        (!self.world.reached(storm.cools_down_at)).then(|| self.blocked("Storm", message))?
    }

    fn driver_upgrade(&self) -> Option<Blocker> {
        let state = self.node.label("nvidia.com/gpu-driver-upgrade-state").unwrap_or_default();
        (!UPGRADE_AT_REST.contains(&state) || self.node.driver_pause().is_some()).then(|| Blocker {
            reason: "DriverUpgrade",
            message: "the GPU Operator is upgrading or restarting the node's driver".into(),
            patience: self.policy.spec.repair.driver_upgrade_timeout,
        })
    }

    fn approval(&self, step: &Step) -> Option<Blocker> {
        let (name, action) = (self.session.name_any(), step.action);
        let how = format!(r#"kubectl patch quarantine {name} --type merge -p '{{"spec":{{"approve":"{action}"}}}}'"#);
        (step.needs_approval && self.status.progress.approved != Some(action))
            .then(|| self.blocked(AWAITING_APPROVAL, format!("{action} needs approval: {how}")))?
    }

    fn window(&self) -> Option<Blocker> {
        match window::opening(self.is_automatic().then_some(&self.policy.windows)?, self.world.now) {
            Opening::OpenUntil(end) => {
                self.world.reached(end);
                None
            }
            Opening::OpensAt(start) => {
                self.world.reached(start);
                // Waiting for a known time needs nobody's attention.
                let seconds = u64::try_from(start.as_second() - self.world.now.as_second()).unwrap_or(0);
                let message = format!("the next maintenance window opens at {start:.0}");
                Some(Blocker { reason: "OutsideWindow", message, patience: Period::seconds(seconds + 60) })
            }
        }
    }
}
