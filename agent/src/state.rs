//! Everything that the agent remembers across restarts and reboots.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sickbay_api::order::{OrderProgress, OrderState};
use sickbay_detect::NodeState;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    #[serde(flatten)]
    pub node: NodeState,
    /// The latest order taken. It is saved as `Started` before it runs, so that a restart never runs it again.
    pub order: Option<OrderProgress>,
    /// The sequence of the last fault that the site's hook has been told of.
    pub told_through: u64,
}

impl State {
    /// Call before anything else, each time the agent starts.
    pub fn enter_boot(&mut self, boot_id: &str, now: Timestamp) {
        let has_rebooted = self.node.boot_id != boot_id;
        let started = self.order.as_mut().filter(|order| has_rebooted && order.state == OrderState::Started);
        self.node.enter_boot(boot_id, started.is_some(), now);
        if let Some(order) = started {
            order.state = OrderState::Completed;
        }
    }
}

#[cfg(test)]
mod tests {
    use sickbay_api::node_health::RebootKind;

    use super::*;
    use crate::testing::at;

    fn booted() -> State {
        let mut state = State::default();
        state.enter_boot("first", at(0));
        state
    }

    #[test]
    fn a_new_boot_completes_a_started_order_and_only_once() {
        let mut state = booted();
        let started = OrderState::Started;
        state.order =
            Some(OrderProgress { id: "o".into(), boot_id: "first".into(), state: started, message: "".into() });
        state.enter_boot("second", at(1));
        assert_eq!(state.order.as_ref().unwrap().state, OrderState::Completed);
        assert_eq!(state.node.last_reboot.as_ref().unwrap().kind, RebootKind::Ordered);
        state.enter_boot("third", at(2));
        assert_ne!(state.node.last_reboot.unwrap().kind, RebootKind::Ordered);
    }
}
