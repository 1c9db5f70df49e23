//! Puts a stored session back into a cluster whose controller is not running.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sickbay_tests::{cluster::sickbay, eventually, merge, read, yaml};

use crate::support::*;

const FOLDER: &str = "tests/scenarios/upgrade/0.1";

pub struct Fixture(Value);

fn edit_strings(value: &mut Value, edit: &impl Fn(&mut String)) {
    match value {
        Value::String(text) => edit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| edit_strings(item, edit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| edit_strings(field, edit)),
        _ => {}
    }
}

impl Fixture {
    /// With every time in it moved forward, as if it had been stored just now.
    pub fn read(name: &str) -> Self {
        let mut stored = yaml(&read(&format!("{FOLDER}/{name}.yaml")));
        let captured_at: Timestamp = stored["capturedAt"].as_str().unwrap().parse().unwrap();
        let age = SignedDuration::from_secs(Timestamp::now().as_second() - captured_at.as_second());
        edit_strings(&mut stored, &|text| {
            if let Ok(time) = text.parse::<Timestamp>() {
                *text = (time + age).to_string();
            }
        });
        Self(stored)
    }

    /// The session's phase and reason.
    pub fn standing(&self) -> [Value; 2] {
        ["phase", "reason"].map(|field| self.0["session"]["status"][field].clone())
    }

    /// The node's agent must be stopped, and its machine must hold tests.
    pub fn restore(mut self, scenario: &Scenario, node: &TestNode) {
        self.restore_policy(scenario);
        self.restore_node(node);
        // Each of these names the one before it as its owner or in its spec, and their statuses name later ones too.
        for key in ["session", "request", "job", "health"] {
            self.create(scenario, key);
        }
        for object in ["request", "session", "health"].into_iter().filter_map(|key| self.0.get(key)) {
            scenario.cluster.patch(object, &json!({"status": object["status"]}));
        }
        if self.0.get("job").is_some() {
            node.await_test();
        }
        // The rig's machine has logged the first record itself, and numbers the others as they were numbered.
        for record in &self.0["kernelLog"].as_array().unwrap()[1..] {
            node.log(record.as_str().unwrap().split_once(';').unwrap().1);
        }
        fs::create_dir_all(node.state_directory()).unwrap();
        fs::write(node.state_directory().join("state.json"), self.0["agentState"].to_string()).unwrap();
    }

    /// The API server picks UIDs and the machine its boot ID, so each mention of the stored one gets the new one.
    fn replace_id(&mut self, pointer: &str, new: &str) {
        let old = self.0.pointer(pointer).unwrap().as_str().unwrap().to_string();
        edit_strings(&mut self.0, &|text| *text = text.replace(&old, new));
    }

    fn restore_policy(&self, scenario: &Scenario) {
        let mut policy = sickbay("HealthPolicy", &scenario.name);
        policy["spec"] = yaml(&read(&format!("{FOLDER}/policy.yaml")));
        merge(&mut policy["spec"], &self.0["policyChanges"]);
        policy["spec"]["nodeSelector"]["matchLabels"]["scenario"] = json!(scenario.name);
        scenario.cluster.apply(&policy);
    }

    fn restore_node(&mut self, node: &TestNode) {
        node.await_node("the node to be ready", |it| !has_taint(it, "node.kubernetes.io/not-ready"));
        self.replace_id("/node/uid", &node.node().metadata.uid.unwrap());
        self.replace_id("/bootID", &node.boot_id());
        let stored = &self.0["node"];
        let spec = json!({"taints": stored["taints"], "unschedulable": stored["unschedulable"]});
        node.cluster.patch(&node.target(), &json!({"metadata": {"annotations": stored["annotations"]}, "spec": spec}));
        if let Some(ours) = stored["conditions"].as_array() {
            let mut conditions = eventually("the kubelet's status", || node.node().status?.conditions);
            conditions.extend(ours.iter().map(|it| serde_json::from_value(it.clone()).unwrap()));
            node.cluster.patch(&node.target(), &json!({"status": {"conditions": conditions}}));
        }
    }

    /// Creates the object without its status. Statuses refer to generations, which only the API server can set, so
    /// a harmless field is changed until the object has reached the stored one.
    fn create(&mut self, scenario: &Scenario, key: &str) {
        let Some(mut object) = self.0.get(key).cloned() else { return };
        let generation = object["metadata"]["generation"].as_u64().unwrap();
        merge(&mut object, &json!({"metadata": {"uid": null, "generation": null}, "status": null}));
        let harmless = if key == "health" { "reportRequest" } else { "reason" };
        for earlier in 1..generation {
            let mut draft = object.clone();
            draft["spec"][harmless] = earlier.to_string().into();
            scenario.cluster.apply(&draft);
        }
        let created = scenario.cluster.apply(&object)["metadata"].take();
        assert_eq!(created["generation"], generation, "{object}");
        self.replace_id(&format!("/{key}/metadata/uid"), created["uid"].as_str().unwrap());
    }
}
