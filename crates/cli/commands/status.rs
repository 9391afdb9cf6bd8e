//! `fleetward status`.

use std::{cmp::Reverse, time::SystemTime};

use anyhow::Result;
use fleetward_api::v1::{
    ClusterInfo, ClusterState, GetStatusRequest, GetStatusResponse, Instance, InstanceCounts,
    ListClustersRequest, ListInstancesRequest, ListWorkersRequest, State, WorkerInfo, WorkerState,
};

use crate::{
    client::{Client, Fleet},
    output::{
        Format, count, printable, {self},
    },
    views,
};

const NOT_READY_SHOWN: u16 = 10;
/// Of clusters, and of workers, so that a large fleet still fits on a screen.
const ROWS_SHOWN: usize = 10;
const DESCRIBE_ADVICE: &str = "To see what holds an instance up: `fleetward describe KIND/NAME`.";

/// Show how the fleet is doing: its clusters, its workers, and instances that are not ready
///
/// It fails, after printing what is known, if the hub cannot count some cluster's instances.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  fleetward status
  fleetward status -o json | jq .instances.ready")]
pub struct Status {
    #[command(flatten)]
    client: Client,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let summary = if let Format::Table = self.client.output {
            let overview = self.client.call(Overview::fetch).await?;
            output::print(&overview.render(SystemTime::now()))?;
            overview.summary
        } else {
            let summary = self.client.call(summary).await?;
            self.client.print(&summary, String::new)?;
            summary
        };
        views::ensure_counted(&summary.uncounted_clusters)
    }
}

/// The fleet's summary.
pub async fn summary(fleet: &mut Fleet) -> Result<GetStatusResponse, tonic::Status> {
    Ok(fleet.get_status(GetStatusRequest {}).await?.into_inner())
}

/// The fleet at a glance.
#[derive(Default)]
pub struct Overview {
    summary: GetStatusResponse,
    clusters: Vec<ClusterInfo>,
    workers: Vec<WorkerInfo>,
    /// The first few, worst first.
    not_ready: Vec<Instance>,
}

impl Overview {
    pub async fn fetch(fleet: &mut Fleet) -> Result<Self, tonic::Status> {
        let summary = summary(fleet).await?;
        let clusters = fleet.list_clusters(ListClustersRequest {}).await?;
        let workers = fleet.list_workers(ListWorkersRequest {}).await?;
        let mut not_ready = Vec::new();
        for (state, _) in troubles(summary.instances.unwrap_or_default()) {
            let request = ListInstancesRequest {
                state: state.into(),
                page_size: NOT_READY_SHOWN.into(),
                ..ListInstancesRequest::default()
            };
            not_ready.extend(fleet.list_instances(request).await?.into_inner().instances);
        }
        not_ready.truncate(NOT_READY_SHOWN.into());
        Ok(Self {
            summary,
            clusters: clusters.into_inner().clusters,
            workers: workers.into_inner().workers,
            not_ready,
        })
    }

    pub fn render(&self, now: SystemTime) -> String {
        let (clusters, other_clusters) = worst(&self.clusters, "clusters", |it| {
            let counts = it.instances.unwrap_or_default();
            (
                it.state() != ClusterState::Ready || it.uncounted,
                counts.total.saturating_sub(counts.ready),
            )
        });
        let (workers, other_workers) = worst(&self.workers, "workers", |it| {
            let counts = it.instances.unwrap_or_default();
            (
                it.state() != WorkerState::Ready,
                counts.total.saturating_sub(counts.ready),
            )
        });
        let sections = [
            self.headline(now),
            views::clusters(&clusters) + &other_clusters,
            views::workers(&workers, now) + &other_workers,
            views::instances(&self.not_ready, now),
            self.advice(),
            self.tenants_warning(),
        ];
        let sections: Vec<_> = sections
            .into_iter()
            .filter(|text| !text.is_empty())
            .collect();
        sections.join("\n\n")
    }

