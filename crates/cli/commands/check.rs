//! `fleetward check`.

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Result, ensure};
use fleetward_cluster::{
    accounts::{Accounts, Purpose, cluster_identity, missing_rights, try_as_worker},
    kubeconfig::{Credentials, Error},
    ledger,
    sources::Inventory,
};
use fleetward_hub::Tenants;
use fleetward_manifests::kinds::CHART_RELEASE;
use fleetward_model::{ClusterName, tenancy::Tenancy};
use fleetward_renderer::Helm;
use fleetward_rollout::{Home, ROLLOUT, SET};
use futures::{StreamExt, stream};
use serde::Serialize;

use crate::{
    clusters::DirectAccess,
    output::{self, count},
    table::table,
};

const CLUSTERS_AT_ONCE: usize = 16;

/// Check the tenants file, and that a hub could reach and manage each cluster and its home
///
/// Give it the flags that the hub has. It needs no running hub, and changes nothing. The exit code
/// is 1 if there is a problem.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  fleetward check --kubeconfig-dir ./clusters --tenants tenants.yaml
  fleetward check --tenants tenants.yaml --no-clusters")]
pub struct Check {
    /// The tenants file
    #[arg(long, value_name = "FILE")]
    tenants: Option<PathBuf>,

    /// Only check the tenants file
    #[arg(long)]
    no_clusters: bool,

    #[command(flatten)]
    access: DirectAccess,
}

#[derive(Default, Serialize)]
struct Report {
    ok: bool,
    tenants: Option<Issues>,
    sources: Option<Issues>,
    /// There is none unless a hub with these flags would have rollouts.
    #[serde(skip_serializing_if = "Option::is_none")]
    home: Option<Cluster>,
    /// There is none unless the drivers include `helm`.
    #[serde(skip_serializing_if = "Option::is_none")]
    helm: Option<Issues>,
    clusters: Vec<Cluster>,
}

#[derive(Default, Serialize)]
struct Issues {
    problems: Vec<String>,
    warnings: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Cluster {
    name: String,
    server: Option<String>,
    /// There is none unless the cluster was reached.
    kubernetes_version: Option<String>,
    missing_permissions: Vec<String>,
    #[serde(flatten)]
    issues: Issues,
    #[serde(skip)]
    identity: Option<String>,
}

impl Check {
    pub async fn run(self) -> Result<()> {
        ensure!(
            self.tenants.is_some() || !self.no_clusters,
            "--no-clusters needs --tenants"
        );
        let mut report = Report::default();
        if !self.no_clusters {
            let Inventory {
                clusters: found,
                labels,
                unused_rules,
                unread,
            } = self.access.inventory().await?;
            let sources = report.sources.insert(Issues::default());
            sources.problems = unread.iter().map(ToString::to_string).collect();
            if found.is_empty() && unread.is_empty() {
                sources.problems.push("they hold no cluster".into());
            }
            let unused = |glob| format!("{glob:?} in the labels file matches no cluster");
            sources.warnings = unused_rules.iter().map(unused).collect();
            let checks = stream::iter(found).map(|(name, it)| self.check(name, it));
            report.clusters = checks.buffered(CLUSTERS_AT_ONCE).collect().await;
            note_duplicates(&mut report.clusters);
            if self.access.kinds().contains(&CHART_RELEASE) {
                // Workers may well run elsewhere, with one of their own.
                let warning = Helm::default()
                    .check()
                    .await
                    .err()
                    .map(|why| format!("on this machine, {why}"));
                report.helm = Some(Issues {
                    warnings: Vec::from_iter(warning),
                    ..Issues::default()
                });
            }
            if let Some(home) = self.access.home()? {
                report.home = Some(check_home(&home).await);
            }
            for (cluster, labels) in report.clusters.iter_mut().zip(labels.into_values()) {
                let unknown = labels
                    .err()
                    .map(|why| format!("its labels are not known: {why}"));
                cluster.issues.warnings.extend(unknown);
            }
        }
        if let Some(path) = &self.tenants {
            let issues = report.tenants.insert(Issues::default());
            match Tenants::open(path.clone()) {
                Ok(file) => issues.warnings = unplaced_tenants(&file.current(), &report.clusters),
                Err(error) => issues.problems.push(error.to_string()),
            }
        }
        let problems: usize = report.parts().map(|(_, it)| it.problems.len()).sum();
        report.ok = problems == 0;
        self.access.print(&report, || report.table())?;
        ensure!(report.ok, "found {}", count(&problems, "problem"));
        Ok(())
    }

    async fn check(&self, name: ClusterName, credentials: Result<Credentials, Error>) -> Cluster {
        let mut cluster = Cluster {
            name: name.to_string(),
            ..Cluster::default()
        };
        let examined = async { self.examine(&credentials?, &mut cluster).await }.await;
        let problem = examined.err().map(|error| output::explain(&error));
        cluster.issues.problems.extend(problem);
        cluster
    }

