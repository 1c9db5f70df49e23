//! The agent's view of its NodeHealth, and when to write to it.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{NodeHealth, Period, node_health::HEARTBEAT};
use sickbay_detect::{Round, Urgency};
use sickbay_runtime::backoff;

use super::event::{Effect, Now, WriteError};

/// How long a mere change of count waits, so that a flood costs few writes.
const ROUTINE_DELAY: Duration = Duration::from_secs(10);
const TIMER_MARGIN: Duration = Duration::from_secs(1);
/// After a conflict the watch should deliver the newer version. If writes fail this often in a row, it has not.
const FAILURES_BEFORE_NEW_WATCH: u32 = 4;

/// A generation of the NodeHealth. A recreated object counts from one again, hence the UID.
#[derive(Clone, PartialEq)]
struct Generation {
    uid: Option<String>,
    number: i64,
}

pub struct Reporter {
    pub health: Option<Arc<NodeHealth>>,
    /// The UID and the version that the watch last delivered.
    watched: Option<(Option<String>, Option<u64>)>,
    /// The latest generation seen. It set off the latest round of reading.
    asked: Option<Generation>,
    round: Round,
    /// The latest generation whose round every source has finished.
    answered: Option<Generation>,
    unsent: Urgency,
    last_sent: Instant,
    /// The time in the report that was last sent.
    last_reported_at: Option<Timestamp>,
    /// How long after that report the next is due, if there is no news.
    quiet_for: Duration,
    is_writing: bool,
    failures: u32,
}

impl Reporter {
    pub fn new(now: Instant) -> Self {
        Self {
            health: None,
            watched: None,
            asked: None,
            round: 0,
            answered: None,
            unsent: Urgency::Nothing,
            last_sent: now,
            last_reported_at: None,
            quiet_for: HEARTBEAT.duration(),
            is_writing: false,
            failures: 0,
        }
    }

    pub fn changed(&mut self, urgency: Urgency) {
        self.unsent = self.unsent.max(urgency);
    }

    pub fn has_unsent_changes(&self) -> bool {
        self.unsent >= Urgency::Routine
    }

    /// The NodeHealth to base a decision on. While a write is in flight there is none, since it is about to change.
    pub fn settled_health(&self) -> Option<&Arc<NodeHealth>> {
        self.health.as_ref().filter(|_| !self.is_writing)
    }

    /// Notes what the watch has delivered, and returns whether it shows that etcd has been rolled back. The watch may lag
    /// behind our own writes, but never behind itself. If the versions have caught up since, the report is still old.
    pub fn note_watched(&mut self, health: &NodeHealth) -> bool {
        let uid = &health.metadata.uid;
        let before = self.watched.replace((uid.clone(), version(health)));
        let has_older_report = |known: &NodeHealth| {
            known.metadata.uid == *uid
                && version(health) >= version(known)
                && reported_at(health) < reported_at(known)
                && reported_at(health) != self.last_reported_at
        };
        before.is_some_and(|(watched_uid, watched)| watched_uid == *uid && version(health) < watched)
            || self.health.as_deref().is_some_and(has_older_report)
    }

    /// After a rollback, versions and generations that we know may come again with another meaning.
    pub fn start_over(&mut self) {
        (self.health, self.asked, self.answered, self.unsent) = (None, None, None, Urgency::Urgent);
        self.failures = 0;
    }

    /// Each new generation has the sources read again, so that the report that echoes it is known to be fresh.
    pub fn take_health(&mut self, health: Option<Arc<NodeHealth>>) -> Option<Effect> {
        // The watch can lag behind the reply to our own write. But if writes are failing, etcd may have been restored
        // from a backup, and then the lower version is the true one.
        if self.failures == 0 && health.as_deref().zip(self.health.as_deref()).is_some_and(is_older) {
            return None;
        }
        self.health = health;
        let metadata = &self.health.as_ref()?.metadata;
        let generation = Generation { uid: metadata.uid.clone(), number: metadata.generation.unwrap_or(0) };
        if self.asked.as_ref() == Some(&generation) {
            return None;
        }
        self.asked = Some(generation);
        self.round += 1;
        Some(Effect::ReadSources(self.round))
    }

