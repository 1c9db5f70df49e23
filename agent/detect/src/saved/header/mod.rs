//! What dmesg, syslog, journalctl and similar tools put before a kernel message.
//!
//! A header is taken off from the left, word by word. Nothing is searched for, so a message that merely quotes a
//! fault is never taken for one.

mod syslog;
mod word;

use std::time::Duration;

use self::word::{Word, classify, split_word};
use super::{origin::is_host_name, suspect::has_keyword};
use crate::kernel::Time;

/// How many words of no fixed form (a month, a host, a level) may stand before the next part of a header.
const MAX_LOOSE_WORDS: usize = 5;
/// A stamp of more seconds than this counts from the epoch, and is some program's.
const MAX_UPTIME: Duration = Duration::from_secs(1_000_000_000);

#[derive(Debug, Default, PartialEq)]
pub struct Line<'a> {
    pub message: &'a str,
    /// Its uptime, or else its time of day.
    pub time: Time,
    /// The part of the header that holds its date and time. Most lines are a program's, and those need no date.
    pub date: &'a str,
    /// The header says that a program wrote it.
    pub from_user: bool,
    /// The header has the kernel's stamp, tag or facility.
    pub from_kernel: bool,
    /// The host before a system logger's tag.
    pub host: Option<&'a str>,
    /// What stands before the first sign of who wrote it.
    pub prefix: &'a str,
    /// The line from its tag on, if only a tag with no process ID says that a program wrote it.
    pub with_tag: Option<&'a str>,
}

impl Line<'_> {
    pub fn names_writer(&self) -> bool {
        self.from_user || self.from_kernel
    }
}

pub fn split(text: &str) -> Line<'_> {
    syslog::split(text).unwrap_or_else(|| word_by_word(text))
}

fn word_by_word(text: &str) -> Line<'_> {
    let mut line = Line::default();
    let mut rest = text.trim_start_matches(|it: char| !it.is_ascii_graphic() || matches!(it, '>' | '|' | '`' | '"'));
    line.message = rest;
    let (mut loose_words, mut dated, mut tagged) = (0, false, false);
    let mut host = None;
    while !rest.is_empty() && loose_words <= MAX_LOOSE_WORDS {
        let (before, named_writer) = (&text[..text.len() - rest.len()], line.names_writer());
        // Only a stamp or a priority can follow the kernel's tag. A paste may have lost a stamp's first bracket.
        if tagged && !rest.starts_with(|it: char| matches!(it, '[' | '<' | ':' | '0'..='9')) {
            break;
        }
        let (word, after) = split_word(rest);
        rest = after.trim_start();
        let certain = match classify(word) {
            // Messages have brackets after their first words too, such as `[#1]`, `[gfxhub0]` and `[15b3:101e]`.
            Word::Stamp(Time::Unknown) if loose_words > 0 && !word.contains([' ', '+', '.', '…']) => break,
            // The name of a trap looks like a host and a program's tag.
            Word::Label if word == "error:" || starts_with_oops_code(rest) => break,
            Word::Stamp(time) => {
                line.date = if matches!(time, Time::Clock(_)) { word } else { line.date };
                line.time = if time == Time::Unknown { line.time } else { time };
                line.from_kernel |= match time {
                    Time::SinceBoot(uptime) => uptime < MAX_UPTIME,
                    // `dmesg -T` starts with the weekday. Any program may put a date of digits in brackets.
                    Time::Clock(_) => word[1..].starts_with(char::is_alphabetic),
                    Time::Unknown => false,
                };
                true
            }
            Word::Priority(priority) => {
                // A system logger numbers facilities as the kernel does.
                line.from_user |= priority >= 8;
                line.from_kernel |= priority < 8;
                true
            }
            _ if tagged => break,
            // A host's name, however it was blanked out.
            Word::Other if dated && rest.starts_with("kernel: ") => false,
            // After the kernel's own stamp, only journalctl's `HOST kernel:` can be more header.
            _ if matches!(line.time, Time::SinceBoot(_)) && loose_words > usize::from(word == "kernel:") => break,
            Word::Clock(clock) => {
                line.time = Time::Clock(clock);
                line.date = &text[text.len() - line.message.len()..text.len() - after.len()];
                dated = true;
                true
            }
            // The tag has no colon in a log viewer's columns, nor in RFC 5424, where dashes follow it.
            Word::KernelTag
                if word.ends_with(':')
                    || after.starts_with('\t')
                    || ["- ", "[", "NVRM"].iter().any(|next| rest.starts_with(next)) =>
            {
                (tagged, line.from_kernel) = (true, true);
                line.host = host.filter(|_| line.time != Time::Unknown || loose_words == 1);
                while let Some(after) = rest.strip_prefix("- ") {
                    rest = after;
                }
                true
            }
            Word::Level => {
                line.from_kernel |= matches!(before.trim_end().rsplit(' ').next(), Some("kern" | "kern:"));
                true
            }
            Word::Facility if !dated && (word.contains(':') || rest.starts_with(':')) => {
                line.from_user = true;
                true
            }
            Word::Number if loose_words == 0 => true,
            // A program's tag, or the first word of the message.
            Word::Label if dated => {
                if loose_words == 1 && word == "NVRM:" {
                    // Some system loggers write no tag for the kernel.
                    line.message = &text[before.len()..];
                } else if loose_words == 1 && is_program(word, line.message.strip_suffix(rest).unwrap_or_default()) {
                    line.with_tag = (!line.from_user && !word.ends_with("]:")).then_some(&text[before.len()..]);
                    (line.message, line.from_user, line.host) = (rest, true, host);
                    line.prefix = if named_writer { line.prefix } else { before };
                }
                break;
            }
            // What follows is that program's text, even if it looks like more header.
            Word::Label if is_tag_with_pid(word) => break,
            // The host that pdsh or the file that grep names before a bare message.
            Word::Label
                if loose_words == 0
                    && line.time == Time::Unknown
                    && !word.ends_with("]:")
                    && (rest.starts_with("NVRM: ") || rest.starts_with("nvidia-nvswitch")) =>
            {
                true
            }
            Word::Number | Word::Label | Word::Facility | Word::Loose => false,
            Word::KernelTag | Word::Other => break,
        };
        if line.names_writer() && !named_writer {
            line.prefix = before;
        }
        if certain {
            (line.message, loose_words, host) = (rest, 0, None);
        } else {
            loose_words += 1;
            host = Some(word).filter(|word| may_be_host(word)).or(host);
        }
    }
    line
}

