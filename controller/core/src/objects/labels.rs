//! Node labels, of which a fleet has a million and only a few thousand differ. What they have in common is stored once.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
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
    pub fn retain(&mut self, is_wanted: impl Fn(&str) -> bool) {
        *self = Self::new(self.all().filter(|pair| is_wanted(pair.key())).cloned().collect());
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

    fn new(mut pairs: Vec<Pair>) -> Self {
        pairs.sort_by(|one, other| one.key().cmp(other.key()));
        let mut hasher = DefaultHasher::new();
        pairs.iter().for_each(|pair| pair.key().hash(&mut hasher));
        let has_same_keys = |known: &Arc<[Pair]>| known.iter().map(Pair::key).eq(pairs.iter().map(Pair::key));
        SHARED.with_borrow_mut(|lists| {
            if let Some(shared) = lists.get(&hasher.finish()).and_then(Weak::upgrade).filter(has_same_keys) {
                let own = pairs.iter().enumerate().filter(|(index, pair)| shared.get(*index) != Some(pair));
                return Self { own: own.map(|(index, pair)| (index, pair.clone())).collect(), shared };
            }
            // Lists that no node has any more are forgotten before the table would grow.
            if lists.len() == lists.capacity() {
                lists.retain(|_, list| list.strong_count() > 0);
                lists.reserve(lists.len());
            }
            let shared = Arc::from(pairs.as_slice());
            lists.insert(hasher.finish(), Arc::downgrade(&shared));
            Self { shared, own: Box::default() }
        })
    }
}

impl From<&BTreeMap<String, String>> for Labels {
    fn from(labels: &BTreeMap<String, String>) -> Self {
        Self::new(labels.iter().map(|(key, value)| Pair(format!("{key}\0{value}").as_str().into())).collect())
    }
}

/// The key, a NUL and the value.
#[derive(Clone, Debug, PartialEq)]
struct Pair(Word);

impl Pair {
    fn key(&self) -> &str {
        self.0.split_at_nul().0
    }

    fn value(&self) -> &str {
        self.0.split_at_nul().1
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
            text.push('\0');
            map.next_value_seed(AppendTo(&mut text))?;
            pairs.push(Pair(text.as_str().into()));
            text.clear();
        }
        Ok(Labels::new(pairs))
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
