//! From a file's lines to its messages: takes off the JSON, the prefixes and the headers, outermost first. No I/O.

mod bare;
mod exports;

use std::collections::BTreeMap;

use super::{
    blocks::MAX_LONG_LINE_BYTES,
    doubt::Doubt,
    export::Messages,
    header,
    journal::{Entries, Gathered},
    json::{self, Unfinished},
    log::Log,
    origin::Origin,
    plain::{Plain, with_plain_spaces},
    prefix,
    suspect::{Suspects, has_keyword},
};
use crate::{kernel::record::Record, text::cut};

/// Every one of a file's first lines is read, keyword or not, to learn its form and its hosts.
pub const LINES_READ_WHOLE: u64 = 16_384;
const MAX_LAYERS: usize = 6;
const MAX_GUESSED_HOSTS: usize = 1000;

pub struct Unwrapper<'a> {
    log: Log<'a>,
    suspects: &'a Suspects,
    entries: Entries,
    unfinished: Option<Unfinished>,
    exported: Messages,
    /// The file has records or sections of several lines, so a line with no keyword may say whose the next ones are.
    has_context: bool,
    /// What the last heading said.
    section: Origin,
    has_named_section: bool,
    has_nameless_section: bool,
    follows_rule: bool,
    prefixes: Prefixes,
    lines: u64,
    binary_lines: u64,
    latest_line: u64,
}

/// Whether this file's lines have a prefix. In a line with no header, `gpu-7:` looks just like the kernel's `usb1:`.
#[derive(Default)]
struct Prefixes {
    /// A header or a known message has followed one.
    is_proven: bool,
    lines: u64,
    /// A command's failure has followed one that names a host.
    has_failure: bool,
    /// The hosts of the lines that were read before that, and whether each had a message.
    guessed_hosts: BTreeMap<String, bool>,
}

impl Prefixes {
    fn guess(&mut self, host: String, is_message: impl FnOnce() -> bool) {
        self.lines += 1;
        if self.guessed_hosts.len() < MAX_GUESSED_HOSTS {
            let has_message = self.guessed_hosts.entry(host).or_default();
            *has_message = *has_message || is_message();
        }
    }
}

impl<'a> Unwrapper<'a> {
    pub fn new(log: Log<'a>, suspects: &'a Suspects) -> Self {
        Self {
            log,
            suspects,
            entries: Entries::default(),
            unfinished: None,
            exported: Messages::default(),
            has_context: false,
            section: Origin::default(),
            has_named_section: false,
            has_nameless_section: false,
            follows_rule: false,
            prefixes: Prefixes::default(),
            lines: 0,
            binary_lines: 0,
            latest_line: 0,
        }
    }

    /// Whether the next line matters even if it has no keyword.
    pub fn wants_any_line(&self) -> bool {
        self.latest_line < LINES_READ_WHOLE
            || self.has_context
            || self.is_prefixed()
            || self.unfinished.is_some()
            || self.entries.is_open()
            || self.log.wants_any_line()
    }

