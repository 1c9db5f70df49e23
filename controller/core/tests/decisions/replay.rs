//! Replays a trace of real outages through the decisions, to see what `repair.relapses` would have gained and cost.
//! `scripts/replay-trace` runs it, and docs/relapses.md has the method and the results.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::json;
use sickbay_api::Quarantine;
use sickbay_core::{
    fleet::{Subject, groups},
    reason::Reason,
};

use crate::bench::Bench;

const DAY: f64 = 86_400.0;
/// The end of each outage is taken to be a reboot and its tests, which hold a slot of `maxDisrupted`.
const REBOOT: Duration = Duration::from_mins(30);
const BRAKES: [&str; 4] = ["QuarantineLimit", "DisruptionLimit", "Storm", "TooManyRepairs"];

#[derive(Deserialize)]
struct Record {
    node_id: String,
    /// In days.
    event_time: f64,
    event_type: String,
    fault_type: FaultType,
}

#[derive(Deserialize)]
struct FaultType {
    #[serde(rename = "Class")]
    class: String,
}

/// A time in which a node had at least one fault, in days.
#[derive(Clone)]
struct Outage {
    node: String,
    cause: String,
    start: f64,
    end: f64,
}

fn outages(trace: &str) -> Result<Vec<Outage>, serde_json::Error> {
    let mut records: Vec<Record> = serde_json::from_str(trace.trim_start_matches('\u{feff}'))?;
    records.sort_by(|one, other| one.event_time.total_cmp(&other.event_time));
    let last_day = records.last().map_or(0.0, |record| record.event_time);
    let (mut all, mut open, mut names) = (Vec::<Outage>::new(), BTreeMap::new(), BTreeMap::new());
    for Record { node_id, event_time, event_type, fault_type } in records {
        let count = names.len();
        let node = format!("node-{}", names.entry(node_id).or_insert(count));
        let (index, faults) = open.entry(node.clone()).or_insert((0, 0));
        if event_type == "fault_start" {
            if *faults == 0 {
                *index = all.len();
                all.push(Outage { node, cause: fault_type.class, start: event_time, end: last_day });
            }
            *faults += 1;
        } else if *faults > 0 {
            *faults -= 1;
            all[*index].end = if *faults == 0 { event_time } else { last_day };
        }
    }
    Ok(all)
}

#[derive(Debug, Default, PartialEq)]
struct Tally {
    holds: usize,
    /// Outages that began while their node was held.
    avoided: usize,
    /// Days in which a held node would have been in service.
    days_lost: f64,
    most_out: usize,
    /// By reason: the sessions that waited for it.
    braked: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Happening {
    /// The node's outage has only its reboot left.
    RebootIsDue(String),
    HasRebooted(String),
    Fault(usize),
}

struct Replay<'o> {
    bench: Bench,
    outages: &'o [Outage],
    first_day: Timestamp,
    hold_days: f64,
    agenda: BTreeSet<(Timestamp, Happening)>,
    /// By node that is out: when its reboot is due.
    out: BTreeMap<String, Timestamp>,
    rebooting: BTreeSet<String>,
    /// By node: the days on which each of its holds began and ended.
    holds: BTreeMap<String, Vec<(f64, f64)>>,
    tally: Tally,
}

/// A held node stays out for `hold_days`, or until its outage ends if that is later. The hold cures nothing.
fn replay(outages: &[Outage], nodes: usize, relapses: &str, hold_days: f64) -> Tally {
    // A step that waits for approval keeps the node isolated with no slot, as the wait for a technician does.
    let repair = format!("{{steps: [{{action: Reboot, needsApproval: true, timeout: 1h}}], relapses: {relapses}}}");
    let mut bench = Bench::new("{}");
    bench.add_quiet_nodes((0..nodes).map(|index| format!("node-{index}")));
    bench.policy(&format!("{{limits: null, repair: {repair}}}"));
    let (first_day, agenda, out, rebooting, holds, tally) =
        (bench.now, [].into(), [].into(), [].into(), [].into(), Tally::default());
    let mut replay = Replay { bench, outages, first_day, hold_days, agenda, out, rebooting, holds, tally };
    replay.agenda =
        outages.iter().enumerate().map(|(index, it)| (replay.time(it.start), Happening::Fault(index))).collect();
    while let Some((time, happening)) = replay.agenda.pop_first() {
        replay.bench.now = replay.bench.now.max(time);
        replay.take(happening);
        replay.settle();
    }
    replay.finish()
}

