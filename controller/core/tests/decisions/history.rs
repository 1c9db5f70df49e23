//! What is kept of the past is bounded.

use crate::bench::*;

#[test]
fn a_node_keeps_its_twenty_latest_sessions() {
    let mut bench = Bench::new("mode: Isolate");
    bench.node("n", "{}");
    let mut closed_at = Vec::new();
    for _ in 0..22 {
        bench.fault("n", "{}");
        bench.run();
        bench.ask("n", "release: Now");
        bench.report("n", serde_json::json!({}));
        bench.run();
        closed_at.push(bench.session("n").unwrap().closed_at.unwrap());
        bench.pass("1m");
    }
    let mut kept: Vec<_> = bench.fleet.sessions.all().filter_map(|it| it.status.as_ref()?.closed_at).collect();
    kept.sort();
    assert_eq!(kept, closed_at[2..]);
}

#[test]
fn a_session_keeps_its_first_and_its_latest_moments_and_requests() {
    let mut bench = faulty("mode: Isolate", "{}", "{}");
    let first = bench.session("n").unwrap().timeline.remove(0);
    for _ in 0..60 {
        bench.pass("1s");
        bench.ask("n", "retry: true");
    }
    let session = bench.session("n").unwrap();
    assert_eq!((session.timeline.len(), session.requests.len(), &session.timeline[0]), (48, 16, &first));
}
