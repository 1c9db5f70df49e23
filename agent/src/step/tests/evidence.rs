//! The evidence delays an order for a bounded time, and a fault's report not at all.

use sickbay_api::evidence::Evidence;

use super::*;
use crate::evidence::{Kept, Progress};

/// An agent that gathers evidence while an order is out, and has sent its report of the fault.
fn gathering() -> (Rig, Arc<NodeHealth>) {
    let mut rig = Rig::start(State::default(), CLUSTER);
    rig.find(xid(79, true));
    assert!(rig.agent.evidence_due().is_some());
    rig.send(Event::Evidence(Progress::Began));
    let effects = rig.send(Event::Watched(Some(health(Some(OrderAction::Reboot)))));
    let first = report(&effects[1..]);
    assert_eq!((status(&first).faults.len(), &status(&first).order), (1, &None));
    assert_eq!(rig.send(Event::Reported(Ok(first.clone()))), []);
    assert!(rig.agent.order_awaits_evidence() && rig.agent.evidence_due().is_none());
    (rig, first)
}

/// Ends the gathering for the first fault, and returns the report that has its evidence.
fn keep_evidence(rig: &mut Rig) -> Arc<NodeHealth> {
    let evidence = Evidence { sequence: 1, boot_id: "boot".into(), ..Evidence::default() };
    let kept = Kept { ledger: rig.agent.state().node.ledger.id.clone(), evidence };
    rig.pass(Duration::from_secs(1));
    let told = report(&rig.send(Event::Evidence(Progress::Kept(kept.into()))));
    rig.send(Event::Reported(Ok(told.clone())));
    rig.pass(Duration::from_secs(1));
    told
}

#[test]
fn an_order_is_accepted_only_once_the_evidence_has_been_reported() {
    let (mut rig, _) = gathering();
    let told = keep_evidence(&mut rig);
    assert!(status(&told).evidence.is_some() && status(&told).order.is_none());
    assert_eq!(order_state(&report(&rig.send(Event::Evidence(Progress::Ended)))), OrderState::Accepted);
}

#[test]
fn an_order_also_waits_for_the_evidence_of_a_fault_that_came_meanwhile() {
    let (mut rig, _) = gathering();
    keep_evidence(&mut rig);
    let told = report(&rig.find(xid(48, true)));
    rig.send(Event::Reported(Ok(told)));
    rig.pass(Duration::from_secs(1));
    assert_eq!(rig.send(Event::Evidence(Progress::Ended)), []);
    assert!(rig.agent.order_awaits_evidence() && rig.agent.evidence_due().is_some());
}

#[test]
fn a_gathering_that_hangs_holds_an_order_back_for_75_seconds() {
    let (mut rig, _) = gathering();
    let began = rig.now.monotonic;
    for _ in 0..10 {
        let [Effect::Report(sent)] = &rig.wake()[..] else { continue };
        if status(sent).order.is_some() {
            return assert_eq!(rig.now.monotonic - began, Duration::from_secs(75));
        }
        rig.send(Event::Reported(Ok(sent.clone())));
    }
    panic!("the order was never accepted");
}

#[test]
fn an_order_that_is_withdrawn_while_it_waits_is_never_accepted() {
    let (mut rig, first) = gathering();
    let mut released = NodeHealth::clone(&first);
    released.spec.order = None;
    rig.send(Event::Watched(Some(released.into())));
    keep_evidence(&mut rig);
    assert_eq!(rig.send(Event::Evidence(Progress::Ended)), []);
}
