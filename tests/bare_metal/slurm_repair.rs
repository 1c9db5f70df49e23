//! The agent's own repair and `sickbay status --slurm` against a real slurmctld, and the prolog. `tests/guests` adds
//! slurmd, jobs and real reboots.

use std::{fs, process::Command};

use serde_json::{Value, json};
use sickbay_tests::{
    binary, eventually,
    machine::xid,
    repository,
    sandbox::Sandbox,
    tools::{output, scrape},
};

use crate::{slurm::Slurm, support::StandaloneHost};

/// Its reboot command only says that it ran, and its test passes if the sandbox has the file `passes`.
fn host<'a>(slurm: &'a Slurm, name: &str, limits: &str) -> StandaloneHost<'a> {
    let test = json!({"name": "burn", "command": ["sh", "-c", r#"test -e passes || ! echo 'it is "slow"'"#]});
    let config = format!("slurm: {{tests: [{test}], settle: 0s, interval: 200ms, {limits}}}");
    let mut host = StandaloneHost::new(&slurm.sandbox, name, &config);
    host.environment = vec![("SLURM_CONF", slurm.config.clone()), ("SINFO_PARTITION", "none".into())];
    host.arguments = vec!["--reboot-command", "echo 'the reboot command ran' >&2"];
    host.boot();
    host
}

#[track_caller]
fn await_reason(slurm: &Slurm, node: &str, start: &str) -> String {
    eventually(start, || slurm.drained_for(node).filter(|reason| reason.starts_with(start)))
}

fn status(slurm: &Slurm, arguments: &[&str]) -> (i32, Value) {
    let mut sickbay = Command::new(binary("sickbay"));
    let ran = sickbay.env("SLURM_CONF", &slurm.config).args(["status", "--slurm", "-o", "json"]).args(arguments);
    let ran = ran.output().unwrap();
    (ran.status.code().unwrap(), serde_json::from_slice(&ran.stdout).unwrap_or_default())
}

#[test]
fn a_node_that_fails_its_test_is_held_and_its_reason_says_how_to_get_it_back() {
    let slurm = Slurm::start();
    let mut host = host(&slurm, "a", "maxAttempts: 2");
    slurm.update("b", &["State=DRAIN", "Reason=firmware | cabling"]);
    assert_eq!(status(&slurm, &[]).0, 0);
    host.log(&xid(79));
    for attempt in 1..=2 {
        host.await_said("the reboot command ran", attempt);
        await_reason(&slurm, "a", &format!("sickbay (rebooting): attempt {attempt} of 2: "));
        host.boot();
    }
    let held = "sickbay (held): gave up after attempt 2 within 7d: the test burn failed (it is 'slow'), after Xid 79";
    let reason = await_reason(&slurm, "a", held);
    assert!(scrape(&slurm.sandbox, "a", "/metrics").contains(r#"sickbay_agent_slurm_stage{stage="Held"} 1"#));
    let (code, fleet) = status(&slurm, &["--config", slurm.sandbox.path("a/agent.yaml").to_str().unwrap()]);
    assert_eq!((code, &fleet["nodes"], &fleet["maxOut"]), (1, &json!(2), &json!(1)), "{fleet}");
    assert!(fleet["out"][0]["phase"] == "held" && fleet["out"][0]["since"].is_string(), "{fleet}");
    assert_eq!(fleet["outForOthers"][0]["reason"], "firmware | cabling");

    slurm.sandbox.write("passes", "");
    let advice = reason.split_once("Fix it, then: ").unwrap().1;
    output(Command::new("sh").env("SLURM_CONF", &slurm.config).args(["-c", advice]));
    host.await_said("back in service: it has passed its tests", 1);
    assert_eq!((slurm.drained_for("a"), host.times_said("the reboot command ran")), (None, 2));
    assert_eq!(host.times_said("a call to Slurm failed"), 0);
}

#[test]
fn two_nodes_that_fail_together_take_turns() {
    let slurm = Slurm::start();
    slurm.sandbox.write("passes", "");
    let mut hosts = ["a", "b"].map(|name| host(&slurm, name, "maxOut: 1"));
    hosts.iter_mut().for_each(|host| host.log(&xid(79)));
    let first = eventually("a reboot", || hosts.iter().position(|it| it.times_said("the reboot command ran") > 0));
    let second = &hosts[1 - first];
    second.await_said("slurm.maxOut (1) is used up", 1);
    assert_eq!((slurm.drained_for(&second.name), second.times_said("the reboot command ran")), (None, 0));
    for place in [first, 1 - first] {
        hosts[place].await_said("the reboot command ran", 1);
        hosts[place].boot();
        hosts[place].await_said("back in service", 1);
    }
}

#[test]
fn a_name_that_slurm_does_not_list_changes_no_node() {
    let slurm = Slurm::start();
    let mut host = host(&slurm, "ALL", "");
    host.log(&xid(79));
    host.await_said("Slurm has no node ALL", 3);
    assert_eq!((slurm.drained_for("a"), slurm.drained_for("b")), (None, None));
}

#[test]
fn status_cannot_run_without_sinfo() {
    let ran = Command::new(binary("sickbay")).env("PATH", "/nowhere").args(["status", "--slurm"]).output().unwrap();
    assert_eq!(ran.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&ran.stderr).contains("cannot run sinfo"));
}

#[test]
fn the_prolog_fails_only_for_a_fatal_fault() {
    let sandbox = Sandbox::create();
    let install = |name: &str, text: &str| {
        let source = sandbox.write("source", format!("#!/bin/sh\n{text}\n"));
        output(Command::new("install").arg("-D").arg(source).arg(sandbox.path("bin").join(name)));
    };
    install("logger", "");
    let lets_job_start = |check: &str| {
        install("sickbay", check);
        let mut prolog = Command::new(repository().join("systemd/slurm-prolog"));
        prolog.env_clear().env("PATH", sandbox.path("bin")).current_dir(sandbox.path("")).status().unwrap().success()
    };
    // The real program with the prolog's own flags, but for the configuration's path.
    let real = format!("exec {:?} $1 $2 $3 agent.yaml --host-root root --state-dir state", binary("sickbay"));
    sandbox.write("root/dev/kmsg", format!("4,0,0,-;{}\n", xid(79)));
    assert!(lets_job_start(&real), "with no configuration");
    sandbox.write("agent.yaml", "");
    assert!(!lets_job_start(&real));
    sandbox.write("root/dev/kmsg", "");
    assert!(lets_job_start(&real));
    fs::remove_file(sandbox.path("root/dev/kmsg")).unwrap();
    assert!(lets_job_start(&real), "with no kernel log");
    for broken in ["exec /no/such/program", "kill -ABRT $$", "sleep 600; exit 1"] {
        assert!(lets_job_start(broken), "{broken}");
    }
}
