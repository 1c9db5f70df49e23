//! A scratch directory and a process group that go away with this process, however it ends.
//!
//! Destructors do not run on Ctrl-C, on SIGKILL or for statics. So a reaper process waits on a pipe that only we hold
//! open, and cleans up when the kernel closes it.

use std::{
    ffi::OsString,
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

/// The variables that a started program gets from the test. The last is the switch of `scripts/break-guards`: without it
/// a guard would stay whole in the daemons, and no scenario could notice its loss.
const INHERITED: [&str; 4] = ["PATH", "RUST_LOG", "GOGC", "SICKBAY_BROKEN_GUARD"];

/// A dying process may still be writing as `rm` runs, hence the retries.
const REAPER: &str = r#"read -r _; kill -KILL "-$1"; for _ in 1 2 3 4 5; do rm -rf "$2" && break; sleep 1; done"#;

pub struct Sandbox {
    directory: PathBuf,
    /// Leads the group, and keeps its ID from being reused.
    anchor: Child,
    reaper: Child,
}

/// Killed when dropped.
pub struct Process(Child);

impl Process {
    pub fn has_exited(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn await_exit(&mut self) -> ExitStatus {
        crate::eventually("a process to exit", || self.0.try_wait().unwrap())
    }

    #[track_caller]
    pub fn await_exit_within(&mut self, limit: std::time::Duration) -> ExitStatus {
        crate::within(limit, std::time::Duration::from_millis(100), "a process to exit", || self.0.try_wait().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id().try_into().unwrap()), signal).unwrap();
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Sandbox {
    pub fn create() -> Self {
        let directory = tempfile::Builder::new().prefix("sickbay-").tempdir().unwrap().keep();
        let detached = |command: &mut Command| {
            command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
        };
        let anchor = detached(Command::new("sleep").arg("2147483647").stdin(Stdio::null()));
        let group = anchor.id().to_string();
        let reaper =
            detached(Command::new("sh").args(["-c", REAPER, "reaper", &group]).arg(&directory).stdin(Stdio::piped()));
        Self { directory, anchor, reaper }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path.display().to_string()
    }

    /// Runs `command` with its output appended to `<name>.log`, and no way to find any other cluster.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Process {
        let log = File::options().create(true).append(true).open(self.path(format!("{name}.log"))).unwrap();
        let own: Vec<_> = command.get_envs().filter_map(|(key, value)| Some((key.into(), value?.into()))).collect();
        command
            .env_clear()
            .envs::<_, OsString, OsString>(own)
            .envs(std::env::vars_os().filter(|(key, _)| INHERITED.iter().any(|name| key == name)));
        command.env("HOME", &self.directory).current_dir(&self.directory);
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let child = command.process_group(self.anchor.id().try_into().unwrap()).spawn();
        Process(child.unwrap_or_else(|error| panic!("cannot start {name}: {error}")))
    }

    pub fn log_tail(&self, name: &str) -> String {
        let log = self.log(name);
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(15)..].join("\n")
    }

    pub fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(format!("{name}.log"))).unwrap_or_default()).into()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the reaper's pipe first.
        let _ = self.reaper.wait();
        let _ = self.anchor.wait();
    }
}
