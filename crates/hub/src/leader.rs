//! The hub while it leads. It starts from nothing but the configuration.

use std::sync::Arc;

use fleetward_rollout::Controller;
use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::{config::Config, state::Fleet};

/// What the tasks of the leading hub share.
pub(crate) struct Leader {
    pub config: Arc<Config>,
    /// The drivers' CRDs. They are large, so all cluster tasks share one copy.
    pub crds: Vec<Value>,
    /// The turns to install them, since each cluster that does has a copy on its way.
    pub installing: Semaphore,
    /// What workers are allowed in every cluster.
    pub worker_rules: Arc<[PolicyRule]>,
    pub fleet: Fleet,
    /// `None` without a home.
    pub rollouts: Option<Controller>,
    pub started_at: Timestamp,
    /// Ends the leader's streams.
    pub stopping: CancellationToken,
}
