//! Karpenter terminates the machine of a NodeClaim that is deleted. `karpenter.sh/do-not-disrupt` on the Node, which
//! `repair.holdAutoscaler` sets, holds back only the disruptions that Karpenter begins by itself.

use std::ops::ControlFlow::Continue;

use serde_json::Value;
use sickbay_api::policy::ObjectName;

use super::{Refusal, Request};
use crate::{
    effect::{Call, Flow, object_name},
    names,
    repair::object,
};

const API_VERSION: &str = "karpenter.sh/v1";
const KIND: &str = "NodeClaim";

pub fn named_by(node: &Value) -> Result<ObjectName, &'static str> {
    let mut owners = node["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let name = owners.find(|owner| owner["kind"] == KIND).and_then(|owner| owner["name"].as_str());
    let name = name.filter(|name| names::is_dns_name(name)).ok_or("no NodeClaim of Karpenter's owns the node")?;
    Ok(object_name(API_VERSION, KIND, None, name))
}

pub fn machine_of(claim: &Value) -> [&Value; 2] {
    [&claim["status"]["nodeName"], &claim["status"]["providerID"]]
}

pub fn send(Request { target, record, .. }: Request) -> Flow<Refusal> {
    let Some((object, uid)) = record.object.clone().zip(record.object_uid.clone()) else { return Continue(None) };
    Continue(object::call(target.world, Call::Delete { object, uid })?.err())
}
