//! What a seed fixes before the first step: the fleet, its policy, and which few misfortunes may strike, so that rare
//! ones can pile up.

use std::sync::LazyLock;

use jiff::SignedDuration;
use sickbay_api::{
    Amount, HealthPolicy, ReadinessRule,
    keys::QUARANTINE_TAINT,
    policy::{IsolationMode, Mode, RepairAction, RuleScope},
};
use sickbay_core::objects::{DaemonSetView, NodeView};
use sickbay_tests::yaml;

use crate::{
    cloud::Cloud,
    dice::Dice,
    dra::{Dra, Driver, GPUS},
    kubelet,
    misfortune::{Misfortune, OF_ONE_GPU, OPTIONAL},
    server::Custom,
    world::World,
};

/// A rename takes the policy from one of these names to the other.
pub const POLICY_NAMES: [&str; 2] = ["p", "q"];
pub const RULE: &str = "r";
pub const READINESS_TAINT: &str = "example.test/unready";
pub const NETWORK: &str = "NetworkReady";
/// A reset pauses the device plugin by this label.
pub const CLIENT_LABEL: &str = "nvidia.com/gpu.deploy.device-plugin";
pub const MAX_ATTEMPTS: u32 = 3;
pub const FAILURES_IN_A_ROW: usize = 2;
const DRA_ONE_IN: usize = 4;

/// The policy's first repair step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ladder {
    Reboot,
    ResetGpu,
    External,
}

/// By [`Ladder`].
static POLICIES: LazyLock<[HealthPolicy; 3]> = LazyLock::new(|| {
    let reboot = "{action: Reboot, timeout: 150s}";
    let power = "{action: PowerCycle, timeout: 100s, redfish: {secretName: bmc, address: 'https://{node}.test'}}";
    let reset = "{action: ResetGpu, timeout: 150s}";
    let external = "{action: External, timeout: 100s, template: {apiVersion: a/v1, kind: CureTemplate, name: t}}";
    [[reboot, power], [reset, reboot], [external, reboot]].map(|[first, second]| {
        let spec = yaml(&format!(
            "
            ruleSets: [{{name: fatal, match: fault.fatal}}]
            limits: {{maxDisrupted: 1, waitTimeout: 3m, failuresInARow: {FAILURES_IN_A_ROW}}}
            drain: {{timeout: 6s}}
            repair: {{maxAttempts: {MAX_ATTEMPTS}, steps: [{first}, {second}]}}
            validation:
              settle: 0s
              readyTimeout: 90s
              queueTimeout: 3m
              startTimeout: 10s
              reportTimeout: 70s
              tests: [{{name: t, image: t}}]
              schedulingGate: {{taints: [{{key: {QUARANTINE_TAINT}, effect: NoSchedule, remove: true}}]}}"
        ));
        HealthPolicy::new("", serde_json::from_value(spec).unwrap())
    })
});
static READINESS_RULE: LazyLock<ReadinessRule> = LazyLock::new(|| {
    let spec = format!(
        "{{nodeSelector: {{matchLabels: {{gpu: 'true'}}}}, conditions: [{{type: {NETWORK}}}], taint: {{key: {READINESS_TAINT}}}}}"
    );
    ReadinessRule::new(RULE, serde_json::from_value(yaml(&spec)).unwrap())
});
static NODE: LazyLock<NodeView> = LazyLock::new(|| {
    serde_json::from_value(yaml(&format!("metadata: {{labels: {{gpu: 'true', {CLIENT_LABEL}: 'true'}}}}"))).unwrap()
});

/// It tolerates no taint, so under `Auto` its nodes are held by a cordon.
static DEVICE_PLUGIN: LazyLock<DaemonSetView> = LazyLock::new(|| {
    let pod = format!("{{nodeSelector: {{{CLIENT_LABEL}: 'true'}}}}");
    serde_json::from_value(yaml(&format!("{{metadata: {{name: plugin}}, spec: {{template: {{spec: {pod}}}}}}}")))
        .unwrap()
});

