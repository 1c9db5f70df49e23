//! Tells of each entry of the attention list once, if it lasts.
//!
//! A session's own news comes from the change in its status. The entries here have no status of their own, so the
//! controller remembers what it has told. A new leader remembers nothing and tells of them again, which is better than
//! missing what came while there was none.

use std::collections::HashMap;

use jiff::Timestamp;
use sickbay_api::{Period, Quarantine};

use super::notification::{Kind, Notification, is_part_of_storm};
use crate::{
    attention::{Concern, Entry, NoSession},
    fleet::{Fleet, RECONNECTION},
    reason::Reason,
};

/// Long enough for one session to hand its node over to the next.
const SETTLING: Period = Period::seconds(5);
/// Every fault passes through some states on its way to a taint, which in a large burst takes a while.
const WHILE_ISOLATING: Period = Period::minutes(1);
/// An agent that has lost its state, or accepted a change of hardware, counts its ports and links from zero.
const RECOUNTING: Period = Period::minutes(5);
/// A flaky script or agent is one piece of news, not one at each failure.
const FLAPPING: Period = Period::hours(1);
/// The senders' queues are bounded, so news of a whole fleet is spread over several looks.
const MAX_AT_ONCE: usize = 500;

#[derive(Debug, Default)]
pub struct Announcer {
    /// By node, reason and cause.
    seen: HashMap<[String; 3], Seen>,
}

#[derive(Debug)]
struct Seen {
    since: Timestamp,
    /// Unless it is on the list again by then.
    forget_after: Timestamp,
    is_told: bool,
}

impl Announcer {
    /// Takes in the whole list as it is now.
    pub fn news(&mut self, fleet: &Fleet, entries: &[Entry], now: Timestamp) -> Vec<Notification> {
        let mut news = Vec::new();
        for (entry, kind) in entries.iter().filter_map(|entry| Some((entry, kind_of(fleet, entry, now)?))) {
            let key = [entry.node.into(), entry.concern.reason().into(), entry.cause.clone()];
            let seen = self.seen.entry(key).or_insert(Seen { since: now, forget_after: now, is_told: false });
            // The clock may have been set back since.
            seen.since = seen.since.min(now);
            if !seen.is_told && news.len() < MAX_AT_ONCE && now >= patience(&entry.concern).after(seen.since) {
                seen.is_told = true;
                news.push(Notification::of_entry(kind, entry, now));
            }
            seen.forget_after = if seen.is_told && entry.concern.is_blindness() { FLAPPING.after(now) } else { now };
        }
        self.seen.retain(|_, seen| seen.forget_after >= now);
        news
    }
}

/// `None` if it is no news, or is told in another way.
fn kind_of(fleet: &Fleet, entry: &Entry, now: Timestamp) -> Option<Kind> {
    if !entry.is_pressing() || entry.session.is_some_and(Quarantine::needs_person) {
        return None;
    }
    match &entry.concern {
        // The policy's status tells of a suspect once, and a blocked drain has its deadline.
        Concern::Suspect(_) | Concern::DrainBlocked => None,
        Concern::InService(_) if is_part_of_storm(fleet, entry.policy, &entry.cause, now) => None,
        concern if concern.is_faulty_in_service() => Some(Kind::InService),
        // An outage of the API server makes every agent look silent.
        Concern::AgentSilent if now < RECONNECTION.after(fleet.blind_until) => None,
        // A repair takes the agent and the driver away, and its session says so if they do not come back.
        concern
            if concern.is_blindness()
                && fleet.sessions_on(entry.node).any(|it| it.isolates_node() || it.is_disrupting()) =>
        {
            None
        }
        _ => Some(Kind::Attention),
    }
}

fn patience(concern: &Concern) -> Period {
    match concern {
        Concern::NoSession(NoSession::NotPickedUp) | Concern::InService(Reason::NotPickedUp | Reason::Isolating) => {
            WHILE_ISOLATING
        }
        Concern::FewerThanPeers => RECOUNTING,
        _ => SETTLING,
    }
}
