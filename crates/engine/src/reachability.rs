//! Notices when a cluster stops answering the worker, or stops accepting its account.
//!
//! Watches cannot tell: a quiet one looks like a dead one, and an open one keeps delivering events
//! to a worker that has been fenced.

use std::{sync::Arc, time::Duration};

use fleetward_cluster::accounts::probe;
use tokio::time::{sleep, timeout};

use crate::shared::Shared;

const INTERVAL: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const DEADLINE: Duration = Duration::from_secs(4);

pub(crate) async fn monitor(shared: Arc<Shared>) {
    let cluster = &shared.settings.cluster;
    let mut failed_before = false;
    loop {
        sleep(RETRY_INTERVAL).await;
        if !failed_before {
            let _ = timeout(INTERVAL, shared.suspicion.notified()).await;
        }
        let failure = match timeout(DEADLINE, probe(&shared.settings.api)).await {
            Ok(result) => result.err().map(|error| error.cause.to_string()),
            Err(_) => Some(format!("no answer in {}s", DEADLINE.as_secs())),
        };
        // One failure is not yet an outage.
        let confirmed = std::mem::replace(&mut failed_before, failure.is_some());
        let why = failure.filter(|_| confirmed).map(|cause| {
            format!(
                "worker {} cannot use the cluster: {cause}",
                shared.settings.worker
            )
        });
        if shared.update(|shard| shard.set_unreachable(why.clone())) {
            if let Some(why) = why {
                tracing::warn!(%cluster, "{why}");
                shared.outages.send_replace(());
            } else {
                tracing::info!(%cluster, "the cluster is back");
            }
        }
    }
}
