//! Sources that look at intervals.

use std::time::Duration;

use super::link::Link;
use crate::observation::Observation;

pub trait Probe: Send + 'static {
    /// Must return in bounded time, whatever the hardware does.
    fn look(&mut self) -> impl Future<Output = Observation> + Send;
    fn interval(&self) -> Duration;
}

/// Looks after every interval, and at once when a new round is asked for.
pub async fn poll(mut probe: impl Probe, mut link: Link) {
    loop {
        let round = link.begin();
        let observation = probe.look().await;
        link.send(observation).await;
        link.finish(round).await;
        let _ = tokio::time::timeout(probe.interval(), link.asked()).await;
    }
}
