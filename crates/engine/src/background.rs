//! Fetches and renders for an instance in the background, and wakes it when that ends.

use std::{sync::Arc, time::Duration};

use fleetward_driver::snapshot::WantedArtifact;
use fleetward_model::{
    Backoff, InstanceKey, Reason,
    artifact::{Fetched, Reach, Request},
    chart::{Render, Rendered},
};
use fleetward_renderer::Place;
use tokio::sync::watch;
use tracing::{Instrument, Span, field};

use crate::{access::Access, job::Trigger, shared::Shared};

const FETCH_RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_mins(1));
/// What a chart looks up, or the cluster serves, may come to mend it.
const RENDER_RETRY: Backoff = Backoff::new(Duration::from_secs(5), Duration::from_mins(4));

/// The reconcile that asks for such work.
pub(crate) struct Requester<'a> {
    pub shared: &'a Arc<Shared>,
    pub key: &'a InstanceKey,
    pub uid: &'a str,
    pub access: &'a Access,
    pub span: &'a Span,
}

/// How the fetch of `wanted` has ended, if it has. The first call starts it.
pub(crate) fn poll_fetch(requester: &Requester<'_>, wanted: &WantedArtifact) -> Option<Fetched> {
    let Requester {
        shared, key, uid, ..
    } = *requester;
    let (cell, is_new) = shared.cache.lock().artifacts.cell(key, uid, wanted);
    let cached = || {
        shared
            .settings
            .pool
            .fetcher
            .cached(&wanted.request, &requester.access.confinement.sources())
    };
    if is_new && let Some(artifact) = cached() {
        cell.send_replace(Some(Ok(artifact)));
    } else if is_new {
        let (engine, key, request) = (shared.clone(), key.clone(), wanted.request.clone());
        repeat(requester, &cell, move |failures| {
            let (engine, key, request) = (engine.clone(), key.clone(), request.clone());
            async move {
                // The tenants file may have changed since the last attempt.
                let reach = engine.shard.lock().tenancy().tenant_of(&key).sources();
                let fetched = fetch(&engine, &key, &request, &reach).await;
                let delay = fetched
                    .is_err()
                    .then(|| FETCH_RETRY.delay(failures, rand::random()));
                (fetched, delay)
            }
        });
    }
    cell.borrow().clone()
}

/// Likewise for a render.
pub(crate) fn poll_render(requester: &Requester<'_>, wanted: &Render) -> Option<Rendered> {
    let Requester {
        shared, key, uid, ..
    } = *requester;
    let (cell, is_new) = shared.cache.lock().renders.cell(key, uid, wanted);
    if is_new {
        let (engine, key, wanted, access, cause) = (
            shared.clone(),
            key.clone(),
            wanted.clone(),
            requester.access.clone(),
            requester.span.id(),
        );
        let span = tracing::info_span!(
            parent: cause,
            "render",
            fleetward.chart = wanted.title,
            fleetward.release = wanted.name,
            fleetward.revision = i64::from(wanted.upgrade_to.unwrap_or(1)),
            otel.status_description = field::Empty,
        );
        let mut first = Some(span);
        repeat(requester, &cell, move |failures| {
            let (engine, key, wanted) = (engine.clone(), key.clone(), wanted.clone());
            let place = access.for_render();
            let span = first.take().unwrap_or_else(Span::none);
            async move {
                let rendered = render(&engine, &key, &wanted, &place)
                    .instrument(span.clone())
                    .await;
                let reason = rendered.outcome.as_ref().err().map(|(reason, _)| *reason);
                // The message may quote a value.
                span.record("otel.status_description", reason.map(String::from));
                let backoff = reason.map(|it| {
                    if it == Reason::Retrying {
                        FETCH_RETRY
                    } else {
                        RENDER_RETRY
                    }
                });
                (
                    rendered,
                    backoff.map(|it| it.delay(failures, rand::random())),
                )
            }
        });
    }
    cell.borrow().clone()
}

/// Puts each result of `attempt` into `cell`, until it asks for no further attempt or the cell is dropped.
fn repeat<T, F>(
    requester: &Requester<'_>,
    cell: &Arc<watch::Sender<Option<T>>>,
    mut attempt: impl FnMut(u32) -> F + Send + 'static,
) where
    T: Clone + PartialEq + Send + Sync + 'static,
    F: Future<Output = (T, Option<Duration>)> + Send,
{
    let (mut is_kept, cell) = (cell.subscribe(), Arc::downgrade(cell));
    let (engine, key) = (requester.shared.clone(), requester.key.clone());
    let working = async move {
        for failures in 1.. {
            let (result, delay) = attempt(failures).await;
            let result = Some(result);
            if cell
                .upgrade()
                .is_some_and(|it| it.send_replace(result.clone()) != result)
            {
                engine.update(|shard| shard.wake(&key, Trigger::Input));
            }
            let Some(delay) = delay else {
                return;
            };
            tokio::time::sleep(delay).await;
        }
    };
    requester.shared.spawn(async move {
        let is_dropped = async { while is_kept.changed().await.is_ok() {} };
        tokio::select! {
            () = working => {}
            () = is_dropped => {}
        }
    });
}

/// Fetches, once the instance's tenant and namespace have a place.
pub(crate) async fn fetch(
    shared: &Shared,
    key: &InstanceKey,
    request: &Request,
    reach: &Reach,
) -> Fetched {
    let (pool, tenant) = (&shared.settings.pool, shared.shard.lock().tenant_of(key));
    let _permit = pool.fetching.take(&tenant, key).await;
    pool.fetcher.fetch(request, reach).await
}

/// Likewise renders.
pub(crate) async fn render(
    shared: &Shared,
    key: &InstanceKey,
    render: &Render,
    place: &Place,
) -> Rendered {
    let (pool, tenant) = (&shared.settings.pool, shared.shard.lock().tenant_of(key));
    let _permit = pool.rendering.take(&tenant, key).await;
    shared.meters.count_render();
    pool.helm.render(render, place).await
}
