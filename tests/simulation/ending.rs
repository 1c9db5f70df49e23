//! When the misfortunes stop: the fleet comes to rest in a state that makes sense, recovers, and then writes nothing.

use std::time::Duration;

use kube::ResourceExt;
use sickbay_api::{
    Quarantine,
    keys::{PAUSE_CONFIG_MAP, QUARANTINE_TAINT, SUSPECTS_CLEARED_ANNOTATION},
    policy::Mode,
    quarantine::{Attempt, HeldBy, MAINTENANCE, Ownership, Phase, QuarantineSpec, QuarantineStatus},
};
use sickbay_core::{
    decide,
    effect::{Call, Effect},
    fleet::{HeartbeatBudget, Subject},
    has_marks_without_session,
};

use crate::{
    audit::{Verdict, has_taint, is_guarded, require},
    kubelet::PROTECTED,
    misfortune::Misfortune,
    rollout,
    scenario::{CLIENT_LABEL, NETWORK, READINESS_TAINT, RULE},
    server::open_sessions,
    world::{Stray, World},
};

const MAX_STEPS: usize = 40_000;
/// Longer than any retry, and than the controller gathers changes for a policy's status.
const LULL: Duration = Duration::from_millis(2_100);
/// Longer than all the policy's deadlines together.
const PATIENCE: Duration = Duration::from_secs(3_600);
/// Twice the longest write, and more for skewed clocks and late timers.
const RECORD_KEPT: Duration = Duration::from_secs(300);
/// Each agent is told a new heartbeat when it next reports, which for three agents is within 5 minutes.
const HEARTBEATS_SETTLE: Duration = Duration::from_secs(330);

/// Whether a held session only waits, for a report or until a request that was never seen can no longer land.
fn ends_by_itself(status: &QuarantineStatus) -> bool {
    let open_request = status.repairs.last().filter(|it| it.result.is_none()).and_then(|it| it.replacement.as_ref());
    status.reason == "AwaitingReport" || (status.phase == Phase::Held && open_request.is_some_and(|it| !it.sent))
}

impl World {
    pub fn end(&mut self) -> Verdict {
        self.tell(|| "the misfortunes end".into());
        self.is_hostile = false;
        self.pace.fill(1);
        self.await_poll();
        // The CRD's deletion waits for a release that waits for a hung machine, and no session can be made meanwhile.
        for index in 0..self.sites.len() {
            if !self.server.reapply_crd() && self.sites[index].machine.is_hung {
                self.power_on(index);
            }
        }
        self.await_rest()?;
        self.check_rest()?;
        // Either all is put right and held sessions are retried, or a person releases everything as it stands.
        let gives_up = self.dice.one_in(4);
        if !gives_up {
            self.put_right();
        }
        for _ in 0..20 {
            self.await_rest()?;
            let open: Vec<_> = self.server.sessions.all().filter(|it| it.is_open()).cloned().collect();
            self.queued_faults = self.faults_in_queue();
            if !self.release_marks_without_session() && open.is_empty() && !self.resume_rollout() {
                self.check_rest()?;
                self.check_rollout_has_ended()?;
                return self.check_recovered(gives_up);
            }
            for session in open {
                let status = session.status.as_ref().unwrap();
                let index = self.index_of(&session.spec.node_name);
                // A hung machine holds its order until it is reset, which not every ladder has a step for.
                // Nor does a machine reboot whose request a deleted Node or a rollback has taken away.
                if status.reason == "OrderMayStillRun"
                    || status.repairs.last().is_some_and(Attempt::is_overdue)
                    || (status.phase == Phase::Held && self.sites[index].machine.is_hung)
                {
                    self.power_on(index);
                    if self.scenario.cloud.is_some() {
                        self.register(index);
                    }
                    continue;
                }
                let request = match status.reason.as_str() {
                    _ if gives_up => Misfortune::ReleaseNow,
                    MAINTENANCE => Misfortune::ReleaseValidate,
                    "AwaitingApproval" => Misfortune::Approve,
                    "ReplacementLimit" => {
                        self.scenario.cloud.iter_mut().for_each(|cloud| cloud.max_per_day += 1);
                        self.set_policy(Mode::Repair);
                        continue;
                    }
                    "TestSuspect" | "StepSuspect" => {
                        self.clear_suspects();
                        continue;
                    }
                    _ if status.resumes || status.phase != Phase::Held => continue,
                    _ if session.spec.origin.is_none() => Misfortune::ReleaseNow,
                    _ => Misfortune::Retry,
                };
                self.tell(|| format!("** {request:?} on {}", session.name_any()));
                self.ask(&session.name_any(), request);
            }
        }
        Err("11: a person cannot get the fleet back".into())
    }

