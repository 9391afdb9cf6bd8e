//! How long one tenant's new instance takes while another floods the same worker.

use std::{cell::Cell, time::Duration};

use fleetward_cluster::Change;
use fleetward_model::Scope;
use futures::StreamExt;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{
    common::print_table,
    rig::{Rig, WORKER, percentile},
    support::{Fleet, until},
    workload::{Workload, resource_of},
};

const TENANTS: &str =
    "tenants: [{ name: loud, namespaces: [bench] }, { name: quiet, namespaces: [quiet] }]";
const PAUSE: Duration = Duration::from_millis(50);
const CALM_TRIALS: usize = 20;

pub async fn measure(count: usize) {
    let mut rig = Rig::start(Some(TENANTS)).await;
    rig.add_namespace("quiet").await;
    rig.fleet.start_worker(WORKER);
    rig.fleet.until_placed(1).await;
    let mut calm = Vec::new();
    while calm.len() < CALM_TRIALS {
        calm.push(until_ready(&rig, calm.len()).await);
    }

    let is_over = Cell::new(false);
    let flood = async {
        rig.create(Workload::Jaeger, 0..count).await;
        while !has_drained(&rig.fleet).await {
            sleep(PAUSE).await;
        }
        is_over.set(true);
    };
    let trials = async {
        let mut flooded = Vec::new();
        while !is_over.get() {
            flooded.push(until_ready(&rig, CALM_TRIALS + flooded.len()).await);
            sleep(PAUSE).await;
        }
        flooded
    };
    let ((), flooded) = tokio::join!(flood, trials);
    let row = |(when, samples): (&str, Vec<f64>)| {
        let [median, tail] =
            [50, 99].map(|it| format!("{:.0} ms", percentile(&samples, it) * 1000.0));
        [when.into(), samples.len().to_string(), median, tail]
    };
    print_table(
        &format!(
            "A new Jaeger becomes ready, while another tenant creates {count} on the same worker."
        ),
        ["When", "Trials", "Median", "99th percentile"],
        &[("Before the flood", calm), ("During it", flooded)].map(row),
    );
}

/// Whether no more than the quiet tenant's latest instance is unready.
async fn has_drained(fleet: &Fleet) -> bool {
    let counts = until(
        "the hub counts",
        async || fleet.clusters().await[0].instances,
        Option::is_some,
    )
    .await;
    counts.is_some_and(|counts| counts.total - counts.ready <= 1)
}

/// The seconds from sending a Jaeger to seeing its status say that it runs.
async fn until_ready(rig: &Rig, number: usize) -> f64 {
    let mut jaeger = Workload::Jaeger.instance(number);
    let name = format!("quiet{number}");
    (jaeger["metadata"]["name"], jaeger["metadata"]["namespace"]) =
        (name.as_str().into(), "quiet".into());
    let scope = Scope {
        name: Some(name),
        ..Scope::default()
    };
    let mut changes = rig.api.watch(resource_of(&jaeger), scope);
    while !matches!(changes.next().await, Some(Change::Listed)) {}
    let start = Instant::now();
    rig.apply(&jaeger).await;
    loop {
        if let Some(Change::Seen(seen)) = changes.next().await
            && seen.decode::<Value>().unwrap()["status"]["phase"] == "Running"
        {
            return start.elapsed().as_secs_f64();
        }
    }
}
