//! A line's bytes as plain text: without a terminal's colours, and without the no-break spaces of a copy from a web page.

use std::borrow::Cow;

use crate::text::lossy;

pub const ESCAPE: u8 = 0x1b;
pub const NO_BREAK_SPACE: &[u8] = "\u{a0}".as_bytes();

pub struct Plain<'a> {
    pub text: Cow<'a, str>,
    /// Some bytes were not UTF-8.
    pub is_binary: bool,
}

impl<'a> Plain<'a> {
    pub fn of(bytes: &'a [u8]) -> Self {
        if memchr::memchr2(ESCAPE, NO_BREAK_SPACE[1], bytes).is_none() {
            let text = lossy(bytes);
            return Self { is_binary: matches!(text, Cow::Owned(_)), text };
        }
        let bytes = without_colours(bytes);
        let text = lossy(&bytes);
        Self { is_binary: matches!(text, Cow::Owned(_)), text: with_plain_spaces(&text).into_owned().into() }
    }
}

pub fn with_plain_spaces(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.replace('\u{a0}', " ").into() }
}

fn without_colours(line: &[u8]) -> Vec<u8> {
    let mut parts = line.split(|byte| *byte == ESCAPE);
    let mut plain = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let end = part.strip_prefix(b"[").and_then(|rest| rest.iter().position(|it| (0x40..=0x7e).contains(it)));
        plain.extend(&part[end.map_or(0, |end| end + 2)..]);
    }
    plain
}
