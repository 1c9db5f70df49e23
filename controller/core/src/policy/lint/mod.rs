//! What a policy or a readiness rule may say, but is unlikely to mean.
//!
//! Earlier releases accepted all of it, so it never makes an object invalid. Everything here follows from the spec
//! alone: it is worked out once for each edit, and `sickbay lint` finds the same with no cluster.

mod combinations;
mod comparisons;
mod conditions;
mod coverage;
mod logic;
mod operand;
mod selectors;

pub use selectors::includes as selector_includes;
use sickbay_api::{
    policy::HealthPolicySpec,
    readiness::ReadinessRuleSpec,
    taint::Effect::{NoExecute, NoSchedule, PreferNoSchedule, Unknown},
};

use super::{expression::Expression, shape};

/// Something in a policy that is allowed, but likely to hurt. Its name is the reason of the `Warning` condition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Warning {
    DaemonSetShutOut,
    FatalFaultsIgnored,
    ImpossibleValue,
    NeverMatches,
    Shadowed,
    HealthyNodesMatch,
    PodTemplateMistake,
    CannotWork,
    TaintsDroppedAtHandoff,
    UnsafeTaintEffect,
    NoNodes,
    PrePullRefused,
    IdleTestsNotRun,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Concern {
    pub warning: Warning,
    /// Such as `spec.ruleSets[0].match`.
    pub field: String,
    /// A sentence that starts with the field.
    pub message: String,
}

#[derive(Default)]
struct Concerns(Vec<Concern>);

impl Concerns {
    /// `predicate` goes on from the field's path to make a sentence.
    fn add(&mut self, warning: Warning, field: impl Into<String>, predicate: impl AsRef<str>) {
        let field = field.into();
        let message = format!("{field} {}", predicate.as_ref());
        if !self.0.iter().any(|known| known.message == message) {
            self.0.push(Concern { warning, field, message });
        }
    }
}

/// `spec` is as written, before presets fill it in. `expressions` has an entry for each rule set, which is `None` if
/// the rule set has no `match` or it did not compile.
pub(super) fn concerns(spec: &HealthPolicySpec, expressions: &[Option<Expression>]) -> Vec<Concern> {
    let mut concerns = Concerns::default();
    for (index, expression) in expressions.iter().enumerate() {
        for mistake in expression.iter().flat_map(|expression| comparisons::mistakes(expression.parsed())) {
            concerns.add(Warning::ImpossibleValue, format!("spec.ruleSets[{index}].match"), mistake);
        }
    }
    coverage::check(&mut concerns, &spec.rule_sets, expressions);
    conditions::check_rule_sets(&mut concerns, &spec.rule_sets);
    selectors::check(&mut concerns, spec);
    for (index, test) in spec.validation.tests.iter().enumerate() {
        let path = format!("spec.validation.tests[{index}].podTemplate");
        for mistake in test.pod_template.iter().flat_map(|template| shape::pod_template_mistakes(&path, template)) {
            concerns.add(Warning::PodTemplateMistake, mistake.field, mistake.predicate);
        }
    }
    combinations::check(&mut concerns, spec);
    for (index, rules) in spec.rule_sets.iter().enumerate() {
        let harm = match rules.taint.effect {
            NoExecute => "evicts pods at once, past disruption budgets and maxDisrupted",
            PreferNoSchedule => "does not keep workloads off",
            NoSchedule | Unknown => continue,
        };
        let predicate = format!("{} {harm}; use NoSchedule", rules.taint.effect);
        concerns.add(Warning::UnsafeTaintEffect, format!("spec.ruleSets[{index}].taint.effect"), predicate);
    }
    // A status has room for only so much text, so the gravest goes first.
    concerns.0.sort_by_key(|concern| concern.warning != Warning::FatalFaultsIgnored);
    concerns.0
}

pub fn rule_concerns(spec: &ReadinessRuleSpec) -> Vec<Concern> {
    let mut concerns = Concerns::default();
    if spec.taint.effect == NoExecute {
        let predicate = "NoExecute evicts pods past their disruption budgets; use NoSchedule";
        concerns.add(Warning::UnsafeTaintEffect, "spec.taint.effect", predicate);
    }
    selectors::check_selector(&mut concerns, "spec.nodeSelector", &spec.node_selector);
    conditions::check_requirements(&mut concerns, spec);
    concerns.0
}
