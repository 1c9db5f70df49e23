//! A platform that replaces machines, as GKE or as Karpenter does. The new machine always gets the old one's name.

use std::collections::BTreeMap;

use kube::ResourceExt;
use serde_json::{Value, json};
use sickbay_api::{
    Amount, HealthPolicy, Period, Quarantine,
    keys::REPLACEMENT_ANNOTATION,
    policy::{ObjectName, Platform, RepairAction, Replace, Step},
    quarantine::{Attempt, Outcome},
};
use sickbay_core::{
    effect::{Reply, object_name},
    objects::{NodeView, labels::LabelMap},
};

use crate::{
    audit::{Verdict, require},
    dice::Dice,
    misfortune::Misfortune::{self, *},
    server::open_sessions,
    world::World,
};

/// Seeds from here on have a cloud. They are run besides the others, so that they take no schedule from a rare milestone.
pub const FIRST_SEED: u64 = 1 << 40;
const POOL: &str = "cloud.google.com/gke-nodepool";
const REQUEST: &str = "cloud.google.com/fault-behavior";
const STATUS: &str = "cloud.google.com/report-and-replace-status";
/// Each of these can take a replacement out of the policy's history.
const ERASE_HISTORY: [Misfortune; 8] =
    [SessionDeleted, RequestRacesFault, PolicyDeleted, PolicyRenamed, Restore, Rollback, CrdDeleted, NodeDeletedOrBack];

#[derive(Clone, Copy, Debug)]
pub struct Cloud {
    platform: Platform,
    comes_first: bool,
    pub max_per_day: u32,
}

/// What the platform has yet to do for one machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Errand {
    TakeRequest,
    SwapMachine,
    Register,
}

impl Cloud {
    pub fn roll(dice: &mut Dice) -> Self {
        let platform = dice.pick(&[Platform::Gke, Platform::Karpenter]);
        Self { platform, comes_first: !dice.one_in(4), max_per_day: dice.pick(&[1, 1, 2]) }
    }

    pub fn add_step(self, policy: &mut HealthPolicy) {
        let replace = Some(Replace { platform: self.platform, max_per_day: Amount::Count(self.max_per_day) });
        let steps = &mut policy.spec.repair.steps;
        let step = Step { timeout: Period::seconds(200), replace, ..Step::new(RepairAction::ReplaceNode) };
        steps.truncate(1);
        steps.insert(usize::from(!self.comes_first), step);
    }
}

fn claim_name(node: &str) -> ObjectName {
    object_name("karpenter.sh/v1", "NodeClaim", None, node)
}

fn relabel(node: &mut NodeView, set: (&str, &str), removed: &str) {
    let kept = node.labels.pairs().filter(|(key, _)| *key != removed);
    let labels: BTreeMap<String, String> = kept.chain([set]).map(|(key, value)| (key.into(), value.into())).collect();
    node.labels = (&labels).into();
}

impl World {
    /// For a Node that is about to register.
    pub fn provision(&mut self, node: &mut NodeView) {
        let Some(cloud) = self.scenario.cloud else { return };
        node.spec.provider_id = "id".into();
        relabel(node, (POOL, "p"), "");
        let status = json!({"nodeName": node.name(), "providerID": "id"});
        if cloud.platform == Platform::Karpenter {
            let claim = json!({"metadata": {"finalizers": ["termination"]}, "status": status});
            let _ = self.server.objects.create(&claim_name(node.name()), &claim);
        }
    }

    /// As much of it as a replacement reads.
    pub fn whole_node(&self, name: &str) -> Reply {
        let owners = json!([{"kind": "NodeClaim", "name": name}]);
        let metadata = |node: &NodeView| json!({"resourceVersion": node.resource_version(), "ownerReferences": owners});
        Reply::Object(self.server.nodes.get(name).map(|node| json!({"metadata": metadata(node)})))
    }

    fn deleted_claim(&self, node: &str) -> Option<Value> {
        let Reply::Object(claim) = self.server.objects.get(&claim_name(node)) else { return None };
        claim.filter(|claim| claim["metadata"].get("deletionTimestamp").is_some())
    }

    pub fn errand(&self, index: usize) -> Option<Errand> {
        self.scenario.cloud?;
        let (site, name) = (&self.sites[index], self.sites[index].machine.name);
        let is_labelled = self.server.nodes.get(name).is_some_and(|node| node.label(REQUEST).is_some());
        site.errand.or((is_labelled || self.deleted_claim(name).is_some()).then_some(Errand::TakeRequest))
    }

