//! How each platform is asked for another machine, and how its answer is read. Each has a file.

mod cluster_api;
mod eks;
pub(super) mod gke;
mod hyperpod;
mod karpenter;

use std::ops::ControlFlow::Continue;

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;
use sickbay_api::{
    Period,
    keys::REPLACEMENT_ANNOTATION,
    policy::{ObjectName, Platform},
    quarantine::Replacement,
};

use super::object::{self, Found, describe};
use crate::{
    effect::{Effect, Flow, NodeEdit, act, object_name},
    fleet::{Target, World},
    objects::NodeView,
    reason::quoted,
};

/// An overdue request may stand for weeks.
const OVERDUE_READ_EVERY: Period = Period::seconds(30);

/// Where a request stands. Each text says so in words.
pub enum Standing {
    /// It has not landed, or has been removed.
    Absent,
    /// It is there, and the platform has shown no sign of acting on it.
    Waiting(String),
    /// The platform is at work, so the request can no longer be taken back.
    Taken(String),
    /// The platform has finished with the old machine.
    Done,
    Refused(String),
    Unreadable(String),
}

/// Why a platform cannot be asked about a node.
pub enum Unfit {
    Unreadable(String),
    /// The node is not that platform's.
    Foreign(String),
}

#[derive(Clone, Copy)]
pub struct Request<'s, 'a> {
    pub target: Target<'a>,
    /// The attempt's.
    pub id: &'s str,
    pub record: &'s Replacement,
}

/// The platform's own object for the node and its UID, if the request goes to one.
type Located = Result<Option<(ObjectName, String)>, Unfit>;
/// The API server's words, if it has refused a write.
type Refusal = Option<String>;

/// Whether the new machine may come up as the same Node, so that only a new boot tells it from the old one.
pub fn keeps_node(platform: Platform) -> bool {
    platform == Platform::Gke
}

pub fn locate(target: Target, platform: Platform) -> Flow<Located> {
    let node = target.node;
    let labelled = |key: &str| match node.label(key) {
        Some(_) if !node.spec.provider_id.is_empty() => Ok(None),
        _ => Err(Unfit::Foreign(format!("the node is not {platform}'s: it lacks a provider ID or the label {key}"))),
    };
    match platform {
        Platform::Karpenter => locate_object(target, karpenter::named_by, karpenter::machine_of),
        Platform::ClusterApi => locate_object(target, cluster_api::named_by, cluster_api::machine_of),
        Platform::Gke => Continue(labelled(gke::POOL_LABEL)),
        Platform::HyperPod => Continue(labelled(hyperpod::HEALTH_LABEL)),
        Platform::Eks if node.spec.provider_id.starts_with("aws://") => Continue(Ok(None)),
        Platform::Eks => Continue(Err(Unfit::Foreign("the node's provider ID does not start with aws://".into()))),
        Platform::Unknown => Continue(Err(Unfit::Foreign("this controller does not know the platform".into()))),
    }
}

/// `named_by` reads the object's name from the Node, or says what that lacks. `machine_of` reads a node's name and
/// provider ID from the object.
fn locate_object(
    target: Target,
    named_by: fn(&Value) -> Result<ObjectName, &'static str>,
    machine_of: fn(&Value) -> [&Value; 2],
) -> Flow<Located> {
    let name = match whole_node(target)? {
        Ok(node) => named_by(node.unwrap_or(&Value::Null)),
        Err(error) => return Continue(Err(Unfit::Unreadable(error))),
    };
    let name = match name {
        Ok(name) => name,
        Err(lack) => return Continue(Err(Unfit::Foreign(lack.into()))),
    };
    // A kubelet writes its own Node's metadata, and must not get another machine replaced by that.
    let is_this_nodes = |found: &Value| machine_of(found) == [target.node.name(), &target.node.spec.provider_id];
    let described = quoted(&describe(&name));
    Continue(match object::get(target.world, &name)? {
        Ok(Some(found)) if is_this_nodes(found) => {
            Ok(Some((name, found["metadata"]["uid"].as_str().unwrap_or_default().into())))
        }
        Ok(Some(_)) => Err(Unfit::Foreign(format!("{described} is another node's"))),
        Ok(None) => Err(Unfit::Foreign(format!("{described} is not in this cluster"))),
        Err(error) => Err(Unfit::Unreadable(error)),
    })
}

