//! The agent's event loop: sources in, state to disk, reports out, orders carried out.

use std::{pin::pin, sync::Arc, time::Instant};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, Fuse, FusedFuture},
};
use kube::{Api, api::PostParams};
use sickbay_api::{
    NodeHealth,
    order::{Order, OrderProgress, OrderState},
};
use sickbay_detect::{Observation, Round, Setup, Sources, Urgency};
use sickbay_runtime::{REQUEST_TIMEOUT, backoff, endpoints::Readiness, now, watch::watch_one};

use crate::{
    actions::{Actions, Effect},
    hooks::{self, Call, Schedule},
    metrics::Metrics,
    order::{self, Claim, Next},
    report,
    state::State,
    store::Store,
    supervisor,
};

/// How often the boot ID is read while a reboot is expected.
const REBOOT_CHECK: std::time::Duration = std::time::Duration::from_millis(250);
const CONFLICTS_OF_A_DEAD_WATCH: u32 = 4;

pub struct Agent {
    pub node_name: String,
    /// None with no cluster.
    pub api: Option<Api<NodeHealth>>,
    pub setup: Setup,
    pub store: Store,
    pub actions: Actions,
    pub metrics: Metrics,
    pub readiness: Readiness,
}

impl Agent {
    /// Runs until `stop` resolves.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let mut stop = pin!(stop.fuse());
        let mut state = self.store.load();
        supervisor::announce();
        // A real reboot ends the process. A simulated host may change its boot ID under a running agent.
        while !stop.is_terminated() {
            state.enter_boot(&self.setup.host.boot_id()?, now());
            tracing::info!(boot = state.node.boot_id, "watching");
            let mut boot = Boot::new(self, &mut state);
            tokio::select! {
                () = boot.run() => {}
                () = &mut stop => {}
            }
            boot.save();
        }
        Ok(())
    }
}

/// A generation of the NodeHealth. A recreated object counts from one again, hence the UID.
#[derive(Clone, PartialEq)]
struct Generation {
    uid: Option<String>,
    number: i64,
}

type Task<T> = Fuse<BoxFuture<'static, T>>;

/// The agent within one boot of the host.
struct Boot<'a> {
    agent: &'a Agent,
    state: &'a mut State,
    sources: Sources,
    health: Option<NodeHealth>,
    /// The latest generation seen, and the round of reading that it set off.
    asked: Option<(Generation, Round)>,
    /// The latest generation whose round every source has finished.
    answered: Option<Generation>,
    unsent: Urgency,
    unsaved: bool,
    last_saved: Instant,
    save_error: Option<String>,
    last_sent: Instant,
    failures: u32,
    claim: Option<Claim>,
    writing: Task<anyhow::Result<NodeHealth>>,
    /// The order's work, with the order and the last fault's sequence at its start.
    running: Task<(Order, u64, Effect)>,
    schedule: Schedule,
    hook_due: Option<Instant>,
    hook: Task<(Call, Result<(), String>)>,
}

impl<'a> Boot<'a> {
    fn new(agent: &'a Agent, state: &'a mut State) -> Self {
        let sources = Sources::start(&agent.setup, &state.node);
        state.node.reconfigure(|name| sources.has(name), &agent.setup.config, now());
        Self {
            agent,
            sources,
            state,
            health: None,
            asked: None,
            answered: None,
            unsent: Urgency::Nothing,
            unsaved: true,
            last_saved: Instant::now(),
            save_error: None,
            last_sent: Instant::now(),
            failures: 0,
            claim: None,
            writing: Fuse::terminated(),
            running: Fuse::terminated(),
            schedule: Schedule::default(),
            hook_due: None,
            hook: Fuse::terminated(),
        }
    }

    /// Returns when the boot ID changes.
    async fn run(&mut self) {
        let agent = self.agent;
        let start_watch = || match agent.api.clone() {
            Some(api) => watch_one(api, &agent.node_name).boxed(),
            None => futures::stream::pending().boxed(),
        };
        let mut watch = start_watch();
        self.save();
        loop {
            let wake = self.next_wake();
            tokio::select! {
                observed = self.sources.next() => {
                    if self.boot_changed() {
                        return;
                    }
                    self.take_observation(observed);
                }
                Some(event) = watch.next() => match event {
                    Ok(health) => self.take_health(health),
                    Err(error) => tracing::warn!("cannot watch the NodeHealth: {error}"),
                },
                written = &mut self.writing => {
                    let is_stale = matches!(written.as_ref().map_err(|it| it.downcast_ref()), Err(Some(kube::Error::Api(it))) if it.is_conflict());
                    self.take_reply(written);
                    // A live watch would have brought the newer version by now.
                    if is_stale && self.failures.is_multiple_of(CONFLICTS_OF_A_DEAD_WATCH) {
                        watch = start_watch();
                    }
                }
                (order, through, effect) = &mut self.running => self.take_effect(&order, through, effect),
                (call, result) = &mut self.hook => self.take_hook_result(&call, result),
                () = tokio::time::sleep_until(wake.into()) => {}
            }
            if self.boot_changed() {
                return;
            }
            self.act();
        }
    }

