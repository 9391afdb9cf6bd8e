//! One term as the leading hub. It starts from nothing but the configuration.

use std::sync::Arc;

use fleetward_api::{
    Listener, server,
    v1::{
        coordinator_server::{
            CoordinatorServer, {self},
        },
        fleet_server::{
            FleetServer, {self},
        },
    },
};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinError;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tonic::service::Routes;

use crate::{
    Config, Error, Hub, coordinator::Coordinator, fleet::Fleet, gateway::Way, placer,
    service::Service, sources,
};

/// What the tasks of a term share.
pub(crate) struct Term {
    pub config: Arc<Config>,
    /// The drivers' CRDs. They are large, so all keepers share one copy.
    pub crds: Vec<Value>,
    pub fleet: Mutex<Fleet>,
    pub started_at: Timestamp,
    /// Ends the term's streams.
    pub over: CancellationToken,
}

pub(crate) async fn run(
    hub: &Hub,
    listener: &Listener,
    stop: CancellationToken,
) -> Result<(), Error> {
    let config = hub.config.clone();
    let mut tenancy = config.tenants.subscribe();
    let fleet = Mutex::new(Fleet::new(
        config.worker_timeout,
        tenancy.borrow_and_update().clone(),
    ));
    let term = Arc::new(Term {
        crds: config.drivers.crds(),
        config,
        fleet,
        started_at: Timestamp::now(),
        over: stop.child_token(),
    });
    let _over = term.over.clone().drop_guard();
    // Workers that hold a cluster the hub does not know are dismissed, so know them all first.
    let Some(following) = stop.run_until_cancelled(sources::start(term.clone())).await else {
        return Ok(());
    };
    // Any sooner, and the metrics would be those of a fleet with no clusters.
    hub.metrics.follow(&term);
    let following = AbortOnDropHandle::new(tokio::spawn(following));
    let placing = AbortOnDropHandle::new(tokio::spawn(placer::run(term.clone())));
    let spreading = async {
        while tenancy.changed().await.is_ok() {
            let changed = tenancy.borrow_and_update().clone();
            term.fleet.lock().set_tenancy(&changed);
        }
    };

    let routes = Routes::new(FleetServer::new(Service(term.clone())));
    let _open = hub
        .gateway
        .open(Way::Here(hub.guard.protect(routes.clone())));
    let routes = routes.add_service(CoordinatorServer::new(Coordinator(term.clone())));
    let services = [fleet_server::SERVICE_NAME, coordinator_server::SERVICE_NAME];
    tokio::select! {
        result = server::serve(routes, &services, listener, &hub.guard, stop) => result?,
        ended = following => unwind(ended),
        ended = placing => unwind(ended),
        () = spreading => {}
        () = crate::quota::run(&term) => {}
    }
    Ok(())
}

/// Passes a task's panic on to its owner. A hub that half works is worse than one that restarts.
pub(crate) fn unwind<T>(ended: Result<T, JoinError>) -> T {
    ended.unwrap_or_else(|error| {
        std::panic::resume_unwind(
            error
                .try_into_panic()
                .unwrap_or_else(|error| Box::new(error)),
        )
    })
}
