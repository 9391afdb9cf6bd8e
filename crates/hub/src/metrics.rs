//! The hub's metrics. They are read a little at a time, since heartbeats need the same lock.

use std::{
    collections::BTreeMap,
    ops::Bound,
    sync::{Arc, Weak},
};

use fleetward_api::v1::{ClusterState, WorkerState};
use fleetward_cluster::Requests;
use fleetward_model::{
    ClusterName, InstanceKey, Selector, State, StateCounts, TenantName, WorkerName,
};
use fleetward_telemetry::metrics::{Durations, Metric, Scrape};
use parking_lot::{Mutex, MutexGuard};

use crate::{
    Config,
    fleet::{Cluster, Fleet},
    index::Index,
    overview::worker_states,
    term::Term,
};

const LEADER: Metric = Metric::new(
    "fleetward_hub_leader",
    "Whether this hub leads, and has read its sources. Only the leader has the fleet's series.",
);
const TENANTS_VALID: Metric = Metric::new(
    "fleetward_tenants_file_valid",
    "Whether the tenants file, as it is now, is in force.",
);
const INSTANCES: Metric = Metric::new("fleetward_instances", "Instances, by the state they show.");
const WORKERS: Metric = Metric::new("fleetward_workers", "Workers that the hub lists.");
const WORKER_INSTANCES: Metric = Metric::new(
    "fleetward_worker_instances",
    "Instances in the worker's slots.",
);
const CLUSTER_STATE: Metric = Metric::new(
    "fleetward_cluster_state",
    "Whether the cluster is in this state, as the hub sees it.",
);
const CLUSTER_COUNTED: Metric = Metric::new(
    "fleetward_cluster_counted",
    "Whether fleetward_instances has all of the cluster's instances.",
);
const SLOTS: Metric = Metric::new(
    "fleetward_slots",
    "The cluster's slots that the worker owns.",
);
const UNASSIGNED: Metric = Metric::new(
    "fleetward_slots_unassigned",
    "The cluster's slots that no worker owns.",
);
const MOVES: Metric = Metric::new(
    "fleetward_slot_moves_total",
    "Slots that have passed to a new owner.",
);
const PLACEMENT: Metric = Metric::new(
    "fleetward_placement_duration_seconds",
    "Working out who should own each slot.",
);
const HANDOVER: Metric = Metric::new(
    "fleetward_handover_duration_seconds",
    "From asking a worker for slots of a cluster until they have new owners.",
);
const FAILOVER: Metric = Metric::new(
    "fleetward_failover_duration_seconds",
    "From missing a worker until its slots of a cluster have new owners.",
);

const ROWS_AT_ONCE: usize = 1000;

const STATES: [State; 6] = [
    State::Pending,
    State::Progressing,
    State::Ready,
    State::Failed,
    State::Paused,
    State::Unknown,
];
const CLUSTER_STATES: [(ClusterState, &str); 4] = [
    (ClusterState::Connecting, "connecting"),
    (ClusterState::Ready, "ready"),
    (ClusterState::Unreachable, "unreachable"),
    (ClusterState::Failed, "failed"),
];
const WORKER_STATES: [(WorkerState, &str); 4] = [
    (WorkerState::Ready, "ready"),
    (WorkerState::Draining, "draining"),
    (WorkerState::Disconnected, "disconnected"),
    (WorkerState::Lost, "lost"),
];

/// What is counted of one cluster, and goes with it.
#[derive(Default)]
pub(crate) struct ClusterMeters {
    pub requests: Requests,
    pub handed_over: u64,
    pub failed_over: u64,
}

/// What is counted of the whole fleet.
#[derive(Default)]
pub(crate) struct FleetMeters {
    pub placements: Durations,
    pub handovers: Durations,
    pub failovers: Durations,
}

/// Reads a hub's metrics, whether it leads or stands by.
#[derive(Clone)]
pub struct Metrics {
    config: Arc<Config>,
    term: Arc<Mutex<Weak<Term>>>,
}

impl Metrics {
    pub(crate) fn new(config: Arc<Config>) -> Self {
        Self {
            config,
            term: Arc::default(),
        }
    }

    pub(crate) fn follow(&self, term: &Arc<Term>) {
        *self.term.lock() = Arc::downgrade(term);
    }

