mod evidence;
mod heartbeat;
mod holders;
mod past;

use std::time::Duration;

use sickbay_api::{
    ClearRule, Finding,
    keys::KERNEL_LOG_SOURCE,
    node_health::{NodeHealthSpec, NodeHealthStatus},
    order::OrderAction,
};

use super::*;
use crate::testing::{at, order, xid};

const CLUSTER: Mode = Mode::Cluster(Allowed { reboot: true, reset_gpu: true });

/// Plays the daemon, with a disk and a clock that the test controls.
struct Rig {
    agent: Agent,
    now: Now,
    disk: State,
    save_result: Result<(), String>,
    save_takes: Duration,
}

impl Rig {
    fn start(disk: State, mode: Mode) -> Self {
        Self::configured(disk, mode, "")
    }

    fn configured(disk: State, mode: Mode, config: &str) -> Self {
        let now = Now { wall: at(0), monotonic: Instant::now() };
        let agent = Agent::new(disk.clone(), "boot", Config::parse(config).unwrap().into(), mode, now);
        let mut rig = Self { agent, now, disk, save_result: Ok(()), save_takes: Duration::ZERO };
        rig.send(Event::SourcesStarted(vec![KERNEL_LOG_SOURCE.into()]));
        rig
    }

    /// Returns the effects, without saves and logs.
    fn send(&mut self, event: Event) -> Vec<Effect> {
        let mut effects = self.agent.step(event, self.now);
        if effects.pop_if(|effect| *effect == Effect::Save).is_some() {
            if self.save_result.is_ok() {
                self.disk = self.agent.state().clone();
            }
            self.pass(self.save_takes);
            effects.extend(self.send(Event::Saved(self.save_result.clone())));
        }
        effects.retain(|effect| !matches!(effect, Effect::Log(_)));
        effects
    }

    fn find(&mut self, finding: Finding) -> Vec<Effect> {
        let records = Observation::KernelRecords { sightings: vec![(finding.into(), self.now.wall)], cursor: None };
        self.send(Event::Observed(KERNEL_LOG_SOURCE.into(), records))
    }

    /// Shows the agent its NodeHealth for the first time, and returns its first report.
    fn connect(&mut self, health: Arc<NodeHealth>) -> Arc<NodeHealth> {
        assert_eq!(self.send(Event::Watched(Some(health))), [Effect::ReadSources(1)]);
        assert_eq!(self.send(Event::SourcesRead(0)), []);
        report(&self.send(Event::SourcesRead(1)))
    }

    fn wake(&mut self) -> Vec<Effect> {
        self.pass(self.agent.next_wake().unwrap() - self.now.monotonic);
        self.send(Event::Timer)
    }

    fn pass(&mut self, time: Duration) {
        self.now = Now { wall: self.now.wall + time, monotonic: self.now.monotonic + time };
    }
}

fn health(action: Option<OrderAction>) -> Arc<NodeHealth> {
    let order = action.map(|action| order(action, "boot"));
    let mut health = NodeHealth::new("n", NodeHealthSpec { session: Some("s".into()), order, ..Default::default() });
    health.metadata.generation = Some(3);
    Arc::new(health)
}

#[track_caller]
fn report(effects: &[Effect]) -> Arc<NodeHealth> {
    let [Effect::Report(health)] = effects else { panic!("{effects:?}") };
    health.clone()
}

fn status(health: &NodeHealth) -> &NodeHealthStatus {
    health.status.as_ref().unwrap()
}

fn order_state(health: &NodeHealth) -> OrderState {
    status(health).order.as_ref().unwrap().state
}

/// Returns the NodeHealth that shows the reset as started.
fn start_reset(rig: &mut Rig) -> Arc<NodeHealth> {
    let accepted = rig.connect(health(Some(OrderAction::ResetGpu)));
    assert_eq!(order_state(&accepted), OrderState::Accepted);
    let effects = rig.send(Event::Reported(Ok(accepted)));
    assert_eq!(effects[0], Effect::RunOrder(order(OrderAction::ResetGpu, "boot")));
    let started = report(&effects[1..]);
    assert_eq!(rig.send(Event::Reported(Ok(started.clone()))), []);
    started
}

#[test]
fn a_generation_is_echoed_only_after_the_sources_are_read_but_a_fatal_fault_does_not_wait() {
    assert_eq!(status(&Rig::start(State::default(), CLUSTER).connect(health(None))).observed_generation, 3);
    let mut rig = Rig::start(State::default(), CLUSTER);
    rig.send(Event::Watched(Some(health(None))));
    assert_eq!(rig.find(xid(13, false)), []);
    let early = report(&rig.find(xid(79, true)));
    assert_eq!((status(&early).observed_generation, status(&early).faults.len()), (0, 2));
}

