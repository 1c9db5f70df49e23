//! EKS's automatic repair replaces a node whose condition has been false for ten minutes.

use std::ops::ControlFlow::Continue;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Refusal, Standing};
use crate::{
    effect::{Call, Flow},
    fleet::Target,
    objects::NodeView,
};

const CONDITION: &str = "AcceleratedHardwareReady";
const REASON: &str = "SickbayReplaceNode";

fn is_set(node: &NodeView) -> bool {
    node.condition(CONDITION).is_some_and(|condition| condition.status == "False" && condition.reason == REASON)
}

/// For a node that is still on the old instance.
pub fn standing(node: &NodeView) -> Standing {
    if is_set(node) {
        Standing::Waiting(format!("waiting for EKS to act on {CONDITION}=False"))
    } else {
        Standing::Absent
    }
}

/// The ten minutes count from `since`, however often the condition has to be put back.
pub fn send(target: Target, since: Timestamp) -> Flow<Refusal> {
    let since = format!("{since:.0}");
    let condition = json!({
        "type": CONDITION, "status": "False", "reason": REASON, "message": target.cause(),
        "lastTransitionTime": since, "lastHeartbeatTime": since,
    });
    write(target, &condition, target.node.metadata.resource_version.as_deref())
}

pub fn withdraw(target: Target) -> Flow<Refusal> {
    if !is_set(target.node) {
        return Continue(None);
    }
    write(target, &json!({"type": CONDITION, "$patch": "delete"}), None)
}

/// With a `version` of the Node, the write cannot land late.
fn write(Target { world, node, .. }: Target, condition: &Value, version: Option<&str>) -> Flow<Refusal> {
    let mut metadata = json!({"uid": node.metadata.uid});
    version.into_iter().for_each(|version| metadata["resourceVersion"] = version.into());
    let patch = json!({"metadata": metadata, "status": {"conditions": [condition]}});
    Continue(world.ask(Call::PatchNodeStatus { node: node.name().into(), patch })?.as_ref().err().cloned())
}
