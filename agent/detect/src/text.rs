//! Searches for the paths that every log line takes. On text as short as a line, the standard library's spend most
//! of their time setting up.

use std::borrow::Cow;

/// As `split_once`, for a separator whose first character is rare.
#[inline]
pub fn cut<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let (bytes, wanted) = (text.as_bytes(), separator.as_bytes());
    let at = memchr::memchr_iter(*wanted.first()?, bytes).find(|at| bytes[*at..].starts_with(wanted))?;
    Some((&text[..at], &text[at + wanted.len()..]))
}

/// As `String::from_utf8_lossy`.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}
