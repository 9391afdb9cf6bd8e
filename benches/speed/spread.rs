//! How work spreads over several workers, and over many real clusters.

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use crate::{
    common::{print_table, setting},
    rig::{
        Rig, SETTLING, cpu_seconds, metric, peak_mebibytes, percentile, resident_mebibytes,
        until_ready,
    },
    support::{Fleet, Member},
    workload::Workload,
};

const WORKERS: usize = 4;
const CHILD_EVENTS: &str = "fleetward_child_watch_events_total";

pub async fn over_workers(count: usize) {
    let mut rows = Vec::new();
    for workers in [1, 2, WORKERS, 2 * WORKERS] {
        let mut rig = Rig::start(None).await;
        rig.create(Workload::Jaeger, 0..count).await;
        let names: Vec<_> = (1..=workers).map(|it| format!("w{it}")).collect();
        for name in &names {
            rig.fleet.start_worker(name);
        }
        until_ready(&rig.fleet, count).await;
        let (mut seconds, mut events) = (Vec::new(), Vec::new());
        for name in &names {
            seconds.push(cpu_seconds(&rig.fleet, name));
            events.push(metric(&rig.fleet, name, CHILD_EVENTS).await);
        }
        let listed = rig.fleet.workers().await;
        let held: Vec<_> = listed
            .iter()
            .map(|it| f64::from(it.instances.unwrap().total))
            .collect();
        rows.push([
            workers.to_string(),
            format!("{:.2} s", seconds.iter().sum::<f64>() / workers as f64),
            shares(&seconds),
            shares(&held),
            shares(&events),
        ]);
    }
    print_table(
        &format!("{count} new Jaegers in one cluster, and each worker's share."),
        [
            "Workers",
            "Mean CPU time",
            "CPU time",
            "Instances",
            "Child events",
        ],
        &rows,
    );
}

/// The least and the greatest of `parts`, out of their sum.
fn shares(parts: &[f64]) -> String {
    let [least, most] =
        [1, 100].map(|it| percentile(parts, it) / parts.iter().sum::<f64>() * 100.0);
    format!("{least:.0}% to {most:.0}%")
}

pub async fn over_clusters(count: usize) {
    let clusters = setting("FLEETWARD_BENCH_CLUSTERS", 16);
    let start = async |number| Member::dedicated(&format!("cluster-{number}")).await;
    let mut fleet = Fleet::over(
        stream::iter(0..clusters)
            .map(start)
            .buffered(2)
            .collect()
            .await,
    );
    let started = Instant::now();
    fleet.launch(&[], WORKERS).await;
    let placed = started.elapsed();
    let each = count.div_ceil(clusters);
    fleet.populate(each).await;
    until_ready(&fleet, each * clusters).await;
    let ready = started.elapsed().saturating_sub(placed);

    sleep(SETTLING).await;

    let mut rows = vec![
        ["Every slot has an owner".into(), format!("{placed:.1?}")],
        [
            "Every Jaeger is created and ready".into(),
            format!("{ready:.1?}"),
        ],
        [
            "Memory of the hub".into(),
            format!("{:.1} MiB", resident_mebibytes(&fleet, "hub").await),
        ],
    ];
    for worker in fleet.workers().await {
        let memory = resident_mebibytes(&fleet, &worker.name).await;
        let (name, instances) = (&worker.name, worker.instances.unwrap().total);
        let who = format!(
            "Memory of {name}, with {instances} Jaegers in {} clusters",
            worker.clusters
        );
        let peak = peak_mebibytes(&fleet, name);
        rows.push([
            who,
            format!("{memory:.1} MiB at rest, {peak:.1} MiB at the peak"),
        ]);
    }
    let caption =
        format!("{clusters} real clusters with {each} Jaegers each, on {WORKERS} workers.");
    print_table(&caption, ["What", "Measured"], &rows);
}
