//! `fleetward run`: a hub and workers in one process, talking gRPC as they would apart.

use anyhow::{Context, Result};
use clap::value_parser;
use fleetward_hub::Hub;
use fleetward_telemetry::probes;
use fleetward_worker::Worker;
use futures::FutureExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::hub::HubFlags;
use crate::{
    daemon,
    listen::{
        ANY_PORT, Ports, {self},
    },
    metrics,
    supervisor::Supervisor,
};

/// More would gain nothing in one process, and is likely a typing mistake.
pub const MAX_WORKERS: i64 = 64;

/// Run a hub and workers in one process
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  fleetward run                               Manage the current context's cluster
  fleetward run --all-contexts --workers 4    Manage every cluster in the kubeconfig")]
pub struct Run {
    /// How many workers to run, named worker-1 and so on
    #[arg(long, value_name = "N", default_value_t = 2)]
    #[arg(value_parser = value_parser!(u32).range(1..=MAX_WORKERS))]
    workers: u32,

    #[command(flatten)]
    logging: daemon::Logging,

    #[command(flatten)]
    hub: HubFlags,
}

impl Run {
    pub async fn run(self) -> Result<()> {
        let telemetry = self.logging.start(daemon::service("fleetward", None))?;
        daemon::run(telemetry, async |stop| {
            let (config, ports) = self.hub.prepare().await?;
            serve(config, ports, self.workers, stop).await
        })
        .await
    }
}

/// Runs a hub and `workers` workers until `stop`, or until any of them fails.
pub async fn serve(
    config: fleetward_hub::Config,
    ports: Ports,
    workers: u32,
    stop: CancellationToken,
) -> Result<()> {
    let address = listen::local_address(ports.grpc.local_addr()?)?;
    let mut crew = Vec::new();
    for number in 1..=workers {
        let name = format!("worker-{number}");
        let listener = TcpListener::bind(ANY_PORT).await;
        let listener = listener.with_context(|| format!("cannot open a port for {name}"))?;
        let worker = Worker::new(fleetward_worker::Config {
            name: name.as_str().into(),
            version: config.version.clone(),
            hub: address.clone(),
            join_token: config.join_token.clone(),
            security: config.security.clone(),
            drivers: config.drivers.clone(),
        });
        crew.push((name, worker, listener));
    }
    let readiness: Vec<_> = crew
        .iter()
        .map(|(_, worker, _)| worker.readiness())
        .collect();
    let all_ready = move || readiness.iter().all(|ready| ready());
    let security = config.security.clone();
    let hub = Hub::new(config)?;
    ports.announce("hub")?;

    let mut supervisor = Supervisor::default();
    let of_workers = crew.iter().map(|(_, worker, _)| worker.metrics()).collect();
    let pages = probes::routes(all_ready)
        .merge(metrics::routes(Some(hub.metrics()), of_workers))
        .merge(fleetward_page::routes(hub.gateway()));
    supervisor.spawn(|stop| listen::serve_http(ports.http, &security, hub.guard(), pages, stop));
    supervisor.spawn(|stop| hub.run(ports.grpc, stop));
    // Workers need the hub in order to give their slots up.
    supervisor.spawn_first_to_stop(&stop, |stop| {
        let mut workers = Supervisor::under(&stop);
        for (name, worker, listener) in crew {
            workers.spawn(|stop| worker.run(listener, stop).map(|ended| ended.context(name)));
        }
        workers.wait()
    });
    supervisor.wait().await
}
