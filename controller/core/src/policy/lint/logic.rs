//! Whether any fault can make some expressions true and others not.
//!
//! An expression becomes a formula over comparisons of one field with one literal. Any other part of it stands for an
//! unknown that may be true, false or an error. So the search can find a fault that does not exist, but it never misses
//! one that does, and "impossible" is safe to tell a person.

use std::{
    cmp::Ordering::{self, Equal, Greater, Less},
    collections::{BTreeMap, BTreeSet},
};

use cel::{
    IdedExpr,
    common::ast::{Expr, operators},
};

use super::operand::{Literal, choices, field, is_label, is_number, literal, members, why_never};
use crate::policy::expression::children;

/// How many parts of formulas one search may evaluate. Beyond that it assumes that there is such a fault.
const MAX_STEPS: usize = 100_000;
/// The search recurses once for each field or unknown that it gives a value.
const MAX_DEPTH: usize = 200;

#[derive(Clone, Debug)]
pub enum Formula {
    Always(bool),
    /// The named field or unknown compares with the literal in this way.
    Compares(String, Ordering, Literal),
    Not(Box<Formula>),
    All(Vec<Formula>),
    Any(Vec<Formula>),
    /// True where the formula is false or an error, since either lets a fault go on to the next rule set.
    Fails(Box<Formula>),
}

impl Formula {
    pub fn is(field: &str, value: impl Into<Literal>) -> Self {
        Self::Compares(field.into(), Equal, value.into())
    }

    pub fn fails(&self) -> Self {
        Self::Fails(Box::new(self.clone()))
    }

    pub fn of(expression: &IdedExpr) -> Self {
        Self::understood(expression).unwrap_or_else(|| Self::is(&spelling(expression), Literal::Bool(true)))
    }

    fn understood(expression: &IdedExpr) -> Option<Self> {
        if let Some(Literal::Bool(value)) = literal(expression) {
            return Some(Self::Always(value));
        }
        if field(expression).is_some_and(|name| name == "fault.fatal") {
            return Some(Self::is("fault.fatal", Literal::Bool(true)));
        }
        let Expr::Call(call) = &expression.expr else { return None };
        let not = |formula| Self::Not(Box::new(formula));
        match (call.func_name.as_str(), &call.args[..]) {
            (operators::LOGICAL_AND, parts) => Some(Self::All(parts.iter().map(Self::of).collect())),
            (operators::LOGICAL_OR, parts) => Some(Self::Any(parts.iter().map(Self::of).collect())),
            (operators::LOGICAL_NOT, [part]) => Some(not(Self::of(part))),
            (operators::EQUALS, [left, right]) => Self::comparison(left, Equal, right),
            (operators::NOT_EQUALS, [left, right]) => Self::comparison(left, Equal, right).map(not),
            (operators::LESS, [left, right]) => Self::comparison(left, Less, right),
            (operators::GREATER, [left, right]) => Self::comparison(left, Greater, right),
            (operators::LESS_EQUALS, [left, right]) => Self::comparison(left, Greater, right).map(not),
            (operators::GREATER_EQUALS, [left, right]) => Self::comparison(left, Less, right).map(not),
            (operators::IN, [left, right]) => {
                let each = members(right)?.into_iter().map(|member| Self::comparison(left, Equal, member));
                each.collect::<Option<_>>().map(Self::Any)
            }
            _ => None,
        }
    }

    fn comparison(left: &IdedExpr, order: Ordering, right: &IdedExpr) -> Option<Self> {
        let forwards = || Some((field(left)?, order, literal(right)?));
        let (name, order, value) = forwards().or_else(|| Some((field(right)?, order.reverse(), literal(left)?)))?;
        let is_of_numbers = is_number(&name) && matches!(value, Literal::Number(_));
        (order == Equal || is_of_numbers).then_some(Self::Compares(name, order, value))
    }

