//! Whose filesystem a device holds: the node's, or only a pod's.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use procfs::process::MountInfo;
use sickbay_api::Finding;

use crate::{
    host::Host,
    kernel::FILESYSTEM_STOPPED,
    sources::sysfs::{link_name, text},
    verdict::NOTE,
};

/// Where the kubelet and the container runtimes mount what belongs to pods, wherever their roots are.
const POD_PLACES: [&str; 6] = [
    "/volumes/kubernetes.io~",
    "/volume-subpaths/",
    "/plugins/kubernetes.io/",
    "/kubelet/plugins/",
    "/kubelet/pods/",
    "/io.containerd.runtime.",
];
const REMEMBERED_FOR: Duration = Duration::from_secs(1);

/// The latest answers. A stopped filesystem can flood the log, and a node's mount table is long.
#[derive(Default)]
pub struct Volumes {
    is_pods: BTreeMap<String, bool>,
    asked_at: Option<Instant>,
}

impl Volumes {
    /// Makes a stopped filesystem's fault harmless if the host's mount table shows that the node does not use it.
    pub fn downgrade_if_only_pods_use(&mut self, host: &Host, finding: &mut Finding) {
        let Some(device) = finding.device.as_ref().filter(|_| finding.fatal && finding.reason == FILESYSTEM_STOPPED)
        else {
            return;
        };
        if self.asked_at.is_none_or(|at| at.elapsed() >= REMEMBERED_FOR) {
            *self = Self { is_pods: BTreeMap::new(), asked_at: Some(Instant::now()) };
        }
        let is_btrfs = finding.evidence.iter().any(|line| line.starts_with("BTRFS"));
        if *self.is_pods.entry(device.clone()).or_insert_with(|| is_only_for_pods(host, device, is_btrfs)) {
            let harmless =
                NOTE.event(finding.kind, "VolumeStopped", "a filesystem that the node itself does not use stopped");
            *finding =
                Finding { device: finding.device.take(), evidence: std::mem::take(&mut finding.evidence), ..harmless };
        }
    }
}

fn is_only_for_pods(host: &Host, device: &str, is_btrfs: bool) -> bool {
    // Process 1's table, because the agent's own is its container's.
    let Ok(table) = std::fs::read(host.path("proc/1/mountinfo")) else { return false };
    let table = String::from_utf8_lossy(&table);
    let mounts: Vec<_> = table.lines().filter_map(|line| MountInfo::from_line(line).ok()).collect();
    let mapped_name = text(host.path("sys/block").join(device).join("dm/name"));
    let holds = |mount: &&MountInfo| {
        let source = mount.mount_source.as_deref().and_then(|source| source.rsplit('/').next());
        source.is_some_and(|source| source == device || Some(source) == mapped_name.as_deref())
            || link_name(host.path("sys/dev/block").join(&mount.majmin)).is_some_and(|name| name == device)
    };
    let is_pods =
        |mount: &MountInfo| POD_PLACES.iter().any(|place| mount.mount_point.to_string_lossy().contains(place));
    // A Btrfs may span disks, of which the table names one, so any of the node's own could be the one that stopped.
    let is_unlisted_btrfs = is_btrfs && !mounts.iter().any(|it| holds(&it));
    let may_hold = |mount: &&MountInfo| holds(mount) || (is_unlisted_btrfs && mount.fs_type == "btrfs");
    !mounts.is_empty() && mounts.iter().filter(may_hold).all(is_pods)
}
