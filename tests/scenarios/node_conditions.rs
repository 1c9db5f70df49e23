//! Sessions that a Node's condition opens, with no fault from the agent.

use jiff::Timestamp;
use sickbay_api::quarantine::{Outcome, Phase};

use crate::support::*;

#[test]
fn a_condition_that_lasts_opens_a_session_and_a_persons_release_sticks() {
    let rule = "{name: npd, nodeConditions: [{type: KernelDeadlock, status: 'True', duration: 1h}]}";
    let scenario = Scenario::new("npd", &format!("{{mode: Isolate, ruleSets: [{rule}]}}"));
    let node = scenario.node("a");
    let hours_ago = |hours| Timestamp::now() - jiff::SignedDuration::from_hours(hours);
    node.set_condition("KernelDeadlock", "True", hours_ago(0));
    scenario.await_controller_idle();
    assert!(node.sessions().is_empty());

    node.set_condition("KernelDeadlock", "True", hours_ago(3));
    node.await_reason(Phase::Held, "RepairNotEnabled");
    node.ask("release: Now");
    node.await_outcome(Outcome::Released);
    scenario.await_controller_idle();
    assert!(!is_quarantined(&node.node()));
    node.set_condition("KernelDeadlock", "True", hours_ago(2));
    node.await_node("a second isolation", is_quarantined);
}
