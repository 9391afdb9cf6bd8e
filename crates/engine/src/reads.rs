//! Answers reconciles from the cache, and runs the watches that fill it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use fleetward_cluster::{ApiServer, Change};
use fleetward_driver::{
    Instance, MetadataMatches, MetadataQuery, Observed, Query,
    marks::SLOT_LABEL,
    snapshot::{Prepared, Snapshot},
};
use fleetward_model::{
    ApiError, Cause, GroupKind, InstanceKey, Object, ObjectRef, Resource, Scope,
};
use futures::{StreamExt, stream::unfold};
use tokio::{sync::watch, task::spawn_blocking, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    cache::{WatchKey, WatchState},
    job::Trigger,
    shared::Shared,
    slot_updates::Update,
    slot_watch::{SlotBy, SlotWatch},
};

/// How long a reconcile waits for a first list before it gives its place to another.
const LIST_PATIENCE: Duration = Duration::from_secs(20);

/// Waits until the children of the kind of `child` are watched, in step with the assignment
/// `generation`. `api` is how its instance reaches `child`.
pub(crate) async fn children(
    shared: &Arc<Shared>,
    api: &ApiServer,
    child: &ObjectRef,
    generation: u64,
) -> Result<(), ApiError> {
    let key = WatchKey::Children(child.kind.clone());
    let resource = shared.resolve(&child.kind).await?;
    if needs_own_read(shared, api, &key) {
        (api.get(&resource, child.namespace.as_deref(), &child.name)).await?;
    }
    let state = (shared.cache.lock()).watch(&key, starter(shared, &key, &resource));
    in_step(state, &key, generation).await
}

/// The children of one kind that `owner` provably has. It opens no watch.
pub(crate) async fn owned(
    shared: &Shared,
    api: &ApiServer,
    owner: &Instance,
    kind: &GroupKind,
    generation: u64,
) -> Result<BTreeSet<ObjectRef>, ApiError> {
    let mut cached = Snapshot::default();
    (shared.cache.lock()).reveal_children(owner.uid(), generation, &mut cached);
    if cached.watched.contains(kind) {
        let children = cached.children.into_keys();
        return Ok(children.filter(|child| child.kind == *kind).collect());
    }
    let name = |object: &Object| kind.clone().object(object.namespace(), object.name());
    let is_owned =
        |it: &Object| Observed::new(&shared.settings.drivers, &name(it), it).belongs_to(owner);
    let resource = shared.resolve(kind).await?;
    let in_slot = format!("{SLOT_LABEL}={}", owner.slot());
    let owned = api.list_where(&resource, None, &in_slot, is_owned).await?;
    Ok(owned.iter().map(name).collect())
}

/// Answers `query`, and wakes `reader` when the answer changes. With `fresh`, neither trusts
/// nor fills the cache.
pub(crate) async fn input(
    shared: &Arc<Shared>,
    api: &ApiServer,
    reader: &InstanceKey,
    query: &Query,
    fresh: bool,
) -> Result<Arc<[Object]>, ApiError> {
    let key = WatchKey::Inputs(query.kind.clone());
    let resource = shared.resolve(&query.kind).await?;
    let namespace = query.namespace.as_deref();
    let fetch = async || match &query.name {
        Some(name) => Ok(Arc::from_iter(api.get(&resource, namespace, name).await?)),
        None => api.list(&resource, namespace, "").await.map(Arc::from),
    };
    if needs_own_read(shared, api, &key) {
        fetch().await?;
    }
    let state = (shared.cache.lock()).watch(&key, starter(shared, &key, &resource));
    let listed = in_step(state, &key, 0).await;
    // If the watch has failed, its recovery is what wakes the reader.
    let cell = shared.cache.lock().inputs.subscribe(reader, query);
    listed?;
    if fresh {
        fetch().await
    } else {
        cell.get_or_try_init(fetch).await.cloned()
    }
}

/// Answers `query`, and wakes `reader` when the answer changes.
pub(crate) async fn metadata(
    shared: &Arc<Shared>,
    reader: &InstanceKey,
    query: &MetadataQuery,
) -> Result<Arc<MetadataMatches>, ApiError> {
    let key = WatchKey::Metadata(query.clone());
    let resource = shared.resolve(query.kind()).await?;
    let state = {
        let mut cache = shared.cache.lock();
        cache.metadata.subscribe(reader, query);
        cache.watch(&key, starter(shared, &key, &resource))
    };
    in_step(state, &key, 0).await?;
    // The subscription is gone if the instance has left the shard meanwhile.
    (shared.cache.lock().matches(query)).ok_or_else(|| out_of_step(&key))
}

