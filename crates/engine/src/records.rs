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
use fleetward_model::{ApiError, ObjectRef, digest};
use parking_lot::Mutex;
use serde_json::json;

use crate::companion::Companion;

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
    copy: Companion<'a>,
    state: &'a Mutex<CopyState>,
}

impl<'a> RecordCopy<'a> {
    pub fn new(api: &'a ApiServer, instance: &'a Instance, state: &'a Mutex<CopyState>) -> Self {
        // Named like the instance and not by its UID, so that a restored instance replaces it.
        let name = format!(
            "fleetward-record-{}",
            digest(String::from(instance.reference()))
        );
        let copy = Companion {
            api,
            instance,
            name,
            key: "record.json",
        };
        Self { copy, state }
    }

    /// Fills in the lists of `record` from the copy that the instance `uid` made, if it lacks them.
    /// Returns the copy's name if the lists are nowhere else, and it is missing.
    pub async fn read_lists(
        &self,
        uid: &str,
        record: &mut Record,
        is_forced: bool,
    ) -> Result<Option<ObjectRef>, ApiError> {
        let instance = self.copy.instance;
        let is_noted = instance.annotation(RECORD_COPY).is_some();
        let lacks_lists = record.children.is_empty();
        let was_replaced = instance.annotation(RECORD).is_none() && instance.has_status();
        let is_predecessors = uid != instance.uid();
        if !(was_replaced || (is_noted && (lacks_lists || is_predecessors || is_forced))) {
            return Ok(None);
        }
        let stored = self.copy.read().await?;
        let copy = Record::decode(stored.text.as_deref(), uid).unwrap_or_default();
        if copy.children.is_empty() {
            *self.state.lock() = CopyState::Missing;
            return Ok((is_noted && lacks_lists).then(|| self.copy.reference()));
        }
        if lacks_lists {
            let state = record.state.take();
            *record = Record { state, ..copy };
        }
        Ok(None)
    }

    /// Brings the copy up to date with `record`.
    pub async fn stage(&self, record: &Record) -> Result<StagedRecord, ApiError> {
        let (instance, state) = (self.copy.instance, *self.state.lock());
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
            let written = async { self.copy.write(&self.copy.read().await?, lists).await }.await;
            *self.state.lock() = match written {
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
}
