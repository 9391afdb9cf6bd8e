//! The way to the workers and to each cluster.

use std::{
    collections::BTreeMap,
    ops::Bound,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use fleetward_model::{
    ClusterName, InstanceKey, Row, Selector, WorkerId, labels::KnownLabels, tenancy::Tenancy,
};
use fleetward_telemetry::metrics::Durations;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, mpsc, watch};

use super::{
    change_feed::ChangeFeed,
    cluster::{ClusterHandle, ClusterStatus, ClusterView, Event, Publisher},
    index::Index,
    workers::Workers,
};
use crate::worker_stream::WorkerStream;

const TICK: Duration = Duration::from_millis(100);

pub(crate) type Statuses = BTreeMap<ClusterName, Arc<ClusterStatus>>;

pub(crate) struct Fleet {
    workers: watch::Sender<Arc<Workers>>,
    clusters: RwLock<Arc<BTreeMap<ClusterName, ClusterHandle>>>,
    /// What tells each cluster from others, once its name has the right to manage it.
    pub identities: Mutex<BTreeMap<ClusterName, String>>,
    pub changes: Arc<ChangeFeed>,
    /// The placement must be made again, and not just because instances came or went.
    pub unplaced: AtomicBool,
    /// Notified when `unplaced` is set.
    pub placer: Notify,
    pub meters: FleetMeters,
    labels: RwLock<Arc<ClusterLabels>>,
}

/// Every cluster's labels. They are replaced together, so that no selector sees half of an edit.
#[derive(Default)]
pub(crate) struct ClusterLabels {
    pub by_cluster: BTreeMap<ClusterName, KnownLabels>,
    /// Why the labels file as it is now is not in force.
    pub file_problem: Option<String>,
}

#[derive(Default)]
pub(crate) struct FleetMeters {
    pub placements: Durations,
    pub handovers: Durations,
    pub failovers: Durations,
}

impl Fleet {
    pub fn new(worker_timeout: Duration, tenancy: Arc<Tenancy>) -> Self {
        Self {
            workers: watch::Sender::new(Arc::new(Workers::new(worker_timeout, tenancy))),
            clusters: RwLock::default(),
            identities: Mutex::default(),
            changes: Arc::default(),
            unplaced: false.into(),
            placer: Notify::new(),
            meters: FleetMeters::default(),
            labels: RwLock::default(),
        }
    }

    pub fn workers(&self) -> Arc<Workers> {
        self.workers.borrow().clone()
    }

    /// Always has the latest snapshot, but wakes only for a new revision or tenancy.
    pub fn watch_workers(&self) -> watch::Receiver<Arc<Workers>> {
        self.workers.subscribe()
    }

    /// Changes the workers, and tells everything that depends on who is alive. No snapshot is
    /// taken meanwhile, so one that shows the change comes after every event that `change` sent.
    pub fn update_workers<R>(&self, change: impl FnOnce(&mut Workers) -> R) -> R {
        let mut result = None;
        let is_revised = self.workers.send_if_modified(|workers| {
            let (revision, workers) = (workers.revision, Arc::make_mut(workers));
            result = Some(change(workers));
            let is_revised = workers.revision != revision;
            if is_revised {
                let exists = |key: &_| self.read_row(key, |_| ()).is_some();
                workers.deaths.review(&workers.liveness, exists);
            }
            is_revised
        });
        if is_revised {
            self.ask_for_placement();
        }
        result.expect("set above")
    }

    /// Runs the liveness clock. It never returns.
    pub async fn keep_time(&self) {
        let mut last_tick = Instant::now();
        loop {
            tokio::time::sleep(TICK).await;
            let now = Instant::now();
            let elapsed = now - std::mem::replace(&mut last_tick, now);
            self.update_workers(|it| it.tick(elapsed, |worker| self.slots_of(worker) > 0));
        }
    }

    /// Puts a changed tenants file in force, on every worker and in every cluster's index.
    pub fn set_tenancy(&self, tenancy: Arc<Tenancy>) {
        self.workers.send_modify(|workers| {
            for worker in workers.by_name.values() {
                worker.stream.send_tenancy(&tenancy);
            }
            Arc::make_mut(workers).tenancy = tenancy;
        });
    }

    pub fn tenancy(&self) -> Arc<Tenancy> {
        self.workers.borrow().tenancy.clone()
    }

    pub fn labels(&self) -> Arc<ClusterLabels> {
        self.labels.read().clone()
    }

    pub fn set_labels(&self, labels: ClusterLabels) {
        *self.labels.write() = labels.into();
        self.changes.coverage_changed();
    }

    pub fn ask_for_placement(&self) {
        self.unplaced.store(true, SeqCst);
        self.placer.notify_one();
    }

