//! A session, as the gates see it.

use crate::{
    fleet::Target,
    policy::Policy,
    reason::Reason,
    session::{case::Case, stage::Blocker},
};

pub struct Applicant<'s, 'a> {
    pub target: Target<'a>,
    pub policy: &'s Policy,
    pub case: &'s Case,
    /// False where a person has opened the session or asked for validation. They have chosen the node and the time, so
    /// the gates that choose those do not apply.
    pub is_automatic: bool,
}

impl Applicant<'_, '_> {
    /// With the policy's usual patience.
    pub fn blocked(&self, reason: Reason, message: impl AsRef<str>) -> Blocker {
        Blocker { why: reason.because(message), patience: self.policy.spec.limits.wait_timeout }
    }
}
