//! Quick forms of two things that are done to every log line.

use std::borrow::Cow;

/// As `split_once`, for a separator whose first character is rare. On text as short as a line, `split_once` spends most of
/// its time setting up.
#[inline]
pub fn cut<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let (bytes, wanted) = (text.as_bytes(), separator.as_bytes());
    let is_here = |at: &usize| bytes.len() - at >= wanted.len() && bytes[*at..].iter().zip(wanted).all(|(a, b)| a == b);
    let at = memchr::memchr_iter(*wanted.first()?, bytes).find(is_here)?;
    Some((&text[..at], &text[at + wanted.len()..]))
}

/// As `String::from_utf8_lossy`, which checks one byte at a time.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..crate::testing::seeded() })]

        #[test]
        fn cut_agrees_with_the_standard_library(text in "(a|é|a{20}){0,8}", part in "(a|é|a{20}){0,3}") {
            prop_assert_eq!(cut(&text, &part), text.split_once(&part).filter(|_| !part.is_empty()));
        }
    }
}
