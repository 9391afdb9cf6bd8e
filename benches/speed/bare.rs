//! The baseline: a client that sends only the writes that cannot be avoided. It watches nothing,
//! decides nothing and does not wait for a Deployment before it calls an instance ready.

use std::{
    fs,
    ops::Range,
    time::{Duration, Instant},
};

use fleetward_model::Patch;
use fleetward_sandbox::AuditEntry;
use futures::{StreamExt, future::join_all, stream};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    rig::{Rig, seconds_of},
    support::{command, run},
    workload::{NAMESPACE, Workload, resource_of, text},
};

pub const USUAL_CONCURRENCY: usize = 16;
const CONCURRENCIES: [usize; 3] = [4, USUAL_CONCURRENCY, 64];

/// What is written to each instance, copied from one that a worker has made ready.
pub struct Finish {
    metadata: Value,
    status: Value,
}

impl Finish {
    pub async fn of(rig: &Rig, workload: Workload) -> Self {
        let space = rig.fleet.members[0].space(NAMESPACE);
        let ready = space.get(workload.kind(), "app0").await.unwrap();
        let fields = ["annotations", "labels", "finalizers"].into_iter();
        let metadata =
            fields.filter_map(|field| Some((field, ready["metadata"].get(field)?.clone())));
        Self {
            metadata: json!({ "metadata": metadata.collect::<Value>() }),
            status: json!({ "status": ready["status"] }),
        }
    }
}

/// The concurrency at which a fifth of `count` instances goes fastest, in a cluster of its own.
pub async fn best_concurrency(workload: Workload, count: usize, finish: &Finish) -> usize {
    let (rig, sample) = (without_hub().await, count.div_ceil(5));
    let mut times = Vec::new();
    // The first round only warms the server up.
    for (round, concurrency) in [USUAL_CONCURRENCY]
        .into_iter()
        .chain(CONCURRENCIES)
        .enumerate()
    {
        let numbers = round * sample..(round + 1) * sample;
        times.push((
            install(&rig, workload, numbers, finish, concurrency).await,
            concurrency,
        ));
    }
    times[1..]
        .iter()
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .unwrap()
        .1
}

/// A cluster that has the CRDs, and no hub watching it.
pub async fn without_hub() -> Rig {
    let rig = Rig::start(None).await;
    rig.fleet.stop("hub").await;
    rig
}

/// Returns the seconds until the last write, the simulated node's included.
pub async fn install(
    rig: &Rig,
    workload: Workload,
    numbers: Range<usize>,
    finish: &Finish,
    concurrency: usize,
) -> f64 {
    let instances = rig.create(workload, numbers.clone()).await;
    let children = children(rig, workload, numbers).await;
    let work = instances
        .iter()
        .zip(children.chunks(children.len() / instances.len()));
    let start = Timestamp::now();
    let install = async |(instance, children): (&Value, &[Value])| {
        let mut first = finish.metadata.clone();
        if workload == Workload::Kudo {
            first["spec"] = execution("NEVER_RUN");
        }
        rig.patch(instance, Patch::Merge(&first)).await;
        if workload == Workload::Kudo {
            begin_plan(rig, instance, finish).await;
        }
        for child in children {
            rig.apply(&owned_by(instance, child)).await;
        }
        if workload == Workload::Kudo {
            end_plan(rig, instance).await;
        }
        rig.patch(instance, Patch::MergeStatus(&finish.status))
            .await;
    };
    stream::iter(work)
        .for_each_concurrent(concurrency, install)
        .await;
    loop {
        // Reading the log takes a core, so leave the node time first.
        tokio::time::sleep(Duration::from_secs(1)).await;
        let writes = rig.writes_since(start);
        let is_readiness =
            |it: &&AuditEntry| it.resource == "deployments" && it.subresource == "status";
        if writes.iter().filter(is_readiness).count() >= instances.len() {
            return seconds_of(&writes);
        }
    }
}

/// The seconds that it takes to list the instances and every kind of their children, all at once.
pub async fn list_all(rig: &Rig, workload: Workload) -> f64 {
    let mut samples = children(rig, workload, 0..1).await;
    samples.push(workload.instance(0));
    samples.sort_by_key(|it| text(&it["kind"]).to_owned());
    samples.dedup_by_key(|it| it["kind"].clone());
    let start = Instant::now();
    let list = async |sample| rig.api.list(&resource_of(sample), None, "").await.unwrap();
    join_all(samples.iter().map(list)).await;
    start.elapsed().as_secs_f64()
}

fn execution(status: &str) -> Value {
    json!({ "planExecution": { "planName": "deploy", "uid": "run", "status": status } })
}

/// KUDO's clients expect a running plan in the spec, in the status and in an Event.
async fn begin_plan(rig: &Rig, instance: &Value, finish: &Finish) {
    let spec = json!({ "spec": execution("IN_PROGRESS") });
    rig.patch(instance, Patch::Merge(&spec)).await;
    let mut status = finish.status.clone();
    status["status"]["planStatus"]["deploy"]["status"] = "IN_PROGRESS".into();
    rig.patch(instance, Patch::MergeStatus(&status)).await;
    emit(rig, instance, "PlanStarted").await;
}

async fn end_plan(rig: &Rig, instance: &Value) {
    let spec =
        json!({ "spec": { "planExecution": { "planName": null, "uid": null, "status": null } } });
    rig.patch(instance, Patch::Merge(&spec)).await;
    emit(rig, instance, "PlanFinished").await;
}

async fn emit(rig: &Rig, instance: &Value, reason: &str) {
    let name = text(&instance["metadata"]["name"]);
    let event = json!({
        "kind": "Event",
        "apiVersion": "v1",
        "metadata": { "name": format!("{name}.{}", reason.to_lowercase()), "namespace": NAMESPACE },
        "involvedObject": { "kind": instance["kind"], "namespace": NAMESPACE, "name": name },
        "reason": reason,
    });
    let created = rig
        .api
        .create::<Value>(&resource_of(&event), Some(NAMESPACE), &event)
        .await;
    created.unwrap();
}

/// The instances' children, in order, as `fleetward render` gives them.
pub async fn children(rig: &Rig, workload: Workload, numbers: Range<usize>) -> Vec<Value> {
    let instances = numbers.map(|number| workload.instance(number));
    let items: Vec<Value> = workload.inputs().into_iter().chain(instances).collect();
    let path = rig.fleet.path("instances.json");
    fs::write(
        &path,
        json!({ "apiVersion": "v1", "kind": "List", "items": items }).to_string(),
    )
    .unwrap();
    let rendered = run(command(&["render", "-f", &path, "-o", "json"])).await;
    serde_json::from_value(rendered.json()["items"].take()).unwrap()
}

fn owned_by(instance: &Value, child: &Value) -> Value {
    let mut child = child.clone();
    child["metadata"]["ownerReferences"] = json!([{
        "apiVersion": instance["apiVersion"],
        "kind": instance["kind"],
        "name": instance["metadata"]["name"],
        "uid": instance["metadata"]["uid"],
        "controller": true,
    }]);
    child
}
