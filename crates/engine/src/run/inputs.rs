//! The objects that drivers read, and the reverse index that wakes their readers.
//!
//! Only metadata is watched, and an event that nobody asked about is dropped. Whole objects are
//! read on demand and kept while an instance still asks for them, so memory follows what is used.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use fleetward_cluster::{ApiServer, Change};
use fleetward_model::{ApiError, GroupKind, InstanceKey, Object, ObjectRef, Resource, Scope};
use futures::StreamExt;
use tokio::sync::{OnceCell, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Shared,
    job::Trigger,
    watches::{
        Progress, {self},
    },
};
use crate::Query;

#[derive(Default)]
pub(super) struct Inputs {
    kinds: HashMap<GroupKind, (watch::Sender<Progress>, DropGuard)>,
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
    /// What `reader` asked for last time, where the answer is known and being watched.
    pub fn known_to(&self, reader: &InstanceKey) -> impl Iterator<Item = (Query, Arc<[Object]>)> {
        let queries = self.queries.get(reader).into_iter().flatten();
        let watched = queries.filter(|query| self.is_in_step(&query.kind));
        watched.filter_map(|query| {
            Some((
                query.clone(),
                self.answers.get(query)?.objects.get()?.clone(),
            ))
        })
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
            let answer = self
                .answers
                .get_mut(&query)
                .expect("every subscription has an answer");
            answer.readers.remove(reader);
            if answer.readers.is_empty() {
                self.answers.remove(&query);
            }
        }
        if queries.is_empty() {
            self.queries.remove(reader);
        }
    }

    /// Ends the watches that no instance reads. No reconcile may be under way.
    pub fn sweep(&mut self) {
        let read: HashSet<&GroupKind> = self.answers.keys().map(|query| &query.kind).collect();
        self.kinds.retain(|kind, _| read.contains(kind));
    }

    /// Forgets what is known of `object`. The watch wakes its readers if it has changed.
    pub fn doubt(&mut self, object: ObjectRef) {
        self.invalidate(Query::matching(object));
    }

    fn is_in_step(&self, kind: &GroupKind) -> bool {
        (self.kinds.get(kind)).is_some_and(|(progress, _)| progress.borrow().is_in_step())
    }

    fn subscribe(&mut self, reader: &InstanceKey, query: &Query) -> Arc<OnceCell<Arc<[Object]>>> {
        self.queries
            .entry(reader.clone())
            .or_default()
            .insert(query.clone());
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

    /// Returns the instances to wake.
    fn take_in(&mut self, kind: &GroupKind, change: Change) -> Vec<InstanceKey> {
        let (progress, _) = &self.kinds[kind];
        let is_all_in_doubt = match change {
            Change::Seen(object) | Change::Gone(object) if self.is_in_step(kind) => {
                return self.invalidate(Query::matching(
                    kind.clone().object(object.namespace(), object.name()),
                ));
            }
            Change::Seen(_) | Change::Gone(_) => false,
            Change::Listing => {
                watches::begin_list(progress);
                false
            }
            Change::Failed(error) => watches::fail(progress, error),
            // Anything may have changed while the watch was out of step.
            Change::Listed => {
                watches::end_list(progress, 0);
                true
            }
        };
        if !is_all_in_doubt {
            return Vec::new();
        }
        let queries = self.answers.keys().filter(|query| query.kind == *kind);
        self.invalidate(queries.cloned().collect::<Vec<_>>())
    }
}

/// Answers `query`, and wakes `reader` when the answer changes. With `fresh`, neither trusts
/// nor fills the cache.
pub(super) async fn read(
    shared: &Arc<Shared>,
    api: &ApiServer,
    reader: &InstanceKey,
    query: &Query,
    fresh: bool,
) -> Result<Arc<[Object]>, ApiError> {
    let resource = shared.resolve(&query.kind).await?;
    let namespace = query.namespace.as_deref();
    let fetch = async || match &query.name {
        Some(name) => Ok(api
            .get(&resource, namespace, name)
            .await?
            .into_iter()
            .collect()),
        None => api.list(&resource, namespace, "").await.map(Arc::from),
    };
    // The watch is the worker's, so an account that may not read the input must not bring one about.
    if api.user().is_some() && !shared.inputs.lock().kinds.contains_key(&query.kind) {
        fetch().await?;
    }
    let start = || {
        let stop = CancellationToken::new();
        shared.spawn(follow(shared.clone(), resource.clone(), stop.clone()));
        (watch::Sender::default(), stop.drop_guard())
    };
    let progress = shared
        .inputs
        .lock()
        .kinds
        .entry(query.kind.clone())
        .or_insert_with(start)
        .0
        .subscribe();
    let listed = watches::listed(progress, &query.kind, 0).await;
    // If the watch has failed, its recovery is what wakes the reader.
    let cell = shared.inputs.lock().subscribe(reader, query);
    listed?;
    if fresh {
        fetch().await
    } else {
        cell.get_or_try_init(fetch).await.cloned()
    }
}

async fn follow(shared: Arc<Shared>, resource: Resource, stop: CancellationToken) {
    let mut changes = shared.watch(
        resource.clone(),
        Scope {
            metadata_only: true,
            ..Scope::default()
        },
    );
    while let Some(Some(change)) = stop.run_until_cancelled(changes.next()).await {
        if matches!(change, Change::Failed(_)) {
            shared.suspicion.notify_one();
        }
        let readers = match &mut *shared.inputs.lock() {
            // The kind is gone from the index, or is another watch's.
            _ if stop.is_cancelled() => return,
            inputs => inputs.take_in(&resource.kind, change),
        };
        for reader in readers {
            shared.update(|shard| shard.wake(&reader, Trigger::Input));
        }
    }
}