    /// Adds, for each field, the values that this formula tells apart.
    fn collect<'a>(&'a self, all: &mut BTreeMap<&'a str, BTreeSet<Literal>>) {
        match self {
            Self::Always(_) => {}
            Self::Compares(name, _, Literal::Number(number)) => {
                all.entry(name)
                    .or_default()
                    .extend([-1, 0, 1].map(|step| Literal::Number(number.saturating_add(step))));
            }
            Self::Compares(name, _, value) => _ = all.entry(name).or_default().insert(value.clone()),
            Self::Not(part) | Self::Fails(part) => part.collect(all),
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.collect(all)),
        }
    }
}

/// The same for equal expressions, however they were spaced or quoted. It starts with a bracket, as no field does.
fn spelling(expression: &IdedExpr) -> String {
    if let Some(name) = field(expression) {
        return format!("({name:?})");
    }
    let own = match &expression.expr {
        Expr::Call(call) => call.func_name.clone(),
        Expr::Select(select) => format!(".{} {}", select.field, select.test),
        Expr::Comprehension(each) => format!("for {} {:?}", each.iter_var, each.iter_var2),
        Expr::List(_) => "[]".into(),
        Expr::Map(_) => "{}".into(),
        leaf => format!("{leaf:?}"),
    };
    format!("({own}{})", children(expression).into_iter().map(spelling).collect::<String>())
}

/// One value for each way in which the field can compare with `mentioned`. `None` makes reading it an error.
fn candidates(name: &str, mut mentioned: BTreeSet<Literal>) -> Vec<Option<Literal>> {
    let is_unknown = name.starts_with('(');
    if is_unknown || name == "fault.fatal" {
        mentioned.extend([Literal::Bool(true), Literal::Bool(false)]);
    } else if is_number(name) {
        mentioned.insert(Literal::Number(0));
    }
    mentioned.extend(choices(name).into_iter().flatten().map(Literal::from));
    mentioned.retain(|value| why_never(name, value).is_none());
    if !is_unknown && !is_number(name) && name != "fault.fatal" {
        // Stands for every text that is not mentioned, and for a kind or an action from a newer agent.
        mentioned.insert("\0".into());
    }
    mentioned.into_iter().map(Some).chain((is_unknown || is_label(name)).then_some(None)).collect()
}

/// False only if no fault on any node makes all of the formulas true.
pub fn is_possible(formulas: &[&Formula]) -> bool {
    let mut mentioned = BTreeMap::new();
    formulas.iter().for_each(|formula| formula.collect(&mut mentioned));
    let values = mentioned.into_iter().map(|(name, values)| (name, candidates(name, values))).collect();
    Search { formulas, candidates: &values, chosen: BTreeMap::new(), steps: 0 }.run()
}

struct Search<'a> {
    formulas: &'a [&'a Formula],
    candidates: &'a BTreeMap<&'a str, Vec<Option<Literal>>>,
    chosen: BTreeMap<&'a str, Option<&'a Literal>>,
    steps: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome<'a> {
    Is(bool),
    Error,
    /// It depends on this field, which has no value yet.
    Needs(&'a str),
}

impl<'a> Search<'a> {
    fn run(&mut self) -> bool {
        let mut needed = None;
        for formula in self.formulas {
            match self.evaluate(formula) {
                Outcome::Is(true) => {}
                Outcome::Is(false) | Outcome::Error => return false,
                Outcome::Needs(name) => needed = needed.or(Some(name)),
            }
        }
        let Some(name) = needed.filter(|_| self.steps < MAX_STEPS && self.chosen.len() < MAX_DEPTH) else {
            return true;
        };
        let is_found = self.candidates.get(name).into_iter().flatten().any(|value| {
            self.chosen.insert(name, value.as_ref());
            self.run()
        });
        self.chosen.remove(name);
        is_found
    }

