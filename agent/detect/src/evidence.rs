//! Reading the evidence for a hardware return from the host.

use std::time::Duration;

use sickbay_api::{
    Fault,
    evidence::{DeviceEvidence, Evidence, MAX_DEVICES},
    node_health::Device,
};
use tokio::{task::spawn_blocking, time::timeout};

use crate::{
    Address, Host, Setup,
    hardware::GPU,
    sources::{
        kernel_log::excerpt,
        nvml,
        sysfs::{self, pci, text},
    },
};

/// The driver may be what has failed, and a repair waits for the evidence.
const DRIVER_WITHIN: Duration = Duration::from_secs(10);
const FILES_WITHIN: Duration = Duration::from_secs(5);
/// The kernel's files of PCIe errors, the line in each that has its total, and our name for that.
const PCIE_COUNTERS: [(&str, &str, &str); 3] = [
    ("aer_dev_correctable", "TOTAL_ERR_COR", "pcieCorrectable"),
    ("aer_dev_nonfatal", "TOTAL_ERR_NONFATAL", "pcieNonFatal"),
    ("aer_dev_fatal", "TOTAL_ERR_FATAL", "pcieFatal"),
];

/// Adds what needs no answer from a device: the versions and the kernel's log.
pub async fn read_host(setup: &Setup, faults: &[Fault], evidence: &mut Evidence) {
    let lines = faults.iter().filter_map(|fault| fault.finding.evidence.first());
    let (setup, anchors): (_, Vec<_>) = (setup.clone(), lines.filter(|line| !line.is_empty()).cloned().collect());
    let read = spawn_blocking(move || {
        let driver =
            ["nvidia", "amdgpu"].iter().find_map(|it| text(setup.host.path(format!("sys/module/{it}/version"))));
        let log = excerpt::read(&setup, &anchors).unwrap_or_else(|error| format!("The log could not be read: {error}"));
        (text(setup.host.path("proc/sys/kernel/osrelease")).unwrap_or_default(), driver.unwrap_or_default(), log)
    });
    if let Ok(Ok(read)) = timeout(FILES_WITHIN, read).await {
        (evidence.kernel_version, evidence.driver_version, evidence.kernel_log) = read;
    }
}

/// Has the driver asked again. If it does not answer in time, its last answers stand.
pub async fn ask_driver(setup: &Setup) {
    let _ = timeout(DRIVER_WITHIN, nvml::refresh_records(setup)).await;
}

/// The devices that the faults name, or the GPUs if they name none, with what the driver last said of them.
pub fn devices(setup: &Setup, faults: &[Fault], inventory: &[Device]) -> Vec<DeviceEvidence> {
    let is_named = |device: &Device| faults.iter().any(|fault| device.is_named_by(&fault.finding));
    let names_any = inventory.iter().any(is_named);
    let wanted = inventory.iter().filter(|device| if names_any { is_named(device) } else { device.kind == GPU });
    let describe = |device: &Device| {
        let card = Address::parse(&device.pci).map(Address::card).filter(|_| device.kind == GPU);
        let mut record = card.and_then(|card| setup.gpu_records.of(card)).unwrap_or_default();
        let or =
            |told: String, known: Option<&String>| if told.is_empty() { known.cloned().unwrap_or(told) } else { told };
        record.product = or(record.product, Some(&device.model));
        record.serial = or(record.serial, device.serial.as_ref());
        record.uuid = or(record.uuid, device.uuid.as_ref());
        DeviceEvidence { pci: device.pci.clone(), ..record }
    };
    wanted.take(MAX_DEVICES).map(describe).collect()
}

/// Adds what the kernel has on each device. Reading an AMD GPU's files asks the GPU, and so can hang.
pub async fn read_sysfs(setup: &Setup, devices: &mut Vec<DeviceEvidence>) {
    let (host, mut copies) = (setup.host.clone(), devices.clone());
    let read = spawn_blocking(move || {
        copies.iter_mut().for_each(|device| add_sysfs(&host, device));
        copies
    });
    if let Ok(Ok(read)) = timeout(FILES_WITHIN, read).await {
        *devices = read;
    }
}

fn add_sysfs(host: &Host, device: &mut DeviceEvidence) {
    let directory = host.path(pci::DEVICES).join(&device.pci);
    let count =
        |lines: &str, label: &str| lines.lines().find_map(|it| it.strip_prefix(label)?.trim().parse::<u64>().ok());
    for (file, label, name) in PCIE_COUNTERS {
        let total = text(directory.join(file)).and_then(|lines| count(&lines, label));
        device.counters.extend(total.map(|total| (name.into(), total)));
    }
    if let Some(vbios) = text(directory.join("vbios_version")) {
        device.vbios = vbios;
    }
    // amdgpu has a file for each block of the chip. Most are zero, and there is no room for them all.
    for (file, path) in sysfs::list(&directory.join("ras")).unwrap_or_default() {
        let Some((block, lines)) = file.strip_suffix("_err_count").and_then(|block| Some((block, text(path)?))) else {
            continue;
        };
        for (label, name) in [("ue:", "Uncorrected"), ("ce:", "Corrected")] {
            let errors = count(&lines, label).filter(|errors| *errors > 0 || block == "umc");
            device.counters.extend(errors.map(|errors| (format!("{block}{name}"), errors)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn an_amd_gpus_vbios_and_errors_come_from_sysfs() {
        let root = tempfile::tempdir().unwrap();
        let host = Host::new(root.path());
        let directory = host.path(pci::DEVICES).join("0000:0c:00.0");
        fs::create_dir_all(directory.join("ras")).unwrap();
        for (file, text) in [
            ("vbios_version", "113-M3000100-102\n"),
            ("aer_dev_correctable", "RxErr 2\nBadTLP 1\nTOTAL_ERR_COR 3\n"),
            ("ras/umc_err_count", "ue: 1\nce: 0\n"),
            ("ras/gfx_err_count", "ue: 0\nce: 7\n"),
        ] {
            fs::write(directory.join(file), text).unwrap();
        }
        let mut device = DeviceEvidence { pci: "0000:0c:00.0".into(), ..DeviceEvidence::default() };
        add_sysfs(&host, &mut device);
        let counters: Vec<_> = device.counters.iter().map(|(name, count)| format!("{name} {count}")).collect();
        assert_eq!(counters, ["gfxCorrected 7", "pcieCorrectable 3", "umcCorrected 0", "umcUncorrected 1"]);
        assert_eq!(device.vbios, "113-M3000100-102");
    }
}
