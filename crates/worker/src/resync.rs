//! Forced resyncs, whether a caller asks this worker or the hub passes the request on.

use fleetward_api::v1::{self, ResyncOutcome, ResyncResult};
use fleetward_model::{InstanceKey, Row};
use fleetward_telemetry::TraceParent;
use futures::future::join_all;

use crate::shared::Shared;

pub(crate) async fn carry_out(shared: &Shared, order: v1::ResyncOrder) -> v1::ResyncReport {
    let keys = order.instances.iter().map(v1::Instance::key);
    let cause = TraceParent::parse(&order.traceparent);
    v1::ResyncReport {
        id: order.id,
        results: resync(shared, keys, order.wait, cause).await,
    }
}

pub(crate) async fn resync(
    shared: &Shared,
    keys: impl Iterator<Item = InstanceKey>,
    wait: bool,
    cause: Option<TraceParent>,
) -> Vec<ResyncResult> {
    join_all(keys.map(|key| resync_one(shared, key, wait, cause))).await
}

async fn resync_one(
    shared: &Shared,
    key: InstanceKey,
    wait: bool,
    cause: Option<TraceParent>,
) -> ResyncResult {
    let worker = &shared.id.name;
    let tenant = &shared.tenancy().tenant_of(&key).name.clone();
    let instance = |summary| {
        v1::Instance::from(Row {
            key: &key,
            tenant,
            worker: Some(worker),
            summary: &summary,
        })
    };
    let not_owned = |why| {
        let (instance, why) = (
            v1::Instance::named(&key, tenant),
            format!("worker {worker} {why}"),
        );
        ResyncResult::new(instance, ResyncOutcome::NotOwned, why)
    };
    let engine = shared.engines.lock().engine(&key.cluster);
    // Only `ClusterEngines` may keep the engine alive, or a wait would outlast a dismissal.
    let Some((summary, outcome)) = engine.and_then(|engine| engine.resync(&key, cause)) else {
        return not_owned("does not own the instance");
    };
    if !wait {
        return ResyncResult::new(instance(summary), ResyncOutcome::Queued, "");
    }
    let Ok(resynced) = outcome.await else {
        return not_owned("lost the instance before its reconcile ended");
    };
    let (outcome, error) = match resynced.error {
        Some(error) => (ResyncOutcome::Failed, error),
        None => (ResyncOutcome::Completed, String::new()),
    };
    ResyncResult {
        writes: resynced.writes,
        ..ResyncResult::new(instance(resynced.summary), outcome, error)
    }
}
