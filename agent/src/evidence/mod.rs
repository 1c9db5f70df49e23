//! Keeping the evidence of a fatal fault before a repair wipes it.
//!
//! The fault is reported first, and the evidence follows in a later report, so isolation never waits for it. It has a
//! file of its own, so that it neither slows a save of the state nor fails one.

mod bug_report;
#[cfg(test)]
mod tests;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use futures::{Stream, StreamExt, channel::mpsc, stream};
use serde::{Deserialize, Serialize};
use sickbay_api::{
    Fault,
    evidence::{BugReportState, Evidence, MAX_FAULTS},
    node_health::Device,
};
use sickbay_detect::{Setup, evidence as host, state_file};
use tokio::{
    sync::watch,
    task::spawn_blocking,
    time::{sleep, timeout},
};

use crate::state::State;

const DIRECTORY: &str = "evidence";
const FILE: &str = "latest.json";
/// Lets the kernel finish its account of the fault, and the fault's own report go first.
const SETTLE: Duration = Duration::from_secs(1);
const SAVE_WITHIN: Duration = Duration::from_secs(5);
/// How much longer the bug report may run once an order is waiting.
const BUG_REPORT_GRACE: Duration = Duration::from_secs(60);

/// Evidence, and whose faults its sequence counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub ledger: String,
    pub evidence: Evidence,
}

#[derive(Debug)]
pub enum Progress {
    Began,
    Kept(Box<Kept>),
    Ended,
}

/// One gathering that is due.
pub struct Request {
    kept: Kept,
    faults: Vec<Fault>,
    inventory: Vec<Device>,
    may_run_bug_report: bool,
}

impl Kept {
    /// The evidence, unless its faults have been dealt with or are another state's.
    pub fn owed(&self, state: &State) -> Option<&Evidence> {
        let ledger = &state.node.ledger;
        Some(&self.evidence).filter(|it| self.ledger == ledger.id && it.sequence > ledger.acknowledged)
    }
}

fn name(Fault { finding, .. }: &Fault) -> String {
    let place = finding.pci.as_ref().or(finding.device.as_ref());
    place.map_or_else(|| finding.cause(), |place| format!("{} on {place}", finding.cause()))
}

/// A gathering is due when this boot has a fatal fault that the evidence does not cover. A mere recurrence is covered.
pub fn due(state: &State, kept: Option<&Kept>) -> Option<Request> {
    let (node, ledger) = (&state.node, &state.node.ledger);
    let is_owed = |it: &&Fault| {
        it.finding.fatal && !it.finding.is_notice() && it.boot_id == node.boot_id && it.sequence > ledger.acknowledged
    };
    let faults = || ledger.faults.iter().filter(is_owed);
    let sequence = faults().map(|fault| fault.sequence).max()?;
    let earlier = kept.and_then(|kept| kept.owed(state)).filter(|it| it.boot_id == node.boot_id);
    let covers = |it: &Evidence| {
        it.faults.len() >= MAX_FAULTS
            || faults().all(|fault| fault.sequence <= it.sequence || it.faults.contains(&name(fault)))
    };
    if earlier.is_some_and(covers) {
        return None;
    }
    let bug_report = earlier.and_then(|it| it.bug_report.clone());
    // The script opens the GPUs, which would make a reset fail.
    let is_repairing = state.order.as_ref().is_some_and(|order| order.progress.may_still_run());
    let may_run_bug_report = bug_report.is_none() && !is_repairing;
    let (boot_id, names) = (node.boot_id.clone(), faults().map(name).collect());
    let evidence = Evidence { boot_id, sequence, faults: names, bug_report, ..Evidence::default() };
    Some(Request {
        kept: Kept { ledger: ledger.id.clone(), evidence },
        faults: faults().cloned().collect(),
        inventory: node.hardware.devices.clone(),
        may_run_bug_report,
    })
}

fn directory(setup: &Setup) -> PathBuf {
    setup.state_dir.join(DIRECTORY)
}

/// What an earlier process kept, in this boot or an earlier one.
pub fn load(setup: &Setup) -> Option<Box<Kept>> {
    let mut kept: Box<Kept> = serde_json::from_slice(&state_file::read(&directory(setup).join(FILE)).ok()??).ok()?;
    if let Some(report) = kept.evidence.bug_report.as_mut().filter(|it| it.state == BugReportState::Running) {
        *report = bug_report::interrupted(report);
    }
    kept.evidence = kept.evidence.bounded();
    Some(kept)
}

async fn save(setup: &Setup, kept: &Kept) {
    let (directory, kept) = (directory(setup), kept.clone());
    let write = spawn_blocking(move || -> io::Result<()> {
        fs::create_dir_all(&directory)?;
        let draft = directory.join(FILE).with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec_pretty(&kept)?)?;
        file.sync_all()?;
        fs::rename(draft, directory.join(FILE))?;
        File::open(directory)?.sync_all()
    });
    match timeout(SAVE_WITHIN, write).await {
        Ok(Ok(Ok(()))) => {}
        Ok(Ok(Err(error))) => tracing::warn!("cannot keep the evidence on disk: {error}"),
        Ok(Err(_)) | Err(_) => tracing::warn!("cannot keep the evidence on disk: the disk does not answer"),
    }
}

/// Gathers for as long as the stream is polled. `has_order` turns true when a repair waits for it to end.
pub fn gather(setup: &Setup, request: Request, has_order: watch::Receiver<bool>) -> impl Stream<Item = Progress> {
    let (sender, progress) = mpsc::unbounded();
    let work = async move {
        let Request { mut kept, faults, inventory, may_run_bug_report } = request;
        let keep = async |kept: &mut Kept, is_news: bool| {
            kept.evidence = std::mem::take(&mut kept.evidence).bounded();
            save(setup, kept).await;
            if is_news {
                let _ = sender.unbounded_send(Progress::Kept(kept.clone().into()));
            }
        };
        let order_comes = || {
            let mut has_order = has_order.clone();
            async move { drop(has_order.wait_for(|has_order| *has_order).await) }
        };
        let _ = timeout(SETTLE, order_comes()).await;
        kept.evidence.taken_at = sickbay_runtime::now();
        kept.evidence.devices = host::devices(setup, &faults, &inventory);
        host::read_host(setup, &faults, &mut kept.evidence).await;
        // A power cycle waits for nobody, so this much goes to disk before any device is asked.
        keep(&mut kept, false).await;

        host::ask_driver(setup).await;
        kept.evidence.devices = host::devices(setup, &faults, &inventory);
        host::read_sysfs(setup, &mut kept.evidence.devices).await;
        if may_run_bug_report && bug_report::is_wanted(setup, &faults, &inventory) {
            let place = bug_report::Place::new(&directory(setup), kept.evidence.taken_at);
            kept.evidence.bug_report = Some(place.running());
            keep(&mut kept, true).await;
            let given_up = async {
                order_comes().await;
                sleep(BUG_REPORT_GRACE).await;
            };
            kept.evidence.bug_report = Some(bug_report::run(setup, &place, given_up).await);
        }
        keep(&mut kept, true).await;
        let _ = sender.unbounded_send(Progress::Ended);
    };
    stream::select(progress, stream::once(work).filter_map(async |()| None))
}
