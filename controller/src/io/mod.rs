//! The edges: watches in, writes out, and the loop between them.

mod apply;
mod calls;
mod dra;
mod events;
mod lookout;
mod losses;
pub mod metrics;
mod notify;
mod queue;
mod requests;
mod sink;
mod telemetry;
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
use lookout::Lookout;
use metrics::Metrics;
use notify::Notifier;
pub use queue::Ending;
use queue::{Lane, Queue};
use sickbay_api::Quarantine;
use sickbay_runtime::{clock::SteadyClock, endpoints::Readiness};
use telemetry::Telemetry;
use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinSet},
};
use tracing::Instrument;

use sickbay_core::{
    decide,
    effect::{Call, Command, Effect, Write},
    fleet::{Fleet, GpuUse, Input, Receipt, Settings, Subject, groups::OPEN},
    wants_pods,
};

const LONGEST_SLEEP: Duration = Duration::from_secs(30);
const QUEUED_INPUTS: usize = 256;
const GAUGE_INTERVAL: Duration = Duration::from_secs(1);

/// Decides on one thread, one subject at a time, which is what makes admission serial. Writes overlap.
pub struct Controller {
    fleet: Fleet,
    queue: Queue,
    clock: SteadyClock,
    client: Client,
    applier: Arc<Applier>,
    metrics: Metrics,
    notifier: Notifier,
    events: Events,
    inputs: mpsc::Sender<Input>,
    watches: JoinSet<()>,
    pod_watches: HashMap<String, AbortHandle>,
    all_pods_watch: Option<AbortHandle>,
    writes: JoinSet<(Sent, Outcome)>,
}

struct Sent {
    subject: Subject,
    receipt: Receipt,
    at: Instant,
    telemetry: Telemetry,
}

