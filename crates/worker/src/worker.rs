//! Starts a worker's parts, and stops them.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use fleetward_api::{Listener, access::Guard, server, v1::worker_server};
use fleetward_model::WorkerId;
use fleetward_renderer::Helm;
use parking_lot::Mutex;
use tokio::{net::TcpListener, runtime::Runtime, sync::watch};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::{
    config::Config, engines::ClusterEngines, error::Error, link, metrics::Metrics, service,
    shared::Shared,
};

/// One worker. Each is a new incarnation, and inherits nothing from an earlier one of its name.
pub struct Worker {
    config: Config,
    guard: Guard,
    joined: Arc<AtomicBool>,
    metrics: Metrics,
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
        let config = self.config;
        let address = listener.local_addr()?;
        let listener = Listener::new(listener, &config.security);
        let threads = EngineThreads::start()?;
        let panicked = CancellationToken::new();
        let engines = ClusterEngines::new(
            config.name.clone(),
            config.drivers.clone(),
            Helm::new(config.helm.clone()),
            threads.handle(),
            panicked.clone(),
        );
        let id = WorkerId {
            name: config.name.clone(),
            incarnation: format!("{:016x}", rand::random::<u64>()).into(),
        };
        let shared = Arc::new(Shared {
            config,
            id,
            engines: Mutex::new(engines),
            tenancy: watch::Sender::default(),
            guard: self.guard,
            connected: AtomicBool::new(false),
            drained: AtomicBool::new(false),
            joined: self.joined,
        });
        self.metrics.follow(&shared);

        let done = CancellationToken::new();
        let service = service::Service(shared.clone());
        let routes = Routes::new(worker_server::WorkerServer::new(service));
        let names = [worker_server::SERVICE_NAME];
        let serving = server::serve(routes, &names, &listener, &shared.guard, done.clone());
        let working = async {
            let _done = done.drop_guard_ref();
            let result = panicked
                .run_until_cancelled(link::run(&shared, address, &stop))
                .await;
            shared.engines.lock().close();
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
        let runtime = self.0.as_ref().expect("taken only on drop");
        runtime.handle().clone()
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
