//! What the chart renders.

use std::{collections::BTreeSet, process::Command};

use serde_json::Value;
use sickbay_api::keys::{OWN_POD_LABEL, QUARANTINE_TAINT};
use sickbay_tests::{
    read,
    tools::{output, pod_of, render},
    yaml,
};

fn column(list: &Value, pointer: &str) -> Vec<String> {
    list.as_array().unwrap().iter().filter_map(|item| Some(item.pointer(pointer)?.as_str()?.into())).collect()
}

#[test]
fn the_agent_gets_only_what_its_features_need() {
    let least = pod_of("DaemonSet", "agent: {reboot: false, nvml: false, journal: false}");
    let paths = column(&least["spec"]["volumes"], "/hostPath/path");
    assert_eq!(
        paths,
        ["/var/lib/sickbay", "/run/sickbay", "/var/lib/kubelet/pod-resources", "/dev/kmsg", "/proc", "/sys"]
    );
    assert_eq!(least["spec"].get("hostPID"), None);
    assert!(!least["spec"]["containers"][0]["args"].to_string().contains("reboot"));
    assert_eq!(least["metadata"]["labels"][OWN_POD_LABEL.0], OWN_POD_LABEL.1);

    let objects =
        render("agent: {nvml: false, config: {nvml: {interval: 5m}, xids: {'63': {action: Reboot}}}}").unwrap();
    let file = objects.iter().find_map(|it| it["data"]["agent.yaml"].as_str()).unwrap();
    let config = sickbay_detect::Config::parse(file).unwrap();
    assert_eq!(
        (config.nvml.enabled, config.nvml.interval.as_secs(), config.xids.contains_key(&63)),
        (false, 300, true)
    );
}

#[test]
fn the_history_reaches_the_controller_and_the_uninstaller_and_a_bug_report_can_reach_the_host() {
    let values = "controller: {historyAge: 90d, historyPerNode: 50, rackLabel: example.test/rack}";
    let objects = render(values).unwrap();
    for kind in ["Deployment", "CronJob"] {
        let rendered = objects.iter().find(|it| it["kind"] == kind).unwrap().to_string();
        let flags = r#""--history-age=90d","--history-per-node=50","--rack-label=example.test/rack""#;
        assert!(rendered.contains(flags), "{rendered}");
    }
    assert!(render("controller: {historyAge: 7d}").unwrap_err().contains("historyAge"));
    let values = "agent: {reboot: false, config: {evidence: {bugReport: true}}}";
    assert_eq!(pod_of("DaemonSet", values)["spec"]["hostPID"], true);
    assert!(render(&values.replace("reboot", "nvml")).unwrap_err().contains("needs agent.nvml"));
}

#[test]
fn no_cloud_is_asked_and_the_hosts_network_is_not_used_unless_the_values_say_so() {
    let rendered = |values| {
        let objects = render(values).unwrap();
        let file = objects.iter().find_map(|it| it["data"]["agent.yaml"].as_str()).unwrap();
        let address = sickbay_detect::Config::parse(file).unwrap().maintenance.map(|it| it.address.to_string());
        (address, objects.iter().any(|it| it["spec"]["template"]["spec"]["hostNetwork"] == true))
    };
    assert_eq!(rendered("{}"), (None, false));
    let values = "agent: {hostNetwork: true, config: {maintenance: {cloud: aws, address: 'http://a.test'}}}";
    assert_eq!(rendered(values), (Some("http://a.test/".into()), true));
}

