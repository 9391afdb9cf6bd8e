//! `fleetward rollout plan`.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use fleetward_api::v1::{ClusterPlan, PlanRolloutRequest, PlanRolloutResponse, Rollout};
use fleetward_cluster::text;
use fleetward_driver::Child;
use fleetward_model::{NAMESPACE, Selector, manifests};
use fleetward_rollout::ROLLOUT;
use serde_json::json;

use crate::{
    client::Client,
    colour::{BOLD, Colour, RED, YELLOW},
    hunks,
    output::{self, Format, count, printable},
    selection::ClusterSelection,
};

const NAMES_PER_LINE: usize = 10;

/// Show a rollout's waves, each cluster's values and a server-side diff. It stores nothing
///
/// Clusters with the same values and the same diff are shown together, and the data of Secrets is
/// hidden. The exit code is 1 if the spec is invalid, or would fail in a cluster.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  fleetward rollout plan -f tracing.yaml
  fleetward rollout plan -f tracing.yaml -l env=staging
  fleetward rollout plan tracing")]
pub struct Plan {
    /// The stored rollout to plan, or with -f, which of the file's
    #[arg(value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    rollout: Option<String>,

    /// A file with the FleetRollout as it is to be, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    filename: Option<PathBuf>,

    /// Its namespace [default: the file's, or else fleetward-system]
    #[arg(short, long, value_parser = NonEmptyStringValueParser::new())]
    namespace: Option<String>,

    #[command(flatten)]
    selection: ClusterSelection,
}

impl Plan {
    pub async fn run(self, client: &Client) -> Result<()> {
        let request = self.request()?;
        let failure = |status| client.failure(&status);
        let receiving = async {
            let mut replies = client
                .connect()
                .await?
                .plan_rollout(request)
                .await
                .map_err(failure)?
                .into_inner();
            let mut plan = Grouped::default();
            while let Some(reply) = replies.message().await.map_err(failure)? {
                if !matches!(client.output, Format::Table) {
                    client.print_one(&reply, String::new)?;
                }
                plan.add(reply);
            }
            Ok(plan)
        };
        let plan = client.in_time(receiving).await?;
        if matches!(client.output, Format::Table) {
            output::print(&plan.text(Colour::of_stdout()))?;
        }
        let waves = plan
            .rollout
            .waves
            .split_last()
            .map(|it| it.1)
            .unwrap_or_default();
        ensure!(
            plan.rollout.clusters > 0,
            "spec.clusters selects no cluster; see `fleetward get clusters --show-labels`"
        );
        for wave in waves.iter().filter(|it| it.size == 0) {
            output::warn(format_args!(
                "wave {} takes no cluster, so it proves nothing and does not soak",
                printable(&wave.name)
            ));
        }
        let failing: usize = plan
            .groups
            .iter()
            .filter(|it| !it.0.failure.is_empty())
            .map(|it| it.1.len())
            .sum();
        ensure!(
            failing == 0,
            "it would fail in {}",
            count(&failing, "cluster")
        );
        Ok(())
    }

    fn request(self) -> Result<PlanRolloutRequest> {
        let Selector {
            cluster,
            cluster_selector,
            ..
        } = self.selection.into();
        let (written, name, manifest) = match (&self.filename, self.rollout) {
            (Some(path), name) => find(path, name.as_deref())?,
            (None, Some(name)) => (None, name, String::new()),
            (None, None) => bail!("name a rollout, or give a file with -f"),
        };
        if let (Some(written), Some(given)) = (&written, &self.namespace) {
            ensure!(
                written == given,
                "the file has the namespace {written:?}, and --namespace says {given:?}"
            );
        }
        if self.filename.is_some() && written.is_none() && self.namespace.is_none() {
            output::warn(format_args!(
                "the file names no namespace: this plans for {NAMESPACE}, and kubectl would use its context's"
            ));
        }
        let namespace = written
            .or(self.namespace)
            .unwrap_or_else(|| NAMESPACE.into());
        Ok(PlanRolloutRequest {
            namespace,
            name,
            manifest,
            cluster,
            cluster_selector,
        })
    }
}

