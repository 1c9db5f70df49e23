//! The date in a header or a prefix, as a reading of [`Time::Clock`](crate::kernel::Time::Clock).

use std::time::Duration;

const DAY_SECONDS: u64 = 86_400;
const MONTHS: [[u8; 3]; 12] =
    [*b"Jan", *b"Feb", *b"Mar", *b"Apr", *b"May", *b"Jun", *b"Jul", *b"Aug", *b"Sep", *b"Oct", *b"Nov", *b"Dec"];
/// In a leap year.
const DAYS_BEFORE_MONTH: [u64; 12] = [0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335];

/// The time of day in a word that holds `hh:mm:ss`, which a PCI address does not.
pub fn time_of_day(word: &str) -> Option<Duration> {
    find_clock(word.as_bytes()).map(|(_, seconds)| Duration::from_secs(seconds))
}

/// The first time in the text, on the day that `2026-03-03` or `Mar  3` before it names. Without either, as with a month
/// in another language, it is only the time of day.
pub fn find(text: &str) -> Option<Duration> {
    let (start, seconds) = find_clock(text.as_bytes())?;
    let (before, after) = (&text.as_bytes()[..start], &text.as_bytes()[start + 8..]);
    let (fraction, after) = split_fraction(after);
    let seconds = match numbered_day(before).or_else(|| named_day(before, after)) {
        Some(day) => (day * DAY_SECONDS + seconds).saturating_add_signed(-zone(after).unwrap_or(0)),
        None => seconds,
    };
    Some(Duration::from_secs(seconds) + fraction)
}

/// Where `hh:mm:ss` starts, and its seconds.
fn find_clock(bytes: &[u8]) -> Option<(usize, u64)> {
    bytes.windows(8).enumerate().find_map(|(start, window)| {
        let &[h, hh, b':', m, mm, b':', s, ss] = window else { return None };
        let alone = start == 0 || !bytes[start - 1].is_ascii_hexdigit();
        let seconds = number(&[h, hh])? * 3600 + number(&[m, mm])? * 60 + number(&[s, ss])?;
        alone.then_some((start, seconds))
    })
}

fn numbered_day(before: &[u8]) -> Option<u64> {
    let date @ [_, _, _, _, b'-' | b'/', _, _, b'-' | b'/', _, _, _] = before.last_chunk::<11>()? else { return None };
    day_number(Some(number(&date[..4])?), number(&date[5..7])?, number(&date[8..10])?)
}

/// `dmesg -T` puts the year after the time, and then closes its bracket.
fn named_day(before: &[u8], after: &[u8]) -> Option<u64> {
    let before = before.trim_ascii_end();
    let (before, day) = before.split_at(before.iter().rposition(|byte| !byte.is_ascii_digit())? + 1);
    let name = before.trim_ascii_end().last_chunk::<3>()?;
    let (_, month) = MONTHS.iter().zip(1..).find(|(month, _)| *month == name)?;
    let year = if let [b' ', year @ .., b']'] = after.get(..6).unwrap_or_default() { number(year) } else { None };
    day_number(year, month, number(day)?)
}

/// Since the epoch, or with no year since the day before a leap year began.
fn day_number(year: Option<u64>, month: u64, day: u64) -> Option<u64> {
    let of_year = DAYS_BEFORE_MONTH.get(usize::try_from(month).ok()?.checked_sub(1)?)? + day;
    let Some(year) = year else { return (1..=31).contains(&day).then_some(of_year) };
    let leap_days = |until: u64| until / 4 - until / 100 + until / 400;
    let whole_years = year.checked_sub(1970)? * 365 + leap_days(year - 1) - leap_days(1969);
    let lacks_leap_day = month > 2 && leap_days(year) == leap_days(year - 1);
    (whole_years + of_year).checked_sub(1 + u64::from(lacks_leap_day))
}

fn split_fraction(text: &[u8]) -> (Duration, &[u8]) {
    let [b'.' | b',', rest @ ..] = text else { return (Duration::ZERO, text) };
    let (nanoseconds, rest) = split_nanoseconds(rest);
    (Duration::new(0, nanoseconds), rest)
}

/// Takes up to nine digits that follow a decimal point.
pub fn split_nanoseconds(text: &[u8]) -> (u32, &[u8]) {
    const PLACES: [u32; 9] = [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).zip(PLACES);
    let (sum, length) =
        digits.fold((0, 0), |(sum, length), (digit, place)| (sum + u32::from(digit - b'0') * place, length + 1));
    (sum, &text[length..])
}

/// The seconds of `+01:00` or `-0700`.
fn zone(text: &[u8]) -> Option<i64> {
    let [sign @ (b'+' | b'-'), rest @ ..] = text else { return None };
    let (hours, rest) = rest.split_at_checked(2)?;
    let minutes = rest.strip_prefix(b":").unwrap_or(rest).get(..2)?;
    let seconds = i64::try_from(number(hours)? * 3600 + number(minutes)? * 60).ok()?;
    Some(if *sign == b'-' { -seconds } else { seconds })
}

#[inline]
fn number(digits: &[u8]) -> Option<u64> {
    let is_number = (1..=9).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    is_number.then(|| digits.iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0')))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::Time;

    #[test]
    fn a_full_date_counts_from_the_epoch() {
        for text in ["2024-02-29T23:59:59.25Z", "2026-03-03T09:15:02+01:00", "2100-12-31T00:00:00-0700"] {
            let expected = text.parse::<jiff::Timestamp>().unwrap().as_duration().unsigned_abs();
            assert_eq!(find(&format!("gpu-7: {text} up")), Some(expected), "{text}");
        }
        assert_eq!(find("[Tue Mar  3 09:15:02 2026]"), find("2026/03/03 09:15:02"));
    }

    #[test]
    fn the_distance_is_right_across_days_months_and_years() {
        for (earlier, later, seconds) in [
            ("Mar  1 09:15:02", "Mar 09 09:15:12", 8 * DAY_SECONDS + 10),
            ("Feb 28 23:59:59", "Mar  1 00:00:01", 2),
            ("Feb 28 23:59:59", "Feb 29 00:00:01", 2),
            ("Feb 29 23:59:59", "Mar  1 00:00:01", 2),
            ("Dec 31 23:59:59", "Jan  1 00:00:01", 2),
            ("Okt  3 23:59:59", "Okt  4 00:00:01", 2),
            ("2026-10-25T02:59:59+02:00", "2026-10-25T02:00:01+01:00", 2),
        ] {
            let [earlier, later] = [earlier, later].map(|text| Time::Clock(find(text).unwrap()));
            assert_eq!(later.since(earlier), Some(Duration::from_secs(seconds)), "{later:?}");
            assert!(later.compare(earlier).unwrap().is_gt() && earlier.compare(later).unwrap().is_lt(), "{later:?}");
        }
    }
}
