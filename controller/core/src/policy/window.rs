//! Maintenance windows.

use jiff::{Timestamp, ToSpan, civil, tz::TimeZone};
use sickbay_api::{
    Period,
    policy::{self, Day},
};

#[derive(Debug)]
pub struct Window {
    days: Vec<Day>,
    start: civil::Time,
    duration: Period,
    zone: TimeZone,
}

#[derive(Debug, PartialEq)]
pub enum Opening {
    OpenUntil(Timestamp),
    OpensAt(Timestamp),
}

impl Window {
    /// An error starts with the field's name.
    pub fn compile(window: &policy::Window) -> Result<Self, String> {
        let start = civil::Time::strptime("%H:%M", &window.start)
            .map_err(|_| format!("start: {:?} is not a time such as 22:00", window.start))?;
        let zone = TimeZone::get(&window.time_zone)
            .map_err(|_| format!("timeZone: {:?} is not a name such as Europe/Berlin", window.time_zone))?;
        if window.duration.is_zero() || window.duration > Period::hours(7 * 24) {
            return Err("duration: must be above zero and at most 7d".into());
        }
        if window.days.contains(&Day::Unknown) {
            return Err("days: must be Mon to Sun".into());
        }
        Ok(Self { days: window.days.clone(), start, duration: window.duration, zone })
    }

    /// The times at which it opens, from over a week before `now` to over a week after.
    fn starts(&self, now: Timestamp) -> impl Iterator<Item = Timestamp> {
        let today = now.to_zoned(self.zone.clone()).date();
        (-8..=8).filter_map(move |offset: i32| {
            let date = today.checked_add(offset.days()).ok()?;
            let day = Day::KNOWN.get(usize::try_from(date.weekday().to_monday_zero_offset()).ok()?)?;
            let start = date.to_datetime(self.start).to_zoned(self.zone.clone()).ok()?;
            (self.days.is_empty() || self.days.contains(day)).then(|| start.timestamp())
        })
    }
}

/// With no window, always open.
pub fn opening(windows: &[Window], now: Timestamp) -> Opening {
    let spans =
        || windows.iter().flat_map(|window| window.starts(now).map(|start| (start, window.duration.after(start))));
    let open_until = spans().filter(|(start, end)| *start <= now && now < *end).map(|(_, end)| end).max();
    let opens_at = spans().map(|(start, _)| start).filter(|start| *start > now).min();
    open_until.map(Opening::OpenUntil).or(opens_at.map(Opening::OpensAt)).unwrap_or(Opening::OpenUntil(Timestamp::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    #[test]
    fn a_window_follows_its_zone_past_midnight_and_into_summer_time() {
        let saturday_night = policy::Window {
            days: vec![Day::Sat],
            start: "22:00".into(),
            duration: Period::hours(6),
            time_zone: "Europe/Berlin".into(),
        };
        let windows = [Window::compile(&saturday_night).unwrap()];
        for (now, expected) in [
            ("2026-03-21T20:59:00Z", Opening::OpensAt(at("2026-03-21T21:00:00Z"))),
            ("2026-03-22T02:00:00Z", Opening::OpenUntil(at("2026-03-22T03:00:00Z"))),
            ("2026-03-29T03:00:00Z", Opening::OpensAt(at("2026-04-04T20:00:00Z"))),
        ] {
            assert_eq!(opening(&windows, at(now)), expected, "{now}");
        }
    }
}
