//! A site's own verdicts, log patterns and scripts, as written and as used.

use std::{fmt, time::Duration};

use regex::{Regex, RegexBuilder};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, SeqAccess, Visitor},
};
use sickbay_api::{Action, Period};

use super::positive;
use crate::verdict::Verdict;

const MAX_COUNT: usize = 10_000;
const MAX_NAME_BYTES: usize = 48;
pub const MAX_PATTERNS: usize = 64;
const MAX_REGEX_BYTES: usize = 1024;
const MAX_COMPILED_BYTES: usize = 1 << 20;
pub const MAX_SCRIPTS: usize = 32;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenOverride")]
pub struct Override {
    pub verdict: Verdict,
    pub description: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenPattern")]
pub struct Pattern {
    pub name: String,
    pub regex: Regex,
    pub count: usize,
    pub within: Period,
    pub verdict: Verdict,
    pub description: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenScript")]
pub struct Script {
    pub name: String,
    pub program: String,
    pub arguments: Vec<String>,
    pub interval: Duration,
    pub timeout: Duration,
    pub verdict: Verdict,
    pub description: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenOverride {
    #[serde(deserialize_with = "action")]
    action: Action,
    fatal: Option<bool>,
    description: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenPattern {
    #[serde(deserialize_with = "name")]
    name: String,
    #[serde(rename = "match", deserialize_with = "regex")]
    regex: Regex,
    count: Option<usize>,
    within: Option<Period>,
    #[serde(deserialize_with = "action")]
    action: Action,
    fatal: Option<bool>,
    description: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenScript {
    #[serde(deserialize_with = "name")]
    name: String,
    command: Vec<String>,
    #[serde(default = "a_minute", deserialize_with = "positive")]
    interval: Duration,
    #[serde(default = "ten_seconds", deserialize_with = "positive")]
    timeout: Duration,
    #[serde(deserialize_with = "action")]
    action: Action,
    fatal: Option<bool>,
    description: Option<String>,
}

fn a_minute() -> Duration {
    Duration::from_mins(1)
}

fn ten_seconds() -> Duration {
    Duration::from_secs(10)
}

impl TryFrom<WrittenOverride> for Override {
    type Error = String;

    fn try_from(written: WrittenOverride) -> Result<Self, String> {
        Ok(Self { verdict: verdict(written.action, written.fatal)?, description: written.description })
    }
}

impl TryFrom<WrittenPattern> for Pattern {
    type Error = String;

    fn try_from(written: WrittenPattern) -> Result<Self, String> {
        let WrittenPattern { name, regex, count, within, action, fatal, description } = written;
        let count = count.unwrap_or(1);
        if !(1..=MAX_COUNT).contains(&count) {
            return Err(format!("the count of {name} must be from 1 to {MAX_COUNT}"));
        }
        if count > 1 && within.is_none_or(Period::is_zero) {
            return Err(format!("{name} has a count, so it needs `within`, such as 10m"));
        }
        let description = description.unwrap_or_else(|| format!("the kernel log matched the pattern {name}"));
        let (within, verdict) = (within.unwrap_or_default(), verdict(action, fatal)?);
        Ok(Self { name, regex, count, within, verdict, description })
    }
}

impl TryFrom<WrittenScript> for Script {
    type Error = String;

    fn try_from(written: WrittenScript) -> Result<Self, String> {
        let WrittenScript { name, command, interval, timeout, action, fatal, description } = written;
        let mut arguments = command.into_iter();
        let program = arguments.next().filter(|it| !it.is_empty()).ok_or(format!("the command of {name} is empty"))?;
        let description = description.unwrap_or_else(|| format!("the check {name} failed"));
        let (arguments, verdict) = (arguments.collect(), verdict(action, fatal)?);
        Ok(Self { name, program, arguments, interval, timeout, verdict, description })
    }
}

fn verdict(action: Action, fatal: Option<bool>) -> Result<Verdict, String> {
    let repairs = action >= Action::ResetGpu;
    match fatal.unwrap_or(repairs) {
        true if !repairs => {
            Err(format!("a fatal fault needs the action ResetGpu, Reboot, Inspect or Replace, not {action}"))
        }
        fatal => Ok(Verdict { fatal, action }),
    }
}

fn action<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Action, D::Error> {
    let name = String::deserialize(deserializer)?;
    Some(Action::from_name(&name)).filter(|action| *action != Action::Unknown).ok_or_else(|| {
        let known: Vec<_> = Action::KNOWN.iter().map(|action| action.as_str()).collect();
        D::Error::custom(format!("{name:?} is not one of the actions {}", known.join(", ")))
    })
}

pub fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let name = String::deserialize(deserializer)?;
    let plain = name.bytes().all(|it| it.is_ascii_alphanumeric() || matches!(it, b'-' | b'_'));
    if plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(name);
    }
    Err(D::Error::custom(format!("the name {name:?} must be 1 to {MAX_NAME_BYTES} letters, digits, - and _")))
}

fn regex<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Regex, D::Error> {
    let text = String::deserialize(deserializer)?;
    if text.len() > MAX_REGEX_BYTES {
        return Err(D::Error::custom(format!("a regular expression can have at most {MAX_REGEX_BYTES} bytes")));
    }
    match RegexBuilder::new(&text).size_limit(MAX_COMPILED_BYTES).build() {
        Ok(regex) if regex.is_match("") => Err(D::Error::custom(format!("{text:?} matches even an empty line"))),
        Ok(regex) => Ok(regex),
        Err(regex::Error::CompiledTooBig(_)) => Err(D::Error::custom(format!("{text:?} compiles to more than 1 MiB"))),
        Err(error) => {
            let error = error.to_string();
            let cause = error.rsplit("error: ").next().unwrap_or_default();
            Err(D::Error::custom(format!("{text:?} is not a regular expression: {cause}")))
        }
    }
}

pub fn patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Pattern>, D::Error> {
    deserializer.deserialize_option(NamedList { most: MAX_PATTERNS, name: |pattern: &Pattern| &pattern.name })
}

pub fn scripts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Script>, D::Error> {
    deserializer.deserialize_option(NamedList { most: MAX_SCRIPTS, name: |script: &Script| &script.name })
}

/// Reads a list whose entries have distinct names. It is refused at its first entry too many, before the rest is
/// compiled.
pub struct NamedList<T> {
    pub most: usize,
    pub name: fn(&T) -> &String,
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for NamedList<T> {
    type Value = Vec<T>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list")
    }

    fn visit_none<E>(self) -> Result<Vec<T>, E> {
        Ok(Vec::new())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<T>, D::Error> {
        deserializer.deserialize_seq(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Vec<T>, A::Error> {
        let mut all = Vec::new();
        while let Some(entry) = entries.next_element_seed(NextEntry { earlier: &all, name: self.name })? {
            if all.len() == self.most {
                return Err(A::Error::custom(format!("this list can have at most {} entries", self.most)));
            }
            all.push(entry);
        }
        Ok(all)
    }
}

/// Checks the name while its entry is being read, so that the error has that entry's line and path.
struct NextEntry<'a, T> {
    earlier: &'a [T],
    name: fn(&T) -> &String,
}

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for NextEntry<'_, T> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        let entry = T::deserialize(deserializer)?;
        let name = (self.name)(&entry);
        if self.earlier.iter().any(|earlier| (self.name)(earlier) == name) {
            return Err(D::Error::custom(format!("the name {name} is used twice in the list")));
        }
        Ok(entry)
    }
}
