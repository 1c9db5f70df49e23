//! `sickbay lint`. What each warning finds is tested on the core; here, how files are read and findings are shown.

use serde_json::{Value, json};

use super::{Run, sickbay};

const POLICY: &str = r#"apiVersion: sickbay.dev/v1alpha1
kind: HealthPolicy
metadata: {name: gpu}
spec:
  mode: Repair
  nodeSelector: {matchLabels: {nvidia.com/gpu.present: "true"}}
  ruleSets:
    - name: noisy
      match: fault.code == 31
      threshold: {count: 3, within: 10m}
    - name: hardware
      match: fault.fatal
      nodeConditions: [{type: Ready, status: "False"}]
  limits:
    maxQuarantined: 10%
  validation:
    retainTaints: true
    tests:
      - name: burn
        timeout: 30m
        podTemplate:
          spec:
            containers:
              - name: burn
                image: example.test/burn:1
                args: ["600"]
"#;

const RULE: &str = "apiVersion: sickbay.dev/v1alpha1
kind: ReadinessRule
metadata: {name: fabric}
spec:
  nodeSelector: {matchLabels: {pool: a}}
  conditions: [{type: FabricReady}]
  enforcementMode: per-boot
  taint: {key: example.test/fabric}
";

const CONFIG: &str = "xids:
  109: {action: RestartApp}
patterns:
  - name: a
    match: '^Lustre'
    action: Reboot
  - {name: b, match: b, action: None}
hardware:
  gpus: 8
  ignore: [mlx5_8]
nvml:
  timeout: 1m
";

fn lint(text: impl AsRef<[u8]>) -> Run {
    sickbay(&["lint", "-", "-o", "json"], text)
}

/// Each as `LINE LEVEL FIELD`.
fn places(run: &Run) -> Vec<String> {
    let show = |it: &Value| format!("{} {} {}", it["line"], it["level"], it["field"]).replace('"', "");
    run.json()["findings"].as_array().unwrap().iter().map(show).collect()
}

