//! Running sinfo and scontrol.

use std::{process::Stdio, time::Duration};

use sickbay_api::text::printable;
use tokio::{process::Command, time::timeout};

use crate::node::{self, Node};

const ANSWER_WITHIN: Duration = Duration::from_mins(1);
/// Each of these would make sinfo show other nodes than the whole of this cluster.
const NARROWING_VARIABLES: [&str; 3] = ["SINFO_PARTITION", "SINFO_FEDERATION", "SLURM_CLUSTERS"];
/// From this release on, a reboot that outlasts `ResumeTimeout` leaves the node's drain in place.
const KEEPS_DRAIN_FROM: (u32, u32) = (24, 5);

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// With this reason, which replaces any other.
    Drain(String),
    /// Takes back a drain, and leaves a node that is down as it is.
    Undrain,
    Resume,
    CancelReboot,
}

/// Every node that is in a partition, as of one moment.
pub async fn nodes() -> Result<Vec<Node>, String> {
    let printed = run("sinfo", &["--all", "--noheader", "--Node", "--Format", node::FORMAT]).await?;
    let nodes = node::parse(&printed);
    if nodes.is_empty() {
        return Err(format!("sinfo lists no node in a partition: it printed \"{}\"", printable(&printed, 200)));
    }
    Ok(nodes)
}

pub async fn change(node: &Node, change: &Change) -> Result<(), String> {
    let update = async |words: &[&str]| {
        run("scontrol", &[&["update", &format!("NodeName={}", node.name)], words].concat()).await
    };
    match change {
        Change::Drain(reason) => update(&["State=DRAIN", &format!("Reason={reason}")]).await,
        Change::Undrain => update(&["State=UNDRAIN"]).await,
        Change::Resume => update(&["State=RESUME"]).await,
        Change::CancelReboot => update(&["State=CANCEL_REBOOT"]).await,
    }
    .map(drop)
}

/// Has slurmd run the `RebootProgram` of a drained node, which then comes back drained and with its reason.
///
/// The request is bare on purpose. Slurm lifts the drain after the boot if there is any `nextstate`, even `DOWN`, and
/// before 25.05 `ASAP` implies one. A `reason` would replace that of someone who has just taken the node over.
pub async fn reboot(node: &str) -> Result<(), String> {
    check_settings(&run("scontrol", &["show", "config"]).await?)?;
    run("scontrol", &["reboot", node]).await.map(drop)
}

fn check_settings(printed: &str) -> Result<(), String> {
    let setting = |name: &str| {
        let mut settings = printed.lines().filter_map(|line| line.split_once('='));
        settings.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
    };
    if setting("RebootProgram").is_none_or(|program| program == "(null)") {
        return Err("slurm.conf has no RebootProgram".into());
    }
    let mut numbers = setting("SLURM_VERSION").unwrap_or_default().split('.').map(|it| it.parse().unwrap_or(0));
    let release = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    if release < KEEPS_DRAIN_FROM && !matches!(setting("ReturnToService"), Some("0" | "1")) {
        let why = "with ReturnToService=2, a Slurm before 24.05 gives jobs to a node that boots slowly";
        return Err(format!("{why}; use --reboot-method systemd"));
    }
    Ok(())
}

async fn run(program: &str, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(program);
    command.args(arguments).env("SLURM_TIME_FORMAT", "%s").stdin(Stdio::null()).kill_on_drop(true);
    for name in NARROWING_VARIABLES {
        command.env_remove(name);
    }
    let output = timeout(ANSWER_WITHIN, command.output()).await;
    let output = output.map_err(|_| format!("{program} did not answer within {} s", ANSWER_WITHIN.as_secs()))?;
    let output = output.map_err(|error| format!("cannot run {program}: {error}"))?;
    if !output.status.success() {
        // scontrol prints some of its errors on standard output.
        let said = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
        return Err(format!("{program} ended with {}: {}", output.status, printable(said.trim(), 200)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurm_is_not_asked_for_a_reboot_that_it_cannot_do_or_that_may_lose_the_drain() {
        let refusal = |program, returns, version| {
            let printed =
                format!("RebootProgram   = {program}\nReturnToService = {returns}\nSLURM_VERSION = {version}");
            check_settings(&printed).err().unwrap_or_default()
        };
        assert_eq!([refusal("/sbin/reboot", 1, "22.05.8"), refusal("/sbin/reboot", 2, "24.05.0")], ["", ""]);
        assert_eq!(refusal("(null)", 0, "25.05.1"), "slurm.conf has no RebootProgram");
        assert!(refusal("/sbin/reboot", 2, "23.11.1").contains("use --reboot-method systemd"));
        assert!(refusal("/sbin/reboot", 2, "odd").contains("ReturnToService=2"));
    }
}
