//! What goes wrong.

use std::time::Duration;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{ConfigMap, Taint};
use kube::ResourceExt;
use sickbay_api::{
    Quarantine, ValidationRequest,
    keys::{PAUSE_CONFIG_MAP, QUARANTINE_TAINT},
    policy::Mode,
    quarantine::{QuarantineSpec, ReleaseRequest},
    validation_request::{NodeName, ValidationRequestSpec},
};

use crate::{
    agent::Severity,
    audit::{Verdict, has_taint, is_guarded},
    dra::GPUS,
    kubelet::{self, PROTECTED, TestEnding},
    scenario::{Ladder, NETWORK, POLICY_NAMES},
    server::{FEEDS, open_sessions},
    table::next_generation,
    world::{Stray, World},
};

pub const FOREIGN_TAINT: &str = "example.test/foreign";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Misfortune {
    Fault,
    StubbornFault,
    HarmlessLine,
    FailingTest,
    TestStopped,
    FailingRepair,
    Hang,
    Crash,
    AgentKilled,
    StateLost,
    ControllerKilled,
    LateWrite,
    WatchExpired,
    TimeJump,
    CordonFlipped,
    TaintStripped,
    ForeignTaint,
    IdenticalTaint,
    ConditionFlipped,
    NodeDeletedOrBack,
    HealthDeleted,
    RequestDeleted,
    JobDeleted,
    PolicyEdited,
    PolicyDeleted,
    PolicyRenamed,
    GuardFlipped,
    PauseFlipped,
    PodLands,
    ReleaseNow,
    ReleaseValidate,
    SessionDeleted,
    RolloutResumed,
    RolloutAborted,
    Retry,
    Maintenance,
    SomeoneValidates,
    FaultForPerson,
    /// A fault comes just after a person's request, and sometimes the controller has seen neither.
    RequestRacesFault,
    /// The node has a fault, and crashes once its agent has saved it.
    SelfReboot,
    /// The test fails everywhere, from the start until all is put right.
    BrokenTest,
    LadderEdited,
    Approve,
    /// By turns, a backup is taken and the sessions and requests are restored from it.
    Restore,
    /// By turns, etcd is copied and put back.
    Rollback,
    CrdDeleted,
    PodsScheduled,
    PodsFinish,
    /// To another GPU, or to the whole node.
    FaultSpreads,
    RuleDeleted,
}

use Misfortune::*;

#[rustfmt::skip]
pub const OPTIONAL: [Misfortune; 44] = [
    StubbornFault, HarmlessLine, FailingTest, Hang, Crash, AgentKilled, StateLost, ControllerKilled, WatchExpired,
    TimeJump, CordonFlipped, TaintStripped, ForeignTaint, IdenticalTaint, ConditionFlipped, NodeDeletedOrBack,
    HealthDeleted, RequestDeleted, JobDeleted, PolicyEdited, PolicyDeleted, PauseFlipped, PodLands, ReleaseNow,
    ReleaseValidate, SessionDeleted, Retry, Maintenance, FailingRepair, SomeoneValidates, TestStopped, PolicyRenamed,
    GuardFlipped, CordonFlipped, FaultForPerson, RequestRacesFault, SelfReboot, BrokenTest, LadderEdited, Approve,
    Restore, Rollback, CrdDeleted, Maintenance,
];

/// Schedules with DRA have a few of these as well.
pub const OF_ONE_GPU: [Misfortune; 10] = [
    PodsFinish,
    FaultSpreads,
    FaultSpreads,
    RuleDeleted,
    RuleDeleted,
    Maintenance,
    Crash,
    Crash,
    StubbornFault,
    ReleaseNow,
];

fn taint(key: &str, value: &str) -> Taint {
    Taint { key: key.into(), value: Some(value.into()), effect: "NoSchedule".into(), time_added: None }
}

impl World {
    pub fn suffer(&mut self) -> Verdict {
        self.is_hostile = true;
        for actor in 0..self.pace.len() {
            self.pace[actor] = self.dice.pick(&[1, 6, 20, 20, 20, 20, 20, 20]);
        }
        if self.scenario.has_rollout {
            // A node whose agent has not reported yet would be skipped.
            while self
                .sites
                .iter()
                .any(|site| self.server.healths.get(site.machine.name).is_none_or(|it| it.status.is_none()))
            {
                if !self.step()? {
                    self.idle();
                }
            }
            self.start_rollout();
        }
        for index in 0..self.sites.len() {
            for misfortune in [PodLands, Fault].into_iter().take(if self.scenario.has_rollout { 1 } else { 2 }) {
                if !self.dice.one_in(4) && (index == 0 || self.dice.one_in(2)) {
                    self.strike(misfortune, index)?;
                }
            }
        }
        for _ in 0..self.scenario.steps {
            let is_stuck = !self.step()?;
            if self.dice.one_in(if is_stuck { 3 } else { self.scenario.strikes_one_in }) {
                let misfortune = self.dice.weighted(&self.scenario.misfortunes).unwrap();
                let index = self.dice.below(self.sites.len());
                self.strike(misfortune, index)?;
            } else if is_stuck {
                self.idle();
            }
        }
        Ok(())
    }