impl Replay<'_> {
    fn time(&self, day: f64) -> Timestamp {
        self.first_day + SignedDuration::from_secs_f64(day * DAY)
    }

    fn reboot_by(&mut self, node: &str, day: f64) {
        let due = (self.time(day) - REBOOT).max(self.bench.now);
        self.out.entry(node.into()).and_modify(|earlier| *earlier = due.max(*earlier)).or_insert(due);
        self.agenda.insert((due, Happening::RebootIsDue(node.into())));
    }

    fn take(&mut self, happening: Happening) {
        match happening {
            Happening::Fault(index) => {
                let Outage { node, cause, start, end } = self.outages[index].clone();
                let is_held = self.holds.get(&node).into_iter().flatten().any(|(_, until)| start < *until);
                self.tally.avoided += usize::from(is_held);
                if is_held || self.out.contains_key(&node) {
                    return self.reboot_by(&node, end);
                }
                // The agent would have dropped the faults of earlier boots.
                self.bench.report(&node, json!({"faults": []}));
                self.bench.fault(&node, &json!({"kind": "site", "code": null, "reason": cause}).to_string());
                self.bench.settle_node(&node);
                let mut until = end;
                if self.bench.state(&node) == "Held/Relapsing" {
                    until = end.max(start + self.hold_days);
                    self.holds.entry(node.clone()).or_default().push((start, until));
                }
                self.reboot_by(&node, until);
            }
            Happening::RebootIsDue(_) => {}
            Happening::HasRebooted(node) => {
                self.rebooting.remove(&node);
                self.bench.report_reboot(&node, json!({}));
                self.bench.settle_node(&node);
                self.bench.report(&node, json!({}));
                self.bench.settle_node(&node);
                assert_eq!(self.bench.state(&node), "Closed/Validated");
                self.out.remove(&node);
            }
        }
    }

    /// Lets the open sessions go on, and plays the person who approves a reboot that is due.
    fn settle(&mut self) {
        for (node, due) in self.out.clone() {
            let waits_for_us =
                |it: &Arc<Quarantine>| matches!(Reason::of(it), Reason::AwaitingApproval(_) | Reason::Relapsing);
            if self.rebooting.contains(&node)
                || (due > self.bench.now && self.bench.fleet.sessions_on(&node).any(waits_for_us))
            {
                continue;
            }
            self.bench.settle_node(&node);
            for _ in 0..2 {
                let status = self.bench.session(&node).unwrap();
                if BRAKES.contains(&status.reason.as_str()) {
                    let sessions = self.tally.braked.entry(status.reason.clone()).or_default();
                    sessions.insert(status.session_uid.clone());
                }
                let request = match status.reason.as_str() {
                    "Relapsing" | "TooManyRepairs" => json!({"retry": true}),
                    "AwaitingApproval" => json!({"approve": "Reboot"}),
                    _ => break,
                };
                if due <= self.bench.now {
                    self.bench.report(&node, json!({}));
                    self.bench.patch_session(&node, json!({"spec": request}));
                    self.bench.settle_node(&node);
                }
            }
            let state = self.bench.state(&node);
            if state == "Repairing/Reboot" && self.rebooting.insert(node.clone()) {
                self.bench.report_taken_order(&node);
                let back_at = (due + REBOOT).max(self.bench.now + Duration::from_mins(1));
                self.agenda.insert((back_at, Happening::HasRebooted(node)));
            } else if let Some(reason) = BRAKES.iter().find(|reason| state.ends_with(**reason)) {
                let session = self.bench.session(&node).unwrap().session_uid;
                self.tally.braked.entry(reason.to_string()).or_default().insert(session);
                if *reason == "Storm" {
                    self.agenda.insert((self.bench.now + REBOOT, Happening::RebootIsDue(node)));
                }
            }
        }
        self.tally.most_out = self.tally.most_out.max(self.out.len());
    }

    fn finish(mut self) -> Tally {
        assert_eq!(self.out, BTreeMap::new(), "every session must have ended");
        let last_day = self.outages.iter().map(|outage| outage.end).fold(0.0, f64::max);
        for (node, holds) in &self.holds {
            for (from, until) in holds.iter().map(|(from, until)| (*from, until.min(last_day))) {
                let own = self.outages.iter().filter(|outage| outage.node == *node);
                let out_anyway: f64 = own.map(|it| (it.end.min(until) - it.start.max(from)).max(0.0)).sum();
                self.tally.days_lost += until - from - out_anyway;
                self.tally.holds += 1;
            }
        }
        self.tally
    }
}

