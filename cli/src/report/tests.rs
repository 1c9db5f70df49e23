use insta::assert_snapshot;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sickbay_core::fleet::{Fleet, Input};

use super::{shape::Report, *};
use crate::show::tests::{fill, now};

const RACK: &str = "topology.kubernetes.io/rack";
const HOSTILE: &str = "=HYPERLINK(\"x\")</td><script>alert(1)</script>\x1b[2J";

fn ago(hours: i64) -> Timestamp {
    now() - SignedDuration::from_hours(hours)
}

fn labels(node: &str) -> Value {
    let model = if node.starts_with('a') { "H100" } else { "B200" };
    json!({RACK: node[..1], "nvidia.com/gpu.product": model, "nvidia.com/gpu.count": "8"})
}

/// Each stretch is how many hours ago it began, and its activity with `lone` or `planned` after it.
fn session(name: &str, cause: &str, stretches: &[(i64, &str)], ending: Option<(i64, &str)>) -> Value {
    let node = name.split('-').next().unwrap();
    let stretch = |(hours, words): &(i64, &str)| {
        let (lone, planned) = (words.contains("lone"), words.contains("planned"));
        json!({"since": ago(*hours), "activity": words.split(' ').next(), "loneGPU": lone, "planned": planned})
    };
    let record = json!({"gpus": 8, "knownSince": ago(2_000), "labels": labels(node)});
    let origin =
        (cause != "maintenance").then(|| json!({"policy": "p", "ruleSet": "r", "nodeUID": "u", "cause": cause}));
    json!({
        "metadata": {"name": name}, "spec": {"nodeName": node, "origin": origin},
        "status": {
            "phase": if ending.is_some() { "Closed" } else { "Held" }, "isolation": {},
            "closedAt": ending.map(|(hours, _)| ago(hours)), "outcome": ending.map(|(_, outcome)| outcome),
            "timeline": [{"time": ago(stretches[0].0), "phase": "Pending", "reason": "", "message": ""}],
            "devices": [{"kind": "gpu", "pci": "0000:3b:00.0", "serial": format!("165-{node}")}],
            "account": {"stretches": stretches.iter().map(stretch).collect::<Value>(), "node": record},
        },
    })
}

/// The nodes a1, a2, b1 and b2, with eight GPUs each.
fn fleet(sessions: Vec<Value>) -> Fleet {
    let (mut fleet, names) = (Fleet::default(), ["a1", "a2", "b1", "b2"]);
    fill(&mut fleet, &json!([{"metadata": {"name": "p"}, "spec": {}}]), Input::Policy);
    fill(
        &mut fleet,
        &json!(names.map(|name| json!({"metadata": {"name": name, "labels": labels(name)}}))),
        Input::Node,
    );
    let health = |name| json!({"metadata": {"name": name, "creationTimestamp": ago(2_000)}, "spec": {}});
    fill(&mut fleet, &json!(names.map(health)), Input::Health);
    fill(&mut fleet, &json!(sessions), Input::Session);
    fleet
}

fn question(since: i64, until: i64) -> Question {
    let range = Range { since: ago(since), until: ago(until) };
    Question { range, selector: None, unselected: BTreeSet::new(), rack_label: None }
}

fn report(sessions: Vec<Value>, since: i64, until: i64) -> Report {
    figures::report(&fleet(sessions), &question(since, until), now()).unwrap()
}

fn week() -> Report {
    let mut planned = session(
        "b1-firmware",
        "maintenance",
        &[(90, "InService planned"), (80, "Person planned")],
        Some((74, "Released")),
    );
    planned["spec"]["reason"] = HOSTILE.into();
    let sessions = vec![
        session("a1-1", "Xid 79", &[(171, "Work")], Some((166, "Recovered"))),
        session("a1-2", "Xid 79", &[(130, "InService"), (128, "Limit"), (125, "Work")], Some((124, "Recovered"))),
        session("a2-1", "Xid 48", &[(60, "Work lone"), (59, "Window lone"), (40, "Work")], Some((39, "Recovered"))),
        session("b2-1", HOSTILE, &[(11, "Work"), (10, "Person")], None),
        session("c1-1", "Xid 79", &[(100, "Work")], Some((96, "NodeDeleted"))),
        planned,
    ];
    report(sessions, 168, 0)
}

