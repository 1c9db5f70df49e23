//! Carrying out an order. The agent does only what its flags allow.

pub mod reboot;
mod reset;

use futures::{FutureExt, future::BoxFuture};
use reboot::RebootMethod;
use sickbay_api::order::{Order, OrderAction};
use sickbay_detect::Setup;

#[derive(Clone, Debug, Default)]
pub struct Actions {
    pub reboot: Option<RebootMethod>,
    pub may_reset_gpus: bool,
}

/// How an order's work ended. A reboot that is under way has not.
#[derive(Debug, PartialEq)]
pub enum Effect {
    RebootUnderWay,
    GpusReset(Vec<String>),
    Failed(String),
}

impl Actions {
    /// Why the agent cannot do this, if it cannot.
    pub fn refusal(&self, action: OrderAction) -> Option<&'static str> {
        match action {
            OrderAction::Reboot => self.reboot.is_none().then_some("the agent was given no reboot method"),
            OrderAction::ResetGpu => (!self.may_reset_gpus).then_some("the agent was not given --allow-gpu-reset"),
            OrderAction::Unknown => Some("this agent does not know the order's action"),
        }
    }

    pub fn run(&self, order: Order, setup: Setup) -> BoxFuture<'static, Effect> {
        let (refusal, method) = (self.refusal(order.action), self.reboot.clone());
        let work = async move {
            match (refusal, order.action, method) {
                (None, OrderAction::Reboot, Some(method)) => {
                    method.run(&setup.host, &order.reason).await.map(|()| Effect::RebootUnderWay)
                }
                (None, OrderAction::ResetGpu, _) => {
                    reset::run(&setup, &order.gpus).await.map(|()| Effect::GpusReset(order.gpus))
                }
                _ => Err(refusal.unwrap_or_default().into()),
            }
        };
        work.map(|result| result.unwrap_or_else(Effect::Failed)).boxed()
    }
}
