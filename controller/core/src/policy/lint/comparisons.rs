//! Comparisons of a field with a value that it never has. CEL calls those unequal, and reports no error.

use cel::{
    IdedExpr,
    common::ast::{
        CallExpr, Expr,
        operators::{EQUALS, GREATER, GREATER_EQUALS, IN, LESS, LESS_EQUALS, NOT_EQUALS},
    },
};

use super::operand::{Literal, choices, field, hides_inputs, is_label, is_number, literal, members, why_never};
use crate::{
    names,
    policy::expression::{FAULT_FIELDS, NODE_FIELDS, children},
};

/// Each is a predicate that follows the expression's path.
pub fn mistakes(expression: &IdedExpr) -> Vec<String> {
    let mut walk = Walk::default();
    walk.visit(expression);
    walk.mistakes
}

#[derive(Default)]
struct Walk<'a> {
    /// The variables of the enclosing macros, each with the literals that it goes through.
    variables: Vec<(&'a str, Vec<Literal>)>,
    mistakes: Vec<String>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, expression: &'a IdedExpr) {
        if let Some(name) = field(expression) {
            self.mistakes.extend(absent_field(&name));
            return;
        }
        match &expression.expr {
            _ if hides_inputs(expression) => {}
            Expr::Comprehension(each) => {
                self.visit(&each.iter_range);
                // With two variables, the first of a list's is the index.
                let values = if each.iter_var2.is_none() { self.members(&each.iter_range) } else { Vec::new() };
                self.variables.push((&each.iter_var, values));
                self.visit(&each.loop_step);
                self.variables.pop();
            }
            other => {
                if let Expr::Call(call) = other {
                    self.check(call);
                }
                children(expression).into_iter().for_each(|child| self.visit(child));
            }
        }
    }

    fn values(&self, expression: &IdedExpr) -> Vec<Literal> {
        let Expr::Ident(name) = &expression.expr else { return literal(expression).into_iter().collect() };
        self.variables.iter().rfind(|(it, _)| it == name).map(|(_, values)| values.clone()).unwrap_or_default()
    }

    fn members(&self, collection: &IdedExpr) -> Vec<Literal> {
        members(collection).into_iter().flatten().flat_map(|member| self.values(member)).collect()
    }

    fn check(&mut self, call: &CallExpr) {
        let operands: Vec<_> = call.target.as_deref().into_iter().chain(&call.args).collect();
        let [left, right] = operands[..] else { return };
        match call.func_name.as_str() {
            EQUALS | NOT_EQUALS => {
                self.compare(left, self.values(right));
                self.compare(right, self.values(left));
            }
            // A bound need not be a value of the field, but it must be of the field's type.
            LESS | LESS_EQUALS | GREATER | GREATER_EQUALS => {
                for (subject, bound) in [(left, right), (right, left)] {
                    let is_number = field(subject).is_some_and(|name| is_number(&name));
                    let mut bounds = self.values(bound);
                    bounds.retain(|it| {
                        !matches!((it, is_number), (Literal::Number(_), true) | (Literal::Text(_), false))
                    });
                    self.compare(subject, bounds);
                }
            }
            IN if field(right).is_some_and(|name| name == "node.labels") => {
                for key in self.values(left) {
                    let Literal::Text(key) = key else { continue };
                    self.mistakes.extend(absent_field(&format!("node.labels.{key}")));
                }
            }
            IN => self.compare(left, self.members(right)),
            function @ ("startsWith" | "endsWith" | "contains" | "matches") => {
                let Some(name) = field(left) else { return };
                for part in self.values(right) {
                    let Literal::Text(part) = part else { continue };
                    let why = why_never_in(&name, function, &part);
                    self.mistakes
                        .extend(why.map(|why| format!("has {name}.{function}('{part}'), which is never true: {why}")));
                }
            }
            _ => {}
        }
    }

    fn compare(&mut self, subject: &IdedExpr, values: Vec<Literal>) {
        let Some(name) = field(subject) else { return };
        for value in values {
            let why = why_never(&name, &value);
            self.mistakes.extend(why.map(|why| format!("compares {name} with {value}, which it never is: {why}")));
        }
    }
}

/// Compiling refuses `fault.knd`, but lets `fault['knd']` through.
fn absent_field(name: &str) -> Option<String> {
    if is_label(name) {
        let key = name.trim_start_matches("node.labels.");
        let advice = "a key is a name, perhaps after a lower-case prefix and '/', as in nvidia.com/gpu.product";
        return (!names::is_key(key)).then(|| format!("looks for the label '{key}', which no node can have: {advice}"));
    }
    let (root, rest) = name.split_once('.')?;
    let fields: &[&str] = if root == "fault" { &FAULT_FIELDS } else { &NODE_FIELDS };
    (!fields.contains(&rest)).then(|| format!("reads {name}, which does not exist: {root} has {}", fields.join(", ")))
}

/// If a test of a field's text can never pass, a clause that says what the field holds.
fn why_never_in(name: &str, function: &str, part: &str) -> Option<String> {
    if let Some(choices) = choices(name) {
        let pattern = match function {
            "startsWith" => format!("^{}", regex::escape(part)),
            "endsWith" => format!("{}$", regex::escape(part)),
            "contains" => regex::escape(part),
            _ => part.into(),
        };
        let pattern = regex::Regex::new(&pattern).ok()?;
        let passes = choices.iter().any(|choice| pattern.is_match(choice));
        return (!passes).then(|| format!("it is one of {}", choices.join(", ")));
    }
    // In a regular expression a capital may be a class such as \D, one of several choices, or follow (?i).
    let is_plain = function != "matches" || !part.contains(['\\', '(', '[', '|', '?', '*', '{']);
    let has_capital = is_plain && part.contains(char::is_uppercase);
    let lacks_domain = function == "startsWith" && part.find(':').is_some_and(|digits| digits < 4);
    match name {
        "fault.pci" if has_capital || lacks_domain => Some("it is a lower-case address such as '0000:3b:00'".into()),
        "node.name" if has_capital => Some("a node's name is in lower case".into()),
        _ => None,
    }
}
