//! `sickbay validate`: run a policy's tests on nodes.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::{Context, anyhow, ensure};
use kube::{ResourceExt, api::PostParams, runtime::watcher};
use sickbay_api::{
    ValidationRequest,
    validation_request::{NodeName, ValidationRequestSpec, Verdict},
};
use sickbay_core::{
    fleet::{Fleet, Input, store::Update},
    in_acting_order,
};
use sickbay_runtime::now;

use super::{
    NodeRequest, attribution,
    wait::{self, Progress},
};
use crate::{
    cluster::Cluster,
    screen::{Tone, count, say},
};

/// As many as the schema lets one request name.
const MAX_NODES: usize = 128;

pub async fn run(
    cluster: &Cluster,
    NodeRequest { targets, why, waiting }: NodeRequest,
    policy: Option<String>,
    tests: Vec<String>,
    quarantine_on_failure: bool,
) -> anyhow::Result<ExitCode> {
    let (mut feed, nodes) = targets.resolve(cluster).await?;
    feed.add(cluster, watcher::Config::default(), Input::Request).await?;
    let mut by_policy: BTreeMap<String, Vec<NodeName>> = BTreeMap::new();
    for node in &nodes {
        let name = policy.as_deref().or(feed.fleet.policy_of(node));
        let name = name.with_context(|| format!("no HealthPolicy selects {node}; name one with --policy"))?;
        let policy = feed.fleet.policy(name).map_err(|unusable| anyhow!(unusable.message))?;
        for test in &tests {
            ensure!(policy.test(test).is_some(), "HealthPolicy {name} has no test named {test}");
        }
        by_policy.entry(name.into()).or_default().push(NodeName { name: node.clone() });
    }
    let what = if quarantine_on_failure {
        "test, and after two failures quarantine, which can evict their pods and reboot them,"
    } else {
        "run tests, without a drain, on"
    };
    if !targets.confirm(cluster, what, &nodes)? {
        return Ok(ExitCode::SUCCESS);
    }
    let annotations = attribution("open", &cluster.user().await, &why);
    let mut names = Vec::new();
    for (policy, nodes) in by_policy.iter().flat_map(|(name, all)| all.chunks(MAX_NODES).map(move |it| (name, it))) {
        let spec = ValidationRequestSpec {
            nodes: nodes.into(),
            policy: policy.clone(),
            tests: tests.clone(),
            quarantine_on_failure,
            ..ValidationRequestSpec::default()
        };
        let mut request = ValidationRequest::new("", spec);
        request.metadata.name = None;
        request.metadata.generate_name = Some("validate-".into());
        request
            .annotations_mut()
            .extend(annotations.iter().filter_map(|(key, it)| Some((key.clone(), it.as_str()?.into()))));
        let request = cluster.ask(cluster.all().create(&PostParams::default(), &request)).await?;
        say(Tone::Plain, format!("Made ValidationRequest {} for {}", request.name_any(), count(nodes.len(), "node")))?;
        names.push(request.name_any());
        feed.fleet.apply(Input::Request(Update::Written(request)), now());
    }
    for node in nodes.iter().filter(|node| in_acting_order(&feed.fleet, node).iter().any(|it| it.is_isolating())) {
        say(
            Tone::Warning,
            format!("{node} stays quarantined even if it passes. To return it: sickbay release {node}"),
        )?;
    }
    wait::until(feed, &waiting, &names, |fleet, name, progress| look_at(fleet, name, progress)).await
}

fn look_at(fleet: &Fleet, name: &str, progress: &mut Progress) -> anyhow::Result<Option<bool>> {
    let request = fleet.requests.get(name).with_context(|| format!("ValidationRequest {name} was deleted"))?;
    let nodes = request.status.as_ref().map_or(&[][..], |status| &status.nodes);
    for node in nodes.iter().filter(|node| !node.reason.is_empty()) {
        let tone = match node.verdict {
            Verdict::Passed => Tone::Good,
            Verdict::Pending | Verdict::Running => Tone::Plain,
            _ => Tone::Bad,
        };
        progress.show(&node.name, tone, format!("{:<7}  {}", node.verdict, node.reason), &node.message)?;
    }
    Ok(request.is_finished().then(|| nodes.iter().all(|node| node.verdict == Verdict::Passed)))
}