#[test]
fn a_rising_count_is_saved_before_it_is_reported_and_both_wait() {
    let mut rig = Rig::start(State::default(), CLUSTER);
    rig.find(xid(13, false));
    let first = rig.connect(health(None));
    rig.send(Event::Reported(Ok(first)));
    assert_eq!((rig.find(xid(13, false)), rig.disk.node.ledger.faults[0].count), (vec![], 1));
    let before = rig.now.monotonic;
    assert_eq!(status(&report(&rig.wake())).faults, rig.disk.node.ledger.faults);
    assert_eq!((rig.now.monotonic - before, rig.disk.node.ledger.faults[0].count), (Duration::from_secs(10), 2));
}

#[test]
fn an_early_report_shows_nothing_that_is_not_on_disk() {
    let mut rig = Rig::start(State::default(), CLUSTER);
    rig.find(xid(13, false));
    rig.find(xid(13, false));
    assert_eq!(rig.disk.node.ledger.faults[0].count, 1);
    assert_eq!(status(&rig.connect(health(None))).faults, rig.disk.node.ledger.faults);
    assert_eq!(rig.disk.node.ledger.faults[0].count, 2);
}

#[test]
fn an_order_does_not_run_if_saving_its_start_fails_or_outlasts_the_deadline() {
    for (result, seconds) in [(Err("the disk is full".into()), 0), (Ok(()), 30)] {
        let mut rig = Rig::start(State::default(), CLUSTER);
        let accepted = rig.connect(health(Some(OrderAction::Reboot)));
        (rig.save_result, rig.save_takes) = (result, Duration::from_secs(seconds));
        assert_eq!(order_state(&report(&rig.send(Event::Reported(Ok(accepted))))), OrderState::Failed);
    }
}

#[test]
fn a_reset_completes_and_leaves_a_fault_that_came_during_it() {
    let mut rig = Rig::start(State::default(), CLUSTER);
    start_reset(&mut rig);
    let faulty = report(&rig.find(Finding { clears: ClearRule::GpuReset, ..xid(95, true) }));
    rig.send(Event::Reported(Ok(faulty)));
    let completed = report(&rig.send(Event::OrderRan(Outcome::GpusReset { linked: Vec::new() })));
    assert_eq!((order_state(&completed), status(&completed).faults[0].is_active()), (OrderState::Completed, true));
}

#[test]
fn a_restart_during_a_reset_reports_it_failed_with_or_without_the_state() {
    let mut rig = Rig::start(State::default(), CLUSTER);
    let started = start_reset(&mut rig);
    for disk in [rig.disk, State::default()] {
        assert_eq!(order_state(&Rig::start(disk, CLUSTER).connect(started.clone())), OrderState::Failed);
    }
}

#[test]
fn a_reset_that_needs_the_node_says_so_across_restarts_clears_nothing_and_does_not_mark_the_next_order() {
    let mut rig = Rig::start(State::default(), CLUSTER);
    rig.find(Finding { clears: ClearRule::GpuReset, ..xid(48, true) });
    let accepted = report(&rig.send(Event::Watched(Some(health(Some(OrderAction::ResetGpu)))))[1..]);
    let started = report(&rig.send(Event::Reported(Ok(accepted)))[1..]);
    rig.send(Event::Reported(Ok(started)));
    let refused = report(&rig.send(Event::OrderRan(Outcome::NeedsNode("linked".into()))));
    assert!(status(&refused).faults[0].is_active());
    assert_eq!((order_state(&refused), status(&refused).order_needs_node), (OrderState::Failed, true));
    for disk in [rig.disk.clone(), State::default()] {
        let mut restarted = Rig::start(disk, CLUSTER);
        let mut effects = restarted.send(Event::Watched(Some(refused.clone())));
        effects.extend(restarted.send(Event::SourcesRead(1)));
        let again = report(&effects[1..]);
        assert_eq!((order_state(&again), status(&again).order_needs_node), (OrderState::Failed, true));
    }
    let mut next = (*refused).clone();
    next.spec.order.as_mut().unwrap().id = "next".into();
    let accepted = report(&rig.send(Event::Reported(Ok(Arc::new(next)))));
    assert_eq!((order_state(&accepted), status(&accepted).order_needs_node), (OrderState::Accepted, false));
}

#[test]
fn repeated_conflicts_restart_the_watch() {
    let mut rig = Rig::start(State::default(), CLUSTER);
    rig.connect(health(None));
    for _ in 0..3 {
        assert_eq!(rig.send(Event::Reported(Err(WriteError::Conflict))), []);
        report(&rig.wake());
    }
    assert_eq!(rig.send(Event::Reported(Err(WriteError::Conflict))), [Effect::RestartWatch]);
}

