//! A rule set's CEL expression over `fault` and `node`.

mod bounds;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, LazyLock},
};

use cel::{
    Context, Env, ExecutionError, IdedExpr, Value,
    common::ast::{EntryExpr, Expr},
};
use jiff::Timestamp;
use sickbay_api::{Action, ClearRule, Fault, FaultKind, Finding, text::printable};

use self::bounds::{MAX_DEPTH, too_deep};
use crate::objects::labels::LabelMap;

pub const FAULT_FIELDS: [&str; 13] = [
    "kind",
    "code",
    "reason",
    "pci",
    "device",
    "fatal",
    "action",
    "description",
    "evidence",
    "source",
    "count",
    "notBefore",
    STARTS_IN,
];
const STARTS_IN: &str = "startsIn";
/// `fault.startsIn` of a fault that is no notice, so that `fault.startsIn < 3600` takes only notices.
pub const NEVER_STARTS: i64 = i32::MAX as i64;
pub const NODE_FIELDS: [&str; 2] = ["name", "labels"];
const MAX_CHARACTERS: usize = 2048;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

#[derive(Debug)]
pub struct Expression {
    parsed: IdedExpr,
    /// Handing values over costs more than evaluating, so only those that it may read are.
    may_read_node: bool,
    may_read: [bool; FAULT_FIELDS.len()],
}

impl Expression {
    /// The library has no type checker, so this checks every name and then tries the expression on sample faults.
    pub fn compile(source: &str) -> Result<Self, String> {
        if source.chars().count() > MAX_CHARACTERS {
            return Err(format!("is longer than {MAX_CHARACTERS} characters"));
        }
        let parser = ENVIRONMENT.parser().max_recursion_depth(MAX_DEPTH as u16);
        let parsed = parser.parse(source).map_err(|errors| match errors.errors.first() {
            _ if errors.errors.iter().any(|error| error.msg.contains("Recursion limit")) => too_deep(),
            Some(first) => format!(
                "at line {}, column {} of the expression: {}",
                first.pos.0,
                first.pos.1,
                printable(&first.msg, 200)
            ),
            None => "cannot be parsed".into(),
        })?;
        bounds::check(&parsed)?;
        let expression = Self { parsed, may_read_node: source.contains("node"), may_read: fault_fields_in(source) };
        for fatal in [true, false] {
            match expression.run(Timestamp::UNIX_EPOCH, &sample(fatal), "node", &BTreeMap::new()) {
                Ok(Value::Bool(_)) | Err(ExecutionError::NoSuchKey(_)) => {}
                Ok(_) => return Err("must give true or false".into()),
                // These depend on the text at hand, such as a label that is parsed as a number.
                Err(ExecutionError::FunctionError { function, .. }) if function != "matches" => {}
                Err(error) => return Err(printable(&error.to_string(), 200)),
            }
        }
        Ok(expression)
    }

    pub fn parsed(&self) -> &IdedExpr {
        &self.parsed
    }

    pub fn reads_countdown(&self) -> bool {
        FAULT_FIELDS.into_iter().zip(self.may_read).any(|field| field == (STARTS_IN, true))
    }

    pub fn matches(&self, now: Timestamp, fault: &Fault, node: &str, labels: &impl LabelMap) -> Result<bool, String> {
        match self.run(now, fault, node, labels) {
            Ok(Value::Bool(matches)) => Ok(matches),
            Ok(_) => Err("the result is neither true nor false".into()),
            Err(error) => Err(printable(&error.to_string(), 200)),
        }
    }

