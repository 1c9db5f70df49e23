//! The time that sources put on what they read.

use jiff::Timestamp;

/// The wall clock, cut to the millisecond so that stored times stay short.
pub fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}
