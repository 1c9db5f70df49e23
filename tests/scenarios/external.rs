//! NodeHealthCheck's contract. The test plays the remediator, by what the contract says one may rely on and do.

use serde_json::{Value, json};
use sickbay_api::quarantine::{Outcome, Phase};
use sickbay_tests::{cluster::object, eventually, machine::xid};

use crate::support::{remediator::*, *};

fn scenario(name: &str, more_steps: &str) -> (Scenario, TestNode) {
    scenario_on(shared_cluster(), name, more_steps)
}

fn lease(node: &TestNode) -> Value {
    object("coordination.k8s.io/v1", "Lease", &format!("medik8s-leases/node-{}", node.name))
}

fn report(scenario: &Scenario, cure: &Value, conditions: &[(&str, &str)]) {
    let conditions: Vec<_> = conditions.iter().map(|(kind, status)| json!({"type": kind, "status": status})).collect();
    scenario.cluster.patch(cure, &json!({"status": {"conditions": conditions}}));
}

#[test]
fn a_remediator_gets_its_object_and_loses_it_before_validation() {
    let (scenario, node) = scenario("medik", "");
    let cluster = &scenario.cluster;
    cluster.add_namespace("medik8s-leases");
    let mut taken = lease(&node);
    let now = format!("{:.6}", jiff::Timestamp::now());
    taken["spec"] = json!({"holderIdentity": "node-maintenance", "renewTime": now, "leaseDurationSeconds": 3600});
    cluster.apply(&taken);
    node.log(&xid(79));
    assert!(node.await_reason(Phase::Repairing, "NodeLeaseTaken").message.contains("node-maintenance"));
    assert_eq!(cluster.get(&cure(&scenario, &node)), None);
    cluster.patch(&taken, &json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}));

    let made = await_cure(&scenario, &node);
    let annotations =
        json!({"remediation.medik8s.io/node-name": node.name, "remediation.medik8s.io/template-name": "fence"});
    assert_eq!((&made["spec"], &made["metadata"]["annotations"]), (&json!({"agent": "fence_ipmilan"}), &annotations));
    assert_eq!(made["metadata"]["ownerReferences"][0]["kind"], "Quarantine");
    assert!(cluster.get(&taken).unwrap()["spec"]["holderIdentity"].as_str().unwrap().starts_with("Sickbay-"));

    cluster.patch(&made, &json!({"metadata": {"finalizers": ["example.test/lift-my-taint"]}}));
    report(&scenario, &made, &[("Succeeded", "True")]);
    node.power_off();
    node.await_reason(Phase::Waiting, "RemediationRemains");
    assert!(cluster.get(&made).unwrap()["metadata"].get("deletionTimestamp").is_some() && node.requests().is_empty());
    cluster.patch(&made, &json!({"metadata": {"finalizers": []}}));
    node.assert_recovered(0);
    assert_eq!(cluster.get(&taken), None);
}

#[test]
fn a_remediator_that_fails_is_told_to_stop_and_the_ladder_goes_on() {
    let (scenario, node) = scenario("medik-fails", ", {action: Reboot, needsApproval: true}");
    node.log(&xid(79));
    let made = await_cure(&scenario, &node);
    report(&scenario, &made, &[("Succeeded", "False")]);
    node.await_reason(Phase::Waiting, "AwaitingApproval");
    let stopped =
        scenario.cluster.get(&made).unwrap()["metadata"]["annotations"]["remediation.medik8s.io/nhc-timed-out"].take();
    assert!(stopped.as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    node.ask("approve: Reboot");
    node.assert_recovered(1);
    assert_eq!(scenario.cluster.get(&made), None);
}

#[test]
fn a_remediator_that_deletes_its_own_object_is_not_called_again() {
    let (scenario, node) = scenario("medik-tidy", "");
    node.log(&xid(79));
    scenario.cluster.delete(&await_cure(&scenario, &node));
    node.await_session("the deletion to be seen", |status| status.message.contains("deleted by someone else"));
    assert_eq!(scenario.cluster.get(&cure(&scenario, &node)), None);
    node.power_off();
    node.assert_recovered(0);
}

#[test]
fn a_remediator_that_deletes_the_node_may_finish_and_leaves_nothing_in_flight() {
    let (scenario, node) = scenario("medik-replace", "");
    node.log(&xid(79));
    let made = await_cure(&scenario, &node);
    report(&scenario, &made, &[("PermanentNodeDeletionExpected", "True")]);
    scenario.cluster.delete(&node.target());
    node.await_reason(Phase::Repairing, "NodeBeingReplaced");
    report(&scenario, &made, &[("PermanentNodeDeletionExpected", "True"), ("Succeeded", "True")]);
    node.await_outcome(Outcome::NodeDeleted);
    assert_eq!((scenario.cluster.get(&made), scenario.cluster.get(&lease(&node))), (None, None));
    scenario.await_status("nothing in flight", |status| (status.quarantined, status.disrupted) == (0, 0));
}

#[test]
fn a_templates_namespace_is_demanded_of_a_namespaced_kind_and_ignored_for_any_other() {
    let (scenario, node) = scenario("medik-scope", "");
    let step = |api: &str, kind: &str, namespace: Value| {
        let template = json!({"apiVersion": api, "kind": kind, "namespace": namespace, "name": "fence"});
        format!("repair: {{steps: [{}]}}", json!({"action": "External", "template": template}))
    };
    scenario.edit_policy(&step(API, "CureTemplate", Value::Null));
    node.log(&xid(79));
    assert!(node.await_reason(Phase::Repairing, "TemplateUnreadable").message.contains("needs a namespace"));

    ["Purge", "PurgeTemplate"].iter().for_each(|kind| scenario.cluster.add_crd(&loose_crd(GROUP, kind, "Cluster")));
    let mut role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "purge-callers");
    role["metadata"]["labels"] = json!({"rbac.ext-remediation/aggregate-to-ext-remediation": "true"});
    role["rules"] = json!([{"apiGroups": [GROUP], "resources": ["purges", "purgetemplates"], "verbs": ["*"]}]);
    scenario.cluster.apply(&role);
    let mut template = object(API, "PurgeTemplate", "fence");
    template["spec"] = json!({"template": {"spec": {}}});
    scenario.cluster.apply(&template);
    scenario.edit_policy(&step(API, "PurgeTemplate", "anywhere".into()));
    eventually("the remediation", || scenario.cluster.get(&object(API, "Purge", &node.name)));
    node.power_off();
    node.assert_recovered(0);
}