#[test]
fn one_hook_runs_at_a_time_and_again_after_it_fails() {
    let mut rig = Rig::start(State::default(), Mode::Standalone);
    let Some(Effect::RunHook(call)) = rig.find(xid(79, true)).pop() else { panic!("no hook ran") };
    assert_eq!((rig.send(Event::Timer), rig.agent.next_wake()), (vec![], None));
    assert_eq!(rig.send(Event::HookRan { call: call.clone(), has_succeeded: false }), []);
    assert_eq!(rig.wake(), [Effect::RunHook(call.clone())]);
    assert_eq!((rig.send(Event::HookRan { call, has_succeeded: true }), rig.disk.told_through), (vec![], 1));
}

#[test]
fn a_change_in_what_can_be_repaired_is_reported_at_once_and_no_change_is_not() {
    let reset = |available| vec![RepairSupport { action: OrderAction::ResetGpu, available, message: String::new() }];
    let mut rig = Rig::start(State::default(), CLUSTER);
    rig.send(Event::RepairsChecked(reset(false)));
    let first = rig.connect(health(None));
    assert_eq!(status(&first).repairs, reset(false));
    rig.send(Event::Reported(Ok(first)));
    rig.pass(Duration::from_secs(10));
    assert_eq!(rig.send(Event::RepairsChecked(reset(false))), []);
    assert_eq!(status(&report(&rig.send(Event::RepairsChecked(reset(true))))).repairs, reset(true));
}

#[test]
fn a_hard_reboot_is_reported_before_it_happens_and_again_from_the_next_boot() {
    let mut rig = Rig::start(State::default(), CLUSTER);
    let accepted = rig.connect(health(Some(OrderAction::Reboot)));
    let mut effects = rig.send(Event::Reported(Ok(accepted)));
    assert!(matches!(effects.remove(0), Effect::RunOrder(_)));
    let started = report(&if effects.is_empty() { rig.wake() } else { effects });
    rig.send(Event::Reported(Ok(started)));
    rig.pass(Duration::from_secs(10));
    let warned = report(&rig.send(Event::OrderRan(Outcome::HardRebootComing("refused".into()))));
    assert_eq!(status(&warned).order_fallback, "refused");
    assert_eq!(status(&warned).order.as_ref().unwrap().state, OrderState::Started);
    rig.disk.enter_boot("next", at(60));
    let after = report::build(&rig.disk, 3, None, &[], at(60));
    assert_eq!((after.order.unwrap().state, after.order_fallback.as_str()), (OrderState::Completed, "refused"));
}

#[test]
fn a_fault_is_logged_when_a_probe_or_a_reboot_clears_it() {
    use sickbay_detect::internals::Survey;
    let cleared = |effects: Vec<Effect>| effects.iter().filter(|it| matches!(it, Effect::Log(Log::Cleared(_)))).count();
    let look = |is_faulty: bool| {
        let mut survey = Survey::available();
        survey.check_everywhere("Broken");
        if is_faulty {
            survey.find(Finding { reason: "Broken".into(), clears: ClearRule::Recheck, ..xid(62, true) });
        }
        Event::Observed("probe".into(), Observation::Survey(survey))
    };
    let mut rig = Rig::start(State::default(), Mode::Standalone);
    rig.find(xid(79, true));
    let counts = [true, true, false, false].map(|is_faulty| {
        let effects = rig.agent.step(look(is_faulty), rig.now);
        rig.send(Event::Saved(Ok(())));
        cleared(effects)
    });
    assert_eq!(counts, [0, 0, 1, 0]);
    let mut next = Agent::new(rig.agent.into_state(), "next", Arc::default(), Mode::Standalone, rig.now);
    assert_eq!(cleared(next.step(Event::Timer, rig.now)), 1);
}

#[test]
fn a_reset_clears_the_faults_of_the_linked_gpus_and_of_no_other() {
    let mut rig = Rig::start(State::default(), CLUSTER);
    for pci in ["0000:aa:00", "0000:bb:00"] {
        rig.find(Finding { pci: Some(pci.into()), clears: ClearRule::GpuReset, ..xid(48, true) });
    }
    let accepted = report(&rig.send(Event::Watched(Some(health(Some(OrderAction::ResetGpu)))))[1..]);
    rig.send(Event::Reported(Ok(accepted)));
    rig.send(Event::OrderRan(Outcome::GpusReset { linked: vec!["0000:aa:00".into()] }));
    let active: Vec<_> = active_findings(rig.agent.state()).into_iter().filter_map(|finding| finding.pci).collect();
    assert_eq!(active, ["0000:bb:00"]);
    assert_eq!(rig.agent.state().order.as_ref().unwrap().progress.message, "and the linked 0000:aa:00");
}
