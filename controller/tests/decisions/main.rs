//! Tables on the decision core. A bench applies each decision straight back to the fleet, under a clock of its own.

#![expect(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod bench;
mod drain;
mod exits;
mod faults;
mod gates;
mod handoff;
mod history;
mod ladder;
mod late_writes;
mod outages;
mod people;
mod policies;
mod proof;
mod remediators;
mod rivals;
mod test_runs;
