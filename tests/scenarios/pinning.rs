//! Naming the bad node after a test of several, with real Jobs.

use serde_json::json;
use sickbay_api::quarantine::Phase;
use sickbay_tests::{cluster::sickbay, machine::xid};

use crate::support::{terminal::run, *};

fn with_batches_of(size: usize) -> String {
    format!("validation: {{tests: [{{name: ring-of-{size}, image: example.test/ring:1, nodes: {size}}}]}}")
}

#[test]
fn one_bad_node_of_eight_is_named_in_two_rounds_and_the_others_pass() {
    let scenario = Scenario::new("pinned", "mode: Isolate");
    let nodes = scenario.nodes(&["a", "b", "c", "d", "e", "f", "g", "h"].map(|name| (name, json!({}))));
    let bad = &nodes[5];
    // In pairs, the test itself is the first round. After one batch of all eight, with no spare node, it may take two more.
    for (size, most_launches, option) in [(2, 2, ""), (8, 3, " --quarantine-on-failure")] {
        bad.behaviour().test_exits = [1; 10].into();
        scenario.edit_policy(&with_batches_of(size));
        let said = run(&scenario.cluster, &format!("validate -l scenario=pinned --yes --wait{option}"))
            .says(1, &["Only this node was in every batch that failed"]);
        let name = said.text.split_whitespace().find(|word| word.starts_with("validate-")).unwrap();
        let results = scenario.cluster.get(&sickbay("ValidationRequest", name)).unwrap()["status"]["nodes"].take();
        let reasons: Vec<_> = results.as_array().unwrap().iter().map(|it| it["reason"].as_str().unwrap()).collect();
        assert_eq!(reasons, ["Passed", "Passed", "Passed", "Passed", "Passed", "TestFailed", "Passed", "Passed"]);
        let launches = 10 - bad.behaviour().test_exits.len();
        assert!((2..=most_launches).contains(&launches), "{launches} launches");
    }
    bad.await_reason(Phase::Held, "RepairNotEnabled");
    assert_eq!(nodes.iter().flat_map(TestNode::sessions).count(), 1);
}

#[test]
fn a_lone_repaired_node_borrows_an_idle_partner() {
    let scenario = Scenario::new("borrowing", &with_batches_of(2));
    let nodes = scenario.nodes(&["a", "b"].map(|name| (name, json!({}))));
    nodes[0].log(&xid(79));
    nodes[0].assert_recovered(1);
    let class = nodes[1].test_pods()[0].spec.clone().unwrap().priority_class_name;
    assert_eq!(class.as_deref(), Some("sickbay-preemptible"));
    nodes[1].assert_never_isolated();
}
