//! A simulated host with a standalone agent.

use std::{fs::File, io::Write, path::PathBuf, process::Command};

use sickbay_tests::{
    binary, eventually,
    pki::random_token,
    sandbox::{Process, Sandbox},
};

pub struct StandaloneHost<'a> {
    sandbox: &'a Sandbox,
    pub name: String,
    pub program: PathBuf,
    pub environment: Vec<(&'static str, String)>,
    pub arguments: Vec<&'static str>,
    pub agent: Option<Process>,
    records: u64,
}

impl<'a> StandaloneHost<'a> {
    /// Switched off.
    pub fn new(sandbox: &'a Sandbox, name: &str, config: &str) -> Self {
        sandbox.write(&format!("{name}/agent.yaml"), config);
        let program = binary("sickbay-agent");
        Self {
            sandbox,
            name: name.into(),
            program,
            environment: Vec::new(),
            arguments: Vec::new(),
            agent: None,
            records: 0,
        }
    }

    pub fn boot(&mut self) {
        self.agent = None;
        self.sandbox.write(&format!("{}/root/proc/sys/kernel/random/boot_id", self.name), random_token());
        self.sandbox.write(&format!("{}/root/dev/kmsg", self.name), "");
        self.records = 0;
        self.restart_agent();
    }

    pub fn command(&self, state: &str) -> Command {
        let (mut command, name) = (Command::new(&self.program), &self.name);
        command.args(["--standalone", "--node-name", name, "--listen", "127.0.0.1:0"]).envs(self.environment.clone());
        for (flag, path) in [("--host-root", "root"), ("--state-dir", state), ("--config", "agent.yaml")] {
            command.arg(flag).arg(self.sandbox.path(name).join(path));
        }
        command.args(&self.arguments);
        command
    }

    /// Kills the last one with SIGKILL.
    pub fn restart_agent(&mut self) {
        self.agent = None;
        let starts = self.times_said("watching");
        self.agent = Some(self.sandbox.spawn(&self.name, &mut self.command("state")));
        self.await_said("watching", starts + 1);
    }

    pub fn log(&mut self, line: &str) {
        let mut kmsg = File::options().append(true).open(self.sandbox.path(&self.name).join("root/dev/kmsg")).unwrap();
        kmsg.write_all(format!("4,{0},{0},-;{line}\n", self.records).as_bytes()).unwrap();
        self.records += 1;
    }

    pub fn times_said(&self, words: &str) -> usize {
        self.sandbox.log(&self.name).matches(words).count()
    }

    #[track_caller]
    pub fn await_said(&self, words: &str, times: usize) {
        eventually(&format!("{} to say {words:?} {times} times", self.name), || self.times_said(words) >= times);
    }
}

impl Drop for StandaloneHost<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.sandbox.log_tail(&self.name));
        }
    }
}
