//! The commands that ask for something. Each only writes what kubectl could, and the controller does the rest.

pub mod aim;
pub mod brakes;
pub mod open;
pub mod pause;
pub mod requests;
pub mod rollout;
pub mod silence;
pub mod validate;
mod wait;

use std::{
    collections::BTreeSet,
    io::{IsTerminal, stdin},
};

use anyhow::{bail, ensure};
use clap::{Args, builder::NonEmptyStringValueParser};
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};
use serde_json::{Map, Value};
use sickbay_api::{
    Period,
    keys::request_annotations,
    text::{printable, some_of},
};

use crate::{
    cluster::{Cluster, Feed, Scope},
    leader,
    screen::{Tone, count, or_dash, say},
};

#[derive(Args)]
pub struct NodeRequest {
    #[command(flatten)]
    pub targets: Targets,
    #[command(flatten)]
    pub why: Why,
    #[command(flatten)]
    pub waiting: Waiting,
}

#[derive(Args)]
pub struct Targets {
    /// The nodes
    #[arg(value_name = "NODE", required_unless_present = "selector", value_parser = crate::node_name)]
    nodes: Vec<String>,
    /// The nodes with these labels, as in kubectl
    #[arg(long, short = 'l', value_name = "LABELS", conflicts_with = "nodes", value_parser = selector)]
    selector: Option<String>,
    /// Do not ask before acting on more than one node
    #[arg(long, short)]
    yes: bool,
    /// Only say what would be done
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
pub struct Why {
    /// Why, for the record
    #[arg(long, short, value_name = "TEXT", default_value = "", hide_default_value = true, value_parser = reason)]
    reason: String,
}

#[derive(Args)]
pub struct Waiting {
    /// Show progress until it is done. Ctrl-C ends only the waiting
    #[arg(long)]
    wait: bool,
    /// With --wait: give up after this long
    #[arg(long, value_name = "DURATION", requires = "wait")]
    timeout: Option<Period>,
}

/// An unset variable in a script must not select the whole fleet.
fn selector(text: &str) -> Result<String, &'static str> {
    (!text.trim().is_empty()).then(|| text.into()).ok_or("an empty selector would select every node")
}

pub fn cause(text: &str) -> Result<String, &'static str> {
    (!text.trim().is_empty()).then(|| text.trim().into()).ok_or("a cause cannot be empty; `sickbay status` shows them")
}

fn reason(text: &str) -> Result<String, &'static str> {
    (text.len() <= 1024).then(|| text.trim().into()).ok_or("a reason is at most 1024 bytes")
}

pub fn non_empty() -> NonEmptyStringValueParser {
    NonEmptyStringValueParser::new()
}

impl Targets {
    /// Fails before anything is done if any name is wrong.
    async fn resolve(&self, cluster: &Cluster) -> anyhow::Result<(Feed, Vec<String>)> {
        let node = if let [only] = &self.nodes[..] { Some(only.as_str()) } else { None };
        let feed = cluster.follow(Scope { node, selector: self.selector.as_deref() }).await?;
        if let Some(warning) = leader::warning(cluster).await {
            eprintln!("warning: {warning}");
        }
        if self.nodes.is_empty() {
            let nodes: Vec<_> = feed.fleet.nodes.all().map(|node| node.name().into()).collect();
            if let Some(selector) = self.selector.as_ref().filter(|_| nodes.is_empty()) {
                bail!("no node has the labels {selector}");
            }
            return Ok((feed, nodes));
        }
        let unknown: Vec<_> = self.nodes.iter().filter(|name| feed.fleet.nodes.get(name).is_none()).collect();
        ensure!(unknown.is_empty(), "there is no node named {}", some_of(&unknown, 5));
        Ok((feed, BTreeSet::from_iter(self.nodes.clone()).into_iter().collect()))
    }

    /// Whether to go ahead. `what` completes "This will ...".
    fn confirm(&self, cluster: &Cluster, what: &str, nodes: &[impl AsRef<str>]) -> anyhow::Result<bool> {
        let plan = format!("{what} {} on {}: {}", count(nodes.len(), "node"), cluster.address, some_of(nodes, 20));
        if self.dry_run {
            say(Tone::Plain, format!("This would {plan}"))?;
        } else if nodes.len() > 1 && !self.yes {
            ask(&plan)?;
        }
        Ok(!self.dry_run)
    }
}

fn ask(plan: &str) -> anyhow::Result<()> {
    ensure!(stdin().is_terminal(), "this would {plan}. Pass --yes to go ahead");
    eprint!("This will {}\nGo ahead? [y/N] ", printable(plan, 6_000));
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("nothing was done");
    }
    Ok(())
}

/// Who made the request `verb`, and why. Null takes an earlier request's word away.
fn attribution(verb: &str, user: &str, why: &Why) -> Map<String, Value> {
    let values = [user, &why.reason].map(|text| if text.is_empty() { Value::Null } else { text.into() });
    request_annotations(verb).into_iter().zip(values).collect()
}

/// Ending a pause or a silence removes its annotations, so an Event says who ended it.
async fn record_ending(cluster: &Cluster, about: ObjectReference, reason: &str, deed: &str, why: &Why) {
    let message = format!("{deed} by {}: {}", or_dash(cluster.user().await), or_dash(&why.reason));
    let events = Api::namespaced(cluster.client.clone(), about.namespace.as_deref().unwrap_or("default"));
    let time = Some(Time(sickbay_runtime::now()));
    let event = Event {
        metadata: ObjectMeta { generate_name: Some("sickbay-".into()), ..ObjectMeta::default() },
        involved_object: about,
        type_: Some("Normal".into()),
        reason: Some(reason.into()),
        message: Some(printable(&message, 1_000)),
        source: Some(EventSource { component: Some("sickbay".into()), host: None }),
        first_timestamp: time.clone(),
        last_timestamp: time,
        ..Event::default()
    };
    if let Err(error) = cluster.ask(events.create(&PostParams::default(), &event)).await {
        complain("your name was not recorded", &error);
    }
}

/// Some nodes may have been dealt with, so one failure neither hides them nor stops the rest.
fn complain(node: &str, error: &anyhow::Error) {
    eprintln!("sickbay: {}", printable(&format!("{node}: {error:#}"), 2_000));
}
