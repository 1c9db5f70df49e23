//! The host's files, below `--host-root`.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::OpenOptionsExt,
    path::{Component, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};

const MAX_LINKS: usize = 16;
const LOCK_DIRECTORY: &str = "run/sickbay";

#[derive(Clone, Debug)]
pub struct Host {
    root: PathBuf,
}

impl Host {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// `relative` has no leading slash.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// The file at a path of the host's, following links as the host would: an absolute one stays below the root.
    pub fn find_file(&self, path: &Path) -> Option<PathBuf> {
        let mut wanted = path.to_owned();
        'links: for _ in 0..MAX_LINKS {
            let mut found = PathBuf::new();
            let mut rest = wanted.components();
            while let Some(component) = rest.next() {
                match component {
                    Component::Normal(name) => found.push(name),
                    Component::ParentDir => drop(found.pop()),
                    _ => continue,
                }
                if let Some(target) = fs::read_link(self.path(&found)).ok().filter(|_| found.pop()) {
                    wanted = found.join(target).components().chain(rest).collect();
                    continue 'links;
                }
            }
            return Some(self.path(found)).filter(|file| file.is_file());
        }
        None
    }

    /// Keeps every other agent off this host while the file is open, whatever its state directory.
    pub fn claim(&self) -> anyhow::Result<Option<File>> {
        let directory = self.path(LOCK_DIRECTORY);
        let path = directory.join("agent.lock");
        // Whoever can open the file can hold the lock.
        let open = |()| File::options().create(true).append(true).mode(0o600).open(&path);
        let locked = fs::create_dir_all(&directory).and_then(open).map_err(TryLockError::Error);
        match locked.and_then(|file| file.try_lock().map(|()| file)) {
            Ok(file) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => {
                bail!("another agent is running on this host: it holds {}", path.display())
            }
            Err(TryLockError::Error(error)) => {
                tracing::warn!(
                    "cannot lock {}, so only the state directory keeps a second agent out: {error}",
                    path.display()
                );
                Ok(None)
            }
        }
    }

    pub fn uptime(&self) -> Option<Duration> {
        let text = fs::read_to_string(self.path("proc/uptime")).ok()?;
        Duration::try_from_secs_f64(text.split_whitespace().next()?.parse().ok()?).ok()
    }

    pub fn boot_id(&self) -> anyhow::Result<String> {
        let path = self.path("proc/sys/kernel/random/boot_id");
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read the boot ID {}", path.display()))?;
        ensure!(!text.trim().is_empty(), "the boot ID {} is empty", path.display());
        Ok(text.trim().into())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_never_lead_out_of_the_root() {
        let root = tempfile::tempdir().unwrap();
        let host = Host::new(root.path());
        fs::create_dir_all(host.path("usr/lib")).unwrap();
        fs::write(host.path("usr/lib/real"), "").unwrap();
        for (link, target) in [
            ("lib", "/usr/lib"),
            ("usr/lib/near", "real"),
            ("far", "../../lib/near"),
            ("out", "/bin/sh"),
            ("loop", "loop"),
        ] {
            symlink(target, host.path(link)).unwrap();
        }
        assert_eq!(host.find_file("/far".as_ref()), Some(host.path("usr/lib/real")));
        assert_eq!((host.find_file("out".as_ref()), host.find_file("loop".as_ref())), (None, None));
    }
}
