//! The evidence that the agent has, and the order that waits for it. No I/O.

use std::time::{Duration, Instant};

use crate::{
    evidence::{self, Kept, Progress, Request},
    state::State,
};

/// How long an order may wait. A gathering ends by itself well before this unless something in it hangs, and the
/// controller gives an order up if it has not been accepted within 2 minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(75);

#[derive(Default)]
pub struct Gathering {
    pub kept: Option<Box<Kept>>,
    is_running: bool,
    stage: Stage,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Idle,
    UnderWay,
    OrderWaitsUntil(Instant),
    /// It has not ended, and the order goes ahead all the same.
    Overdue,
}

impl Gathering {
    /// Returns whether there is something new to report.
    pub fn take(&mut self, progress: Progress, state: &State) -> bool {
        match progress {
            Progress::Began => {
                self.is_running = true;
                self.stage = if self.stage == Stage::Idle { Stage::UnderWay } else { self.stage };
            }
            Progress::Ended => {
                self.is_running = false;
                // A fault that came meanwhile is gathered next, and an order goes on waiting under its old deadline.
                self.stage = if self.due(state).is_some() { self.stage } else { Stage::Idle };
            }
            Progress::Kept(kept) => {
                self.kept = Some(kept);
                return true;
            }
        }
        false
    }

    pub fn due(&self, state: &State) -> Option<Request> {
        if self.is_running { None } else { evidence::due(state, self.kept.as_deref()) }
    }

    pub fn follow_clock(&mut self, now: Instant) {
        if self.wait_ends().is_some_and(|end| end <= now) {
            self.stage = Stage::Overdue;
        }
    }

    /// Whether an order must wait. It waits before it is accepted, so that it can still be withdrawn meanwhile.
    pub fn holds_back_order(&mut self, now: Instant) -> bool {
        if self.stage == Stage::UnderWay {
            self.stage = Stage::OrderWaitsUntil(now + LONGEST_WAIT);
        }
        self.wait_ends().is_some()
    }

    pub fn is_worth_waiting_for(&self) -> bool {
        matches!(self.stage, Stage::UnderWay | Stage::OrderWaitsUntil(_))
    }

    pub fn wait_ends(&self) -> Option<Instant> {
        if let Stage::OrderWaitsUntil(end) = self.stage { Some(end) } else { None }
    }
}
