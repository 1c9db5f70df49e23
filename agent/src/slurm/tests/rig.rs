//! The agent's real step, with a clock, a disk, a machine and a Slurm that the test controls.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use sickbay_api::{Finding, keys::KERNEL_LOG_SOURCE, node_health::SourceState};
use sickbay_detect::{Config, Observation};
use sickbay_slurm::{Change, Node, Phase};

use crate::{
    slurm::{self, Rebooter, Verdict},
    state::State,
    step::{Agent, Effect, Event, Mode, Now},
    store::{decode, encode},
    testing::at,
};

/// One of slurmctld's nodes. It changes as `update_node` and `validate_node_specs` change it in Slurm 22.05.
#[derive(Clone, Debug, Default)]
pub struct SlurmNode {
    pub has_job: bool,
    pub is_down: bool,
    pub is_drained: bool,
    /// `reboot_requested`, `reboot_issued` or `maintenance`.
    pub flag: Option<&'static str>,
    pub reason: String,
}

impl SlurmNode {
    pub fn drain(&mut self, reason: &str) {
        (self.is_drained, self.reason) = (true, reason.into());
    }

    pub fn resume(&mut self) {
        *self = Self { has_job: self.has_job, ..Self::default() };
    }

    pub fn is_in_service(&self) -> bool {
        !self.is_drained && !self.is_down
    }

    pub fn phase(&self) -> Option<Phase> {
        self.shown(0).phase()
    }

    fn shown(&self, place: usize) -> Node {
        let base = match (self.is_down, self.has_job) {
            (true, _) => "down",
            (false, true) => "allocated",
            (false, false) => "idle",
        };
        let state: Vec<_> = [Some(base), self.is_drained.then_some("drain"), self.flag].into_iter().flatten().collect();
        Node { name: format!("n{place:02}"), state: state.join("+"), since: None, reason: self.reason.clone() }
    }

    fn change(&mut self, change: &Change) -> Result<(), String> {
        match change {
            Change::Drain(reason) => self.drain(reason),
            Change::Undrain if self.is_down => self.is_drained = false,
            Change::Resume if self.is_in_service() => return Err("Invalid node state specified".into()),
            Change::Undrain | Change::Resume => self.resume(),
            Change::CancelReboot if self.flag == Some("reboot_requested") => self.flag = None,
            Change::CancelReboot => return Err("Invalid node state specified".into()),
        }
        Ok(())
    }
}

/// A machine with its agent.
pub struct Machine {
    place: usize,
    pub agent: Agent,
    config: Arc<Config>,
    rebooter: Rebooter,
    pub boot: u32,
    pub disk: Vec<u8>,
    pub is_disk_full: bool,
    /// Calls that Slurm has yet to take, and answers that the agent has yet to hear.
    calls: VecDeque<slurm::Effect>,
    answers: VecDeque<slurm::Event>,
    pub reboot_refusal: Option<&'static str>,
    pub reboots_asked: u32,
    pub changes: u32,
    pub looks: u32,
    pub is_testing: bool,
    pub round_asked: u64,
    pub now: Now,
}

impl Machine {
    pub fn new(place: usize, config: &str, rebooter: Rebooter) -> Self {
        let config = Arc::new(Config::parse(&format!("slurm: {{{config}}}")).unwrap());
        let now = Now { wall: at(1_000_000), monotonic: Instant::now() };
        let mut machine = Self {
            place,
            agent: Agent::new(State::default(), "", config.clone(), Mode::Slurm(rebooter), now),
            config,
            rebooter,
            boot: 0,
            disk: encode(&State::default()).unwrap(),
            is_disk_full: false,
            calls: VecDeque::new(),
            answers: VecDeque::new(),
            reboot_refusal: None,
            reboots_asked: 0,
            changes: 0,
            looks: 0,
            is_testing: false,
            round_asked: 0,
            now,
        };
        machine.restart();
        machine
    }

    /// As after `kill -9`: only what was saved is left.
    pub fn restart(&mut self) {
        let (state, mode) = (decode(&self.disk).unwrap(), Mode::Slurm(self.rebooter));
        self.agent = Agent::new(state, &self.boot.to_string(), self.config.clone(), mode, self.now);
        (self.calls, self.answers, self.is_testing, self.round_asked) = Default::default();
        self.send(Event::SourcesStarted(vec![KERNEL_LOG_SOURCE.into()]));
        self.set_kernel_log(SourceState::Available);
        self.read_sources();
    }

    pub fn reboot(&mut self) {
        self.boot += 1;
        self.restart();
    }

    pub fn set_kernel_log(&mut self, state: SourceState) {
        self.observe(Observation::Availability { state, message: String::new() });
    }

    pub fn find(&mut self, finding: Finding) {
        self.observe(Observation::KernelRecords { sightings: vec![(finding.into(), self.now.wall)], cursor: None });
    }

    fn observe(&mut self, observation: Observation) {
        self.send(Event::Observed(KERNEL_LOG_SOURCE.into(), observation));
    }

