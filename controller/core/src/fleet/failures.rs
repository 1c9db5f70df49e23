//! Validations outside any session that a node has failed, and not made good since.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{
    ValidationRequest,
    quarantine::Outcome,
    validation_request::{NodeValidation, Verdict},
};

use super::{Fleet, groups};
use crate::objects::NodeView;

/// One node's verdict in one request.
#[derive(Clone, Copy)]
pub struct Judged<'a> {
    pub request: &'a ValidationRequest,
    pub result: &'a NodeValidation,
    pub at: Timestamp,
}

impl<'a> Judged<'a> {
    fn of(fleet: &Fleet, request: &'a ValidationRequest, node: &NodeView) -> Option<Self> {
        let result = request.node(node.name())?;
        // The verdict on an earlier node of the same name says nothing about this one.
        let is_this_node = result.clean.as_ref().is_none_or(|it| node.metadata.uid.as_ref() == Some(&it.node_uid));
        let last_test = result.tests.iter().filter_map(|run| run.ended_at).max();
        let at = last_test.or(request.status.as_ref()?.finished_at).or(request.creation_timestamp().map(|it| it.0));
        (is_this_node || is_unanswered_for(fleet, request)).then(|| Self {
            request,
            result,
            at: at.unwrap_or_default(),
        })
    }

    /// The tests that failed. There are none if a fault failed the validation.
    pub fn tests(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.result.tests.iter().filter(|run| run.verdict == Verdict::Failed).map(|run| run.name.as_str())
    }

    /// What is the same on other nodes that failed so.
    pub fn cause(&self) -> String {
        self.tests().next().map_or_else(|| self.result.reason.clone(), |test| format!("test {test}"))
    }

    /// Names this failure among what a person's release has dismissed.
    pub fn id(&self) -> String {
        format!("{} since {}", self.cause(), self.at)
    }
}

/// Whether the request is that of a person's session which ended with its Node's deletion. The machine may register again,
/// and with no fault to open a session for, it is then back in service whatever its test found.
fn is_unanswered_for(fleet: &Fleet, request: &ValidationRequest) -> bool {
    let mut owners = request.owner_references().iter().filter_map(|owner| fleet.sessions.get(&owner.name));
    owners.any(|session| {
        let outcome = session.status.as_ref().and_then(|status| status.outcome);
        session.spec.origin.is_none() && outcome == Some(Outcome::NodeDeleted)
    })
}

/// Of every failure on record, whether or not it stands.
pub fn ids(fleet: &Fleet, node: &NodeView) -> Vec<String> {
    let requests = fleet.requests.group(&groups::on_node(node.name()));
    let judged = requests.filter_map(|request| Judged::of(fleet, request, node));
    judged.filter(|it| it.result.verdict == Verdict::Failed).map(|it| it.id()).collect()
}

/// A later pass makes a failure good only if it ran the tests that failed, or the policy no longer has them.
pub fn standing<'a>(fleet: &'a Fleet, node: &NodeView) -> Vec<Judged<'a>> {
    standing_without(fleet, node, None)
}

fn standing_without<'a>(fleet: &'a Fleet, node: &NodeView, left_out: Option<&String>) -> Vec<Judged<'a>> {
    let requests = fleet.requests.group(&groups::on_node(node.name()));
    let judged =
        requests.filter(|it| it.metadata.name.as_ref() != left_out).filter_map(|it| Judged::of(fleet, it, node));
    let (passes, mut failures): (Vec<_>, Vec<_>) = judged.partition(|it| it.result.verdict == Verdict::Passed);
    let policy = fleet.policy_of(node.name()).and_then(|name| fleet.policy(name).ok());
    let dismissed = fleet.health_of(node).map_or(&[][..], |health| &health.spec.acknowledged_conditions);
    failures.retain(|failure| {
        let later = || passes.iter().filter(|pass| pass.at > failure.at);
        let has_passed = |test: &str| later().any(|pass| pass.result.tests.iter().any(|run| run.name == test));
        let is_owed = |test: &str| policy.is_some_and(|it| it.test(test).is_some()) && !has_passed(test);
        failure.result.verdict == Verdict::Failed
            && !dismissed.contains(&failure.id())
            && (!groups::is_handoff(failure.request) || is_unanswered_for(fleet, failure.request))
            && (later().next().is_none() || failure.tests().any(is_owed))
    });
    failures
}

/// Whether deleting the request would change what stands against one of its nodes. That is so of the latest failure of
/// each test, and of a pass that makes good a failure in a request which is kept for another node.
pub fn is_evidence(fleet: &Fleet, request: &ValidationRequest) -> bool {
    let latest_by_test = |node: &NodeView, left_out: Option<&String>| {
        let mut failures = standing_without(fleet, node, left_out);
        failures.sort_by_key(|failure| failure.at);
        failures.iter().map(|it| (it.tests().next(), it.request.name_any())).collect::<BTreeMap<_, _>>()
    };
    let mut nodes = request.spec.nodes.iter().filter_map(|node| fleet.nodes.get(&node.name));
    nodes.any(|node| latest_by_test(node, None) != latest_by_test(node, request.metadata.name.as_ref()))
}
