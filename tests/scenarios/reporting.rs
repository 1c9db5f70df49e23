//! `sickbay report` and the metrics, on what a real controller has recorded.

use serde_json::{Value, json};
use sickbay_api::quarantine::{Outcome, Phase};
use sickbay_tests::{cluster::Cluster, eventually, machine::xid, tools::scrape};

use crate::support::{terminal::run, *};

fn names(rows: &Value) -> Vec<&str> {
    let mut names: Vec<_> = rows.as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    names
}

#[test]
fn a_report_counts_a_repair_a_wait_maintenance_and_a_deleted_node_as_the_metrics_do() {
    let cluster = Cluster::start();
    cluster.start_controller(&["--history-age=90d", "--rack-label=example.test/rack"]);
    let scenario = Scenario::on(cluster.clone(), "week", "{}");
    let place = |rack: &str, model: &str| json!({"example.test/rack": rack, "nvidia.com/gpu.product": model});
    let places = [
        ("a", place("r1", "H100")),
        ("b", place("r1", "H100")),
        ("c", place("r2", "B200")),
        ("d", place("r3", "B200")),
    ];
    let nodes = scenario.nodes(&places);
    let [repaired, serviced, deleted, held] = &nodes[..] else { panic!("four nodes") };
    held.log(&xid(NO_POWER));
    held.await_reason(Phase::Held, "NeedsInspection");
    repaired.log(&xid(79));
    let repair = repaired.assert_recovered(1);
    run(&cluster, "quarantine week-b --wait -r =1+1<script>").says(0, &[]);
    run(&cluster, "release week-b --now --wait").says(0, &[]);
    serviced.await_outcome(Outcome::Released);
    deleted.log(&xid(NO_POWER));
    deleted.await_reason(Phase::Held, "NeedsInspection");
    cluster.delete(&deleted.target());
    deleted.await_outcome(Outcome::NodeDeleted);

    let report = run(&cluster, "report -o json").json();
    assert_eq!(report["outcomes"], json!({"NodeDeleted": 1, "Open": 1, "Recovered": 1, "Released": 1}));
    assert_eq!(json!([report["gpus"], report["total"]["faults"], report["total"]["planned"]]), json!([32, 3, 1]));
    assert_eq!(names(&report["byCause"]), ["Xid 54", "Xid 79", "maintenance"]);
    assert_eq!((names(&report["byRack"]), names(&report["byModel"])), (vec!["r1", "r2", "r3"], vec!["B200", "H100"]));
    assert_eq!(report["byNode"][0]["name"], "week-d");
    assert_eq!((&report["retention"]["age"], &report["exceedsHistory"]), (&json!("90d"), &json!(true)));
    let number = |report: &Value, pointer: &str| report.pointer(pointer).and_then(Value::as_f64).unwrap();
    for part in ["planned", "work", "waitingForPerson"] {
        assert!(number(&report, &format!("/total/lostGPUHours/{part}")) > 0.0, "{part}: {report:#}");
    }
    let took = repair.closed_at.unwrap().duration_since(repair.timeline[0].time).as_secs_f64();
    let [to_repair, queued, down] =
        ["toRepair", "inService", "downtime"].map(|it| number(&report, &format!("/times/{it}/median")));
    assert!((to_repair - took).abs() < 0.001 && (queued + down - took).abs() < 0.001, "{took}: {report:#}");

    let gone = run(&cluster, "report -l example.test/rack=r2 -o json").json();
    assert_eq!((names(&gone["byNode"]), &gone["gpus"]), (vec!["week-c"], &json!(8)));
    assert!(number(&gone, "/total/lostGPUHours/faults") > 0.0);
    run(&cluster, "report --since 100d").says(0, &["exceeds the history", "Availability", "Worst nodes"]);
    run(&cluster, "report --until 2020-01-01").says(2, &["ends before the history starts"]);
    run(&cluster, "report -o csv").says(0, &["\r\nrack,\"r2\",1,0,", "\"maintenance, Released, =1+1<script>\""]);
    run(&cluster, "report -o html").says(0, &["<svg", "=1+1&#60;script&#62;"]);
    run(&cluster, "history").says(0, &["kept for 90d"]);

    let metric = |start: &str| -> f64 {
        let (text, start) =
            (scrape(&cluster.sandbox, "sickbay-controller", "/metrics"), format!("sickbay_controller_{start}"));
        text.lines()
            .filter(|line| line.starts_with(&start))
            .map(|it| it.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    };
    assert_eq!((metric("time_to_isolate_seconds_count"), number(&report, "/times/toIsolate/count")), (3.0, 3.0));
    // The metrics are sampled about once a second. One node is still held, so what they missed matters less and less.
    eventually("the metrics to agree with the report", || {
        let lost = 3_600.0 * number(&run(&cluster, "report -o json").json(), "/total/lostGPUHours/all");
        let counted = ["total", "by_cause", "by_rack", "by_model"].map(|it| metric(&format!("lost_gpu_seconds_{it}")));
        counted.iter().all(|seconds| (seconds / lost - 1.0).abs() < 0.2)
    });
}
