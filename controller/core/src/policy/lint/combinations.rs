//! Settings that are each allowed, but cannot work together.

use sickbay_api::{
    Amount, Period,
    policy::{HealthPolicySpec, IsolationMode, Mode, Platform, RepairAction, RuleScope, Step},
};

use super::{Concerns, Warning};
use crate::policy::{
    presets::{lacking_time, measurements},
    shape,
};

pub fn check(concerns: &mut Concerns, spec: &HealthPolicySpec) {
    check_limits(concerns, spec);
    check_times(concerns, spec);
    check_ladders(concerns, spec);
    check_scopes(concerns, spec);
    check_expectations(concerns, spec);
    for (index, test) in spec.validation.tests.iter().enumerate() {
        // A percentage depends on the fleet, so the controller judges it. Zero has a warning of its own.
        let Amount::Count(most @ 1..) = spec.limits.max_quarantined else { break };
        if test.nodes > most && !spec.validation.borrow_idle_nodes {
            let predicate = format!(
                "is {0}, but spec.limits.maxQuarantined is {most}, so faulty nodes never find enough partners; \
                 use at most {most}, or raise the limit to {0}",
                test.nodes
            );
            concerns.add(Warning::CannotWork, format!("spec.validation.tests[{index}].nodes"), predicate);
        }
    }
    let always_cordons =
        spec.isolation == IsolationMode::Cordon || spec.rule_sets.iter().all(|it| it.cordon.should_cordon);
    if !spec.validation.retain_taints && !always_cordons {
        let predicate =
            "is off and a rule set does not cordon, so workloads can land during validation; set it to true";
        concerns.add(Warning::TaintsDroppedAtHandoff, "spec.validation.retainTaints", predicate);
    }
}

fn check_limits(concerns: &mut Concerns, spec: &HealthPolicySpec) {
    let limits = &spec.limits;
    let mut all = vec![("spec.limits".to_string(), Some(limits.max_quarantined), Some(limits.max_disrupted))];
    for (index, limit) in limits.topology.iter().enumerate() {
        all.push((format!("spec.limits.topology[{index}]"), limit.max_quarantined, limit.max_disrupted));
    }
    let is_zero = |amount| matches!(amount, Some(Amount::Count(0) | Amount::Percent(0)));
    if is_zero(spec.validation.idle.as_ref().map(|idle| idle.max_concurrent)) {
        let predicate = "is zero, so no idle node is ever tested; use 1 or more";
        concerns.add(Warning::CannotWork, "spec.validation.idle.maxConcurrent", predicate);
    }
    for (path, quarantined, disrupted) in all {
        if is_zero(quarantined) && matches!(spec.mode, Mode::Isolate | Mode::Repair) {
            let predicate = "is zero, so no node is ever isolated; use 1 or more, or the mode Observe";
            concerns.add(Warning::CannotWork, format!("{path}.maxQuarantined"), predicate);
        }
        if is_zero(disrupted) && spec.mode == Mode::Repair {
            let predicate = "is zero, so no node is ever repaired; use 1 or more, or the mode Isolate";
            concerns.add(Warning::CannotWork, format!("{path}.maxDisrupted"), predicate);
        }
        if quarantined.is_none() && disrupted.is_none() {
            concerns.add(Warning::CannotWork, path, "limits nothing; give it maxQuarantined or maxDisrupted");
        }
    }
}

fn check_times(concerns: &mut Concerns, spec: &HealthPolicySpec) {
    let (validation, storm) = (&spec.validation, &spec.limits.storm);
    let has_tests = !validation.tests.is_empty();
    let has_batches = validation.tests.iter().any(|test| test.nodes > 1);
    let mut times: Vec<_> = [
        ("validation.readyTimeout", validation.ready_timeout, true, "a node has no time to become ready"),
        ("validation.reportTimeout", validation.report_timeout, true, "the agent has no time to report"),
        ("validation.startTimeout", validation.start_timeout, has_tests, "no test has time to start"),
        ("validation.queueTimeout", validation.queue_timeout, has_batches, "no node waits for its partners"),
        ("repair.attemptWindow", spec.repair.attempt_window, true, "maxAttempts never stops a repair"),
        ("limits.storm.within", storm.within, !storm.cool_down.is_zero(), "only faults of one instant make a storm"),
    ]
    .map(|(path, period, matters, result)| (format!("spec.{path}"), period, matters, result))
    .into();
    if let Some(relapses) = &spec.repair.relapses {
        times.push(("spec.repair.relapses.within".into(), relapses.within, true, "no fault counts as a relapse"));
    }
    for (index, rules) in spec.rule_sets.iter().enumerate() {
        let Some(threshold) = &rules.threshold else { continue };
        let path = format!("spec.ruleSets[{index}].threshold.within");
        times.push((path, threshold.within, threshold.count > 1, "a fault that repeats never reaches the count"));
    }
    for (index, test) in validation.tests.iter().enumerate() {
        let Some(needed) = lacking_time(test) else { continue };
        let predicate = format!(
            "is {}, but DCGM may take longer at this level on a healthy node; use {needed} or more",
            test.timeout
        );
        concerns.add(Warning::CannotWork, format!("spec.validation.tests[{index}].timeout"), predicate);
    }
    for (path, period, matters, result) in times {
        if matters && period.is_zero() {
            concerns.add(Warning::CannotWork, path, format!("is zero, so {result}; use a duration such as 10m"));
        }
    }
}

