//! The chart on each platform, and the values that fit it to a site.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};
use sickbay_api::keys::OWN_POD_LABEL;
use sickbay_detect::{Config, Host, nvml};
use sickbay_tests::{
    access::documents,
    read,
    sandbox::Sandbox,
    tools::{chart, helm, output, pod_of, render},
    yaml,
};

fn template(chart: &Path, arguments: &[&str]) -> Vec<Value> {
    let sandbox = Sandbox::create();
    let mut command = helm(&sandbox, None);
    documents(&output(command.args(["template", "--set", "crds.enabled=false"]).args(arguments).arg(chart)))
}

fn of_kind<'o>(objects: &'o [Value], kind: &str) -> &'o Value {
    objects.iter().find(|it| it["kind"] == kind).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn platform(name: &str) -> String {
    read(&format!("deploy/platforms/{name}.yaml"))
}

/// The volume that holds a path in the pod's container.
fn volume_at<'p>(pod: &'p Value, path: &str) -> Option<&'p Value> {
    let mounts = items(&pod["spec"]["containers"][0]["volumeMounts"]);
    let mount = mounts.iter().find(|it| Path::new(path).starts_with(it["mountPath"].as_str().unwrap()))?;
    items(&pod["spec"]["volumes"]).iter().find(|it| it["name"] == mount["name"])
}

#[test]
fn the_agent_finds_each_platforms_nvml_through_the_charts_mounts() {
    let plain = pod_of("DaemonSet", "{}");
    let on_gke = template(&chart(), &["--kube-version", "v1.33.5-gke.1162000"]);
    let gke_driver = "home/kubernetes/bin/nvidia/lib64";
    for (name, pod, directory) in [
        ("GKE, unasked", &of_kind(&on_gke, "DaemonSet")["spec"]["template"], gke_driver),
        ("GKE, rendered offline", &pod_of("DaemonSet", &platform("gke")), gke_driver),
        ("AKS", &plain, "usr/lib/x86_64-linux-gnu"),
        ("Amazon Linux", &plain, "usr/lib64"),
        ("Bottlerocket", &plain, "usr/lib/nvidia/tesla"),
        ("OpenShift", &plain, "run/nvidia/driver/usr/lib64"),
        ("Talos", &plain, "usr/local/lib"),
        ("older Talos", &plain, "usr/local/glibc/usr/lib"),
    ] {
        let mounted = &volume_at(pod, &format!("/host/{directory}")).expect(name)["hostPath"]["path"];
        assert!(Path::new("/").join(directory).starts_with(mounted.as_str().unwrap()), "{name}");
        let sandbox = Sandbox::create();
        sandbox.write("root/sys/module/nvidia/initstate", "live\n");
        let library = sandbox.write(&format!("root/{directory}/libnvidia-ml.so.1"), "");
        assert_eq!(nvml::loaded_library(&Host::new(sandbox.path("root")), None), Some(library.into()), "{name}");
    }
    // Bottlerocket and Talos cannot make a directory in /home, and the pod would not start.
    assert_eq!(volume_at(&plain, &format!("/host/{gke_driver}")), None);
}

#[test]
fn the_kubelets_socket_is_in_one_place_for_the_agent_wherever_the_host_has_it() {
    let pod = pod_of("DaemonSet", "agent: {kubeletDirectory: /var/lib/k0s/kubelet/}");
    let volume = volume_at(&pod, "/host/var/lib/kubelet/pod-resources/kubelet.sock").unwrap();
    assert_eq!(volume["hostPath"]["path"], "/var/lib/k0s/kubelet/pod-resources");
}

