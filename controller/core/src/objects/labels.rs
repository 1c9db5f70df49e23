//! Node labels, of which a fleet has a million and only a few thousand differ. What they have in common is stored once.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    sync::{Arc, Weak},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, MapAccess, Visitor},
};

use super::Word;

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

/// Sorted by key. Nodes of one kind have the same keys, and the same values but for a few such as the host's name. So each
/// shares the list of the first node that had its keys, and keeps only what differs.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    shared: Arc<[Pair]>,
    /// Each replaces the shared pair at its index. Sorted by index.
    own: Box<[(usize, Pair)]>,
}

thread_local! {
    /// By a hash of their keys.
    static SHARED: RefCell<HashMap<u64, Weak<[Pair]>>> = RefCell::default();
}

impl LabelMap for Labels {
    fn value(&self, key: &str) -> Option<&str> {
        let index = self.shared.binary_search_by(|pair| pair.key().cmp(key)).ok()?;
        self.at(index).map(Pair::value)
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.all().map(|pair| (pair.key(), pair.value()))
    }
}

impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        if Arc::ptr_eq(&self.shared, &other.shared) { self.own == other.own } else { self.all().eq(other.all()) }
    }
}

impl Labels {
    /// Reads a Node's capacity, and keeps the resources that a vendor's domain names.
    pub(super) fn extended_resources<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(LabelsVisitor { is_wanted: |resource| resource.contains('/') })
    }

    fn at(&self, index: usize) -> Option<&Pair> {
        match self.own.binary_search_by_key(&index, |(index, _)| *index) {
            Ok(place) => self.own.get(place).map(|(_, pair)| pair),
            Err(_) => self.shared.get(index),
        }
    }

    fn all(&self) -> impl Iterator<Item = &Pair> {
        (0..self.shared.len()).filter_map(|index| self.at(index))
    }

    /// Only the pairs that differ from the shared ones are looked up as words, since each lookup misses the CPU's cache.
    fn new(mut pairs: Vec<(&str, &str)>) -> Self {
        pairs.sort_by_key(|(key, _)| *key);
        let mut hasher = DefaultHasher::new();
        pairs.iter().for_each(|(key, _)| key.hash(&mut hasher));
        let has_same_keys = |known: &Arc<[Pair]>| known.iter().map(Pair::key).eq(pairs.iter().map(|(key, _)| *key));
        SHARED.with_borrow_mut(|lists| {
            if let Some(shared) = lists.get(&hasher.finish()).and_then(Weak::upgrade).filter(has_same_keys) {
                let compared = pairs.iter().zip(shared.iter()).enumerate();
                let own = compared.filter(|(_, ((_, value), usual))| *value != usual.value());
                return Self { own: own.map(|(index, (pair, _))| (index, Pair::new(pair))).collect(), shared };
            }
            // Lists that no node has any more are forgotten before the table would grow.
            if lists.len() == lists.capacity() {
                lists.retain(|_, list| list.strong_count() > 0);
                lists.reserve(lists.len());
            }
            let shared = pairs.iter().map(Pair::new).collect();
            lists.insert(hasher.finish(), Arc::downgrade(&shared));
            Self { shared, own: Box::default() }
        })
    }
}

impl From<&BTreeMap<String, String>> for Labels {
    fn from(labels: &BTreeMap<String, String>) -> Self {
        Self::new(labels.pairs().collect())
    }
}

/// The key, a NUL and the value.
#[derive(Clone, Debug, PartialEq)]
struct Pair(Word);

impl Pair {
    fn new((key, value): &(&str, &str)) -> Self {
        Self([key, "\0", value].concat().into())
    }

    fn key(&self) -> &str {
        self.0.split_at_nul().0
    }

    fn value(&self) -> &str {
        self.0.split_at_nul().1
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(LabelsVisitor { is_wanted: |_| true })
    }
}

struct LabelsVisitor {
    is_wanted: fn(&str) -> bool,
}

impl<'de> Visitor<'de> for LabelsVisitor {
    type Value = Labels;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map of strings")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Labels, M::Error> {
        // All keys and values go into one text, which saves two allocations for each label.
        let (mut text, mut places) = (String::new(), Vec::new());
        while let Some(key) = map.next_key_seed(AppendTo(&mut text))? {
            places.push((key, map.next_value_seed(AppendTo(&mut text))?));
        }
        let pairs = places.into_iter().filter_map(|(key, value)| text.get(key).zip(text.get(value)));
        Ok(Labels::new(pairs.filter(|(key, _)| (self.is_wanted)(key)).collect()))
    }
}

/// Reads a string onto the end of another, and says where it now is.
struct AppendTo<'a>(&'a mut String);

impl<'de> DeserializeSeed<'de> for AppendTo<'_> {
    type Value = Range<usize>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for AppendTo<'_> {
    type Value = Range<usize>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        let start = self.0.len();
        self.0.push_str(text);
        Ok(start..self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use kube::core::{Selector, SelectorExt};
    use serde_json::json;

    use super::*;

    #[test]
    fn equal_pairs_are_stored_once() {
        let read = |text: &str| serde_json::from_str::<Labels>(text).unwrap();
        let (one, other) = (read(r#"{"zone": "\u0061", "host": "1"}"#), read(r#"{"host": "", "zone": "a"}"#));
        assert_eq!(one.pairs().collect::<Vec<_>>(), [("host", "1"), ("zone", "a")]);
        assert_eq!((other.value("host"), other.value("hos")), (Some(""), None));
        assert!(std::ptr::eq(one.value("zone").unwrap(), other.value("zone").unwrap()));
    }

    #[test]
    fn nodes_with_the_same_keys_share_a_list_and_keep_their_own_values() {
        let labels = |pairs: &[(&str, &str)]| {
            Labels::from(
                &pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect::<BTreeMap<_, _>>(),
            )
        };
        let pairs = [("gpu", "true"), ("host", "2"), ("zone", "b")];
        let (first, second) = (labels(&[("gpu", "true"), ("host", "1"), ("zone", "a")]), labels(&pairs));
        assert!(Arc::ptr_eq(&first.shared, &second.shared) && second.own.len() == 2);
        assert_eq!((second.pairs().collect::<Vec<_>>(), first.value("zone")), (pairs.to_vec(), Some("a")));
        assert!(first != second && second == labels(&pairs) && second != labels(&pairs[1..]));
        let of_another_thread = std::thread::spawn(move || labels(&pairs)).join().unwrap();
        assert_eq!(second, of_another_thread);

        (0..10_000).for_each(|number| drop(labels(&[(&number.to_string(), "")])));
        assert!(SHARED.with_borrow(HashMap::len) < 100);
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
