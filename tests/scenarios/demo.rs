//! The demo: its story, the alerts' and the dashboard's queries on a real Prometheus that scrapes it, and its clean-up.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};
use sickbay_tests::{eventually, machine::xid, read, repository, sandbox::Sandbox, tools::prometheus_program};

use crate::support::NO_POWER;

struct Demo(Child);

impl Drop for Demo {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn get(address: &str, path: &str) -> Option<String> {
    let mut stream = TcpStream::connect(address).ok()?;
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).ok()?;
    Some(reply.split_once("\r\n\r\n")?.1.into())
}

/// The processes that run in `directory`, as everything that the rig starts does.
fn processes_in(directory: &Path) -> usize {
    let all = fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path().join("cwd")).ok());
    all.filter(|cwd| cwd.to_string_lossy().starts_with(&*directory.to_string_lossy())).count()
}

#[test]
fn the_demo_of_one_gpu_leaves_seven_pods_at_work() {
    let output = Command::new(env!("CARGO_BIN_EXE_sickbay-demo")).arg("--one-gpu").output().unwrap();
    let told = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success() && told.contains("never disturbed: 7 of 8"), "{told}");
}

/// One test, since the demo starts a control plane of its own.
#[test]
fn the_demo_recovers_its_node_feeds_the_dashboard_and_the_alerts_and_ctrl_c_leaves_nothing_behind() {
    let mut demo =
        Demo(Command::new(env!("CARGO_BIN_EXE_sickbay-demo")).arg("--keep").stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(demo.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut told = String::new();
    let kubeconfig = lines.find_map(|line| {
        told += &format!("{line}\n");
        Some(line.split_once("KUBECONFIG=")?.1.to_string())
    });
    let directory = Path::new(kubeconfig.as_ref().expect(&told)).parent().unwrap();
    assert!(told.contains("Simulated:") && told.contains("Outcome: Recovered"), "{told}");
    assert_eq!(processes_in(directory), 8, "four servers, the controller and three agents");

    let kernel_log = lines.find_map(|line| Some(line.split_once(" >> ")?.1.to_string())).unwrap();
    assert_every_query_finds_its_metrics(directory, &kernel_log);

    // A shell starts background jobs with SIGINT ignored, and the demo would inherit that. It handles neither signal.
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        kill(Pid::from_raw(demo.0.id().try_into().unwrap()), signal).unwrap();
    }
    demo.0.wait().unwrap();
    eventually("the clean-up", || !directory.exists() && processes_in(directory) == 0);
}

/// Adds a fault that needs a person, so that every metric has a value.
fn assert_every_query_finds_its_metrics(directory: &Path, kernel_log: &str) {
    let listening = |name: &str| {
        let log = fs::read_to_string(directory.join(format!("{name}.log"))).unwrap();
        log.rsplit("listening on ").next().unwrap().split_whitespace().next().unwrap().to_string()
    };
    let targets = ["sickbay-controller", "agent-gpu-1", "agent-gpu-2", "agent-gpu-3"].map(listening);
    let mut kernel_log = fs::File::options().append(true).open(kernel_log).unwrap();
    kernel_log.write_all(format!("4,900,0,-;{}\n", xid(NO_POWER)).as_bytes()).unwrap();

    let sandbox = Sandbox::create();
    let config = json!({
        "global": {"scrape_interval": "1s"},
        "rule_files": [repository().join("deploy/alerts.yaml")],
        "scrape_configs": [{"job_name": "sickbay", "static_configs": [{"targets": targets}]}],
    });
    let config = sandbox.write("prometheus.json", config.to_string());
    let (_prometheus, address) = eventually("Prometheus to start", || {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut command = prometheus_program("prometheus");
        command.args(["--config.file", &config, "--web.listen-address", &address, "--storage.tsdb.path", "data"]);
        let mut process = sandbox.spawn("prometheus", &mut command);
        // Another test may take the port first.
        eventually("its answer", || process.has_exited() || sandbox.log("prometheus").contains("Server is ready"));
        (!process.has_exited()).then_some((process, address))
    });
    let query = |expression: &str| {
        let encoded: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let reply: Value =
            serde_json::from_str(&get(&address, &format!("/api/v1/query?query={encoded}")).unwrap()).unwrap();
        assert_eq!(reply["status"], "success", "{expression}: {reply}");
        reply["data"]["result"].as_array().unwrap().clone()
    };

    let dashboard = read("deploy/dashboard.json");
    let panels = serde_json::from_str::<Value>(&dashboard).unwrap()["panels"].take();
    let queries = panels.as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries: Vec<_> =
        queries.map(|it| it["expr"].as_str().unwrap().replace("$policy", "gpu").replace("$__range", "1h")).collect();
    // A fall-back would hide a misspelt name, and so would an alert's threshold.
    let plain = queries.iter().map(|query| query.trim_end_matches(" or vector(0)"));
    let text = dashboard + &read("deploy/alerts.yaml");
    let names = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').filter(|it| it.starts_with("sickbay_"));
    for expression in plain.chain(names) {
        eventually(&format!("a result of {expression}"), || !query(expression).is_empty());
    }
    for (expression, value) in [
        (r#"sickbay_controller_needs_person{node_name="gpu-1", reason="NeedsInspection"}"#, "1"),
        ("sickbay_controller_nodes", "3"),
        ("sickbay_controller_quarantined_nodes", "1"),
        (r#"sickbay_controller_sessions_opened_total{kind="fault"}"#, "2"),
        (r#"sickbay_controller_sessions_closed_total{outcome="Recovered"}"#, "1"),
        ("sum(sickbay_controller_repairs_total)", "1"),
        ("sickbay_controller_time_to_repair_seconds_count", "1"),
    ] {
        eventually(&format!("{expression} to be {value}"), || {
            query(expression).iter().any(|it| it["value"][1] == value)
        });
    }

    let reference = read("docs/metrics.md");
    let exposed: String = targets[..2].iter().map(|target| get(target, "/metrics").unwrap()).collect();
    for name in exposed.lines().filter_map(|line| line.strip_prefix("# TYPE sickbay_")?.split(' ').next()) {
        let name = name.split_once('_').unwrap().1;
        assert!(reference.contains(&format!("`{name}")), "docs/metrics.md lacks {name}");
    }
}
