//! The cluster rig: real etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback, the real
//! Sickbay binaries, and simulated machines. Its interface blocks, so that a scenario reads from top to bottom.

pub mod access;
pub mod bmc;
pub mod cluster;
pub mod control_plane;
pub mod dra;
pub mod figures;
pub mod grpc;
pub mod guest;
pub mod history;
pub mod kubelet;
pub mod machine;
mod machine_gpu;
pub mod metadata;
pub mod pki;
pub mod pod_resources;
pub mod process;
pub mod proxy;
pub mod sandbox;
pub mod tools;

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
    time::{Duration, Instant},
};

pub use json_patch::merge;
use serde_json::Value;
use tokio::runtime::Handle;

/// Generous, since it only bounds how long a failure takes to show.
const PATIENCE: Duration = Duration::from_secs(90);

/// One runtime on a thread of its own, since clusters outlive the tests that share them.
pub static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

/// What a wait can wait for: `true`, or `Some`.
pub trait Arrival {
    type Value;
    fn value(self) -> Option<Self::Value>;
}

impl Arrival for bool {
    type Value = ();
    fn value(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Arrival for Option<T> {
    type Value = T;
    fn value(self) -> Self {
        self
    }
}

#[track_caller]
pub fn eventually<A: Arrival>(what: &str, look: impl FnMut() -> A) -> A::Value {
    within(PATIENCE, Duration::from_millis(20), what, look)
}

#[track_caller]
pub fn within<A: Arrival>(limit: Duration, pause: Duration, what: &str, mut look: impl FnMut() -> A) -> A::Value {
    let start = Instant::now();
    loop {
        if let Some(value) = look().value() {
            return value;
        }
        assert!(start.elapsed() < limit, "gave up waiting for {what}");
        std::thread::sleep(pause);
    }
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A file of the repository, by its path from the root.
pub fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

/// A Sickbay binary from the same build as the running test or demo.
pub fn binary(name: &str) -> PathBuf {
    let running = std::env::current_exe().unwrap();
    let found = running.ancestors().skip(1).take(2).map(|directory| directory.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built: run scripts/test, or cargo test --workspace"))
}

#[track_caller]
pub fn yaml(text: &str) -> Value {
    let options = serde_saphyr::options! { strict_booleans: true };
    serde_saphyr::from_str_with_options(text, options).unwrap_or_else(|error| panic!("{error}"))
}
