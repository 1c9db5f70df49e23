//! Recognising faults in kernel messages. No I/O.
//!
//! Workloads choose their process names, and the kernel prints those in many messages, sometimes first. So every
//! wording is anchored at the start of its message and is longer than a name can be.

mod accelerator;
mod amdgpu;
mod disk;
mod firmware;
mod lockup;
mod machine_check;
mod memory;
mod nic;
pub mod nvidia;
mod pcie;
pub mod record;
mod recovery;
mod remembered;
mod sighting;
mod site;
#[cfg(test)]
mod tests;
mod time;
mod wedge;

use std::{sync::Arc, time::Duration};

use sickbay_api::{FaultKind, Finding};

use self::pcie::Owners;
pub use self::{
    machine_check::LEFT_OVER_UNTIL,
    recovery::RECOVERY_DEADLINE,
    sighting::{Sighting, Stakes},
    time::Time,
};
use crate::{config::Config, pci::Address, text::cut, verdict::Detail};

/// A longer line is cut here. The kernel's own records are shorter, escapes included.
pub const MAX_LINE_BYTES: usize = 8192;
const MAX_NAME_CHARACTERS: usize = 15;

/// Every built-in message contains one of these, so `scan` can skip all other lines of a large log.
///
/// `Linux version` is no fault, but tells a saved log when its boot began. Some keywords are parts of words, so that
/// `eset` and `meout` match whatever the case of the first letter, and the list stays within the search's limit of 64.
///
/// The list is tuned for aho-corasick's SIMD search. A keyword shorter than four bytes makes that three times slower.
/// The search deals the keywords into buckets by their position (sixteen with AVX2, otherwise eight), and checks a bucket
/// whenever the text matches a mix of its keywords' first four bytes. In this order few such mixes occur in logs, which
/// halves the time. So add new keywords at the end.
pub const KEYWORDS: &[&str] = &[
    "mlx5_core",
    "USB d",
    "COMRESET",
    "NETDEV WATCHDOG",
    "inaccessible",
    "BTRFS",
    "wedged",
    " SMP",
    "csi host",
    "ming out",
    "INFO: rcu_",
    "EXT4-fs",
    "Emask",
    "Hardware Error",
    "above threshold",
    "BUG at ",
    "nvme nvme",
    "XFS (",
    "slow to",
    "AER:",
    "class 0x02",
    "bnxt_en",
    "PCIe Bus Error",
    "Memory failure",
    "linear",
    "MCE 0x",
    "Aborting journal",
    "Kernel panic",
    "DPC:",
    "x hang",
    "amdgpu",
    "recover",
    "n't completed",
    "eset",
    "sas_cm",
    "sk abort",
    "Uncorrected hardware",
    "raid",
    "meout",
    " SCSI ",
    "Linux version",
    "EDAC MC",
    "Oops",
    "NVRM",
    "Unable to handle",
    ": probe ",
    "med out",
    "BUG:",
    "pciehp",
    "Xid (",
    "uas_",
    "NEURON_HW_ERR",
    "ffline",
    "virtio_blk",
    "general protection",
    "INFO: task",
    ", dev ",
    "etected",
    "LOCKUP",
    "-uvm",
];

/// Reads one log's messages in order.
pub struct Recogniser {
    config: Arc<Config>,
    nvidia: nvidia::Driver,
    switches: nvidia::Switches,
    firmware: firmware::Report,
    memory: memory::Errors,
    pcie: pcie::Errors,
    amdgpu: amdgpu::Gpus,
    nics: nic::Adapters,
    disks: disk::Disks,
    wedge: wedge::Wedge,
    site: site::Rates,
    /// The time of the last message.
    latest: Time,
}

impl Recogniser {
    pub fn new(config: Arc<Config>) -> Self {
        Self {
            config,
            nvidia: Default::default(),
            switches: Default::default(),
            firmware: Default::default(),
            memory: Default::default(),
            pcie: Default::default(),
            amdgpu: Default::default(),
            nics: Default::default(),
            disks: Default::default(),
            wedge: Default::default(),
            site: Default::default(),
            latest: Default::default(),
        }
    }

