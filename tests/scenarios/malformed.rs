//! Objects that are malformed, oversized or from a later release.

use kube::ResourceExt;
use serde_json::{Value, json};
use sickbay_api::{
    order::OrderState,
    quarantine::{Outcome, Phase},
};
use sickbay_tests::{
    cluster::{Cluster, object, sickbay},
    eventually,
    machine::xid,
    merge, yaml,
};

use crate::support::*;

/// Valid to Kubernetes, and a day past the end of our time.
const LAST_DAY: &str = "9999-12-31T23:59:59Z";

fn fault(sequence: u64, changes: Value) -> Value {
    let time = "2026-01-01T00:00:00Z";
    let mut fault = json!({
        "sequence": sequence, "bootID": "b", "source": "coolant", "kind": "leak", "fatal": true, "action": "Mop",
        "clears": "WhenDry", "count": 1, "firstSeen": time, "lastSeen": time,
    });
    merge(&mut fault, &changes);
    fault
}

/// Reports in place of the node's agent.
fn report(node: &TestNode, fault: Value) -> kube::Result<Value> {
    node.kill_agent();
    let status = json!({"status": {"lastSequence": fault["sequence"], "faults": [fault]}});
    node.cluster.try_patch(&sickbay("NodeHealth", &node.name), &status)
}

#[test]
fn the_schemas_refuse_what_could_not_be_read_and_name_the_field() {
    let scenario = Scenario::new("unfit", "nodeSelector: {matchLabels: {admitted: 'true'}}");
    let node = scenario.node("a");
    for (field, value) in [
        ("firstSeen", json!(LAST_DAY)),
        ("firstSeen", json!("9999-12-30T22:00:01Z")),
        ("lastSeen", json!("2026-01-01T00:00:00.0123456789Z")),
        ("lastSeen", json!("2026-01-01T00:00:00+99:00")),
        ("code", json!(1_u64 << 32)),
        ("count", json!(-1)),
    ] {
        let error = report(&node, fault(1, json!({field: value}))).unwrap_err().to_string();
        assert!(error.contains(&format!("faults[0].{field}")), "{value}: {error}");
    }
    for time in [jiff::Timestamp::MAX.to_string().as_str(), "1970-01-01T00:00:00Z", "2026-01-01T00:00:00.123456-07:00"]
    {
        let stored = report(&node, fault(1, json!({"firstSeen": time}))).unwrap();
        serde_json::from_value::<sickbay_api::NodeHealth>(stored).unwrap();
    }
    let health = sickbay("NodeHealth", &node.name);
    let too_many: Vec<_> = (0..300).map(|sequence| fault(sequence, json!({}))).collect();
    for (field, value) in [("faults", json!(too_many)), ("bootID", json!("b".repeat(1_000)))] {
        let error = scenario.cluster.try_patch(&health, &json!({"status": {field: value}})).unwrap_err().to_string();
        assert!(error.contains(&format!("{field}: Too")), "{error}");
    }
    let unlimited = json!({"spec": yaml("validation: {maxConcurrent: 99999999999}")});
    let error = scenario.cluster.try_patch(&sickbay("HealthPolicy", &scenario.name), &unlimited).unwrap_err();
    assert!(error.to_string().contains("spec.validation.maxConcurrent"), "{error}");
}

/// Deletes an object by its collection and name, so that a failure here does not fail the next scenario too.
struct Litter<'c>(&'c Cluster, &'static str, &'static str);

impl Drop for Litter<'_> {
    fn drop(&mut self) {
        self.0.delete_raw(self.1, self.2);
    }
}

#[test]
fn a_node_or_a_daemon_set_with_an_impossible_time_stops_nothing() {
    let mut exclusive = Exclusive::new();
    let scenario = exclusive.scenario("timeless", "{}");
    let node = scenario.node("a");
    let odd = json!({"type": "Odd", "status": "True", "lastHeartbeatTime": LAST_DAY, "lastTransitionTime": LAST_DAY});
    let other = scenario.cluster.apply(&object("v1", "Node", "timeless-other"));
    scenario.cluster.patch(&other, &json!({"status": {"conditions": [odd]}}));
    // Whoever may write an object may date its managed fields.
    let set = scenario.cluster.apply(&operand(&scenario, "unselected", json!([])));
    let mut managers = set["metadata"]["managedFields"].clone();
    managers[0]["time"] = LAST_DAY.into();
    let path = "/apis/apps/v1/namespaces/timeless/daemonsets";
    // A write that changes nothing else is dropped.
    let edit = json!({"metadata": {"managedFields": managers, "labels": {"dated": "true"}}});
    let written = scenario.cluster.patch_raw(path, "unselected", &edit);
    let _litter =
        [Litter(&scenario.cluster, "/api/v1/nodes", "timeless-other"), Litter(&scenario.cluster, path, "unselected")];
    assert!(written.contains(LAST_DAY));

    exclusive.start_controller(&[]);
    node.log(&xid(79));
    node.assert_recovered(1);
}

