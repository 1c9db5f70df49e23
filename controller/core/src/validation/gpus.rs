//! Whether a node's GPUs can be given to pods again.

use std::ops::ControlFlow::Continue;

use super::{Request, candidate::Candidate, job};
use crate::{
    effect::{Call, Flow, Reply},
    gpu_operator::operands,
};

impl Request<'_> {
    /// What is missing, if anything is.
    pub(super) fn missing_gpus(&mut self, candidate: &Candidate) -> Flow<Option<String>> {
        let validation = &candidate.policy.spec.validation;
        let had =
            candidate.session.and_then(|session| session.status.as_ref()).map_or(0, |status| status.allocatable_gpus);
        let had = had.max(candidate.node.capacity(&validation.gpu_resource));
        let needed = had.max(candidate.tests.iter().any(|test| job::uses_device_plugin(test)).into());
        let has = candidate.node.allocatable(&validation.gpu_resource);
        let pause = operands::driver_pause(candidate.node);
        let why = pause.map(|(key, value)| format!("; the driver manager has left {key}={value}")).unwrap_or_default();
        if has < needed {
            return Continue(Some(format!(
                "{has} of at least {needed} {} are allocatable{why}",
                validation.gpu_resource
            )));
        }
        let Some(driver) = &validation.dra_driver else { return Continue(None) };
        let call = Call::ListResourceSlices { node: candidate.node.name().into(), driver: driver.clone() };
        Continue(match self.then(self.world.ask(call))? {
            Ok(Reply::Object(Some(slices))) => {
                let mut devices =
                    slices.as_array().into_iter().flatten().filter_map(|slice| slice["spec"]["devices"].as_array());
                devices
                    .all(Vec::is_empty)
                    .then(|| format!("the DRA driver {driver} publishes no device on the node{why}"))
            }
            Ok(_) => None,
            Err(error) => Some(format!("cannot list the node's ResourceSlices: {error}")),
        })
    }
}
