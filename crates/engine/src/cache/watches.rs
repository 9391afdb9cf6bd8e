//! Keeps track of watches, and passes what they deliver to their index.
//!
//! All follow one rule. Nothing is decided from a watch that is not in step. A second failure in a
//! row wakes whoever depends on it, so that none goes on showing as ready, and so does its recovery.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, OnceLock},
};

use fleetward_cluster::Change;
use fleetward_driver::{
    MetadataMatches, MetadataQuery, Observed, Query,
    snapshot::{Asked, Prepared, Snapshot, WantedArtifact},
};
use fleetward_model::{
    ApiError, GroupKind, InstanceKey, Object,
    artifact::Fetched,
    chart::{Render, Rendered},
};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{children::Children, inputs::Inputs, metadata::Metadata, preparations::Preparations};
use crate::slot_updates::Update;

/// What a watch is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WatchKey {
    /// The children of one kind, in the engine's slots.
    Children(GroupKind),
    /// The metadata of one kind, which tells when an input has changed.
    Inputs(GroupKind),
    Metadata(MetadataQuery),
}

impl WatchKey {
    pub fn kind(&self) -> &GroupKind {
        match self {
            Self::Children(kind) | Self::Inputs(kind) => kind,
            Self::Metadata(query) => query.kind(),
        }
    }
}

/// Whether a watch is in step with the API server.
#[derive(Clone, Debug, Default)]
pub(crate) enum WatchState {
    #[default]
    Listing,
    /// For the assignment of this generation.
    Listed(u64),
    /// Until a list succeeds.
    Failed { error: ApiError, attempts: u32 },
}

/// The instances that an event concerns.
#[derive(Debug, Default)]
pub(crate) struct Dependents {
    /// By UID, those whose child it is about.
    pub owners: Vec<String>,
    pub readers: Vec<InstanceKey>,
    /// It ends a failure, which may be what any failing instance lacked.
    pub has_recovered: bool,
}

#[derive(Default)]
pub(crate) struct Cache {
    watches: HashMap<WatchKey, (watch::Sender<WatchState>, DropGuard)>,
    pub children: Children,
    pub inputs: Inputs,
    pub metadata: Metadata,
    pub preparations: Preparations<String, OnceLock<Prepared>>,
    pub artifacts: Preparations<WantedArtifact, watch::Sender<Option<Fetched>>>,
    pub renders: Preparations<Render, watch::Sender<Option<Rendered>>>,
}

impl Cache {
    pub fn is_watched(&self, key: &WatchKey) -> bool {
        self.watches.contains_key(key)
    }

    /// The state of the watch for `key`. If there is none, `start` is to run one until its token is
    /// cancelled.
    pub fn watch(
        &mut self,
        key: &WatchKey,
        start: impl FnOnce(CancellationToken),
    ) -> watch::Receiver<WatchState> {
        if let WatchKey::Children(kind) = key {
            self.children.use_kind(kind);
        }
        let (state, _) = self.watches.entry(key.clone()).or_insert_with(|| {
            let stop = CancellationToken::new();
            start(stop.clone());
            (watch::Sender::default(), stop.drop_guard())
        });
        state.subscribe()
    }

    /// Whether the watch for `key` shows what there is.
    pub fn is_in_step(&self, key: &WatchKey) -> bool {
        let state = self.watches.get(key).map(|(state, _)| state.borrow());
        matches!(state.as_deref(), Some(WatchState::Listed(_)))
    }

    /// Adds the children of `owner` to `snapshot`, for each kind that has come into step with the
    /// assignment `generation`, or a later one.
    pub fn reveal_children(&self, owner: &str, generation: u64, snapshot: &mut Snapshot) {
        let fresh: BTreeSet<&GroupKind> = (self.watches.iter())
            .filter_map(|(key, (state, _))| match (key, &*state.borrow()) {
                (WatchKey::Children(kind), WatchState::Listed(it)) if *it >= generation => {
                    Some(kind)
                }
                _ => None,
            })
            .filter(|kind| !snapshot.watched.contains(kind))
            .collect();
        for child in (self.children.owned_by(owner)).filter(|it| fresh.contains(&it.kind)) {
            let live = || self.children.get(child).cloned();
            snapshot.children.entry(child.clone()).or_insert_with(live);
        }
        snapshot.watched.extend(fresh.into_iter().cloned());
    }

