//! The present state of the fans, power supplies, temperatures and voltages.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use sickbay_api::Finding;

use super::{
    bmc::{Bmc, Failure, GET_SENSOR_READING},
    catalogue::{Catalogue, Sensor},
    meaning::*,
};
use crate::{
    config::Config,
    survey::Survey,
    verdict::{Detail, INSPECT_LATER},
};

/// Other controllers' sensors would need requests bridged to them, which can take seconds each.
const BMC_ADDRESS: u8 = 0x20;
const IS_SCANNED: u8 = 0x40;
const IS_UNAVAILABLE: u8 = 0x20;

pub struct Sensors {
    config: Arc<Config>,
    /// The names of those that have been seen out of their fatal state. An unconnected probe, or a chassis that was
    /// built with one supply, shows that state for ever on a healthy node.
    trusted: BTreeSet<String>,
}

impl Sensors {
    /// `fatal` is what earlier runs of the agent found, so that a restart or a reboot does not make a fault milder.
    pub fn new(config: Arc<Config>, fatal: Vec<Finding>) -> Self {
        Self { config, trusted: fatal.into_iter().filter_map(|finding| finding.device).collect() }
    }

    pub fn read(&mut self, bmc: &mut impl Bmc, catalogue: &Catalogue, survey: &mut Survey) -> Result<(), Failure> {
        for (id, sensor) in &catalogue.sensors {
            let is_wanted = is_polled(sensor.sensor_type) && !self.config.hardware.ignores(&sensor.name);
            let Some(reading_type) = sensor.reading_type.filter(|_| is_wanted && id.owner == BMC_ADDRESS) else {
                continue;
            };
            let reading = match bmc.ask_unit(id.lun, GET_SENSOR_READING, &[id.number]) {
                // A catalogue also lists the sensors of parts that are not fitted.
                Err(Failure::Refused(_) | Failure::Garbled) => continue,
                reading => reading?,
            };
            if let [raw, flags, states, ..] = reading[..]
                && flags & (IS_SCANNED | IS_UNAVAILABLE) == IS_SCANNED
            {
                self.judge(sensor, reading_type, raw, states, survey);
            }
        }
        Ok(())
    }

    fn judge(&mut self, sensor: &Sensor, reading_type: u8, raw: u8, states: u8, survey: &mut Survey) {
        let means = |offset| meaning(sensor.sensor_type, reading_type, offset);
        (0..16).filter_map(means).for_each(|possible| survey.check(possible.reason, &sensor.name));
        let found: Vec<_> = offsets(reading_type, states).into_iter().filter_map(means).collect();
        if !found.iter().any(|meaning| meaning.verdict.fatal) {
            self.trusted.insert(sensor.name.clone());
        }
        for Meaning { kind, reason, verdict, description } in found {
            let evidence = match sensor.scale.filter(|_| reading_type == THRESHOLD) {
                Some(scale) => format!("{} reads {}", sensor.name, scale.show(raw)),
                None => format!("{} shows this state, among its state bits {states:#04x}", sensor.name),
            };
            let (verdict, must_last) = match verdict.fatal {
                true if self.trusted.contains(&sensor.name) => (verdict, self.config.ipmi.fatal_after),
                true => (INSPECT_LATER, Duration::ZERO),
                false => (verdict, Duration::ZERO),
            };
            survey
                .suspect(verdict.condition(kind, reason, description).on(&sensor.name).shown_by(&evidence), must_last);
        }
    }
}

/// A reading's state bits, as the offsets that the same states have in the event log.
fn offsets(reading_type: u8, states: u8) -> Vec<u8> {
    let is_set = |bit: u8| states >> bit & 1 == 1;
    if reading_type != THRESHOLD {
        return (0..8).filter(|bit| is_set(*bit)).collect();
    }
    let limits = [(1, BELOW_CRITICAL), (2, BELOW_NON_RECOVERABLE), (4, ABOVE_CRITICAL), (5, ABOVE_NON_RECOVERABLE)];
    limits.into_iter().filter(|(bit, _)| is_set(*bit)).map(|(_, offset)| offset).collect()
}
