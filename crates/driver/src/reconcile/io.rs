//! All that a reconcile can ask of the world outside it.

use std::sync::Arc;

use fleetward_model::{
    ApiError, Command, Exit, GroupKind, Object, ObjectRef, Resource,
    artifact::Fetched,
    chart::{Render, Rendered},
};
use serde_json::{Value, json};

use crate::{
    Event, Instance, MetadataMatches, MetadataQuery, Observed, Query, Record,
    action::Action,
    halt::Need,
    marks::RECORD,
    snapshot::{Asked, Lookup, Prepared, Snapshot, WantedArtifact},
};

/// What a reconcile has read.
pub struct Observation {
    /// The instance, with all that this reconcile has written to it.
    pub instance: Instance,
    /// Its record, as stored.
    pub record: Record,
    /// The rest of the cluster.
    pub snapshot: Snapshot,
    /// What the driver looked at last.
    pub asked: Asked,
    /// Whether the record's children have all been made. A child is recorded before it is made, and
    /// a failure or a handover may come between.
    pub has_made_children: bool,
}

/// Why a reconcile ended with no status written.
#[derive(Debug)]
pub enum Interrupt {
    /// The instance is deleted or no longer watched, or its slot is being released.
    Stopped,
    /// The instance has changed since it was read.
    Stale,
    /// A request that it cannot do without has failed.
    Failed(ApiError),
}

impl From<ApiError> for Interrupt {
    fn from(error: ApiError) -> Self {
        Self::Failed(error)
    }
}

/// What a [`Need`] is answered with.
pub enum Loaded {
    /// The watch on the child's kind is in step, so [`ClusterIo::reveal`] has the rest.
    Watched,
    /// An object, if it exists.
    Object(ObjectRef, Option<Arc<Observed>>),
    /// The objects that a query finds.
    Input(Query, Arc<[Object]>),
    /// A slow computation.
    Preparation(String, Prepared),
    /// How a fetch has ended, if it has.
    Artifact(WantedArtifact, Option<Fetched>),
    /// How a render has ended, if it has.
    Render(Render, Option<Rendered>),
    /// What was read past the cache.
    Lookup(Lookup, Arc<[Object]>),
    /// The objects that a metadata query finds.
    Metadata(MetadataQuery, Arc<MetadataMatches>),
    /// Whether a kind has namespaces, if it is served, and other kinds that are known to be.
    Scope(GroupKind, Option<bool>, Vec<Resource>),
    /// Whether a kind is served in a version.
    Version((GroupKind, String), bool),
    /// How a command ended.
    Exit(Command, Result<Exit, ApiError>),
    /// The API server would create this child.
    Accepted(ObjectRef),
}

/// What an action's target is afterwards.
pub enum Written {
    /// A child, unless it is gone.
    Child(Option<Arc<Observed>>),
    /// An object that was amended.
    Input(Box<Object>),
}

/// A record that is ready to be stored on its instance.
#[derive(Default)]
pub struct StagedRecord {
    /// The annotations that the instance must be given, if it lacks them.
    pub annotations: Option<Value>,
    /// How many writes it took to get there.
    pub writes: u32,
    /// An error that the record can live with.
    pub error: Option<ApiError>,
}

/// The cluster of one reconcile, and the process that it runs in. The defaults are those of a
/// cluster that has no caches, no accounts and no other work.
#[expect(
    async_fn_in_trait,
    reason = "only a live cluster's futures must be Send, and they are"
)]
pub trait ClusterIo {
    /// Answers `need`.
    async fn load(&self, known: &Observation, need: &Need) -> Result<Loaded, ApiError>;

    /// Adds the instance's children to the snapshot, as far as they are known without a request.
    fn reveal(&self, known: &mut Observation);

    /// Carries `action` out, or fails if its precondition does not hold.
    async fn write(&self, known: &Observation, action: &Action) -> Result<Written, ApiError>;

    /// Sends a merge patch to `instance`, over the state that was read, and returns the result.
    async fn patch_instance(&self, instance: &Instance, patch: Value) -> Result<Object, ApiError>;

    /// Leaves an Event on `instance`, if it can.
    async fn emit(&self, instance: &Instance, event: &Event);

    /// Stores whatever must be there before the instance's annotation says `record`.
    async fn stage_record(
        &self,
        known: &Observation,
        record: &Record,
    ) -> Result<StagedRecord, ApiError> {
        let annotation = || json!({ RECORD: record.encode(&known.instance) });
        Ok(StagedRecord {
            annotations: (known.record != *record).then(annotation),
            ..StagedRecord::default()
        })
    }

    /// `status` as the instance's CRD would keep it, if that keeps any.
    fn storable_status(&self, status: Value) -> Option<Value> {
        Some(status)
    }

    /// Runs a driver's decision, whose cost the spec decides. `None` if the reconcile is to stop.
    async fn decide<T: Send + 'static>(
        &self,
        _instance: &Instance,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        Some(work())
    }

    /// Whether `actions` may stay in memory until they are answered. If not, the reconcile drops
    /// them, [waits](Self::make_room), and decides again.
    fn has_room_for(&self, _instance: &Instance, _actions: &[Action]) -> bool {
        true
    }

    /// Waits until there is room.
    async fn make_room(&self) {}

    /// Hears of an error. Returns whether it says that the tenant's account lacks a permission.
    fn notice(&self, _error: &ApiError) -> bool {
        false
    }

    /// Whether nothing more may be sent.
    fn is_stopped(&self) -> bool {
        false
    }

    /// Waits for `work`, which changes nothing, unless the reconcile is to stop first.
    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        Some(work.await)
    }
}
