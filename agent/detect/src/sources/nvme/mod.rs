//! What local NVMe disks say of their own health.

mod device;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeSet,
    io::{self, ErrorKind},
    path::Path,
    time::Duration,
};

use sickbay_api::FaultKind;

use self::device::Page;
use super::{
    kernel_log::{
        dependence::namespaces,
        mounts::{Mounts, Use, with_layers_below},
    },
    setup::Setup,
    sysfs::{Reader, Sysfs, list, text},
};
use crate::{
    node_state::NodeState,
    observation::{NVME_SOURCE, Observation},
    pci::Address,
    survey::Survey,
    verdict::{Detail, INSPECT_LATER, REPLACE},
};

const DEADLINE: Duration = Duration::from_secs(20);
const REDUNDANT_LEVELS: [&str; 5] = ["raid1", "raid4", "raid5", "raid6", "raid10"];
const READ_ONLY: &str = "ReadOnly";

pub struct Nvme {
    setup: Setup,
    /// The addresses of read-only disks that the host needed. That it can no longer mount one does not heal it.
    needed: BTreeSet<String>,
}

impl Nvme {
    pub fn probe(setup: &Setup, state: &NodeState) -> Sysfs<Self> {
        Sysfs::timed(Self::new(setup, state), setup.config.nvme.interval, DEADLINE)
    }

    fn new(setup: &Setup, state: &NodeState) -> Self {
        let needed = state.fatal_findings(NVME_SOURCE).into_iter().filter_map(|finding| finding.pci).collect();
        Self { setup: setup.clone(), needed }
    }

    fn survey(&mut self, health_log: impl Fn(&Path) -> io::Result<Page>) -> Survey {
        let mut survey = Survey::available();
        let mut why_none = "there is no local NVMe disk".to_owned();
        for (name, path) in list(&self.setup.host.path("sys/class/nvme")).unwrap_or_default() {
            // A controller that is reached over a network has no PCI address, and is no part of this node.
            let Some(address) = text(path.join("address")).as_deref().and_then(Address::parse) else { continue };
            let hardware = &self.setup.config.hardware;
            if hardware.ignores(&name) || hardware.ignores(&address.to_string()) {
                continue;
            }
            let device = self.setup.host.path("dev").join(&name);
            match health_log(&device) {
                Ok(page) => self.judge(&page, &name, address, &path, &mut survey),
                Err(error) => {
                    why_none = format!("cannot read the health of {}: {error}", device.display());
                    // A pod's volume may be attached or detached at any moment.
                    if error.kind() != ErrorKind::Unsupported && self.host_needs(&path) {
                        survey.lack(&why_none);
                    }
                }
            }
        }
        if survey.checked.is_empty() && survey.message.is_empty() { Survey::absent(&why_none) } else { survey }
    }

    fn judge(&mut self, page: &Page, name: &str, address: Address, controller: &Path, survey: &mut Survey) {
        let [warning, kelvin_low, kelvin_high, spare, spare_limit, used, ..] = *page;
        let warns = |bit: u8| warning >> bit & 1 == 1;
        // Disks go on working through all but one of these. Some call themselves unreliable as soon as they have taken
        // the writes that their warranty covers.
        let states = [
            (warns(0) || spare < spare_limit, "SpareLow", "an NVMe disk is running out of spare blocks"),
            (warns(1), "Temperature", "an NVMe disk is too hot or too cold"),
            (warns(2), "Unreliable", "an NVMe disk says that its reliability is degraded"),
            (warns(3), READ_ONLY, "an NVMe disk has failed, and takes no more writes"),
            (warns(4), "BackupFailed", "an NVMe disk can no longer save its cache when power fails"),
            (used >= 100, "Worn", "an NVMe disk has used up its rated endurance"),
        ];
        if !warns(3) {
            self.needed.remove(&address.to_string());
        } else if self.host_needs(controller) {
            self.needed.insert(address.to_string());
        }
        for (holds, reason, description) in states {
            survey.check(reason, address);
            if !holds {
                continue;
            }
            let is_fatal = reason == READ_ONLY && self.needed.contains(&address.to_string());
            let [model, serial] = ["model", "serial"].map(|file| text(controller.join(file)).unwrap_or_default());
            let celsius = i32::from(u16::from_le_bytes([kelvin_low, kelvin_high])) - 273;
            let media_errors = page[160..].first_chunk().copied().map_or(0, u128::from_le_bytes);
            let evidence = format!(
                "{name} ({model}, serial {serial}): spare {spare}% with a limit of \
                 {spare_limit}%, {used}% used, {celsius} C, {media_errors} media errors"
            );
            let finding =
                if is_fatal { REPLACE } else { INSPECT_LATER }.condition(FaultKind::Disk, reason, description);
            survey.find(finding.at(address).on(name).shown_by(&evidence));
        }
    }

    /// Whether one of the host's own filesystems is known to rest on the controller's disks. A member of a redundant
    /// array does not count: if the array cannot go on without it, the kernel's log says so.
    fn host_needs(&self, controller: &Path) -> bool {
        let (host, disks) = (&self.setup.host, namespaces(controller));
        let is_its = |name: &str| disks.iter().any(|disk| disk == name);
        let is_covered = list(&host.path("sys/block")).unwrap_or_default().iter().any(|(array, path)| {
            text(path.join("md/level")).is_some_and(|level| REDUNDANT_LEVELS.contains(&level.as_str()))
                && with_layers_below(host, array).iter().any(|member| is_its(member))
        });
        !is_covered && Mounts::read(host).is_some_and(|mounts| mounts.use_of(is_its, |_| false) > Use::None)
    }
}

impl Reader for Nvme {
    fn read(&mut self) -> Observation {
        Observation::Survey(self.survey(device::health_log))
    }
}
