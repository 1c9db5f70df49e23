//! Which disks are not the node's own, as far as the log tells: removable ones, and those attached to the running
//! node, as a pod's volume is.

use std::time::Duration;

use super::unplugged::Unplugged;
use crate::{
    kernel::{Time, remembered::Remembered, split_number, starts_with_any},
    pci::Address,
    text::cut,
};

/// The node's own disks are there before this much of its boot has passed.
const BOOTED_AFTER: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, PartialEq)]
enum Transport {
    Usb,
    Iscsi,
    Other,
}

#[derive(Default)]
pub struct Attachments {
    scsi_hosts: Remembered<u32, Transport>,
    /// By SCSI or virtio disk, or by NVMe controller.
    is_volume: Remembered<String, bool>,
    is_volume_at: Remembered<Address, bool>,
    pub unplugged: Unplugged,
}

impl Attachments {
    pub fn read(&mut self, message: &str, time: Time) {
        self.unplugged.read(message, time);
        if !starts_with_any(message, &["scsi host", "sd ", "virtio_blk virtio", "nvme nvme"]) {
            return;
        }
        let Some((subject, text)) = cut(message, ": ") else { return };
        let is_late = match time {
            Time::SinceBoot(uptime) => Some(uptime > BOOTED_AFTER),
            _ => None,
        };
        if let Some((host, "")) = subject.strip_prefix("scsi host").and_then(split_number) {
            let transport = match text {
                _ if starts_with_any(text, &["usb-storage", "uas"]) => Transport::Usb,
                _ if text.starts_with("iSCSI") => Transport::Iscsi,
                _ => Transport::Other,
            };
            self.scsi_hosts.set(host, transport);
        } else if let Some((host, _)) = subject.strip_prefix("sd ").and_then(split_number)
            && let Some((disk, sort)) = text.strip_prefix('[').and_then(|it| it.split_once("] Attached SCSI "))
        {
            let transport = self.scsi_hosts.get(&host);
            // Some clouds boot their machines from iSCSI, so the time decides wherever the log has it.
            let is_for_pod = is_late.unwrap_or(transport == Some(Transport::Iscsi));
            let is_removable = transport == Some(Transport::Usb) || sort.starts_with("removable");
            self.is_volume.set(disk.into(), is_for_pod || is_removable);
        } else if let Some((disk, text)) = text.strip_prefix('[').and_then(|it| it.split_once("] ")) {
            if subject.starts_with("virtio_blk ") {
                // A disk is announced with its size. One that grows says `new size` first.
                if split_number(text).is_some() {
                    self.is_volume.set(disk.into(), is_late.unwrap_or(false));
                }
            } else if text.contains(" uas_") {
                // The error handler of USB Attached SCSI names itself.
                self.is_volume.set(disk.into(), true);
            } else if text.starts_with("Synchronizing SCSI cache") {
                self.note_trouble(disk, true, time);
            }
        } else if let Some(controller) = subject.strip_prefix("nvme ") {
            if let Some((address, _)) = text.strip_prefix("pci function ").and_then(Address::split) {
                self.is_volume.set(controller.into(), is_late.unwrap_or(false));
                self.is_volume_at.set(address, is_late.unwrap_or(false));
            } else if text.starts_with("new ctrl: ") {
                // It is reached over a network, and is judged as iSCSI is.
                self.is_volume.set(controller.into(), is_late.unwrap_or(true));
            }
        }
    }

    /// A disk's first trouble shows whether it left with a USB device. Its filesystem may stop much later.
    pub fn note_trouble(&mut self, device: &str, is_removal: bool, time: Time) {
        let disk = without_partition(device);
        if disk.starts_with("sd") && self.is_volume.get(disk).is_none() && self.unplugged.explains(is_removal, time) {
            self.is_volume.set(disk.into(), true);
        }
    }

    /// `device` is a disk, a partition or an NVMe controller.
    pub fn is_volume(&self, device: &str, time: Time) -> bool {
        if let Some((controller, _)) = device.strip_prefix("nvme").and_then(split_number) {
            return self.is_volume.get(&format!("nvme{controller}")).unwrap_or(false);
        }
        let known = self.is_volume.get(without_partition(device));
        known.unwrap_or_else(|| device.starts_with("sd") && self.unplugged.explains(false, time))
    }

    pub fn is_volume_at(&self, address: Address) -> bool {
        self.is_volume_at.get(&address).unwrap_or(false)
    }
}

fn without_partition(device: &str) -> &str {
    device.trim_end_matches(|it: char| it.is_ascii_digit())
}
