//! The record: what Fleetward remembers of an instance, stored in one annotation on it.
//!
//! It is not kept in status because the original CRDs drop status fields that they do not know.
//! Users can copy, edit or lose it, so it says where to look and never proves ownership.

use std::collections::BTreeSet;

use fleetward_model::{ObjectRef, Reason, State};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Instance, Readiness, marks::RECORD};

const FORMAT: u32 = 1;
/// All of an object's annotations share 256 KiB, and `kubectl apply` keeps the whole spec in one.
const MAX_LIST_BYTES: usize = 32 * 1024;

/// What Fleetward remembers of one instance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The children that have been applied, or are about to be.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub children: BTreeSet<ObjectRef>,
    /// The children that are made once and have been healthy.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub finished: BTreeSet<ObjectRef>,
    /// The UIDs that the instance had before it was restored from a backup, the earliest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub predecessors: Vec<String>,
    /// The driver's own state, such as pinned images or a plan's progress. Keep it small.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub state: Value,
}

#[derive(Serialize, Deserialize)]
struct Stored<R> {
    format: u32,
    uid: String,
    #[serde(flatten)]
    record: R,
}

/// A record that a later release wrote. Overwriting it would lose what that release stored.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "annotation {RECORD} has format {0}, and this release reads format {FORMAT}: upgrade Fleetward"
)]
pub struct NewerFormat(u64);

impl From<NewerFormat> for Readiness {
    fn from(newer: NewerFormat) -> Self {
        Self::new(State::Failed, Reason::NewerRecord, newer.to_string())
    }
}

impl Record {
    /// The instance's record. One that is damaged, or copied from another instance, counts as lost.
    pub fn of(instance: &Instance) -> Result<Self, NewerFormat> {
        Self::decode(instance.annotation(RECORD), instance.uid())
    }

    /// The record that came with the instance from another UID, as in a backup, and that UID.
    pub fn of_predecessor(instance: &Instance) -> Result<Option<(String, Self)>, NewerFormat> {
        #[derive(Deserialize)]
        struct Author {
            uid: String,
        }
        let annotation = instance.annotation(RECORD);
        let author = annotation.and_then(|json| serde_json::from_str::<Author>(json).ok());
        (author.filter(|author| author.uid != instance.uid()))
            .map(|Author { uid }| Self::decode(annotation, &uid).map(|record| (uid, record)))
            .transpose()
    }

    /// The record in `annotation`, if the instance `uid` wrote it.
    pub fn decode(annotation: Option<&str>, uid: &str) -> Result<Self, NewerFormat> {
        let stored = annotation.and_then(|json| serde_json::from_str(json).ok());
        let stored: Value = stored.unwrap_or_default();
        if stored["uid"] != uid {
            return Ok(Self::default());
        }
        match stored["format"].as_u64() {
            Some(format) if format > FORMAT.into() => Err(NewerFormat(format)),
            _ => Ok(Stored::deserialize(stored)
                .map(|stored| stored.record)
                .unwrap_or_default()),
        }
    }

    /// The driver's state. One that is damaged counts as lost.
    pub fn state<T: serde::de::DeserializeOwned + Default>(&self) -> T {
        T::deserialize(&self.state).unwrap_or_default()
    }

    /// The record on a child that is itself an instance, as [`Driver::observe`](crate::Driver::observe)
    /// sees it. One that cannot be read counts as lost.
    pub fn on(child: &Value) -> Self {
        let metadata = &child["metadata"];
        let uid = metadata["uid"].as_str().unwrap_or_default();
        Self::decode(metadata["annotations"][RECORD].as_str(), uid).unwrap_or_default()
    }

    /// If it names no child in `namespace`, as after a restore into another one, puts its children
    /// there. Returns whether it did.
    pub fn move_to(&mut self, namespace: Option<&str>) -> bool {
        let is_there = |child: &ObjectRef| child.namespace.as_deref() == namespace;
        if namespace.is_none() || self.children.is_empty() || self.children.iter().any(is_there) {
            return false;
        }
        for list in [&mut self.children, &mut self.finished] {
            let namespaced = list.iter().filter(|child| child.namespace.is_some());
            *list = namespaced
                .map(|it| it.kind.clone().object(namespace, &it.name))
                .collect();
        }
        true
    }

    /// Whether the annotation has room for its lists.
    pub fn fits_in_annotation(&self) -> bool {
        let names = self.children.iter().chain(&self.finished);
        let bytes = names.map(|child| String::from(child.clone()).len());
        bytes.sum::<usize>() <= MAX_LIST_BYTES
    }

    /// Whether its lists say something that the children themselves could not tell again.
    pub fn has_history(&self) -> bool {
        !self.finished.is_empty() || !self.predecessors.is_empty()
    }

    /// The part that always fits in the annotation.
    #[must_use]
    pub fn without_lists(&self) -> Self {
        Self {
            predecessors: self.predecessors.clone(),
            state: self.state.clone(),
            ..Self::default()
        }
    }

    /// The part that is copied to a ConfigMap.
    #[must_use]
    pub fn without_state(&self) -> Self {
        Self {
            state: Value::Null,
            ..self.clone()
        }
    }

    /// The annotation's value for `instance`.
    pub fn encode(&self, instance: &Instance) -> String {
        let stored = Stored {
            format: FORMAT,
            uid: instance.uid().into(),
            record: self,
        };
        serde_json::to_string(&stored).expect("a record serializes")
    }
}

#[cfg(test)]
mod tests {
    use fleetward_model::{GroupKind, Object, Resource};
    use serde_json::json;

    use super::*;

    const FORMAT_1: &str = r#"{"format":1,"uid":"u1","children":["/Service/shop/web","batch/Job/shop/init"],"finished":["batch/Job/shop/init"],"state":{"step":2}}"#;

    fn instance(uid: &str, record: &str) -> Instance {
        let object = json!({ "metadata": { "uid": uid, "annotations": { RECORD: record } } });
        let resource = Resource::namespaced(GroupKind::new("example.test", "App"), "v1", "apps");
        Instance::new(resource, Object::try_from(&object).unwrap())
    }

    #[test]
    fn format_1_opens_whole() {
        let instance = instance("u1", FORMAT_1);
        let record = Record::of(&instance).unwrap();
        assert_eq!((record.children.len(), record.finished.len()), (2, 1));
        assert_eq!(record.encode(&instance), FORMAT_1);
    }

    #[test]
    fn a_copied_or_damaged_record_counts_as_lost() {
        for (uid, record) in [
            ("u2", FORMAT_1),
            ("u1", "{"),
            ("u1", r#"{"format":1,"uid":"u1","children":7}"#),
        ] {
            assert_eq!(
                Record::of(&instance(uid, record)),
                Ok(Record::default()),
                "{record}"
            );
        }
    }

    #[test]
    fn a_newer_format_is_refused() {
        assert_eq!(
            Record::of(&instance("u1", r#"{"format":2,"uid":"u1"}"#)),
            Err(NewerFormat(2))
        );
    }
}