    /// Returns the ends that the cluster's task is to have.
    pub fn add_cluster(&self, name: &ClusterName) -> (mpsc::UnboundedReceiver<Event>, Publisher) {
        let (inbox, events) = mpsc::unbounded_channel();
        let index = Index::new(name.clone(), self.tenancy(), self.changes.clone());
        let (publisher, view) = Publisher::new(index);
        Arc::make_mut(&mut self.clusters.write())
            .insert(name.clone(), ClusterHandle { inbox, view });
        self.changes.coverage_changed();
        (events, publisher)
    }

    pub fn remove_cluster(&self, name: &ClusterName) {
        Arc::make_mut(&mut self.clusters.write()).remove(name);
        self.identities.lock().remove(name);
        self.changes.coverage_changed();
        self.ask_for_placement();
    }

    /// Returns whether the cluster has a task to take the event.
    pub fn send(&self, cluster: &ClusterName, event: Event) -> bool {
        self.handles()
            .get(cluster)
            .is_some_and(|it| it.inbox.send(event).is_ok())
    }

    /// Takes a snapshot of each cluster in turn.
    pub fn for_each_cluster(&self, mut read: impl FnMut(&ClusterName, ClusterView)) {
        for (name, handle) in &*self.handles() {
            let view = handle.view.borrow().clone();
            read(name, view);
        }
    }

    /// As [`read`](Self::read), for each cluster in turn.
    pub fn read_each_cluster(&self, mut read: impl FnMut(&ClusterName, &ClusterView)) {
        for (name, handle) in &*self.handles() {
            read(name, &handle.view.borrow());
        }
    }

    pub fn any_cluster_before(
        &self,
        name: &ClusterName,
        test: impl FnMut(&ClusterName) -> bool,
    ) -> bool {
        self.handles().keys().take_while(|it| *it < name).any(test)
    }

    pub fn statuses(&self) -> Statuses {
        let status = |(name, it): (&ClusterName, &ClusterHandle)| {
            (name.clone(), it.view.borrow().status.clone())
        };
        self.handles().iter().map(status).collect()
    }

    /// Looks something up without a snapshot, so it never causes a copy. `read` must be quick.
    pub fn read<R>(
        &self,
        cluster: &ClusterName,
        read: impl FnOnce(&ClusterView) -> R,
    ) -> Option<R> {
        Some(read(&self.handles().get(cluster)?.view.borrow()))
    }

    /// As [`read`](Self::read), for one instance.
    pub fn read_row<R>(&self, key: &InstanceKey, read: impl FnOnce(Row<'_>) -> R) -> Option<R> {
        self.read(&key.cluster, |it| it.index.get(key).map(read))?
    }

    pub fn select<'a>(&self, selector: &'a Selector) -> Selection<'a> {
        let (handles, index) = (self.handles(), |it: &ClusterHandle| {
            it.view.borrow().index.clone()
        });
        let indexes = match (&selector.resolved, &*selector.cluster) {
            (Some(chosen), _) => chosen
                .iter()
                .filter_map(|it| handles.get(it))
                .map(index)
                .collect(),
            (None, "") => handles.values().map(index).collect(),
            (None, name) => Vec::from_iter(handles.get(name).map(index)),
        };
        Selection { selector, indexes }
    }

    /// The stream of the live worker that is watching an instance's slot.
    pub fn watcher(&self, key: &InstanceKey) -> Option<Arc<WorkerStream>> {
        let owner = self.read(&key.cluster, |it| it.index.watcher(key).cloned())??;
        Some(self.workers.borrow().by_name.get(&owner)?.stream.clone())
    }

    /// How many slots the ledgers give to `worker`.
    pub fn slots_of(&self, worker: &WorkerId) -> u32 {
        let is_its = |owner: &Option<WorkerId>| owner.as_ref() == Some(worker);
        let slots = |it: &ClusterHandle| it.view.borrow().status.owners.select(is_its).len();
        self.handles().values().map(slots).sum()
    }

    fn handles(&self) -> Arc<BTreeMap<ClusterName, ClusterHandle>> {
        self.clusters.read().clone()
    }
}

/// A snapshot of the instances that a selector matches.
pub(crate) struct Selection<'a> {
    selector: &'a Selector,
    pub indexes: Vec<Arc<Index>>,
}

impl Selection<'_> {
    /// The instances from `start` on, in order.
    pub fn rows<'a>(&'a self, start: Bound<&'a InstanceKey>) -> impl Iterator<Item = Row<'a>> {
        self.indexes
            .iter()
            .flat_map(move |index| index.select(self.selector, start))
    }

    pub fn keys(&self) -> Vec<InstanceKey> {
        self.rows(Bound::Unbounded)
            .map(|row| row.key.clone())
            .collect()
    }

    /// The names of the clusters where the selector may match an instance that is not known, in order.
    pub fn uncounted(&self) -> Vec<String> {
        let indexes = self.indexes.iter().filter(|it| it.may_lack(self.selector));
        indexes.map(|it| it.cluster().to_string()).collect()
    }
}
