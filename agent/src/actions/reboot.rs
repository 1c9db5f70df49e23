//! Rebooting the host.

use std::{process::Stdio, time::Duration};

use nix::sys::reboot::{RebootMode, reboot};
use sickbay_api::text::printable;
use sickbay_detect::Host;
use tokio::{process::Command, time::timeout};

use super::{
    host_access::is_this_machine,
    systemd::{Checked, Systemd},
};

const TIME_TO_REPORT: Duration = Duration::from_secs(2);
/// With a dead disk, a sync never ends.
const SYNC_WITHIN: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub enum RebootMethod {
    /// A command for `/bin/sh`.
    Command(String),
    /// A clean shutdown, and a hard reboot if that has not finished in time.
    Systemd { hard_after: Duration },
    /// slurmd runs its `RebootProgram` on the node of this name.
    Slurm(String),
}

impl RebootMethod {
    /// An error says why a reboot cannot work. A site's command cannot be tried harmlessly, so it is trusted.
    pub(super) async fn check(&self, host: &Host) -> Result<Checked, String> {
        match self {
            Self::Command(_) | Self::Slurm(_) => Ok(Checked { has_answered: true, caveat: String::new() }),
            Self::Systemd { .. } => Systemd::of(host)?.check().await,
        }
    }

    /// An error means that no reboot is coming. `tell` hears why, if the reboot is going to be a hard one.
    pub(super) async fn run(&self, host: &Host, reason: &str, tell: impl Fn(String)) -> Result<(), String> {
        let reason = printable(reason, 300);
        tracing::warn!("rebooting the host: {reason}");
        match self {
            Self::Command(command) => by_command(command, &reason).await,
            Self::Systemd { hard_after } => by_systemd(&Systemd::of(host)?, &reason, *hard_after, tell).await,
            // Slurm would reboot the real node, for the faults of a simulated one.
            Self::Slurm(_) if !is_this_machine(host) => {
                Err("--host-root is not the machine that the agent runs on".into())
            }
            Self::Slurm(node) => sickbay_slurm::reboot(node).await,
        }
    }
}

async fn by_command(command: &str, reason: &str) -> Result<(), String> {
    let mut shell = Command::new("/bin/sh");
    let status = shell.arg("-c").arg(command).env("SICKBAY_REASON", reason).stdin(Stdio::null()).status().await;
    match status.map_err(|error| format!("cannot run the reboot command: {error}"))?.code() {
        // The shutdown itself ends the command with a signal, which a shell reports as 128 plus its number.
        None | Some(0 | 129..=159) => Ok(()),
        Some(code) => Err(format!("the reboot command exited with status {code}")),
    }
}

async fn by_systemd(
    systemd: &Systemd,
    reason: &str,
    hard_after: Duration,
    tell: impl Fn(String),
) -> Result<(), String> {
    let fallback = systemd.request_reboot(reason, hard_after).await?;
    fallback.clone().into_iter().for_each(&tell);
    if !systemd.may_reboot_hard {
        return Ok(());
    }
    // A shutdown that gets anywhere stops the agent, and then the timer is the fallback.
    tokio::time::sleep(hard_after).await;
    if fallback.is_none() {
        tell(format!("the shutdown had not ended after {} s, so the host is reset", hard_after.as_secs()));
    }
    // The daemon saves and reports that meanwhile.
    tokio::time::sleep(TIME_TO_REPORT).await;
    tracing::error!("rebooting hard: {reason}");
    let _ = timeout(SYNC_WITHIN, tokio::task::spawn_blocking(nix::unistd::sync)).await;
    let Err(error) = reboot(RebootMode::RB_AUTOBOOT);
    Err(format!("systemd did not reboot the host, and a hard reboot failed: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_an_exit_status_of_its_own_is_a_failure() {
        assert_eq!(by_command("true", "").await, Ok(()));
        assert_eq!(by_command("kill -TERM $$", "").await, Ok(()));
        assert_eq!(by_command("exit 3", "").await, Err("the reboot command exited with status 3".into()));
    }

    #[tokio::test]
    async fn slurm_is_never_asked_to_reboot_for_a_simulated_host() {
        let root = tempfile::tempdir().unwrap();
        let refusal = RebootMethod::Slurm("no such node".into()).run(&Host::new(root.path()), "", drop).await;
        assert_eq!(refusal, Err("--host-root is not the machine that the agent runs on".into()));
    }

    #[tokio::test]
    async fn the_reason_reaches_the_command_as_text() {
        assert_eq!(by_command(r#"test "$SICKBAY_REASON" = '$(exit 1); x'"#, "$(exit 1); x").await, Ok(()));
    }
}
