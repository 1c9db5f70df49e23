//! Running nvidia-smi where it can reach nvidia-persistenced.
//!
//! That daemon keeps the GPUs open, and nvidia-smi must tell it to let go, through the socket
//! `/var/run/nvidia-persistenced/socket`. The agent's container has no such socket. So nvidia-smi runs among the files
//! that the driver came with: the GPU Operator's driver container, or else the host.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use sickbay_detect::{Ending, Host, Runner, Setup, nvml};
use tokio::process::Command;

use crate::actions::host_access::{Capability, enter_host, is_this_machine};

const DIRECTORIES: [&str; 4] =
    ["usr/bin", "usr/local/bin", "home/kubernetes/bin/nvidia/bin", "usr/libexec/nvidia/tesla/bin"];
/// A reset writes to sysfs, so the driver's root gets ours. Only this command's own mount namespace sees that mount.
const ENTER_DRIVER_ROOT: [&str; 5] =
    ["unshare", "--mount", "sh", "-c", r#"mount --rbind "$0" "$1/sys" 2>&1 && exec chroot "$@" 2>&1"#];

pub struct Smi {
    /// The command line, up to nvidia-smi's own arguments.
    pub(super) words: Vec<OsString>,
    /// NVML, where the loader would not find it by itself.
    library: Option<PathBuf>,
    needs_chroot: bool,
    runner: Runner,
}

impl Smi {
    pub fn find(Setup { host, config, .. }: &Setup) -> Result<Self, String> {
        let library = nvml::loaded_library(host, config.nvml.library.as_deref());
        Self::find_on(host, library, is_this_machine(host))
    }

    pub(super) fn find_on(host: &Host, library: Option<PathBuf>, is_real: bool) -> Result<Self, String> {
        Self::find_named("nvidia-smi", host, library, is_real)
    }

    /// Another of the driver's programs: the words that lead to where it must run, and its path there.
    pub fn find_sibling(name: &str, host: &Host) -> Result<(Vec<OsString>, OsString), String> {
        let mut found = Self::find_named(name, host, None, is_this_machine(host))?;
        found.check_privileges().map_err(|why| why.replace("nvidia-smi", name))?;
        let program = found.words.pop().unwrap_or_default();
        Ok((found.words, program))
    }

    fn find_named(name: &str, host: &Host, library: Option<PathBuf>, is_real: bool) -> Result<Self, String> {
        let search = |root: &Host| DIRECTORIES.iter().find_map(|it| root.find_file(&Path::new(it).join(name)));
        let driver = Host::new(host.path(nvml::OPERATOR_ROOT));
        let in_driver = search(&driver);
        // Some installers put only the driver's own files there, and nothing could run in such a root.
        let chrooted = in_driver.clone().filter(|_| driver.path("sys").is_dir());
        let program = in_driver.or_else(|| search(host));
        let program = program.ok_or_else(|| format!("{name} is neither on the host nor in the driver's root"))?;
        let needs_chroot = chrooted.is_some();
        let (mut words, program, library) = if needs_chroot {
            let sys = if is_real { "/sys".into() } else { host.path("sys") };
            let mut enter = Vec::from(ENTER_DRIVER_ROOT.map(OsString::from));
            enter.extend([sys.into(), driver.path("").into()]);
            (enter, seen_from(&driver, &program), None)
        } else if is_real {
            (enter_host(&host.path("")), seen_from(host, &program), library.map(|library| seen_from(host, &library)))
        } else {
            (Vec::new(), program, library)
        };
        words.push(program.into());
        Ok(Self { words, library, needs_chroot, runner: Runner::default() })
    }

    /// Why this process could not run it, if it could not.
    pub fn check_privileges(&self) -> Result<(), String> {
        if self.needs_chroot && !(Capability::Chroot.is_held() && Capability::Admin.is_held()) {
            return Err("the driver is in a container, and the agent needs CAP_SYS_CHROOT and CAP_SYS_ADMIN to run \
                        nvidia-smi there"
                .into());
        }
        Ok(())
    }

    pub async fn run(&mut self, arguments: &[&str], limit: Duration) -> io::Result<(Ending, String)> {
        let (program, words) = self.words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        command.args(words).args(arguments).stdin(Stdio::null());
        // Only this one library: nsenter starts in our container, and a library path would give it the host's libc.
        command.envs(self.library.iter().map(|library| ("LD_PRELOAD", library)));
        self.runner.run(command, limit).await
    }
}

/// The path of a file below `root`, for a program whose root directory that is.
fn seen_from(root: &Host, file: &Path) -> PathBuf {
    Path::new("/").join(file.strip_prefix(root.path("")).unwrap_or(file))
}
