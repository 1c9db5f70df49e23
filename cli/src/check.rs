//! `sickbay check`: one look at this host through the agent's own sources.

use std::{path::PathBuf, time::Duration};

use serde_json::json;
use sickbay_api::{Fault, keys::KERNEL_LOG_SOURCE, node_health::SourceState};
use sickbay_detect::{Config, Host, Identity, NodeState, Row, Setup, Sources, Update, nvml, state_file};
use sickbay_runtime::now;

use crate::output::Report;

pub fn run(host_root: PathBuf, state_dir: PathBuf, mut config: Config, is_quick: bool) -> anyhow::Result<Report> {
    anyhow::ensure!(host_root.is_dir(), "the host root {} is not a directory", host_root.display());
    if is_quick {
        leave_out_slow_sources(&mut config);
    } else {
        wait_for_nothing(&mut config);
    }
    let host = Host::new(host_root);
    let mut state = NodeState { boot_id: host.boot_id().unwrap_or_default(), ..NodeState::default() };
    let (mut notes, mut known) = (Vec::new(), None);
    match state_file::peek(&state_dir) {
        Ok(None) => {}
        Ok(Some(saved)) => match saved.foreign_to(&Identity::of(&host, None), &state.boot_id) {
            None => {
                state.hardware = saved.hardware;
                known = (saved.boot_id == state.boot_id).then_some(saved.ledger.faults);
            }
            Some(why) => notes.push(format!("devices are not compared with the saved state, since {why}")),
        },
        Err(error) => notes.push(format!("devices are not compared with earlier boots: {error:#}")),
    }
    let setup = Setup { once: true, ..Setup::new(host, config, state_dir) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let read = runtime.block_on(async {
        let mut sources = Sources::start(&setup, &state);
        while sources.finished_round().is_none() {
            if let Update::Observed(source, observation) = sources.next().await? {
                state.observe(&source, observation, now());
            }
        }
        anyhow::Ok(())
    });
    // A read of broken hardware may never return.
    runtime.shutdown_background();
    read?;
    match known {
        Some(faults) if is_quick => add_active(faults, &mut state.ledger.faults),
        None if is_quick => notes.push("no agent has run in this boot, so only the kernel log and sysfs count".into()),
        _ => {}
    }
    Ok(report(&setup, state, notes))
}

/// One look cannot wait. Only a slowdown stays undecided, because a moment of it is normal.
fn wait_for_nothing(Config { hardware, nvml, .. }: &mut Config) {
    for wait in [&mut hardware.missing_for, &mut hardware.port_down_for, &mut nvml.driver_wait, &mut nvml.fabric_wait] {
        *wait = Duration::ZERO;
    }
}

/// These ask a driver, a device, a server or a program, any of which may take a minute. The waits stay, so that a port
/// which is down for a moment costs no job its node: the agent says whether it lasts.
fn leave_out_slow_sources(config: &mut Config) {
    (config.nvml.enabled, config.ipmi.enabled, config.nvme.enabled) = (false, false, false);
    (config.scripts, config.maintenance) = (Vec::new(), None);
}

/// Adds the agent's active faults to those of this look. Of a fault that both have, the fatal view counts.
fn add_active(known: Vec<Fault>, found: &mut Vec<Fault>) {
    for fault in known.into_iter().filter(Fault::is_active) {
        match found.iter_mut().find(|it| it.finding.is_same_fault(&fault.finding)) {
            Some(same) if fault.finding.fatal && !same.finding.fatal => *same = fault,
            Some(_) => {}
            None => found.push(fault),
        }
    }
}

fn report(setup: &Setup, mut state: NodeState, mut notes: Vec<String>) -> Report {
    state.sources.sort_by(|one, other| one.name.cmp(&other.name));
    let undecided = state.suspicions.values().flatten().map(|suspicion| &suspicion.finding);
    notes.extend(
        undecided.map(|it| format!("one look cannot tell whether this lasts: {it}; {}", it.evidence.join("; "))),
    );
    let faults = state.ledger.faults.into_iter();
    let rows: Vec<_> = faults
        .map(|it| Row {
            finding: it.finding,
            host: None,
            count: it.count,
            sources: vec![it.source],
            line: None,
            times: Vec::new(),
        })
        .collect();
    let blind = state.sources.iter().filter(|it| it.name == KERNEL_LOG_SOURCE && it.state != SourceState::Available);
    let mut errors: Vec<_> = blind.map(|source| source.message.clone()).collect();
    // A fatal fault is an answer, whatever else could not be read.
    if rows.iter().any(|row| row.finding.fatal) {
        notes.append(&mut errors);
    }
    let library = nvml::loaded_library(&setup.host, setup.config.nvml.library.as_deref());
    let library = library.map(|path| path.display().to_string());
    let details = vec![("inventory", json!(state.hardware.devices)), ("nvmlLibrary", json!(library))];
    Report {
        rows,
        hosts: Vec::new(),
        sources: state.sources,
        examined: "in the sources that are available".into(),
        notes,
        errors,
        details,
    }
}
