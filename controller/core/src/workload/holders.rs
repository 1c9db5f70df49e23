//! Which pods hold which GPU. Under DRA their ResourceClaims say so. Under a device plugin only the kubelet knows, and
//! the agent passes on what it says with each fault.

use std::ops::ControlFlow::Continue;

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{Fault, NodeHealth, Period, quarantine::Gpu, workload::Holder};

use crate::{
    dra::Slices,
    effect::{Call, Flow, PodName, Reply},
    fleet::World,
    names::is_gpu_resource,
    objects::PodView,
    scope::gpu_of,
};

/// A claim keeps its devices for as long as its pod runs.
const CLAIMS_READ_EVERY: Period = Period::seconds(30);
const SLICES_READ_EVERY: Period = Period::seconds(5);

/// A GPU, and what its faults say of its holders.
#[derive(Clone, Debug)]
pub struct FaultyGpu {
    pub gpu: Gpu,
    /// The kubelet's word. `None` where the agent could not get it.
    pub holders: Option<Vec<Holder>>,
    /// The time of its latest fault, on our clock.
    pub struck_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Holding {
    /// The faulty GPU with this address.
    Faulty(String),
    /// It has a GPU, and we cannot tell which.
    Unknown,
    /// Only healthy GPUs, or none.
    Sound,
}

impl FaultyGpu {
    pub fn new<'f>(world: &World, health: &NodeHealth, gpu: Gpu, faults: impl Iterator<Item = &'f Fault>) -> Self {
        let is_own = |it: &&Fault| gpu_of(&it.finding, health.status.as_ref()).is_some_and(|it| it.pci == gpu.pci);
        let own: Vec<_> = faults.filter(is_own).collect();
        let lists = own.iter().filter_map(|fault| fault.holders.clone());
        let holders = lists.reduce(|all, more| [all, more].concat());
        let last_seen = own.iter().map(|fault| fault.last_seen).max();
        let struck_at = last_seen.map_or(Timestamp::MIN, |time| world.fleet.in_our_time(health, time));
        Self { gpu, holders, struck_at }
    }

    pub fn names(&self, pod: &PodView) -> bool {
        self.holders.iter().flatten().any(|holder| is_pod(holder, pod))
    }

    /// Whether a pod that the kubelet did not name is known to have another GPU. One that has come since may have been
    /// given this one.
    fn rules_out(&self, pod: &PodView) -> bool {
        self.holders.is_some() && pod.arrived_at().is_none_or(|time| time <= self.struck_at)
    }
}

/// A session keeps each fault as it first saw it. This gives the agent's latest record instead, while it has one.
pub fn as_reported<'f>(
    health: &'f NodeHealth,
    recorded: impl Iterator<Item = &'f Fault>,
) -> impl Iterator<Item = &'f Fault> {
    recorded.map(|known| {
        let mut reported = health.status.iter().flat_map(|report| &report.faults);
        reported.rfind(|it| it.boot_id == known.boot_id && it.finding.is_same_fault(&known.finding)).unwrap_or(known)
    })
}

pub fn is_pod(holder: &Holder, pod: &PodView) -> bool {
    pod.metadata.namespace.as_ref() == Some(&holder.namespace) && pod.name_any() == holder.name
}

fn has_plugin_gpu(pod: &PodView, gpu_resource: &str) -> bool {
    pod.plugin_devices(|name| is_gpu_resource(name, gpu_resource)) > 0
}

/// Any claim counts, since only its class knows what it is for.
pub fn has_gpu(pod: &PodView, gpu_resource: &str) -> bool {
    pod.claims().next().is_some() || has_plugin_gpu(pod, gpu_resource)
}

/// What each of the pods holds. Nothing is asked of DRA unless one of them has a claim.
pub fn find<'p>(
    world: &World,
    node: &str,
    pods: &[&'p PodView],
    mut faulty: Vec<FaultyGpu>,
    gpu_resource: &str,
) -> Flow<Result<Vec<(&'p PodView, Holding)>, String>> {
    let named = |pod: &&'p PodView| pod.claims().map(|claim| (PodName::of(pod), claim.to_string())).collect::<Vec<_>>();
    let wanted: Vec<_> = pods.iter().flat_map(named).collect();
    let mut claims = Vec::new();
    if !wanted.is_empty() && !faulty.is_empty() {
        // A claim names its devices, and a boot may have given the GPU's old name to a healthy one.
        match Slices::read(world.ask_every(SLICES_READ_EVERY, Slices::call(node))?) {
            Ok(slices) => faulty.iter_mut().for_each(|it| slices.locate(&mut it.gpu)),
            Err(error) => return Continue(Err(error)),
        }
        match world.ask_every(CLAIMS_READ_EVERY, Call::GetClaims(wanted.clone()))? {
            Ok(Reply::Claims(found)) => claims = wanted.iter().map(|(pod, _)| &pod.uid).zip(found).collect(),
            Ok(_) => return Continue(Err("cannot read the pods' ResourceClaims".into())),
            Err(error) => return Continue(Err(format!("cannot read the pods' ResourceClaims: {error}"))),
        }
    }
    let holding = |pod: &PodView| {
        let own = || claims.iter().filter(|(uid, _)| **uid == pod.uid().unwrap_or_default());
        if let Some(held) = faulty.iter().find(|it| it.names(pod) || own().any(|(_, claim)| claim.holds(&it.gpu))) {
            return Holding::Faulty(held.gpu.pci.clone());
        }
        let is_unknown = |it: &FaultyGpu| match has_plugin_gpu(pod, gpu_resource) {
            true => !it.rules_out(pod),
            false => own().next().is_some() && it.gpu.driver.is_none(),
        };
        if faulty.iter().any(is_unknown) { Holding::Unknown } else { Holding::Sound }
    };
    Continue(Ok(pods.iter().map(|pod| (*pod, holding(pod))).collect()))
}
