//! Passes a forced resync on to each instance's owner, over the owner's stream.

use std::{collections::BTreeMap, time::Duration};

use fleetward_api::v1::{
    self, ResyncOutcome, ResyncResult, join_request::Message as Up, join_response::Message as Down,
};
use fleetward_model::InstanceKey;
use fleetward_telemetry::TraceParent;
use futures::future::join_all;
use tokio::{sync::oneshot, time::Instant};

use crate::{leader::Leader, state::Fleet};

/// Keeps each order and its report well inside gRPC's message limit.
const INSTANCES_PER_ORDER: usize = 500;
/// An instance that is new, or in a handover, has an owner that knows it within this time.
const MAX_WAIT: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// Returns one result for each key, in the order of the keys.
pub(crate) async fn resync(
    leader: &Leader,
    mut keys: Vec<InstanceKey>,
    wait: bool,
    cause: Option<TraceParent>,
) -> Vec<ResyncResult> {
    let mut results = BTreeMap::new();
    let mut give_up_at = None;
    loop {
        let reports = send_orders(&leader.fleet, &keys, wait, cause);
        let reported = join_all(reports).await.into_iter().flat_map(|it| match it {
            Ok(Up::Resync(report)) => report.results,
            _ => Vec::new(),
        });
        let owned = reported.filter(|result| result.outcome() != ResyncOutcome::NotOwned);
        results.extend(owned.filter_map(|result| Some((result.instance.as_ref()?.key(), result))));
        keys.retain(|key| !results.contains_key(key));

        let out_of_time = Instant::now() >= *give_up_at.get_or_insert(Instant::now() + MAX_WAIT);
        let fleet = &leader.fleet;
        // A resync that has cost one worker is not passed on to the next.
        let is_futile = |key: &_| {
            fleet.read_row(key, |_| ()).is_none() || fleet.workers().deaths.has_set_aside(key)
        };
        for key in keys.extract_if(.., |key| out_of_time || is_futile(key)) {
            results.insert(key.clone(), unanswered(fleet, &key));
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
    fleet: &Fleet,
    keys: &[InstanceKey],
    wait: bool,
    cause: Option<TraceParent>,
) -> Vec<oneshot::Receiver<Up>> {
    let mut by_stream = BTreeMap::new();
    for key in keys {
        if let Some(stream) = fleet.watcher(key) {
            let entry = by_stream.entry(stream.serial);
            entry.or_insert((stream, Vec::new())).1.push(key);
        }
    }
    let order = |id, keys: &[&InstanceKey]| v1::ResyncOrder {
        id,
        instances: keys.iter().copied().map(Into::into).collect(),
        wait,
        traceparent: cause.map(|it| it.to_string()).unwrap_or_default(),
    };
    let orders = by_stream.values().flat_map(|(stream, keys)| {
        let send = |keys| stream.ask(|id| Down::Resync(order(id, keys)));
        keys.chunks(INSTANCES_PER_ORDER).filter_map(send)
    });
    orders.collect()
}

fn unanswered(fleet: &Fleet, key: &InstanceKey) -> ResyncResult {
    let existing = fleet.read_row(key, |row| {
        let why = match &*row.summary.message {
            "" => "its owner has not listed it yet",
            message => message,
        };
        ResyncResult::new(row.into(), ResyncOutcome::NotOwned, why)
    });
    existing.unwrap_or_else(|| {
        let instance = v1::Instance::named(key, &fleet.tenancy().tenant_of(key).name);
        ResyncResult::new(instance, ResyncOutcome::Failed, "the instance was deleted")
    })
}
