//! Checks a parsed expression before it is ever run: its names, its depth and the work that it may take.
//!
//! Evaluation recurses, and the evaluator has no cost budget, so the shape of the expression is limited instead.

use cel::{
    IdedExpr,
    common::ast::{Expr, operators::INDEX},
};

use super::{FAULT_FIELDS, NODE_FIELDS, children};

pub const MAX_DEPTH: usize = 32;
const MAX_NESTED_LOOPS: usize = 2;
const MAX_STEPS: u64 = 50_000;
/// What the estimate of steps takes a node's labels, a fault's evidence and a regular expression to be worth.
const LABELS: u64 = 100;
const EVIDENCE_LINES: u64 = 4;
const REGEX_STEPS: u64 = 100;

pub fn check(expression: &IdedExpr) -> Result<(), String> {
    if cost(expression, &mut Vec::new(), 0)?.steps > MAX_STEPS {
        return Err(format!("may take more than {MAX_STEPS} steps; use fewer macros or shorter lists"));
    }
    Ok(())
}

pub fn too_deep() -> String {
    format!("nests brackets or operations more than {MAX_DEPTH} deep")
}

/// Upper bounds on the work of an expression and on its value. A chain of macros can double both at each link.
#[derive(Clone, Copy)]
struct Cost {
    steps: u64,
    size: u64,
    /// How often a macro over the value goes round, and the size of what it gets each time.
    items: u64,
    item_size: u64,
}

impl Cost {
    /// Of a value whose shape is not known.
    fn opaque(size: u64) -> Self {
        Self { steps: 1, size, items: size, item_size: size }
    }

    fn of_list(items: u64) -> Self {
        Self { item_size: 1, ..Self::opaque(items) }
    }
}

/// A macro, such as `exists`, around the expression at hand.
struct Loop<'a> {
    variables: [&'a str; 2],
    accumulator: &'a str,
    item_size: u64,
}

/// Fails on a name that is not defined, and on too great a depth.
fn cost<'a>(expression: &'a IdedExpr, loops: &mut Vec<Loop<'a>>, depth: usize) -> Result<Cost, String> {
    if depth > MAX_DEPTH {
        return Err(too_deep());
    }
    let operands: Vec<&IdedExpr> = match &expression.expr {
        Expr::Ident(name) => {
            return match loops.iter().rfind(|it| it.variables.contains(&name.as_str())) {
                Some(enclosing) => Ok(Cost::opaque(enclosing.item_size)),
                None if loops.iter().any(|it| it.accumulator == name) => Ok(Cost::opaque(1)),
                None if name == "fault" => Ok(Cost::opaque(FAULT_FIELDS.len() as u64 + EVIDENCE_LINES)),
                None if name == "node" => Ok(Cost::opaque(LABELS)),
                None => Err(format!("{name} is not defined; use fault and node, and put text in quotes")),
            };
        }
        Expr::Select(select) => {
            let is_local = |name: &str| loops.iter().any(|it| it.variables.contains(&name));
            let fields: Option<(_, &[&str])> = match &select.operand.expr {
                Expr::Ident(name) if is_local(name) => None,
                Expr::Ident(name) if name == "fault" => Some((name, &FAULT_FIELDS)),
                Expr::Ident(name) if name == "node" => Some((name, &NODE_FIELDS)),
                _ => None,
            };
            match (fields, select.field.as_str()) {
                (None, _) => vec![&select.operand],
                (Some((name, fields)), field) if !fields.contains(&field) => {
                    return Err(format!("{name} has no field {field}; it has {}", fields.join(", ")));
                }
                (_, "labels") => return Ok(Cost::of_list(LABELS)),
                (_, "evidence") => return Ok(Cost::of_list(EVIDENCE_LINES)),
                _ => Vec::new(),
            }
        }
        Expr::Comprehension(each) => {
            let range = cost(&each.iter_range, loops, depth + 1)?;
            if loops.len() == MAX_NESTED_LOOPS {
                return Err(format!("nests macros more than {MAX_NESTED_LOOPS} deep"));
            }
            let variables = [&each.iter_var, each.iter_var2.as_deref().unwrap_or_default()];
            loops.push(Loop { variables, accumulator: &each.accu_var, item_size: range.item_size });
            let step = cost(&each.loop_step, loops, depth + 1)?;
            loops.pop();
            let steps = range.items.saturating_mul(step.steps).saturating_add(range.steps);
            let size = range.items.saturating_mul(step.size);
            return Ok(Cost { steps, size, items: range.items, item_size: step.size });
        }
        Expr::Struct(_) => return Err("builds a message, which CEL cannot do here".into()),
        Expr::Call(_) | Expr::List(_) | Expr::Map(_) | Expr::Literal(_) | Expr::Unspecified => children(expression),
    };
    let costs = operands.into_iter().map(|child| cost(child, loops, depth + 1)).collect::<Result<Vec<_>, _>>()?;
    let sum = |part: fn(&Cost) -> u64| costs.iter().map(part).fold(0, u64::saturating_add);
    let (steps, size) = (sum(|it| it.steps).saturating_add(1), sum(|it| it.size).max(1));
    let largest = costs.iter().map(|it| it.size).fold(1, u64::max);
    // An index takes one item out; every other operation may go through all of its operands.
    let whole = Cost { steps: steps.saturating_add(size), ..Cost::opaque(size) };
    Ok(match (&expression.expr, costs.first()) {
        (Expr::List(_), _) => Cost { items: costs.len() as u64, item_size: largest, ..whole },
        (Expr::Call(call), Some(list)) if call.func_name == INDEX => Cost { steps, ..Cost::opaque(list.item_size) },
        (Expr::Call(call), _) if call.func_name == "matches" => {
            Cost { steps: whole.steps.saturating_add(REGEX_STEPS), ..whole }
        }
        _ => whole,
    })
}
