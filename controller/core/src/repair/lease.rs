//! The Lease by which medik8s' controllers agree that only one of them works on a node at a time.

use std::ops::ControlFlow::Continue;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use sickbay_api::{Period, Quarantine, policy::ObjectName};

use super::object::{self, describe};
use crate::{
    effect::{Call, DONE, Flow, object_name},
    fleet::{Target, World},
};

fn namespace<'w>(world: &'w World) -> &'w str {
    world.fleet.settings.lease_namespace.as_deref().unwrap_or("medik8s-leases")
}

fn name(world: &World, session: &Quarantine) -> ObjectName {
    object_name("coordination.k8s.io/v1", "Lease", Some(namespace(world)), &format!("node-{}", session.spec.node_name))
}

fn holder(session: &Quarantine) -> String {
    format!("Sickbay-{}", session.name_any())
}

fn end(lease: &Value) -> Option<Timestamp> {
    let renewed = lease["spec"]["renewTime"].as_str()?.parse().ok()?;
    Some(Period::seconds(lease["spec"]["leaseDurationSeconds"].as_u64()?).after(renewed))
}

/// Takes the node's lease for the given time, or says what stands in the way.
pub fn take(target: Target, from: Timestamp, until: Timestamp) -> Flow<Result<(), String>> {
    let (world, name, own) = (target.world, name(target.world, target.session), holder(target.session));
    let start = format!("{from:.6}");
    let mut spec = json!({
        "holderIdentity": own,
        "acquireTime": start,
        "renewTime": start,
        "leaseDurationSeconds": (until.as_second() - from.as_second()).min(i32::MAX.into()),
    });
    let write = match object::get(world, &name)? {
        Err(error) => return Continue(Err(error)),
        Ok(Some(lease)) => {
            let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
            if holder == own && lease["spec"]["renewTime"] == start {
                return Continue(Ok(()));
            }
            if !holder.is_empty() && holder != own && end(lease).is_some_and(|end| world.now <= end) {
                return Continue(Err(format!("{holder} holds {}", describe(&name))));
            }
            spec["leaseTransitions"] = (lease["spec"]["leaseTransitions"].as_i64().unwrap_or(0) + 1).into();
            let metadata = json!({"resourceVersion": lease["metadata"]["resourceVersion"]});
            Call::Patch(name, json!({"metadata": metadata, "spec": spec}))
        }
        Ok(None) => {
            let namespace = object_name("v1", "Namespace", None, namespace(world));
            if object::get(world, &namespace)? == Ok(None) {
                // If this is refused, creating the lease fails too, and that error is shown.
                let _ = object::call(world, Call::Create(namespace, json!({})))?;
            }
            Call::Create(name, json!({"metadata": {"ownerReferences": [target.node.owner_ref(&())]}, "spec": spec}))
        }
    };
    // After a write that succeeded, the next read returns above. To get here, someone must have changed it since.
    let refusal =
        object::call(world, write)?.err().unwrap_or_else(|| "someone else changed it at the same time".into());
    Continue(Err(format!("cannot take the node's lease: {refusal}")))
}

/// Best effort, since a lease runs out by itself.
pub fn give_up(world: &World, session: &Quarantine) -> Flow {
    let name = name(world, session);
    match object::get(world, &name)? {
        Ok(Some(lease)) if lease["spec"]["holderIdentity"] == holder(session) => object::delete(world, &name, lease),
        _ => DONE,
    }
}
