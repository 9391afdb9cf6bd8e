//! What a reconcile is given, and what it gives back.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use fleetward_driver::{Readiness, reconcile::ChangeSet};
use fleetward_model::{
    InstanceKey, Object, ObjectRef, Summary, TenantName,
    tenancy::{Admission, Tenancy},
};
use fleetward_telemetry::TraceParent;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::{
    caution::Caution, definition::Definition, history::Reconciled, repair_backoff::RepairBackoff,
};

/// What woke an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Trigger {
    Instance,
    Child,
    Input,
    Definition,
    Tenants,
    Resync,
    Retry,
    Timer,
    /// Its last reconcile left more to do.
    Progress,
}

impl Trigger {
    /// Whether the other side of a contested child can cause it, so that it may have to wait.
    pub fn is_held_by_repair_backoff(self) -> bool {
        matches!(self, Self::Child | Self::Input)
    }
}

/// How a forced reconcile ended.
#[derive(Clone, Debug)]
pub struct Resynced {
    /// How the instance is doing now.
    pub summary: Summary,
    /// How many writes the reconcile sent.
    pub writes: u32,
    /// The error that it met, if any.
    pub error: Option<String>,
}

/// What one reconcile of an instance leaves to the next.
#[derive(Clone, Debug, Default)]
pub(crate) struct Unfinished {
    /// Children that are in the record and were never made. To make one is no repair, so it waits for its stage.
    pub unmade: BTreeSet<ObjectRef>,
    /// Until when its first status may be held back, once it has been.
    pub status_due: Option<Instant>,
}

/// One reconcile to run.
pub(crate) struct Job {
    pub key: InstanceKey,
    pub object: Object,
    pub definition: Arc<Definition>,
    pub tenancy: Arc<Tenancy>,
    pub admission: Admission,
    /// The generation of the assignment that brought its slot, which the cache must have caught up with.
    pub generation: u64,
    pub unfinished: Unfinished,
    /// How long it was in the queue.
    pub waited: Duration,
    pub trigger: Trigger,
    /// The calls that forced it.
    pub causes: Vec<TraceParent>,
    pub previous: Summary,
    pub repair_backoff: Option<RepairBackoff>,
    /// For how long its reconciles have been failing.
    pub failing_for: Duration,
    pub caution: Caution,
    /// The slot is being released, or the instance may be stale: send nothing more, and let what
    /// was sent finish.
    pub stop: CancellationToken,
    /// The instance is deleted, or the connection is lost: end at once.
    pub cancel: CancellationToken,
}

impl Job {
    pub fn tenant(&self) -> &TenantName {
        &self.tenancy.tenant_of(&self.key).name
    }
}

/// How a reconcile ended.
#[derive(Debug, Default)]
pub(crate) struct Report {
    /// With the generation that it describes. `None` if the reconcile was cut short.
    pub readiness: Option<(Readiness, i64)>,
    /// Since when the status has agreed with the readiness of whether the instance is ready.
    pub since: Option<Timestamp>,
    pub changes: ChangeSet,
    pub unfinished: Unfinished,
    /// The status does not say the readiness yet.
    pub holds_status_back: bool,
    /// For the instance's history.
    pub reconciled: Reconciled,
}
