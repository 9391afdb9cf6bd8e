//! The half of the engine that does I/O: one [`Engine`] reconciles some slots of one cluster.

mod access;
mod apply;
mod caution;
mod children;
mod definition;
mod describe;
mod dispatch;
mod events;
mod fight;
mod gate;
mod history;
mod in_hand;
mod inputs;
mod instances;
mod job;
mod load;
mod meters;
mod pool;
mod preparations;
mod preview;
mod reachability;
mod reconcile;
mod records;
mod restore;
mod retry;
mod shard;
mod since;
mod span;
mod surveys;
mod turns;
mod watches;
mod write;

use std::sync::Arc;

use fleetward_cluster::{ApiServer, Discovery};
use fleetward_model::{
    ClusterName, InstanceKey, SlotSet, Summary, WorkerName,
    tenancy::{Admissions, Tenancy},
};
use fleetward_telemetry::{TraceParent, metrics::Scrape};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot, watch};

pub use self::{
    caution::Precautions,
    describe::{DescribedChild, Description, Presence},
    history::{History, Reconciled},
    in_hand::{Attempt, InHand, Notice},
    job::Resynced,
    pool::Pool,
    preview::Preview,
};
use self::{
    children::Children,
    dispatch::Task,
    inputs::Inputs,
    job::Trigger,
    meters::Meters,
    preparations::Preparations,
    shard::{Assignment, Shard},
    surveys::Surveys,
};
use crate::Drivers;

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
    /// Whether to manage instances whose CRD someone else installed.
    pub manage_existing: bool,
    /// Where they decide. A worker's engines share one.
    pub pool: Arc<Pool>,
    /// Notified when [`Engine::busy`], [`Engine::unreachable`] or a summary may have changed.
    pub news: Arc<Notify>,
}

/// Reconciles the instances in some slots of one cluster.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

/// What an engine's tasks share. No lock is held while another is taken, or across an await.
struct Shared {
    settings: Settings,
    discovery: Discovery,
    shard: Mutex<Shard>,
    children: Mutex<Children>,
    inputs: Mutex<Inputs>,
    surveys: Mutex<Surveys>,
    preparations: Mutex<Preparations>,
    assignment: watch::Sender<Assignment>,
    /// Notified when the queue may have work.
    work: Notify,
    /// Notified when a watch fails, so that an outage is noticed at once.
    suspicion: Notify,
    /// Changes when the cluster becomes unreachable.
    outages: watch::Sender<()>,
    /// Tasks for the dispatcher to own.
    tasks: mpsc::UnboundedSender<Task>,
    previews: turns::PreviewTurns,
    meters: Meters,
}

impl Shared {
    /// Changes the shard, and wakes whoever may care.
    fn update<T>(&self, change: impl FnOnce(&mut Shard) -> T) -> T {
        let result = change(&mut self.shard.lock());
        self.work.notify_one();
        self.settings.news.notify_one();
        result
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        // This fails only when the engine has stopped.
        let _ = self.tasks.send(Task::Background(task.boxed()));
    }
}

impl Engine {
    /// An engine with no slots, and the future that runs it. Dropping that future stops all work
    /// at once. It never ends, and panics if one of the engine's own tasks does.
    pub fn new(
        settings: Settings,
        tenancy: Arc<Tenancy>,
    ) -> (Self, impl Future<Output = ()> + Send + use<>) {
        let (tasks, spawned) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared {
            discovery: Discovery::new(settings.api.clone()),
            settings,
            shard: Mutex::new(Shard::new(tenancy)),
            children: Mutex::default(),
            inputs: Mutex::default(),
            surveys: Mutex::default(),
            preparations: Mutex::default(),
            assignment: watch::Sender::default(),
            work: Notify::new(),
            suspicion: Notify::new(),
            outages: watch::Sender::default(),
            tasks,
            previews: turns::PreviewTurns::new(),
            meters: Meters::default(),
        });
        shared.spawn(reachability::monitor(shared.clone()));
        for driver in shared.settings.drivers.iter() {
            shared.spawn(instances::follow(shared.clone(), driver.resource()));
        }
        (Self(shared.clone()), dispatch::run(shared, spawned))
    }

    /// Works on exactly `slots` from now on. Reconciles in other slots send no further request,
    /// and those slots stay [`busy`](Self::busy) until what they have sent is answered.
    pub fn assign(&self, slots: SlotSet) {
        if let Some(assignment) = self.0.update(|shard| shard.assign(slots)) {
            self.0.assignment.send_replace(assignment);
        }
    }

    /// Puts other tenants in force, and has each instance judged by them.
    pub fn set_tenancy(&self, tenancy: Arc<Tenancy>) {
        self.0.meters.keep_tenants_of(&tenancy);
        self.0.update(|shard| shard.set_tenancy(tenancy));
    }

    /// Says which instances of tenants with a limit to serve.
    pub fn set_admissions(&self, admissions: Arc<Admissions>) {
        self.0.update(|shard| shard.set_admissions(admissions));
    }

    /// Says which instances may have killed a worker. Call it before their slots are assigned.
    pub fn set_precautions(&self, precautions: Precautions) {
        self.0.update(|shard| shard.set_precautions(precautions));
    }

    /// The slots in which a reconcile is under way.
    pub fn busy(&self) -> SlotSet {
        self.0.shard.lock().busy()
    }

    /// Why the cluster cannot be used, if it cannot. Meanwhile every instance is unknown.
    pub fn unreachable(&self) -> Option<String> {
        self.0.shard.lock().unreachable().map(Into::into)
    }

    /// Every instance, in the order of their keys.
    pub fn summaries(&self) -> Vec<(InstanceKey, Summary)> {
        self.0.shard.lock().summaries()
    }

    /// Takes up to `limit` of the instances whose summary has changed. `None` is one that is gone.
    pub fn take_changes(&self, limit: usize) -> Vec<(InstanceKey, Option<Summary>)> {
        self.0.shard.lock().take_changes(limit)
    }

    /// Counts every instance as changed, for a listener that starts from nothing.
    pub fn report_all(&self) {
        self.0.update(Shard::report_all);
    }

    /// Adds this engine's series to `scrape`.
    pub fn scrape(&self, scrape: &mut Scrape) {
        meters::scrape(&self.0, scrape);
    }

    /// What the caches hold of an instance, if this engine has it.
    pub fn describe(&self, key: &InstanceKey) -> Option<Description> {
        describe::describe(&self.0, key)
    }

    /// Starts a dry run of a reconcile that trusts no cache, unless this engine does not have the
    /// instance. It ends early if the receiver is dropped, and fails if the instance is gone.
    pub fn preview(&self, key: &InstanceKey) -> Option<oneshot::Receiver<Preview>> {
        let job = self.0.shard.lock().job(key, Trigger::Resync)?;
        let (reply, preview) = oneshot::channel();
        let task = preview::run(self.0.clone(), job, reply);
        self.0.tasks.send(Task::Preview(task.boxed())).ok()?;
        Some(preview)
    }

    /// Queues a reconcile that trusts no cache, unless this engine does not have the instance.
    /// Returns how the instance is doing now, and the outcome to come. That fails if the instance
    /// is deleted or released first. The reconcile's span links to `cause`.
    pub fn resync(
        &self,
        key: &InstanceKey,
        cause: Option<TraceParent>,
    ) -> Option<(Summary, oneshot::Receiver<Resynced>)> {
        self.0.update(|shard| shard.force(key, cause))
    }
}
