//! What a valid policy or readiness rule is warned of.

use serde_json::json;
use sickbay_api::conditions::Condition;
use sickbay_core::{
    effect::{Effect, Write},
    fleet::{Input, Subject},
    reports::warnings,
};

use crate::bench::{Bench, faulty, yaml};

fn condition(all: &[Condition], kind: &str) -> Condition {
    all.iter().find(|it| it.type_ == kind).unwrap().clone()
}

/// Each as `Reason: message`. The policy must be valid, and its status must show them.
fn warned(policy: &str) -> Vec<String> {
    let mut bench = Bench::new(policy);
    bench.node("n", "{}");
    bench.run();
    let conditions = bench.policy_status().conditions;
    let (valid, shown) = (condition(&conditions, "Valid"), condition(&conditions, "Warning"));
    assert_eq!(valid.status, "True", "{policy}: {}", valid.message);
    let all = warnings(&bench.fleet, bench.fleet.policy("p").unwrap());
    assert_eq!(shown.reason, all.first().map_or("NoWarning".into(), |(warning, _)| format!("{warning:?}")));
    assert!(all.iter().all(|(_, message)| shown.message.contains(message)), "{}", shown.message);
    all.iter().map(|(warning, message)| format!("{warning:?}: {message}")).collect()
}

#[track_caller]
fn assert_one(policy: &str, start: &str, advice: &str) {
    let all = warned(policy);
    assert!(matches!(&all[..], [only] if only.starts_with(start) && only.contains(advice)), "{policy}: {all:#?}");
}

#[track_caller]
fn assert_none(policy: &str) {
    assert_eq!(warned(policy), [""; 0], "{policy}");
}

/// Rule sets r0, r1 and so on.
fn matching(expressions: &[&str]) -> String {
    let rules = expressions.iter().enumerate().map(|(index, it)| json!({"name": format!("r{index}"), "match": it}));
    json!({"ruleSets": rules.collect::<Vec<_>>()}).to_string()
}

#[test]
fn a_value_that_a_field_never_has_is_named_with_those_that_it_has() {
    for (expression, advice) in [
        ("fault.kind == 'Xid'", "one of xid, sxid, gpu-lost"),
        ("'Xid' == fault.kind", "one of xid"),
        ("fault.kind != 'XID'", "one of xid"),
        ("fault.kind in ['sxid', 'Xid']", "with 'Xid'"),
        ("fault['kind'] == 'gpu_lost'", "gpu-lost"),
        ("['Xid'].exists(kind, fault.kind == kind)", "one of xid"),
        ("fault.kind.startsWith('GPU')", "one of xid"),
        ("fault.action == 'reboot'", "ResetGpu, Reboot"),
        ("!(fault.action in ['reboot'])", "ResetGpu, Reboot"),
        ("fault.code == '79'", "no quotes"),
        ("'79' != fault.code", "no quotes"),
        ("fault.code in [13, '79']", "with '79'"),
        ("fault.fatal == 'true'", "true or false"),
        ("fault.pci == '0000:3B:00'", "lower-case"),
        ("fault.source == 'dmesg'", "kernel-log"),
        ("fault.reason == 'fallen off the bus'", "one word"),
        ("node.labels['gpus'] == 8", "in quotes"),
        ("node.name == 'GPU-1'", "lower-case"),
    ] {
        assert_one(&matching(&["fault.fatal", expression]), "ImpossibleValue: spec.ruleSets[1].match", advice);
    }
}

#[test]
fn an_expression_that_contradicts_itself_matches_nothing() {
    for (expression, advice) in [
        ("fault.code == 48 && fault.code == 79", "||"),
        ("fault.code > 100 && fault.code < 50", "||"),
        ("fault.kind == 'disk' && fault.code == 5", "only an xid"),
        ("fault.fatal && fault.action == 'None'", "a fatal fault's action"),
    ] {
        assert_one(&matching(&[expression, "fault.fatal"]), "NeverMatches: spec.ruleSets[0].match", advice);
    }
}