/// The result named `name`. Starts `work` off the async threads the first time, and wakes `reader`
/// when it is done.
pub(crate) fn preparation(
    shared: &Arc<Shared>,
    (reader, uid): (&InstanceKey, &str),
    name: &str,
    work: fn() -> String,
) -> Prepared {
    let (cell, is_new) = shared
        .cache
        .lock()
        .preparations
        .cell(reader, uid, &name.into());
    if is_new {
        let (engine, reader, cell) = (shared.clone(), reader.clone(), Arc::downgrade(&cell));
        shared.spawn(async move {
            let tenant = engine.shard.lock().tenant_of(&reader);
            let _permit = engine.settings.pool.preparing.take(&tenant, &reader).await;
            if let Some(cell) = cell.upgrade() {
                let outcome = spawn_blocking(work).await;
                cell.get_or_init(|| outcome.map_or(Prepared::Panicked, Prepared::Done));
                engine.update(|shard| shard.wake(&reader, Trigger::Input));
            }
        });
    }
    cell.get().cloned().unwrap_or(Prepared::Pending)
}

/// A watch is the worker's, so an account that may not read an object must not bring one about.
fn needs_own_read(shared: &Shared, api: &ApiServer, key: &WatchKey) -> bool {
    api.user().is_some() && !shared.cache.lock().is_watched(key)
}

fn starter(
    shared: &Arc<Shared>,
    key: &WatchKey,
    resource: &Resource,
) -> impl FnOnce(CancellationToken) {
    |stop| shared.spawn(follow(shared.clone(), key.clone(), resource.clone(), stop))
}

/// Waits until a watch is in step for `generation` or a later one, or fails.
async fn in_step(
    mut state: watch::Receiver<WatchState>,
    key: &WatchKey,
    generation: u64,
) -> Result<(), ApiError> {
    let settled = state.wait_for(|state| match state {
        WatchState::Listing => false,
        WatchState::Listed(listed) => *listed >= generation,
        WatchState::Failed { .. } => true,
    });
    let settled = timeout(LIST_PATIENCE, settled).await;
    match settled.ok().and_then(Result::ok).as_deref() {
        Some(WatchState::Failed { error, .. }) => Err(error.clone()),
        Some(_) => Ok(()),
        None => Err(out_of_step(key)),
    }
}

fn out_of_step(key: &WatchKey) -> ApiError {
    let cause = Cause::Unreachable("the list is taking long".into());
    ApiError::new(format!("watch {}", key.kind()), cause)
}

/// Runs the watch for `key` until `stop`.
async fn follow(shared: Arc<Shared>, key: WatchKey, resource: Resource, stop: CancellationToken) {
    let in_scope = |scope| {
        let changes = shared.watch(resource.clone(), scope);
        changes.map(|it| (0, Update::Change(it))).boxed()
    };
    let mut updates = match &key {
        WatchKey::Children(_) => {
            let watch = SlotWatch::new(shared.clone(), resource.clone(), SlotBy::Label);
            unfold(watch, async |mut it| Some((it.next().await, it))).boxed()
        }
        WatchKey::Inputs(_) => in_scope(Scope {
            metadata_only: true,
            ..Scope::default()
        }),
        WatchKey::Metadata(query) => in_scope(query.scope()),
    };
    while let Some(Some((generation, update))) = stop.run_until_cancelled(updates.next()).await {
        let mut observed = None;
        match (&key, &update) {
            (
                WatchKey::Children(kind),
                Update::Change(Change::Seen(object)) | Update::Gained(object),
            ) => {
                shared.meters.count_child_event();
                let name = kind.clone().object(object.namespace(), object.name());
                let cached = shared.cache.lock().children.in_state(&name, object);
                let decode = || Observed::new(&shared.settings.drivers, &name, object).into();
                observed = Some(cached.unwrap_or_else(decode));
            }
            (WatchKey::Children(_), Update::Change(Change::Gone(_))) => {
                shared.meters.count_child_event();
            }
            (_, Update::Change(Change::Failed(_))) => shared.suspicion.notify_one(),
            _ => {}
        }
        let woken = match &mut *shared.cache.lock() {
            // Its key is gone from the cache, or is another watch's.
            _ if stop.is_cancelled() => return,
            cache => cache.take_in(&key, generation, update, observed),
        };
        if woken.has_recovered || !woken.owners.is_empty() || !woken.readers.is_empty() {
            shared.update(|shard| shard.wake_dependents(woken));
        }
    }
}