#[test]
fn a_week_in_each_format() {
    let report = week();
    // 16 + 32 + 28 + 88 + 32 for the faults and 48 planned, of four whole weeks and the deleted node's three days.
    assert_eq!((report.total.lost.faults, report.total.lost.planned), (196.0, 48.0));
    assert_eq!(report.total.possible, Some(8.0 * (4.0 * 168.0 + 72.0)));
    for rows in
        [&report.by_period, &report.by_cause, &report.by_rack, &report.by_model, &report.by_node, &report.by_session]
    {
        assert_eq!(rows.iter().map(|row| row.lost.all).sum::<f64>(), 244.0);
        assert_eq!(rows.iter().map(|row| row.faults + row.planned).sum::<usize>(), 6);
    }
    assert_snapshot!("table", tables::screen(&report, false).plain());
    assert_snapshot!("html", html::page(&report).split_once("</style>").unwrap().1);
    assert_snapshot!("csv", csv::text(&report).replace("\r\n", "\n"));
    assert_snapshot!(
        "json",
        format!("{:#}", json!(Report { by_period: Vec::new(), by_session: Vec::new(), ..report }))
    );
}

#[test]
fn the_page_holds_only_our_own_elements_and_refers_to_nothing() {
    let ours =
        "!DOCTYPE html head meta title style body h1 h2 p div span b section table tr th td svg g rect line text";
    for page in [html::page(&week()), html::page(&figures::report(&Fleet::default(), &question(1, 0), now()).unwrap())]
    {
        for tag in page.split('<').skip(1).map(|rest| rest.trim_start_matches('/').split([' ', '>']).next().unwrap()) {
            assert!(ours.split(' ').any(|own| own == tag), "<{tag}>");
        }
        assert!(["://", "src=", "href", "url(", "\x1b", "NaN"].iter().all(|text| !page.contains(text)), "{page}");
    }
    assert!(html::page(&week()).contains("&#60;script&#62;alert(1)"));
}

#[test]
fn a_session_is_clipped_to_the_range_and_repaired_only_in_the_range_that_it_ends_in() {
    let sessions = || vec![session("a1-1", "Xid 79", &[(30, "InService"), (28, "Work")], Some((10, "Recovered")))];
    let seen = |since, until| {
        let Report { total, times, outcomes, faulty_in_service, .. } = report(sessions(), since, until);
        (
            total.lost.all,
            faulty_in_service,
            times.to_isolate.median,
            times.downtime.median,
            outcomes.into_keys().collect::<String>(),
        )
    };
    assert_eq!(seen(29, 20), (64.0, 8.0, Some(7_200.0), None, "Open".into()));
    assert_eq!(seen(20, 0), (80.0, 0.0, None, Some(18.0 * 3_600.0), "Recovered".into()));
    assert_eq!(seen(9, 0), (0.0, 0.0, None, None, String::new()));
}

#[test]
fn overlapping_sessions_are_counted_once_and_for_the_graver() {
    let mut other_gpu = session("a1-4", "Xid 94", &[(3, "Work lone")], Some((1, "Recovered")));
    other_gpu["status"]["scope"] = json!({"extent": "Device", "gpu": {"pci": "0000:5e:00"}});
    let sessions = vec![
        session("a1-1", "maintenance", &[(20, "Person planned")], Some((10, "Released"))),
        session("a1-2", "Xid 79", &[(16, "InService"), (12, "Work")], Some((8, "Recovered"))),
        session("a1-3", "Xid 48", &[(9, "Work lone")], Some((2, "Recovered"))),
        other_gpu,
    ];
    let report = report(sessions, 24, 0);
    let lost: Vec<_> = report.by_cause.iter().map(|row| (row.name.as_str(), row.lost.all)).collect();
    assert_eq!(lost, [("maintenance", 64.0), ("Xid 79", 32.0), ("Xid 48", 6.0), ("Xid 94", 2.0)]);
    assert_eq!(report.faulty_in_service, 0.0, "the node was out for maintenance while its fault waited");
}

