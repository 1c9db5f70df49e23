//! Invariant 14: a request covers only what its author could see.

use kube::ResourceExt;
use sickbay_api::{
    Action, NodeHealth,
    quarantine::{Attempt, Outcome},
};

use crate::{
    audit::{Verdict, require},
    server::open_sessions,
    world::World,
};

impl World {
    /// For a write that has replaced the spec of `before` with that of `new`.
    pub fn audit_acknowledgement(&self, before: &NodeHealth, new: &NodeHealth) -> Verdict {
        let name = new.name_any();
        let truth = &self.sites[self.index_of(&name)].truth;
        let sessions = self.copies.open_or_lost(&self.server, &name);
        let mut releases = sessions.filter_map(|it| it.status.as_ref()?.release.as_ref());
        let is_on_proof = releases.any(|release| release.outcome == Outcome::Recovered);
        let mut repairs = open_sessions(&self.server, &name).flat_map(|it| &it.status).flat_map(|it| &it.repairs);
        let is_replaced = repairs.any(Attempt::has_replaced);
        let boot_id = before.status.as_ref().map(|report| &report.boot_id);
        let dismissed = before.acknowledged() + 1..=new.spec.acknowledged;
        for fault in before.live_faults().filter(|it| it.finding.fatal && dismissed.contains(&it.sequence)) {
            let went_with_old_machine = is_replaced && Some(&fault.boot_id) != boot_id;
            let (sequence, needs_person) =
                (fault.sequence, fault.finding.action > Action::Reboot && !went_with_old_machine);
            // Without its state and its report, the agent numbers its faults from one again.
            let is_renumbered = truth.state_was_lost && truth.health_was_lost;
            require(sequence <= truth.visible || (is_on_proof && !needs_person) || is_renumbered, || {
                format!("14: fault {sequence} of {name} was dismissed, and no person had seen it")
            })?;
        }
        Ok(())
    }
}
