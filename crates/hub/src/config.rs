//! A hub's settings.

use std::time::Duration;

use fleetward_api::{Security, client::Address};
use fleetward_cluster::{kubeconfig::ContextRef, sources::Sources};
use fleetward_driver::{DriverSettings, Drivers};
use fleetward_model::FleetName;
use fleetward_rollout::Home;
use secrecy::SecretString;

use crate::tenants::Tenants;

/// How a hub is set up.
pub struct Config {
    /// The fleet's name. A cluster whose ledger has another is refused.
    pub fleet: FleetName,
    /// This release's version.
    pub version: String,
    /// Where the clusters come from. They are followed as they change.
    pub sources: Sources,
    /// The drivers that workers are to run.
    pub drivers: Drivers,
    /// What its flags tell them.
    pub driver_settings: DriverSettings,
    /// Whether to manage instances whose CRD someone else installed.
    pub manage_existing: bool,
    /// The tenants and callers. Their file is followed as it changes.
    pub tenants: Tenants,
    /// How its listeners are protected, and how it reaches the leader while it stands by.
    pub security: Security,
    /// What a worker must present to join.
    pub join_token: SecretString,
    /// After how much silence a worker is fenced.
    pub worker_timeout: Duration,
    /// The cluster that stores rollouts. Without one, there are none.
    pub home: Option<Home>,
    /// The namespaces whose Secrets may describe clusters that get rollouts.
    pub trusted_namespaces: Vec<String>,
    /// How to agree on a leader with other hubs. `None` for a hub that is alone.
    pub election: Option<Election>,
}

/// Where hubs agree on a leader.
pub struct Election {
    /// The cluster that holds the Lease. `None` is the one that the hub runs in, or else the
    /// current context of the default kubeconfig.
    pub kubeconfig: Option<ContextRef>,
    /// The Lease's namespace.
    pub namespace: String,
    /// Where standbys reach this hub while it leads.
    pub advertise: Address,
}
