//! Reading a test pod's status. Only a test that ran and ended badly speaks against the node.

use sickbay_api::text::printable;

use crate::objects::{PodView, holds};

/// How much of the end of a failed test's log is kept. Small, since a request may have many nodes.
const LOG_BYTES: usize = 2_048;
const LINE_BYTES: usize = 300;
/// Waiting will not fix these.
const HOPELESS: [&str; 2] = ["InvalidImageName", "ErrImageNeverPull"];
/// The runtime could not start the command.
const NEVER_STARTED: [&str; 3] = ["StartError", "ContainerCannotRun", "ContainerStatusUnknown"];

#[derive(Debug, PartialEq)]
pub enum PodOutcome {
    Starting(String),
    Running,
    Succeeded,
    Failed {
        exit_code: Option<i32>,
        log: String,
    },
    CouldNotRun(String),
    /// It was evicted, preempted, deleted or shut down.
    Interrupted,
}

pub fn of(pod: &PodView) -> PodOutcome {
    let status = &pod.status;
    let explain =
        |reason: &str, message: &str| if message.is_empty() { reason.into() } else { format!("{reason}: {message}") };
    // The Job controller deletes nothing until its pod has ended, so a deletion is someone else's interruption.
    if holds(&status.conditions, "DisruptionTarget") || pod.metadata.deletion_timestamp.is_some() {
        return PodOutcome::Interrupted;
    }
    if status.phase == "Succeeded" {
        return PodOutcome::Succeeded;
    }
    if status.phase == "Failed" && !status.reason.is_empty() {
        return PodOutcome::CouldNotRun(explain(&status.reason, &status.message));
    }
    if let Some(end) = pod.containers().filter_map(|state| state.terminated.as_ref()).find(|end| end.exit_code != 0) {
        let (reason, message) = (end.reason.as_deref().unwrap_or_default(), end.message.as_deref().unwrap_or_default());
        // 126 and 127 are a shell's words for a command that it could not run.
        let never_ran = NEVER_STARTED.contains(&reason) || matches!(end.exit_code, 126 | 127);
        if never_ran || reason == "OOMKilled" || is_for_another_processor(message) {
            let how = format!("{reason} with exit code {}", end.exit_code);
            return PodOutcome::CouldNotRun(explain(&how, &last_line(message)));
        }
        // A sidecar is killed when the test ends, which is no failure.
        if status.phase == "Failed" {
            return PodOutcome::Failed { exit_code: Some(end.exit_code), log: tail(message) };
        }
    }
    match status.phase.as_str() {
        "Failed" => PodOutcome::Failed { exit_code: None, log: String::new() },
        "Running" => PodOutcome::Running,
        _ => match pod.containers().find_map(|state| state.waiting.as_ref()) {
            Some(waiting) => {
                let reason = waiting.reason.as_deref().unwrap_or("Waiting");
                let why = explain(reason, waiting.message.as_deref().unwrap_or_default());
                if HOPELESS.contains(&reason) { PodOutcome::CouldNotRun(why) } else { PodOutcome::Starting(why) }
            }
            None => PodOutcome::Starting("its pod is pending".into()),
        },
    }
}

/// runc and crun have already reported the container as started when they find that the kernel cannot run its program.
/// So its status is that of an ordinary failure, and the only sign is the one line that they write to its log.
fn is_for_another_processor(log: &str) -> bool {
    log.trim().lines().count() == 1 && log.to_lowercase().contains("exec format error")
}

/// A program usually says last why it stopped, and the presets always do.
pub fn last_line(log: &str) -> String {
    printable(log.trim().lines().next_back().unwrap_or_default(), LINE_BYTES)
}

fn tail(log: &str) -> String {
    let safe = log.lines().map(|line| printable(line, usize::MAX)).collect::<Vec<_>>().join("\n");
    safe[safe.ceil_char_boundary(safe.len().saturating_sub(LOG_BYTES))..].into()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn outcome(status: Value) -> PodOutcome {
        of(&serde_json::from_value(json!({"status": status})).unwrap())
    }

    fn ended(reason: &str, code: i32, message: &str) -> Value {
        let state = json!({"terminated": {"reason": reason, "exitCode": code, "message": message}});
        json!({"phase": "Failed", "containerStatuses": [{"state": state}]})
    }

    #[test]
    fn a_failure_keeps_its_exit_code_and_the_end_of_its_log_as_text() {
        let log = format!("{}\nGPU 3: \x1b[31mFail", "x".repeat(5_000));
        let PodOutcome::Failed { exit_code, log } = outcome(ended("Error", 226, &log)) else { panic!() };
        assert_eq!((exit_code, log.len()), (Some(226), LOG_BYTES));
        assert!(log.ends_with("x\nGPU 3: \\u{1b}[31mFail"), "{log}");
    }

    #[test]
    fn what_is_not_the_nodes_doing_is_no_failure() {
        for status in [
            ended("StartError", 128, "no such file"),
            ended("Error", 127, "sh: dcgmi: not found"),
            ended("OOMKilled", 137, ""),
            json!({"phase": "Failed", "reason": "UnexpectedAdmissionError"}),
            json!({"phase": "Pending", "containerStatuses": [{"state": {"waiting": {"reason": "InvalidImageName"}}}]}),
        ] {
            assert!(matches!(outcome(status.clone()), PodOutcome::CouldNotRun(_)), "{status}");
        }
        let disrupted = json!({"phase": "Failed", "conditions": [{"type": "DisruptionTarget", "status": "True"}]});
        assert_eq!(outcome(disrupted), PodOutcome::Interrupted);
        let pulling =
            json!({"phase": "Pending", "containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull"}}}]});
        assert_eq!(outcome(pulling), PodOutcome::Starting("ErrImagePull".into()));
    }
}
