//! Reads and stores an instance's record, and the copy of its lists in a ConfigMap.
//!
//! An annotation is not enough for two kinds of record. One that says which Jobs have finished must
//! outlast `kubectl replace`, which drops annotations. And the names of many children do not fit.

use fleetward_model::{ApiError, GroupKind, NAMESPACE, ObjectRef, Patch, Resource, State, digest};
use serde_json::{Value, json};

use super::reconcile::{Interrupt, Pass};
use crate::{
    Record, Verdict,
    decide::{
        marks::{RECORD, RECORD_COPY},
        record::NewerFormat,
    },
};

static CONFIG_MAPS: Resource =
    Resource::namespaced(GroupKind::new("", "ConfigMap"), "v1", "configmaps");
const KEY: &str = "record.json";

/// What a reconcile knows of the copy.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum RecordCopy {
    /// It is as the instance's annotation says.
    #[default]
    AsNoted,
    /// It was looked for, and is gone.
    Missing,
    /// It cannot be written now, and the record does without.
    Refused,
}

impl From<NewerFormat> for Verdict {
    fn from(newer: NewerFormat) -> Self {
        Self::new(State::Failed, "NewerRecord", newer.to_string())
    }
}

impl Pass<'_> {
    /// Completes the record from its copy, or from a predecessor's. Returns a verdict if no
    /// decision can be made yet.
    pub(super) async fn recall(&mut self) -> Result<Option<Verdict>, Interrupt> {
        match Record::of_predecessor(&self.instance) {
            Err(newer) => Ok(Some(newer.into())),
            Ok(Some((predecessor, record))) => self.succeed(&predecessor, record).await,
            Ok(None) => {
                let (uid, mut record) = (self.instance.uid().to_owned(), self.record.clone());
                self.read_lists(&uid, &mut record).await?;
                self.record = record;
                Ok(None)
            }
        }
    }

    /// Fills in the lists of `record` from the copy that the instance `uid` made, if it lacks them.
    /// Returns the copy's name if the lists are nowhere else, and it is missing.
    pub(super) async fn read_lists(
        &mut self,
        uid: &str,
        record: &mut Record,
    ) -> Result<Option<ObjectRef>, ApiError> {
        let instance = &self.instance;
        let (is_noted, lacks_lists) = (
            instance.annotation(RECORD_COPY).is_some(),
            record.children.is_empty(),
        );
        let was_replaced = instance.annotation(RECORD).is_none() && !instance.status().is_null();
        let is_predecessors = uid != instance.uid();
        if !(was_replaced || (is_noted && (lacks_lists || is_predecessors || self.is_forced()))) {
            return Ok(None);
        }
        let copy = self.get_copy().await?.unwrap_or_default();
        let copy = Record::decode(copy["data"][KEY].as_str(), uid).unwrap_or_default();
        if copy.children.is_empty() {
            self.record_copy = RecordCopy::Missing;
            return Ok((is_noted && lacks_lists).then(|| self.name_of_copy()));
        }
        if lacks_lists {
            let state = record.state.take();
            *record = Record { state, ..copy };
        }
        Ok(None)
    }

    /// Brings the copy up to date with `record`, and returns the annotations that the instance must
    /// then be given, if it lacks them.
    pub(super) async fn stage_record(
        &mut self,
        record: &Record,
    ) -> Result<Option<Value>, ApiError> {
        let noted = self.instance.annotation(RECORD_COPY).map(str::to_owned);
        let fits = record.fits_in_annotation();
        let lists =
            (!fits || record.has_history()).then(|| record.without_state().encode(&self.instance));
        let mut note = lists.as_ref().map(|lists| format!("v1:{}", digest(lists)));
        let is_due = note != noted || (self.record_copy == RecordCopy::Missing && note.is_some());
        // A namespace that is being deleted takes no new object.
        let may_skip = self.record_copy == RecordCopy::Refused || self.instance.is_terminating();
        if may_skip || self.draft.is_some() {
            note.clone_from(&noted);
        } else if is_due {
            self.report.writes += 1;
            match self.put_copy(lists).await {
                Ok(()) => self.record_copy = RecordCopy::AsNoted,
                Err(error) if fits => {
                    self.note(&error);
                    (self.record_copy, note) = (RecordCopy::Refused, noted.clone());
                }
                Err(error) => return Err(error),
            }
        }
        let stored = self.instance.annotation(RECORD);
        let wanted = if fits {
            record.encode(&self.instance)
        } else {
            record.without_lists().encode(&self.instance)
        };
        let is_stored = stored.map_or(*record == Record::default(), |stored| stored == wanted);
        Ok((!is_stored || note != noted).then(|| json!({ RECORD: wanted, RECORD_COPY: note })))
    }

    /// Named like the instance and not by its UID, so that a restored instance replaces it.
    fn name_of_copy(&self) -> ObjectRef {
        let instance = &self.instance;
        let name = digest(String::from(instance.reference()));
        let namespace = instance.namespace().unwrap_or(NAMESPACE);
        CONFIG_MAPS
            .kind
            .clone()
            .object(Some(namespace), &format!("fleetward-record-{name}"))
    }

    async fn get_copy(&self) -> Result<Option<Value>, ApiError> {
        let (api, copy) = (self.access.to_instance(), self.name_of_copy());
        let found = api.get(&CONFIG_MAPS, copy.namespace.as_deref(), &copy.name);
        Ok(found.await?.and_then(|copy| copy.decode().ok()))
    }

    /// Stores `lists` as the copy, or deletes it.
    async fn put_copy(&self, lists: Option<String>) -> Result<(), ApiError> {
        let (api, copy) = (self.access.to_instance(), self.name_of_copy());
        let (namespace, name) = (copy.namespace.as_deref(), &copy.name);
        let live = self.get_copy().await?.unwrap_or_default();
        let version = live["metadata"]["resourceVersion"].as_str();
        let mut metadata = json!({ "resourceVersion": version.unwrap_or(Patch::CREATE_ONLY) });
        let Some(lists) = lists else {
            return api.delete(&CONFIG_MAPS, namespace, name, &metadata).await;
        };
        metadata["name"] = name.as_str().into();
        metadata["ownerReferences"] = json!([self.instance.owner_reference()]);
        let manifest = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": metadata,
            "data": { KEY: lists },
        });
        let applied = api.patch(&CONFIG_MAPS, namespace, name, Patch::Apply(&manifest));
        applied.await.map(drop)
    }
}
