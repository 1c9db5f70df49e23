//! A HealthPolicy, checked and compiled.

mod check;
mod expression;
pub mod lint;
mod presets;
pub mod shape;
pub(crate) mod window;

use std::{fmt, sync::LazyLock};

pub use check::{job_problems, rule_problems};
use expression::Expression;
use jiff::Timestamp;
use lint::Concern;
pub(crate) use presets::lacking_time;
pub use presets::measurements;
use sickbay_api::{
    Amount, Fault,
    policy::{Drain, HealthPolicySpec, IsolationMode, Limits, RolloutJob, RuleSet, Step, Test},
};
use window::Window;

use crate::objects::labels::LabelMap;

/// A policy with no problem in it. Only these are acted on.
#[derive(Debug)]
pub struct Policy {
    pub name: String,
    pub spec: HealthPolicySpec,
    /// One for each rule set, in order.
    expressions: Vec<Option<Expression>>,
    pub(crate) windows: Vec<Window>,
    pub(crate) concerns: Vec<Concern>,
    /// Stands in for a rule set in a session that a failed test has opened.
    pub(crate) failed_test_rules: RuleSet,
}

/// No rule set of a policy can have this name, since theirs are lower case.
const FAILED_TEST_RULES: &str = "FailedTest";

/// The marks are the first rule set's, which the site's DaemonSets already tolerate. All else is the policy's own.
fn failed_test_rules(spec: &HealthPolicySpec) -> RuleSet {
    let RuleSet { taint, cordon, .. } = spec.rule_sets.first().cloned().unwrap_or_default();
    RuleSet { name: FAILED_TEST_RULES.into(), taint, cordon, ..RuleSet::default() }
}

/// What is wrong with a policy; each entry starts with the field's path.
pub type Problems = Vec<String>;

/// A rule set's expression could not be evaluated on a fault.
#[derive(Clone, Debug)]
pub struct MatchError {
    pub rule_set: String,
    pub cause: String,
}

impl fmt::Display for MatchError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "rule set {}: {}", self.rule_set, self.cause)
    }
}

/// For maintenance on a node that no policy selects.
pub static UNSELECTED: LazyLock<Policy> = LazyLock::new(|| {
    let any = Amount::Count(u32::MAX);
    let limits = Limits { max_quarantined: any, max_disrupted: any, ..Limits::default() };
    let mut spec = HealthPolicySpec { limits, isolation: IsolationMode::Auto, ..HealthPolicySpec::default() };
    spec.validation.retain_taints = true;
    let expressions = spec.rule_sets.iter().map(|rules| Expression::compile(rules.expression.as_ref()?).ok()).collect();
    let failed_test_rules = failed_test_rules(&spec);
    Policy { name: String::new(), spec, expressions, windows: Vec::new(), concerns: Vec::new(), failed_test_rules }
});

impl Policy {
    pub fn compile(name: &str, spec: &HealthPolicySpec) -> Result<Self, Problems> {
        let (policy, problems) = Self::draft(name, spec);
        if problems.is_empty() { Ok(policy) } else { Err(problems) }
    }

    /// What would make the policy invalid, and what it would be warned of once that was fixed.
    pub fn review(spec: &HealthPolicySpec) -> (Problems, Vec<Concern>) {
        let (policy, problems) = Self::draft("", spec);
        (problems, policy.concerns)
    }

    /// The policy may be acted on only if there are no problems.
    fn draft(name: &str, written: &HealthPolicySpec) -> (Self, Problems) {
        let mut spec = written.clone();
        presets::expand(&mut spec.validation);
        let mut problems = check::problems(&spec);
        let mut expressions = Vec::new();
        for (index, rules) in spec.rule_sets.iter().enumerate() {
            let compiled = rules.expression.as_deref().map(Expression::compile).transpose();
            expressions.push(compiled.unwrap_or_else(|problem| {
                problems.push(format!("spec.ruleSets[{index}].match: {problem}"));
                None
            }));
        }
        let mut windows = Vec::new();
        for (index, window) in spec.limits.windows.iter().enumerate() {
            match Window::compile(window) {
                Ok(window) => windows.push(window),
                Err(problem) => problems.push(format!("spec.limits.windows[{index}].{problem}")),
            }
        }
        let concerns = lint::concerns(written, &expressions);
        let failed_test_rules = failed_test_rules(&spec);
        (Self { name: name.into(), spec, expressions, windows, concerns, failed_test_rules }, problems)
    }

