//! The header that a system logger gives a kernel's line: `DATE HOST kernel: [UPTIME] `, with or without the uptime.
//!
//! Most large logs have it, and reading it word by word takes several times as long. This is only a short cut: where it
//! gives an answer, that is the answer of [`word_by_word`](super::word_by_word).

use super::{Line, may_be_host, word::split_uptime};
use crate::{kernel::Time, saved::date::time_of_day};

pub(super) fn split(text: &str) -> Option<Line<'_>> {
    let (date, rest) = text.split_at_checked(date_length(text.as_bytes())?)?;
    let (host, tagged) = split_host(rest.strip_prefix(' ')?)?;
    let rest = tagged.strip_prefix("kernel: ")?;
    let clock = time_of_day(date)?;
    let (time, message) = match rest.strip_prefix('[') {
        Some(stamp) => {
            let (uptime, after) = split_uptime(stamp.as_bytes().trim_ascii_start())?;
            (Time::SinceBoot(uptime), &rest[rest.len() - after.strip_prefix(b"] ")?.len()..])
        }
        None => (Time::Clock(clock), rest),
    };
    // Anything but a letter may start more header.
    message.bytes().next().filter(u8::is_ascii_alphabetic)?;
    let (host, prefix) = (Some(host).filter(|host| may_be_host(host)), &text[..text.len() - tagged.len()]);
    Some(Line { message, time, date, from_kernel: true, host, prefix, ..Line::default() })
}

/// Of `2026-03-03T09:15:02.000123+01:00` or `Mar  3 09:15:02`.
fn date_length(text: &[u8]) -> Option<usize> {
    let clock = match text {
        [b'0'..=b'9', ..] => text,
        [b'A'..=b'Z', b'a'..=b'z', b'a'..=b'z', b' ', b' ' | b'0'..=b'9', b'0'..=b'9', b' ', clock @ ..] => clock,
        _ => return None,
    };
    let (word, rest) = clock.split_at(memchr::memchr(b' ', clock)?);
    // Without an early exit the compiler checks many bytes at once.
    let is_allowed = |it: u8| matches!(it, b'-'..=b':') | (it == b'+') | (it == b'T') | (it == b'Z');
    word.iter().fold(true, |is_date, it| is_date & is_allowed(*it)).then_some(text.len() - rest.len())
}

fn split_host(text: &str) -> Option<(&str, &str)> {
    let length = text.bytes().position(|it| !it.is_ascii_alphanumeric() && !matches!(it, b'.' | b'-' | b'_'))?;
    let (host, rest) = text.split_at(length);
    let is_name = host.starts_with(|it: char| it.is_ascii_alphabetic()) && !matches!(host, "kernel" | "vmunix");
    Some((host, rest.strip_prefix(' ').filter(|_| is_name)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{super::word_by_word, *};

    #[test]
    fn it_takes_the_usual_headers() {
        for text in ["2026-03-03T09:15:02.000123+01:00 gpu-7 kernel: [  12.5] up", "Mar  3 09:15:02 gpu-7 kernel: up"] {
            assert_eq!(split(text), Some(word_by_word(text)));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..crate::testing::seeded() })]

        #[test]
        fn it_agrees_with_the_long_way(
            date in r"(2026-03-03T|2026/03/03T|Mar  3 |Dec 31 |1|)(09:15:02|09:15:02|9:15)(|\.000123|:)(|Z|\+01:00)",
            host in r"gpu-7|gpu-7|a\.b_c|UTC|kernel|vmunix|user|err|kern\.warn|localhost|192\.0\.2\.7|a:|é",
            stamp in r"(\[ {0,2}[0-9]{1,19}\.[0-9]{0,11}( <0\.1>)?\] )?",
            message in r"(NVRM: |kernel: |error: |a|a|é|- |\[1\.5\]|<12>|:| |7){1,3}",
        ) {
            let text = format!("{date} {host} kernel: {stamp}{message}");
            if let Some(line) = split(&text) {
                prop_assert_eq!(line, word_by_word(&text));
            }
        }
    }
}
