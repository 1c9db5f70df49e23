//! One word of a header: where it ends, and what it may be.

use std::time::Duration;

use memchr::{memchr, memchr3_iter};

use super::is_level;
use crate::{
    kernel::Time,
    saved::date::{split_nanoseconds, time_of_day},
};

const FACILITIES: [&str; 7] = ["user", "mail", "daemon", "auth", "syslog", "lpr", "news"];

pub(super) enum Word {
    /// In square brackets: the uptime, a date, a delta or the caller.
    Stamp(Time),
    Priority(u32),
    Clock(Duration),
    KernelTag,
    /// Part of `dmesg -x`'s `kern  :err   :`.
    Level,
    Facility,
    Number,
    /// Ends with a colon.
    Label,
    Loose,
    Other,
}

pub(super) fn split_word(text: &str) -> (&str, &str) {
    let end = match text.as_bytes().first() {
        Some(b'[') => memchr(b']', text.as_bytes()).map(|end| end + 1 + usize::from(text[end + 1..].starts_with(':'))),
        Some(b'<') => text.find('>').map(|end| end + 1),
        // A broadcast to terminals has no space after its tag.
        _ if text.starts_with("kernel:") => Some("kernel:".len()),
        // grep puts `FILE:` and `NUMBER:` right before the line.
        _ => {
            let bytes = text.as_bytes();
            memchr3_iter(b' ', b'\t', b':', bytes).find_map(|at| match &bytes[at..] {
                [b' ' | b'\t', ..] => Some(at),
                [_, b'[' | b'<', ..] => Some(at + 1),
                rest => (rest.starts_with(b":NVRM") || rest.starts_with(b":kernel:")).then_some(at + 1),
            })
        }
    };
    text.split_at(end.unwrap_or(text.len()))
}

pub(super) fn classify(word: &str) -> Word {
    let bare = word.trim_matches(':');
    if let Some(inside) = bare.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return stamp(inside.trim()).map_or(Word::Other, Word::Stamp);
    }
    // A paste that lost its first character.
    if let Some(time @ Time::SinceBoot(_)) = word.strip_suffix(']').and_then(stamp) {
        return Word::Stamp(time);
    }
    if let Some(priority) = word.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')?.parse().ok()) {
        return Word::Priority(priority);
    }
    if matches!(bare, "kernel" | "kernel[0]" | "kernel[-]" | "kernel[]" | "vmunix") && !word.starts_with(':') {
        return Word::KernelTag;
    }
    if bare.len() < word.len() && (bare.is_empty() || is_level(bare)) {
        return Word::Level;
    }
    let (stem, has_colon) = memchr(b':', word.as_bytes()).map_or((word, false), |at| (&word[..at], true));
    if FACILITIES.contains(&stem) {
        return Word::Facility;
    }
    if has_colon && let Some(clock) = time_of_day(word) {
        // A table's row has no spaces between its date and its other columns.
        let is_row = memchr3_iter(b',', b';', b'|', word.as_bytes())
            .any(|at| word.as_bytes().get(at + 1).is_some_and(|next| !next.is_ascii_digit()));
        return if is_row { Word::Other } else { Word::Clock(clock) };
    }
    let is_mark = |it: u8| matches!(it, b'.' | b'_' | b'-' | b'+' | b'/' | b':' | b',' | b'@' | b'[' | b']');
    // Decoding characters is slow, and nearly every word is ASCII.
    let plain = if word.is_ascii() {
        word.as_bytes().iter().all(|it| it.is_ascii_alphanumeric() || is_mark(*it))
    } else {
        word.chars().all(|it| it.is_alphanumeric() || u8::try_from(it).is_ok_and(is_mark))
    };
    match word {
        _ if !plain => Word::Other,
        _ if bare.bytes().all(|it| it.is_ascii_digit() || b".-+".contains(&it)) => Word::Number,
        _ if word.ends_with(':') => Word::Label,
        _ => Word::Loose,
    }
}

fn stamp(inside: &str) -> Option<Time> {
    // A delta may follow the uptime.
    if let Some((uptime, [] | [b' ' | b'<', ..])) = split_uptime(inside.as_bytes()) {
        return Some(Time::SinceBoot(uptime));
    }
    // Shortened by hand.
    if inside.chars().all(|it| matches!(it, '.' | '…')) {
        return Some(Time::Unknown);
    }
    let is_stamp = inside.contains(|it: char| it.is_ascii_digit()) && !inside.contains(['_', '[']);
    is_stamp.then(|| inside.split(' ').find_map(time_of_day).map_or(Time::Unknown, Time::Clock))
}

/// `SECONDS.FRACTION`, and what follows it.
pub(super) fn split_uptime(text: &[u8]) -> Option<(Duration, &[u8])> {
    let (seconds, rest) = text.split_at(text.iter().take_while(|it| it.is_ascii_digit()).count());
    let rest = rest.strip_prefix(b".").filter(|_| (1..=18).contains(&seconds.len()))?;
    let seconds = seconds.iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0'));
    let (nanoseconds, rest) = split_nanoseconds(rest);
    let finer = rest.iter().take_while(|it| it.is_ascii_digit()).count();
    Some((Duration::new(seconds, nanoseconds), &rest[finer..]))
}
