//! The dashboard's totals, worked out by promtool from ten hours of made-up series.

use serde_json::{Value, json};
use sickbay_tests::{
    read,
    sandbox::Sandbox,
    tools::{output, prometheus_program},
};

/// A panel's title, the number of its query, and the labels and value of each result.
type Expected = (&'static str, usize, &'static [(&'static str, f64)]);

/// Over ten hours, 1,000 GPUs have 8 of them out for a fault and 2 for planned work. Half-way, the other controller
/// takes over. Sixty faults take between 1 and 2 s to isolate, and between 10 and 20 minutes to repair.
fn series() -> Vec<Value> {
    let counters = [
        ("gpu_seconds_total", "", 1_000.0 * 60.0),
        ("lost_gpu_seconds_total", r#"kind="fault",activity="Person""#, 8.0 * 60.0),
        ("lost_gpu_seconds_total", r#"kind="planned",activity="Work""#, 2.0 * 60.0),
        ("lost_gpu_seconds_by_cause_total", r#"cause="Xid_79""#, 8.0 * 60.0),
        ("lost_gpu_seconds_by_rack_total", r#"rack="r1""#, 10.0 * 60.0),
        ("lost_gpu_seconds_by_model_total", r#"model="H100""#, 10.0 * 60.0),
        ("faulty_in_service_gpu_seconds_total", "", 60.0),
        ("time_to_isolate_seconds_bucket", r#"le="1""#, 0.0),
        ("time_to_isolate_seconds_bucket", r#"le="2""#, 0.1),
        ("time_to_isolate_seconds_bucket", r#"le="+Inf""#, 0.1),
        ("time_to_repair_seconds_bucket", r#"le="600""#, 0.0),
        ("time_to_repair_seconds_bucket", r#"le="1200""#, 0.1),
        ("time_to_repair_seconds_bucket", r#"le="+Inf""#, 0.1),
    ];
    let of_both = |(name, labels, step): (&str, &str, f64)| {
        let values = [format!("0+{step}x300 {}+0x299", step * 300.0), format!("0+0x299 0+{step}x300")];
        let series =
            |pod: usize, policy| format!(r#"sickbay_controller_{name}{{pod="{pod}",policy="{policy}",{labels}}}"#);
        [(0, "gpu"), (1, "gpu"), (0, "other")]
            .map(|(pod, policy)| json!({"series": series(pod, policy), "values": values[pod]}))
    };
    counters.into_iter().flat_map(of_both).collect()
}

#[test]
fn the_totals_add_up_across_a_fail_over_and_leave_other_policies_out() {
    let dashboard: Value = serde_json::from_str(&read("deploy/dashboard.json")).unwrap();
    let expected: [Expected; 11] = [
        ("Availability", 0, &[("", 0.99)]),
        ("GPU-hours lost", 0, &[(r#"kind="fault""#, 80.0), (r#"kind="planned""#, 20.0)]),
        ("GPU-hours faulty in service", 0, &[("", 10.0)]),
        ("Time to isolate", 0, &[("", 1.5)]),
        ("Time to isolate", 1, &[("", 1.9)]),
        ("Time to repair", 0, &[("", 900.0)]),
        ("Time to repair", 1, &[("", 1_140.0)]),
        ("GPU-hours lost at work and waiting", 0, &[(r#"activity="Person""#, 80.0), (r#"activity="Work""#, 20.0)]),
        ("GPU-hours lost by cause", 0, &[(r#"cause="Xid_79""#, 80.0)]),
        ("GPU-hours lost by rack", 0, &[(r#"rack="r1""#, 100.0)]),
        ("GPU-hours lost by GPU model", 0, &[(r#"model="H100""#, 100.0)]),
    ];
    let checks = expected.map(|(title, target, samples)| {
        let panel = dashboard["panels"].as_array().unwrap().iter().find(|panel| panel["title"] == title).unwrap();
        let query = panel["targets"][target]["expr"].as_str().unwrap().replace("$policy", "gpu").replace("$__range", "10h");
        // In hundredths, since promtool compares exactly.
        let sample = |(labels, value): &(&str, f64)| json!({"labels": format!("{{{labels}}}"), "value": (value * 100.0).round()});
        json!({"expr": format!("round(100 * ({query}))"), "eval_time": "10h", "exp_samples": samples.iter().map(sample).collect::<Value>()})
    });
    let sandbox = Sandbox::create();
    let test = json!({"tests": [{"interval": "1m", "input_series": series(), "promql_expr_test": checks}]});
    let said =
        output(prometheus_program("promtool").args(["test", "rules", &sandbox.write("test.json", test.to_string())]));
    assert!(said.contains("SUCCESS"), "{said}");
}
