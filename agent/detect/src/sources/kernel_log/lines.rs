//! Whole lines from reads that end anywhere, in bounded memory.

use crate::kernel::MAX_LINE_BYTES;

#[derive(Default)]
pub struct Lines {
    line: Vec<u8>,
    is_whole: bool,
    reads_are_whole: bool,
}

impl Lines {
    /// For the device, where each read is one record. The kernel cuts a long one short, and its newline with it.
    pub fn of_records() -> Self {
        Self { reads_are_whole: true, ..Self::default() }
    }

    /// Takes the next line off `bytes`, cut to [`MAX_LINE_BYTES`]. An unfinished one is kept for the next read.
    pub fn next(&mut self, bytes: &mut &[u8]) -> Option<&[u8]> {
        if self.is_whole {
            self.line.clear();
        }
        // A writer that goes on at its old offset after a truncation leaves zeros before its line.
        let end = memchr::memchr2(b'\n', 0, bytes);
        let (part, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
        self.line.extend(&part[..part.len().min(MAX_LINE_BYTES - self.line.len())]);
        *bytes = rest.get(1..).unwrap_or_default();
        self.is_whole = end.is_some() || self.reads_are_whole && !part.is_empty();
        self.is_whole.then_some(&self.line)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_record_that_lost_its_newline_does_not_swallow_the_next() {
        let (mut lines, mut found) = (Lines::of_records(), Vec::new());
        for mut read in [b"4,1,1,-;cut".as_slice(), b"4,2,2,-;next\n DEVICE=n8\n"] {
            while let Some(line) = lines.next(&mut read) {
                found.push(String::from_utf8_lossy(line).into_owned());
            }
        }
        assert_eq!(found, ["4,1,1,-;cut", "4,2,2,-;next", " DEVICE=n8"]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_lines_do_not_depend_on_where_reads_end(lengths in prop::collection::vec(0..9000_usize, 0..4), size in 1..9000_usize) {
            let text: Vec<u8> = lengths.iter().flat_map(|length| [vec![b'x'; *length], vec![b'\n']].concat()).collect();
            let (mut lines, mut found) = (Lines::default(), Vec::new());
            for mut bytes in text.chunks(size) {
                while let Some(line) = lines.next(&mut bytes) {
                    found.push(line.len());
                }
            }
            prop_assert_eq!(found, lengths.iter().map(|length| MAX_LINE_BYTES.min(*length)).collect::<Vec<_>>());
        }
    }
}
