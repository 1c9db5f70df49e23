//! How long the agent stays quiet when it has no news.

use sickbay_api::Period;

use super::*;

fn quiet_agent(heartbeat: Option<Period>, session: Option<&str>) -> (Rig, Option<Period>) {
    let spec = NodeHealthSpec { heartbeat, session: session.map(Into::into), ..Default::default() };
    let mut rig = Rig::start(State::default(), CLUSTER);
    let first = rig.connect(Arc::new(NodeHealth::new("n", spec)));
    rig.send(Event::Reported(Ok(first.clone())));
    (rig, status(&first).heartbeat)
}

fn time_to_next_report(rig: &mut Rig) -> Duration {
    let start = rig.now.monotonic;
    while rig.wake().is_empty() {}
    rig.now.monotonic - start
}

#[test]
fn an_agent_promises_and_keeps_the_heartbeat_that_the_controller_allows() {
    let (usual, long) = (Period::seconds(61), Period::minutes(10));
    for (asked, session, kept) in [
        (None, None, usual),
        (Some(long), None, long),
        (Some(long), Some("s"), usual),
        (Some(Period::seconds(0)), None, usual),
    ] {
        let (mut rig, promised) = quiet_agent(asked, session);
        assert_eq!((promised, time_to_next_report(&mut rig)), (Some(kept), kept.duration()), "{asked:?} {session:?}");
    }
}

#[test]
fn a_long_heartbeat_delays_no_fault() {
    let (mut rig, _) = quiet_agent(Some(Period::minutes(10)), None);
    rig.pass(Duration::from_secs(1));
    assert_eq!(status(&report(&rig.find(xid(79, true)))).faults.len(), 1);
}
