//! Hooks, metrics and the host's lock, through the real agent.

use std::{fs, os::unix::net::UnixDatagram, process::Command, time::Duration};

use serde_json::json;
use sickbay_tests::{
    binary, eventually,
    machine::xid,
    sandbox::Sandbox,
    tools::{scrape, try_output},
};

use crate::support::StandaloneHost;

#[test]
fn the_hooks_run_once_for_each_turn_and_again_only_after_failing() {
    let sandbox = Sandbox::create();
    let hook =
        |name| json!(["sh", "-c", r#"test -e works && echo "$0 $SICKBAY_NODE $SICKBAY_REASON" >> calls.log"#, name]);
    let config = json!({
        "hooks": {"unhealthy": hook("unhealthy"), "healthy": hook("healthy"), "settle": "0s"},
        "patterns": [{"name": "Odd", "match": "^odd", "action": "Reboot", "description": "$(touch ran); 'x'"}],
    });
    let mut host = StandaloneHost::new(&sandbox, "lone", &config.to_string());
    host.boot();
    host.log(&xid(31));
    host.log("odd");
    host.await_said("a hook failed", 2);
    let metrics = scrape(&sandbox, "lone", "/metrics");
    assert!(metrics.contains(r#"sickbay_agent_active_faults{kind="site",fatal="true"} 1"#), "{metrics}");
    assert!(!metrics.contains("sickbay_agent_hook_failures_total 0"), "{metrics}");

    sandbox.write("works", "");
    host.await_said("the host is unhealthy", 1);
    // An agent that is killed before it has stored the call makes that call again.
    eventually("the call to be stored", || {
        let stored = std::fs::read(sandbox.path("lone/state/state.json")).unwrap();
        serde_json::from_slice::<serde_json::Value>(&stored).unwrap()["state"]["toldThrough"] != 0
    });
    host.restart_agent();
    eventually("the first look", || scrape(&sandbox, "lone", "/readyz").contains("200 OK"));
    host.boot();
    host.await_said("the host is clean again", 1);
    let reason = "lone site fault: $(touch ran); 'x'";
    assert_eq!(sandbox.log("calls"), format!("unhealthy {reason}\nhealthy {reason}\n"));
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_second_agent_on_a_host_is_refused_whatever_its_state_directory() {
    let sandbox = Sandbox::create();
    let mut host = StandaloneHost::new(&sandbox, "shared", "");
    host.boot();
    assert!(!sandbox.spawn("second", &mut host.command("other-state")).await_exit().success());
    assert!(sandbox.log("second").contains("another agent is running on this host"));

    host.agent = None;
    let _heir = sandbox.spawn("heir", &mut host.command("other-state"));
    eventually("the lock to be free", || scrape(&sandbox, "heir", "/readyz").contains("200 OK"));
}

#[test]
fn hooks_in_a_cluster_and_reboots_without_one_are_refused() {
    let sandbox = Sandbox::create();
    let refusal = |arguments: &[&str]| {
        let mut agent = Command::new(binary("sickbay-agent"));
        agent.env_clear().current_dir(sandbox.path(""));
        try_output(agent.args(["--node-name", "n", "--host-root", "root", "--state-dir", "state"]).args(arguments))
    };
    let config = sandbox.write("hooks.yaml", "hooks: {unhealthy: ['true']}");
    assert!(refusal(&["--kubeconfig", "none", "--config", &config]).unwrap_err().contains("hooks need --standalone"));
    assert!(refusal(&["--standalone", "--reboot-command", "true"]).unwrap_err().contains("cannot be used with"));
    assert!(refusal(&["--standalone", "--reboot-method", "slurm"]).unwrap_err().contains("a slurm section"));
    let config = sandbox.write("slurm.yaml", "slurm: {}");
    assert!(refusal(&["--kubeconfig", "none", "--config", &config]).unwrap_err().contains("slurm needs --standalone"));
    let config = sandbox.write("both.yaml", "{slurm: {}, hooks: {healthy: ['true']}}");
    assert!(refusal(&["--standalone", "--config", &config]).unwrap_err().contains("remove one"));
    assert!(refusal(&["--standalone"]).unwrap_err().contains("cannot read the boot ID"));
    assert!(!fs::exists(sandbox.path("root")).unwrap());
}

#[test]
fn systemd_is_told_of_readiness_and_then_fed() {
    let sandbox = Sandbox::create();
    let socket = UnixDatagram::bind(sandbox.path("notify")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    let mut host = StandaloneHost::new(&sandbox, "unit", "");
    let (path, limit) = (sandbox.path("notify").display().to_string(), "300000".to_string());
    host.environment = vec![("NOTIFY_SOCKET", path), ("WATCHDOG_USEC", limit)];
    // systemd names the process that is to feed the watchdog.
    let wrapper = format!("#!/bin/sh\nWATCHDOG_PID=$$ exec '{}' \"$@\"\n", host.program.display());
    let source = sandbox.write("wrapper.txt", wrapper);
    host.program = sandbox.path("wrapper");
    try_output(Command::new("install").arg(source).arg(&host.program)).unwrap();
    host.boot();
    let messages = [(); 3].map(|()| {
        let mut buffer = [0; 64];
        let length = socket.recv(&mut buffer).unwrap();
        String::from_utf8_lossy(&buffer[..length]).trim().to_string()
    });
    assert_eq!(messages, ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]);
}
