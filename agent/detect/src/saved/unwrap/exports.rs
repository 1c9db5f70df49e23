//! Lines of JSON: gathers a value that spans several, and reads the messages that it holds.

use serde_json::Value;

use super::Unwrapper;
use crate::saved::{
    blocks::MAX_LONG_LINE_BYTES,
    doubt::Doubt,
    export::{Messages, Role},
    header::{self, Line},
    json::{self, Unfinished},
    origin::{Origin, Writer},
    plain::Plain,
};

impl Unwrapper<'_> {
    pub(super) fn json(&mut self, text: &str, origin: &Origin, layers: usize) {
        let line = self.log.line_number();
        let parsed = json::parse(text);
        let may_go_on = parsed.is_err() && !origin.is_exported;
        match may_go_on.then(|| json::nesting(text)).flatten() {
            Some(depth @ 1..) => {
                self.unfinished =
                    Some(Unfinished { text: text.into(), origin: origin.clone(), line, depth, is_rest: false });
            }
            _ => self.parsed(parsed, text, origin, line, layers),
        }
    }

    fn parsed(&mut self, parsed: Result<Vec<Value>, String>, text: &str, origin: &Origin, line: u64, layers: usize) {
        match parsed {
            Ok(values) => values.iter().for_each(|value| self.export(value, origin, line, layers)),
            // A program's message may start like JSON without being an export.
            Err(_) if origin.is_exported => self.log.unattributed(text, origin),
            Err(why) => {
                self.log.move_to(line);
                self.log.doubt(origin.host.as_deref(), Doubt::DamagedJson(why));
                // The lost fields might have named a program, unless those that are left name the kernel.
                let fields = json::sound_fields(text);
                if fields.get("_TRANSPORT").is_some_and(|it| it == "kernel") && fields.contains_key("MESSAGE") {
                    self.export(&fields.into(), origin, line, layers);
                } else {
                    self.log.unattributed(text, origin);
                }
            }
        }
    }

    /// Whether the line belongs to a value that an earlier one opened.
    pub(super) fn continues_json(&mut self, line: &str) -> bool {
        let Some(mut value) = self.unfinished.take() else { return false };
        let Some(nesting) = json::nesting(line).filter(|_| value.text.len() < MAX_LONG_LINE_BYTES) else {
            let is_long = value.text.len() >= MAX_LONG_LINE_BYTES;
            self.abandon(value, if is_long { Doubt::TooLong } else { Doubt::DamagedJson("it is cut short".into()) });
            self.log.move_to(self.latest_line);
            return false;
        };
        if value.text == "[" {
            value.line = self.latest_line;
        } else {
            value.text.push('\n');
        }
        value.text += line;
        (value.depth, self.has_context) = (value.depth + nesting, true);
        if value.depth <= 0 {
            self.parsed(json::parse(&value.text), &value.text, &value.origin, value.line, 0);
            return true;
        }
        if let Some(items) = value.take_items() {
            self.parsed(json::parse(&items), &items, &value.origin, value.line, 0);
        }
        self.unfinished = Some(value);
        true
    }

    /// One record that was cut short must not hide the whole ones that were gathered after it.
    pub(super) fn abandon(&mut self, Unfinished { text, origin, line, is_rest, .. }: Unfinished, doubt: Doubt) {
        self.log.move_to(line);
        // A stray bracket in a log of text is no export.
        if is_rest || text.contains('"') {
            self.log.doubt(origin.host.as_deref(), doubt);
        }
        for (text, number) in text.lines().zip(line..) {
            self.log.move_to(number);
            match json::parse(text).ok().filter(|_| json::starts(text)) {
                Some(values) => values.iter().for_each(|value| self.export(value, &origin, number, 0)),
                None => self.log.unattributed(text, &origin),
            }
        }
    }

    pub(super) fn export(&mut self, value: &Value, origin: &Origin, line: u64, layers: usize) {
        if origin.is_exported {
            let mut inner = Messages::default();
            inner.add(value, origin, line);
            return self.read_messages(&mut inner, layers + 1);
        }
        self.exported.add(value, origin, line);
        if self.exported.is_full() {
            self.read_exported();
        }
    }

    pub(super) fn read_exported(&mut self) {
        if !self.exported.is_empty() {
            let (mut messages, line) = (std::mem::take(&mut self.exported), self.log.line_number());
            self.read_messages(&mut messages, 1);
            self.log.move_to(line);
        }
    }

    fn read_messages(&mut self, messages: &mut Messages, layers: usize) {
        for message in messages.take_oldest_first() {
            self.log.move_to(message.line);
            let (Plain { text, .. }, origin) = (Plain::of(message.text.as_bytes()), &message.origin);
            match message.role {
                Role::KernelMessage => self.log.verbatim(without_stamp(text.trim()), None, origin),
                Role::Other => self.log.unattributed(&text, origin),
                // The lines of one message are all its writer's, whatever header the later ones imitate.
                Role::Lines
                    if text.trim().contains('\n') && origin.date.is_some() && header::split(&text).from_user =>
                {
                    let mut origin = origin.clone();
                    origin.writer = Writer::Program;
                    self.line(&text, &origin, layers);
                }
                Role::Lines => text.lines().for_each(|line| self.inner_line(line, origin, layers)),
            }
        }
    }
}

/// A collector that reads `dmesg` leaves its stamp in the message.
fn without_stamp(message: &str) -> &str {
    let stamp = message.split_inclusive("] ").next().filter(|_| message.starts_with('['));
    let is_stamp = |stamp: &&str| matches!(header::split(stamp), Line { message: "", from_kernel: true, .. });
    &message[stamp.filter(is_stamp).map_or(0, str::len)..]
}
