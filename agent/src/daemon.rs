//! The loop around the agent's [`crate::step`]: it waits for events and carries out effects, and decides nothing.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{
    FutureExt, Stream, StreamExt,
    future::{Fuse, FusedFuture, LocalBoxFuture},
    stream::{self, BoxStream, LocalBoxStream},
};
use kube::{Api, api::PostParams, runtime::watcher};
use sickbay_api::{NodeHealth, node_health::HEARTBEAT, text::printable};
use sickbay_detect::{Identity, Setup, SourceStopped, Sources, Update};
use sickbay_runtime::{REQUEST_TIMEOUT, endpoints::Readiness, watch::watch_one};
use tokio::sync::watch;

use crate::{
    actions::Actions,
    evidence::{self, Progress},
    hooks::{self, Call},
    kubelet,
    metrics::Metrics,
    slurm,
    state::State,
    step::{Agent, Effect, Event, Log, Mode, Now, WriteError},
    store::Store,
    supervisor,
};

/// How often the boot ID is read while an order is open. Otherwise it is read at each event, and once a heartbeat.
const REBOOT_CHECK: Duration = Duration::from_millis(250);

pub struct Daemon {
    pub node_name: String,
    /// None with no cluster.
    pub api: Option<Api<NodeHealth>>,
    pub setup: Setup,
    pub store: Store,
    pub actions: Actions,
    pub metrics: Metrics,
    pub readiness: Readiness,
}

/// What is in progress. Dropping it stops all of it.
struct Tasks<'a> {
    sources: Sources,
    watch: Watch,
    report: Task<'a>,
    kubelet: Task<'a>,
    order: Events<'a>,
    repair_checks: Events<'a>,
    evidence: Events<'a>,
    order_awaits_evidence: watch::Sender<bool>,
    hook: Task<'a>,
    slurm: Task<'a>,
    slurm_reboot: Task<'a>,
    slurm_tests: Task<'a>,
}

type Task<'a> = Fuse<LocalBoxFuture<'a, Event>>;
type Events<'a> = stream::Fuse<LocalBoxStream<'a, Event>>;
type Watch = BoxStream<'static, watcher::Result<Option<NodeHealth>>>;