/// The namespace, the name and the spec of the rollout in the file. Its other objects are not sent.
fn find(path: &Path, name: Option<&str>) -> Result<(Option<String>, String, String)> {
    let (file, text) = match path.to_str() {
        Some("-") => (
            "standard input".into(),
            text::read_within(io::stdin(), text::MAX_BYTES),
        ),
        _ => (path.display().to_string(), text::read(path)),
    };
    let mut found = Vec::new();
    for manifest in manifests::parse(&file, &text.with_context(|| format!("cannot read {file}"))?)?
    {
        let object = manifest.object();
        if object["kind"] == *ROLLOUT.kind.kind {
            let reference = Child::reference_in(&object).context(manifest.place.clone())?;
            ensure!(
                object["apiVersion"] == ROLLOUT.api_version(),
                "{}: apiVersion: must be {}",
                manifest.place,
                ROLLOUT.api_version()
            );
            found.extend(name.is_none_or(|it| it == reference.name).then(|| {
                (
                    reference.namespace,
                    reference.name,
                    json!({ "spec": object["spec"] }).to_string(),
                )
            }));
        }
    }
    ensure!(
        found.len() < 2,
        "{file} has {} FleetRollouts; name the one to plan",
        found.len()
    );
    found.pop().with_context(|| {
        format!(
            "{file} has no FleetRollout{}",
            name.map(|it| format!(" named {it:?}")).unwrap_or_default()
        )
    })
}

/// A plan, with like clusters together.
#[derive(Default)]
struct Grouped {
    rollout: Rollout,
    is_new: bool,
    /// Each plan without a name or a wave, and the clusters that have it.
    groups: Vec<(ClusterPlan, Vec<String>)>,
}

impl Grouped {
    fn add(&mut self, reply: PlanRolloutResponse) {
        if let Some(rollout) = reply.rollout {
            (self.rollout, self.is_new) = (rollout, reply.new_revision);
        }
        if let Some(mut plan) = reply.cluster {
            let name = std::mem::take(&mut plan.name);
            plan.wave.clear();
            match self.groups.iter_mut().find(|it| it.0 == plan) {
                Some((_, clusters)) => clusters.push(name),
                None => self.groups.push((plan, vec![name])),
            }
        }
    }

    fn text(&self, colour: Colour) -> String {
        let Rollout {
            namespace,
            name,
            revision,
            waves,
            gates,
            other_clusters,
            ..
        } = &self.rollout;
        let line = |style, text: String| colour.paint(style, &printable(&text));
        let verb = if self.is_new {
            "would make"
        } else {
            "would stay at"
        };
        let mut lines = vec![line(
            BOLD,
            format!("{namespace}/{name} {verb} revision {revision}."),
        )];
        for wave in waves {
            let clusters: Vec<_> = wave.clusters.iter().map(|it| it.name.clone()).collect();
            lines.push(
                printable(&format!(
                    "  Wave {}, {}: {}",
                    wave.name,
                    count(&wave.size, "cluster"),
                    names(&clusters)
                ))
                .trim_end_matches([':', ' '])
                .into(),
            );
        }
        lines.extend(other_clusters.iter().map(|it| {
            line(
                YELLOW,
                format!("  {:?}: {} {}", it.state(), it.name, it.message),
            )
        }));
        lines.extend(gates.iter().map(|it| {
            line(
                YELLOW,
                format!(
                    "  It would first wait for an approval of {}.",
                    it.description
                ),
            )
        }));
        for (plan, clusters) in &self.groups {
            lines.extend([
                String::new(),
                line(BOLD, format!("In {}:", names(clusters))),
            ]);
            lines.extend(
                (!matches!(&*plan.values, "" | "{}"))
                    .then(|| printable(&format!("# values: {}", plan.values))),
            );
            lines.extend(
                plan.changes
                    .iter()
                    .flat_map(|it| hunks::lines("It", "", it, colour)),
            );
            lines.push(match (&*plan.failure, &*plan.error) {
                ("", "") if plan.changes.is_empty() => "# Nothing would change.".into(),
                ("", "") => continue,
                ("", error) => line(YELLOW, format!("# The diff is not complete: {error}")),
                (failure, _) => line(RED, format!("# It would fail: {failure}")),
            });
        }
        lines.join("\n")
    }
}

fn names(clusters: &[String]) -> String {
    match clusters.split_at_checked(NAMES_PER_LINE) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => clusters.join(", "),
    }
}
