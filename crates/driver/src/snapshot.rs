//! What a reconcile has learnt of its cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fleetward_model::{
    Command, Exit, GroupKind, Object, ObjectRef, Resource,
    artifact::{Fetched, Request},
    chart::{Render, Rendered},
};

use crate::{
    MetadataMatches, MetadataQuery, Observed, Query, Readiness, action::Action,
    confinement::Confinement, memo::Memo,
};

/// How far a slow computation has come.
#[derive(Clone, Debug)]
pub enum Prepared {
    /// It has not ended.
    Pending,
    /// With this result.
    Done(String),
    /// It has no result.
    Panicked,
}

/// An artifact that an instance asks for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WantedArtifact {
    /// What to fetch.
    pub request: Request,
    /// The instance's generation. What has no digest is fetched anew for each.
    pub generation: i64,
}

/// Objects that are read from the API server, and kept for one reconcile.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lookup {
    /// One, if it exists.
    One(ObjectRef),
    /// Those that the query finds, and that match this label selector.
    Labelled(Query, String),
}

impl Lookup {
    /// What it finds at most.
    pub fn query(&self) -> Query {
        match self {
            Self::One(object) => object.clone().into(),
            Self::Labelled(query, _) => query.clone(),
        }
    }
}

/// What the hub's flags tell drivers, by names that the drivers choose.
pub type DriverSettings = Arc<BTreeMap<String, String>>;

/// All that one reconcile has learnt of the cluster.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// The hub's settings for drivers.
    pub settings: DriverSettings,
    /// The kinds whose watch has put all of the instance's children into `children`.
    pub watched: BTreeSet<GroupKind>,
    /// `None` is an object that was read and not found.
    pub children: BTreeMap<ObjectRef, Option<Arc<Observed>>>,
    /// The answers to the queries that have been asked.
    pub inputs: BTreeMap<Query, Arc<[Object]>>,
    /// Likewise, as far as the instance may see them.
    pub metadata_queries: BTreeMap<MetadataQuery, Arc<MetadataMatches>>,
    /// Slow computations, by name.
    pub prepared: BTreeMap<String, Prepared>,
    /// How fetches have ended. `None` is one that is under way.
    pub artifacts: BTreeMap<WantedArtifact, Option<Fetched>>,
    /// How renders have ended. `None` is one that is under way.
    pub renders: BTreeMap<Render, Option<Rendered>>,
    /// What has been read past the cache.
    pub lookups: BTreeMap<Lookup, Arc<[Object]>>,
    /// Whether kinds have namespaces. `None` is one that is not served.
    pub scopes: BTreeMap<GroupKind, Option<bool>>,
    /// Whether kinds are served in certain versions.
    pub versions: BTreeMap<(GroupKind, String), bool>,
    /// How commands in pods have ended.
    pub exits: BTreeMap<Command, Result<Exit, Readiness>>,
    /// The children whose creation has passed a dry run.
    pub accepted: BTreeSet<ObjectRef>,
    /// The objects that this reconcile has written.
    pub applied: BTreeSet<ObjectRef>,
    /// The children that the record listed when this reconcile began, unless they are known never to have
    /// been made.
    pub applied_before: BTreeSet<ObjectRef>,
    /// The objects that this reconcile could not read or write, and does not try again.
    pub failures: BTreeMap<ObjectRef, Readiness>,
    /// Without a real cluster: whatever a stage awaits counts as having come.
    pub skips_waits: bool,
    /// Whether every write is a dry run.
    pub is_dry_run: bool,
    /// See [`Context::memoize`](crate::Context::memoize).
    pub memo: Memo,
    /// The bounds of the instance's tenant.
    pub confinement: Confinement,
    /// The instance's own children, from before its tenant was narrowed to exclude them.
    pub left_behind: BTreeSet<ObjectRef>,
    /// The tenant may not do all that the driver would for this deleted instance, which is to go
    /// with what clean-up it may do.
    pub cuts_clean_up_short: bool,
}

impl Snapshot {
    /// Takes in that the cluster serves each of `resources`.
    pub fn add_served(&mut self, resources: Vec<Resource>) {
        for it in resources {
            self.scopes.insert(it.kind.clone(), Some(it.namespaced));
            self.versions.insert((it.kind, it.version.into()), true);
        }
    }

    /// The object of that name, if it was looked for and found.
    pub fn child(&self, name: &ObjectRef) -> Option<&Observed> {
        self.children.get(name)?.as_deref()
    }

    /// Keeps what was read in step with `action`. A driver's state need not be read back, and in a dry
    /// run could not be.
    pub(crate) fn note_write(&mut self, action: &Action) {
        let (lookup, state) = (
            Lookup::One(action.target().clone()),
            action.applied().filter(|it| it.holds_state()),
        );
        match state.and_then(|it| Object::try_from(it.manifest()).ok()) {
            Some(object) => self.lookups.insert(lookup, [object].into()),
            None => self.lookups.remove(&lookup),
        };
    }

    /// Takes in as much of a metadata query's result as the instance may see.
    pub fn add_metadata_query(&mut self, query: MetadataQuery, mut found: Arc<MetadataMatches>) {
        if !query.spans_tenants {
            found = self.confinement.narrow(found);
        }
        self.metadata_queries.insert(query, found);
    }
}

/// What a decision looked at besides its children, and so what must wake its instance.
#[derive(Debug, Default)]
pub struct Asked {
    /// Inputs.
    pub queries: BTreeSet<Query>,
    /// Metadata.
    pub metadata_queries: BTreeSet<MetadataQuery>,
    /// Slow computations, by name.
    pub preparations: BTreeSet<String>,
    /// Artifacts.
    pub artifacts: BTreeSet<WantedArtifact>,
    /// Renders.
    pub renders: BTreeSet<Render>,
}
