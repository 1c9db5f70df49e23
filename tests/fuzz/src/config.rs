//! The agent's configuration.

use std::time::Instant;

use sickbay_detect::{
    Config,
    internals::{Recogniser, Time},
};

use super::{SOUND_LINE, assert_well_formed, is_sound_lines};

pub fn seeds() -> Vec<Vec<u8>> {
    let examples = include_str!("../../../docs/agent.md").split("```yaml\n").skip(1);
    let others = [
        "xids: {79: &a {action: Replace, description: \"a\\tb\"}}\nsxids: {1: *a}\nallowUserRecords: true",
        "patterns: [{name: a, match: 'Xid|[0-9]+', action: None}]\nnvml: {interval: 1h30m, timeout: 5ms, library: /a}",
    ];
    examples.filter_map(|rest| rest.split("```").next()).chain(others).map(Vec::from).collect()
}

/// It is refused in one short line, or else the agent can run with it and loses only the faults that it overrides.
pub fn check(data: &[u8]) {
    let config = match Config::parse(&String::from_utf8_lossy(data)).map_err(|error| error.to_string()) {
        Ok(config) => config,
        Err(why) => return assert!((1..=1000).contains(&why.len()) && !why.contains(char::is_control), "{why}"),
    };
    let Config { hardware, nvml, hooks, scripts, .. } = &config;
    let own = [hardware.interval, nvml.interval, nvml.timeout, hooks.timeout];
    for timer in scripts.iter().flat_map(|script| [script.interval, script.timeout]).chain(own) {
        assert!(!timer.is_zero() && Instant::now().checked_add(timer + hooks.settle).is_some());
    }
    let is_fatal = config.xids.get(&79).is_none_or(|rule| rule.verdict.fatal);
    let mut recogniser = Recogniser::new(config.into());
    assert_eq!(recogniser.read("", Time::Unknown), []);
    let seen = recogniser.read(SOUND_LINE, Time::Unknown);
    seen.iter().for_each(|sighting| assert_well_formed(&sighting.finding));
    assert_eq!(seen.iter().any(|sighting| is_sound_lines(&sighting.finding)), is_fatal);
}
