//! Faults in saved logs, streamed in bounded memory: the work of `sickbay scan`.
//!
//! A kernel message may be wrapped in a JSON export (`json`, `export`), a tool's prefix (`prefix`) and a logger's
//! header (`header`), in any order. `unwrap` takes those off, and learns from them the message's `origin`: its host, and
//! whether a program wrote it. `log` then recognises each machine's messages apart (`stream`), the oldest first
//! (`order`). What looks like a fault and could not
//! be unwrapped (`suspect`) becomes a `doubt`, which leaves the log with no verdict.

mod blocks;
mod date;
mod doubt;
mod export;
mod header;
mod heading;
mod hosts;
mod journal;
mod json;
mod likeness;
mod log;
mod margin;
mod order;
mod origin;
mod plain;
mod prefix;
mod stream;
mod suspect;
mod tally;
mod unwrap;

use std::{
    io::{self, Read},
    sync::{Arc, mpsc},
    thread,
};

pub use self::{
    blocks::BLOCK_BYTES,
    hosts::{Health, Hosts, Scanned, ScannedHost},
    tally::{MAX_FAULTS, Row},
    unwrap::LINES_READ_WHOLE,
};
use self::{
    blocks::{Block, Blocks, Keywords},
    log::Log,
    suspect::Suspects,
    unwrap::Unwrapper,
};
use crate::config::Config;

/// How far reading may get ahead of recognising.
const BLOCKS_AHEAD: usize = 2;

pub struct Scanner {
    keywords: Keywords,
    suspects: Suspects,
    config: Arc<Config>,
}

impl Scanner {
    pub fn new(config: Config) -> Self {
        Self { keywords: Keywords::new(), suspects: Suspects::new(&config), config: Arc::new(config) }
    }

    /// `input` is text in UTF-8. What was read before an error, such as the end of a cut archive, is still scanned.
    pub fn scan(&self, name: &str, input: impl Read, hosts: &mut Hosts) -> io::Result<()> {
        let mut blocks = Blocks::new(input, &self.keywords);
        let mut log = Unwrapper::new(Log::new(name, &self.config, &self.suspects, hosts), &self.suspects);
        blocks.next(Block::default()).give_to(&mut log);
        let overlapped = if blocks.has_ended() { Ok(()) } else { overlap(&mut blocks, &mut log) };
        let lines = blocks.lines();
        let outcome = overlapped.and(blocks.outcome());
        log.finish(outcome.is_ok());
        hosts.unnamed().tally.lines += lines;
        outcome
    }
}

/// Reads and searches on this thread while another recognises. The two take about equally long.
fn overlap(blocks: &mut Blocks<impl Read>, log: &mut Unwrapper) -> io::Result<()> {
    let (full, to_recognise) = mpsc::sync_channel::<Block>(BLOCKS_AHEAD);
    let (used, to_reuse) = mpsc::channel();
    thread::scope(|scope| {
        let recognise = move || {
            for block in to_recognise {
                block.give_to(log);
                let _ = used.send(block);
            }
        };
        thread::Builder::new().spawn_scoped(scope, recognise)?;
        while !blocks.has_ended() && full.send(blocks.next(to_reuse.try_recv().unwrap_or_default())).is_ok() {}
        drop(full);
        Ok(())
    })
}
