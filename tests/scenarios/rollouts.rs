//! A rollout from the command line, on the real control plane.

use serde_json::json;
use sickbay_api::{
    policy::RepairAction::{Job, Reboot},
    quarantine::{AttemptResult::Succeeded, Outcome, Phase},
};
use sickbay_tests::{cluster::sickbay, eventually};

use crate::support::{
    terminal::{run, until_it_says},
    *,
};

const KERNEL_JOB: &str = "repair: {rolloutJobs: [{name: kernel, image: example.test/kernel:1}]}";

#[test]
fn a_kernel_rollout_halts_at_a_failure_and_is_resumed_through_a_fail_over() {
    let mut exclusive = Exclusive::new();
    let scenario = exclusive.scenario("kernel", KERNEL_JOB);
    let cluster = scenario.cluster.clone();
    let nodes = scenario
        .nodes(&[("a", "r1"), ("b", "r2"), ("c", "r1"), ("d", "r3")].map(|(name, rack)| (name, json!({"rack": rack}))));
    let reboots = || nodes.iter().map(|node| node.reboot_commands()).collect::<Vec<_>>();
    nodes.iter().for_each(|node| node.behaviour().finishes_repair_jobs = true);
    nodes[2].behaviour().test_exits.push_back(1);

    let start = "rollout start kernel -l scenario~in~(kernel) --by rack --job kernel";
    run(&cluster, &start.replace("--job kernel", "--job bios")).says(2, &["has no job named \"bios\""]);
    run(&cluster, &start.replace("--by rack", "--by rock")).says(2, &["none of the nodes has the label rock"]);
    run(&cluster, &format!("{start} --dry-run")).says(0, &["kernel-a, kernel-c, kernel-b, kernel-d"]);
    run(&cluster, &format!("{start} --yes --wait")).says(1, &["halted, because kernel-c failed: test smoke failed"]);
    run(&cluster, &format!("{start} --yes")).says(2, &["it is Halted"]);
    run(&cluster, "rollout status kernel")
        .says(1, &["1 succeeded, 1 failed, 0 skipped, 2 to go", "sickbay rollout resume kernel"]);
    assert_eq!(attempts(&nodes[0].assert_recovered(1)), [(Job, Succeeded), (Reboot, Succeeded)]);
    nodes[2].await_reason(Phase::Held, "TestFailed");

    run(&cluster, "retry kernel-c --wait").says(0, &[]);
    scenario.await_controller_idle();
    run(&cluster, "status").says(1, &["0 need a person", "Rollout kernel is Halted"]);
    assert_eq!(reboots(), [1, 0, 2, 0]);

    nodes[1].behaviour().holds_tests = true;
    run(&cluster, "rollout resume kernel").says(0, &[]);
    nodes[1].await_test();
    exclusive.start_controller(&[]);
    nodes[1].behaviour().holds_tests = false;
    until_it_says(&cluster, "rollout status kernel", "Completed").says(0, &["3 succeeded, 1 failed"]);
    assert_eq!(reboots(), [1, 1, 2, 1]);
    run(&cluster, "rollout resume kernel").says(2, &["this one is Completed"]);
    cluster.delete(&sickbay("NodeRollout", "kernel"));
}

#[test]
fn an_abort_returns_a_node_that_is_still_draining() {
    let scenario = Scenario::new("aborted", "drain: {rules: [{action: Finish}]}");
    let nodes = scenario.nodes(&["a", "b"].map(|name| (name, json!({}))));
    scenario.run_pod("trainer", &nodes[0], "{}");
    run(&scenario.cluster, "rollout start aborted -l scenario=aborted --yes").says(0, &["Started"]);
    nodes[0].await_reason(Phase::Draining, "PodsFinishing");
    run(&scenario.cluster, "rollout abort aborted --wait").says(0, &["Aborted"]);
    nodes[0].await_outcome(Outcome::Released);
    eventually("the taint to go", || !is_quarantined(&nodes[0].node()));
    assert!(scenario.is_untouched("trainer") && nodes[0].reboot_commands() == 0 && nodes[1].sessions().is_empty());
}

#[test]
fn the_api_server_refuses_a_rollout_of_every_node_by_an_empty_selector() {
    let mut rollout = sickbay("NodeRollout", "unselective");
    rollout["spec"] = json!({"nodeSelector": {"matchLabels": {}}, "abort": true});
    assert!(shared_cluster().try_apply(&rollout).unwrap_err().to_string().contains("nodeSelector must not be empty"));
}
