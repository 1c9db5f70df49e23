//! How much of a node a session takes out of service.

use crate::objects::NodeView;

#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    /// All of it. Its tests wait until as many GPUs are allocatable as it is expected to have.
    Node { expected_gpus: u32 },
}

impl Scope {
    pub fn whole(node: &NodeView, gpu_resource: &str) -> Self {
        Self::Node { expected_gpus: node.capacity(gpu_resource) }
    }

    /// Takes the node as it is now, for a person who may have removed a GPU or changed how they are shared.
    pub fn recount(&mut self, node: &NodeView, gpu_resource: &str) {
        let Self::Node { expected_gpus } = self;
        // A node that had GPUs and offers nothing of that vendor's has lost its device plugin, so it is still waited
        // for. One that has been split into MIG devices offers them under other names.
        let least = if node.offers_vendor_of(gpu_resource) { 0 } else { (*expected_gpus).min(1) };
        *expected_gpus = node.capacity(gpu_resource).max(least);
    }
}