    /// Adds the hub's series to `scrape`. It visits every instance, so call it off the runtime.
    pub fn scrape(&self, scrape: &mut Scrape) {
        let term = self.term.lock().upgrade();
        let term = term.filter(|term| !term.over.is_cancelled());
        scrape.gauge(LEADER, &[], term.is_some());
        scrape.gauge(TENANTS_VALID, &[], self.config.tenants.problem().is_none());
        let Some(term) = term else {
            return;
        };
        let mut fleet = term.fleet.lock();
        scrape_fleet(&fleet, scrape);
        let mut census = Census::default();
        let workers = fleet.workers.keys();
        census.by_worker = workers.map(|name| (name.clone(), 0)).collect();
        for name in fleet.clusters.keys().cloned().collect::<Vec<_>>() {
            MutexGuard::bump(&mut fleet);
            if let Some(cluster) = fleet.clusters.get(&name) {
                scrape_cluster(&name, cluster, scrape);
                let labels = [("cluster", name.as_str())];
                scrape.gauge(CLUSTER_COUNTED, &labels, fleet.index.is_counted(&name));
            }
        }
        while census.advance(&fleet.index) {
            MutexGuard::bump(&mut fleet);
        }
        drop(fleet);
        census.scrape(scrape);
    }
}

fn scrape_fleet(fleet: &Fleet, scrape: &mut Scrape) {
    scrape.durations(PLACEMENT, &[], &fleet.meters.placements);
    scrape.durations(HANDOVER, &[], &fleet.meters.handovers);
    scrape.durations(FAILOVER, &[], &fleet.meters.failovers);
    for (state, name) in WORKER_STATES {
        let workers = worker_states(fleet).filter(|it| *it == state);
        scrape.gauge(WORKERS, &[("state", name)], workers.count());
    }
}

fn scrape_cluster(name: &ClusterName, cluster: &Cluster, scrape: &mut Scrape) {
    let (label, meters) = (("cluster", name.as_str()), &cluster.meters);
    for (state, name) in CLUSTER_STATES {
        scrape.gauge(
            CLUSTER_STATE,
            &[label, ("state", name)],
            cluster.state == state,
        );
    }
    let mut slots = BTreeMap::<_, u32>::new();
    for owner in cluster.owners.values().flatten() {
        *slots.entry(owner.name.as_str()).or_default() += 1;
    }
    for (worker, slots) in slots {
        scrape.gauge(SLOTS, &[label, ("worker", worker)], slots);
    }
    scrape.gauge(
        UNASSIGNED,
        &[label],
        cluster.owners.select(Option::is_none).len(),
    );
    scrape.counter(MOVES, &[label, ("cause", "handover")], meters.handed_over);
    scrape.counter(MOVES, &[label, ("cause", "failover")], meters.failed_over);
    meters.requests.scrape(&[label], scrape);
}

/// A count of the instances that goes through them in order, and so meets none twice.
#[derive(Default)]
struct Census {
    last: Option<InstanceKey>,
    by_group: BTreeMap<(ClusterName, Arc<str>, TenantName), StateCounts>,
    by_worker: BTreeMap<WorkerName, u32>,
}

impl Census {
    /// Counts the next few, and returns whether there may be more.
    fn advance(&mut self, index: &Index) -> bool {
        let (all, mut last) = (Selector::default(), None);
        let start = self.last.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        for row in index.select(&all, start).take(ROWS_AT_ONCE) {
            let group = (
                row.key.cluster.clone(),
                row.key.kind.clone(),
                row.tenant.clone(),
            );
            self.by_group.entry(group).or_default()[row.summary.state] += 1;
            if let Some(worker) = row.worker {
                *self.by_worker.entry(worker.clone()).or_default() += 1;
            }
            last = Some(row.key);
        }
        self.last = last.cloned();
        self.last.is_some()
    }

    fn scrape(self, scrape: &mut Scrape) {
        for ((cluster, kind, tenant), counts) in self.by_group {
            for state in STATES {
                let labels = [
                    ("cluster", cluster.as_str()),
                    ("tenant", tenant.as_str()),
                    ("kind", &kind),
                    ("state", state.as_str()),
                ];
                scrape.gauge(INSTANCES, &labels, counts[state]);
            }
        }
        for (worker, count) in self.by_worker {
            scrape.gauge(WORKER_INSTANCES, &[("worker", worker.as_str())], count);
        }
    }
}

#[cfg(test)]
mod tests {
    use fleetward_model::PerSlot;

    use super::*;
    use crate::index::Birth;

    #[test]
    fn a_census_is_taken_in_bounded_steps_and_outlasts_changes_between_them() {
        let key = |n: usize| InstanceKey::new("east".into(), "Jaeger", "shop", &format!("{n:05}"));
        let mut index = Index::default();
        index.set_custody(&"east".into(), &PerSlot::default());
        for n in 0..=ROWS_AT_ONCE * 2 {
            index.set_listed(&key(n), Some(Birth::default()));
        }
        let counted = |census: &Census| census.by_group.values().copied().sum::<StateCounts>();
        let mut census = Census::default();
        assert!(census.advance(&index));
        assert_eq!(counted(&census).total() as usize, ROWS_AT_ONCE);

        index.set_listed(&key(ROWS_AT_ONCE - 1), None);
        while census.advance(&index) {}
        assert_eq!(
            counted(&census)[State::Pending] as usize,
            ROWS_AT_ONCE * 2 + 1
        );
    }
}
