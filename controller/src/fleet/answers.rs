//! The latest result of each call, kept for a moment so that a decision can read it.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use serde_json::Value;
use sickbay_api::Period;

use super::views::PodView;

/// How long a result counts as the present state of things.
pub const FRESH: Period = Period::seconds(2);
const LONGEST_CHAIN: u32 = 8;
const KEPT: Period = Period::minutes(10);

#[derive(Clone, Debug)]
pub enum Reply {
    /// `None` if there is no such object, or the call returns none.
    Object(Option<Value>),
    Pods(Vec<PodView>),
    /// A dispatched creation that was given up on, with the last error. One of its tries may yet land.
    Unanswered(String),
}

#[derive(Debug)]
pub struct Answer {
    pub result: Result<Reply, String>,
    pub at: Timestamp,
    /// When the call should be made again, if it still matters.
    pub expires: Timestamp,
    failures: u32,
}

#[derive(Debug, Default)]
pub struct Answers {
    by_key: HashMap<String, Answer>,
    next_sweep: Timestamp,
}

impl Answers {
    pub fn get(&self, key: &str) -> Option<&Answer> {
        self.by_key.get(key)
    }

    pub fn forget(&mut self, key: &str) {
        self.by_key.remove(key);
    }

    /// Makes every call be made again before its result is next relied on.
    pub fn expire(&mut self, now: Timestamp) {
        self.by_key.values_mut().for_each(|answer| answer.expires = answer.expires.min(now));
    }

    pub fn put(&mut self, key: String, result: Result<Reply, String>, took: Duration, now: Timestamp) {
        if now >= self.next_sweep {
            self.by_key.retain(|_, answer| now < KEPT.after(answer.expires));
            self.next_sweep = KEPT.after(now);
        }
        let failures = if result.is_ok() { 0 } else { self.get(&key).map_or(0, |answer| answer.failures) + 1 };
        let pause = if result.is_ok() { FRESH } else { Period::seconds(u64::from(failures.min(10))) };
        // A decision may need several answers at once, so on a slow server each must outlast the calls after it.
        let chain = if matches!(result, Ok(Reply::Pods(_))) { took } else { took * LONGEST_CHAIN };
        let expires = pause.after(now).checked_add(chain).unwrap_or(now);
        self.by_key.insert(key, Answer { result, at: now, expires, failures });
    }
}