impl Daemon {
    /// Runs until `stop` resolves. Fails if a source stops: the agent would go on reporting a node as healthy that it
    /// can no longer see, whereas systemd or the kubelet starts it again once it has exited.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let mut stop = pin!(stop.fuse());
        let machine = Identity::of(&self.setup.host, Some(&self.node_name));
        let mut state = self.store.load_for(machine, &self.setup.host.boot_id()?);
        let mode = match (&self.api, &self.setup.config.slurm) {
            (Some(_), _) => Mode::Cluster(self.actions.allowed()),
            (None, Some(_)) => Mode::Slurm(self.actions.rebooter()),
            (None, None) => Mode::Standalone,
        };
        supervisor::announce();
        // A real reboot ends the process. A simulated host may change its boot ID under a running agent.
        while !stop.is_terminated() {
            let boot_id = self.setup.host.boot_id()?;
            tracing::info!(boot = boot_id, "watching");
            let mut agent = Agent::new(state, &boot_id, self.setup.config.clone(), mode, now());
            let ended = tokio::select! {
                ended = self.run_until_reboot(&mut agent) => ended,
                () = &mut stop => Ok(()),
            };
            state = agent.into_state();
            if let Err(error) = self.save(&state) {
                tracing::error!("{error}");
            }
            ended?;
        }
        Ok(())
    }

    async fn run_until_reboot(&self, agent: &mut Agent) -> Result<(), SourceStopped> {
        let mut tasks = Tasks {
            sources: Sources::start(&self.setup, &agent.state().node),
            watch: self.watch(),
            report: Fuse::terminated(),
            kubelet: Fuse::terminated(),
            evidence: events(stream::empty()),
            order_awaits_evidence: watch::Sender::new(false),
            order: events(stream::empty()),
            repair_checks: match self.api {
                Some(_) => events(self.actions.support(&self.setup).map(Event::RepairsChecked)),
                None => events(stream::empty()),
            },
            hook: Fuse::terminated(),
            slurm: Fuse::terminated(),
            slurm_reboot: Fuse::terminated(),
            slurm_tests: Fuse::terminated(),
        };
        agent.take_over_evidence(evidence::load(&self.setup));
        self.step(agent, Event::SourcesStarted(tasks.sources.names()), &mut tasks);
        let mut event = tasks.repair_checks.next().await.unwrap_or(Event::Timer);
        loop {
            self.step(agent, event, &mut tasks);
            event = self.next_event(agent, &mut tasks).await?;
            if self.setup.host.boot_id().is_ok_and(|boot_id| boot_id != agent.state().node.boot_id) {
                return Ok(());
            }
        }
    }

    async fn next_event(&self, agent: &Agent, tasks: &mut Tasks<'_>) -> Result<Event, SourceStopped> {
        let has_open_order = agent.state().order.as_ref().is_some_and(|order| order.progress.may_still_run());
        let boot_check = Instant::now() + if has_open_order { REBOOT_CHECK } else { HEARTBEAT.duration() };
        let wake = agent.next_wake().map_or(boot_check, |wake| wake.min(boot_check));
        loop {
            tokio::select! {
                update = tasks.sources.next() => match (update?, tasks.sources.finished_round()) {
                    (Update::Observed(source, observation), _) => return Ok(Event::Observed(source, observation)),
                    (Update::RoundFinished, Some(round)) => {
                        self.readiness.set(true);
                        return Ok(Event::SourcesRead(round));
                    }
                    (Update::RoundFinished, None) => self.readiness.set(false),
                },
                Some(watched) = tasks.watch.next() => match watched {
                    Ok(health) => return Ok(Event::Watched(health.map(Arc::new))),
                    Err(error) => tracing::warn!("cannot watch the NodeHealth: {error}"),
                },
                event = &mut tasks.report => return Ok(event),
                event = &mut tasks.kubelet => return Ok(event),
                Some(event) = tasks.order.next() => return Ok(event),
                Some(event) = tasks.evidence.next() => return Ok(event),
                Some(event) = tasks.repair_checks.next() => return Ok(event),
                event = &mut tasks.hook => return Ok(event),
                event = &mut tasks.slurm => return Ok(event),
                event = &mut tasks.slurm_reboot => return Ok(event),
                event = &mut tasks.slurm_tests => return Ok(event),
                () = tokio::time::sleep_until(wake.into()) => return Ok(Event::Timer),
            }
        }
    }

    fn step<'a>(&'a self, agent: &mut Agent, event: Event, tasks: &mut Tasks<'a>) {
        let mut next = Some(event);
        while let Some(event) = next.take() {
            for effect in agent.step(event, now()) {
                match effect {
                    Effect::Save => next = Some(Event::Saved(self.save(agent.state()))),
                    Effect::ReadSources(round) => tasks.sources.ask(round),
                    Effect::Report(health) => tasks.report = task(self.report(health).map(Event::Reported)),
                    Effect::RestartWatch => tasks.watch = self.watch(),
                    Effect::AskKubelet => {
                        tasks.kubelet = task(kubelet::allocations(&self.setup.host).map(Event::KubeletAnswered));
                    }
                    Effect::RunOrder(order) => {
                        tasks.order = events(self.actions.run(order, &self.setup).map(Event::OrderRan));
                    }
                    Effect::RunHook(call) => tasks.hook = task(self.run_hook(call)),
                    Effect::Slurm(effect) => self.for_slurm(effect, tasks),
                    Effect::Log(line) => log(line),
                }
            }
            if let (None, Some(request)) = (&next, agent.evidence_due()) {
                let has_order = tasks.order_awaits_evidence.subscribe();
                tasks.evidence = events(evidence::gather(&self.setup, request, has_order).map(Event::Evidence));
                next = Some(Event::Evidence(Progress::Began));
            }
        }
        tasks.order_awaits_evidence.send_replace(agent.order_awaits_evidence());
    }

    fn for_slurm<'a>(&'a self, effect: slurm::Effect, tasks: &mut Tasks<'a>) {
        use slurm::{Effect::*, Event::*};
        match effect {
            Look => tasks.slurm = task(slurm::look(&self.node_name).map(Event::Slurm)),
            Change(node, change) => {
                tasks.slurm = task(async move { Event::Slurm(Changed(sickbay_slurm::change(&node, &change).await)) });
            }
            Reboot(node) => {
                let asked = async move { self.actions.reboot_under_slurm(&node, &self.setup.host).await };
                tasks.slurm_reboot = task(asked.map(RebootAsked).map(Event::Slurm));
            }
            RunTests(tests) => {
                tasks.slurm_tests = task(slurm::run_tests(tests, &self.node_name).map(Tested).map(Event::Slurm));
            }
            StopTests => tasks.slurm_tests = Fuse::terminated(),
            ReadSources(round) => tasks.sources.ask(round),
            Say(what) => tracing::info!("{}", printable(&what, 1000)),
            Warn(error) => {
                self.metrics.slurm_failures.inc();
                tracing::warn!("a call to Slurm failed, and will be made again: {error}");
            }
        }
    }

    fn save(&self, state: &State) -> Result<(), String> {
        let saved = self.store.save(state);
        self.metrics.show(state);
        saved.map_err(|error| format!("{error:#}"))
    }

    fn watch(&self) -> Watch {
        match self.api.clone() {
            Some(api) => watch_one(api, &self.node_name).boxed(),
            None => stream::pending().boxed(),
        }
    }

    async fn report(&self, health: Arc<NodeHealth>) -> Result<Arc<NodeHealth>, WriteError> {
        let (api, params) = (self.api.as_ref().ok_or(WriteError::Failed)?, PostParams::default());
        let write = tokio::time::timeout(REQUEST_TIMEOUT, api.replace_status(&self.node_name, &params, &health));
        let error = match write.await {
            Ok(Ok(written)) => {
                self.metrics.reports.inc();
                return Ok(Arc::new(written));
            }
            Ok(Err(error)) => anyhow::Error::from(error),
            Err(timeout) => timeout.into(),
        };
        self.metrics.report_failures.inc();
        if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.is_conflict()) {
            tracing::debug!("the spec changed first");
            return Err(WriteError::Conflict);
        }
        tracing::warn!("cannot report: {error:#}");
        Err(WriteError::Failed)
    }

    async fn run_hook(&self, call: Call) -> Event {
        let ran = hooks::run(&self.setup.config.hooks, &self.node_name, &call).await;
        match &ran {
            Ok(()) if call.is_healthy => tracing::info!("the host is clean again after {}", call.reason),
            Ok(()) => tracing::info!("the host is unhealthy: {}", call.reason),
            Err(error) => {
                self.metrics.hook_failures.inc();
                tracing::warn!("a hook failed, and will be run again: {error}");
            }
        }
        Event::HookRan { call, has_succeeded: ran.is_ok() }
    }
}

