//! Which nodes a pod's selectors and tolerations let it run on, by the scheduler's rules.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Affinity, NodeSelectorRequirement, NodeSelectorTerm, Toleration};
use serde::Deserialize;
use sickbay_api::{Taint, taint::Effect};

use super::NodeView;

/// Where a pod may run.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    pub node_name: String,
    pub node_selector: BTreeMap<String, String>,
    pub affinity: Option<Affinity>,
    pub tolerations: Vec<Toleration>,
}

impl Placement {
    /// Whether the pod may run on the node as it is now.
    pub fn admits(&self, node: &NodeView) -> bool {
        self.selects(node, |key| node.label(key)) && node.taints().all(|taint| self.tolerates(&taint))
    }

    /// `label` gives the value of one of the node's labels.
    pub fn selects<'n>(&self, node: &'n NodeView, label: impl Fn(&str) -> Option<&'n str>) -> bool {
        let fits = |term: &NodeSelectorTerm| {
            let labels = term.match_expressions.iter().flatten().map(|wanted| (wanted, label(&wanted.key)));
            let fields = term.match_fields.iter().flatten().map(|wanted| (wanted, Some(node.name())));
            let mut requirements = labels.chain(fields).peekable();
            requirements.peek().is_some() && requirements.all(|(wanted, actual)| meets(wanted, actual))
        };
        let affinity = self.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
        let required = affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
        self.node_selector.iter().all(|(key, value)| label(key) == Some(value))
            && required.is_none_or(|selector| selector.node_selector_terms.iter().any(fits))
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        let covers = |toleration: &Toleration| {
            let text = |field: &Option<String>| field.clone().unwrap_or_default();
            let is_blank_or = |field: &Option<String>, wanted: &str| text(field).is_empty() || text(field) == wanted;
            let takes_value = text(&toleration.operator) == "Exists" || text(&toleration.value) == taint.value;
            is_blank_or(&toleration.key, &taint.key)
                && is_blank_or(&toleration.effect, taint.effect.as_str())
                && takes_value
        };
        taint.effect == Effect::PreferNoSchedule || self.tolerations.iter().any(covers)
    }
}

fn meets(wanted: &NodeSelectorRequirement, actual: Option<&str>) -> bool {
    let values = wanted.values.as_deref().unwrap_or_default();
    let is_listed = actual.is_some_and(|actual| values.iter().any(|value| value == actual));
    let numbers = || Some((actual?.parse::<i64>().ok()?, values.first()?.parse::<i64>().ok()?));
    match wanted.operator.as_str() {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => actual.is_some(),
        "DoesNotExist" => actual.is_none(),
        "Gt" => numbers().is_some_and(|(actual, bound)| actual > bound),
        "Lt" => numbers().is_some_and(|(actual, bound)| actual < bound),
        _ => false,
    }
}