/// Each case replaces some text of a sound file, and gives the one finding's place and a part of its message.
fn assert_each_is_found(sound: &str, cases: &[(&str, &str, &str, &str)]) {
    let run = lint(sound);
    assert_eq!((run.status, places(&run)), (0, vec![]));
    let mut missed = Vec::new();
    for (right, wrong, place, advice) in cases {
        let run = lint(sound.replacen(right, wrong, 1));
        let has_advice = run.json()["findings"][0]["message"].as_str().is_some_and(|it| it.contains(advice));
        if run.status != 1 || places(&run) != [*place] || !has_advice {
            missed.push(format!("{wrong}: {}", run.json()["findings"]));
        }
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

#[test]
fn a_bad_value_is_named_with_its_line_and_the_valid_ones() {
    let (timeout, limit) = ("20 error spec.validation.tests[0].timeout", "15 error spec.limits.maxQuarantined");
    let label = "6 error spec.nodeSelector.matchLabels.nvidia.com/gpu.present";
    assert_each_is_found(
        POLICY,
        &[
            ("Repair", "repair", "5 error spec.mode", "one of Observe, Isolate, Repair"),
            ("30m", "\"1.5h\"", timeout, "1h30m"),
            ("30m", "600", timeout, "1h30m"),
            ("30m", "0s", timeout, "must not be zero"),
            ("10%", "ten", limit, "a count such as 3"),
            ("10%", "-1", limit, "a count such as 3"),
            ("10%", "150%", limit, "0% to 100%"),
            ("10%", "2.5", limit, "a count such as 3"),
            ("count: 3", "count: 17", "10 error spec.ruleSets[0].threshold.count", "from 1 to 16"),
            ("\"true\"", "true", label, "in quotes"),
            ("\"False\"", "False", "13 error spec.ruleSets[1].nodeConditions[0].status", "in quotes"),
            ("Taints: true", "Taints: 'true'", "17 error spec.validation.retainTaints", "true or false"),
            (
                "[\"600\"]",
                "[600]",
                "26 error spec.validation.tests[0].podTemplate.spec.containers[0].args[0]",
                "quotes",
            ),
            ("fault.code ==", "fault.xid ==", "9 error spec.ruleSets[0].match", "it has kind, code"),
            ("name: hardware", "name: noisy", "11 error spec.ruleSets[1].name", "used twice"),
            ("{name: gpu}", "{name: GPU}", "3 error metadata.name", "lower-case"),
            ("v1alpha1", "v1", "1 error apiVersion", "sickbay.dev/v1alpha1"),
            ("HealthPolicy", "Healthpolicy", "2 error kind", "must be HealthPolicy"),
        ],
    );
}

#[test]
fn a_misspelt_or_misplaced_key_is_named_with_what_was_meant() {
    let limits = "  limits:\n    maxQuarantined: 10%\n";
    let args = "26 warning spec.validation.tests[0].podTemplate.spec.containers[0].arg";
    assert_each_is_found(
        POLICY,
        &[
            ("threshold", "treshold", "10 error spec.ruleSets[0].treshold", "did you mean threshold?"),
            ("ruleSets", "rulesets", "7 error spec.rulesets", "did you mean ruleSets?"),
            (limits, "  maxQuarantined: 10%\n", "14 error spec.maxQuarantined", "belongs under spec.limits."),
            ("\"600\"]\n", "\"600\"]\nlimits:\n  maxDisrupted: 1\n", "27 error limits", "belongs under spec."),
            ("  mode", "  colour: red\n  mode", "5 error spec.colour", "The fields are drain, isolation, limits"),
            ("args", "arg", args, "did you mean args?"),
            ("kind: HealthPolicy\n", "", "1 error kind", "is missing"),
            ("  mode", "  mode: Observe\n  mode", "6 error ", "mode is written twice"),
            ("  limits", "\tlimits", "14 error ", "not valid YAML"),
        ],
    );
}

#[test]
fn what_can_never_match_is_a_warning() {
    let (code, first) = ("fault.code == 31", "9 warning spec.ruleSets[0].match");
    assert_each_is_found(
        POLICY,
        &[
            (code, "fault.kind == 'Xid'", first, "one of xid, sxid"),
            (code, "fault.action == 'reboot'", first, "Reboot"),
            (code, "fault.code == '79'", first, "no quotes"),
            (
                "fault.code == 31\n      threshold: {count: 3, within: 10m}",
                "'true'",
                "11 warning spec.ruleSets[1].match",
                "is shadowed",
            ),
            ("type: Ready", "type: ready", "13 warning spec.ruleSets[1].nodeConditions[0].type", "write Ready"),
            ("      match: fault.fatal\n", "", "7 warning spec.ruleSets", "no rule set that takes fatal faults"),
        ],
    );
}

#[test]
fn a_risk_that_a_site_may_choose_is_a_note_and_fails_nothing() {
    let run = lint(POLICY.replace("retainTaints: true", "retainTaints: false"));
    assert_eq!((run.status, places(&run)), (0, vec!["17 note spec.validation.retainTaints".into()]));
}

#[test]
fn a_readiness_rule_is_checked_too() {
    assert_each_is_found(
        RULE,
        &[
            ("per-boot", "perBoot", "7 error spec.enforcementMode", "bootstrap-only"),
            ("FabricReady", "ready", "6 warning spec.conditions[0].type", "write Ready"),
            ("{matchLabels: {pool: a}}", "{}", "5 error spec.nodeSelector", "must not be empty"),
        ],
    );
}

#[test]
fn the_agents_configuration_is_checked_by_the_agents_parser() {
    assert_each_is_found(
        CONFIG,
        &[
            ("xids", "xid", "1 error xid", "xids, sxids"),
            ("109", "Xid109", "2 error xids", "number, such as 79"),
            ("RestartApp", "reboot", "2 error xids.109.action", "ResetGpu, Reboot"),
            ("^Lustre", "(Lustre", "5 error patterns[0].match", "unclosed group"),
            ("name: b", "name: a", "7 error patterns[1]", "used twice"),
            ("    action: Reboot\n", "", "5 error patterns[0]", "action"),
            ("gpus: 8", "gpus: eight", "9 error hardware.gpus", "whole number"),
            ("mlx5_8", "'3b:'", "10 warning hardware.ignore[0]", "0000:3b:00"),
            ("1m", "600", "12 error nvml.timeout", "not a duration"),
        ],
    );
}

#[test]
fn a_clouds_notices_need_the_cloud_and_its_address() {
    assert_each_is_found(
        "maintenance:\n  cloud: aws\n  address: http://a.test\n",
        &[
            ("aws", "ec2", "2 error maintenance.cloud", "aws, gce, azure"),
            ("http://", "", "3 error maintenance.address", "http://HOST"),
            ("address", "adress", "3 error maintenance.adress", "address"),
            ("  address: http://a.test\n", "", "2 error maintenance", "address"),
        ],
    );
}

#[test]
fn every_mistake_is_shown_at_once_with_its_file() {
    let directory = tempfile::tempdir().unwrap();
    let policy = POLICY.replace("Repair", "repair").replace("== 31", "== '31'").replace("timeout", "timout");
    let config = CONFIG.replace("RestartApp", "reboot").replace("^Lustre", "(").replace("None", "none");
    let paths = [("policy.yaml", policy), ("agent.yaml", config)].map(|(name, text)| {
        std::fs::write(directory.path().join(name), text).unwrap();
        directory.path().join(name).display().to_string()
    });
    let run = sickbay(&["lint", &paths[0], &paths[1]], "");
    assert_eq!(run.status, 1);
    insta::assert_snapshot!(run.stdout.replace(&format!("{}/", directory.path().display()), ""));
}

#[test]
fn objects_are_found_among_documents_and_in_lists() {
    let wrong = POLICY.replace("Repair", "repair");
    let documents = format!("---\napiVersion: v1\nkind: Service\nspec: {{mode: odd}}\n---\n---\n{RULE}---\n{wrong}");
    assert_eq!(places(&lint(documents)), ["20 error spec.mode"]);

    let mut exported: Value = serde_saphyr::from_str(&wrong).unwrap();
    exported["status"] = json!({"nodes": 3});
    exported["metadata"] = json!({
        "name": "gpu", "creationTimestamp": "2026-06-05T12:00:00Z", "generation": 2, "resourceVersion": "7",
        "managedFields": [{"manager": "helm", "fieldsV1": {"f:spec": {".": {}}}}],
    });
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [exported]});
    for text in [format!("{list:#}"), serde_saphyr::to_string(&list).unwrap()] {
        let line = text.lines().position(|line| line.contains("repair")).unwrap() + 1;
        assert_eq!(places(&lint(&text)), [format!("{line} error spec.mode")]);
    }
}

