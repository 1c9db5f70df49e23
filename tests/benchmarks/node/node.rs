//! The release agent on a directory shaped like an eight-GPU server, reporting to a real API server.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use kube::ResourceExt;
use nix::{sys::stat::Mode, unistd::mkfifo};
use serde_json::json;
use sickbay_api::node_health::{NodeHealthStatus, SourceState};
use sickbay_tests::{
    cluster::{Cluster, sickbay},
    eventually, merge, repository,
    sandbox::Process,
    tools::output,
    yaml,
};

pub const GPUS: [&str; 8] =
    ["0000:1a:00", "0000:1b:00", "0000:3a:00", "0000:3b:00", "0000:5a:00", "0000:5b:00", "0000:7a:00", "0000:7b:00"];
const ADAPTERS: usize = 8;
/// Bridges, and the processors' own functions.
const OTHER_FUNCTIONS: usize = 384;
const MEMORY_CONTROLLERS: usize = 8;
const WORKING_SOURCES: [&str; 5] = ["kernel-log", "pci", "edac", "rdma", "nvml"];

/// With no controller, so that only the agent writes.
pub fn cluster() -> Arc<Cluster> {
    let cluster = Cluster::bare();
    cluster.add_crd(&yaml(&fs::read_to_string(repository().join("deploy/crds/nodehealths.yaml")).unwrap()));
    cluster
}

pub struct Node<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    pub agent: Process,
}

impl<'a> Node<'a> {
    /// Returns once the agent has reported that its sources work.
    pub fn start(cluster: &'a Cluster, name: &'a str, program: &Path) -> Self {
        let root = cluster.sandbox.path(name);
        build_host(&root);
        let mut health = sickbay("NodeHealth", name);
        merge(&mut health, &json!({"spec": {}}));
        cluster.apply(&health);
        let mut command = Command::new(program);
        command.args(["--node-name", name, "--listen", "127.0.0.1:0", "--kubeconfig", cluster.kubeconfig()]);
        command.arg("--host-root").arg(&root).arg("--state-dir").arg(root.join("state"));
        let node = Self { cluster, name, agent: cluster.sandbox.spawn(name, &mut command) };
        eventually("the agent's first report", || {
            node.report(|report| {
                let working = report.sources.iter().filter(|source| source.state == SourceState::Available);
                working.filter(|source| WORKING_SOURCES.contains(&&*source.name)).count() == WORKING_SOURCES.len()
                    && report.inventory.len() == GPUS.len() + ADAPTERS
            })
        });
        node
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.cluster.sandbox.path(self.name).join(relative)
    }

    /// Looks at the last report that a watcher has seen.
    pub fn report<T: Default>(&self, look: impl FnOnce(&NodeHealthStatus) -> T) -> T {
        self.cluster.healths.get(self.name).and_then(|health| health.status.as_ref().map(look)).unwrap_or_default()
    }

    pub fn writes(&self) -> usize {
        self.cluster.healths.versions(|health| health.name_any() == self.name).len()
    }
}

fn build_host(root: &Path) {
    let place = |relative: &str| {
        let path = root.join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    };
    let write = |directory: &str, files: &[(&str, &str)]| {
        files.iter().for_each(|(file, text)| fs::write(place(&format!("{directory}/{file}")), text).unwrap());
    };
    let plug = |address: &str, class, vendor| {
        let port = format!("sys/devices/pci0000:00/0001:{}:00.0", &address[5..7]);
        let device = format!("{port}/{address}");
        write(&device, &[("class", class), ("vendor", vendor), ("device", "0x1021"), ("config", &"\0".repeat(64))]);
        for directory in [&port, &device] {
            write(directory, &[("current_link_width", "16"), ("max_link_width", "16")]);
            write(directory, &[("aer_dev_correctable", "TOTAL_ERR_COR 0"), ("aer_dev_fatal", "TOTAL_ERR_FATAL 0")]);
        }
        symlink(root.join(&device), place(&format!("sys/bus/pci/devices/{address}"))).unwrap();
        device
    };
    for gpu in GPUS {
        plug(&format!("{gpu}.0"), "0x030200", "0x10de");
    }
    for index in 0..ADAPTERS {
        let device = plug(&format!("0000:c{index}:00.0"), "0x020700", "0x15b3");
        symlink("mlx5_core", place(&format!("{device}/driver"))).unwrap();
        let adapter = format!("sys/class/infiniband/mlx5_{index}");
        symlink(root.join(device), place(&format!("{adapter}/device"))).unwrap();
        let port = [("state", "4: ACTIVE"), ("phys_state", "5: LinkUp"), ("counters/link_downed", "0")];
        write(&format!("{adapter}/ports/1"), &port);
    }
    for index in 0..OTHER_FUNCTIONS {
        let address = format!("0000:f{}:{:02x}.{}", index / 256, index / 8 % 32, index % 8);
        write(&format!("sys/bus/pci/devices/{address}"), &[("class", "0x088000"), ("vendor", "0x8086")]);
    }
    for index in 0..MEMORY_CONTROLLERS {
        write(&format!("sys/devices/system/edac/mc/mc{index}"), &[("ce_count", "0"), ("ue_count", "0")]);
    }
    write("proc/sys/kernel/random", &[("boot_id", "00000000-0000-4000-8000-000000000001")]);
    write("sys/module/nvidia", &[("initstate", "live")]);
    mkfifo(&place("dev/kmsg"), Mode::S_IRWXU).unwrap();
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", &format!("-DSETTINGS={:?}", root.join("nvml")), "-o"]);
    output(
        compile.arg(place("usr/lib64/libnvidia-ml.so.1")).arg(repository().join("agent/tests/sources/nvml_stand_in.c")),
    );
}
