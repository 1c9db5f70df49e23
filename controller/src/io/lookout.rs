//! Looks at the attention list every so often, for the gauges and the notifications.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use sickbay_core::{
    attention::{self, Clock},
    fleet::Fleet,
    reports::announcer::Announcer,
};

use super::{losses::Meter, metrics::Metrics, notify::Notifier};

/// With thousands of troubled nodes a look takes a while, on the thread that decides. So the rest before the next one
/// is this many times as long.
const REST: u32 = 50;
const LONGEST_REST: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Lookout {
    announcer: Announcer,
    meter: Meter,
    rests_until: Option<Instant>,
}

impl Lookout {
    pub fn look(&mut self, fleet: &Fleet, metrics: &Metrics, notifier: &Notifier, now: Timestamp) {
        let started_at = Instant::now();
        if self.rests_until.is_some_and(|time| started_at < time) {
            return;
        }
        let entries = attention::list(fleet, now, Clock::Ours);
        metrics.show(fleet, &entries, now);
        if !fleet.settings.uninstalling {
            self.announcer.news(fleet, &entries, now).iter().for_each(|news| notifier.tell(news));
        }
        self.rests_until = Some(started_at + started_at.elapsed().saturating_mul(REST).min(LONGEST_REST));
        self.meter.advance(&metrics.losses, fleet, now);
    }
}
