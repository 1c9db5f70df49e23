//! `sickbay`: the command line.

mod act;
mod check;
mod cluster;
mod command;
mod doctor;
mod import;
mod leader;
mod lint;
mod lookup;
mod output;
mod peers;
mod policy_file;
mod report;
mod scan;
mod screen;
mod selector;
mod show;
mod slurm;

use std::{fs::File, io::Write, path::Path, process::ExitCode, time::SystemTime};

use anyhow::{Context, bail};
use clap::{CommandFactory, FromArgMatches};
use kube::runtime::watcher;
use sickbay_api::{quarantine::ReleaseRequest, text::printable};
use sickbay_core::{fleet::Input, names};
use sickbay_detect::{ACCEPT_HARDWARE_FILE, nvml};

use crate::{
    act::{aim::Request, brakes::Brake, open, requests},
    cluster::{Cluster, Feed, Scope},
    command::{ClusterCommand, Command, CommandLine},
    output::COULD_NOT_RUN,
    screen::Layout,
};

fn main() -> ExitCode {
    if let Some(status) = nvml::run_if_asked() {
        return status;
    }
    let is_plugin = std::env::args_os().next().is_some_and(|name| Path::new(&name).ends_with("kubectl-sickbay"));
    let matches = CommandLine::command().bin_name(if is_plugin { "kubectl sickbay" } else { "sickbay" }).get_matches();
    run(CommandLine::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())).unwrap_or_else(|error| {
        eprintln!("sickbay: {}", printable(&format!("{error:#}"), 2000));
        COULD_NOT_RUN.into()
    })
}

/// Also as `kubectl get -o name` prints it.
fn node_name(text: &str) -> Result<String, &'static str> {
    let name = text.strip_prefix("node/").unwrap_or(text);
    names::is_dns_name(name).then(|| name.into()).ok_or("a node's name is lower-case letters, digits, hyphens and dots")
}

