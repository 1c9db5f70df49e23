//! Child processes that may hang, print without end or leave children behind.

use std::{
    io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::{
    io::AsyncReadExt,
    process::{Child, ChildStdout, Command},
    time::timeout,
};

const MAX_OUTPUT_BYTES: usize = 64 * 1024;
/// How long a killed process may take to go.
pub const GRACE: Duration = Duration::from_secs(2);

pub enum Ending {
    Exited(ExitStatus),
    TimedOut,
    /// The last one outlived SIGKILL, as a process stuck in a driver does, so none was started.
    StillStuck,
}

/// Runs one child at a time.
#[derive(Default)]
pub struct Runner {
    killed: Option<Child>,
    shares_stderr: bool,
}

/// Kills a process group when dropped, also when the agent stops.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = killpg(group, Signal::SIGKILL);
        }
    }
}

impl Runner {
    /// Its children's errors go to the agent's log.
    pub fn sharing_stderr() -> Self {
        Self { killed: None, shares_stderr: true }
    }

    /// How the command ended, and the start of what it printed.
    pub async fn run(&mut self, mut command: Command, limit: Duration) -> io::Result<(Ending, String)> {
        if let Some(killed) = &mut self.killed
            && timeout(GRACE, killed.wait()).await.is_err()
        {
            return Ok((Ending::StillStuck, String::new()));
        }
        self.killed = None;
        let stderr = if self.shares_stderr { Stdio::inherit() } else { Stdio::null() };
        let mut child = command.stdout(Stdio::piped()).stderr(stderr).process_group(0).spawn()?;
        drop(command);
        let group = Group(child.id().and_then(|id| id.try_into().ok()).map(Pid::from_raw));
        let mut stdout = child.stdout.take().ok_or_else(|| io::Error::other("it has no output"))?;
        let mut output = Vec::new();
        let exit = async {
            tokio::select! {
                status = child.wait() => status,
                () = collect(&mut stdout, &mut output) => child.wait().await,
            }
        };
        let status = timeout(limit, exit).await;
        drop(group);
        let _ = timeout(GRACE, collect(&mut stdout, &mut output)).await;
        let ending = match status {
            Ok(status) => Ending::Exited(status?),
            Err(_) => {
                self.killed = timeout(GRACE, child.wait()).await.is_err().then_some(child);
                Ending::TimedOut
            }
        };
        Ok((ending, String::from_utf8_lossy(&output).into_owned()))
    }
}

async fn collect(stdout: &mut ChildStdout, output: &mut Vec<u8>) {
    let mut buffer = [0; 1024];
    while let Ok(length @ 1..) = stdout.read(&mut buffer).await {
        output.extend(&buffer[..length.min(MAX_OUTPUT_BYTES - output.len())]);
    }
}