    pub fn read(&mut self, number: u64, bytes: &[u8]) {
        self.latest_line = number;
        self.log.move_to(number);
        if bytes.len() >= MAX_LONG_LINE_BYTES {
            self.log.doubt(None, Doubt::TooLong);
        }
        let Plain { text, is_binary } = Plain::of(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
        self.binary_lines += u64::from(is_binary);
        let trimmed = text.trim();
        if trimmed.is_empty() {
            return;
        }
        self.lines += 1;
        if self.continues_json(trimmed) || self.log.continues_program(&text, &self.section) {
            return;
        }
        match self.entries.push(&text, number) {
            Gathered::Taken => {}
            Gathered::Finished(entry, line) => self.export(&entry, &self.section.clone(), line, 0),
            Gathered::Text => self.line(&text, &self.section.clone(), 0),
        }
    }

    /// `is_whole` says that the input ended, and did not fail.
    pub fn finish(mut self, is_whole: bool) {
        if let Some(unfinished) = self.unfinished.take() {
            self.abandon(unfinished, Doubt::DamagedJson("it is cut short".into()));
        }
        if let Some((entry, line)) = self.entries.finish() {
            self.export(&entry, &self.section.clone(), line, 0);
        }
        self.read_exported();
        self.log.read_rest();
        if self.has_named_section && self.has_nameless_section {
            self.log.keep_unnamed_apart();
        }
        // The logs of `dmesg -t` prove no prefix, but the host that failed must not vanish among them.
        if self.is_prefixed() || self.prefixes.has_failure && self.prefixes.lines == self.lines {
            self.prefixes.guessed_hosts.iter().for_each(|(host, has_text)| self.log.announce(host, *has_text));
        }
        let doubt = match self.lines {
            _ if !is_whole => None,
            0 => Some(Doubt::Empty),
            lines if self.binary_lines * 2 > lines && !self.log.has_headers() => Some(Doubt::NotText),
            _ => (!self.log.has_messages()).then_some(Doubt::NoMessages),
        };
        if let Some(doubt) = doubt {
            self.log.doubt(None, doubt);
        }
        self.log.finish();
    }

    /// One of the lines that an export or a joined output holds.
    fn inner_line(&mut self, text: &str, origin: &Origin, layers: usize) {
        if !text.trim().is_empty() && !self.log.continues_program(text, origin) {
            self.line(text, origin, layers);
        }
    }

    fn line(&mut self, text: &str, origin: &Origin, layers: usize) {
        let (is_indented, text) = (text.starts_with([' ', '\t']), text.trim());
        if layers > MAX_LAYERS {
            return self.log.unattributed(text, origin);
        }
        if json::starts(text) {
            return self.json(text, origin, layers);
        }
        if !origin.is_exported {
            self.read_exported();
        }
        if let Some(record) = Record::parse(text.as_bytes()) {
            let message = record.text();
            return self.log.verbatim(&with_plain_spaces(&message), Some(&record), origin);
        }
        let mut line = header::split(text);
        if !line.names_writer() {
            return self.line_without_header(text, &line, origin, is_indented, layers);
        }
        self.follows_rule = false;
        // Where a logger writes no tag for the kernel, the first word of `mce: ...` looks like a program's.
        if let Some(message) = line.with_tag.filter(|it| has_keyword(it) && self.suspects.alone(it).is_some()) {
            (line.message, line.from_user) = (message, false);
        }
        // A collector may put a date and the word `kernel` before each record.
        if !line.from_user
            && json::starts(line.message)
            && let Ok(values) = json::parse(line.message)
            && !values.is_empty()
        {
            let origin = origin.around(prefix::origin(line.prefix));
            return values.iter().for_each(|value| self.export(value, &origin, self.log.line_number(), layers));
        }
        // Most such lines are a system log's own, and searching each one's date for a host would be slow.
        let is_labelled = || {
            line.prefix.starts_with('[') || cut(line.prefix, " ").map_or(line.prefix, |(first, _)| first).ends_with(':')
        };
        if line.prefix.is_empty() || line.host.is_some() && !is_labelled() {
            return self.log.line(text, &line, origin, false);
        }
        let origin = self.behind(line.prefix, origin, layers);
        self.log.line(text, &line, &origin, false);
    }

    /// The origin of what follows a prefix.
    fn behind(&mut self, prefix: &str, outer: &Origin, layers: usize) -> Origin {
        let mut inner = prefix::origin(prefix);
        if layers == 0 && (inner.host.is_some() || prefix.contains(['|', '{', '"', ','])) {
            self.prefixes.is_proven = true;
            self.prefixes.lines += 1;
        }
        inner.host.take_if(|_| outer.is_exported && outer.host.is_some());
        if let Some(host) = &inner.host {
            self.log.announce(host, false);
        }
        outer.around(inner)
    }

    /// A tool puts its prefix on every line, but a person may have added a few.
    fn is_prefixed(&self) -> bool {
        self.prefixes.is_proven && self.prefixes.lines * 2 >= self.lines
    }
}
