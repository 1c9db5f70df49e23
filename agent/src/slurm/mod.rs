//! With no cluster: the whole repair under Slurm. [`Repairer`] decides; this file does its I/O.

mod limit;
mod record;
mod step;
#[cfg(test)]
mod tests;

use std::process::Stdio;

use sickbay_api::text::printable;
use sickbay_detect::{Ending, Runner, SlurmTest};
use tokio::process::Command;

pub use self::{
    record::Record,
    step::{Effect, Event, Facts, Rebooter, Repairer, Verdict},
};

/// Only a name that sinfo has listed reaches scontrol, which would also take `ALL` or a range.
pub async fn look(name: &str) -> Event {
    Event::Looked(sickbay_slurm::nodes().await.and_then(|all| {
        let own = all.iter().find(|node| node.name == name).cloned();
        let unknown = || format!("Slurm has no node {name} in a partition: set NODE_NAME in /etc/sickbay/agent.env");
        Ok((own.ok_or_else(unknown)?, all))
    }))
}

pub async fn run_tests(tests: Vec<SlurmTest>, node: &str) -> Verdict {
    for SlurmTest { name, command: words, timeout } in tests {
        let Some((program, arguments)) = words.split_first() else {
            return Verdict::CouldNotRun(format!("the test {name} has no command"));
        };
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).env("SICKBAY_NODE", node);
        match Runner::sharing_stderr().run(command, timeout).await {
            Ok((Ending::Exited(status), _)) if status.success() => tracing::info!("the test {name} has passed"),
            Ok((Ending::Exited(status), said)) => {
                tracing::warn!("the test {name} ended with {status}: {}", printable(&said, 4000));
                let last_line = said.lines().map(str::trim).rfind(|line| !line.is_empty());
                let how = last_line.map_or_else(|| status.to_string(), |line| printable(line, 100));
                return Verdict::Failed(format!("the test {name} failed ({how})"));
            }
            Ok(_) => return Verdict::Failed(format!("the test {name} did not finish within {timeout:?}")),
            Err(error) => return Verdict::CouldNotRun(format!("cannot run the test {name}: {error}")),
        }
    }
    Verdict::Passed
}