    /// As `sickbay release --now` does. Returns whether any node needed it.
    fn release_marks_without_session(&mut self) -> bool {
        // Otherwise the new session would keep a deleted CRD from ever going.
        self.server.reapply_crd();
        let (server, fleet) = (&self.server, &self.controller.fleet);
        let is_stranded =
            |name: &&str| open_sessions(server, name).count() == 0 && has_marks_without_session(fleet, name);
        let stranded: Vec<_> = self.sites.iter().map(|site| site.machine.name).filter(is_stranded).collect();
        for node in &stranded {
            let name = format!("{node}-lift-{}", self.steps);
            self.tell(|| format!("** a person makes {name}"));
            let spec = QuarantineSpec { node_name: node.to_string(), ..QuarantineSpec::default() };
            self.server.sessions.create(Quarantine::new(&name, spec), self.now).unwrap();
            self.ask(&name, Misfortune::ReleaseNow);
        }
        !stranded.is_empty()
    }

    /// As `sickbay resume --suspects` does.
    fn clear_suspects(&mut self) {
        self.server.policies.edit(self.policy, |policy| {
            let suspects = policy.status.iter().flat_map(|status| &status.suspects);
            let latest = suspects.map(|suspect| suspect.last_failed_at).max();
            policy.annotations_mut().extend(latest.map(|time| (SUSPECTS_CLEARED_ANNOTATION.into(), time.to_string())));
        });
    }

    fn put_right(&mut self) {
        self.is_test_broken = false;
        self.tell(|| "all is put right".into());
        if self.server.policies.get(self.policy).is_none_or(|policy| policy.spec.mode != Mode::Repair) {
            self.set_policy(Mode::Repair);
        }
        self.server.config_maps.remove(PAUSE_CONFIG_MAP);
        self.server.has_guard = true;
        // Longer than the controller trusts a trial that found no guard.
        self.now += Duration::from_secs(31);
        for index in 0..self.sites.len() {
            self.register(index);
            let pods = &mut self.sites[index].pods;
            let leaving =
                pods.all().filter(|pod| pod.claims().next().is_none() || pod.labels().contains_key(PROTECTED));
            leaving.map(|pod| pod.name_any()).collect::<Vec<_>>().iter().for_each(|pod| pods.remove(pod));
        }
    }

    /// Until every open session is held or only observes, and nothing is about to happen.
    fn await_rest(&mut self) -> Verdict {
        let given_up_at = self.now + PATIENCE;
        for _ in 0..MAX_STEPS {
            if self.step()? {
                continue;
            }
            // Without the policy the deadlines are hours away, and not worth waiting for.
            let is_at_rest = |status: &QuarantineStatus| {
                (matches!(status.phase, Phase::Held | Phase::Closed) && !ends_by_itself(status))
                    || status.reason == "Observing"
                    || status.deadline.is_some_and(|deadline| deadline > given_up_at)
            };
            let session = self.server.sessions.all().find(|it| !it.status.as_ref().is_some_and(is_at_rest));
            let request = self.server.requests.all().find(|it| !it.is_finished() && it.owner_references().is_empty());
            let waiting = session.map(|it| it.name_any()).or(request.map(|it| it.name_any()));
            let is_polled = self.sites.iter().any(|site| self.is_polled(site.machine.name));
            let is_busy =
                self.controller.next_wake_but(|node| self.is_polled(node)).is_some_and(|wake| wake < self.now + LULL)
                    || (is_polled && self.now < self.polled_by.max(self.written_at + LULL))
                    || self
                        .server
                        .sessions
                        .all()
                        .any(|it| it.is_open() && it.status.iter().any(|it| it.power_off.is_some()))
                    || self.sites.iter().any(|site| site.machine.has_news_to_report());
            match waiting {
                None if !is_busy => return Ok(()),
                Some(name) => require(self.now < given_up_at, || format!("9: {name} waits for ever"))?,
                None => {}
            }
            self.idle();
        }
        Err("13: the fleet never comes to rest".into())
    }

