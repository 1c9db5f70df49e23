//! The settings of a standalone agent that repairs its node under Slurm.

use std::{num::NonZeroUsize, time::Duration};

use serde::{Deserialize, Deserializer, de::Error};
use sickbay_api::{Amount, Period};

use super::{checks, period, positive};

const MAX_TESTS: usize = 32;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Slurm {
    #[serde(deserialize_with = "tests")]
    pub tests: Vec<SlurmTest>,
    pub max_out: Amount,
    pub max_rebooting: Amount,
    pub max_attempts: NonZeroUsize,
    pub attempts_within: Period,
    #[serde(deserialize_with = "period")]
    pub settle: Duration,
    #[serde(deserialize_with = "positive")]
    pub timeout: Duration,
    #[serde(deserialize_with = "positive")]
    pub interval: Duration,
}

impl Default for Slurm {
    fn default() -> Self {
        Self {
            tests: Vec::new(),
            max_out: Amount::Percent(10),
            max_rebooting: Amount::Percent(2),
            max_attempts: NonZeroUsize::MIN.saturating_add(2),
            attempts_within: Period::hours(7 * 24),
            settle: Duration::from_mins(2),
            timeout: Duration::from_mins(30),
            interval: Duration::from_secs(15),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SlurmTest {
    #[serde(deserialize_with = "checks::name")]
    pub name: String,
    /// A program and its arguments.
    #[serde(deserialize_with = "command")]
    pub command: Vec<String>,
    #[serde(default = "half_an_hour", deserialize_with = "positive")]
    pub timeout: Duration,
}

fn half_an_hour() -> Duration {
    Duration::from_mins(30)
}

fn command<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Some(Vec::<String>::deserialize(deserializer)?)
        .filter(|words| words.first().is_some_and(|program| !program.is_empty()))
        .ok_or_else(|| D::Error::custom("a test needs a program to run"))
}

fn tests<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<SlurmTest>, D::Error> {
    deserializer.deserialize_option(checks::NamedList { most: MAX_TESTS, name: |test: &SlurmTest| &test.name })
}