    fn strike(&mut self, misfortune: Misfortune, index: usize) -> Verdict {
        let (now, name) = (self.now, self.sites[index].machine.name);
        if misfortune != LateWrite {
            self.tell(|| format!("** {misfortune:?} on {name}"));
        }
        let can_open = self.server.reapply_crd() && self.server.sessions.all().count() < 4;
        let (machine, nodes) = (&mut self.sites[index].machine, &mut self.server.nodes);
        let mut stray = None;
        match misfortune {
            HarmlessLine => machine.write_log(Severity::Harmless, now),
            Fault | StubbornFault => {
                let is_mild = self.scenario.ladder == Ladder::ResetGpu && !self.dice.one_in(5);
                machine.write_log(if is_mild { Severity::NeedsReset } else { Severity::NeedsReboot }, now);
                machine.relapses = machine.relapses.max((misfortune == StubbornFault).into());
            }
            RolloutResumed => _ = self.resume_rollout(),
            RolloutAborted => self.abort_rollout(),
            FaultForPerson => machine.write_log(Severity::NeedsPerson, now),
            RequestRacesFault => {
                let request = self.dice.pick(&[ReleaseNow, ReleaseNow, ReleaseValidate, SessionDeleted, Retry]);
                self.strike(request, index)?;
                let severity = self.dice.pick(&[Severity::NeedsReboot, Severity::NeedsPerson]);
                self.sites[index].machine.write_log(severity, now);
            }
            SelfReboot => {
                machine.write_log(Severity::NeedsReboot, now);
                machine.read_log(now);
                if let Some(order) = machine.act(now) {
                    self.check_order(index, &order)?;
                }
                self.power_on(index);
            }
            // The more nodes are tested, the more could climb.
            BrokenTest => machine.write_log(Severity::NeedsReboot, now),
            LadderEdited => {
                self.server
                    .policies
                    .get(self.policy)
                    .map(|it| it.spec.mode)
                    .into_iter()
                    .for_each(|it| self.set_policy(it));
            }
            Restore => self.back_up_or_restore(),
            Rollback => self.copy_or_roll_back(),
            CrdDeleted => self.delete_crd(),
            PodsScheduled => {
                // A node starts full, so without some turnover only the faulty GPU would ever be free.
                if self.dice.one_in(2) {
                    self.finish_pods(index);
                }
                self.schedule_pods(index);
            }
            PodsFinish => self.finish_pods(index),
            FaultSpreads => match self.dice.below(GPUS.len() + 1) {
                gpu if gpu < GPUS.len() => machine.write_log_of(Some(gpu), Severity::NeedsReset, now),
                _ => machine.write_log_of(None, Severity::NeedsReboot, now),
            },
            RuleDeleted => self.delete_rules_by_hand(index),
            FailingTest => machine.next_test = TestEnding::Fails,
            TestStopped => machine.next_test = TestEnding::IsStopped,
            FailingRepair => machine.fails_a_repair = true,
            Hang => machine.is_hung = true,
            Crash => self.power_on(index),
            AgentKilled => stray = machine.restart_agent(now),
            StateLost => {
                stray = machine.lose_state(now);
                self.note_amnesia(index, misfortune);
            }
            ControllerKilled => {
                let skew = SignedDuration::from_secs(self.dice.pick(&[0, 0, 0, 40, -40]));
                self.restart_controller(skew);
            }
            LateWrite => return self.land_stray(),
            WatchExpired => {
                let kinds = self.dice.pick(&[4, FEEDS]);
                let feed = self.dice.below(kinds);
                self.watch(feed, |it| it.break_watch());
            }
            TimeJump => self.now += Duration::from_secs(self.dice.pick(&[3, 31, 130, 250])),
            CordonFlipped if self.server.has_guard && nodes.get(name).is_some_and(|node| is_guarded(node)) => {
                self.count("uncordons refused");
            }
            CordonFlipped => {
                nodes.edit(name, |node| node.spec.unschedulable ^= true);
                self.note_foreign_edit(index, misfortune);
            }
            TaintStripped => {
                nodes.edit(name, |node| node.spec.taints.retain(|taint| taint.key != QUARANTINE_TAINT));
                self.note_foreign_edit(index, misfortune);
            }
            IdenticalTaint if nodes.get(name).is_some_and(|node| !has_taint(node, QUARANTINE_TAINT)) => {
                nodes.edit(name, |node| node.spec.taints.push(taint(QUARANTINE_TAINT, "fault")));
                self.note_foreign_edit(index, misfortune);
            }
            IdenticalTaint => {}
            ForeignTaint => nodes.edit(name, |node| match has_taint(node, FOREIGN_TAINT) {
                true => node.spec.taints.retain(|taint| taint.key != FOREIGN_TAINT),
                false => node.spec.taints.push(taint(FOREIGN_TAINT, "x")),
            }),
            ConditionFlipped => nodes.edit(name, |node| {
                let condition = node.status.conditions.iter_mut().find(|it| it.kind == NETWORK).unwrap();
                *condition = kubelet::condition(NETWORK, condition.status != "True");
            }),
            NodeDeletedOrBack if nodes.get(name).is_none() => self.register(index),
            NodeDeletedOrBack => {
                nodes.remove(name);
                self.note_amnesia(index, misfortune);
            }
            HealthDeleted => {
                self.server.healths.remove(name);
                self.note_amnesia(index, misfortune);
            }
            RequestDeleted => {
                let newest = self.server.requests.all().next_back().map(|it| it.name_any());
                newest.iter().for_each(|it| self.server.requests.remove(it));
            }
            JobDeleted => {
                let job = self.server.jobs.all().find(|it| it.status.conditions.is_empty()).map(|it| it.name_any());
                job.iter().for_each(|it| self.delete_job(it));
            }
            PolicyEdited => {
                let mode = self.dice.pick(&[Mode::Observe, Mode::Isolate, Mode::Repair, Mode::Repair]);
                self.sites.iter_mut().for_each(|site| site.truth.was_observed |= mode == Mode::Observe);
                self.set_policy(mode);
            }
            PolicyDeleted if self.server.policies.get(self.policy).is_none() => self.set_policy(Mode::Repair),
            PolicyDeleted => self.server.policies.remove(self.policy),
            PolicyRenamed => {
                let mode = self.server.policies.get(self.policy).map_or(Mode::Repair, |policy| policy.spec.mode);
                self.server.policies.remove(self.policy);
                self.policy = POLICY_NAMES[usize::from(self.policy == POLICY_NAMES[0])];
                self.set_policy(mode);
            }
            GuardFlipped => self.server.has_guard ^= true,
            PauseFlipped => {
                let mut pause = ConfigMap::default();
                pause.metadata.name = Some(PAUSE_CONFIG_MAP.into());
                if self.server.config_maps.create(pause, now).is_err() {
                    self.server.config_maps.remove(PAUSE_CONFIG_MAP);
                }
            }
            PodLands => {
                // It tolerates every taint.
                let mut pod = kubelet::pod(format!("{name}-{}", now.as_millisecond()), name);
                pod.labels_mut().extend(self.dice.one_in(8).then(|| (PROTECTED.into(), String::new())));
                let _ = self.sites[index].pods.create(pod, now);
            }
            Maintenance if can_open => {
                let spec = QuarantineSpec { node_name: name.into(), reboot: self.dice.one_in(2), ..Default::default() };
                let _ = self.server.sessions.create(Quarantine::new(&format!("{name}-by-hand"), spec), now);
                self.sites[index].truth.repairs_in_a_row = 0;
            }
            SomeoneValidates if self.server.requests.all().count() < 4 => {
                let spec = ValidationRequestSpec { nodes: vec![NodeName { name: name.into() }], ..Default::default() };
                let request = ValidationRequest::new(&format!("{name}-asked-{}", self.dice.below(3)), spec);
                let _ = self.server.requests.create(request, now);
            }
            Maintenance | SomeoneValidates => {}
            ReleaseNow | ReleaseValidate | SessionDeleted | Retry | Approve => {
                let session = open_sessions(&self.server, name).next().map(|it| it.name_any());
                session.iter().for_each(|session| self.ask(session, misfortune));
            }
        }
        self.strays.extend(stray.map(|report| (now, Stray::Agent(index, report))));
        Ok(())
    }

    /// A person's request.
    pub fn ask(&mut self, session: &str, request: Misfortune) {
        self.note_request(session, request);
        if request == SessionDeleted {
            return self.server.sessions.delete(session);
        }
        self.server.sessions.edit(session, |session| {
            let before = session.spec.clone();
            match request {
                ReleaseNow => session.spec.release = Some(ReleaseRequest::Now),
                ReleaseValidate => session.spec.release = before.release.or(Some(ReleaseRequest::Validate)),
                Approve => session.spec.approve = session.status.as_ref().and_then(|status| status.awaits_approval),
                _ => session.spec.retry = true,
            }
            if session.spec != before {
                next_generation(session);
            }
        });
    }
}
