//! A second cluster, for scenarios that kill the controller or interfere with its requests. They take turns on it, and
//! each runs a controller of its own.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use sickbay_tests::{cluster::Cluster, proxy::Proxy, sandbox::Process};

use super::{Scenario, controller_lease};

pub const CONTROLLER_LOG: &str = "sickbay-controller";

static CLUSTER: LazyLock<Mutex<Arc<Cluster>>> = LazyLock::new(|| {
    let cluster = Cluster::start();
    cluster.kill_controller();
    Mutex::new(cluster)
});

pub struct Exclusive {
    /// Reaches the cluster through `proxy`.
    pub controller: Option<Process>,
    pub proxy: Proxy,
    pub cluster: MutexGuard<'static, Arc<Cluster>>,
}

impl Exclusive {
    pub fn without_controller() -> Self {
        let cluster = CLUSTER.lock().unwrap_or_else(PoisonError::into_inner);
        // The last scenario's leader may have died with it.
        cluster.delete(&controller_lease());
        Self { controller: None, proxy: Proxy::start(&cluster), cluster }
    }

    pub fn new() -> Self {
        let mut exclusive = Self::without_controller();
        exclusive.start_controller(&[]);
        exclusive
    }

    /// Kills the running one first, with SIGKILL.
    pub fn start_controller(&mut self, arguments: &[&str]) {
        self.controller = None;
        self.controller = Some(self.cluster.spawn_controller_at(self.proxy.address(), CONTROLLER_LOG, arguments));
    }

    pub fn scenario(&self, name: &str, changes: &str) -> Scenario {
        Scenario::on(self.cluster.clone(), name, changes)
    }
}
