//! `sickbay report`: availability, lost GPU-hours and their causes, over a range of time.
//!
//! [`figures`] works them out, as a pure function of the cluster's picture. The JSON is those figures as they are, and
//! the other formats lay them out.

mod chart;
mod csv;
mod figures;
mod html;
mod losses;
mod machines;
mod range;
mod selector;
mod shape;
mod tables;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, process::ExitCode};

use clap::{Args, ValueEnum};
use k8s_openapi::api::core::v1::Node;
use kube::{ResourceExt, api::ListParams};
use serde_json::json;
use sickbay_core::names;
use sickbay_runtime::now;

use self::{
    range::{Moment, Range},
    selector::Selector,
};
use crate::{
    cluster::{Cluster, Scope},
    screen::{Layout, Screen},
};

#[derive(Args)]
pub struct Options {
    /// How long ago, such as 7d, or a date or time, such as 2030-01-06 or 2030-01-06T09:00+01:00; UTC unless it says
    /// otherwise [default: 7 days before --until]
    #[arg(long, value_name = "WHEN")]
    since: Option<Moment>,
    /// The same for the end. A date includes that day [default: now]
    #[arg(long, value_name = "WHEN")]
    until: Option<Moment>,
    /// Only the nodes with these labels
    #[arg(long, short = 'l', value_name = "LABELS")]
    selector: Option<Selector>,
    /// The Node label that names a rack [default: the controller's]
    #[arg(long, value_name = "KEY", value_parser = label_key)]
    rack_label: Option<String>,
    /// How to print the result
    #[arg(long = "output", short = 'o', value_name = "FORMAT", default_value = "table")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    /// A table with nothing left out
    Wide,
    Json,
    Yaml,
    Csv,
    /// One page with charts, which needs no script and no network
    Html,
}

pub struct Question {
    pub range: Range,
    pub selector: Option<Selector>,
    /// The nodes that exist and that the selector leaves out.
    pub unselected: BTreeSet<String>,
    pub rack_label: Option<String>,
}

fn label_key(key: &str) -> Result<String, &'static str> {
    names::is_key(key).then(|| key.into()).ok_or("expected a label's key, such as example.com/rack")
}

pub async fn run(cluster: &Cluster, options: Options) -> anyhow::Result<ExitCode> {
    let Options { since, until, selector, rack_label, format } = options;
    let range = range::resolve(since, until, now())?;
    // The API server judges the nodes that exist. The selector is applied here only to what deleted ones have left.
    let fleet = cluster.follow(Scope { node: None, selector: selector.as_ref().map(Selector::text) }).await?.fleet;
    let mut unselected = BTreeSet::new();
    if selector.is_some() {
        let all = cluster.ask(cluster.all::<Node>().list_metadata(&ListParams::default())).await?;
        unselected.extend(all.items.iter().map(ResourceExt::name_any).filter(|name| fleet.nodes.get(name).is_none()));
    }
    let report = figures::report(&fleet, &Question { range, selector, unselected, rack_label }, now())?;
    let mut screen = Screen::default();
    match format {
        Format::Table | Format::Wide => screen = tables::screen(&report, format == Format::Wide),
        Format::Json => screen = Screen::data(Layout::Json, &json!(report))?,
        Format::Yaml => screen = Screen::data(Layout::Yaml, &json!(report))?,
        Format::Csv => screen.append(&csv::text(&report)),
        Format::Html => screen.append(&html::page(&report)),
    }
    screen.print()?;
    Ok(ExitCode::SUCCESS)
}
