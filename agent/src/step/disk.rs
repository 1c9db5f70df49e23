//! Whether the state on disk is behind, and when to save it.

use std::time::{Duration, Instant};

use sickbay_detect::Urgency;

/// How long a change that is not urgent may stay unsaved, and the pause after a save that failed.
const SAVE_DELAY: Duration = Duration::from_secs(10);

pub struct Disk {
    unsaved: Urgency,
    last_tried: Instant,
    /// Why the last save failed, if it did.
    pub error: Option<String>,
}

impl Disk {
    pub fn new(now: Instant) -> Self {
        Self { unsaved: Urgency::Nothing, last_tried: now, error: None }
    }

    pub fn changed(&mut self, urgency: Urgency) {
        self.unsaved = self.unsaved.max(urgency);
    }

    /// When to save, or `None` if the disk is up to date.
    pub fn save_due(&self) -> Option<Instant> {
        match self.unsaved {
            Urgency::Nothing => None,
            Urgency::Chronic | Urgency::Routine => Some(self.last_tried + SAVE_DELAY),
            Urgency::Urgent => Some(self.last_tried),
        }
    }

    /// Returns whether this save ended differently from the one before.
    pub fn saved(&mut self, result: Result<(), String>, now: Instant) -> bool {
        self.unsaved = if result.is_ok() { Urgency::Nothing } else { Urgency::Routine };
        self.last_tried = now;
        std::mem::replace(&mut self.error, result.err()) != self.error
    }
}
