//! `fleetward uninstall`.

use anyhow::{Result, bail, ensure};
use fleetward_cluster::{
    kubeconfig::{self, Credentials},
    uninstall,
};
use fleetward_model::ClusterName;
use futures::{StreamExt, stream};
use serde::Serialize;

use crate::{
    clusters::DirectAccess,
    output::{self, count, printable},
    table::table,
};

/// Most of the time goes into waiting for a hub to show itself.
const CLUSTERS_AT_ONCE: usize = 64;

/// Remove Fleetward's accounts, role, ledger, finalizers, adoptions and pauses from clusters
///
/// Workloads, instances and CRDs stay. It talks to the clusters themselves, and first watches each
/// for 15 seconds to make sure that no hub is managing it. It is safe to repeat.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  fleetward uninstall --context east --all --dry-run
  fleetward uninstall --kubeconfig-dir ./clusters --cluster east")]
pub struct Uninstall {
    /// A cluster to remove Fleetward from; repeat it for several
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    cluster: Vec<String>,

    /// Every cluster of the sources
    #[arg(long)]
    all: bool,

    /// Only show what would be removed
    #[arg(long)]
    dry_run: bool,

    /// Do not look for a hub first. One that is running puts everything back
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    access: DirectAccess,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    dry_run: bool,
    clusters: Vec<Outcome>,
}

#[derive(Serialize)]
struct Outcome {
    name: ClusterName,
    removed: Vec<String>,
    problem: Option<String>,
}

impl Uninstall {
    pub async fn run(self) -> Result<()> {
        ensure!(
            self.all == self.cluster.is_empty(),
            "choose the clusters with either --cluster or --all"
        );
        let (mut found, unread) = self
            .access
            .clusters
            .sources()?
            .read(&self.access.fleet)
            .await;
        // With a source missing, a name might stand for another cluster than it does for the hub.
        if let Some(error) = unread.into_iter().next() {
            return Err(error.into());
        }
        if let Some(unknown) = self.cluster.iter().find(|it| !found.contains_key(&***it)) {
            let known = found.keys().map(ClusterName::as_str);
            let known = known.collect::<Vec<_>>().join(", ");
            bail!("there is no cluster {unknown:?}, only: {known}");
        }
        found.retain(|name, _| self.all || self.cluster.iter().any(|it| it == name.as_str()));
        ensure!(!found.is_empty(), "the sources hold no cluster");

        let clear = async |(name, credentials)| {
            let mut removed = Vec::new();
            let ended = self.clear(credentials, &mut removed).await;
            Outcome {
                name,
                removed,
                problem: ended.err().map(|error| output::explain(&error)),
            }
        };
        let clusters = stream::iter(found).map(clear).buffered(CLUSTERS_AT_ONCE);
        let report = Report {
            dry_run: self.dry_run,
            clusters: clusters.collect().await,
        };
        self.access.print(&report, report.table())?;
        let failed = report.clusters.iter().filter(|it| it.problem.is_some());
        let failed: Vec<_> = failed.map(|it| printable(it.name.as_str())).collect();
        let clusters = count(&failed.len(), "cluster");
        ensure!(
            failed.is_empty(),
            "{clusters} failed: {}",
            failed.join(", ")
        );
        Ok(())
    }

    async fn clear(
        &self,
        credentials: Result<Credentials, kubeconfig::Error>,
        removed: &mut Vec<String>,
    ) -> Result<()> {
        let drivers = self.access.drivers();
        let removal = uninstall::Uninstall {
            api: &credentials?.connect().await?,
            fleet: &self.access.fleet,
            rules: drivers.permissions(),
            claim: drivers.iter().flat_map(|driver| driver.claim()).collect(),
            kinds: &self.access.kinds(),
            dry_run: self.dry_run,
            force: self.force,
        };
        Ok(removal.run(removed).await?)
    }
}

impl Report {
    fn table(&self) -> String {
        let done = if self.dry_run { "Planned" } else { "Removed" };
        let mut rows = Vec::new();
        for cluster in &self.clusters {
            let row =
                |outcome: &str, what: &str| [cluster.name.to_string(), outcome.into(), what.into()];
            rows.extend(cluster.removed.iter().map(|what| row(done, what)));
            match &cluster.problem {
                Some(problem) => rows.push(row("Failed", problem)),
                None if cluster.removed.is_empty() => rows.push(row("Clean", "nothing to remove")),
                None => {}
            }
        }
        table(["CLUSTER", "OUTCOME", "WHAT"], rows)
    }
}