#[derive(Debug)]
pub struct Scenario {
    pub nodes: usize,
    pub ladder: Ladder,
    pub max_quarantined: u32,
    pub isolation: IsolationMode,
    /// Whether the guard is in force from start to end. Otherwise it is absent, or comes and goes.
    pub is_always_guarded: bool,
    pub retains_taints: bool,
    pub has_test: bool,
    pub has_rule: bool,
    /// The scheduling gate lists the sessions' own taint, so that any request would lift it if it could.
    pub has_gate: bool,
    /// The nodes publish their GPUs by DRA, and the rule set asks for one of them to be taken out alone.
    pub dra: Option<Dra>,
    /// The ladder has the step ReplaceNode.
    pub cloud: Option<Cloud>,
    pub has_rollout: bool,
    pub loses_one_in: Option<usize>,
    pub steps: usize,
    pub strikes_one_in: usize,
    pub misfortunes: Vec<(Misfortune, usize)>,
}

impl Scenario {
    pub fn has(&self, misfortune: Misfortune) -> bool {
        self.misfortunes.iter().any(|(it, _)| *it == misfortune)
    }

    /// Whether every trial of the guard succeeds, and the policy asks for the cordon alone. Under `Auto`, another taint
    /// can keep the device plugin off the node already, and ours then shuts nothing out.
    pub fn needs_no_taint(&self) -> bool {
        let has_other_taints = self.has_rule || self.has(Misfortune::ForeignTaint);
        let is_by_cordon =
            self.isolation == IsolationMode::Cordon || (self.isolation == IsolationMode::Auto && !has_other_taints);
        is_by_cordon && self.is_always_guarded && self.loses_one_in.is_none()
    }

    /// The same, with a ladder of a reboot and a replacement.
    pub fn in_cloud(mut self, dice: &mut Dice) -> Self {
        use Misfortune::{FaultSpreads, LadderEdited, PodsFinish, PodsScheduled, RuleDeleted};
        self.misfortunes
            .retain(|(it, _)| ![LadderEdited, PodsScheduled, PodsFinish, FaultSpreads, RuleDeleted].contains(it));
        Self { cloud: Some(Cloud::roll(dice)), ladder: Ladder::Reboot, dra: None, ..self }
    }

    pub fn roll(dice: &mut Dice) -> Self {
        let mut misfortunes = vec![(Misfortune::Fault, 1), (Misfortune::LateWrite, 4)];
        misfortunes.extend((0..1 + dice.below(7)).map(|_| (dice.pick(&OPTIONAL), 3)));
        misfortunes.extend(dice.one_in(2).then_some((Misfortune::ControllerKilled, 3)));
        let dra = dice.one_in(DRA_ONE_IN).then(|| Dra::roll(dice));
        if dra.is_some() {
            misfortunes.extend([(Misfortune::PodsScheduled, 3), (Misfortune::LateWrite, 2)]);
            misfortunes.extend((0..1 + dice.below(3)).map(|_| (dice.pick(&OF_ONE_GPU), 3)));
        }
        // A person's session is what could act a second time.
        let brings_back_past =
            misfortunes.iter().any(|(it, _)| matches!(it, Misfortune::Restore | Misfortune::Rollback));
        misfortunes.extend(brings_back_past.then_some((Misfortune::Maintenance, 2)));
        let has = |wanted| misfortunes.iter().any(|(it, _)| *it == wanted);
        let isolation =
            dice.pick(&[IsolationMode::Taint, IsolationMode::Taint, IsolationMode::Auto, IsolationMode::Cordon]);
        Self {
            isolation,
            is_always_guarded: !has(Misfortune::GuardFlipped) && (isolation != IsolationMode::Taint || dice.one_in(2)),
            nodes: if has(Misfortune::BrokenTest) { dice.pick(&[2, 3]) } else { dice.pick(&[1, 1, 1, 2, 2, 3]) },
            ladder: match dra {
                Some(_) => Ladder::ResetGpu,
                None => dice.pick(&[Ladder::Reboot, Ladder::Reboot, Ladder::ResetGpu, Ladder::External]),
            },
            dra,
            cloud: None,
            has_rollout: false,
            max_quarantined: if has(Misfortune::BrokenTest) { 3 } else { dice.pick(&[1, 2]) },
            retains_taints: !dice.one_in(5),
            has_test: has(Misfortune::BrokenTest) || dice.one_in(2),
            has_rule: has(Misfortune::ConditionFlipped),
            has_gate: has(Misfortune::SomeoneValidates),
            loses_one_in: dice.pick(&[None, Some(5), Some(20)]),
            steps: 30 + dice.below(370),
            strikes_one_in: dice.pick(&[6, 15, 40]),
            misfortunes,
        }
    }
}

