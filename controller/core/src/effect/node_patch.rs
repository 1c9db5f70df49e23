//! The one way to write a Node. A [`NodePatch`] can only be made here, and always names the version it is based on.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use serde_json::{Value, json};
use sickbay_api::{Taint, policy::SchedulingGate};

use crate::objects::{NodeView, plain_taint};

/// What should be so on a node. Whatever it does not mention stays as it is.
#[derive(Debug, Default)]
pub struct NodeEdit {
    /// Added unless a taint of that key and effect is there.
    pub add_taints: Vec<Taint>,
    /// Removed on an exact match.
    pub remove_taints: Vec<Taint>,
    pub cordon: Option<bool>,
    /// `None` removes.
    pub annotations: BTreeMap<String, Option<String>>,
    pub labels: BTreeMap<String, Option<String>>,
}

#[derive(Debug)]
pub struct NodePatch {
    node: Arc<NodeView>,
    body: Value,
    isolates: bool,
}

impl NodePatch {
    pub fn node(&self) -> &Arc<NodeView> {
        &self.node
    }

    /// A JSON merge patch.
    pub fn body(&self) -> &Value {
        &self.body
    }

    /// Whether it adds a taint or a cordon.
    pub fn isolates(&self) -> bool {
        self.isolates
    }
}

impl NodeEdit {
    /// Lifts what the gate says a pass lifts, whoever applied it.
    pub fn open_gate(&mut self, gate: &SchedulingGate, node: &NodeView) {
        let is_lifted = |taint: &Taint| {
            let mut listings = gate.taints.iter().filter(|listed| listed.taint.covers(taint)).peekable();
            listings.peek().is_some() && listings.all(|listed| listed.remove)
        };
        self.remove_taints.extend(node.taints().filter(is_lifted));
        if gate.cordon.remove {
            self.cordon = Some(false);
        }
    }

    /// `None` if the node is already so. A taint for which `keeps` is true stays, since another part of Sickbay wants it.
    pub fn patch(&self, node: &Arc<NodeView>, keeps: impl Fn(&Taint) -> bool) -> Option<NodePatch> {
        let mut taints = node.spec.taints.clone();
        let is_to_go = |taint: &Taint| self.remove_taints.contains(taint) && !keeps(taint);
        taints.retain(|taint| !is_to_go(&plain_taint(taint)));
        let kept = taints.len();
        for wanted in &self.add_taints {
            if !taints.iter().any(|taint| plain_taint(taint).same_slot(wanted)) {
                let value = Some(wanted.value.clone()).filter(|value| !value.is_empty());
                taints.push(core::Taint {
                    key: wanted.key.clone(),
                    value,
                    effect: wanted.effect.to_string(),
                    time_added: None,
                });
            }
        }
        let cordon = self.cordon.filter(|cordon| *cordon != node.spec.unschedulable);
        let isolates = taints.len() > kept || cordon == Some(true);

        let mut body = Value::Null;
        if taints != node.spec.taints {
            body["spec"]["taints"] = json!(taints);
        }
        if let Some(cordon) = cordon {
            body["spec"]["unschedulable"] = cordon.into();
        }
        for (key, value) in
            self.annotations.iter().filter(|(key, value)| node.annotations().get(*key) != value.as_ref())
        {
            body["metadata"]["annotations"][key] = json!(value);
        }
        for (key, value) in self.labels.iter().filter(|(key, value)| node.label(key) != value.as_deref()) {
            body["metadata"]["labels"][key] = json!(value);
        }
        if body.is_null() {
            return None;
        }
        // Taints are one atomic list, so only the version check keeps this from erasing someone else's.
        body["metadata"]["uid"] = json!(node.metadata.uid);
        body["metadata"]["resourceVersion"] = json!(node.metadata.resource_version);
        Some(NodePatch { node: node.clone(), body, isolates })
    }
}
