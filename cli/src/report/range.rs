//! The range of time that a report covers.

use std::str::FromStr;

use anyhow::ensure;
use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::TimeZone};
use serde::Serialize;
use sickbay_api::Period;

const WEEK: Period = Period::hours(7 * 24);
const DAY: Period = Period::hours(24);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Ago(Period),
    /// Its midnight, in UTC.
    Day(Timestamp),
    Time(Timestamp),
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let in_utc = || {
            // A zone's name without an offset would be dropped in silence.
            let time = text.parse::<DateTime>().ok().filter(|_| !text.contains('['))?;
            let time = TimeZone::UTC.to_timestamp(time).ok()?;
            Some(if text.contains(['T', 't', ' ']) { Self::Time(time) } else { Self::Day(time) })
        };
        let parsed = text.parse().map(Self::Ago).ok().or_else(|| text.parse().map(Self::Time).ok()).or_else(in_utc);
        parsed.ok_or(
            "expected a duration such as 7d, a date such as 2030-01-06, or a time such as 2030-01-06T09:00+01:00",
        )
    }
}

/// From `since` up to, and not including, `until`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Range {
    pub since: Timestamp,
    pub until: Timestamp,
}

impl Range {
    /// What both cover, if anything.
    pub fn within(self, other: Self) -> Option<Self> {
        let both = Self { since: self.since.max(other.since), until: self.until.min(other.until) };
        (both.since < both.until).then_some(both)
    }

    pub fn contains(self, time: Timestamp) -> bool {
        self.since <= time && time < self.until
    }

    pub fn length(self) -> SignedDuration {
        self.until.duration_since(self.since)
    }

    pub fn hours(self) -> f64 {
        self.length().as_secs_f64() / 3_600.0
    }

    /// Whether it is shown hour by hour, and not day by day.
    pub fn is_short(self) -> bool {
        self.hours() <= 48.0
    }

    /// The range cut at each full hour, or at each midnight in UTC.
    pub fn periods(self) -> Vec<Self> {
        let step = if self.is_short() { 3_600 } else { 86_400 };
        let after = |since: Timestamp| {
            let end = Timestamp::from_second((since.as_second().div_euclid(step) + 1) * step).ok()?;
            Self { since, until: end }.within(self)
        };
        std::iter::successors(after(self.since), |last| after(last.until)).collect()
    }
}

pub fn resolve(since: Option<Moment>, until: Option<Moment>, now: Timestamp) -> anyhow::Result<Range> {
    let time = |moment, into_day: Period| match moment {
        Moment::Ago(period) => period.before(now),
        Moment::Day(midnight) => into_day.after(midnight),
        Moment::Time(time) => time,
    };
    let until = until.map_or(now, |until| time(until, DAY).min(now));
    let since = since.map_or(WEEK.before(until), |since| time(since, Period::default()));
    ensure!(since < until, "the range is empty: it starts at {since:.0} and ends at {until:.0}");
    Ok(Range { since, until })
}

pub fn shown(time: Timestamp) -> String {
    time.strftime("%F %R").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(since: Option<&str>, until: Option<&str>) -> anyhow::Result<String> {
        let [since, until] = [since, until].map(|text| text.map(|text| text.parse().unwrap()));
        let range = resolve(since, until, "2030-01-20T03:00:00Z".parse()?)?;
        Ok(format!("{} to {}", shown(range.since), shown(range.until)))
    }

    #[test]
    fn durations_dates_and_times_are_read_and_a_date_ends_with_its_day() {
        for (since, until, expected) in [
            (None, None, "2030-01-13 03:00 to 2030-01-20 03:00"),
            (Some("14d"), Some("1d12h"), "2030-01-06 03:00 to 2030-01-18 15:00"),
            (Some("2030-01-07"), Some("2030-01-13"), "2030-01-07 00:00 to 2030-01-14 00:00"),
            (None, Some("2030-01-13"), "2030-01-07 00:00 to 2030-01-14 00:00"),
            (Some("2030-01-07 09:00"), Some("2030-01-08T09:00+02:00"), "2030-01-07 09:00 to 2030-01-08 07:00"),
            (Some("2030-01-19"), Some("2031-01-01"), "2030-01-19 00:00 to 2030-01-20 03:00"),
        ] {
            assert_eq!(range(since, until).unwrap(), expected);
        }
    }

    #[test]
    fn what_is_no_range_is_refused() {
        for text in ["", "7", "1w", "-1d", "2030-02-30", "07/01/2030", "yesterday", "2030-01-07T09:00[Asia/Tokyo]"] {
            assert!(text.parse::<Moment>().is_err(), "{text}");
        }
        for (since, until) in [("1d", Some("2d")), ("0s", None), ("2031-01-01", None)] {
            assert!(range(Some(since), until).unwrap_err().to_string().contains("the range is empty"));
        }
    }
}