    fn run(&self, now: Timestamp, fault: &Fault, node: &str, labels: &impl LabelMap) -> Result<Value, ExecutionError> {
        let finding = &fault.finding;
        // Absent values are 0 and "", never null, so that `fault.code > 100` is no error on a disk fault.
        let fault_values: [&dyn Fn() -> Value; FAULT_FIELDS.len()] = [
            &|| finding.kind.as_str().into(),
            &|| i64::from(finding.code.unwrap_or(0)).into(),
            &|| finding.reason.as_str().into(),
            &|| finding.pci.as_deref().unwrap_or_default().into(),
            &|| finding.device.as_deref().unwrap_or_default().into(),
            &|| finding.fatal.into(),
            &|| finding.action.as_str().into(),
            &|| finding.description.as_str().into(),
            &|| finding.evidence.clone().into(),
            &|| fault.source.as_str().into(),
            &|| i64::try_from(fault.count).unwrap_or(i64::MAX).into(),
            &|| finding.not_before.map_or(0, Timestamp::as_second).into(),
            &|| starts_in(finding, now).into(),
        ];
        let fields = FAULT_FIELDS.into_iter().zip(fault_values).zip(self.may_read).filter(|(_, is_read)| *is_read);
        let mut context = Context::with_env(ENVIRONMENT.clone());
        context.add_variable_from_value(
            "fault",
            fields.map(|((name, value), _)| (name, value())).collect::<HashMap<_, _>>(),
        );
        if self.may_read_node {
            let node_values: [Value; NODE_FIELDS.len()] =
                [node.into(), labels.pairs().collect::<HashMap<_, _>>().into()];
            context
                .add_variable_from_value("node", NODE_FIELDS.into_iter().zip(node_values).collect::<HashMap<_, _>>());
        }
        Value::resolve(&self.parsed, &context)
    }
}

/// In seconds. Work that has started, or whose notice gives no time, is due now.
fn starts_in(finding: &Finding, now: Timestamp) -> i64 {
    match finding.not_before {
        _ if !finding.is_notice() => NEVER_STARTS,
        Some(start) => start.duration_since(now).as_secs().clamp(0, NEVER_STARTS - 1),
        None => 0,
    }
}

/// All of them, unless each mention of `fault` plainly selects one.
fn fault_fields_in(source: &str) -> [bool; FAULT_FIELDS.len()] {
    let selects = |rest: &str, field: &str| rest.strip_prefix('.').is_some_and(|rest| rest.starts_with(field));
    let mentions = || source.split("fault").skip(1);
    let is_plain = mentions().all(|rest| FAULT_FIELDS.iter().any(|field| selects(rest, field)));
    FAULT_FIELDS.map(|field| !is_plain || mentions().any(|rest| selects(rest, field)))
}

pub fn children(expression: &IdedExpr) -> Vec<&IdedExpr> {
    match &expression.expr {
        Expr::Select(select) => vec![&select.operand],
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => {
            let pairs = map.entries.iter().filter_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(pair) => Some([&pair.key, &pair.value]),
                EntryExpr::StructField(_) => None,
            });
            pairs.flatten().collect()
        }
        Expr::Comprehension(each) => vec![&each.iter_range, &each.accu_init, &each.loop_step, &each.result],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    }
}

