//! One [`Engine`] reconciles some slots of one cluster.

use std::sync::Arc;

use fleetward_cluster::Discovery;
use fleetward_model::{
    InstanceKey, Precautions, SlotSet, Summary,
    tenancy::{Admissions, Tenancy},
};
use fleetward_telemetry::{TraceParent, metrics::Scrape};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot, watch};

use crate::{
    describe::{self, Description},
    dispatch,
    draft::Draft,
    instances,
    job::{Resynced, Trigger},
    limiter,
    meters::Meters,
    preview::{self, Preview},
    reachability,
    shard::Shard,
    shared::{Settings, Shared, Task},
};

/// Reconciles the instances in some slots of one cluster.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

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
            cache: Mutex::default(),
            assignment: watch::Sender::default(),
            work: Notify::new(),
            suspicion: Notify::new(),
            outages: watch::Sender::default(),
            tasks,
            previews: limiter::DiffLimiter::new(),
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
        let (settings, workload) = (&self.0.settings, self.0.shard.lock().workload());
        let labels = [
            ("worker", settings.worker.as_str()),
            ("cluster", settings.cluster.as_str()),
        ];
        settings.api.requests().scrape(&labels, scrape);
        crate::meters::scrape(&self.0.meters, labels, workload, scrape);
    }

    /// What the caches hold of an instance, if this engine has it.
    pub fn describe(&self, key: &InstanceKey) -> Option<Description> {
        describe::describe(&self.0, key)
    }

    /// Starts a dry run of a reconcile that trusts no cache, unless this engine does not have the
    /// instance. It ends early if the receiver is dropped, and fails if the instance is gone.
    /// With a `draft`, it is a dry run of that, and the instance need not exist.
    pub fn preview(
        &self,
        key: &InstanceKey,
        draft: Option<Draft>,
    ) -> Option<oneshot::Receiver<Preview>> {
        let job = match &draft {
            Some(draft) => self.0.shard.lock().job_for_draft(key, &draft.instance),
            None => self.0.shard.lock().job(key, Trigger::Resync),
        }?;
        let (reply, preview) = oneshot::channel();
        let task = preview::run(self.0.clone(), job, draft, reply);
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
