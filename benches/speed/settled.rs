//! A worker with settled Jaegers: its memory, its rest, its repairs, and handing it all over.

use std::time::Duration;

use fleetward_cluster::Change;
use fleetward_model::Scope;
use futures::StreamExt;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    bare,
    common::print_table,
    rig::{Rig, WORKER, cpu_seconds, percentile, resident_mebibytes, until_ready},
    support::{audit::account, until},
    workload::{NAMESPACE, Workload, resource_of, text},
};

/// Long enough for every watch to be renewed twice.
const REST: Duration = Duration::from_mins(1);
const REPAIRS: usize = 200;

pub async fn measure(count: usize) {
    let mut rig = Rig::start(None).await;
    rig.fleet.start_worker(WORKER);
    rig.fleet.until_placed(1).await;
    sleep(Duration::from_secs(3)).await;
    let idle = resident_mebibytes(&rig.fleet, WORKER).await;
    rig.create(Workload::Jaeger, 0..count).await;
    until_ready(&rig.fleet, count).await;

    let (start, cpu) = (Timestamp::now(), cpu_seconds(&rig.fleet, WORKER));
    sleep(REST).await;
    let load = (cpu_seconds(&rig.fleet, WORKER) - cpu) / REST.as_secs_f64() * 100.0;
    let rest = format!(
        "{} writes, {load:.2}% of a core",
        workers_writes(&rig, start)
    );
    let full = resident_mebibytes(&rig.fleet, WORKER).await;

    let (ours, limit) = repairs(&rig, count).await;
    let latency = |samples| {
        let [median, tail] = [50, 99].map(|percent| percentile(samples, percent) * 1000.0);
        format!("{median:.1} ms in the median, {tail:.1} ms at the 99th percentile")
    };
    let ratio = percentile(&ours, 50) / percentile(&limit, 50);
    let takeover = take_over(&mut rig, count).await;
    let lists = bare::list_all(&rig, Workload::Jaeger).await;
    let rows = [
        ["Memory, idle".into(), format!("{idle:.1} MiB")],
        [format!("Memory, {count} Jaegers"), format!("{full:.1} MiB")],
        [format!("At rest for {} s", REST.as_secs()), rest],
        ["A deleted child returns".into(), latency(&ours)],
        ["The same, by the bare client".into(), latency(&limit)],
        ["Ratio of the medians".into(), format!("{ratio:.2}")],
        ["Another worker takes all over".into(), takeover],
        [
            "The bare client lists the same".into(),
            format!("{lists:.2} s"),
        ],
    ];
    print_table(
        &format!("A worker with {count} settled Jaegers."),
        ["What", "Measured"],
        &rows,
    );
}

fn workers_writes(rig: &Rig, since: Timestamp) -> usize {
    rig.writes_since(since)
        .iter()
        .filter(|it| account(it).is_some())
        .count()
}

/// The seconds from each deletion's arrival to the end of the write that undid it: for the worker,
/// and for a bare client that applies a ConfigMap of its own again on the watch event. They take turns.
async fn repairs(rig: &Rig, count: usize) -> (Vec<f64>, Vec<f64>) {
    let mut children = bare::children(rig, Workload::Jaeger, 0..count.min(REPAIRS)).await;
    children.retain(|child| child["kind"] == "ConfigMap");
    let mut copy = children[0].clone();
    copy["metadata"]["name"] = "bare".into();
    rig.apply(&copy).await;

    let resource = resource_of(&copy);
    let mut changes = rig.api.watch(resource.clone(), Scope::default());
    while !matches!(changes.next().await, Some(Change::Listed)) {}
    let start = Timestamp::now();
    let mut cycle = async |child: &Value| {
        let (name, any) = (text(&child["metadata"]["name"]), json!({}));
        let repair = async {
            while !matches!(changes.next().await, Some(Change::Gone(_))) {}
            if *child == copy {
                rig.apply(child).await;
            }
            while !matches!(changes.next().await, Some(Change::Seen(_))) {}
        };
        tokio::join!(
            rig.api.delete(&resource, Some(NAMESPACE), name, &any),
            repair
        )
        .0
        .unwrap();
        // The worker's Event must not weigh on the next trial.
        sleep(Duration::from_millis(30)).await;
    };
    for child in &children {
        cycle(child).await;
        cycle(&copy).await;
    }

    let mut writes = rig.writes_since(start);
    writes.retain(|it| it.resource == "configmaps" && it.namespace == NAMESPACE && it.succeeded());
    writes.sort_by_key(|it| it.received);
    let (mut ours, mut limit) = (Vec::new(), Vec::new());
    for [deletion, repair] in writes.as_chunks().0 {
        assert_eq!((&*deletion.verb, &deletion.name), ("delete", &repair.name));
        let samples = if account(repair).is_some() {
            &mut ours
        } else {
            &mut limit
        };
        samples.push(
            repair
                .completed
                .duration_since(deletion.received)
                .as_secs_f64(),
        );
    }
    (ours, limit)
}

/// From the ledger write that gives a new worker the slots until the hub counts all as ready.
async fn take_over(rig: &mut Rig, count: usize) -> String {
    rig.fleet.stop(WORKER).await;
    let is_empty = async || rig.fleet.workers().await.is_empty();
    until("the worker has left", is_empty, |empty| *empty).await;
    let start = Timestamp::now();
    rig.fleet.start_worker("w2");
    until_ready(&rig.fleet, count).await;
    let end = Timestamp::now();
    let writes = rig.writes_since(start);
    let assignment = writes
        .iter()
        .rfind(|it| it.name == "fleetward-ledger")
        .unwrap();
    let seconds = end.duration_since(assignment.received).as_secs_f64();
    let (writes, cpu) = (workers_writes(rig, start), cpu_seconds(&rig.fleet, "w2"));
    format!("{seconds:.2} s, {writes} writes, {cpu:.1} s of its CPU")
}
