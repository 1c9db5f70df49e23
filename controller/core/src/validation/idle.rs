//! Testing nodes whose GPUs are free: which goes next, and the label that says when each last passed.

use std::{cell::OnceCell, sync::Arc};

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use sickbay_api::{
    Period, ValidationRequest,
    keys::TESTED_AT_LABEL,
    policy::{IdleTests, Test},
    validation_request::{NodeName, NodeValidation, TestRun, ValidationRequestSpec, Verdict},
};

use super::{
    reason_of,
    speed::{self, GroupedFigures},
    vacancy::Vacancy,
};
use crate::{
    effect::{DONE, Effect, Flow, NodeEdit, Write, act},
    fleet::{Fleet, World, failures, groups},
    names,
    objects::NodeView,
    reason::Reason,
};

/// After tests that could not run, failed while they were failing everywhere, or passed and have come to look slow.
const RETRY_AFTER: Period = Period::hours(1);
/// However short `idleFor` is, a node that keeps giving way is tried no more often than this.
const SHORTEST_PAUSE: Period = Period::seconds(10);
/// A label that is further ahead than any leader's clock could be is not ours, and must not put the tests off.
const CLOCK_SKEW: Period = Period::hours(2);

/// Makes a request for the node that has gone longest without a verdict, if one is due and the cap has room.
pub fn start_next<'a>(world: &'a World<'a>, policy: &str) -> Flow {
    let fleet = world.fleet;
    let Ok(policy) = fleet.policy(policy) else { return DONE };
    let Some(idle) = &policy.spec.validation.idle else { return DONE };
    if fleet.requests.count(&groups::open_idle_tests(&policy.name)) >= policy.idle_cap(fleet.policy_size(&policy.name))
    {
        return DONE;
    }
    let tests = policy.idle_tests();
    let hindsight: Vec<_> = tests.iter().filter_map(|test| Hindsight::of(world, test)).collect();
    let if_due = |node: &'a Arc<NodeView>| {
        let free_since = fleet.gpu_use.free_since(node.name())?;
        let looks_slow = hindsight.iter().any(|it| it.shows_slow(node));
        let (due_at, judged_at) = schedule(world, idle, &tests, node, looks_slow);
        world.reached(due_at.max(idle.idle_for.after(free_since))).then_some(judged_at)
    };
    let mut due: Vec<_> = fleet.nodes_of(&policy.name).filter_map(|node| Some((if_due(node)?, node))).collect();
    due.sort_by_key(|(judged_at, _)| *judged_at);
    let vacancy = Vacancy::new(world, policy, &tests);
    let Some((_, node)) = due.into_iter().find(|(_, node)| vacancy.is_free_and_healthy(node)) else { return DONE };

    // The name depends only on the cache, so a creation whose reply is lost makes no twin.
    let earlier: Vec<_> = requests(fleet, node).iter().map(|request| request.uid()).collect();
    let name = names::join(node.name(), &format!("idle-{}", names::digest(&(node.uid(), earlier))));
    let spec = ValidationRequestSpec {
        nodes: vec![NodeName { name: node.name().into() }],
        policy: policy.name.clone(),
        tests: tests.iter().map(|test| test.name.clone()).collect(),
        quarantine_on_failure: true,
        idle: true,
        partner_of: None,
    };
    let mut request = ValidationRequest::new(&name, spec);
    request.owner_references_mut().extend(node.owner_ref(&()));
    act(Effect::Request(Write::Create(Arc::new(request))))
}

/// When the node is due, and when a test of it last ended other than by giving way.
fn schedule(
    world: &World,
    idle: &IdleTests,
    tests: &[&Test],
    node: &NodeView,
    looks_slow: bool,
) -> (Timestamp, Timestamp) {
    let passed_at = last_pass(world, tests, node);
    let every = if looks_slow { idle.every.min(RETRY_AFTER) } else { idle.every };
    let unchallenged = passed_at.filter(|time| !has_failed_as_partner(world.fleet, tests, node, *time));
    let mut due_at = unchallenged.map(|time| every.after(time));
    let mut judged_at = passed_at;
    if let Some(request) = requests(world.fleet, node).pop()
        && let Some(result) = request.node(node.name())
    {
        let finished_at = request.status.as_ref().and_then(|status| status.finished_at);
        let has_given_way = reason_of(result) == Reason::GaveWay;
        let is_edited = |run: &TestRun| {
            let test = tests.iter().find(|test| test.name == run.name);
            !run.digest.is_empty() && test.is_none_or(|test| names::digest(test) != run.digest)
        };
        let pause = match result.verdict {
            Verdict::Failed if !result.doubted => idle.every,
            Verdict::Passed => SHORTEST_PAUSE,
            _ if has_given_way => idle.idle_for.max(SHORTEST_PAUSE),
            _ if result.tests.iter().any(is_edited) => SHORTEST_PAUSE,
            _ => idle.every.min(RETRY_AFTER),
        };
        due_at = due_at.max(finished_at.map(|time| pause.after(time)));
        judged_at = judged_at.max(finished_at.filter(|_| !has_given_way));
    }
    (due_at.unwrap_or(Timestamp::MIN), judged_at.unwrap_or(Timestamp::MIN))
}

/// The first nodes of a fleet pass for want of peers. One that the later ones show to be slow need not wait for its turn.
struct Hindsight<'a> {
    world: &'a World<'a>,
    test: &'a Test,
    /// Only a run of the usual size would be repeated, and so replace the record.
    setup: String,
    figures: OnceCell<GroupedFigures<'a>>,
}