    fn headline(&self, now: SystemTime) -> String {
        let summary = &self.summary;
        let counts = summary.instances.unwrap_or_default();
        let uncounted = summary.uncounted_clusters.len();
        let at_least = if uncounted > 0 { "at least " } else { "" };
        let mut instances = vec![format!(
            "{} of {at_least}{} ready",
            counts.ready, counts.total
        )];
        instances.extend(
            troubles(counts).map(|(state, count)| format!("{count} {state:?}").to_lowercase()),
        );
        instances.extend(
            (uncounted > 0).then(|| format!("{} not counted", count(&uncounted, "cluster"))),
        );
        [
            format!(
                "Fleet:       {} (hub {}, up {})",
                printable(&summary.fleet),
                printable(&summary.version),
                views::age(summary.started_at, now)
            ),
            format!(
                "Clusters:    {} of {} ready",
                summary.clusters_ready, summary.clusters
            ),
            format!(
                "Workers:     {} of {} ready",
                summary.workers_ready, summary.workers
            ),
            format!("Instances:   {}", instances.join(", ")),
        ]
        .join("\n")
    }

    fn tenants_warning(&self) -> String {
        match &*self.summary.tenants_error {
            "" => String::new(),
            error => format!(
                "Warning: {}. The last good file stays in force.",
                printable(error)
            ),
        }
    }

    fn advice(&self) -> String {
        let counts = self.summary.instances.unwrap_or_default();
        let not_ready: u32 = troubles(counts).map(|(_, count)| count).sum();
        match not_ready.saturating_sub(NOT_READY_SHOWN.into()) {
            _ if self.workers.is_empty() => {
                "No worker has joined, so nothing is reconciled. Start one with `fleetward worker`."
                    .into()
            }
            _ if self
                .workers
                .iter()
                .all(|it| it.state() == WorkerState::Lost) =>
            {
                "Every worker is lost. Start one with `fleetward worker`.".into()
            }
            _ if not_ready == 0 => String::new(),
            0 => DESCRIBE_ADVICE.into(),
            more => format!(
                "... and {more} more not ready: `fleetward get instances --not-ready`.\n\
                 {DESCRIBE_ADVICE}"
            ),
        }
    }
}

/// All of `rows` if they are few. Otherwise those in most `trouble`, and a line about the others.
fn worst<T: Clone>(
    rows: &[T],
    plural: &str,
    trouble: impl Fn(&T) -> (bool, u32),
) -> (Vec<T>, String) {
    let mut rows = rows.to_vec();
    let others = rows.len().saturating_sub(ROWS_SHOWN);
    if others == 0 {
        return (rows, String::new());
    }
    rows.sort_by_key(|it| Reverse(trouble(it)));
    rows.truncate(ROWS_SHOWN);
    let line = format!("\n... and {others} more, doing no worse: `fleetward get {plural}`.");
    (rows, line)
}

/// The states other than ready that have instances, worst first.
fn troubles(counts: InstanceCounts) -> impl Iterator<Item = (State, u32)> {
    [
        (State::Failed, counts.failed),
        (State::Unknown, counts.unknown),
        (State::Progressing, counts.progressing),
        (State::Pending, counts.pending),
        (State::Paused, counts.paused),
    ]
    .into_iter()
    .filter(|&(_, count)| count > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn among_hundreds_of_clusters_the_broken_one_comes_first() {
        let cluster = |n| ClusterInfo {
            name: format!("c{n:03}"),
            state: if n == 250 {
                ClusterState::Unreachable
            } else {
                ClusterState::Ready
            }
            .into(),
            ..ClusterInfo::default()
        };
        let overview = Overview {
            clusters: (0..300).map(cluster).collect(),
            ..Overview::default()
        };
        let text = overview.render(SystemTime::now());
        assert!(text.contains("LAST ERROR\nc250 "), "{text}");
        assert!(
            text.contains("290 more") && text.lines().count() < 24,
            "{text}"
        );
    }

    #[test]
    fn the_overview_counts_what_it_does_not_list() {
        let counts = InstanceCounts {
            total: 20,
            ready: 7,
            paused: 1,
            failed: 12,
            ..InstanceCounts::default()
        };
        let mut overview = Overview::default();
        overview.summary.instances = Some(counts);
        assert!(
            overview
                .render(SystemTime::now())
                .contains("No worker has joined")
        );

        overview.workers.push(WorkerInfo::default());
        let text = overview.render(SystemTime::now());
        assert!(
            text.contains("7 of 20 ready, 12 failed, 1 paused\n"),
            "{text}"
        );
        assert!(text.contains("and 3 more not ready"), "{text}");
    }
}
