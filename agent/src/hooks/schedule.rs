//! When a hook may run. No I/O.

use std::time::{Duration, Instant};

use sickbay_runtime::backoff;

use super::call::Call;
use crate::state::State;

/// Between two calls about an unhealthy host, so that a flood of one fault costs few.
const REPEAT_GAP: Duration = Duration::from_secs(10);

/// When the call that the state asks for may be made.
#[derive(Default)]
pub struct Schedule {
    clean_since: Option<Instant>,
    not_before: Option<Instant>,
    failures: u32,
    is_running: bool,
    due: Option<Instant>,
}

impl Schedule {
    /// The call to make now, if any. Ask after every change, and at [`Self::due`]. `has_looked` says that every source
    /// has been read since the agent started.
    pub fn start(&mut self, state: &State, has_looked: bool, settle: Duration, now: Instant) -> Option<Call> {
        let next = self.next(state, has_looked, settle, now).filter(|_| !self.is_running);
        self.due = next.as_ref().map(|(_, due)| *due).filter(|due| *due > now);
        let (call, _) = next.filter(|(_, due)| *due <= now)?;
        self.is_running = true;
        Some(call)
    }

    /// When a call that is waiting may be made.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    fn next(&mut self, state: &State, has_looked: bool, settle: Duration, now: Instant) -> Option<(Call, Instant)> {
        let call = Call::wanted(state).filter(|call| has_looked || !call.is_healthy);
        let is_clean = call.as_ref().is_some_and(|call| call.is_healthy);
        self.clean_since = is_clean.then(|| self.clean_since.unwrap_or(now));
        let due = self.clean_since.map_or(now, |since| since + settle);
        Some((call?, self.not_before.map_or(due, |earliest| earliest.max(due))))
    }

    pub fn ended(&mut self, call: &Call, has_succeeded: bool, now: Instant) {
        self.is_running = false;
        self.failures = if has_succeeded { 0 } else { self.failures.saturating_add(1) };
        self.not_before = match has_succeeded {
            true => (!call.is_healthy).then(|| now + REPEAT_GAP),
            false => Some(now + backoff(self.failures)),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{hooks::call::tests::*, testing::xid};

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
}
