//! What a session knows in every stage: its node, its policy, its faults and its repairs.

use jiff::Timestamp;
use sickbay_api::{
    Fault,
    fault::MAX_OCCURRENCES,
    node_health::{Device, NodeHealthStatus},
    policy::Test,
    quarantine::{Attempt, PowerOff, Request, Shown},
    workload::Workloads,
};

use crate::{fleet::Fleet, policy::Policy};

const MAX_FAULTS: usize = 8;
const MAX_DEVICES: usize = 32;
const MAX_ATTEMPTS: usize = 23;
const MAX_FORMER_POLICIES: usize = 8;
const MAX_EVIDENCE: usize = 8;
/// More than any text that an agent of this release writes.
const MAX_TEXT: usize = 512;

#[derive(Clone, Debug, Default)]
pub struct Case {
    /// Empty until the session has seen its node.
    pub node_uid: String,
    /// Empty for maintenance on a node that no policy selects.
    pub policy: String,
    pub former_policies: Vec<String>,
    /// Whether the policy that the session began under had tests for it.
    pub had_tests: bool,
    /// That of the gravest fault so far.
    pub rule_set: String,
    /// The others that have matched, whose tests the node must pass too.
    pub other_rule_sets: Vec<String>,
    /// As first seen. They stand in the way of a release even if the rule sets stop matching them.
    pub faults: Vec<Fault>,
    pub devices: Vec<Device>,
    /// Those that have ended, oldest first.
    pub attempts: Vec<Attempt>,
    /// It can outlast the attempt that made it.
    pub power_off: Option<PowerOff>,
    pub requests: Vec<Request>,
    /// The generation of the spec whose requests have been taken.
    pub requests_taken: i64,
    pub shown: Shown,
    /// When the session found that a reboot which nobody ordered had stood in for its repair.
    pub rebooted_itself_at: Option<Timestamp>,
    /// For a planned reboot: the ID of the agent's latest order that is known not to be this session's.
    pub prior_order: Option<String>,
    /// Whether the session has been held for `repair.relapses`.
    pub has_relapsed: bool,
    /// For a planned reboot: when it first failed.
    pub failed_at: Option<Timestamp>,
    pub workloads: Workloads,
}

impl Case {
    /// If the session's policy has been deleted or renamed, goes over to the one that now selects the node, and returns
    /// the old one's name. From then on it stays with whichever policy selects the node, because the first to do so may
    /// only have filled the moment between the two halves of a rename.
    pub fn replace_missing_policy(&mut self, fleet: &Fleet, node: &str) -> Option<String> {
        let is_missing = !self.policy.is_empty() && fleet.policies.get(&self.policy).is_none();
        let selecting = fleet.policy_of(node).filter(|name| *name != self.policy)?;
        if !is_missing && self.former_policies.is_empty() {
            return None;
        }
        let former = std::mem::replace(&mut self.policy, selecting.into());
        self.former_policies.retain(|name| *name != former);
        push_bounded(&mut self.former_policies, former.clone(), MAX_FORMER_POLICIES);
        Some(former)
    }

    /// The tests of every rule set that has matched.
    pub fn tests<'p>(&self, policy: &'p Policy) -> impl Iterator<Item = &'p Test> {
        let rule_sets = || self.other_rule_sets.iter().chain([&self.rule_set]);
        policy.spec.validation.tests.iter().filter(move |test| rule_sets().any(|rules| policy.calls_for(rules, test)))
    }

    pub fn record_tests(&mut self, policy: &Policy) {
        if self.former_policies.is_empty() {
            let has_tests = self.tests(policy).next().is_some();
            self.had_tests = has_tests;
        }
    }

    pub fn record_faults<'f>(&mut self, faults: impl Iterator<Item = &'f Fault>) {
        for fault in faults.map(bounded) {
            let is_same = |it: &Fault| it.boot_id == fault.boot_id && it.finding.is_same_fault(&fault.finding);
            if self.faults.iter().any(is_same) {
                continue;
            }
            self.faults.push(fault);
            if self.faults.len() > MAX_FAULTS {
                // The latest of the least grave makes room, so a fault that needs a person always shows.
                let gravity = |index: &usize| (self.faults[*index].finding.fatal, self.faults[*index].finding.action);
                let least = (0..self.faults.len()).rev().min_by_key(gravity);
                self.faults.remove(least.unwrap_or_default());
            }
        }
    }

    /// Whether it has any but a drill's made-up fault.
    pub fn has_real_fault(&self) -> bool {
        self.faults.iter().any(|fault| fault.sequence > 0)
    }

    /// Takes in the rule sets that match now, gravest first. With `may_switch`, the session goes over to the gravest,
    /// and this returns the one that it leaves.
    pub fn record_rule_sets(&mut self, matching: &[&str], may_switch: bool) -> Option<String> {
        let gravest = matching.first().filter(|name| may_switch && **name != self.rule_set);
        let earlier = gravest.map(|name| std::mem::replace(&mut self.rule_set, name.to_string()));
        self.other_rule_sets.extend(matching.iter().map(ToString::to_string).chain(earlier.clone()));
        self.other_rule_sets.retain(|name| *name != self.rule_set);
        self.other_rule_sets.sort();
        self.other_rule_sets.dedup();
        earlier
    }

    /// Keeps the devices that the faults name. By the time of a hardware return, the slot may hold another card.
    pub fn record_devices(&mut self, report: &NodeHealthStatus, has_repaired: bool) {
        for device in &report.inventory {
            if !self.faults.iter().any(|fault| device.is_named_by(&fault.finding)) {
                continue;
            }
            let mut device = device.clone();
            let texts = [&mut device.kind, &mut device.pci, &mut device.model].into_iter();
            texts.chain(&mut device.slot).chain(&mut device.uuid).chain(&mut device.serial).for_each(cut);
            let has_room = self.devices.len() < MAX_DEVICES;
            match self.devices.iter_mut().find(|known| known.pci == device.pci) {
                None if has_room => self.devices.push(device),
                // The agent may first hear from the driver a moment after the fault. After a repair it could be
                // hearing of another card.
                Some(known) if known.serial.is_none() && known.uuid.is_none() && !has_repaired => {
                    (known.serial, known.uuid) = (device.serial, device.uuid);
                }
                None | Some(_) => {}
            }
        }
    }

    pub fn record_attempt(&mut self, attempt: Attempt) {
        push_bounded(&mut self.attempts, attempt, MAX_ATTEMPTS);
    }
}

fn push_bounded<T>(list: &mut Vec<T>, item: T, most: usize) {
    list.drain(..(list.len() + 1).saturating_sub(most));
    list.push(item);
}

fn cut(text: &mut String) {
    text.truncate(text.floor_char_boundary(MAX_TEXT));
}

/// A report may be as large as etcd allows, and a session that outgrew that could never be written again.
fn bounded(fault: &Fault) -> Fault {
    let mut fault = fault.clone();
    let finding = &mut fault.finding;
    finding.evidence.truncate(MAX_EVIDENCE);
    fault.occurrences.truncate(MAX_OCCURRENCES);
    let texts = [&mut fault.boot_id, &mut fault.source, &mut finding.reason, &mut finding.description];
    texts.into_iter().chain(&mut finding.pci).chain(&mut finding.device).chain(&mut finding.evidence).for_each(cut);
    fault
}
