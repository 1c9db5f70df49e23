//! Running the project's scripts and the tools that users run.

use std::{
    io::{Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::Command,
    sync::LazyLock,
};

use serde_json::Value;

use crate::{access::documents, cluster::NAMESPACE, eventually, repository, sandbox::Sandbox};

static HELM: LazyLock<String> = LazyLock::new(|| output(script("tool").arg("helm")));

/// What it printed, trimmed, or on failure all that it said.
pub fn try_output(command: &mut Command) -> Result<String, String> {
    let ended = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [printed, complaint] = [ended.stdout, ended.stderr].map(|it| String::from_utf8_lossy(&it).trim().to_string());
    if ended.status.success() { Ok(printed) } else { Err(format!("{printed}\n{complaint}")) }
}

#[track_caller]
pub fn output(command: &mut Command) -> String {
    try_output(command).unwrap_or_else(|said| panic!("{command:?} failed:\n{said}"))
}

pub fn script(name: &str) -> Command {
    Command::new(repository().join("scripts").join(name))
}

pub fn chart() -> PathBuf {
    repository().join("deploy/helm/sickbay")
}

/// Helm in Sickbay's namespace, with no way to find any cluster but the one given.
pub fn helm(sandbox: &Sandbox, kubeconfig: Option<&str>) -> Command {
    let mut command = Command::new(&*HELM);
    command.env_clear().env("HOME", sandbox.path("helm")).env("HELM_NAMESPACE", NAMESPACE);
    command.envs(kubeconfig.map(|path| ("KUBECONFIG", path)));
    command
}

/// The whole reply of the daemon that writes to `log`, from the port that it last announced there.
pub fn scrape(sandbox: &Sandbox, log: &str, path: &str) -> String {
    eventually(&format!("{log} to serve {path}"), || {
        let log = sandbox.log(log);
        let address = log.rsplit_once("listening on ")?.1.split_once('\n')?.0;
        let mut stream = TcpStream::connect(address).ok()?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).ok().map(|_| reply)
    })
}

/// The chart's objects with these values (YAML), without the CRDs, or else Helm's refusal.
pub fn render(values: &str) -> Result<Vec<Value>, String> {
    let sandbox = Sandbox::create();
    let values = sandbox.write("values.yaml", values);
    let mut command = helm(&sandbox, None);
    command.args(["template", "--set", "crds.enabled=false", "--values", &values]).arg(chart());
    try_output(&mut command).map(|text| documents(&text))
}

/// The pod template of the chart's workload of this kind.
pub fn pod_of(kind: &str, values: &str) -> Value {
    render(values).unwrap().into_iter().find(|it| it["kind"] == kind).unwrap()["spec"]["template"].take()
}

/// `prometheus` or `promtool`.
pub fn prometheus_program(name: &str) -> Command {
    let found = script("prometheus-binaries").output().unwrap();
    let paths = String::from_utf8(found.stdout).unwrap();
    let path = paths.lines().find(|path| path.ends_with(name));
    Command::new(path.unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&found.stderr))))
}
