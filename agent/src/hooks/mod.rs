//! With no cluster: a site's commands for a host that turns unhealthy, and for one that is clean again.

mod call;
mod schedule;

use std::process::Stdio;

use sickbay_api::text::printable;
use sickbay_detect::{Ending, Hooks, Runner};
use tokio::process::Command;

pub use self::{
    call::{Call, is_clean},
    schedule::Schedule,
};

pub async fn run(hooks: &Hooks, node: &str, call: &Call) -> Result<(), String> {
    let words = if call.is_healthy { &hooks.healthy } else { &hooks.unhealthy };
    let Some((program, arguments)) = words.split_first() else { return Ok(()) };
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).env("SICKBAY_NODE", node).env("SICKBAY_REASON", &call.reason);
    command.env("SICKBAY_NEEDS_PERSON", call.needs_person.to_string());
    match Runner::sharing_stderr().run(command, hooks.timeout).await {
        Ok((Ending::Exited(status), _)) if status.success() => Ok(()),
        Ok((Ending::Exited(status), said)) => Err(format!("{program} ended with {status} {}", printable(&said, 300))),
        Ok(_) => Err(format!("{program} did not finish within {:?}", hooks.timeout)),
        Err(error) => Err(format!("cannot run {program}: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use super::{call::tests::*, *};
    use crate::testing::xid;

    #[tokio::test]
    async fn a_hook_that_hangs_fails_or_is_missing_is_an_error() {
        let call = Call::wanted(&faulty(xid(79, true))).unwrap();
        for (command, error) in [
            ("[sleep, '60']", "did not finish"),
            ("['false']", "exit status: 1"),
            ("[/no/such]", "cannot run /no/such"),
        ] {
            let config =
                sickbay_detect::Config::parse(&format!("hooks: {{unhealthy: {command}, timeout: 2s}}")).unwrap();
            let said = run(&config.hooks, "n", &call).await.unwrap_err();
            assert!(said.contains(error), "{said}");
        }
    }
}