pub(super) fn sample(fatal: bool) -> Fault {
    let finding = Finding {
        kind: FaultKind::Xid,
        code: Some(79),
        reason: "Sample".into(),
        pci: Some("0000:3b:00".into()),
        device: None,
        fatal,
        action: Action::Reboot,
        clears: ClearRule::Reboot,
        description: "a sample".into(),
        evidence: vec!["a sample".into()],
        not_before: None,
    };
    let time = Timestamp::UNIX_EPOCH;
    Fault {
        sequence: 1,
        boot_id: String::new(),
        source: String::new(),
        finding,
        count: 1,
        first_seen: time,
        last_seen: time,
        occurrences: Vec::new(),
        cleared_at: None,
        holders: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_see_the_fault_and_the_node() {
        let labels = BTreeMap::from([("rack".to_string(), "r1".to_string())]);
        for (source, expected) in [
            ("fault.fatal", true),
            ("fault.kind == 'xid' && fault.code in [48, 79]", true),
            ("fault.code > 100", false),
            ("fault.fatal && fault['co' + 'de'] == 79 && [fault].all(it, it.count == 1)", true),
            ("fault.device == '' && fault.pci.startsWith('0000:3b')", true),
            ("fault.evidence.exists(line, line.matches('^a s'))", true),
            ("node.name == 'gpu-1' && node.labels['rack'] == 'r1'", true),
            ("'zone' in node.labels && node.labels.zone == 'a'", false),
        ] {
            let result =
                Expression::compile(source).unwrap().matches(Timestamp::UNIX_EPOCH, &sample(true), "gpu-1", &labels);
            assert_eq!(result, Ok(expected), "{source}");
        }
    }

    #[test]
    fn a_notice_counts_down_to_zero() {
        let second = |second| Timestamp::constant(second, 0);
        for (kind, not_before, source) in [
            (FaultKind::Maintenance, Some(160), "fault.startsIn == 60 && fault.notBefore == 160"),
            (FaultKind::Maintenance, Some(40), "fault.startsIn == 0"),
            (FaultKind::Maintenance, None, "fault.startsIn == 0 && fault.notBefore == 0"),
            (FaultKind::Xid, None, "fault.startsIn > 50 * 365 * 86400"),
        ] {
            let mut fault = sample(false);
            (fault.finding.kind, fault.finding.not_before) = (kind, not_before.map(second));
            let result = Expression::compile(source).unwrap().matches(second(100), &fault, "n", &BTreeMap::new());
            assert_eq!(result, Ok(true), "{source}");
        }
    }

    #[test]
    fn large_but_reasonable_expressions_are_accepted() {
        for source in [
            &format!("{:<2048}", "true"),
            &format!("{:?}.exists(code, code == fault.code)", [79; 300]),
            &format!("{:?}.exists(word, fault.evidence.exists(line, line.matches(word)))", ["sample"; 50]),
            "node.labels.filter(key, key.matches('^a/')).all(key, node.labels[key] != '' && size(key) > 1)",
            "node.labels.all(key, fault.evidence.all(line, !line.contains(node.labels[key])))",
        ] {
            let result = Expression::compile(source)
                .and_then(|it| it.matches(Timestamp::UNIX_EPOCH, &sample(true), "n", &BTreeMap::new()));
            assert_eq!(result, Ok(true), "{source}");
        }
    }

    #[test]
    fn no_chain_within_the_length_overflows_the_stack() {
        let refuse_each = || {
            for (start, link) in [
                ("fault", ".a"),
                ("fault", "[0]"),
                ("fault", ".a()"),
                ("1", "?1:1"),
                ("1", "<1"),
                ("", "("),
                ("", "(')'+"),
            ] {
                let found = Expression::compile(&format!("{start}{}", link.repeat(2040 / link.len()))).unwrap_err();
                assert!(found.contains("more than 32 deep"), "{link}: {found}");
            }
        };
        // As large as a main thread's, which is where policies are read.
        std::thread::Builder::new().stack_size(8 << 20).spawn(refuse_each).unwrap().join().unwrap();
    }

    #[test]
    fn a_missing_label_is_an_error_of_that_node_only() {
        let expression = Expression::compile("node.labels['rack'] == 'r1'").unwrap();
        assert!(
            expression
                .matches(Timestamp::UNIX_EPOCH, &sample(true), "n", &BTreeMap::new())
                .unwrap_err()
                .contains("rack")
        );
    }

    #[test]
    fn mistakes_are_found_when_the_expression_is_read() {
        let list = format!("{:?}", [1; 200]);
        let (squared, doubling) =
            (format!("{list}.all(a, {list}.all(b, a == b))"), ".map(a, a + a + a + a)".repeat(12));
        let sum = |terms| format!("1{} > 0", "+1".repeat(terms));
        for (source, problem) in [
            ("fault.fatal &&", "column"),
            ("", "column"),
            ("false && fault.fatl", "no field fatl"),
            ("event.fatal", "event is not defined"),
            ("fault.code", "true or false"),
            ("fault.kind.beginsWith('x')", "beginsWith"),
            ("fault.code > 'a'", "overload"),
            ("fault.kind.matches('(')", "matches"),
            ("[1].all(a, [1].all(b, [1].all(c, true)))", "nests macros"),
            (&format!("{:<2049}", "true"), "longer than 2048"),
            (&squared, "more than 50000 steps"),
            (&format!("['a']{doubling} == []"), "more than 50000 steps"),
            (&format!("[[1]]{doubling} == []"), "more than 50000 steps"),
            (&format!("[{list}][0].all(a, [{list}][0].all(b, a == b))"), "more than 50000 steps"),
            (&sum(50), "more than 32 deep"),
        ] {
            let found = Expression::compile(source).unwrap_err();
            assert!(found.contains(problem), "{source}: {found}");
        }
    }
}
