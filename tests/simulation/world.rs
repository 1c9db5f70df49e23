//! The schedule: at each step, chance picks one of the things that could happen next.

use std::{collections::BTreeMap, num::NonZeroU32, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use sickbay_agent::{Event, WriteError};
use sickbay_controller::io::Ending;
use sickbay_core::{
    effect::{Call, Effect, Reply, Write},
    fleet::{HeartbeatBudget, Input, LONGEST_WRITE, Subject, store::Update},
    objects::PodView,
    wants_pods,
};

use crate::{
    agent::{Machine, Report},
    audit::Verdict,
    cloud::{self, Errand},
    controller::{Controller, Outcome, call_of},
    dice::Dice,
    dra::{self, Driver},
    kubelet::Chore,
    misfortune::Misfortune,
    past::Copies,
    remediator::Remedy,
    rollout,
    scenario::{POLICY_NAMES, Scenario},
    server::{self, FEEDS, Feed, Server},
    table::Table,
    truth::Truth,
};

/// One seed in so many allows the fleet one heartbeat a minute, so that its few agents report as seldom as a large fleet's.
const LARGE_FLEET_EVERY: u64 = 7;
const TICK: Duration = Duration::from_millis(5);
const LATEST_TIMER: SignedDuration = SignedDuration::from_secs(15);

pub struct Site {
    pub machine: Machine,
    pub pods: Table<PodView>,
    pub driver: Driver,
    pub truth: Truth,
    /// Its BMC has powered it off.
    pub is_off: bool,
    /// What its cloud does next, once that has taken a request.
    pub errand: Option<Errand>,
}

/// A write whose sender has crashed or given up on it.
pub enum Stray {
    Controller(Effect),
    Agent(usize, Report),
}

#[derive(Clone, Copy)]
enum Move {
    Watch(usize),
    WatchPods(usize),
    Think,
    Land,
    Return,
    AgentWatches(usize),
    AgentReads(usize),
    AgentActs(usize),
    ReportLands(usize),
    ReportReturns(usize),
    Boot(usize),
    ResetEnds(usize),
    Remediator(usize, Remedy),
    Cloud(usize, Errand),
    Kubelet(usize, Chore),
}

/// One for each watch, then one for each other kind of move.
const ACTORS: usize = FEEDS + 12;

pub struct World {
    pub dice: Dice,
    pub now: Timestamp,
    pub scenario: Scenario,
    /// The name that the policy has at present.
    pub policy: &'static str,
    pub server: Server,
    pub controller: Controller,
    pub sites: Vec<Site>,
    pub strays: Vec<(Timestamp, Stray)>,
    pub copies: Copies,
    pub rollout: rollout::Record,
    pub is_test_broken: bool,
    pub has_late_marks: bool,
    /// When the controller last wrote anything.
    pub written_at: Timestamp,
    /// By then a poll has shown the controller all that has happened to the slices and rules.
    pub polled_by: Timestamp,
    /// The sessions that waited with a fault for `maxQuarantined` when the fleet was last at rest.
    pub queued_faults: Vec<String>,
    /// Whether replies get lost and writes go astray.
    pub is_hostile: bool,
    /// How likely each actor is to go next. In each schedule a few are very slow.
    pub pace: [usize; ACTORS],
    pub counts: BTreeMap<&'static str, u64>,
    pub steps: u64,
    is_telling: bool,
    possible: Vec<(Move, usize)>,
}

impl World {
    pub fn new(seed: u64, is_telling: bool) -> Self {
        let mut dice = Dice(seed);
        let scenario = Scenario::roll(&mut dice);
        let scenario = match seed {
            rollout::FIRST_SEED.. => scenario.with_rollout(&mut dice),
            cloud::FIRST_SEED.. => scenario.in_cloud(&mut dice),
            _ => scenario,
        };
        let site = |name: &&'static str| {
            let mut machine = Machine::default();
            (machine.name, machine.skew) = (name, SignedDuration::from_secs(dice.pick(&[0, 0, -90, 7_200, -7_200])));
            Site {
                machine,
                pods: Table::default(),
                driver: Driver::default(),
                truth: Truth::default(),
                is_off: false,
                errand: None,
            }
        };
        let is_large = seed.is_multiple_of(LARGE_FLEET_EVERY);
        let heartbeats = if is_large { HeartbeatBudget(NonZeroU32::MIN) } else { HeartbeatBudget::default() };
        let mut world = Self {
            sites: ["a", "b", "c"][..scenario.nodes].iter().map(site).collect(),
            dice,
            now: Timestamp::from_second(1_900_000_000).unwrap(),
            is_test_broken: scenario.has(Misfortune::BrokenTest),
            has_late_marks: false,
            written_at: Timestamp::MIN,
            polled_by: Timestamp::MIN,
            scenario,
            copies: Copies::default(),
            rollout: rollout::Record::default(),
            queued_faults: Vec::new(),
            policy: POLICY_NAMES[0],
            server: Server::default(),
            controller: Controller::new(heartbeats, SignedDuration::ZERO),
            strays: Vec::new(),
            is_hostile: false,
            pace: [1; ACTORS],
            counts: BTreeMap::new(),
            steps: 0,
            is_telling,
            possible: Vec::new(),
        };
        world.set_up();
        world
    }

    pub fn tell(&self, what: impl FnOnce() -> String) {
        if self.is_telling {
            println!("{} {}", self.now.strftime("%T%.3f"), what());
        }
    }

    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub fn index_of(&self, node: &str) -> usize {
        self.sites.iter().position(|site| site.machine.name == node).unwrap()
    }

    /// Whether anything could happen without time passing.
    pub fn step(&mut self) -> Verdict<bool> {
        self.now += TICK;
        self.controller.wake_due(self.now);
        self.find_moves();
        let Some(chosen) = self.dice.weighted(&self.possible) else {
            self.forget_lost_sessions();
            return Ok(false);
        };
        self.steps += 1;
        self.make(chosen)?;
        self.audit_gpus().map(|()| true)
    }

    /// Lets time pass until someone's timer fires.
    pub fn idle(&mut self) {
        let timers = self.sites.iter().filter_map(|site| site.machine.next_wake()).chain(self.controller.next_wake());
        self.now = timers.fold(self.now + Duration::from_secs(61), Timestamp::min).max(self.now);
        if self.sites.iter().any(|site| self.is_polled(site.machine.name)) {
            // Polls that find nothing would take up most of the schedule, so timers fire ever later while nothing is written.
            self.now += (self.now.duration_since(self.written_at) / 2).min(LATEST_TIMER);
        }
    }

    fn find_moves(&mut self) {
        let mut possible = std::mem::take(&mut self.possible);
        possible.clear();
        for feed in (0..FEEDS).filter(|feed| self.server.feed(*feed, |it| it.has_news())) {
            possible.push((Move::Watch(feed), self.pace[feed]));
        }
        let mut offer = |is_possible: bool, it: Move, actor: usize| {
            possible.extend(is_possible.then(|| (it, self.pace[FEEDS + actor])));
        };
        let controller = &self.controller;
        offer(!controller.ready.is_empty() && controller.fleet.is_synced(), Move::Think, 0);
        offer(!controller.sent.is_empty(), Move::Land, 1);
        offer(!controller.returning.is_empty(), Move::Return, 2);
        for (index, Site { machine, pods, .. }) in self.sites.iter().enumerate() {
            let agent = &machine.agent;
            let stored = self.server.healths.get(machine.name).and_then(|it| it.metadata.resource_version.as_ref());
            offer(pods.has_news() && controller.fleet.pods.contains_key(machine.name), Move::WatchPods(index), 3);
            offer(agent.arriving.is_some() || stored != agent.watched.as_ref(), Move::AgentWatches(index), 4);
            offer(machine.has_unread(), Move::AgentReads(index), 5);
            offer(machine.can_act(self.now), Move::AgentActs(index), 6);
            offer(agent.sent.is_some(), Move::ReportLands(index), 7);
            offer(agent.reply.is_some(), Move::ReportReturns(index), 8);
            offer(machine.is_shutting_down, Move::Boot(index), 9);
            offer(agent.reset.is_some() && !machine.is_hung, Move::ResetEnds(index), 9);
            self.chore(index).into_iter().for_each(|chore| offer(true, Move::Kubelet(index, chore), 10));
            self.remedy(index).into_iter().for_each(|remedy| offer(true, Move::Remediator(index, remedy), 11));
            self.errand(index).into_iter().for_each(|errand| offer(true, Move::Cloud(index, errand), 11));
        }
        self.possible = possible;
    }

    fn make(&mut self, chosen: Move) -> Verdict {
        let now = self.now;
        match chosen {
            Move::Watch(feed) => self.watch(feed, |it| it.deliver()),
            Move::WatchPods(index) => self.watch_pods(index, |it| it.deliver()),
            Move::Think => self.think(),
            Move::Land => return self.land_next(),
            Move::Return => {
                let index = self.dice.below(self.controller.returning.len());
                let (sent, outcome) = self.controller.returning.remove(index);
                self.controller.finish(sent, outcome, now);
            }
            Move::AgentWatches(index) => {
                let machine = &mut self.sites[index].machine;
                if let Some(health) = machine.agent.arriving.take() {
                    machine.send(Event::Watched(health), now);
                } else {
                    let stored = self.server.healths.get(machine.name);
                    machine.agent.watched = stored.and_then(|it| it.metadata.resource_version.clone());
                    machine.agent.arriving = Some(stored.cloned());
                }
            }
            Move::AgentReads(index) => self.sites[index].machine.read_log(now),
            Move::AgentActs(index) => {
                if let Some(order) = self.sites[index].machine.act(now) {
                    self.count(if order.gpus.is_empty() { "reboots ordered" } else { "resets ordered" });
                    return self.check_order(index, &order);
                }
            }
            Move::ReportLands(index) => {
                let report = self.sites[index].machine.agent.sent.take().unwrap();
                let reply = match self.land_report(index, report) {
                    None => Err(WriteError::Conflict),
                    Some(_) if self.is_unlucky() => Err(WriteError::Failed),
                    Some(health) => Ok(health),
                };
                self.sites[index].machine.agent.reply = Some(reply);
            }
            Move::ReportReturns(index) => {
                let machine = &mut self.sites[index].machine;
                let reply = machine.agent.reply.take().unwrap();
                machine.send(Event::Reported(reply), now);
            }
            Move::Boot(index) => self.power_on(index),
            Move::ResetEnds(index) => self.sites[index].machine.end_reset(now),
            Move::Remediator(index, remedy) => return self.apply_remedy(index, remedy),
            Move::Cloud(index, errand) => return self.run_errand(index, errand),
            Move::Kubelet(index, chore) => self.do_chore(index, chore),
        }
        Ok(())
    }

    fn is_unlucky(&mut self) -> bool {
        self.is_hostile && self.scenario.loses_one_in.is_some_and(|times| self.dice.one_in(times))
    }

    pub fn watch(&mut self, feed: usize, read: impl FnOnce(&mut dyn Feed) -> Vec<Input>) {
        self.server.feed(feed, read).into_iter().for_each(|input| self.controller.take(input, self.now));
    }

    fn watch_pods(&mut self, index: usize, read: impl FnOnce(&mut dyn Feed) -> Vec<Input>) {
        let Site { machine, pods, .. } = &mut self.sites[index];
        let inputs = read(&mut (pods, |update| Input::PodOn(machine.name.into(), update)));
        inputs.into_iter().for_each(|input| self.controller.take(input, self.now));
    }

    fn think(&mut self) {
        let subject = self.controller.ready.iter().nth(self.dice.below(self.controller.ready.len())).unwrap().clone();
        if let Subject::Node(name) = &subject {
            let fleet = &mut self.controller.fleet;
            if !fleet.sessions_on(name).any(|session| wants_pods(session)) {
                fleet.pods.remove(name);
            } else if !fleet.pods.contains_key(name) {
                fleet.pods.entry(name.clone()).or_default();
                self.watch_pods(self.index_of(name), |it| it.break_watch());
            }
        }
        self.controller.think(subject, self.now);
    }

    fn land_next(&mut self) -> Verdict {
        let mut sent = self.controller.sent.remove(self.dice.below(self.controller.sent.len()));
        let action = sent.action.as_ref().unwrap();
        let is_call = matches!(action, Effect::Call(_));
        let failure = || Outcome {
            written: if is_call { Ok(None) } else { Err(Ending::Failed) },
            answer: is_call.then(|| Err("no reply".into())),
        };
        if let (Effect::Call(Call::Evict(pod)), false) = (action, sent.is_from_before_boot) {
            self.audit_eviction(pod)?;
        }
        let deletes_claim = matches!(action, Effect::Call(Call::Delete { object, .. }) if object.kind == "NodeClaim");
        let may_stray = !is_call || deletes_claim || call_of(action).is_some_and(dra::is_unconditional);
        // Few sessions get as far as deleting a rule before the misfortunes end, so such a write is delayed more often.
        let is_rare = self.is_hostile && matches!(action, Effect::Call(Call::UntaintDevice { .. }));
        let outcome = if (may_stray && self.is_unlucky()) || (is_rare && !self.dice.one_in(3)) {
            self.strays.push((self.now, Stray::Controller(sent.action.take().unwrap())));
            failure()
        } else {
            let written = if is_call { Ok(None) } else { self.land(action)?.map(Some) };
            let is_lost = self.is_unlucky();
            let may_call = is_call || (!is_lost && matches!(written, Ok(Some(Input::Session(Update::Written(_))))));
            let answer = match call_of(action).filter(|_| may_call) {
                Some(Call::Create(name, object)) if !is_call && self.is_unlucky() => {
                    let late = Effect::Call(Call::Create(name.clone(), object.clone()));
                    self.strays.push((self.now, Stray::Controller(late)));
                    Some(Ok(Reply::Unanswered("no reply".into())))
                }
                call => call.map(|call| self.answer(call, false)).transpose()?,
            };
            if is_lost { failure() } else { Outcome { written, answer } }
        };
        self.controller.returning.push((sent, outcome));
        Ok(())
    }

    fn land(&mut self, action: &Effect) -> Verdict<Result<Input, Ending>> {
        let before = self.before(action);
        let reply = self.server.write(action, self.now);
        self.count(if reply.is_ok() { "writes" } else { "conflicts" });
        if reply.is_ok() {
            self.written_at = self.now;
            self.audit(action, before)?;
        } else {
            // The retry's timer looks like a poll's, and the fleet is not at rest before it.
            self.await_poll();
        }
        Ok(reply)
    }

    fn land_report(&mut self, index: usize, report: Report) -> Option<Arc<sickbay_api::NodeHealth>> {
        let reply = server::write(&mut self.server.healths, &Write::Status(report.health), self.now);
        let Ok(Update::Written(health)) = reply else { return None };
        self.note_report(index, &health, report.reading);
        Some(Arc::new(health))
    }

    pub fn land_stray(&mut self) -> Verdict {
        self.strays.retain(|(sent_at, _)| self.now < LONGEST_WRITE.after(*sent_at));
        if self.strays.is_empty() {
            return Ok(());
        }
        self.tell(|| "a late write arrives".into());
        let has_landed = match self.strays.remove(self.dice.below(self.strays.len())).1 {
            Stray::Agent(index, report) => self.land_report(index, report).is_some(),
            Stray::Controller(Effect::Call(call)) => self.answer(&call, true)?.is_ok(),
            Stray::Controller(action) => self.land(&action)?.is_ok(),
        };
        if has_landed {
            self.count("late writes landed");
        }
        self.audit_gpus()
    }

    pub fn power_on(&mut self, index: usize) {
        self.sites[index].is_off = false;
        if self.scenario.dra.is_some_and(|dra| dra.minors_move) {
            self.move_minors(index);
        }
        let report = self.sites[index].machine.power_on(self.now);
        self.strays.extend(report.map(|report| (self.now, Stray::Agent(index, report))));
        let machine = &self.sites[index].machine;
        self.tell(|| format!("{} starts {} with {} faults", machine.name, machine.boot_id(), machine.log.len()));
    }

    pub fn restart_controller(&mut self, skew: SignedDuration) {
        if self.server.sessions.all().any(|session| session.isolates_gpu()) {
            self.count("fail-overs with a GPU out");
        }
        let successor = Controller::new(self.controller.fleet.settings.heartbeats, skew);
        let sent = std::mem::replace(&mut self.controller, successor).sent;
        self.strays.extend(sent.into_iter().filter_map(|sent| Some((self.now, Stray::Controller(sent.action?)))));
        for feed in 0..FEEDS {
            self.watch(feed, |it| it.break_watch());
            self.watch(feed, |it| it.deliver());
            self.watch(feed, |it| it.deliver());
        }
    }
}
