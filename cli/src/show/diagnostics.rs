//! The part of a bundle that the agent kept before each repair: versions, counters and the kernel's log.

use std::{collections::BTreeMap, path::Path};

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::evidence::{BugReport, BugReportState, Evidence};
use sickbay_core::fleet::Fleet;

use crate::{
    lookup::report,
    screen::{Screen, Tone, or_dash},
};

/// Oldest first, each with where it was found. The agent's report is the only place for a fault that opened no session.
fn records<'a>(fleet: &'a Fleet, node: &str) -> Vec<(String, &'a Evidence)> {
    let mut records = BTreeMap::<Timestamp, _>::new();
    let reported = report(fleet, node).and_then(|report| report.evidence.as_deref());
    records.extend(reported.map(|it| (it.taken_at, ("the agent's latest report".into(), it))));
    for session in fleet.sessions_on(node) {
        let kept = session.account().into_iter().flat_map(|account| &account.evidence);
        records.extend(kept.map(|it| (it.taken_at, (format!("Quarantine {}", session.name_any()), it))));
    }
    records.into_values().collect()
}

/// None if the agent kept nothing.
pub fn files(fleet: &Fleet, node: &str) -> Vec<(&'static str, String)> {
    let (mut readings, mut log) = (Screen::default(), Screen::default());
    let records = records(fleet, node);
    for (place, evidence) in &records {
        let title = format!("Taken at {:.0} in boot {}, and kept by {place}", evidence.taken_at, evidence.boot_id);
        readings.heading(&title);
        show(&mut readings, evidence);
        log.heading(&title);
        evidence.kernel_log.lines().for_each(|line| log.line(line));
    }
    readings.gap();
    how_to_fetch(fleet, node).iter().for_each(|line| readings.line(line));
    if records.is_empty() {
        Vec::new()
    } else {
        vec![("diagnostics.txt", readings.plain()), ("kernel-log.txt", log.plain())]
    }
}

fn show(screen: &mut Screen, evidence: &Evidence) {
    let row = |(name, value): (&str, String)| (Tone::Plain, vec![name.into(), or_dash(value)]);
    let host = [
        ("Faults", evidence.faults.join(", ")),
        ("Kernel", evidence.kernel_version.clone()),
        ("Driver", evidence.driver_version.clone()),
    ];
    let bug_report = evidence.bug_report.iter().map(|it| ("Bug report", describe(it)));
    screen.table("  ", "", host.into_iter().chain(bug_report).map(row));
    for device in &evidence.devices {
        screen.line(format!("  Device {}", device.pci));
        let names = [
            ("Product", &device.product),
            ("Serial", &device.serial),
            ("UUID", &device.uuid),
            ("VBIOS", &device.vbios),
        ];
        let read_at = device.read_at.map(|time| {
            let is_earlier = time < evidence.taken_at;
            (
                "NVML read at",
                format!("{time:.0}{}", if is_earlier { ", the last time that it answered in full" } else { "" }),
            )
        });
        let counters = device.counters.iter().map(|(name, count)| (name.as_str(), count.to_string()));
        let rows = names.into_iter().map(|(name, value)| (name, value.clone())).chain(read_at).chain(counters);
        screen.table("    ", "", rows.map(row));
    }
}

fn describe(BugReport { state, path, bytes, message }: &BugReport) -> String {
    match state {
        BugReportState::Complete => format!("{path} on the node, {bytes} bytes"),
        BugReportState::CutShort => format!("{path} on the node, {bytes} bytes, cut short: {message}"),
        BugReportState::Running => format!("{path} on the node; it was still being written"),
        BugReportState::Failed | BugReportState::Unknown => format!("none: {message}"),
    }
}

/// For the latest bug report. The agent chose its path and a person will paste the command, so a path that a shell could
/// take for more than one word gets none.
pub fn how_to_fetch(fleet: &Fleet, node: &str) -> Vec<String> {
    let is_plain =
        |path: &str| path.starts_with('/') && path.chars().all(|it| it.is_ascii_alphanumeric() || "/._-".contains(it));
    let reports = records(fleet, node).into_iter().filter_map(|(_, evidence)| evidence.bug_report.as_ref());
    let Some(BugReport { path, .. }) = reports.rev().find(|report| is_plain(&report.path)) else { return Vec::new() };
    let (namespace, suffix) = (&fleet.settings.namespace, Path::new(path).extension().is_some_and(|it| it == "gz"));
    let file = format!("{node}-nvidia-bug-report.log{}", if suffix { ".gz" } else { "" });
    let selectors = format!("-l app.kubernetes.io/name=sickbay-agent --field-selector spec.nodeName={node}");
    vec![
        format!("The output of nvidia-bug-report.sh stays on the node, in {path}. With the chart, fetch it by:"),
        format!(
            "  kubectl -n {namespace} exec $(kubectl -n {namespace} get pod {selectors} -o name) -- cat {path} > {file}"
        ),
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use sickbay_core::fleet::Input;

    use super::*;
    use crate::show::tests::fill;

    #[test]
    fn an_agents_text_reaches_neither_a_shell_nor_a_terminal() {
        let with_path = |path: &str| {
            let evidence = json!({"kernelLog": "a\x1b[2J", "bugReport": {"state": "Complete", "path": path}});
            let mut fleet = Fleet::default();
            fill(&mut fleet, &json!([{"metadata": {"name": "n"}}]), Input::Node);
            fill(
                &mut fleet,
                &json!([{"metadata": {"name": "n"}, "spec": {}, "status": {"evidence": evidence}}]),
                Input::Health,
            );
            assert!(files(&fleet, "n")[1].1.ends_with("a\\u{1b}[2J\n"));
            how_to_fetch(&fleet, "n").pop()
        };
        assert!(with_path("/var/a.log.gz").unwrap().ends_with("-- cat /var/a.log.gz > n-nvidia-bug-report.log.gz"));
        assert_eq!(["/a; id", "/$(id)", "--help", ""].map(with_path), [None, None, None, None]);
    }
}
