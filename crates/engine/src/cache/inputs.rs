//! The objects that drivers read, and the reverse index that wakes their readers.
//!
//! Only metadata is watched, and an event that nobody asked about is dropped. Whole objects are
//! read on demand and kept while an instance still asks for them, so memory follows what is used.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use fleetward_cluster::Change;
use fleetward_driver::Query;
use fleetward_model::{GroupKind, InstanceKey, Object, ObjectRef};
use tokio::sync::OnceCell;

#[derive(Default)]
pub(crate) struct Inputs {
    answers: HashMap<Query, Answer>,
    queries: HashMap<InstanceKey, BTreeSet<Query>>,
}

#[derive(Default)]
struct Answer {
    readers: BTreeSet<InstanceKey>,
    /// An event replaces the cell, so a read that was under way fills one that nobody sees.
    objects: Arc<OnceCell<Arc<[Object]>>>,
}

impl Inputs {
    /// What `reader` asked for last time, where the answer is known.
    pub fn known_to(&self, reader: &InstanceKey) -> impl Iterator<Item = (Query, Arc<[Object]>)> {
        let queries = self.queries.get(reader).into_iter().flatten();
        let answer = |query| self.answers.get(query)?.objects.get().cloned();
        queries.filter_map(move |query| Some((query.clone(), answer(query)?)))
    }

    pub fn is_reading(&self, reader: &InstanceKey, query: &Query) -> bool {
        self.queries
            .get(reader)
            .is_some_and(|queries| queries.contains(query))
    }

    /// Ends the subscriptions of `reader` that are not in `wanted`.
    pub fn retain(&mut self, reader: &InstanceKey, wanted: &BTreeSet<Query>) {
        let Some(queries) = self.queries.get_mut(reader) else {
            return;
        };
        for query in queries.extract_if(.., |query| !wanted.contains(query)) {
            let answer = self.answers.get_mut(&query);
            let answer = answer.expect("every subscription has an answer");
            answer.readers.remove(reader);
            if answer.readers.is_empty() {
                self.answers.remove(&query);
            }
        }
        if queries.is_empty() {
            self.queries.remove(reader);
        }
    }

    /// The kinds that some instance reads.
    pub(super) fn kinds(&self) -> HashSet<&GroupKind> {
        self.answers.keys().map(|query| &query.kind).collect()
    }

    /// Forgets what is known of `object`. The watch wakes its readers if it has changed.
    pub fn doubt(&mut self, object: ObjectRef) {
        self.invalidate(Query::matching(object));
    }

    /// Has `reader` woken when the answer to `query` changes, and returns the cell for that answer.
    pub fn subscribe(
        &mut self,
        reader: &InstanceKey,
        query: &Query,
    ) -> Arc<OnceCell<Arc<[Object]>>> {
        let queries = self.queries.entry(reader.clone()).or_default();
        queries.insert(query.clone());
        let answer = self.answers.entry(query.clone()).or_default();
        answer.readers.insert(reader.clone());
        answer.objects.clone()
    }

    /// Forgets the answers to `queries`, and returns their readers.
    fn invalidate(&mut self, queries: impl IntoIterator<Item = Query>) -> Vec<InstanceKey> {
        let mut readers = Vec::new();
        for query in queries {
            if let Some(answer) = self.answers.get_mut(&query) {
                answer.objects = Arc::default();
                readers.extend(answer.readers.iter().cloned());
            }
        }
        readers
    }

    /// Forgets all that is known of `kind`, and returns its readers.
    pub(super) fn doubt_all(&mut self, kind: &GroupKind) -> Vec<InstanceKey> {
        let queries = self.answers.keys().filter(|query| query.kind == *kind);
        self.invalidate(queries.cloned().collect::<Vec<_>>())
    }

    /// Returns the instances to wake.
    pub(super) fn take_in(&mut self, kind: &GroupKind, change: &Change) -> Vec<InstanceKey> {
        match change {
            Change::Seen(it) | Change::Gone(it) => self.invalidate(Query::matching(
                kind.clone().object(it.namespace(), it.name()),
            )),
            // Anything may have changed while the watch was out of step.
            Change::Listed => self.doubt_all(kind),
            Change::Listing | Change::Failed(_) => Vec::new(),
        }
    }
}
