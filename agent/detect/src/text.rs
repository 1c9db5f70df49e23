//! Searches for the paths that every log line takes. On text as short as a line, the standard library's spend most
//! of their time setting up.

use std::borrow::Cow;

/// As `split_once`, for a separator whose first character is rare.
#[inline]
pub fn cut<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let (bytes, wanted) = (text.as_bytes(), separator.as_bytes());
    let is_here = |at: &usize| bytes.len() - at >= wanted.len() && bytes[*at..].iter().zip(wanted).all(|(a, b)| a == b);
    let at = memchr::memchr_iter(*wanted.first()?, bytes).find(is_here)?;
    Some((&text[..at], &text[at + wanted.len()..]))
}

/// As `starts_with`, for a start that is not known when compiling. Most differ in their first byte, which saves a call.
#[inline]
pub fn begins(text: &str, start: &str) -> bool {
    start.bytes().next().is_none_or(|first| text.bytes().next() == Some(first) && text.starts_with(start))
}

/// As `contains`, which is quick only for a short part in a text that is at least a vector longer.
#[inline]
pub fn holds(text: &str, part: &str) -> bool {
    const VECTOR_BYTES: usize = 16;
    let is_quick = part.is_empty() || part.len() <= 2 * VECTOR_BYTES && text.len() >= part.len() + VECTOR_BYTES;
    if is_quick { text.contains(part) } else { text.len() >= part.len() && cut(text, part).is_some() }
}

/// As `String::from_utf8_lossy`.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..crate::testing::seeded() })]

        #[test]
        fn each_agrees_with_the_standard_library(text in "(a|é|a{20}){0,8}", part in "(a|é|a{20}){0,3}") {
            prop_assert_eq!(begins(&text, &part), text.starts_with(&part));
            prop_assert_eq!(holds(&text, &part), text.contains(&part));
            prop_assert_eq!(cut(&text, &part), text.split_once(&part).filter(|_| !part.is_empty()));
        }
    }
}
