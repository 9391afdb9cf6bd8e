//! Runs a hub: it serves while it leads, and otherwise passes connections on to the leader.
//!
//! Passing on bytes, and not calls, covers every service and stream alike, so callers and workers
//! can reach any hub behind one address. Their TLS ends at the leader, which sees their certificates.

use std::sync::Arc;

use fleetward_api::{
    Listener, client, server,
    v1::{
        coordinator_server::{self, CoordinatorServer},
        fleet_server::{self, FleetServer},
    },
};
use jiff::Timestamp;
use tokio::{
    net::TcpListener,
    sync::{Semaphore, watch},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tonic::service::Routes;

use crate::{
    config::Election,
    election::{Candidate, LeaseHolder},
    gateway::Backend,
    hub::{Error, Hub},
    leader::Leader,
    panics::unwind,
    placer, quota, rollouts,
    rpc::{Coordinator, Service},
    sources,
    state::Fleet,
};

/// In how many clusters the CRDs are being installed at once.
const INSTALLS_AT_ONCE: usize = 64;

impl Hub {
    /// Runs the fleet and serves gRPC on `listener` until `stop`. Workers go on without it.
    pub async fn run(self, listener: TcpListener, stop: CancellationToken) -> Result<(), Error> {
        let listener = Listener::new(listener, &self.config.security);
        let serving = async {
            match &self.config.election {
                Some(election) => campaign(&self, election, &listener, stop).await,
                None => lead(&self, &listener, stop).await,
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

async fn campaign(
    hub: &Hub,
    election: &Election,
    listener: &Listener,
    stop: CancellationToken,
) -> Result<(), Error> {
    let mut candidate = Candidate::new(election, &hub.config.fleet);
    let holder = watch::Sender::default();
    let result = tokio::select! {
        () = candidate.campaign(&holder) => unreachable!("a campaign never ends"),
        result = follow(hub, holder.subscribe(), listener, &stop) => result,
    };
    candidate.resign().await;
    result
}

async fn follow(
    hub: &Hub,
    mut holder: watch::Receiver<LeaseHolder>,
    listener: &Listener,
    stop: &CancellationToken,
) -> Result<(), Error> {
    while !stop.is_cancelled() {
        let role = holder.borrow_and_update().clone();
        let stopping = stop.child_token();
        let acting = async {
            match role {
                LeaseHolder::This => {
                    tracing::info!("this hub leads");
                    return lead(hub, listener, stopping.clone()).await;
                }
                LeaseHolder::Other(address) => {
                    tracing::info!(leader = %address.escape_default(), "this hub stands by");
                    let tls = hub.config.security.hub_tls.as_ref();
                    let _open = address.parse().map(|leader| {
                        hub.gateway
                            .open(Backend::Remote(client::channel(&leader, tls)))
                    });
                    // Its end closes the connections, so that callers find the next leader.
                    stopping.run_until_cancelled(listener.relay(&address)).await;
                }
                // Callers wait in the listener's backlog until there is a leader.
                LeaseHolder::Unknown => stopping.cancelled().await,
            }
            Ok(())
        };
        let superseded = async {
            stopping.run_until_cancelled(holder.changed()).await;
            stopping.cancel();
            Ok(())
        };
        tokio::try_join!(acting, superseded)?;
    }
    Ok(())
}

async fn lead(hub: &Hub, listener: &Listener, stop: CancellationToken) -> Result<(), Error> {
    let config = hub.config.clone();
    let mut tenancy = config.tenants.subscribe();
    let fleet = Fleet::new(config.worker_timeout, tenancy.borrow_and_update().clone());
    let leader = Arc::new(Leader {
        crds: config.drivers.crds(),
        installing: Semaphore::new(INSTALLS_AT_ONCE),
        worker_rules: config.drivers.permissions_under(&fleet.tenancy()).into(),
        rollouts: rollouts::controller(&config),
        config,
        fleet,
        started_at: Timestamp::now(),
        stopping: stop.child_token(),
    });
    let _stopping = leader.stopping.clone().drop_guard();
    // Workers that hold a cluster the hub does not know are dismissed, so know them all first.
    let Some(following) = stop
        .run_until_cancelled(sources::start(leader.clone()))
        .await
    else {
        return Ok(());
    };
    // Any sooner, and the metrics would be those of a fleet with no clusters.
    hub.metrics.follow(&leader);
    let following = AbortOnDropHandle::new(tokio::spawn(following));
    let placing = AbortOnDropHandle::new(tokio::spawn(placer::run(leader.clone())));
    let spreading = async {
        while tenancy.changed().await.is_ok() {
            let changed = tenancy.borrow_and_update().clone();
            leader.fleet.set_tenancy(changed);
            leader.fleet.changes.coverage_changed();
        }
    };

    let routes = Routes::new(FleetServer::new(Service(leader.clone())));
    let _open = hub
        .gateway
        .open(Backend::Local(hub.guard.protect(routes.clone())));
    let routes = routes.add_service(CoordinatorServer::new(Coordinator(leader.clone())));
    let services = [fleet_server::SERVICE_NAME, coordinator_server::SERVICE_NAME];
    let timing = leader.clone();
    let timing =
        AbortOnDropHandle::new(tokio::spawn(async move { timing.fleet.keep_time().await }));
    let rolling_out = AbortOnDropHandle::new(tokio::spawn(rollouts::run(leader.clone())));
    tokio::select! {
        result = server::serve(routes, &services, listener, &hub.guard, stop) => result?,
        ended = following => unwind(ended),
        ended = placing => unwind(ended),
        ended = timing => unwind(ended),
        ended = rolling_out => unwind(ended),
        () = spreading => {}
        () = quota::run(&leader) => {}
    }
    Ok(())
}
