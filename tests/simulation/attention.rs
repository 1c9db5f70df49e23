//! Invariant 15: nothing faulty is invisible.

use sickbay_api::keys::QUARANTINE_TAINT;
use sickbay_core::{
    attention::{self, Clock},
    fleet::groups,
    objects::NodeView,
    reason::Reason,
};

use crate::{
    audit::{Verdict, has_taint, require},
    server::open_sessions,
    world::{Site, World},
};

impl World {
    /// For a fleet at rest, in which no session is at work: each has closed, or waits for a person.
    pub fn check_attention(&self, site: &Site, node: &NodeView) -> Verdict {
        let (name, sessions) = (site.machine.name, || open_sessions(&self.server, site.machine.name));
        let is_isolated = sessions().any(|session| session.is_isolating());
        // Without a policy a session's deadlines are hours away, so a paused one is at rest before it has drained its node.
        let is_in_hand = sessions().any(|it| match Reason::of(it) {
            Reason::Paused => it.is_isolating() && !groups::is_for_fault(it),
            reason => reason == Reason::Maintenance,
        });
        // An agent that has lost its state takes its whole log for read, if a report of this boot shows as much.
        let is_faulty = !site.truth.state_was_lost && site.machine.has_fault();
        let record = self.server.healths.get(name).and_then(|health| health.spec.tainted_gpu.as_ref());
        let has_gpu_out = record.is_some_and(|record| record.lifted_at.is_none());
        let is_stranded = !is_isolated && (has_taint(node, QUARANTINE_TAINT) || node.is_marked_held() || has_gpu_out);
        let list = attention::list(&self.controller.fleet, self.now + self.controller.skew, Clock::Ours);
        require(!(is_stranded || (is_faulty && !is_in_hand)) || list.iter().any(|entry| entry.node == name), || {
            format!("15: {name} is faulty or stranded, and is not on the list")
        })
    }
}
