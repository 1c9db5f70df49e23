//! Tests that a node in service has failed twice, where their request asks for a session then.

use kube::ResourceExt;
use sickbay_api::{policy::RuleSet, validation_request::Verdict};

use crate::{
    fleet::{
        Fleet,
        failures::{self, Judged},
        groups,
    },
    names,
    objects::NodeView,
    policy::Policy,
    restored,
};

#[derive(Clone, Copy)]
pub struct TestMatch<'a> {
    pub rules: &'a RuleSet,
    pub failure: Judged<'a>,
    /// Whether the node is still in the boot in which it failed. If not, it needs only to be tested again.
    pub is_of_this_boot: bool,
}

/// A failure says nothing about the node once its test has been edited, or if that test fails on node after node.
pub fn matches<'a>(fleet: &'a Fleet, policy: &'a Policy, node: &NodeView) -> Vec<TestMatch<'a>> {
    if fleet.requests.count(groups::FAILED) == 0 {
        return Vec::new();
    }
    let is_trusted = |failure: &Judged| {
        let mut failed = failure.result.tests.iter().filter(|run| run.verdict == Verdict::Failed);
        failure.request.spec.quarantine_on_failure
            && !restored::is_copy(failure.request)
            && !failure.result.doubted
            && failure.at > fleet.suspects_cleared_at(&policy.name)
            && failure.result.clean.as_ref().map(|it| &it.node_uid) == node.uid().as_ref()
            && failed.any(|run| {
                run.singles_out_node()
                    && policy.test(&run.name).is_some_and(|test| names::digest(test) == run.digest)
                    && !fleet.is_suspect_test(&policy.name, &run.name)
            })
    };
    let boot_id = fleet.health_of(node).and_then(|health| health.status.as_ref()).map(|report| &report.boot_id);
    let as_match = |failure: Judged<'a>| TestMatch {
        rules: &policy.failed_test_rules,
        failure,
        is_of_this_boot: failure.result.clean.as_ref().map(|it| &it.boot_id) == boot_id,
    };
    failures::standing(fleet, node).into_iter().filter(is_trusted).map(as_match).collect()
}