impl Bench {
    /// Takes the decisions of one node and its requests. Those of a whole fleet would take too long.
    fn settle_node(&mut self, node: &str) {
        loop {
            let requests = self.fleet.requests.group(&groups::on_node(node));
            let subjects = requests.filter_map(|request| request.metadata.name.clone()).map(Subject::Request);
            let subjects: Vec<_> = subjects.chain([Subject::Node(node.into())]).collect();
            if subjects.iter().filter(|subject| self.step(subject)).count() == 0 {
                return;
            }
        }
    }

    fn add_quiet_nodes(&mut self, names: impl Iterator<Item = String>) {
        for name in names {
            self.add_node(&name, "{}", |bench| bench.settle_node(&name));
        }
    }

    fn report_taken_order(&mut self, node: &str) {
        let health = self.health(node);
        let order =
            json!({"id": health["spec"]["order"]["id"], "bootID": health["status"]["bootID"], "state": "Started"});
        self.report(node, json!({"order": order}));
    }
}

#[test]
fn a_replay_counts_the_outages_within_a_hold_and_the_healthy_days_that_it_costs() {
    let record = |node: &str, day: f64, kind: &str| json!({"node_id": node, "event_time": day, "event_type": kind, "fault_type": {"Class": "GPU"}});
    let spans = [("x", 0.0, 1.0), ("x", 2.0, 3.0), ("x", 4.0, 5.0), ("x", 4.2, 4.4), ("x", 6.0, 6.5), ("y", 6.0, 20.0)];
    let trace = spans.map(|(node, start, end)| [record(node, start, "fault_start"), record(node, end, "fault_end")]);
    let outages = outages(&json!(trace.concat()).to_string()).unwrap();
    assert_eq!(outages.len(), 5);
    let tally = replay(&outages, 20, "{count: 3, within: 7d}", 7.0);
    assert_eq!(tally, Tally { holds: 1, avoided: 1, days_lost: 5.5, most_out: 2, braked: BTreeMap::new() });
    let tally = replay(&outages, 2, "null", 7.0);
    assert_eq!((tally.holds, tally.braked.keys().collect::<Vec<_>>()), (0, vec![&"QuarantineLimit".into()]));
}

#[test]
#[ignore = "needs a trace; see scripts/replay-trace"]
fn replay_the_given_trace() {
    let [path, nodes] = ["SICKBAY_TRACE", "SICKBAY_TRACE_NODES"].map(|name| std::env::var(name).unwrap());
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {path}: {error}"));
    let outages = outages(&text).unwrap_or_else(|error| panic!("{path} is not a trace of faults: {error}"));
    let named = outages.iter().map(|outage| &outage.node).collect::<BTreeSet<_>>().len();
    let nodes = nodes.parse::<usize>().unwrap().max(named);
    println!("{} outages on {named} of {nodes} nodes\n", outages.len());
    println!(
        "| `relapses` | Hold | Holds | Outages avoided | Healthy node-days lost | Days for each avoided | Most out | Sessions that waited |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let settings = [(2, 1), (2, 7), (3, 1), (3, 7), (3, 30), (4, 7), (5, 30)]
        .map(|(count, days)| format!("{{count: {count}, within: {days}d}}"));
    let runs = settings.iter().flat_map(|setting| [2.0, 7.0].map(|days| (setting.as_str(), days)));
    for (relapses, days) in [("null", 0.0)].into_iter().chain(runs) {
        let Tally { holds, avoided, days_lost, most_out, braked } = replay(&outages, nodes, relapses, days);
        let braked: Vec<_> = braked.iter().map(|(reason, sessions)| format!("{} {reason}", sessions.len())).collect();
        let price = days_lost / f64::from(u32::try_from(avoided.max(1)).unwrap());
        println!(
            "| `{relapses}` | {days}d | {holds} | {avoided} | {days_lost:.0} | {price:.1} | {most_out} | {} |",
            braked.join(", ")
        );
    }
}
