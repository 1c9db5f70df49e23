//! Reads the parts of a CEL expression that can be judged without a fault: known fields and literals.

use cel::{
    IdedExpr,
    common::ast::{
        Expr, LiteralValue,
        operators::{INDEX, NEGATE},
    },
};
use sickbay_api::{Action, FaultKind, keys::KERNEL_LOG_SOURCE};

use crate::{names, policy::expression::children};

const SOURCES: [&str; 11] =
    [KERNEL_LOG_SOURCE, "nvml", "pci", "edac", "rdma", "reboots", "ipmi", "nvme", "amdgpu", "efa", "maintenance"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Literal {
    Bool(bool),
    Number(i64),
    Text(String),
    Null,
}

impl From<&str> for Literal {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl std::fmt::Display for Literal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Bool(value) => write!(out, "{value}"),
            Self::Number(value) => write!(out, "{value}"),
            Self::Text(value) => write!(out, "'{value}'"),
            Self::Null => out.write_str("null"),
        }
    }
}

pub fn literal(expression: &IdedExpr) -> Option<Literal> {
    match &expression.expr {
        Expr::Literal(LiteralValue::Boolean(value)) => Some(Literal::Bool(*value.inner())),
        Expr::Literal(LiteralValue::Int(value)) => Some(Literal::Number(*value.inner())),
        Expr::Literal(LiteralValue::UInt(value)) => i64::try_from(*value.inner()).ok().map(Literal::Number),
        Expr::Literal(LiteralValue::String(value)) => Some(value.inner().into()),
        Expr::Literal(LiteralValue::Null) => Some(Literal::Null),
        Expr::Call(call) if call.func_name == NEGATE => match literal(call.args.first()?)? {
            Literal::Number(value) => value.checked_neg().map(Literal::Number),
            _ => None,
        },
        _ => None,
    }
}

/// What `in` and the macros go through: a list's items or a map's keys.
pub fn members(expression: &IdedExpr) -> Option<Vec<&IdedExpr>> {
    match &expression.expr {
        Expr::List(list) => Some(list.elements.iter().collect()),
        Expr::Map(_) => Some(children(expression).into_iter().step_by(2).collect()),
        _ => None,
    }
}

/// The dotted name of `fault`, `node` or a field of theirs, whether it is written `fault.kind` or `fault['kind']`.
pub fn field(expression: &IdedExpr) -> Option<String> {
    match &expression.expr {
        Expr::Ident(name) if name == "fault" || name == "node" => Some(name.clone()),
        Expr::Select(select) if !select.test => Some(format!("{}.{}", field(&select.operand)?, select.field)),
        Expr::Call(call) if call.func_name == INDEX => match &call.args[..] {
            [parent, key] => match literal(key)? {
                Literal::Text(key) => Some(format!("{}.{key}", field(parent)?)),
                _ => None,
            },
            _ => None,
        },
        _ => None,
    }
}

/// Whether a macro names its variable `fault` or `node`, so that [`field`] would misread what is inside it.
pub fn hides_inputs(expression: &IdedExpr) -> bool {
    let Expr::Comprehension(each) = &expression.expr else { return false };
    [Some(&each.iter_var), each.iter_var2.as_ref()].into_iter().flatten().any(|name| name == "fault" || name == "node")
}

/// Every value that this release knows, for a field that has only a few.
pub fn choices(field: &str) -> Option<Vec<&'static str>> {
    match field {
        "fault.kind" => Some(FaultKind::KNOWN.iter().map(|kind| kind.as_str()).collect()),
        "fault.action" => Some(Action::KNOWN.iter().map(|action| action.as_str()).collect()),
        _ => None,
    }
}

pub fn is_number(field: &str) -> bool {
    ["fault.code", "fault.count", "fault.notBefore", "fault.startsIn"].contains(&field)
}

pub fn is_label(field: &str) -> bool {
    field.starts_with("node.labels.")
}

/// If `field` never has this value, a clause that says what it does have.
pub fn why_never(field: &str, value: &Literal) -> Option<String> {
    let text = if let Literal::Text(text) = value { Some(text.as_str()) } else { None };
    let unless = |is_possible: bool, clause: &str| (!is_possible).then(|| clause.to_string());
    if let Some(choices) = choices(field) {
        // A kind or an action from a newer agent reads as Unknown.
        let is_known = text.is_some_and(|text| text == "Unknown" || choices.contains(&text));
        return (!is_known).then(|| format!("it is one of {}", choices.join(", ")));
    }
    match field {
        "fault.fatal" => unless(matches!(value, Literal::Bool(_)), "it is true or false, with no quotes"),
        _ if is_number(field) => {
            unless(matches!(value, Literal::Number(0..)), "it is a whole number from 0 up, with no quotes")
        }
        "fault.evidence" => unless(false, "it is a list; write fault.evidence.exists(line, line.contains('...'))"),
        "fault.pci" => unless(
            text.is_some_and(|text| text.is_empty() || is_pci_address(text)),
            "it is a lower-case address such as '0000:3b:00' or '0000:3b:00.1', or ''",
        ),
        "fault.source" => {
            let is_source = text.is_some_and(|text| SOURCES.contains(&text) || text.starts_with("script:"));
            (!is_source).then(|| format!("it is one of {}, script:NAME", SOURCES.join(", ")))
        }
        "fault.reason" => unless(
            text.is_some_and(|text| text.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it))),
            "it is one word in quotes, such as 'FallenOffBus'",
        ),
        "fault.device" | "fault.description" => unless(text.is_some(), "it is text in quotes, and '' if absent"),
        "node.name" => unless(
            text.is_some_and(|text| !text.is_empty() && !text.contains(|it: char| it.is_uppercase() || it == ' ')),
            "it is text in quotes, of lower-case letters, digits, hyphens and dots",
        ),
        _ if is_label(field) => unless(
            text.is_some_and(names::is_label_value),
            "a label's value is text in quotes, of at most 63 letters, digits, '-', '_' and '.'",
        ),
        _ => None,
    }
}

/// As the agent writes one: the domain has four digits, or more without a leading zero.
fn is_pci_address(text: &str) -> bool {
    let is_hex = |digits: &str| digits.chars().all(|it| matches!(it, '0'..='9' | 'a'..='f'));
    let (card, function) = text.split_once('.').unwrap_or((text, "0"));
    let [domain, bus, device] = card.split(':').collect::<Vec<_>>()[..] else { return false };
    let is_domain = domain.len() == 4 || (domain.len() > 4 && !domain.starts_with('0'));
    is_domain
        && (bus.len(), device.len(), function.len()) == (2, 2, 1)
        && [domain, bus, device, function].into_iter().all(is_hex)
}
