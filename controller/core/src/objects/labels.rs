//! Node labels, of which a fleet has a million and only a few thousand differ. Each distinct pair is stored once.

use std::{
    borrow::Borrow,
    cell::RefCell,
    collections::{BTreeMap, HashSet},
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, MapAccess, Visitor},
};

pub trait LabelMap {
    fn value(&self, key: &str) -> Option<&str>;
    fn pairs(&self) -> impl Iterator<Item = (&str, &str)>;
}

impl LabelMap for BTreeMap<String, String> {
    fn value(&self, key: &str) -> Option<&str> {
        self.get(key).map(String::as_str)
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

/// A selector that cannot be read selects nothing.
pub fn selects(selector: &LabelSelector, labels: &impl LabelMap) -> bool {
    let meets = |term: &LabelSelectorRequirement| {
        let found = labels.value(&term.key);
        let is_among = |values: &[String]| values.iter().any(|value| Some(value.as_str()) == found);
        match (term.operator.as_str(), &term.values) {
            ("In", Some(values)) => is_among(values),
            ("NotIn", Some(values)) => !is_among(values),
            ("Exists", _) => found.is_some(),
            ("DoesNotExist", _) => found.is_none(),
            _ => false,
        }
    };
    selector.match_labels.iter().flatten().all(|(key, value)| labels.value(key) == Some(value))
        && selector.match_expressions.iter().flatten().all(meets)
}

/// Sorted by key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(Box<[Pair]>);

impl LabelMap for Labels {
    fn value(&self, key: &str) -> Option<&str> {
        let index = self.0.binary_search_by(|pair| pair.parts().0.cmp(key)).ok()?;
        self.0.get(index).map(|pair| pair.parts().1)
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(Pair::parts)
    }
}

impl Labels {
    pub fn retain(&mut self, is_wanted: impl Fn(&str) -> bool) {
        self.0 = self.0.iter().filter(|pair| is_wanted(pair.parts().0)).cloned().collect();
    }

    fn sorted(mut pairs: Vec<Pair>) -> Self {
        pairs.sort_by(|one, other| one.parts().0.cmp(other.parts().0));
        Self(pairs.into())
    }
}

impl From<&BTreeMap<String, String>> for Labels {
    fn from(labels: &BTreeMap<String, String>) -> Self {
        Self::sorted(labels.iter().map(|(key, value)| Pair::shared(&format!("{key}\0{value}"), key.len())).collect())
    }
}

/// The key, a NUL and the value, with the key's length. One pointer wide.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Pair(Arc<(Box<str>, usize)>);

#[derive(Default)]
struct Pool {
    pairs: HashSet<Pair>,
    /// The size at which pairs that no node has any more are dropped.
    sweep_at: usize,
}

thread_local! {
    static POOL: RefCell<Pool> = RefCell::default();
}

impl Pair {
    fn shared(text: &str, key_length: usize) -> Self {
        POOL.with_borrow_mut(|pool| {
            if let Some(known) = pool.pairs.get(text) {
                return known.clone();
            }
            if pool.pairs.len() >= pool.sweep_at {
                pool.pairs.retain(|pair| Arc::strong_count(&pair.0) > 1);
                pool.sweep_at = pool.pairs.len() * 2 + 1_000;
            }
            let pair = Self(Arc::new((text.into(), key_length)));
            pool.pairs.insert(pair.clone());
            pair
        })
    }

    fn parts(&self) -> (&str, &str) {
        let (text, key_length) = self.0.as_ref();
        (text.get(..*key_length).unwrap_or_default(), text.get(key_length + 1..).unwrap_or_default())
    }
}

impl Borrow<str> for Pair {
    fn borrow(&self) -> &str {
        &self.0.0
    }
}

impl Hash for Pair {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.0.hash(state);
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(LabelsVisitor)
    }
}

struct LabelsVisitor;

impl<'de> Visitor<'de> for LabelsVisitor {
    type Value = Labels;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map of strings")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Labels, M::Error> {
        let (mut pairs, mut text) = (Vec::new(), String::new());
        while map.next_key_seed(AppendTo(&mut text))?.is_some() {
            let key_length = text.len();
            text.push('\0');
            map.next_value_seed(AppendTo(&mut text))?;
            pairs.push(Pair::shared(&text, key_length));
            text.clear();
        }
        Ok(Labels::sorted(pairs))
    }
}

/// Reads a string without allocating one.
struct AppendTo<'a>(&'a mut String);

impl<'de> DeserializeSeed<'de> for AppendTo<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for AppendTo<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.0.push_str(text);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use kube::core::{Selector, SelectorExt};
    use serde_json::json;

    use super::*;

    #[test]
    fn equal_pairs_are_stored_once_and_forgotten_ones_are_dropped() {
        let read = |text: &str| serde_json::from_str::<Labels>(text).unwrap();
        let (one, other) = (read(r#"{"zone": "\u0061", "host": "1"}"#), read(r#"{"host": "", "zone": "a"}"#));
        assert_eq!(one.pairs().collect::<Vec<_>>(), [("host", "1"), ("zone", "a")]);
        assert_eq!((other.value("host"), other.value("hos")), (Some(""), None));
        assert!(Arc::ptr_eq(&one.0[1].0, &other.0[1].0));
        (0..10_000).for_each(|stamp| drop(read(&format!(r#"{{"stamp": "{stamp}"}}"#))));
        assert!(POOL.with_borrow(|pool| pool.pairs.len()) < 1_100);
        assert!(Arc::ptr_eq(&one.0[1].0, &read(r#"{"zone": "a"}"#).0[0].0));
    }

    #[test]
    fn selectors_mean_what_they_mean_to_kube() {
        let map = BTreeMap::from([("a".to_string(), "1".to_string())]);
        for operator in ["In", "NotIn", "Exists", "DoesNotExist", "Like"] {
            for (key, values) in [("a", json!(["1"])), ("a", json!(["2"])), ("b", json!(["1"])), ("a", json!(null))] {
                for exact in [json!({}), json!({"a": "1"}), json!({"a": "2"})] {
                    let term = json!({"key": key, "operator": operator, "values": values});
                    let selector = json!({"matchLabels": exact, "matchExpressions": [term]});
                    let selector: LabelSelector = serde_json::from_value(selector).unwrap();
                    let expected = Selector::try_from(selector.clone()).is_ok_and(|it| it.matches(&map));
                    assert_eq!(selects(&selector, &Labels::from(&map)), expected, "{selector:?}");
                }
            }
        }
    }
}
