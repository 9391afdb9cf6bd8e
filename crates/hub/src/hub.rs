//! The parts of a hub that last whether it leads or stands by.

use std::sync::Arc;

use fleetward_api::access::Guard;
use fleetward_cluster::kubeconfig;

use crate::{config::Config, gateway::Gateway, metrics::Metrics, sources};

/// Why a hub could not start, or ended before it was told to.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The source of clusters, or the kubeconfig of the election or the home, cannot be used.
    #[error(transparent)]
    Kubeconfig(#[from] kubeconfig::Error),
    /// The gRPC server failed.
    #[error("cannot serve gRPC")]
    Serve(#[from] tonic::transport::Error),
}

/// A hub whose configuration has been checked.
pub struct Hub {
    pub(crate) config: Arc<Config>,
    pub(crate) guard: Guard,
    pub(crate) gateway: Gateway,
    pub(crate) metrics: Metrics,
}

impl Hub {
    /// Fails if the source of clusters cannot be read, or if a kubeconfig that was asked for by name
    /// has no usable context. One bad file in a directory only fails its own cluster.
    pub fn new(mut config: Config) -> Result<Self, Error> {
        sources::prepare(&mut config.sources)?;
        if let Some(election) = &config.election {
            election.credentials()?;
        }
        if let Some(home) = &config.home {
            home.credentials()?;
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
}
