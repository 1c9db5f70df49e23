//! A Node condition for each family with a fatal fault, for whoever reads Nodes. Sickbay's own sessions never do.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;
use serde_json::{Value, json};
use sickbay_api::{Fault, FaultKind, keys::NODE_CONDITION_PREFIX};

use crate::{
    effect::{Call, DONE, Flow},
    fleet::World,
    objects::NodeView,
    reason::quoted,
};

pub fn decide(world: &World, node: &NodeView) -> Flow {
    let health = world.fleet.health_of(node).filter(|_| !world.fleet.settings.uninstalling);
    let faults = health.and_then(|health| health.status.as_ref()).map_or(&[][..], |report| &report.faults);
    let changes = changes(node, faults);
    if !changes.is_empty() {
        // A call, so that a refusal delays nothing else on this node.
        let patch = json!({"metadata": {"uid": node.metadata.uid}, "status": {"conditions": changes}});
        let _ = world.ask(Call::PatchNodeStatus { node: node.name().into(), patch })?;
    }
    DONE
}

fn family(kind: FaultKind) -> &'static str {
    match kind {
        FaultKind::Xid | FaultKind::Sxid | FaultKind::GpuLost | FaultKind::Driver | FaultKind::Amdgpu => "GPU",
        FaultKind::Memory => "Memory",
        FaultKind::Cpu => "CPU",
        FaultKind::Pcie => "PCIe",
        FaultKind::Nic => "Network",
        FaultKind::Disk => "Disk",
        FaultKind::Kernel | FaultKind::Reboot => "Kernel",
        FaultKind::Power => "Power",
        FaultKind::Cooling => "Cooling",
        FaultKind::Site | FaultKind::Board | FaultKind::Maintenance | FaultKind::Unknown => "Other",
    }
}

/// Entries of a strategic merge patch, which leaves other writers' conditions alone.
fn changes(node: &NodeView, faults: &[Fault]) -> Vec<Value> {
    let mut standing: Vec<_> = faults.iter().filter(|fault| fault.is_active() && fault.finding.fatal).collect();
    // The gravest and then the oldest comes last, and so speaks for its family.
    standing.sort_by_key(|fault| (fault.finding.action, Reverse(fault.first_seen)));
    let kind_of = |fault: &Fault| format!("{NODE_CONDITION_PREFIX}{}Fault", family(fault.finding.kind));
    let wanted: BTreeMap<_, _> = standing.into_iter().map(|fault| (kind_of(fault), fault)).collect();
    let present = &node.status.conditions;
    let set = wanted.iter().filter_map(|(kind, fault)| {
        let name = fault.finding.xid_name().unwrap_or_else(|| fault.finding.reason.clone());
        let reason: String = name.chars().filter(char::is_ascii_alphanumeric).take(64).collect();
        let since = Timestamp::from_second(fault.first_seen.as_second()).ok();
        let is_shown = present
            .iter()
            .any(|it| (&*it.kind, &*it.status, &*it.reason, it.last_transition_time) == (kind, "True", &reason, since));
        let message = quoted(&fault.finding.to_string());
        let condition = json!({
            "type": kind, "status": "True", "reason": reason, "message": message,
            "lastTransitionTime": since, "lastHeartbeatTime": since,
        });
        (!is_shown).then_some(condition)
    });
    let is_ours = |kind: &str| kind.starts_with(NODE_CONDITION_PREFIX) && kind.ends_with("Fault");
    let stale = present.iter().filter(|it| is_ours(&it.kind) && !wanted.contains_key(it.kind.as_str()));
    set.chain(stale.map(|it| json!({"type": it.kind.as_str(), "$patch": "delete"}))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(changes: Value) -> Fault {
        let time = "2030-01-01T00:00:00.5Z";
        let mut fault = json!({
            "sequence": 1, "bootID": "b", "source": "s", "kind": "xid", "code": 79, "fatal": true, "action": "Reboot",
            "clears": "Reboot", "count": 1, "firstSeen": time, "lastSeen": time,
        });
        changes.as_object().unwrap().iter().for_each(|(key, value)| fault[key] = value.clone());
        serde_json::from_value(fault).unwrap()
    }

    fn node_with(conditions: &[Value]) -> NodeView {
        serde_json::from_value(json!({"status": {"conditions": conditions}})).unwrap()
    }

    #[test]
    fn the_gravest_fault_speaks_for_its_family_and_is_written_once() {
        let faults = [
            fault(json!({"code": 64, "action": "Replace"})),
            fault(json!({})),
            fault(json!({"kind": "nic", "code": 7, "reason": "Port\nDown"})),
            fault(json!({"kind": "disk", "fatal": false})),
            fault(json!({"kind": "cpu", "clearedAt": "2030-01-02T00:00:00Z"})),
        ];
        let written = changes(&node_with(&[]), &faults);
        let brief: Vec<_> =
            written.iter().map(|it| format!("{} {}", it["type"], it["reason"]).replace('"', "")).collect();
        assert_eq!(brief, ["SickbayGPUFault Xid64", "SickbayNetworkFault PortDown"]);
        assert!(changes(&node_with(&written), &faults).is_empty());
    }

    #[test]
    fn a_condition_names_the_fault_that_remains_when_a_graver_one_clears() {
        let mut faults = [fault(json!({"code": 64, "action": "Replace"})), fault(json!({}))];
        let node = node_with(&changes(&node_with(&[]), &faults));
        faults[0].cleared_at = Some(faults[0].last_seen);
        assert_eq!(changes(&node, &faults)[0]["reason"], "Xid79");
    }

    #[test]
    fn only_our_own_conditions_are_removed() {
        let node = node_with(&["Ready", "GPUFault", "SickbayGPUFault"].map(|it| json!({"type": it, "status": "True"})));
        assert_eq!(changes(&node, &[]), [json!({"type": "SickbayGPUFault", "$patch": "delete"})]);
    }
}