#[test]
fn the_agents_config_map_is_checked_and_other_projects_are_not() {
    let map =
        "kind: ConfigMap\nmetadata: {name: sickbay-agent}\ndata:\n  agent.yaml: |\n    nvml:\n      enabled: true\n";
    assert_each_is_found(
        map,
        &[
            ("enabled", "enable", "6 error nvml.enable", "enabled"),
            ("true\n", "true\n    hooks: {healthy: [a]}\n", "7 error hooks", "--standalone"),
            ("true\n", "true\n    slurm: {tests: [{name: a, command: [a]}]}\n", "7 error slurm", "--standalone"),
        ],
    );
    let foreign = map.replace("sickbay", "grafana").replace("nvml", "server");
    assert_eq!(lint(format!("{foreign}---\n{POLICY}")).status, 0);
}

#[test]
fn a_slurm_section_with_a_mistake_no_tests_or_hooks_beside_it_is_named() {
    let tests = "tests: [{name: a, command: [a]}]";
    assert_eq!(lint(format!("slurm: {{{tests}, maxOut: 5%, maxRebooting: 2}}")).status, 0);
    for (config, place) in [
        ("slurm: {maxOut: 2}".into(), "1 warning slurm"),
        ("slurm: {tests: [{name: a, command: []}]}".into(), "1 error slurm.tests[0].command"),
        (format!("slurm: {{{tests}, maxOut: 200%}}"), "1 error slurm.maxOut"),
        (format!("slurm: {{{tests}, maxAttempts: 0}}"), "1 error slurm.maxAttempts"),
        (format!("slurm: {{{tests}}}\nhooks: {{healthy: [a]}}"), "2 error hooks"),
    ] {
        assert_eq!(places(&lint(config)), [place]);
    }
}

