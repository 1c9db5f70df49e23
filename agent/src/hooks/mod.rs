//! With no cluster: a site's commands for a host that turns unhealthy, and for one that is clean again.

mod call;

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use sickbay_api::text::printable;
use sickbay_detect::{Ending, Hooks, Runner};
use sickbay_runtime::backoff;
use tokio::process::Command;

pub use self::call::Call;
use crate::state::State;

/// Between two calls about an unhealthy host, so that a flood of one fault costs few.
const REPEAT_GAP: Duration = Duration::from_secs(10);

/// When the call that the state asks for may be made.
#[derive(Default)]
pub struct Schedule {
    clean_since: Option<Instant>,
    not_before: Option<Instant>,
    failures: u32,
}

impl Schedule {
    /// Call after every change. `has_looked` says that every source has been read since the agent started.
    pub fn next(&mut self, state: &State, has_looked: bool, settle: Duration, now: Instant) -> Option<(Call, Instant)> {
        let call = Call::wanted(state).filter(|call| has_looked || !call.is_healthy);
        let is_clean = call.as_ref().is_some_and(|call| call.is_healthy);
        self.clean_since = is_clean.then(|| self.clean_since.unwrap_or(now));
        let due = self.clean_since.map_or(now, |since| since + settle);
        Some((call?, self.not_before.map_or(due, |earliest| earliest.max(due))))
    }

    pub fn ended(&mut self, call: &Call, has_succeeded: bool, now: Instant) {
        self.failures = if has_succeeded { 0 } else { self.failures.saturating_add(1) };
        self.not_before = match has_succeeded {
            true => (!call.is_healthy).then(|| now + REPEAT_GAP),
            false => Some(now + backoff(self.failures)),
        };
    }
}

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

    const SETTLE: Duration = Duration::from_mins(2);

    #[test]
    fn a_host_must_be_seen_clean_for_the_whole_settling_time() {
        let (mut state, mut schedule, start) = (rebooted_after(xid(79, true)), Schedule::default(), Instant::now());
        let mut due = |state: &State, has_looked, now| schedule.next(state, has_looked, SETTLE, now).map(|it| it.1);
        assert_eq!(due(&state, false, start), None);
        assert_eq!(due(&state, true, start), Some(start + SETTLE));
        assert_eq!(due(&state, true, start + SETTLE / 2), Some(start + SETTLE));
        let sources = std::mem::take(&mut state.node.sources);
        assert_eq!(due(&state, true, start + SETTLE / 2), None);
        state.node.sources = sources;
        assert_eq!(due(&state, true, start + SETTLE), Some(start + SETTLE * 2));
    }

    #[test]
    fn a_failed_or_repeated_call_waits() {
        let (state, mut schedule, now) = (faulty(xid(79, true)), Schedule::default(), Instant::now());
        let (call, due) = schedule.next(&state, false, SETTLE, now).unwrap();
        assert_eq!(due, now);
        for (has_succeeded, pause) in [(false, backoff(1)), (false, backoff(2)), (true, REPEAT_GAP)] {
            schedule.ended(&call, has_succeeded, now);
            assert_eq!(schedule.next(&state, true, SETTLE, now).unwrap().1, now + pause);
        }
    }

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
