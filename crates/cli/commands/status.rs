//! `fleetward status`.

use std::{cmp::Reverse, time::SystemTime};

use anyhow::Result;
use fleetward_api::v1::{
    ClusterInfo, ClusterState, GetStatusRequest, GetStatusResponse, Instance, InstanceCounts,
    ListClustersRequest, ListInstancesRequest, ListWorkersRequest, State, WorkerInfo, WorkerState,
};
use fleetward_model::Selector;

use crate::{
    client::{Client, Fleet},
    output::{self, Format, count, printable},
    selection::ClusterSelection,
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
  fleetward status -l env=prod
  fleetward status -o json | jq .instances.ready")]
pub struct Status {
    #[command(flatten)]
    selection: ClusterSelection,

    #[command(flatten)]
    client: Client,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let selector = &self.selection.into();
        let summary = if let Format::Table = self.client.output {
            let overview = self
                .client
                .call(async |fleet| Overview::fetch(fleet, selector).await)
                .await?;
            output::print(&overview.render(SystemTime::now()))?;
            overview.summary
        } else {
            let summary = self
                .client
                .ask(Fleet::get_status, GetStatusRequest::from(selector))
                .await?;
            self.client.print(&summary, String::new)?;
            summary
        };
        views::ensure_counted(&summary.uncounted_clusters)
    }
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
    /// The workers are the whole fleet's, whichever clusters are selected.
    pub async fn fetch(fleet: &mut Fleet, selector: &Selector) -> Result<Self, tonic::Status> {
        let summary = fleet
            .get_status(GetStatusRequest::from(selector))
            .await?
            .into_inner();
        let clusters = fleet
            .list_clusters(ListClustersRequest::from(selector))
            .await?;
        let workers = fleet.list_workers(ListWorkersRequest::default()).await?;
        let mut not_ready = Vec::new();
        for (state, _) in troubles(summary.instances.unwrap_or_default()) {
            let request = ListInstancesRequest {
                cluster: selector.cluster.clone(),
                cluster_selector: selector.cluster_selector.clone(),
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
        let clusters = worst(&self.clusters, "clusters", views::clusters, |it| {
            let is_down = it.state() != ClusterState::Ready || it.uncounted;
            (is_down, it.instances)
        });
        let table = |workers: &[_]| views::workers(workers, now);
        let workers = worst(&self.workers, "workers", table, |it| {
            (it.state() != WorkerState::Ready, it.instances)
        });
        let mut sections = vec![
            self.headline(now),
            clusters,
            workers,
            views::instances(&self.not_ready, now),
            self.advice(),
        ];
        let errors = [&self.summary.tenants_error, &self.summary.labels_error];
        for error in errors.into_iter().filter(|it| !it.is_empty()) {
            let error = printable(error);
            sections.push(format!(
                "Warning: {error}. The last good file stays in force."
            ));
        }
        if !self.summary.home_error.is_empty() {
            sections.push(format!(
                "Warning: {}. Rollouts wait.",
                printable(&self.summary.home_error)
            ));
        }
        sections.retain(|text| !text.is_empty());
        sections.join("\n\n")
    }

    fn headline(&self, now: SystemTime) -> String {
        let summary = &self.summary;
        let counts = summary.instances.unwrap_or_default();
        let uncounted = summary.uncounted_clusters.len();
        let at_least = if uncounted > 0 { "at least " } else { "" };
        let (ready, total) = (counts.ready, counts.total);
        let mut instances = vec![format!("{ready} of {at_least}{total} ready")];
        for (state, count) in troubles(counts) {
            instances.push(format!("{count} {state:?}").to_lowercase());
        }
        if uncounted > 0 {
            instances.push(format!("{} not counted", count(&uncounted, "cluster")));
        }
        format!(
            "Fleet:       {} (hub {}, up {})\n\
             Clusters:    {} of {} ready\n\
             Workers:     {} of {} ready\n\
             Instances:   {}",
            printable(&summary.fleet),
            printable(&summary.version),
            views::age(summary.started_at, now),
            summary.clusters_ready,
            summary.clusters,
            summary.workers_ready,
            summary.workers,
            instances.join(", ")
        )
    }

    fn advice(&self) -> String {
        let counts = self.summary.instances.unwrap_or_default();
        let not_ready: u32 = troubles(counts).map(|(_, count)| count).sum();
        let is_lost = |worker: &WorkerInfo| worker.state() == WorkerState::Lost;
        match not_ready.saturating_sub(NOT_READY_SHOWN.into()) {
            _ if self.workers.is_empty() => {
                "No worker has joined, so nothing is reconciled. Start one with `fleetward worker`."
                    .into()
            }
            _ if self.workers.iter().all(is_lost) => {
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

/// The `table` of all `rows` if they are few, and otherwise of the worst, with a line about the others.
/// `health` says whether a row is down, and counts its instances.
fn worst<T: Clone>(
    rows: &[T],
    plural: &str,
    table: impl Fn(&[T]) -> String,
    health: impl Fn(&T) -> (bool, Option<InstanceCounts>),
) -> String {
    let others = rows.len().saturating_sub(ROWS_SHOWN);
    if others == 0 {
        return table(rows);
    }
    let mut rows = rows.to_vec();
    rows.sort_by_key(|row| {
        let (is_down, counts) = health(row);
        Reverse((
            is_down,
            counts.map_or(0, |it| it.total.saturating_sub(it.ready)),
        ))
    });
    let table = table(&rows[..ROWS_SHOWN]);
    format!("{table}\n... and {others} more, doing no worse: `fleetward get {plural}`.")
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
