//! Pausing the GPU Operator's clients, whose open handles would make a GPU reset fail.

use std::{collections::BTreeMap, ops::ControlFlow::Continue};

use sickbay_api::{keys::PAUSED_FOR_RESET, policy::RepairAction, quarantine::Attempt, text::some_of};

use super::Session;
use crate::{decide::Flow, fleet::store::Cached};

/// The `nvidia.com/gpu.deploy.*` labels of operands that hold a GPU open. Never the driver or the toolkit.
const CLIENTS: [&str; 11] = [
    "client",
    "dcgm",
    "dcgm-dra",
    "dcgm-exporter",
    "dcgm-exporter-dra",
    "device-plugin",
    "dra-driver",
    "gpu-feature-discovery",
    "mig-manager",
    "nvsm",
    "sandbox-device-plugin",
];

impl Session<'_> {
    /// Whether the clients have gone. The DaemonSet controller removes them once their labels stop matching.
    pub(super) fn pause_gpu_clients(&mut self) -> Flow<bool> {
        let labels = CLIENTS.iter().map(|client| format!("nvidia.com/gpu.deploy.{client}"));
        let running: Vec<_> = labels.filter(|label| self.node.label(label) == Some("true")).collect();
        let (Some(isolation), Ok(policy)) = (&mut self.status.isolation, &self.policy) else { return Continue(false) };
        let drain = policy.drain(&self.status.rule_set);
        isolation.paused_labels.extend(running);
        isolation.paused_labels.sort();
        isolation.paused_labels.dedup();
        let paused = isolation.paused_labels.clone();
        self.isolate()?;

        let Some(pods) = self.world.fleet.pods.get(self.node.name()).filter(|pods| pods.is_synced()) else {
            return Continue(false);
        };
        let clients = pods.all().filter(|pod| paused.iter().any(|label| pod.spec.node_selector.contains_key(label)));
        let clients: Vec<_> =
            clients.filter(|pod| !pod.is_finished() && !self.is_stuck(pod, drain)).map(|pod| pod.key()).collect();
        if !clients.is_empty() {
            self.show("PausingClients", format!("waiting for {} to let go of the GPU", some_of(&clients, 3)));
        }
        Continue(clients.is_empty())
    }

    /// A reset that the agent has taken goes on when its attempt times out.
    pub(super) fn is_resetting(&self) -> bool {
        let is_running = |attempt: &Attempt| self.running_order().is_some_and(|order| order.id == attempt.id);
        let mut resets = self.status.repairs.iter().filter(|attempt| attempt.action == RepairAction::ResetGpu);
        resets.any(|attempt| attempt.result.is_none() || is_running(attempt))
    }

    /// The changes that pause the recorded labels, or restore them. One that someone else has changed is left alone.
    pub(super) fn client_labels(&self, are_paused: bool) -> BTreeMap<String, String> {
        let (from, to) = if are_paused { ("true", PAUSED_FOR_RESET) } else { (PAUSED_FOR_RESET, "true") };
        let paused = self.status.isolation.iter().flat_map(|isolation| &isolation.paused_labels);
        paused.filter(|label| self.node.label(label) == Some(from)).map(|label| (label.clone(), to.into())).collect()
    }
}
