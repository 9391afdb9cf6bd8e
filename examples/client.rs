//! Lists a fleet's instances, perhaps resyncs one, and watches until all are ready.
//!
//! ```sh
//! cargo run --example client -- --namespace default --resync simplest
//! ```

use std::{collections::BTreeSet, fs, io::Write, path::PathBuf};

use anyhow::{Context, Result, bail};
use clap::Parser;
use fleetward_api::{
    client::{self, Address, Connection},
    tls::ClientTls,
    v1::{self, State, WatchEventType, fleet_client::FleetClient},
};
use secrecy::SecretString;
use tonic::{Code, Status};

/// A small client of Fleetward's API
#[derive(Parser)]
pub struct Flags {
    /// The hub's gRPC address
    #[arg(long, default_value = "127.0.0.1:7400")]
    hub: Address,
    /// Use TLS, and trust the authorities in this file
    #[arg(long)]
    ca_file: Option<PathBuf>,
    /// File with a bearer token
    #[arg(long)]
    token_file: Option<PathBuf>,
    /// Only instances in this namespace
    #[arg(long, default_value = "")]
    namespace: String,
    /// Resync the instances of this name
    #[arg(long)]
    resync: Option<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    run(Flags::parse(), &mut std::io::stdout()).await
}

/// Does what `flags` ask, and reports to `out`.
pub async fn run(flags: Flags, out: &mut impl Write) -> Result<()> {
    let mut fleet = connect(&flags).await?;
    let request = v1::ListInstancesRequest {
        namespace: flags.namespace.clone(),
        ..Default::default()
    };
    let list = client::list_all(&mut fleet, request).await?;
    for cluster in list.uncounted_clusters {
        writeln!(out, "{cluster}: not counted")?;
    }
    for instance in list.instances {
        let state = instance.state().as_str_name();
        writeln!(out, "{}/{}: {state}", instance.cluster, instance.name)?;
    }

    if let Some(name) = flags.resync {
        let request = v1::ResyncRequest {
            namespace: flags.namespace.clone(),
            name,
            wait: true,
            ..Default::default()
        };
        for result in fleet.resync(request).await?.into_inner().results {
            let outcome = result.outcome().as_str_name();
            writeln!(out, "{outcome} with {} writes", result.writes)?;
        }
    }

    while let Err(status) = watch_until_ready(&mut fleet, &flags.namespace).await {
        // A watch that fell behind starts again, from the current state.
        if status.code() != Code::Aborted {
            bail!(status);
        }
    }
    Ok(writeln!(out, "all ready")?)
}

async fn connect(flags: &Flags) -> Result<FleetClient<Connection>> {
    let tls = flags.ca_file.clone().map(|file| ClientTls {
        authorities: Some(file),
        ..ClientTls::default()
    });
    let token = flags.token_file.as_ref().map(fs::read_to_string);
    let token = token.transpose().context("cannot read --token-file")?;
    let token = token.map(|text| SecretString::from(text.trim()));
    let connection = client::connect(&flags.hub, tls.as_ref(), token.as_ref()).await?;
    Ok(client::fleet_over(connection))
}

async fn watch_until_ready(
    fleet: &mut FleetClient<Connection>,
    namespace: &str,
) -> Result<(), Status> {
    let request = v1::WatchInstancesRequest {
        namespace: namespace.into(),
        ..Default::default()
    };
    let mut events = fleet.watch_instances(request).await?.into_inner();
    let (mut unready, mut is_whole) = (BTreeSet::new(), false);
    while let Some(event) = events.message().await? {
        let (kind, instance) = (event.r#type(), event.instance.unwrap_or_default());
        match kind {
            WatchEventType::Synced | WatchEventType::Coverage => {
                is_whole = event.uncounted_clusters.is_empty();
            }
            WatchEventType::Updated if instance.state() != State::Ready => {
                unready.insert(instance.key());
            }
            _ => {
                unready.remove(&instance.key());
            }
        }
        if is_whole && unready.is_empty() {
            return Ok(());
        }
    }
    Err(Status::unavailable("the hub ended the watch"))
}
