//! A label selector as kubectl takes it, for the labels that a deleted node's sessions have recorded.

use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use sickbay_api::quarantine::NodeRecord;
use sickbay_core::account::is_recorded_label;

#[derive(Clone, Debug)]
pub struct Selector {
    text: String,
    terms: Vec<LabelSelectorRequirement>,
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self { text: text.into(), terms: crate::selector::parse(text)?.match_expressions.unwrap_or_default() })
    }
}

impl Selector {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// `None` if that depends on a label which the record does not keep.
    pub fn selects(&self, node: &NodeRecord) -> Option<bool> {
        let verdict = |term: &LabelSelectorRequirement| {
            let is_wanted = |value| term.values.as_ref().is_none_or(|values| values.contains(value));
            let is_negated = matches!(term.operator.as_str(), "NotIn" | "DoesNotExist");
            is_recorded_label(node, &term.key).then(|| node.labels.get(&term.key).is_some_and(is_wanted) != is_negated)
        };
        let verdicts: Vec<_> = self.terms.iter().map(verdict).collect();
        if verdicts.contains(&Some(false)) { Some(false) } else { (!verdicts.contains(&None)).then_some(true) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_term_means_what_it_means_to_kubernetes() {
        let node = NodeRecord { labels: [("pool".into(), "a".into())].into(), ..NodeRecord::default() };
        let selects = |text: &str| text.parse::<Selector>().unwrap().selects(&node);
        for text in ["pool=a", "pool == a", "pool", "!rack", "rack!=1", "pool in (b, a),rack notin (1,2)"] {
            assert_eq!(selects(text), Some(true), "{text}");
        }
        for text in ["pool=b", "pool!=a", "!pool", "rack", "rack=", "pool notin (a)", "pool,rack in (1)"] {
            assert_eq!(selects(text), Some(false), "{text}");
        }
        assert_eq!(selects("feature.node.kubernetes.io/x=1"), None);
        assert_eq!(selects("feature.node.kubernetes.io/x=1,pool=b"), Some(false));
        assert!(["", "pool=a,", "pool of (a)", "pool in (a", "a b"].iter().all(|it| it.parse::<Selector>().is_err()));
    }
}
