//! Fetches an instance's artifacts in the background, and wakes it when that ends.

use std::{sync::Arc, time::Duration};

use fleetward_driver::snapshot::WantedArtifact;
use fleetward_model::{
    Backoff, InstanceKey,
    artifact::{Fetched, Reach, Request},
};

use crate::{job::Trigger, live::Live, shared::Shared};

const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_mins(1));

/// How the fetch of `wanted` has ended, if it has. The first call starts it.
pub(crate) fn poll(live: &Live, uid: &str, wanted: &WantedArtifact) -> Option<Fetched> {
    let (shared, key, reach) = (
        &live.shared,
        &live.job.key,
        live.access.confinement.sources(),
    );
    let (cell, is_new) = shared.cache.lock().artifacts.cell(key, uid, wanted);
    if !is_new {
        return cell.borrow().clone();
    }
    if let Some(artifact) = shared.settings.pool.fetcher.cached(&wanted.request, &reach) {
        cell.send_replace(Some(Ok(artifact.clone())));
        return Some(Ok(artifact));
    }
    let (mut is_kept, cell) = (cell.subscribe(), Arc::downgrade(&cell));
    let (engine, key, request) = (shared.clone(), key.clone(), wanted.request.clone());
    let fetching = async move {
        for failures in 1.. {
            // The tenants file may have changed since the last attempt.
            let reach = engine.shard.lock().tenancy().tenant_of(&key).sources();
            let fetched = in_turn(&engine, &key, &request, &reach).await;
            let (has_succeeded, fetched) = (fetched.is_ok(), Some(fetched));
            if cell
                .upgrade()
                .is_some_and(|it| it.send_replace(fetched.clone()) != fetched)
            {
                engine.update(|shard| shard.wake(&key, Trigger::Input));
            }
            if has_succeeded {
                return;
            }
            tokio::time::sleep(RETRY.delay(failures, rand::random())).await;
        }
    };
    shared.spawn(async move {
        let is_dropped = async { while is_kept.changed().await.is_ok() {} };
        tokio::select! {
            () = fetching => {}
            () = is_dropped => {}
        }
    });
    None
}

/// Fetches, once the instance's tenant and namespace have a place.
pub(crate) async fn in_turn(
    shared: &Shared,
    key: &InstanceKey,
    request: &Request,
    reach: &Reach,
) -> Fetched {
    let (pool, tenant) = (&shared.settings.pool, shared.shard.lock().tenant_of(key));
    let _permit = pool.fetching.take(&tenant, key).await;
    pool.fetcher.fetch(request, reach).await
}
