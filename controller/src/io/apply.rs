//! Carrying out one command.

use std::{fmt::Debug, sync::Arc};

use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, Patch, Preconditions},
    core::ClusterResourceScope,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use sickbay_api::text::printable;
use sickbay_runtime::{REQUEST_TIMEOUT, asked_pause};
use tokio::time::{sleep, timeout};

use super::{
    calls::Caller,
    queue::Ending,
    requests::{is_about, patch_params, post_params},
};
use sickbay_core::{
    effect::{Call, Command, Effect, Event, NodePatch, Reply, Write},
    fleet::{Input, store::Update},
    objects::NodeView,
};

pub struct Outcome {
    /// What was written to, for metrics.
    pub target: &'static str,
    pub ending: Ending,
    pub error: Option<String>,
    pub input: Option<Input>,
    pub answer: Option<(Call, Result<Reply, String>)>,
    /// The Events that are now due.
    pub events: Vec<Event>,
}

pub struct Applier {
    client: Client,
    caller: Caller,
}

impl Applier {
    pub fn new(client: Client, namespace: String) -> Self {
        Self { caller: Caller::new(client.clone(), namespace), client }
    }

    pub async fn apply(&self, command: Command) -> Outcome {
        let mut outcome = match command.effect {
            Effect::Node(patch) => {
                let name = patch.node().name_any();
                let mut outcome = settle("Node", &name, self.patch_node(&patch), Input::Node).await;
                outcome.input = outcome.error.take().map(|error| Input::NodeWriteFailed(name, error)).or(outcome.input);
                outcome
            }
            Effect::Rule(write) => self.write("ReadinessRule", write, Input::Rule).await,
            Effect::Rollout(write) => self.write("NodeRollout", write, Input::Rollout).await,
            Effect::Health(write) => self.write("NodeHealth", write, Input::Health).await,
            Effect::Session(write) => self.write("Quarantine", write, Input::Session).await,
            Effect::Request(write) => self.write("ValidationRequest", write, Input::Request).await,
            Effect::Policy(write) => self.write("HealthPolicy", write, Input::Policy).await,
            Effect::Call(call) => Outcome {
                target: "call",
                ending: Ending::Done,
                error: None,
                input: None,
                answer: Some(answer(self.caller.make(&call).await, call)),
                events: Vec::new(),
            },
            Effect::Dispatch(session, call) => {
                let mut outcome = self.write("Quarantine", Write::Status(session), Input::Session).await;
                if matches!(outcome.input, Some(Input::Session(Update::Written(_)))) {
                    outcome.answer = Some(answer(self.caller.dispatch(&call).await, call));
                }
                outcome
            }
        };
        let has_succeeded =
            outcome.ending == Ending::Done && outcome.answer.as_ref().is_none_or(|(_, result)| result.is_ok());
        outcome.events = if has_succeeded { command.events } else { Vec::new() };
        for Event { about, reason, message, .. } in &outcome.events {
            let (kind, name) = (about.kind.as_deref().unwrap_or_default(), about.name.as_deref().unwrap_or_default());
            tracing::info!(kind, name, "{reason}: {message}");
        }
        outcome
    }

    async fn patch_node(&self, patch: &NodePatch) -> kube::Result<Update<NodeView>> {
        let nodes = Api::<NodeView>::all(self.client.clone());
        gone_if_missing(
            patch.node(),
            nodes.patch(patch.node().name(), &patch_params(), &Patch::Merge(patch.body())).await,
        )
    }

    async fn write<K>(&self, target: &'static str, write: Write<K>, wrap: fn(Update<K>) -> Input) -> Outcome
    where
        K: Resource<DynamicType = (), Scope = ClusterResourceScope> + Clone + Serialize + DeserializeOwned + Debug,
    {
        let (Write::Create(object)
        | Write::Replace(object)
        | Write::Status(object)
        | Write::Patch(object, _)
        | Write::Delete(object)) = &write;
        let (api, name) = (Api::<K>::all(self.client.clone()), object.name_any());
        let request = async {
            let result = match &write {
                Write::Create(_) => return api.create(&post_params(), object).await.map(Update::Written),
                Write::Replace(_) => api.replace(&name, &post_params(), object).await,
                Write::Status(_) => {
                    api.replace_status(&name, &post_params(), object).await.and_then(|stored| whole(&**object, stored))
                }
                Write::Patch(_, patch) => {
                    let mut patch = patch.clone();
                    patch["metadata"]["resourceVersion"] = object.resource_version().into();
                    api.patch(&name, &patch_params(), &Patch::Merge(patch)).await
                }
                Write::Delete(_) => {
                    let preconditions =
                        Preconditions { uid: object.uid(), resource_version: object.resource_version() };
                    let deleted = api.delete(&name, &DeleteParams::background().preconditions(preconditions)).await;
                    match deleted.map(|reply| reply.left().filter(|it| !it.finalizers().is_empty())).transpose() {
                        Some(lingering) => lingering,
                        None => return Ok(Update::Gone(object.clone())),
                    }
                }
            };
            // Taking the last finalizer off a deleted object removes it, although the reply shows it.
            let is_removed = |it: &K| it.meta().deletion_timestamp.is_some() && it.finalizers().is_empty();
            match result {
                Ok(written) if is_removed(&written) => Ok(Update::Gone(Arc::new(written))),
                result => gone_if_missing(object, result),
            }
        };
        settle(target, &name, request, wrap).await
    }
}

fn answer(result: Result<Reply, String>, call: Call) -> (Call, Result<Reply, String>) {
    let result = result.map_err(|error| printable(&error, 400));
    if let Err(error) = &result {
        tracing::debug!("{}: {error}", call.key());
    }
    (call, result)
}

/// The API server drops, without a word, any field that its CRD lacks. Taking that for success would have the controller
/// write the same status again at once, for ever.
fn whole<K: Serialize>(sent: &K, stored: K) -> kube::Result<K> {
    if json!(sent)["status"] == json!(stored)["status"] {
        return Ok(stored);
    }
    let cause = "the API server dropped part of its status, so its CRD is older than this controller. Upgrade the CRDs";
    Err(kube::Error::Service(cause.into()))
}

fn gone_if_missing<K: Resource>(object: &Arc<K>, result: kube::Result<K>) -> kube::Result<Update<K>> {
    match result {
        Err(kube::Error::Api(status)) if status.is_not_found() && is_about(&status, &object.name_any()) => {
            Ok(Update::Gone(object.clone()))
        }
        result => result.map(Update::Written),
    }
}

async fn settle<K>(
    target: &'static str,
    name: &str,
    request: impl Future<Output = kube::Result<Update<K>>>,
    wrap: fn(Update<K>) -> Input,
) -> Outcome {
    let (ending, error, input) = match timeout(REQUEST_TIMEOUT, request).await {
        Ok(Ok(update)) => (Ending::Done, None, Some(wrap(update))),
        Ok(Err(kube::Error::Api(status))) if status.code == 409 => (Ending::Conflict, None, None),
        Ok(Err(kube::Error::Api(status))) => {
            // The write keeps its place among those in flight meanwhile, so all of them slow down.
            sleep(asked_pause(&status)).await;
            (Ending::Failed, Some(status.message), None)
        }
        Ok(Err(error)) => (Ending::Failed, Some(error.to_string()), None),
        Err(elapsed) => (Ending::Failed, Some(elapsed.to_string()), None),
    };
    let error = error.map(|error| printable(&error, 400));
    error.iter().for_each(|error| tracing::warn!("cannot write {target} {name}: {error}"));
    Outcome { target, ending, error, input, answer: None, events: Vec::new() }
}
