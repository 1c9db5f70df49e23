//! The two events after which what the fleet remembers is worthless: a rollback of etcd, and a step of the clock.
//!
//! The controller recovers from both as it does from a crash, with a new [`Fleet`] and new lists. This says when.

use sickbay_api::quarantine::Phase;

use super::{
    Fleet,
    groups::{OPEN, PREEMPTIBLE},
};

/// Follows etcd's revision, which only a rollback lowers.
#[derive(Debug, Default)]
pub struct Revisions {
    /// The highest that was known when the last reading came in. What the watches have delivered since then may be newer
    /// than the next reading, and so is not held against it.
    floor: u64,
    has_gone_back: bool,
}

impl Fleet {
    pub(super) fn take_revision(&mut self, revision: u64) {
        // Only our own kinds, since Kubernetes' may be kept in another etcd.
        let watched = self.healths.watched_through().max(self.sessions.watched_through());
        self.revisions.has_gone_back |= revision < self.revisions.floor;
        self.revisions.floor = revision.max(watched);
    }

    /// Whether etcd has been rolled back. Nothing more may be decided on this fleet: some of its caches, its answers and
    /// its memory of our own writes are from a future that no longer exists.
    pub fn is_rolled_back(&self) -> bool {
        self.revisions.has_gone_back
            || self.nodes.has_gone_back()
            || self.healths.has_gone_back()
            || self.policies.has_gone_back()
            || self.sessions.has_gone_back()
            || self.requests.has_gone_back()
    }

    /// Whether a drain, a repair, a test or a release is running against a stored deadline, or may be by a write that we
    /// have not seen land. A step of the clock must wait until none is.
    pub fn has_running_deadlines(&self) -> bool {
        let is_timed =
            |phase| matches!(phase, Phase::Draining | Phase::Repairing | Phase::Validating | Phase::Releasing);
        let mut sessions = self.sessions.group(OPEN).chain(self.late_writes.unseen_sessions());
        // Idle tests may never all be over, and one that a step times out is only run again.
        self.requests.count(OPEN) > self.requests.count(PREEMPTIBLE)
            || sessions.any(|session| is_timed(session.phase()))
    }
}
