//! `fleetward demo`: a whole fleet on this machine, gone again when the command ends.

mod charts;
mod local_fleet;
mod samples;
mod tour;

use std::{future, path::PathBuf, sync::Arc, time::SystemTime};

use anyhow::{Result, bail};
use clap::{builder::RangedU64ValueParser, value_parser};
use fleetward_api::{
    Security,
    client::{self, Address},
    v1::{GetStatusRequest, ListRolloutsRequest, RolloutPhase},
};
use fleetward_model::Selector;
use fleetward_renderer::Helm;
use fleetward_sandbox::{Cluster, Options, Sandbox, tools};
use futures::{FutureExt, future::try_join_all};
use humantime::format_duration;
use tokio::{
    net::TcpListener,
    task::spawn_blocking,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use self::{
    local_fleet::LocalFleet,
    samples::{POLL_INTERVAL, READY_TIMEOUT},
};
use super::{hub::Listeners, run::MAX_WORKERS, status::Overview};
use crate::{
    client::failure,
    daemon, listen,
    output::{self, count},
    serve,
    supervisor::Supervisor,
};

/// Each is an API server of a few hundred megabytes, so there is no need for more names.
const CLUSTER_NAMES: [&str; 9] = [
    "east",
    "west",
    "north",
    "south",
    "central",
    "northeast",
    "northwest",
    "southeast",
    "southwest",
];

/// Try Fleetward: start real local clusters, a hub, workers and sample instances
#[derive(clap::Args)]
#[command(after_help = "\
The clusters are real API servers with simulated pods. etcd and Kubernetes are taken from
KUBEBUILDER_ASSETS or PATH, or else installed once with micromamba, mamba, conda or pixi.

Examples:
  fleetward demo
  OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4317 fleetward demo --clusters 2")]
pub struct Demo {
    /// How many clusters to start
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=CLUSTER_NAMES.len() as u64))]
    clusters: usize,

    /// How many workers to start
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = value_parser!(u32).range(1..=MAX_WORKERS))]
    workers: u32,

    #[command(flatten)]
    listeners: Listeners,

    /// Exit once the samples are ready, instead of running until Ctrl-C
    #[arg(long)]
    exit_when_ready: bool,
}

impl Demo {
    pub async fn run(self) -> Result<()> {
        let telemetry = fleetward_telemetry::init_quiet(daemon::service("fleetward", None))?;
        daemon::run(telemetry, async |stop| self.start(stop).await).await
    }

    async fn start(self, stop: CancellationToken) -> Result<()> {
        // Before the slow part, so that a port in use is reported at once.
        let mut ports = self.listeners.open(false).await?;
        let mut security = Security {
            insecure: self.listeners.insecure,
            ..Security::default()
        };
        ports.admit_own_user(&mut security);
        let names = &CLUSTER_NAMES[..self.clusters];
        let clusters = count(&names.len(), "Kubernetes cluster");
        progress(&format!("Starting {clusters}: {}", names.join(", ")));
        let starting = async {
            let (sandbox, helm) = tokio::join!(
                Sandbox::start(Options::new(names.iter().copied())),
                find_helm()
            );
            anyhow::Ok((sandbox?, helm))
        };
        let Some((sandbox, helm)) = stop.run_until_cancelled(starting).await.transpose()? else {
            return Ok(());
        };

        let workers = count(&self.workers, "worker");
        progress(&format!("Starting a hub and {workers}"));
        let repository = TcpListener::bind(listen::ANY_PORT).await?;
        // Kept here as well, so that the clusters outlast the hub and the workers.
        let fleet = Arc::new(LocalFleet {
            hub: listen::local_address(ports.grpc.local_addr()?)?,
            http: listen::local_address(ports.http.local_addr()?)?,
            join_token_file: sandbox.dir().join("join-token"),
            repository: helm
                .as_ref()
                .and(Some(format!("http://{}", repository.local_addr()?))),
            sandbox,
        });
        let config = fleet.hub_config(security)?;
        let mut supervisor = Supervisor::under(&stop);
        supervisor.spawn(|stop| serve::hub(config, ports, (self.workers, helm), stop));
        supervisor.spawn(|stop| async move {
            let served = stop.run_until_cancelled(charts::serve(repository)).await;
            anyhow::Ok(served.unwrap_or(Ok(()))?)
        });
        let shared = fleet.clone();
        supervisor.spawn(|stop| async move {
            let shown = stop.run_until_cancelled(self.show(&shared)).await;
            shown.unwrap_or(Ok(()))
        });
        supervisor.wait().await
    }

