//! Metadata queries: which objects of a kind exist across a cluster, going by their metadata alone.

use std::collections::{BTreeMap, BTreeSet};

use fleetward_model::{GroupKind, Object, ObjectRef, Scope};

use crate::Instance;

/// A search for objects whose names a driver does not know.
///
/// Each distinct metadata query is one watch for as long as an instance asks for it, so instances should
/// ask for the same few.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MetadataQuery {
    pub(crate) kind: GroupKind,
    /// If set, no other object is found.
    only: Option<ObjectRef>,
    /// A label, a value, and whether objects must have that value or must not.
    requirements: Vec<(&'static str, &'static str, bool)>,
    keys: &'static [&'static str],
    /// If set, an object with none of the keys is only found in these namespaces.
    unkeyed_in: Option<BTreeSet<String>>,
    /// Whether it finds other tenants' objects too. No driver sees such a result.
    pub(crate) spans_tenants: bool,
}

/// What a metadata query keeps of an object. The instance wakes when this changes, and not otherwise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MetadataMatch {
    /// Tells the object from earlier and later ones of the same name.
    pub uid: String,
    /// Whether it has been deleted, and only waits for its finalizers.
    pub terminating: bool,
    labels: BTreeMap<&'static str, String>,
    annotations: BTreeMap<&'static str, String>,
}

/// All that a metadata query has found.
pub type MetadataMatches = BTreeMap<ObjectRef, MetadataMatch>;

impl MetadataQuery {
    /// Finds every object of `kind`.
    pub fn of(kind: GroupKind) -> Self {
        Self {
            kind,
            only: None,
            requirements: Vec::new(),
            keys: &[],
            unkeyed_in: None,
            spans_tenants: false,
        }
    }

    /// Finds `object`, whichever tenant's it is.
    pub(crate) fn of_one(object: ObjectRef) -> Self {
        Self {
            only: Some(object.clone()),
            spans_tenants: true,
            ..Self::of(object.kind)
        }
    }

    /// Finds every instance of the kind of `instance`. Another tenant's must not be taken for gone.
    pub fn of_peers(instance: &Instance) -> Self {
        Self {
            spans_tenants: instance.namespace().is_some(),
            ..Self::of(instance.resource.kind.clone())
        }
    }

    /// Finds only objects with this label.
    #[must_use]
    pub fn labelled(mut self, key: &'static str, value: &'static str) -> Self {
        self.requirements.push((key, value, true));
        self
    }

    /// Finds no object with this label.
    #[must_use]
    pub fn not_labelled(mut self, key: &'static str, value: &'static str) -> Self {
        self.requirements.push((key, value, false));
        self
    }

    /// Keeps the labels and annotations with these keys.
    #[must_use]
    pub fn keeping(self, keys: &'static [&'static str]) -> Self {
        Self { keys, ..self }
    }

    /// Finds only objects that have one of the kept keys, or are in one of `namespaces`.
    #[must_use]
    pub fn only_keyed_or_in(self, namespaces: BTreeSet<String>) -> Self {
        Self {
            unkeyed_in: Some(namespaces),
            ..self
        }
    }

    /// The kind of what it finds.
    pub fn kind(&self) -> &GroupKind {
        &self.kind
    }

    /// The part of the search that the API server can do.
    pub fn scope(&self) -> Scope {
        Scope {
            namespace: self.only.as_ref().and_then(|it| it.namespace.clone()),
            name: self.only.as_ref().map(|it| it.name.clone()),
            labels: Some(self.selector()),
            metadata_only: true,
        }
    }

    fn selector(&self) -> String {
        let terms = self.requirements.iter().map(|(key, value, wanted)| {
            format!("{key}{}{value}", if *wanted { "=" } else { "!=" })
        });
        terms.collect::<Vec<_>>().join(",")
    }

    /// What is kept of `object`, if the metadata query finds it.
    pub fn find_in(&self, object: &Object) -> Option<MetadataMatch> {
        let kept = |entries: &Option<BTreeMap<String, String>>| -> BTreeMap<_, _> {
            let entry = |&key| Some((key, entries.as_ref()?.get(key)?.clone()));
            self.keys.iter().filter_map(entry).collect()
        };
        let (labels, annotations) = (
            kept(&object.metadata.labels),
            kept(&object.metadata.annotations),
        );
        let mut requirements = self.requirements.iter();
        let is_it = |only: &ObjectRef| {
            only.name == object.name() && only.namespace.as_deref() == object.namespace()
        };
        let selected = self.only.as_ref().is_none_or(is_it)
            && requirements
                .all(|(key, value, wanted)| (object.label(key) == Some(value)) == *wanted);
        let needs_no_key = self
            .unkeyed_in
            .as_ref()
            .is_none_or(|namespaces| namespaces.contains(object.namespace().unwrap_or_default()));
        let is_keyed = !labels.is_empty() || !annotations.is_empty();
        (selected && (is_keyed || needs_no_key)).then(|| MetadataMatch {
            uid: object.uid().into(),
            terminating: object.is_terminating(),
            labels,
            annotations,
        })
    }
}

impl MetadataMatch {
    /// The value of a label that the metadata query keeps.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// The value of an annotation that the metadata query keeps.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_metadata_query_finds_what_it_asks_for_and_keeps_nothing_else() {
        let metadata_query = MetadataQuery::of(GroupKind::new("apps", "Deployment"))
            .not_labelled("app", "ours")
            .keeping(&["wish"])
            .only_keyed_or_in(["open".to_owned()].into());
        let find_in = |metadata: Value| {
            metadata_query.find_in(&Object::try_from(&json!({ "metadata": metadata })).unwrap())
        };
        assert_eq!(metadata_query.selector(), "app!=ours");
        assert_eq!(find_in(json!({ "namespace": "shop" })), None);
        assert!(find_in(json!({ "namespace": "open" })).is_some());
        assert_eq!(
            find_in(json!({ "namespace": "open", "labels": { "app": "ours" } })),
            None
        );
        let keyed = find_in(json!({ "annotations": { "wish": "a", "other": "b" } })).unwrap();
        assert_eq!(
            ["wish", "other"].map(|key| keyed.annotation(key)),
            [Some("a"), None]
        );
    }
}
