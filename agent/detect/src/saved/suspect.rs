//! Searches a line for a fault's wording, wherever it stands. What is found so is no fault, since a line can quote one.
//! It shows where a prefix ends, or that a line was not understood.

use std::sync::{Arc, LazyLock};

use aho_corasick::{AhoCorasick, MatchKind};
use memchr::memmem::Finder;
use sickbay_api::Finding;

use crate::{
    config::{Config, Pattern},
    kernel::{KEYWORDS, MAX_LINE_BYTES, Recogniser, Time},
};

/// No message has more than this before its first keyword.
const MAX_BYTES_BEFORE_KEYWORD: usize = 80;

/// Only a search for the leftmost match uses vector instructions. Building fails only for more words than fit in memory.
static KEYWORD: LazyLock<Option<AhoCorasick>> =
    LazyLock::new(|| AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(KEYWORDS).ok());
static GPU_FAULT: LazyLock<[Finder; 3]> =
    LazyLock::new(|| ["NVRM: Xid (", "SXid (PCI", "has fallen off the bus"].map(Finder::new));

pub fn has_keyword(text: &str) -> bool {
    KEYWORD.as_ref().is_none_or(|keywords| keywords.is_match(text))
}

/// A quick test that most lines of programs fail, though many of those speak of a reset or a timeout. A fatal message
/// with no rarer keyword than those starts with a driver and its device's address.
pub fn may_be_fatal(text: &str) -> bool {
    const EVERYDAY: [&str; 5] = ["eset", "meout", "med out", "ming out", "ffline"];
    let Some(keywords) = &*KEYWORD else { return true };
    let has_address = || {
        let rest = &text.as_bytes()[memchr::memchr(b' ', text.as_bytes()).unwrap_or(0)..];
        matches!(rest, [_, b'0'..=b'9', b':', ..] | [_, _, _, _, _, b':', ..] | [_, b'0'..=b'9', _, b':', ..])
    };
    keywords.find_iter(text).any(|keyword| !EVERYDAY.contains(&&text[keyword.range()]) || has_address())
}

pub fn starts_with_keyword(text: &str) -> bool {
    KEYWORD.as_ref().and_then(|keywords| keywords.find(text)).is_some_and(|keyword| keyword.start() == 0)
}

/// Also where the rest of the message is damaged or reworded.
pub fn mentions_gpu_fault(text: &str) -> bool {
    GPU_FAULT.iter().any(|words| words.find(text.as_bytes()).is_some())
}

pub struct Suspects {
    /// Without the patterns, which may match anywhere in a line and so do not show where its message starts.
    built_in: Arc<Config>,
    patterns: Vec<Pattern>,
}

pub struct Suspect<'a> {
    pub before: &'a str,
    pub message: &'a str,
    pub finding: Finding,
}

impl Suspects {
    pub fn new(config: &Config) -> Self {
        let mut built_in = config.clone();
        Self { patterns: std::mem::take(&mut built_in.patterns), built_in: built_in.into() }
    }

    /// What the text would be if it were a log's only message.
    pub fn alone(&self, message: &str) -> Option<Finding> {
        let mut recogniser = Recogniser::new(self.built_in.clone());
        let seen = recogniser.read(within_limit(message), Time::Unknown).into_iter().chain(recogniser.finish());
        seen.map(|sighting| sighting.finding).max_by_key(|finding| finding.fatal)
    }

    /// A driver's name may be any word, so the columns of a table could pass for the start of one.
    pub fn has_no_prefix(&self, text: &str) -> bool {
        let first = text.split(' ').next().unwrap_or_default();
        !first.contains([',', ';', '|', '\t']) && self.alone(text).is_some()
    }

    pub fn is_known_message(&self, text: &str) -> bool {
        self.alone(text).is_some() || self.patterns.iter().any(|pattern| pattern.regex.is_match(within_limit(text)))
    }

    /// The faults that start after the first byte, from the left.
    pub fn inside<'a>(&self, text: &'a str) -> impl Iterator<Item = Suspect<'a>> {
        let (bytes, mut tried) = (text.as_bytes(), 0);
        let keywords = KEYWORD.iter().flat_map(move |keywords| keywords.find_iter(text));
        let starts = keywords.flat_map(move |keyword| {
            let first = (tried + 1).max(keyword.start().saturating_sub(MAX_BYTES_BEFORE_KEYWORD));
            tried = keyword.start();
            (first..=keyword.start()).filter(move |at| {
                let follows_word = bytes[at - 1].is_ascii_alphanumeric() && !bytes[..*at].ends_with(b"\\n");
                bytes[*at].is_ascii_graphic() && (!follows_word || *at == keyword.start())
            })
        });
        starts.filter_map(move |at| {
            let (before, rest) = text.split_at(at);
            let rest = within_limit(rest);
            // What wraps a message also ends it, and some wordings are matched to their end.
            let message = &rest[..memchr::memchr2(b'"', b'\\', rest.as_bytes()).unwrap_or(rest.len())];
            Some(Suspect { before, message, finding: self.alone(message)? })
        })
    }
}

pub fn within_limit(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_LINE_BYTES)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_test_lets_every_fatal_message_through() {
        let suspects = Suspects::new(&Config::default());
        let lines = include_str!("../kernel/samples.txt").lines();
        let fatal: Vec<_> = lines.filter(|line| suspects.alone(line).is_some_and(|it| it.fatal)).collect();
        let missed: Vec<_> = fatal.iter().filter(|line| !may_be_fatal(line)).collect();
        assert!(fatal.len() > 50 && missed.is_empty(), "{missed:#?}");
    }
}
