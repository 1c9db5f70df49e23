//! The real `sickbay`, run against a test's cluster.

use std::process::{Command, Stdio};

use serde_json::Value;
use sickbay_tests::{binary, cluster::Cluster, eventually};

pub struct Run {
    pub status: i32,
    /// Standard output, then standard error.
    pub text: String,
}

pub fn command(cluster: &Cluster, arguments: &[&str]) -> Command {
    let mut command = Command::new(binary("sickbay"));
    command.args(arguments).env_clear().env("KUBECONFIG", cluster.kubeconfig()).stdin(Stdio::null());
    if arguments.contains(&"--wait") && !arguments.contains(&"--timeout") {
        command.args(["--timeout", "90s"]);
    }
    command.current_dir(cluster.sandbox.path(""));
    command
}

/// Words are split at spaces, and `~` stands for a space within one.
pub fn run(cluster: &Cluster, line: &str) -> Run {
    let words: Vec<_> = line.split(' ').map(|word| word.replace('~', " ")).collect();
    let output = command(cluster, &words.iter().map(String::as_str).collect::<Vec<_>>()).output().unwrap();
    Run {
        status: output.status.code().unwrap(),
        text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    }
}

/// For what depends on a status that the controller may not have written yet.
#[track_caller]
pub fn until_it_says(cluster: &Cluster, line: &str, words: &str) -> Run {
    eventually(&format!("`sickbay {line}` to say {words}"), || {
        Some(run(cluster, line)).filter(|it| it.text.contains(words))
    })
}

impl Run {
    #[track_caller]
    pub fn says(self, status: i32, words: &[&str]) -> Self {
        let missing: Vec<_> = words.iter().filter(|words| !self.text.contains(**words)).collect();
        assert!(
            self.status == status && missing.is_empty(),
            "status {}, without {missing:?}:\n{}",
            self.status,
            self.text
        );
        assert!(!self.text.contains('\x1b'), "an escape sequence went to a pipe: {:?}", self.text);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }
}
