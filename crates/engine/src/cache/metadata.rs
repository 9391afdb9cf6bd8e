//! The answer to each [`MetadataQuery`], and who reads it.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use fleetward_cluster::Change;
use fleetward_driver::{MetadataMatches, MetadataQuery};
use fleetward_model::InstanceKey;

#[derive(Default)]
pub(crate) struct Metadata(HashMap<MetadataQuery, Answer>);

#[derive(Default)]
struct Answer {
    readers: BTreeSet<InstanceKey>,
    /// `None` until the first list is complete.
    matches: Option<Arc<MetadataMatches>>,
    /// What the list under way has shown. Until it is complete, it proves no absence.
    listed: Option<MetadataMatches>,
}

impl Metadata {
    /// Has `reader` woken when the answer to `query` changes.
    pub fn subscribe(&mut self, reader: &InstanceKey, query: &MetadataQuery) {
        let answer = self.0.entry(query.clone()).or_default();
        answer.readers.insert(reader.clone());
    }

    pub fn asked_by(&self, reader: &InstanceKey) -> impl Iterator<Item = &MetadataQuery> {
        (self.0.iter()).filter_map(|(query, it)| it.readers.contains(reader).then_some(query))
    }

    pub(super) fn readers(&self, query: &MetadataQuery) -> impl Iterator<Item = InstanceKey> {
        (self.0.get(query).into_iter()).flat_map(|answer| answer.readers.iter().cloned())
    }

    pub(super) fn matches(&self, query: &MetadataQuery) -> Option<Arc<MetadataMatches>> {
        self.0.get(query)?.matches.clone()
    }

    /// Ends the subscriptions of `reader` that are not in `wanted`. Returns the queries that have
    /// lost their last reader.
    pub(super) fn retain(
        &mut self,
        reader: &InstanceKey,
        wanted: &BTreeSet<MetadataQuery>,
    ) -> Vec<MetadataQuery> {
        let unread = self.0.extract_if(|query, answer| {
            if !wanted.contains(query) {
                answer.readers.remove(reader);
            }
            answer.readers.is_empty()
        });
        unread.map(|(query, _)| query).collect()
    }

    /// Returns whether the readers of `query` have news.
    pub(super) fn take_in(&mut self, query: &MetadataQuery, change: &Change) -> bool {
        let Some(answer) = self.0.get_mut(query) else {
            return false;
        };
        let (object, found) = match change {
            Change::Seen(object) => (object, query.find_in(object)),
            Change::Gone(object) => (object, None),
            Change::Listing => {
                answer.listed = Some(MetadataMatches::new());
                return false;
            }
            Change::Listed => {
                let listed = Arc::new(answer.listed.take().unwrap_or_default());
                // The first readers are waiting for this very list.
                return (answer.matches.replace(listed.clone())).is_some_and(|it| it != listed);
            }
            Change::Failed(_) => return false,
        };
        let name = (query.kind().clone()).object(object.namespace(), object.name());
        if let Some(listed) = &mut answer.listed {
            listed.extend(found.map(|found| (name, found)));
            return false;
        }
        let matches = answer.matches.get_or_insert_default();
        if matches.get(&name) == found.as_ref() {
            return false;
        }
        match found {
            Some(found) => Arc::make_mut(matches).insert(name, found),
            None => Arc::make_mut(matches).remove(&name),
        };
        true
    }
}
