//! The rules for a policy or a readiness rule that its schema cannot state.

use k8s_openapi::{api::core::v1::PodTemplateSpec, apimachinery::pkg::apis::meta::v1::LabelSelector};
use sickbay_api::{
    Period, Taint,
    policy::{
        ConditionStatus, Drain, DrainAction, Expectation, HealthPolicySpec, IdleTests, IsolationMode, Mode, OnTimeout,
        Platform, Preset, RepairAction, RepairJob, RuleScope, RuleSet, Step, StuckAction, Test, Validation,
    },
    readiness::{ConditionPolicy, EnforcementMode, ReadinessRuleSpec},
    taint::Effect,
    text::some_of,
};

use super::Problems;
use crate::names;

const UNKNOWN_VALUE: &str = "is a value that this controller does not know";
const KEY: &str = "up to 63 letters, digits, '-', '_' and '.', perhaps after a lower-case prefix and '/'";
const VALUE: &str = "up to 63 letters, digits, '-', '_' and '.'";
const LABEL: &str = "must be 1 to 63 lower-case letters, digits and hyphens";
const NAME: &str = "is not a name of lower-case letters, digits, hyphens and dots";

pub fn problems(spec: &HealthPolicySpec) -> Problems {
    let mut check = Check::default();
    check.selector("spec.nodeSelector", &spec.node_selector);
    check.that(spec.mode != Mode::Unknown, "spec.mode", UNKNOWN_VALUE);
    check.that(spec.isolation != IsolationMode::Unknown, "spec.isolation", UNKNOWN_VALUE);
    check.names("spec.ruleSets", spec.rule_sets.iter().map(|rules| &rules.name));
    for (index, rules) in spec.rule_sets.iter().enumerate() {
        check.rule_set(&format!("spec.ruleSets[{index}]"), rules, &spec.validation);
    }
    for (index, limit) in spec.limits.topology.iter().enumerate() {
        check.that(
            names::is_key(&limit.label),
            &format!("spec.limits.topology[{index}].label"),
            &format!("is not a label key: {KEY}"),
        );
    }
    check.drain("spec.drain", &spec.drain);
    check.steps("spec.repair.steps", &spec.repair.steps);
    check.names("spec.repair.rolloutJobs", spec.repair.rollout_jobs.iter().map(|job| &job.name));
    for (index, job) in spec.repair.rollout_jobs.iter().enumerate() {
        let path = format!("spec.repair.rolloutJobs[{index}]");
        check.that(!job.timeout.is_zero(), &format!("{path}.timeout"), "must not be zero");
        job.step().job.iter().for_each(|job| check.job(&path, job));
    }
    check.validation(&spec.validation);
    check.problems
}

/// The same for a Job step's settings that are not part of a policy. `path` starts each problem.
pub fn job_problems(path: &str, job: &RepairJob) -> Problems {
    let mut check = Check::default();
    check.job(path, job);
    check.problems
}

pub fn rule_problems(spec: &ReadinessRuleSpec) -> Problems {
    let mut check = Check::default();
    let selector = &spec.node_selector;
    check.selector("spec.nodeSelector", selector);
    let has_terms =
        selector.match_labels.iter().flatten().count() + selector.match_expressions.iter().flatten().count() > 0;
    check.that(has_terms, "spec.nodeSelector", "must not be empty");
    check.taint("spec.taint", &spec.taint);
    check.that(spec.enforcement_mode != EnforcementMode::Unknown, "spec.enforcementMode", UNKNOWN_VALUE);
    check.that(spec.condition_policy != ConditionPolicy::Unknown, "spec.conditionPolicy", UNKNOWN_VALUE);
    check.problems
}

#[derive(Default)]
struct Check {
    problems: Problems,
}

impl Check {
    fn that(&mut self, holds: bool, path: &str, otherwise: &str) {
        if !holds {
            self.problems.push(format!("{path}: {otherwise}"));
        }
    }

