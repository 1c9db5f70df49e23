//! Clusters for scenarios that kill the controller or interfere with its requests. A scenario has one to itself while
//! it runs, with a controller of its own, and then leaves it to the next.

use std::{
    sync::{Arc, LazyLock, Mutex, MutexGuard, TryLockError},
    time::Duration,
};

use sickbay_tests::{cluster::Cluster, proxy::Proxy, sandbox::Process, within};

use super::{Scenario, controller_lease};

pub const CONTROLLER_LOG: &str = "sickbay-controller";

/// These scenarios mostly wait, one of them for a whole minute, so on a single cluster they would outlast all the
/// others. A cluster starts only when those before it are taken.
static CLUSTERS: [LazyLock<Mutex<Arc<Cluster>>>; 3] = [const { LazyLock::new(start_cluster) }; 3];

fn start_cluster() -> Mutex<Arc<Cluster>> {
    let cluster = Cluster::start();
    cluster.kill_controller();
    Mutex::new(cluster)
}

fn take_free_cluster() -> Option<MutexGuard<'static, Arc<Cluster>>> {
    CLUSTERS.iter().find_map(|cluster| match cluster.try_lock() {
        Ok(cluster) => Some(cluster),
        // The last scenario on it failed, which need not fail this one.
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    })
}

pub struct Exclusive {
    /// Reaches the cluster through `proxy`.
    pub controller: Option<Process>,
    pub proxy: Proxy,
    pub cluster: MutexGuard<'static, Arc<Cluster>>,
}

impl Exclusive {
    pub fn without_controller() -> Self {
        let cluster =
            within(Duration::from_secs(30 * 60), Duration::from_millis(50), "a free cluster", take_free_cluster);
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
