//! Everything that the agent remembers across restarts and reboots.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sickbay_detect::NodeState;

use crate::order::TakenOrder;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    #[serde(flatten)]
    pub node: NodeState,
    /// The latest order taken. It is saved as `Started` before it runs, so that a restart never runs it again.
    pub order: Option<TakenOrder>,
    /// The sequence of the last fault that the site's hook has been told of.
    pub told_through: u64,
}

impl State {
    /// Call before anything else, each time the agent starts.
    pub fn enter_boot(&mut self, boot_id: &str, now: Timestamp) {
        let was_reboot_ordered = self.order.as_ref().is_some_and(TakenOrder::is_started_reboot);
        self.node.enter_boot(boot_id, was_reboot_ordered, now);
        self.order = self.order.take().map(|order| order.after_restart(boot_id));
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
