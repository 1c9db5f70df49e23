//! The one list of nodes that want attention: faulty, degraded, blind, failed or stranded, with or without a session.
//!
//! The `sickbay` command, the metrics and the notifications all read it. It is derived afresh each time. The caches index
//! the objects that could put a node on it, so that takes time in proportion to the troubled nodes, not to the fleet.

mod concern;
mod degraded;
mod entry;
mod faults;
mod sessions;

use std::{collections::BTreeSet, sync::Arc};

pub use concern::{Concern, Level, NoSession};
pub use entry::{Entry, grouped};
use jiff::Timestamp;
pub use sessions::{cause_of, faulty_since};
use sickbay_api::{
    Quarantine,
    keys::{KERNEL_LOG_SOURCE, QUARANTINE_TAINT},
    silence::Silence,
};

use crate::{
    fleet::{Fleet, World, agents, failures, groups, sources},
    isolation::{device, left_behind},
    objects::NodeView,
    readiness,
    reason::Reason,
    session,
    validation::new_nodes,
};

/// Whose clock says how long an agent has been silent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clock {
    /// The fleet's own, by when each report arrived. For a program that has been watching, as the controller has.
    Ours,
    /// The agent's, by the time in its report. For a program that has only just read the cluster.
    Agents,
}

/// Gravest first, and grouped by cause.
pub fn list(fleet: &Fleet, now: Timestamp, clock: Clock) -> Vec<Entry<'_>> {
    let world = World::new(fleet, now);
    let entries: Vec<_> = candidates(fleet, now, clock).into_iter().flat_map(|it| examine(&world, it, clock)).collect();
    grouped(&entries).into_iter().flatten().cloned().collect()
}

/// One node's part of the list.
pub fn of_node<'a>(fleet: &'a Fleet, node: &str, now: Timestamp, clock: Clock) -> Vec<Entry<'a>> {
    let entries = examine(&World::new(fleet, now), node, clock);
    grouped(&entries).into_iter().flatten().cloned().collect()
}

/// Every node for which [`examine`] could find something.
fn candidates(fleet: &Fleet, now: Timestamp, clock: Clock) -> BTreeSet<&str> {
    let mut nodes = BTreeSet::new();
    match clock {
        Clock::Ours => nodes.extend(fleet.first_silent_first().take_while(|node| now >= fleet.silent_at(node))),
        Clock::Agents => nodes.extend(fleet.nodes.all().map(|node| node.name())),
    }
    nodes.extend(fleet.sessions.group(groups::OPEN).map(|session| session.spec.node_name.as_str()));
    nodes.extend(fleet.nodes.group(groups::MARKED).map(|node| node.name()));
    let healths = fleet.healths.group(groups::TROUBLED);
    nodes.extend(healths.filter_map(|health| health.metadata.name.as_deref()));
    nodes.extend(fleet.requests.group(groups::FAILED).flat_map(|it| &it.spec.nodes).map(|node| node.name.as_str()));
    nodes.extend(fleet.evaluation_errors().map(|(node, _)| node));
    nodes.extend(fleet.peers.short_nodes().chain(fleet.withdrawn.nodes()));
    nodes
}

fn examine<'a>(world: &World<'a>, name: &str, clock: Clock) -> Vec<Entry<'a>> {
    let fleet = world.fleet;
    let open: Vec<&Quarantine> = session::in_acting_order(fleet, name).into_iter().map(Arc::as_ref).collect();
    let Some(node) = fleet.nodes.get(name).map(Arc::as_ref) else {
        return open.into_iter().filter_map(sessions::waiting).collect();
    };
    let own = || open.iter().copied().filter(|it| session::is_about(it, node));
    let holder = own().find(|it| sessions::has_reached_node(it, node));
    let mut entries = Vec::new();
    let mut applicant = None;
    if holder.is_none() {
        applicant = own().find(|it| groups::is_for_fault(it));
        let fault = applicant.map(sessions::in_service).or_else(|| faults::without_session(world, node, None));
        // Marks that nobody answers for keep workloads off all the same, so a fault under them is not in service.
        let marks = left_isolated(fleet, node, fault.as_ref()).filter(|_| applicant.is_none());
        let is_unexplained = marks.is_none() && fault.is_none();
        entries.extend(marks.or(fault));
        entries.extend(degraded::withdrawn_gpus(world, node, clock).filter(|_| is_unexplained));
        entries.extend(degraded::fewer_than_peers(world, node));
        let failure = failed_validation(fleet, node).or_else(|| unvalidated_new_node(fleet, node));
        entries.extend(failure.filter(|it| applicant.is_none_or(|session| session.cause() != it.cause)));
    }
    if let Some(scope) = holder.filter(|session| session.isolates_gpu()).and_then(Quarantine::scope) {
        // The rest of the node is in service, and the session answers only for its one GPU.
        entries.extend(faults::without_session(world, node, scope.gpu.as_ref()));
        entries.extend(failed_validation(fleet, node));
    } else if holder.is_none() && applicant.is_none() {
        entries.extend(left_tainted(fleet, node));
    }
    let others = open.iter().copied().filter(|it| applicant.is_none_or(|applicant| !std::ptr::eq(applicant, *it)));
    entries.extend(others.filter_map(sessions::waiting));
    entries.extend(blind_spots(world, node, holder, clock));
    if Silence::in_force(&node.metadata, world.now).is_some() {
        entries.iter_mut().for_each(|entry| entry.level = Level::Silenced);
    }
    entries
}