#[test]
fn a_report_that_cannot_be_read_harms_no_other_node_and_deleting_it_mends_its_own() {
    // Its own, since changing a definition breaks every watch of that kind.
    let scenario = Scenario::on(Cluster::start(), "garbled", "{}");
    let [garbled, other] = &scenario.nodes(&[("a", json!({})), ("b", json!({}))])[..] else { unreachable!() };
    // Only a definition that differs from ours lets such a report in.
    let mut loose = yaml(include_str!("../../deploy/crds/nodehealths.yaml"));
    loose["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    scenario.cluster.add_crd(&loose);
    eventually("the loose definition", || report(garbled, fault(1, json!({"count": "many"}))).is_ok());

    scenario.cluster.start_controller(&[]);
    [garbled, other].iter().for_each(|node| node.log(&xid(79)));
    other.await_outcome(Outcome::Recovered);
    assert!(scenario.cluster.sandbox.log(CONTROLLER_LOG).contains("ignoring NodeHealth garbled-a"));
    garbled.assert_never_isolated();

    scenario.cluster.delete(&sickbay("NodeHealth", &garbled.name));
    garbled.start_agent();
    garbled.await_outcome(Outcome::Recovered);
    assert_eq!((garbled.reboot_commands(), other.reboot_commands()), (1, 1));
}

#[test]
fn reports_as_large_as_etcd_takes_leave_the_session_small_and_releasable() {
    let scenario = Scenario::new("oversized", "{}");
    let node = scenario.node("a");
    let huge = "\u{1b}é".repeat(40_000);
    for sequence in 1..=3 {
        let reason = format!("{sequence}{huge}");
        let changes = json!({"reason": reason, "description": huge, "evidence": vec!["x".repeat(400); 1_200]});
        report(&node, fault(sequence, changes)).unwrap();
        node.await_session("the fault to be recorded", |status| status.faults.len() == sequence as usize);
    }
    node.await_reason(Phase::Held, "NeedsInspection");
    node.assert_isolated_without_a_gap();
    assert!(json!(node.sessions()[0].status).to_string().len() < 30_000);
    node.ask("release: Now");
    node.await_outcome(Outcome::Released);
}

#[test]
fn a_fault_from_a_later_release_isolates_and_calls_a_person() {
    let scenario = Scenario::new("skewed", "{}");
    let node = scenario.node("a");
    report(&node, fault(9, json!({"litres": 2}))).unwrap();
    node.await_reason(Phase::Held, "NeedsInspection");
    node.assert_isolated_without_a_gap();
}

#[test]
fn a_session_from_a_later_release_is_left_alone_until_a_person_releases_it() {
    let scenario = Scenario::new("rolled-back", "mode: Isolate");
    let node = scenario.node("a");
    node.log(&xid(79));
    node.await_reason(Phase::Held, "RepairNotEnabled");
    let time = jiff::Timestamp::now();
    let attempt = json!({
        "id": "x", "step": 0, "action": "Reflash", "bootID": "b", "startedAt": time, "deadline": time, "result": "Bricked",
    });
    let status = json!({"status": {"phase": "Reflashing", "repairs": [attempt]}});
    let version = scenario.cluster.patch(&node.session_target(), &status)["metadata"]["resourceVersion"].take();
    scenario.edit_policy("mode: Repair");
    scenario.await_controller_idle();
    eventually("our own write", || node.sessions()[0].phase() == Phase::Unknown);
    assert_eq!(json!(node.sessions()[0].resource_version()), version);
    node.assert_isolated_without_a_gap();
    node.ask("release: Now");
    node.await_outcome(Outcome::Released);
    assert!(!is_quarantined(&node.node()) && node.reboot_commands() == 0);
}

#[test]
fn a_verdict_from_a_later_release_is_no_pass() {
    let scenario = Scenario::new("ambiguous", "{}");
    let node = scenario.node("a");
    node.behaviour().holds_tests = true;
    node.log(&xid(79));
    node.await_reason(Phase::Validating, "Testing");
    let request = sickbay("ValidationRequest", &node.requests()[0].name_any());
    let mut nodes = scenario.cluster.get(&request).unwrap()["status"]["nodes"].take();
    nodes[0]["verdict"] = "PassedInPart".into();
    scenario.cluster.patch(&request, &json!({"status": {"phase": "Succeeded", "nodes": nodes}}));
    node.await_reason(Phase::Held, "ValidationNotRun");
    node.assert_isolated_without_a_gap();
}

#[test]
fn an_order_from_a_later_release_is_refused_and_runs_nothing() {
    let exclusive = Exclusive::new();
    let scenario = exclusive.scenario("novel", "{}");
    let node = scenario.node("a");
    // The controller would withdraw it.
    exclusive.proxy.cut();
    let order = json!({"id": "x", "action": "Reflash", "bootID": node.boot_id(), "startWithin": "30s"});
    scenario.cluster.patch(&sickbay("NodeHealth", &node.name), &json!({"spec": {"session": "s", "order": order}}));
    let refused = node.await_report(|report| report.order.clone());
    assert_eq!((refused.state, node.reboot_commands()), (OrderState::Failed, 0));
}
