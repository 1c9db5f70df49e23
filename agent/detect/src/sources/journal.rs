//! The host's systemd journal, where the `journal` feature is on. Every function here blocks.

use std::time::Duration;

pub use self::reader::{ending, is_readable, kernel_records};

pub struct KernelRecord {
    pub uptime: Duration,
    pub from_kernel: bool,
    pub text: String,
}

#[cfg(feature = "journal")]
mod reader {
    use std::{os::unix::ffi::OsStrExt, time::Duration};

    use anyhow::{Context, ensure};
    use systemd::{Journal, id128::Id128, journal::OpenDirectoryOptions};

    use super::KernelRecord;
    use crate::{host::Host, kernel::MAX_LINE_BYTES};

    /// systemd's identifiers for "System shutdown initiated" and "The journal has been stopped".
    const SHUTDOWN: &str = "98268866d1d54a499c4e98921d93bc40";
    const JOURNAL_STOPPED: &str = "d93fb3c9c24d451a97cea615ce59c00b";
    const LAST_ENTRIES: usize = 1000;

    fn open(host: &Host) -> anyhow::Result<Journal> {
        let root = host.path("");
        let mut journal = OpenDirectoryOptions::default()
            .os_root(true)
            .open_directory(root.as_os_str().as_bytes())
            .context("cannot open the journal")?;
        journal.set_data_threshold(MAX_LINE_BYTES)?;
        Ok(journal)
    }

    fn open_boot(host: &Host, boot_id: &str) -> anyhow::Result<(Journal, Id128)> {
        let id = boot_id.replace('-', "");
        let mut journal = open(host)?;
        journal.match_add("_BOOT_ID", id.as_str())?;
        Ok((journal, Id128::from_cstr(id.as_str())?))
    }

    fn field(journal: &mut Journal, name: &str) -> Option<String> {
        let field = journal.get_data(name).ok()??;
        let value = field.value()?;
        Some(String::from_utf8_lossy(&value[..value.len().min(MAX_LINE_BYTES)]).into_owned())
    }

    pub fn is_readable(host: &Host) -> anyhow::Result<()> {
        ensure!(open(host)?.next()? > 0, "the host has no journal that can be read");
        Ok(())
    }

    /// Gives `each` the kernel's records of a boot that are later than `after`, until it returns false.
    pub fn kernel_records(
        host: &Host,
        boot_id: &str,
        after: Option<Duration>,
        mut each: impl FnMut(KernelRecord) -> bool,
    ) -> anyhow::Result<()> {
        let (mut journal, boot) = open_boot(host, boot_id)?;
        journal.match_add("_TRANSPORT", "kernel")?;
        if let Some(after) = after {
            // The journal is ordered by its own clock, from which the kernel log's drifts.
            let early = after.saturating_sub(after / 1000 + Duration::from_secs(5));
            journal.seek_monotonic_usec(boot, early.as_micros().try_into()?)?;
        }
        while journal.next()? > 0 {
            let stamps = ["_SOURCE_BOOTTIME_TIMESTAMP", "_SOURCE_MONOTONIC_TIMESTAMP"];
            let uptime = stamps.iter().find_map(|name| field(&mut journal, name)?.parse().ok());
            let Some(uptime) = uptime.map(Duration::from_micros).filter(|uptime| Some(*uptime) > after) else {
                continue;
            };
            let from_kernel = field(&mut journal, "SYSLOG_FACILITY").is_none_or(|facility| facility == "0");
            if !each(KernelRecord { uptime, from_kernel, text: field(&mut journal, "MESSAGE").unwrap_or_default() }) {
                break;
            }
        }
        Ok(())
    }

    /// Whether a boot's journal ends with a shutdown, or `None` if it has nothing of that boot.
    pub fn ending(host: &Host, boot_id: &str) -> anyhow::Result<Option<bool>> {
        let (mut journal, _) = open_boot(host, boot_id)?;
        journal.seek_tail()?;
        let mut shut_down = None;
        for index in 0..LAST_ENTRIES {
            if journal.previous()? == 0 {
                break;
            }
            let mut is = |name, value| field(&mut journal, name).is_some_and(|it| it == value);
            // A journal also stops when it is restarted, but that is never its last entry.
            if index == 0 && is("MESSAGE_ID", JOURNAL_STOPPED)
                || is("_UID", "0") && is("MESSAGE_ID", SHUTDOWN)
                || is("_PID", "1") && is("UNIT", "shutdown.target")
            {
                return Ok(Some(true));
            }
            shut_down = Some(false);
        }
        Ok(shut_down)
    }
}

#[cfg(not(feature = "journal"))]
mod reader {
    use std::time::Duration;

    use super::KernelRecord;
    use crate::host::Host;

    pub fn is_readable(_: &Host) -> anyhow::Result<()> {
        anyhow::bail!("this build has no journal support")
    }

    pub fn kernel_records(
        host: &Host,
        _: &str,
        _: Option<Duration>,
        _: impl FnMut(KernelRecord) -> bool,
    ) -> anyhow::Result<()> {
        is_readable(host)
    }

    pub fn ending(host: &Host, _: &str) -> anyhow::Result<Option<bool>> {
        is_readable(host).map(|()| None)
    }
}
