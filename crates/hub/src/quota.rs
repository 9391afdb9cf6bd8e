//! Holds each tenant to its `maxInstances` across the fleet, by telling workers what to serve.
//!
//! Workers serve only what has been admitted, so a burst cannot outrun the count.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use fleetward_model::{
    ClusterName, Selector, TenantName,
    tenancy::{Admissions, Tenancy},
};

use crate::{
    leader::Leader,
    placer::is_connecting,
    state::{Fleet, QuotaRank, Statuses, Workers},
};

/// The least time between two reviews, so that a burst shares them.
const INTERVAL: Duration = Duration::from_millis(50);

type Decided = BTreeMap<ClusterName, Arc<Admissions>>;

#[derive(Default)]
struct Quotas {
    /// The change feed's revision that `decided` is for.
    revision: u64,
    decided: Decided,
    /// What has gone out on each stream, by its serial.
    sent: HashMap<(u64, ClusterName), Arc<Admissions>>,
}

pub(crate) async fn run(leader: &Leader) {
    let (mut tenancy, mut quotas) = (leader.config.tenants.subscribe(), Quotas::default());
    let mut workers = leader.fleet.watch_workers();
    let has_limits =
        |tenancy: &Arc<Tenancy>| tenancy.tenants().any(|it| it.max_instances.is_some());
    while tenancy.wait_for(has_limits).await.is_ok() {
        let is_done = quotas.review(&leader.fleet);
        tokio::time::sleep(INTERVAL).await;
        if is_done {
            tokio::select! {
                () = leader.fleet.changes.revised.notified() => {}
                _ = workers.changed() => {}
            }
        }
    }
}

impl Quotas {
    /// Returns whether it could decide.
    fn review(&mut self, fleet: &Fleet) -> bool {
        // The statuses come first: the revision then covers every list that they say is complete.
        let (workers, statuses) = (fleet.workers(), fleet.statuses());
        // Until a new hub has seen every cluster, workers keep to what the last one said.
        if is_connecting(&statuses, workers.liveness.now()) {
            return false;
        }
        let revision = fleet.changes.revision();
        if self.revision != revision {
            let indexes = fleet.select(&Selector::default()).indexes;
            // Counting by two tenants files at once could admit more than either allows.
            if !indexes.iter().all(|it| it.has_tenancy(&workers.tenancy)) {
                return false;
            }
            self.revision = revision;
            let unchanged = |(cluster, new): (ClusterName, Admissions)| {
                let old = self.decided.get(&cluster).filter(|old| ***old == new);
                let shared = old.cloned().unwrap_or_else(|| Arc::new(new));
                (cluster, shared)
            };
            let decided = decide(
                &workers.tenancy,
                indexes.iter().flat_map(|it| it.quota_ranks(revision)),
            );
            self.decided = decided.into_iter().map(unchanged).collect();
        }
        self.deliver(&workers, &statuses);
        true
    }

    fn deliver(&mut self, workers: &Workers, statuses: &Statuses) {
        let earlier = std::mem::take(&mut self.sent);
        for (name, admissions) in &self.decided {
            let Some(cluster) = statuses.get(name).filter(|it| it.is_fully_counted) else {
                continue;
            };
            let owners: BTreeSet<_> = cluster.owners.values().flatten().collect();
            for worker in owners.into_iter().filter_map(|id| workers.get(id)) {
                let stream = (worker.stream.serial, name.clone());
                if !earlier
                    .get(&stream)
                    .is_some_and(|sent| Arc::ptr_eq(sent, admissions))
                {
                    worker.stream.send_admissions(name, admissions);
                }
                self.sent.insert(stream, admissions.clone());
            }
        }
    }
}

/// Admits the oldest instances of each tenant that has a limit. One with no rank is known only
/// from a worker that serves it, and keeps its place.
fn decide<'a>(
    tenancy: &Tenancy,
    instances: impl Iterator<Item = (&'a ClusterName, &'a TenantName, Option<&'a QuotaRank>)>,
) -> BTreeMap<ClusterName, Admissions> {
    let limits = tenancy
        .tenants()
        .filter_map(|it| Some((&it.name, it.max_instances?)));
    let mut limited: HashMap<_, _> = limits
        .map(|(name, limit)| (name, (limit, Vec::new())))
        .collect();
    for (cluster, tenant, rank) in instances {
        if let Some((_, candidates)) = limited.get_mut(tenant) {
            candidates.push((rank, cluster));
        }
    }
    let mut decided = BTreeMap::<ClusterName, Admissions>::new();
    for (tenant, (limit, mut candidates)) in limited {
        if candidates.len() > limit as usize {
            candidates.select_nth_unstable(limit as usize);
        }
        for (place, (rank, cluster)) in (0..).zip(candidates) {
            let admissions = decided.entry(cluster.clone()).or_default();
            if place < limit {
                admissions.admitted.extend(rank.map(|rank| rank.uid));
            } else {
                admissions.exceeded.insert(tenant.clone());
            }
        }
    }
    decided
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_are_admitted_across_clusters_and_a_tie_goes_to_one_that_is_served() {
        let file = "tenants: [{ name: few, namespaces: [a], maxInstances: 3 }]";
        let (east, west) = (ClusterName::from("east"), ClusterName::from("west"));
        let (few, default) = (TenantName::from("few"), TenantName::from("default"));
        let rank = |uid, created, is_unserved| QuotaRank {
            created,
            is_unserved,
            arrival: uid,
            uid,
        };
        let instances = [
            (&east, &few, Some(rank(1, 30, false))),
            (&east, &few, Some(rank(2, 20, true))),
            (&west, &few, Some(rank(3, 20, false))),
            (&east, &few, Some(rank(4, 10, true))),
            (&west, &few, None),
            (&west, &default, Some(rank(5, 0, false))),
        ];
        let instances = instances
            .iter()
            .map(|(cluster, tenant, rank)| (*cluster, *tenant, rank.as_ref()));
        let decided = decide(&Tenancy::parse(file).unwrap(), instances);
        assert_eq!(
            decided[&east],
            Admissions {
                admitted: [4].into(),
                exceeded: [few].into()
            }
        );
        assert_eq!(
            decided[&west],
            Admissions {
                admitted: [3].into(),
                exceeded: [].into()
            }
        );
    }
}
