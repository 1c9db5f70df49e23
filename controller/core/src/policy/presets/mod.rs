//! Ready-made tests. A preset only fills in what its test leaves out.
//!
//! Each runs a shell script from this folder, which tells faulty hardware from a trouble of the test's own.

use k8s_openapi::api::core::v1::{
    Container, EmptyDirVolumeSource, EnvVar, PodSpec, PodTemplateSpec, Volume, VolumeMount,
};
use serde_json::json;
use sickbay_api::{
    Period,
    policy::{Preset, Test, Validation},
};

const CONTAINER: &str = "test";
const DCGM_LEVEL: (&str, &str) = ("DCGM_DIAG_RUN", "2");
const SHARED_MEMORY: (&str, &str) = ("shm", "/dev/shm");

struct Recipe {
    /// With its registry, since CRI-O may refuse a short name. Each is published for both amd64 and arm64.
    /// There is none where no image of the program's maker is sure to have it.
    image: Option<&'static str>,
    script: &'static str,
    env: &'static [(&'static str, &'static str)],
    capability: Option<&'static str>,
    /// Whether it needs more shared memory than the 64 MiB that a container gets.
    shares_memory: bool,
}

impl Recipe {
    fn of(preset: Preset) -> Option<Self> {
        Some(match preset {
            Preset::NvidiaSmi => Self {
                image: Some("docker.io/nvidia/cuda:12.8.1-base-ubuntu24.04"),
                script: include_str!("nvidia_smi.sh"),
                // The runtime would refuse the image on a driver older than its CUDA, which nvidia-smi does not use.
                env: &[("NVIDIA_DISABLE_REQUIRE", "true")],
                capability: None,
                shares_memory: false,
            },
            Preset::DcgmDiag => Self {
                image: Some("nvcr.io/nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04"),
                script: include_str!("dcgm_diag.sh"),
                env: &[DCGM_LEVEL],
                capability: Some("SYS_ADMIN"),
                shares_memory: false,
            },
            Preset::Nccl => Self {
                image: Some("nvcr.io/nvidia/pytorch:25.06-py3"),
                script: include_str!("nccl.sh"),
                env: &[],
                capability: None,
                shares_memory: true,
            },
            Preset::NcclTests => Self {
                image: None,
                script: include_str!("nccl_tests.sh"),
                env: &[],
                capability: None,
                shares_memory: true,
            },
            Preset::NvBandwidth => Self {
                image: None,
                script: include_str!("nvbandwidth.sh"),
                env: &[],
                capability: None,
                shares_memory: false,
            },
            Preset::Unknown => return None,
        })
    }

    fn fill_in(&self, test: &mut Test, pod: &mut PodSpec, gpu_resource: &str) {
        let mut container = take_test_container(pod);
        if container.image.is_none() {
            test.image = test.image.take().or(self.image.map(Into::into));
        }
        if test.command.is_empty() && container.command.is_none() {
            // The last word is the script's $0, so that the container's `args` become its arguments.
            let script = [include_str!("common.sh"), self.script].join("\n");
            test.command = vec!["/bin/sh".into(), "-c".into(), script, test.name.clone()];
        }
        // The API server stores `allGPUs: false` in every test that leaves the field out, so that alone cannot mean
        // "no GPUs". It holds where the template asks for GPUs in its own way.
        test.all_gpus |= pod.resource_claims.is_none() && !asks_for_gpus(&container, gpu_resource);
        for (name, value) in self.env {
            let env = container.env.get_or_insert_default();
            if !env.iter().any(|own| own.name == *name) {
                env.insert(0, EnvVar { name: (*name).into(), value: Some((*value).into()), value_from: None });
            }
        }
        if let Some(capability) = self.capability {
            add_capability(&mut container, capability);
        }
        if self.shares_memory {
            add_shared_memory(pod, &mut container);
        }
        pod.containers.insert(0, container);
    }
}

/// Gives each test what its preset and the policy's `runtimeClassName` supply.
pub fn expand(validation: &mut Validation) {
    for test in &mut validation.tests {
        let recipe = test.preset.and_then(Recipe::of);
        let runtime_class = validation.runtime_class_name.as_ref().filter(|_| test.nvsentinel.is_none());
        if recipe.is_none() && runtime_class.is_none() {
            continue;
        }
        // A template that cannot be read is left for the policy's check to report.
        let written = test.pod_template.clone().map(serde_json::from_value::<PodTemplateSpec>).transpose();
        let Ok(mut template) = written.map(Option::unwrap_or_default) else { continue };
        let pod = template.spec.get_or_insert_default();
        pod.runtime_class_name = pod.runtime_class_name.take().or(runtime_class.cloned());
        if let Some(recipe) = recipe {
            recipe.fill_in(test, pod, &validation.gpu_resource);
        }
        test.pod_template = Some(json!(template));
    }
}

