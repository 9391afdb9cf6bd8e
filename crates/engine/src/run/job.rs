//! What a reconcile is given, and what it gives back.

use std::{sync::Arc, time::Duration};

use fleetward_model::{
    InstanceKey, Object, Summary, TenantName,
    tenancy::{Admission, Tenancy},
};
use fleetward_telemetry::TraceParent;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{
    caution::Caution,
    definition::Definition,
    fight::{Fight, Repair},
    history::Reconciled,
};
use crate::{Obstacle, Verdict};

/// What woke an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trigger {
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
    /// Whether the other side of a fight can cause it, so that it may have to wait.
    pub fn waits_in_fight(self) -> bool {
        matches!(self, Self::Child | Self::Input)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Instance => "instance",
            Self::Child => "child",
            Self::Input => "input",
            Self::Definition => "definition",
            Self::Tenants => "tenants",
            Self::Resync => "resync",
            Self::Retry => "retry",
            Self::Timer => "timer",
            Self::Progress => "progress",
        }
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

/// One reconcile to run.
pub(super) struct Job {
    pub key: InstanceKey,
    pub object: Object,
    pub definition: Arc<Definition>,
    pub tenancy: Arc<Tenancy>,
    pub admission: Admission,
    /// How long it was in the queue.
    pub waited: Duration,
    pub trigger: Trigger,
    /// The calls that forced it.
    pub causes: Vec<TraceParent>,
    pub previous: Summary,
    pub fight: Option<Fight>,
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
pub(super) struct Report {
    /// With the generation that it describes. `None` if the reconcile was cut short.
    pub verdict: Option<(Verdict, i64)>,
    /// Since when the status has agreed with the verdict on whether the instance is ready.
    pub since: Option<Timestamp>,
    pub error: Option<String>,
    /// Try again with backoff, and no sooner than this.
    pub retry: Option<Duration>,
    /// The server called a request invalid: try again, but slowly.
    pub is_rejected: bool,
    /// The driver came to the end of its decisions, so they do the worker no harm.
    pub has_decided: bool,
    /// When the driver wants to decide again, whatever happens.
    pub wake_at: Option<Timestamp>,
    /// How many children it restored.
    pub repaired: usize,
    /// All that it tried in order to keep its children.
    pub repairs: Vec<Repair>,
    /// The driver has more to do at once.
    pub continues: bool,
    pub writes: u32,
    /// What the verdict sums up.
    pub obstacles: Vec<Obstacle>,
    /// For the instance's history.
    pub reconciled: Reconciled,
}
