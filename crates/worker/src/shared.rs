//! The state of a running worker.

use std::sync::{Arc, atomic::AtomicBool};

use fleetward_api::{access::Guard, v1};
use fleetward_model::{WorkerId, tenancy::Tenancy};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{config::Config, engines::ClusterEngines, error::Error};

/// What the link to the hub and the gRPC service share.
pub(crate) struct Shared {
    pub config: Config,
    pub id: WorkerId,
    pub engines: Mutex<ClusterEngines>,
    /// As the hub last sent it. It says nothing before the worker has joined.
    pub tenancy: watch::Sender<Arc<Tenancy>>,
    pub guard: Guard,
    pub connected: AtomicBool,
    pub drained: AtomicBool,
    pub joined: Arc<AtomicBool>,
}

impl Shared {
    pub fn tenancy(&self) -> Arc<Tenancy> {
        self.tenancy.borrow().clone()
    }

    pub fn hear_tenants(&self, tenants: v1::Tenants) -> Result<(), Error> {
        let tenancy = Arc::new(Tenancy::try_from(tenants)?);
        if tenancy != self.tenancy() {
            self.engines.lock().set_tenancy(&tenancy);
            self.tenancy.send_replace(tenancy.clone());
        }
        self.guard.set_tenancy(tenancy);
        Ok(())
    }
}