/// `node` is absent once the Node has been deleted.
pub fn standing(world: &World, node: Option<&NodeView>, id: &str, record: &Replacement) -> Flow<Standing> {
    if let Some(name) = &record.object {
        return Continue(match recorded_object(world, record)? {
            Err(error) => Standing::Unreadable(error),
            Ok(None) => Standing::Done,
            Ok(Some(found)) if found["metadata"]["deletionTimestamp"].is_string() => {
                Standing::Taken(format!("{} is being deleted", describe(name)))
            }
            Ok(Some(machine)) if record.platform == Platform::ClusterApi => cluster_api::standing(name, machine, id),
            Ok(Some(_)) => Standing::Absent,
        });
    }
    let same_machine = node.filter(|node| *node.spec.provider_id == record.provider_id);
    Continue(match record.platform {
        Platform::Gke => gke::standing(node, id, record),
        Platform::HyperPod => same_machine.map_or(Standing::Done, |node| hyperpod::standing(node, id)),
        Platform::Eks => same_machine.map_or(Standing::Done, eks::standing),
        _ => Standing::Unreadable("this controller cannot follow the request".into()),
    })
}

/// `since` is when the request was recorded.
pub fn send(request: Request, since: Timestamp) -> Flow<Refusal> {
    match request.record.platform {
        Platform::Karpenter => karpenter::send(request),
        Platform::ClusterApi => cluster_api::annotate(request, Some(request.id)),
        Platform::Gke => edit_node(request, gke::request(request.target), Some(request.id)),
        Platform::HyperPod => edit_node(request, hyperpod::request(), Some(request.id)),
        Platform::Eks => eks::send(request.target, since),
        Platform::Unknown => Continue(None),
    }
}

/// Removes a request of ours, unless the platform has begun to act on it.
pub fn withdraw(request: Request) -> Flow<Refusal> {
    let Request { target, id, record } = request;
    match record.platform {
        // A template can go missing after the request was taken up. Left on, the annotation would act once it is back.
        Platform::ClusterApi => cluster_api::annotate(request, None),
        _ if record.accepted => Continue(None),
        Platform::Gke if is_noted(target.node, id) => edit_node(request, gke::withdrawal(), Some(id)),
        Platform::HyperPod if is_noted(target.node, id) => {
            edit_node(request, hyperpod::withdrawal(target.node), Some(id))
        }
        Platform::Eks => eks::withdraw(target),
        _ => Continue(None),
    }
}

pub fn remove_note(request: Request) -> Flow<Refusal> {
    let annotations = request.target.node.replacement_notes().map(|key| (key.into(), None)).collect();
    edit_node(request, NodeEdit { annotations, ..NodeEdit::default() }, None)
}

/// Whether the attempt's write has landed on this Node. A platform may remove the label itself again at once.
fn is_noted(node: &NodeView, id: &str) -> bool {
    node.annotations().get(REPLACEMENT_ANNOTATION).is_some_and(|noted| noted == id)
}

fn edit_node(Request { target, .. }: Request, mut edit: NodeEdit, note: Option<&str>) -> Flow<Refusal> {
    edit.annotations.insert(REPLACEMENT_ANNOTATION.into(), note.map(Into::into));
    edit.patch(target.node, |_| true).map_or(Continue(None), |patch| act(Effect::Node(patch)))
}

/// The object that the record names, unless it is gone or only a namesake is there.
fn recorded_object<'a>(world: &World<'a>, record: &Replacement) -> Flow<Found<'a>> {
    let Some(name) = &record.object else { return Continue(Ok(None)) };
    let is_it = |found: &&Value| found["metadata"]["uid"].as_str() == record.object_uid.as_deref();
    let max_age = if record.overdue { OVERDUE_READ_EVERY } else { Period::seconds(0) };
    Continue(object::get_every(world, max_age, name)?.map(|found| found.filter(is_it)))
}

/// From the API server, with the parts that the cache drops.
fn whole_node<'a>(target: Target<'a>) -> Flow<Found<'a>> {
    object::get(target.world, &object_name("v1", "Node", None, target.node.name()))
}

/// Whether the cached Node is the API server's. One that lags could hide a request that has landed.
pub fn is_cache_current(target: Target) -> Flow<bool> {
    let version = whole_node(target)?.ok().flatten().and_then(|node| node["metadata"]["resourceVersion"].as_str());
    Continue(version == target.node.metadata.resource_version.as_deref())
}
