//! What one step of a session reads and cannot change.

use kube::ResourceExt;
use sickbay_api::{Period, policy::Limits};

use super::{
    case::Case,
    kind::Kind,
    plan::{self, Planner},
    stage::Progress,
};
use crate::{
    fleet::Target,
    isolation::{Level, Needs},
    policy::{Policy, UNSELECTED},
    reason::{Reason, Why},
    repair::clients,
    trigger::Assessment,
    validation::clean::{self, Past, Unclean},
};

pub struct Facts<'a> {
    pub target: Target<'a>,
    pub kind: Kind,
    /// Or why it cannot be used.
    pub policy: Result<&'a Policy, Why>,
    /// Empty without a usable policy.
    pub assessment: Assessment<'a>,
}

impl<'a> Facts<'a> {
    pub fn gather(target: Target<'a>, case: &Case) -> Self {
        let policy = target.world.fleet.policy(&case.policy);
        // A threshold that has been met stays met while the session waits or works. But what was only observed must not
        // be acted on weeks later, when the mode changes.
        let keeps_thresholds = !matches!(Reason::of(target.session), Reason::Observing);
        let is_kept = |name: &str| {
            keeps_thresholds && (case.rule_set == name || case.other_rule_sets.iter().any(|it| it == name))
        };
        let assessment = policy.as_ref().map(|policy| Assessment::keeping(target.world, policy, target.node, &is_kept));
        let hint = || format!("Fix the policy, or run `sickbay release {} --now`", target.node.name());
        Self {
            target,
            kind: Kind::of(&target.session.spec),
            assessment: assessment.unwrap_or_default(),
            policy: policy.map_err(|why| why.hint(hint())),
        }
    }

    pub fn usable_policy(&self) -> Option<&'a Policy> {
        self.policy.as_ref().ok().copied()
    }

    /// How long the session may be blocked before it shows as Held.
    pub fn patience(&self) -> Period {
        self.usable_policy().map_or_else(|| Limits::default().wait_timeout, |policy| policy.spec.limits.wait_timeout)
    }

    pub fn planner<'s>(&'s self, policy: &'a Policy, case: &'s Case, progress: &'s Progress) -> Planner<'s, 'a> {
        Planner { target: self.target, policy, assessment: &self.assessment, case, progress }
    }

    pub fn trigger_stands(&self, case: &Case) -> bool {
        plan::trigger_stands(self.target, &self.assessment, case)
    }

    /// What stands in the way of calling the node clean, if anything does.
    pub fn unclean(&self, case: &Case) -> Option<Unclean> {
        let Target { world, session, node, .. } = self.target;
        let since = session.creation_timestamp().map_or(world.now, |time| time.0);
        let gpu = session.scope().and_then(|scope| scope.gpu.as_ref());
        clean::check(world, node, &self.assessment, &Past { faults: &case.faults, since, gpu }).err()
    }

    /// The taints and cordon of every rule set that matches.
    pub fn needs(&self, case: &Case, level: Level, is_resetting_gpus: bool) -> Needs<'a> {
        let policy = self.usable_policy();
        let rules = self.assessment.triggers().into_iter().map(|trigger| trigger.rules());
        let mut marks: Vec<_> = rules.map(|rules| (rules.taint.clone(), rules.cordon.should_cordon)).collect();
        let own = self.kind.own_marks(policy.and_then(|policy| policy.rule_set(&case.rule_set)));
        let (fallback, own_cordon) = own.clone();
        if self.kind != Kind::Fault {
            marks.insert(0, own);
        }
        // A session for one GPU may take its node only after its faults have stopped matching. It needs a cordon all the same.
        let cordon = marks.iter().any(|(_, cordon)| *cordon) || (marks.is_empty() && own_cordon);
        let mut taints: Vec<_> = marks.into_iter().map(|(taint, _)| taint).collect();
        taints.dedup();
        let drain = policy.unwrap_or(&UNSELECTED).drain(&case.rule_set);
        let paused_clients = is_resetting_gpus.then(|| clients::due_to_pause(self.target, drain));
        Needs { policy, taints, fallback, cordon, level, paused_clients }
    }
}
