//! Rebooting the host.

use std::{ffi::OsString, path::Path, process::Stdio, time::Duration};

use nix::sys::reboot::{RebootMode, reboot};
use sickbay_api::text::printable;
use sickbay_detect::Host;
use tokio::{process::Command, time::timeout};

/// How long systemd may take to answer. On a sick host it may never.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub enum RebootMethod {
    /// A command for `/bin/sh`.
    Command(String),
    /// A clean shutdown, and a hard reboot if that has not finished in time.
    Systemd { hard_after: Duration },
}

impl RebootMethod {
    /// An error means that no reboot is coming.
    pub(super) async fn run(&self, host: &Host, reason: &str) -> Result<(), String> {
        let reason = printable(reason, 300);
        tracing::warn!("rebooting the host: {reason}");
        match self {
            Self::Command(command) => by_command(command, &reason).await,
            Self::Systemd { hard_after } => by_systemd(host, &reason, *hard_after).await,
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

async fn by_systemd(host: &Host, reason: &str, hard_after: Duration) -> Result<(), String> {
    check_is_this_machine(host, &Host::new("/"))?;
    let [arm, ask] = systemd_commands(&host.path(""), reason, hard_after);
    if let Err(error) = succeed(&arm).await {
        tracing::warn!("cannot arm the timer that ends a hung shutdown: {error}");
    }
    if let Err(error) = succeed(&ask).await {
        tracing::error!("systemd did not take the reboot: {error}");
    }
    // A shutdown that gets anywhere stops the agent, and then the timer is the fallback.
    tokio::time::sleep(hard_after).await;
    tracing::error!("still running after {} s, so rebooting hard: {reason}", hard_after.as_secs());
    let _ = timeout(ANSWER_WITHIN, tokio::task::spawn_blocking(nix::unistd::sync)).await;
    let Err(error) = reboot(RebootMode::RB_AUTOBOOT);
    Err(format!("systemd did not reboot the host, and a hard reboot failed: {error}"))
}

/// The hard reboot hits the machine that the agent runs on, so a host root that only simulates one must never get there.
fn check_is_this_machine(host: &Host, this_machine: &Host) -> Result<(), String> {
    match (host.boot_id(), this_machine.boot_id()) {
        (Ok(hosts), Ok(ours)) if hosts == ours => Ok(()),
        _ => Err("--host-root is not the machine that the agent runs on".into()),
    }
}

/// The timer has no default dependencies, so the shutdown does not stop it.
fn systemd_commands(root: &Path, reason: &str, hard_after: Duration) -> [Vec<OsString>; 2] {
    let delay = format!("--on-active={}", hard_after.as_secs().max(1));
    let message = format!("--message=Sickbay: {reason}");
    let arm = [
        "systemd-run",
        "--description=Sickbay's hard reboot, for a shutdown that hangs",
        &delay,
        "--timer-property=AccuracySec=1s",
        "--timer-property=DefaultDependencies=no",
        "--property=DefaultDependencies=no",
        "systemctl",
        "reboot",
        "--force",
        "--force",
    ];
    let ask = ["systemctl", "reboot", "--ignore-inhibitors", &message];
    // Through the host's process 1, so that a container needs none of the host's programs or sockets mounted.
    let mut mounts = OsString::from("--mount=");
    mounts.push(root.join("proc/1/ns/mnt"));
    let enter = (root != Path::new("/")).then(|| ["nsenter".into(), mounts, "--".into()]);
    [&arm[..], &ask[..]]
        .map(|words| enter.clone().into_iter().flatten().chain(words.iter().map(OsString::from)).collect())
}

async fn succeed(words: &[OsString]) -> Result<(), String> {
    let (program, arguments) = words.split_first().ok_or("no command")?;
    let mut command = Command::new(program);
    command.args(arguments).env("SYSTEMD_IGNORE_CHROOT", "1").stdin(Stdio::null()).kill_on_drop(true);
    let output =
        timeout(ANSWER_WITHIN, command.output()).await.map_err(|_| "no answer")?.map_err(|error| error.to_string())?;
    if output.status.success() { Ok(()) } else { Err(printable(String::from_utf8_lossy(&output.stderr).trim(), 300)) }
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
    async fn the_reason_reaches_the_command_as_text() {
        assert_eq!(by_command(r#"test "$SICKBAY_REASON" = '$(exit 1); x'"#, "$(exit 1); x").await, Ok(()));
    }

    #[test]
    fn systemd_is_reached_in_the_hosts_mount_namespace_and_the_fallback_is_armed_first() {
        let [arm, ask] = systemd_commands(Path::new("/host"), "Xid 79; rm", Duration::from_secs(300));
        assert_eq!(arm[..4], ["nsenter", "--mount=/host/proc/1/ns/mnt", "--", "systemd-run"]);
        assert!(arm.contains(&"--on-active=300".into()));
        assert_eq!(ask[3..], ["systemctl", "reboot", "--ignore-inhibitors", "--message=Sickbay: Xid 79; rm"]);
        assert_eq!(systemd_commands(Path::new("/"), "", Duration::ZERO)[1][0], "systemctl");
    }

    #[test]
    fn a_simulated_host_is_told_from_this_machine() {
        let roots = ["one", "other"].map(|boot_id| {
            let root = tempfile::tempdir().unwrap();
            std::fs::create_dir_all(root.path().join("proc/sys/kernel/random")).unwrap();
            std::fs::write(root.path().join("proc/sys/kernel/random/boot_id"), boot_id).unwrap();
            root
        });
        let [one, other] = roots.each_ref().map(|root| Host::new(root.path()));
        assert!(check_is_this_machine(&one, &one).is_ok() && check_is_this_machine(&one, &other).is_err());
    }
}
