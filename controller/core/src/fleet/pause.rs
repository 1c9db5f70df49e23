//! The pause: a ConfigMap that holds back some policies, or all.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use sickbay_api::{HealthPolicy, keys::PAUSE_CONFIG_MAP, text::printable};

use super::{Fleet, groups};
use crate::objects::{NodeView, labels::selects};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pause {
    pub reason: String,
    /// Empty stands for all.
    pub policies: BTreeSet<String>,
    /// Policies that a person has resumed, although they took the place of one that is still paused.
    pub resumed: BTreeSet<String>,
    pub allows_isolation: bool,
    since: Option<Timestamp>,
}

impl Pause {
    pub fn read(config_map: &ConfigMap) -> Self {
        let value = |key: &str| config_map.data.as_ref().and_then(|data| data.get(key)).map_or("", |it| it.trim());
        let names = |key| value(key).split([',', ' ', '\n', '\r']).filter(|name| !name.is_empty()).map(Into::into);
        Self {
            reason: value("reason").into(),
            policies: names("policies").collect(),
            resumed: names("resumed").collect(),
            allows_isolation: value("allowIsolation").eq_ignore_ascii_case("true"),
            since: config_map.creation_timestamp().map(|time| time.0),
        }
    }

    pub fn write_to(&self, config_map: &mut ConfigMap) {
        let list = |names: &BTreeSet<String>| names.iter().map(String::as_str).collect::<Vec<_>>().join(",");
        config_map.metadata.name = Some(PAUSE_CONFIG_MAP.into());
        let data = config_map.data.get_or_insert_default();
        data.insert("reason".into(), self.reason.clone());
        data.insert("policies".into(), list(&self.policies));
        data.insert("allowIsolation".into(), self.allows_isolation.to_string());
        match self.resumed.is_empty() {
            true => data.remove("resumed"),
            false => data.insert("resumed".into(), list(&self.resumed)),
        };
    }

    pub fn short_reason(&self) -> String {
        printable(&self.reason, 200)
    }

    /// Whether the pause holds back `policy` on any of `nodes`.
    ///
    /// Kubernetes cannot rename an object, so a renamed policy is a new one, made before or after the old one is
    /// deleted. The pause must not end by that. So it also covers a policy that was made during the pause, if a paused
    /// policy is gone or selects the same node.
    pub fn covers<'n>(&self, fleet: &Fleet, policy: &str, mut nodes: impl Iterator<Item = &'n NodeView>) -> bool {
        if self.policies.is_empty() || self.policies.contains(policy) {
            return true;
        }
        let made_at = fleet.policies.get(policy).and_then(|it| it.creation_timestamp()).map(|time| time.0);
        if self.resumed.contains(policy) || made_at.zip(self.since).is_none_or(|(made_at, since)| made_at < since) {
            return false;
        }
        let paused: Option<Vec<&HealthPolicy>> =
            self.policies.iter().map(|name| fleet.policies.get(name).map(AsRef::as_ref)).collect();
        let Some(paused) = paused else { return true };
        nodes.any(|node| paused.iter().any(|it| selects(&it.spec.node_selector, node.labels())))
    }

    /// Whether it covers any policy that exists, or any open session.
    pub fn holds_anything_back(&self, fleet: &Fleet) -> bool {
        let mut statuses = fleet.sessions.group(groups::ADOPTED).flat_map(|session| &session.status);
        fleet.policies.all().any(|policy| self.covers(fleet, &policy.name_any(), std::iter::empty()))
            || statuses.any(|status| self.covers_former(&status.policy, &status.former_policies))
    }

    /// Whether the pause holds back a session that followed one of these policies before it went over to `policy`.
    pub(crate) fn covers_former(&self, policy: &str, former: &[String]) -> bool {
        !self.resumed.contains(policy) && former.iter().any(|name| self.policies.contains(name))
    }
}
