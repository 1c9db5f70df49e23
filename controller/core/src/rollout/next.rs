//! Which node of a rollout goes next, and whether it may go yet.

use kube::ResourceExt;
use sickbay_api::{
    NodeRollout,
    rollout::{Place, RolloutPhase},
};

use super::{Rollout, turn};
use crate::{
    fleet::{Fleet, RECONNECTION},
    objects::{NodeView, labels::selects},
    policy::window::{self, Opening},
    session::share_for_rollouts,
};

/// It bounds the size of the status.
const MAX_ACTIVE: usize = 500;

/// The rollout's nodes, in order. One that has joined since the rollout was made is not what its author meant.
pub fn places(fleet: &Fleet, rollout: &NodeRollout) -> Vec<Place> {
    let (spec, made_at) = (&rollout.spec, rollout.creation_timestamp());
    let was_there = |node: &NodeView| made_at.is_none() || node.creation_timestamp() <= made_at;
    let nodes = fleet.nodes.all().filter(|node| selects(&spec.node_selector, node.labels()) && was_there(node));
    let group = |node: &NodeView| spec.group_by.as_ref().and_then(|key| node.label(key)).unwrap_or_default().into();
    let mut places: Vec<_> = nodes.map(|node| Place { group: group(node), node: node.name().into() }).collect();
    places.sort();
    places
}

impl Rollout<'_> {
    /// Begins as many nodes as may go, and says what keeps the next one waiting.
    pub(super) fn begin_turns(&mut self) -> Option<String> {
        let (world, mut places) = (self.world, places(self.world.fleet, self.object));
        if self.object.status.is_none() {
            self.status.total = places.len().try_into().unwrap_or(u32::MAX);
        }
        places.retain(|place| Some(place) > self.status.reached.as_ref());
        let (mut places, mut obstacle) = (places.into_iter(), None);
        while let Some(place) = places.as_slice().first().filter(|_| self.status.phase == RolloutPhase::Running) {
            let turn = turn::new(self.object, place.clone(), "");
            // A node whose group has been changed can come up a second time.
            if world.fleet.sessions.get(&turn.session).is_some()
                || self.status.active.iter().any(|it| it.place.node == place.node)
            {
                self.status.reached = places.next();
                continue;
            }
            let cause_to_skip = turn::cause_to_skip(world, &turn);
            // While the API server is away every node looks unwell, and would be skipped.
            obstacle = self.obstacle(place).or_else(|| {
                let is_unheard = world.now >= world.fleet.silent_at(&place.node)
                    || world.fleet.nodes.get(&place.node).is_some_and(|node| !node.is_ready());
                (is_unheard && !world.reached(RECONNECTION.after(world.fleet.blind_until)))
                    .then(|| format!("waiting to hear from {}", place.node))
            });
            if obstacle.is_some() {
                break;
            }
            match cause_to_skip {
                Some(cause) => self.skip(&place.node, &cause),
                None => self.status.active.push(turn),
            }
            self.status.reached = places.next();
        }
        self.status.remaining = places.len().try_into().unwrap_or(u32::MAX);
        obstacle
    }

    fn obstacle(&self, place: &Place) -> Option<String> {
        let (world, spec, active) = (self.world, &self.object.spec, &self.status.active);
        let fleet = world.fleet;
        let policy = match fleet.policy(fleet.policy_of(&place.node).unwrap_or_default()) {
            Ok(policy) => policy,
            Err(why) => return Some(why.message),
        };
        let (limits, size) = (&policy.spec.limits, fleet.policy_size(&policy.name));
        // A node that no policy selects is under no limit, so such nodes go one at a time unless the rollout says more.
        let of_policy = share_for_rollouts(limits.max_disrupted.of(size).min(limits.max_quarantined.of(size)));
        let own =
            spec.max_concurrent.map(|most| most.of(self.status.total as usize)).or(policy.name.is_empty().then_some(1));
        let canaries = Some(self.canaries_left() as usize).filter(|left| *left > 0);
        let room = [own, canaries].into_iter().flatten().fold(of_policy.min(MAX_ACTIVE), usize::min);
        if active.len() >= room || active.iter().any(|turn| turn.place.group != place.group) {
            return Some("maxConcurrent or the policy's limits have no room for another node".into());
        }
        if let Some(Err(lack)) = spec.job.as_ref().map(|name| policy.rollout_job(name)) {
            return Some(format!("{} waits: {lack}", place.node));
        }
        if let Some(storm) = fleet.storm(&policy.name).filter(|storm| !world.reached(storm.cools_down_at)) {
            return Some(format!("waiting for a storm of {} to end", storm.cause));
        }
        match window::opening(&policy.windows, world.now) {
            Opening::OpensAt(start) if !spec.ignore_windows && !world.reached(start) => {
                Some(format!("waiting for the next maintenance window, which opens at {start:.0}"))
            }
            Opening::OpensAt(_) | Opening::OpenUntil(_) => None,
        }
    }
}
