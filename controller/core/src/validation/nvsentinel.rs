//! A test that NVSentinel's lifecycle-manager runs for us.

use std::ops::ControlFlow::Continue;

use serde_json::{Value, json};
use sickbay_api::{
    keys::OWN_POD_LABEL,
    policy::{ObjectName, OutsideTests},
    validation_request::{Launch, Verdict},
};

use super::{Request, launch_state::LaunchState};
use crate::effect::{Call, DONE, Flow, Reply, object_name};

/// The lifecycle-manager cuts long names from the end, so ours are short and differ early.
pub const NAME_PREFIX: &str = "sickbay-nvs";

fn request_name(name: &str) -> ObjectName {
    object_name("nvsentinel.nvidia.com/v1alpha1", "ValidationRequest", None, name)
}

impl Request<'_> {
    /// The request has no owner: deleting one lifts NVSentinel's gate even after a failure, so only passed ones go.
    pub(super) fn outside_state(
        &mut self,
        node: &str,
        wanted: &OutsideTests,
        launch: &mut Launch,
    ) -> Flow<LaunchState> {
        let name = request_name(&launch.job);
        let found = match self.then(self.world.ask(Call::Get(name.clone())))? {
            Ok(Reply::Object(found)) => {
                found.as_ref().filter(|found| found["metadata"].get("deletionTimestamp").is_none())
            }
            Ok(_) => None,
            Err(_) if launch.started_at.is_some() => return Continue(LaunchState::Running),
            Err(error) => return Continue(LaunchState::Starting(error.clone())),
        };
        let uid = found.and_then(|found| found["metadata"]["uid"].as_str());
        if launch.job_uid.as_deref().is_some_and(|known| Some(known) != uid) {
            return Continue(LaunchState::CouldNotRun(format!(
                "lost NVSentinel's request {}, which was deleted",
                launch.job
            )));
        }
        launch.job_uid = uid.map(Into::into);
        if let Some(found) = found {
            return Continue(judge(&found["status"], node, &wanted.tests));
        }
        let metadata = json!({"labels": {OWN_POD_LABEL.0: OWN_POD_LABEL.1}});
        let body = json!({"metadata": metadata, "spec": {"nodes": [{"name": node}], "tests": wanted.tests}});
        Continue(LaunchState::Starting(match self.then(self.world.ask(Call::Create(name, body)))? {
            Ok(_) => "NVSentinel was asked".into(),
            Err(refusal) => format!("NVSentinel's request was refused: {refusal}"),
        }))
    }

    pub(super) fn prune_outside_requests(&self) -> Flow {
        let passed = self.status.nodes.iter().flat_map(|node| &node.tests).filter(|run| run.verdict == Verdict::Passed);
        for launch in passed.filter_map(|run| run.launch.as_ref()).filter(|launch| launch.job.starts_with(NAME_PREFIX))
        {
            let uid = launch.job_uid.clone().unwrap_or_default();
            // Best effort: a leftover is only clutter.
            let _ = self.world.ask(Call::Delete { object: request_name(&launch.job), uid })?;
        }
        DONE
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// `Succeeded` can mean that the node or its tests were skipped, so the groups must show that they ran.
fn judge(status: &Value, node: &str, wanted: &[String]) -> LaunchState {
    let has = |value: &Value, name: &str| list(value).iter().any(|entry| entry == name);
    let groups: Vec<_> = list(&status["testGroups"]).iter().filter(|group| has(&group["nodes"], node)).collect();
    match status["phase"].as_str().unwrap_or("Pending") {
        "Running" => LaunchState::Running,
        "Succeeded" => {
            let was_run = |test: &String| groups.iter().any(|group| has(&group["tests"], test));
            let is_proof = !groups.is_empty()
                && groups.iter().all(|group| group["phase"] == "Succeeded" && !list(&group["tests"]).is_empty())
                && wanted.iter().all(was_run)
                && !has(&status["skipped"]["nodes"], node)
                && list(&status["skipped"]["tests"]).is_empty();
            if is_proof {
                LaunchState::Passed
            } else {
                LaunchState::CouldNotRun("succeeded in NVSentinel without running every test on the node".into())
            }
        }
        "Failed" => {
            let mut reasons =
                groups.iter().filter_map(|group| list(&group["attempts"]).last()?["failureReason"].as_str());
            match reasons.clone().find(|reason| ["TestFailed", "TestTimeout"].contains(reason)) {
                Some(reason) => LaunchState::Failed {
                    why: format!("failed in NVSentinel: {reason}"),
                    exit_code: None,
                    log: String::new(),
                },
                None => LaunchState::CouldNotRun(format!(
                    "could not run in NVSentinel: {}",
                    reasons.next().unwrap_or("no reason given")
                )),
            }
        }
        phase => LaunchState::Starting(format!("NVSentinel's request is {phase}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tests_that_ran_on_the_node_make_a_pass() {
        let group = |node: &str, test: &str| json!([{"nodes": [node], "tests": [test], "phase": "Succeeded"}]);
        let passes = |groups: Value, skipped: Value| {
            let status = json!({"phase": "Succeeded", "testGroups": groups, "skipped": skipped});
            matches!(judge(&status, "n", &["dcgm".into()]), LaunchState::Passed)
        };
        assert!(passes(group("n", "dcgm"), json!({})));
        assert!(!passes(json!([]), json!({})));
        assert!(!passes(group("other", "dcgm"), json!({})));
        assert!(!passes(group("n", "nccl"), json!({})));
        assert!(!passes(group("n", "dcgm"), json!({"nodes": ["n"]})));
        assert!(!passes(group("n", "dcgm"), json!({"tests": ["nccl"]})));
    }

    #[test]
    fn only_a_test_that_failed_blames_the_node() {
        let blames = |reason: &str| {
            let status =
                json!({"phase": "Failed", "testGroups": [{"nodes": ["n"], "attempts": [{"failureReason": reason}]}]});
            matches!(judge(&status, "n", &[]), LaunchState::Failed { .. })
        };
        assert_eq!(
            ["TestFailed", "TestTimeout", "BatchMinimumNotMet", "NodeReadinessViolation"].map(blames),
            [true, true, false, false]
        );
    }
}
