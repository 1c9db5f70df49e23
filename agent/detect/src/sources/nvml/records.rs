//! What each GPU last told the probe about itself. A GPU that has fallen off the bus answers nothing, so its last answer
//! is all the evidence that there is.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use sickbay_api::evidence::DeviceEvidence;

use super::reading::Step;
use crate::{clock::now, pci::Address};

#[derive(Clone, Default)]
pub struct Records(Arc<Mutex<BTreeMap<Address, DeviceEvidence>>>);

impl Records {
    /// Takes the child's output.
    pub(super) fn take_in(&self, output: &str) {
        let Ok(mut records) = self.0.lock() else { return };
        for step in output.lines().filter_map(|line| serde_json::from_str(line).ok()) {
            let Step::Recorded(new) = step else { continue };
            let Some(card) = Address::parse(&new.pci).map(Address::card) else { continue };
            let is_same_card = |known: &&DeviceEvidence| new.uuid.is_empty() || new.uuid == known.uuid;
            let lacks_some =
                |known: &DeviceEvidence| known.counters.keys().any(|name| !new.counters.contains_key(name));
            match records.get(&card).filter(is_same_card) {
                Some(_) if new.counters.is_empty() => {}
                // A failing GPU may give only some of its counters. The record stays that of its last whole answer, and
                // what it still gives goes beside that.
                Some(known) if lacks_some(known) => {
                    let mut known = known.clone();
                    known.counters.extend(new.counters);
                    records.insert(card, known);
                }
                _ => drop(records.insert(card, DeviceEvidence { read_at: Some(now()), ..*new })),
            }
        }
    }

    pub fn of(&self, card: Address) -> Option<DeviceEvidence> {
        self.0.lock().ok()?.get(&card).cloned()
    }
}