#[test]
fn the_reboot_is_by_systemd_by_a_command_or_not_at_all() {
    let flags = |values: &str| {
        let pod = pod_of("DaemonSet", values);
        let arguments = items(&pod["spec"]["containers"][0]["args"]).iter().map(|it| it.as_str().unwrap().to_string());
        (
            arguments.filter(|it| it.starts_with("--reboot")).collect::<Vec<_>>().join(" "),
            pod["spec"]["hostPID"] == true,
        )
    };
    assert_eq!(flags("{}"), ("--reboot-method=systemd".into(), true));
    assert_eq!(flags(&platform("talos")), (String::new(), false));
    assert_eq!(flags("agent: {reboot: false, rebootCommand: reboot}"), (String::new(), false));
    // The kubelet expands $(NAME) in an argument, and turns $$ into $.
    let command = r#"agent: {rebootCommand: 'echo "a: $(NODE_NAME) $$" # b'}"#;
    assert_eq!(flags(command), (r#"--reboot-command=echo "a: $$(NODE_NAME) $$$$" # b"#.into(), true));
    assert_eq!(flags(&platform("bottlerocket")), ("--reboot-command=kill -s RTMIN+5 1".into(), true));
}

#[test]
fn each_service_account_may_use_the_openshift_constraint_that_its_pods_need() {
    let objects = render("{}").unwrap();
    let constraints = |account: &str| -> Vec<_> {
        let is_bound =
            |it: &&Value| it["kind"] == "RoleBinding" && items(&it["subjects"]).iter().any(|it| it["name"] == account);
        let role = |binding: &Value| {
            objects.iter().find(|it| it["kind"] == "Role" && it["metadata"]["name"] == binding["roleRef"]["name"])
        };
        let rules = objects.iter().filter(is_bound).flat_map(|binding| items(&role(binding).unwrap()["rules"]));
        rules
            .filter(|it| it["apiGroups"][0] == "security.openshift.io" && it["verbs"] == json!(["use"]))
            .flat_map(|rule| items(&rule["resourceNames"]))
            .collect()
    };
    assert_eq!(constraints("sickbay-agent"), ["privileged"]);
    assert_eq!(constraints("default"), ["privileged"], "tests and pre-pulls run under it");
    assert_eq!(constraints("sickbay-controller"), ["nonroot-v2"]);
}

#[test]
fn a_sites_settings_are_laid_over_each_workloads_own() {
    let site = json!({
        "annotations": {"a": "workload"},
        "podAnnotations": {"a": "pod"},
        "podLabels": {"team": "gpu", OWN_POD_LABEL.0: "other"},
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}},
        "podSecurityContext": {"runAsGroup": 0},
        "securityContext": {"readOnlyRootFilesystem": false, "seLinuxOptions": {"type": "spc_t"}},
        "extraVolumes": [{"name": "site", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "site", "mountPath": "/opt/site"}],
    });
    let objects = render(&json!({"agent": site, "controller": site}).to_string()).unwrap();
    let [agent, controller] = ["DaemonSet", "Deployment"].map(|kind| {
        assert_eq!(of_kind(&objects, kind)["metadata"]["annotations"], site["annotations"]);
        &of_kind(&objects, kind)["spec"]["template"]
    });
    let uninstaller = &of_kind(&objects, "CronJob")["spec"]["jobTemplate"]["spec"]["template"];
    for pod in [agent, controller, uninstaller] {
        let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
        assert_eq!([&metadata["annotations"]["a"], &metadata["labels"]["team"]], ["pod", "gpu"]);
        assert_ne!(metadata["labels"][OWN_POD_LABEL.0], "other");
        assert_eq!(spec["affinity"]["nodeAffinity"], site["affinity"]["nodeAffinity"]);
        assert_eq!(spec["securityContext"]["runAsGroup"], 0);
        for (key, value) in site["securityContext"].as_object().unwrap() {
            assert_eq!(&spec["containers"][0]["securityContext"][key], value);
        }
        assert_eq!(volume_at(pod, "/opt/site/file"), Some(&site["extraVolumes"][0]));
    }
    assert_eq!(agent["spec"]["containers"][0]["securityContext"]["privileged"], true);
    assert!(agent["metadata"]["annotations"]["sickbay.dev/config-digest"].is_string());
    assert_eq!(controller["spec"]["securityContext"]["runAsNonRoot"], true);
    assert!(controller["spec"]["affinity"]["podAntiAffinity"].is_object());
}

