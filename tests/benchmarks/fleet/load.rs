//! What a healthy fleet writes all day: each kubelet's status, and each agent's heartbeat.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use sickbay_tests::RUNTIME;
use tokio::task::JoinHandle;

use crate::{
    fleet::{Fleet, HEALTHS, NODES, Raw},
    objects,
};

/// How often a kubelet with no news posts its node's status.
const KUBELET_PERIOD: Duration = Duration::from_secs(300);

/// Runs until it is dropped.
pub struct Load {
    tasks: [JoinHandle<()>; 2],
    kubelet_updates: Arc<AtomicU64>,
    per_second: f64,
    heartbeats: Arc<AtomicU64>,
    started: Instant,
}

impl Load {
    pub fn start(fleet: &Fleet) -> Self {
        let (kubelet_updates, heartbeats) = (Arc::default(), Arc::default());
        let heartbeat = fleet.heartbeat().duration();
        let write = |path, period, patch, count: &Arc<AtomicU64>| {
            RUNTIME.spawn(write_in_turn(fleet.raw(), fleet.nodes, path, period, patch, count.clone()))
        };
        let tasks = [
            write(NODES, KUBELET_PERIOD, || json!({"status": {"conditions": objects::conditions()}}), &kubelet_updates),
            write(HEALTHS, heartbeat, || json!({"status": {"reportedAt": objects::now()}}), &heartbeats),
        ];
        let per_second = [KUBELET_PERIOD, heartbeat].iter().map(|it| fleet.nodes as f64 / it.as_secs_f64()).sum();
        Self { tasks, kubelet_updates, heartbeats, per_second, started: Instant::now() }
    }

    pub fn kubelet_updates(&self) -> u64 {
        self.kubelet_updates.load(Ordering::Relaxed)
    }

    /// A figure that was taken while the load fell behind would flatter Sickbay.
    pub fn assert_kept_up(&self) {
        let written = (self.kubelet_updates() + self.heartbeats.load(Ordering::Relaxed)) as f64;
        let due = self.per_second * self.started.elapsed().as_secs_f64();
        assert!(written > 0.95 * due, "the API server took only {written} of the fleet's {due:.0} writes");
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.tasks.iter().for_each(JoinHandle::abort);
    }
}

/// Writes each node's object once a period, evenly spread.
async fn write_in_turn(
    raw: Raw,
    nodes: usize,
    path: &str,
    period: Duration,
    patch: fn() -> Value,
    count: Arc<AtomicU64>,
) {
    let (start, gap, raw, count) = (Instant::now(), period / nodes as u32, &raw, &count);
    let one = |turn: u32| async move {
        tokio::time::sleep_until((start + gap * turn).into()).await;
        match raw.try_patch(path, &objects::node_name(nodes - 1 - turn as usize % nodes), &patch()).await {
            Ok(_) => _ = count.fetch_add(1, Ordering::Relaxed),
            Err(error) => eprintln!("  a write of the load failed: {error}"),
        }
    };
    stream::iter(0..u32::MAX).for_each_concurrent(32, one).await;
}