    /// The latest round of reading that was asked for.
    pub fn round(&self) -> Round {
        self.round
    }

    pub fn take_round(&mut self, finished: Round) {
        if let Some(generation) = &self.asked
            && finished >= self.round
            && self.answered.as_ref() != Some(generation)
        {
            self.answered = Some(generation.clone());
            self.unsent = Urgency::Urgent;
        }
    }

    pub fn take_reply(&mut self, reply: Result<Arc<NodeHealth>, WriteError>) -> Option<Effect> {
        self.is_writing = false;
        match reply {
            Ok(health) => {
                self.failures = 0;
                // A slow reply must not bring back an object that the watch has since shown deleted or replaced.
                let is_current = self.health.as_ref().is_some_and(|known| known.metadata.uid == health.metadata.uid);
                if is_current { self.take_health(Some(health)) } else { None }
            }
            Err(error) => {
                self.failures = self.failures.saturating_add(1);
                self.unsent = Urgency::Urgent;
                let is_watch_dead =
                    error == WriteError::Conflict && self.failures.is_multiple_of(FAILURES_BEFORE_NEW_WATCH);
                is_watch_dead.then_some(Effect::RestartWatch)
            }
        }
    }

    /// When the next report is due, if one can be sent at all.
    pub fn report_due(&self, has_fatal_fault: bool) -> Option<Instant> {
        // Until the sources have been read, the state may still describe the last boot and look healthier than the
        // node is. Only a fatal fault is worth reporting that early.
        if self.settled_health().is_none() || (self.answered.is_none() && !has_fatal_fault) {
            return None;
        }
        let pause = match self.unsent {
            _ if self.failures > 0 => backoff(self.failures),
            Urgency::Urgent => Duration::ZERO,
            Urgency::Routine => ROUTINE_DELAY,
            Urgency::Chronic => HEARTBEAT.duration(),
            Urgency::Nothing => self.quiet_for,
        };
        Some(self.last_sent + pause)
    }

    /// The generation of `health` for which every source has been read, or 0.
    pub fn observed_generation(&self, health: &NodeHealth) -> i64 {
        self.answered.as_ref().filter(|it| it.uid == health.metadata.uid).map_or(0, |generation| generation.number)
    }

    pub fn sent(&mut self, report: &NodeHealth, now: Now) {
        (self.unsent, self.last_sent, self.is_writing) = (Urgency::Nothing, now.monotonic, true);
        self.last_reported_at = Some(now.wall);
        self.quiet_for = time_to_own_turn(&report.name_any(), report.spec.allowed_heartbeat(), now.wall);
    }
}

/// A whole fleet reports together after an install or an outage, and with a fixed pause it would do so for ever. So each
/// node has its own turn within the interval, which follows from its name. The pause is never longer than the `heartbeat`
/// that was promised, nor shorter than the usual one.
pub(super) fn time_to_own_turn(node: &str, heartbeat: Period, now: Timestamp) -> Duration {
    let turn = BuildHasherDefault::<DefaultHasher>::default().hash_one(node);
    // A timer that fires a moment early must not take the turn that it was set for as the next one.
    let earliest = now.as_duration().unsigned_abs() + TIMER_MARGIN;
    let interval = heartbeat.duration().as_millis().max(1);
    let wait = (u128::from(turn) % interval + interval - earliest.as_millis() % interval) % interval;
    let wait = TIMER_MARGIN + Duration::from_millis(wait.try_into().unwrap_or(u64::MAX));
    wait.min(heartbeat.duration()).max(HEARTBEAT.duration())
}

fn is_older((copy, known): (&NodeHealth, &NodeHealth)) -> bool {
    copy.metadata.uid == known.metadata.uid && version(copy) < version(known)
}

fn version(health: &NodeHealth) -> Option<u64> {
    health.metadata.resource_version.as_ref()?.parse().ok()
}

fn reported_at(health: &NodeHealth) -> Option<Timestamp> {
    health.status.as_ref()?.reported_at
}