    fn boot_changed(&self) -> bool {
        self.agent.setup.host.boot_id().is_ok_and(|boot_id| boot_id != self.state.node.boot_id)
    }

    fn take_observation(&mut self, observed: Option<(Arc<str>, Observation)>) {
        match observed {
            Some((source, observation)) => {
                let known_through = self.state.node.ledger.last_sequence;
                let urgency = self.state.node.observe(&source, observation, now());
                if urgency == Urgency::Urgent {
                    for fault in self.state.node.ledger.faults.iter().filter(|fault| fault.sequence > known_through) {
                        tracing::warn!(fatal = fault.finding.fatal, action = %fault.finding.action, "{}", fault.finding);
                    }
                }
                self.changed(urgency);
            }
            None => {
                self.agent.readiness.set(self.sources.all_finished(0));
                if let Some((generation, round)) = &self.asked
                    && self.sources.all_finished(*round)
                    && self.answered.as_ref() != Some(generation)
                {
                    self.answered = Some(generation.clone());
                    self.unsent = Urgency::Urgent;
                }
            }
        }
    }

    fn take_health(&mut self, health: Option<NodeHealth>) {
        // Failures may mean that etcd was restored, and its versions with it.
        if self.failures == 0 && health.as_ref().zip(self.health.as_ref()).is_some_and(report::is_older) {
            return;
        }
        self.health = health;
        let Some(health) = &self.health else { return };
        let generation =
            Generation { uid: health.metadata.uid.clone(), number: health.metadata.generation.unwrap_or(0) };
        if self.asked.as_ref().is_none_or(|(asked, _)| *asked != generation) {
            self.asked = Some((generation, self.sources.ask()));
        }
    }

    fn take_reply(&mut self, written: anyhow::Result<NodeHealth>) {
        match written {
            Ok(health) => {
                self.agent.metrics.reports.inc();
                self.failures = 0;
                if report::is_still_current(&health, self.health.as_ref()) {
                    self.take_health(Some(health));
                }
            }
            Err(error) => {
                self.agent.metrics.report_failures.inc();
                self.failures += 1;
                self.unsent = Urgency::Urgent;
                match error.downcast_ref() {
                    Some(kube::Error::Api(status)) if status.is_conflict() => tracing::debug!("the spec changed first"),
                    _ => tracing::warn!("cannot report: {error:#}"),
                }
            }
        }
    }

    fn take_effect(&mut self, order: &Order, through: u64, effect: Effect) {
        match effect {
            Effect::RebootUnderWay => {}
            Effect::Failed(why) => self.record_order(order::progress(order, OrderState::Failed, &why)),
            Effect::GpusReset(gpus) => {
                self.state.node.ledger.gpus_were_reset(&gpus, through, now());
                self.record_order(order::progress(order, OrderState::Completed, ""));
            }
        }
    }

    fn take_hook_result(&mut self, call: &Call, result: Result<(), String>) {
        self.schedule.ended(call, result.is_ok(), Instant::now());
        match result {
            Ok(()) => {
                call.settle(self.state);
                self.changed(Urgency::Urgent);
                let now_is = if call.is_healthy { "clean again after" } else { "unhealthy:" };
                tracing::info!("the host is {now_is} {}", call.reason);
            }
            Err(error) => {
                self.agent.metrics.hook_failures.inc();
                tracing::warn!("a hook failed, and will be run again: {error}");
            }
        }
    }

    fn run_hook_if_due(&mut self) {
        let (config, now) = (self.agent.setup.config.clone(), Instant::now());
        let next = self.schedule.next(self.state, self.sources.all_finished(0), config.hooks.settle, now);
        let next = next.filter(|_| self.hook.is_terminated());
        self.hook_due = next.as_ref().map(|(_, due)| *due).filter(|due| *due > now);
        if let Some((call, _)) = next.filter(|(_, due)| *due <= now) {
            let node = self.agent.node_name.clone();
            let run = async move {
                let result = hooks::run(&config.hooks, &node, &call).await;
                (call, result)
            };
            self.hook = run.boxed().fuse();
        }
    }

    fn changed(&mut self, urgency: Urgency) {
        self.unsent = self.unsent.max(urgency);
        self.unsaved |= urgency != Urgency::Nothing;
        if urgency == Urgency::Urgent {
            self.save();
        }
    }