    fn evaluate(&mut self, formula: &'a Formula) -> Outcome<'a> {
        self.steps += 1;
        match formula {
            Formula::Always(value) => Outcome::Is(*value),
            Formula::Compares(name, order, literal) => match self.chosen.get(name.as_str()) {
                Some(Some(value)) => Outcome::Is(Literal::cmp(value, literal) == *order),
                Some(None) => Outcome::Error,
                None => Outcome::Needs(name),
            },
            Formula::Not(part) => match self.evaluate(part) {
                Outcome::Is(value) => Outcome::Is(!value),
                other => other,
            },
            Formula::Fails(part) => match self.evaluate(part) {
                Outcome::Needs(name) => Outcome::Needs(name),
                other => Outcome::Is(other != Outcome::Is(true)),
            },
            Formula::All(parts) => self.combine(parts, false),
            Formula::Any(parts) => self.combine(parts, true),
        }
    }

    /// As in CEL, one part with the `deciding` value settles the whole, even if another part is an error.
    fn combine(&mut self, parts: &'a [Formula], deciding: bool) -> Outcome<'a> {
        let mut whole = Outcome::Is(!deciding);
        for part in parts {
            match (self.evaluate(part), whole) {
                (Outcome::Is(value), _) if value == deciding => return Outcome::Is(deciding),
                (Outcome::Is(_), _) | (_, Outcome::Needs(_)) => {}
                (open, _) => whole = open,
            }
        }
        whole
    }
}

#[cfg(test)]
mod tests {
    use sickbay_api::FaultKind;

    use super::*;
    use crate::policy::expression::{Expression, sample};

    const PARTS: [&str; 10] = [
        "fault.fatal",
        "fault.kind == 'xid'",
        "'sxid' != fault.kind",
        "fault.code in [48, 79]",
        "fault.code > 48",
        "79 >= fault.code",
        "fault.code != '79'",
        "node.labels['pool'] == 'a'",
        "'pool' in node.labels",
        "fault.kind.endsWith('xid')",
    ];

    /// For each of many faults and nodes, whether the controller's evaluator gives it to the expression.
    fn matches(expression: &Expression) -> Vec<bool> {
        let mut all = Vec::new();
        for kind in [FaultKind::Xid, FaultKind::Sxid, FaultKind::Disk] {
            for (code, fatal) in [0, 48, 50, 79, 80].into_iter().flat_map(|code| [(code, true), (code, false)]) {
                let mut fault = sample(fatal);
                (fault.finding.kind, fault.finding.code) = (kind, Some(code));
                for pool in [None, Some("a"), Some("b")] {
                    let labels: BTreeMap<String, String> =
                        pool.map(|it| ("pool".into(), it.into())).into_iter().collect();
                    all.push(expression.matches(fault.last_seen, &fault, "n", &labels) == Ok(true));
                }
            }
        }
        all
    }

    /// Otherwise a sound policy would be told that a rule set is shadowed.
    #[test]
    fn nothing_that_the_evaluator_allows_is_called_impossible() {
        let compile = |source: String| {
            let expression = Expression::compile(&source).unwrap();
            (Formula::of(expression.parsed()), matches(&expression), source)
        };
        let pairs = PARTS.iter().enumerate().flat_map(|(at, one)| PARTS[..at].iter().map(move |other| (one, other)));
        let joined = pairs.flat_map(|(one, other)| [format!("{one} && {other}"), format!("!({one}) || {other}")]);
        let all: Vec<_> = PARTS.map(String::from).into_iter().chain(joined).map(compile).collect();
        let mut shadowed = 0;
        for (earlier, taken, first) in &all {
            for (later, wanted, second) in &all {
                let gets_one = taken.iter().zip(wanted).any(|(taken, wanted)| *wanted && !taken);
                let is_possible = is_possible(&[later, &earlier.fails()]);
                assert!(is_possible || !gets_one, "{second} after {first}");
                shadowed += usize::from(!is_possible);
            }
        }
        assert!(shadowed > 2 * all.len(), "{shadowed}");
    }
}
