//! What an engine is given, and what its tasks share.

use std::sync::Arc;

use fleetward_cluster::{ApiServer, Change, Discovery};
use fleetward_driver::{DriverSettings, Drivers};
use fleetward_model::{ApiError, Cause, ClusterName, GroupKind, Resource, Scope, WorkerName};
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};

use crate::{
    assignment::Assignment, cache::Cache, limiter::DiffLimiter, meters::Meters, pool::Pool,
    shard::Shard,
};

/// What an engine works with.
pub struct Settings {
    /// The cluster's name.
    pub cluster: ClusterName,
    /// The worker's name, for traces and Events.
    pub worker: WorkerName,
    /// The cluster's API server, under the worker's own account.
    pub api: ApiServer,
    /// The drivers to run.
    pub drivers: Drivers,
    /// What the hub's flags tell them.
    pub driver_settings: DriverSettings,
    /// Whether to manage instances whose CRD someone else installed.
    pub manage_existing: bool,
    /// Where they decide. A worker's engines share one.
    pub pool: Arc<Pool>,
    /// Notified when the engine's busy slots, its reachability or a summary may have changed.
    pub news: Arc<Notify>,
}

/// Work besides reconciles.
pub(crate) enum Task {
    Background(BoxFuture<'static, ()>),
    /// It counts on watches as a reconcile does, so none is swept while it runs.
    Preview(BoxFuture<'static, ()>),
}

/// What an engine's tasks share. No lock is held while another is taken, or across an await.
pub(crate) struct Shared {
    pub settings: Settings,
    pub discovery: Discovery,
    pub shard: Mutex<Shard>,
    pub cache: Mutex<Cache>,
    pub assignment: watch::Sender<Arc<Assignment>>,
    /// Notified when the queue may have work.
    pub work: Notify,
    /// Notified when a watch fails, so that an outage is noticed at once.
    pub suspicion: Notify,
    /// Changes when the cluster becomes unreachable.
    pub outages: watch::Sender<()>,
    /// Tasks for the dispatcher to own.
    pub tasks: mpsc::UnboundedSender<Task>,
    pub previews: DiffLimiter,
    pub meters: Meters,
}

impl Shared {
    /// Changes the shard, and wakes whoever may care.
    pub fn update<T>(&self, change: impl FnOnce(&mut Shard) -> T) -> T {
        let result = change(&mut self.shard.lock());
        self.work.notify_one();
        self.settings.news.notify_one();
        result
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        // This fails only when the engine has stopped.
        let _ = self.tasks.send(Task::Background(task.boxed()));
    }

    /// A watch that lists again at each outage, even if it noticed nothing itself. The cluster may
    /// come back from a backup, and a watch that resumed from the lost future would stay silent.
    pub fn watch(&self, resource: Resource, scope: Scope) -> BoxStream<'static, Change> {
        let api = self.settings.api.clone();
        self.anew_at_outages(move || api.watch(resource.clone(), scope.clone()))
    }

    /// The same, in a scope that [changes](ApiServer::watch_in_scopes).
    pub fn watch_in_scopes(
        &self,
        resource: Resource,
        scopes: watch::Receiver<Scope>,
    ) -> BoxStream<'static, Change> {
        let api = self.settings.api.clone();
        self.anew_at_outages(move || api.watch_in_scopes(resource.clone(), scopes.clone()))
    }

    fn anew_at_outages(
        &self,
        start: impl Fn() -> BoxStream<'static, Change> + Send + 'static,
    ) -> BoxStream<'static, Change> {
        let state = (start(), start, self.outages.subscribe());
        futures::stream::unfold(state, |(mut changes, start, mut outages)| async move {
            loop {
                tokio::select! {
                    biased;
                    Ok(()) = outages.changed() => changes = start(),
                    change = changes.next() => return Some((change?, (changes, start, outages))),
                }
            }
        })
        .boxed()
    }

    /// How the cluster serves `kind`. One that it does not serve is "not found".
    pub async fn resolve(&self, kind: &GroupKind) -> Result<Resource, ApiError> {
        let cause = || Cause::NotFound("the cluster does not serve this kind".into());
        let unserved = || ApiError::new(format!("use {kind}"), cause());
        self.discovery.resolve(kind).await?.ok_or_else(unserved)
    }
}
