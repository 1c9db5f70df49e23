//! The record format of `/dev/kmsg`: `PRIORITY,SEQUENCE,MICROSECONDS,FLAGS[,...];TEXT`.

use std::{borrow::Cow, time::Duration};

use crate::text::lossy;

#[derive(Debug, PartialEq)]
pub struct Record<'a> {
    /// Facility 0, which no write from user space can have.
    pub from_kernel: bool,
    pub sequence: u64,
    pub uptime: Duration,
    escaped: &'a [u8],
}

impl<'a> Record<'a> {
    /// `None` for anything else, such as the indented `KEY=value` lines that follow a record.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        // A system log's lines start with digits too.
        line.iter().position(|it| !it.is_ascii_digit()).filter(|at| *at > 0 && line[*at] == b',')?;
        let end = memchr::memchr(b';', line)?;
        let mut fields = std::str::from_utf8(&line[..end]).ok()?.split(',');
        let mut number = || fields.next()?.parse::<u64>().ok();
        let (priority, sequence, microseconds) = (number()?, number()?, number()?);
        Some(Self {
            from_kernel: priority < 8,
            sequence,
            uptime: Duration::from_micros(microseconds),
            escaped: line[end + 1..].trim_ascii_end(),
        })
    }

    /// The text with each `\xNN` decoded once. It may hold several lines.
    pub fn text(&self) -> Cow<'a, str> {
        if memchr::memchr(b'\\', self.escaped).is_none() {
            return lossy(self.escaped);
        }
        let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|value| value as u8);
        let mut bytes = Vec::with_capacity(self.escaped.len());
        let mut rest = self.escaped;
        while let [first, tail @ ..] = rest {
            if let [b'\\', b'x', high, low, after @ ..] = rest
                && let (Some(high), Some(low)) = (digit(high), digit(low))
            {
                bytes.push(high << 4 | low);
                rest = after;
            } else {
                bytes.push(*first);
                rest = tail;
            }
        }
        String::from_utf8_lossy(&bytes).into_owned().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_ends_at_the_first_semicolon() {
        let record = Record::parse(b"3,41,2500000,-,caller=T7;a;b").unwrap();
        assert_eq!((record.from_kernel, record.sequence, record.uptime.as_millis()), (true, 41, 2500));
        assert_eq!(record.text(), "a;b");
        assert!(!Record::parse(b"12,42,1,-;echoed").unwrap().from_kernel);
        assert_eq!(Record::parse(b" DEVICE=+pci:0000:3b:00.0"), None);
    }

    #[test]
    fn escapes_are_decoded_once() {
        assert_eq!(Record::parse(br"4,1,1,-;a\x0ab \x5cx0a \xff \xzz\").unwrap().text(), "a\nb \\x0a \u{fffd} \\xzz\\");
    }
}
