//! The fleet's summary, clusters and workers, as one caller may see them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use fleetward_api::{
    access::Principal,
    convert::timestamp,
    v1::{
        ClusterState, WorkerState, {self},
    },
};
use fleetward_model::{ClusterName, PerSlot, Selector, StateCounts, WorkerId};
use fleetward_sharding::ownership::Presence;

use crate::{
    fleet::{Cluster, Fleet, LostWorker, Worker},
    term::Term,
};

/// A cluster that the caller may know of, with the instances that it sees there.
struct Seen<'a> {
    name: &'a ClusterName,
    cluster: &'a Cluster,
    counts: PerSlot<StateCounts>,
    is_whole: bool,
}

impl<'a> Seen<'a> {
    fn all(fleet: &'a Fleet, principal: &Principal) -> Vec<Self> {
        let visible = fleet
            .clusters
            .iter()
            .filter(|(name, _)| principal.sees_cluster(fleet.index.tenancy(), name));
        let see = |(name, cluster)| Self {
            name,
            cluster,
            counts: counts(fleet, name, principal),
            is_whole: principal.is_fleet_wide(),
        };
        visible.map(see).collect()
    }

    fn total(&self) -> StateCounts {
        self.counts.values().copied().sum()
    }

    /// Each slot's owner and instances. How the other slots are spread would show a tenant the
    /// others' weight, so it sees only those that hold instances of its own.
    fn slots(&self) -> impl Iterator<Item = (&'a WorkerId, StateCounts)> {
        let owners = self.cluster.owners.iter();
        owners
            .filter_map(|(slot, owner)| Some((owner.as_ref()?, self.counts[slot])))
            .filter(|(_, counts)| self.is_whole || counts.total() > 0)
    }
}

fn counts(fleet: &Fleet, cluster: &ClusterName, principal: &Principal) -> PerSlot<StateCounts> {
    if principal.is_fleet_wide() {
        return fleet.index.counts(cluster);
    }
    let mut selector = principal.selector();
    selector.cluster = cluster.to_string();
    let mut counts = PerSlot::<StateCounts>::default();
    for row in fleet.index.select(&selector, Bound::Unbounded) {
        counts[row.key.slot()][row.summary.state] += 1;
    }
    counts
}

pub(crate) fn status(term: &Term, principal: &Principal) -> v1::GetStatusResponse {
    let fleet = term.fleet.lock();
    let clusters = Seen::all(&fleet, principal);
    let instances: StateCounts = clusters.iter().map(Seen::total).sum();
    let problem = term
        .config
        .tenants
        .problem()
        .filter(|_| principal.is_fleet_wide());
    v1::GetStatusResponse {
        fleet: term.config.fleet.to_string(),
        version: term.config.version.clone(),
        started_at: Some(timestamp(term.started_at)),
        clusters: count(clusters.iter()),
        clusters_ready: count(
            clusters
                .iter()
                .filter(|it| it.cluster.state == ClusterState::Ready),
        ),
        workers: count(worker_states(&fleet)),
        workers_ready: count(worker_states(&fleet).filter(|it| *it == WorkerState::Ready)),
        instances: Some(instances.into()),
        tenants_error: problem.map(|it| it.to_string()).unwrap_or_default(),
        uncounted_clusters: uncounted(&fleet, &principal.selector()),
    }
}

/// The names of the clusters where `selector` may match an instance that the hub does not know.
pub(crate) fn uncounted(fleet: &Fleet, selector: &Selector) -> Vec<String> {
    let clusters = fleet.index.uncounted(selector);
    clusters.map(ToString::to_string).collect()
}

pub(crate) fn clusters(fleet: &Fleet, principal: &Principal) -> Vec<v1::ClusterInfo> {
    let describe = |seen: &Seen<'_>| {
        let cluster = seen.cluster;
        let mut slots_by_worker = BTreeMap::<_, u32>::new();
        for (owner, _) in seen.slots() {
            *slots_by_worker.entry(owner.name.to_string()).or_default() += 1;
        }
        let mut message = cluster.message.clone();
        principal.screen_error(&mut message);
        v1::ClusterInfo {
            name: seen.name.to_string(),
            state: cluster.state.into(),
            message,
            server: if_fleet_wide(principal, &cluster.server),
            kubernetes_version: cluster.kubernetes_version.clone(),
            instances: Some(seen.total().into()),
            workers: slots_by_worker.keys().cloned().collect(),
            slots_by_worker: slots_by_worker.into_iter().collect(),
            unassigned_slots: cluster.owners.select(Option::is_none).len(),
            last_error: if_fleet_wide(principal, &cluster.last_error),
            uncounted: !fleet.index.is_counted(seen.name),
        }
    };
    Seen::all(fleet, principal).iter().map(describe).collect()
}

#[derive(Clone, Copy, Default)]
struct Load {
    clusters: u32,
    slots: u32,
    instances: StateCounts,
}

pub(crate) fn workers(fleet: &Fleet, principal: &Principal) -> Vec<v1::WorkerInfo> {
    let mut loads = BTreeMap::<_, Load>::new();
    for seen in Seen::all(fleet, principal) {
        let mut owners = BTreeSet::new();
        for (owner, instances) in seen.slots() {
            let load = loads.entry(owner).or_default();
            load.clusters += u32::from(owners.insert(owner));
            load.slots += 1;
            load.instances += instances;
        }
    }
    let describe = |worker: &Worker| {
        let load = loads.get(&worker.id).copied().unwrap_or_default();
        v1::WorkerInfo {
            name: worker.id.name.to_string(),
            state: state_of(worker).into(),
            incarnation: worker.id.incarnation.to_string(),
            address: if_fleet_wide(principal, &worker.address),
            version: worker.version.clone(),
            joined_at: Some(timestamp(worker.joined_at)),
            clusters: load.clusters,
            slots: load.slots,
            instances: Some(load.instances.into()),
            last_error: if_fleet_wide(principal, &worker.last_error),
        }
    };
    let describe_lost = |lost: &LostWorker| match &lost.last_seen {
        Some(worker) => describe(worker),
        None => v1::WorkerInfo {
            name: lost.id.name.to_string(),
            state: WorkerState::Lost.into(),
            incarnation: lost.id.incarnation.to_string(),
            instances: Some(v1::InstanceCounts::default()),
            last_error: if_fleet_wide(principal, "it has not joined since this hub started"),
            ..v1::WorkerInfo::default()
        },
    };
    let mut workers: Vec<_> = fleet.lost.values().map(describe_lost).collect();
    workers.extend(fleet.workers.values().map(describe));
    workers.sort_by(|a, b| a.name.cmp(&b.name));
    workers
}

/// The state of each worker that is listed.
pub(crate) fn worker_states(fleet: &Fleet) -> impl Iterator<Item = WorkerState> {
    let lost = fleet.lost.values().map(|_| WorkerState::Lost);
    fleet.workers.values().map(state_of).chain(lost)
}

pub(crate) fn state_of(worker: &Worker) -> WorkerState {
    match worker.presence {
        Presence::Connected if worker.takes_slots() => WorkerState::Ready,
        Presence::Connected => WorkerState::Draining,
        Presence::Away => WorkerState::Disconnected,
        Presence::Lost => WorkerState::Lost,
    }
}

fn if_fleet_wide(principal: &Principal, text: &str) -> String {
    if principal.is_fleet_wide() {
        text.into()
    } else {
        String::new()
    }
}

fn count<T>(items: impl Iterator<Item = T>) -> u32 {
    items.count().try_into().unwrap_or(u32::MAX)
}