    fn names<'a>(&mut self, path: &str, all: impl Iterator<Item = &'a String>) {
        let all: Vec<_> = all.collect();
        for (index, name) in all.iter().enumerate() {
            let path = format!("{path}[{index}].name");
            self.that(names::is_dns_label(name), &path, LABEL);
            self.that(!all[..index].contains(name), &path, &format!("{name:?} is used twice"));
        }
    }

    fn selector(&mut self, path: &str, selector: &LabelSelector) {
        for (key, value) in selector.match_labels.iter().flatten() {
            let valid = names::is_key(key) && names::is_label_value(value);
            self.that(
                valid,
                &format!("{path}.matchLabels"),
                &format!("{key:?}: {value:?} is not a label; a key is {KEY}, and a value is {VALUE}"),
            );
        }
        for (index, term) in selector.match_expressions.iter().flatten().enumerate() {
            let path = format!("{path}.matchExpressions[{index}]");
            let has_values = term.values.as_ref().is_some_and(|values| !values.is_empty());
            self.that(names::is_key(&term.key), &format!("{path}.key"), &format!("is not a label key: {KEY}"));
            match term.operator.as_str() {
                "In" | "NotIn" => self.that(has_values, &format!("{path}.values"), "must not be empty"),
                "Exists" | "DoesNotExist" => self.that(!has_values, &format!("{path}.values"), "must be empty"),
                _ => self.that(false, &format!("{path}.operator"), "must be In, NotIn, Exists or DoesNotExist"),
            }
        }
    }

    fn taint(&mut self, path: &str, taint: &Taint) {
        let key = format!("{path}.key");
        self.that(names::is_key(&taint.key), &key, &format!("{:?} is not a taint key: {KEY}", taint.key));
        self.that(!taint.key.starts_with("node.kubernetes.io/"), &key, "belongs to Kubernetes, which would undo it");
        let value = format!("{:?} is not a taint value: {VALUE}", taint.value);
        self.that(names::is_label_value(&taint.value), &format!("{path}.value"), &value);
        self.that(taint.effect != Effect::Unknown, &format!("{path}.effect"), UNKNOWN_VALUE);
    }

    fn rule_set(&mut self, path: &str, rules: &RuleSet, validation: &Validation) {
        let matches = rules.expression.is_some();
        self.that(
            matches || !rules.node_conditions.is_empty(),
            &format!("{path}.match"),
            "is needed unless the rule set has nodeConditions",
        );
        self.that(matches || rules.threshold.is_none(), &format!("{path}.threshold"), "needs match");
        for (index, condition) in rules.node_conditions.iter().enumerate() {
            let path = format!("{path}.nodeConditions[{index}]");
            self.that(condition.status != ConditionStatus::Unknown, &format!("{path}.status"), UNKNOWN_VALUE);
            let is_ours = condition.kind.starts_with(sickbay_api::keys::NODE_CONDITION_PREFIX);
            self.that(
                !is_ours,
                &format!("{path}.type"),
                "Sickbay writes this condition itself; match its fault instead",
            );
            let is_health = condition.kind == "Ready" && condition.status == ConditionStatus::True;
            self.that(!is_health, &format!("{path}.status"), "Ready=True would match every healthy node");
        }
        self.that(rules.scope != Some(RuleScope::Unknown), &format!("{path}.scope"), UNKNOWN_VALUE);
        self.taint(&format!("{path}.taint"), &rules.taint);
        if let Some(drain) = &rules.drain {
            self.drain(&format!("{path}.drain"), drain);
        }
        if let Some(ladder) = &rules.repair {
            self.steps(&format!("{path}.repair.steps"), &ladder.steps);
        }
        self.test_names(&format!("{path}.tests"), rules.tests.as_deref().unwrap_or_default(), validation);
    }

    fn test_names(&mut self, path: &str, names: &[String], validation: &Validation) {
        let defined: Vec<_> = validation.tests.iter().map(|test| &test.name).collect();
        let listed = if defined.is_empty() { "none".into() } else { some_of(&defined, 16) };
        for name in names {
            let otherwise = format!("{name:?} is not in spec.validation.tests, which has {listed}");
            self.that(defined.contains(&name), path, &otherwise);
        }
    }

    fn idle(&mut self, idle: &IdleTests, validation: &Validation) {
        let path = "spec.validation.idle";
        self.that(!validation.tests.is_empty(), path, "needs a test in spec.validation.tests");
        self.that(idle.every >= Period::minutes(1), &format!("{path}.every"), "must be at least 1m");
        self.test_names(&format!("{path}.tests"), &idle.tests, validation);
        let chosen = validation.tests.iter().filter(|test| idle.tests.is_empty() || idle.tests.contains(&test.name));
        for test in chosen {
            let otherwise = format!("NVSentinel's test {} cannot give way to a job; list only the others", test.name);
            self.that(test.nvsentinel.is_none(), &format!("{path}.tests"), &otherwise);
        }
    }

    fn expectation(&mut self, path: &str, expected: &Expectation) {
        let Expectation { measurement, min, max, peer_tolerance, past_tolerance, .. } = expected;
        self.that(names::is_dns_label(measurement), &format!("{path}.measurement"), LABEL);
        let has_bound = min.is_some() || max.is_some() || peer_tolerance.is_some() || past_tolerance.is_some();
        self.that(has_bound, path, "expects nothing; give it min, max, peerTolerance or pastTolerance");
        self.that(min.zip(*max).is_none_or(|(min, max)| min <= max), &format!("{path}.min"), "must not exceed max");
    }

    fn drain(&mut self, path: &str, drain: &Drain) {
        self.that(!drain.timeout.is_zero(), &format!("{path}.timeout"), "must not be zero");
        self.that(drain.on_timeout != OnTimeout::Unknown, &format!("{path}.onTimeout"), UNKNOWN_VALUE);
        let stuck = drain.stuck_terminating.action;
        self.that(stuck != StuckAction::Unknown, &format!("{path}.stuckTerminating.action"), UNKNOWN_VALUE);
        for (index, rule) in drain.rules.iter().enumerate() {
            let path = format!("{path}.rules[{index}]");
            self.selector(&format!("{path}.podSelector"), &rule.pod_selector);
            self.that(rule.action != DrainAction::Unknown, &format!("{path}.action"), UNKNOWN_VALUE);
            for key in rule.annotations.keys() {
                let path = format!("{path}.annotations");
                self.that(names::is_key(key), &path, &format!("{key:?} is not an annotation key: {KEY}"));
                self.that(rule.action == DrainAction::Notify, &path, "need the action Notify");
            }
        }
    }

    fn steps(&mut self, path: &str, steps: &[Step]) {
        for (index, step) in steps.iter().enumerate() {
            let field = |name: &str| format!("{path}[{index}].{name}");
            self.that(step.action != RepairAction::Unknown, &field("action"), UNKNOWN_VALUE);
            self.that(!step.timeout.is_zero(), &field("timeout"), "must not be zero");
            for (name, is_set, action) in [
                ("redfish", step.redfish.is_some(), RepairAction::PowerCycle),
                ("template", step.template.is_some(), RepairAction::External),
                ("job", step.job.is_some(), RepairAction::Job),
                ("replace", step.replace.is_some(), RepairAction::ReplaceNode),
            ] {
                let problem = format!("is needed for the action {action}, and allowed only there");
                self.that(is_set == (step.action == action), &field(name), &problem);
            }
            if let Some(replace) = &step.replace {
                self.that(replace.platform != Platform::Unknown, &field("replace.platform"), UNKNOWN_VALUE);
                let is_first = steps[..index].iter().all(|earlier| earlier.action != step.action);
                self.that(is_first, &field("action"), "ReplaceNode may be in a ladder only once");
            }
            if let Some(job) = &step.job {
                self.job(&field("job"), job);
            }
            if let Some(redfish) = &step.redfish {
                self.that(names::is_dns_name(&redfish.secret_name), &field("redfish.secretName"), NAME);
                let secure = redfish.address.as_ref().is_none_or(|address| address.starts_with("https://"));
                self.that(secure, &field("redfish.address"), "must start with https://");
                let per_node = redfish.address.as_ref().is_none_or(|address| address.contains("{node}"));
                self.that(per_node, &field("redfish.address"), "must contain {node}, or all nodes would share one BMC");
            }
            if let Some(template) = &step.template {
                let is_template = template.kind.strip_suffix("Template").is_some_and(|kind| !kind.is_empty());
                self.that(is_template, &field("template.kind"), "must end in Template");
                self.that(template.api_version.contains('/'), &field("template.apiVersion"), "must be group/version");
                self.that(names::is_dns_name(&template.name), &field("template.name"), NAME);
            }
        }
    }

    fn job(&mut self, path: &str, job: &RepairJob) {
        self.container(path, job.image.as_ref(), job.pod_template.as_ref(), None);
        let is_bound = job.pod_template.as_ref().is_some_and(|template| !template["spec"]["nodeName"].is_null());
        self.that(
            !is_bound,
            &format!("{path}.podTemplate.spec.nodeName"),
            "is not allowed; use onNode or a nodeSelector",
        );
    }

    fn validation(&mut self, validation: &Validation) {
        let is_driver = validation.dra_driver.as_deref().is_none_or(names::is_dns_name);
        self.that(is_driver, "spec.validation.draDriver", "is not a driver's name such as gpu.nvidia.com");
        let is_class = validation.runtime_class_name.as_deref().is_none_or(names::is_dns_name);
        self.that(is_class, "spec.validation.runtimeClassName", NAME);
        self.names("spec.validation.tests", validation.tests.iter().map(|test| &test.name));
        for (index, test) in validation.tests.iter().enumerate() {
            let path = format!("spec.validation.tests[{index}]");
            self.test(&path, test);
            self.that(
                test.nodes <= validation.max_concurrent,
                &format!("{path}.nodes"),
                &format!("must not exceed maxConcurrent, which is {}", validation.max_concurrent),
            );
        }
        validation.idle.iter().for_each(|idle| self.idle(idle, validation));
        for (index, gate) in validation.scheduling_gate.taints.iter().enumerate() {
            let path = format!("spec.validation.schedulingGate.taints[{index}]");
            self.taint(&path, &gate.taint);
            self.that(
                gate.remove || !gate.validate_new_nodes,
                &format!("{path}.validateNewNodes"),
                "needs remove: true",
            );
        }
        self.that(
            names::is_key(&validation.gpu_resource),
            "spec.validation.gpuResource",
            "is not a resource name such as nvidia.com/gpu",
        );
    }

    fn test(&mut self, path: &str, test: &Test) {
        self.that(!test.timeout.is_zero(), &format!("{path}.timeout"), "must not be zero");
        self.that(test.preset != Some(Preset::Unknown), &format!("{path}.preset"), UNKNOWN_VALUE);
        for (index, expected) in test.expect.iter().enumerate() {
            self.expectation(&format!("{path}.expect[{index}]"), expected);
        }
        if let Some(key) = &test.topology_key {
            let path = format!("{path}.topologyKey");
            self.that(names::is_key(key), &path, &format!("is not a label key: {KEY}"));
            self.that(test.nodes > 1, &path, "needs nodes above 1");
        }
        if test.nvsentinel.is_some() {
            self.that(
                test.expect.is_empty(),
                &format!("{path}.expect"),
                "needs a Job, since NVSentinel reports no figures",
            );
            let is_alone =
                test.image.is_none() && test.pod_template.is_none() && test.command.is_empty() && test.nodes == 1;
            return self.that(
                is_alone,
                &format!("{path}.nvsentinel"),
                "excludes preset, image, command, podTemplate and nodes",
            );
        }
        self.container(path, test.image.as_ref(), test.pod_template.as_ref(), super::presets::lacking_image(test));
        if let Some(problem) = super::presets::too_many_nodes(test) {
            self.that(false, &format!("{path}.nodes"), problem);
        }
    }

    /// `advice` takes the place of the usual words for a missing image.
    fn container(
        &mut self,
        path: &str,
        image: Option<&String>,
        template: Option<&serde_json::Value>,
        advice: Option<&str>,
    ) {
        let template = template.cloned().map(serde_json::from_value::<PodTemplateSpec>).transpose();
        let template = match template {
            Ok(template) => template,
            Err(error) => return self.that(false, &format!("{path}.podTemplate"), &error.to_string()),
        };
        let first = template.and_then(|template| template.spec?.containers.into_iter().next());
        let image = image.cloned().or(first.and_then(|container| container.image));
        let has_image = image.is_some_and(|image| !image.trim().is_empty());
        let advice = advice.unwrap_or("is needed, here or in the podTemplate's first container");
        self.that(has_image, &format!("{path}.image"), advice);
    }
}
