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

/// As `starts_with`, for a start that is not known when compiling. Most differ in their first byte, which saves a call.
#[inline]
pub fn begins(text: &[u8], start: &[u8]) -> bool {
    start.first().is_none_or(|first| text.first() == Some(first) && text.starts_with(start))
}

/// As `contains`. The standard library's is quick only where the text is at least a vector longer than the part.
#[inline]
pub fn holds(text: &str, part: &str) -> bool {
    const VECTOR_BYTES: usize = 16;
    let Some(spare) = text.len().checked_sub(part.len()) else { return false };
    if spare >= VECTOR_BYTES {
        text.contains(part)
    } else {
        (0..=spare).any(|at| begins(&text.as_bytes()[at..], part.as_bytes()))
    }
}

/// As `String::from_utf8_lossy`.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}
