//! A label selector as kubectl takes it, for the labels that a deleted node's sessions have recorded.

use std::str::FromStr;

use sickbay_api::quarantine::NodeRecord;
use sickbay_core::{account::is_recorded_label, names};

#[derive(Clone, Debug)]
pub struct Selector {
    text: String,
    terms: Vec<Term>,
}

#[derive(Clone, Debug)]
struct Term {
    key: String,
    /// `None` stands for any value.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut is_in_list = false;
        let ends_a_term = |it: char| {
            is_in_list = it == '(' || (is_in_list && it != ')');
            it == ',' && !is_in_list
        };
        let read = |it: &str| {
            term(it.trim()).ok_or_else(|| format!("{it:?} is not KEY=VALUE, KEY in (A,B), KEY, or the opposite of one"))
        };
        Ok(Self { text: text.into(), terms: text.split(ends_a_term).map(read).collect::<Result<_, _>>()? })
    }
}

fn term(text: &str) -> Option<Term> {
    let (key, values, is_negated) = if let Some((start, list)) = text.split_once('(') {
        let (key, operator) = start.trim_end().rsplit_once(' ').filter(|(_, it)| matches!(*it, "in" | "notin"))?;
        (key, Some(list.strip_suffix(')')?.split(',').collect()), operator == "notin")
    } else if let Some((key, value)) = text.split_once("!=") {
        (key, Some(vec![value]), true)
    } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
        (key, Some(vec![value]), false)
    } else {
        (text.strip_prefix('!').unwrap_or(text), None, text.starts_with('!'))
    };
    let values = values.map(|values: Vec<&str>| values.iter().map(|value| value.trim().into()).collect());
    names::is_key(key.trim()).then(|| Term { key: key.trim().into(), values, is_negated })
}

impl Selector {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// `None` if that depends on a label which the record does not keep.
    pub fn selects(&self, node: &NodeRecord) -> Option<bool> {
        let verdict = |term: &Term| {
            let is_wanted = |value| term.values.as_ref().is_none_or(|values| values.contains(value));
            is_recorded_label(node, &term.key)
                .then(|| node.labels.get(&term.key).is_some_and(is_wanted) != term.is_negated)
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