    pub fn run_errand(&mut self, index: usize, errand: Errand) -> Verdict {
        let name = self.sites[index].machine.name;
        self.tell(|| format!("the cloud does {errand:?} for {name}"));
        let is_gke = self.scenario.cloud.is_some_and(|cloud| cloud.platform == Platform::Gke);
        self.sites[index].errand = match errand {
            Errand::TakeRequest => {
                self.check_request(index)?;
                let fails =
                    is_gke && (std::mem::take(&mut self.sites[index].machine.fails_a_repair) || self.dice.one_in(6));
                let (status, removed) = if fails { ("OperationFAILED", REQUEST) } else { ("OperationRUNNING", "") };
                self.server.nodes.edit(if is_gke { name } else { "" }, |node| relabel(node, (STATUS, status), removed));
                self.count(if fails { "replacements refused" } else { "replacements begun" });
                self.check_daily_limit()?;
                (!fails).then_some(Errand::SwapMachine)
            }
            Errand::SwapMachine => {
                (self.sites[index].machine.relapses, self.sites[index].truth.repairs_in_a_row) = (0, 0);
                self.power_on(index);
                if is_gke && self.dice.one_in(2) {
                    self.server.nodes.edit(name, |node| relabel(node, (STATUS, "OperationDONE"), REQUEST));
                    None
                } else {
                    self.server.nodes.remove(name);
                    self.server.objects.remove(&claim_name(name));
                    self.note_amnesia(index, NodeDeletedOrBack);
                    Some(Errand::Register)
                }
            }
            Errand::Register => {
                self.register(index);
                None
            }
        };
        Ok(())
    }

    /// As the platform takes a request: it is an open session's, is made once, and is about a drained node.
    fn check_request(&mut self, index: usize) -> Verdict {
        let (name, truth) = (self.sites[index].machine.name, &self.sites[index].truth);
        let noted = self.server.nodes.get(name).and_then(|node| node.annotations().get(REPLACEMENT_ANNOTATION));
        let claim_uid = self.deleted_claim(name).and_then(|claim| Some(claim["metadata"]["uid"].as_str()?.to_string()));
        let is_behind_it = |attempt: &&Attempt| {
            let record = attempt.replacement.as_ref().filter(|_| attempt.result.is_none());
            record.is_some_and(|record| {
                Some(&attempt.id) == noted || claim_uid.is_some() && record.object_uid == claim_uid
            })
        };
        let attempts = open_sessions(&self.server, name).flat_map(|it| &it.status).flat_map(|it| &it.repairs);
        let id = attempts.filter(is_behind_it).map(|attempt| attempt.id.clone()).last();
        match id {
            // A platform whose objects a rollback has brought back starts again without being asked.
            Some(id) if truth.was_rolled_back && truth.repairs.contains(&id) => Ok(()),
            Some(id) => self.check_repair(index, &id),
            None => require(truth.sessions_were_lost || self.scenario.has(NodeDeletedOrBack), || {
                format!("5: {name} is being replaced, and no session follows that")
            }),
        }
    }

    fn check_daily_limit(&self) -> Verdict {
        let begun = self.counts.get("replacements begun").copied().unwrap_or(0);
        let most = self.scenario.cloud.map_or(0, |cloud| u64::from(cloud.max_per_day));
        require(begun <= most || ERASE_HISTORY.into_iter().any(|it| self.scenario.has(it)), || {
            "8: replace.maxPerDay is exceeded".into()
        })
    }

    /// As a write returns the node to service.
    pub fn check_not_being_replaced(&self, index: usize) -> Verdict {
        let is_unknown = self.sites[index].truth.sessions_were_lost || self.scenario.has(NodeDeletedOrBack);
        require(self.errand(index).is_none() || is_unknown, || {
            format!("5: {} was released while it was being replaced", self.sites[index].machine.name)
        })
    }

    /// For a write of a session's status.
    pub fn audit_replacement(&mut self, before: &Quarantine, new: &Quarantine) -> Verdict {
        let (Some(was), Some(status)) = (&before.status, &new.status) else { return Ok(()) };
        let name = &new.spec.node_name;
        let (index, has_lost_node) = (self.index_of(name), self.scenario.has(NodeDeletedOrBack));
        if was.node_uid != status.node_uid {
            self.count("namesakes taken over");
        }
        if status.reason == "ReplacementLimit" && was.reason != status.reason {
            self.count("replacements over the limit");
        }
        let truth = &self.sites[index].truth;
        let is_excused = truth.excused.contains(new.metadata.uid.as_ref().unwrap());
        let was_following = was.repairs.last().is_some_and(|it| it.result.is_none() && it.replacement.is_some());
        let is_in_time = was.deadline.is_some_and(|deadline| self.now + self.controller.skew < deadline);
        let gives_up_slots = before.is_disrupting() && !new.is_disrupting() && was_following && is_in_time;
        require(
            !gives_up_slots || self.errand(index).is_none() || is_excused || has_lost_node || truth.sessions_were_lost,
            || format!("8: {name} gave up its slot before its new machine had joined"),
        )?;
        if status.outcome == Some(Outcome::Replaced) {
            self.count("machines replaced");
            let is_earned = self.counts.contains_key("replacements begun");
            require(is_earned || has_lost_node, || format!("10: {name} closed as Replaced, and no machine was"))?;
        }
        Ok(())
    }
}
