//! What the agent's report has for a hardware return: the evidence that it kept, and the parts that were exchanged.

use jiff::Timestamp;
use sickbay_api::{
    NodeHealth,
    evidence::Evidence,
    node_health::Device,
    quarantine::{Account, Part, Swap},
    text::printable,
};

const MAX_PARTS: usize = 32;
const MAX_SWAPS: usize = 16;
const MAX_NAME_BYTES: usize = 64;

pub fn take_in(account: &mut Account, health: &NodeHealth, now: Timestamp) {
    let Some(report) = &health.status else { return };
    if let Some(evidence) = report.evidence.as_deref().filter(|evidence| evidence.sequence > health.acknowledged()) {
        keep(&mut account.evidence, evidence.clone().bounded());
    }
    let is_identified = |device: &&Device| device.serial.is_some() || device.uuid.is_some();
    let present: Vec<_> = report.inventory.iter().filter(is_identified).take(MAX_PARTS).map(part).collect();
    for new in &present {
        // A part that is known has not been fitted just now, even if its address has shifted.
        if let Some(known) = account.parts.iter_mut().find(|known| is_same_part(known, new) == Some(true)) {
            known.serial = known.serial.take().or_else(|| new.serial.clone());
            known.uuid = known.uuid.take().or_else(|| new.uuid.clone());
            continue;
        }
        let is_gone = |known: &Part| !present.iter().any(|it| is_same_part(known, it) == Some(true));
        let has_room = account.parts.len() < MAX_PARTS;
        match account.parts.iter_mut().find(|known| is_same_place(known, new) && is_gone(known)) {
            Some(known) if is_same_part(known, new) == Some(false) && account.swaps.len() < MAX_SWAPS => {
                let old = std::mem::replace(known, new.clone());
                account.swaps.push(Swap { noticed_at: now, old, new: new.clone() });
            }
            None if has_room => account.parts.push(new.clone()),
            Some(_) | None => {}
        }
    }
}

/// The first record shows the fault before any repair, so it is the later ones that give way to each other.
fn keep(records: &mut Vec<Evidence>, new: Evidence) {
    match records.iter_mut().find(|known| known.taken_at == new.taken_at) {
        Some(known) => *known = new,
        None => {
            records.truncate(1);
            records.push(new);
        }
    }
}

fn part(device: &Device) -> Part {
    let name = |text: &String| printable(text, MAX_NAME_BYTES);
    Part {
        kind: name(&device.kind),
        pci: name(&device.pci),
        slot: device.slot.as_ref().map(name),
        serial: device.serial.as_ref().map(name),
        uuid: device.uuid.as_ref().map(name),
    }
}

/// `None` if the two have no kind of name in common. The UUID goes first, since the bus and the driver may give one card
/// different serial numbers.
fn is_same_part(one: &Part, other: &Part) -> Option<bool> {
    let names = one.uuid.as_ref().zip(other.uuid.as_ref()).or(one.serial.as_ref().zip(other.serial.as_ref()));
    names.map(|(one, other)| one == other)
}

/// By slot where the firmware names slots, because bus numbers can shift when a card is changed.
fn is_same_place(one: &Part, other: &Part) -> bool {
    let slots = one.slot.as_ref().zip(other.slot.as_ref());
    one.kind == other.kind && slots.map_or(one.pci == other.pci, |(one, other)| one == other)
}
