//! What an engine counts of its own work, for Prometheus.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use fleetward_driver::reconcile::Effect;
use fleetward_model::{TenantName, tenancy::Tenancy};
use fleetward_telemetry::metrics::{Durations, Metric, Scrape};
use parking_lot::Mutex;

use crate::job::{Job, Report};

const RECONCILES: Metric = Metric::new("fleetward_reconciles_total", "Reconciles that have ended.");
const DURATION: Metric = Metric::new(
    "fleetward_reconcile_duration_seconds",
    "How long reconciles took, without their time in the queue.",
);
const RUNNING: Metric = Metric::new("fleetward_reconciles_running", "Reconciles under way.");
const QUEUE_DEPTH: Metric = Metric::new(
    "fleetward_queue_depth",
    "Instances that are due for a reconcile, and wait for their turn.",
);
const QUEUE_DELAY: Metric = Metric::new(
    "fleetward_queue_delay_seconds",
    "How long reconciles waited for their turn.",
);
const REPAIRS: Metric = Metric::new(
    "fleetward_drift_repairs_total",
    "Children that were restored after something changed or deleted them.",
);
const CHILD_EVENTS: Metric = Metric::new(
    "fleetward_child_watch_events_total",
    "Children that watches have delivered: listed, added, changed or deleted.",
);
const RENDERS: Metric = Metric::new(
    "fleetward_chart_renders_total",
    "Renders of charts by helm, whether or not they succeeded.",
);
const REACHABLE: Metric = Metric::new(
    "fleetward_worker_cluster_reachable",
    "Whether the cluster answers the worker, and accepts its account.",
);

#[derive(Default)]
pub(crate) struct Meters {
    tallies: Mutex<Tallies>,
    child_events: AtomicU64,
    renders: AtomicU64,
}

#[derive(Default)]
struct Tallies {
    durations: BTreeMap<Arc<str>, Durations>,
    tenants: BTreeMap<TenantName, TenantTally>,
}

#[derive(Default)]
struct TenantTally {
    delays: Durations,
    kinds: BTreeMap<Arc<str>, KindTally>,
}

struct KindTally {
    outcomes: BTreeMap<&'static str, u64>,
    repairs: u64,
}

impl Default for KindTally {
    fn default() -> Self {
        Self {
            // A rate misses the first error unless there was a zero before it.
            outcomes: [("error", 0)].into(),
            repairs: 0,
        }
    }
}

impl Meters {
    pub fn count_child_event(&self) {
        self.child_events.fetch_add(1, Ordering::Relaxed);
    }

    pub fn count_render(&self) {
        self.renders.fetch_add(1, Ordering::Relaxed);
    }

    pub fn count_reconcile(&self, job: &Job, report: &Report) {
        let (kind, tenant) = (&job.key.kind, job.tenant());
        let Tallies { durations, tenants } = &mut *self.tallies.lock();
        let durations = durations.entry(kind.clone()).or_default();
        durations.observe(report.reconciled.duration);
        let tenant = tenants.entry(tenant.clone()).or_default();
        tenant.delays.observe(job.waited);
        let kind = tenant.kinds.entry(kind.clone()).or_default();
        *kind.outcomes.entry(report.reconciled.outcome).or_default() += 1;
        kind.repairs += report.changes.affected(Effect::Repaired).count() as u64;
    }

    /// Forgets the tenants that `tenancy` lacks.
    pub fn keep_tenants_of(&self, tenancy: &Tenancy) {
        let tenants = &mut self.tallies.lock().tenants;
        tenants.retain(|name, _| tenancy.tenant(name.as_str()).is_some());
    }
}

/// An engine's work at one moment.
pub(crate) struct Workload {
    pub tenancy: Arc<Tenancy>,
    pub depths: BTreeMap<TenantName, usize>,
    pub running: usize,
    pub is_reachable: bool,
}

pub(crate) fn scrape(
    meters: &Meters,
    labels: [(&'static str, &str); 2],
    mut workload: Workload,
    scrape: &mut Scrape,
) {
    let [worker, cluster] = labels;
    // A reconcile may have outlasted its tenant.
    meters.keep_tenants_of(&workload.tenancy);

    let labels = &[worker, cluster];
    scrape.gauge(REACHABLE, labels, workload.is_reachable);
    scrape.gauge(RUNNING, labels, workload.running);
    let child_events = meters.child_events.load(Ordering::Relaxed);
    scrape.counter(CHILD_EVENTS, labels, child_events);
    scrape.counter(RENDERS, labels, meters.renders.load(Ordering::Relaxed));

    let tallies = meters.tallies.lock();
    for (kind, durations) in &tallies.durations {
        scrape.durations(DURATION, &[worker, cluster, ("kind", kind)], durations);
    }
    for (name, tally) in &tallies.tenants {
        workload.depths.entry(name.clone()).or_default();
        let tenant = ("tenant", name.as_str());
        scrape.durations(QUEUE_DELAY, &[worker, cluster, tenant], &tally.delays);
        for (kind, tally) in &tally.kinds {
            let kind = ("kind", &**kind);
            scrape.counter(REPAIRS, &[worker, cluster, tenant, kind], tally.repairs);
            for (&outcome, &count) in &tally.outcomes {
                let labels = [worker, cluster, tenant, kind, ("outcome", outcome)];
                scrape.counter(RECONCILES, &labels, count);
            }
        }
    }
    for (tenant, &depth) in &workload.depths {
        if workload.tenancy.tenant(tenant.as_str()).is_some() {
            let labels = [worker, cluster, ("tenant", tenant.as_str())];
            scrape.gauge(QUEUE_DEPTH, &labels, depth);
        }
    }
}