/// The other words between a date and a tag are a year, a time zone, a level and `kern.warn`.
fn may_be_host(word: &str) -> bool {
    !word.ends_with(':')
        && !word.starts_with("kern.")
        && (word.len() > 7
            || word.bytes().any(|it| it.is_ascii_lowercase())
            || word.contains(|it: char| it.is_ascii_digit()))
        && !word.bytes().all(|it| it.is_ascii_digit() || it == b'-' || it == b':')
        && is_host_name(word)
        && !is_level(word)
}

/// `NAME[PID]:`
pub fn is_tag_with_pid(word: &str) -> bool {
    let parts = word.strip_suffix("]:").and_then(|rest| rest.rsplit_once('['));
    parts.is_some_and(|(name, pid)| !name.is_empty() && name != "kernel" && pid.parse::<u32>().is_ok())
}

pub fn is_level(word: &str) -> bool {
    ["emerg", "alert", "crit", "err", "warn", "warning", "notice", "info", "debug"].contains(&word)
}

/// Whether `words`, which follow a date, are `HOST TAG:` and not the start of a message such as `EDAC MC0:`.
fn is_program(tag: &str, words: &str) -> bool {
    // A level is no host, so this is some tool's own log, and what its tag names is unknown.
    if ["INFO ", "WARN ", "WARNING ", "ERROR ", "DEBUG "].iter().any(|level| words.starts_with(level)) {
        return false;
    }
    let is_message = || tag == "watchdog:" || has_keyword(words);
    tag.ends_with("]:") || !is_message() && !tag.starts_with(|it: char| it.is_ascii_digit())
}