#[test]
fn a_rule_set_that_earlier_ones_leave_no_fault_is_shadowed() {
    for (expressions, takers) in [
        (&["fault.fatal", "fault.fatal"][..], "go to r0."),
        (&["true", "fault.code == 79"], "go to r0."),
        (&["fault.fatal", "fault.code == 79 && fault.fatal"], "go to r0."),
        (&["fault.code >= 48", "fault.code in [48, 79]"], "go to r0."),
        (&["fault.kind == 'disk'", "fault.code == 48", "79 == fault.code", "fault.code in [48, 79]"], "go to r1, r2."),
        (&["fault.description.contains('x')", "fault.fatal && fault.description.contains(\"x\")"], "go to r0."),
    ] {
        let start = format!("Shadowed: spec.ruleSets[{}].match", expressions.len() - 1);
        assert_one(&matching(expressions), &start, takers);
    }
}

#[test]
fn a_threshold_that_keeps_a_lost_gpu_from_the_next_rule_set_is_named() {
    let noisy = "{name: noisy, match: \"fault.kind == 'xid'\", threshold: {count: 5, within: 1h}}";
    let policy = format!("ruleSets: [{noisy}, {{name: hardware, match: fault.fatal}}]");
    assert_one(&policy, "Shadowed: spec.ruleSets[0].threshold", "never reaches hardware");
    assert_eq!(faulty(&policy, "{}", "{}").state("n"), "none");
    assert_none(&policy.replace("'xid'", "'xid' && !fault.fatal"));
}

#[test]
fn sound_expressions_draw_no_warning() {
    for expressions in [
        &["fault.code == 79", "fault.fatal"][..],
        &["fault.fatal", "fault.code == 31", "fault.kind == 'reboot'"],
        &["fault.kind == 'xid' && fault.code in [13, 31]", "fault.kind == 'xid'"],
        &["fault.action in ['Inspect', 'Replace']", "fault.action != 'None'"],
        &["fault.code > 100", "fault.code >= 100"],
        &["fault.code == 12028"],
        &["fault.startsIn <= 600", "fault.startsIn <= 7200 && fault.source == 'maintenance'", "fault.fatal"],
        &["fault.code == 79.0"],
        &["string(fault.code) == '79'"],
        &["fault.fatal && node.labels['pool'] == 'a'", "fault.fatal && node.labels['pool'] != 'a'", "fault.fatal"],
        &["fault.fatal && 'nvidia.com/gpu.product' in node.labels", "fault.fatal"],
        &["fault.description.contains('a')", "fault.description.contains('b')"],
        &["fault.source == 'script:scratch' || fault.source == 'nvml' || fault.reason == 'Lustre_evicted-2'"],
        &["fault.pci == '' || fault.pci.startsWith('0000:3b') || fault.pci.matches('(?i)0000:3B')"],
        &["fault.evidence.exists(line, line.contains('Xid'))"],
        &["fault.kind.matches('^s?xid$') && node.name.startsWith('gpu-')"],
    ] {
        assert_none(&matching(expressions));
    }
}

#[test]
fn a_rule_set_for_notices_that_could_never_act_is_named() {
    let policy = |rules: &str| format!("ruleSets: [{{name: a, {rules}}}, {{name: b, match: fault.fatal}}]");
    let repeats = policy("match: fault.startsIn < 600, threshold: {count: 2, within: 1h}");
    assert_one(&repeats, "CannotWork: spec.ruleSets[0].threshold", "occur once");
    let quoted = policy("match: \"fault.startsIn == '2h'\"");
    assert_one(&quoted, "ImpossibleValue: spec.ruleSets[0].match", "whole number");
    let of_an_xid = policy("match: fault.startsIn < 600 && fault.code == 79");
    assert_one(&of_an_xid, "NeverMatches: spec.ruleSets[0].match", "only maintenance has a start");
}

