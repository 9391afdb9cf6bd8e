//! Runs a hub or a worker behind its ports, with the probes and `/metrics`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use fleetward_api::{
    Listener,
    web::{self, Refusal, Visitor},
};
use fleetward_hub::Hub;
use fleetward_telemetry::{
    metrics::{self, Metric, Scrape},
    probes,
};
use fleetward_worker::Worker;
use futures::FutureExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::{
    VERSION,
    listen::{self, ANY_PORT, Ports},
    supervisor::Supervisor,
};

const BUILD: Metric = Metric::new("fleetward_build_info", "The release that runs. Always 1.");

/// Runs a hub and `count` workers, which may be none, until `stop` or until any of them fails. They
/// run `helm`, or else the one on `PATH`.
pub async fn hub(
    config: fleetward_hub::Config,
    ports: Ports,
    (count, helm): (u32, Option<PathBuf>),
    stop: CancellationToken,
) -> Result<()> {
    let (mut workers, mut readiness, mut of_workers) = (Vec::new(), Vec::new(), Vec::new());
    for number in 1..=count {
        let name = format!("worker-{number}");
        let listener = TcpListener::bind(ANY_PORT).await;
        let listener = listener.with_context(|| format!("cannot open a port for {name}"))?;
        let worker = Worker::new(fleetward_worker::Config {
            helm: helm.clone(),
            name: name.as_str().into(),
            version: config.version.clone(),
            hub: listen::local_address(ports.grpc.local_addr()?)?,
            join_token: config.join_token.clone(),
            security: config.security.clone(),
            drivers: config.drivers.clone(),
        });
        readiness.push(worker.readiness());
        of_workers.push(worker.metrics());
        workers.push((name, worker, listener));
    }
    let security = config.security.clone();
    let hub = Hub::new(config)?;
    ports.announce("hub")?;

    let pages = probes::routes(move || readiness.iter().all(|ready| ready()))
        .merge(metrics_route(Some(hub.metrics()), of_workers))
        .merge(fleetward_page::routes(hub.gateway()));
    let http = Listener::new(ports.http, &security);
    let mut supervisor = Supervisor::default();
    supervisor.spawn(|stop| web::serve(pages, http, hub.guard(), stop).map(anyhow::Ok));
    supervisor.spawn(|stop| hub.run(ports.grpc, stop));
    // Workers need the hub in order to give their slots up.
    supervisor.spawn_first_to_stop(&stop, |stop| {
        let mut running = Supervisor::under(&stop);
        // Without this, a hub that has no workers of its own would stop at once.
        running.spawn(|stop| stop.cancelled_owned().map(anyhow::Ok));
        for (name, worker, listener) in workers {
            running.spawn(|stop| worker.run(listener, stop).map(|ended| ended.context(name)));
        }
        running.wait()
    });
    supervisor.wait().await
}

/// Runs a worker until `stop`, or until it fails.
pub async fn worker(
    config: fleetward_worker::Config,
    ports: Ports,
    stop: CancellationToken,
) -> Result<()> {
    let security = config.security.clone();
    let worker = Worker::new(config);
    ports.announce("worker")?;
    let metrics = metrics_route(None, vec![worker.metrics()]);
    let pages = probes::routes(worker.readiness()).merge(metrics);
    let http = Listener::new(ports.http, &security);
    // The probes outlast the signal: a worker that is handing its shard over is alive.
    let mut supervisor = Supervisor::default();
    supervisor.spawn(|ended| web::serve(pages, http, worker.guard(), ended).map(anyhow::Ok));
    supervisor.spawn_first_to_stop(&stop, |stop| worker.run(ports.grpc, stop));
    supervisor.wait().await
}

/// `/metrics`, for a process with this hub and these workers.
fn metrics_route(
    hub: Option<fleetward_hub::Metrics>,
    workers: Vec<fleetward_worker::Metrics>,
) -> Router {
    let gather = move || {
        let mut scrape = Scrape::default();
        scrape.gauge(BUILD, &[("version", VERSION)], 1);
        if let Some(hub) = hub {
            hub.scrape(&mut scrape);
        }
        for worker in workers {
            worker.scrape(&mut scrape);
        }
        scrape.encode()
    };
    let answer = move |Visitor { principal, .. }: Visitor| async move {
        if !principal.is_fleet_wide() {
            let why = format!("metrics show the whole fleet, and {principal} has only one tenant");
            return Err(Refusal(Status::permission_denied(why)));
        }
        let body = tokio::task::spawn_blocking(gather).await;
        let body = body.map_err(|_| Status::internal("cannot gather the metrics"))?;
        Ok(([(CONTENT_TYPE, metrics::CONTENT_TYPE)], body))
    };
    Router::new().route("/metrics", get(answer))
}