    /// The first rule set that matched when the fault was last seen. Only a notice's match changes with time.
    pub fn first_match(
        &self,
        fault: &Fault,
        node: &str,
        labels: &impl LabelMap,
        error: &mut Option<MatchError>,
    ) -> Option<&RuleSet> {
        self.first_match_at(fault.last_seen, fault, node, labels, error)
    }

    /// The first rule set that matches. `error` takes the first failure to evaluate, unless it holds one already.
    pub fn first_match_at(
        &self,
        now: Timestamp,
        fault: &Fault,
        node: &str,
        labels: &impl LabelMap,
        error: &mut Option<MatchError>,
    ) -> Option<&RuleSet> {
        for (rules, expression) in self.spec.rule_sets.iter().zip(&self.expressions) {
            match expression.as_ref().map(|expression| expression.matches(now, fault, node, labels)) {
                Some(Ok(true)) => return Some(rules),
                Some(Err(cause)) => {
                    error.get_or_insert(MatchError { rule_set: rules.name.clone(), cause });
                }
                Some(Ok(false)) | None => {}
            }
        }
        None
    }

    /// Whether a rule set may come to match a notice by the passing of time alone.
    pub(crate) fn reads_countdown(&self) -> bool {
        self.expressions.iter().flatten().any(Expression::reads_countdown)
    }

    pub fn rule_set(&self, name: &str) -> Option<&RuleSet> {
        self.spec.rule_sets.iter().chain([&self.failed_test_rules]).find(|rules| rules.name == name)
    }

    pub fn drain(&self, rule_set: &str) -> &Drain {
        self.rule_set(rule_set).and_then(|rules| rules.drain.as_ref()).unwrap_or(&self.spec.drain)
    }

    pub fn steps(&self, rule_set: &str) -> &[Step] {
        let own = self.rule_set(rule_set).and_then(|rules| rules.repair.as_ref());
        own.map_or(&self.spec.repair.steps, |ladder| &ladder.steps)
    }

    pub fn calls_for(&self, rule_set: &str, test: &Test) -> bool {
        self.rule_set(rule_set).and_then(|rules| rules.tests.as_ref()).is_none_or(|names| names.contains(&test.name))
    }

    /// The step that runs the job of this name, or why there is none.
    pub fn rollout_job(&self, name: &str) -> Result<Step, String> {
        let job = self.spec.repair.rollout_jobs.iter().find(|job| job.name == name);
        job.map(RolloutJob::step).ok_or_else(|| match self.name.as_str() {
            "" => format!("no HealthPolicy selects the node, so it has no job named {name:?}"),
            policy => format!("HealthPolicy {policy} has no job named {name:?} in repair.rolloutJobs"),
        })
    }

    /// Empty unless the policy has idle tests.
    pub fn idle_tests(&self) -> Vec<&Test> {
        let validation = &self.spec.validation;
        let Some(idle) = &validation.idle else { return Vec::new() };
        validation.tests.iter().filter(|test| idle.tests.is_empty() || idle.tests.contains(&test.name)).collect()
    }

    /// How many nodes may be under idle tests at once, if the policy has this many.
    pub(crate) fn idle_cap(&self, nodes: usize) -> usize {
        let validation = &self.spec.validation;
        validation.idle.as_ref().map_or(0, |idle| idle.max_concurrent.of(nodes).min(validation.max_concurrent as usize))
    }

    pub(crate) fn borrows_partners(&self) -> bool {
        let validation = &self.spec.validation;
        validation.borrow_idle_nodes && validation.tests.iter().any(|test| test.nodes > 1)
    }

    pub(crate) fn uses_idle_nodes(&self) -> bool {
        self.spec.validation.idle.is_some() || self.borrows_partners()
    }

    pub fn test(&self, name: &str) -> Option<&Test> {
        self.spec.validation.tests.iter().find(|test| test.name == name)
    }
}
