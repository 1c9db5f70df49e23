//! `dev/kmsg` as the device, a FIFO or a growing file.

use std::{
    fs::{self, File, Metadata, OpenOptions},
    io::{self, ErrorKind, Read, Seek},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;
use nix::{
    libc::O_NONBLOCK,
    sys::{
        inotify::{AddWatchFlags, InitFlags, Inotify},
        stat::makedev,
    },
};
use tokio::io::{Interest, unix::AsyncFd};

/// The pause before another try, where no event can announce that it would work.
pub const RETRY: Duration = Duration::from_secs(1);
const TAIL_BYTES: usize = 256;
const KMSG_DEVICE: u64 = makedev(1, 11);

pub enum Chunk {
    Bytes(usize),
    /// Nothing more for now.
    End,
    /// The path now holds other content, and must be opened again.
    Replaced,
}

pub struct Log {
    path: PathBuf,
    opened: Metadata,
    kind: Kind,
}

enum Kind {
    Stream {
        file: File,
        readiness: AsyncFd<OwnedFd>,
    },
    /// With the last bytes read, which show a truncation even if the file has since grown again.
    Regular {
        file: File,
        tail: Vec<u8>,
    },
}

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        let found = fs::metadata(path)?;
        // Some containers link it to the console or to nothing, whose silence would pass for health.
        if found.file_type().is_char_device() && found.rdev() != KMSG_DEVICE {
            return Err(io::Error::other("it is another device than the kernel's log"));
        }
        // Holding a FIFO's writing end too means that no writer's leaving is an end of file.
        let is_fifo = found.file_type().is_fifo();
        let file = OpenOptions::new().read(true).write(is_fifo).custom_flags(O_NONBLOCK).open(path)?;
        let opened = file.metadata()?;
        let kind = if opened.is_file() {
            Kind::Regular { file, tail: Vec::new() }
        } else if is_fifo || opened.file_type().is_char_device() {
            Kind::Stream { readiness: register(&file)?, file }
        } else {
            return Err(io::Error::other("it is not a device, a FIFO or a file"));
        };
        Ok(Self { path: path.into(), opened, kind })
    }

    pub fn is_device(&self) -> bool {
        self.opened.file_type().is_char_device()
    }

    pub fn is_regular(&self) -> bool {
        self.opened.is_file()
    }

    pub fn written_at(&self) -> Option<Timestamp> {
        self.opened.modified().ok().filter(|_| self.is_regular())?.try_into().ok()
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<Chunk> {
        let length = match &mut self.kind {
            Kind::Stream { file, .. } => read_stream(file, buffer)?,
            Kind::Regular { file, tail } => {
                let mut found = vec![0; tail.len()];
                let start = file.stream_position()?.saturating_sub(tail.len() as u64);
                if file.read_exact_at(&mut found, start).is_err() || found != *tail {
                    return Ok(Chunk::Replaced);
                }
                let length = file.read(buffer)?;
                tail.extend(&buffer[length.saturating_sub(TAIL_BYTES)..length]);
                tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
                length
            }
        };
        let same = |now: Metadata| (now.dev(), now.ino()) == (self.opened.dev(), self.opened.ino());
        Ok(match length {
            0 if fs::metadata(&self.path).is_ok_and(same) => Chunk::End,
            0 => Chunk::Replaced,
            _ => Chunk::Bytes(length),
        })
    }

    /// Resolves when a device or FIFO may have more. Read to the end afterwards.
    pub async fn readable(&self) {
        match &self.kind {
            Kind::Stream { readiness, .. } => ready(readiness).await,
            Kind::Regular { .. } => std::future::pending().await,
        }
    }
}

fn read_stream(mut stream: impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match stream.read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(0),
            // After an overrun the device fails once, then goes on from its oldest record. The sequence shows the gap.
            Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::Interrupted) => {}
            other => return other,
        }
    }
}

#[expect(unsafe_code)]
fn register(descriptor: impl AsFd) -> io::Result<AsyncFd<OwnedFd>> {
    let owned = descriptor.as_fd().try_clone_to_owned()?;
    // SAFETY: the AsyncFd owns the descriptor, and nothing replaces it.
    Ok(unsafe { AsyncFd::register_with_interest(owned, Interest::READABLE) }?)
}

async fn ready(descriptor: &AsyncFd<OwnedFd>) {
    match descriptor.readable().await {
        Ok(mut guard) => guard.clear_ready(),
        Err(_) => tokio::time::sleep(RETRY).await,
    }
}

/// Tells when a path grows, appears or is replaced. A host that has run out of inotify instances is polled.
pub struct Changes {
    events: Option<(Inotify, AsyncFd<OwnedFd>)>,
    watching: bool,
}

impl Changes {
    pub fn new() -> Self {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
        let events = inotify.and_then(|inotify| register(&inotify).ok().map(|readiness| (inotify, readiness)));
        Self { events, watching: false }
    }

    /// Call before opening `path`, so that no change falls in between.
    pub fn watch_name(&mut self, path: &Path) {
        let names =
            AddWatchFlags::IN_CREATE | AddWatchFlags::IN_MOVE | AddWatchFlags::IN_DELETE | AddWatchFlags::IN_ATTRIB;
        self.watching = path.parent().is_some_and(|directory| self.add(directory, names));
    }

    pub fn watch_content(&mut self, path: &Path) {
        self.watching &= self.add(path, AddWatchFlags::IN_MODIFY);
    }

    fn add(&self, path: &Path, flags: AddWatchFlags) -> bool {
        self.events.as_ref().is_some_and(|(inotify, _)| inotify.add_watch(path, flags).is_ok())
    }

    pub async fn next(&self) {
        match self.events.as_ref().filter(|_| self.watching) {
            Some((inotify, readiness)) => {
                ready(readiness).await;
                while inotify.read_events().is_ok() {}
            }
            None => tokio::time::sleep(RETRY).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Overrun(Vec<io::Result<usize>>);

    impl Read for Overrun {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            self.0.remove(0)
        }
    }

    #[test]
    fn an_overrun_is_read_past() {
        let mut device = Overrun(vec![Err(ErrorKind::BrokenPipe.into()), Ok(9), Err(ErrorKind::WouldBlock.into())]);
        assert_eq!(read_stream(&mut device, &mut []).unwrap(), 9);
        assert_eq!(read_stream(&mut device, &mut []).unwrap(), 0);
    }
}