impl Controller {
    /// Returns only when it has finished uninstalling, or if one of its own tasks dies.
    pub async fn run(client: Client, settings: Settings, metrics: Metrics, readiness: Readiness) -> anyhow::Result<()> {
        let (inputs, mut received) = mpsc::channel(QUEUED_INPUTS);
        let secrets = Api::namespaced(client.clone(), &settings.namespace);
        let (notifier, sending) = Notifier::new(secrets, metrics.deliveries.clone());
        let mut controller = Self {
            notifier,
            events: Events::new(client.clone()),
            watches: watch::fleet(&client, &settings.namespace, &inputs),
            applier: Arc::new(Applier::new(client.clone(), settings.namespace.clone())),
            fleet: Fleet::new(settings),
            queue: Queue::default(),
            clock: SteadyClock::new(sickbay_runtime::now(), Instant::now()),
            client,
            metrics,
            inputs,
            pod_watches: HashMap::new(),
            all_pods_watch: None,
            writes: JoinSet::new(),
        };
        let mut sender = JoinSet::new();
        sender.spawn(sending);
        let mut lookout = Lookout::default();
        let mut gauges = tokio::time::interval(GAUGE_INTERVAL);
        gauges.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let sleep = controller.queue.next_wake().map_or(LONGEST_SLEEP, |wake| {
                Duration::try_from(wake.duration_since(controller.clock.now())).unwrap_or_default().min(LONGEST_SLEEP)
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
                _ = sender.join_next() => anyhow::bail!("the sender of notifications ended"),
                Some(ended) = controller.watches.join_next() => {
                    anyhow::ensure!(ended.is_err_and(|error| error.is_cancelled()), "a watch ended");
                }
                _ = gauges.tick(), if controller.fleet.is_synced() => {
                    lookout.look(&controller.fleet, &controller.metrics, &controller.notifier, controller.clock.now());
                }
                () = tokio::time::sleep(sleep), if controller.fleet.is_synced() => {}
            }
            if controller.fleet.is_rolled_back() {
                tracing::warn!("etcd has been rolled back; listing everything afresh");
                received = controller.start_over();
            } else if controller.may_follow_clock() {
                tracing::info!("following the clock's step; listing everything afresh");
                controller.clock.catch_up();
                received = controller.start_over();
            } else if controller.fleet.is_synced() {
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

    fn may_follow_clock(&self) -> bool {
        self.clock.is_off() && self.fleet.is_synced() && self.writes.is_empty() && !self.fleet.has_running_deadlines()
    }

    /// Forgets every version and time that it knows, as a restart would. Returns the inputs of the new watches.
    fn start_over(&mut self) -> mpsc::Receiver<Input> {
        let (inputs, received) = mpsc::channel(QUEUED_INPUTS);
        self.fleet = Fleet::new(self.fleet.settings.clone());
        self.queue = Queue::default();
        self.writes = JoinSet::new();
        self.pod_watches.clear();
        self.all_pods_watch = None;
        self.watches = watch::fleet(&self.client, &self.fleet.settings.namespace, &inputs);
        self.inputs = inputs;
        received
    }

    fn take(&mut self, input: Input) {
        let now = self.clock.now();
        self.fleet.apply(input.trimmed(), now).into_iter().for_each(|subject| self.queue.touch(subject, now));
    }

    fn take_queued(&mut self, received: &mut mpsc::Receiver<Input>) {
        for _ in 0..received.len() {
            received.try_recv().into_iter().for_each(|input| self.take(input));
        }
    }

    /// Looks at every subject with news before anything routine is sent, so that no taint waits behind it.
    fn work(&mut self) {
        self.watch_all_pods_if_wanted();
        self.queue.wake_due(self.clock.now());
        while self.queue.has_room(Lane::Isolation)
            && let Some(subject) = self.queue.pop()
        {
            match self.think(&subject) {
                Some(command) if self.lane(&command.effect) == Lane::Isolation => self.send(subject, command),
                Some(_) => self.queue.defer(subject),
                None => {}
            }
        }
        while self.queue.has_room(Lane::Routine)
            && let Some(subject) = self.queue.pop_deferred()
        {
            if let Some(command) = self.think(&subject) {
                self.send(subject, command);
            }
        }
        if !self.queue.is_isolating() {
            self.events.send_some();
        }
    }

    fn think(&mut self, subject: &Subject) -> Option<Command> {
        if let Subject::Node(name) = subject {
            self.watch_pods_if_wanted(name);
        }
        let decision = decide(&self.fleet, subject, self.clock.now());
        if decision.command.is_none() {
            self.queue.rest(subject.clone(), decision.wake);
        }
        decision.command
    }

    fn lane(&self, effect: &Effect) -> Lane {
        let leads_to_isolation = match effect {
            Effect::Node(patch) => patch.isolates(),
            Effect::Session(Write::Create(_)) | Effect::Call(Call::TaintDevice(_)) => true,
            // Until it is answered, a session that wants a cordon does not know whether it needs a taint too.
            Effect::Call(Call::TryUncordon { node }) => {
                self.fleet.nodes.get(node).is_some_and(|it| !it.is_marked_held())
            }
            Effect::Session(Write::Status(new)) => {
                let is_as_wide =
                    |old: &Arc<Quarantine>| old.isolates_node() || (old.isolates_gpu() && new.isolates_gpu());
                new.is_isolating() && !self.fleet.sessions_on(&new.spec.node_name).any(is_as_wide)
            }
            _ => false,
        };
        if leads_to_isolation { Lane::Isolation } else { Lane::Routine }
    }

    fn send(&mut self, subject: Subject, command: Command) {
        self.queue.begin(subject.clone(), self.lane(&command.effect), self.clock.now());
        let receipt = self.fleet.expect(&command.effect);
        let telemetry = Telemetry::of(&self.fleet, &subject, &command.effect, self.clock.now());
        let (applier, span) = (self.applier.clone(), telemetry.span.clone());
        let sent = Sent { subject, receipt, at: Instant::now(), telemetry };
        self.writes.spawn(async move { (sent, applier.apply(command).await) }.instrument(span));
    }

    fn finish(&mut self, sent: Sent, outcome: Outcome) {
        let now = self.clock.now();
        sent.telemetry.publish(&outcome, &self.metrics, &self.notifier);
        self.metrics.count(&outcome);
        if let Some((call, result)) = outcome.answer {
            let affected = self.fleet.take_answer(&call, result, sent.at.elapsed(), now);
            affected.into_iter().for_each(|subject| self.queue.touch(subject, now));
        }
        outcome.events.into_iter().for_each(|event| self.events.add(event));
        let affected = outcome.input.map(|reply| self.fleet.take_reply(reply.trimmed(), sent.receipt, now));
        affected.into_iter().flatten().for_each(|subject| self.queue.touch(subject, now));
        self.queue.end(&sent.subject, outcome.ending, now);
    }

    fn watch_all_pods_if_wanted(&mut self) {
        let resources = self.fleet.gpu_resources_to_watch();
        if resources == *self.fleet.gpu_use.resources() {
            return;
        }
        self.all_pods_watch.take().iter().for_each(AbortHandle::abort);
        if !resources.is_empty() {
            self.all_pods_watch = Some(self.watches.spawn(watch::all_pods(&self.client, self.inputs.clone())));
        }
        self.fleet.gpu_use = GpuUse::of(resources);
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
