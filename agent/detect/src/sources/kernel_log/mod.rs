//! The kernel's log, followed by event from the start of the boot.

pub mod dependence;
pub mod excerpt;
mod file;
pub mod lines;
mod mount_history;
pub mod mounts;
mod reader;

use std::{io, time::Duration};

use sickbay_api::node_health::SourceState;
use tokio::time::Instant;

pub use self::reader::Reader;
use self::{
    file::{Changes, Chunk, Log, RETRY},
    lines::Lines,
    reader::Clock,
};
use crate::{clock::now, host::Host, kernel::record::Record, sources::link::Link};

const READ_BYTES: usize = 16 * 1024;
/// How long the rest of a report of several records may take.
const REST_OF_REPORT: Duration = Duration::from_millis(500);
const ACCESS_HINT: &str = "; it needs root or CAP_SYSLOG, and printk.devkmsg must not be off";

pub async fn follow(host: Host, mut reader: Reader, mut link: Link) {
    let path = host.path("dev/kmsg");
    let mut changes = Changes::new();
    loop {
        let round = link.begin();
        changes.watch_name(&path);
        let followed = match Log::open(&path) {
            Ok(log) => {
                if log.is_regular() {
                    changes.watch_content(&path);
                }
                reader.is_device = log.is_device();
                let booted = host.uptime().and_then(|uptime| now().checked_sub(uptime).ok());
                reader.clock =
                    booted.map(Clock::BootedAt).or(log.written_at().map(Clock::WrittenAt)).unwrap_or(Clock::Live);
                read(log, &changes, &mut reader, &mut link).await
            }
            Err(error) => Err(error),
        };
        reader.send(&link).await;
        reader.reopened();
        if let Err(error) = followed {
            let hint = if error.kind() == io::ErrorKind::PermissionDenied { ACCESS_HINT } else { "" };
            link.set_state(SourceState::Unavailable, format!("cannot read {}: {error}{hint}", path.display())).await;
            link.finish(round).await;
            tokio::select! {
                () = changes.next() => {}
                () = link.asked() => {}
                () = tokio::time::sleep(RETRY) => {}
            }
        }
    }
}

/// Returns when the log must be opened again.
async fn read(mut log: Log, changes: &Changes, reader: &mut Reader, link: &mut Link) -> io::Result<()> {
    let mut buffer = vec![0; READ_BYTES];
    let mut lines = if log.is_device() { Lines::of_records() } else { Lines::default() };
    let mut announced_loss = None;
    loop {
        let round = link.begin();
        reader.remember_mounts();
        loop {
            let mut bytes = match log.read(&mut buffer)? {
                Chunk::Bytes(length) => &buffer[..length],
                Chunk::End => break,
                Chunk::Replaced => return Ok(()),
            };
            while let Some(line) = lines.next(&mut bytes) {
                if let Some(record) = Record::parse(line) {
                    reader.take(&record, link).await;
                }
            }
            // An endless log must not keep its thread from stopping.
            tokio::task::coop::consume_budget().await;
        }
        reader.clock = Clock::Live;
        reader.give_up_on_overdue_recovery();
        reader.offer(link);
        if announced_loss.replace(reader.lost) != Some(reader.lost) {
            let loss = format!("{} records were overwritten before they could be read", reader.lost);
            reader.send(link).await;
            link.set_state(SourceState::Available, if reader.lost > 0 { &loss } else { "" }).await;
        }
        if !link.has_finished(round) {
            reader.stop_waiting();
            reader.send(link).await;
        }
        link.finish(round).await;
        let recovery_deadline = reader.recovery_deadline();
        tokio::select! {
            () = tokio::time::sleep_until(recovery_deadline.unwrap_or_else(Instant::now)), if recovery_deadline.is_some() => {}
            () = tokio::time::sleep(mount_history::REFRESH_EVERY) => {}
            () = log.readable() => {}
            () = changes.next() => {}
            () = link.room(), if reader.has_unsent() => {}
            () = link.asked() => {}
            () = tokio::time::sleep(REST_OF_REPORT), if reader.is_waiting() => reader.stop_waiting(),
        }
    }
}
