//! The real hub with a fleet that no one machine could hold: its clusters and workers are simulated.

mod clusters;
mod journal;
pub mod page;
pub mod rollout;
mod sets;
mod workers;

use std::{sync::Arc, time::Duration};

use fleetward_api::v1;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use self::{clusters::Clusters, workers::Worker};
use crate::{
    common::print_table,
    rig::{
        SETTLING, cpu_seconds, metric, peak_mebibytes, percentile, resident_mebibytes, until_ready,
    },
    support::{Fleet, until},
};

const HUB: &str = "hub";
const WORKERS: usize = 50;
const CALLS: usize = 200;
const JOINS: usize = 5;
/// Long enough for every cluster to be checked twice, and for every watch to get a bookmark.
const REST: Duration = Duration::from_secs(90);

/// A hub that has placed a simulated fleet, and shows all of it as ready.
struct Simulation {
    fleet: Fleet,
    instances: usize,
    startup: Duration,
    version: String,
    workers: Vec<AbortOnDropHandle<()>>,
    clusters: Arc<Clusters>,
}

impl Simulation {
    /// `clusters` clusters with a hundred instances each on average, in Zipf's proportions, and
    /// a hub with `flags`.
    async fn start(clusters: usize, flags: &[&str]) -> Self {
        let harmonic: f64 = (1..=clusters).map(|rank| 1.0 / rank as f64).sum();
        #[expect(
            clippy::cast_possible_truncation,
            clippy::cast_sign_loss,
            reason = "it is a small count"
        )]
        let size = |rank| ((clusters * 100) as f64 / harmonic / rank as f64).round() as usize;
        let sizes: Vec<usize> = (1..=clusters).map(size).collect();

        let mut fleet = Fleet::over(Vec::new());
        let simulated = Clusters::serve(&sizes);
        for number in 0..clusters {
            fleet.write_kubeconfig(&clusters::name(number), &simulated.kubeconfig(number));
        }
        let started = Instant::now();
        fleet.start_hub(flags);
        let mut simulation = Self {
            version: version_of(&fleet).await,
            fleet,
            instances: sizes.iter().sum(),
            startup: Duration::ZERO,
            workers: Vec::new(),
            clusters: simulated,
        };
        for _ in 0..WORKERS {
            simulation.add_worker();
        }
        until_ready(&simulation.fleet, simulation.instances).await;
        simulation.startup = started.elapsed();
        simulation
    }

    /// Returns its name.
    fn add_worker(&mut self) -> String {
        let (name, hub) = (format!("w{}", self.workers.len()), self.fleet.hub_address());
        let worker = Worker::start(
            name.clone(),
            hub,
            self.version.clone(),
            self.clusters.clone(),
        );
        self.workers.push(worker);
        name
    }

    /// The seconds that placements have taken so far, and their number.
    async fn placements(&self) -> (f64, f64) {
        let read = async |suffix| {
            let name = format!("fleetward_placement_duration_seconds_{suffix}");
            metric(&self.fleet, HUB, &name).await
        };
        (read("sum").await, read("count").await)
    }
}

pub async fn measure(clusters: usize) {
    let mut simulation = Simulation::start(clusters, &[]).await;
    let (instances, startup) = (simulation.instances, simulation.startup);
    let fleet = &simulation.fleet;
    sleep(SETTLING).await;
    simulation.clusters.journal.take();
    let cpu = cpu_seconds(fleet, HUB);
    sleep(REST).await;
    let requests = simulation.clusters.journal.take().requests as f64 / clusters as f64;
    let memory = resident_mebibytes(fleet, HUB).await;
    let load = (cpu_seconds(fleet, HUB) - cpu) / REST.as_secs_f64() * 100.0;
    let status = time_status(fleet).await;

    let before = simulation.placements().await;
    for _ in 0..JOINS {
        let (name, fleet) = (simulation.add_worker(), &simulation.fleet);
        let has_share =
            |all: &Vec<v1::WorkerInfo>| all.iter().any(|it| it.name == name && it.slots > 0);
        until(
            "the new worker has slots",
            async || fleet.workers().await,
            has_share,
        )
        .await;
        until_ready(fleet, instances).await;
    }
    let after = simulation.placements().await;
    let placement = (after.0 - before.0) / (after.1 - before.1) * 1000.0;

    let rows = [
        [
            "From its start until all show as ready",
            &format!("{startup:.1?}"),
        ],
        ["Memory at rest", &format!("{memory:.0} MiB")],
        [
            "Memory at the peak",
            &format!("{:.0} MiB", peak_mebibytes(&simulation.fleet, HUB)),
        ],
        ["CPU at rest", &format!("{load:.2}% of a core")],
        [
            "Requests to a cluster at rest",
            &format!("{:.2} a minute", requests * 60.0 / REST.as_secs_f64()),
        ],
        ["`GetStatus`", &status],
        [
            "A placement, as workers join",
            &format!("{placement:.1} ms on average"),
        ],
    ];
    let caption = format!(
        "A hub with {clusters} simulated clusters, {instances} instances and {WORKERS} simulated workers."
    );
    print_table(
        &caption,
        ["What", "Measured"],
        &rows.map(|row| row.map(String::from)),
    );
}

async fn version_of(fleet: &Fleet) -> String {
    let status = fleet
        .client()
        .await
        .get_status(v1::GetStatusRequest::default())
        .await;
    status.unwrap().into_inner().version
}

async fn time_status(fleet: &Fleet) -> String {
    let (mut client, mut samples) = (fleet.client().await, Vec::new());
    while samples.len() < CALLS {
        let sent = Instant::now();
        client
            .get_status(v1::GetStatusRequest::default())
            .await
            .unwrap();
        samples.push(sent.elapsed().as_secs_f64() * 1000.0);
        sleep(Duration::from_millis(10)).await;
    }
    let [median, tail] = [50, 99].map(|percent| percentile(&samples, percent));
    format!("{median:.1} ms in the median, {tail:.1} ms at the 99th percentile")
}
