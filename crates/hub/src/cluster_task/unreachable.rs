//! Decides when a worker that cannot reach a cluster must give up its slots there.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fleetward_model::WorkerId;
use tokio::time::Instant;

/// For how long the hub must reach the cluster while the worker cannot. After an outage of the
/// cluster itself, a worker is back sooner than this.
const PROOF: Duration = Duration::from_secs(6);
/// The worker has no account left to try with, so only time gives it another chance. Each
/// chance that it fails doubles the wait.
const SHORTEST_EXCLUSION: Duration = Duration::from_mins(1);
const LONGEST_EXCLUSION: Duration = Duration::from_mins(10);

struct Exclusion {
    length: Duration,
    until: Instant,
}

#[derive(Default)]
pub(super) struct UnreachableReports {
    /// Since when the hub has reached the cluster while each worker has not.
    open: BTreeMap<WorkerId, Option<Instant>>,
    /// Kept for a while after they end, to tell a relapse.
    exclusions: BTreeMap<WorkerId, Exclusion>,
    excluded: BTreeSet<WorkerId>,
}

impl UnreachableReports {
    /// Takes in who reports the cluster unreachable now, and returns who is to be excluded.
    pub fn review<'a>(
        &mut self,
        reporting: impl Iterator<Item = &'a WorkerId>,
        now: Instant,
    ) -> BTreeSet<WorkerId> {
        self.open = reporting
            .map(|worker| (worker.clone(), self.open.get(worker).copied().flatten()))
            .collect();
        self.exclusions
            .retain(|_, exclusion| now < exclusion.until + LONGEST_EXCLUSION);
        let in_force = self
            .exclusions
            .iter()
            .filter(|(_, exclusion)| now < exclusion.until);
        self.excluded = in_force.map(|(worker, _)| worker.clone()).collect();
        self.excluded.clone()
    }

    /// The workers that report the cluster unreachable.
    pub fn workers(&self) -> impl Iterator<Item = &WorkerId> {
        self.open.keys()
    }

    /// Whether the hub should keep checking that it reaches the cluster itself.
    pub fn need_proof(&self) -> bool {
        self.open
            .keys()
            .any(|worker| !self.excluded.contains(worker))
    }

    /// Notes whether the hub has just reached the cluster.
    pub fn hub_reached(&mut self, reached: bool, now: Instant) {
        for (worker, since) in &mut self.open {
            *since = reached.then(|| since.unwrap_or(now));
            if since.is_some_and(|since| now >= since + PROOF) {
                let length = match self.exclusions.get(worker) {
                    Some(exclusion) if now < exclusion.until => exclusion.length,
                    Some(exclusion) => (exclusion.length * 2).min(LONGEST_EXCLUSION),
                    None => SHORTEST_EXCLUSION,
                };
                let until = now + length;
                (self.exclusions).insert(worker.clone(), Exclusion { length, until });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_is_excluded_only_for_an_outage_of_its_own_and_only_for_a_while() {
        let worker = [WorkerId {
            name: "w".into(),
            incarnation: "1".into(),
        }];
        let (mut reports, start) = (UnreachableReports::default(), Instant::now());
        let mut excluded_at = |second, reached| {
            let now = start + Duration::from_secs(second);
            reports.hub_reached(reached, now);
            !reports.review(worker.iter(), now).is_empty()
        };
        let timeline = [
            (0, true),
            (1, true),
            (5, false),
            (8, true),
            (13, true),
            (14, true),
            (73, false),
            (74, false),
            (80, true),
            (86, true),
            (205, false),
            (206, false),
        ];
        assert_eq!(
            timeline.map(|(second, reached)| excluded_at(second, reached)),
            [0, 0, 0, 0, 0, 1, 1, 0, 0, 1, 1, 0].map(|excluded| excluded == 1)
        );
    }
}
