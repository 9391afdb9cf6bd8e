//! `fleetward drain`.

use anyhow::Result;
use fleetward_api::v1::DrainRequest;
use fleetward_model::WorkerName;

use crate::{
    client::{Client, Fleet},
    output::count,
    values,
};

/// Move every slot off a worker and wait for that. It takes no more until it restarts
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  fleetward drain worker-2 --timeout 30s")]
pub struct Drain {
    /// The worker's name, as `fleetward get workers` shows it
    #[arg(value_parser = values::name::<WorkerName>)]
    worker: WorkerName,

    #[command(flatten)]
    client: Client,
}

impl Drain {
    pub async fn run(self) -> Result<()> {
        let Self { worker, client } = self;
        let request = DrainRequest {
            worker: worker.to_string(),
        };
        let reply = client.ask(Fleet::drain, request).await?;
        let slots = count(&reply.slots_moved, "slot");
        client.print(&reply, || format!("{worker} is drained: {slots} moved."))
    }
}
