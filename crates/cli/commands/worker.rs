//! `fleetward worker`.

use anyhow::{Context, Result};
use fleetward_api::client::Address;
use fleetward_model::WorkerName;
use fleetward_worker::Config;

use crate::{
    VERSION, daemon, drivers,
    listen::{self, ANY_PORT, DEFAULT_HUB, Ports},
    security::{Protection, Trust},
    serve,
    token::JoinToken,
    values,
};

/// Run a worker, which joins a hub and reconciles the instances that it is given
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  fleetward worker --name worker-1
  fleetward worker --hub hub.internal:7400 --ca-file ca.crt --join-token-file join-token")]
pub struct Worker {
    /// The hub's gRPC address
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_HUB)]
    hub: Address,

    /// A name that no other worker has. Keep it across restarts [default: the host name]
    #[arg(long, value_parser = values::name::<WorkerName>)]
    name: Option<WorkerName>,

    /// Where to serve this worker's own gRPC API; port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = ANY_PORT)]
    listen: Address,

    /// Where to serve /healthz, /readyz and /metrics; port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = ANY_PORT)]
    http: Address,

    #[command(flatten)]
    join_token: JoinToken,

    /// Allow a --hub or --listen beyond loopback even without TLS, or without callers
    #[arg(long)]
    insecure: bool,

    #[command(flatten)]
    logging: daemon::Logging,

    #[command(flatten)]
    trust: Trust,

    #[command(flatten)]
    protection: Protection,
}

impl Worker {
    pub async fn run(self) -> Result<()> {
        let mut security = self.protection.load(self.insecure, None)?;
        security.hub_tls = self.trust.load()?;
        let needs = "TLS (--ca-file or --tls), or the join token and the clusters' tokens would \
                     cross the network in the clear";
        let is_allowed = self.insecure || security.hub_tls.is_some();
        listen::check_exposure("--hub", &self.hub, is_allowed, needs)?;
        // The callers come from the hub. While there are none, the guard answers nobody there.
        let needs =
            "TLS (--tls-cert-file), or callers' tokens would cross the network in the clear";
        let is_allowed = self.insecure || security.tls.is_some();
        listen::check_exposure("--listen", &self.listen, is_allowed, needs)?;
        let name = self.name.map_or_else(host_name, Ok)?;
        let service = daemon::service("fleetward-worker", Some(name.to_string()));
        daemon::run(self.logging.start(service)?, async |stop| {
            let ports = Ports::open(&self.listen, &self.http).await?;
            let config = Config {
                helm: None,
                name,
                version: VERSION.into(),
                hub: self.hub,
                join_token: self.join_token.load()?,
                security,
                drivers: drivers::all(),
            };
            serve::worker(config, ports, stop).await
        })
        .await
    }
}

fn host_name() -> Result<WorkerName> {
    let host = hostname::get().context("cannot read the host name, so pass --name")?;
    values::name(&host.to_string_lossy())
        .context("the host name cannot name a worker, so pass --name")
}
