//! Tables on the decision core. A bench applies each decision straight back to the fleet, under a clock of its own.

#![expect(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod attention;
mod bench;
mod coverage;
mod degraded;
mod dra;
mod drain;
mod driver_upgrades;
mod edits;
mod exits;
mod faults;
mod gates;
mod gpu_clients;
mod handoff;
mod history;
mod isolation;
mod ladder;
mod late_writes;
mod notices;
mod notifications;
mod one_gpu;
mod outages;
mod people;
mod policies;
mod power;
mod preset_benchmarks;
mod preset_measurements;
mod preset_pods;
mod preset_scripts;
mod proof;
mod queues;
mod remediators;
mod restores;
mod rivals;
mod stages;
mod stored_statuses;
mod suspects;
mod test_runs;
mod unavailable_repairs;
mod upsets;
mod warnings;
mod workloads;