#[test]
fn a_policy_that_takes_no_fatal_fault_is_told_so_first() {
    let npd = "ruleSets: [{name: npd, nodeConditions: [{type: KernelDeadlock, status: 'True'}]}]";
    let others = [
        "!fault.fatal",
        "fault.code in [13, 31]",
        "fault.kind == 'reboot'",
        "fault.action == 'RestartApp'",
        "fault.startsIn < 7200",
    ];
    for policy in others.map(|it| matching(&[it])).iter().map(String::as_str).chain([npd, "ruleSets: []"]) {
        assert_one(policy, "FatalFaultsIgnored: spec.ruleSets", "match: fault.fatal");
        assert_eq!(faulty(policy, "{}", "{}").state("n"), "none");
    }
    let all = warned(&matching(&["fault.kind == 'Xid'"]));
    assert!(all[0].starts_with("FatalFaultsIgnored") && all[1].starts_with("ImpossibleValue"), "{all:?}");
}

#[test]
fn a_policy_with_warnings_still_acts_and_an_edit_clears_them() {
    let mut bench = faulty(&matching(&["fault.kind == 'Xid'", "fault.fatal"]), "{}", "{}");
    assert_eq!(bench.taints("n").len(), 1);
    assert_eq!(condition(&bench.policy_status().conditions, "Warning").status, "True");
    bench.policy(&matching(&["fault.kind == 'xid'", "fault.fatal"]));
    bench.run();
    assert_eq!(condition(&bench.policy_status().conditions, "Warning").status, "False");
}

#[test]
fn a_condition_that_no_node_or_every_node_has_is_named() {
    let policy = |condition| format!("ruleSets: [{{name: a, match: fault.fatal, nodeConditions: [{condition}]}}]");
    let path = "spec.ruleSets[0].nodeConditions[0]";
    for (condition, reason, advice) in [
        ("{type: ready, status: 'False'}", "ImpossibleValue", "write Ready"),
        ("{type: NotReady, status: 'True'}", "ImpossibleValue", "the type is Ready"),
        ("{type: KernelDeadLock, status: 'True'}", "ImpossibleValue", "write KernelDeadlock"),
        ("{type: DiskPressure, status: 'False'}", "HealthyNodesMatch", "use \"True\""),
    ] {
        assert_one(&policy(condition), &format!("{reason}: {path}"), advice);
    }
    assert_none(&policy("{type: Ready, status: Unknown}, {type: example.com/FabricReady, status: 'False'}"));
}

#[test]
fn a_key_that_a_pod_does_not_have_is_named() {
    let policy = |pod| format!("validation: {{tests: [{{name: t, image: i, podTemplate: {pod}}}]}}");
    let start = "PodTemplateMistake: spec.validation.tests[0].podTemplate.";
    for (pod, advice) in [
        ("{spec: {runtimeClasName: nvidia}}", "did you mean runtimeClassName?"),
        ("{spec: {containers: [{name: a, resources: {limit: {cpu: 1}}}]}}", "did you mean limits?"),
        ("{containers: [{name: a}]}", "belongs under spec.validation.tests[0].podTemplate.spec."),
        ("{spec: {containers: [{image: i}]}}", "name is missing"),
    ] {
        assert_one(&policy(pod), start, advice);
    }
    assert_none(&policy(
        "{metadata: {labels: {a: b}, creationTimestamp: null}, spec: {hostIPC: true, tolerations: [{operator: Exists}],
          volumes: [{name: v, emptyDir: {sizeLimit: 1Gi}}, {name: w, emptyDir: {}}],
          containers: [{name: a, resources: {limits: {nvidia.com/gpu: 8, cpu: 500m}},
                        readinessProbe: {tcpSocket: {port: 80}}, livenessProbe: {httpGet: {port: http}}}]}}",
    ));
}