    fn save(&mut self) {
        let error = self.agent.store.save(self.state).err().map(|error| format!("{error:#}"));
        if error != self.save_error {
            error.iter().for_each(|error| tracing::error!("{error}"));
            self.unsent = Urgency::Urgent;
        }
        self.unsaved = error.is_some();
        self.save_error = error;
        self.last_saved = Instant::now();
        self.agent.metrics.show(self.state);
    }

    /// When the next report is due, if one can be sent at all.
    fn report_due(&self) -> Option<Instant> {
        // Until the first round ends, the state may describe the last boot's sources; only a fatal fault is news.
        let news = self.answered.is_some()
            || self.state.node.ledger.faults.iter().any(|it| it.finding.fatal && it.is_active());
        let able = news && self.health.is_some() && self.writing.is_terminated();
        able.then(|| match self.failures {
            0 => report::due(self.last_sent, self.unsent),
            failures => self.last_sent + backoff(failures),
        })
    }

    fn next_wake(&self) -> Instant {
        let save = self.unsaved.then(|| self.last_saved + report::ROUTINE_DELAY);
        let rebooting = self.state.order.as_ref().is_some_and(OrderProgress::may_still_run);
        let reboot_check = rebooting.then(|| Instant::now() + REBOOT_CHECK);
        let idle = report::due(Instant::now(), Urgency::Nothing);
        [self.report_due(), save, reboot_check, self.hook_due].into_iter().flatten().fold(idle, Instant::min)
    }

    fn act(&mut self) {
        if self.unsaved && self.last_saved.elapsed() >= report::ROUTINE_DELAY {
            self.save();
        }
        if self.agent.api.is_none() {
            return self.run_hook_if_due();
        }
        let Some(health) = self.health.as_ref().filter(|_| self.writing.is_terminated()) else { return };
        let next = order::next(&order::Facts {
            health,
            boot_id: &self.state.node.boot_id,
            remembered: self.state.order.as_ref(),
            claim: self.claim.as_ref(),
            actions: &self.agent.actions,
            now: Instant::now(),
        });
        let mut accepting = None;
        match next {
            Next::Nothing => {}
            Next::Record(progress) => self.record_order(progress),
            Next::Start(order) => self.start(&order),
            Next::Accept(order) => {
                self.unsent = Urgency::Urgent;
                accepting = Some(order);
            }
        }
        if self.report_due().is_some_and(|due| due <= Instant::now()) {
            self.send_report(accepting);
        }
    }

    fn record_order(&mut self, progress: OrderProgress) {
        let session = self.health.as_ref().and_then(|health| health.spec.session.as_deref());
        tracing::info!(session, order = progress.id, state = %progress.state, "{}", progress.message);
        self.state.order = Some(progress);
        self.changed(Urgency::Urgent);
    }

    fn start(&mut self, order: &Order) {
        self.record_order(order::progress(order, OrderState::Started, order.action.as_str()));
        // Saving can stall on a bad disk, so the deadline is checked again after it.
        let in_time = self.claim.take().is_some_and(|claim| claim.at.elapsed() < order.start_within.duration());
        match self.save_error.clone() {
            None if in_time => {
                let (order, through) = (order.clone(), self.state.node.ledger.last_sequence);
                let work = self.agent.actions.run(order.clone(), self.agent.setup.clone());
                self.running = work.map(move |effect| (order, through, effect)).boxed().fuse();
            }
            error => {
                let why = error.unwrap_or_else(|| "saving the intent took too long".into());
                self.record_order(order::progress(order, OrderState::Failed, &format!("not started: {why}")));
            }
        }
    }

    fn send_report(&mut self, accepting: Option<Order>) {
        let (Some(mut health), Some(api)) = (self.health.clone(), self.agent.api.clone()) else { return };
        let before = self.state.node.ledger.clone();
        self.state.node.catch_up(&health, now());
        // Nothing is published that a crash could take back.
        if self.unsaved || before != self.state.node.ledger {
            self.save();
        }
        let answered = self.answered.as_ref().filter(|generation| generation.uid == health.metadata.uid);
        let observed = answered.map_or(0, |generation| generation.number);
        let previous = health.status.take().unwrap_or_default().conditions;
        let mut status = report::build(self.state, observed, self.save_error.as_deref(), &previous, now());
        if let Some(order) = accepting {
            status.order = Some(order::progress(&order, OrderState::Accepted, ""));
            self.claim = Some(Claim { order, at: Instant::now() });
        }
        health.status = Some(status);
        self.unsent = Urgency::Nothing;
        self.last_sent = Instant::now();
        let name = self.agent.node_name.clone();
        // Conditional on the resourceVersion in `health`, which is what lets a release fence a late acceptance.
        let write = async move {
            Ok(tokio::time::timeout(REQUEST_TIMEOUT, api.replace_status(&name, &PostParams::default(), &health))
                .await??)
        };
        self.writing = write.boxed().fuse();
    }
}