    /// The inputs that `reader` asked for last time, where the answer is known and in step.
    pub fn inputs_of(&self, reader: &InstanceKey) -> impl Iterator<Item = (Query, Arc<[Object]>)> {
        let known = self.inputs.known_to(reader);
        known.filter(|(query, _)| self.is_in_step(&WatchKey::Inputs(query.kind.clone())))
    }

    /// The answer to `query`, unless it may be stale.
    pub fn matches(&self, query: &MetadataQuery) -> Option<Arc<MetadataMatches>> {
        let found = self.metadata.matches(query);
        found.filter(|_| self.is_in_step(&WatchKey::Metadata(query.clone())))
    }

    /// Ends the subscriptions of `reader` that are not in `wanted`.
    pub fn retain(&mut self, reader: &InstanceKey, wanted: &Asked) {
        self.inputs.retain(reader, &wanted.queries);
        self.preparations.retain(reader, &wanted.preparations);
        self.artifacts.retain(reader, &wanted.artifacts);
        self.renders.retain(reader, &wanted.renders);
        for unread in self.metadata.retain(reader, &wanted.metadata_queries) {
            self.watches.remove(&WatchKey::Metadata(unread));
        }
    }

    /// Ends the watches that have been of no use since the last sweep. No reconcile may be under
    /// way, since it could be counting on one.
    pub fn sweep(&mut self) {
        self.children.sweep();
        let read = self.inputs.kinds();
        self.watches.retain(|key, _| match key {
            WatchKey::Children(kind) => self.children.has_kind(kind),
            WatchKey::Inputs(kind) => read.contains(kind),
            WatchKey::Metadata(query) => self.metadata.readers(query).next().is_some(),
        });
    }

    /// Takes in one update of the watch for `key`, which is for the assignment `generation`.
    /// `observed` is what is kept of a child that it shows.
    pub fn take_in(
        &mut self,
        key: &WatchKey,
        generation: u64,
        update: Update,
        observed: Option<Arc<Observed>>,
    ) -> Dependents {
        let mut concerned = Dependents::default();
        match update {
            Update::Change(change) => return self.take_change(key, generation, change, observed),
            Update::Keep(slots) => self.children.keep(key.kind(), slots),
            Update::Gained(it) | Update::Overtaken(it) => {
                let name = key.kind().clone().object(it.namespace(), it.name());
                concerned.owners = self.children.learn(&name, it.resource_version(), observed);
            }
            Update::CaughtUp => drop(
                self.watches[key]
                    .0
                    .send_replace(WatchState::Listed(generation)),
            ),
        }
        concerned
    }

    fn take_change(
        &mut self,
        key: &WatchKey,
        generation: u64,
        change: Change,
        observed: Option<Arc<Observed>>,
    ) -> Dependents {
        let mut concerned = Dependents::default();
        match key {
            WatchKey::Children(kind) => {
                concerned.owners = self.children.take_in(kind, &change, observed);
            }
            // While a list is under way, its end stands for all that it shows.
            WatchKey::Inputs(_) if matches!(change, Change::Seen(_)) && !self.is_in_step(key) => {}
            WatchKey::Inputs(kind) => concerned.readers = self.inputs.take_in(kind, &change),
            WatchKey::Metadata(query) if self.metadata.take_in(query, &change) => {
                concerned.readers = self.metadata.readers(query).collect();
            }
            WatchKey::Metadata(_) => {}
        }
        let (state, _) = &self.watches[key];
        let failures = match *state.borrow() {
            WatchState::Failed { attempts, .. } => attempts,
            _ => 0,
        };
        let (next, concerns_all) = match change {
            // A failure stands, so that reconciles do not wait on each attempt.
            Change::Listing if failures == 0 => (WatchState::Listing, false),
            Change::Listing | Change::Seen(_) | Change::Gone(_) => return concerned,
            Change::Listed => (WatchState::Listed(generation), failures > 0),
            Change::Failed(error) => {
                let attempts = failures.saturating_add(1);
                (WatchState::Failed { error, attempts }, attempts == 2)
            }
        };
        concerned.has_recovered = concerns_all && matches!(next, WatchState::Listed(_));
        state.send_replace(next);
        match key {
            _ if !concerns_all => {}
            WatchKey::Children(kind) => concerned.owners.extend(self.children.owners_of(kind)),
            WatchKey::Inputs(kind) => concerned.readers = self.inputs.doubt_all(kind),
            WatchKey::Metadata(query) => concerned.readers = self.metadata.readers(query).collect(),
        }
        concerned
    }
}
