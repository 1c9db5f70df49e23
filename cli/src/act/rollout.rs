//! `sickbay rollout start`, `resume` and `abort`.

use std::process::ExitCode;

use anyhow::{Context, anyhow, bail, ensure};
use clap::{Args, Subcommand};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams, PostParams},
    runtime::watcher,
};
use serde_json::{Value, json};
use sickbay_api::{
    Amount, NodeRollout,
    rollout::{NodeRolloutSpec, RolloutPhase},
};
use sickbay_core::{
    fleet::{Fleet, Input, store::Update},
    names, rollout_order,
};
use sickbay_runtime::now;

use super::{
    Targets, Waiting, Why, attribution,
    wait::{self, Progress},
};
use crate::{
    cluster::{Cluster, Feed},
    command::Output,
    lookup::status_of,
    screen::{Tone, say},
    selector, show,
};

const WAITED: &str = "Exit status: 0 done, 1 with --wait it halted, had a failure or timed out, 2 could not run.";

#[derive(Subcommand)]
pub enum RolloutCommand {
    /// Drain, reboot, test and release the selected nodes, a canary first
    #[command(after_help = WAITED)]
    Start(Start),
    /// Show one rollout, or list all
    #[command(
        after_help = "Exit status: 0 nobody is needed, 1 a rollout has halted or no controller is at work, 2 could not run."
    )]
    Status {
        #[arg(value_parser = name)]
        name: Option<String>,
        /// Keep it up to date
        #[arg(long, short)]
        watch: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Let a rollout that has halted go on, with a new canary and a fresh budget
    #[command(after_help = WAITED)]
    Resume(Change),
    /// End a rollout for good. Nodes whose job or reboot has begun are seen through
    #[command(after_help = WAITED)]
    Abort(Change),
}

#[derive(Args)]
pub struct Start {
    #[arg(value_parser = name)]
    name: String,
    /// The nodes with these labels, as in kubectl
    #[arg(long, short = 'l', value_name = "LABELS", value_parser = super::selector)]
    selector: String,
    /// Finish the nodes with one value of this label before beginning the next
    #[arg(long, value_name = "LABEL", value_parser = label_key)]
    by: Option<String>,
    /// Halt once this many nodes have failed
    #[arg(long, value_name = "N", default_value_t = 1)]
    max_failures: u32,
    /// How many nodes must succeed before any other is begun
    #[arg(long, value_name = "N", default_value_t = 1)]
    canaries: u32,
    /// How many nodes at once, or what share of them [default: what the policy's limits leave]
    #[arg(long, value_name = "N|N%", value_parser = amount)]
    max_concurrent: Option<Amount>,
    /// Run this one of the policy's repair.rolloutJobs on each drained node before its reboot
    #[arg(long, value_name = "NAME", value_parser = name)]
    job: Option<String>,
    /// Begin nodes outside the policy's maintenance windows too
    #[arg(long)]
    ignore_windows: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Only say what would be done
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    why: Why,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(Args)]
pub struct Change {
    #[arg(value_parser = name)]
    name: String,
    #[command(flatten)]
    why: Why,
    #[command(flatten)]
    waiting: Waiting,
}

fn name(text: &str) -> Result<String, &'static str> {
    names::is_dns_name(text).then(|| text.into()).ok_or("a name is lower-case letters, digits, hyphens and dots")
}

fn label_key(text: &str) -> Result<String, &'static str> {
    names::is_key(text).then(|| text.into()).ok_or("expected a label's key, such as topology.kubernetes.io/zone")
}

fn amount(text: &str) -> Result<Amount, &'static str> {
    let amount = Amount::try_from(IntOrString::String(text.into()))?;
    (amount.of(1) > 0).then_some(amount).ok_or("with zero no node would ever be begun")
}

pub async fn run(cluster: &Cluster, command: RolloutCommand) -> anyhow::Result<ExitCode> {
    match command {
        RolloutCommand::Start(options) => start(cluster, options).await,
        RolloutCommand::Status { name, watch, output } => {
            let feed = follow(cluster).await?;
            show::show(cluster, feed, output.layout, watch, |fleet, now| {
                show::rollout::page(fleet, now, name.as_deref())
            })
            .await
        }
        RolloutCommand::Resume(options) => change(cluster, options, "resume", resume).await,
        RolloutCommand::Abort(options) => change(cluster, options, "abort", abort).await,
    }
}

async fn follow(cluster: &Cluster) -> anyhow::Result<Feed> {
    let mut feed = Feed::default();
    feed.add(cluster, watcher::Config::default(), Input::Rollout).await?;
    feed.add(cluster, watcher::Config::default(), Input::Session).await?;
    Ok(feed)
}

async fn start(cluster: &Cluster, options: Start) -> anyhow::Result<ExitCode> {
    let Start {
        name,
        selector,
        by,
        max_failures,
        canaries,
        max_concurrent,
        job,
        ignore_windows,
        yes,
        dry_run,
        why,
        waiting,
    } = options;
    let spec = NodeRolloutSpec {
        node_selector: selector::parse(&selector).map_err(|error| anyhow!(error))?,
        group_by: by,
        canaries,
        max_failures,
        max_concurrent,
        job,
        ignore_windows,
        reason: why.reason.clone(),
        ..NodeRolloutSpec::default()
    };
    let targets = Targets { nodes: Vec::new(), selector: Some(selector), yes, dry_run };
    let (mut feed, _) = targets.resolve(cluster).await?;
    feed.add(cluster, watcher::Config::default(), Input::Rollout).await?;
    if let Some(earlier) = feed.fleet.rollouts.get(&name) {
        bail!(
            "there is a rollout named {name}, and it is {}. Choose another name, or: kubectl delete noderollout {name}",
            earlier.phase()
        );
    }
    let mut rollout = NodeRollout::new(&name, spec);
    let nodes = check_nodes(&feed.fleet, &rollout)?;
    let job = rollout.spec.job.as_ref().map(|job| format!("run job {job} on, ")).unwrap_or_default();
    let what = format!("drain, {job}reboot, test and release, in this order,");
    if !targets.confirm(cluster, &what, &nodes)? {
        return Ok(ExitCode::SUCCESS);
    }
    let annotations = attribution("open", &cluster.user().await, &why);
    rollout
        .annotations_mut()
        .extend(annotations.iter().filter_map(|(key, it)| Some((key.clone(), it.as_str()?.into()))));
    let rollout = cluster.ask(cluster.all().create(&PostParams::default(), &rollout)).await?;
    say(Tone::Plain, format!("Started NodeRollout {name}. To follow it: sickbay rollout status {name} --watch"))?;
    await_end(feed, rollout, &waiting).await
}

