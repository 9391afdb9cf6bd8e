//! Releases of a small chart, beside `helm install --wait`.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    common::print_table,
    rig::{Rig, SETTLING, WORKER, metric, resident_mebibytes, until_ready},
    support::{
        charts::{APP, Helm, Repository},
        objects::declared,
    },
};

const TIMED: usize = 50;
const AT_ONCE: usize = 4;
/// Each has its own namespace, as releases usually do.
const PREFIX: &str = "release-";
const RENDERS: &str = "fleetward_chart_renders_total";
const REPAIRS: usize = 20;

/// `count` is how many settled releases its memory is measured with.
pub async fn measure(count: usize) {
    let repository = Repository::start().await;
    let chart = repository.publish("1.0.0", &[("templates/app.yaml", APP)]);
    let mut rig = Rig::start(Some("tenants: [{ name: default, unconfined: true }]")).await;
    rig.fleet.start_worker(WORKER);
    rig.fleet.until_placed(1).await;
    add_namespaces(&rig, TIMED).await;

    let start = Instant::now();
    create(&rig, &chart, 0..TIMED).await;
    let (ours, fetches) = (
        start.elapsed(),
        repository.server.requests("/charts/app-1.0.0.tgz").len(),
    );
    let renders = metric(&rig.fleet, WORKER, RENDERS).await;
    for number in 0..REPAIRS {
        let space = rig.fleet.members[0].space(&format!("{PREFIX}{number}"));
        space
            .delete_and_await_repair("Secret", &format!("app{number}"))
            .await;
    }
    let repair_renders = metric(&rig.fleet, WORKER, RENDERS).await - renders;

    // The first releases also pay for code and buffers, so only further ones are counted.
    let mut sizes = Vec::new();
    for range in [TIMED..TIMED + count, TIMED + count..TIMED + 2 * count] {
        create(&rig, &chart, range).await;
        sleep(SETTLING).await;
        sizes.push(resident_mebibytes(&rig.fleet, WORKER).await);
    }
    drop(rig);
    let theirs = with_helm(&repository).await;

    let seconds = |time: Duration| format!("{:.1} s", time.as_secs_f64());
    let rows = [
        [format!("{TIMED} releases are ready"), seconds(ours)],
        [
            format!("`helm install --wait`, {AT_ONCE} at once"),
            seconds(theirs),
        ],
        [
            "Ratio".into(),
            format!("{:.2}", ours.div_duration_f64(theirs)),
        ],
        [
            "Downloads of the chart, and renders".into(),
            format!("{fetches}, and {renders}"),
        ],
        [
            format!("Renders in {REPAIRS} repairs"),
            repair_renders.to_string(),
        ],
        [
            format!("Memory for each of {count} further releases"),
            format!("{:.1} KiB", (sizes[1] - sizes[0]) * 1024.0 / count as f64),
        ],
    ];
    print_table(
        "A chart with a Deployment and a Secret.",
        ["What", "Measured"],
        &rows,
    );
}

async fn add_namespaces(rig: &Rig, count: usize) {
    for number in 0..count {
        rig.add_namespace(&format!("{PREFIX}{number}")).await;
    }
}

/// Waits until these releases and all before them are ready.
async fn create(rig: &Rig, chart: &Value, numbers: std::ops::Range<usize>) {
    let (total, member) = (numbers.end, &rig.fleet.members[0]);
    let create = async |number: usize| {
        let release = declared(
            "ChartRelease",
            &format!("app{number}"),
            &json!({ "chart": chart }),
        );
        member
            .space(&format!("{PREFIX}{}", number % TIMED))
            .apply(release)
            .await;
    };
    stream::iter(numbers)
        .for_each_concurrent(AT_ONCE, create)
        .await;
    until_ready(&rig.fleet, total).await;
}

/// In a new cluster, with no worker.
async fn with_helm(repository: &Repository) -> Duration {
    let rig = Rig::start(None).await;
    add_namespaces(&rig, TIMED).await;
    let (helm, url, start) = (
        Helm::new(&rig.fleet.members[0]),
        repository.url("1.0.0"),
        Instant::now(),
    );
    let install = async |number| {
        drop(
            helm.run(
                &format!("{PREFIX}{number}"),
                &format!("install app{number} {url} --wait"),
            )
            .await,
        );
    };
    stream::iter(0..TIMED)
        .for_each_concurrent(AT_ONCE, install)
        .await;
    start.elapsed()
}