fn now() -> Now {
    Now { wall: sickbay_runtime::now(), monotonic: Instant::now() }
}

fn task<'a>(work: impl Future<Output = Event> + 'a) -> Task<'a> {
    work.boxed_local().fuse()
}

fn events<'a>(work: impl Stream<Item = Event> + 'a) -> Events<'a> {
    work.boxed_local().fuse()
}

fn log(line: Log) {
    match line {
        Log::Fault(finding) => tracing::warn!(fatal = finding.fatal, action = %finding.action, "{finding}"),
        Log::Cleared(finding) => tracing::info!("cleared: {finding}"),
        Log::Repair(it) => tracing::info!(repair = %it.action, available = it.available, "{}", it.message),
        Log::HardReboot(why) => tracing::error!("{why}"),
        Log::HoldersUnknown(why) => tracing::warn!("cannot tell which pods hold a faulty GPU: {why}"),
        Log::Order { session, progress } => {
            tracing::info!(session, order = progress.id, state = %progress.state, "{}", progress.message);
        }
        Log::SaveFailed(error) => tracing::error!("{error}"),
        Log::RolledBack => tracing::warn!("the NodeHealth has gone back to an earlier version; reporting afresh"),
        Log::ClockStepped(step) => tracing::warn!("the clock was set by {:+.0} s", step.as_secs_f64()),
    }
}
