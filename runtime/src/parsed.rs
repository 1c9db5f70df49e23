//! An object of a list or a watch that may be unreadable, without failing the others.
//!
//! kube's `DeserializeGuard` does this job by building a tree of every object and then copying the tree. In a large
//! healthy fleet that was a quarter of the controller's work, so this one keeps the object's text instead.

use std::borrow::Cow;

use kube::{Resource, api::ObjectMeta};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::value::RawValue;

#[derive(Clone, Debug)]
pub struct Parsed<K>(pub Result<K, Box<Unreadable>>);

#[derive(Clone, Debug)]
pub struct Unreadable {
    pub error: String,
    /// Only the name and the version, which a watch needs to go on.
    metadata: ObjectMeta,
}

/// The rest of the metadata is skipped, since it may be the part that cannot be read.
#[derive(Deserialize)]
struct Outline {
    metadata: Identity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    name: Option<String>,
    resource_version: Option<String>,
}

/// In a watch's event the `type` must come before the `object`, as the API server writes them. Otherwise serde parses the
/// object before it gets here, and the text is gone.
impl<'de, K: DeserializeOwned> Deserialize<'de> for Parsed<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        let error = match serde_json::from_str(text) {
            Ok(object) => return Ok(Self(Ok(object))),
            Err(error) => error.to_string(),
        };
        let Outline { metadata: Identity { name, resource_version } } =
            serde_json::from_str(text).map_err(D::Error::custom)?;
        let metadata = ObjectMeta { name, resource_version, ..ObjectMeta::default() };
        Ok(Self(Err(Box::new(Unreadable { error, metadata }))))
    }
}

impl<K: Resource> Resource for Parsed<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::kind(dynamic)
    }

    fn group(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::group(dynamic)
    }

    fn version(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::version(dynamic)
    }

    fn plural(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::plural(dynamic)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.as_ref().map_or_else(|unreadable| &unreadable.metadata, K::meta)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.as_mut().map_or_else(|unreadable| &mut unreadable.metadata, K::meta_mut)
    }
}

#[cfg(test)]
mod tests {
    use kube::{
        ResourceExt,
        api::{DynamicObject, ObjectList, WatchEvent},
    };

    use super::*;

    const GOOD: &str = r#"{"metadata": {"name": "good", "resourceVersion": "7"}}"#;
    /// Kubernetes takes this time, and we cannot hold it.
    const BAD: &str =
        r#"{"metadata": {"name": "bad", "managedFields": [{"time": "9999-12-31T23:59:59Z"}], "resourceVersion": "8"}}"#;

    fn summary(parsed: &Parsed<DynamicObject>) -> (String, Option<String>, bool) {
        (parsed.name_any(), parsed.resource_version(), parsed.0.is_ok())
    }

    #[test]
    fn an_unreadable_object_keeps_its_name_and_version_and_fails_neither_a_list_nor_a_watch() {
        let expected = [("bad".into(), Some("8".into()), false), ("good".into(), Some("7".into()), true)];
        let list = format!(r#"{{"apiVersion": "v1", "items": [{BAD}, {GOOD}], "kind": "List", "metadata": {{}}}}"#);
        let list: ObjectList<Parsed<DynamicObject>> = serde_json::from_str(&list).unwrap();
        assert_eq!(list.iter().map(summary).collect::<Vec<_>>(), expected);

        let watched = [BAD, GOOD].map(|object| {
            match serde_json::from_str(&format!(r#"{{"type": "MODIFIED", "object": {object}}}"#)).unwrap() {
                WatchEvent::Modified(parsed) => Some(summary(&parsed)),
                _ => None,
            }
        });
        assert_eq!(watched, expected.map(Some));
    }
}
