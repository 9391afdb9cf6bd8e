//! Passes a forced resync on to each instance's owner, over the owner's stream.

use std::{collections::BTreeMap, time::Duration};

use fleetward_api::v1::{
    ResyncOutcome, ResyncResult,
    join_response::Message,
    {self},
};
use fleetward_model::{InstanceKey, WorkerName};
use fleetward_telemetry::TraceParent;
use futures::future::join_all;
use tokio::{sync::oneshot, time::Instant};

use crate::{fleet::Fleet, term::Term};

/// Keeps each order and its report well inside gRPC's message limit.
const INSTANCES_PER_ORDER: usize = 500;
/// An instance that is new, or in a handover, has an owner that knows it within this time.
const PATIENCE: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// Returns one result for each key, in the order of the keys.
pub(crate) async fn resync(
    term: &Term,
    mut keys: Vec<InstanceKey>,
    wait: bool,
    cause: Option<TraceParent>,
) -> Vec<ResyncResult> {
    let mut results = BTreeMap::new();
    let mut give_up_at = None;
    loop {
        let reports = send_orders(&mut term.fleet.lock(), &keys, wait, cause);
        let reported = join_all(reports).await.into_iter().flatten().flatten();
        let owned = reported.filter(|result| result.outcome() != ResyncOutcome::NotOwned);
        results.extend(owned.filter_map(|result| Some((result.instance.as_ref()?.key(), result))));
        keys.retain(|key| !results.contains_key(key));

        let out_of_time = Instant::now() >= *give_up_at.get_or_insert(Instant::now() + PATIENCE);
        {
            let fleet = term.fleet.lock();
            // A resync that has cost one worker is not passed on to the next.
            let is_futile =
                |key: &_| fleet.index.get(key).is_none() || fleet.deaths.has_set_aside(key);
            for key in keys.extract_if(.., |key| out_of_time || is_futile(key)) {
                results.insert(key.clone(), unanswered(&fleet, &key));
            }
        }
        if keys.is_empty() {
            return results.into_values().collect();
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

/// Stands for the instances that a resync has missed, because their cluster is not counted.
pub(crate) fn missed(cluster: String) -> ResyncResult {
    let cluster = v1::Instance {
        cluster,
        state: v1::State::Unknown.into(),
        ..v1::Instance::default()
    };
    let why = "the cluster is not counted, so it may have instances that were not resynced";
    ResyncResult::new(cluster, ResyncOutcome::NotOwned, why)
}

fn send_orders(
    fleet: &mut Fleet,
    keys: &[InstanceKey],
    wait: bool,
    cause: Option<TraceParent>,
) -> Vec<oneshot::Receiver<Vec<ResyncResult>>> {
    let mut by_owner: BTreeMap<WorkerName, Vec<v1::Instance>> = BTreeMap::new();
    for key in keys {
        if let Some(owner) = fleet.index.watcher(key) {
            by_owner.entry(owner.clone()).or_default().push(key.into());
        }
    }
    let mut reports = Vec::new();
    for (owner, instances) in by_owner {
        for instances in instances.chunks(INSTANCES_PER_ORDER) {
            let id = fleet.next_serial();
            let Some(stream) = fleet
                .workers
                .get_mut(&owner)
                .and_then(|worker| worker.stream.as_mut())
            else {
                continue;
            };
            let (waiter, report) = oneshot::channel();
            stream.resyncs.insert(id, waiter);
            let _ = stream.outbox.send(
                Message::Resync(v1::ResyncOrder {
                    id,
                    instances: instances.to_vec(),
                    wait,
                    traceparent: cause.map(|it| it.to_string()).unwrap_or_default(),
                })
                .into(),
            );
            reports.push(report);
        }
    }
    reports
}

fn unanswered(fleet: &Fleet, key: &InstanceKey) -> ResyncResult {
    let Some(row) = fleet.index.get(key) else {
        return ResyncResult::new(
            v1::Instance::named(key, &fleet.index.tenancy().tenant_of(key).name),
            ResyncOutcome::Failed,
            "the instance was deleted",
        );
    };
    let why = if row.summary.message.is_empty() {
        "its owner has not listed it yet"
    } else {
        &row.summary.message
    };
    ResyncResult::new(row.into(), ResyncOutcome::NotOwned, why)
}