    async fn show(&self, fleet: &LocalFleet) -> Result<()> {
        let expected = samples::COUNT * self.clusters;
        progress(&format!(
            "Creating {} sample instances, and rollouts",
            expected + 1
        ));
        // Each rollout has a set and one more instance, in the first cluster or in all.
        let expected = expected + 2 + fleet.repository.as_ref().map_or(0, |_| 2 * self.clusters);
        samples::create(fleet).await?;

        progress("Waiting for them to become ready");
        let (overview, (), tour) = tokio::try_join!(
            self.wait_until_ready(&fleet.hub, expected),
            start_garbage_collection(&fleet.sandbox).map(Ok),
            tour::text(fleet).map(Ok),
        )?;
        output::print(&format!(
            "Fleetward is running: {expected} instances are ready in {}, one is stuck on \
             purpose, and a rollout waits for your approval.\n\n{}\n\n{tour}",
            count(&self.clusters, "cluster"),
            overview.render(SystemTime::now()),
        ))?;
        if !self.exit_when_ready {
            output::print("\nPress Ctrl-C to stop, and remove the clusters.")?;
            future::pending::<()>().await;
        }
        Ok(())
    }

    async fn wait_until_ready(&self, hub: &Address, expected: usize) -> Result<Overview> {
        let mut fleet = client::fleet(hub, None).await?;
        let failure = |status| failure(hub, &status);
        let deadline = Instant::now() + READY_TIMEOUT;
        loop {
            let summary = fleet.get_status(GetStatusRequest::default()).await;
            let summary = summary.map_err(failure)?.into_inner();
            let counts = summary.instances.unwrap_or_default();
            let (ready, is_one_stuck) = (counts.ready, counts.progressing > 0);
            let rollouts = fleet.list_rollouts(ListRolloutsRequest::default()).await;
            let is_waiting = rollouts.is_ok_and(|it| {
                it.get_ref()
                    .rollouts
                    .iter()
                    .any(|it| it.phase() == RolloutPhase::AwaitingApproval)
            });
            if ready as usize >= expected
                && is_one_stuck
                && is_waiting
                && summary.workers_ready >= self.workers
            {
                return Overview::fetch(&mut fleet, &Selector::default())
                    .await
                    .map_err(failure);
            }
            if Instant::now() > deadline {
                let overview = Overview::fetch(&mut fleet, &Selector::default())
                    .await
                    .map_err(failure)?;
                output::note(overview.render(SystemTime::now()));
                bail!(
                    "only {ready} of {expected} instances are ready after {}; \
                     run again with FLEETWARD_LOG=info to see more",
                    format_duration(READY_TIMEOUT)
                );
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

/// The one on `PATH`, or else one that is installed now. The rest of the demo works without.
async fn find_helm() -> Option<PathBuf> {
    let found = spawn_blocking(tools::helm).await.ok()?;
    let checked = match found {
        Ok(program) => Helm::new(Some(program)).check().await.map(Into::into),
        Err(error) => Err(error.to_string()),
    };
    checked
        .inspect_err(|why| output::warn(format_args!("the demo has no chart: {why}")))
        .ok()
}

/// Call this once the CRDs are installed: the collector is slow to notice later ones.
async fn start_garbage_collection(sandbox: &Sandbox) {
    let clusters = sandbox.clusters().iter();
    let starting = clusters.map(Cluster::start_controller_manager);
    if let Err(error) = try_join_all(starting).await {
        output::note(format_args!(
            "warning: deleting a Jaeger will leave its children behind: {}",
            output::explain(&error.into())
        ));
    }
}

fn progress(step: &str) {
    output::note(format_args!("{step} ..."));
}