    pub fn read(&mut self, message: &str, time: Time) -> Vec<Sighting> {
        self.read_late(message, time, Duration::ZERO)
    }

    /// For a message that was logged `age` ago. A pattern's rate is measured up to now, so an old burst shows nothing.
    pub fn read_late(&mut self, message: &str, time: Time, age: Duration) -> Vec<Sighting> {
        let mut seen = self.site.read(&self.config.patterns, message, time, age);
        if starts_with_process_name(message) && !lockup::is_hung_task(message) {
            return seen;
        }
        if is_first_of_boot(message) {
            seen.extend(self.enter_boot());
        }
        self.latest = time;
        if let Some(reported) = self.firmware.read(message) {
            self.pcie.follow_report(&reported, &Owners { disks: &self.disks, nics: &self.nics });
            seen.push(reported);
        }
        let device = DeviceMessage::parse(message);
        let first_own = seen.len();
        if let Some(sighting) = self.built_in(message, device.as_ref(), time) {
            seen.push(Sighting { finding: overridden(&self.config, sighting.finding).shown_by(message), ..sighting });
        }
        if let Some(wedged) = self.wedge.read(message, seen.get(first_own).map(|it| &it.finding), time, age) {
            seen.push(wedged.into());
        }
        let owners = Owners { disks: &self.disks, nics: &self.nics };
        for outcome in self.pcie.follow_recovery(message, device.as_ref(), time, &owners) {
            seen.push(outcome.shown_by(message));
        }
        seen
    }

    /// Whether a report of several messages is unfinished.
    pub fn is_waiting(&self) -> bool {
        self.firmware.is_waiting()
    }

    /// What an unfinished report showed. Call when no more of it is coming.
    pub fn finish_report(&mut self) -> Option<Sighting> {
        self.firmware.finish()
    }

    /// Whether the kernel has yet to say that a device recovered from an error.
    pub fn awaits_recovery(&self) -> bool {
        self.pcie.awaits_recovery() || !self.amdgpu.stuck.is_empty()
    }

    /// How long after the last message a GPU's reset may still end, if a recovery waits for one.
    pub fn reset_time_left(&self) -> Option<Duration> {
        self.amdgpu.stuck.reset_time_left(self.latest)
    }

    /// The faults that the end of the log decides: an unfinished report, and recoveries that never ended.
    pub fn finish(&mut self) -> Vec<Sighting> {
        self.amdgpu.stuck.excuse_running_reset(self.latest);
        self.give_up()
    }

    /// As [`Self::finish`], where the time for every recovery is known to be over.
    pub fn give_up(&mut self) -> Vec<Sighting> {
        self.finish_report().into_iter().chain(self.pcie.give_up()).chain(self.amdgpu.stuck.give_up()).collect()
    }

    /// A saved log may go on into another boot, in which names and addresses stand for other devices.
    fn enter_boot(&mut self) -> Vec<Sighting> {
        let unfinished = self.give_up();
        (self.pcie, self.amdgpu, self.nics, self.disks, self.wedge) = Default::default();
        unfinished
    }

    fn built_in(&mut self, message: &str, device: Option<&DeviceMessage>, time: Time) -> Option<Sighting> {
        (self.nvidia.read(message))
            .or_else(|| self.switches.read(message))
            .or_else(|| self.pcie.read(message, device?, &Owners { disks: &self.disks, nics: &self.nics }))
            .or_else(|| self.amdgpu.read(message, device, time))
            .or_else(|| self.nics.read(message, device, time))
            .or_else(|| self.memory.read(message))
            .or_else(|| machine_check::read(message, time).map(Sighting::from))
            .or_else(|| self.disks.read(message, device, time))
            .or_else(|| accelerator::read(message, device).map(Sighting::from))
            .or_else(|| lockup::read(message).map(Sighting::from))
    }
}

fn is_first_of_boot(message: &str) -> bool {
    message.strip_prefix("Linux version ").and_then(split_number).is_some_and(|(_, rest)| rest.starts_with('.'))
}

