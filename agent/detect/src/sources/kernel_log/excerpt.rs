//! The part of the kernel's log that goes with a fault. The log is read a second time for this, so that the reader which
//! finds faults keeps nothing and loses no time.

use std::{
    collections::VecDeque,
    fs, io,
    os::unix::fs::FileTypeExt,
    time::{Duration, Instant},
};

use sickbay_api::{evidence::MAX_KERNEL_LOG_BYTES, text::printable};

use super::{
    READ_BYTES,
    file::{Chunk, Log},
    lines::Lines,
};
use crate::{kernel::record::Record, sources::Setup, verdict::MAX_EVIDENCE_BYTES};

/// A log that is flooded has no end.
const READ_WITHIN: Duration = Duration::from_secs(2);
/// Leaves room for the line that marks a gap.
const BUDGET: usize = MAX_KERNEL_LOG_BYTES - 64;
const BEFORE_FAULT: usize = BUDGET * 3 / 8;
const THROUGH_FAULT: usize = BUDGET * 6 / 8;

/// The lines before and after the first that holds one of `anchors`, and the latest ones. With no such line, only the
/// latest ones. It blocks.
pub fn read(setup: &Setup, anchors: &[String]) -> io::Result<String> {
    let path = setup.host.path("dev/kmsg");
    if fs::metadata(&path)?.file_type().is_fifo() {
        // What we read from it, the reader that finds faults would never see.
        return Err(io::Error::other("a FIFO cannot be read twice"));
    }
    let (mut log, started_at) = (Log::open(&path)?, Instant::now());
    let mut lines = if log.is_device() { Lines::of_records() } else { Lines::default() };
    let (mut buffer, mut excerpt) = (vec![0; READ_BYTES], Excerpt::default());
    while started_at.elapsed() < READ_WITHIN
        && let Chunk::Bytes(length) = log.read(&mut buffer)?
    {
        let mut bytes = &buffer[..length];
        while let Some(line) = lines.next(&mut bytes) {
            let Some(record) = Record::parse(line).filter(|it| it.from_kernel || setup.config.allow_user_records)
            else {
                continue;
            };
            let (seconds, microseconds) = (record.uptime.as_secs(), record.uptime.subsec_micros());
            for text in record.text().lines().map(|text| printable(text, MAX_EVIDENCE_BYTES)) {
                let is_anchor = anchors.iter().any(|anchor| text.contains(anchor.trim_end_matches('.')));
                excerpt.add(format!("[{seconds:5}.{microseconds:06}] {text}\n"), is_anchor);
            }
        }
    }
    Ok(excerpt.finish())
}

#[derive(Default)]
struct Excerpt {
    /// From before the anchor to some way after it. Empty until the anchor has come.
    around: String,
    latest: VecDeque<String>,
    latest_bytes: usize,
    left_out: u64,
}

impl Excerpt {
    fn add(&mut self, line: String, is_anchor: bool) {
        if is_anchor && self.around.is_empty() {
            self.keep_latest(BEFORE_FAULT);
            *self = Self { around: self.latest.drain(..).chain([line]).collect(), ..Self::default() };
        } else if !self.around.is_empty() && self.latest.is_empty() && self.around.len() + line.len() <= THROUGH_FAULT {
            self.around += &line;
        } else {
            self.latest_bytes += line.len();
            self.latest.push_back(line);
            self.keep_latest(BUDGET - self.around.len());
        }
    }

    fn keep_latest(&mut self, bytes: usize) {
        while self.latest_bytes > bytes
            && let Some(oldest) = self.latest.pop_front()
        {
            self.latest_bytes -= oldest.len();
            self.left_out += 1;
        }
    }

    fn finish(self) -> String {
        let has_gap = self.left_out > 0 && !self.around.is_empty();
        let gap = has_gap.then(|| format!("... {} lines left out ...\n", self.left_out));
        [self.around].into_iter().chain(gap).chain(self.latest).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Config, Host};

    fn excerpt_of(lines: impl Iterator<Item = String>, anchor: &str) -> String {
        let root = tempfile::tempdir().unwrap();
        let setup = Setup::new(Host::new(root.path()), Config::default(), root.path().into());
        fs::create_dir(setup.host.path("dev")).unwrap();
        fs::write(setup.host.path("dev/kmsg"), lines.map(|line| line + "\n").collect::<String>()).unwrap();
        read(&setup, &[anchor.into()]).unwrap()
    }

    #[test]
    fn a_flood_pushes_out_neither_the_fault_nor_what_led_to_it() {
        let flood = || (0..5_000).map(|number| format!("4,{number},{number},-;line {number} of the log"));
        let text = excerpt_of(flood(), "line 2000 of");
        assert!((8_000..=MAX_KERNEL_LOG_BYTES).contains(&text.len()), "{}", text.len());
        assert!(["line 1950 ", "line 2000 ", "line 2050 ", "line 4999 "].iter().all(|line| text.contains(line)));
        let kept_after = text.lines().skip_while(|line| !line.contains("line 2000 ")).count() - 1;
        assert!(text.contains(&format!("... {} lines left out", 3_000 - kept_after)), "{text}");

        let latest = excerpt_of(flood(), "overwritten long ago");
        assert!(latest.ends_with("[    0.004999] line 4999 of the log\n") && latest.contains("line 4800 "));
    }

    #[test]
    fn a_programs_line_is_left_out_and_control_characters_are_spelled_out() {
        let lines = ["12,1,1,-;forged", r"4,2,2500000,-;name=\x1b[2J\x0anext"].map(String::from);
        assert_eq!(excerpt_of(lines.into_iter(), "x"), "[    2.500000] name=\\u{1b}[2J\n[    2.500000] next\n");
    }
}