impl World {
    pub fn set_up(&mut self) {
        self.tell(|| format!("{:?}", self.scenario));
        for index in 0..self.sites.len() {
            self.power_on(index);
            self.register(index);
            if let Some(dra) = self.scenario.dra {
                let site = &mut self.sites[index];
                site.driver = Driver::new(site.machine.name, 0);
                site.machine.weak_gpu = Some(self.dice.below(GPUS.len()));
                site.machine.are_gpus_linked = dra.are_linked;
                self.schedule_pods(index);
            }
        }
        self.set_policy(Mode::Repair);
        self.server.has_guard = self.scenario.is_always_guarded || self.dice.one_in(2);
        if self.scenario.isolation == IsolationMode::Auto {
            self.server.daemon_sets.create(DEVICE_PLUGIN.clone(), self.now).unwrap();
        }
        if self.scenario.has_rule {
            self.server.rules.create(READINESS_RULE.clone(), self.now).unwrap();
        }
        self.restart_controller(SignedDuration::ZERO);
    }

    pub fn register(&mut self, index: usize) {
        let mut node = NODE.clone();
        node.metadata.name = Some(self.sites[index].machine.name.into());
        node.status.node_info.boot_id = self.sites[index].machine.boot_id();
        node.status.conditions = ["Ready", NETWORK].map(|kind| kubelet::condition(kind, true)).into();
        self.provision(&mut node);
        if self.server.nodes.create(node, self.now).is_ok() {
            self.sites[index].truth.forget_node();
        }
    }

    pub fn set_policy(&mut self, mode: Mode) {
        let (mut policy, scenario) = (POLICIES[self.scenario.ladder as usize].clone(), &self.scenario);
        policy.metadata.name = Some(self.policy.into());
        policy.spec.mode = mode;
        policy.spec.isolation = scenario.isolation;
        policy.spec.rule_sets[0].cordon.should_cordon = !scenario.retains_taints || self.dice.one_in(2);
        policy.spec.limits.max_quarantined = Amount::Count(scenario.max_quarantined);
        policy.spec.validation.retain_taints = scenario.retains_taints;
        policy.spec.validation.tests.retain(|_| scenario.has_test);
        policy.spec.validation.scheduling_gate.taints.retain(|_| scenario.has_gate);
        if let Some(dra) = scenario.dra {
            policy.spec.rule_sets[0].scope = Some(RuleScope::Device);
            policy.spec.limits.max_quarantined_gpus = Amount::Count(dra.max_quarantined_gpus);
            policy.spec.repair.wait_for_idle = dra.wait_for_idle;
            policy.spec.drain.when_held = dra.drains_when_held;
        }
        scenario.cloud.into_iter().for_each(|cloud| cloud.add_step(&mut policy));
        if scenario.has(Misfortune::LadderEdited) {
            let steps = &mut policy.spec.repair.steps;
            steps[1].needs_approval = steps[1].action == RepairAction::PowerCycle;
            match self.dice.below(4) {
                0 => drop(steps.remove(0)),
                1 => steps.insert(0, steps[0].clone()),
                2 => policy.spec.rule_sets[0].name = "renamed".into(),
                _ => {}
            }
        }
        match self.server.policies.get(self.policy) {
            Some(_) => self.server.policies.edit(self.policy, |stored| _ = stored.set_spec(&policy)),
            None => drop(self.server.policies.create(policy, self.now)),
        }
    }
}
