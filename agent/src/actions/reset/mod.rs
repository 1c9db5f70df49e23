//! Resetting GPUs with nvidia-smi.

mod linked;
mod processes;
mod smi;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, time::Duration};

use sickbay_api::text::{printable, some_of};
use sickbay_detect::{Address, Ending, Host, Setup};
use tokio::time::timeout;

use self::linked::{Company, Gpu, Switches};
pub use self::smi::Smi;
use crate::order::Outcome;

const RESET_WITHIN: Duration = Duration::from_secs(5 * 60);
const SETTING_WITHIN: Duration = Duration::from_secs(20);
/// Reading the files of a process that is stuck in the driver can hang too.
const SEARCH_WITHIN: Duration = Duration::from_secs(10);

/// Why a reset cannot work. It runs nothing, since nvidia-smi would load a driver that is being replaced.
pub fn check(setup: &Setup) -> Result<(), String> {
    Smi::find(setup)?.check_privileges()
}

/// With `alone`, it changes nothing unless the hardware can reset these GPUs without any other.
pub async fn run(setup: &Setup, gpus: &[String], alone: bool) -> Result<Outcome, String> {
    // With no address, nvidia-smi would reset every GPU.
    let cards: Option<BTreeSet<_>> = gpus.iter().map(|gpu| Address::parse(gpu).map(Address::card)).collect();
    let faulty = cards.filter(|cards| !cards.is_empty()).ok_or("the order names no valid PCI address")?;
    let smi = Smi::find(setup)?;
    let _no_probe = setup.gpu_access.lock().await;
    reset(&setup.host, smi, &faulty, alone).await
}

async fn reset(host: &Host, mut smi: Smi, faulty: &BTreeSet<Address>, alone: bool) -> Result<Outcome, String> {
    let cards = with_linked(host, &mut smi, faulty).await;
    let linked: Vec<_> = cards.difference(faulty).map(Address::to_string).collect();
    if alone && !linked.is_empty() {
        let others = some_of(&linked, 4);
        return Ok(Outcome::NeedsNode(format!(
            "not started: the hardware resets this GPU only together with {others}"
        )));
    }
    let addresses: Vec<_> = cards.iter().map(|card| format!("{card}.0")).collect();
    // Persistence mode keeps a GPU open, and the reset is then refused.
    let mut persistent = Vec::new();
    for address in &addresses {
        let mode = ask(&mut smi, &["--query-gpu=persistence_mode", "--format=csv,noheader", "-i", address]).await;
        if mode.trim() == "Enabled" {
            set_persistence(&mut smi, "0", address).await;
            persistent.push(address);
        }
    }
    let ran = smi.run(&["--gpu-reset", "-i", &addresses.join(",")], RESET_WITHIN).await;
    for address in persistent {
        set_persistence(&mut smi, "1", address).await;
    }
    let problem = match ran.map_err(|error| format!("cannot run nvidia-smi: {error}"))? {
        (Ending::Exited(status), _) if status.success() => return Ok(Outcome::GpusReset { linked }),
        (Ending::Exited(status), output) => {
            format!("nvidia-smi ended with {status}: {}", printable(output.trim(), 200))
        }
        (Ending::TimedOut | Ending::StillStuck, _) => "nvidia-smi hung".into(),
    };
    match search(host, move |host| processes::holders(host, &addresses)).await {
        Some(holders) if !holders.is_empty() => Err(format!("the GPU is held by {}; {problem}", some_of(&holders, 4))),
        _ => Err(problem),
    }
}

/// The faulty GPUs, and those that the hardware resets only together with them. Unless the order says `alone`, taking
/// those along is safe, because the controller has drained the whole node and paused the clients of all its GPUs.
async fn with_linked(host: &Host, smi: &mut Smi, faulty: &BTreeSet<Address>) -> BTreeSet<Address> {
    let gpus = Gpu::list(&ask(smi, &linked::LIST_GPUS).await);
    match linked::company(&gpus, faulty, search(host, switches).await.unwrap_or(Switches::None)) {
        Company::None => faulty.clone(),
        Company::Peers => linked::peers(&gpus, faulty, &ask(smi, &linked::SHOW_LINKS).await),
        Company::All => gpus.iter().map(|gpu| gpu.card).chain(faulty.iter().copied()).collect(),
    }
}

fn switches(host: &Host) -> Switches {
    match host.path("proc/driver/nvidia-nvswitch/devices").read_dir().into_iter().flatten().next() {
        None => Switches::None,
        Some(_) if processes::is_fabric_manager_running(host) => Switches::Managed,
        Some(_) => Switches::Unmanaged,
    }
}

/// What nvidia-smi prints, whatever its exit status: with one GPU broken it fails, and still describes the others.
async fn ask(smi: &mut Smi, arguments: &[&str]) -> String {
    smi.run(arguments, SETTING_WITHIN).await.map(|(_, output)| output).unwrap_or_default()
}

async fn set_persistence(smi: &mut Smi, mode: &str, gpu: &str) {
    let ran = smi.run(&["-pm", mode, "-i", gpu], SETTING_WITHIN).await;
    if !matches!(ran, Ok((Ending::Exited(status), _)) if status.success()) {
        tracing::warn!("cannot set the persistence mode of {gpu} to {mode}");
    }
}

async fn search<T: Send + 'static>(host: &Host, look: impl FnOnce(&Host) -> T + Send + 'static) -> Option<T> {
    let host = host.clone();
    timeout(SEARCH_WITHIN, tokio::task::spawn_blocking(move || look(&host))).await.ok()?.ok()
}
