//! Giving a test GPUs that its template cannot ask for: one GPU beside running pods, or all of a node's under DRA.

use std::ops::ControlFlow::Continue;

use k8s_openapi::{
    api::core::v1::{PodResourceClaim, PodSpec, ResourceClaim},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::Resource;
use serde_json::{Value, json};
use sickbay_api::{
    keys::{OWN_POD_LABEL, QUARANTINE_TAINT},
    policy::Test,
    quarantine::Gpu,
};

use super::{Request, candidate::Candidate, job::uses_device_plugin};
use crate::{
    dra::{ADDRESS, PARENT_UUID, Published, Slices, UUID},
    effect::{Call, Flow, Reply, object_name},
    names::is_gpu_resource,
    workload::listed,
};

const CLAIM: &str = "gpu";
/// NVIDIA's driver has a class of this name for MIG devices. Whole GPUs have one that is named after their driver.
const MIG_CLASS: &str = "mig.nvidia.com";

/// How a test's pod comes by its GPUs.
pub enum Access {
    /// Through a claim from the ResourceClaimTemplate of this name.
    Claim(String),
    /// A device plugin cannot be asked for a certain GPU. So the pod takes all the free ones, of which there are this many.
    AllFree(u32),
}

impl Access {
    /// Puts this in the place of whatever GPUs the test asks for.
    pub fn grant(&self, pod: &mut PodSpec, gpu_resource: &str) {
        let containers = pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten());
        for resources in containers.filter_map(|container| container.resources.as_mut()) {
            resources.claims = None;
            for amounts in resources.limits.iter_mut().chain(&mut resources.requests) {
                amounts.retain(|name, _| !is_gpu_resource(name, gpu_resource));
            }
        }
        pod.resource_claims = None;
        let Some(first) = pod.containers.first_mut() else { return };
        let resources = first.resources.get_or_insert_default();
        match self {
            Self::Claim(template) => {
                resources.claims = Some(vec![ResourceClaim { name: CLAIM.into(), request: None }]);
                pod.resource_claims = Some(vec![PodResourceClaim {
                    name: CLAIM.into(),
                    resource_claim_template_name: Some(template.clone()),
                    ..PodResourceClaim::default()
                }]);
            }
            Self::AllFree(count) => {
                resources.limits.get_or_insert_default().insert(gpu_resource.into(), Quantity(count.to_string()));
            }
        }
    }
}

impl<'a> Request<'a> {
    /// Makes what the Job named `job` needs to reach its GPUs, or says why it cannot be made yet. `None` leaves the test
    /// with what it asks for.
    pub(super) fn prepare_access(
        &mut self,
        candidate: &Candidate<'a>,
        test: &Test,
        job: &str,
    ) -> Flow<Result<Option<Access>, String>> {
        let (world, node) = (self.world, candidate.node.name());
        let request = match (candidate.gpu, candidate.claims_all_from(test)) {
            (Some(gpu), _) if gpu.driver.is_some() => {
                let slices = self.then(Slices::ask(world, node))?;
                slices.and_then(|slices| request_for_gpu(&slices.find(gpu)).ok_or_else(|| unpublished(gpu)))
            }
            (Some(_), _) if uses_device_plugin(test) => return Continue(self.all_free(candidate)?.map(Some)),
            (None, Some(driver)) => self.then(Slices::ask(world, node))?.and_then(|slices| {
                let version = slices.version().ok_or_else(|| format!("the DRA driver {driver} publishes nothing"))?;
                Ok(versioned(version, json!({"deviceClassName": driver, "allocationMode": "All"})))
            }),
            _ => return Continue(Ok(None)),
        };
        match request {
            Ok((version, request)) => Continue(self.claim(&version, request, job)?.map(Some)),
            Err(lack) => Continue(Err(lack)),
        }
    }

    fn all_free(&mut self, candidate: &Candidate) -> Flow<Result<Access, String>> {
        let (node, resource) = (candidate.node, &candidate.policy.spec.validation.gpu_resource);
        let pods = listed(self.then(self.world.ask(Call::ListPods { node: node.name().into() }))?);
        Continue(pods.map(|pods| {
            let taken = pods.iter().filter(|pod| !pod.is_finished()).map(|it| it.plugin_devices(|it| it == resource));
            Access::AllFree(node.allocatable(resource).saturating_sub(taken.sum()).max(1))
        }))
    }

    fn claim(&mut self, version: &str, request: Value, job: &str) -> Flow<Result<Access, String>> {
        let world = self.world;
        let name = object_name(version, "ResourceClaimTemplate", Some(&world.fleet.settings.namespace), job);
        let template = json!({
            "metadata": {"labels": {OWN_POD_LABEL.0: OWN_POD_LABEL.1}, "ownerReferences": [self.object.owner_ref(&())]},
            "spec": {"spec": {"devices": {"requests": [request]}}},
        });
        if !matches!(self.then(world.ask(Call::Get(name.clone())))?, Ok(Reply::Object(Some(_))))
            && let Err(refusal) = self.then(world.ask(Call::Create(name, template)))?
        {
            return Continue(Err(format!("its ResourceClaimTemplate was refused: {refusal}")));
        }
        Continue(Ok(Access::Claim(job.into())))
    }
}

pub fn unpublished(gpu: &Gpu) -> String {
    format!("the DRA driver {} does not publish GPU {}", gpu.driver.as_deref().unwrap_or_default(), gpu.pci)
}

/// The API version, and a request for the whole GPU or else for all of its MIG devices. It selects by what the driver
/// says of the device, since a name could pass to another GPU.
fn request_for_gpu(found: &[Published]) -> Option<(String, Value)> {
    let whole = found.iter().find(|it| it.device.text(PARENT_UUID).is_none());
    let Published { slice, device } = *whole.or(found.first())?;
    let (key, value) = [PARENT_UUID, UUID, ADDRESS].iter().find_map(|name| device.attribute(name))?;
    let (domain, name) = key.split_once('/').unwrap_or((&slice.spec.driver, key));
    // A JSON string is a CEL string too.
    let [domain, name, value] = [domain, name, value].map(|text| json!(text));
    let attributes = format!("device.attributes[{domain}]");
    let request = json!({
        "deviceClassName": if whole.is_some() { &slice.spec.driver } else { MIG_CLASS },
        "selectors": [{"cel": {"expression": format!("{name} in {attributes} && {attributes}[{name}] == {value}")}}],
        "allocationMode": if whole.is_some() { "ExactCount" } else { "All" },
    });
    Some(versioned(&slice.api_version, request))
}

/// Completes a request for devices, in the shape that this API version has for it.
fn versioned(version: &str, mut request: Value) -> (String, Value) {
    request["tolerations"] = json!([{"key": QUARANTINE_TAINT, "operator": "Exists", "effect": "NoSchedule"}]);
    if !version.ends_with("/v1beta1") {
        request = json!({"exactly": request});
    }
    request["name"] = CLAIM.into();
    (version.into(), request)
}