fn run(CommandLine { command, connection }: CommandLine) -> anyhow::Result<ExitCode> {
    match command {
        Command::Cluster(ClusterCommand::Status { slurm: true, config, output, .. }) => {
            slurm::status(config.as_deref(), output.layout)
        }
        Command::Cluster(command) => {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(async { run_on(&connection.open().await?, command).await })
        }
        Command::Scan { files, policy: None, options, .. } => {
            scan::run(&files, options.config()?)?.print(options.output.layout)
        }
        Command::Scan { files, policy: Some(path), node_label, options } => {
            let [policy] = &policy_file::load_and_warn(&path)?[..] else {
                bail!("{} holds more than one HealthPolicy; try one at a time", path.display());
            };
            scan::what_if::run(&files, &options.config()?, policy, node_label, options.output.layout)
        }
        Command::Check { host_root, state_dir, quick, options } => {
            check::run(host_root, state_dir, options.config()?, quick)?.print(options.output.layout)
        }
        Command::Lint { files, output } => lint::run(&files, output.layout),
        Command::Import { files } => import::run(&files),
        Command::AcceptHardware { state_dir } => accept_hardware(&state_dir),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut CommandLine::command(), "sickbay", &mut script);
            std::io::stdout().write_all(&script).context("cannot print the script")?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

async fn run_on(cluster: &Cluster, command: ClusterCommand) -> anyhow::Result<ExitCode> {
    match command {
        ClusterCommand::Status { selector, watch, output, .. } => {
            let mut feed = cluster.follow(Scope { node: None, selector: selector.as_deref() }).await?;
            feed.add(cluster, watcher::Config::default(), Input::Request).await?;
            // An install or a role from before there were rollouts cannot list them, and the rest is still worth showing.
            feed.add(cluster, watcher::Config::default(), Input::Rollout).await.ok();
            let (is_narrowed, is_wide) = (selector.is_some(), output.layout == Layout::Wide);
            show::show(cluster, feed, output.layout, watch, |fleet, now| {
                Ok(show::status::page(fleet, now, is_narrowed, is_wide))
            })
            .await
        }
        ClusterCommand::Explain { node, watch, output } => {
            let feed = follow_node(cluster, &node).await?;
            show::show(cluster, feed, output.layout, watch, |fleet, now| show::explain::page(fleet, now, &node)).await
        }
        ClusterCommand::History { node, selector, since, output } => {
            let scope = Scope { node: node.as_deref(), selector: selector.as_deref() };
            show::history::run(cluster, scope, since, output.layout).await
        }
        ClusterCommand::Report(options) => report::run(cluster, options).await,
        ClusterCommand::Bundle { node, file } => {
            show::bundle::run(cluster, &follow_node(cluster, &node).await?.fleet, &node, file).await
        }
        ClusterCommand::Doctor { bmc, policy, output } => doctor::run(cluster, policy, bmc).await?.print(output.layout),
        ClusterCommand::Quarantine { request, reboot } => open::quarantine(cluster, request, reboot).await,
        ClusterCommand::Release { request, cause, now, force } => {
            let how = match (force, now) {
                (true, _) => ReleaseRequest::Force,
                (false, true) => ReleaseRequest::Now,
                (false, false) => ReleaseRequest::Validate,
            };
            requests::request(cluster, request, Request::Release(how), &cause).await
        }
        ClusterCommand::Rollout(command) => act::rollout::run(cluster, command).await,
        ClusterCommand::Approve(request) => requests::request(cluster, request, Request::Approve, &[]).await,
        ClusterCommand::Retry(request) => requests::request(cluster, request, Request::Retry, &[]).await,
        ClusterCommand::Drill { node, yes, why, waiting } => open::drill(cluster, node, yes, why, waiting).await,
        ClusterCommand::Validate { request, policy, test, quarantine_on_failure } => {
            act::validate::run(cluster, request, policy, test, quarantine_on_failure).await
        }
        ClusterCommand::Pause { switch, allow_isolation } => {
            act::pause::pause(cluster, &switch.policy, switch.why, allow_isolation, switch.timeout).await
        }
        ClusterCommand::Resume { switch, storm: false, suspects: false } => {
            act::pause::resume(cluster, &switch.policy, switch.why, switch.timeout).await
        }
        ClusterCommand::Resume { switch, storm, .. } => {
            let brake = if storm { Brake::Storm } else { Brake::Suspects };
            act::brakes::take_off(cluster, brake, &switch.policy, &switch.why, switch.timeout).await
        }
        ClusterCommand::Silence { targets, why, length, end } => {
            act::silence::run(cluster, targets, why, (!end).then_some(length)).await
        }
    }
}

async fn follow_node(cluster: &Cluster, node: &str) -> anyhow::Result<Feed> {
    let mut feed = cluster.follow(Scope { node: Some(node), selector: None }).await?;
    if feed.fleet.policies.all().flat_map(|policy| &policy.status).any(|status| status.incident.is_some()) {
        // It takes the other nodes to see what those of a storm have in common.
        feed = cluster.follow(Scope::default()).await?;
    } else if let Some(selector) = peers::worth_reading(cluster, &feed.fleet, node).await? {
        feed = cluster.follow(Scope { node: None, selector: Some(&selector) }).await?;
    }
    feed.fleet.settings.namespace = cluster.namespace().await.into();
    feed.add(cluster, watcher::Config::default(), Input::Request).await?;
    Ok(feed)
}

fn accept_hardware(state_dir: &Path) -> anyhow::Result<ExitCode> {
    let path = state_dir.join(ACCEPT_HARDWARE_FILE);
    let touched = File::create(&path).and_then(|file| file.set_modified(SystemTime::now()));
    touched.with_context(|| format!("cannot write {}", path.display()))?;
    println!("At its next look the agent will take this host's devices, links and ports as they are.");
    Ok(ExitCode::SUCCESS)
}