#[test]
fn the_sources_that_ask_devices_run_only_where_the_hosts_devices_are_mounted() {
    for (agent, expected) in [
        ("{}", true),
        ("{nvml: false}", false),
        ("{nvml: false, hostDevices: true}", true),
        ("{hostDevices: false}", false),
    ] {
        let objects = render(&format!("agent: {agent}")).unwrap();
        let file = objects.iter().find_map(|it| it["data"]["agent.yaml"].as_str()).unwrap();
        let config = sickbay_detect::Config::parse(file).unwrap();
        let pod = &objects.iter().find(|it| it["kind"] == "DaemonSet").unwrap()["spec"]["template"];
        let mounts = column(&pod["spec"]["containers"][0]["volumeMounts"], "/mountPath");
        let has = |path: &str| mounts.iter().any(|mount| mount == path);
        let seen = [config.ipmi.enabled, config.nvme.enabled, has("/host/dev"), !has("/host/dev/kmsg")];
        assert_eq!(seen, [expected; 4], "{agent}");
    }
}

#[test]
fn the_programs_accept_the_arguments_that_the_chart_gives_them() {
    let objects = render("{agent: {gpuReset: true, rebootCommand: a}, controller: {leaseNamespace: a}}").unwrap();
    let places = ["/spec/template/spec/containers/0", "/spec/jobTemplate/spec/template/spec/containers/0"];
    let containers: Vec<_> =
        objects.iter().filter_map(|it| places.iter().find_map(|place| it.pointer(place))).collect();
    assert_eq!(containers.len(), 3);
    for container in containers {
        let help = output(Command::new(sickbay_tests::binary(container["command"][0].as_str().unwrap())).arg("--help"));
        for argument in column(&container["args"], "") {
            let flag = argument.split('=').next().unwrap();
            assert!(help.split_whitespace().any(|word| word == flag), "{flag} is not in\n{help}");
        }
    }
}

#[test]
fn the_controller_tolerates_a_cordon_and_the_policys_own_taints() {
    let values = "policy: {spec: {
        ruleSets: [{name: a, taint: {key: example.test/a}}, {name: b}],
        validation: {schedulingGate: {taints: [{key: example.test/gate}]}}}}";
    let keys = column(&pod_of("Deployment", values)["spec"]["tolerations"], "/key");
    assert_eq!(keys, [QUARANTINE_TAINT, "node.kubernetes.io/unschedulable", "example.test/a", "example.test/gate"]);
}

#[test]
fn each_program_takes_further_variables() {
    let values = "{controller: {env: [{name: HTTPS_PROXY, value: a}]}, agent: {env: [{name: RUST_LOG, value: b}]}}";
    let last = |kind| column(&pod_of(kind, values)["spec"]["containers"][0]["env"], "/name").pop().unwrap();
    assert_eq!(["Deployment", "DaemonSet"].map(last), ["HTTPS_PROXY", "RUST_LOG"]);
}

#[test]
fn a_bad_value_is_named() {
    for (values, named) in [
        ("policy: {spec: {mode: repair}}", "mode"),
        ("agent: {rebot: false}", "rebot"),
        ("agent: {reboot: 'false'}", "reboot"),
        ("agent: {stateDirectory: state}", "stateDirectory"),
        ("agent: {driverDirectory: nvidia}", "driverDirectory"),
        ("agent: {kubeletDirectory: kubelet}", "kubeletDirectory"),
        ("agent: {extraVolumeMounts: [{name: a}]}", "mountPath"),
        ("agent: {gpuReset: true, nvml: false}", "needs agent.nvml"),
        ("agent: {config: {xid: {'79': {action: Reboot}}}}", "'xid'"),
        ("agent: {config: {xids: {'79': {action: reboot}}}}", "RestartApp"),
        ("agent: {config: {hardware: {portFlaps: {count: 1, within: 1h, fatl: true}}}}", "fatl"),
        ("agent: {config: {maintenance: {cloud: aws}}}", "address"),
        ("agent: {config: {maintenance: {cloud: aws, address: a.test}}}", "address"),
        ("policy: {spec: {limit: {}}}", "policy.spec.limit is not a field. The fields are drain, isolation, limits"),
        ("policy: {spec: {ruleSets: [{name: a, taint: {efect: a}}]}}", "policy.spec.ruleSets[0].taint.efect"),
    ] {
        let refusal = render(values).unwrap_err();
        assert!(refusal.contains(named), "{refusal}");
    }
}