#[test]
fn an_outcome_of_a_later_release_is_a_repair_and_a_restored_session_is_nothing() {
    let mut restored = session("a2-1", "Xid 79", &[(9, "Work")], Some((1, "Released")));
    restored["status"]["reason"] = "Restored".into();
    let report = report(vec![session("a1-1", "Xid 79", &[(5, "Work")], Some((4, "Exchanged"))), restored], 24, 0);
    assert_eq!((report.total.lost.all, report.times.to_repair.count, report.total.faults), (8.0, 1, 1));
}

#[test]
fn a_session_of_release_0_1_counts_by_its_timeline() {
    let mut old = session("a1-1", "Xid 79", &[(10, "Work")], Some((1, "Recovered")));
    let moment = |(hours, phase, reason)| json!({"time": ago(hours), "phase": phase, "reason": reason, "message": ""});
    let moments = [
        (10, "Pending", "QuarantineLimit"),
        (9, "Held", "QuarantineLimit"),
        (7, "Waiting", "OutsideWindow"),
        (3, "Repairing", "Reboot"),
    ];
    (old["status"]["account"], old["status"]["timeline"]) = (Value::Null, json!(moments.map(moment)));
    let Report { total, faulty_in_service, .. } = report(vec![old], 24, 0);
    assert_eq!((faulty_in_service, total.lost.waiting_for_window, total.lost.work), (24.0, 32.0, 16.0));
}

#[test]
fn a_selector_judges_a_deleted_node_by_what_its_sessions_recorded() {
    let gone = |name| session(name, "Xid 79", &[(5, "Work")], Some((4, "NodeDeleted")));
    let mut unrecorded = gone("e1-1");
    unrecorded["status"]["account"]["node"] = Value::Null;
    let unselected = ["a1", "a2", "b1", "b2"].map(String::from).into();
    let question = Question { selector: format!("{RACK}=c").parse().ok(), unselected, ..question(24, 0) };
    let report =
        figures::report(&fleet(vec![gone("a1-1"), gone("c1-1"), gone("d1-1"), unrecorded]), &question, now()).unwrap();
    assert_eq!((report.nodes, report.by_node[0].name.as_str(), report.total.possible), (1, "c1", Some(160.0)));
    assert_eq!(report.notes, ["Left out, since they are deleted and their labels are not known: 1 node (e1)."]);
}

#[test]
fn a_range_that_exceeds_the_history_is_cut_and_says_so() {
    let with_history = |history: Value, since, until| {
        let mut fleet = fleet(Vec::new());
        fill(
            &mut fleet,
            &json!([{"metadata": {"name": "q"}, "spec": {}, "status": {"history": history}}]),
            Input::Policy,
        );
        figures::report(&fleet, &question(since, until), now())
            .map(|it| (it.range.since, it.exceeds_history, it.notes.concat()))
    };
    assert_eq!(with_history(json!({}), 720, 0).unwrap(), (ago(720), false, String::new()));
    assert_eq!(with_history(json!({"age": "60d"}), 1_000, 0).unwrap(), (ago(1_000), false, String::new()));
    for (history, start, words) in [
        (Value::Null, 720, "kept for 30d"),
        (json!({"age": "90d", "prunedBefore": ago(800)}), 800, "before the history was lengthened"),
        (json!({"age": "365d"}), 2_000, "saw none of these nodes"),
    ] {
        let (since, exceeds, notes) = with_history(history, 5_000, 0).unwrap();
        assert!(since == ago(start) && exceeds && notes.contains(words), "{notes}");
    }
    assert!(with_history(json!({}), 900, 800).unwrap_err().to_string().contains("ends before the history starts"));

    let many = || {
        (1..=20)
            .map(|it| session(&format!("a1-{it}"), "Xid 79", &[(2 * it, "Work")], Some((2 * it - 1, "Recovered"))))
            .collect()
    };
    assert!(report(many(), 100, 0).notes[0].contains("a node keeps only 20: 1 node (a1)"));
    assert!(!report(many(), 30, 0).exceeds_history);
}

#[test]
fn only_a_range_with_no_loss_is_wholly_available() {
    assert_eq!([1.0, 0.999_999_999_999, 0.9876].map(Some).map(tables::percent), ["100.000%", "99.999%", "98.760%"]);
}
