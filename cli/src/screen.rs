//! Text for a terminal. All text passes through [`printable`] on its way in, so the only escapes are our own colours.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use clap::ValueEnum;
use jiff::Timestamp;
use serde_json::Value;
use sickbay_api::text::printable;

const MAX_TEXT: usize = 2_000;
const MAX_ROWS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Layout {
    Table,
    /// A table with nothing left out
    Wide,
    Json,
    Yaml,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Plain,
    Strong,
    Good,
    Warning,
    Bad,
}

impl Tone {
    fn paint(self, text: &str) -> String {
        let style = match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Warning => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        };
        format!("{style}{text}{style:#}")
    }
}

#[derive(Default, PartialEq)]
pub struct Screen(String);

impl Screen {
    pub fn say(&mut self, tone: Tone, text: impl AsRef<str>) {
        self.0 += &(tone.paint(&printable(text.as_ref(), MAX_TEXT)) + "\n");
    }

    pub fn line(&mut self, text: impl AsRef<str>) {
        self.say(Tone::Plain, text);
    }

    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    pub fn heading(&mut self, text: impl AsRef<str>) {
        self.gap();
        self.say(Tone::Strong, text);
    }

    /// `titles` are separated by commas, and may be empty. Cells beyond the titles are left out.
    pub fn table(&mut self, indent: &str, titles: &str, rows: impl IntoIterator<Item = (Tone, Vec<String>)>) {
        let titles: Vec<_> = titles.split_terminator(',').map(String::from).collect();
        let most = if titles.is_empty() { usize::MAX } else { titles.len() };
        let rows = (!titles.is_empty()).then_some((Tone::Plain, titles)).into_iter().chain(rows);
        let clean = |cells: Vec<String>| cells.iter().take(most).map(|cell| printable(cell, MAX_TEXT)).collect();
        let rows: Vec<(Tone, Vec<String>)> = rows.map(|(tone, cells)| (tone, clean(cells))).collect();
        let width = |at: usize| rows.iter().filter_map(|(_, row)| Some(row.get(at)?.chars().count())).max();
        let widths: Vec<_> = (0..).map_while(width).collect();
        for (tone, row) in &rows {
            let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
            self.0 += &format!("{indent}{}\n", tone.paint(cells.join("  ").trim_end()));
        }
    }

    /// A table that may be long, and is cut short unless `is_wide`.
    pub fn list(&mut self, titles: &str, rows: impl ExactSizeIterator<Item = (Tone, Vec<String>)>, is_wide: bool) {
        let (all, most) = (rows.len(), if is_wide { usize::MAX } else { MAX_ROWS });
        self.table("", titles, rows.take(most));
        if all > most {
            self.line(format!("... and {} more, which -o wide lists", all - most));
        }
    }

    /// Puts a line above all else.
    pub fn lead_with(&mut self, tone: Tone, text: &str) {
        let rest = std::mem::take(&mut self.0);
        self.say(tone, text);
        self.gap();
        self.0 += &rest;
    }

    /// Changes a line that [`Self::line`] has added, if it is there.
    pub fn replace_line(&mut self, old: &str, new: &str) {
        self.0 = self.0.replace(&format!("\n{old}\n"), &format!("\n{new}\n"));
    }

    /// JSON or YAML, in which every character that could drive a terminal is an escape sequence of the format.
    pub fn data(layout: Layout, value: &Value) -> anyhow::Result<Self> {
        let is_unsafe = |it: char| !it.is_ascii() && printable(it.encode_utf8(&mut [0; 4]), 20).starts_with('\\');
        let is_unsafe = |it: char| it == '\x7f' || is_unsafe(it);
        let json = format!("{value:#}\n");
        if layout == Layout::Yaml && !json.contains(is_unsafe) {
            return Ok(Self(serde_saphyr::to_string(value)?));
        }
        // JSON is YAML too.
        let escape = |it: char| if is_unsafe(it) { format!("\\u{:04x}", u32::from(it)) } else { it.into() };
        Ok(Self(json.chars().map(escape).collect()))
    }

    /// Adds what [`Self::data`] has already made safe.
    pub fn append(&mut self, data: &str) {
        self.0 += data;
    }

    /// Without a gap that nothing followed.
    fn text(&self) -> &str {
        self.0.strip_suffix('\n').filter(|rest| rest.ends_with('\n')).unwrap_or(&self.0)
    }

    pub fn plain(&self) -> String {
        anstream::adapter::strip_str(self.text()).to_string()
    }

    /// In colour only on a terminal. A reader such as `head` may leave early; the answer says whether it is still there.
    pub fn print(&self) -> io::Result<bool> {
        let mut out = anstream::stdout().lock();
        match out.write_all(self.text().as_bytes()).and_then(|()| out.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
            result => result.map(|()| true),
        }
    }
}

pub fn say(tone: Tone, text: impl AsRef<str>) -> io::Result<()> {
    let mut screen = Screen::default();
    screen.say(tone, text);
    screen.print().map(drop)
}

/// The two largest units, as kubectl shows ages.
pub fn length(seconds: i64) -> String {
    let units = [("d", 86_400), ("h", 3_600), ("m", 60), ("s", 1)];
    let Some(first) = units.iter().position(|(_, size)| seconds >= *size) else { return "0s".into() };
    let (name, size) = units[first];
    let rest = units.get(first + 1).map(|(name, smaller)| (name, seconds % size / smaller)).filter(|(_, it)| *it > 0);
    format!("{}{name}{}", seconds / size, rest.map(|(name, count)| format!("{count}{name}")).unwrap_or_default())
}

pub fn between(start: Timestamp, end: Timestamp) -> String {
    length(end.duration_since(start).as_secs())
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn or_dash(text: impl Into<String>) -> String {
    Some(text.into()).filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_have_two_units() {
        let lengths = [-5, 0, 59, 60, 61, 3_659, 3_660, 90_000].map(length);
        assert_eq!(lengths, ["0s", "0s", "59s", "1m", "1m1s", "1h", "1h1m", "1d1h"]);
    }

    #[test]
    fn data_reads_back_whole_and_holds_no_raw_control_character() {
        for text in ["a\x1b[2J\r\u{7}", "two\nlines\x1b[2J\n", "\u{9b}2J \u{202e}é\x7f", "no", "1e3"] {
            for layout in [Layout::Json, Layout::Yaml] {
                let value = serde_json::json!({"text": text});
                let Screen(shown) = Screen::data(layout, &value).unwrap();
                assert!(!shown.contains(|it: char| (it.is_control() && it != '\n') || it == '\u{202e}'), "{shown:?}");
                assert_eq!(serde_saphyr::from_str::<Value>(&shown).unwrap(), value);
            }
        }
    }
}
