//! Holds each tenant to its `maxInstances` across the fleet, by telling workers what to serve.
//!
//! Workers serve only what has been admitted, so a burst cannot outrun the count.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use fleetward_api::v1::{
    join_response::Message,
    {self},
};
use fleetward_model::{
    ClusterName, TenantName,
    tenancy::{Admissions, Tenancy},
};

use crate::{fleet::Fleet, index::Birth, placer::is_connecting, term::Term};

/// A new instance of a tenant with a limit waits half of this, on average.
const INTERVAL: Duration = Duration::from_millis(50);

type Decided = BTreeMap<ClusterName, Arc<Admissions>>;

#[derive(Default)]
struct Quotas {
    /// The index's revision that `decided` is for.
    revision: u64,
    decided: Decided,
    /// What has gone out on each stream, by its serial.
    sent: HashMap<(u64, ClusterName), Arc<Admissions>>,
}

pub(crate) async fn run(term: &Term) {
    let (mut tenancy, mut quotas) = (term.config.tenants.subscribe(), Quotas::default());
    let has_limits =
        |tenancy: &Arc<Tenancy>| tenancy.tenants().any(|it| it.max_instances.is_some());
    while tenancy.wait_for(has_limits).await.is_ok() {
        quotas.review(&term.fleet.lock());
        tokio::time::sleep(INTERVAL).await;
    }
}

impl Quotas {
    fn review(&mut self, fleet: &Fleet) {
        // Until a new hub has seen every cluster, workers keep to what the last one said.
        if is_connecting(fleet) {
            return;
        }
        if std::mem::replace(&mut self.revision, fleet.index.revision) != fleet.index.revision {
            let unchanged = |(cluster, new): (ClusterName, Admissions)| {
                let old = self.decided.get(&cluster).filter(|old| ***old == new);
                let shared = old.cloned().unwrap_or_else(|| Arc::new(new));
                (cluster, shared)
            };
            let decided = decide(fleet.index.tenancy(), fleet.index.births());
            self.decided = decided.into_iter().map(unchanged).collect();
        }
        self.deliver(fleet);
    }

    fn deliver(&mut self, fleet: &Fleet) {
        let earlier = std::mem::take(&mut self.sent);
        for (name, admissions) in &self.decided {
            let Some(cluster) = fleet.clusters.get(name).filter(|it| it.weighed) else {
                continue;
            };
            let owners: BTreeSet<_> = cluster.owners.values().flatten().collect();
            for worker in owners.into_iter().filter_map(|id| fleet.worker(id)) {
                let stream = (worker.serial, name.clone());
                if !earlier
                    .get(&stream)
                    .is_some_and(|sent| Arc::ptr_eq(sent, admissions))
                {
                    worker.send(Message::Admissions(v1::Admissions::new(name, admissions)));
                }
                self.sent.insert(stream, admissions.clone());
            }
        }
    }
}

/// Admits the oldest instances of each tenant that has a limit. One with no birth is known only
/// from a worker that serves it, and keeps its place.
fn decide<'a>(
    tenancy: &Tenancy,
    instances: impl Iterator<Item = (&'a ClusterName, &'a TenantName, Option<&'a Birth>)>,
) -> BTreeMap<ClusterName, Admissions> {
    let limits = tenancy
        .tenants()
        .filter_map(|it| Some((&it.name, it.max_instances?)));
    let mut limited: HashMap<_, _> = limits
        .map(|(name, limit)| (name, (limit, Vec::new())))
        .collect();
    for (cluster, tenant, birth) in instances {
        if let Some((_, rivals)) = limited.get_mut(tenant) {
            rivals.push((birth, cluster));
        }
    }
    let mut decided = BTreeMap::<ClusterName, Admissions>::new();
    for (tenant, (limit, mut rivals)) in limited {
        if rivals.len() > limit as usize {
            rivals.select_nth_unstable(limit as usize);
        }
        for (place, (birth, cluster)) in (0..).zip(rivals) {
            let admissions = decided.entry(cluster.clone()).or_default();
            if place < limit {
                admissions.admitted.extend(birth.map(|birth| birth.uid));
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
        let birth = |uid, created, is_unserved| Birth {
            created,
            is_unserved,
            arrival: uid,
            uid,
        };
        let instances = [
            (&east, &few, Some(birth(1, 30, false))),
            (&east, &few, Some(birth(2, 20, true))),
            (&west, &few, Some(birth(3, 20, false))),
            (&east, &few, Some(birth(4, 10, true))),
            (&west, &few, None),
            (&west, &default, Some(birth(5, 0, false))),
        ];
        let instances = instances
            .iter()
            .map(|(cluster, tenant, birth)| (*cluster, *tenant, birth.as_ref()));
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
