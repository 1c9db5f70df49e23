//! The edges: watches in, writes out, and the loop between them.

mod apply;
mod calls;
mod events;
pub mod metrics;
mod notify;
mod publicity;
mod queue;
mod redfish;
mod watch;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
pub use apply::Applier;
use apply::Outcome;
use events::Events;
use kube::{Api, Client};
use metrics::Metrics;
use notify::Notifier;
use publicity::Publicity;
pub use queue::Ending;
use queue::{Lane, Queue};
use sickbay_runtime::{endpoints::Readiness, now};
use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinSet},
};
use tracing::Instrument;

use crate::{
    decide::{
        action::{Action, Step, Write},
        decide, wants_pods,
    },
    fleet::{Fleet, Input, Receipt, Settings, Subject, groups::OPEN},
};

/// Timers follow the monotonic clock and deadlines the wall clock, so look at the latter now and then.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
const GAUGE_INTERVAL: Duration = Duration::from_secs(1);

/// Decides on one thread, one subject at a time, which is what makes admission serial. Writes overlap.
pub struct Controller {
    fleet: Fleet,
    queue: Queue,
    client: Client,
    applier: Arc<Applier>,
    metrics: Metrics,
    notifier: Notifier,
    events: Events,
    inputs: mpsc::Sender<Input>,
    watches: JoinSet<()>,
    pod_watches: HashMap<String, AbortHandle>,
    writes: JoinSet<(Sent, Outcome)>,
}

struct Sent {
    subject: Subject,
    receipt: Receipt,
    at: Instant,
    publicity: Publicity,
}

