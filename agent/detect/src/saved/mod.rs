//! Faults in saved logs, streamed in bounded memory: the work of `sickbay scan`.

mod blocks;
mod header;
mod input;
mod journal;
mod log;
mod tally;

use std::{
    io::{self, Read},
    sync::{Arc, mpsc},
    thread,
};

pub use self::{
    blocks::BLOCK_BYTES,
    tally::{MAX_FAULTS, Row, Tally},
};
use self::{
    blocks::{Block, Blocks, Keywords},
    log::Log,
};
use crate::config::Config;

/// How far reading may get ahead of recognising.
const BLOCKS_AHEAD: usize = 2;

pub struct Scanner {
    keywords: Keywords,
    config: Arc<Config>,
}

impl Scanner {
    pub fn new(config: Config) -> Self {
        Self { keywords: Keywords::new(), config: Arc::new(config) }
    }

    /// What was read before an error, such as the end of a cut archive, is still scanned.
    pub fn scan(&self, name: &str, input: Box<dyn Read + '_>, tally: &mut Tally) -> io::Result<()> {
        let mut blocks = Blocks::new(input::decoded(input)?, &self.keywords);
        let first = blocks.next(Block::default());
        let mut log = Log::new(name, first.text(), &self.config, tally);
        first.give_to(&mut log);
        let overlapped = if blocks.has_ended() { Ok(()) } else { overlap(&mut blocks, &mut log) };
        log.finish();
        tally.lines += blocks.lines();
        overlapped.and(blocks.outcome())
    }
}

/// Reads and searches on this thread while another recognises. The two take about equally long.
fn overlap(blocks: &mut Blocks<impl Read>, log: &mut Log) -> io::Result<()> {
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