fn check_ladders(concerns: &mut Concerns, spec: &HealthPolicySpec) {
    let own = spec.rule_sets.iter().enumerate().filter_map(|(index, rules)| {
        Some((format!("spec.ruleSets[{index}].repair.steps"), &rules.repair.as_ref()?.steps))
    });
    let most = spec.repair.max_attempts as usize;
    for (path, steps) in own.chain([("spec.repair.steps".into(), &spec.repair.steps)]) {
        for (index, step) in steps.iter().enumerate() {
            check_step(concerns, &format!("{path}[{index}]"), step);
        }
        // A reset is passed over when a fault needs more, and then uses up no attempt.
        let counted = || steps.iter().enumerate().filter(|(_, step)| step.action != RepairAction::ResetGpu);
        if let Some((index, _)) = counted().nth(most) {
            let predicate = format!(
                "is out of reach: the steps before it use up spec.repair.maxAttempts ({most}), and the node is then \
                 held; raise that to {}",
                counted().count()
            );
            concerns.add(Warning::CannotWork, format!("{path}[{index}]"), predicate);
        }
    }
}

fn check_step(concerns: &mut Concerns, path: &str, step: &Step) {
    let templates = step.job.iter().flat_map(|job| &job.pod_template);
    for mistake in templates.flat_map(|it| shape::pod_template_mistakes(&format!("{path}.job.podTemplate"), it)) {
        concerns.add(Warning::PodTemplateMistake, mistake.field, mistake.predicate);
    }
    let Some(replace) = &step.replace else { return };
    if matches!(replace.max_per_day, Amount::Count(0) | Amount::Percent(0)) {
        let predicate = "is zero, so no node is ever replaced; use 1 or more, or drop the step";
        concerns.add(Warning::CannotWork, format!("{path}.replace.maxPerDay"), predicate);
    }
    if replace.platform == Platform::Eks && step.timeout <= Period::minutes(10) {
        let predicate = "is too short: EKS waits 10m before it replaces a node; use 30m or more";
        concerns.add(Warning::CannotWork, format!("{path}.timeout"), predicate);
    }
}

fn check_scopes(concerns: &mut Concerns, spec: &HealthPolicySpec) {
    for (index, rules) in spec.rule_sets.iter().enumerate().filter(|(_, it)| it.scope == Some(RuleScope::Device)) {
        let steps = rules.repair.as_ref().map_or(&spec.repair.steps, |ladder| &ladder.steps);
        let lacks_reset = !steps.is_empty() && steps.iter().all(|step| step.action != RepairAction::ResetGpu);
        let mut tests =
            spec.validation.tests.iter().filter(|it| rules.tests.as_ref().is_none_or(|own| own.contains(&it.name)));
        let predicate = if rules.expression.is_none() {
            "is Device, but a Node condition is no fault of one GPU; remove it".into()
        } else if let Some(test) = tests.find(|test| test.nodes > 1 || test.nvsentinel.is_some()) {
            format!("is Device, but test {} needs the whole node; list the others in the rule set's tests", test.name)
        } else if lacks_reset && spec.mode == Mode::Repair && spec.repair.wait_for_idle.is_zero() {
            "is Device, but each repair needs the whole node; start the ladder with ResetGpu".into()
        } else if matches!(spec.limits.max_quarantined_gpus, Amount::Count(0) | Amount::Percent(0)) {
            "is Device, but spec.limits.maxQuarantinedGPUs is zero, so a faulty GPU stays in service; use 1 or more"
                .into()
        } else {
            continue;
        };
        concerns.add(Warning::CannotWork, format!("spec.ruleSets[{index}].scope"), predicate);
    }
}

fn check_expectations(concerns: &mut Concerns, spec: &HealthPolicySpec) {
    for (index, test) in spec.validation.tests.iter().enumerate() {
        // A command of the site's own may report anything.
        let has_command = test.pod_template.iter().any(|it| it.pointer("/spec/containers/0/command").is_some());
        let Some(preset) = test.preset.filter(|_| test.command.is_empty() && !has_command) else { continue };
        let known = measurements(preset);
        for (position, _) in test.expect.iter().enumerate().filter(|(_, it)| !known.contains(&it.measurement.as_str()))
        {
            let reported = if known.is_empty() { "none".into() } else { known.join(", ") };
            let path = format!("spec.validation.tests[{index}].expect[{position}].measurement");
            concerns.add(
                Warning::CannotWork,
                path,
                format!("is not a figure of the preset {preset}, which reports {reported}"),
            );
        }
    }
}
