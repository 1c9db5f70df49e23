//! NVMe controllers, block devices and filesystems.

use sickbay_api::{FaultKind, Finding};

use super::{contains_any, failed_probe, starts_with_any, without};
use crate::{text::cut, verdict::*};

/// The reason of a stopped filesystem, which is fatal only if it is the node's own.
pub const FILESYSTEM_STOPPED: &str = "FilesystemStopped";
/// Devices that are no disk of this machine, whatever is mounted from them.
const NOT_LOCAL: [&str; 9] = ["loop", "nbd", "rbd", "drbd", "ublk", "scini", "pxd", "zram", "ram"];

pub fn read(message: &str) -> Option<Finding> {
    (nvme(message).or_else(|| nvme_probe(message)))
        .or_else(|| filesystem(message))
        .or_else(|| journal(message))
        .or_else(|| block(message))
        .or_else(|| raid(message))
}

fn nvme(message: &str) -> Option<Finding> {
    let (controller, text) = cut(message.strip_prefix("nvme ").filter(|it| it.starts_with("nvme"))?, ": ")?;
    let (verdict, reason, description) =
        if starts_with_any(text, &["Removing after probe failure", "Disabling device after reset failure"]) {
            (REBOOT, "ControllerLost", "the kernel gave up on an NVMe controller")
        } else if starts_with_any(text, &["controller is down; will reset", "Device not ready; aborting"]) {
            (NOTE, "ControllerReset", "an NVMe controller stopped answering")
        } else if text.starts_with("I/O ") && text.contains(" timeout") {
            (NOTE, "Timeout", "an NVMe command timed out")
        } else {
            return None;
        };
    Some(verdict.event(FaultKind::Disk, reason, description).on(controller))
}

fn nvme_probe(message: &str) -> Option<Finding> {
    let address = failed_probe(message, "nvme")?;
    Some(REBOOT.event(FaultKind::Disk, "ControllerLost", "the kernel gave up on an NVMe controller").at(address))
}

/// ext4 takes no write once its journal is aborted. The journal is named `DEVICE-INODE`.
fn journal(message: &str) -> Option<Finding> {
    let name = message.strip_prefix("Aborting journal on device ")?.trim_end().trim_end_matches('.');
    Some(stopped(name.strip_suffix("-8").unwrap_or(name), false))
}

fn stopped(device: &str, on_request: bool) -> Finding {
    let verdict = if on_request || starts_with_any(device, &NOT_LOCAL) { NOTE } else { REBOOT };
    verdict.event(FaultKind::Disk, FILESYSTEM_STOPPED, "a filesystem shut down or turned read-only").on(device)
}

fn filesystem(message: &str) -> Option<Finding> {
    let (head, rest) = cut(Some(message).filter(|it| starts_with_any(it, &["EXT4-fs", "XFS", "BTRFS"]))?, " (")?;
    let (device, text) = without(rest, &["device "]).split_once(')')?;
    let device = device.split([' ', ':']).next()?;
    let text = text.trim_start_matches([':', ' ']);
    let has_stopped = match head {
        "EXT4-fs" => starts_with_any(text, &["Remounting filesystem read-only", "shut down requested"]),
        "EXT4-fs error" => text.ends_with("Detected aborted journal"),
        "XFS" => contains_any(text, &["Shutting down filesystem", "Filesystem has been shut down"]),
        "BTRFS info" => text.starts_with("forced readonly"),
        _ => false,
    };
    if has_stopped {
        let on_request =
            contains_any(text, &[" at xfs_fs_goingdown", "User initiated shutdown", "shut down requested"]);
        return Some(stopped(device, on_request));
    }
    // Without the word "device", a process's name could spell all of it.
    let damaged = matches!(head, "EXT4-fs error" | "BTRFS: error" | "BTRFS error" | "BTRFS critical")
        && rest.starts_with("device ")
        || head == "EXT4-fs" && text.starts_with("I/O error while writing superblock")
        || head == "XFS" && starts_with_any(text, &["Corruption ", "Metadata corruption", "Metadata CRC error"]);
    damaged.then(|| NOTE.event(FaultKind::Disk, "FilesystemError", "a filesystem reported an error").on(device))
}

fn block(message: &str) -> Option<Finding> {
    let text = without(message, &["blk_update_request: ", "print_req_error: ", "end_request: "]);
    let rest = ["I/O error, dev ", "critical medium error, dev "].iter().find_map(|it| text.strip_prefix(it))?;
    let (device, _) = rest.split_once(", sector ")?;
    // Empty floppy and optical drives fail every read.
    let noise = starts_with_any(device, &["fd", "sr", "loop"]);
    (!noise).then(|| NOTE.event(FaultKind::Disk, "IOError", "a read or write failed").on(device))
}

/// `md/raid1:md2: TEXT`, with no colon after the level in some messages.
fn raid(message: &str) -> Option<Finding> {
    let (name, text) = message.strip_prefix("md/raid")?.split_once(": ")?;
    let failure = text.strip_prefix("Disk failure on ")?;
    let finding = if failure.contains("failing array") {
        INSPECT.event(FaultKind::Disk, "ArrayFailed", "a RAID array without redundancy lost a disk")
    } else {
        INSPECT_LATER.event(FaultKind::Disk, "ArrayDegraded", "a RAID array lost a disk")
    };
    Some(finding.on(name.trim_start_matches(|it: char| it.is_ascii_digit() || it == ':')))
}
