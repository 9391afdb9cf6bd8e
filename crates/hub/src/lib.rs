//! Fleetward's hub: places slots, hands out and revokes credentials, and serves the fleet API.
//!
//! It never reconciles, and keeps nothing on disk: all that it must not forget is in the clusters'
//! ledgers. Each cluster has a keeper of its own, so one that is down holds up no other.

mod changes;
mod coordinator;
mod deaths;
mod election;
mod fleet;
mod gateway;
mod index;
mod inquiry;
mod keeper;
mod metrics;
mod overview;
mod placer;
mod quota;
mod resync;
mod service;
mod sources;
mod standby;
mod tenants;
mod term;
mod watch;

use std::{path::PathBuf, sync::Arc, time::Duration};

use fleetward_api::{Listener, Security, access::Guard, client::Address};
use fleetward_cluster::{kubeconfig, sources::Sources};
use fleetward_driver::Drivers;
use fleetward_model::FleetName;
use secrecy::SecretString;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use self::{
    gateway::{Gateway, Transport},
    metrics::Metrics,
    tenants::{Tenants, TenantsError},
};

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
    /// How to agree on a leader with other hubs. `None` for a hub that is alone.
    pub election: Option<Election>,
}

/// Where hubs agree on a leader.
pub struct Election {
    /// The cluster that holds the Lease. `None` is the one that the hub runs in, or else the
    /// current context of the default kubeconfig.
    pub kubeconfig: Option<PathBuf>,
    /// The Lease's namespace.
    pub namespace: String,
    /// Where standbys reach this hub while it leads.
    pub advertise: Address,
}

/// Why a hub could not start, or ended before it was told to.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The source of clusters, or the election's kubeconfig, cannot be used.
    #[error(transparent)]
    Kubeconfig(#[from] kubeconfig::Error),
    /// The gRPC server failed.
    #[error("cannot serve gRPC")]
    Serve(#[from] tonic::transport::Error),
}

/// A hub whose configuration has been checked.
pub struct Hub {
    config: Arc<Config>,
    guard: Guard,
    gateway: Gateway,
    metrics: Metrics,
}

impl Hub {
    /// Fails if the source of clusters cannot be read, or if a kubeconfig that was asked for by name
    /// has no usable context. One bad file in a directory only fails its own cluster.
    pub fn new(mut config: Config) -> Result<Self, Error> {
        sources::prepare(&mut config.sources)?;
        if let Some(election) = &config.election {
            election.credentials()?;
        }
        let guard = Guard::new(&config.security);
        guard.set_tenancy(config.tenants.current());
        let config = Arc::new(config);
        Ok(Self {
            metrics: Metrics::new(config.clone()),
            config,
            guard,
            gateway: Gateway::default(),
        })
    }

    /// What authenticates this hub's callers, whether it leads or stands by.
    pub fn guard(&self) -> Guard {
        self.guard.clone()
    }

    /// The way from this hub's HTTP pages to the `Fleet` service.
    pub fn gateway(&self) -> Gateway {
        self.gateway.clone()
    }

    /// What reads this hub's metrics.
    pub fn metrics(&self) -> Metrics {
        self.metrics.clone()
    }

    /// Runs the fleet and serves gRPC on `listener` until `stop`. Workers go on without it.
    pub async fn run(self, listener: TcpListener, stop: CancellationToken) -> Result<(), Error> {
        let listener = Listener::new(listener, &self.config.security);
        let serving = async {
            match &self.config.election {
                Some(election) => standby::run(&self, election, &listener, stop).await,
                None => term::run(&self, &listener, stop).await,
            }
        };
        let mut tenancy = self.config.tenants.subscribe();
        let guarding = async {
            while tenancy.changed().await.is_ok() {
                self.guard.set_tenancy(tenancy.borrow_and_update().clone());
            }
        };
        tokio::select! {
            result = serving => result,
            _ = futures::future::join(self.config.tenants.follow(), guarding) => unreachable!("following never ends"),
        }
    }
}
