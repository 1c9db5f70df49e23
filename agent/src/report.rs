//! The status that the agent reports. No I/O.

use jiff::Timestamp;
use sickbay_api::{
    conditions::{Condition, Conditions},
    keys::KERNEL_LOG_SOURCE,
    node_health::{NodeHealthStatus, SourceState},
    text::some_of,
};

use crate::state::State;

pub fn build(
    state: &State,
    observed_generation: i64,
    save_error: Option<&str>,
    previous: &[Condition],
    now: Timestamp,
) -> NodeHealthStatus {
    let ledger = &state.node.ledger;
    let fatal = ledger.faults.iter().filter(|fault| fault.finding.fatal && fault.is_active());
    let fatal: Vec<_> = fatal.map(|fault| fault.finding.to_string()).collect();
    let sees = state.node.sources.iter().any(|it| it.name == KERNEL_LOG_SOURCE && it.state == SourceState::Available);
    let conditions = Conditions::after(previous, now);
    let conditions = match (fatal.is_empty(), sees) {
        (false, _) => conditions.with("Healthy", false, "FatalFault", some_of(&fatal, 1)),
        (true, true) => conditions.with("Healthy", true, "NoFatalFault", ""),
        (true, false) => conditions.unknown("Healthy", "KernelLogUnavailable", "the kernel log cannot be read"),
    };
    let conditions = match save_error {
        None => conditions.with("StateSaved", true, "Saved", ""),
        Some(error) => conditions.with("StateSaved", false, "SaveFailed", error),
    };
    NodeHealthStatus {
        observed_generation,
        conditions: conditions.build(),
        agent_version: env!("CARGO_PKG_VERSION").into(),
        reported_at: Some(now),
        // It follows from the spec.
        heartbeat: None,
        boot_id: state.node.boot_id.clone(),
        ledger: ledger.id.clone(),
        last_sequence: ledger.last_sequence,
        acknowledged: ledger.acknowledged,
        faults: ledger.faults.clone(),
        dropped_faults: ledger.dropped,
        sources: state.node.sources.clone(),
        inventory: state.node.hardware.devices.clone(),
        counts: state.node.hardware_counts(),
        last_reboot: state.node.last_reboot.clone(),
        order: state.order.as_ref().map(|order| order.progress.clone()),
        order_is_stale: state.order.as_ref().is_some_and(|order| order.is_stale),
        order_needs_node: state.order.as_ref().is_some_and(|order| order.needs_node),
        order_fallback: state.order.as_ref().map(|order| order.fallback.clone()).unwrap_or_default(),
        // They are not part of the state, since each process checks for itself.
        repairs: Vec::new(),
        // It has a file of its own.
        evidence: None,
    }
}

#[cfg(test)]
mod tests {
    use sickbay_detect::Observation;

    use super::*;
    use crate::testing::{at, xid};

    #[test]
    fn a_node_is_healthy_only_while_the_agent_sees_and_finds_nothing_fatal() {
        let healthy = |state: &State| build(state, 1, None, &[], at(1)).conditions.remove(0).status;
        let mut state = State::default();
        assert_eq!(healthy(&state), "Unknown");
        let available = Observation::Availability { state: SourceState::Available, message: String::new() };
        state.node.observe(KERNEL_LOG_SOURCE, available, at(1));
        state.node.ledger.record(KERNEL_LOG_SOURCE, xid(13, false), "boot", at(1));
        assert_eq!(healthy(&state), "True");
        state.node.ledger.record(KERNEL_LOG_SOURCE, xid(79, true), "boot", at(1));
        assert_eq!(healthy(&state), "False");
    }
}