    fn check_rest(&self) -> Verdict {
        let (server, controller) = (&self.server, &self.controller);
        let nodes = self.sites.iter().map(|site| Subject::Node(site.machine.name.into()));
        let requests = server.requests.all().map(|it| Subject::Request(it.name_any()));
        let others =
            [Subject::Policy(self.policy.into()), Subject::Rule(RULE.into()), Subject::Rollout(rollout::NAME.into())];
        for subject in nodes.chain(requests).chain(others) {
            let step = decide(&controller.fleet, &subject, self.now + controller.skew).command;
            require(step.is_none(), || format!("13: nothing woke {subject:?} for {step:?}"))?;
        }
        for (index, site) in self.sites.iter().enumerate() {
            let name = site.machine.name;
            // The record of a power-off is lost with its session.
            require(!site.is_off || site.truth.sessions_were_lost, || format!("5: {name} was left powered off"))?;
            let Some(node) = server.nodes.get(name) else {
                let awaits_machine = |it: &QuarantineStatus| it.repairs.last().is_some_and(Attempt::is_overdue);
                require(open_sessions(server, name).all(|it| it.status.as_ref().is_some_and(awaits_machine)), || {
                    format!("10: {name} is gone, and its session is not")
                })?;
                continue;
            };
            self.check_rules(index)?;
            let mut of_node = open_sessions(server, name).filter(|it| it.isolates_node());
            let isolation = of_node.find_map(|it| it.status.as_ref()?.isolation.as_ref());
            // A reset that hangs keeps the GPU's clients paused.
            let may_be_paused = open_sessions(server, name).any(|it| it.isolates_gpu()) && site.machine.is_hung;
            let (is_tainted, is_cordoned) = (has_taint(node, QUARANTINE_TAINT), node.spec.unschedulable);
            self.check_attention(site, node)?;
            match isolation {
                Some(isolation) => {
                    let is_held = match isolation.held_by {
                        HeldBy::Cordon => is_guarded(node),
                        _ if isolation.cordon == Some(Ownership::Ours) => is_tainted && is_guarded(node),
                        _ => is_tainted && (is_cordoned || isolation.cordon.is_none()),
                    };
                    require(is_held, || format!("1: the isolation of {name} was not put back"))?
                }
                None if site.truth.may_be_left_isolated() && has_marks_without_session(&controller.fleet, name) => {}
                None => {
                    // With a session, both copies of its record can be lost, or a write of its can land or be seen
                    // only after the next session has taken over. What is not known to be ours then stays.
                    let is_unknown = site.truth.sessions_were_lost
                        && (site.truth.health_was_lost
                            || site.truth.were_lost_in_mid_write
                            || self.counts.contains_key("late writes landed"));
                    let is_stranded = (is_tainted && !site.truth.was_tainted && !is_unknown)
                        || (is_cordoned && !site.truth.was_cordoned && !is_unknown)
                        || node.is_marked_held()
                        || (node.label(CLIENT_LABEL) != Some("true") && !may_be_paused)
                        || server.objects.cure(name).is_some();
                    require(!is_stranded && node.annotations().is_empty(), || {
                        format!("4: something is stranded on {name}: {:?}", node.annotations())
                    })?;
                }
            }
            let is_unready = self.scenario.has_rule && node.condition(NETWORK).is_some_and(|it| it.status != "True");
            let may_be_forgotten = site.truth.health_was_lost && !is_unready;
            require(has_taint(node, READINESS_TAINT) == is_unready || may_be_forgotten, || {
                format!("10: the readiness taint of {name} is wrong")
            })?;
        }
        if let Some(policy) = server.policies.get(self.policy) {
            let own = || server.sessions.all().filter(|it| it.is_open() && it.policy() == self.policy);
            let status = policy.status.as_ref().map(|it| [it.nodes, it.pending, it.quarantined, it.quarantined_gpus]);
            let (nodes_out, gpus_out) =
                (own().filter(|it| it.isolates_node()).count(), own().filter(|it| it.isolates_gpu()).count());
            let truth = [server.nodes.all().count(), own().count() - nodes_out - gpus_out, nodes_out, gpus_out];
            require(status == Some(truth), || format!("10: the policy counts {status:?}, not {truth:?}"))?;
        }
        Ok(())
    }

    /// The record of a GPU outlives its session, in case the creation of a rule lands late. Here every one that can does.
    fn await_last_rule(&mut self) -> Verdict {
        if self.scenario.dra.is_none() {
            return Ok(());
        }
        self.strays.retain(|(_, stray)| matches!(stray, Stray::Controller(Effect::Call(Call::TaintDevice(_)))));
        while !self.strays.is_empty() {
            self.land_stray()?;
        }
        let given_up_at = self.now + RECORD_KEPT;
        while self.now < given_up_at && self.sites.iter().any(|site| self.is_polled(site.machine.name)) {
            if !self.step()? {
                self.idle();
            }
        }
        self.await_rest()
    }

    fn pass(&mut self, time: Duration) -> Verdict {
        let until = self.now + time;
        while self.now < until {
            if !self.step()? {
                self.idle();
            }
        }
        Ok(())
    }

    fn check_recovered(&mut self, has_given_up: bool) -> Verdict {
        for site in self.sites.iter().filter(|_| !has_given_up) {
            require(site.truth.handled >= site.machine.faults, || {
                format!("6: a fault of {} was lost", site.machine.name)
            })?;
        }
        self.await_last_rule()?;
        self.check_nothing_left()?;
        if self.controller.fleet.settings.heartbeats.0 < HeartbeatBudget::DEFAULT.0 {
            self.pass(HEARTBEATS_SETTLE)?;
            self.await_rest()?;
        }
        let count = |world: &Self, what| world.counts.get(what).copied().unwrap_or(0);
        let is_everyone_heard =
            self.server.policies.all().all(|it| it.status.as_ref().is_some_and(|it| it.silent_agents == 0));
        let (writes, reports) = (count(self, "writes"), count(self, "reports"));
        self.pass(Duration::from_secs(60))?;
        require(count(self, "writes") == writes || !is_everyone_heard, || {
            "13: the controller writes to a steady fleet".into()
        })?;
        require(count(self, "reports") - reports <= self.sites.len() as u64, || "13: an agent writes too often".into())
    }
}
