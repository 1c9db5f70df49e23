//! Whether a node is free for a test that nobody waits for: an idle test, or a turn as another node's partner.
//!
//! The same question decides whether such a test may start and whether it must give way.

use sickbay_api::{Quarantine, policy::Test, silence::Silence};

use super::{
    clean::{self, Past},
    job, reason_of,
};
use crate::{
    fleet::{Fleet, World},
    gpu_operator::{operands, upgrade},
    objects::{NodeView, Placement},
    policy::Policy,
    reason::{Reason, quoted},
    trigger::Assessment,
};

/// Cluster Autoscaler and Karpenter put these on a node that they mean to remove. Some only discourage pods.
const SCALE_DOWN_TAINTS: [&str; 3] =
    ["DeletionCandidateOfClusterAutoscaler", "ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"];

pub struct Vacancy<'a> {
    world: &'a World<'a>,
    policy: &'a Policy,
    /// Where each of the tests may run.
    placements: Vec<Placement>,
}

/// The session that keeps the node isolated a little longer, so that it can be a partner.
pub fn lending_session<'a>(fleet: &'a Fleet, node: &str) -> Option<&'a Quarantine> {
    let mut results = fleet.requests_awaiting(node).filter_map(|request| request.node(node));
    let is_lent = results.any(|result| reason_of(result) == Reason::Lending);
    fleet.sessions_on(node).find(|session| is_lent && session.isolates_node()).map(AsRef::as_ref)
}

impl<'a> Vacancy<'a> {
    pub fn new(world: &'a World<'a>, policy: &'a Policy, tests: &[&Test]) -> Self {
        Self { world, policy, placements: tests.iter().map(|test| job::placement(test)).collect() }
    }

    /// Whether a test may start on a node in service.
    pub fn is_free_and_healthy(&self, node: &'a NodeView) -> bool {
        let fleet = self.world.fleet;
        if fleet.requests_awaiting(node.name()).next().is_some() || self.obstacle(node, None).is_some() {
            return false;
        }
        let assessment = Assessment::of(self.world, self.policy, node);
        let past = Past { faults: &[], since: self.world.now, gpu: None };
        assessment.triggers().is_empty() && clean::check(self.world, node, &assessment, &past).is_ok()
    }

    /// What has a better claim to the node, other than another request. `lender` may hold the node without being one.
    pub fn obstacle(&self, node: &NodeView, lender: Option<&Quarantine>) -> Option<String> {
        self.sickbays_own(node, lender).or_else(|| self.workloads(node)).or_else(|| self.others(node, lender))
    }

    fn sickbays_own(&self, node: &NodeView, lender: Option<&Quarantine>) -> Option<String> {
        let (world, fleet) = (self.world, self.world.fleet);
        let is_paused = fleet.pause().is_some_and(|it| it.covers(fleet, &self.policy.name, std::iter::once(node)));
        let is_silenced = Silence::is_garbled(&node.metadata)
            || Silence::on(&node.metadata).is_some_and(|silence| !world.reached(silence.until));
        let open_sessions = fleet.sessions_on(node.name()).filter(|session| session.is_open()).count();
        let obstacles = [
            (fleet.settings.uninstalling || is_paused, "Sickbay is paused"),
            (node.is_opted_out() || is_silenced, "the node is excluded or silenced"),
            (fleet.policy_of(node.name()) != Some(&self.policy.name), "another policy governs the node"),
            (open_sessions > lender.iter().count(), "the node has a session"),
        ];
        obstacles.into_iter().find(|(holds, _)| *holds).map(|(_, words)| words.into())
    }

    fn workloads(&self, node: &NodeView) -> Option<String> {
        let gpu_use = &self.world.fleet.gpu_use;
        if gpu_use.is_in_use(node.name()) {
            return Some("a pod uses the node's GPUs".into());
        }
        let waiter = gpu_use.waiter_for(node, &self.policy.spec.validation.gpu_resource)?;
        Some(format!("pod {} waits for a GPU", quoted(waiter)))
    }

    fn others(&self, node: &NodeView, lender: Option<&Quarantine>) -> Option<String> {
        let is_doomed = node.spec.taints.iter().any(|taint| SCALE_DOWN_TAINTS.contains(&taint.key.as_str()));
        if is_doomed || node.metadata.deletion_timestamp.is_some() {
            return Some("the node is about to be removed".into());
        }
        if upgrade::is_under_way(node) || operands::driver_pause(node).is_some() || operands::is_changing_mig(node) {
            return Some("the GPU Operator is at work on the node".into());
        }
        if node.spec.unschedulable && lender.is_none() {
            return Some("the node is cordoned".into());
        }
        // A taint may be how someone keeps the node for themselves, so only those count as harmless that a test names.
        let validation = &self.policy.spec.validation;
        let usual = Placement { tolerations: job::tolerations(validation, lender), ..Placement::default() };
        let is_usual = |taint: &sickbay_api::Taint| {
            usual.tolerates(taint) && (lender.is_some() || taint.key == validation.gpu_resource)
        };
        self.placements.iter().find_map(|placement| {
            if !placement.selects(node, |key| node.label(key)) {
                return Some("a test's podTemplate does not select the node".into());
            }
            let taint = node.taints().find(|taint| !is_usual(taint) && !placement.tolerates(taint))?;
            Some(format!("no test tolerates the node's taint {}", quoted(&taint.to_string())))
        })
    }
}
