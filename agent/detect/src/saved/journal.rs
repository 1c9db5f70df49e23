//! journalctl's structured output: JSON on one line or many, and the `FIELD=value` forms.

use std::time::Duration;

use serde::Deserialize;

use crate::kernel::{MAX_LINE_BYTES, Time};

const MAX_ENTRY_BYTES: usize = 8 * MAX_LINE_BYTES;

#[derive(Debug, Default, Deserialize)]
pub struct Entry {
    #[serde(rename = "MESSAGE", alias = "message", alias = "log", alias = "msg")]
    message: Option<Message>,
    #[serde(rename = "_TRANSPORT")]
    transport: Option<String>,
    #[serde(rename = "SYSLOG_FACILITY")]
    facility: Option<String>,
    #[serde(rename = "__MONOTONIC_TIMESTAMP")]
    uptime: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Message {
    Text(String),
    /// How journalctl writes a message that is not printable UTF-8.
    Bytes(Vec<u8>),
}

impl Entry {
    pub fn from_json(text: &str) -> Option<Self> {
        let text = text.trim_start_matches(|it: char| !it.is_ascii_graphic());
        let text = text.strip_prefix("data: ").unwrap_or(text).trim_end_matches([',', ' ']);
        serde_json::from_str(text.starts_with('{').then_some(text)?).ok()
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        match &self.message {
            Some(Message::Text(text)) => text.into(),
            Some(Message::Bytes(bytes)) => String::from_utf8_lossy(bytes),
            None => "".into(),
        }
    }

    /// `None` if the entry does not say. What a program writes to `/dev/kmsg` has the kernel's transport too.
    pub fn is_from_kernel(&self) -> Option<bool> {
        Some(self.transport.as_ref()? == "kernel" && self.facility.as_ref().is_none_or(|facility| facility == "0"))
    }

    pub fn time(&self) -> Time {
        let microseconds = self.uptime.as_ref().and_then(|uptime| uptime.parse().ok());
        microseconds.map_or(Time::Unknown, |it| Time::SinceBoot(Duration::from_micros(it)))
    }
}

/// Gathers the entries that take several lines.
#[derive(Default)]
pub struct Gatherer {
    json: Option<String>,
    fields: Option<Entry>,
}

pub enum Gathered {
    /// The line is part of no entry.
    Text,
    Taken,
    Finished(Entry),
}

impl Gatherer {
    /// Whether a log that starts so has such entries.
    pub fn is_needed(start: &[u8]) -> bool {
        let start = String::from_utf8_lossy(&start[..start.len().min(MAX_LINE_BYTES)]);
        start.split(['\n', '\r']).any(|line| line.trim_start_matches('\u{feff}').trim() == "{" || starts_fields(line))
    }

    pub fn push(&mut self, line: &str) -> Gathered {
        let trimmed = line.trim_start_matches('\u{feff}').trim();
        if trimmed == "{" {
            self.json = Some(String::new());
        }
        // A stray brace in a log of text must not hide the lines after it.
        let is_json = || trimmed.starts_with('"') || trimmed.bytes().all(|it| b"0123456789[]{}, ".contains(&it));
        self.json = self.json.take().filter(|_| is_json());
        if let Some(json) = &mut self.json {
            json.push_str(trimmed);
            if !matches!(trimmed, "}" | "},") && json.len() < MAX_ENTRY_BYTES {
                return Gathered::Taken;
            }
            return self
                .json
                .take()
                .and_then(|json| Entry::from_json(&json))
                .map_or(Gathered::Text, Gathered::Finished);
        }
        if starts_fields(trimmed) {
            return self.fields.replace(Entry::default()).map_or(Gathered::Taken, Gathered::Finished);
        }
        let (Some(entry), Some((name, value))) = (&mut self.fields, trimmed.split_once('=')) else {
            return Gathered::Text;
        };
        match name {
            "MESSAGE" => entry.message = Some(Message::Text(value.into())),
            "_TRANSPORT" => entry.transport = Some(value.into()),
            "SYSLOG_FACILITY" => entry.facility = Some(value.into()),
            "__MONOTONIC_TIMESTAMP" => entry.uptime = Some(value.into()),
            _ if name.bytes().all(|it| it.is_ascii_uppercase() || it == b'_') => {}
            _ => return Gathered::Text,
        }
        Gathered::Taken
    }

    pub fn finish(&mut self) -> Option<Entry> {
        self.fields.take()
    }
}

/// The first line of an entry in `-o export` or `-o verbose`.
fn starts_fields(line: &str) -> bool {
    line.starts_with("__CURSOR=") || line.contains(" [s=") && line.contains(";i=") && line.trim_end().ends_with(']')
}
