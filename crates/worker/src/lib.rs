//! Fleetward's worker: reconciles the shard that the hub gives it.
//!
//! A worker never sees a kubeconfig. For each cluster where it owns slots, the hub sends it an
//! address and a short-lived token, and it runs one engine there. It keeps doing so while the hub
//! is down.

mod in_hand;
mod inquiry;
mod link;
mod metrics;
mod posts;
mod resync;
mod service;

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use fleetward_api::{
    Listener, Security,
    access::Guard,
    client::Address,
    server,
    v1::{
        worker_server, {self},
    },
};
use fleetward_driver::Drivers;
use fleetward_model::{
    WorkerId, WorkerName,
    tenancy::{InvalidTenants, Tenancy},
};
use parking_lot::Mutex;
use secrecy::SecretString;
use tokio::{net::TcpListener, runtime::Runtime, sync::watch};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

pub use crate::metrics::Metrics;
use crate::posts::Posts;

/// How a worker is set up.
pub struct Config {
    /// The worker's name, which no other running worker may have.
    pub name: WorkerName,
    /// This release's version.
    pub version: String,
    /// Where the hub listens.
    pub hub: Address,
    /// What the hub asks of a worker that joins.
    pub join_token: SecretString,
    /// How its listeners and its stream to the hub are protected.
    pub security: Security,
    /// The drivers that the hub can ask for.
    pub drivers: Drivers,
}

/// Why a worker ended before it was told to.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The hub will not have this worker, and asking again would not change that.
    #[error("the hub at {hub} refused this worker: {why}")]
    Refused {
        /// Where the hub listens.
        hub: Address,
        /// What it said.
        why: String,
    },
    /// The join token cannot be sent.
    #[error("the join token must be one line of printable ASCII")]
    Token,
    /// The hub's tenants file has a rule that this release does not know, and so could not enforce.
    #[error("this worker is too old for the hub's tenants file")]
    Tenants(#[from] InvalidTenants),
    /// An engine's own task panicked. The hub moves the shard once this process is gone.
    #[error("an engine panicked; the log above says where")]
    Panicked,
    /// The operating system refused threads or a socket.
    #[error("cannot start the worker")]
    Start(#[from] io::Error),
    /// The gRPC server failed.
    #[error("cannot serve gRPC")]
    Serve(#[from] tonic::transport::Error),
}

/// One worker. Each is a new incarnation, and inherits nothing from an earlier one of its name.
pub struct Worker {
    config: Config,
    guard: Guard,
    joined: Arc<AtomicBool>,
    metrics: Metrics,
}

/// What the link to the hub and the gRPC service share.
struct Shared {
    config: Config,
    id: WorkerId,
    posts: Mutex<Posts>,
    /// As the hub last sent it. It says nothing before the worker has joined.
    tenancy: watch::Sender<Arc<Tenancy>>,
    guard: Guard,
    connected: AtomicBool,
    drained: AtomicBool,
    joined: Arc<AtomicBool>,
}

impl Shared {
    fn tenancy(&self) -> Arc<Tenancy> {
        self.tenancy.borrow().clone()
    }

    fn hear_tenants(&self, tenants: v1::Tenants) -> Result<(), Error> {
        let tenancy = Arc::new(Tenancy::try_from(tenants)?);
        if tenancy != self.tenancy() {
            self.posts.lock().set_tenancy(&tenancy);
            self.tenancy.send_replace(tenancy.clone());
        }
        self.guard.set_tenancy(tenancy);
        Ok(())
    }
}

impl Worker {
    /// A worker that has not joined yet.
    pub fn new(config: Config) -> Self {
        Self {
            guard: Guard::new(&config.security),
            config,
            joined: Arc::default(),
            metrics: Metrics::default(),
        }
    }

    /// What authenticates this worker's callers. It refuses all until the worker has joined.
    pub fn guard(&self) -> Guard {
        self.guard.clone()
    }

    /// What reads this worker's metrics.
    pub fn metrics(&self) -> Metrics {
        self.metrics.clone()
    }

    /// Tells whether the worker has joined a hub. It stays ready while the hub is down.
    pub fn readiness(&self) -> impl Fn() -> bool + Clone + Send + Sync + use<> {
        let joined = self.joined.clone();
        move || joined.load(Ordering::Relaxed)
    }

    /// Works and serves gRPC on `listener` until `stop`, then hands its shard over.
    pub async fn run(self, listener: TcpListener, stop: CancellationToken) -> Result<(), Error> {
        let Self {
            config,
            guard,
            joined,
            metrics,
        } = self;
        let address = listener.local_addr()?;
        let listener = Listener::new(listener, &config.security);
        let engines = EngineThreads::start()?;
        let panicked = CancellationToken::new();
        let posts = Posts::new(
            config.name.clone(),
            config.drivers.clone(),
            engines.handle(),
            panicked.clone(),
        );
        let id = WorkerId {
            name: config.name.clone(),
            incarnation: format!("{:016x}", rand::random::<u64>()).into(),
        };
        let shared = Arc::new(Shared {
            config,
            id,
            posts: Mutex::new(posts),
            tenancy: watch::Sender::default(),
            guard,
            connected: AtomicBool::new(false),
            drained: AtomicBool::new(false),
            joined,
        });
        metrics.follow(&shared);

        let done = CancellationToken::new();
        let routes = Routes::new(worker_server::WorkerServer::new(service::Service(
            shared.clone(),
        )));
        let serving = server::serve(
            routes,
            &[worker_server::SERVICE_NAME],
            &listener,
            &shared.guard,
            done.clone(),
        );
        let working = async {
            let _done = done.drop_guard_ref();
            let result = panicked
                .run_until_cancelled(link::run(&shared, address, &stop))
                .await;
            shared.posts.lock().close();
            result.unwrap_or(Err(Error::Panicked))
        };
        tokio::try_join!(working, async { Ok(serving.await?) }).map(drop)
    }
}

/// Engines have threads of their own, so that heartbeats never queue behind reconciles.
struct EngineThreads(Option<Runtime>);

impl EngineThreads {
    fn start() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("engine")
            .enable_all()
            .build()?;
        Ok(Self(Some(runtime)))
    }

    fn handle(&self) -> tokio::runtime::Handle {
        self.0
            .as_ref()
            .expect("taken only on drop")
            .handle()
            .clone()
    }
}

impl Drop for EngineThreads {
    fn drop(&mut self) {
        // A plain drop would block, which is not allowed inside another runtime.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