impl Controller {
    /// Returns only when it has finished uninstalling, or if one of its own tasks dies.
    pub async fn run(client: Client, settings: Settings, metrics: Metrics, readiness: Readiness) -> anyhow::Result<()> {
        let (inputs, mut received) = mpsc::channel(256);
        let secrets = Api::namespaced(client.clone(), &settings.namespace);
        let (notifier, sending) = Notifier::new(secrets, metrics.deliveries.clone());
        let mut controller = Self {
            notifier,
            events: Events::new(client.clone()),
            watches: watch::fleet(&client, &settings.namespace, &inputs),
            applier: Arc::new(Applier::new(client.clone(), settings.namespace.clone())),
            fleet: Fleet::new(settings),
            queue: Queue::default(),
            client,
            metrics,
            inputs,
            pod_watches: HashMap::new(),
            writes: JoinSet::new(),
        };
        controller.watches.spawn(sending);
        let mut gauges = tokio::time::interval(GAUGE_INTERVAL);
        gauges.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let sleep = controller.queue.next_wake().map_or(LONGEST_SLEEP, |wake| {
                Duration::try_from(wake.duration_since(now())).unwrap_or_default().min(LONGEST_SLEEP)
            });
            tokio::select! {
                Some(input) = received.recv() => {
                    controller.take(input);
                    // What has queued up often makes a decision unnecessary.
                    controller.take_queued(&mut received);
                }
                Some(ended) = controller.writes.join_next() => {
                    let (sent, outcome) = ended.context("a write crashed")?;
                    // The fleet must know of a list that began before this write landed.
                    controller.take_queued(&mut received);
                    controller.finish(sent, outcome);
                }
                Some(_) = controller.events.sending.join_next() => {}
                Some(ended) = controller.watches.join_next() => {
                    anyhow::ensure!(ended.is_err_and(|error| error.is_cancelled()), "a watch ended");
                }
                _ = gauges.tick(), if controller.fleet.is_synced() => controller.metrics.show(&controller.fleet, now()),
                () = tokio::time::sleep(sleep), if controller.fleet.is_synced() => {}
            }
            if controller.fleet.is_synced() {
                readiness.set(true);
                controller.work();
                let is_idle =
                    controller.writes.is_empty() && controller.queue.is_settled() && controller.events.is_idle();
                if controller.fleet.settings.uninstalling && is_idle && controller.fleet.sessions.count(OPEN) == 0 {
                    return Ok(());
                }
            }
        }
    }

    fn take(&mut self, input: Input) {
        let now = now();
        self.fleet.apply(input.lean(), now).into_iter().for_each(|subject| self.queue.touch(subject, now));
    }

    fn take_queued(&mut self, received: &mut mpsc::Receiver<Input>) {
        for _ in 0..received.len() {
            received.try_recv().into_iter().for_each(|input| self.take(input));
        }
    }

    /// Looks at every subject with news before anything routine is sent, so that no taint waits behind it.
    fn work(&mut self) {
        self.queue.wake_due(now());
        while self.queue.has_room(Lane::Isolation)
            && let Some(subject) = self.queue.pop()
        {
            match self.think(&subject) {
                Some(step) if self.lane(&step.action) == Lane::Isolation => self.send(subject, step),
                Some(_) => self.queue.defer(subject),
                None => {}
            }
        }
        while self.queue.has_room(Lane::Routine)
            && let Some(subject) = self.queue.pop_deferred()
        {
            if let Some(step) = self.think(&subject) {
                self.send(subject, step);
            }
        }
        if !self.queue.is_isolating() {
            self.events.send_some();
        }
    }

    fn think(&mut self, subject: &Subject) -> Option<Step> {
        if let Subject::Node(name) = subject {
            self.watch_pods_if_wanted(name);
        }
        let decision = decide(&self.fleet, subject, now());
        if decision.step.is_none() {
            self.queue.rest(subject.clone(), decision.wake);
        }
        decision.step
    }

    fn lane(&self, action: &Action) -> Lane {
        let leads_to_a_taint = match action {
            Action::Node(patch) => patch.isolates(),
            Action::Session(Write::Create(_)) => true,
            Action::Session(Write::Status(new)) => {
                new.is_isolating() && !self.fleet.sessions_on(&new.spec.node_name).any(|it| it.is_isolating())
            }
            _ => false,
        };
        if leads_to_a_taint { Lane::Isolation } else { Lane::Routine }
    }

    fn send(&mut self, subject: Subject, step: Step) {
        self.queue.begin(subject.clone(), self.lane(&step.action), now());
        let receipt = self.fleet.expect(&step.action);
        let publicity = Publicity::of(&self.fleet, &subject, &step.action, now());
        let (applier, span) = (self.applier.clone(), publicity.span.clone());
        let sent = Sent { subject, receipt, at: Instant::now(), publicity };
        self.writes.spawn(async move { (sent, applier.apply(step).await) }.instrument(span));
    }

    fn finish(&mut self, sent: Sent, outcome: Outcome) {
        let now = now();
        sent.publicity.publish(&outcome, &self.metrics, &self.notifier);
        self.metrics.count(&outcome);
        if let Some((call, result)) = outcome.answer {
            let affected = self.fleet.take_answer(&call, result, sent.at.elapsed(), now);
            affected.into_iter().for_each(|subject| self.queue.touch(subject, now));
        }
        outcome.notice.into_iter().for_each(|notice| self.events.add(notice));
        let affected = outcome.input.map(|reply| self.fleet.take_reply(reply.lean(), sent.receipt, now));
        affected.into_iter().flatten().for_each(|subject| self.queue.touch(subject, now));
        self.queue.end(&sent.subject, outcome.ending, now);
    }

    fn watch_pods_if_wanted(&mut self, node: &str) {
        let is_wanted = self.fleet.sessions_on(node).any(|session| wants_pods(session));
        if is_wanted && !self.pod_watches.contains_key(node) {
            self.fleet.pods.entry(node.into()).or_default();
            let watch = watch::pods_on(&self.client, node, self.inputs.clone());
            self.pod_watches.insert(node.into(), self.watches.spawn(watch));
        } else if !is_wanted && let Some(watch) = self.pod_watches.remove(node) {
            watch.abort();
            self.fleet.pods.remove(node);
        }
    }
}
