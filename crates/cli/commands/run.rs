//! `fleetward run`: a hub and workers in one process, talking gRPC as they would apart.

use anyhow::Result;
use clap::value_parser;

use super::hub::Hub;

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
    hub: Hub,
}

impl Run {
    pub async fn run(self) -> Result<()> {
        self.hub.run_with_workers("fleetward", self.workers).await
    }
}
