//! Carrying out an order. The agent does only what its flags allow.

mod reboot;
mod reset;

use sickbay_api::order::{Order, OrderAction};
use sickbay_detect::Setup;

pub use self::reboot::RebootMethod;
use crate::order::{Allowed, Outcome};

#[derive(Clone, Debug, Default)]
pub struct Actions {
    pub reboot: Option<RebootMethod>,
    pub may_reset_gpus: bool,
}

impl Actions {
    pub(crate) fn allowed(&self) -> Allowed {
        Allowed { reboot: self.reboot.is_some(), reset_gpu: self.may_reset_gpus }
    }

    pub(crate) async fn run(&self, order: Order, setup: &Setup) -> Outcome {
        let ran = match (self.allowed().refusal(order.action), order.action, &self.reboot) {
            (None, OrderAction::Reboot, Some(method)) => {
                method.run(&setup.host, &order.reason).await.map(|()| Outcome::RebootUnderWay)
            }
            (None, OrderAction::ResetGpu, _) => reset::run(setup, &order.gpus).await.map(|()| Outcome::GpusReset),
            (refusal, ..) => Err(refusal.unwrap_or_default().into()),
        };
        ran.unwrap_or_else(Outcome::Failed)
    }
}