/// The finding with the site's verdict for its code, if there is one.
pub fn overridden(config: &Config, finding: Finding) -> Finding {
    let table = match finding.kind {
        FaultKind::Xid => &config.xids,
        FaultKind::Sxid => &config.sxids,
        _ => return finding,
    };
    let Some(rule) = finding.code.and_then(|code| table.get(&code)) else { return finding };
    let description = rule.description.as_ref().unwrap_or(&finding.description);
    let judged = rule.verdict.event(finding.kind, &finding.reason, description);
    Finding { code: finding.code, pci: finding.pci, device: finding.device, ..judged }
}

/// `DRIVER ADDRESS: TEXT`, as the kernel logs for a PCI device.
struct DeviceMessage<'a> {
    driver: &'a str,
    address: Address,
    /// A network interface's name follows the address.
    has_interface: bool,
    text: &'a str,
}

impl<'a> DeviceMessage<'a> {
    fn parse(message: &'a str) -> Option<Self> {
        // Some kernels name no driver for a device that has none.
        let is_bare = Address::split(message).is_some_and(|(_, rest)| rest.starts_with(": PCIe Bus Error"));
        let (driver, rest) = if is_bare { ("", message) } else { cut(message, " ")? };
        rest.bytes().next().filter(u8::is_ascii_hexdigit)?;
        // A port service or a network interface may be named between the address and the colon.
        // A `[PID]` there means that a process has named itself like an address, and controls the text as well.
        let (name, text) = cut(rest, ": ").filter(|(name, _)| !name.contains('[') && !driver.ends_with(':'))?;
        let address = Address::split(name).map(|(address, _)| address).or_else(|| {
            let (address, _) = name.rsplit_once(':')?;
            Address::parse(address)
        })?;
        Some(Self { driver, address, has_interface: name.contains(' '), text: text.trim_start() })
    }
}

/// `NAME[PID]: segfault ... in FILE` and similar lines, where the workload chooses both the start and a long tail.
fn starts_with_process_name(message: &str) -> bool {
    let after_pid = |rest: &str, open: &str, close: &str| {
        rest.strip_prefix(open).and_then(split_number).is_some_and(|(_, rest)| rest.starts_with(close))
    };
    let ends = message.char_indices().take(MAX_NAME_CHARACTERS + 1).filter(|(_, it)| matches!(it, '[' | ' '));
    ends.map(|(at, _)| &message[at..]).any(|rest| {
        after_pid(rest, "[", "]") || after_pid(rest, " (", "): ") || rest.starts_with(" invoked oom-killer")
    })
}

/// The kernel's own line for a device that `driver` did not take, in its older and its newer wording.
#[inline]
fn failed_probe(message: &str, driver: &str) -> Option<Address> {
    let rest = message.strip_prefix(driver)?;
    let (address, rest) = match rest.strip_prefix(": probe of ") {
        Some(older) => Address::split(older)?,
        None => {
            let (address, rest) = Address::split(rest.strip_prefix(' ')?)?;
            (address, rest.strip_prefix(": probe with driver ")?.strip_prefix(driver)?)
        }
    };
    rest.starts_with(" failed").then_some(address)
}

/// The decimal number at the start of `text`, and what follows it.
fn split_number(text: &str) -> Option<(u32, &str)> {
    let (digits, rest) = text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len()));
    Some((digits.parse().ok()?, rest))
}

/// Takes off the `{7}` that numbers the lines of one report.
fn without_report_number(text: &str) -> &str {
    text.strip_prefix('{').and_then(split_number).and_then(|(_, rest)| rest.strip_prefix('}')).unwrap_or(text)
}

/// Takes off each of `prefixes` that is there, in their order.
#[inline]
fn without<'a>(text: &'a str, prefixes: &[&str]) -> &'a str {
    prefixes.iter().fold(text, |text, prefix| text.strip_prefix(prefix).unwrap_or(text))
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(without(text, &["0x"]), 16).ok()
}

#[inline]
fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

fn contains_any(text: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| text.contains(part))
}