#[test]
fn policies_that_displace_each_other_are_named() {
    let other = POLICY.replace("{name: gpu}", "{name: other}");
    assert_eq!(places(&lint(format!("{POLICY}---\n{POLICY}"))), ["30 warning metadata.name"]);
    assert_eq!(places(&lint(format!("{POLICY}---\n{other}"))), ["33 warning spec.nodeSelector"]);
    let narrower = other.replace("\"true\"", "\"true\", pool: a").replace("  mode", "  priority: 1\n  mode");
    assert_eq!(lint(format!("{POLICY}---\n{narrower}")).status, 0);
}

#[test]
fn a_file_reads_as_people_save_it() {
    for clean in [POLICY.into(), POLICY.replace("30m", "600"), CONFIG.into(), CONFIG.replace("1m", "600")] {
        let saved = format!("\u{feff}{clean}").replace('\n', "\r\n");
        let utf16 = |order: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(order).collect::<Vec<_>>();
        let latin1 = [clean.as_bytes(), b"# caf\xe9\n"].concat();
        for bytes in [saved.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), latin1] {
            assert_eq!(lint(bytes).stdout, lint(&clean).stdout);
        }
    }
}

#[test]
fn what_could_not_be_checked_never_passes() {
    for (input, cause) in [
        ("\n", "it is empty"),
        ("apiVersion: v1\nkind: Service\n", "found no HealthPolicy"),
        ("apiVersion: v1\nkind: List\nitems: []\n", "found no HealthPolicy"),
        ("policy: {spec: {mode: Repair}}\n", "helm template"),
    ] {
        let run = lint(input);
        assert!(run.status == 2 && run.stderr.contains(cause), "{input}: {}", run.stderr);
    }
    for not_text in [&b"\0x\0i\0d\0:"[..], b"x\0i\0d\0:\0", b"\x1f\x8b\x08\0"] {
        assert_ne!(lint(not_text).status, 0);
    }
    let run = sickbay(&["lint", "absent.yaml", "-"], POLICY.replace("30m", "600"));
    assert!(run.status == 2 && run.stderr.contains("absent.yaml") && run.stdout.contains("standard input:20: error"));
}

#[test]
fn a_files_text_cannot_drive_the_terminal() {
    let run = sickbay(&["lint", "-"], POLICY.replace("  mode", "  \"\\e[2J\\nforged\": 1\n  mode"));
    assert!(run.status == 1 && !run.stdout.contains('\x1b') && !run.stdout.contains("\nforged"), "{}", run.stdout);
}

/// The controller does not link the agent's catalogue, and keeps its own list of the fatal Xids.
#[test]
fn lint_and_the_agent_agree_on_which_xids_are_fatal() {
    let codes = 1..=250_u64;
    let line = |code| format!("[1.000000] NVRM: Xid (PCI:0000:3b:00): {code}, pid=7, name=train, Ch 00000008\n");
    let scanned = sickbay(&["scan", "-", "-o", "json"], codes.clone().map(line).collect::<String>()).json();
    let faults = scanned["faults"].as_array().unwrap();
    let is_fatal = |code| faults.iter().any(|fault| fault["code"] == code && fault["fatal"] == true);
    let policy = |code| {
        let spec = json!({
            "nodeSelector": {"matchLabels": {"pool": format!("x{code}")}}, "validation": {"retainTaints": true},
            "ruleSets": [{"name": "one", "match": format!("fault.code == {code}")}],
        });
        let metadata = json!({"name": format!("x{code}")});
        json!({"apiVersion": "sickbay.dev/v1alpha1", "kind": "HealthPolicy", "metadata": metadata, "spec": spec})
    };
    let linted = lint(codes.clone().map(policy).collect::<Value>().to_string()).json();
    let is_warned =
        |code| linted["findings"].as_array().unwrap().iter().any(|it| it["object"] == format!("HealthPolicy/x{code}"));
    // For these the rest of the line decides.
    let may_be_fatal = |code| is_fatal(code) || matches!(code, 94 | 144..=150 | 154);
    assert_eq!(codes.filter(|code| is_warned(*code) == may_be_fatal(*code)).collect::<Vec<_>>(), [0; 0]);
}