    pub fn read_sources(&mut self) {
        self.send(Event::SourcesRead(self.round_asked));
    }

    pub fn end_tests(&mut self, verdict: Verdict) {
        assert!(std::mem::take(&mut self.is_testing), "no test is running");
        self.send(Event::Slurm(slurm::Event::Tested(verdict)));
    }

    pub fn send(&mut self, event: Event) {
        for effect in self.agent.step(event, self.now) {
            match effect {
                Effect::Save if self.is_disk_full => self.send(Event::Saved(Err("the disk is full".into()))),
                Effect::Save => {
                    self.disk = encode(self.agent.state()).unwrap();
                    self.send(Event::Saved(Ok(())));
                }
                Effect::Slurm(slurm::Effect::RunTests(_)) => self.is_testing = true,
                Effect::Slurm(slurm::Effect::StopTests) => self.is_testing = false,
                Effect::Slurm(slurm::Effect::ReadSources(round)) => self.round_asked = round,
                Effect::Slurm(slurm::Effect::Say(_) | slurm::Effect::Warn(_)) | Effect::Log(_) => {}
                Effect::Slurm(call) => self.calls.push_back(call),
                other => panic!("{other:?}"),
            }
        }
    }

    /// Delivers one answer or one call, and says whether there was any.
    pub fn deliver(&mut self, nodes: &mut [SlurmNode]) -> bool {
        if let Some(answer) = self.answers.pop_front() {
            self.send(Event::Slurm(answer));
            return true;
        }
        let Some(call) = self.calls.pop_front() else { return false };
        let answer = match call {
            slurm::Effect::Look => {
                self.looks += 1;
                let all: Vec<_> = nodes.iter().enumerate().map(|(place, node)| node.shown(place)).collect();
                slurm::Event::Looked(Ok((all[self.place].clone(), all)))
            }
            slurm::Effect::Change(_, change) => {
                self.changes += 1;
                slurm::Event::Changed(nodes[self.place].change(&change))
            }
            slurm::Effect::Reboot(_) => {
                let node = &mut nodes[self.place];
                assert!(node.is_drained && !node.has_job && node.phase() == Some(Phase::Rebooting), "{node:?}");
                self.reboots_asked += 1;
                if self.reboot_refusal.is_none() && self.rebooter == Rebooter::Slurm {
                    node.flag = Some("reboot_requested");
                }
                slurm::Event::RebootAsked(self.reboot_refusal.map_or(Ok(()), |why| Err(why.into())))
            }
            other => panic!("{other:?}"),
        };
        self.answers.push_back(answer);
        true
    }

    pub fn pass(&mut self, time: Duration) {
        self.now = Now { wall: self.now.wall + time, monotonic: self.now.monotonic + time };
        if self.agent.next_wake().is_some_and(|wake| wake <= self.now.monotonic) {
            self.send(Event::Timer);
        }
    }
}

/// One machine, whose node is the first of ten.
pub struct Rig {
    pub machine: Machine,
    pub nodes: Vec<SlurmNode>,
}

impl Rig {
    pub fn new(config: &str, rebooter: Rebooter) -> Self {
        let mut rig = Self { machine: Machine::new(0, config, rebooter), nodes: vec![SlurmNode::default(); 10] };
        rig.wait(0);
        rig
    }

    pub fn node(&mut self) -> &mut SlurmNode {
        &mut self.nodes[0]
    }

    pub fn wait(&mut self, minutes: u32) {
        for step in 0..=minutes * 12 {
            self.machine.pass(Duration::from_secs(if step == 0 { 0 } else { 5 }));
            assert!((0..100).any(|_| !self.machine.deliver(&mut self.nodes)), "the agent calls Slurm without a pause");
        }
    }

    pub fn find(&mut self, finding: Finding) {
        self.machine.find(finding);
        self.wait(0);
    }

    /// slurmctld carries out the request, and the agent starts before slurmd does.
    #[track_caller]
    pub fn reboot_as_asked(&mut self) {
        let node = self.node();
        assert_eq!(node.flag, Some("reboot_requested"), "{node:?}");
        (node.is_down, node.flag) = (true, Some("reboot_issued"));
        node.reason = match node.reason.contains(" : reboot issued") {
            true => "reboot issued".into(),
            false => format!("{} : reboot issued", node.reason),
        };
        self.machine.reboot();
        self.wait(0);
        (self.nodes[0].is_down, self.nodes[0].flag) = (false, None);
    }

    pub fn pass_tests(&mut self) {
        self.wait(3);
        self.machine.end_tests(Verdict::Passed);
        self.machine.read_sources();
        self.wait(1);
    }

    #[track_caller]
    pub fn assert_shows(&self, phase: Phase, words: &str) {
        let node = &self.nodes[0];
        assert!(node.is_drained && node.phase() == Some(phase) && node.reason.contains(words), "{node:?}");
    }
}
