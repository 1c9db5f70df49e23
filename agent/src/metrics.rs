//! The agent's Prometheus metrics.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use sickbay_api::node_health::SourceState;

use crate::state::State;

#[derive(Default)]
pub struct Metrics {
    active_faults: Family<[(&'static str, String); 2], Gauge>,
    source_available: Family<[(&'static str, String); 1], Gauge>,
    pub reports: Counter,
    pub report_failures: Counter,
    pub hook_failures: Counter,
    pub slurm_failures: Counter,
    slurm_stage: Family<[(&'static str, &'static str); 1], Gauge>,
}

impl Metrics {
    pub fn registry(&self) -> Registry {
        let mut registry = Registry::with_prefix("sickbay_agent");
        registry.register("active_faults", "Faults that have not cleared", self.active_faults.clone());
        registry.register("source_available", "Whether a source can be read", self.source_available.clone());
        registry.register("reports", "Reports written", self.reports.clone());
        registry.register("report_failures", "Reports that could not be written", self.report_failures.clone());
        registry.register("hook_failures", "Runs of a site's hook that failed", self.hook_failures.clone());
        registry.register("slurm_failures", "Calls to Slurm that failed", self.slurm_failures.clone());
        registry.register("slurm_stage", "The stage of the node's repair under Slurm", self.slurm_stage.clone());
        registry
    }

    pub fn show(&self, state: &State) {
        self.active_faults.clear();
        for fault in state.node.ledger.faults.iter().filter(|fault| fault.is_active()) {
            let labels = [("kind", fault.finding.kind.to_string()), ("fatal", fault.finding.fatal.to_string())];
            self.active_faults.get_or_create(&labels).inc();
        }
        self.slurm_stage.clear();
        if let Some(repair) = &state.slurm.repair {
            self.slurm_stage.get_or_create(&[("stage", repair.stage.name())]).set(1);
        }
        for source in &state.node.sources {
            let available = source.state == SourceState::Available;
            self.source_available.get_or_create(&[("source", source.name.clone())]).set(available.into());
        }
    }
}
