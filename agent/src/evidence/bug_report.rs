//! Running nvidia-bug-report.sh. It can hang in the driver, and it copies logs of any size.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;
use sickbay_api::{
    Fault, FaultKind,
    evidence::{BugReport, BugReportState},
    node_health::Device,
};
use sickbay_detect::{Ending, Runner, Setup};
use tokio::{process::Command, task::spawn_blocking, time::timeout};

use crate::actions::Smi;

const SCRIPT: &str = "nvidia-bug-report.sh";
/// What the script writes in its working directory, with gzip and without.
const OUTPUTS: [&str; 2] = ["nvidia-bug-report.log.gz", "nvidia-bug-report.log"];
const DIRECTORY_PREFIX: &str = "bug-report-";
/// The new one included.
const REPORTS_KEPT: usize = 2;
const DISK_WITHIN: Duration = Duration::from_secs(5);
/// The script runs among the driver's files, where our state directory has no path. So it gets that directory as its
/// standard input, and goes there. The kernel then holds each file that it writes to `$1` blocks of 512 bytes.
const WRAPPER: &str =
    r#"cd /proc/self/fd/0 && ulimit -c 0 && ulimit -f "$1" && PATH="${0%/*}:$PATH" exec "$0" </dev/null 2>&1"#;

/// The directory of one run.
#[derive(Clone)]
pub struct Place(PathBuf);

impl Place {
    pub fn new(parent: &Path, time: Timestamp) -> Self {
        let parent = std::path::absolute(parent).unwrap_or_else(|_| parent.into());
        Self(parent.join(format!("{DIRECTORY_PREFIX}{}", time.strftime("%Y%m%dT%H%M%S%.3fZ"))))
    }

    pub fn running(&self) -> BugReport {
        BugReport { path: self.0.join(OUTPUTS[0]).display().to_string(), ..BugReport::default() }
    }

    /// Deletes the oldest runs, and makes the directory. Only root may read it, since the report holds the host's logs.
    fn prepare(&self) -> io::Result<File> {
        let siblings = self.0.parent().and_then(|parent| fs::read_dir(parent).ok()).into_iter().flatten().flatten();
        let mut runs: Vec<_> =
            siblings.filter(|it| it.file_name().to_string_lossy().starts_with(DIRECTORY_PREFIX)).collect();
        runs.sort_by_key(fs::DirEntry::file_name);
        runs.iter().rev().skip(REPORTS_KEPT - 1).try_for_each(|old| fs::remove_dir_all(old.path()))?;
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        File::open(&self.0)
    }

    /// What the run has left. `trouble` is why it did not end by itself, or ended badly.
    fn result(&self, trouble: Option<String>, most_bytes: u64) -> BugReport {
        let written = OUTPUTS.iter().map(|name| self.0.join(name)).find_map(|path| {
            let file = File::open(&path).ok()?;
            // The reboot that follows may be a hard one.
            let _ = file.sync_all();
            Some((path, file.metadata().ok()?.len())).filter(|(_, bytes)| *bytes > 0)
        });
        let Some((path, bytes)) = written else {
            return failed(trouble.unwrap_or_else(|| "it wrote no report".into()));
        };
        let trouble = (bytes >= most_bytes).then(|| "it reached evidence.bugReportMiB".into()).or(trouble);
        let state = if trouble.is_some() { BugReportState::CutShort } else { BugReportState::Complete };
        BugReport { state, path: path.display().to_string(), bytes, message: trouble.unwrap_or_default() }
    }
}

fn failed(message: String) -> BugReport {
    BugReport { state: BugReportState::Failed, message, ..BugReport::default() }
}

/// For a run that an earlier process left unfinished.
pub fn interrupted(running: &BugReport) -> BugReport {
    let place = Place(Path::new(&running.path).parent().map(Path::to_owned).unwrap_or_default());
    place.result(Some("the agent or the node stopped meanwhile".into()), u64::MAX)
}

/// Only for a fault of NVIDIA's hardware or driver.
pub fn is_wanted(setup: &Setup, faults: &[Fault], inventory: &[Device]) -> bool {
    let is_nvidias = |Fault { finding, .. }: &Fault| {
        matches!(finding.kind, FaultKind::Xid | FaultKind::Sxid | FaultKind::Driver)
            || inventory.iter().any(|device| device.model.starts_with("10de:") && device.is_named_by(finding))
    };
    setup.config.evidence.bug_report && faults.iter().any(is_nvidias)
}

/// Runs the script until it ends, its time is up, or `given_up` resolves.
pub async fn run(setup: &Setup, place: &Place, given_up: impl Future<Output = ()>) -> BugReport {
    let most_bytes = u64::from(setup.config.evidence.bug_report_mib.get()) << 20;
    let command = match command(setup, place, most_bytes).await {
        Ok(command) => command,
        Err(why) => return failed(why),
    };
    let mut runner = Runner::default();
    let trouble = tokio::select! {
        ran = runner.run(command, setup.config.evidence.bug_report_timeout) => match ran {
            Ok((Ending::Exited(status), _)) if status.success() => None,
            Ok((Ending::Exited(status), said)) => {
                Some(format!("{status}: {}", said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default()))
            }
            Ok((Ending::TimedOut | Ending::StillStuck, _)) => Some("it outlasted evidence.bugReportTimeout".into()),
            Err(error) => Some(format!("it could not be started: {error}")),
        },
        () = given_up => Some("it was stopped, so that the repair could start".into()),
    };
    let place = place.clone();
    on_disk(move || place.result(trouble, most_bytes)).await.unwrap_or_else(failed)
}

async fn command(setup: &Setup, place: &Place, most_bytes: u64) -> Result<Command, String> {
    // The script runs nvidia-smi, which would load the module, perhaps in the middle of an upgrade.
    if !fs::read_to_string(setup.host.path("sys/module/nvidia/initstate")).is_ok_and(|state| state.trim() == "live") {
        return Err("the NVIDIA kernel module is not loaded".into());
    }
    let (mut words, script) = Smi::find_sibling(SCRIPT, &setup.host)?;
    words.extend(["sh".into(), "-c".into(), WRAPPER.into(), script, (most_bytes / 512).to_string().into()]);
    let own = place.clone();
    let directory = on_disk(move || own.prepare()).await?;
    let directory = directory.map_err(|error| format!("cannot make {}: {error}", place.0.display()))?;
    let mut command = Command::new(words.remove(0));
    command.args(words).stdin(directory);
    Ok(command)
}

async fn on_disk<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, String> {
    let done = timeout(DISK_WITHIN, spawn_blocking(work)).await;
    done.ok().and_then(Result::ok).ok_or_else(|| "the disk does not answer".into())
}
