use std::fs;

use sickbay_api::node_health::SourceState::{Available, Unavailable};

use crate::rig::{NOTHING, Rig, wait_for};

const FAILED: [&str; 1] = ["disks - Reboot!"];

fn rig(timeout: &str) -> Rig {
    let command = r#"[sh, -c, 'cd "$SICKBAY_HOST_ROOT" && . ./script']"#;
    Rig::new(&format!("scripts: [{{name: disks, command: {command}, timeout: {timeout}, action: Reboot}}]"))
}

async fn run(rig: &mut Rig, script: &str) -> Vec<String> {
    rig.write("script", script);
    rig.look().await
}

#[tokio::test]
async fn a_failure_is_one_fault_until_the_script_passes_and_fails_again() {
    let mut rig = rig("1m");
    assert_eq!(run(&mut rig, "echo two disks; exit 1").await, FAILED);
    let (first, urgent) = (rig.faults().to_vec(), rig.urgent);
    assert_eq!(first[0].finding.evidence, ["two disks"]);
    run(&mut rig, "echo three disks; exit 1").await;
    rig.stop();
    rig.look().await;
    assert_eq!((rig.faults(), rig.urgent), (&first[..], urgent));

    assert_eq!(run(&mut rig, "echo cannot tell; exit 2").await, FAILED);
    let source = rig.source("script:disks");
    assert!(source.state == Unavailable && source.lost_at.is_some() && source.message.contains("cannot tell"));
    assert_eq!(run(&mut rig, "true").await, NOTHING);
    assert_eq!(run(&mut rig, "false").await, FAILED);
    assert!(rig.faults()[0].sequence > first[0].sequence);

    rig.stop();
    rig.config.clear();
    assert_eq!(rig.look().await, NOTHING);
    assert!(rig.state.node.sources.iter().all(|source| source.name != "script:disks"));
}

#[tokio::test]
async fn a_script_that_hangs_is_unavailable() {
    let mut rig = rig("100ms");
    assert_eq!(run(&mut rig, "sleep 600").await, NOTHING);
    assert!(rig.source("script:disks").message.contains("did not finish"));
}

#[tokio::test]
async fn endless_output_is_cut_and_no_child_is_left_behind() {
    let mut rig = rig("1m");
    assert_eq!(run(&mut rig, "sleep 600 & echo $! > child; yes | head -c 300000; exit 1").await, FAILED);
    assert!(rig.source("script:disks").state == Available && rig.faults()[0].finding.evidence[0].len() <= 400);
    let status = format!("/proc/{}/stat", fs::read_to_string(rig.path("child")).unwrap().trim());
    wait_for(|| fs::read_to_string(&status).map_or(true, |status| status.contains(") Z "))).await;
}