/// The nodes in their order, unless the rollout could not work on them.
fn check_nodes(fleet: &Fleet, rollout: &NodeRollout) -> anyhow::Result<Vec<String>> {
    let places = rollout_order(fleet, rollout);
    if let Some(key) = &rollout.spec.group_by {
        ensure!(places.iter().any(|place| !place.group.is_empty()), "none of the nodes has the label {key}");
    }
    let mut untested = 0;
    for node in places.iter().map(|place| &place.node) {
        let policy = fleet.policy(fleet.policy_of(node).unwrap_or_default()).map_err(|why| anyhow!(why.message))?;
        rollout
            .spec
            .job
            .as_ref()
            .map(|job| policy.rollout_job(job))
            .transpose()
            .map_err(|lack| anyhow!("{node}: {lack}"))?;
        untested += usize::from(policy.spec.validation.tests.is_empty());
    }
    if untested > 0 {
        say(
            Tone::Warning,
            format!("No policy has tests for {untested} of the nodes, so a clean report alone releases them."),
        )?;
    }
    Ok(places.into_iter().map(|place| place.node).collect())
}

fn resume(rollout: &NodeRollout) -> anyhow::Result<Value> {
    ensure!(
        rollout.phase() == RolloutPhase::Halted,
        "only a rollout that has halted can be resumed, and this one is {}",
        rollout.phase()
    );
    let taken = rollout.status.as_ref().map_or(0, |status| status.resumes_taken);
    Ok(json!({"resumes": taken.wrapping_add(1)}))
}

fn abort(rollout: &NodeRollout) -> anyhow::Result<Value> {
    ensure!(rollout.phase() != RolloutPhase::Completed, "the rollout has completed");
    Ok(json!({"abort": true}))
}

async fn change(
    cluster: &Cluster,
    Change { name, why, waiting }: Change,
    verb: &str,
    edit: fn(&NodeRollout) -> anyhow::Result<Value>,
) -> anyhow::Result<ExitCode> {
    let feed = follow(cluster).await?;
    let rollout = feed.fleet.rollouts.get(&name).with_context(|| format!("there is no rollout named {name}"))?;
    let annotations = attribution(verb, &cluster.user().await, &why);
    let patch = json!({"metadata": {"uid": rollout.uid(), "annotations": annotations}, "spec": edit(rollout)?});
    let rollout = cluster.ask(cluster.all().patch(&name, &PatchParams::default(), &Patch::Merge(patch))).await?;
    say(Tone::Plain, format!("Asked NodeRollout {name} to {verb}"))?;
    await_end(feed, rollout, &waiting).await
}

/// `asked` is the API server's reply to our write.
async fn await_end(mut feed: Feed, asked: NodeRollout, waiting: &Waiting) -> anyhow::Result<ExitCode> {
    feed.fleet.apply(Input::Rollout(Update::Written(asked.clone())), now());
    wait::until(feed, waiting, &[asked], look_at).await
}

fn look_at(fleet: &Fleet, asked: &NodeRollout, progress: &mut Progress) -> anyhow::Result<Option<bool>> {
    let name = asked.name_any();
    let rollout = fleet.rollouts.get(&name).with_context(|| format!("NodeRollout {name} was deleted"))?;
    let is_current = |generation| Some(generation) >= asked.metadata.generation || rollout.is_finished();
    let Some(status) = rollout.status.as_ref().filter(|it| is_current(it.observed_generation)) else { return Ok(None) };
    for session in status.active.iter().filter_map(|turn| fleet.sessions.get(&turn.session)) {
        let own = status_of(session);
        progress.show(&session.spec.node_name, Tone::Plain, own.phase.to_string(), &own.message)?;
    }
    let before = asked.status.clone().unwrap_or_default();
    for (notes, earlier, tone, state) in [
        (&status.skipped_nodes, &before.skipped_nodes, Tone::Warning, "Skipped"),
        (&status.failed_nodes, &before.failed_nodes, Tone::Bad, "Failed"),
    ] {
        notes
            .iter()
            .filter(|it| !earlier.contains(it))
            .try_for_each(|it| progress.show(&it.node, tone, state.into(), &it.message))?;
    }
    let ending = match status.phase {
        RolloutPhase::Halted => Some(false),
        _ if !rollout.is_finished() => None,
        RolloutPhase::Aborted => Some(asked.spec.abort),
        _ => Some((status.failed, status.skipped) == (before.failed, before.skipped)),
    };
    let tone = ending.map_or(Tone::Plain, |is_well| if is_well { Tone::Good } else { Tone::Bad });
    progress.show(&format!("rollout/{name}"), tone, show::rollout::totals(status), &status.message)?;
    Ok(ending)
}