impl<'a> Hindsight<'a> {
    fn of(world: &'a World<'a>, test: &'a Test) -> Option<Self> {
        let has_peers = test.expect.iter().any(|expected| expected.peer_tolerance.is_some());
        has_peers.then(|| Self {
            world,
            test,
            setup: speed::setup(test, test.nodes as usize),
            figures: OnceCell::new(),
        })
    }

    fn shows_slow(&self, node: &'a NodeView) -> bool {
        let Self { world, test, setup, figures } = self;
        let records = world.fleet.health_of(node).into_iter().flat_map(|health| &health.spec.measurements);
        let mut own = records.filter(|it| it.setup == *setup && it.passed).flat_map(|record| &record.figures);
        own.any(|figure| {
            test.expect.iter().filter(|expected| speed::lacks_peers(expected, &figure.latest)).any(|expected| {
                let figures = figures.get_or_init(|| GroupedFigures::recorded(world.fleet, setup, world.now));
                let present = figures.peers_of(node).beside(&figure.latest);
                // Its partners in the next run would not count as peers, and it would pass for want of them again.
                present.peers >= expected.min_peers.saturating_add(test.nodes.saturating_sub(1))
                    && speed::compare(expected, &present, &[]).iter().any(|it| it.shortfall.is_some())
            })
        })
    }
}

/// The node's idle tests, in the order in which they ended. One that is open comes last.
fn requests<'a>(fleet: &'a Fleet, node: &NodeView) -> Vec<&'a Arc<ValidationRequest>> {
    let mut own: Vec<_> = fleet.requests.group(&groups::on_node(node.name())).filter(|it| it.spec.idle).collect();
    own.sort_by_key(|request| request.status.as_ref().and_then(|status| status.finished_at).unwrap_or(Timestamp::MAX));
    own
}

/// Whether the request is the latest idle test of a node that still has such tests.
pub(super) fn is_latest(fleet: &Fleet, request: &ValidationRequest) -> bool {
    let mut nodes = request.spec.nodes.iter().filter_map(|node| fleet.nodes.get(&node.name));
    nodes.any(|node| {
        let policy = fleet.policy_of(node.name()).and_then(|name| fleet.policy(name).ok());
        policy.is_some_and(|policy| policy.spec.validation.idle.is_some())
            && requests(fleet, node).pop().is_some_and(|latest| latest.uid() == request.uid())
    })
}

/// Whether a batch for which the node was borrowed has failed since. It is not blamed for that, but may be the cause.
fn has_failed_as_partner(fleet: &Fleet, tests: &[&Test], node: &NodeView, since: Timestamp) -> bool {
    let loans = fleet.requests.group(&groups::on_node(node.name())).filter(|it| it.spec.partner_of.is_some());
    let mut runs = loans.filter_map(|loan| loan.node(node.name())).flat_map(|result| &result.tests);
    runs.any(|run| run.failures > 0 && run.ended_at > Some(since) && tests.iter().any(|test| test.name == run.name))
}

/// When the whole node last passed all of `tests`, for whatever request. The label remembers that once the request is gone.
fn last_pass(world: &World, tests: &[&Test], node: &NodeView) -> Option<Timestamp> {
    let covers = |result: &&NodeValidation| {
        result.verdict == Verdict::Passed
            && !result.one_gpu
            && result.clean.as_ref().map(|clean| &clean.node_uid) == node.metadata.uid.as_ref()
            && tests.iter().all(|test| result.run_of(&test.name).is_some())
    };
    let results = world.fleet.requests.group(&groups::on_node(node.name())).filter_map(|it| it.node(node.name()));
    let ends = results.filter(covers).flat_map(|result| &result.tests).filter_map(|run| run.ended_at);
    ends.chain(tested_at(node)).filter(|time| *time <= CLOCK_SKEW.after(world.now)).max()
}

/// What the node's label says.
pub fn tested_at(node: &NodeView) -> Option<Timestamp> {
    Timestamp::from_second(node.label(TESTED_AT_LABEL)?.parse().ok()?).ok()
}

/// Keeps the node's label up to date, and only its latest idle test. With hourly tests, a day's would fill the memory.
pub fn tend(world: &World, node: &Arc<NodeView>) -> Flow {
    let fleet = world.fleet;
    let Ok(policy) = fleet.policy(fleet.policy_of(node.name()).unwrap_or_default()) else { return DONE };
    let is_wanted = policy.spec.validation.idle.is_some() && !fleet.settings.uninstalling;
    if !is_wanted && node.label(TESTED_AT_LABEL).is_none() {
        return DONE;
    }
    let passed_at = last_pass(world, &policy.idle_tests(), node)
        .filter(|_| is_wanted && failures::standing(fleet, node).is_empty());
    let labels = [(TESTED_AT_LABEL.into(), passed_at.map(|time| time.as_second().to_string()))].into();
    if let Some(patch) = (NodeEdit { labels, ..NodeEdit::default() }).patch(node, |_| false) {
        return act(Effect::Node(patch));
    }
    let mut superseded = requests(fleet, node).into_iter().rev().filter(|request| request.is_finished()).skip(1);
    superseded
        .find(|it| it.metadata.deletion_timestamp.is_none() && !failures::is_evidence(fleet, it))
        .map_or(DONE, |request| act(Effect::Request(Write::Delete(request.clone()))))
}
