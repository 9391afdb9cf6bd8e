//! Measures speed and memory against a bare client, on real API servers with a simulated node.
//!
//! ```sh
//! cargo bench --bench speed                # every experiment
//! cargo bench --bench speed -- converge    # those named
//! ```
//!
//! Each run gets a new cluster. Times come from the API server's audit log where they can.

#![allow(clippy::unwrap_used, reason = "a panic is how a benchmark fails")]
#![allow(clippy::cast_precision_loss, reason = "counts are far below 2^52")]

mod bare;
mod charts;
#[path = "../common/mod.rs"]
mod common;
mod converge;
mod fairness;
mod hub;
mod rig;
mod settled;
mod spread;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/fleet/support/mod.rs"]
mod support;
mod workload;

const EXPERIMENTS: [&str; 11] = [
    "converge", "start", "settled", "growth", "workers", "clusters", "fairness", "hub", "page",
    "rollout", "charts",
];

#[tokio::main]
async fn main() {
    let instances = common::setting("FLEETWARD_BENCH_INSTANCES", 1000);
    // Cargo passes `--bench`.
    let named: Vec<String> = std::env::args()
        .skip(1)
        .filter(|it| !it.starts_with('-'))
        .collect();
    let chosen = match &*named {
        [] => EXPERIMENTS.to_vec(),
        names => names.iter().map(String::as_str).collect(),
    };
    for experiment in chosen {
        match experiment {
            "converge" => converge::against_bare_client(instances).await,
            "start" => converge::from_start(instances * 3 / 10).await,
            "settled" => settled::measure(instances).await,
            "growth" => converge::growth(instances / 2, instances * 5).await,
            "workers" => spread::over_workers(instances).await,
            "clusters" => spread::over_clusters(instances).await,
            "fairness" => fairness::measure(instances).await,
            "hub" => hub::measure(instances).await,
            "page" => hub::page::measure(instances / 10).await,
            "rollout" => hub::rollout::measure(instances).await,
            "charts" => charts::measure(instances / 4).await,
            other => panic!("there is no experiment {other}; choose from {EXPERIMENTS:?}"),
        }
    }
}