#[test]
fn settings_that_cannot_work_are_named() {
    let pair = "validation: {borrowIdleNodes: false, tests: [{name: t, image: i, nodes: 2}]}";
    let ladder = "steps: [{action: ResetGpu}, {action: Reboot}, {action: Reboot}]";
    let selector = "{matchLabels: {a: b}, matchExpressions: [{key: a, operator: DoesNotExist}]}";
    for (policy, start, advice) in [
        ("limits: {maxQuarantined: 0}", "CannotWork: spec.limits.maxQuarantined", "1 or more"),
        ("limits: {maxDisrupted: 0%}", "CannotWork: spec.limits.maxDisrupted", "1 or more"),
        ("limits: {topology: [{label: rack}]}", "CannotWork: spec.limits.topology[0]", "limits nothing"),
        ("validation: {readyTimeout: 0s}", "CannotWork: spec.validation.readyTimeout", "10m"),
        (&format!("{{{pair}, limits: {{maxQuarantined: 1}}}}"), "CannotWork: spec.validation.tests[0]", "limit to 2"),
        (pair, "CannotWork: spec.validation.tests[0].nodes", "(100%) comes to 1"),
        (&format!("repair: {{maxAttempts: 1, {ladder}}}"), "CannotWork: spec.repair.steps[2]", "raise that to 2"),
        ("drain: {rules: [{namespaces: ['a*']}, {namespaces: [ab]}]}", "Shadowed: spec.drain.rules[1]", "rules[0]"),
        ("drain: {rules: [{namespaces: [Batch]}]}", "ImpossibleValue: spec.drain.rules[0].namespaces[0]", "lower"),
        (&format!("drain: {{rules: [{{podSelector: {selector}}}]}}"), "NeverMatches: spec.drain.rules[0]", "on a"),
        ("repair: {daemonSets: {ignored: [plugin]}}", "ImpossibleValue: spec.repair.daemonSets", "NAMESPACE/NAME"),
        ("nodeSelector: {matchLabels: {a: b}}", "NoNodes: spec.nodeSelector", "selects no node"),
    ] {
        assert_one(policy, start, advice);
    }
    assert_none("{mode: Isolate, limits: {maxDisrupted: 0}}");
    assert_none(&format!("repair: {{maxAttempts: 2, {ladder}}}"));
    assert_none("drain: {rules: [{namespaces: [ab]}, {namespaces: ['a*']}, {podSelector: {matchLabels: {a: b}}}]}");
}

#[test]
fn a_policy_whose_nodes_all_go_to_another_is_told_which() {
    let mut bench = Bench::new("{}");
    bench.policy_named("winner", "priority: 1");
    bench.node("n", "{}");
    bench.run();
    assert!(condition(&bench.policy_status().conditions, "Warning").message.contains("such as winner"));
}

#[test]
fn a_readiness_rule_is_warned_and_stays_valid() {
    for (conditions, reason) in [
        ("[{type: ready}]", "ImpossibleValue"),
        ("[{type: KernelDeadlock}]", "HealthyNodesMatch"),
        ("[{type: A}, {type: A, requiredStatus: 'False'}]", "CannotWork"),
        ("[{type: A}, {type: KernelDeadlock, requiredStatus: 'False'}]", "NoWarning"),
    ] {
        let mut bench = Bench::new("{}");
        let spec = format!("{{nodeSelector: {{matchLabels: {{a: b}}}}, taint: {{key: a}}, conditions: {conditions}}}");
        bench.put(Input::Rule, json!({"metadata": {"name": "r"}, "spec": yaml(&spec)}));
        let effect = bench.next(&Subject::Rule("r".into())).unwrap().effect;
        let Effect::Rule(Write::Status(rule)) = effect else { panic!("{effect:?}") };
        let shown = &rule.status.as_ref().unwrap().conditions;
        assert_eq!([condition(shown, "Valid").status, condition(shown, "Warning").reason], ["True", reason]);
    }
}

#[test]
fn a_timeout_that_is_too_short_for_dcgms_level_is_named_with_one_that_is_enough() {
    let policy =
        |rest: &str| format!("validation: {{retainTaints: true, tests: [{{name: d, preset: DcgmDiag, {rest}}}]}}");
    let level = |level: &str, timeout: &str| {
        let container = format!("{{name: test, env: [{{name: DCGM_DIAG_RUN, value: '{level}'}}]}}");
        policy(&format!("timeout: {timeout}, podTemplate: {{spec: {{containers: [{container}]}}}}"))
    };
    for (policy, advice) in [(policy("retries: 0"), "15m"), (level("3", "15m"), "45m"), (level("xlong", "1h"), "3h")] {
        assert_one(&policy, "CannotWork: spec.validation.tests[0].timeout", advice);
    }
    for policy in [policy("timeout: 15m"), policy("command: [mine]"), level("1", "10m"), level("3", "45m")] {
        assert_none(&policy);
    }
}
