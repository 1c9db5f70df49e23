//! `sickbay bundle`: one archive with what a vendor asks for before taking hardware back.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Context;
use flate2::{Compression, write::GzEncoder};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{Value, json};
use sickbay_api::Quarantine;
use sickbay_core::fleet::Fleet;
use sickbay_runtime::now;

use super::{diagnostics, explain, history};
use crate::{
    cluster::Cluster,
    lookup::{opened_at, report, status_of},
    screen::{Layout, Screen, Tone, say},
};

pub async fn run(cluster: &Cluster, fleet: &Fleet, node: &str, path: Option<PathBuf>) -> anyhow::Result<ExitCode> {
    let now = now();
    let mut files = contents(fleet, now, node)?;
    files.extend(diagnostics::files(fleet, node));
    let fetching = diagnostics::how_to_fetch(fleet, node);
    if let Some(node) = cluster.ask(cluster.all::<Node>().get_opt(node)).await? {
        // The archive leaves the site, so addresses, images and annotations stay out of it.
        let status = node.status.clone().unwrap_or_default();
        let described = json!({
            "name": node.name_any(), "labels": node.labels(), "nodeInfo": status.node_info,
            "capacity": status.capacity, "allocatable": status.allocatable, "conditions": status.conditions,
        });
        files.push(("node.json", pretty(&described)?));
    }
    let folder = format!("sickbay-{}-{}", node.chars().take(60).collect::<String>(), now.strftime("%Y%m%dT%H%M%SZ"));
    let archive = pack(&folder, &files, now)?;
    let path = path.unwrap_or_else(|| format!("{folder}.tar.gz").into());
    if path.as_os_str() == "-" {
        anyhow::ensure!(!std::io::stdout().is_terminal(), "the archive is not text: redirect it, or name a file");
        std::io::stdout().write_all(&archive).context("cannot write the archive")?;
        return Ok(ExitCode::SUCCESS);
    }
    let written = File::create_new(&path).and_then(|mut file| file.write_all(&archive));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    let names: Vec<_> = files.iter().map(|(name, _)| *name).collect();
    say(Tone::Plain, format!("Wrote {}: {}", path.display(), names.join(", ")))?;
    fetching.iter().try_for_each(|line| say(Tone::Plain, line))?;
    Ok(ExitCode::SUCCESS)
}

pub fn contents(fleet: &Fleet, now: Timestamp, node: &str) -> anyhow::Result<Vec<(&'static str, String)>> {
    let explained = explain::page(fleet, now, node)?.screen.plain();
    // A GPU may have failed in another node before it came to this one.
    let serials = |session: &Quarantine| status_of(session).devices.into_iter().filter_map(|device| device.serial);
    let own: BTreeSet<_> = fleet.sessions_on(node).flat_map(|session| serials(session)).collect();
    let belongs = |it: &Quarantine| it.spec.node_name == node || serials(it).any(|serial| own.contains(&serial));
    let past = history::page(fleet, belongs, true).screen.plain();
    let mut sessions: Vec<_> = fleet.sessions.all().map(AsRef::as_ref).filter(|session| belongs(session)).collect();
    sessions.sort_by_key(|session| opened_at(session));
    let report = report(fleet, node);
    let mut evidence = Screen::default();
    for (session, status) in sessions.iter().filter(|it| !it.spec.drill).map(|it| (it, status_of(it))) {
        for fault in &status.faults {
            evidence.heading(format!("Captured by Quarantine {}, in boot {}", session.name_any(), fault.boot_id));
            explain::show_fault(&mut evidence, fault, &status.devices);
        }
    }
    for (report, fault) in report.iter().flat_map(|report| report.faults.iter().map(move |fault| (report, fault))) {
        evidence.heading(format!("In the agent's latest report, from boot {}", fault.boot_id));
        explain::show_fault(&mut evidence, fault, &report.inventory);
    }
    let validations: Vec<_> = fleet.requests.all().filter_map(|request| request.node(node)).collect();
    Ok(vec![
        ("summary.txt", format!("As of {now:.0}\n\n{explained}\n{past}")),
        ("evidence.txt", evidence.plain()),
        ("sessions.json", pretty(&json!(sessions))?),
        ("report.json", pretty(&json!(report))?),
        ("validations.json", pretty(&json!(validations))?),
    ])
}

fn pretty(value: &Value) -> anyhow::Result<String> {
    Ok(Screen::data(Layout::Json, value)?.plain())
}

fn pack(folder: &str, files: &[(&str, String)], now: Timestamp) -> std::io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(now.as_second().unsigned_abs());
        archive.append_data(&mut header, format!("{folder}/{name}"), text.as_bytes())?;
    }
    archive.into_inner()?.finish()
}
