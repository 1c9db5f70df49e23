//! A log in blocks of whole lines, each with the few lines that may hold a fault marked.

use std::{
    io::{self, ErrorKind, Read},
    ops::Range,
};

use aho_corasick::packed::Searcher;
use memchr::{memchr2_iter, memchr3, memrchr3};

use super::{
    margin::indent,
    plain::{ESCAPE, NO_BREAK_SPACE},
    unwrap::Unwrapper,
};
use crate::kernel::KEYWORDS;

pub const BLOCK_BYTES: usize = 256 * 1024;
/// An export may be one line, so a block grows until it holds the line, up to this.
pub const MAX_LONG_LINE_BYTES: usize = 64 << 20;
/// A line is marked this often whatever it holds, so that a host whose lines have no keyword is still seen.
const SAMPLE_EVERY_BYTES: usize = 64 * 1024;
/// How journalctl starts a message that it writes as numbers, which hides its keywords.
const BYTE_ARRAYS: [&str; 2] = ["SSAGE\":[", "SSAGE\" : ["];

/// None on a processor without the vector instructions for it.
pub struct Keywords(Option<Searcher>);

impl Keywords {
    pub fn new() -> Self {
        Self(Searcher::new(KEYWORDS.iter().chain(&BYTE_ARRAYS)))
    }

    fn find(&self, text: &[u8]) -> Option<usize> {
        self.0.as_ref().map_or_else(|| next_text(text), |searcher| Some(searcher.find(text)?.start()))
    }
}

/// Counts lines as an editor would.
#[derive(Clone, Copy, Default)]
struct Count {
    ending: u8,
    seen: u64,
}

impl Count {
    fn add(&mut self, bytes: &[u8]) {
        self.seen += bytecount::count(bytes, self.ending) as u64;
    }
}

#[derive(Default)]
pub struct Block {
    buffer: Vec<u8>,
    length: usize,
    /// The lines before the block, and before each marked line.
    before: Count,
    marked: Vec<(Range<usize>, Count)>,
}

impl Block {
    fn text(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    /// The marked lines, and the others while `log` wants them.
    pub fn give_to(&self, log: &mut Unwrapper) {
        let (text, mut done, mut lines) = (self.text(), 0, self.before);
        for marked in self.marked.iter().map(Some).chain([None]) {
            let until = marked.map_or(text.len(), |(line, _)| line.start);
            while log.wants_any_line()
                && let Some(start) = next_text(&text[done..until])
            {
                let line = line_at(text, done + start);
                lines.add(&text[done..line.start]);
                done = line.end;
                log.read(lines.seen + 1, &text[line]);
            }
            if let Some((line, before)) = marked {
                (done, lines) = (line.end, *before);
                log.read(lines.seen + 1, &text[line.clone()]);
            }
        }
    }

    /// Returns the count of lines up to the block's end.
    fn mark(&mut self, keywords: &Keywords) -> Count {
        let text = &self.buffer[..self.length];
        // A colour or a no-break space can split a keyword, so a line with one is marked whatever else it holds.
        let is_odd = |at: &usize| text[*at] == ESCAPE || text[..=*at].ends_with(NO_BREAK_SPACE);
        let mut oddities = memchr2_iter(ESCAPE, NO_BREAK_SPACE[1], text).filter(is_odd).peekable();
        let (mut done, mut lines) = (0, self.before);
        let last = text.trim_ascii_end().len().saturating_sub(1);
        self.marked.clear();
        loop {
            while oddities.next_if(|at| *at < done).is_some() {}
            // The last line is sampled too, since that is where a file is cut.
            let sample = (done + 1).next_multiple_of(SAMPLE_EVERY_BYTES).min(last);
            let odd = oddities.peek().copied().into_iter().chain((sample > done).then_some(sample)).min();
            let keyword = keywords.find(&text[done..odd.unwrap_or(text.len())]).map(|at| done + at);
            let Some(line) = keyword.or(odd).map(|at| line_at(text, at)) else { break };
            for line in lines_above(text, done, &line).into_iter().rev().chain([line]) {
                lines.add(&text[done..line.start]);
                done = line.end;
                self.marked.push((line, lines));
            }
        }
        lines.add(&text[done..]);
        lines
    }
}

/// A crash leaves zeros in a log, and a serial console bare carriage returns. Both end a line.
fn line_at(text: &[u8], at: usize) -> Range<usize> {
    let start = memrchr3(b'\n', b'\r', 0, &text[..at]).map_or(0, |end| end + 1);
    start..memchr3(b'\n', b'\r', 0, &text[at..]).map_or(text.len(), |length| at + length)
}

/// An indented line may go on with a message whose first line has no keyword, and only that one says who wrote it. These
/// are the lines after `start` that this one is indented under, the nearest first.
fn lines_above(text: &[u8], start: usize, line: &Range<usize>) -> Vec<Range<usize>> {
    let (mut above, mut depth, mut at) = (Vec::new(), indent(&text[line.clone()]), line.start);
    while depth > 0 && at > start {
        let line = line_at(text, at - 1);
        let own = indent(&text[line.clone()]);
        at = line.start;
        if own < depth && own < line.len() && at >= start {
            depth = own;
            above.push(line);
        }
    }
    above
}

fn next_text(text: &[u8]) -> Option<usize> {
    text.iter().position(|byte| !matches!(byte, b'\n' | b'\r' | 0))
}

pub struct Blocks<'a, R> {
    input: R,
    keywords: &'a Keywords,
    /// The start of the line that the last block ended in.
    unfinished: Vec<u8>,
    /// None until the first block has shown what ends a line.
    lines: Option<Count>,
    end: Option<io::Result<()>>,
}

impl<'a, R: Read> Blocks<'a, R> {
    pub fn new(input: R, keywords: &'a Keywords) -> Self {
        Self { input, keywords, unfinished: Vec::new(), lines: None, end: None }
    }

    /// Reuses the memory of `block`.
    pub fn next(&mut self, mut block: Block) -> Block {
        let mut length = self.unfinished.len();
        block.buffer.resize(BLOCK_BYTES.max(2 * length).min(MAX_LONG_LINE_BYTES), 0);
        block.buffer[..length].copy_from_slice(&self.unfinished);
        length = self.fill(&mut block.buffer, length);
        let text = &block.buffer[..length];
        block.before = self.lines.unwrap_or_else(|| {
            let has_newlines = text.contains(&b'\n') || !text.contains(&b'\r');
            Count { ending: if has_newlines { b'\n' } else { b'\r' }, seen: 0 }
        });
        let last =
            Some(line_at(text, length)).filter(|last| last.len() < MAX_LONG_LINE_BYTES).unwrap_or(length..length);
        self.unfinished = text[last.clone()].into();
        block.length = last.start;
        if self.has_ended() && !last.is_empty() {
            block.buffer[length] = block.before.ending;
            block.length = length + 1;
        }
        self.lines = Some(block.mark(self.keywords));
        block
    }

    /// Only the input's end or an error leaves the buffer short.
    fn fill(&mut self, buffer: &mut [u8], mut length: usize) -> usize {
        while length < buffer.len() && self.end.is_none() {
            match self.input.read(&mut buffer[length..]) {
                Ok(0) => self.end = Some(Ok(())),
                Ok(more) => length += more,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => self.end = Some(Err(error)),
            }
        }
        length
    }

    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    pub fn lines(&self) -> u64 {
        self.lines.map_or(0, |lines| lines.seen)
    }

    pub fn outcome(self) -> io::Result<()> {
        self.end.unwrap_or(Ok(()))
    }
}