#[test]
fn the_manuals_site_script_and_what_it_checks_are_in_the_agents_container() {
    let manual = read("docs/install.md");
    let values = manual.split("\n\n").find(|block| block.starts_with("    agent:\n")).unwrap();
    let objects = render(values).unwrap();
    let config = objects.iter().find_map(|it| it["data"]["agent.yaml"].as_str()).unwrap();
    let script = &Config::parse(config).unwrap().scripts[0];
    let pod = &of_kind(&objects, "DaemonSet")["spec"]["template"];
    assert_eq!(volume_at(pod, &script.program).unwrap()["configMap"]["defaultMode"], 0o555);
    assert!(volume_at(pod, &script.arguments[0]).is_some());
    assert!(read("docs/agent.md").contains(&script.program));
}

#[test]
fn the_remediators_leases_can_be_in_another_namespace() {
    let objects = json!(render("controller: {leaseNamespace: moved}").unwrap());
    let arguments = &of_kind(items(&objects), "Deployment")["spec"]["template"]["spec"]["containers"][0]["args"];
    assert!(items(arguments).contains(&json!("--lease-namespace=moved")));
    assert!(!objects.to_string().contains("medik8s-leases"));
}

/// `helm upgrade --reuse-values` puts the installed chart's defaults in place of the new one's, so newer keys are absent.
#[test]
fn the_released_charts_defaults_give_what_this_charts_do() {
    let sandbox = Sandbox::create();
    let copy = sandbox.path("sickbay");
    output(Command::new("cp").arg("-rL").arg(chart()).arg(&copy));
    fs::write(copy.join("values.yaml"), read("tests/shipped_files/released/values-0.1.yaml")).unwrap();
    let new_defaults =
        "policy.spec.isolation=Auto,policy.spec.repair.relapses.count=3,policy.spec.repair.relapses.within=7d";
    assert_eq!(template(&copy, &["--set", new_defaults]), template(&chart(), &[]));
}

#[test]
fn the_manuals_table_names_every_platforms_file_and_each_changes_something() {
    let (manual, plain) = (read("docs/install.md"), render("{}").unwrap());
    for file in fs::read_dir(chart().join("../../platforms")).unwrap().map(Result::unwrap) {
        let (name, values) = (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap());
        assert!(manual.lines().any(|line| line.starts_with('|') && line.contains(&format!("`{name}`"))), "{name}");
        assert!(yaml(&values).is_object() && render(&values).unwrap() != plain, "{name}");
    }
}

#[test]
fn a_platforms_file_replaces_the_default_label_and_keeps_a_sites_own_selector_in_either_order() {
    let sandbox = Sandbox::create();
    let zone = json!({"key": "zone", "operator": "In", "values": ["a"]});
    let own = json!({"matchLabels": {"pool": "canary"}, "matchExpressions": [zone]});
    let site = sandbox.write("site.yaml", json!({"policy": {"spec": {"nodeSelector": own}}}).to_string());
    let selector =
        |arguments: &[&str]| of_kind(&template(&chart(), arguments), "HealthPolicy")["spec"]["nodeSelector"].clone();
    for name in ["gke", "aks"] {
        let (file, term) =
            (sandbox.write("platform.yaml", platform(name)), &yaml(&platform(name))["policy"]["gpuNodes"]);
        assert_eq!(selector(&["-f", &file]), json!({"matchExpressions": [term]}));
        let both = json!({"matchLabels": {"pool": "canary"}, "matchExpressions": [zone, term]});
        assert_eq!(selector(&["-f", &file, "-f", &site]), both);
        assert_eq!(selector(&["-f", &site, "-f", &file]), both);
    }
}
