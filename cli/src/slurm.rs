//! `sickbay status --slurm`: a Slurm fleet, from the reasons that its agents have written.

use std::{cmp::Reverse, path::Path, process::ExitCode};

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use serde_json::json;
use sickbay_api::{Amount, Period};
use sickbay_detect::{Config, Slurm};
use sickbay_runtime::now;
use sickbay_slurm::{Node, Owner, Phase};

use crate::{
    screen::{Layout, Screen, Tone, between, count},
    show::Page,
};

/// Jobs and tests can be long, but a node that has waited this long is worth a look.
const LONG_WAIT: Period = Period::hours(24);
/// For the phases that an agent leaves within moments, or within a reboot.
const SHORT_WAIT: Period = Period::hours(1);

pub fn status(config: Option<&Path>, layout: Layout) -> anyhow::Result<ExitCode> {
    let limits = |path: &Path| {
        Config::load(Some(path))?.slurm.with_context(|| format!("{} has no slurm section", path.display()))
    };
    let limits = config.map(limits).transpose()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let nodes = runtime.block_on(sickbay_slurm::nodes()).map_err(|error| anyhow!(error))?;
    page(&nodes, limits.as_ref(), now(), layout == Layout::Wide).print(layout)
}

/// A node that Sickbay has out of service.
struct Patient<'a> {
    node: &'a Node,
    phase: Phase,
    detail: &'a str,
    /// Why it needs a person, if it does.
    call: Option<&'static str>,
}

fn call(node: &Node, phase: Phase, now: Timestamp) -> Option<&'static str> {
    let has_waited = |wait: Period| node.since.is_some_and(|since| wait.after(since) < now);
    match phase {
        Phase::Held => Some("it is held"),
        Phase::NeedsReboot | Phase::Drained => Some("nothing will reboot it"),
        Phase::Draining | Phase::Waiting | Phase::Testing => has_waited(LONG_WAIT).then_some("it has waited for a day"),
        Phase::Rebooting => has_waited(SHORT_WAIT).then_some("it has not come back"),
        Phase::Claiming | Phase::Reserving | Phase::Retrying => has_waited(SHORT_WAIT).then_some("no agent answers"),
    }
}