/// `0000 [#1]`
fn starts_with_oops_code(text: &str) -> bool {
    text.trim_start_matches(|it: char| it.is_ascii_hexdigit()).starts_with(" [#")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MESSAGES: [&str; 17] = [
        "divide error: 0000 [#1] SMP NOPTI",
        "invalid opcode: 0000 [#1] SMP",
        "Internal error: Oops: 0000000096000004 [#1] SMP",
        "pci 0000:00:06.0: [15b3:101e] type 00 class 0x020000",
        "amdgpu 0000:c1:00.0: amdgpu: [gfxhub0] no-retry page fault",
        "NVRM: Xid (PCI:0000:17:00): 79, pid=4, name=[1.5] kernel: , GPU has fallen off the bus.",
        "NVRM: GPU 0000:17:00.0: RmInitAdapter failed! (0x1:0x2:3)",
        "pcieport 0000:00:01.0: AER: Corrected error received: 0000:17:00.0",
        "mlx5_core 0000:4b:00.0 eth2: TX timeout detected",
        "[Hardware Error]: System Fatal error.",
        "{3}[Hardware Error]: event severity: fatal",
        "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout",
        "EDAC MC0: 1 UE memory read error on DIMM_B1 (page:0x1)",
        "nvme nvme2: Disabling device after reset failure: -19",
        "NMI watchdog: Watchdog detected hard LOCKUP on cpu 9",
        "kernel BUG at mm/slub.c:42!",
        "Kernel panic - not syncing: Fatal exception",
    ];

    #[test]
    fn every_header_comes_off_every_message() {
        for header in [
            "",
            "[   12.500000] ",
            "<4>[   12.500000][ T4021] ",
            "[   12.500000 <    0.000100>] ",
            "[Tue Mar  3 09:15:02 2026] ",
            "[Di Mär  3 09:15:02 2026] gpu-7 kernel: ",
            "[Mar 3 09:15] ",
            "[  +0.000310] ",
            "2026-03-03T09:15:02,000123+00:00 ",
            "kern  :warn  : [   12.500000] ",
            "kern  :notice: 2026-03-03T09:15:02,000123+00:00 ",
            "Mar  3 09:15:02 gpu-7 kernel: ",
            "Mar  3 09:15:02 gpu-7 kern.warn kernel: [   12.500000] ",
            "3月 03 09:15:02 gpu-7 kernel: ",
            "Tue 2026-03-03 09:15:02 UTC gpu-7.example.test kernel: ",
            "2026-03-03T09:15:02.000123+01:00 gpu-7 kernel: ",
            "1772529302.000123 gpu-7 kernel: ",
            "[   12.500000] gpu-7 kernel: ",
            "<4>1 2026-03-03T09:15:02Z gpu-7 kernel - - - [   12.500000] ",
            "192.0.2.7: kern: warning: [2026-03-03T09:15:02.000123Z]: ",
            "gpu-7: [   12.500000] ",
            "/var/log/kern.log.1:Mar  3 09:15:02 gpu-7 kernel: ",
            "dmesg.txt:812:[   12.500000] ",
            "   812\t[   12.500000] ",
            "12.500000] ",
            "[...] ",
            "3/3/26 9:15 AM\tkernel\t",
            "Mar  3 09:15:02 gpu-7 kernel: <4>[   12.500000] ",
            "> [   12.500000] ",
            " kernel:[   12.500000] ",
            " kernel:",
            "[…] ",
            "Mar  3 09:15:02 <hostname> kernel: ",
            "Mar  3 09:15:02 [redacted] kernel: ",
            "Mar  3 09:15:02 ***** kernel: ",
        ] {
            for message in MESSAGES {
                let text = format!("{header}{message}");
                let line = split(&text);
                assert_eq!((line.message, line.from_user), (message, false), "{text}");
            }
        }
    }

    #[test]
    fn a_programs_line_is_known_for_one() {
        for header in [
            "Mar  3 09:15:02 gpu-7 monitor[88]: ",
            "Mar  3 09:15:02 gpu-7 root: ",
            "<12>[   12.500000] ",
            "user  :warn  : [   12.500000] ",
            "daemon:info  : [   12.500000] ",
            "192.0.2.7: user: warning: [2026-03-03T09:15:02.000123Z]: ",
        ] {
            let text = format!("{header}{}", MESSAGES[0]);
            let line = split(&text);
            assert_eq!((line.message, line.from_user), (MESSAGES[0], true), "{text}");
        }
    }

    #[test]
    fn a_header_is_not_sought_inside_a_message() {
        let message = format!("Memory cgroup stats for /a kernel: {}", MESSAGES[0]);
        assert_eq!(split(&format!("[ 12.5] {message}")).message, message);
        assert_eq!(split(&format!("gpu-7: {}", MESSAGES[5])).message, MESSAGES[5]);
    }

    #[test]
    fn the_uptime_is_preferred_to_the_clock() {
        assert_eq!(split("Mar 3 01:00:02 a kernel: [ 2.5][ T1] x").time, Time::SinceBoot(Duration::from_millis(2500)));
        assert_eq!(split("Mar 3 01:00:02 a kernel: x").time, Time::Clock(Duration::from_secs(3602)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..crate::testing::seeded() })]

        #[test]
        fn the_message_is_always_the_end_of_the_line(text in r"(\[|\]|<|>|:| |kernel|12|\.|é|T|user|1e400|\PC){0,24}") {
            prop_assert!(text.ends_with(split(&text).message));
        }
    }
}
