//! Carrying out an order, and checking beforehand whether that would work. The agent does only what its flags allow.

mod host_access;
mod reboot;
mod reset;
mod systemd;

use futures::{Stream, StreamExt, channel::mpsc, stream};
use sickbay_api::{
    node_health::HEARTBEAT,
    order::{Order, OrderAction, RepairSupport},
};
use sickbay_detect::{Host, Setup};
use sickbay_slurm::Node;

use self::systemd::Checked;
pub use self::{reboot::RebootMethod, reset::Smi};
use crate::{
    order::{Allowed, Outcome},
    slurm::Rebooter,
};

#[derive(Clone, Debug, Default)]
pub struct Actions {
    pub reboot: Option<RebootMethod>,
    pub may_reset_gpus: bool,
}

impl Actions {
    pub(crate) fn allowed(&self) -> Allowed {
        Allowed { reboot: self.reboot.is_some(), reset_gpu: self.may_reset_gpus }
    }

    /// Which orders would work: at once, and then every heartbeat, since a driver may be installed later.
    pub(crate) fn support<'a>(&'a self, setup: &'a Setup) -> impl Stream<Item = Vec<RepairSupport>> + 'a {
        stream::unfold(None, move |last: Option<Result<Checked, String>>| async move {
            if last.is_some() {
                tokio::time::sleep(HEARTBEAT.duration()).await;
            }
            let refusal = |action| self.allowed().refusal(action).map(String::from);
            let reboot = match (last, &self.reboot) {
                // If systemd has answered once and fails later, the host has fallen ill, as with a dead root disk.
                // That is no reason to pass over its reboot.
                (Some(Ok(checked)), _) if checked.has_answered => Ok(checked),
                (_, Some(method)) => method.check(&setup.host).await,
                (_, None) => Err(refusal(OrderAction::Reboot).unwrap_or_default()),
            };
            let reset = refusal(OrderAction::ResetGpu).map_or_else(|| reset::check(setup), Err);
            let support = vec![
                support(OrderAction::ResetGpu, reset.map(|()| String::new())),
                support(OrderAction::Reboot, reboot.as_ref().map(|it| it.caveat.clone()).map_err(String::clone)),
            ];
            Some((support, Some(reboot)))
        })
    }

    pub(crate) fn rebooter(&self) -> Rebooter {
        match self.reboot {
            None => Rebooter::Person,
            Some(RebootMethod::Slurm(_)) => Rebooter::Slurm,
            Some(RebootMethod::Command(_) | RebootMethod::Systemd { .. }) => Rebooter::Agent,
        }
    }

    pub(crate) async fn reboot_under_slurm(&self, node: &Node, host: &Host) -> Result<(), String> {
        let method = self.reboot.as_ref().ok_or("the agent was given no reboot method")?;
        method.run(host, &node.reason, |fallback| tracing::error!("{fallback}")).await
    }

    /// Runs the order for as long as the stream is polled.
    pub(crate) fn run<'a>(&'a self, order: Order, setup: &'a Setup) -> impl Stream<Item = Outcome> + 'a {
        let (sender, fallbacks) = mpsc::unbounded();
        let ending = async move {
            let tell = |fallback| drop(sender.unbounded_send(fallback));
            let ran = match (self.allowed().refusal(order.action), order.action, &self.reboot) {
                (None, OrderAction::Reboot, Some(method)) => {
                    method.run(&setup.host, &order.reason, tell).await.map(|()| Outcome::RebootUnderWay)
                }
                (None, OrderAction::ResetGpu, _) => reset::run(setup, &order.gpus, order.alone).await,
                (refusal, ..) => Err(refusal.unwrap_or_default().into()),
            };
            ran.unwrap_or_else(Outcome::Failed)
        };
        stream::select(fallbacks.map(Outcome::HardRebootComing), stream::once(ending))
    }
}

fn support(action: OrderAction, checked: Result<String, String>) -> RepairSupport {
    let available = checked.is_ok();
    let (Ok(message) | Err(message)) = checked;
    RepairSupport { action, available, message }
}

#[cfg(test)]
mod tests {
    use std::{fs, time::Duration};

    use sickbay_detect::Config;

    use super::*;

    async fn obstacles(actions: &Actions, setup: &Setup) -> Vec<String> {
        let support = std::pin::pin!(actions.support(setup)).next().await.unwrap();
        support.into_iter().filter(|it| !it.available).map(|it| format!("{}: {}", it.action, it.message)).collect()
    }

    #[tokio::test]
    async fn each_repair_that_cannot_work_says_why_and_the_check_runs_none() {
        let root = tempfile::tempdir().unwrap();
        let setup = Setup::new(Host::new(root.path()), Config::default(), root.path().into());
        assert_eq!(
            obstacles(&Actions::default(), &setup).await,
            ["ResetGpu: the agent was not given --allow-gpu-reset", "Reboot: the agent was given no reboot method"]
        );
        let systemd = RebootMethod::Systemd { hard_after: Duration::MAX };
        assert_eq!(
            obstacles(&Actions { reboot: Some(systemd), may_reset_gpus: true }, &setup).await,
            [
                "ResetGpu: nvidia-smi is neither on the host nor in the driver's root",
                "Reboot: --host-root is not the machine that the agent runs on"
            ]
        );
        fs::create_dir_all(setup.host.path("usr/bin")).unwrap();
        fs::write(setup.host.path("usr/bin/nvidia-smi"), "").unwrap();
        let command = RebootMethod::Command(format!("touch {:?}", setup.host.path("rebooted")));
        assert!(obstacles(&Actions { reboot: Some(command), may_reset_gpus: true }, &setup).await.is_empty());
        assert!(!setup.host.path("rebooted").exists());
    }
}
