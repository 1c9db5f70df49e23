//! PCIe errors (AER and containment) and links that go down.

use sickbay_api::{FaultKind, Finding};

use super::{
    DeviceMessage, RECOVERY_DEADLINE, Sighting, Stakes, Time, contains_any, disk::Disks, nic::Adapters,
    recovery::Unrecovered, starts_with_any, without,
};
use crate::{pci::Address, text::cut, verdict::*};

static FATAL: Stakes = Stakes {
    kind: FaultKind::Pcie,
    needed: (REBOOT, "Uncorrected", "a PCIe link had a fatal error"),
    spare: (NOTE, "Uncorrected", "a PCIe link had a fatal error, and the kernel began to recover it"),
};

/// The drivers of accelerators, fabric adapters and disks. The reset that recovers such a device from a fatal error
/// also destroys the state that jobs have in it, so the error is fatal whatever its outcome.
const NEEDED_DRIVERS: [&str; 18] = [
    "nvidia",
    "nvidia-nvswitch",
    "amdgpu",
    "xe",
    "habanalabs",
    "neuron-driver",
    "mlx5_core",
    "mlx4_core",
    "hfi1",
    "efa",
    "nvme",
    "ahci",
    "megaraid_sas",
    "mpt3sas",
    "mpi3mr",
    "smartpqi",
    "hpsa",
    "aacraid",
];

/// What earlier messages showed of whose a device is.
pub struct Owners<'a> {
    pub disks: &'a Disks,
    pub nics: &'a Adapters,
}

impl Owners<'_> {
    /// Whether it is a pod's volume or a virtual function, which the node can lose.
    fn is_spare(&self, address: Address) -> bool {
        self.disks.is_volume_at(address) || self.nics.was_announced_as_virtual(address)
    }

    /// Whether this is a fatal error that may be the node's.
    fn may_hit_node(&self, error: &Sighting) -> bool {
        let address = error.finding.pci.as_deref().and_then(Address::parse);
        error.stakes.is_some() && !address.is_some_and(|address| self.is_spare(address))
    }
}

#[derive(Default)]
pub struct Errors {
    /// An error that a root port announced, and whose details are still to come.
    announced: Option<Finding>,
    unrecovered: Unrecovered,
    /// When those errors had a good outcome. They are kept a little longer, because the kernel recovers each of
    /// several devices in turn, and a later one may yet fail.
    recovered_at: Option<Time>,
}

impl Errors {
    pub fn read(&mut self, message: &str, device: &DeviceMessage, owners: &Owners) -> Option<Sighting> {
        let (mut sighting, is_new) = self.error(device)?;
        let starts_recovery = matches!(sighting.finding.reason.as_str(), "Uncorrected" | "Contained");
        if is_new && starts_recovery {
            self.begin_recovery();
        }
        if owners.may_hit_node(&sighting) {
            let mut fatal = sighting.clone();
            fatal.settle(true);
            if NEEDED_DRIVERS.contains(&device.driver) {
                sighting = fatal;
            } else {
                self.unrecovered.add(fatal.shown_by(message));
            }
        }
        Some(Sighting { count: is_new.into(), ..sighting })
    }

    /// Where the firmware handles errors first, it reports them in its own words, and the kernel then recovers as usual.
    pub fn follow_report(&mut self, reported: &Sighting, owners: &Owners) {
        if reported.finding.kind == FaultKind::Pcie && reported.finding.reason == super::firmware::UNCORRECTED {
            self.begin_recovery();
        }
        if owners.may_hit_node(reported) {
            let mut fatal = reported.clone();
            fatal.settle(true);
            self.unrecovered.add(fatal);
        }
    }

    /// The outcomes that follow are no longer about errors that were recovered earlier.
    fn begin_recovery(&mut self) {
        if self.recovered_at.take().is_some() {
            self.unrecovered.take();
        }
    }

    /// The earlier errors that this message makes fatal. It is logged for the port above the device, so its address
    /// does not tell which error it is about.
    pub fn follow_recovery(
        &mut self,
        message: &str,
        device: Option<&DeviceMessage>,
        time: Time,
        owners: &Owners,
    ) -> Vec<Sighting> {
        if self.recovered_at.take_if(|at| time.since(*at).is_some_and(|passed| passed > RECOVERY_DEADLINE)).is_some() {
            self.unrecovered.take();
        }
        if self.unrecovered.is_empty() {
            return Vec::new();
        }
        let text = device.map_or("", |device| without(device.text, &["AER: "]));
        if starts_with_any(text, &["device recovery successful", "Device recovery successful"]) {
            self.recovered_at = Some(time);
        } else if has_recovery_failed(text) || self.awaits_recovery() && involves_needed_device(message, device, owners)
        {
            return self.unrecovered.take();
        }
        Vec::new()
    }

