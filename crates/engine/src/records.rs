//! Keeps a copy of the lists of an instance's record in a ConfigMap.
//!
//! An annotation is not enough for two kinds of record. One that says which Jobs have finished must
//! outlast `kubectl replace`, which drops annotations. And the names of many children do not fit.

use fleetward_cluster::ApiServer;
use fleetward_driver::{
    Instance, Record,
    marks::{RECORD, RECORD_COPY},
    reconcile::StagedRecord,
};
use fleetward_model::{ApiError, GroupKind, NAMESPACE, ObjectRef, Patch, Resource, digest};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(crate) static CONFIG_MAPS: Resource =
    Resource::namespaced(GroupKind::new("", "ConfigMap"), "v1", "configmaps");
const KEY: &str = "record.json";

/// What a reconcile knows of the copy.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum CopyState {
    /// It is as the instance's annotation says.
    #[default]
    AsNoted,
    /// It was looked for, and is gone.
    Missing,
    /// It cannot be written now, and the record does without.
    Refused,
}

/// The copy of one instance's record.
pub(crate) struct RecordCopy<'a> {
    pub api: &'a ApiServer,
    pub instance: &'a Instance,
    pub state: &'a Mutex<CopyState>,
}

impl RecordCopy<'_> {
    /// Fills in the lists of `record` from the copy that the instance `uid` made, if it lacks them.
    /// Returns the copy's name if the lists are nowhere else, and it is missing.
    pub async fn read_lists(
        &self,
        uid: &str,
        record: &mut Record,
        is_forced: bool,
    ) -> Result<Option<ObjectRef>, ApiError> {
        let instance = self.instance;
        let is_noted = instance.annotation(RECORD_COPY).is_some();
        let lacks_lists = record.children.is_empty();
        let was_replaced = instance.annotation(RECORD).is_none() && !instance.status().is_null();
        let is_predecessors = uid != instance.uid();
        if !(was_replaced || (is_noted && (lacks_lists || is_predecessors || is_forced))) {
            return Ok(None);
        }
        let copy = self.get().await?.unwrap_or_default();
        let copy = Record::decode(copy["data"][KEY].as_str(), uid).unwrap_or_default();
        if copy.children.is_empty() {
            *self.state.lock() = CopyState::Missing;
            return Ok((is_noted && lacks_lists).then(|| self.name()));
        }
        if lacks_lists {
            let state = record.state.take();
            *record = Record { state, ..copy };
        }
        Ok(None)
    }

    /// Brings the copy up to date with `record`.
    pub async fn stage(&self, record: &Record) -> Result<StagedRecord, ApiError> {
        let (instance, state) = (self.instance, *self.state.lock());
        let noted = instance.annotation(RECORD_COPY).map(str::to_owned);
        let fits = record.fits_in_annotation();
        let lists =
            (!fits || record.has_history()).then(|| record.without_state().encode(instance));
        let mut note = lists.as_ref().map(|lists| format!("v1:{}", digest(lists)));
        let mut staged = StagedRecord::default();
        // A namespace that is being deleted takes no new object.
        if state == CopyState::Refused || instance.is_terminating() {
            note.clone_from(&noted);
        } else if note != noted || (state == CopyState::Missing && note.is_some()) {
            staged.writes = 1;
            *self.state.lock() = match self.put(lists).await {
                Ok(()) => CopyState::AsNoted,
                Err(error) if fits => {
                    (staged.error, note) = (Some(error), noted.clone());
                    CopyState::Refused
                }
                Err(error) => return Err(error),
            };
        }
        let wanted = if fits {
            record.encode(instance)
        } else {
            record.without_lists().encode(instance)
        };
        let stored = instance.annotation(RECORD);
        let is_stored = stored.map_or(*record == Record::default(), |stored| stored == wanted);
        staged.annotations =
            (!is_stored || note != noted).then(|| json!({ RECORD: wanted, RECORD_COPY: note }));
        Ok(staged)
    }

    /// Named like the instance and not by its UID, so that a restored instance replaces it.
    fn name(&self) -> ObjectRef {
        let name = format!(
            "fleetward-record-{}",
            digest(String::from(self.instance.reference()))
        );
        let namespace = self.instance.namespace().unwrap_or(NAMESPACE);
        CONFIG_MAPS.kind.clone().object(Some(namespace), &name)
    }

    async fn get(&self) -> Result<Option<Value>, ApiError> {
        let copy = self.name();
        let found = self
            .api
            .get(&CONFIG_MAPS, copy.namespace.as_deref(), &copy.name);
        Ok(found.await?.and_then(|copy| copy.decode().ok()))
    }

    /// Stores `lists` as the copy, or deletes it.
    async fn put(&self, lists: Option<String>) -> Result<(), ApiError> {
        let copy = self.name();
        let (namespace, name) = (copy.namespace.as_deref(), &copy.name);
        let live = self.get().await?.unwrap_or_default();
        let version = live["metadata"]["resourceVersion"].as_str();
        let mut metadata = json!({ "resourceVersion": version.unwrap_or(Patch::CREATE_ONLY) });
        let Some(lists) = lists else {
            return self
                .api
                .delete(&CONFIG_MAPS, namespace, name, &metadata)
                .await;
        };
        metadata["name"] = name.as_str().into();
        metadata["ownerReferences"] = json!([self.instance.owner_reference()]);
        let manifest = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { KEY: lists } });
        let applied = self
            .api
            .patch(&CONFIG_MAPS, namespace, name, Patch::Apply(&manifest));
        applied.await.map(drop)
    }
}
