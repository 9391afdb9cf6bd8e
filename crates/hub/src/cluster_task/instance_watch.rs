//! Counts a cluster's instances from their metadata, for the placement and for the list of
//! instances that no worker is watching.

use std::{collections::BTreeSet, sync::Arc};

use fleetward_cluster::{ApiServer, Change};
use fleetward_driver::steer;
use fleetward_model::{ApiError, InstanceKey, Object, Resource, Scope, tenancy};
use fleetward_rollout::{SET, SetMetadata};
use futures::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};

use crate::state::{Index, QuotaRank};

#[derive(Default)]
pub(super) struct InstanceWatch {
    changes: SelectAll<BoxStream<'static, (usize, Change)>>,
    kinds: Vec<Kind>,
    /// An instance on which it lagged when it was last asked whether it is stuck.
    lagging: Option<InstanceKey>,
}

#[derive(Default)]
struct Kind {
    /// Shared by the keys of all its instances.
    name: Arc<str>,
    /// A list has ended, one way or the other.
    tried: bool,
    /// How often its watch has failed since a list last succeeded. `None` until one has.
    failures: Option<u32>,
    /// What the list under way has shown.
    listing: Option<BTreeSet<InstanceKey>>,
}

impl InstanceWatch {
    pub fn start(api: &ApiServer, kinds: impl Iterator<Item = Resource>) -> Self {
        let (mut this, scope) = (
            Self::default(),
            Scope {
                metadata_only: true,
                ..Scope::default()
            },
        );
        for (index, resource) in kinds.enumerate() {
            let name = (*resource.kind.kind).into();
            this.kinds.push(Kind {
                name,
                ..Kind::default()
            });
            let changes = api.watch(resource, scope.clone());
            this.changes
                .push(changes.map(move |it| (index, it)).boxed());
        }
        this
    }

    pub fn is_complete(&self) -> bool {
        self.kinds.iter().all(|kind| kind.tried)
    }

    /// Whether no kind is missing from the counts for lack of an answer.
    pub fn is_exact(&self) -> bool {
        self.kinds.iter().all(|kind| kind.failures.is_some())
    }

    /// Whether every kind is followed, or `None` while first lists are under way. A watch that breaks
    /// is routine, so it has one attempt to list again.
    pub fn is_current(&self) -> Option<bool> {
        let is_current = |kind: &Kind| kind.failures.is_some_and(|failures| failures <= 1);
        let has_answer = !self.kinds.is_empty() && self.is_complete();
        has_answer.then(|| self.kinds.iter().all(is_current))
    }

    /// Whether it has missed what a worker had reported even by the last call. Behind a proxy that answers
    /// pings, nothing else gives a dead watch away before the end of its term.
    pub fn is_stuck(&mut self, index: &Index) -> bool {
        let earlier = self.lagging.take();
        self.lagging = index.ahead_of_watch().next().cloned();
        let still_lags = |earlier| index.ahead_of_watch().any(|it| *it == earlier);
        self.is_current() == Some(true) && earlier.is_some_and(still_lags)
    }

    /// The next event, for [`apply`](Self::apply). `None` if nothing is being watched.
    pub async fn next(&mut self) -> Option<(usize, Change)> {
        self.changes.next().await
    }

    /// Returns how a list ended, if this event ended one.
    pub fn apply(
        &mut self,
        (kind, change): (usize, Change),

        index: &mut Index,
    ) -> Option<Result<(), ApiError>> {
        let kind = &mut self.kinds[kind];
        let cluster = index.cluster().clone();
        let key = |object: &Object| InstanceKey {
            cluster: cluster.clone(),
            kind: kind.name.clone(),
            namespace: object.namespace().unwrap_or_default().into(),
            name: object.name().into(),
        };
        let shown = match change {
            Change::Listing => {
                kind.listing = Some(BTreeSet::new());
                return None;
            }
            Change::Seen(object) => {
                let key = key(&object);
                index.set_listed(&key, Some(rank(&object)));
                if *kind.name == *SET.kind.kind {
                    index.set_metadata(&key, SetMetadata::of(&object));
                }
                kind.listing.as_mut()?.insert(key);
                return None;
            }
            Change::Gone(object) => {
                index.set_listed(&key(&object), None);
                return None;
            }
            Change::Listed => Ok(kind.listing.take().unwrap_or_default()),
            // Without its CRD, a kind has no instances.
            Change::Failed(error) if error.is_not_found() => Ok(BTreeSet::new()),
            Change::Failed(error) => Err(error),
        };
        kind.tried = true;
        kind.failures = match shown {
            Ok(_) => Some(0),
            Err(_) => kind.failures.map(|failures| failures.saturating_add(1)),
        };
        Some(shown.map(|shown| {
            for key in index.listed(&kind.name) {
                if !shown.contains(&key) {
                    index.set_listed(&key, None);
                }
            }
        }))
    }
}

fn rank(object: &Object) -> QuotaRank {
    let created = object.metadata.creation_timestamp.as_ref();
    QuotaRank {
        created: created.map_or(0, |time| time.0.as_second()),
        is_unserved: !steer::has_record(object),
        arrival: 0,
        uid: tenancy::digest(object.uid()),
    }
}