    async fn examine(&self, credentials: &Credentials, cluster: &mut Cluster) -> Result<()> {
        cluster.server = Some(credentials.endpoint().server);
        let api = credentials.connect().await?;
        cluster.kubernetes_version = Some(api.version().await?);

        let (fleet, drivers) = (&self.access.fleet, self.access.drivers());
        let crds = drivers.iter().flat_map(|driver| (driver.info.crds)());
        let crds = crds.filter_map(|crd| crd["metadata"]["name"].as_str().map(String::from));
        let (crds, kinds) = (crds.collect::<Vec<_>>(), self.access.kinds());
        let Issues { problems, warnings } = &mut cluster.issues;
        for right in missing_rights(
            &api,
            Purpose::Member {
                instances: &kinds,
                sets: &SET,
                crds: &crds,
            },
        )
        .await?
        {
            cluster.missing_permissions.push(right.to_string());
            if right.is_optional {
                warnings.push(format!(
                    "may not {right}, which rollouts or some commands need"
                ));
            } else {
                problems.push(format!("may not {right}"));
            }
        }
        if !problems.is_empty() {
            return Ok(());
        }
        cluster.identity = Some(cluster_identity(&api).await?);
        ledger::read(&api, fleet).await?;

        // Making an account for the purpose would be a change, and one that a hub would undo.
        let accounts = Accounts::new(api, fleet.clone(), [].into());
        let listed = accounts.list().await?;
        let token = match listed.iter().find(|(_, is_bound)| **is_bound) {
            Some((account, _)) => accounts.issue_token(account).await?,
            None => None,
        };
        Ok(try_as_worker(credentials.workers_endpoint(), token.as_ref()).await?)
    }
}

async fn check_home(home: &Home) -> Cluster {
    let mut cluster = Cluster {
        name: home
            .member
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default(),
        ..Cluster::default()
    };
    let examining = async {
        let credentials = home.credentials()?;
        cluster.server = Some(credentials.endpoint().server);
        let api = credentials.connect().await?;
        cluster.kubernetes_version = Some(api.version().await?);
        anyhow::Ok(missing_rights(&api, Purpose::Home(&ROLLOUT)).await?)
    };
    match examining.await {
        Ok(missing) => {
            cluster.missing_permissions = missing.iter().map(ToString::to_string).collect();
        }
        Err(error) => cluster.issues.problems.push(output::explain(&error)),
    }
    let missing = cluster.missing_permissions.iter();
    cluster
        .issues
        .problems
        .extend(missing.map(|it| format!("may not {it}, so rollouts would wait")));
    cluster
}

fn note_duplicates(clusters: &mut [Cluster]) {
    let mut names = HashMap::new();
    for cluster in clusters {
        if let Some(identity) = cluster.identity.take() {
            let first = names.entry(identity).or_insert(cluster.name.clone());
            if *first != cluster.name {
                let problem = format!("it is the same cluster as {first}");
                cluster.issues.problems.push(problem);
            }
        }
    }
}

/// A warning for each tenant that is in none of the clusters, which is likely a typing mistake.
fn unplaced_tenants(tenancy: &Tenancy, clusters: &[Cluster]) -> Vec<String> {
    let names: Vec<ClusterName> = clusters.iter().map(|it| it.name.as_str().into()).collect();
    tenancy
        .tenants()
        .filter(|tenant| !names.is_empty() && !names.iter().any(|name| tenant.is_in(name)))
        .map(|tenant| format!("the tenant {} is in none of the clusters", tenant.name))
        .collect()
}

impl Report {
    fn parts(&self) -> impl Iterator<Item = (String, &Issues)> {
        let files = [
            ("tenants", &self.tenants),
            ("sources", &self.sources),
            ("helm", &self.helm),
        ]
        .into_iter();
        let files = files.filter_map(|(name, issues)| Some((name.into(), issues.as_ref()?)));
        let clusters = self.clusters.iter();
        let home = self.home.iter().map(|it| ("home".into(), &it.issues));
        files
            .chain(home)
            .chain(clusters.map(|it| (format!("cluster/{}", it.name), &it.issues)))
    }

    fn table(&self) -> String {
        let mut rows = Vec::new();
        for (name, Issues { problems, warnings }) in self.parts() {
            let row = |result: &str, message: &str| [name.clone(), result.into(), message.into()];
            rows.extend(problems.is_empty().then(|| row("OK", "")));
            rows.extend(problems.iter().map(|it| row("Problem", it)));
            rows.extend(warnings.iter().map(|it| row("Warning", it)));
        }
        table(["CHECKED", "RESULT", "MESSAGE"], rows)
    }
}
