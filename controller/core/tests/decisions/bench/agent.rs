//! What a node's agent would report.

use serde_json::{Value, json};
use sickbay_core::fleet::Input;

use super::{Bench, merge, yaml};

impl Bench {
    /// The agent reports that the order in the spec has got this far.
    pub fn report_order(&mut self, node: &str, state: &str, mut changes: Value) {
        let health = self.health(node);
        let order = json!({"id": health["spec"]["order"]["id"], "bootID": health["status"]["bootID"], "state": state});
        changes["order"] = order;
        self.report(node, changes);
        self.run();
    }

    /// The agent has reset the GPUs, which clears their faults.
    pub fn finish_reset(&mut self, node: &str) {
        let mut faults = self.health(node)["status"]["faults"].take();
        faults.as_array_mut().unwrap().iter_mut().for_each(|fault| fault["clearedAt"] = json!(self.now));
        self.report_order(node, "Completed", json!({"faults": faults}));
    }

    /// The agent reports, having seen the present spec.
    pub fn report(&mut self, node: &str, changes: Value) {
        let mut health = self.health(node);
        let echo = json!({"status": {"observedGeneration": health["metadata"]["generation"], "reportedAt": self.now}});
        merge(&mut health, &echo);
        merge(&mut health["status"], &changes);
        self.put(Input::Health, health);
    }

    /// Adds a fatal Xid 79, with `changes` merged in.
    pub fn fault(&mut self, node: &str, changes: &str) {
        let report = self.health(node)["status"].take();
        let sequence = report["lastSequence"].as_u64().unwrap() + 1;
        let mut fault = json!({
            "sequence": sequence, "bootID": report["bootID"], "source": "kernel-log", "kind": "xid", "code": 79,
            "pci": "0000:3b:00", "fatal": true, "action": "Reboot", "clears": "Reboot", "count": 1,
            "firstSeen": self.now, "lastSeen": self.now, "occurrences": [self.now],
        });
        merge(&mut fault, &yaml(changes));
        let faults: Vec<_> = report["faults"].as_array().unwrap().iter().cloned().chain([fault]).collect();
        self.report(node, json!({"lastSequence": sequence, "faults": faults}));
    }

    /// The agent reports from a new boot, with `changes` merged in.
    pub fn reboot(&mut self, node: &str, changes: Value) {
        self.report_reboot(node, changes);
        self.run();
    }

    /// The controller does not get to act on it yet.
    pub fn report_reboot(&mut self, node: &str, changes: Value) {
        let mut faults = self.health(node)["status"]["faults"].take();
        faults.as_array_mut().unwrap().iter_mut().for_each(|fault| fault["clearedAt"] = json!(self.now));
        let mut report = json!({"bootID": format!("boot-{}", self.version), "faults": faults});
        merge(&mut report, &changes);
        self.report(node, report);
    }

    /// Reboots the node and answers the request for a report.
    pub fn recover(&mut self, node: &str) {
        self.reboot(node, json!({}));
        self.report(node, json!({}));
        self.run();
    }
}