fn left_isolated<'a>(fleet: &'a Fleet, node: &'a NodeView, fault: Option<&Entry>) -> Option<Entry<'a>> {
    let policy = fleet.policy_of(node.name()).unwrap_or_default();
    let entry = |is_recorded, words: String| {
        let (cause, fault) = fault.map_or(("", String::new()), |it| (it.cause.as_str(), format!(". {}", it.detail)));
        Entry::new(node.name(), policy, Concern::LeftIsolated { is_recorded }, cause, &(words + &fault))
    };
    if let Some(record) = left_behind::find(fleet, node) {
        return Some(entry(true, format!("the taint or cordon of Quarantine {} is still on it", record.session)));
    }
    let taint = node.taints().find(|it| it.key == QUARANTINE_TAINT && !readiness::wants(fleet, node, it))?;
    let entry = entry(false, format!("it has the taint {taint}, and no session is known to have put it there"));
    // A gate can say that this taint outlasts a pass, for someone else to lift.
    let gate = fleet.policy(policy).map_or(&[][..], |it| &it.spec.validation.scheduling_gate.taints);
    let is_meant = gate.iter().any(|listed| listed.taint.covers(&taint));
    Some(Entry { level: if is_meant { Level::Note } else { entry.level }, ..entry })
}

fn left_tainted<'a>(fleet: &'a Fleet, node: &'a NodeView) -> Option<Entry<'a>> {
    let record = device::tainted(fleet.health_of(node)?)?;
    let words = format!("GPU {} still has the DeviceTaintRule of Quarantine {}", record.gpu.pci, record.session);
    let policy = fleet.policy_of(node.name()).unwrap_or_default();
    Some(Entry::new(node.name(), policy, Concern::LeftIsolated { is_recorded: true }, "", &words))
}

fn failed_validation<'a>(fleet: &'a Fleet, node: &'a NodeView) -> Option<Entry<'a>> {
    let failure = failures::standing(fleet, node).into_iter().max_by_key(|failure| failure.at)?;
    let request = failure.request.metadata.name.clone().unwrap_or_default();
    let cause = failure.cause();
    let detail = format!("ValidationRequest {request}: {}", failure.result.message);
    let policy = fleet.policy_of(node.name()).unwrap_or_default();
    Some(Entry::new(node.name(), policy, Concern::ValidationFailed { request }, &cause, &detail))
}

fn unvalidated_new_node<'a>(fleet: &'a Fleet, node: &'a NodeView) -> Option<Entry<'a>> {
    let not_run = new_nodes::not_run(fleet, node)?;
    let (request, result) = (not_run.metadata.name.clone()?, not_run.node(node.name())?);
    let detail =
        format!("it keeps its start-up taint, since ValidationRequest {request} could not run: {}", result.message);
    let policy = fleet.policy_of(node.name()).unwrap_or_default();
    Some(Entry::new(node.name(), policy, Concern::ValidationFailed { request }, &result.reason, &detail))
}

/// What keeps Sickbay from seeing a fault on a node that a policy covers. `holder` is the session that isolates the node.
fn blind_spots<'a>(world: &World<'a>, node: &'a NodeView, holder: Option<&Quarantine>, clock: Clock) -> Vec<Entry<'a>> {
    let (fleet, name) = (world.fleet, node.name());
    let Some(policy) = fleet.policy_of(name) else { return Vec::new() };
    let report = fleet.health_of(node).and_then(|health| health.status.as_ref());
    let reported_at = report.and_then(|report| report.reported_at);
    let is_silent = match clock {
        Clock::Ours => world.now >= fleet.silent_at(name),
        Clock::Agents => report.is_none_or(|report| agents::is_overdue(report, world.now)),
    };
    let mut entries = Vec::new();
    if is_silent {
        let words =
            if reported_at.is_some() { "its agent has stopped reporting" } else { "its agent has never reported" };
        entries.push(Entry::new(name, policy, Concern::AgentSilent, "", words));
    }
    for source in report.filter(|_| !is_silent).into_iter().flat_map(sources::failing) {
        let is_kernel_log = source.name == KERNEL_LOG_SOURCE;
        let concern = if is_kernel_log { Concern::KernelLogUnreadable } else { Concern::SourceUnavailable };
        entries.push(Entry::new(name, policy, concern, &source.name, &format!("{}: {}", source.name, source.message)));
    }
    // Whoever has a node for maintenance may switch it off, or take its driver away.
    if holder.is_some_and(|it| matches!(Reason::of(it), Reason::Maintenance | Reason::AwaitingMaintenance)) {
        entries.iter_mut().for_each(|entry| entry.level = Level::Note);
    }
    entries.extend(fleet.evaluation_error(name).map(|it| Entry::new(name, policy, Concern::EvaluationError, "", it)));
    entries
}
