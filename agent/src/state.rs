//! Everything that the agent remembers across restarts and reboots.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sickbay_api::{NodeHealth, node_health::NodeHealthStatus};
use sickbay_detect::{Config, NodeState};

use crate::{order::TakenOrder, past::Past, slurm};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    #[serde(flatten)]
    pub node: NodeState,
    /// The latest order taken. It is saved as `Started` before it runs, so that a restart never runs it again.
    pub order: Option<TakenOrder>,
    /// The sequence of the last fault that the site's hook has been told of.
    pub told_through: u64,
    /// A fault that the hook was told of and that the configuration no longer makes fatal, until it has heard so.
    pub retracted: Option<String>,
    pub past: Past,
    #[serde(skip_serializing_if = "slurm::Record::is_empty")]
    pub slurm: slurm::Record,
}

impl State {
    /// Call before anything else, each time the agent starts.
    pub fn enter_boot(&mut self, boot_id: &str, now: Timestamp) {
        let was_reboot_ordered = self.order.as_ref().is_some_and(TakenOrder::is_started_reboot);
        self.node.enter_boot(boot_id, was_reboot_ordered, now);
        self.order = self.order.take().map(|order| order.after_restart(boot_id));
    }

    /// Judges the faults by this configuration, under which the sources of these names run.
    pub fn reconfigure(&mut self, sources: &[Arc<str>], config: &Config, now: Timestamp) {
        let fatal = self.node.ledger.faults.iter().find(|it| it.finding.fatal).map(|it| it.finding.to_string());
        self.node.reconfigure(sources, config, now);
        if self.told_through > 0 && !self.node.ledger.faults.iter().any(|fault| fault.finding.fatal) {
            self.retracted = fatal.or(self.retracted.take());
        }
    }

    /// The NodeHealth's report, unless it says nothing about this machine as it is now.
    pub fn own_report<'h>(&self, health: &'h NodeHealth) -> Option<&'h NodeHealthStatus> {
        let is_own = |report: &&NodeHealthStatus| {
            report.ledger == self.node.ledger.id || !self.past.disowns(report, &self.node.boot_id)
        };
        health.status.as_ref().filter(is_own)
    }

    /// Takes in the NodeHealth's acknowledgement, and what a lost state had published there.
    pub fn catch_up(&mut self, health: &NodeHealth, now: Timestamp) {
        if health.status.is_some() && self.own_report(health).is_none() {
            self.node.ledger.count_on_from(health);
        } else {
            self.node.catch_up(health, now);
        }
    }

    /// Makes this the latest order. The one before it can then be told from a new one only by its ID.
    pub fn take_order(&mut self, order: TakenOrder) {
        if let Some(earlier) = self.order.take().filter(|earlier| earlier.progress.id != order.progress.id) {
            self.past.spend(&earlier.progress.id);
        }
        self.order = Some(order);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use sickbay_api::{
        node_health::RebootKind::{self, Ordered, Unexpected},
        order::{
            OrderAction,
            OrderState::{self, Completed, Failed, Started},
        },
    };

    use super::*;
    use crate::testing::{at, order};

    fn running(action: OrderAction) -> State {
        let mut state = State::default();
        state.enter_boot("first", at(0));
        State { order: Some(TakenOrder::started(&order(action, "first"))), ..state }
    }

    fn enter(state: &mut State, boot_id: &str) -> (OrderState, Option<RebootKind>) {
        state.enter_boot(boot_id, at(1));
        (state.order.as_ref().unwrap().progress.state, state.node.last_reboot.as_ref().map(|reboot| reboot.kind))
    }

    #[test]
    fn a_new_boot_completes_a_started_reboot_and_only_once() {
        let mut state = running(OrderAction::Reboot);
        assert_eq!(enter(&mut state, "first"), (Started, None));
        assert_eq!(enter(&mut state, "second"), (Completed, Some(Ordered)));
        assert_eq!(enter(&mut state, "third"), (Completed, Some(Unexpected)));
    }

    #[test]
    fn a_restart_fails_a_started_reset() {
        let mut state = running(OrderAction::ResetGpu);
        assert_eq!(enter(&mut state, "first"), (Failed, None));
        assert!(state.order.unwrap().progress.message.contains("the agent restarted"));
    }

    #[test]
    fn a_reboot_during_a_reset_was_not_ordered_and_fails_it() {
        let mut state = running(OrderAction::ResetGpu);
        assert_eq!(enter(&mut state, "second"), (Failed, Some(Unexpected)));
        assert!(state.order.unwrap().progress.message.contains("the node rebooted"));
    }

    #[test]
    fn an_order_saved_without_its_action_goes_by_its_message_or_else_proves_nothing() {
        for (message, boot_id, expected) in [
            ("Reboot", "first", (Started, None)),
            ("Reboot", "second", (Completed, Some(Ordered))),
            ("ResetGpu", "first", (Failed, None)),
            ("ResetGpu", "second", (Failed, Some(Unexpected))),
            ("", "first", (Started, None)),
            ("", "second", (Failed, Some(Unexpected))),
        ] {
            let order = json!({"id": "o", "bootID": "first", "state": "Started", "message": message});
            let mut state = serde_json::from_value(json!({"bootID": "first", "order": order})).unwrap();
            assert_eq!(enter(&mut state, boot_id), expected, "{message:?} in {boot_id}");
        }
    }
}
