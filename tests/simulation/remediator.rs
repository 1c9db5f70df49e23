//! An outside remediator that keeps NodeHealthCheck's contract, and the objects of other kinds that it shares with us.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sickbay_api::policy::{ObjectName, RepairAction};
use sickbay_core::effect::Reply;
use sickbay_tests::merge;

use crate::{audit::Verdict, world::World};

const CURE: &str = "Cure";
const TIMED_OUT: &str = "remediation.medik8s.io/nhc-timed-out";

/// By kind and name.
#[derive(Clone, Default)]
pub struct Objects {
    stored: BTreeMap<(String, String), Value>,
    version: u64,
}

fn key(name: &ObjectName) -> (String, String) {
    (name.kind.clone(), name.name.clone())
}

impl Objects {
    pub fn get(&self, name: &ObjectName) -> Reply {
        let template = || (name.kind == "CureTemplate").then(|| json!({"spec": {"template": {}}}));
        Reply::Object(self.stored.get(&key(name)).cloned().or_else(template))
    }

    pub fn create(&mut self, name: &ObjectName, object: &Value) -> Result<Reply, String> {
        if self.stored.contains_key(&key(name)) {
            return Err("it exists already".into());
        }
        self.stored.insert(key(name), object.clone());
        self.patch(name, &json!({"metadata": {"uid": format!("{}#{}", name.name, self.version)}}))
    }

    pub fn patch(&mut self, name: &ObjectName, patch: &Value) -> Result<Reply, String> {
        let object = self.stored.get_mut(&key(name)).ok_or("it does not exist")?;
        if patch["metadata"].get("resourceVersion").is_some_and(|seen| *seen != object["metadata"]["resourceVersion"]) {
            return Err("it has changed".into());
        }
        merge(object, patch);
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        Ok(Reply::Object(Some(object.clone())))
    }

    pub fn delete(&mut self, name: &ObjectName, uid: &str) {
        match self.stored.get_mut(&key(name)).filter(|object| object["metadata"]["uid"] == uid) {
            Some(held) if held["metadata"].get("finalizers").is_some() => {
                held["metadata"]["deletionTimestamp"] = "1970-01-01T00:00:00Z".into()
            }
            Some(_) => drop(self.stored.remove(&key(name))),
            None => {}
        }
    }

    /// Whatever its finalizers.
    pub fn remove(&mut self, name: &ObjectName) {
        self.stored.remove(&key(name));
    }

    pub fn cure(&self, node: &str) -> Option<&Value> {
        self.stored.iter().find(|((kind, name), _)| kind == CURE && name == node).map(|(_, cure)| cure)
    }

    fn edit_cure(&mut self, node: &str, patch: &Value) {
        merge(self.stored.get_mut(&(CURE.into(), node.into())).unwrap(), patch);
    }
}

#[derive(Clone, Copy)]
pub enum Remedy {
    Start,
    Conclude,
    LetGo,
}

impl World {
    pub fn remedy(&self, index: usize) -> Option<Remedy> {
        let machine = &self.sites[index].machine;
        let cure = self.server.objects.cure(machine.name)?;
        let owner = &cure["metadata"]["ownerReferences"][0]["uid"];
        let is_orphan = !self.server.sessions.all().any(|session| session.metadata.uid.as_deref() == owner.as_str());
        if machine.is_shutting_down {
            None
        } else if cure["metadata"].get("deletionTimestamp").is_some() || is_orphan {
            Some(Remedy::LetGo)
        } else if cure["metadata"]["annotations"].get(TIMED_OUT).is_some() || machine.is_hung {
            None
        } else if cure.get("status").is_none() {
            Some(Remedy::Start)
        } else {
            (cure["status"]["conditions"][0]["status"] == "Unknown").then_some(Remedy::Conclude)
        }
    }

    pub fn apply_remedy(&mut self, index: usize, remedy: Remedy) -> Verdict {
        let machine = &mut self.sites[index].machine;
        let name = machine.name;
        let succeeded = match remedy {
            Remedy::LetGo => {
                self.server.objects.stored.remove(&(CURE.into(), name.into()));
                return Ok(());
            }
            Remedy::Conclude => "True",
            Remedy::Start if std::mem::take(&mut machine.fails_a_repair) => "False",
            Remedy::Start => {
                machine.is_shutting_down = true;
                self.count("remediations");
                // A remediator whose object a rollback has brought back starts again without being asked.
                let id = self.attempt_behind_cure(name);
                let truth = &self.sites[index].truth;
                if !(truth.was_rolled_back && truth.repairs.contains(&id)) {
                    self.check_repair(index, &id)?;
                }
                "Unknown"
            }
        };
        let status = json!({"conditions": [{"type": "Succeeded", "status": succeeded}]});
        self.server.objects.edit_cure(name, &json!({"metadata": {"finalizers": ["cure"]}, "status": status}));
        Ok(())
    }

    fn attempt_behind_cure(&self, node: &str) -> String {
        let owner = &self.server.objects.cure(node).unwrap()["metadata"]["ownerReferences"][0]["name"];
        let session = self.server.sessions.get(owner.as_str().unwrap()).unwrap();
        let repairs = session.status.iter().flat_map(|status| &status.repairs);
        let mut sent = repairs.filter(|it| it.action == RepairAction::External && it.dispatched_at.is_some());
        sent.next_back().unwrap().id.clone()
    }
}
