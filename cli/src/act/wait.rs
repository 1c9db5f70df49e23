//! `--wait`: progress, until each node is back in service or in a person's hands.

use std::{collections::HashMap, process::ExitCode};

use kube::ResourceExt;
use sickbay_api::{
    Quarantine,
    quarantine::{Outcome, Phase, ReleaseRequest},
};
use sickbay_core::{
    fleet::{Fleet, Input, store::Update},
    in_acting_order,
    reason::Reason,
    reports::advice::advise,
};
use sickbay_runtime::now;
use tokio::time::timeout;

use super::Waiting;
use crate::{
    cluster::Feed,
    lookup::status_of,
    screen::{Tone, say},
};

/// One line for each new state of each node. A message that only changes its wording is passed over.
#[derive(Default)]
pub struct Progress(HashMap<String, String>);

impl Progress {
    pub fn show(&mut self, node: &str, tone: Tone, state: String, message: &str) -> std::io::Result<()> {
        if self.0.insert(node.into(), state.clone()).as_ref() != Some(&state) {
            say(tone, format!("{}  {node}  {state}: {message}", now().strftime("%T")))?;
        }
        Ok(())
    }
}

/// Waits for each of `asked` to end. `look` then answers whether it ended well.
pub async fn until<T>(
    mut feed: Feed,
    waiting: &Waiting,
    asked: &[T],
    look: impl Fn(&Fleet, &T, &mut Progress) -> anyhow::Result<Option<bool>>,
) -> anyhow::Result<ExitCode> {
    if !waiting.wait {
        return Ok(ExitCode::SUCCESS);
    }
    let mut progress = Progress::default();
    let ending = async {
        loop {
            let endings = asked.iter().map(|it| look(&feed.fleet, it, &mut progress)).collect::<Result<Vec<_>, _>>()?;
            if let Some(is_well) = endings.into_iter().try_fold(true, |all, ending| Some(ending? && all)) {
                return Ok(u8::from(!is_well).into());
            }
            feed.changed().await;
        }
    };
    let Some(patience) = waiting.timeout else { return ending.await };
    timeout(patience.duration(), ending).await.unwrap_or_else(|_| {
        eprintln!("sickbay: not done after {patience}; the request stands, and `sickbay status` follows it");
        Ok(ExitCode::FAILURE)
    })
}

/// `asked` are the API server's replies to our writes.
pub async fn for_sessions(mut feed: Feed, asked: Vec<Quarantine>, waiting: &Waiting) -> anyhow::Result<ExitCode> {
    for session in &asked {
        feed.fleet.apply(Input::Session(Update::Written(session.clone())), now());
    }
    until(feed, waiting, &asked, look_at).await
}

fn look_at(fleet: &Fleet, asked: &Quarantine, progress: &mut Progress) -> anyhow::Result<Option<bool>> {
    let node = &asked.spec.node_name;
    let Some(session) = fleet.sessions.get(&asked.name_any()).filter(|session| session.uid() == asked.uid()) else {
        progress.show(node, Tone::Bad, "Deleted".into(), &format!("Quarantine {} is gone", asked.name_any()))?;
        return Ok(Some(false));
    };
    let (spec, status) = (&session.spec, status_of(session));
    // Until the controller has taken the request, the status still tells of the time before it.
    let is_untaken = spec.release == Some(ReleaseRequest::Validate) || spec.retry || spec.approve.is_some();
    let is_current = Some(status.observed_generation) >= asked.metadata.generation && !is_untaken;
    if session.is_open() && !is_current && status.phase != Phase::Repairing {
        return Ok(None);
    }
    let (tone, ending) = match status.outcome {
        Some(_) if Reason::of(session) == Reason::FaultRemains => (Tone::Bad, Some(false)),
        Some(outcome) if Some(outcome) == wanted_outcome(asked) => (Tone::Good, Some(true)),
        // A machine that has been replaced is done with, whichever way out was asked for.
        Some(Outcome::Replaced) => (Tone::Good, Some(true)),
        Some(_) => (Tone::Bad, Some(false)),
        // One that stands in line behind a held session would wait for the same person.
        None if in_acting_order(fleet, node).first().is_some_and(|acting| acting.needs_person()) => {
            (Tone::Bad, Some(false))
        }
        None if matches!(Reason::of(session), Reason::TestSuspect(_) | Reason::StepSuspect(_)) => {
            (Tone::Bad, Some(false))
        }
        None if Reason::of(session) == Reason::Maintenance => (Tone::Good, Some(true)),
        None => (Tone::Plain, None),
    };
    let is_stuck = ending.map_or_else(|| !advise(session).is_empty(), |is_well| !is_well);
    let next = if is_stuck { format!(". See: sickbay explain {node}") } else { String::new() };
    progress.show(node, tone, format!("{:<10}  {}", status.phase, status.reason), &(status.message + &next))?;
    Ok(ending)
}

/// None for plain maintenance: a script that goes on to work on the node must not find it back in service.
fn wanted_outcome(asked: &Quarantine) -> Option<Outcome> {
    let spec = &asked.spec;
    match spec.release {
        Some(ReleaseRequest::Now | ReleaseRequest::Force) => Some(Outcome::Released),
        None if spec.origin.is_none() && !spec.reboot && !spec.drill => None,
        _ => Some(Outcome::Recovered),
    }
}