/// The names that a preset's script can report. Which of them it does depends on the node, and on DCGM's level.
pub fn measurements(preset: Preset) -> &'static [&'static str] {
    match preset {
        Preset::NvidiaSmi | Preset::Unknown => &[],
        Preset::DcgmDiag => &["host-to-device", "device-to-host", "bidirectional", "gigaflops"],
        Preset::Nccl | Preset::NcclTests => &["bus-bandwidth"],
        Preset::NvBandwidth => &["host-to-device", "device-to-host", "device-to-device"],
    }
}

/// What to say of a test's missing `image`, if its preset supplies none.
pub fn lacking_image(test: &Test) -> Option<&'static str> {
    match test.preset? {
        Preset::NcclTests => {
            Some("is needed: NcclTests has none of its own. Give one with all_reduce_perf on its PATH")
        }
        Preset::NvBandwidth => {
            Some("is needed: NvBandwidth has none of its own. Give one with nvbandwidth on its PATH")
        }
        _ => None,
    }
}

/// What to say of a test's `nodes`, if its preset cannot span that many.
pub fn too_many_nodes(test: &Test) -> Option<&'static str> {
    let needs_launcher = matches!(test.preset?, Preset::NcclTests | Preset::NvBandwidth);
    (needs_launcher && test.nodes > 1).then_some(
        "must be 1: this preset spans nodes only under an MPI launcher, which tests do not have. Use the Nccl preset",
    )
}

/// The time that a test may need on a healthy node, if its timeout is less. The test may be as written, or expanded.
pub fn lacking_time(test: &Test) -> Option<Period> {
    if test.preset != Some(Preset::DcgmDiag) {
        return None;
    }
    let template = test.pod_template.clone().map(serde_json::from_value::<PodTemplateSpec>).transpose().ok()?;
    let container = take_test_container(&mut template.and_then(|it| it.spec).unwrap_or_default());
    let (variable, default) = DCGM_LEVEL;
    // A command of the site's own need not run the level that the variable gives.
    let command = if test.command.is_empty() { container.command.as_ref() } else { Some(&test.command) };
    if command.is_some_and(|words| !words.iter().any(|word| word.contains(variable))) {
        return None;
    }
    let own = container.env.iter().flatten().find(|it| it.name == variable);
    // NVIDIA gives up to 10.5 minutes, 35 minutes and 2.25 hours for 8 GPUs.
    let needed = match own.map_or(Some(default), |it| it.value.as_deref())? {
        "2" | "medium" => Period::minutes(15),
        "3" | "long" => Period::minutes(45),
        "4" | "xlong" => Period::hours(3),
        _ => return None,
    };
    (test.timeout < needed).then_some(needed)
}

/// The container named `test`, or else the first, whatever its name.
fn take_test_container(pod: &mut PodSpec) -> Container {
    let position = pod.containers.iter().position(|container| container.name == CONTAINER).unwrap_or(0);
    let mut container = if pod.containers.is_empty() { Container::default() } else { pod.containers.remove(position) };
    if container.name.is_empty() {
        container.name = CONTAINER.into();
    }
    container
}

/// MIG devices and shared GPUs have names of their own, such as `nvidia.com/mig-1g.10gb` and `nvidia.com/gpu.shared`.
fn asks_for_gpus(container: &Container, gpu_resource: &str) -> bool {
    let is_gpu = |name: &str| [gpu_resource, "nvidia.com/gpu", "nvidia.com/mig-"].iter().any(|it| name.starts_with(it));
    let limits = container.resources.iter().filter_map(|resources| resources.limits.as_ref());
    limits.flatten().any(|(name, _)| is_gpu(name))
}

fn add_capability(container: &mut Container, capability: &str) {
    let capabilities = container.security_context.get_or_insert_default().capabilities.get_or_insert_default();
    if !capabilities.add.iter().chain(&capabilities.drop).flatten().any(|named| named == capability) {
        capabilities.add.get_or_insert_default().push(capability.into());
    }
}

fn add_shared_memory(pod: &mut PodSpec, container: &mut Container) {
    let (name, path) = SHARED_MEMORY;
    let mounts = container.volume_mounts.get_or_insert_default();
    // The API server refuses two mounts at one path, so the template's wins even under another name.
    if !mounts.iter().any(|own| own.name == name || own.mount_path.trim_end_matches('/') == path) {
        mounts.push(VolumeMount { name: name.into(), mount_path: path.into(), ..VolumeMount::default() });
    }
    if !mounts.iter().any(|mount| mount.name == name) {
        return;
    }
    let volumes = pod.volumes.get_or_insert_default();
    if !volumes.iter().any(|own| own.name == name) {
        let empty_dir = Some(EmptyDirVolumeSource::default());
        volumes.push(Volume { name: name.into(), empty_dir, ..Volume::default() });
    }
    for directory in volumes.iter_mut().filter(|it| it.name == name).filter_map(|it| it.empty_dir.as_mut()) {
        directory.medium.get_or_insert_with(|| "Memory".into());
    }
}
