//! Which hook the state calls for. No I/O. A fatal fault stays in the ledger until the site has heard that it is over.

use sickbay_api::{Action, ClearRule, Fault, Period, keys::KERNEL_LOG_SOURCE, node_health::SourceState};

use crate::state::State;

/// A source often becomes unavailable shortly before the fault that explains it is reported. One that was lost up to
/// this long before a fault must come back before the host counts as clean.
const LOST_WITH_FAULT: Period = Period::minutes(10);

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub is_healthy: bool,
    /// The worst fault.
    pub reason: String,
    /// A fault asked for an inspection or a part, and only a reboot or a reset can have cleared it.
    pub needs_person: bool,
    /// The last fault that this call covers.
    through: u64,
}

impl Call {
    pub fn wanted(state: &State) -> Option<Self> {
        let fatal: Vec<_> = state.node.ledger.faults.iter().filter(|fault| fault.finding.fatal).collect();
        let gravity = |fault: &&&Fault| (needs_person(fault), fault.is_active(), fault.finding.action);
        let Some(worst) = fatal.iter().max_by_key(gravity) else {
            let reason = state.retracted.clone().filter(|_| is_clean(state, &[]))?;
            return Some(Self { is_healthy: true, reason, needs_person: false, through: state.told_through });
        };
        let through = fatal.iter().map(|fault| fault.sequence).max()?;
        let is_told = through <= state.told_through;
        (!is_told || is_clean(state, &fatal)).then(|| Self {
            is_healthy: is_told,
            reason: worst.finding.to_string(),
            needs_person: needs_person(worst),
            through,
        })
    }

    /// Records that the hook succeeded.
    pub fn settle(&self, state: &mut State) {
        state.told_through = self.through;
        if self.is_healthy {
            state.retracted = None;
            state.node.ledger.faults.retain(|fault| !fault.finding.fatal || fault.sequence > self.through);
        }
    }
}

fn needs_person(fault: &Fault) -> bool {
    fault.finding.action >= Action::Inspect && fault.finding.clears != ClearRule::Recheck
}

pub fn is_clean(state: &State, fatal: &[&Fault]) -> bool {
    let since = fatal.iter().map(|fault| LOST_WITH_FAULT.before(fault.first_seen)).min();
    let is_lost = |lost_at| since.is_some() && lost_at >= since;
    let sources = &state.node.sources;
    !fatal.iter().any(|fault| fault.is_active())
        && sources.iter().any(|source| source.name == KERNEL_LOG_SOURCE && source.state == SourceState::Available)
        && sources.iter().all(|source| source.state != SourceState::Starting && !is_lost(source.lost_at))
}

#[cfg(test)]
pub(super) mod tests {
    use sickbay_api::Finding;
    use sickbay_detect::Observation;

    use super::*;
    use crate::testing::{at, xid};

    fn set_source(state: &mut State, name: &str, to: SourceState, second: i64) {
        state.node.observe(name, Observation::Availability { state: to, message: String::new() }, at(second));
    }

    pub fn faulty(finding: Finding) -> State {
        let mut state = State::default();
        state.enter_boot("first", at(0));
        set_source(&mut state, KERNEL_LOG_SOURCE, SourceState::Available, 0);
        state.node.ledger.record(KERNEL_LOG_SOURCE, finding, "first", at(5_000));
        state
    }

    pub fn rebooted_after(finding: Finding) -> State {
        let mut state = faulty(finding);
        assert_eq!(make_call(&mut state), Some(false));
        state.enter_boot("second", at(6_000));
        state
    }

    /// Whether it was the healthy one.
    fn make_call(state: &mut State) -> Option<bool> {
        let call = Call::wanted(state)?;
        call.settle(state);
        Some(call.is_healthy)
    }

    #[test]
    fn each_turn_is_told_once_and_a_recurrence_again() {
        assert_eq!(Call::wanted(&faulty(xid(13, false))), None);
        let mut state = faulty(xid(79, true));
        assert_eq!([make_call(&mut state), make_call(&mut state)], [Some(false), None]);
        state.node.ledger.record(KERNEL_LOG_SOURCE, xid(79, true), "first", at(5_100));
        assert_eq!([make_call(&mut state), make_call(&mut state)], [Some(false), None]);
        state.enter_boot("second", at(6_000));
        assert_eq!([make_call(&mut state), make_call(&mut state)], [Some(true), None]);
    }

    #[test]
    fn a_fault_that_a_reboot_overtook_is_still_told() {
        let mut state = faulty(xid(79, true));
        state.enter_boot("second", at(6_000));
        assert_eq!([(); 3].map(|()| make_call(&mut state)), [Some(false), Some(true), None]);
    }

    #[test]
    fn a_fault_during_the_healthy_hook_is_not_forgotten() {
        let mut state = rebooted_after(xid(79, true));
        let healthy = Call::wanted(&state).unwrap();
        state.node.ledger.record(KERNEL_LOG_SOURCE, xid(79, true), "second", at(6_001));
        healthy.settle(&mut state);
        assert_eq!(make_call(&mut state), Some(false));
    }

    #[test]
    fn a_source_that_is_starting_or_went_with_the_fault_is_no_health() {
        use SourceState::*;
        for (to, second, is_clean) in [(Starting, 1, false), (Unavailable, 4_900, false), (Unavailable, 1, true)] {
            let mut state = rebooted_after(xid(79, true));
            set_source(&mut state, "nvml", Available, 0);
            set_source(&mut state, "nvml", to, second);
            assert_eq!(Call::wanted(&state).is_some(), is_clean, "{to} at {second}");
        }
    }

    #[test]
    fn a_host_is_healthy_again_once_the_configuration_no_longer_makes_its_fault_fatal() {
        let mut state = faulty(xid(79, true));
        assert_eq!(make_call(&mut state), Some(false));
        let config = sickbay_detect::Config::parse("xids: {79: {action: None}}").unwrap();
        (0..2).for_each(|_| state.reconfigure(&[KERNEL_LOG_SOURCE.into()], &config, at(6_000)));
        assert_eq!([make_call(&mut state), make_call(&mut state)], [Some(true), None]);
    }

    #[test]
    fn a_reboot_does_not_replace_a_part() {
        let needs_person = |finding| Call::wanted(&rebooted_after(finding)).unwrap().needs_person;
        let replace = Finding { action: Action::Replace, ..xid(64, true) };
        assert!(needs_person(replace.clone()));
        assert!(!needs_person(Finding { clears: ClearRule::Recheck, ..replace }) && !needs_person(xid(79, true)));
    }
}
