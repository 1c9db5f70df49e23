//! A site's own log patterns, each with a rate.

use std::{collections::VecDeque, time::Duration};

use sickbay_api::FaultKind;

use super::{Sighting, Time};
use crate::{config::Pattern, verdict::Detail};

/// The times of each pattern's latest matches.
#[derive(Default)]
pub struct Rates(Vec<VecDeque<Duration>>);

impl Rates {
    pub fn read(&mut self, patterns: &[Pattern], message: &str, time: Time, age: Duration) -> Vec<Sighting> {
        if patterns.is_empty() {
            return Vec::new();
        }
        self.0.resize_with(patterns.len(), VecDeque::new);
        let matching = patterns.iter().zip(&mut self.0).filter(|(pattern, _)| pattern.regex.is_match(message));
        let sighting = |(pattern, recent): (&Pattern, &mut VecDeque<Duration>)| {
            let now = match time {
                Time::SinceBoot(now) | Time::Clock(now) => now,
                Time::Unknown => recent.back().copied().unwrap_or_default(),
            };
            // Time runs backwards where a saved log goes on into another boot.
            if recent.back().is_some_and(|last| *last > now + Duration::from_secs(1)) {
                recent.clear();
            }
            recent.push_back(now);
            // A pattern without a rate is a fault at any age, like a built-in one.
            let present = if pattern.count > 1 { now.saturating_add(age) } else { now };
            let too_old = |first: &Duration| present.saturating_sub(*first) > pattern.within.duration();
            while recent.len() > pattern.count || recent.front().is_some_and(too_old) {
                recent.pop_front();
            }
            let finding = || pattern.verdict.event(FaultKind::Site, &pattern.name, &pattern.description);
            (recent.len() == pattern.count).then(|| finding().shown_by(message).into())
        };
        matching.filter_map(sighting).collect()
    }
}
