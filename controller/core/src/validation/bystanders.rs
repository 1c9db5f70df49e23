//! A test that asks for no GPU can run beside a job, and fail because the job has the GPUs. Where a failure would take
//! the node out of service, it would end that job too.

use std::ops::ControlFlow::Continue;

use super::{Request, candidate::Candidate, launch_state::LaunchState};
use crate::{
    effect::{Call, Flow, Reply},
    fleet::{gpu_use::is_gpu_workload, store::Cached},
    reason::quoted,
};

impl Request<'_> {
    /// Turns such a failure into a launch that could not run. An idle test has given way before it comes to that.
    pub(super) fn excuse_if_busy(&mut self, candidate: &Candidate, state: LaunchState) -> Flow<LaunchState> {
        let (world, spec) = (self.world, &self.object.spec);
        let LaunchState::Failed { why, .. } = &state else { return Continue(state) };
        if !spec.quarantine_on_failure || spec.idle {
            return Continue(state);
        }
        let Ok(Reply::Pods(pods)) = self.then(world.ask(Call::ListPods { node: candidate.node.name().into() }))? else {
            return Continue(LaunchState::CouldNotRun(format!(
                "has no verdict: the node's pods cannot be listed. It {why}"
            )));
        };
        let resources = [candidate.policy.spec.validation.gpu_resource.clone()].into();
        Continue(match pods.iter().find(|pod| is_gpu_workload(pod, &resources, &world.fleet.settings.namespace)) {
            Some(pod) => LaunchState::CouldNotRun(format!(
                "has no verdict: pod {} uses the node's GPUs. It {why}",
                quoted(&pod.key())
            )),
            None => state,
        })
    }
}
