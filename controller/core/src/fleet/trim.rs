//! What the controller drops from Nodes, reports and history, which are most of its memory. The CLI keeps them whole.

use kube::runtime::watcher::Event;
use sickbay_api::{
    NodeHealth, Quarantine,
    keys::{KERNEL_LOG_SOURCE, NVML_SOURCE},
    node_health::{Device, SourceState},
    quarantine::{Outcome, QuarantineStatus},
};

use super::{Input, sources, store::Update};
use crate::objects::NodeView;

impl Input {
    /// The controller writes neither a report nor a closed session's status, so nothing dropped here is lost.
    pub fn trimmed(mut self) -> Self {
        match &mut self {
            Self::Node(update) => incoming(update).into_iter().for_each(trim_node),
            Self::Health(update) => incoming(update).into_iter().for_each(trim_report),
            Self::Session(update) => incoming(update).into_iter().for_each(trim_closed_session),
            _ => {}
        }
        self
    }
}

fn incoming<K>(update: &mut Update<K>) -> Option<&mut K> {
    match update {
        Update::Watched(Event::Apply(object) | Event::InitApply(object)) | Update::Written(object) => Some(object),
        _ => None,
    }
}

fn trim_node(node: &mut NodeView) {
    node.status.node_info.os_image = Box::default();
    node.status.node_info.kubelet_version = Box::default();
}

/// Keeps the devices and sources that could stand in the way of a release, and what shows that a source is failing.
fn trim_report(health: &mut NodeHealth) {
    health.metadata.owner_references.iter_mut().for_each(Vec::shrink_to_fit);
    let Some(report) = &mut health.status else { return };
    let failing: Vec<_> = sources::failing(report).map(|source| source.name.clone()).collect();
    let is_nvml_failing = failing.iter().any(|name| name == NVML_SOURCE);
    let unread_gpu = report.inventory.iter().find(|it| is_nvml_failing && sources::needs_nvml(it)).cloned();
    let is_suspect = |device: &Device| report.faults.iter().any(|fault| device.is_named_by(&fault.finding));
    // A session records any part that is exchanged while it has the node.
    if health.spec.session.is_none() {
        report.inventory.retain(|it| it.missing_since.is_some() || is_suspect(it) || Some(it) == unread_gpu.as_ref());
    }
    report.evidence.take_if(|evidence| evidence.sequence <= health.spec.acknowledged);
    report.inventory.shrink_to_fit();
    report.sources.retain(|it| {
        it.state == SourceState::Starting
            || it.lost_at.is_some()
            || it.name == KERNEL_LOG_SOURCE
            || failing.contains(&it.name)
    });
    report.sources.shrink_to_fit();
    report.repairs.retain(|support| !support.available);
    report.repairs.shrink_to_fit();
    (report.conditions, report.agent_version, report.ledger) = Default::default();
}

/// Keeps what the cap on repairs, the count of relapses and the tidying of history read.
fn trim_closed_session(session: &mut Quarantine) {
    let is_closed = !session.is_open();
    let Some(status) = session.status.as_mut().filter(|_| is_closed) else { return };
    let QuarantineStatus {
        phase,
        outcome,
        closed_at,
        policy,
        node_uid,
        mut repairs,
        rebooted_itself_at,
        isolation,
        reason,
        relapsed,
        failed_at,
        devices,
        ..
    } = std::mem::take(status);
    // The node may be made again with the session's marks on it.
    let isolation = isolation.filter(|_| outcome == Some(Outcome::NodeDeleted));
    repairs.shrink_to_fit();
    let serials = devices.into_iter().filter_map(|device| device.serial);
    let mut devices: Vec<_> = serials.map(|serial| Device { serial: Some(serial), ..Device::default() }).collect();
    devices.shrink_to_fit();
    *status = QuarantineStatus {
        phase,
        outcome,
        closed_at,
        policy,
        node_uid,
        repairs,
        rebooted_itself_at,
        isolation,
        reason,
        relapsed,
        failed_at,
        devices,
        ..QuarantineStatus::default()
    };
}