fn page(nodes: &[Node], limits: Option<&Slurm>, now: Timestamp, is_wide: bool) -> Page {
    let patient = |node| match Node::owner(node) {
        Owner::Sickbay(phase, detail) => Some(Patient { node, phase, detail, call: call(node, phase, now) }),
        Owner::Nobody | Owner::SomeoneElse => None,
    };
    let mut ours: Vec<_> = nodes.iter().filter_map(patient).collect();
    ours.sort_by_key(|it| Reverse(it.call.is_some()));
    let others: Vec<_> = nodes.iter().filter(|node| node.is_out() && node.phase().is_none()).collect();
    let in_service = nodes.len() - ours.len() - others.len();
    let rebooting = ours.iter().filter(|it| it.phase.is_disrupted()).count();
    let most = |limit: fn(&Slurm) -> Amount| limits.map(|it| limit(it).of(nodes.len()));
    let (max_out, max_rebooting) = (most(|it| it.max_out), most(|it| it.max_rebooting));
    // A node that found no room has written nothing to Slurm, so this is the only sign of it here.
    let is_full = max_out.map(|most| ours.len() >= most);
    let calls = ours.iter().filter(|it| it.call.is_some()).count();

    let mut screen = Screen::default();
    let used = |used: usize, most: Option<usize>| most.map_or(used.to_string(), |most| format!("{used} of {most}"));
    screen.line(format!(
        "{}: {in_service} in service, {} out for Sickbay ({} rebooting or testing), {} out for other reasons",
        count(nodes.len(), "node"),
        used(ours.len(), max_out),
        used(rebooting, max_rebooting),
        others.len()
    ));
    if is_full == Some(true) {
        screen.say(Tone::Bad, "maxOut is used up, so a node that turns faulty stays in service.");
    }
    let age = |node: &Node| node.since.map_or("-".into(), |since| between(since, now));
    if !ours.is_empty() {
        screen.heading(format!("Out for Sickbay: {calls} for a person"));
        let row = |Patient { node, phase, detail, call }: &Patient<'_>| {
            let cells = [&node.name, phase.name(), &age(node), &node.state, call.unwrap_or("-"), detail];
            (if call.is_some() { Tone::Bad } else { Tone::Plain }, cells.map(String::from).to_vec())
        };
        screen.list("NODE,PHASE,FOR,STATE,NEEDS A PERSON,WHY", ours.iter().map(row), is_wide);
    }
    if !others.is_empty() {
        screen.heading("Out for other reasons");
        let row = |it: &&Node| (Tone::Plain, vec![it.name.clone(), age(it), it.state.clone(), it.reason.clone()]);
        screen.list("NODE,FOR,STATE,REASON", others.iter().map(row), is_wide);
    }

    let ours_as_data = ours.iter().map(|Patient { node, phase, detail, call }| {
        json!({
            "node": node.name, "phase": phase.name(), "state": node.state, "since": node.since, "detail": detail,
            "needsPerson": call.is_some(), "why": call,
        })
    });
    let others_as_data =
        others.iter().map(|it| json!({"node": it.name, "state": it.state, "since": it.since, "reason": it.reason}));
    let needs_person = calls > 0 || is_full == Some(true);
    let data = json!({
        "nodes": nodes.len(), "inService": in_service, "rebooting": rebooting, "maxOut": max_out,
        "maxRebooting": max_rebooting, "limitReached": is_full, "needsPerson": needs_person,
        "out": ours_as_data.collect::<Vec<_>>(), "outForOthers": others_as_data.collect::<Vec<_>>(),
    });
    Page { screen, data, needs_person }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::constant(100_000, 0);

    fn shown(sinfo: &str, config: &str) -> Page {
        page(&sickbay_slurm::parse(sinfo), Config::parse(config).unwrap().slurm.as_ref(), NOW, false)
    }

    #[test]
    fn those_that_need_a_person_come_first_and_a_reason_stays_text() {
        let sinfo = "a|allocated|Unknown|none\n\
            b|mixed+drain|99000|sickbay (draining): Xid 79\n\
            c|down+drain+reboot_issued|99940|sickbay (rebooting): attempt 1 of 3: Xid 79 : reboot issued\n\
            d|idle+drain|90000|sickbay (held): a part must be replaced: Xid 64\n\
            e|idle+drain|10|firmware\x1b[2J\n";
        let page = shown(sinfo, "slurm: {maxOut: 4}");
        let expected = "\
5 nodes: 1 in service, 3 of 4 out for Sickbay (1 of 1 rebooting or testing), 1 out for other reasons

Out for Sickbay: 1 for a person
NODE  PHASE      FOR     STATE                     NEEDS A PERSON  WHY
d     held       2h46m   idle+drain                it is held      a part must be replaced: Xid 64
b     draining   16m40s  mixed+drain               -               Xid 79
c     rebooting  1m      down+drain+reboot_issued  -               attempt 1 of 3: Xid 79 : reboot issued

Out for other reasons
NODE  FOR   STATE       REASON
e     1d3h  idle+drain  firmware\\u{1b}[2J
";
        assert_eq!(page.screen.plain(), expected);
        assert_eq!((&page.data["out"][0]["node"], &page.data["limitReached"]), (&json!("d"), &json!(false)));
    }

    #[test]
    fn a_person_is_needed_for_a_hold_a_reboot_a_long_wait_or_a_full_limit() {
        for (since, reason, config, is_needed) in [
            (1, "firmware", "", false),
            (99_999, "sickbay (held): x", "", true),
            (99_999, "sickbay (needs reboot): x", "", true),
            (99_999, "sickbay: x", "", true),
            (90_000, "sickbay (draining): x", "", false),
            (1, "sickbay (draining): x", "", true),
            (99_000, "sickbay (rebooting): x", "", false),
            (90_000, "sickbay (rebooting): x", "", true),
            (90_000, "sickbay retry", "", true),
            (99_999, "sickbay (testing): x", "slurm: {maxOut: 2}", false),
            (99_999, "sickbay (testing): x", "slurm: {maxOut: 1}", true),
        ] {
            assert_eq!(shown(&format!("a|idle+drain|{since}|{reason}"), config).needs_person, is_needed, "{reason}");
        }
    }
}
