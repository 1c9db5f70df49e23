//! The agent's view of its NodeHealth, and when to write to it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use sickbay_api::{NodeHealth, node_health::HEARTBEAT};
use sickbay_detect::{Round, Urgency};
use sickbay_runtime::backoff;

use super::event::{Effect, WriteError};

/// How long a mere change of count waits, so that a flood costs few writes.
const ROUTINE_DELAY: Duration = Duration::from_secs(10);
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
    /// The latest generation seen, and the round of reading that it set off.
    asked: Option<(Generation, Round)>,
    /// The latest generation whose round every source has finished.
    answered: Option<Generation>,
    unsent: Urgency,
    last_sent: Instant,
    is_writing: bool,
    failures: u32,
}

impl Reporter {
    pub fn new(now: Instant) -> Self {
        let (unsent, last_sent) = (Urgency::Nothing, now);
        Self { health: None, asked: None, answered: None, unsent, last_sent, is_writing: false, failures: 0 }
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
        let round = match &self.asked {
            Some((asked, _)) if *asked == generation => return None,
            Some((_, round)) => round + 1,
            None => 1,
        };
        self.asked = Some((generation, round));
        Some(Effect::ReadSources(round))
    }

    pub fn take_round(&mut self, finished: Round) {
        if let Some((generation, round)) = &self.asked
            && finished >= *round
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
            Urgency::Chronic | Urgency::Nothing => HEARTBEAT.duration(),
        };
        Some(self.last_sent + pause)
    }

    /// The generation of `health` for which every source has been read, or 0.
    pub fn observed_generation(&self, health: &NodeHealth) -> i64 {
        self.answered.as_ref().filter(|it| it.uid == health.metadata.uid).map_or(0, |generation| generation.number)
    }

    pub fn sent(&mut self, now: Instant) {
        (self.unsent, self.last_sent, self.is_writing) = (Urgency::Nothing, now, true);
    }
}

fn is_older((copy, known): (&NodeHealth, &NodeHealth)) -> bool {
    let version = |health: &NodeHealth| health.metadata.resource_version.as_ref()?.parse::<u64>().ok();
    copy.metadata.uid == known.metadata.uid && version(copy) < version(known)
}
