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
    let effects = std::iter::repeat_with(|| rig.wake()).find(|effects| !effects.is_empty()).unwrap();
    rig.send(Event::Reported(Ok(report(&effects))));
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
        // The first pauses bring the agent to its own turn.
        let pauses = [(); 3].map(|()| time_to_next_report(&mut rig));
        assert!(pauses.iter().all(|pause| (usual.duration()..=kept.duration()).contains(pause)), "{pauses:?}");
        assert_eq!((promised, pauses[2]), (Some(kept), kept.duration()), "{asked:?} {session:?}");
    }
}

#[test]
fn a_long_heartbeat_delays_no_fault() {
    let (mut rig, _) = quiet_agent(Some(Period::minutes(10)), None);
    rig.pass(Duration::from_secs(1));
    assert_eq!(status(&report(&rig.find(xid(79, true)))).faults.len(), 1);
}

#[test]
fn agents_that_report_together_spread_out_over_the_interval() {
    let (heartbeat, mut by_minute) = (Period::minutes(10), [0; 30]);
    for node in (0..10_000).map(|number| format!("gpu-{number}")) {
        let next = |time: &jiff::Timestamp| Some(*time + reporter::time_to_own_turn(&node, heartbeat, *time));
        let minutes = std::iter::successors(Some(at(0)), next).map(|time| time.duration_since(at(0)).as_mins());
        minutes.take_while(|minute| *minute < 30).for_each(|minute| by_minute[minute as usize] += 1);
    }
    assert!(by_minute[11..].iter().all(|reports| *reports <= 20 * 60), "{by_minute:?}");
}