    pub fn awaits_recovery(&self) -> bool {
        self.recovered_at.is_none() && !self.unrecovered.is_empty()
    }

    pub fn give_up(&mut self) -> Vec<Sighting> {
        if self.awaits_recovery() { self.unrecovered.take() } else { Vec::new() }
    }

    /// Also whether it is a new error, and not the details of the one announced.
    fn error(&mut self, device: &DeviceMessage) -> Option<(Sighting, bool)> {
        let text = without(device.text, &["AER: ", "Multiple "]);
        if let Some(severity) = text.strip_prefix("PCIe Bus Error: severity=") {
            let sighting = by_severity(severity)?.at(device.address);
            let is_new = self.announced.take().as_ref() != Some(&sighting.finding);
            return Some((sighting, is_new));
        }
        let announcement = device.text.starts_with("AER: ").then(|| cut(text, " error ")).flatten();
        if let Some((severity, rest)) = announcement
            && let Some(source) = without(rest, &["message "]).strip_prefix("received")
        {
            // A port that cannot tell the source gives all zeros.
            let source = Address::split(without(source, &[":", " from", " "])).map(|(address, _)| address);
            let source = source.filter(|address| Some(*address) != Address::parse("0000:00:00.0"));
            let sighting = by_severity(severity)?.at(source.unwrap_or(device.address));
            self.announced = Some(sighting.finding.clone());
            return Some((sighting, true));
        }
        if text.starts_with("DPC: ") && text.contains("ERR_FATAL") {
            return Some((FATAL.guess(false).at(device.address), true));
        }
        Some((aftermath(device, text)?.into(), true))
    }
}

fn by_severity(text: &str) -> Option<Sighting> {
    let (reason, description) = if starts_with_any(text, &["Corrected", "Correctable"]) {
        ("Corrected", "a PCIe link corrected an error")
    } else if starts_with_any(text, &["Uncorrected (Non-Fatal)", "Uncorrectable (Non-Fatal)"]) {
        ("Uncorrected", "a PCIe transaction failed")
    } else {
        return starts_with_any(text, &["Uncorrected (Fatal)", "Uncorrectable (Fatal)"]).then(|| FATAL.guess(false));
    };
    Some(NOTE.event(FaultKind::Pcie, reason, description).into())
}

fn has_recovery_failed(text: &str) -> bool {
    starts_with_any(text, &["device recovery failed", "Device recovery failed"])
}

/// When a port or the firmware reports the error, the log shows what it hit only by the drivers that take part in the
/// recovery.
fn involves_needed_device(message: &str, device: Option<&DeviceMessage>, owners: &Owners) -> bool {
    let Some(&DeviceMessage { driver, address, text, .. }) = device else {
        let frozen = message.strip_prefix("nvme ").and_then(|rest| rest.split_once(": frozen state error detected"));
        return frozen.is_some_and(|(name, _)| name.starts_with("nvme") && !owners.disks.is_volume(name));
    };
    let takes_part = match driver {
        _ if without(text, &["AER: "]).starts_with("aer_status: ") => NEEDED_DRIVERS.contains(&driver),
        "mlx5_core" => text.contains("mlx5_pci_err_detected"),
        "amdgpu" => text.contains("PCI error: detected callback"),
        _ => false,
    };
    takes_part && !owners.is_spare(address)
}

fn aftermath(device: &DeviceMessage, text: &str) -> Option<Finding> {
    let is_gpu = device.driver == "nvidia";
    let has_no_callback = without(text, &["c", "C"]).starts_with("an't recover (no error_detected callback)");
    let hotplug = device.driver == "pciehp" || text.starts_with("pciehp: ");
    let inaccessible = starts_with_any(text, &["Unable to change power state", "can't change power state"])
        && text.contains("inaccessible");
    let (verdict, reason, description) = if has_no_callback && is_gpu {
        (REBOOT, "Uncorrected", "the GPU's driver cannot recover from a PCIe error")
    } else if has_recovery_failed(text) {
        (NOTE, "RecoveryFailed", "a device below this port did not recover from a PCIe error")
    } else if text.starts_with("DPC: containment event") {
        (NOTE, "Contained", "a PCIe port took its link down to contain an error")
    } else if hotplug && contains_any(text, &["): Link Down", "): Card not present"]) {
        (NOTE, "LinkDown", "a PCIe slot lost its link")
    } else if inaccessible && device.driver == "amdgpu" {
        return Some(
            REBOOT.event(FaultKind::Amdgpu, "FallenOffBus", "the GPU has fallen off the bus").at(device.address),
        );
    } else if inaccessible && is_gpu {
        return Some(super::nvidia::fallen_off().at(device.address.card()));
    } else {
        return None;
    };
    Some(verdict.event(FaultKind::Pcie, reason, description).at(device.address))
}