/// The parser answers an unknown key with the keys that it knows in that place.
#[test]
fn the_values_schema_has_exactly_the_agents_keys() {
    let schema: Value = serde_json::from_str(&read("deploy/helm/sickbay/values.schema.json")).unwrap();
    let mut places = vec![(&schema["definitions"]["agentConfig"], "HERE".to_string())];
    let mut compared = 0;
    while let Some((mut part, config)) = places.pop() {
        if let Some(reference) = part["$ref"].as_str() {
            part = schema.pointer(&reference[1..]).unwrap();
        }
        if let Some(properties) = part["properties"].as_object() {
            let refusal = sickbay_detect::Config::parse(&config.replace("HERE", "{unknown: 1}")).unwrap_err();
            let known: BTreeSet<_> = refusal.cause.split_once("one of ").unwrap().1.split(", ").collect();
            assert_eq!(known, properties.keys().map(String::as_str).collect(), "in {config}");
            compared += 1;
            places.extend(properties.iter().map(|(key, it)| (it, config.replace("HERE", &format!("{{{key}: HERE}}")))));
        } else if let Some(items) = part.get("items") {
            places.push((items, config.replace("HERE", "[HERE]")));
        } else if let Some(values) = part.get("additionalProperties") {
            places.push((values, config.replace("HERE", "{79: HERE}")));
        }
    }
    assert!(compared > 10);
}

#[test]
fn the_pod_monitor_selects_both_programs() {
    let objects = render("monitoring: {podMonitor: true}").unwrap();
    let monitor = &objects.iter().find(|it| it["kind"] == "PodMonitor").unwrap()["spec"];
    let selector = &monitor["selector"]["matchExpressions"][0];
    for pod in ["DaemonSet", "Deployment"].map(|kind| pod_of(kind, "{}")) {
        assert!(
            selector["values"]
                .as_array()
                .unwrap()
                .contains(&pod["metadata"]["labels"][selector["key"].as_str().unwrap()])
        );
        assert_eq!(pod["spec"]["containers"][0]["ports"][0]["name"], monitor["podMetricsEndpoints"][0]["port"]);
    }
}

#[test]
fn the_alerts_and_the_dashboard_come_whole_when_asked_for_and_the_alerts_link_to_the_sites_runbook() {
    let rule_in = |objects: &[Value]| objects.iter().find(|it| it["kind"] == "PrometheusRule").cloned();
    let dashboard_in =
        |objects: &[Value]| objects.iter().find(|it| it["metadata"]["labels"]["grafana_dashboard"] == "1").cloned();
    let plain = render("{}").unwrap();
    assert_eq!((rule_in(&plain), dashboard_in(&plain)), (None, None));

    let runbook = "https://wiki.example.test/run?a=1&b=2";
    let objects = render(&format!("monitoring: {{alerts: true, dashboard: true, runbook: '{runbook}'}}")).unwrap();
    let alerts = rule_in(&objects).unwrap()["spec"].take();
    assert_eq!(alerts, yaml(&read("deploy/alerts.yaml").replace("docs/runbook.md", runbook)));
    let rules = &alerts["groups"][0]["rules"];
    let links = column(rules, "/annotations/runbook_url");
    assert_eq!(links.len(), rules.as_array().unwrap().len());
    assert!(links.iter().all(|link| link.starts_with(&format!("{runbook}#"))), "{links:?}");

    let dashboard = dashboard_in(&objects).unwrap();
    let text = dashboard["data"]["sickbay.json"].as_str().unwrap();
    assert_eq!(text, read("deploy/dashboard.json"));
    let panels = serde_json::from_str::<Value>(text).unwrap()["panels"].take();
    assert!(!column(&panels, "/targets/0/expr").is_empty(), "{text}");
}
