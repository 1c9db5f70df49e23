//! The order that the agent has taken, and what becomes of it when the agent restarts or the node reboots.

use serde::{Deserialize, Serialize};
use sickbay_api::order::{Order, OrderAction, OrderProgress, OrderState};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TakenOrder {
    #[serde(flatten)]
    pub progress: OrderProgress,
    /// Missing from reports, and from the state files of release 0.1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    action: Option<OrderAction>,
    /// It was refused because it came from the past, or had been withdrawn.
    #[serde(default, rename = "isStale", skip_serializing_if = "std::ops::Not::not")]
    pub is_stale: bool,
    /// It was refused because other GPUs would have been reset too.
    #[serde(default, rename = "needsNode", skip_serializing_if = "std::ops::Not::not")]
    pub needs_node: bool,
    /// Why its reboot is a hard one. It is saved, so that the next boot reports it if this one could not.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fallback: String,
}

impl TakenOrder {
    pub fn new(order: &Order, state: OrderState, message: &str) -> Self {
        let (id, boot_id) = (order.id.clone(), order.boot_id.clone());
        let progress = OrderProgress { id, boot_id, state, message: message.into() };
        Self { progress, action: Some(order.action), is_stale: false, needs_node: false, fallback: String::new() }
    }

    /// The state is `Failed` because an older controller would take a new one for an order that may still run.
    pub fn stale(order: &Order, what_happened: &str) -> Self {
        Self {
            is_stale: true,
            ..Self::new(order, OrderState::Failed, &format!("not started: the order {what_happened}"))
        }
    }

    pub fn needing_node(order: &Order, why: &str) -> Self {
        Self { needs_node: true, ..Self::new(order, OrderState::Failed, why) }
    }

    /// The message names the action, which is how an agent that has lost its state learns it from the report.
    pub fn started(order: &Order) -> Self {
        Self::new(order, OrderState::Started, order.action.as_str())
    }

    /// An order that only the NodeHealth's status shows. `asked` is the order in its spec, which may be a later one.
    pub fn from_report(progress: &OrderProgress, asked: Option<&Order>) -> Self {
        let action = asked.filter(|order| order.id == progress.id).map(|order| order.action);
        Self { progress: progress.clone(), action, is_stale: false, needs_node: false, fallback: String::new() }
    }

    /// Where the action was not saved, the message of a started order has it: see [`Self::started`].
    fn action(&self) -> OrderAction {
        self.action.unwrap_or_else(|| OrderAction::from_name(&self.progress.message))
    }

    /// Whether this order explains the end of the boot in which it was taken.
    pub fn is_started_reboot(&self) -> bool {
        self.progress.state == OrderState::Started && self.action() == OrderAction::Reboot
    }

    pub fn failed(self, why: &str) -> Self {
        Self { progress: OrderProgress { state: OrderState::Failed, message: why.into(), ..self.progress }, ..self }
    }

    /// What an agent that starts in the boot `boot_id` makes of an order that an earlier process took.
    ///
    /// A reset is a child of the process that started it, so no later process will learn how it ended. A reboot goes
    /// on without the agent, and stays open until the boot changes. So does an unknown action, which may be a reboot.
    pub fn after_restart(mut self, boot_id: &str) -> Self {
        if !self.progress.may_still_run() {
            return self;
        }
        let has_rebooted = self.progress.boot_id != boot_id;
        match (self.action(), has_rebooted) {
            (OrderAction::Reboot, true) => {
                self.progress.state = OrderState::Completed;
                self
            }
            (OrderAction::ResetGpu, true) => self.failed("the node rebooted before the GPU reset had finished"),
            (OrderAction::Unknown, true) => self.failed("the node rebooted before the order was seen to finish"),
            (_, false) if self.progress.state == OrderState::Accepted => {
                self.failed("the agent restarted before it started the order")
            }
            (OrderAction::ResetGpu, false) => self.failed("the agent restarted before the GPU reset had finished"),
            (OrderAction::Reboot | OrderAction::Unknown, false) => self,
        }
    }
}
